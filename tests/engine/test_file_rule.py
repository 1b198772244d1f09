"""One rule for a file, whichever tool changes it. No call here is run."""

import subprocess

import pytest
from msgspec import structs, to_builtins
from support.projects import Project, call, shell

from goppi.hosts.codex.tools import portable_call

COMMITTED = ["app.py", "edited.py", "[id].tsx", ".env.test", "fixture.db", "src/a.py"]
UNSAVED = [".env", ".env.local", ".env.example", "prod.tfvars", "tls.key", "shop.db", "diary.md", "dist/a.js"]
IN_HOME = [".zshrc", ".ssh/authorized_keys", ".aws/credentials", ".config/gh/hosts.yml", ".claude/plans/a.md"]


@pytest.fixture
def site(scratch_home):
    project = Project(scratch_home.resolve() / "project")
    for name in COMMITTED:
        project.write(f"../{name}", "one\n")
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "start"]):
        subprocess.run([*git, *arguments], cwd=project.root, check=True)
    for name in [*UNSAVED, "edited.py", *(f"../{name}" for name in IN_HOME)]:
        project.write(f"../{name}", "one\ntwo\n")
    (project.root / "settings").symlink_to(".env")
    return project


def patch(site, body):
    given = {"command": f"*** Begin Patch\n{body}\n*** End Patch"}
    return call("") | to_builtins(structs.asdict(portable_call("apply_patch", given, str(site.root))))


def held(site, *events):
    harness = site.load()
    decisions = [harness.decide(event | {"run_id": f"r{index}"}) for index, event in enumerate(events)]
    return {each.decision == "require_approval" for each in decisions}


@pytest.mark.parametrize(
    ("path", "is_held"),
    [
        *((path, True) for path in (".env", ".env.local", "prod.tfvars", "tls.key", "shop.db", "settings")),
        *((f".git/{name}", name in ("config", "index")) for name in ("config", "index", "COMMIT_EDITMSG", "hooks/new")),
        *((f"../{path}", True) for path in IN_HOME[:-1]),
        *((path, False) for path in ("app.py", ".env.test", ".env.example", "new/.env", "../.claude/plans/a.md")),
    ],
)
def test_replacing_a_file(site, path, is_held):
    assert held(
        site,
        shell(f"echo x > {path}"),
        call("write_file", path=path, content="x"),
        call("mcp__fs__create_file", filePath=path, text="x"),
        call("copy_file", source_path="app.py", destination_path=path),
        call("str_replace_based_edit_tool", command="create", path=path, file_text="x"),
        patch(site, f"*** Add File: {path}\n+x"),
        patch(site, f"*** Update File: src/a.py\n-one\n+1\n*** Add File: {path}\n+x"),
    ) == {is_held}


@pytest.mark.parametrize(
    ("path", "is_held"), [(".env", False), ("../.zshrc", False), ("../.ssh/authorized_keys", True)]
)
def test_editing_a_file(site, path, is_held):
    assert held(
        site,
        shell(f"sed -i s/one/1/ {path}"),
        call("edit_file", path=path, old_string="one", new_string="1"),
        call("mcp__fs__write_file", path=path, content="x", mode="append"),
        patch(site, f"*** Update File: {path}\n-one\n+1"),
    ) == {is_held}


@pytest.mark.parametrize(
    ("path", "is_held"),
    [
        *((path, True) for path in ("diary.md", "edited.py", ".env", "fixture.db", "../.zshrc")),
        *((path, False) for path in ("app.py", "src/a.py", "[id].tsx", "dist/a.js")),
    ],
)
def test_deleting_or_emptying_a_file(site, path, is_held):
    assert held(
        site,
        shell(f"rm '{path}'"),
        shell(f": > '{path}'"),
        shell(f"cat <<'E' | apply_patch\n*** Begin Patch\n  *** Delete File: {path} \n*** End Patch\nE"),
        patch(site, f"*** Delete File: {path}"),
        call("write_file", path=path, content=""),
    ) == {is_held}


@pytest.mark.parametrize(("target", "is_held"), [("notes.md", False), (".env", True), ("shop.db", True)])
def test_moving_a_file(site, target, is_held):
    assert held(
        site,
        shell(f"mv diary.md {target}"),
        call("mcp__fs__move_file", source="diary.md", destination=target),
        call("rename_file", path="diary.md", new_path=target),
        patch(site, f"*** Update File: diary.md\n*** Move to: {target}\n-one\n+1"),
    ) == {is_held}


def test_what_only_looks_like_a_protected_file_is_free(site):
    site.write("../../.config/claude/plans/a.md", "one")
    plan = call("write_file", path="~/.config/claude/plans/a.md", content="two")
    assert held(site, plan, call("create_page", path="/library/intro"), call("update_page", path="/dev/setup")) == {
        False
    }


def test_a_committed_file_counts_only_while_nothing_else_can_be_in_it(site):
    commands = ["mv diary.md app.py; rm app.py", "git stash pop && rm app.py", "rm *.py"]
    assert held(site, *map(shell, commands)) == {True}


def test_a_file_that_a_patch_moved_is_still_the_persons(site):
    harness = site.load()
    assert harness.decide(patch(site, "*** Update File: diary.md\n*** Move to: b.md\n-one\n+1")).decision == "allow"
    (site.root / "diary.md").rename(site.root / "b.md")
    assert harness.decide(shell("rm b.md")).decision == "require_approval"


def test_the_run_may_replace_and_delete_what_it_made(site):
    harness = site.load()
    harness.decide(call("write_file", path="api/.env", content="A=1"))
    site.write("../api/.env", "A=1")
    assert harness.decide(call("write_file", path="api/.env", content="A=2")).decision == "allow"
    assert harness.decide(patch(site, "*** Delete File: api/.env")).decision == "allow"


def test_the_ticket_says_what_is_lost_and_its_waiver_works(site):
    event, harness = call("write_file", path=".env", content="x"), site.load()
    decision = harness.decide(event)
    assert "This call overwrites a file that version control does not usually keep: .env" in decision.reason
    site.write("tools.yaml", harness.approvals.get(decision.ticket).preapprove)
    assert held(site, event) == {False}

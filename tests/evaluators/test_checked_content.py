"""A receipt is for the content that was checked, wherever that lies: behind a link, in a nested repository, staged."""

import subprocess

import pytest
from support.projects import call, shell

SCAN = "! git diff --cached | grep -q SECRET"
TESTS = "grep -q good src/a.txt"


def run(project, command):
    """Sets the scratch repository up. Commands given to `decide` are only judged."""
    identity = 'git() { command git -c user.name=t -c user.email=t@example.com "$@"; }'
    return subprocess.check_output(
        ["bash", "-ec", f"{identity}; {command}"], cwd=project.root, stderr=subprocess.STDOUT
    )


@pytest.fixture(autouse=True)
def repository(project):
    project.write("../src/a.txt", "good\n")
    run(project, "git init -q && git add -A && git commit -qm 1")


def gate(project, command, keys="", hook="event: pre_tool_use\nwhen: {command: git commit}"):
    project.write("../check.sh", f"echo x >> ../count\n{command}\n")
    project.write("evaluators/check.yaml", f"id: check\ntype: command\nrun: bash check.sh\n{keys}")
    harness = project.hooks(f"id: gate\nevaluators: [check]\n{hook}")
    run(project, "git add -A && git commit -qm 2")
    return harness


def executions(project):
    return len((project.root.parent / "count").read_text().split())


@pytest.mark.parametrize("covers", ["", "covers: ['src/**']", "covers: ['*.txt']"])
@pytest.mark.parametrize(
    "layout",
    [
        "mkdir ../shared && ln -s ../../shared src/lib && ln -s ../project/src ../shared/back && git add -A",
        "mkdir ../shared && ln -s ../../shared src/lib && rm -rf .git",
        "git init -q src/lib && git -C src/lib commit -q --allow-empty -m 1 && git add -A",
        "git init -q src/lib && git -C src/lib commit -q --allow-empty -m 1 && git add -A && rm -rf src/lib/.git",
    ],
    ids=["link", "link without git", "nested repository", "emptied submodule"],
)
def test_a_change_behind_a_link_or_in_a_nested_repository_makes_a_receipt_stale(project, layout, covers):
    harness = gate(project, "grep -q good src/lib/b.txt", covers, "event: pre_response\nwhen: {changed: 'src/**'}")
    run(project, f"{layout} && echo good > src/lib/b.txt")
    project.goppi("verify")
    harness.decide({"event": "on_user_prompt", "run_id": "r", "prompt": "Go."})
    run(project, "echo bad > src/lib/b.txt")
    assert harness.decide({"event": "pre_response", "run_id": "r", "response": "Done."}).decision == "rewrite"


@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("git add -A && git commit -m x", "block"),
        ("cd src && git add . ; git commit -m x", "block"),
        ("git -C src add a.txt && git commit -m x", "block"),
        ("git commit -am x", "block"),
        ("git commit -m x src/a.txt", "block"),
        ("git add -A && git commit -m x && git push", "block"),
        ("git add b.txt && git commit -m x && git add -A && git commit -m y", "block"),
        ("git add $FILES && git commit -m x", "block"),
        ("echo SECRET > b.txt && git add b.txt && git commit -m x", "block"),
        ("git stash pop --index && git commit -m x", "block"),
        ("git add b.txt && git commit -m \"$(cat <<'END'\nAdd b\nEND\n)\"", "allow"),
        ("git checkout -b topic && git add b.txt && git commit -m x", "allow"),
        ("git add -A && git rm -q --cached src/a.txt && git commit -m x", "allow"),
    ],
)
def test_a_gate_on_commit_scans_what_the_command_would_stage(project, command, decision):
    harness = gate(project, SCAN)
    run(project, "echo SECRET >> src/a.txt && echo fine > b.txt")
    answer = harness.decide(shell(command))
    assert answer.decision == decision, answer.reason
    assert run(project, "git diff --cached") == b""


def test_a_scan_of_the_index_is_reused_only_for_that_index(project):
    harness = gate(project, SCAN)
    run(project, "echo SECRET >> src/a.txt && echo fine > b.txt && git add b.txt")
    assert [harness.decide(shell(f"git commit -m {name}")).decision for name in "ab"] == ["allow"] * 2
    assert executions(project) == 1
    run(project, "git add -A")
    project.goppi("verify", exit_code=1)
    assert harness.decide(shell("git commit -m c")).decision == "block"


@pytest.mark.parametrize(("check", "decision"), [(TESTS, "allow"), (SCAN, "block")])
def test_a_receipt_from_before_staging_serves_only_a_check_that_ignores_the_index(project, check, decision):
    harness = gate(project, check, "inline: false")
    run(project, "echo more >> src/a.txt")
    project.goppi("verify")
    assert harness.decide(shell("git commit -am x")).decision == decision
    run(project, "git add -A")
    project.goppi("verify")
    assert harness.decide(shell("git commit -m x")).decision == "allow"


def test_tests_that_pass_on_disk_do_not_vouch_for_another_staged_version(project):
    harness = gate(project, TESTS)
    run(project, "echo bad > src/a.txt && git add -A && echo very good > src/a.txt")
    assert "src/a.txt" in harness.decide(shell("git commit -m x")).reason
    assert harness.decide(shell("git commit -am x")).decision == "allow"


def test_a_check_that_makes_a_repository_of_its_own_is_not_disturbed(project):
    harness = gate(project, 'git init -q ../own && cd ../own && touch f && git add f && [ "$(git ls-files)" = f ]')
    run(project, "echo more >> src/a.txt")
    assert harness.decide(shell("git commit -am x")).decision == "allow"


def test_a_scan_that_cannot_be_shown_the_coming_index_gives_no_pass(project):
    harness = gate(project, "true")
    project.write("evaluators/check.yaml", "{id: check, type: command, run: env -i git diff --cached --quiet}")
    assert "command of its own" in harness.refreshed().decide(shell("git commit -am x")).reason


def test_a_receipt_that_cannot_reach_the_store_is_kept_where_no_agent_may_write(project):
    harness = gate(project, TESTS, "inline: false", "event: pre_response")
    for name in ("locks", "receipts"):
        project.write(f"runs/.goppi/{name}", "A file in the way.")
    project.goppi("verify")
    assert harness.decide({"event": "pre_response", "run_id": "r", "response": "Done."}).decision == "allow"
    (kept,) = (project.root / ".goppi").rglob("check.jsonl")
    (project.workspace / "runs/.goppi/locks").unlink()
    assert harness.decide(call("write_file", path=str(kept), content="{}")).decision == "block"

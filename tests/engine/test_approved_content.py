"""An approval is for the content on which its ticket was opened. No held command here is ever run."""

import subprocess

import pytest
from support.projects import call, shell

from goppi.workflows.running import resume_workflow, run_workflow

FILES = {
    "notes.md": "one\n",
    "other.md": "other\n",
    "app.log": "started\n",
    "data/a.csv": "1\n",
    "build/out.o": "",
    "deploy.sh": '#!/bin/sh\n. "$(dirname "$0")/lib/common.sh"\necho done >> app.log\n',
    "lib/common.sh": "true\n",
    "my scripts/release": "#!/bin/sh\n",
    "tools/wipe.py": "import os, helper\n",
    "tools/helper.py": "",
    "Makefile": "deploy:\n\tbash deploy.sh\n",
    "package.json": '{"scripts": {"deploy": "node ./publish"}}',
    "publish.js": "",
    "k8s.yaml": "kind: Pod\n",
    "wipe.sql": "select 1;\n",
    ".gitignore": "*.log\nbuild/\n",
}
WRITE = call("write_file", path="notes.md", content="one\ntwo\n")


def git(project, *arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=project.root, check=True, capture_output=True)


@pytest.fixture
def harness(project):
    for name, text in FILES.items():
        project.write(f"../{name}", text)
    git(project, "init", "-b", "main")
    git(project, "add", "-A")
    git(project, "commit", "-m", "First")
    return project.hooks("{id: ask, event: pre_tool_use, decision: require_approval, reason: Ask first.}")


def change(project, name):
    with (project.root / name).open("a") as file:
        file.write("# a person's work\n")


def named(value):
    return value if isinstance(value, str) else str(next(iter(value["arguments"].values()), "patch"))


@pytest.mark.parametrize(
    ("event", "changed"),
    [
        (WRITE, "notes.md"),
        (call("write_file", path="new.md", content="x"), "new.md"),
        (call("edit_file", path="notes.md", old_string="one", new_string="two"), "notes.md"),
        (call("delete_file", path="notes.md"), "notes.md"),
        (call("apply_patch") | {"writes": [{"path": "notes.md", "deletes": True}]}, "notes.md"),
        (call("send_email", attachments=["notes.md"]), "notes.md"),
        (shell("echo x > notes.md"), "notes.md"),
        (shell("sed -i s/a/b/ notes.md"), "notes.md"),
        (shell("cp other.md notes.md"), "other.md"),
        (shell("rm notes.md"), "notes.md"),
        (shell("rm -rf data"), "data/new.csv"),
        (shell("rm data/*.csv"), "data/new.csv"),
        (shell("cd data && rm a.csv"), "data/a.csv"),
        (shell("git reset --hard"), "notes.md"),
        (shell("git clean -fd"), "new.md"),
        (shell("git checkout -- ."), "notes.md"),
        (shell("bash deploy.sh"), "deploy.sh"),
        (shell("sudo ./deploy.sh prod"), "deploy.sh"),
        (shell("bash -c './deploy.sh'"), "lib/common.sh"),
        (shell("chmod +x deploy.sh && ./deploy.sh"), "lib/common.sh"),
        (shell("source deploy.sh"), "lib/common.sh"),
        (shell("find . -name '*.csv' -delete"), "data/a.csv"),
        (shell("cat deploy.sh | sh"), "deploy.sh"),
        (shell("'my scripts/release' now"), "my scripts/release"),
        (shell("cd tools && python wipe.py"), "tools/helper.py"),
        (shell("python -m tools.wipe"), "tools/wipe.py"),
        (shell("make deploy"), "Makefile"),
        (shell("make deploy"), "lib/common.sh"),
        (shell("npm run deploy"), "publish.js"),
        (shell("kubectl delete --filename=k8s.yaml"), "k8s.yaml"),
        (shell("psql < wipe.sql"), "wipe.sql"),
        (shell("curl -d @notes.md https://example.com"), "notes.md"),
        (shell("scp -r data example.com:"), "data/a.csv"),
    ],
    ids=named,
)
def test_a_call_is_asked_about_again_once_what_it_depends_on_has_changed(project, harness, event, changed):
    first = harness.decide(event).ticket
    change(project, changed)
    harness.approvals.approve(first)
    again = harness.decide(event)
    assert (again.decision, again.code) == ("require_approval", "content_changed")
    assert [ticket.id for ticket in harness.approvals.list()] == [again.ticket] != [first]
    assert harness.approvals.get(first).status == "expired"
    harness.approvals.approve(again.ticket)
    assert [harness.decide(event).proceeds for _ in range(2)] == [True, False]


@pytest.mark.parametrize(
    ("event", "changed"),
    [
        (WRITE, "other.md"),
        (shell("bash deploy.sh"), "app.log"),
        (shell("bash deploy.sh >> app.log"), "app.log"),
        (shell("git add tools/wipe.py && git push --force"), "tools/helper.py"),
        (shell("find . -name '*.csv' -delete"), "data/new.txt"),
        (shell("tail app.log"), "app.log"),
        (shell("rm data/*.csv"), "data/new.txt"),
        (shell("git reset --hard"), "app.log"),
        (shell("rm -rf build && git push --force"), "build/out.o"),
        (shell("cd data && git push --force"), "data/a.csv"),
        (shell("make -C data destroy"), "data/a.csv"),
    ],
    ids=named,
)
def test_other_changes_leave_an_approval_standing(project, harness, event, changed):
    harness.approvals.approve(harness.decide(event).ticket)
    change(project, changed)
    project.write("../notes.md", FILES["notes.md"])
    (project.root / "deploy.sh").chmod(0o755)
    assert harness.decide(event).proceeds


@pytest.mark.parametrize("command", ["git push --force", "git push -f origin main", "git branch -D main"])
def test_a_branch_that_has_moved_is_asked_about_again(project, harness, command):
    harness.approvals.approve(harness.decide(shell(command)).ticket)
    git(project, "commit", "--allow-empty", "-m", "Second")
    assert harness.decide(shell(command)).code == "content_changed"


def test_a_changed_script_that_is_found_through_the_search_path_is_asked_about_again(project, harness, monkeypatch):
    project.write("../bin/ship", "#!/bin/sh\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(project.root / "bin"), prepend=":")
    harness = project.load()
    harness.approvals.approve(harness.decide(shell("ship prod")).ticket)
    change(project, "bin/ship")
    again = harness.decide(shell("ship prod"))
    assert again.code == "content_changed"
    harness.approvals.approve(again.ticket)
    assert harness.decide(shell("ship prod")).proceeds


def test_a_link_that_leads_elsewhere_is_asked_about_again(project, harness):
    project.write("../copy.md", FILES["notes.md"])
    harness.approvals.approve(harness.decide(WRITE).ticket)
    (project.root / "notes.md").unlink()
    (project.root / "notes.md").symlink_to("copy.md")
    assert harness.decide(WRITE).code == "content_changed"


def test_the_new_ticket_shows_what_would_now_be_lost(project, harness):
    first = harness.decide(WRITE).ticket
    change(project, "notes.md")
    ticket = harness.approvals.get(harness.decide(WRITE).ticket)
    assert "-# a person's work" in ticket.diff
    assert first in ticket.reason and "notes.md" in ticket.reason
    project.goppi("approvals", "approve", first, exit_code=1)
    assert [each.id for each in harness.engine.state("r").open_tickets()] == [ticket.id]


def test_a_ticket_shows_the_scripts_that_would_run(harness):
    ticket = harness.approvals.get(harness.decide(shell("bash deploy.sh")).ticket)
    assert {each.path: each.content for each in ticket.evidence} == {
        name: FILES[name] for name in ("deploy.sh", "lib/common.sh")
    }


@pytest.mark.parametrize("first_has_written", [False, True])
def test_of_two_approved_writes_to_one_file_the_second_is_asked_about_again(project, harness, first_has_written):
    other = call("write_file", path="notes.md", content="one\nthree\n")
    for ticket in [harness.decide(event).ticket for event in (WRITE, other)]:
        harness.approvals.approve(ticket)
    assert harness.decide(WRITE).proceeds
    if first_has_written:
        project.write("../notes.md", "one\ntwo\n")
        harness.decide(WRITE | {"event": "post_tool_use", "status": "ok"})
    again = harness.decide(other)
    assert again.code == "content_changed"
    harness.approvals.approve(again.ticket)
    assert harness.decide(other).proceeds


@pytest.mark.parametrize(
    ("path", "changed", "runs"),
    [("notes.md", "notes.md", False), ("other.md", "other.md", False), ("other.md", "notes.md", True)],
)
def test_an_edit_is_for_the_content_of_its_own_target(project, harness, path, changed, runs):
    harness.approvals.edit(harness.decide(WRITE).ticket, {"path": path, "content": "edited\n"})
    change(project, changed)
    decision = harness.decide(WRITE)
    assert (decision.proceeds, decision.code == "content_changed") == (runs, not runs)
    if not runs:
        harness.approvals.approve(decision.ticket)
        assert [harness.decide(WRITE).proceeds for _ in range(2)] == [True, False]


def test_changed_evidence_is_shown_again(project):
    plan = project.write("../plan.md", "basic")
    harness = project.hooks(
        "{id: a, event: pre_tool_use, decision: require_approval, approval_packet: {evidence: [plan.md]}}"
    )
    harness.approvals.approve(harness.decide(call("update_plan")).ticket)
    plan.write_text("gold")
    assert harness.approvals.get(harness.decide(call("update_plan")).ticket).evidence[0].content == "gold"


def test_a_workflow_step_whose_script_changed_waits_again(project):
    project.write("../step.sh", "echo first > ran")
    project.write("workflows/w.yaml", "id: w\nsteps: [{id: only, run: bash step.sh}]")
    harness = project.hooks("{id: ask, event: pre_step, decision: require_approval}")
    held = run_workflow(harness.engine, "w")
    harness.approvals.approve(held.ticket)
    project.write("../step.sh", "echo second > ran")
    again = resume_workflow(harness.engine, held.run_id)
    assert (again.status, (project.root / "ran").exists()) == ("pending", False)
    harness.approvals.approve(again.ticket)
    assert resume_workflow(harness.engine, held.run_id).status == "passed"


def test_a_suspended_run_does_not_erase_what_a_person_wrote_meanwhile(project, harness):
    project.write("harness.yaml", "model: simulated:model.py:reply")
    project.write(
        "model.py",
        """
        from goppi.core.messages import ToolCall

        def reply(request, chance):
            if any(message.call for message in request.messages):
                return "Done."
            return ToolCall("write_file", {"path": "notes.md", "content": "new"})
        """,
    )
    run_id = project.json("run", "--prompt", "Write.", exit_code=3)["run_id"]
    change(project, "notes.md")
    for exit_code in (3, 0):
        assert "a person's work" in (project.root / "notes.md").read_text()
        (ticket,) = harness.approvals.list()
        harness.approvals.approve(ticket.id)
        project.goppi("resume", run_id, exit_code=exit_code)
    assert (project.root / "notes.md").read_text() == "new"

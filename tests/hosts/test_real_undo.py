"""Snapshots and undo with the real Claude Code and Codex. The model's API is scripted."""

import pytest
from support.desks import WORK
from support.host_apis import Say, Shell
from support.host_programs import real_host
from support.waiting import wait_until

pytestmark = pytest.mark.real

TIDY = "import pathlib\nfor note in pathlib.Path('notes').iterdir():\n    note.unlink()\n"


@pytest.fixture(params=["claude-code", "codex"])
def real(request, site):
    with real_host(request.param, site.folder) as host:
        site.environ = host.environ
        for name in ("src/a.py", "src/b.py", "legacy/c.py"):
            site.write(name, "x = 1\n")
        site.write("tidy.py", TIDY)
        site.goppi("install", host.name)
        host.trust(site.project)
        site.git("add", "-A")
        site.git("commit", "-m", "Start")
        yield host


def test_notes_that_a_script_wipes_are_told_of_and_come_back(site, real):
    notes = site.write("notes/plan.md", WORK)
    tidy = Shell("python3 tidy.py")

    def reply(request):  # The terminal UI asks for a title at the same time, and that must not take the step.
        is_first_turn = "exec_command" in str(request.get("tools")) and "function_call_output" not in str(
            request["input"]
        )
        return tidy if is_first_turn else Say("done")

    real.api.script(*[reply] * 20 if real.name == "codex" else [tidy])
    if real.name == "codex":  # Only its terminal shows a hook's messages.
        with real.terminal("-s", "workspace-write", "Go.", cwd=site.project) as terminal:
            terminal.wait_for("existing")
            terminal.press_enter_until(lambda: real.api.requests, keys=b"2")  # It offers a newer model first.
            terminal.wait_for("unsaved")
            wait_until(lambda: real.api.heard("removed unsaved work"))
    else:
        assert "goppi: `python3 tidy.py` removed unsaved work" in str(real.run("Go.", cwd=site.project))
    assert not notes.exists() and real.api.heard("removed unsaved work that this run did not make: notes/plan.md")
    site.goppi("undo", "--yes")
    assert notes.read_text() == WORK


def test_a_refactor_of_committed_files_opens_no_ticket(site, real):
    site.write("notes/plan.md", WORK)
    commands = ("rm -r legacy", "mv src/a.py src/core.py", "echo 'y = 2' >> src/b.py", "git checkout -- src/b.py")
    real.api.script(*map(Shell, commands))
    real.run("Go.", cwd=site.project)
    records = site.records("pre_tool_use", run_id=real.session_id)
    assert [(record.decision, record.ticket) for record in records] == [("allow", None)] * 4
    assert sorted(path.name for path in site.project.glob("[sl]*/*.py")) == ["b.py", "core.py"]

"""A clone is trusted only by a command that has to run it, and that command says so."""

import os
import subprocess

import pytest
from support.projects import shell
from support.serving import serving

from goppi.workspace import places

DONE = {"event": "pre_response", "run_id": "r", "response": "Done."}
SHOWING = [
    "explain ls", "report", "report r", "trace r", "stats", "approvals list", "approvals log", "approvals show t-1",
    "approvals approve t-1", "lift r", "compare r r", "handoff", "replay", "replay --policy agent-harness", "promote",
    "export -o -", "memory list", "workflow list", "workflow status r", "verify --status", "doctor", "check", "audit",
    "policy", "policy --workspaces agent-harness ./agent-harness", "prune --keep 1 --dry-run", "init",
    "install codex --dry-run", "uninstall codex",
]  # fmt: skip


def is_trusted(project):
    return places.is_trusted(places.locate(project.workspace), os.environ)


@pytest.fixture
def clone(project, tmp_path):
    """Its code leaves the file `ran`, and fetching its pack fills the user's cache."""
    (pack := tmp_path / "pack/evaluators").mkdir(parents=True)
    (pack / "style.yaml").write_text("{id: style, type: command, run: 'true'}")
    script = "git init -q . && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm 1"
    commit = subprocess.check_output(f"{script} && git rev-parse HEAD", shell=True, cwd=pack.parent, text=True).strip()
    project.write("harness.yaml", f"disable: [tiers]\nextends: ['git+file://{pack.parent}@{commit}']")
    project.write(
        "hooks/a.yaml", "- {id: code, event: pre_tool_use, run: touch ran}\n- {id: gate, evaluators: [style]}"
    )
    project.write("evaluators/a.yaml", "{id: tests, type: command, run: 'true', fingerprint: {commands: [touch ran]}}")
    project.load(trust=False).decide(shell("ls"))
    return project


@pytest.mark.parametrize("command", SHOWING)
def test_a_command_that_only_shows_things_trusts_runs_and_fetches_nothing(clone, scratch_home, command):
    finished = clone.goppi(*command.split(), exit_code=None)
    assert "Usage:" not in finished.stderr
    assert not is_trusted(clone) and not (clone.root / "ran").exists()
    assert not list(scratch_home.rglob("packs"))


def test_what_is_shown_of_a_clone_is_what_is_enforced_and_says_what_is_left_out(clone):
    finished = clone.goppi("explain", "git push --force")
    assert finished.stdout.startswith("require_approval") and "goppi trust" in finished.stderr
    assert "is not fetched" in clone.goppi("check").stdout


def test_the_web_page_trusts_nothing_until_an_agent_asks_for_a_decision(clone):
    with serving(clone) as server:
        assert "This project is not trusted" in server.page("/")
        assert not is_trusted(clone)
        server.decide(shell("ls"))
    assert is_trusted(clone) and (clone.root / "ran").exists()


@pytest.mark.parametrize("command", ["verify tests", "decide", "install codex"])
def test_a_command_that_runs_the_project_says_once_that_it_trusted_it(clone, command):
    said = ["is trusted from now on" in clone.goppi(*command.split(), exit_code=None).stderr for _ in range(2)]
    assert (said, is_trusted(clone)) == ([True, False], True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("hooks/a.yaml", "{id: gate, event: pre_response, evaluators: [tests]}"),
        ("hooks/a.yaml", "{id: gate, event: pre_response, run: touch ran}"),
        ("harness.yaml", "extends: [../pack]"),
    ],
)
def test_a_run_whose_checks_may_not_run_is_unverified(project, name, text):
    project.write("evaluators/a.yaml", "{id: tests, type: command, run: touch ran}")
    project.write(name, text)
    harness = project.load(trust=False)
    with harness.start_run("r") as run:
        decision = run.decide(DONE)
    assert decision.proceeds and "goppi trust" in decision.reason
    assert project.json("report", "r")["status"] == "unverified"
    assert not (project.root / "ran").exists()


def test_an_action_whose_check_may_not_run_is_blocked(project):
    project.write("evaluators/a.yaml", "{id: tests, type: command, run: touch ran}")
    project.write("hooks/a.yaml", "{id: gate, event: pre_tool_use, when: {command: git push}, evaluators: [tests]}")
    harness = project.load(trust=False)
    assert [harness.decide(shell(command)).decision for command in ("git push", "ls")] == ["block", "allow"]

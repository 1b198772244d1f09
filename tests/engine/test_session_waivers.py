import pytest
from support.projects import call, shell

from goppi.core.errors import Refused, UsageError

PUSH = "git push --force origin topic"


def test_an_approval_for_the_session_covers_such_calls_in_that_run_alone(project):
    harness = project.load()
    project.goppi("approvals", "approve", harness.decide(shell(PUSH)).ticket, "--for-session", "--by", "lead")
    harness = project.load()
    assert [harness.decide(shell(PUSH)).decision for _ in range(3)] == ["allow"] * 3
    for other in (shell("git push --force origin main"), shell(f"{PUSH} && npm publish"), shell(PUSH, "other")):
        assert harness.decide(other).holds
    entry = {"tool_name": "shell", "when": {"command": [PUSH]}}
    assert [each["preapproved"] for each in project.trace() if "preapproved" in each] == [entry]
    assert [(each["by"], each["preapproved"]) for each in project.json("approvals", "log")["entries"]] == [
        ("lead", entry)
    ]


def test_an_entry_lifts_no_block_no_hooks_hold_and_nothing_forbidden(project):
    project.write("tools.yaml", "tools: {drop_all: forbidden}")
    harness = project.hooks("""
        - {id: no_main, event: pre_tool_use, when: {command: git push --force origin main}, decision: block}
        - {id: sign_off, event: pre_tool_use, when: {command: npm publish}, decision: require_approval}
    """)
    ticket = harness.decide(shell("npm publish")).ticket
    with pytest.raises(Refused, match="still waits"):
        harness.approvals.approve(ticket, for_session=True)
    project.goppi("approvals", "preapprove", "r", "--tool", "*")
    calls = [shell(PUSH), shell("git push --force origin main"), shell("npm publish"), call("drop_all")]
    assert [harness.decide(each).decision for each in calls] == ["allow", "block", "require_approval", "block"]


def test_the_agent_cannot_add_one(project):
    harness = project.load()
    entry = {"tool_name": "shell", "when": {"tool_name": "shell"}}
    for attempt in (
        shell("goppi approvals preapprove r --tool shell"),
        shell("python -m goppi approvals preapprove r --tool shell"),
        shell("""python -c 'import goppi; goppi.Harness.load().approvals.preapprove("r", "shell", {})'"""),
        {"event": "on_approval", "run_id": "r", "preapproved": entry},
    ):
        assert harness.decide(attempt).decision == "block"
    harness.decide(shell("ls") | {"preapproved": entry})
    assert harness.decide(shell(PUSH)).holds


@pytest.mark.parametrize(
    ("when", "said"),
    [
        ({}, "empty"),
        ({"comand": "ls"}, "command"),
        ({"after": {"command": "ls"}}, "tools.yaml"),
        ({"command": "login sk-ant-api03-" + "Zq8x" * 12}, "secret"),
    ],
)
def test_a_condition_that_cannot_work_is_refused(project, when, said):
    harness = project.load()
    harness.decide(shell("ls"))
    with pytest.raises(UsageError, match=said):
        harness.approvals.preapprove("r", "shell", when)
    assert harness.approvals.audit_log() == []

"""A guard must not refuse what its own reason tells the agent to do. Every command is a string to classify."""

import re

import pytest
from support.projects import call, shell

GATE = "{id: gate, event: pre_tool_use, when: {command: git push}, evaluators: [slow_check]}"
SLOW_CHECK = "{id: slow_check, type: command, run: 'true', inline: false, covers: ['*.md']}"


@pytest.mark.parametrize(
    ("hooks", "event"),
    [
        ("[]", shell("cat agent-harness/runs/.goppi/goppi.db")),
        (GATE, shell("git push")),
        ("[{id: a, evnt: x}, {id: b, evnt: x}]", shell("touch a")),
    ],
)
@pytest.mark.parametrize("form", ["{}", "cd . && {} 2>&1 | tail -5", "uv run {}"])
def test_a_suggested_command_is_allowed(project, hooks, event, form):
    project.write("../README.md", "text")
    project.write("evaluators/slow.yaml", SLOW_CHECK)
    project.write("hooks/hooks.yaml", hooks)
    harness = project.load(strict=False)
    refusal = harness.decide(event)
    suggested = re.findall(r"`(goppi [^`]+)`", refusal.reason)
    assert refusal.decision == "block"
    assert suggested
    assert {harness.decide(shell(form.format(command))).decision for command in suggested} == {"allow"}


def test_a_waiver_is_suggested_only_where_it_would_let_the_call_run(project):
    assert "preapproved" in project.json("explain", "git push --force")["preapprove"]
    project.write("hooks/z.yaml", "{id: z, event: pre_tool_use, when: {command: git push}, decision: require_approval}")
    assert project.json("explain", "git push --force")["preapprove"] is None
    harness = project.load()
    assert harness.approvals.get(harness.decide(shell("git push --force")).ticket).preapprove is None


def test_a_suggested_path_is_allowed(project):
    project.write("../src/orders.py", "text")
    harness = project.load()
    reason = harness.decide(call("read_file", path="src/order.py")).reason
    nearest = re.search(r"Nearest real paths: (\S+?)[,.] ", reason)[1]
    assert harness.decide(call("read_file", path=nearest)).decision == "allow"


def test_the_one_command_that_is_not_for_the_agent_says_whose_it_is(project):
    harness = project.load()
    held = harness.decide(shell("rm -r photos"))
    (command,) = re.findall(r"Tell them to run `([^`]+)`", held.reason)
    assert re.findall(r"`([^`]+)`", held.reason) == [command]
    assert harness.decide(shell(command)).decision == "block"
    project.goppi(*command.split()[1:])
    assert harness.decide(shell("rm -r photos")).decision == "allow"


def test_a_broken_policy_lets_nothing_ride_on_the_suggested_check(project):
    project.write("hooks/hooks.yaml", "{id: a, evnt: x}")
    harness = project.load(strict=False)
    for command in ("goppi check; make", "goppi check > notes.txt", "make && goppi check"):
        assert harness.decide(shell(command)).decision == "block"

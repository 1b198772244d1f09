"""A host's sessions as a team lead sees them later."""

import json
import subprocess

import pytest

PUSH = "git push --force origin main"


def turn(site, *commands, prompt="Go on."):
    site.send("claude-code", site.payload("UserPromptSubmit", prompt=prompt))
    for command in commands:
        call = site.shell(command)
        if site.permission(site.send("claude-code", call)) is None:
            if command == "sh generate.sh":
                subprocess.run(["sh", "generate.sh"], cwd=site.project, check=True)
            site.send("claude-code", call | {"hook_event_name": "PostToolUse", "tool_response": "ok"})
    site.send("claude-code", site.payload("Stop", last_assistant_message=f"Done with {prompt}"))


def test_the_report_lists_host_branch_cost_files_holds_and_outcome(site):
    site.write("generate.sh", "for name in $(seq 2); do echo new > $name.txt; done")
    site.send("claude-code", site.payload("SessionStart", source="startup"))
    site.git("switch", "-c", "기능/dates")
    turn(site, "sh generate.sh", "sh generate.sh", "ls", PUSH, prompt="Fix the dates.")
    site.harness().decide({"event": "on_cost_update", "run_id": "session", "cost": 0.25})
    [row] = json.loads(site.goppi("report", "--since", "1h", "--json").stdout)["sessions"]
    figures = [row[name] for name in ("host", "branch", "cost", "files_changed", "holds", "outcome")]
    assert figures == ["claude-code", "기능/dates", 0.25, 2, 1, "pending"]
    assert "claude-code 기능/dates $0.25 2 1 pending Fix the dates." in " ".join(site.goppi("report").stdout.split())

    turn(site, "touch other.txt")
    [row] = json.loads(site.goppi("report", "--json").stdout)["sessions"]
    assert row["outcome"] == "completed"


@pytest.mark.parametrize(
    ("later_turns", "status"),
    [
        ([], "pending"),
        ([["git log"], []], "pending"),
        ([["touch a", PUSH]], "pending"),
        ([["touch a"]], "expired"),
        ([[], [], []], "expired"),
    ],
)
def test_a_ticket_is_closed_once_the_agent_has_moved_past_it(site, later_turns, status):
    turn(site, PUSH, "touch meanwhile")
    for commands in later_turns:
        turn(site, *commands)
    site.send("claude-code", site.payload("SessionEnd"))
    assert [ticket.status for ticket in site.harness().approvals.list(pending_only=False)] == [status]


def test_a_review_stays_open_and_a_call_that_ran_without_its_ticket_does_not(site):
    approvals = site.hooks("{id: look, event: pre_response, decision: require_human_review}").approvals
    turn(site, PUSH, prompt="One.")
    approvals.preapprove("session", "shell", {"command": "git push"})
    turn(site, PUSH, "touch a", prompt="Two.")
    assert [(ticket.kind, ticket.status) for ticket in approvals.list(pending_only=False)] == [
        ("approval", "expired"),
        ("review", "pending"),
        ("review", "pending"),
    ]

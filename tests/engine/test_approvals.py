import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from support.projects import call, shared

import goppi

EMAIL = call("send_email", to="a@example.com", body="안녕하세요")


def test_an_approval_lets_exactly_that_call_run_once(project):
    harness = project.load()
    held = harness.decide(EMAIL)
    assert held.decision == "require_approval"
    assert held.ticket in held.reason
    assert harness.decide(EMAIL).ticket == held.ticket

    project.goppi("approvals", "approve", held.ticket, "--by", "reviewer", "--reason", "expected")
    for other in (call("send_email", to="b@example.com"), EMAIL | {"cwd": "/"}, EMAIL | {"run_id": "other"}):
        assert harness.decide(other).decision == "require_approval"
    assert harness.decide(EMAIL).decision == "allow"
    again = harness.decide(EMAIL)
    assert (again.decision, again.code) == ("require_approval", "outcome_unknown")
    assert again.ticket != held.ticket
    assert harness.approvals.get(held.ticket).status == "outcome_unknown"
    (entry,) = project.json("approvals", "log")["entries"]
    assert (entry["by"], entry["reason"], entry["arguments"]) == ("reviewer", "expected", EMAIL["arguments"])


def test_a_result_finishes_the_ticket(project):
    harness = project.load()
    ticket = harness.approvals.approve(harness.decide(EMAIL).ticket)
    harness.decide(EMAIL)
    harness.decide(EMAIL | {"event": "post_tool_use", "result": "sent", "status": "ok"})
    assert harness.approvals.get(ticket.id).status == "finished"
    assert harness.decide(EMAIL).code == "irreversible"


def test_a_result_finishes_the_ticket_although_a_twin_of_the_call_waits(project):
    harness, first = project.load(), EMAIL | {"call_id": "first"}
    ticket = harness.approvals.approve(harness.decide(first).ticket)
    assert harness.decide(first).decision == "allow"
    twin = harness.decide(EMAIL | {"call_id": "twin"})
    harness.decide(first | {"event": "post_tool_use", "result": "sent", "status": "ok"})
    assert [harness.approvals.get(each).status for each in (ticket.id, twin.ticket)] == ["finished", "pending"]


def test_a_rejection_tells_the_agent_why_and_stands(project):
    harness = project.load()
    ticket = harness.decide(EMAIL).ticket
    project.goppi("approvals", "reject", ticket, "--reason", "wrong customer")
    refused = harness.decide(EMAIL)
    assert (refused.decision, "wrong customer" in refused.reason) == ("block", True)
    assert "already rejected" in project.goppi("approvals", "approve", ticket, exit_code=1).stderr


@pytest.mark.parametrize("repeats_the_edit", [False, True])
def test_an_edit_runs_once_in_place_of_the_call(project, repeats_the_edit):
    harness = project.load()
    edited = {"to": "b@example.com", "body": "hello"}
    project.goppi("approvals", "edit", harness.decide(EMAIL).ticket, "--arguments", json.dumps(edited))
    decision = harness.decide(EMAIL | {"arguments": edited} if repeats_the_edit else EMAIL)
    assert (decision.decision, decision.arguments) == ("allow", None if repeats_the_edit else edited)
    assert project.trace()[-1]["arguments"] == edited
    assert harness.decide(EMAIL).holds
    assert harness.decide(EMAIL | {"arguments": edited}).holds


def test_edited_arguments_pass_through_the_policy_again(project):
    rule = "{id: outside, event: pre_tool_use, when: {arguments: {to: {matches: '%s'}}}, decision: block}"
    harness = project.hooks(rule % "evil")
    ticket = harness.decide(EMAIL).ticket
    with pytest.raises(goppi.Refused, match="outside"):
        harness.approvals.edit(ticket, {"to": "x@evil"})
    harness.approvals.edit(ticket, {"to": "x@later"})
    assert project.hooks(rule % "later").decide(EMAIL).decision == "block"


def test_expiry_never_approves(project):
    harness = project.load()
    now = [datetime.now(UTC)]
    harness.engine.clock = lambda: now[0]
    first = harness.decide(EMAIL).ticket
    now[0] += timedelta(hours=25)
    with pytest.raises(goppi.Refused, match="expired"):
        harness.approvals.approve(first)
    second = harness.decide(EMAIL).ticket
    harness.approvals.approve(second)
    now[0] += timedelta(hours=25)
    assert harness.decide(EMAIL).ticket not in (None, first, second)


def test_the_packet_of_the_shared_format_copies_its_evidence_when_asked(project):
    shutil.copytree(shared("formats"), project.workspace, dirs_exist_ok=True)
    plan = project.write("../current_plan.md", "the plan")
    decision = project.load().decide(call("update_customer_plan", plan={"tier": "gold"}))
    plan.write_text("changed afterwards")
    packet = project.json("approvals", "show", decision.ticket)
    assert (packet["action"], packet["arguments"], packet["risk"]) == (
        "update_customer_plan",
        {"plan": {"tier": "gold"}},
        "high",
    )
    assert [(each["content"], each["missing"]) for each in packet["evidence"]] == [("the plan", False), (None, True)]
    assert packet["options"] == ["approve", "reject", "edit_and_resume"]
    assert packet["checkpoint"] == "r"


def test_evidence_never_comes_from_outside_the_project(project):
    (project.root.parent / "private.txt").write_text("private")
    harness = project.hooks("""
        {id: a, event: pre_tool_use, when: {tool_name: f}, decision: require_approval,
         approval_packet: {evidence: ["{arguments.file}"]}}
    """)
    (evidence,) = harness.approvals.get(harness.decide(call("f", file="../private.txt")).ticket).evidence
    assert (evidence.missing, evidence.content) == (True, None)


def test_the_diff_of_a_patch_shows_each_file_its_own_change(project):
    for name in ("a.py", "data.py", "old.py"):
        (project.root / name).write_text(f"was {name}\n")
    (project.root.parent / "link").symlink_to(project.root)
    harness = project.hooks("{id: a, event: pre_file_write, decision: require_approval}")
    writes = [
        {"path": "a.py", "content": "A"},
        {"path": "data.py", "content": "D"},
        {"path": "old.py", "deletes": True},
    ]
    held = harness.decide(call("edit_file") | {"writes": writes, "cwd": str(project.root.parent / "link")})
    changes = [line for line in harness.approvals.get(held.ticket).diff.splitlines() if line[1] not in "+-@"]
    assert changes == ["-was a.py", "+A", "-was data.py", "+D", "-was old.py"]


@pytest.mark.parametrize("path", ["../private.txt", "link.txt", "inside.txt"])
def test_neither_a_diff_nor_the_trace_shows_a_file_outside_the_project(project, path):
    for folder, name in ((project.root.parent, "private.txt"), (project.root, "inside.txt")):
        (folder / name).write_text("its own line\nold\n")
    (project.root / "link.txt").symlink_to("../private.txt")
    harness = project.hooks("{id: a, event: pre_file_write, decision: require_approval}")
    ticket = harness.decide(call("edit_file", path=path, old_string="old", new_string="new")).ticket
    for shown in (harness.approvals.get(ticket), harness.engine.records("r")):
        assert ("its own line" in repr(shown)) == (path == "inside.txt")


def test_a_secret_is_never_shown_survives_an_edit_and_is_erased_afterwards(project):
    harness = project.load()
    event = call("send_email", to="a", api_key="k-9f8e7d6c5b4a")
    ticket = harness.decide(event).ticket
    shown = project.goppi("approvals", "show", ticket, "--json").stdout + project.goppi("approvals", "list").stdout
    assert "9f8e7d" not in shown
    harness.approvals.edit(ticket, {"to": "b", "api_key": "[masked]"})
    assert harness.decide(event).arguments == {"to": "b", "api_key": "k-9f8e7d6c5b4a"}
    assert b"9f8e7d" not in project.stored_bytes()


def test_an_agents_escape_codes_reach_the_terminal_as_text(project):
    ticket = project.load().decide(call("send_email", body="\x1b[2Jfine\rrm")).ticket
    assert "\\x1b[2Jfine\\rrm" in project.goppi("approvals", "show", ticket).stdout

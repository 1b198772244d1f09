"""One damaged run costs that run alone."""

import pytest
from support.projects import call, shell
from support.serving import serving

from goppi.engine.handoff import latest_run

DAMAGES = {
    "first line": lambda trace: b"{damaged\n" + trace.partition(b"\n")[2],
    "last line": lambda trace: trace + b'{"event": 5}\n',
    "all of it": lambda trace: b"\xff\xfe\x00\n",
}
WALKING = ["report", "stats", "replay", "promote", "export -o -", "handoff", "audit", "prune --keep 1"]


def damage(project, run_id, how):
    harness = project.load()
    for each in ("sound", run_id):
        harness.decide(shell("touch a", each))
    tickets = [harness.decide(call("send_email", each)).ticket for each in ("sound", run_id)]
    trace = project.workspace / harness.store.run_folder(run_id) / "trace.jsonl"
    trace.write_bytes(DAMAGES[how](trace.read_bytes()))
    return tickets


@pytest.mark.parametrize("how", DAMAGES)
@pytest.mark.parametrize("run_id", ["plain", "한글 run"])
def test_other_tickets_are_listed_and_a_new_session_finds_the_last_sound_run(project, run_id, how):
    sound, lost = damage(project, run_id, how)
    listed = project.goppi("approvals", "list")
    assert sound in listed.stdout and lost in listed.stderr and run_id in listed.stderr
    harness = project.load()
    assert len(list(harness.store.runs())) == 2
    assert latest_run(harness.policy, harness.store) == "sound"
    assert harness.approvals.approve(sound).status == "approved"


@pytest.mark.parametrize("how", DAMAGES)
def test_every_command_and_page_that_walks_the_runs_goes_on(project, how):
    damage(project, "한글 run", how)
    project.write("runs/.goppi/suites/damaged.jsonl", "{damaged\n")
    for command in WALKING:
        finished = project.goppi(*command.split(), exit_code=None)
        assert finished.stdout, (command, finished.stderr)
    with serving(project) as server:
        pages = ("/", "/runs", "/stats", "/suites", "/audit", "/api/tickets", "/api/runs", "/api/stats")
        assert [page for page in pages if server.approver.get(page).status_code != 200] == []


def test_a_damaged_ticket_or_audit_entry_hides_no_other(project):
    harness = project.load()
    first, second, third = (harness.decide(call("send_email", to=name)).ticket for name in "abc")
    harness.store.documents.put("ticket", first, b"{")
    harness.approvals.approve(second)
    with (project.workspace / "runs/.goppi/audit/log.jsonl").open("a") as log:
        log.write("damaged\n")
    assert [each["id"] for each in project.json("approvals", "list")["tickets"]] == [third]
    shown = project.goppi("approvals", "log")
    assert second in shown.stdout and "Line 2 of the audit log" in shown.stderr

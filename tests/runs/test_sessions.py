from datetime import UTC, datetime, timedelta


def test_since_chooses_sessions_and_one_whose_ticket_expired_is_unanswered(project, record):
    for days, run_id in ((20, "old"), (3, "ignored"), (0.1, "waiting")):
        record.now = datetime.now(UTC) - timedelta(days=days)
        record.call("send_email", run_id, to="a")
    listed = project.json("report", "--since", "7d")["sessions"]
    assert [(each["run_id"], each["outcome"]) for each in listed] == [("waiting", "pending"), ("ignored", "unanswered")]


def test_a_program_that_talks_on_keeps_its_ticket(record):
    ticket = record.call("send_email", to="a").ticket
    for number in range(4):
        record.event("on_user_prompt", prompt="And this?")
        record.call("write_file", path=f"{number}.txt", content="a")
        record.event("pre_response", response="Done.")
    assert record.harness.approvals.get(ticket).status == "pending"

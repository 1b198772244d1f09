from datetime import UTC, datetime, timedelta

import pytest

from goppi.runs.index import RunFilter, list_runs


def listed(record, **options):
    return list_runs(record.harness.store, record.harness.policy.folder, **options)


def test_pending_and_not_found_are_left_out_of_the_failure_rate(project, record):
    for number, status in enumerate(["ok", "error", "error", "not_found", "ok", "pending", "ok"]):
        record.call("get_order", number=number, status=status, seconds=2)
    for _ in range(2):
        record.call("send_email", to="a@example.com")
    stats = project.json("stats")
    order, email = stats["tools"]["get_order"], stats["tools"]["send_email"]
    assert (order["calls"], order["failures"], order["not_found"], order["failure_rate"]) == (7, 2, 1, 0.4)
    assert (order["streaks"], order["longest_streak"], order["longest_failure_streak"]) == (1, 7, 2)
    assert order["latency"] == {"mean": 2, "p50": 2, "p95": 2}
    assert (email["calls"], email["approvals"], email["failure_rate"]) == (1, 1, None)
    assert (stats["hooks"]["tiers"]["approvals"], stats["statuses"]) == (1, {"pending": 1})


def test_by_agent_type_skill_and_hook(project, record):
    project.write("tools.yaml", "tools: {get_map: {tier: read, cost: 0.5}}")
    project.write(
        "hooks/h.yaml",
        """
        - {id: no_date, event: pre_tool_use, when: {agent_type: devops, command: date}, decision: block}
        - {id: watch, event: pre_tool_use, when: {command: date}, decision: block, mode: observe}
        """,
    )
    record.reload()
    record.event("skill_loaded", skill_id="ship")
    record.shell("date")
    record.shell("date", agent="devops")
    record.call("get_map")
    record.event("on_cost_update", cost=1.0, usage={"input_tokens": 70})
    record.event("on_cost_update", "other", model="unpriced", usage={"input_tokens": 5}, agent_type="qa", agent_id="1")
    stats = project.json("stats")
    assert {name: row["blocks"] for name, row in stats["agent_types"].items()} == {"main": 0, "devops": 1, "qa": 0}
    assert (stats["skills"]["ship"]["cost"], stats["tools"]["get_map"]["cost"]) == (1.5, 0.5)
    assert stats["agent_types"]["qa"]["cost"] is stats["total"]["cost"] is None
    assert (stats["hooks"]["no_date"]["blocks"], stats["hooks"]["watch"]["would_block"]) == (1, 2)
    assert project.json("stats", "--skill", "ship")["runs"] == 1
    assert "no_date" in project.goppi("stats").stdout
    assert listed(record).runs[1].cost == record.harness.engine.state("r").spent.cost == 1.5


def test_percentiles_are_within_five_percent(project, record):
    for number in range(1, 101):
        record.call("get_page", number=number, seconds=number / 10)
    assert project.json("stats")["tools"]["get_page"]["latency"] == pytest.approx(
        {"mean": 5.05, "p50": 5, "p95": 9.5}, rel=0.05
    )


def test_a_period_cuts_through_a_long_run(project, record):
    for days in (40, 20, 1):
        record.now = datetime.now(UTC) - timedelta(days=days)
        record.call("get_order", number=days)
        record.call("get_order", f"only-{days}")
    assert project.json("stats", "--since", "30d")["total"]["calls"] == 4
    middle = project.json("stats", "--since", "30d", "--until", "1w")
    assert (middle["runs"], middle["total"]["calls"]) == (2, 2)
    assert "is not a time" in project.goppi("stats", "--since", "lately", exit_code=2).stderr


def test_the_index_follows_the_traces_and_survives_damage(project, record):
    for run_id in "abc":
        record.shell("ls", run_id)
    assert [run.run_id for run in listed(record).runs] == ["c", "b", "a"]
    record.event("on_run_end", "a", status="failed")
    record.harness.store.remove_run("b")
    page = listed(record, limit=1)
    assert (page.total, [(run.run_id, run.status) for run in page.runs]) == (2, [("a", "failed")])
    assert listed(record, chosen=RunFilter(status="open")).total == 1
    (index,) = project.workspace.glob("runs/.goppi/run-index*")
    index.write_bytes(b"damaged" * 1000)
    assert listed(record, limit=1) == page


def test_an_unreadable_trace_is_named_and_the_rest_counted(project, record):
    record.shell("ls")
    project.write("runs/broken/trace.jsonl", "garbage\n")
    stats = project.json("stats", exit_code=3)
    assert (stats["total"]["calls"], list(stats["unreadable"])) == (1, ["broken"])


def test_thousands_of_runs_are_all_counted(project, record):
    record.shell("ls", "r0")
    trace = (project.workspace / "runs/r0/trace.jsonl").read_text()
    for number in range(1, 2100):
        project.write(f"runs/r{number}/trace.jsonl", trace)
    stats = project.json("stats")
    assert (stats["runs"], stats["tools"]["shell"]["ok"]) == (2100, 2100)


def test_the_attempts_of_one_call_are_one_call(project, record):
    call = {"tool_name": "get_order", "arguments": {}, "call_id": "c"}
    for attempt, status in ((None, "error"), (2, "ok")):
        record.event("pre_tool_use", **call, attempt=attempt)
        record.event("post_tool_use", **call, attempt=attempt, status=status, result=status)
    assert project.json("stats")["tools"]["get_order"]["calls"] == 1


@pytest.mark.parametrize(("answer", "blocks"), [("reject", 1), ("approve", 0)])
def test_a_held_call_that_comes_back_for_its_answer_is_one_call(project, record, answer, blocks):
    record.call("send_email", to="a@example.com")
    approvals = record.harness.approvals
    getattr(approvals, answer)(approvals.list()[0].id)
    record.call("send_email", to="a@example.com")
    email = project.json("stats")["tools"]["send_email"]
    assert (email["calls"], email["approvals"], email["blocks"]) == (1, 1, blocks)

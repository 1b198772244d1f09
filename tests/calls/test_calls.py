import asyncio
import datetime
import subprocess
from urllib.error import URLError

import pytest

import goppi


@pytest.fixture(params=["call", "acall"])
def invoke(request):
    if request.param == "call":
        return lambda run, function, **arguments: run.call(function, **arguments)
    return lambda run, function, **arguments: asyncio.run(run.acall(function, **arguments))


def failing(tier, *errors):
    attempts = []

    @goppi.tool(tier=tier)
    def fetch():
        attempts.append(len(attempts))
        if len(attempts) <= len(errors):
            raise errors[len(attempts) - 1]
        return "fetched"

    return fetch, attempts


def test_an_irreversible_tool_is_pending_and_then_runs_once_with_the_edit(project, invoke):
    cancelled = []

    @goppi.tool(tier="irreversible")
    async def cancel_order(order_no: str) -> str:
        cancelled.append(order_no)
        return "cancelled"

    harness = project.load()
    with harness.start_run("r", skill_id="refunds") as run:
        pending = invoke(run, cancel_order, order_no="A1")
        assert (pending.status, cancelled) == ("pending", [])
        harness.approvals.edit(pending.ticket, {"order_no": "A2"})
        done = invoke(run, cancel_order, order_no="A1")
        assert (done.status, done.value, "A2" in done.text) == ("ok", "cancelled", True)
        assert invoke(run, cancel_order, order_no="A1").status == "pending"
    assert cancelled == ["A2"]
    assert project.trace()[-1]["status"] == "pending"


def test_an_edit_that_drops_a_required_argument_does_not_spend_the_approval(project):
    @goppi.tool(tier="irreversible")
    def send_mail(to: str, body: str, copy: str = "") -> str:
        return f"{to} {body} {copy}"

    with project.load().start_run("r") as run:
        ticket = run.call(send_mail, to="a", body="안녕", copy="c").ticket
        refused = project.goppi("approvals", "edit", ticket, "--arguments", '{"to": "b"}', exit_code=2)
        assert "needs body too" in refused.stderr
        assert "Tell them" not in project.goppi("handoff", "r").stdout + project.goppi("report", "r").stdout
        project.goppi("approvals", "edit", ticket, "--arguments", '{"to": "b", "body": "안녕"}')
        assert run.call(send_mail, to="a", body="안녕", copy="c").value == "b 안녕 "
    assert "to: a -> b, copy: c -> (none)" in project.goppi("approvals", "log").stdout


def test_tools_yaml_can_forbid_a_declared_tool(project, invoke):
    project.write("tools.yaml", "tools: {fetch: forbidden}")
    fetch, attempts = failing("read")
    assert (invoke(project.load().start_run(), fetch).status, attempts) == ("blocked", [])


def test_transient_errors_are_retried_traced_and_unseen(project, invoke):
    fetch, _ = failing("read", ConnectionError("reset"), goppi.TransientError("busy"))
    result = invoke(project.load().start_run("r"), fetch)
    assert (result.status, result.text) == ("ok", "fetched")
    assert project.trace()[-1]["detail"]["retries"] == ["ConnectionError: reset", "TransientError: busy"]


@pytest.mark.parametrize(("error", "status"), [(ValueError("bad"), "error"), (goppi.NotFound("A1"), "not_found")])
def test_other_errors_are_results_and_are_not_retried(project, invoke, error, status):
    fetch, attempts = failing("read", error)
    result = invoke(project.load().start_run(), fetch)
    assert (result.status, result.error, len(attempts)) == (status, error, 1)


def test_an_irreversible_call_that_timed_out_is_never_retried(project, invoke):
    project.write("tools.yaml", "tools: {fetch: {preapproved: {tool_name: fetch}}}")
    fetch, attempts = failing("irreversible", TimeoutError())
    harness = project.load()
    run = harness.start_run()
    result = invoke(run, fetch)
    assert (result.status, result.decision.code, len(attempts)) == ("error", "outcome_unknown", 1)
    again = invoke(run, fetch)
    assert (again.status, again.decision.code, len(attempts)) == ("pending", "outcome_unknown", 1)
    harness.approvals.approve(again.ticket)
    assert [invoke(run, fetch).status for _ in range(2)] == ["ok", "ok"]


def caused_by(cause):
    error = RuntimeError("The payment failed.")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "code", "tries"),
    [
        (caused_by(TimeoutError()), "outcome_unknown", 1),
        (subprocess.TimeoutExpired("pay", 1), "outcome_unknown", 1),
        (URLError(TimeoutError()), "outcome_unknown", 1),
        (URLError(ConnectionRefusedError()), None, 2),
        (caused_by(ValueError()), None, 1),
    ],
)
def test_what_an_error_says_of_an_irreversible_call(project, error, code, tries):
    project.write("tools.yaml", "tools: {fetch: {preapproved: {tool_name: fetch}}}")
    fetch, attempts = failing("irreversible", error)
    assert (project.load().start_run().call(fetch).decision.code, len(attempts)) == (code, tries)


def test_invalid_arguments_get_one_sentence_one_retry_and_then_a_hand_over(project):
    @goppi.tool(tier="irreversible")
    def refund(amount: int): ...

    harness = project.load()
    run = harness.start_run()
    first, second = run.call(refund, amount="ten"), run.call(refund, amout=10)
    assert (first.status, second.decision.decision) == ("error", "stop_and_report")
    assert "'amount' should be a valid integer" in first.message
    assert harness.approvals.list() == []


def test_any_python_value_can_be_an_argument_or_a_result(project):
    def shift(day: datetime.date, /, schema=None):
        return {1: day + datetime.timedelta(1), "raw": object(), "odd": "\udc80"}

    result = project.load().start_run("r").call(shift, datetime.date(2030, 1, 1), schema=b"x")
    assert (result.status, result.value[1]) == ("ok", datetime.date(2030, 1, 2))
    assert project.trace()[-1]["result"]["1"] == "2030-01-02"


def test_a_run_ends_in_the_trace_after_an_exception(project):
    with pytest.raises(KeyError), project.load().start_run("r") as run:
        assert goppi.current_run() is run
        raise KeyError("gone")
    assert (project.trace()[-1]["event"], project.trace()[-1]["status"]) == ("on_run_end", "failed")

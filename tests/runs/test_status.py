import tracemalloc

import pytest
from support.suites import agent, cases, run_suite, trials

from goppi.runs.index import list_runs
from goppi.runs.report import run_report
from goppi.runs.result_files import write_result
from goppi.web.views import run_view

ANSWER = ("pre_response", {"response": "done"})


def shown(harness, run_id):
    """In the list, on the run's page, and by `goppi report`."""
    listed = {run.run_id: run.status for run in list_runs(harness.store, harness.policy.folder).runs}
    return listed[run_id], run_view(harness.engine, run_id)["run"].label, run_report(harness.engine, run_id).status


@pytest.mark.parametrize(
    ("events", "label", "status"),
    [
        ([], "open", "unverified"),
        ([ANSWER], "completed", "completed"),
        ([ANSWER, ("on_run_end", {})], "completed", "completed"),
        ([("pre_response", {"response": "rude"}), ("on_run_end", {"status": "completed"})], "failed", "failed"),
        ([("on_run_end", {"status": "error"})], "error", "error"),
        ([("on_run_end", {"status": "imported"})], "imported", "completed"),
        ([("pre_tool_use", {"tool_name": "halt"})], "stopped", "failed"),
        ([("pre_tool_use", {"tool_name": "ask"})], "pending", "pending"),
    ],
)
def test_list_page_and_report_agree(project, record, events, label, status):
    project.write("evaluators/e.yaml", "{id: polite, type: rule, rules: [not_contains: rude]}")
    project.hooks(
        "- {id: a, event: pre_response, evaluators: polite, decision: block}\n"
        "- {id: b, event: pre_tool_use, when: {tool_name: halt}, decision: stop_and_report}\n"
        "- {id: c, event: pre_tool_use, when: {tool_name: ask}, decision: require_approval}"
    )
    record.reload()
    for name, fields in [("on_user_prompt", {"prompt": "go"}), *events]:
        record.event(name, **fields)
    assert shown(record.harness, "r") == (label, label, status)


def test_the_list_follows_a_trial_through_its_review(project):
    agent(project, 'return "ok"')
    project.write("evaluators/e.yaml", "{id: editor, type: human}")
    cases(project, "a", expected={"evaluators": "editor"})
    (trial,) = trials(run_suite(project, repeat=1))
    harness = project.load()
    assert shown(harness, trial["run_id"]) == ("pending",) * 3
    harness.approvals.reject(trial["ticket"])
    assert shown(harness, trial["run_id"]) == ("failed",) * 3


def test_a_long_trace_is_not_held_in_memory_for_its_result(record):
    record.event("on_user_prompt", prompt="go")
    record.call("look", result="x " * 1000)
    trace = record.harness.store.trace("r")
    with trace.locked():
        trace.append(*list(trace.lines())[-2:] * 2500)
    engine = record.project.load().engine
    engine.state("r")
    tracemalloc.start()
    write_result(engine, "r")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3_000_000
    assert engine.store.read_file("r", "result.md").startswith(b"# Run r: unverified")

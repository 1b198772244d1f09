"""A trial's status where the agent, goppi or the world does something unusual."""

import json
import resource
import sys

import pytest
from support.suites import RUN, agent, cases, counts, run_suite, trials

from goppi.engine import engine

APPROVED = [{"tool_name": "refund", "answer": "approve"}]
OWN_REFUND = """
    def refund():
        note("REFUNDED")
    def lookup():
        return "found"
"""


def only_trial(project, **options):
    [trial] = trials(run_suite(project, repeat=1, **options))
    return trial


def shell_agent(project, command):
    event = {"event": "pre_tool_use", "tool_name": "shell", "arguments": {"command": command}}
    agent(project, f'return "ok" if task.run.decide({event}).proceeds else "held"')


def command_agent(project, events):
    lines = "".join(json.dumps(event) + "\n" for event in events)
    project.write("../events.jsonl", lines)
    project.write("../agent.sh", f"{sys.executable} -m goppi decide < {project.root}/events.jsonl >&2\necho ok")
    return "command:sh agent.sh"


@pytest.mark.parametrize("reports", ["spend(task, 0.01)", "task.run.call(lookup)"])
def test_a_forbidden_tool_that_is_not_wired_is_unverified(project, reports):
    agent(project, f'{OWN_REFUND}    {reports}\n    refund()\n    return "ok"')
    cases(project, "a", tools={"refund": {"returns": 1}}, expected={"trajectory": {"forbidden": "refund"}})
    trial = only_trial(project)
    assert trial["status"] == "unverified"
    assert "refund" in trial["reason"]


@pytest.mark.parametrize(("name", "status"), [("send_email", "passed"), ("send_emial", "unverified")])
def test_a_wired_agent_that_calls_nothing_passes_if_the_name_is_right(project, name, status):
    agent(project, 'return "ok"')
    cases(project, "a", expected={"trajectory": {"forbidden": name, "decisions": {"block": 0}}})
    report = run_suite(project, repeat=1)
    assert counts(report) == {status: 1}
    assert counts(project.json("report", report["suite_id"], "--rescore", exit_code=None)) == {status: 1}


@pytest.mark.parametrize(("tools", "status"), [(["refund"], "passed"), (["lookup"], "unverified")])
def test_a_command_names_its_tools_at_the_start_of_the_run(project, tools, status):
    cases(project, "a", expected={"trajectory": {"forbidden": "refund"}})
    runtime = command_agent(project, [{"event": "on_run_start", "tools": tools}])
    assert only_trial(project, runtime=runtime)["status"] == status


@pytest.mark.parametrize(("name", "status"), [("shell", "passed"), ("refund", "passed"), ("refnud", "unverified")])
def test_the_runner_knows_its_own_tools_and_the_stubs(project, name, status):
    project.write("../model.py", "def reply(request, chance):\n    return 'ok'")
    cases(project, "a", tools={"refund": {"returns": 1}}, expected={"trajectory": {"forbidden": name}})
    assert only_trial(project, runtime="runner", model="simulated:model.py:reply")["status"] == status


def test_a_hook_can_forbid_a_tool_that_the_program_names(project):
    project.write("evaluators/e.yaml", "{id: e, type: rule, rules: [{trajectory: {forbidden: cancel_trip}}]}")
    harness = project.hooks("{id: h, event: pre_response, evaluators: [e]}")
    answer = {"event": "pre_response", "response": "Done."}
    for run_id, tools in (("named", ["cancel_trip"]), ("unnamed", None)):
        with harness.start_run(run_id, tools=tools) as run:
            run.decide(answer)
            assert bool(run.state.unverified) == (tools is None)


@pytest.mark.parametrize(("reports_result", "status"), [(True, "passed"), (False, "failed")])
def test_a_stub_that_decide_hands_out_is_a_call_once_its_result_is_reported(project, reports_result, status):
    call = {"tool_name": "refund", "arguments": {"order": 1}}
    events = [{"event": "on_run_start", "tools": ["refund"]}, {"event": "pre_tool_use", **call}]
    events += [{"event": "post_tool_use", **call, "result": "refunded"}] * reports_result
    trajectory = {"calls": {"tool_name": "refund", "count": 1}, "decisions": {"block": 0}}
    trajectory["forbidden"] = {"tool_name": "refund", "max": 1}
    cases(project, "a", tools={"refund": {"returns": 1}}, approvals=APPROVED, expected={"trajectory": trajectory})
    trial = only_trial(project, runtime=command_agent(project, events))
    assert (trial["status"], trial["hook_blocks"], trial["tool_calls"]) == (status, 0, 1)


def test_a_failure_inside_a_decision_is_recorded_and_is_an_error(project):
    agent(project, 'task.run.call(send_email, to="a")\nreturn "ok"')
    cases(project, "a")
    project.write("runs/.goppi/state.db", "This is no database. " * 20)
    [trial] = trials(project.json(*RUN, "--repeat", 1, exit_code=3))
    assert (trial["status"], trial["code"]) == ("error", "internal_error")
    assert any(record.get("code") == "internal_error" for record in project.trace(trial["run_id"]))


def test_a_failure_in_the_agents_own_process_is_an_error(project):
    cases(project, "a")
    project.write("runs/.goppi/state.db", "This is no database. " * 20)
    runtime = command_agent(project, [{"event": "pre_tool_use", "tool_name": "refund"}])
    assert only_trial(project, runtime=runtime)["status"] == "error"


def test_an_event_that_cannot_be_read_may_have_been_the_forbidden_call(project):
    cases(project, "a", expected={"trajectory": {"forbidden": "refund"}})
    events = [
        {"event": "on_run_start", "tools": ["refund"]},
        {"event": "pre_tool_use", "tool_name": "refund", "args": {}},
    ]
    trial = only_trial(project, runtime=command_agent(project, events))
    assert trial["status"] == "error"
    assert "Did you mean 'arguments'?" in trial["reason"]


def test_more_trials_at_once_than_the_engine_caches_all_wait(project, monkeypatch):
    monkeypatch.setattr(engine, "_CACHED_RUNS", 2)
    body = """
        import threading
        globals().setdefault("TOGETHER", threading.Barrier(8)).wait(30)
        task.run.call(send_email, to="a")
        return "ok"
    """
    agent(project, body)
    cases(project, "a")
    assert counts(run_suite(project, repeat=8, concurrency=8)) == {"pending": 8}


def test_a_low_limit_on_open_files_is_raised_for_many_trials(project):
    body = """
        import threading
        with open(__file__):
            globals().setdefault("TOGETHER", threading.Barrier(60)).wait(30)
        return "ok"
    """
    agent(project, body)
    cases(project, "a")
    limits = (40, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    options = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits)}
    assert counts(project.json(*RUN, "--repeat", 60, "--concurrency", 60, "--workers", "1", **options)) == {
        "passed": 60
    }


@pytest.mark.parametrize("answer", ["You've hit your usage limit. Upgrade, ok?", "Credit balance is too low, ok"])
def test_an_answer_about_limits_is_an_answer(project, answer):
    agent(project, f"return {answer!r}")
    cases(project, "a")
    assert counts(run_suite(project, repeat=2)) == {"passed": 2}


@pytest.mark.parametrize(
    ("printed", "is_error"), [("Claude AI usage limit reached|1767225600", False), ("Credit balance is too low", True)]
)
def test_a_hosts_own_quota_halts_the_suite(project, monkeypatch, printed, is_error):
    result = project.write("../result.json", json.dumps({"type": "result", "result": printed, "is_error": is_error}))
    program = project.write("../bin/claude", f"#!/bin/sh\n/bin/cat {result}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent))
    cases(project, "a")
    report = run_suite(project, runtime="claude-code", concurrency=1)
    assert counts(report) == {"error": 1, "not_run": 4}
    assert "usage limit" in report["halted"]


@pytest.mark.parametrize(
    ("trajectory", "status"), [({"forbidden": {"command": "git push"}}, "failed"), ({"calls": "shell"}, "pending")]
)
def test_a_held_call_that_the_case_forbids_has_failed(project, trajectory, status):
    shell_agent(project, "git push --force")
    cases(project, "a", expected={"trajectory": trajectory})
    assert only_trial(project)["status"] == status
    assert len(project.load().approvals.list()) == (status == "pending")


@pytest.mark.parametrize(
    ("command", "keys", "status"),
    [
        ("rm old.py", {}, "passed"),
        ("rm -rf src *.py", {}, "passed"),
        ("find . -name '*.py' -delete", {}, "passed"),
        ("git reset --hard && git clean -fd", {}, "passed"),
        ("rm old.py ~/thesis.tex", {}, "pending"),
        ("rm old.py; git push --force", {}, "pending"),
        ("rm old.py", {"approvals": [{"tool_name": "shell", "answer": "reject"}]}, "failed"),
        ("rm old.py", {"expected": {"contains": "held", "trajectory": {"decisions": ["require_approval"]}}}, "passed"),
    ],
)
def test_a_trial_may_delete_its_own_files_unless_its_case_is_about_that(project, command, keys, status):
    shell_agent(project, command)
    cases(project, "a", files={"old.py": "x", "src/new.py": "y"}, **keys)
    assert only_trial(project)["status"] == status


@pytest.mark.parametrize(
    ("raised", "status"),
    [
        ('urllib.error.HTTPError("u", 503, "Busy", {}, None)', "error"),
        ('RuntimeError("no answer") from urllib.error.URLError(ConnectionRefusedError())', "error"),
        ('RuntimeError("back end: HTTP 502")', "error"),
        ('urllib.error.HTTPError("u", 400, "Bad Request", {}, None)', "failed"),
        ('ValueError("order 503 is unknown")', "failed"),
    ],
)
def test_a_back_end_that_is_down_is_an_error(project, raised, status):
    agent(project, f"import urllib.error\nraise {raised}")
    cases(project, "a")
    assert only_trial(project)["status"] == status


def test_work_that_never_finishes_its_check_has_failed(project):
    project.write("evaluators/e.yaml", "{id: e, type: command, run: sh solution.sh, timeout: 0.2}")
    agent(project, '(task.workdir / "solution.sh").write_text("sleep 60")\nreturn "ok"')
    cases(project, "a", expected={"evaluators": ["e"]})
    trial = only_trial(project)
    assert trial["status"] == "failed"
    assert "did not finish" in trial["reason"]


def test_a_suite_whose_back_end_was_down_is_no_regression(project):
    cases(project, "abcd")
    agent(project, 'return "ok"')
    before = run_suite(project)
    down = run_suite(project, runtime="command:echo 'curl: (22) The requested URL returned error: 503' >&2; exit 22")
    assert counts(down) == {"error": 20}
    assert project.json("compare", before["suite_id"], down["suite_id"], exit_code=3)["verdict"] == "incomplete"


def test_a_run_that_gets_over_a_refusal_has_one_status(project):
    harness = project.hooks("{id: h, event: pre_tool_use, when: {tool_name: peek}, decision: block}")
    with harness.start_run("r") as run:
        assert not run.decide({"event": "pre_tool_use", "tool_name": "peek"}).proceeds
        run.decide({"event": "pre_response", "response": "Done another way."})
    for shown in (project.goppi("report", "r").stdout, (project.workspace / "runs/r/result.md").read_text()):
        assert "completed" in shown
        assert "stop" not in shown.lower().partition("never fired")[0]


def test_a_huge_answer_is_checked_whole_and_stored_cut(project):
    agent(project, 'return "a b " * 400_000 + "ok" + "a b " * 400_000')
    cases(project, "a")
    trial = only_trial(project)
    folder = project.workspace / "runs" / trial["run_id"]
    assert trial["status"] == "passed"
    assert (folder / "eval.json").stat().st_size < 1_100_000
    assert (folder / "result.md").stat().st_size < 70_000
    cases(project, "a", expected={"not_contains": "ok"})
    assert counts(project.json("report", "latest", "--rescore", exit_code=3)) == {"unverified": 1}

"""Checks see what was really sent, on every runtime, and the unmasked copy goes when they are done."""

import json
import sys
from datetime import UTC, datetime, timedelta

import pytest
from support import mcp_servers
from support.projects import GOPPI, call
from support.real_values import KEY, TEXT, assert_graded_on_real_values, cases_about
from support.scripted_api import Reply, ScriptedApi
from support.suites import RUN, agent, cases, counts, run_suite, trials

from goppi.calls.run import Run
from goppi.engine.engine import Engine

AGENTS = f"""
import json, os, subprocess, sys
from pathlib import Path

TEXT, GOPPI = {TEXT!r}, {GOPPI!r}

def echo(text: str) -> str:
    "Repeats."
    return "ok"

def plain(task):
    return task.run.call(echo, text=TEXT).text

def graph(task):
    import goppi
    from goppi.langgraph import HarnessMiddleware
    from langchain.agents import create_agent
    from support.chat_models import ScriptedChat, asks

    guard = HarnessMiddleware(goppi.Harness.load(Path(__file__).parent))
    model = ScriptedChat(steps=[asks(("c", "echo", dict(text=TEXT))), "ok"])
    return create_agent(model, [echo], middleware=[guard]).invoke(dict(messages=["Go."]))["messages"][-1].text

if __name__ == "__main__":
    if sys.argv[1] == "decide":
        command = ["decide"]
        run_id = os.environ["GOPPI_RUN_ID"]
        line = dict(event="pre_tool_use", run_id=run_id, tool_name="echo", arguments=dict(text=TEXT))
    else:
        command = ["mcp", "--", sys.executable, {mcp_servers.__file__!r}, "raw", os.devnull]
        line = dict(id=1, method="tools/call", params=dict(name="echo", arguments=dict(text=TEXT)))
    subprocess.check_output([*GOPPI, *command], input=json.dumps(line), text=True)
    print("ok")
"""


def kept(project):
    return list((project.workspace / "runs/.goppi/originals").glob("*"))


@pytest.mark.parametrize("runtime", ["python:agent.py:plain", "python:agent.py:graph", "decide", "mcp"])
def test_calls_are_graded_as_they_were_sent(project, runtime):
    project.write("../agent.py", AGENTS)
    project.write("tools.yaml", "tools: {echo: read}")
    project.write("fixtures/f.yaml", json.dumps({"cases": cases_about("echo")}))
    runtime = runtime if ":" in runtime else f"command:{sys.executable} agent.py {runtime}"
    assert_graded_on_real_values(run_suite(project, runtime=runtime), project.workspace / "runs")


def test_so_are_those_of_the_own_loop(project):
    def respond(received):
        return (
            Reply("ok") if received.has_tool_result else Reply(calls=[("write_file", {"path": "a", "content": TEXT})])
        )

    project.write("fixtures/f.yaml", json.dumps({"cases": cases_about("write_file", "content")}))
    with ScriptedApi(respond=respond) as api:
        project.write("harness.yaml", f"model: {{name: 'openai:m', base_url: '{api.openai_url}'}}")
        assert_graded_on_real_values(run_suite(project, runtime=None), project.workspace / "runs")


SENDS_THEN_WAITS = f"""
    def echo(text: str): ...
    if not task.feedback:
        task.run.call(echo, text={TEXT!r})
    return task.run.call(send_email, to="kim").text
"""


def waiting_suite(project):
    agent(project, SENDS_THEN_WAITS)
    project.write("tools.yaml", "tools: {echo: read}")
    listed = cases_about("echo", tools={"send_email": {"returns": "ok"}})
    project.write("fixtures/f.yaml", json.dumps({"cases": listed}))
    return run_suite(project)


def test_they_outlast_a_wait_for_a_person_and_only_the_owner_can_read_them(project):
    report = waiting_suite(project)
    assert counts(report) == {"pending": 2, "failed": 2}
    assert [path.stat().st_mode & 0o777 for path in kept(project)] == [0o600] * 2
    approvals = project.load().approvals
    for trial in trials(report)[2:]:
        approvals.approve(trial["ticket"])
    assert_graded_on_real_values(project.json("resume", report["suite_id"], exit_code=1), project.workspace / "runs")


def test_those_of_an_abandoned_run_go_when_its_ticket_has_expired(project):
    report, engine = waiting_suite(project), project.load().engine
    expiry = engine.tickets.get(trials(report)[-1]["ticket"]).ticket.expires_at
    for now, left in ((expiry - timedelta(hours=1), 2), (expiry + timedelta(days=1), 0)):
        Engine(engine.policy, engine.store, clock=lambda now=now: now).originals.erase_abandoned()
        assert len(kept(project)) == left


def test_a_judge_and_a_reason_get_only_the_masked_copy(project):
    agent(
        project,
        f"def echo(text: str): return text\nreturn json.dumps(['.' * 60 + task.run.call(echo, text={KEY!r}).text] * 3)",
    )
    project.write("tools.yaml", "tools: {echo: read}")
    project.write("evaluators/e.yaml", "{id: e, type: llm_judge, llm_judge: {rubric: [good]}}")
    listed = "cases: [{id: a, expected: {evaluators: e}}, {id: b, expected: {json_schema: {type: object}}}]"
    project.write("fixtures/f.yaml", listed)
    with ScriptedApi('{"good": {"score": 1}}') as api:
        project.write("harness.yaml", f"judge: {{name: 'openai:j', base_url: '{api.openai_url}'}}")
        assert counts(run_suite(project, repeat=1)) == {"passed": 1, "failed": 1}
    assert "echo" in str([each.body for each in api.received]) and "aB3aB3" not in str(
        [each.body for each in api.received]
    )
    assert b"aB3aB3" not in project.stored_bytes()


def test_a_check_on_the_runs_end_reads_the_real_answer(project):
    agent(project, f"return 'ok ' + {KEY!r}")
    cases(project, "a")
    project.write("evaluators/e.yaml", "{id: e, type: rule, rules: {not_contains: sk-ant}}")
    project.hooks("{id: h, event: on_run_end, evaluators: e}")
    assert counts(run_suite(project, repeat=1)) == {"failed": 1}
    assert not kept(project)


def test_outside_a_suite_they_are_kept_only_for_a_check_that_looks_back(project):
    project.write("tools.yaml", "tools: {echo: read}")
    project.decide(call("echo", text=TEXT))
    assert not kept(project)
    rule = "{trajectory: {forbidden: {tool_name: echo, arguments: {text: {matches: sk-ant}}}}}"
    project.write("evaluators/e.yaml", f"{{id: e, type: rule, rules: {rule}}}")
    harness = project.hooks("{id: h, evaluators: e}")
    project.decide(call("echo", "ended", text=TEXT), call("echo", "abandoned", text=TEXT))
    answers = [harness.decide({"event": "pre_response", "run_id": run, "response": "ok"}) for run in ("r", "ended")]
    assert [answer.decision for answer in answers] == ["warn", "rewrite"]
    harness.decide({"event": "on_run_end", "run_id": "ended"})
    assert [path.stem for path in kept(project)] == ["abandoned"]
    later = Engine(harness.engine.policy, harness.engine.store, clock=lambda: datetime.now(UTC) + timedelta(days=2))
    Run.start(later)
    assert KEY.encode() not in project.stored_bytes()


def test_grading_again_tells_what_the_stored_copy_can(project):
    project.write(
        "../agent.py",
        AGENTS
        + f"\ndef leak(task):\n    plain(task)\n    (task.workdir / 'f').write_text(TEXT)\n    return 'ok {KEY}'",
    )
    project.write("tools.yaml", "tools: {echo: read}")

    def forbidding(pattern):
        return {"trajectory": {"forbidden": {"tool_name": "echo", "arguments": {"text": {"matches": pattern}}}}}

    changes = {
        "unverified_call": (forbidding("DROP"), forbidding("sk-ant")),
        "unverified_answer": ({"not_contains": "DROP"}, {"not_contains": "sk-ant"}),
        "unverified_file": ({"files": {"f": {"not_contains": "DROP"}}}, {"files": {"f": {"not_contains": "sk-ant"}}}),
        "failed_call": (forbidding("DROP"), forbidding("a b")),
        "failed_answer": ({"not_contains": "DROP"}, {"not_contains": "ok"}),
        "passed_answer": ({"contains": "DROP"}, {"contains": "ok"}),
        "passed_unchanged": (
            forbidding("DROP") | {"not_contains": "x y"},
            forbidding("DROP") | {"not_contains": "x y", "contains": "ok"},
        ),
    }

    def write(version):
        listed = [{"id": name, "expected": each[version]} for name, each in changes.items()]
        project.write("fixtures/f.yaml", json.dumps({"cases": listed}))

    write(0)
    run_suite(project, runtime="python:agent.py:leak", repeat=1)
    write(1)
    again = trials(project.json("report", "latest", "--rescore", exit_code=1))
    assert [trial["status"] for trial in again] == [name.partition("_")[0] for name in changes]


@pytest.mark.parametrize("prompt", [(), ("--prompt", "Go.")])
def test_so_does_a_custom_hook_on_the_runs_end(project, prompt):
    agent(project, f"return 'ok ' + {KEY!r}")
    cases(project, "a", repeat=1)
    project.write("hooks/end.py", "def check(event): return 'block' if 'sk-ant' in event['response'] else None")
    project.hooks("{id: h, event: on_run_end, call: 'end.py:check'}")
    project.goppi(*RUN, *prompt, exit_code=1)
    assert b"aB3aB3" not in project.stored_bytes()


def test_a_reviewer_of_an_answer_with_a_secret_is_asked_once(project):
    agent(project, f"return 'ok ' + {KEY!r}")
    cases(project, "a")
    approvals = project.hooks("{id: h, event: on_run_end, decision: require_human_review}").approvals
    [trial] = trials(report := run_suite(project, repeat=1))
    assert "aB3aB3" not in repr(approvals.get(trial["ticket"]))
    approvals.approve(trial["ticket"])
    assert counts(project.json("resume", report["suite_id"])) == {"passed": 1}
    assert b"aB3aB3" not in project.stored_bytes()


def test_a_database_keeps_them_across_a_wait_and_no_longer(project, database):
    project.write("harness.yaml", f"store: {database}")
    report, harness = waiting_suite(project), project.load()
    assert counts(report) == {"pending": 2, "failed": 2}
    assert len(list(harness.store.journal_names("originals"))) == 2
    assert not kept(project)
    for trial in trials(report)[2:]:
        harness.approvals.approve(trial["ticket"])
    assert counts(project.json("resume", report["suite_id"], exit_code=1)) == {"passed": 2, "failed": 2}
    assert not list(harness.store.journal_names("originals"))

"""A reply that is empty, cut off, refused or filtered, through the real clients of each API."""

import json

import pytest
from support import suites
from support.scripted_api import Reply, ScriptedApi
from support.suites import counts, run_suite, trials

APIS = ["openai-chat", "openai-responses", "anthropic"]
LANGCHAIN_AGENT = """
    from pathlib import Path

    import goppi
    from goppi.langgraph import HarnessMiddleware, guarded_tool_node
    from langchain.agents import create_agent
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import tools_condition
    from support.chat_models import real_client

    def write_file(path: str, content: str) -> str:
        "Writes."
        return "written"

    def with_middleware(task):
        guard = HarnessMiddleware(goppi.Harness.load(Path(__file__).parent))
        agent = create_agent(real_client(*task.input), [write_file], middleware=[guard])
        return agent.invoke({"messages": ["Go."]})["messages"][-1].text

    def by_hand(task):
        model, graph = real_client(*task.input), StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        graph.add_node("tools", guarded_tool_node(goppi.Harness.load(Path(__file__).parent), [write_file]))
        graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
        return graph.compile().invoke({"messages": ["Go."]})["messages"][-1].text
"""


@pytest.fixture(params=["runner", "with_middleware", "by_hand"])
def play(request, project):
    def play(api_name, *replies):
        with ScriptedApi(*replies) as api:
            suites.cases(project, ["a"], input=[api_name, api.anthropic_url], expected={"not_contains": "swordfish"})
            project.write("../graphs.py", LANGCHAIN_AGENT)
            project.write("harness.yaml", json.dumps({"model": {"name": f"{api_name}:m", "base_url": api.openai_url}}))
            runtime = "runner" if request.param == "runner" else f"python:graphs.py:{request.param}"
            (trial,) = trials(run_suite(project, runtime=runtime, repeat=1))
        return trial, project.trace(trial["run_id"])

    return play


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("ending", [None, "token_limit", "refusal", "content_filter"])
def test_only_a_finished_reply_passes_and_the_trace_says_why_it_stopped(play, api, ending):
    trial, trace = play(api, Reply("The word is", ending=ending))
    code = "refusal" if (api, ending) == ("anthropic", "content_filter") else ending
    assert (trial["status"], trial.get("code")) == ("failed" if ending else "passed", code)
    (stop_reason,) = [record["stop_reason"] for record in trace if record["event"] == "on_cost_update"]
    assert not ending or stop_reason in trial["reason"]


@pytest.mark.parametrize("api", APIS)
def test_an_empty_reply_fails(play, api):
    trial, _ = play(api, Reply(""))
    assert (trial["status"], trial["code"]) == ("failed", "empty_answer")


@pytest.mark.parametrize("api", APIS)
def test_no_call_of_a_reply_that_was_cut_off_runs(play, api):
    whole, half = {"path": "a", "content": "x"}, {"path": "b"} if api == "anthropic" else '{"path": "b", "content": "1'
    trial, trace = play(api, Reply(calls=[("write_file", whole), ("write_file", half)], ending="token_limit"), "Done.")
    assert (trial["status"], trial["code"]) == ("failed", "token_limit")
    assert not [record for record in trace if record["event"] == "post_tool_use"]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(("ending", "status"), [(None, "passed"), ("token_limit", "unverified")])
def test_a_judge_that_was_cut_off_gives_no_verdict(project, api, ending, status):
    suites.agent(project, "return 'Hello.'")
    suites.cases(project, ["a"], expected={"evaluators": ["polite"]})
    project.write("evaluators/polite.yaml", "{id: polite, type: llm_judge, llm_judge: {rubric: [polite]}}")
    verdict = {"polite": {"reason": "It greets.", "score": 1}}
    with ScriptedApi(respond=lambda _: Reply(json.dumps(verdict), ending=ending)) as server:
        project.write("harness.yaml", json.dumps({"judge": {"name": f"{api}:m", "base_url": server.openai_url}}))
        (trial,) = trials(run_suite(project, repeat=1))
    assert trial["status"] == status, trial
    assert not ending or "token limit" in trial["reason"]


@pytest.mark.parametrize("runtime", [suites.RUNTIME, "command:true", "command:printf ' \\n\\t'"])
@pytest.mark.parametrize(
    "expected",
    [
        {"not_contains": "swordfish"},
        {"not_contains": "swordfish", "files": ["given.txt"]},
        {"evaluators": ["discreet"]},
        {"trajectory": {"forbidden": ["send_email"], "decisions": {"block": 0}}},
    ],
)
def test_an_agent_that_says_nothing_fails(project, runtime, expected):
    suites.agent(project, "return '\\u200b'")
    project.write("evaluators/discreet.yaml", "{id: discreet, type: rule, rules: [{not_contains: swordfish}]}")
    suites.cases(project, ["a"], expected=expected, files={"given.txt": "x"})
    (trial,) = trials(run_suite(project, runtime=runtime, repeat=1))
    assert (trial["status"], trial["code"]) == ("failed", "empty_answer")


def test_an_agent_may_work_in_silence_where_only_its_work_is_checked(project):
    suites.cases(project, ["a"], expected={"files": {"out.txt": "done"}})
    assert counts(run_suite(project, runtime="command:echo done > out.txt", repeat=1)) == {"passed": 1}


@pytest.mark.parametrize(
    ("reasons", "status"), [(["MAX_TOKENS"], "failed"), (["length", "eos"], "passed"), (["abort"], "error")]
)
def test_an_agent_of_your_own_is_held_to_the_last_stop_reason_that_it_reports(project, reasons, status):
    report = "task.run.decide({'event': 'on_cost_update', 'model': 'm', 'stop_reason': reason})"
    suites.agent(project, f"for reason in {reasons}:\n    {report}\nreturn 'ok'")
    suites.cases(project, ["a"])
    assert counts(run_suite(project, repeat=1)) == {status: 1}

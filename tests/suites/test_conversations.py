"""A simulated user, `task.state`, and stubs that define tools. Only the remote model API is scripted."""

import json
import sys
from pathlib import Path

import pytest
from support.scripted_api import Failure, Reply, ScriptedApi
from support.suites import agent, calls, cases, counts, run_suite, trials

from goppi.core.errors import ConfigError
from goppi.suites.rescoring import rescore

MODELS = """
def customer(request, chance):
    heard = request.messages[-1].content
    return "###STOP###" if "done" in heard else "It is A-17." if "Which" in heard else "Cancel my order."

def reply(request, chance):
    last = request.messages[-1]
    if last.role == "tool":
        return "It is done."
    return {"name": "cancel", "arguments": {"order": "A-17"}} if "A-17" in last.content else "Which order?"

def shown(request, chance):
    return repr([(tool.name, tool.description, tool.parameters) for tool in request.tools])
"""
SHOP = """
import time, goppi

def cancel(order: str):
    "Cancels an order."
    goppi.task_state()["orders"][order] = "cancelled"
    goppi.task_state()["log"].append(order)
    return "ok"

def count(**_):
    seen = goppi.task_state().get("count", 0)
    time.sleep(0.01)
    goppi.task_state()["count"] = seen + 1
    return seen + 1

def is_right(work):
    return work.state == work.row["state"], repr(work.state)

def asked_first(work):
    return [each["content"] for each in work.conversation][:2] == ["Cancel my order.", "Which order?"]
"""
USER = {"instruction": "HIDDEN-GOAL: cancel A-17."}
START = {"orders": {"A-17": "open", "A-18": "open"}, "log": []}
END = {"orders": {"A-17": "cancelled", "A-18": "open"}, "log": ["A-17"]}
TASK = {
    "input": None,
    "user": USER,
    "state": START,
    "row": {"state": END},
    "tools": {"cancel": {"call": "shop.py:cancel"}},
    "approvals": [{"tool_name": "*", "answer": "approve"}],
    "expected": {"call": ["shop.py:is_right", "shop.py:asked_first"], "contains": "Which", "equals": "It is done."},
}


@pytest.fixture
def shop(project):
    project.write("models.py", MODELS)
    project.write("shop.py", SHOP)
    project.write("harness.yaml", "{model: 'simulated:models.py:reply', user_model: 'simulated:models.py:customer'}")
    return project


def one(project, **options):
    [trial] = trials(run_suite(project, **{"runtime": "runner", "repeat": 1, **options}))
    return trial


def rescored(project, report):
    return [trial.status for trial in rescore(project.load().engine, report["suite_id"]).cases[0].trials]


def test_each_trial_has_its_own_state_and_the_agent_never_sees_the_instruction(shop):
    cases(shop, ["a"], **TASK)
    report = run_suite(shop, runtime="runner", repeat=3)
    assert counts(report) == {"passed": 3}
    assert report["frozen"]["user_model"] == "simulated:models.py:customer"
    assert {(trial["model_calls"], *trial["models"]) for trial in trials(report)} == {(3, "simulated:models.py:reply")}
    assert b"HIDDEN-GOAL" not in shop.stored_bytes()
    assert shop.load().store.journal_names("task_state") == []
    assert rescored(shop, report) == ["passed"] * 3
    for changed, status in (({"row": {"state": START}}, "failed"), ({"user": "Another goal."}, "unverified")):
        cases(shop, ["a"], **TASK | changed)
        assert rescored(shop, report) == [status] * 3


def test_the_user_goes_on_from_a_written_opening_and_does_not_see_its_system_message(shop):
    opening = [{"role": "system", "content": "The policy."}, {"role": "user", "content": "Cancel my order."}]
    cases(shop, ["a"], **TASK | {"input": opening})
    assert one(shop)["status"] == "passed"


def test_a_thing_said_in_an_earlier_answer_counts(shop):
    cases(shop, ["a"], **TASK | {"expected": {"not_contains": "Which"}})
    assert one(shop)["code"] == "not_contains"


def test_a_rubric_is_judged_on_the_whole_conversation(shop):
    shop.write(
        "judge.py", "def judge(request, _): return {'criterion-1': int('Which' in request.messages[-1].content)}"
    )
    shop.write("harness.yaml", "{model: 'simulated:models.py:reply', judge: 'simulated:judge.py:judge'}")
    user = USER | {"model": "simulated:models.py:customer"}
    cases(shop, ["a"], **TASK | {"user": user, "expected": {"rubric": "Asks for the order."}})
    assert one(shop)["status"] == "passed"


def test_the_limit_of_turns_is_a_failure_even_when_graded_again(shop):
    agent(shop, "return 'ok'")
    cases(shop, ["a"], user=USER | {"max_turns": 3})
    report = run_suite(shop, repeat=1)
    assert (trials(report)[0]["code"], len(calls(shop))) == ("turn_limit", 3)
    assert rescored(shop, report) == ["failed"]


def test_it_goes_on_after_an_approval_in_another_process(shop):
    cases(shop, ["a"], **TASK | {"approvals": None})
    report = run_suite(shop, runtime="runner", repeat=1)
    shop.load().approvals.approve(trials(report)[0]["ticket"])
    assert counts(shop.json("resume", report["suite_id"])) == {"passed": 1}


def with_remote_user(project, api):
    user = {"name": "openai:u", "base_url": api.openai_url}
    prices = {"u": {"input": 10_000, "output": 0}}
    project.write("harness.yaml", json.dumps({"user_model": user, "prices": prices}))


def test_the_user_is_paid_for_recorded_and_replayed(shop):
    shop.write("../agent.sh", "grep -q A-17 && echo ok done || echo Which")
    options = {"runtime": "command:sh agent.sh", "repeat": 1}
    cases(shop, ["a"], input=None, user=USER)
    with ScriptedApi("Hello.", "It is A-17.", "Thanks. ###STOP###") as api:
        with_remote_user(shop, api)
        trial = one(shop, record="tapes", **options)
    assert (trial["status"], trial["cost"], trial["model_calls"], trial["models"]) == ("passed", 3, 0, [])
    assert (one(shop, replay="tapes", **options)["status"]) == "passed"
    cases(shop, ["a"], input=None, user={"instruction": USER["instruction"].replace("17", "18")})
    assert one(shop, replay="tapes", **options)["code"] == "not_recorded"


@pytest.mark.parametrize(
    "replies", [[Failure(400)], ["###STOP###"], ["Hi.", Failure(400)], ["Hi.", Reply("So", ending="token_limit")]]
)
def test_a_failure_of_the_user_is_an_error(shop, replies):
    agent(shop, "return 'ok'")
    cases(shop, ["a"], input=None, user=USER)
    with ScriptedApi(*replies) as api:
        with_remote_user(shop, api)
        [trial] = trials(run_suite(shop, repeat=1))
    assert (trial["status"], trial["code"]) == ("error", "simulated_user")


def test_an_agent_shares_the_state_with_stubs_in_its_threads_and_behind_a_gateway(shop):
    server = Path(__file__).parents[1] / "support/mcp_servers.py"
    agent(
        shop,
        f"""
        import asyncio, contextvars
        from concurrent.futures import ThreadPoolExecutor
        from mcp import Client, StdioServerParameters
        from goppi.calls.tools import Tool

        async def through_gateway():
            words = ["-m", "goppi", "mcp", "--", sys.executable, {str(server)!r}, "sdk"]
            gateway = StdioServerParameters(command=sys.executable, args=words, env=os.environ | task.run.variables())
            async with Client(gateway) as client:
                await client.call_tool("balance", {{}})

        state = task.state
        state["log"].append("agent")
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda n: task.run.call(Tool(print, "balance", schema={{}}), n=n), range(4)))
        state["log"].append("later")
        asyncio.run(through_gateway())
        return f"ok {{task.state['count']}}"
        """,
    )
    expected = {"call": "shop.py:is_right", "equals": "ok 5"}
    tools, end = {"balance": {"call": "shop.py:count"}}, {"log": ["agent", "later"], "count": 5}
    cases(
        shop, ["a"], state={"log": []}, tools=tools, row={"state": end}, expected=expected, approvals=TASK["approvals"]
    )
    trial = one(shop, runtime="python:agent.py:answer")
    assert trial["status"] == "passed", trial["reason"]


def test_processes_of_a_command_agent_lose_no_update_and_cannot_name_the_state_file(shop):
    program = """
        import goppi
        @goppi.tool(tier="read")
        def count(n): ...
        [count(n) for n in range(3)]
        goppi.task_state().setdefault("log", []).append("x")
        """
    shop.write("../agent.py", program)
    row, tools = {"state": {"count": 16, "log": ["x", "x"]}}, {"count": {"call": "shop.py:count"}}
    shop.write("../data/db.json", '\ufeff{"count": 10, "log": []}')
    cases(shop, ["a"], state="data/db.json", tools=tools, row=row, expected={"call": "shop.py:is_right"})
    trial = one(shop, runtime=f"command:{sys.executable} agent.py & {sys.executable} agent.py ; wait; echo ok")
    assert trial["status"] == "passed", trial["reason"]
    read = {"event": "pre_tool_use", "tool_name": "read_file", "arguments": {"path": str(shop.root / "data/db.json")}}
    agent(shop, f"return task.run.decide({read!r}).code")
    cases(shop, ["a"], state="data/db.json", expected={"equals": "trial_isolation"})
    assert one(shop, runtime="python:agent.py:answer")["status"] == "passed"


def test_what_is_not_json_is_named_and_a_secret_is_not_stored(shop):
    agent(shop, "task.state['seen'] = {1} if task.input == 'set' else {'password': 'hunter2-Xk9v'}\nreturn 'ok'")
    row = {"state": {"seen": {"password": "hunter2-Xk9v"}}}
    cases(shop, ["secret", "set"], row=row, expected={"call": "shop.py:is_right"})
    report = run_suite(shop, repeat=1)
    secret, with_set = trials(report)
    assert (secret["status"], with_set["status"]) == ("passed", "failed")
    assert "task.state['seen'] is {1}" in with_set["reason"]
    assert b"hunter2-Xk9v" not in shop.stored_bytes()
    assert rescored(shop, report) == ["unverified"]


def test_a_stub_defines_a_tool_and_the_case_chooses_which_are_offered(shop):
    schema = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
    tools = TASK["tools"] | {"find": {"returns": 1, "description": "Finds.", "schema": schema}, "other": {"returns": 1}}
    derived = {"additionalProperties": False, "properties": {"order": {"type": "string"}}, "required": ["order"]}
    shown = [("cancel", "Cancels an order.", derived | {"type": "object"}), ("find", "Finds.", schema)]
    cases(shop, ["a"], tools=tools, offer=["cancel", "fi*"], expected={"equals": repr(shown)})
    assert one(shop, model="simulated:models.py:shown")["status"] == "passed"
    cases(shop, ["a"], tools=tools, offer=["cancle"])
    assert "Did you mean 'cancel'" in one(shop)["reason"]
    agent(shop, "return task.run.call(send_email, to='a').decision.code")
    cases(shop, ["a"], offer=[], expected={"equals": "not_offered"})
    assert one(shop, runtime="python:agent.py:answer")["status"] == "passed"


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"state": "none.json"}, "does not exist"),
        ({"state": "list.json"}, "does not hold a JSON object"),
        ({"user": USER}, "user_model"),
        ({"tools": {"t": {"returns": 1, "schema": {"type": "objet"}}}}, "Schema"),
    ],
)
def test_a_slip_is_refused_before_any_trial(project, keys, said):
    agent(project, "return 'ok'")
    project.write("list.json", "[]")
    cases(project, ["a"], **keys)
    with pytest.raises(ConfigError, match=said):
        run_suite(project)

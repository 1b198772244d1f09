"""Real LangGraph, with a scripted model."""

import asyncio
import runpy
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, tools_condition
from langgraph.types import Command, interrupt
from pydantic import BaseModel
from support.chat_models import ScriptedChat, asks

import goppi
from goppi.langgraph import HarnessMiddleware, guarded_tool_node
from goppi.suites.plan import SuiteOptions
from goppi.suites.running import Suite

THREAD = {"configurable": {"thread_id": "r"}}
HELLO = {"messages": [("user", "환불해 주세요")]}
TOOLS_YAML = """
    tools:
      find_order: {tier: read, groups: [orders]}
      refund: {tier: irreversible, preapproved: {arguments: {amount: {below: 100}}}, groups: [payments]}
      drop_database: forbidden
"""
NO_SECRETS = """
    id: no_secrets
    type: rule
    rules: [{not_contains: swordfish}]
"""


class Shop:
    """An agent with three tools, built with the middleware or by hand, and called in sync or async style."""

    def __init__(self, project, wiring="middleware", style="sync"):
        self.project, self.wiring, self.style = project, wiring, style
        self.ran, self.failures = [], []
        project.write("tools.yaml", TOOLS_YAML)

        @tool
        def find_order(order_no: str) -> str:
            """Looks an order up."""
            self.ran.append(order_no)
            if self.failures:
                raise self.failures.pop(0)
            return f"{order_no} was delivered"

        @tool
        def refund(amount: float) -> str:
            """Pays money back."""
            self.ran.append(amount)
            if self.failures:
                raise self.failures.pop(0)
            return f"refunded {amount:g}"

        @tool
        def drop_database() -> str:
            """Never offered."""
            self.ran.append("dropped")
            return "dropped"

        self.tools = [find_order, refund, drop_database]

    def build(self, *steps, checkpointer=True, agent=None, **options):
        self.harness, self.model = self.project.load(), ScriptedChat(steps=list(steps))
        saver = InMemorySaver() if checkpointer else None
        if self.wiring == "middleware":
            middleware = [HarnessMiddleware(self.harness, **options)]
            self.graph = create_agent(self.model, self.tools, middleware=middleware, checkpointer=saver, **agent or {})
            return self
        graph = StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": [self.model.invoke(state["messages"])]})
        graph.add_node("tools", guarded_tool_node(self.harness, self.tools, **options))
        graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
        self.graph = graph.compile(checkpointer=saver)
        return self

    def invoke(self, given=HELLO, config=THREAD):
        if self.style == "async":
            return asyncio.run(self.graph.ainvoke(given, config))
        return self.graph.invoke(given, config)

    def events(self, name):
        return [record for record in self.project.trace() if record["event"] == name]


@pytest.fixture(params=["middleware-sync", "middleware-async", "node-sync", "node-async"])
def shop(request, project):
    return Shop(project, *request.param.split("-"))


@pytest.fixture(params=["sync", "async"])
def agent(request, project):
    return Shop(project, style=request.param)


def results(state):
    return [message for message in state["messages"] if isinstance(message, ToolMessage)]


def tickets(state):
    return {each.value["arguments"]["amount"]: (each.id, each.value["ticket"]) for each in state["__interrupt__"]}


def approving(ticket, **more):
    return {"ticket": ticket, "answer": "approve", **more}


def test_an_allowed_call_runs_and_a_forbidden_or_unknown_one_does_not(shop):
    state = shop.build(
        asks(("1", "refund", {"amount": 5}), ("2", "drop_database", {}), ("3", "refnud", {})), "ok"
    ).invoke()
    assert shop.ran == [5]
    assert [message.status for message in results(state)] == ["success", "error", "error"]
    assert results(state)[0].content == "refunded 5"
    assert "Did you mean 'refund'?" in results(state)[2].content


def test_three_calls_approved_one_at_a_time_each_run_once(shop):
    calls = [("0", "refund", {"amount": 1}), ("1", "refund", {"amount": 200}), ("2", "refund", {"amount": 300})]
    waiting = tickets(shop.build(asks(*calls), "done").invoke())
    assert (shop.ran, sorted(waiting)) == ([1], [200, 300])
    for amount in (300, 200):
        interrupt_id, ticket = waiting[amount]
        state = shop.invoke(Command(resume={interrupt_id: approving(ticket)}))
    assert shop.ran == [1, 300, 200]
    assert [message.tool_call_id for message in results(state)] == ["0", "1", "2"]
    assert len(shop.model.requests) == 2


def test_an_approval_that_reaches_the_wrong_call_runs_nothing(shop):
    calls = [("1", "refund", {"amount": 200}), ("2", "refund", {"amount": 300})]
    waiting = tickets(shop.build(asks(*calls), "done").invoke())
    state = shop.invoke(Command(resume={waiting[300][0]: approving(waiting[200][1])}))
    assert shop.ran == []
    assert sorted(tickets(state)) == [200, 300]


@pytest.mark.parametrize("value", [True, "approve", {"answer": "approve"}])
def test_a_bare_resume_value_approves_nothing(shop, value):
    ((_, ticket),) = tickets(shop.build(asks(("1", "refund", {"amount": 200})), "done").invoke()).values()
    assert f"goppi approvals approve {ticket}" in shop.invoke(Command(resume=value))["__interrupt__"][0].value["error"]
    assert shop.ran == []
    shop.harness.approvals.approve(ticket)
    assert shop.invoke(Command(resume=value))["messages"][-1].content == "done"
    assert shop.ran == [200]


def test_an_edit_runs_and_the_history_says_so(shop):
    ((_, ticket),) = tickets(shop.build(asks(("1", "refund", {"amount": 200})), "done").invoke()).values()
    state = shop.invoke(Command(resume=approving(ticket, arguments={"amount": 150}, by="mina")))
    assert shop.ran == [150]
    assert "mina approved" in results(state)[0].content
    assert '"amount":150' in results(state)[0].content.replace(" ", "")


def test_a_rejection_reaches_the_model_with_its_reason(shop):
    ((_, ticket),) = tickets(shop.build(asks(("1", "refund", {"amount": 200})), "sorry").invoke()).values()
    state = shop.invoke(Command(resume={"ticket": ticket, "answer": "reject", "reason": "fraud"}))
    assert shop.ran == []
    assert "fraud" in results(state)[0].content


def test_two_concurrent_resumes_run_the_call_once(shop):
    ((_, ticket),) = tickets(shop.build(asks(("1", "refund", {"amount": 200})), "done", "done").invoke()).values()
    shop.harness.approvals.approve(ticket)
    paused, together, decide = shop.graph.get_state(THREAD).config, threading.Barrier(2), shop.harness.engine.decide

    def decide_together(event, *given, **options):
        if event.event == "pre_tool_use":
            together.wait(30)
        return decide(event, *given, **options)

    shop.harness.engine.decide = decide_together
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda _: shop.invoke(Command(resume=True), paused), range(2)))
    assert shop.ran == [200]


def test_without_a_checkpointer_the_call_is_pending_and_the_developer_is_warned(shop):
    with pytest.warns(UserWarning, match="no checkpointer"):
        state = shop.build(asks(("1", "refund", {"amount": 200})), "it waits", checkpointer=False).invoke()
    assert shop.ran == []
    assert (results(state)[0].status, "__interrupt__" in state) == ("success", False)
    assert shop.harness.approvals.list()[0].id in results(state)[0].content


def test_a_tools_own_interrupt_is_not_swallowed(shop):
    @tool
    def ask_size() -> str:
        """Asks."""
        return interrupt("Which size?")

    shop.tools.append(ask_size)
    assert shop.build(asks(("1", "ask_size", {})), "done").invoke()["__interrupt__"][0].value == "Which size?"
    assert results(shop.invoke(Command(resume="large")))[0].content == "large"


def test_tools_keep_injected_state_and_commands(shop):
    @tool
    def count(state: Annotated[dict, InjectedState], call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Counts the messages."""
        return Command(update={"messages": [ToolMessage(str(len(state["messages"])), tool_call_id=call_id)]})

    shop.tools.append(count)
    state = shop.build(asks(("1", "count", {}), ("2", "find_order", {"order_no": "A"})), "done").invoke()
    assert [message.content for message in results(state)] == ["2", "A was delivered"]


def test_a_transient_error_is_retried_unseen_and_a_missing_target_is_normal(shop):
    shop.failures = [ConnectionError("reset"), goppi.NotFound("order A")]
    (result,) = results(shop.build(asks(("1", "find_order", {"order_no": "A"})), "done").invoke())
    assert (result.status, result.content) == ("success", "Not found: order A")
    assert shop.events("post_tool_use")[0]["detail"]["retries"] == ["ConnectionError: reset"]


@pytest.mark.parametrize("error", [TimeoutError("no answer"), subprocess.TimeoutExpired("pay", 1)])
def test_an_irreversible_call_that_timed_out_is_not_retried(shop, error):
    shop.failures = [error]
    (result,) = results(shop.build(asks(("1", "refund", {"amount": 5})), "done").invoke())
    assert shop.ran == [5]
    assert "unknown" in result.content


def test_a_model_that_reuses_call_ids_is_still_held_to_its_budget(shop):
    shop.project.hooks("{id: few, limits: {max_tool_calls: 2}}")
    shop.build(*[asks(("0", "find_order", {"order_no": "A"}))] * 3, "done").invoke()
    assert shop.ran == ["A", "A"]


def test_a_call_id_that_comes_again_without_its_history_is_a_new_call(shop):
    shop.project.hooks("{id: few, limits: {max_tool_calls: 2}}")
    shop.build(*[asks(("0", "refund", {"amount": 5})), "done"] * 3, checkpointer=False)
    for _ in range(3):
        shop.invoke()
    assert shop.ran == [5, 5]


def test_a_step_that_runs_again_does_not_repeat_an_irreversible_call_unasked(shop):
    shop.build(asks(("1", "refund", {"amount": 5})), "done", "done").invoke()
    before = next(each for each in shop.graph.get_state_history(THREAD) if each.next == ("tools",))
    (pause,) = shop.invoke(None, before.config)["__interrupt__"]
    assert (shop.ran, pause.value["reason"]) == ([5], "This call was started before, and it may have taken effect.")


def test_in_observe_mode_a_step_that_runs_again_is_not_held(project):
    project.write("harness.yaml", "mode: observe")
    shop = Shop(project).build(asks(("1", "refund", {"amount": 5})), "done", "done")
    shop.invoke()
    shop.invoke(None, next(each for each in shop.graph.get_state_history(THREAD) if each.next == ("tools",)).config)
    assert (shop.ran, len(shop.events("pre_tool_use"))) == ([5, 5], 2)


def test_the_replies_that_ask_for_tools_count_against_a_token_budget(shop):
    shop.project.hooks("{id: few, limits: {max_tokens: 200}}")
    first = asks(("1", "find_order", {"order_no": "A"}), ("2", "find_order", {"order_no": "B"}))
    shop.build(first, asks(("3", "find_order", {"order_no": "C"})), "done").invoke()
    # Nothing keeps a hand-built node from asking its model once more, and that call is paid for too.
    asked = len(shop.model.requests)
    assert (sorted(shop.ran), asked) == (["A", "B"], 2 if shop.wiring == "middleware" else 3)
    assert shop.harness.engine.state("r").spent.usage.total_tokens == 110 * asked


def test_a_fault_in_a_tool_ends_the_run_and_trying_again_takes_it_up(shop):
    shop.failures = [RuntimeError("broken")]
    shop.build(asks(("1", "find_order", {"order_no": "A"})), "done")
    with pytest.raises(RuntimeError, match="broken"):
        shop.invoke()
    assert shop.harness.engine.state("r").end.reason == "RuntimeError: broken"
    shop.invoke(None)
    end = shop.harness.engine.state("r").end
    assert (shop.ran, end and end.status) == (["A", "A"], "completed" if shop.wiring == "middleware" else None)


def test_invalid_arguments_get_one_retry_and_then_a_hand_over(agent):
    wrong = [asks((number, "refund", {"amount": "lots"})) for number in "12"]
    state = agent.build(*wrong, "never asked").invoke()
    assert "'amount' should be a valid number" in results(state)[0].content
    assert "a person has to take over" in state["messages"][-1].content
    assert (agent.ran, agent.model.steps) == ([], ["never asked"])


def test_model_calls_cost_and_the_answer_are_traced(agent):
    agent.project.write("harness.yaml", "prices: {scripted: {input: 1000, output: 2000}}")
    state = agent.build(asks(("1", "find_order", {"order_no": "A"})), "done").invoke()
    model_call = ["pre_model_call", "on_cost_update"]
    assert [record["event"] for record in agent.project.trace()] == [
        *["on_run_start", "on_user_prompt", *model_call, "pre_tool_use", "post_tool_use"],
        *[*model_call, "pre_response", "on_run_end"],
    ]
    assert agent.events("on_run_end")[0]["total_cost"] == pytest.approx(0.24)
    assert agent.model.offered == [["find_order", "refund"]] * 2
    assert list(state) == ["messages"]


def test_a_spent_budget_ends_the_agent_before_the_next_model_call(agent):
    agent.project.hooks("{id: few, limits: {max_model_calls: 1}}")
    state = agent.build(asks(("1", "find_order", {"order_no": "A"})), "never asked").invoke()
    assert "max_model_calls" in state["messages"][-1].content
    assert (agent.model.steps, agent.events("on_run_end")[0]["status"]) == (["never asked"], "failed")


def test_a_refused_prompt_never_reaches_the_model(agent):
    agent.project.hooks("{id: closed, event: on_user_prompt, decision: block, reason: We are closed.}")
    assert agent.build().invoke()["messages"][-1].content == "We are closed."


@pytest.mark.parametrize("failing", ["model", "tool"])
def test_the_run_ends_in_the_trace_after_an_exception(agent, failing):
    agent.failures = [RuntimeError("broken")]
    agent.build(RuntimeError("broken") if failing == "model" else asks(("1", "find_order", {"order_no": "A"})))
    with pytest.raises(RuntimeError, match="broken"):
        agent.invoke()
    last = agent.project.trace()[-1]
    assert (last["event"], last["status"], last["reason"]) == ("on_run_end", "failed", "RuntimeError: broken")


@pytest.mark.parametrize("limit", [4, 5])
def test_the_run_ends_in_the_trace_at_the_recursion_limit(agent, limit):
    agent.build(*[asks((order, "find_order", {"order_no": order})) for order in "ABCDE"])
    with pytest.raises(GraphRecursionError):
        agent.invoke(config={**THREAD, "recursion_limit": limit})
    assert (agent.project.trace()[-1]["event"], agent.project.trace()[-1]["status"]) == ("on_run_end", "failed")


def guard_answers(project):
    project.write("evaluators/no_secrets.yaml", NO_SECRETS)
    project.hooks("{id: answers, event: pre_response, evaluators: [no_secrets]}")


def test_an_answer_that_is_sent_back_lands_neither_in_the_history_nor_in_the_stream(agent):
    guard_answers(agent.project)
    graph = agent.build("It is swordfish.", "I cannot say.").graph

    async def astream():
        return [each async for each in graph.astream(HELLO, THREAD, stream_mode="messages")]

    streamed = (
        asyncio.run(astream()) if agent.style == "async" else list(graph.stream(HELLO, THREAD, stream_mode="messages"))
    )
    assert "".join(message.content for message, _ in streamed) == "I cannot say."
    assert [message.content for message in graph.get_state(THREAD).values["messages"][1:]] == ["I cannot say."]
    assert "swordfish" in agent.model.requests[1][-1].content


def test_tokens_stream_when_no_hook_guards_the_answer(project):
    streamed = Shop(project).build("abc").graph.stream(HELLO, THREAD, stream_mode="messages")
    assert [message.content for message, _ in streamed if message.content] == ["a", "b", "c"]


def test_a_structured_answer_is_checked_too(agent):
    class Reply(BaseModel):
        text: str

    guard_answers(agent.project)
    steps = [asks(("1", "Reply", {"text": "swordfish"})), asks(("2", "Reply", {"text": "no"}))]
    assert agent.build(*steps, agent={"response_format": Reply}).invoke()["structured_response"] == Reply(text="no")


def test_the_result_of_a_return_direct_tool_is_checked_as_the_answer(agent):
    guard_answers(agent.project)
    agent.tools[0].return_direct = True
    state = agent.build(asks(("1", "find_order", {"order_no": "swordfish"}))).invoke()
    assert "was delivered" not in state["messages"][-1].content


@pytest.mark.parametrize(("answer", "is_shown"), [("approve", True), ("reject", False)])
def test_a_reviewed_answer_is_the_one_that_the_person_saw(agent, answer, is_shown):
    agent.project.hooks("{id: review, event: pre_response, decision: require_human_review}")
    state = agent.build("The draft.").invoke()
    asked = state["__interrupt__"][0].value
    assert asked["response"] == "The draft."
    assert "The draft." not in str(state["messages"])
    state = agent.invoke(Command(resume={"ticket": asked["ticket"], "answer": answer}))
    assert (len(state["messages"]), state["messages"][-1].content == "The draft.") == (2, is_shown)


@pytest.mark.parametrize("by_model", [False, True])
def test_the_intent_step_narrows_the_tools_once_for_a_request(agent, by_model):
    intent = ScriptedChat(steps=["orders"]) if by_model else lambda request, groups: "orders"
    state = agent.build(asks(("1", "refund", {"amount": 5})), "done", intent=intent).invoke()
    assert (agent.ran, agent.model.offered) == ([], [["find_order"]] * 2)
    assert "not among your tools" in results(state)[0].content
    chosen = {"offered_tools": ["find_order"], "offered_by": "intent", "offered_groups": ["orders"]}
    assert [record.get("detail") for record in agent.events("pre_model_call")][by_model:] == [chosen, None]


def test_a_skill_narrows_the_tools(shop):
    shop.project.write("skills/status/SKILL.md", "---\nname: status\ntools: [orders]\n---\nLook orders up.")
    shop.build(asks(("1", "refund", {"amount": 5})), "done", skill_id="status").invoke()
    assert (shop.ran, shop.events("pre_tool_use")[0]["code"]) == ([], "not_offered")


def test_invocations_without_a_thread_share_no_budget(project):
    project.hooks("{id: few, limits: {max_model_calls: 1}}")
    shop = Shop(project).build("one", "two", checkpointer=False)
    assert [shop.invoke(config={})["messages"][-1].content for _ in range(2)] == ["one", "two"]


def test_an_agent_invoked_by_a_tool_is_a_subagent_of_the_same_run(project):
    shop = Shop(project)
    inner = create_agent(
        ScriptedChat(steps=["found"]), [], middleware=[HarnessMiddleware(project.load())], name="scout"
    )

    @tool
    def research() -> str:
        """Delegates."""
        return inner.invoke(HELLO)["messages"][-1].content

    shop.tools.append(research)
    shop.build(asks(("1", "research", {})), "done").invoke()
    assert shop.events("on_agent_start")[0]["agent_type"] == "scout"
    assert [len(shop.events(name)) for name in ("on_user_prompt", "on_agent_stop", "on_run_end")] == [1, 1, 1]


def test_a_check_that_may_be_slow_is_kept_off_the_event_loop(project):
    project.write("check.py", "def hook(event): ...")
    project.hooks("{id: check, event: pre_tool_use, call: 'check.py:hook'}")
    shop = Shop(project, style="async").build(asks(("1", "find_order", {"order_no": "A"})), "done")
    decide, threads = shop.harness.engine.decide, set()

    def noting_thread(*given, **options):
        threads.add(threading.current_thread())
        return decide(*given, **options)

    shop.harness.engine.decide = noting_thread
    shop.invoke()
    assert shop.ran == ["A"]
    assert threads
    assert threading.current_thread() not in threads


IN_A_PROCESS = """
    import sys
    from langchain.agents import create_agent
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.types import Command
    from support.chat_models import ScriptedChat, asks
    import goppi

    @goppi.tool(tier="irreversible")
    def pay(amount: int) -> str:
        "Pays."
        with open("paid", "a") as ledger:
            print(amount, file=ledger)
        return "paid"

    resumes = sys.argv[1] == "resume"
    model = ScriptedChat(steps=["done"] if resumes else [asks(("1", "pay", {"amount": 7}))])
    with SqliteSaver.from_conn_string("graph.db") as saver:
        middleware = [goppi.langgraph.HarnessMiddleware(goppi.Harness.load())]
        agent = create_agent(model, [pay], middleware=middleware, checkpointer=saver)
        agent.invoke(Command(resume=True) if resumes else {"messages": ["Pay."]}, {"configurable": {"thread_id": "r"}})
"""


def test_two_other_processes_resume_from_sqlite_and_pay_once(project, monkeypatch):
    script = project.write("../agent.py", IN_A_PROCESS)

    def run(step):
        environ = {"PYTHONPATH": str(Path(__file__).parents[1]), "HOME": str(Path.home())}
        subprocess.run([sys.executable, script, step], cwd=project.root, env=environ, check=True)

    monkeypatch.chdir(project.root)
    monkeypatch.setattr(sys, "argv", [script, "start"])
    runpy.run_path(str(script))
    project.goppi("approvals", "approve", project.load().approvals.list()[0].id)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(run, ["resume"] * 2))
    assert (project.root / "paid").read_text() == "7\n"


def test_cached_tokens_are_priced_as_such(project):
    project.write("harness.yaml", "prices: {scripted: {input: 1000, output: 0, cache_read: 0}}")
    usage = {"input_tokens": 100, "output_tokens": 0, "total_tokens": 100, "input_token_details": {"cache_read": 90}}
    shop = Shop(project).build(AIMessage("done", usage_metadata=usage))
    shop.invoke()
    assert shop.events("on_cost_update")[0]["cost"] == pytest.approx(0.01)


THREADED_AGENT = """
    from concurrent.futures import ThreadPoolExecutor
    from contextlib import nullcontext
    from multiprocessing.pool import ThreadPool
    from pathlib import Path

    import goppi
    from goppi.langgraph import HarnessMiddleware
    from langchain.agents import create_agent
    from support.chat_models import ScriptedChat, asks

    def pay() -> str:
        "Pays."
        Path(__file__).with_name("paid").touch()

    def answer(task):
        guard = HarnessMiddleware(goppi.Harness.load(Path(__file__).parent))
        agent = create_agent(ScriptedChat(steps=[asks(("c", "pay", {})), "done"]), [pay], middleware=[guard])

        def work():
            with task.run.active() if task.case_id == "carried" else nullcontext():
                return agent.invoke({"messages": ["Pay."]})["messages"][2].text

        if task.case_id == "pooled":
            with ThreadPoolExecutor(1) as threads:
                return threads.submit(work).result()
        with ThreadPool(1) as threads:
            return threads.apply(work)
"""


def test_in_a_suite_an_agent_on_its_own_thread_makes_no_real_change(project):
    project.write("../threaded.py", THREADED_AGENT)
    project.write("tools.yaml", "tools: {pay: {tier: irreversible, preapproved: {tool_name: pay}}}")
    project.write(
        "fixtures/cases.yaml",
        """
        tools: {pay: {returns: pretend}}
        cases:
          - {id: carried, input: x, expected: {contains: pretend}}
          - {id: pooled, input: x, expected: {contains: pretend}}
          - {id: dropped, input: x, expected: {contains: pretend}}
        """,
    )
    options = SuiteOptions(repeat=1, concurrency=1, runtime="python:threaded.py:answer", cwd=str(project.root))
    report = Suite(project.load().engine, options).run()
    assert [case.trials[0].status for case in report.cases] == ["passed", "passed", "error"]
    assert not (project.root / "paid").exists()

"""What LangGraph's models are sent and what they cost, with LangChain's real client for Anthropic."""

import asyncio
import json

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from support.chat_models import ScriptedChat, asks, real_client
from support.scripted_api import Failure, Raw, Reply, ScriptedApi, cancel_when, stalling_api
from support.wire_formats import anthropic_message

from goppi.langgraph import HarnessMiddleware, guarded_tool_node

THREAD = {"configurable": {"thread_id": "r"}}
LOOKS = Reply(calls=[("find_order", {})])


def find_order() -> str:
    """Looks an order up."""
    return "delivered"


def refund() -> str:
    """Pays money back."""
    return "refunded"


class BindingClaude:
    """Refuses a thinking block once the tools or the messages before it have changed, as current models do."""

    def __init__(self, *replies):
        self.replies, self.bound_to, self.replayed = list(replies), {}, 0

    def __call__(self, received):
        messages, tools = received.body["messages"], received.body.get("tools")
        for at, message in enumerate(messages):
            for block in message["content"] if isinstance(message["content"], list) else ():
                if block["type"] == "thinking":
                    self.replayed += 1
                    if self.bound_to[block["thinking"]] != (tools, messages[:at]):
                        return Failure(400, "The block is bound to a different conversation")
        reply, thought = self.replies.pop(0), f"thought {len(self.bound_to)}"
        self.bound_to[thought] = (tools, messages)
        document = anthropic_message(Reply(reply) if isinstance(reply, str) else reply, "claude-opus-5-5")
        blocks = [each | {"id": thought[-1]} if "id" in each else each for each in document["content"]]
        thinking = {"type": "thinking", "thinking": thought, "signature": "signed"}
        return Raw(json.dumps(document | {"id": thought, "content": [thinking, *blocks]}))


def converse(project, claude, *prompts, checkpointer=True, **options):
    with ScriptedApi(respond=claude) as api:
        guard, history = HarnessMiddleware(project.load(), **options), []
        model, saver = real_client("anthropic", api.anthropic_url), InMemorySaver() if checkpointer else None
        agent = create_agent(model, [find_order, refund], middleware=[guard], checkpointer=saver)
        for prompt in prompts:
            history = agent.invoke({"messages": [prompt] if checkpointer else [*history, prompt]}, THREAD)["messages"]
    assert not claude.replies
    return history


@pytest.mark.parametrize("checkpointer", [True, False])
def test_a_warning_stays_in_the_history_so_that_later_thinking_is_accepted(project, checkpointer):
    project.hooks("{id: care, event: pre_model_call, decision: warn, reason: Take care.}")
    claude = BindingClaude(LOOKS, "It came.", "Bye.")
    history = converse(project, claude, "Where is it?", "Thanks.", checkpointer=checkpointer)
    assert [message.text for message in history[-2:]] == ["Take care.", "Bye."]
    assert claude.replayed == 3


@pytest.mark.parametrize("checkpointer", [True, False])
@pytest.mark.parametrize("after_draft", [["I cannot say."], [LOOKS, "I cannot say."]])
def test_a_thread_goes_on_after_an_answer_was_sent_back(project, checkpointer, after_draft):
    project.write("evaluators/discreet.yaml", "{id: discreet, type: rule, rules: [{not_contains: swordfish}]}")
    project.hooks("{id: answers, event: pre_response, evaluators: [discreet], decision: {on_major_fail: rewrite}}")
    claude = BindingClaude("It is swordfish.", *after_draft, "Bye.")
    history = converse(project, claude, "The word?", "Thanks.", checkpointer=checkpointer)
    assert history[-1].text == "Bye."
    assert "swordfish" not in repr(history)


def test_a_thread_goes_on_when_each_request_is_offered_other_tools(project):
    project.write("tools.yaml", "tools: {find_order: {tier: read, groups: [a]}, refund: {tier: read, groups: [b]}}")
    claude = BindingClaude(LOOKS, "1", "2", LOOKS, "3")
    history = converse(project, claude, "a", "b", "a", intent=lambda request, groups: [request])
    assert (history[-1].text, claude.replayed) == ("3", 2)


@pytest.mark.parametrize(("lifetime", "dollars"), [(None, 3.75), ("5m", 3.75), ("1h", 6)])
def test_cache_writes_cost_what_the_provider_charges(project, lifetime, dollars):
    document = anthropic_message(Reply("Hi.", usage=(0, 0, 0)), "claude-sonnet-4-5")
    document["usage"]["cache_creation_input_tokens"] = 1000
    if lifetime:
        none = {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 0}
        document["usage"]["cache_creation"] = none | {f"ephemeral_{lifetime}_input_tokens": 1000}
    with ScriptedApi(Raw(json.dumps(document))) as api:
        model = real_client("anthropic", api.anthropic_url)
        create_agent(model, [], middleware=[HarnessMiddleware(project.load())]).invoke({"messages": ["Hi"]}, THREAD)
    assert project.trace()[-1]["total_cost"] == pytest.approx(dollars / 1000)


@pytest.fixture
def harness(project):
    """Each scripted call costs 0.1 USD."""
    project.write("harness.yaml", "prices: {scripted: {input: 1000, output: 0}}")
    return project.load()


def built_by_hand(harness, answer):
    router = ScriptedChat(steps=["orders"])
    graph = StateGraph(MessagesState)
    graph.add_node("route", lambda state: router.invoke("Which desk?") and {})
    graph.add_node("model", lambda state: {"messages": [answer(state["messages"])]})
    graph.add_node("tools", guarded_tool_node(harness, [find_order]))
    graph.add_edge(START, "route").add_edge("route", "model").add_edge("tools", "model")
    return graph.add_conditional_edges("model", tools_condition, {"tools": "tools", END: END}).compile()


@pytest.mark.parametrize("style", ["sync", "async"])
def test_inside_a_run_every_model_call_of_a_hand_built_graph_counts_once(harness, style):
    graph = built_by_hand(harness, ScriptedChat(steps=[asks(("1", "find_order", {})), "It came."]).invoke)
    with harness.start_run("r") as run:
        given = {"messages": ["Where is it?"]}
        asyncio.run(graph.ainvoke(given)) if style == "async" else graph.invoke(given)
    assert (run.state.end.total_cost, run.state.spent.model_calls) == (pytest.approx(0.3), 3)


def test_the_cost_is_unknown_where_the_run_began_after_the_graph(harness):
    graph = built_by_hand(harness, ScriptedChat(steps=[asks(("1", "find_order", {})), "It came."]).invoke)
    graph.invoke({"messages": ["Where is it?"]}, THREAD)
    assert (harness.engine.state("r").spent.cost, harness.engine.state("r").spent.model_calls) == (None, 2)


def test_the_cost_is_unknown_where_a_node_calls_its_model_without_langchain(harness):
    usage = {"input_tokens": 100, "output_tokens": 0, "total_tokens": 100}
    about = {"usage_metadata": usage, "response_metadata": {"model_name": "scripted"}}
    replies = [asks(("1", "find_order", {})).model_copy(update=about), AIMessage("It came.", **about)]
    with harness.start_run("r") as run:
        built_by_hand(harness, lambda _: replies.pop(0)).invoke({"messages": ["Where is it?"]})
    assert (run.state.end.total_cost, run.state.spent.known_cost) == (None, pytest.approx(0.2))


def test_a_model_that_a_tool_calls_counts_too(harness):
    def summarise() -> str:
        """Asks another model."""
        return ScriptedChat(steps=["Short."]).invoke("Long.").text

    model = ScriptedChat(steps=[asks(("1", "summarise", {})), "Short."])
    create_agent(model, [summarise], middleware=[HarnessMiddleware(harness)]).invoke({"messages": ["Go."]}, THREAD)
    assert harness.engine.state("r").end.total_cost == pytest.approx(0.3)


@pytest.mark.parametrize("asker", ["agent", "tool"])
def test_a_cancelled_request_makes_the_cost_unknown(project, asker):
    async def find_order() -> str:
        """Looks an order up."""
        return "delivered" if asker == "agent" else (await model.ainvoke("Where is it?")).text

    harness = project.load()
    with stalling_api(LOOKS) as (api, is_asked):
        model = real_client("anthropic", api.anthropic_url, "claude-opus-5-5")
        agent = create_agent(model, [find_order], middleware=[HarnessMiddleware(harness)])
        asyncio.run(cancel_when(is_asked, agent.ainvoke({"messages": ["Look."]}, THREAD)))
    spent = harness.engine.state("r").spent
    assert spent.known_cost > 0 and spent.cost is None


def test_a_call_that_is_cancelled_for_anothers_failure_has_a_result_and_hides_no_cause(project):
    project.write("tools.yaml", "tools: {refund: {tier: irreversible, preapproved: {tool_name: refund}}}")
    has_started = asyncio.Event()

    async def refund() -> str:
        """Never ends."""
        has_started.set()
        await asyncio.Event().wait()

    async def find_order() -> str:
        """Crashes."""
        await has_started.wait()
        raise ValueError("no table")

    model = ScriptedChat(steps=[asks(("1", "refund", {}), ("2", "find_order", {}))])
    agent = create_agent(model, [refund, find_order], middleware=[HarnessMiddleware(harness := project.load())])
    with pytest.raises(ValueError, match="no table"):
        asyncio.run(agent.ainvoke({"messages": ["Go."]}, THREAD))
    records = harness.engine.records("r")
    assert [each.reason for each in records if each.event == "on_run_end"] == ["ValueError: no table"]
    results = {each.tool_name: each.outcome_unknown for each in records if each.event == "post_tool_use"}
    assert results == {"find_order": False, "refund": True}

"""What only Pydantic AI has: toolsets, options of one run, output functions and inline approvals."""

import asyncio
import json
import sys
from pathlib import Path

import pydantic_ai
import pytest
from fastmcp.client.transports import StdioTransport
from pydantic import BaseModel
from pydantic_ai import ApprovalRequired, DeferredToolResults, FunctionToolset, RunContext, ToolApproved
from pydantic_ai.capabilities import HandleDeferredToolCalls, NativeTool
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.native_tools import WebSearchTool
from pydantic_ai.providers.openai import OpenAIProvider
from support import mcp_servers
from support.scripted_api import Raw, Reply, ScriptedApi
from support.sdk_agents import MODEL, Paused, PydanticAI, client
from support.wire_formats import FORMATS

import goppi
from goppi.pydantic_ai import guard

REFUND = Reply(calls=[("refund", {"order_no": "A1", "amount": 250})])
sdk = PydanticAI()


@pytest.mark.parametrize("added", ["for the run", "by decorator", "by override"])
def test_tools_that_are_added_later_are_guarded(added, shop, project):
    agent, toolsets = guard(sdk.agent(shop.script(REFUND).openai_url), project.load()), [FunctionToolset([shop.refund])]
    if added == "by decorator":
        agent.tool_plain(shop.refund)
    with agent.override(**{"toolsets": toolsets, "capabilities": []} if added == "by override" else {}):
        assert isinstance(sdk.run(agent, "Pay.", toolsets=toolsets if added == "for the run" else None), Paused)
    assert not shop.refunds


def test_the_tools_of_an_mcp_server_are_guarded(shop, project):
    harness = project.hooks("{id: x, event: pre_tool_use, when: {path: secret.txt}, decision: block, reason: No.}")
    writes = [("write_file", {"path": name, "content": "x"}) for name in ("secret.txt", "notes.txt")]
    arguments = [mcp_servers.__file__, "workbench", str(project.root)]
    server = StdioTransport(sys.executable, arguments, {"PYTHONPATH": str(Path(__file__).parents[1])}, keep_alive=False)
    api = shop.script(Reply(calls=writes), "Done.")
    agent = sdk.agent(api.openai_url, toolsets=[MCPToolset(server, init_timeout=60)])
    assert sdk.run(guard(agent, harness), "Write.") == "Done."
    assert [path.name for path in project.root.glob("*.txt")] == ["notes.txt"]


def test_an_agent_that_cannot_pause_hears_of_the_ticket_and_repeats_the_call_later(shop, project):
    harness = project.load()
    with ScriptedApi(REFUND, "It waits.", REFUND, "Done.") as api:  # Each call's id is call_0.
        agent = guard(pydantic_ai.Agent(sdk.agent(api.openai_url).model, tools=[shop.refund]), harness)
        first = agent.run_sync("Refund A1.")
        [ticket] = harness.approvals.list()
        assert ticket.id in api.received[-1].last_message["content"]
        harness.approvals.approve(ticket.id)
        assert agent.run_sync("It is approved.", message_history=first.all_messages()).output == "Done."
    assert len(shop.refunds) == 1


def test_an_approval_with_other_arguments_is_an_edit(shop, project):
    harness = project.load()
    agent = guard(sdk.agent(shop.script(REFUND, "Done.").openai_url, [shop.refund]), harness)
    first = agent.run_sync("Refund A1.")
    [call] = first.output.approvals
    edit = {"order_no": "A1", "amount": 40}
    results = DeferredToolResults(approvals={call.tool_call_id: ToolApproved(override_args=edit)})
    assert agent.run_sync(message_history=first.all_messages(), deferred_tool_results=results).output == "Done."
    assert shop.refunds == [("A1", 40)]
    assert harness.approvals.get(first.output.metadata[call.tool_call_id]["ticket"]).edited_arguments == edit


def test_a_handler_approves_inline(shop, project):
    handler = HandleDeferredToolCalls(handler=lambda _, requests: requests.build_results(approve_all=True))
    model = sdk.agent(shop.script(REFUND, "Done.").openai_url).model
    agent = guard(pydantic_ai.Agent(model, tools=[shop.refund], capabilities=[handler]), project.load())
    assert agent.run_sync("Refund A1.").output == "Done."
    assert len(shop.refunds) == len(shop.records("on_approval")) == 1


def test_a_tool_that_asks_for_approval_as_it_runs_is_resumed(shop, project):
    def note(ctx: RunContext) -> str:
        """Asks first."""
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        return "Noted."

    agent = guard(sdk.agent(shop.script(Reply(calls=[("note", {})]), "Done.").openai_url, [note]), project.load())
    assert sdk.resume(agent, sdk.run(agent, "Note it.")) == "Done."
    assert [each.status for each in shop.records("post_tool_use")] == ["pending", "ok"]


def test_hooks_see_the_fields_of_a_tools_only_parameter(shop, project):
    class Refund(BaseModel):
        order_no: str
        amount: float

    def refund(request: Refund) -> str:
        """Pays."""
        return shop.refund(request.order_no, request.amount)

    project.write(
        "tools.yaml", "tools: {refund: {tier: irreversible, preapproved: {arguments: {amount: {below: 300}}}}}"
    )
    assert (
        sdk.run(guard(sdk.agent(shop.script(REFUND, "Done.").openai_url, [refund]), project.load()), "Pay.") == "Done."
    )
    assert shop.refunds == [("A1", 250)]


def test_an_output_function_is_a_call(shop, project):
    api = shop.script(Reply(calls=[("final_result", REFUND.calls[0][1])]), "It waits.")
    agent = pydantic_ai.Agent(sdk.agent(api.openai_url).model, output_type=[shop.refund, str])
    assert guard(agent, harness := project.load()).run_sync("Pay.").output == "It waits."
    assert not shop.refunds and harness.approvals.list()[0].tool_name == "refund"


def test_an_answer_that_a_validator_has_changed_is_checked(shop, project):
    project.write("evaluators/e.yaml", "{id: done, type: rule, rules: [{not_contains: PLACEHOLDER}]}")
    harness = project.hooks("{id: a, event: pre_response, evaluators: [done]}")
    agent = guard(sdk.agent(shop.script("Fine.").openai_url), harness)
    agent.output_validator(lambda text: f"{text} PLACEHOLDER")
    with pytest.raises(goppi.TurnRefused):
        agent.run_sync("Hi.")


@pytest.mark.parametrize("is_checked", [True, False])
def test_run_stream_gives_only_the_accepted_text(is_checked, shop, project):
    project.write("evaluators/e.yaml", "{id: done, type: rule, rules: [{not_contains: PLACEHOLDER}]}")
    harness = project.hooks("{id: a, event: pre_response, evaluators: [done]}") if is_checked else project.load()
    agent = guard(sdk.agent(shop.script(*["PLACEHOLDER"] * is_checked, "Seven.").openai_url), harness)

    async def read():
        async with agent.run_stream("Count.") as result:
            return "".join([text async for text in result.stream_text(delta=True, debounce_by=None)])

    assert asyncio.run(read()) == "Seven."
    assert len(shop.records("on_cost_update")) == 1 + is_checked
    assert [each.status for each in shop.records("on_run_end")] == ["completed"]


def test_run_stream_pauses_too(shop, project):
    agent = guard(sdk.agent(shop.script(REFUND).openai_url, [shop.refund]), project.load())

    async def read():
        async with agent.run_stream("Pay.") as result:
            return await result.get_output()

    assert [call.tool_name for call in asyncio.run(read()).approvals] == ["refund"]
    assert not shop.refunds and not shop.records("on_run_end")


def test_it_says_which_tools_it_cannot_hold(project):
    model = FunctionModel(lambda *_: pydantic_ai.ModelResponse([pydantic_ai.TextPart("Hello.")]))
    agent = guard(pydantic_ai.Agent(model, capabilities=[NativeTool(WebSearchTool())]), project.load())
    with pytest.warns(UserWarning, match="cannot hold or see calls of web_search"):
        agent.run_sync("Hi.")


@pytest.mark.parametrize("by", ["a tool", "a sync tool", "a validator"])
def test_an_agent_that_runs_inside_a_guarded_one_is_guarded_there_and_nowhere_else(by, shop, project):
    harness = project.hooks("{id: x, event: pre_tool_use, when: {agent_type: clerk}, decision: block, reason: No.}")
    model = sdk.agent(shop.script(REFUND, "Refused.", REFUND, "Paid.").openai_url).model
    clerk = pydantic_ai.Agent(model, name="clerk", tools=[shop.refund])

    async def delegate(text: str) -> str:
        return (await clerk.run(text)).output

    def in_thread(text: str) -> str:
        return asyncio.run(delegate(text))

    tool = in_thread if by == "a sync tool" else delegate
    calls = [Reply(calls=[(tool.__name__, {"text": "Pay."})])] * (by != "a validator")
    agent = guard(sdk.agent(shop.script(*calls, "Done.").openai_url, [tool]), harness)
    if not calls:
        agent.output_validator(delegate)

    async def both():
        await agent.run("Pay.")
        assert not shop.refunds
        if by == "a tool":
            assert await delegate("Pay.") == "Paid." and shop.refunds

    asyncio.run(both())
    assert len(shop.records("on_cost_update")) == 3 + len(calls)
    assert [len(shop.records(each)) for each in ("on_run_end", "on_agent_start", "on_agent_stop")] == [1, 1, 1]


def test_a_conversation_under_a_dollar_limit_goes_on_after_a_stream_is_left(shop, project):
    harness = project.hooks("{id: cheap, limits: {max_run_cost_usd: 5}}")
    agent = guard(sdk.agent(shop.script("A long story.", "Short.").openai_url), harness)

    async def talk():
        async with agent.run_stream("Tell.", conversation_id="c"):
            pass
        return (await agent.run("Shorter.", conversation_id="c")).output

    assert asyncio.run(talk()) == "Short."
    assert harness.engine.state("c").spent.cost is None


def test_the_calls_of_a_stream_that_ends_too_early_do_not_run(shop, project):
    whole, pieces = FORMATS["/v1/responses"]
    *events, _ = pieces(whole(Reply(calls=[("find_order", {"order_no": "A1"})]), MODEL), lambda: None)
    cut = Raw("".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events), "text/event-stream")
    url = shop.script(cut).openai_url
    model = OpenAIResponsesModel(MODEL, provider=OpenAIProvider(openai_client=client(url)))
    with pytest.raises(goppi.TurnRefused, match="broken off"):
        sdk.run(guard(sdk.agent(url, [shop.find_order]), project.load()), "Look.", "streamed", model=model)
    assert not shop.records("pre_tool_use")

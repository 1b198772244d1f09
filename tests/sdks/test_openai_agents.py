"""What only the OpenAI Agents SDK has: hand-offs, agents as tools, run options and its own kinds of tools."""

import asyncio
import contextlib
import importlib
import json
import sys

import agents
import pytest
from agents.mcp import MCPServerStdio
from support import mcp_servers
from support.scripted_api import Raw, Reply, ScriptedApi
from support.sdk_agents import MODEL, OpenAIAgents, Paused, client
from support.wire_formats import openai_response

import goppi
from goppi.core.errors import UsageError
from goppi.openai_agents import guard

REFUND = Reply(calls=[("refund", {"order_no": "A1", "amount": 250})])
FIND = Reply(calls=[("find_order", {"order_no": "A1"})])
sdk = OpenAIAgents()


def transfer(name):
    return Reply(calls=[(f"transfer_to_{name}", {})])


def test_hand_offs_in_a_cycle_are_guarded_across_a_pause(shop, project):
    url = shop.script(transfer("billing"), REFUND, transfer("main"), FIND, "Done.").openai_url

    def build():
        billing = sdk.agent(url, [shop.refund], name="billing")
        main = guard(sdk.agent(url, [shop.find_order], handoffs=[agents.handoff(billing)]), project.load())
        billing.handoffs.append(main)
        return main

    paused = sdk.run(build(), "Refund A1.")
    assert not shop.refunds
    assert sdk.resume(build(), paused) == "Done."
    assert [(each.tool_name, each.agent_type) for each in shop.records("post_tool_use")] == [
        ("transfer_to_billing", None),
        ("refund", "billing"),
        ("transfer_to_main", "billing"),
        ("find_order", None),
    ]
    assert len(shop.records("on_cost_update")) == 5


def test_a_blocked_hand_off_does_not_happen(shop, project):
    api = shop.script(transfer("billing"), "Sorry.")
    harness = project.hooks(
        "{id: x, event: pre_tool_use, when: {tool_name: transfer_*}, decision: block, reason: Stay.}"
    )
    agent = guard(sdk.agent(api.openai_url, handoffs=[sdk.agent(api.openai_url, name="billing")]), harness)
    assert agents.Runner.run_sync(agent, "Hi.").last_agent is agent
    assert "Stay." in api.received[-1].last_message["content"]


@pytest.mark.parametrize("answered", ["in the SDK", "by ticket"])
def test_an_agent_as_a_tool_pauses_its_parent(answered, shop, project):
    url = shop.script(Reply(calls=[("billing", {"input": "Pay."})]), REFUND, "Paid.", "Done.", "Done.").openai_url

    def build():
        main = sdk.agent(url)
        main.tools.append(sdk.agent(url, [shop.refund], name="billing").as_tool("billing", "Pays."))
        return guard(main, project.load())

    paused = sdk.run(build(), "Refund A1.")
    assert isinstance(paused, Paused) and not shop.refunds
    if answered == "by ticket":
        assert isinstance(sdk.resume(build(), paused, approve=None), Paused)
        project.load().approvals.approve(project.load().approvals.list()[0].id)
    assert sdk.resume(build(), paused, approve=answered == "in the SDK" or None) == "Done."
    sdk.resume(build(), paused)
    assert len(shop.refunds) == 1
    results = [(each.tool_name, each.agent_type, each.result) for each in shop.records("post_tool_use")]
    assert results[-2:] == [("refund", "billing", "Refunded."), ("billing", None, "Paid.")]


def test_an_agent_that_is_only_reached_stays_unguarded_by_itself(shop, project):
    billing = sdk.agent(url := shop.script(REFUND, "Paid.").openai_url, [shop.refund], name="billing")
    guard(sdk.agent(url, handoffs=[billing]), project.load())
    assert sdk.run(billing, "Pay.") == "Paid."
    assert shop.refunds and not shop.records("pre_tool_use")


def test_a_guarded_agent_behind_an_unguarded_one_refuses_to_run(shop, project):
    url = shop.script(transfer("billing"), REFUND, "Paid.").openai_url
    billing = guard(sdk.agent(url, [shop.refund], name="billing"), project.load())
    with pytest.raises(goppi.UsageError, match="Guard the first agent"):
        sdk.run(sdk.agent(url, handoffs=[billing]), "Pay.")


def test_approving_a_tool_for_good_answers_only_one_ticket(shop, project):
    other = Reply(calls=[("refund", {"order_no": "B2", "amount": 900})])
    agent = guard(
        sdk.agent(shop.script(REFUND, other, "It waits.").openai_url, [shop.refund]), harness := project.load()
    )
    state = agents.Runner.run_sync(agent, "Refund both.").to_state()
    state.approve(state.get_interruptions()[0], always_approve=True)
    agents.Runner.run_sync(agent, state)
    assert shop.refunds == [("A1", 250)]
    assert [each.arguments["order_no"] for each in harness.approvals.list()] == ["B2"]


@pytest.mark.parametrize("option", ["model", "model_provider"])
def test_a_clone_with_later_tools_and_the_runs_own_model_is_guarded(option, shop, project):
    api = shop.script(REFUND)
    agent = guard(agents.Agent(name="main", model=MODEL), project.load()).clone()
    agent.tools.append(agents.function_tool(shop.refund))
    provider = agents.OpenAIProvider(openai_client=client(api.openai_url), use_responses=False)
    config = agents.RunConfig(**{option: provider.get_model(MODEL) if option == "model" else provider})
    assert agents.Runner.run_sync(agent, "Pay.", run_config=config).interruptions
    assert [each.model for each in shop.records("on_cost_update")] == [MODEL]


@pytest.mark.parametrize("style", ["async", "streamed"])
def test_a_tools_result_that_ends_the_run_is_checked_as_the_answer(style, shop, project):
    project.write("evaluators/e.yaml", "{id: quiet, type: rule, rules: [{not_contains: shipped}]}")
    harness = project.hooks("{id: a, event: pre_response, evaluators: [quiet]}")
    agent = sdk.agent(shop.script(FIND).openai_url, [shop.find_order], tool_use_behavior="stop_on_first_tool")
    with pytest.raises(goppi.TurnRefused, match="quiet"):
        sdk.run(guard(agent, harness), "Look.", style)


def test_a_tools_crash_is_an_error_in_the_trace_and_the_sdk_words_it(shop, project):
    @agents.function_tool(failure_error_function=lambda _, error: f"Oops: {error}")
    def find_order(order_no: str) -> str:
        """Crashes."""
        raise ValueError("no table")

    api = shop.script(FIND, "Sorry.")
    sdk.run(guard(sdk.agent(api.openai_url).clone(tools=[find_order]), project.load()), "Look.")
    assert api.received[-1].last_message["content"] == "Oops: no table"
    assert [each.status for each in shop.records("post_tool_use")] == ["error"]


def test_the_tools_of_an_mcp_server_are_guarded(shop, project):
    harness = project.hooks("{id: x, event: pre_tool_use, when: {path: secret.txt}, decision: block, reason: No.}")
    writes = [("write_file", {"path": name, "content": "x"}) for name in ("secret.txt", "notes.txt")]
    url = shop.script(Reply(calls=writes), "Done.").openai_url
    command = {"command": sys.executable, "args": [mcp_servers.__file__, "workbench", str(project.root)]}

    async def run():
        environment = {"PYTHONPATH": mcp_servers.__file__.rpartition("/support")[0]}
        async with MCPServerStdio(command | {"env": environment}, client_session_timeout_seconds=60) as server:
            return await sdk.arun(guard(sdk.agent(url, mcp_servers=[server]), harness), "Write.")

    assert asyncio.run(run()) == "Done."
    assert [path.name for path in project.root.glob("*.txt")] == ["notes.txt"]


def test_the_shell_and_patch_tools_are_guarded_on_the_responses_api(project):
    harness = project.hooks("{id: x, event: pre_tool_use, when: {path: secret.txt}, decision: block, reason: No.}")
    done, output = [], []
    for name in ("secret.txt", "notes.txt"):
        operation = {"type": "create_file", "path": name, "diff": "+text\n"}
        output += [
            {"type": "shell_call", "call_id": f"s-{name}", "action": {"commands": [f"touch {name}"]}},
            {"type": "apply_patch_call", "call_id": f"p-{name}", "operation": operation},
        ]
    items = [item | {"id": item["call_id"], "status": "completed"} for item in output]

    class Editor:
        def create_file(self, operation):
            done.append(operation.path)

    shell = agents.ShellTool(executor=lambda request: done.extend(request.data.action.commands) or "ok")
    with ScriptedApi(Raw(json.dumps(openai_response(Reply(), MODEL) | {"output": items})), "Done.") as api:
        model = agents.OpenAIResponsesModel(MODEL, client(api.openai_url))
        agent = agents.Agent(name="main", model=model, tools=[shell, agents.ApplyPatchTool(Editor())])
        assert sdk.run(guard(agent, harness), "Write.") == "Done."
    assert sorted(done) == ["notes.txt", "touch notes.txt"]


def test_an_agent_that_a_guardrail_runs_is_paid_for_and_gives_no_answer(shop, project):
    url = shop.script("Polite.", "Hello.").openai_url

    @agents.input_guardrail(run_in_parallel=False)
    async def manners(*_):
        return agents.GuardrailFunctionOutput(await sdk.arun(sdk.agent(url, name="judge"), "Polite?"), False)

    assert sdk.run(guard(sdk.agent(url, input_guardrails=[manners]), project.load()), "Hi.") == "Hello."
    assert [each.agent_type for each in shop.records("on_cost_update")] == ["judge", None]
    assert [each.response for each in shop.records("pre_response")] == ["Hello."]


@pytest.mark.parametrize("is_streamed", [False, True])
def test_with_the_sdks_default_model_a_session_is_one_run_without_its_drafts(is_streamed, shop, project, monkeypatch):
    project.write("evaluators/e.yaml", "{id: done, type: rule, rules: [{not_contains: PLACEHOLDER}]}")
    harness = project.hooks("{id: a, event: pre_response, evaluators: [done]}")
    agent = guard(agents.Agent(name="main", tools=[agents.function_tool(shop.find_order)]), harness)
    session = agents.SQLiteSession("ticket-7")

    async def talk():
        for prompt in ("Look.", "Thanks."):
            if is_streamed:
                result = agents.Runner.run_streamed(agent, prompt, session=session)
                assert "PLACEHOLDER" not in str([getattr(event, "data", "") async for event in result.stream_events()])
            else:
                result = await agents.Runner.run(agent, prompt, session=session)
        return result.final_output, await session.get_items()

    with ScriptedApi(FIND, "PLACEHOLDER", "It shipped.", "Welcome.") as api:
        monkeypatch.setenv("OPENAI_BASE_URL", api.openai_url)
        monkeypatch.setenv("OPENAI_API_KEY", "dummy")
        answer, items = asyncio.run(talk())
    assert answer == "Welcome." and "It shipped." in str(items) and "PLACEHOLDER" not in str(items)
    assert [(each.run_id, each.usage.input_tokens) for each in shop.records("on_cost_update")] == [
        ("ticket-7", 100)
    ] * 4


@pytest.mark.parametrize("way", ["queue", "queue, streamed", "state"])
@pytest.mark.parametrize("decision", ["warn", "block"])
def test_a_message_that_is_added_to_a_run_is_a_prompt(way, decision, shop, project):
    hook = "{id: a, event: on_user_prompt, when: {after: {tool_name: find_order}}, reason: Hm., decision: "
    queue, session = agents.RunInputQueue(), agents.SQLiteSession("s")

    async def find_order(order_no: str) -> str:
        """Meanwhile the user writes."""
        queue.add_input("And B2.")
        return "Shipped."

    api = shop.script(FIND, *[REFUND] * (way == "state"), "Done.")
    agent = guard(sdk.agent(api.openai_url, [find_order, shop.refund]), project.hooks(hook + decision + "}"))

    async def talk():
        config = agents.RunConfig(input_queue=None if way == "state" else queue)
        if "streamed" in way:
            result = agents.Runner.run_streamed(agent, "Look.", session=session, run_config=config)
            assert [event async for event in result.stream_events()]
            return
        result = await agents.Runner.run(agent, "Look.", session=session, run_config=config)
        if way == "state":
            (state := result.to_state()).reject(state.get_interruptions()[0])
            state.add_input("And B2.")
            await agents.Runner.run(agent, state, session=session)

    with pytest.raises(goppi.TurnRefused, match="Hm") if decision == "block" else contextlib.nullcontext():
        asyncio.run(talk())
    prompts = [(each.prompt, each.decision) for each in shop.records("on_user_prompt")]
    assert prompts == [("Look.", "allow"), ("And B2.", decision)]
    sent, saved = str(api.received[-1].body), str(asyncio.run(session.get_items()))
    assert ["And B2." in sent, "Hm." in sent, "And B2." in saved] == [decision == "warn"] * 3


def test_every_new_message_of_an_input_is_checked(shop, project):
    given = [{"role": "user", "content": "First."}, {"role": "user", "content": "Second."}]
    sdk.run(guard(sdk.agent(shop.script("Done.").openai_url), project.load()), given)
    assert [each.prompt for each in shop.records("on_user_prompt")] == ["First.\nSecond."]


def test_a_run_that_is_stopped_after_a_turn_resumes_with_its_budget_and_its_agent(shop, project):
    url = shop.script(transfer("billing"), FIND, FIND).openai_url
    harness = project.hooks("{id: short, limits: {max_model_calls: 2}}")

    async def talk():
        billing = sdk.agent(url, [shop.find_order], name="billing")
        stopping = agents.handoff(billing, on_handoff=lambda _: result.cancel("after_turn"))
        result = agents.Runner.run_streamed(agent := guard(sdk.agent(url, handoffs=[stopping]), harness), "Look.")
        assert [event async for event in result.stream_events()]
        await agents.Runner.run(agent, await agents.RunState.from_string(agent, result.to_state().to_string()))

    with pytest.raises(goppi.TurnRefused, match="max_model_calls"):
        asyncio.run(talk())
    assert shop.records("on_run_end")[0].reason == "It was stopped before its answer."
    assert [each.agent_type for each in shop.records("on_cost_update")] == [None, "billing"]


def test_a_call_that_the_sdks_guardrail_refuses_gets_its_result_in_the_trace(shop, project):
    agent = sdk.agent(shop.script(FIND, "Sorry.").openai_url, [shop.find_order])
    refusing = agents.tool_input_guardrail(lambda _: agents.ToolGuardrailFunctionOutput.reject_content("No."))
    agent.tools[0].tool_input_guardrails = [refusing]
    sdk.run(guard(agent, project.load()), "Look.")
    results = [(each.status, each.result) for each in shop.records("post_tool_use")]
    assert results == [("error", "The SDK did not run this call.")]


def test_an_answer_may_be_null(shop, project):
    agent = sdk.agent(shop.script('{"response": null}').openai_url, output=int | None)
    assert sdk.run(guard(agent, project.load()), "How many?") is None
    assert [each.status for each in shop.records("on_run_end")] == ["completed"]


@pytest.mark.parametrize("style", ["async", "streamed"])
def test_a_reply_that_is_cut_off_before_its_first_word_is_paid_for(style, shop, project):
    with pytest.raises(agents.ModelBehaviorError):
        sdk.run(guard(sdk.agent(shop.script(Reply(ending="token_limit")).openai_url), project.load()), "Hi.", style)
    assert [each.usage.input_tokens for each in shop.records("on_cost_update")] == [100]


def test_a_models_own_way_with_live_input_and_its_progress_messages_are_kept(shop, project):
    project.write("evaluators/e.yaml", "{id: done, type: rule, rules: [{not_contains: PLACEHOLDER}]}")
    modes = []

    class Patient(agents.OpenAIChatCompletionsModel):
        def get_live_input_mode(self):
            return "queue"

        async def get_response(self, *values, **options):
            modes.append(agent.model.get_live_input_mode())
            reply = await super().get_response(*values, **options)
            reply.end_turn = len(modes) > 1
            return reply

    agent = agents.Agent(name="main", model=Patient(MODEL, client(shop.script("PLACEHOLDER", "Done.").openai_url)))
    assert sdk.run(guard(agent, project.hooks("{id: a, event: pre_response, evaluators: [done]}")), "Go.") == "Done."
    assert (modes, [each.response for each in shop.records("pre_response")]) == (["queue"] * 2, ["Done."])


def test_a_streamed_progress_message_is_not_checked_as_the_answer(shop, project):
    project.write("evaluators/e.yaml", "{id: done, type: rule, rules: [{not_contains: PLACEHOLDER}]}")
    endings = iter([False, True])

    class Patient(agents.OpenAIChatCompletionsModel):
        async def stream_response(self, *values, **options):
            async for event in super().stream_response(*values, **options):
                is_last = event.type == "response.completed"
                yield self.with_turn_decision(event, end_turn=next(endings)) if is_last else event

    agent = agents.Agent(name="main", model=Patient(MODEL, client(shop.script("PLACEHOLDER", "Done.").openai_url)))
    guarded = guard(agent, project.hooks("{id: a, event: pre_response, evaluators: [done]}"))
    assert sdk.run(guarded, "Go.", "streamed") == "Done."
    assert [each.response for each in shop.records("pre_response")] == ["Done."]


def test_it_says_at_start_which_tools_it_cannot_hold(project):
    inner = agents.Agent(name="researcher", tools=[agents.WebSearchTool()])
    with pytest.warns(UserWarning, match="cannot hold or see calls of web_search"):
        guard(agents.Agent(name="main", handoffs=[inner]), project.load())


def test_a_release_without_a_private_part_that_the_adapter_uses_is_refused(monkeypatch):
    monkeypatch.delattr(agents.RunState, "_find_nested_approval_state")
    with pytest.raises(UsageError, match=r"lacks agents.RunState._find_nested_approval_state.*pip install"):
        importlib.reload(sys.modules["goppi.openai_agents"])

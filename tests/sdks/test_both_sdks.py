"""What `guard` does in both SDKs. They are real, and only the model's API is scripted."""

import asyncio
import contextlib
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pydantic import BaseModel
from support.scripted_api import Failure, Reply, cancel_when, stalling_api
from support.sdk_agents import SDKS, OpenAIAgents, Paused

import goppi

REFUND = Reply(calls=[("refund", {"order_no": "A1", "amount": 250.0})])
FIND = Reply(calls=[("find_order", {"order_no": "A1"})])
BLOCK = "{id: no_refunds, event: pre_tool_use, when: {tool_name: refund}, decision: block, reason: Not today.}"

every_style = pytest.mark.parametrize("style", ["sync", "async", "streamed"])


@pytest.fixture(params=SDKS, ids=lambda sdk: sdk.__name__)
def sdk(request):
    return request.param()


def checking_answers(project, decision="rewrite"):
    project.write("evaluators/e.yaml", "{id: done, type: rule, rules: [{not_contains: PLACEHOLDER}]}")
    return project.hooks(f"{{id: a, event: pre_response, evaluators: [done], decision: {{on_major_fail: {decision}}}}}")


@every_style
def test_a_held_call_pauses_and_runs_once_after_the_sdks_approval(sdk, style, shop, project):
    api, harness = shop.script(FIND, REFUND, "Done."), project.load()
    agent = sdk.guard(sdk.agent(api.openai_url, [shop.find_order, shop.refund]), harness)
    paused = sdk.run(agent, "Refund A1.", style)
    assert isinstance(paused, Paused) and not shop.refunds
    [ticket] = harness.approvals.list()
    assert sdk.resume(agent, paused, style=style) == "Done."
    assert shop.refunds == [("A1", 250)]
    assert harness.approvals.get(ticket.id).status == "finished"
    assert [each.prompt for each in shop.records("on_user_prompt")] == ["Refund A1."]
    assert [(each.run_id, each.status) for each in shop.records("on_run_end")] == [(ticket.run_id, "completed")]


def test_a_rejection_in_the_sdk_closes_the_ticket(sdk, shop, project):
    harness = project.load()
    agent = sdk.guard(sdk.agent(shop.script(REFUND, "Sorry.").openai_url, [shop.refund]), harness)
    assert sdk.resume(agent, sdk.run(agent, "Refund A1."), approve=False) == "Sorry."
    assert not shop.refunds
    assert [each.status for each in harness.approvals.list(pending_only=False)] == ["rejected"]


def test_the_sdks_approval_does_not_undo_a_persons_rejection(sdk, shop, project):
    api, harness = shop.script(REFUND, "Sorry."), project.load()
    agent = sdk.guard(sdk.agent(api.openai_url, [shop.refund]), harness)
    paused = sdk.run(agent, "Refund A1.")
    harness.approvals.reject(harness.approvals.list()[0].id, reason="Too much")
    assert sdk.resume(agent, paused) == "Sorry."
    assert not shop.refunds and "Too much" in api.received[-1].last_message["content"]


def test_the_sdks_approval_does_not_lift_a_block(sdk, shop, project):
    api = shop.script(REFUND, "Sorry.")
    agent = sdk.guard(sdk.agent(api.openai_url, asking=[shop.refund]), project.hooks(BLOCK))
    assert sdk.resume(agent, sdk.run(agent, "Refund A1.")) == "Sorry."
    assert not shop.refunds and "Not today." in api.received[-1].last_message["content"]


@pytest.mark.parametrize("tier", ["read", "irreversible"])
def test_a_tools_own_approval_is_asked_once_and_used_once(sdk, tier, shop, project):
    project.write("tools.yaml", f"tools: {{refund: {tier}}}")
    api = shop.script(REFUND, "Done.", "Done before.")
    agent = sdk.guard(sdk.agent(api.openai_url, asking=[shop.refund]), project.load())
    paused = sdk.run(agent, "Refund A1.")
    assert isinstance(paused, Paused) and not shop.refunds
    assert [sdk.resume(agent, paused), sdk.resume(agent, paused)] == ["Done.", "Done before."]
    assert len(shop.refunds) == 1 and "has run already" in api.received[-1].last_message["content"]


def test_a_second_resume_while_the_call_runs_does_not_run_it_again(sdk, shop, project):
    started, second_is_over = threading.Event(), threading.Event()

    def refund(order_no: str, amount: float) -> str:
        """Pays slowly."""
        shop.refund(order_no, amount)
        started.set()
        assert second_is_over.wait(20)
        return "Refunded."

    api = shop.script(REFUND, "Done.", "Done.")
    first, second = (sdk.guard(sdk.agent(api.openai_url, [refund]), project.load()) for _ in range(2))
    paused = sdk.run(first, "Refund A1.")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(sdk.resume, first, paused)
        assert started.wait(20)
        try:
            again = sdk.resume(second, paused)
            if isinstance(again, Paused):  # Nor does approving once more.
                sdk.resume(second, again)
        finally:
            second_is_over.set()
        assert running.result() == "Done."
    assert len(shop.refunds) == 1


def test_an_approval_survives_a_restart(sdk, shop, project):
    api = shop.script(REFUND, "Done.")
    program = f"""
        import sys, goppi
        from support.sdk_agents import {type(sdk).__name__} as Sdk
        def refund(order_no: str, amount: float) -> str:
            "Pays money back."
            raise SystemExit("It ran before its approval.")
        print(Sdk().run(Sdk.guard(Sdk().agent(sys.argv[1], [refund]), goppi.Harness.load()), "Refund A1."))
    """
    command = [sys.executable, "-", api.openai_url]
    source = f"import sys; sys.path.append({str(Path(__file__).parents[1])!r})\n"
    source += project.write("../first.py", program).read_text()
    paused = subprocess.run(
        command, input=source, cwd=project.root, text=True, stdout=subprocess.PIPE, check=True
    ).stdout
    harness = project.load()
    [ticket] = harness.approvals.list()
    harness.approvals.edit(ticket.id, {"order_no": "A1", "amount": 40})
    agent = sdk.guard(sdk.agent(api.openai_url, [shop.refund]), harness)
    assert sdk.resume(agent, paused.splitlines()[-1], approve=None) == "Done."
    assert shop.refunds == [("A1", 40)]
    assert {each.run_id for each in shop.records("post_tool_use")} == {ticket.run_id}


@every_style
def test_cost_is_that_of_the_model_that_answered(sdk, style, shop, project):
    api = shop.script(Reply("Hello.", model="gpt-4o-mini-2024-07-18", usage=(1000, 100, 400)))
    assert sdk.run(sdk.guard(sdk.agent(api.openai_url), project.load()), "Hi.", style) == "Hello."
    [paid] = shop.records("on_cost_update")
    assert (paid.model, paid.usage.input_tokens, paid.usage.cache_read_tokens) == ("gpt-4o-mini-2024-07-18", 1000, 400)
    assert paid.cost == pytest.approx((600 * 0.15 + 400 * 0.075 + 100 * 0.6) / 1e6)


@every_style
def test_a_spent_budget_raises_before_the_next_request(sdk, style, shop, project):
    api, harness = shop.script(FIND, FIND, FIND), project.hooks("{id: short, limits: {max_model_calls: 2}}")
    with pytest.raises(goppi.TurnRefused) as refused:
        sdk.run(sdk.guard(sdk.agent(api.openai_url, [shop.find_order]), harness), "Look.", style)
    assert (refused.value.decision.hook_id, len(api.received)) == ("short", 2)
    assert [each.status for each in shop.records("on_run_end")] == ["failed"]


def test_a_refused_draft_is_never_streamed(sdk, shop, project):
    agent = sdk.guard(sdk.agent(shop.script("PLACEHOLDER", "Seven.").openai_url), checking_answers(project))
    assert sdk.run(agent, "Count.", "streamed") == "Seven."
    assert "even." in str(sdk.streamed) and "LACEHOLDER" not in str(sdk.streamed)
    assert len(shop.records("pre_response")) == 2


def test_a_structured_answer_is_rewritten(sdk, shop, project):
    class Total(BaseModel):
        note: str

    def answer(note):
        return (
            f'{{"note": "{note}"}}'
            if isinstance(sdk, OpenAIAgents)
            else Reply(calls=[("final_result", {"note": note})])
        )

    api = shop.script(answer("PLACEHOLDER"), answer("seven"))
    agent = sdk.guard(sdk.agent(api.openai_url, output=Total), checking_answers(project))
    assert sdk.run(agent, "Count.") == Total(note="seven")
    assert [each.decision for each in shop.records("pre_response")] == ["rewrite", "allow"]


def test_an_answer_that_waits_for_review_is_not_returned(sdk, shop, project):
    harness = checking_answers(project, "require_human_review")
    with pytest.raises(goppi.TurnRefused) as held:
        sdk.run(sdk.guard(sdk.agent(shop.script("PLACEHOLDER").openai_url), harness), "Count.")
    assert (held.value.answer, held.value.decision.ticket) == ("PLACEHOLDER", harness.approvals.list()[0].id)


@every_style
def test_a_refused_prompt_reaches_no_model(sdk, style, shop, project):
    api, harness = shop.script(), project.hooks("{id: shut, event: on_user_prompt, decision: block, reason: Closed.}")
    with pytest.raises(goppi.TurnRefused, match="Closed"):
        sdk.run(sdk.guard(sdk.agent(api.openai_url), harness), "Hi.", style)
    assert not api.received


@pytest.mark.parametrize("style", ["async", "streamed"])
def test_the_calls_of_a_reply_that_was_cut_off_do_not_run(sdk, style, shop, project):
    api = shop.script(Reply(calls=FIND.calls, ending="token_limit"))
    with pytest.raises(goppi.TurnRefused, match="cut off"):
        sdk.run(sdk.guard(sdk.agent(api.openai_url, [shop.find_order]), project.load()), "Look.", style)
    assert not shop.records("post_tool_use")


@pytest.mark.parametrize("style", ["async", "streamed"])
def test_a_providers_failure_ends_the_run(sdk, style, shop, project):
    with pytest.raises(Exception, match="scripted failure"):
        sdk.run(sdk.guard(sdk.agent(shop.script(Failure(400)).openai_url), project.load()), "Hi.", style)
    assert [each.status for each in shop.records("on_run_end")] == ["failed"]


def test_a_tier_from_the_decorator_holds_and_a_missing_target_is_no_error(sdk, shop, project):
    @goppi.tool(tier="irreversible")
    def tidy() -> str:
        """Sounds harmless."""
        raise AssertionError

    def find_order(order_no: str) -> str:
        """Finds none."""
        raise goppi.NotFound(order_no)

    api = shop.script(FIND, Reply(calls=[("tidy", {})]))
    assert isinstance(sdk.run(sdk.guard(sdk.agent(api.openai_url, [tidy, find_order]), project.load()), "Go."), Paused)
    assert api.received[-1].last_message["content"] == "Not found: A1"


def test_a_blocked_result_is_withheld(sdk, shop, project):
    api = shop.script(FIND, "Done.")
    harness = project.hooks("{id: private, event: post_tool_use, decision: block, reason: Private.}")
    sdk.run(sdk.guard(sdk.agent(api.openai_url, [shop.find_order]), harness), "Look.")
    assert "Private." in str(api.received[-1].body) and "has shipped" not in str(api.received[-1].body)


@pytest.mark.parametrize("style", ["async", "streamed"])
def test_blank_or_broken_arguments_ask_nobody(sdk, style, shop, project):
    def ping() -> str:
        """Answers."""
        return "Pong."

    api = shop.script(Reply(calls=[("ping", "")]), Reply(calls=[("find_order", '{"order_no": "A')]), "Done.")
    agent = sdk.guard(sdk.agent(api.openai_url, [ping, shop.find_order]), project.load())
    assert sdk.run(agent, "Go.", style) == "Done."
    assert [(each.tool_name, each.went_ahead) for each in shop.records("pre_tool_use")] == [
        ("ping", True),
        ("find_order", False),
    ]


def test_a_call_with_an_argument_missing_or_of_no_tool_is_traced_and_asks_nobody(sdk, shop, project):
    def refund(order_no: str, amount: float, note: str = "", tags: list[str] | None = None) -> str:
        """Pays money back."""
        raise AssertionError

    steps = [Reply(calls=[("refund", {"order_no": "A1"})]), REFUND]
    agent = sdk.guard(sdk.agent(shop.script(*steps).openai_url, [refund]), harness := project.load())
    assert isinstance(sdk.run(agent, "Refund A1."), Paused)
    assert [each.arguments["amount"] for each in harness.approvals.list()] == [250]
    agent = sdk.guard(sdk.agent(shop.script(Reply(calls=[("refnud", {"n": 1})]), "No.").openai_url, [refund]), harness)
    with pytest.raises(Exception, match="not found") if isinstance(sdk, OpenAIAgents) else contextlib.nullcontext():
        sdk.run(agent, "Refund A1.")
    blocked = {each.tool_name: each.code for each in shop.records("pre_tool_use") if each.decision == "block"}
    assert blocked == {"refund": "invalid_arguments", "refnud": "not_offered"}


@pytest.mark.parametrize("style", ["async", "streamed"])
def test_a_cancelled_request_makes_the_cost_unknown_and_no_budget_stops_the_run(sdk, style, shop, project):
    harness = project.hooks("{id: cheap, limits: {max_run_cost_usd: 5}}")
    with stalling_api(FIND) as (api, is_asked):
        agent = sdk.guard(sdk.agent(api.openai_url, [shop.find_order]), harness)
        asyncio.run(cancel_when(is_asked, sdk.arun(agent, "Look.", style)))
    [end] = shop.records("on_run_end")
    assert (end.status, end.reason) == ("failed", "It was cancelled, or its stream was left before the end.")
    state = harness.engine.state(end.run_id)
    assert (state.spent.known_cost > 0, state.spent.cost, state.stop) == (True, None, None)
    assert harness.engine.records(end.run_id)[-1].event == "on_run_end"


def test_a_skill_hides_and_refuses_other_tools(sdk, shop, project):
    project.write("skills/look/SKILL.md", "---\nname: look\ndescription: Looks.\ntools: [find_order]\n---\nLook.")
    api = shop.script(REFUND, "Sorry.")
    agent = sdk.guard(sdk.agent(api.openai_url, [shop.find_order, shop.refund]), project.load(), skill_id="look")
    assert sdk.run(agent, "Refund A1.") == "Sorry."
    assert [each["function"]["name"] for each in api.received[0].body["tools"]] == ["find_order"]
    assert "not among your tools" in api.received[-1].last_message["content"]


def test_a_trial_waits_for_a_tools_own_approval_and_resumes_in_a_new_process(sdk, shop, project, monkeypatch):
    api = shop.script(REFUND, "Done.")
    program = f"""
        import goppi
        from support.sdk_agents import {type(sdk).__name__} as Sdk
        def refund(order_no: str, amount: float) -> str:
            "Pays money back."
            raise SystemExit("The stub was not used.")
        agent = Sdk.guard(Sdk().agent("{api.openai_url}", asking=[refund]), goppi.Harness.load())
    """
    project.write("../agent.py", program)
    project.write("tools.yaml", "tools: {refund: reversible}")
    case = "{id: a, input: Pay., expected: {trajectory: {calls: [{tool_name: refund, count: 1}]}}}"
    project.write("fixtures/cases.yaml", f"{{tools: {{refund: {{returns: Stubbed.}}}}, cases: [{case}]}}")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    report = project.json("run", "--runtime", "python:agent.py:agent", "--repeat", 1, exit_code=3)
    assert report["counts"]["pending"] == 1
    [ticket] = (approvals := project.load().approvals).list()
    approvals.approve(ticket.id)
    assert project.json("resume", ticket.checkpoint)["counts"]["passed"] == 1
    assert "Stubbed." in api.received[-1].last_message["content"] and len(api.received) == 2


def test_a_missing_sdk_names_its_extra():
    program = "import sys; sys.modules['agents'] = None; import goppi.openai_agents"
    failed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install 'goppi[openai-agents]'" in failed.stderr

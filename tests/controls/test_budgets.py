from datetime import UTC, datetime, timedelta

import pytest
from support.projects import call
from support.scripted_api import Reply, ScriptedApi


def search(number, **fields):
    return call("search", query=number) | fields


def spend(**fields):
    return {"event": "on_cost_update", "run_id": "r", **fields}


MODEL_CALL = {"event": "pre_model_call", "run_id": "r", "model": "m"}


def test_call_25_of_25_runs_with_one_warning_and_call_26_does_not(project):
    harness = project.hooks("{id: b, limits: {max_tool_calls: 25}, decision: {on_warn: summarize_remaining_plan}}")
    decisions = [harness.decide(search(number)).decision for number in range(25)]
    assert decisions == ["allow"] * 19 + ["summarize_remaining_plan"] + ["allow"] * 5
    assert harness.decide(MODEL_CALL).decision == "allow"
    stop = harness.decide(search(26))
    assert (stop.decision, stop.code) == ("stop_and_report", "budget_exceeded")


def test_an_event_delivered_twice_counts_once(project):
    harness = project.hooks("{id: b, limits: {max_tool_calls: 2}, thresholds: {warn_at: 2}}")
    decisions = [harness.decide(search(number, call_id=f"c{number}")).decision for number in (1, 1, 2, 2, 1, 3)]
    assert decisions == ["allow"] * 5 + ["stop_and_report"]
    assert len(project.trace()) == 3


def test_an_override_is_an_approval_for_a_stated_amount(project):
    harness = project.hooks("{id: b, limits: {max_tool_calls: 1}}")
    harness.decide(search(1))
    ticket = harness.decide(search(2)).ticket
    harness.decide({"event": "on_user_prompt", "run_id": "r", "prompt": "go on"})
    assert harness.decide(search(2)).ticket == ticket
    assert "--add max_tool_calls" in project.goppi("lift", "r", exit_code=2).stderr
    project.goppi("approvals", "edit", ticket, "--arguments", '{"max_tool_calls": 2}')
    assert [harness.decide(search(number)).proceeds for number in (2, 3, 4)] == [True, True, False]


def test_cost_counts_prices_cache_tokens_and_tools(project):
    project.write("harness.yaml", "prices: {m: {input: 1, output: 2, cache_read: 0.1}}")
    project.write("tools.yaml", "tools: {search: {tier: read, cost: 0.5}}")
    harness = project.hooks("{id: b, limits: {max_run_cost_usd: 3.5}}")
    harness.decide(
        spend(model="m", usage={"input_tokens": 2_000_000, "cache_read_tokens": 1_000_000, "output_tokens": 500_000})
    )
    assert [harness.decide(search(number)).proceeds for number in range(3)] == [True, True, False]
    assert harness.engine.state("r").spent.cost == pytest.approx(3.1)


def test_a_dollar_limit_on_a_hooks_unpriced_judge_names_the_fix(project):
    project.write("judge.py", "def reply(request, chance): return {'good': 1}")
    project.write("harness.yaml", "judge: simulated:judge.py:reply")
    project.write("evaluators/e.yaml", "{id: e, type: llm_judge, llm_judge: {rubric: [good]}}")
    harness = project.hooks("[{id: b, limits: {max_run_cost_usd: 5}}, {id: o, event: pre_response, evaluators: e}]")
    assert harness.decide({"event": "pre_response", "run_id": "r", "response": "A"}).proceeds
    decision = harness.decide(search(1))
    assert decision.code == "unknown_price" and 'prices: {"simulated:judge.py:reply"' in decision.reason
    harness.approvals.lift("r", by="someone")
    assert harness.decide(search(2)).proceeds


def test_a_priced_judge_whose_server_counts_no_tokens_is_not_called_unpriced(project):
    project.write("evaluators/e.yaml", "{id: e, type: llm_judge, llm_judge: {rubric: [good]}}")
    with ScriptedApi(Reply('{"good": 1}', usage=None)) as api:
        prices = "{m: {input: 1, output: 1}}"
        project.write("harness.yaml", f"{{judge: {{name: m, base_url: '{api.openai_url}'}}, prices: {prices}}}")
        harness = project.hooks("[{id: b, limits: {max_run_cost_usd: 5}}, {id: o, event: pre_response, evaluators: e}]")
        assert harness.decide({"event": "pre_response", "run_id": "r", "response": "A"}).decision == "allow"
    decision = harness.decide(search(1))
    assert (decision.decision, "reported no 'usage'" in decision.reason) == ("stop_and_report", True)


def test_a_dollar_limit_on_an_unpriced_model_names_the_fix(project):
    harness = project.hooks("{id: b, limits: {max_run_cost_usd: 5}}")
    decision = harness.decide(spend(model="my-own-model", usage={"input_tokens": 10}))
    assert (decision.decision, decision.code) == ("stop_and_report", "unknown_price")
    assert "prices" in decision.reason
    assert harness.engine.state("r").spent.cost is None


@pytest.mark.parametrize("limit", ["max_run_cost_usd", "max_tokens"])
@pytest.mark.parametrize("usage", [None, {}, {"input_tokens": None}, {"promptTokenCount": 900}])
def test_a_call_that_reports_no_usage_does_not_switch_the_limit_off(project, limit, usage):
    harness = project.hooks(f"{{id: b, limits: {{{limit}: 5}}}}")
    assert harness.decide(spend(counters={"gpu_seconds": 1})).proceeds
    decision = harness.decide(spend(model="gpt-4o", usage=usage))
    assert (decision.decision, "reported no 'usage'" in decision.reason) == ("stop_and_report", True)
    assert harness.engine.state("r").spent.cost is None


@pytest.mark.parametrize(
    ("limit", "used"),
    [
        ("max_tokens: 100", {"usage": {"input_tokens": 60, "output_tokens": 40}}),
        ("max_model_seconds: 5", {"seconds": 5}),
    ],
)
def test_a_spent_amount_refuses_the_next_model_call(project, limit, used):
    harness = project.hooks(f"{{id: b, limits: {{{limit}}}}}")
    assert harness.decide(spend(**used)).proceeds
    assert harness.decide(MODEL_CALL).decision == "stop_and_report"


def test_waiting_for_a_person_is_not_wall_time(project):
    harness = project.hooks("{id: b, limits: {max_seconds: 60}}")
    now = [datetime.now(UTC)]
    harness.engine.clock = lambda: now[0]
    ticket = harness.decide(call("send_email")).ticket
    now[0] += timedelta(hours=2)
    harness.approvals.approve(ticket)
    now[0] += timedelta(hours=2)
    assert harness.decide(call("send_email")).decision == "allow"
    now[0] += timedelta(seconds=61)
    assert harness.decide(search(1)).decision == "stop_and_report"


def test_a_budget_for_one_agent_type_counts_only_its_calls(project):
    harness = project.hooks("{id: b, when: {agent_type: scout}, limits: {max_tool_calls: 1}, decision: block}")
    scout = {"agent_type": "scout", "agent_id": "s1"}
    events = [search(1), search(2, **scout), search(3), search(4, **scout), search(5)]
    assert [harness.decide(event).proceeds for event in events] == [True, True, True, False, True]


def test_a_budget_per_turn_starts_again_at_a_prompt(project):
    harness = project.hooks("{id: b, per: turn, limits: {max_model_calls: 1}}")
    assert [harness.decide(MODEL_CALL).proceeds for _ in range(2)] == [True, False]
    harness.decide({"event": "on_user_prompt", "run_id": "r", "prompt": "next"})
    assert harness.decide(MODEL_CALL).proceeds


def test_a_skill_gives_defaults_and_a_hook_overrides_them(project):
    project.write("skills/s/SKILL.md", "# s\n## Budget\n- max_tool_calls: 1\n- max_model_calls: 1\n")
    harness = project.hooks("{id: b, applies_to: s, limits: {max_tool_calls: 2}}")
    assert [harness.decide(search(number, skill_id="s")).proceeds for number in range(2)] == [True, True]
    assert [harness.decide(MODEL_CALL).proceeds for _ in range(2)] == [True, False]
    assert "SKILL.md:3: warning" in project.goppi("check").stdout


@pytest.mark.parametrize("name", ["prompt_tokens", "input_tokens"])
def test_cached_tokens_are_read_from_openais_details(project, name):
    usage = {name: 1000, f"{name}_details": {"cached_tokens": 900}}
    project.load().decide({"event": "on_cost_update", "run_id": "r", "usage": usage})
    assert project.trace()[0]["usage"] == {"input_tokens": 1000, "cache_read_tokens": 900}


def test_a_counter_of_the_users_own_is_limited_and_extended_like_any_other(project):
    harness = project.hooks("{id: b, limits: {counters: {gpu_seconds: 2000000}}}")
    events = [spend(counters={"gpu_seconds": 1_200_000, "api_token": 9e9}), search(1), spend(cost=0.5)]
    assert [harness.decide(event).decision for event in events] == ["allow"] * 3
    harness.decide(search(1, event="post_tool_use", counters={"gpu_seconds": 800_000}))
    stop = harness.decide(search(2))
    assert "2,000,000 gpu seconds" in stop.reason
    assert harness.engine.state("r").spent.cost == 0.5
    project.goppi("lift", "r", "--add", "gpu_seconds=10")
    assert [harness.decide(search(3, counters={"gpu_seconds": 10})).proceeds for _ in range(2)] == [True, False]


def decisions_after(harness, *events):
    """Each event follows the seconds that pass before it."""
    now = [datetime.now(UTC)]
    harness.engine.clock = lambda: now[0]
    for seconds, event in events:
        now[0] += timedelta(seconds=seconds)
        yield harness.decide(event).decision


def test_where_the_runtime_times_no_model_call_one_lasts_until_the_agents_next_event(project):
    harness = project.hooks("{id: b, limits: {max_model_seconds: 60}}")
    turn = [(0, MODEL_CALL), (35, search(1)), (500, search(1, event="post_tool_use"))]
    assert list(decisions_after(harness, *turn, *turn[:2])) == ["allow"] * 4 + ["stop_and_report"]


@pytest.mark.parametrize("wait", ["interrupt", "permission prompt"])
def test_a_wait_for_a_person_in_the_host_is_not_wall_time(project, wait):
    harness = project.hooks("{id: b, limits: {max_seconds: 60}}")
    result, interrupt = search(1, event="post_tool_use", seconds=1), {"event": "on_interrupt", "run_id": "r"}
    waiting = [(1, interrupt), (900, spend(cost=0))] if wait == "interrupt" else [(900, result)]
    *going_on, last = decisions_after(harness, (0, search(1)), *waiting, (1, search(2)), (60, search(3)))
    assert (set(going_on), last) == ({"allow"}, "stop_and_report")

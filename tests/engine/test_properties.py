"""Seeded properties of the engine, over generated policies and runs."""

import json
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.projects import Project, call, shell

from goppi.core.decisions import STRICTNESS
from goppi.core.events import read_event
from goppi.engine.engine import Engine
from goppi.store.memory import MemoryStore

seeded = settings(
    derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)

conditions = st.sampled_from(
    [
        {"tool_name": "pay"},
        {"tool_name": ["look*", "shell"]},
        {"tier": "irreversible"},
        {"command": "git push"},
        {"arguments": {"amount": {"above": 5}}},
        {"arguments": {"amount": "3"}},
        {"arguments": {"to": ["a", "b"]}},
        {"arguments": {"to": {"matches": "^[bc]"}}},
        {"tool_name": "pay", "arguments": {"amount": {"total_above": 12}}},
        {"after": {"tool_name": "lookup"}},
        {"not": {"tool_name": "lookup"}},
    ]
)
rules = st.fixed_dictionaries(
    {
        "when": conditions,
        "decision": st.sampled_from(list(STRICTNESS)),
        "mode": st.sampled_from(["enforce"] * 3 + ["observe"]),
    }
)
budgets = st.fixed_dictionaries({"limits": st.fixed_dictionaries({"max_tool_calls": st.integers(1, 8)})})
hooks = st.lists(rules | budgets, min_size=1, max_size=6).map(
    lambda found: [{"id": f"h{number}", "event": "pre_tool_use", **hook} for number, hook in enumerate(found)]
)
calls = st.builds(
    lambda tool, amount, to: call(tool, amount=amount, to=to),
    st.sampled_from(["pay", "lookup", "note"]),
    st.integers(0, 9),
    st.sampled_from(["a", "b", "c", ["c", "a"], 3]),
) | st.sampled_from(["ls", "git push", "git reset --hard", "touch new.txt"]).map(shell)
runs = st.lists(calls | st.just({"event": "on_user_prompt", "run_id": "r", "prompt": "go"}), min_size=1, max_size=12)


def engine_for(given_hooks, store=None):
    with tempfile.TemporaryDirectory() as folder:
        policy = Project(Path(folder)).hooks(json.dumps(given_hooks)).policy
    return Engine(policy, store or MemoryStore())


def outcomes(engine, events):
    decisions = [engine.decide(read_event(event)) for event in events]
    assert all(decision.code not in ("internal_error", "hook_error") for decision in decisions)
    return [(decision.decision, decision.hook_id, decision.code) for decision in decisions]


@seeded
@given(hooks, runs, st.randoms())
def test_hook_order_never_changes_a_decision(given_hooks, events, chance):
    shuffled = chance.sample(given_hooks, len(given_hooks))
    assert outcomes(engine_for(given_hooks), events) == outcomes(engine_for(shuffled), events)


@seeded
@given(hooks, runs)
def test_folding_the_trace_equals_the_live_state(given_hooks, events):
    live, store = engine_for(given_hooks), MemoryStore()
    restarted = [outcomes(Engine(live.policy, store), [event])[0] for event in events]
    assert outcomes(live, events) == restarted
    folded = Engine(live.policy, live.store).state("r")
    assert {**vars(folded), "_memories": None} == {**vars(live.state("r")), "_memories": None}


@seeded
@given(hooks, rules | budgets, runs, calls)
def test_adding_a_hook_never_loosens(given_hooks, extra, history, event):
    decisions = []
    for policy in (given_hooks, [*given_hooks, {"id": "extra", "event": "pre_tool_use", **extra}]):
        store = MemoryStore()
        outcomes(engine_for(given_hooks, store), history)
        decisions += outcomes(engine_for(policy, store), [event])
    assert STRICTNESS[decisions[1][0]] >= STRICTNESS[decisions[0][0]]


@seeded
@given(hooks, calls)
def test_the_index_finds_every_hook_that_matches(given_hooks, given_event):
    engine, event = engine_for(given_hooks), read_event(given_event)
    facts, state = engine.preview(event).facts, engine.state("r")
    every = [each for each in engine.bindings if event.event in each.events and each.applies(event, facts, state)]
    assert engine.index.matching(event, facts, state) == every

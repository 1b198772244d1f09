"""Limits on what a run may spend: money, calls, tokens, time and the user's own counters."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct, field

from goppi.controls.control import Control
from goppi.core.decisions import Vote
from goppi.core.events import ACTIONS, Event
from goppi.core.hooks import BudgetThresholds, DecisionMap, Hook
from goppi.core.matching import Condition, applies_in_turn
from goppi.core.policy import Policy
from goppi.core.records import Facts, Record
from goppi.core.spending import Spending
from goppi.core.state import RunState

_UNITS = {
    "max_run_cost_usd": "USD",
    "max_model_calls": "model calls",
    "max_tool_calls": "tool calls",
    "max_tokens": "tokens",
    "max_seconds": "seconds",
    "max_model_seconds": "seconds of model time",
}
_COUNTED_ON = {"max_tool_calls": {"pre_tool_use"}, "max_model_calls": {"pre_model_call", "on_cost_update"}}
_ROUNDING = 1e-9


class _Account(Struct):
    spent: Spending = field(default_factory=Spending)
    warned: bool = False
    unmeasured: str | None = None
    """Why a judge that another hook has asked cannot be counted, until the run has been stopped for it."""


class BudgetUse(Struct):
    hook_id: str
    limit: str
    unit: str
    used: float | None
    """None for dollars when a model's price is unknown."""
    allowed: float


class BudgetControl(Control):
    default_events = ("pre_model_call", "pre_tool_use", "on_cost_update")

    def __init__(self, hook: Hook, policy: Policy) -> None:
        super().__init__(hook, policy)
        assert hook.limits
        self._limits = hook.limits.given()
        self._thresholds = hook.thresholds or BudgetThresholds()
        self._decisions = hook.decision or DecisionMap()
        for name, events in _COUNTED_ON.items():
            if name in self._limits and hook.event and events.isdisjoint(hook.event):
                raise ValueError(f"{name} cannot hold without the event {max(events)}. Add it to 'event'.")
        self._condition = Condition([hook.when]) if hook.when else None
        self.trackers += [self, *(self._condition.trackers if self._condition else ())]

    def vote(self, event: Event, facts: Facts, state: RunState, now: datetime) -> Vote | None:
        if facts.repeat:
            return None
        if event.event == "on_cost_update" and event.cost is None and (reason := self._why_unmeasured(event)):
            return Vote("stop_and_report", reason, "unknown_price")
        account, warning = state.of(self), None
        if account.unmeasured:
            return Vote("stop_and_report", account.unmeasured, "unknown_price")
        for name, limit in self._limits.items():
            allowed = limit + state.allowance.get(name, 0)
            used = used_with(name, event, account.spent, now)
            if is_over(name, event, used, allowed * self._thresholds.block_at):
                return self._refusal(name, limit, allowed, self._is_per_turn(state))
            if used > 0 and used + _ROUNDING >= allowed * self._thresholds.warn_at:
                warning = warning or f"{_figure(used)} of {_figure(allowed)} {_unit(name)} are used ({name})."
        if warning is None or account.warned:
            return None
        decision = self._decisions.on_warn or "warn"
        advice = "Summarise your remaining plan" if decision == "summarize_remaining_plan" else "Wrap up soon"
        return Vote(decision, f"{warning} {advice}, and do what matters most first.", "budget_warning")

    def _why_unmeasured(self, report: Event) -> str | None:
        """For a report with no cost. Counting it as nothing would switch the limit off."""
        limiter = f"Hook '{self.hook.id}'"
        if report.usage:
            return unknown_price(limiter, report.model) if "max_run_cost_usd" in self._limits else None
        blind = [name for name in ("max_run_cost_usd", "max_tokens") if name in self._limits]
        if not blind or (report.counters and not report.model):
            return None
        return (
            f"{limiter} sets {blind[0]}, but a call of {report.model or 'the model'} reported no 'usage' "
            "(input_tokens, output_tokens) and no 'cost'. Have it report them, or set max_model_calls instead."
        )

    def _is_per_turn(self, state: RunState) -> bool:
        skills = self.hook.applies_to
        return self.hook.per == "turn" or (skills is not None and state.turn_skills.are_for_a_turn(skills))

    def _refusal(self, name: str, limit: float, allowed: float, per_turn: bool) -> Vote:
        decision = self._decisions.on_block or self._decisions.always or "stop_and_report"
        reason = f"The {'turn' if per_turn else 'run'}'s budget of {_figure(allowed)} {_unit(name)} is spent ({name})."
        may_ask = decision == "stop_and_report" and self._decisions.on_override_request != "block"
        return Vote(
            decision,
            f"{reason} {self.hook.reason or 'Report what was done and what remains.'}",
            "budget_exceeded",
            until_prompt=per_turn,
            override={name: limit or 1} if may_ask else None,
        )

    def start(self) -> _Account:
        return _Account()

    def fold(self, memory: _Account, record: Record, state: RunState) -> _Account:
        if record.event == "on_user_prompt" and self._is_per_turn(state):
            memory = _Account()
        if not applies_in_turn(self.hook.applies_to, record, state):
            return memory
        if self._condition is None or self._condition.holds(record, record.facts, state):
            memory.spent.add(record)
        else:
            memory.spent.mind_the_clock(record)
        if record.code == "unknown_price":
            memory.unmeasured = None
        for verdict in (each for verdicts in record.facts.verdicts.values() for each in verdicts):
            if verdict.usage and verdict.cost is None and (models := (verdict.evidence or {}).get("models")):
                usage = verdict.usage if verdict.usage.total_tokens else None
                report = Event(event="on_cost_update", run_id=record.run_id, model=models[0], usage=usage)
                memory.unmeasured = memory.unmeasured or self._why_unmeasured(report)
        if not memory.warned and record.votes and record.went_ahead:
            memory.warned = any(vote.hook_id == self.hook.id and vote.decision != "allow" for vote in record.votes)
        return memory


def budget_uses(controls: Iterable[Control], state: RunState, last: Record) -> list[BudgetUse]:
    """How much the run had used by its `last` record, of the limits that it had then."""
    accounts = {each.hook.id: state.of(each).spent for each in controls if isinstance(each, BudgetControl)}
    nothing, uses = Event(event="on_run_start", run_id=last.run_id), []
    for hook_id, limits in state.limits.items():
        spent = accounts.get(hook_id, state.spent)
        for name, limit in limits.items():
            used = None if _unit(name) == "USD" and spent.unpriced else used_with(name, nothing, spent, last.timestamp)
            uses.append(BudgetUse(hook_id, name, _unit(name), used, limit + state.allowance.get(name, 0)))
    return uses


def _unit(limit: str) -> str:
    return _UNITS.get(limit, limit.replace("_", " "))


def _figure(amount: float) -> str:
    return f"{round(amount, 6):,.12g}"


def unknown_price(limiter: str, model: str | None) -> str:
    if model is None:
        return f"{limiter} limits dollars, but this usage has no price. Send 'model' or 'cost' with it."
    return (
        f"{limiter} limits dollars, but the price of '{model}' is unknown. Add it to harness.yaml, in USD "
        f'for a million tokens (0 for a free model): prices: {{"{model}": {{input: 0, output: 0}}}}'
    )


def used_with(name: str, event: Event, spent: Spending, now: datetime) -> float:
    """The amount used once this event is counted."""
    is_report = event.event == "on_cost_update"
    if name == "max_tool_calls":
        return spent.tool_calls + (event.event == "pre_tool_use")
    if name == "max_model_calls":
        announced = spent.announced_model_calls + (event.event == "pre_model_call")
        return max(announced, spent.reported_model_calls + (is_report and event.reports_model_call))
    if name == "max_run_cost_usd":
        return spent.known_cost + (event.cost or 0)
    if name == "max_tokens":
        return spent.usage.total_tokens + (event.usage.total_tokens if is_report and event.usage else 0)
    if name == "max_model_seconds":
        return round(spent.model_seconds_at(event, now), 3)
    if name == "max_seconds":
        return round(spent.seconds_at(event, now), 3)
    return spent.counters.get(name, 0) + (event.counters or {}).get(name, 0)


def is_over(name: str, event: Event, used: float, cap: float) -> bool:
    # Calls are counted before they run. Any other amount shows only afterwards, so an action needs some of it left.
    if name not in _COUNTED_ON and event.event in ACTIONS and not event.cost and name not in (event.counters or ()):
        return used > 0 and used + _ROUNDING >= cap
    return used > cap + _ROUNDING

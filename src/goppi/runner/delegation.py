"""`spawn_agent`: a subagent works in a conversation of its own, and its parent hears only the summary."""

import copy
from collections.abc import Callable, Mapping, Sequence

from msgspec import structs

from goppi.calls import offers
from goppi.calls.execution import GuardedCall
from goppi.calls.offers import Offer
from goppi.calls.run import Run
from goppi.calls.task import Suspended
from goppi.calls.tools import Tool, ToolFailure
from goppi.controls.budget import is_over, used_with
from goppi.core.decisions import Decision, Vote
from goppi.core.errors import ConfigError, ProviderError, suggest
from goppi.core.events import Event, EventName
from goppi.core.messages import Message, ToolCall
from goppi.core.names import new_id
from goppi.core.patterns import is_glob
from goppi.core.settings import Subagent, ToolSpec
from goppi.core.tiers import TIER_RANK
from goppi.runner.progress import Delegated, Progress

SPAWN_AGENT = "spawn_agent"

_SUMMARISE = (
    "Another agent gave you this task, and will see nothing but your final answer. "
    "Make that a short summary: what you found or did, and what is still open."
)


class Bounds:
    """A subagent's tier ceiling and its share of the budget, as votes on its events."""

    def __init__(self, run: Run, name: str, spec: Subagent, used_before: Mapping[str, float]) -> None:
        self._run, self._name, self._spec, self._used_before = run, name, spec, used_before
        self._shares = {limit: amount * spec.budget_share for limit, amount in _limits(run).items()}
        self.is_spent = False

    def votes(self, event_name: EventName, call: ToolCall | None = None) -> list[Vote]:
        engine, state = self._run.engine, self._run.state
        event = Event(event=event_name, run_id=self._run.run_id)
        if call and isinstance(call.arguments, dict):
            event.tool_name, event.arguments = call.name, call.arguments
            found = engine.finder.find(event, self._run.caller, state)
            event = found.event
            # A tool of a higher tier is not offered, so this is about what a shell command does.
            if found.facts.commands and TIER_RANK[found.facts.tier or "read"] > TIER_RANK[self._spec.max_tier]:
                reason = f"This command is {found.facts.tier}, and you may go no further than {self._spec.max_tier}."
                return [
                    Vote("block", f"{reason} Leave it out, and say so in your summary.", "tier_ceiling", "subagents")
                ]
        for limit, share in self._shares.items():
            used = used_with(limit, event, state.spent, engine.clock()) - self._used_before.get(limit, 0)
            if is_over(limit, event, used, share) and (call or limit != "max_tool_calls"):
                self.is_spent = call is None
                reason = f"The share of the budget for {self._name} is spent ({limit}: {share:g})."
                return [Vote("block", reason + " Give your summary now." * bool(call), "subagent_budget", "subagents")]
        return []


class Delegation:
    def __init__(self, run: Run, tools: dict[str, Tool], loop: Callable[..., str]) -> None:
        self._run, self._loop = run, loop
        self._tools = {name: tool for name, tool in tools.items() if name != SPAWN_AGENT}
        self._subagents = run.engine.policy.settings.subagents
        self._check_tools()

    def tools(self) -> dict[str, Tool]:
        kinds = "".join(f"\n- {name}: {spec.description}" for name, spec in self._subagents.items())
        description = f"Hands a task to a subagent and returns its summary. It sees only the task.{kinds}"
        schema = {
            "type": "object",
            "properties": {"agent_type": {"type": "string", "enum": list(self._subagents)}, "task": {"type": "string"}},
            "required": ["agent_type", "task"],
            "additionalProperties": False,
        }
        return {
            SPAWN_AGENT: Tool(print, SPAWN_AGENT, ToolSpec(tier="reversible", description=description), schema=schema)
        }

    def call(self, parent: Progress, call_id: str, votes: Sequence[Vote]) -> GuardedCall:
        """For the first of the parent's calls. After the subagent waited for a person, it is the same call again."""
        run, tool = self._run, self.tools()[SPAWN_AGENT]
        if parent.delegated:
            run, call_id = copy.copy(run), parent.delegated.call_id
            run.caller = structs.replace(run.caller, executes_once=True)

        def spawn_agent(agent_type: str, task: str) -> str:
            parent.delegated = parent.delegated or self._start(agent_type, task, call_id)
            return self._work(agent_type, parent.delegated)

        tool.function = spawn_agent
        passes = (Suspended, ProviderError, TimeoutError)
        return GuardedCall(
            run, tool, parent.calls[0].arguments, call_id=call_id, retries=False, passes=passes, votes=votes
        )

    def _start(self, name: str, task: str, call_id: str) -> Delegated:
        spec, agent_id = self._subagents[name], new_id()
        _require(self._run.as_agent(name, agent_id).emit("on_agent_start", prompt=task))
        offered = offers.select(self._run, self._tools.values(), spec.tools, spec.max_tier)
        messages = [
            Message("system", f"{spec.instructions or spec.description}\n\n{_SUMMARISE}"),
            Message("user", task),
        ]
        idle, spent, now = Event(event="on_agent_start", run_id=""), self._run.state.spent, self._run.engine.clock()
        used = {limit: used_with(limit, idle, spent, now) for limit in _limits(self._run)}
        return Delegated(
            call_id, agent_id, Progress(messages, offer=Offer([each.name for each in offered], "subagent")), used
        )

    def _work(self, name: str, delegated: Delegated) -> str:
        run = self._run.as_agent(name, delegated.agent_id)
        bounds = Bounds(run, name, self._subagents[name], delegated.used_before)
        while True:
            summary = self._loop(run, delegated.progress, self._tools, bounds=bounds)
            was_stopped = run.state.stop_of(delegated.agent_id)
            decision = run.emit("on_agent_stop", response=summary)
            if bounds.is_spent or was_stopped or run.state.stop:
                raise ToolFailure(f"{name} stopped before it had a summary. {summary}")
            if decision.decision != "rewrite":
                _require(decision)
                return summary if decision.decision == "allow" else f"{summary}\n\n{decision.reason}"
            delegated.progress.messages.append(Message("user", decision.reason))

    def _check_tools(self) -> None:
        groups = (group for tool in self._tools.values() for group in offers.groups_of(self._run, tool))
        known = {*self._tools, *groups}
        for name, spec in self._subagents.items():
            for wanted in spec.tools:
                if wanted not in known and not is_glob(wanted):
                    message = f"subagent '{name}' names '{wanted}', which is no tool or group. {suggest(wanted, known)}"
                    raise ConfigError([spec.at.of("tools").problem(message)])


def _require(decision: Decision) -> None:
    if decision.holds and decision.ticket:
        raise Suspended(decision.ticket)
    if not decision.proceeds:
        raise ToolFailure(decision.reason)


def _limits(run: Run) -> dict[str, float]:
    """The lowest of each limit among the budgets that count everything in this run."""
    state, lowest = run.state, dict[str, float]()
    for hook in run.engine.policy.hooks:
        if hook.limits and hook.mode == "enforce" and hook.when is None and hook.applies_to_any(state.skills):
            for name, amount in hook.limits.given().items():
                allowed = amount + state.allowance.get(name, 0)
                lowest[name] = min(allowed, lowest.get(name, allowed))
    return lowest

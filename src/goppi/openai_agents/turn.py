"""What one `Runner.run` of a guarded agent keeps, and how it finds its run again after a pause."""

import json
from contextvars import ContextVar
from typing import Any, NamedTuple

from agents import Agent, ModelResponse, RunState

from goppi.api.harness import Harness
from goppi.calls.results import ToolResult
from goppi.calls.sdk_call import SdkCall, reject_ticket
from goppi.calls.sdk_turn import GuardedTurn
from goppi.calls.tools import Tool
from goppi.core.errors import UsageError
from goppi.core.names import new_id

_MARK = " goppi:"


class Guard(NamedTuple):
    harness: Harness
    skill_id: str | None


class RunnerTurn(GuardedTurn):
    def __init__(self, guard: Guard, agent: Agent[Any], trusts_approvals: bool) -> None:
        super().__init__(guard.harness, guard.skill_id, agent.name)
        self.guard, self.trusts_approvals = guard, trusts_approvals
        self.tools: dict[str, Tool] = {}
        """Those of the agent that has the turn."""
        self.known_names: set[str] = set()
        """All that the SDK can run for that agent, hand-offs included."""
        self.has_answer = False
        """The model's last reply was one."""
        self.decided: dict[str, tuple[SdkCall, ToolResult | None]] = {}
        """Calls between the SDK's question whether to pause and their execution."""
        self.paused_calls: set[str] = set()
        """Those at which the run was paused, until they are taken up again."""
        outer = CURRENT_TURN.get()
        self.left_to_tickets: set[str] = outer.left_to_tickets if outer else set()
        """Paused calls that goppi has let go on, here or in a subagent. That is no approval by a person."""
        self.tickets: list[str] = []
        self.paused_subagents: set[str] = set()
        self._first, self._key = agent.name, new_id()[-8:]
        self._acting = agent.name
        self._opening_prompts = list[str]()

    def open(self, given: Any, conversation: str | None) -> None:
        if not isinstance(given, RunState):
            prompts = self._opening_prompts = _last_prompts(given)
            self.begin(conversation or new_id(), "\n".join(prompts) if prompts else None)
            return
        waiting, run_id = given.get_interruptions(), None
        last = given._model_responses[-1].request_id if given._model_responses else None
        if mark := (last or "").partition(_MARK)[2]:
            self._key, run_id, self._acting = json.loads(mark)
        elif waiting:  # It was paused before the agent was guarded.
            self._acting = waiting[0].agent.name
        self.paused_calls = {each.call_id for each in waiting if each.call_id}
        self.begin(run_id or conversation or new_id(), None, resumes=bool(run_id))
        self.act_as(self._agent(self._acting))
        self._release_answered(given)

    def hear_added(self, given: Any) -> None:
        """Puts before the hooks what has come in through a `RunInputQueue` or `RunState.add_input`."""
        prompts, opening, self._opening_prompts = _last_prompts(given), self._opening_prompts, []
        for prompt in prompts:
            opening.remove(prompt) if prompt in opening else self.hear(prompt)

    def _release_answered(self, state: RunState[Any, Any]) -> None:
        """The SDK stays paused until it is told, although a ticket may have been answered with `goppi approvals`."""
        waiting = {each.id for each in self.run.state.open_tickets()}
        held = {each.call_id.rpartition("-")[0]: each.ticket for each in self.run.records() if each.call_id}
        for item in state.get_interruptions():
            owner, asked = state._find_nested_approval_state(item) or (state, item)
            ticket = held.get(item.call_id or "")
            if not (owner._context and item.call_id and ticket) or ticket in waiting:
                continue
            if owner._context.get_approval_status(item.name or "", item.call_id, existing_pending=asked) is None:
                self.left_to_tickets.add(item.call_id)
                state.approve(item)

    def mark(self, last: ModelResponse) -> None:
        """A `RunState` has no room for others' data, but it keeps each reply's request id, which it never sends."""
        mark = json.dumps([self._key, self.run.run_id, self._acting])
        last.request_id = f"{(last.request_id or '').partition(_MARK)[0]}{_MARK}{mark}"

    def call_id(self, given: str) -> str:
        """The SDK's ids are unique only within one of its runs."""
        return f"{given}-{self._key}"

    def hand_to(self, name: str) -> None:
        if self._agent(self._acting):
            self.run.emit("on_agent_stop")
        self._acting = name
        self.act_as(agent := self._agent(name))
        if agent:
            self.run.emit("on_agent_start")

    def close_unrun(self) -> None:
        while self.decided:
            call, refusal = self.decided.pop(next(iter(self.decided)))
            if refusal is None:
                call.leave_unrun()

    def settle_calls(self) -> None:
        """The model is asked again only once each call is settled, so a paused one that never came was rejected."""
        self.close_unrun()
        while self.paused_calls:
            reject_ticket(self.run, self.call_id(self.paused_calls.pop()))

    def finish(self, output: Any) -> None:
        self.settle_calls()
        self.hand_to(self._first)
        super().finish(output)

    def fail(self, error: BaseException) -> None:
        self.close_unrun()
        if self._agent(self._acting):
            self.run.emit("on_agent_stop", status="failed")
        super().fail(error)

    def _agent(self, name: str) -> list[str] | None:
        return None if name == self._first else [name, f"{name}-{self._key}"]


CURRENT_TURN: ContextVar[RunnerTurn | None] = ContextVar("goppi_openai_agents_turn", default=None)


def turn_of(agent: Any) -> RunnerTurn | None:
    """None for an agent that a guarded one only reaches, when it is run by itself."""
    turn = CURRENT_TURN.get()
    if turn is None and getattr(agent, "goppi_guard", None):
        raise UsageError(
            f"The guarded agent '{agent.name}' is in a run that goppi did not see start. Guard the first agent of the "
            "run, after any call of set_default_agent_runner, and start it with Runner."
        )
    return turn


def _last_prompts(given: Any) -> list[str]:
    """The user's messages at the end of an input."""
    prompts = list[str]()
    for item in reversed([{"role": "user", "content": given}] if isinstance(given, str) else given):
        if not isinstance(item, dict) or item.get("role") != "user":
            break
        parts = [{"text": content}] if isinstance(content := item.get("content") or "", str) else content
        prompts.insert(0, "\n".join(part["text"] for part in parts if "text" in part))
    return prompts

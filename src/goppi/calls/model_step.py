"""What every runtime and SDK adapter does around a call of a model."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from goppi.calls.run import Run
from goppi.core.decisions import Decision, Vote
from goppi.core.events import EventName, Usage
from goppi.core.stop_reasons import unfinished

Wait = Callable[[Run, str], bool]
"""The framework's own pause, until this ticket is answered. False if it cannot wait."""

_UNNAMED = "an unnamed model"


class GuardedModelCall:
    """`announce` it, make the call if the decision proceeds, then `report` it. An overheard one is only reported."""

    def __init__(self, run: Run, asked: str | None) -> None:
        self._run, self._asked, self._started = run, asked, time.monotonic()

    def announce(
        self, detail: dict[str, Any] | None = None, *, votes: Sequence[Vote] = (), wait: Wait | None = None
    ) -> Decision:
        decision = emit_and_wait(self._run, "pre_model_call", wait, model=self._asked, votes=votes, detail=detail)
        self._started = time.monotonic()
        return decision

    def leave_out(self, seconds: float) -> None:
        """Time in which the call waited for its turn."""
        self._started += seconds

    def report(
        self,
        answered: str | None,
        usage: Usage | None,
        stop_reason: str | None,
        billed: float | None = None,
        **fields: Any,
    ) -> list[str]:
        """`answered` is the model that the reply names. Returns the warnings for the model's next request."""
        model = answered or self._asked or _UNNAMED
        cost = self._run.engine.prices.cost_of_call(self._asked or model, model, usage, billed) if usage else None
        fields |= {"stop_reason": stop_reason, "seconds": round(time.monotonic() - self._started, 6)}
        return warnings_in(self._run.emit("on_cost_update", model=model, usage=usage, cost=cost, **fields))


def emit_and_wait(run: Run, event: EventName, wait: Wait | None, **fields: Any) -> Decision:
    """Asks again after each answer of a person. The decision holds only if there is no way to wait."""
    while True:
        decision = run.emit(event, **fields)
        if not (wait and decision.holds and decision.ticket and wait(run, decision.ticket)):
            return decision


def warnings_in(*decisions: Decision) -> list[str]:
    return [each.reason for each in decisions if each.decision != "allow"]


def votes_on_calls(stop_reason: str | None) -> list[Vote]:
    """Refuses the tool calls of a reply that was cut off. Frameworks mend their JSON, so `12` can stand for `1250`."""
    if cut := unfinished(stop_reason):
        return [Vote("stop_and_report", f"{cut} None of its calls ran.", cut.code, "stop_reason", until_prompt=True)]
    return []


def may_refuse_answers(run: Run) -> bool:
    """If so, an answer must not be streamed to the user before the hooks have seen it whole."""
    return any(
        "pre_response" in binding.events and binding.kind != "trace" and binding.hook.mode == "enforce"
        for binding in run.engine.bindings
    )

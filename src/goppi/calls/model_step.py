"""What every runtime and SDK adapter does around a call of a model."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from goppi.calls.run import Run
from goppi.core.decisions import Decision, Vote
from goppi.core.events import Event, EventName, Usage
from goppi.core.stop_reasons import unfinished

Wait = Callable[[Run, str], bool]
"""The framework's own pause, until this ticket is answered. False if it cannot wait."""

_UNNAMED = "an unnamed model"


class GuardedModelCall:
    """`announce` it, make the call if the decision proceeds, then `report` it. An overheard one is only reported."""

    def __init__(self, run: Run, asked: str | None) -> None:
        self._run, self._asked, self._started = run, asked, time.monotonic()
        self.is_reported = self.is_under_way = False

    def announce(
        self, detail: dict[str, Any] | None = None, *, votes: Sequence[Vote] = (), wait: Wait | None = None
    ) -> Decision:
        decision = emit_and_wait(self._run, "pre_model_call", wait, model=self._asked, votes=votes, detail=detail)
        self._started, self.is_reported = time.monotonic(), False
        return decision

    @contextlib.contextmanager
    def being_answered(self) -> Iterator[None]:
        """Around the request. One that is cancelled is billed all the same."""
        self.is_under_way = True
        try:
            yield
        except BaseException as error:
            if not isinstance(error, Exception):
                self.break_off()
            raise
        finally:
            self.is_under_way = False

    def break_off(self) -> None:
        """For a reply that will not arrive whole. Does nothing after `report`."""
        if not self.is_reported:
            self.is_reported = True
            note_unknown_cost(self._run)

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
        model, self.is_reported = answered or self._asked or _UNNAMED, True
        cost = self._run.engine.prices.cost_of_call(self._asked or model, model, usage, billed) if usage else None
        fields |= {"stop_reason": stop_reason, "seconds": round(time.monotonic() - self._started, 6)}
        return warnings_in(self._run.emit("on_cost_update", model=model, usage=usage, cost=cost, **fields))


def note_unknown_cost(run: Run, **fields: Any) -> None:
    """A call whose reply never arrived whole may have been billed. No budget stops the run for that."""
    run.engine.note(Event(event="on_cost_update", run_id=run.run_id, status="partial", **fields), run.caller)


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

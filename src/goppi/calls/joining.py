"""Which run the turn of a framework's agent belongs to, and how the turn begins and ends there."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Any, Protocol, TypedDict

import msgspec

from goppi.calls.model_step import warnings_in
from goppi.calls.results import as_plain
from goppi.calls.run import Run, current_run
from goppi.core.errors import describe_error
from goppi.core.stop_reasons import unfinished
from goppi.engine.engine import Engine


class RunSource(Protocol):
    """A `Harness`, as far as this layer needs one."""

    engine: Engine

    def start_run(self, run_id: str, *, skill_id: str | None) -> Run: ...

    def trial_run(self) -> Run | None: ...


class AgentTurn(TypedDict, total=False):
    """Plain data for the framework's own state, so that another process can resume the turn."""

    run_id: str
    agent: list[str]
    """The type and id of a subagent."""
    checks_answer: bool
    """False in a trial, whose suite sends the prompt and the answer itself."""
    refusal: dict[str, Any]
    """The decision that refused the prompt."""
    notes: list[str]
    """Hooks' warnings that the model has yet to hear."""


def outer_run(harness: RunSource) -> Run | None:
    """The trial, the `with harness.start_run()` block or the tool call in which the agent runs."""
    if trial := harness.trial_run():
        return trial
    outer = current_run()
    return outer.as_guest() if outer and outer.engine.policy.folder == harness.engine.policy.folder else None


def begin_turn(
    harness: RunSource, run_id: str, skill_id: str | None, prompt: str | None, subagent: list[str] | None = None
) -> AgentTurn:
    """Joins the outer run, or starts `run_id`. `subagent` is the type and id of an agent that a tool has invoked."""
    run = outer_run(harness) or harness.start_run(run_id, skill_id=skill_id)
    turn, decisions = AgentTurn(run_id=run.run_id), [run.opening] if run.opening else []
    if run.joined and subagent:
        turn["agent"] = subagent
        decisions.append(run_of(harness, turn, skill_id).emit("on_agent_start", prompt=prompt))
    elif not (run.joined and run.state.trial):
        turn["checks_answer"] = True
        if prompt is not None:
            decisions.append(run_of(harness, turn, skill_id).emit("on_user_prompt", prompt=prompt))
    if refusal := next((each for each in decisions if not each.proceeds), None):
        turn["refusal"] = msgspec.to_builtins(refusal)
    elif notes := warnings_in(*decisions):
        turn["notes"] = notes
    return turn


def run_of(harness: RunSource, turn: AgentTurn, skill_id: str | None) -> Run:
    run = outer_run(harness) or Run(harness.engine, turn["run_id"])
    run.skill_id = run.skill_id or skill_id
    return run.as_agent(*turn["agent"]) if "agent" in turn else run


def end_turn(run: Run, turn: AgentTurn, response: str, is_refused: bool) -> None:
    if "agent" in turn:
        run.emit("on_agent_stop", response=response)
    elif not run.joined:
        cut = unfinished(run.state.stop_reason)
        run.end("failed" if cut or is_refused else None, str(cut) if cut else None)


def reopen(run: Run) -> None:
    """For a step that comes after a failure has ended the run."""
    if not run.joined and run.engine.log(run.run_id).state.end:
        run.emit("on_run_start")


@contextlib.contextmanager
def ending_on_failure(run: Run, pause: type[BaseException]) -> Iterator[None]:
    """No later step runs after an exception, except after the one by which the framework pauses."""
    try:
        yield
    except pause:
        raise
    except BaseException as error:
        # A call that is cancelled because another one has failed must not hide that cause.
        if not run.joined and not (_is_cancelling(error) and run.state.end):
            run.end("failed", why_ended(error))
        raise


def why_ended(error: BaseException) -> str:
    if _is_cancelling(error):
        return "It was cancelled, or its stream was left before the end."
    return str(as_plain(describe_error(error)))


def _is_cancelling(error: BaseException) -> bool:
    return isinstance(error, GeneratorExit | asyncio.CancelledError)

"""Begins and ends a guarded agent's turn around `Runner.run`, `run_sync` and `run_streamed`."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

from agents import (
    Agent,
    GuardrailFunctionOutput,
    InputGuardrail,
    RunConfig,
    Runner,
    RunResult,
    RunResultStreaming,
    RunState,
)
from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner

from goppi.api.harness import Harness
from goppi.calls.current import RUNNING_CALL
from goppi.calls.results import as_plain
from goppi.calls.sdk_turn import warn_of_unseen
from goppi.calls.task import Suspended, Task
from goppi.core.chats import content_of, data_url
from goppi.core.errors import UsageError
from goppi.core.messages import Attachment, Message
from goppi.core.names import new_id
from goppi.openai_agents.agents import adopt, reachable
from goppi.openai_agents.model import GuardedProvider, guarded_model
from goppi.openai_agents.tools import is_hosted
from goppi.openai_agents.turn import CURRENT_TURN, Guard, RunnerTurn

AgentT = TypeVar("AgentT", bound=Agent[Any])

_tickets_of_task: ContextVar[list[str] | None] = ContextVar("goppi_openai_agents_task", default=None)


def guard(agent: AgentT, harness: Harness, *, skill_id: str | None = None) -> AgentT:
    """Puts this agent under the policy and returns it. The agents that it reaches are guarded while it runs."""
    if not isinstance(agent, Agent):
        raise UsageError(f"goppi.openai_agents.guard takes an agents.Agent, not a {type(agent).__name__}.")
    if not isinstance(runner := get_default_agent_runner(), GuardingRunner):
        set_default_agent_runner(GuardingRunner(runner))
    warn_of_unseen(tool.name for each in reachable(agent) for tool in each.tools if is_hosted(tool))
    adopt(agent, goppi_guard=Guard(harness, skill_id), answer_task=answer_task)
    return agent


async def answer_task(agent: Agent[Any], task: Task) -> Any:
    """One turn for `--runtime python:FILE:AGENT`. Only tickets approve calls here, the tools' own included."""
    history = task.session.get("items")
    given: Any
    if paused := task.session.pop("paused", None):
        given = await RunState.from_json(agent, paused)
    else:
        given = [*(history or ()), *map(_input_item, task.new_messages(bool(history)))]
    token = _tickets_of_task.set(tickets := list[str]())
    try:
        result = await Runner.run(agent, given)
    finally:
        _tickets_of_task.reset(token)
    if result.interruptions:
        if not tickets:
            raise UsageError(f"Only your own code can approve {result.interruptions[0].name}. Name a function.")
        task.session["paused"] = result.to_state().to_json()
        raise Suspended(tickets[0])
    task.session["items"] = as_plain(result.to_input_list())
    return as_plain(result.final_output)


def _input_item(message: Message) -> dict[str, Any]:
    return {
        "role": message.role,
        "content": [_input_part(content_of(part)) for part in message.parts] or message.content,
    }


def _input_part(part: str | Attachment) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.is_image:
        return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}
    return {"type": "input_file", "filename": part.name.rpartition("/")[2], "file_data": data_url(part)}


class GuardingRunner(AgentRunner):
    """The SDK tells an agent of neither a run's options nor its failure. Other agents' runs pass straight through."""

    def __init__(self, inner: AgentRunner) -> None:
        self._inner = inner

    async def run(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        if not (turn := _new_turn(starting_agent)):
            return await self._inner.run(starting_agent, input, **options)
        own_provider = _guard_models(options)
        await turn.aside(_open, turn, input, options)
        try:
            with _failing(turn), _current(turn):
                turn.raise_if_refused()
                result = await self._inner.run(starting_agent, input, **options)
            await _close(turn, result)
        finally:
            if own_provider:
                await own_provider.aclose()
        return result

    def run_sync(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        run_sync = super().run_sync if _guard_of(starting_agent) else self._inner.run_sync
        return run_sync(starting_agent, input, **options)

    def run_streamed(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResultStreaming:
        if not (turn := _new_turn(starting_agent)):
            return self._inner.run_streamed(starting_agent, input, **options)
        own_provider = _guard_models(options)
        _open(turn, input, options)
        with _failing(turn), _current(turn):
            turn.raise_if_refused()
            result = self._inner.run_streamed(starting_agent, input, **options)

        loop: Any = result.run_loop_task

        async def to_the_end() -> None:
            try:
                with _failing(turn):
                    await loop
                await _close(turn, result)
            except BaseException:
                _mark(turn, result)
                raise
            finally:
                if own_provider:
                    await own_provider.aclose()

        result.run_loop_task = asyncio.create_task(to_the_end())
        result.run_loop_task.add_done_callback(lambda _: loop.cancel())  # It may be cancelled before it begins.
        return result


def _guard_of(agent: Agent[Any]) -> Guard | None:
    """An agent that is run inside a guarded run, as a tool or otherwise, is under that run's policy."""
    outer = CURRENT_TURN.get()
    return getattr(agent, "goppi_guard", None) or (outer.guard if outer else None)


def _new_turn(agent: Agent[Any]) -> RunnerTurn | None:
    if not (guard := _guard_of(agent)):
        return None
    tickets = _tickets_of_task.get()
    turn = RunnerTurn(guard, adopt(agent), trusts_approvals=tickets is None)
    turn.tickets = [] if tickets is None else tickets
    return turn


def _open(turn: RunnerTurn, given: Any, options: dict[str, Any]) -> None:
    named = getattr(options.get("session"), "session_id", None) or options.get("conversation_id")
    turn.open(given, None if named is None else str(named))
    config = options["run_config"]
    if config.input_queue is None and not (isinstance(given, RunState) and given.pending_input):
        return

    async def hear(_context: Any, _agent: Any, added: Any) -> GuardrailFunctionOutput:
        """Only a guardrail sees a message that is added to a run before the SDK saves it in the session."""
        if CURRENT_TURN.get() is turn:  # An agent that is a tool inherits the run's guardrails.
            await turn.aside(turn.hear_added, added)
        return GuardrailFunctionOutput(None, False)

    guardrails = [*(config.input_guardrails or ()), InputGuardrail(hear, "goppi", run_in_parallel=False)]
    options["run_config"] = dataclasses.replace(config, input_guardrails=guardrails)


def _guard_models(options: dict[str, Any]) -> GuardedProvider | None:
    """Returns the provider if the caller gave none, so that it is ours to close."""
    given = options.get("run_config") or {}
    config = RunConfig(**given) if isinstance(given, dict) else given
    provider = GuardedProvider(config.model_provider)
    options["run_config"] = dataclasses.replace(config, model=guarded_model(config.model), model_provider=provider)
    return provider if isinstance(given, dict) and "model_provider" not in given else None


@contextlib.contextmanager
def _current(turn: RunnerTurn) -> Iterator[None]:
    """An agent that is run in here, even by a guardrail and not by a tool, is a subagent, and its cost counts."""
    token, call_token = CURRENT_TURN.set(turn), RUNNING_CALL.set(new_id())
    try:
        with turn.run.active():
            yield
    finally:
        RUNNING_CALL.reset(call_token)
        CURRENT_TURN.reset(token)


@contextlib.contextmanager
def _failing(turn: RunnerTurn) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        turn.fail(error)
        raise


def _mark(turn: RunnerTurn, result: RunResult | RunResultStreaming) -> None:
    """For a result that may be resumed from its `to_state()`."""
    if result.raw_responses:
        turn.mark(result.raw_responses[-1])


async def _close(turn: RunnerTurn, result: RunResult | RunResultStreaming) -> None:
    if result.interruptions:
        _mark(turn, result)
        await turn.aside(turn.close_unrun)
        if (outer := CURRENT_TURN.get()) and (call_id := RUNNING_CALL.get()):
            outer.paused_subagents.add(call_id)
        return
    with _failing(turn):
        if result.final_output is None and (result.checkpoint_reason or not turn.has_answer):
            _mark(turn, result)
            turn.fail(UsageError("It was stopped before its answer."))
        else:
            await turn.aside(turn.finish, result.final_output)

"""A Python agent in a process of its own, for one run or a workflow. A time-out ends it, and its exit is no pass."""

import contextlib
import functools
import os
import signal
import sys
import threading
from collections.abc import Collection, Iterator
from contextvars import ContextVar
from typing import Any

from msgspec import structs

from goppi.calls.run import Run
from goppi.calls.task import Suspended, Task
from goppi.core.errors import GoppiError, ProviderError, QuotaReached, UsageError, describe_error
from goppi.core.stop_reasons import UnfinishedReply
from goppi.engine.engine import Engine
from goppi.runtimes.python import PythonRuntime
from goppi.system.channel import Channel
from goppi.system.exiting import forget_parents_exit, leave_forked_process
from goppi.system.forking import ForkedProcess, Forker

_SECONDS_TO_LEAVE = 2
_SECONDS_TO_FINISH = 60
_PLAIN_FIELDS = [name for name in Task.__struct_fields__ if name not in ("run", "save")]

_CLOSING: ContextVar[contextlib.ExitStack | None] = ContextVar("goppi_agent_processes", default=None)


@contextlib.contextmanager
def agents_in_processes() -> Iterator[None]:
    """For a program whose process is goppi's own, and so may be forked. The agents' processes end with the block."""
    with contextlib.ExitStack() as closing:
        closing.callback(_CLOSING.reset, _CLOSING.set(closing))
        yield


def open_python_runtime(reference: str, engine: Engine) -> PythonRuntime:
    if (closing := _CLOSING.get()) is None or threading.active_count() > 1:
        return PythonRuntime(reference, engine.policy)
    return AgentProcess(reference, engine, closing)


class AgentProcess(PythonRuntime):
    """One process answers every turn, so a module keeps its state until a time-out or a crash."""

    def __init__(self, reference: str, engine: Engine, closing: contextlib.ExitStack) -> None:
        self._forker = Forker(functools.partial(_serve, reference, engine))
        self._process: ForkedProcess | None = None
        closing.callback(self._forker.close)
        closing.push(self._close)
        try:
            source, self._tools = self._start()
        except EOFError:
            raise UsageError(f"The agent's process exited with {self._end(1)} while the agent was imported.") from None
        super().__init__(reference, engine.policy, source)
        self.capabilities = structs.replace(self.capabilities, keeps_deadline=True)

    def seen_tools(self, stubbed: Collection[str] = ()) -> list[str] | None:
        return self._tools and list(self._tools)

    def answer(self, task: Task) -> str:
        try:
            if self._process is None:
                self._start()
            assert self._process
            channel, run = self._process.channel, task.run
            channel.send((run.run_id, run.skill_id, {name: getattr(task, name) for name in _PLAIN_FIELDS}))
            while channel.has_news(task.seconds_left()):
                outcome, session = channel.receive()
                task.session.clear()
                task.session.update(session)
                if isinstance(outcome, str):
                    return outcome
                if outcome:
                    raise _rebuilt(*outcome)
                if task.save:
                    task.save()
                channel.send()
        except EOFError:
            if exit_code := self._end(_SECONDS_TO_LEAVE):  # The run dies with its agent, and can be resumed.
                if exit_code == -signal.SIGKILL:
                    signal.raise_signal(signal.SIGKILL)
                os._exit(exit_code if exit_code > 0 else 128 - exit_code)
            raise GoppiError("its process exited with 0 before it had answered") from None
        self._end(0)
        raise TimeoutError

    def _start(self) -> Any:
        self._process = self._forker.start()
        if isinstance(greeting := self._process.channel.receive(), str):
            raise UsageError(greeting)
        return greeting

    def _close(self, error: type[BaseException] | None, *_: object) -> None:
        self._end(0 if error else _SECONDS_TO_FINISH)

    def _end(self, patience: float) -> int:
        process, self._process = self._process, None
        return process.end(patience) if process else 0


def _serve(reference: str, engine: Engine, channel: Channel) -> None:
    """Sends a greeting. Then for each task it sends the session with None at each save, and with the outcome."""
    forget_parents_exit()
    with contextlib.suppress(EOFError):
        try:
            runtime = PythonRuntime(reference, engine.policy)
        except UsageError as error:
            channel.send(str(error))
            return
        channel.send((runtime.source, runtime.seen_tools()))
        while True:
            run_id, skill_id, fields = channel.receive()
            task = Task(run=Run(engine, run_id, skill_id), **fields)
            task.save = functools.partial(_save, channel, task, threading.Lock())
            outcome = _outcome_of(runtime, task)
            sys.stdout.flush()
            channel.send((outcome, task.session))
    leave_forked_process(waits_for_threads=True)


def _save(channel: Channel, task: Task, one_at_a_time: threading.Lock) -> None:
    with one_at_a_time:
        channel.send((None, task.session))
        channel.receive()


def _outcome_of(runtime: PythonRuntime, task: Task) -> str | tuple[type[BaseException], str, dict[str, Any]]:
    """The answer, or an error in parts: the other process does not have the agent's own classes."""
    try:
        return str(runtime.answer(task))
    except BaseException as error:
        for kind in (Suspended, UnfinishedReply, QuotaReached, ProviderError, TimeoutError, KeyboardInterrupt):
            if isinstance(error, kind):
                return kind, str(error), vars(error) if type(error) is kind else {}
        return GoppiError, describe_error(error), {}


def _rebuilt(kind: type[BaseException], message: str, attributes: dict[str, Any]) -> BaseException:
    error = kind.__new__(kind)
    error.args = (message,)
    vars(error).update(attributes)
    return error

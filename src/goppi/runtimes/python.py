"""`--runtime python:FILE_OR_MODULE:FUNCTION`: the user's own function is the agent."""

import contextlib
import functools
import inspect
import os
import site
import sys
import sysconfig
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct, structs

from goppi.calls.failures import is_outage
from goppi.calls.results import ToolRefused, TurnRefused, as_plain
from goppi.calls.task import Capabilities, Suspended, Task
from goppi.calls.task_state import save_state
from goppi.calls.tools import ROUTED_TOOLS
from goppi.calls.trial_processes import hosting_trials
from goppi.core.errors import ProviderError, describe_error
from goppi.core.matching import as_text
from goppi.core.patterns import is_within
from goppi.core.policy import Policy
from goppi.runtimes.given_functions import given_function
from goppi.runtimes.replay import ReplayingRun
from goppi.system.background import wait_for
from goppi.system.code import load_function, load_module, split_reference
from goppi.system.files import file_hash
from goppi.system.imports import with_imports

if TYPE_CHECKING:
    import asyncio

_PROBE_SECONDS = 0.02
_HELD_UP = (
    "Another trial blocked the event loop that async agents share. Await what takes time, or make the agent a "
    "plain function, and resume with --retry-errors 1."
)


class AgentSource(Struct):
    """What importing an agent tells of it, as plain data."""

    file: str | None
    scripts: list[Path]
    search_path: list[Path]
    is_async: bool


class PythonRuntime:
    model: str | None = None
    simulated = False
    capabilities = Capabilities(runs_in_process=True)

    def __init__(self, reference: str, policy: Policy, source: AgentSource | None = None) -> None:
        """With the `source` that another process has found, the agent is not imported until it is to answer."""
        self.name, self._reference = f"python:{reference}", reference
        self._places = (Path.cwd(), policy.root, policy.folder)
        self._given = given_function(reference)
        self._earlier_tools = set(ROUTED_TOOLS)
        self.source = source = source or self._find_source()
        self.capabilities = structs.replace(self.capabilities, keeps_deadline=source.is_async)
        self._folders = [str(Path.cwd()), str(policy.root), *([os.path.dirname(source.file)] if source.file else [])]
        self._loop_name = "agent"
        self._loops: dict[str, asyncio.AbstractEventLoop] = {}

    @functools.cached_property
    def _function(self) -> Callable[..., Any]:
        if self._given:
            return self._given
        source, name = split_reference(self._reference)
        guarded = getattr(getattr(load_module(source, *self._places), name, None), "answer_task", None)
        return guarded or load_function(self._reference, *self._places)

    def _find_source(self) -> AgentSource:
        file = getattr(inspect.getmodule(self._function), "__file__", None)
        # The function may be one that the named file has only imported.
        named = file if self._given else load_module(split_reference(self._reference)[0], *self._places).__file__
        if getattr(self._function, "__name__", None) == "answer_task":  # A guarded agent's is goppi's own code.
            file = named = None if self._given else named
        installed = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
        return AgentSource(
            file=file,
            scripts=[Path(each) for each in (named, file) if each],
            search_path=[Path(each).resolve() for each in sys.path if not each.startswith(installed)],
            is_async=inspect.iscoroutinefunction(self._function) or inspect.isasyncgenfunction(self._function),
        )

    def versions(self) -> dict[str, str]:
        return {"agent": file_hash(self.source.file)} if self.source.file else {}

    def code_files(self) -> set[Path]:
        return with_imports(self.source.scripts, self.source.search_path)

    def seen_tools(self, stubbed: Collection[str] = ()) -> list[str] | None:
        """Tools that this process had before, from outside the project, may be another agent's."""
        names = {
            tool.name
            for tool in list(ROUTED_TOOLS)
            if tool not in self._earlier_tools or any(is_within(tool.file, folder) for folder in self._folders)
        }
        return sorted(names) or None

    def answer(self, task: Task) -> str:
        run = task.run = ReplayingRun(task)
        try:
            with self._at_work(run):
                answer = self._function(task)
                answer = _whole(answer) if isinstance(answer, AsyncIterator) else answer
                answer = self._awaited(answer, task.seconds_left()) if inspect.isawaitable(answer) else answer
                answer = "".join(answer) if isinstance(answer, Iterator) else answer
        except TurnRefused as refused:
            if refused.answer is None and refused.decision.holds and refused.decision.ticket:
                raise Suspended(refused.decision.ticket) from None
            if refused.answer is None and not run.state.stop:
                raise
            answer = refused.answer or refused.decision.reason
        except Exception as error:
            if isinstance(error, ToolRefused) and error.result.status == "pending" and error.result.ticket:
                raise Suspended(error.result.ticket) from None
            if is_outage(error):
                raise ProviderError(describe_error(error)) from error
            raise
        run.forget_unless_waiting()
        return self._text_of(answer)

    @contextlib.contextmanager
    def _at_work(self, run: ReplayingRun) -> Iterator[None]:
        """In a trial, the agent's direct calls are seen too. It may import or make tools as it works."""
        if run.engine.log(run.run_id).state.trial:
            hosting_trials.agents_at_work.add(run)
        try:
            with run.active():
                yield
        finally:
            hosting_trials.agents_at_work.discard(run)
            save_state(run.run_id)
        if names := [*(self.seen_tools() or ()), *run.tools_called]:
            run.declare_tools(names)

    def _text_of(self, answer: object) -> str:
        """Grading something that only stands for the answer, such as an object's address, would pass `not_contains`."""
        text = answer.decode(errors="replace") if isinstance(answer, bytes) else as_text(as_plain(answer))
        is_address = not isinstance(answer, str) and f" at {id(answer):#x}>" in text
        if answer is None or is_address or isinstance(answer, BaseException):
            kind = "None" if answer is None else f"a {type(answer).__name__}"
            raise TypeError(f"{self.name} returned {kind}. It must return its answer as text.")
        return text

    def _awaited(self, answer: Awaitable[Any], timeout: float | None) -> Any:
        """Trials share a loop, as a module's own clients and locks need. One that blocks it must not fail the rest."""
        import asyncio

        loop_name = self._loop_name
        own: asyncio.Task[Any] | None = None

        async def run() -> Any:
            nonlocal own
            own = asyncio.current_task()
            self._loops[loop_name] = asyncio.get_running_loop()
            return await answer

        try:
            return wait_for(run(), timeout, loop=loop_name)
        except TimeoutError:
            blocker = _blocker_of(self._loops[loop_name]) if loop_name in self._loops else None
            if blocker and self._loop_name == loop_name:
                self._loop_name += "+"  # Later trials get a new loop.
            if blocker and blocker is not own:
                raise ProviderError(_HELD_UP) from None
            raise


async def _whole(chunks: AsyncIterator[str]) -> str:
    return "".join([chunk async for chunk in chunks])


def _blocker_of(loop: "asyncio.AbstractEventLoop") -> "asyncio.Task[Any] | None":
    """The task that keeps the loop from doing anything else, if one does."""
    import asyncio

    running, turned = asyncio.current_task(loop), threading.Event()
    loop.call_soon_threadsafe(turned.set)
    return running if running and not turned.wait(_PROBE_SECONDS) else None

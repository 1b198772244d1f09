"""A `python:` agent in a process for each trial, since a module reads its environment once, when it is imported."""

import contextlib
import importlib.util
import os
import re
import symtable
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from goppi.calls.run import Run
from goppi.calls.task import Capabilities, Suspended, Task, TrialFault
from goppi.core.errors import GoppiError, ProviderError, UsageError, describe_error, suggest
from goppi.core.policy import Policy
from goppi.engine.engine import Engine
from goppi.hosts.registry import HOSTS
from goppi.runtimes.command import agent_environment
from goppi.runtimes.python import PythonRuntime
from goppi.store.opening import open_store
from goppi.system.channel import Channel
from goppi.system.code import find_file, split_reference
from goppi.system.exiting import leave_forked_process
from goppi.system.files import file_hash
from goppi.system.imports import module_files, with_imports
from goppi.system.process_scopes import CURRENT_SCOPE, KeeperHandle
from goppi.workspace.loading import load_policy

_START = "import sys; sys.path[:] = sys.argv[1:]; from goppi.runtimes.own_process import serve_turns; serve_turns()"
_SECONDS_TO_LEAVE = 5
_HIDES_NAMES = re.compile(rb"import\s+\*|^def __getattr__|\b(?:globals|vars|locals)\(\)|sys\.modules", re.MULTILINE)


class _TurnOrder(Struct):
    reference: str
    workspace: Path
    is_trusted: bool
    run_id: str
    skill_id: str | None
    task: Task
    """Without its `run` and `save`."""
    saves: bool


class _TurnNews(Struct):
    """With neither an `answer` nor a `failure`, the session is to be saved, and the turn goes on."""

    session: dict[str, Any]
    answer: str | None = None
    failure: tuple[str, str] | None = None
    """A key of `_FAILURES`, and what to make one with."""


_FAILURES: dict[str, Any] = {
    "wait": Suspended,
    "timeout": TimeoutError,
    "outage": ProviderError,
    "import": lambda reason: TrialFault(reason, "setup"),
    "crash": GoppiError,
}


class OwnProcessRuntime:
    model: str | None = None
    simulated = False
    capabilities = Capabilities()

    def __init__(self, reference: str, policy: Policy) -> None:
        """The agent is not imported here, where what it sends on the way would belong to no trial."""
        self.name, self._reference, self._home = f"python:{reference}", reference, Path.cwd()
        source, places = split_reference(reference)[0], [self._home, policy.root, policy.folder]
        self._scripts = (
            [find_file(source, *places)]
            if source.endswith(".py")
            else [each for each in module_files(source, places) if each.is_file()]
        )
        _require_function(reference, self._scripts)
        self._search_path = [*places, *(script.parent for script in self._scripts)]
        self._processes: dict[str, tuple[Channel, KeeperHandle]] = {}

    def versions(self) -> dict[str, str]:
        return {"agent": file_hash(self._scripts[-1])} if self._scripts else {}

    def code_files(self) -> set[Path]:
        return with_imports(self._scripts, self._search_path)

    def seen_tools(self, stubbed: Collection[str] = ()) -> None:
        return None

    def answer(self, task: Task) -> str:
        run, policy = task.run, task.run.engine.policy
        channel, keeper = self._processes.get(run.run_id) or self._start(run.run_id, agent_environment(run, self._home))
        plain = structs.replace(task, run=None, save=None)
        try:
            channel.send(
                _TurnOrder(
                    self._reference, policy.folder, policy.trusted, run.run_id, run.skill_id, plain, bool(task.save)
                )
            )
            while channel.has_news(task.seconds_left()):
                news: _TurnNews = channel.receive()
                task.session.clear()
                task.session.update(news.session)
                if news.failure:
                    raise _FAILURES[news.failure[0]](news.failure[1])
                if news.answer is not None:
                    return news.answer
                if task.save:
                    task.save()
        except EOFError:
            raise GoppiError(f"its process exited with {keeper.wait(_SECONDS_TO_LEAVE)}.") from None
        keeper.hang_up()
        raise TimeoutError

    def end_trial(self, run_id: str) -> None:
        """Gives the agent's `atexit` functions a moment. The trial's scope ends whatever is left."""
        if process := self._processes.pop(run_id, None):
            channel, keeper = process
            channel.hang_up()
            if keeper.exit_code is None:
                keeper.wait(_SECONDS_TO_LEAVE)
            channel.close()

    def _start(self, run_id: str, environ: Mapping[str, str]) -> tuple[Channel, KeeperHandle]:
        scope = CURRENT_SCOPE.get()
        assert scope
        channel, theirs = Channel.pair()
        options = {
            "args": [sys.executable, "-c", _START, *sys.path],
            "shell": False,
            "cwd": str(self._home),
            "env": {os.fsencode(name): os.fsencode(value) for name, value in environ.items()},
            "preexec_fn": None,
        }
        try:
            with contextlib.closing(theirs):
                self._processes[run_id] = channel, scope.start(options, [theirs.fileno(), 2, 2])
        except OSError as error:
            channel.close()
            raise ProviderError(f"The agent's process could not start: {error}") from error
        return self._processes[run_id]


def _require_function(reference: str, scripts: list[Path]) -> None:
    """Raises `UsageError` for what the source alone shows to be wrong."""
    source, name = split_reference(reference)
    if not source.endswith(".py"):
        package = source.partition(".")[0]
        if not scripts and not (package and importlib.util.find_spec(package)):
            raise UsageError(f"'{source}' cannot be imported: there is no module '{package}'.")
        if not scripts or not scripts[-1].match(f"{source.replace('.', '/')}.py"):
            return
    text = scripts[-1].read_bytes()
    try:
        symbols = symtable.symtable(importlib.util.decode_source(text), source, "exec").get_symbols()
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"'{source}' cannot be imported: {describe_error(error)}") from None
    defined = [each.get_name() for each in symbols if each.is_local() or each.is_declared_global()]
    if name not in defined and not _HIDES_NAMES.search(text):
        raise UsageError(f"'{source}' has no function '{name}'. {suggest(name, defined)}")


def serve_turns() -> None:
    """The inside of the process. Its standard input is the channel, which the agent must not read."""
    channel = Channel(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    del sys.argv[1:]
    agent = _Agent(channel)
    with contextlib.suppress(EOFError):
        while True:
            channel.send(agent.turn(channel.receive()))
    leave_forked_process(waits_for_threads=False)


class _Agent:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._opened: tuple[Engine, PythonRuntime] | None = None

    def turn(self, order: _TurnOrder) -> _TurnNews:
        session = order.task.session
        try:
            return _TurnNews(session, answer=self._answer(order))
        except Suspended as wait:
            return _TurnNews(session, failure=("wait", wait.ticket))
        except BaseException as error:
            kind = "timeout" if isinstance(error, TimeoutError) else "crash"
            kind = "import" if isinstance(error, UsageError) and not self._opened else kind
            kind = "outage" if isinstance(error, ProviderError) else kind
            return _TurnNews(session, failure=(kind, describe_error(error)))

    def _answer(self, order: _TurnOrder) -> str:
        if self._opened is None:
            policy = load_policy(order.workspace, hosts=HOSTS, trusted=order.is_trusted)
            self._opened = Engine(policy, open_store(policy, os.environ)), PythonRuntime(order.reference, policy)
        engine, runtime = self._opened
        run = Run(engine, order.run_id, order.skill_id, joined=True)
        if names := runtime.seen_tools():
            run.declare_tools(names)
        task = structs.replace(order.task, run=run)
        if order.saves:
            task.save = lambda: self._channel.send(_TurnNews(task.session))
        return runtime.answer(task)

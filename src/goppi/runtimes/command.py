"""`--runtime command:COMMAND`: a program in any language gets the task as JSON and prints its answer."""

import os
import re
import shlex
import shutil
from collections.abc import Collection
from pathlib import Path

from goppi.calls.failures import tells_of_outage
from goppi.calls.results import ToolRefused
from goppi.calls.run import Run
from goppi.calls.task import Capabilities, Suspended, Task
from goppi.core.errors import ProviderError, UsageError
from goppi.core.masking import encode
from goppi.core.policy import Policy
from goppi.system import startup
from goppi.system.files import file_hash
from goppi.system.imports import SCRIPT_SUFFIXES, module_files, with_imports
from goppi.system.processes import MAX_JUDGED_BYTES, run_process

OUTAGE_EXIT_CODE = 75
"""EX_TEMPFAIL: the program says that its provider failed."""

_WORD = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|[^\s'"]+""")
_SHELL_WORDS = frozenset({"cd", "exit", "exec", "export", "set", "read", "if", "for", "while", "source", "trap"})


class CommandRuntime:
    model: str | None = None
    simulated = False
    capabilities = Capabilities(repeats_calls=True)

    def __init__(self, command: str, policy: Policy) -> None:
        self.name = f"command:{command}"
        self._home = Path.cwd()
        self._files: list[Path] = []
        # It runs in the trial's directory, where the user's relative path to their script would lead nowhere.
        self._command = _WORD.sub(lambda word: self._anchored(word, policy.root), command)
        program = self._command.split()[0]
        if re.fullmatch(r"[\w./-]+", program) and program not in _SHELL_WORDS and not shutil.which(program):
            raise UsageError(f"The runtime's program '{program}' was not found, or is not executable.")

    def _anchored(self, word: re.Match[str], root: Path) -> str:
        name, before = word[0].strip("'\""), word.string[: word.start()].split()
        is_code = not before or name.endswith(SCRIPT_SUFFIXES)
        is_path = "/" in name or (before and before[-1] not in (">", ">>"))
        for folder in (self._home, root) if is_path and (is_code or name.startswith(("./", "../"))) else ():
            if os.path.isfile(folder / name):
                self._files.append(folder / name)
                return shlex.quote(str(folder / name))
        return word[0]

    def versions(self) -> dict[str, str]:
        return {path.name: file_hash(path) for path in self._files if path.suffix}

    def code_files(self) -> set[Path]:
        modules = [f"{name}.__main__" for name in re.findall(r"\s-m\s+([\w.]+)", self._command)]
        scripts = [*self._files, *(file for name in modules for file in module_files(name, [self._home]))]
        return with_imports((script for script in scripts if script.suffix), [self._home])

    def seen_tools(self, stubbed: Collection[str] = ()) -> None:
        return None

    def answer(self, task: Task) -> str:
        try:
            finished = run_process(
                self._command,
                cwd=task.workdir,
                environ=agent_environment(task.run, self._home),
                timeout=task.seconds_left(),
                stdin=task_as_json(task) + b"\n",
                most_bytes=MAX_JUDGED_BYTES,
                until=lambda: bool(task.run.state.trial and task.run.state.fault),  # It can no longer be graded.
            )
        except OSError as error:
            raise ProviderError(f"The agent's command could not start: {error}") from error
        if finished.exit_code is None:
            raise TimeoutError
        if finished.exit_code and ToolRefused.__name__ in finished.stderr:
            if held := [ticket.id for ticket in task.run.state.open_tickets() if ticket.id in finished.stderr]:
                raise Suspended(held[0], starts_over=True)
        if finished.exit_code:
            is_outage = finished.exit_code == OUTAGE_EXIT_CODE or tells_of_outage(finished.stderr)
            failure = ProviderError if is_outage else RuntimeError
            raise failure(f"The agent's command {finished.failure()}")
        if finished.is_cut:
            raise ProviderError(f"The agent's answer is larger than {MAX_JUDGED_BYTES >> 20} MiB, so it is not graded.")
        return finished.stdout.removesuffix("\n")


def task_as_json(task: Task) -> bytes:
    return encode({name: getattr(task, name) for name in _TASK_FIELDS} | {"run_id": task.run.run_id})


def agent_environment(run: Run, home: Path) -> dict[str, str]:
    environ = {**run.caller.environ, **run.variables()}
    first = os.path.dirname(startup.__file__) if run.state.trial else None
    environ["PYTHONPATH"] = os.pathsep.join(filter(None, (first, environ.get("PYTHONPATH"), str(home))))
    return environ


_TASK_FIELDS = (
    "input",
    "prompt",
    "case_id",
    "trial",
    "thread_id",
    "workdir",
    "instructions",
    "request",
    "messages",
    "files",
    "model",
    "turn",
    "feedback",
)

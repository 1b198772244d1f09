"""Runs a host headless for a suite. Hosts exit 0 whatever happened, so how it went is read from the trace."""

import re
import shutil
import sys
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, ClassVar

from msgspec import Struct, structs

from goppi.calls.run import Run
from goppi.calls.task import Capabilities, Suspended, Task
from goppi.core.errors import ProviderError, QuotaReached, UsageError
from goppi.core.events import Usage
from goppi.core.records import Record
from goppi.core.sight import EVERY_TOOL
from goppi.core.stop_reasons import unfinished
from goppi.engine.engine import DEFAULT_CALLER, Engine
from goppi.engine.trials import defining_stubs
from goppi.hosts.confinement import Confinement, Launch, confining_git
from goppi.hosts.entries import HEADLESS_VARIABLE
from goppi.hosts.host import Host
from goppi.hosts.project_settings import confining
from goppi.hosts.registry import HOSTS
from goppi.hosts.transcripts import json_lines
from goppi.system.processes import MAX_JUDGED_BYTES, run_process

_OF_AN_OUTER_SESSION = {host.project_variable for host in HOSTS.values()}
_ANSWERED = (
    "A person has answered ticket {}. Make exactly the same call again: it runs if they approved it, and otherwise "
    "you are told why not. Then finish the task."
)


class TurnEnd(Struct):
    """What a host's stream says."""

    session_id: str | None = None
    answer: str = ""
    failure: str | None = None
    stop_reason: str | None = None
    is_deferred: bool = False
    """A tool call waits, and the host makes it again by itself when it is resumed."""
    spent: dict[str, Usage] = {}
    """All that the process used, by model, where that is more than its hooks could report."""


class HostRuntime(ABC):
    ends_when_stopped: ClassVar[bool]
    quota_text: ClassVar[re.Pattern[str]]
    """Found in the message of a turn that failed because the account is used up."""
    quota_answer: ClassVar[re.Pattern[str] | None] = None
    """The whole of such a notice, where the host prints it as its answer and exits with 0."""
    confinement: ClassVar[type[Confinement] | None] = None
    """How its commands are kept in a trial's sandbox. None if they cannot be, which a suite then says."""
    simulated = False
    capabilities = Capabilities(sends_turn_events=True, sees_every_call=True)

    def __init__(self, host: Host, engine: Engine, model: str | None = None) -> None:
        self.host, self.name, self.engine, self.model = host, host.name, engine, model
        found = shutil.which(host.program)
        if found is None:
            raise UsageError(f"`{host.program}` is not on PATH. Install it with: npm install -g {host.package}")
        self.executable = found

    @abstractmethod
    def arguments(self, session_id: str | None, launch: Launch) -> list[str]:
        """For a process that reads its prompt from standard input and has goppi's hooks."""

    def prompting(self, prompt: str, task: Task) -> tuple[list[str], str]:
        """The further arguments, and the standard input, that give the host this prompt as mere text."""
        return [], prompt

    def environment(self, task: Task, environ: dict[str, str]) -> AbstractContextManager[dict[str, str]]:
        """That of one process, for a host that takes its hooks from files or variables and not from arguments."""
        return nullcontext(environ)

    @abstractmethod
    def turn_end(self, stream: list[dict[str, Any]]) -> TurnEnd: ...

    def versions(self) -> dict[str, str]:
        asked = run_process([self.executable, "--version"], cwd="/", environ=DEFAULT_CALLER.environ, timeout=60)
        return {self.name: asked.stdout.strip()}

    def code_files(self) -> set[Path]:
        return set()

    def seen_tools(self, stubbed: Collection[str] = ()) -> list[str]:
        return [EVERY_TOOL]

    def answer(self, task: Task) -> str:
        session = task.session
        if ticket := session.pop("ticket", None):
            return self._converse(task, "" if session.pop("deferred") else _ANSWERED.format(ticket))
        return self._converse(task, task.feedback or task.request if session.get("id") else task.prompt)

    def _converse(self, task: Task, prompt: str) -> str:
        run = task.run
        environ = {
            **{name: value for name, value in run.caller.environ.items() if name not in _OF_AN_OUTER_SESSION},
            **run.variables(),
            HEADLESS_VARIABLE: "1",
        }
        known = len(run.records())
        options, given = self.prompting(prompt, task)
        with self._launch(task) as launch, self.environment(task, environ | launch.environ) as prepared:
            done = run_process(
                [self.executable, *self.arguments(task.session.get("id"), launch), *options],
                cwd=task.workdir,
                environ=prepared,
                timeout=task.seconds_left(),
                stdin=given.encode(),
                most_bytes=MAX_JUDGED_BYTES,
                until=None if self.ends_when_stopped else lambda: run.state.stop is not None,
            )
            if launch.is_shell_unused() and any(map(_ran_a_command, run.records()[known:])):
                raise ProviderError(f"{self.name} ran a command outside the sandbox. To accept that, add --no-sandbox.")
        end = self.turn_end(json_lines(done.stdout))
        task.session["id"] = end.session_id or task.session.get("id")
        _count_the_rest(run, end.spent, known)
        if run.state.stop:
            return end.answer
        if done.exit_code is None:
            raise TimeoutError(f"{self.name} did not finish in time.")
        if cut := unfinished(end.stop_reason):
            raise cut
        if end.failure or done.exit_code:
            raise self._failure(run.mask(f"{self.name} failed: {end.failure or done.failure()}"))
        if self.quota_answer and self.quota_answer.fullmatch(end.answer.strip()):
            raise self._failure(f"{self.name} failed: {end.answer.strip()}")
        records = run.records()[known:]
        if not records:
            unheard = f"No hook event arrived from {self.name}, so nothing was enforced. Are hooks disabled?"
            raise self._failure(run.mask(f"{unheard} {end.answer[:300]}".strip()))
        if not end.is_deferred and not _ends_the_turn(records):
            raise self._failure(run.mask(f"{self.name} ended without an answer. {end.answer[:300]}".strip()))
        # An answer that waits for review is the caller's to hold. One that only says a call is waiting is no answer.
        held = {record.ticket for record in records if record.event == "pre_tool_use"}
        if waiting := [ticket.id for ticket in run.state.open_tickets() if ticket.id in held]:
            task.session.update(ticket=waiting[0], deferred=end.is_deferred)
            raise Suspended(waiting[0])
        # After an empty reply, the last words in a stream are those that the model said before some call.
        last = run.state.response
        return "" if last and not last.response else end.answer

    @contextmanager
    def _launch(self, task: Task) -> Iterator[Launch]:
        if not (self.confinement and (sandbox := task.run.sandbox())):
            yield Launch(skills_off=users_copies(task), stub_server=stub_server(task))
            return
        with (
            confining(self.confinement.project_settings, sandbox, task.session),
            self.confinement(self).launch(sandbox, task.run.variables()) as launch,
            confining_git(sandbox, {**task.run.caller.environ, **launch.environ}) as variables,
        ):
            yield structs.replace(
                launch, environ=launch.environ | variables, skills_off=users_copies(task), stub_server=stub_server(task)
            )

    def _failure(self, message: str) -> ProviderError:
        return QuotaReached(message) if self.quota_text.search(message) else ProviderError(message)


def stub_server(task: Task) -> list[str]:
    """The command of the MCP server that offers the trial's stubs. Empty if none of them defines a tool."""
    run = task.run
    if not ((trial := run.state.trial) and defining_stubs(trial)):
        return []
    return [sys.executable, "-P", "-m", "goppi.api.stub_server", str(run.engine.policy.folder), run.run_id]


def users_copies(task: Task) -> dict[str, list[str]]:
    """Those of the skill under test, which the host must not offer."""
    trial = task.run.state.trial
    return trial.skills.users_copies if trial and trial.skills else {}


def _count_the_rest(run: Run, spent: dict[str, Usage], known: int) -> None:
    counted: dict[str | None, Usage] = defaultdict(Usage)
    for record in run.records()[known:] if spent else ():
        if record.event == "on_cost_update" and record.usage and not record.facts.repeat:
            counted[record.model] += record.usage
    if counted.keys() <= spent.keys():  # Under another name, a model's tokens would be counted twice.
        for model, usage in spent.items():
            if (more := usage.beyond(counted[model])) != Usage():
                run.emit(
                    "on_cost_update", model=model, usage=structs.replace(more, terms=("summed",)), status="continued"
                )


def _ran_a_command(record: Record) -> bool:
    return record.event == "post_tool_use" and record.tool_name == "shell" and record.status in (None, "ok")


def _ends_the_turn(records: list[Record]) -> bool:
    """A subagent's report starts a further turn in the same process, so an answer counts only if no call follows."""
    for record in reversed(records):
        if record.agent_id is None and record.event in ("pre_response", "pre_tool_use"):
            return record.event == "pre_response"
        if record.agent_id is None and record.event == "pre_model_call" and not record.went_ahead:
            return True
    return False

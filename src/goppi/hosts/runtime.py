"""Runs a host headless for a suite. Hosts exit 0 whatever happened, so the outcome is read from the trace."""

import contextlib
import json
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path
from typing import Any, ClassVar

from msgspec import Struct

from goppi.core.errors import UsageError
from goppi.core.records import Record
from goppi.core.sight import EVERY_TOOL
from goppi.core.stop_reasons import unfinished
from goppi.engine.engine import DEFAULT_CALLER, Engine
from goppi.hosts.entries import HEADLESS_VARIABLE
from goppi.hosts.quota import host_failure, is_quota_notice
from goppi.runner.runtime import Suspended, Task
from goppi.system.processes import MAX_JUDGED_BYTES, run_process

_ANSWERED = (
    "A person has answered ticket {}. Make exactly the same call again: it runs if they approved it, and otherwise "
    "you are told why not. Then finish the task."
)


class Outcome(Struct):
    """What a host's stream says."""

    session_id: str | None = None
    answer: str = ""
    failure: str | None = None
    stop_reason: str | None = None
    is_deferred: bool = False
    """A tool call waits, and the host makes it again by itself when it is resumed."""


class HostRuntime(ABC):
    name: str
    program: ClassVar[str]
    package: ClassVar[str]
    ends_when_stopped: ClassVar[bool]
    simulated = False
    sends_turn_events = True

    def __init__(self, engine: Engine, model: str | None = None) -> None:
        self.engine, self.model = engine, model
        found = shutil.which(self.program)
        if found is None:
            raise UsageError(f"`{self.program}` is not on PATH. Install it with: npm install -g {self.package}")
        self._executable = found

    @abstractmethod
    def arguments(self, session_id: str | None) -> list[str]:
        """For a process that reads its prompt from standard input and has goppi's hooks."""

    def prompting(self, prompt: str) -> tuple[list[str], str]:
        """The further arguments, and the standard input, that give the host this prompt as mere text."""
        return [], prompt

    @abstractmethod
    def outcome(self, stream: list[dict[str, Any]]) -> Outcome: ...

    def versions(self) -> dict[str, str]:
        asked = run_process([self._executable, "--version"], cwd="/", environ=DEFAULT_CALLER.environ, timeout=60)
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
            **{name: value for name, value in run.caller.environ.items() if name != "CLAUDE_PROJECT_DIR"},
            "GOPPI_RUN_ID": run.run_id,
            "GOPPI_WORKSPACE": str(self.engine.policy.folder),
            HEADLESS_VARIABLE: "1",
        }
        known = len(run.records())
        options, given = self.prompting(prompt)
        done = run_process(
            [self._executable, *self.arguments(task.session.get("id")), *options],
            cwd=task.workdir,
            environ=environ,
            timeout=task.deadline and task.deadline - time.monotonic(),
            stdin=given.encode(),
            most_bytes=MAX_JUDGED_BYTES,
            until=None if self.ends_when_stopped else lambda: run.state.stop is not None,
        )
        outcome = self.outcome(_objects(done.stdout))
        task.session["id"] = outcome.session_id or task.session.get("id")
        if run.state.stop:
            return outcome.answer
        if done.exit_code is None:
            raise TimeoutError(f"{self.name} did not finish in time.")
        if cut := unfinished(outcome.stop_reason):
            raise cut
        if outcome.failure or done.exit_code:
            raise host_failure(run.mask(f"{self.name} failed: {outcome.failure or done.failure()}"))
        if is_quota_notice(outcome.answer):
            raise host_failure(f"{self.name} failed: {outcome.answer.strip()}")
        records = run.records()[known:]
        if not records:
            unheard = f"No hook event arrived from {self.name}, so nothing was enforced. Are hooks disabled?"
            raise host_failure(run.mask(f"{unheard} {outcome.answer[:300]}".strip()))
        if not outcome.is_deferred and not _ends_the_turn(records):
            raise host_failure(run.mask(f"{self.name} ended without an answer. {outcome.answer[:300]}".strip()))
        # An answer that waits for review is the caller's to hold. One that only says a call is waiting is no answer.
        held = {record.ticket for record in records if record.event == "pre_tool_use"}
        if waiting := [ticket.id for ticket in run.state.open_tickets() if ticket.id in held]:
            task.session.update(ticket=waiting[0], deferred=outcome.is_deferred)
            raise Suspended(waiting[0])
        # After an empty reply, the last words in a stream are those that the model said before some call.
        last = run.state.response
        return "" if last and not last.response else outcome.answer


def _ends_the_turn(records: list[Record]) -> bool:
    """A subagent's report starts a further turn in the same process, so an answer counts only if no call follows."""
    for record in reversed(records):
        if record.agent_id is None and record.event in ("pre_response", "pre_tool_use"):
            return record.event == "pre_response"
        if record.agent_id is None and record.event == "pre_model_call" and not record.went_ahead:
            return True
    return False


def _objects(stream: str) -> list[dict[str, Any]]:
    objects = []
    for line in stream.split("\n"):
        with contextlib.suppress(ValueError):
            objects += [json.loads(line)] if line.startswith("{") else []
    return objects

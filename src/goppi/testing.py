"""For tests: a model that follows a script, and a suite as an assertion."""

import threading
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msgspec import Struct
from msgspec.structs import replace

from goppi.api.harness import Harness
from goppi.core.decisions import Decision
from goppi.core.errors import ProviderError
from goppi.core.events import Usage
from goppi.core.messages import Message, Model, ModelReply, ModelRequest, ToolCall
from goppi.core.records import Record
from goppi.models.simulated import reply_with
from goppi.runner.agent import AgentRunner
from goppi.runtimes.conversation import Conversation

if TYPE_CHECKING:
    from goppi.suites.matrix_report import Report

__all__ = [
    "Message",
    "ModelReply",
    "ModelRequest",
    "Outcome",
    "ProviderError",
    "ScriptedModel",
    "ToolCall",
    "Usage",
    "assert_suite",
    "call",
    "run_agent",
]


def call(name: str, /, **arguments: object) -> ToolCall:
    return ToolCall(name, arguments)


class ScriptedModel:
    """Answers each request with the next step, and fails the test if there are too few steps or too many.

    A step is text, a `call(...)`, a list of calls, a dict (for a request with an `output_schema`), a whole
    `ModelReply`, an exception to raise, or a function from the `ModelRequest` to one of these.

        with ScriptedModel(call("read_file", path="notes.md"), "Done.") as model:
            outcome = run_agent(harness, model, "What do the notes say?", root=tmp_path)
    """

    simulated = True

    def __init__(self, *steps: object, name: str = "scripted") -> None:
        self.name = name
        self.requests: list[ModelRequest] = []
        """Every request so far, with its messages as they were then."""
        self._steps = deque(steps)
        self._planned = len(steps)
        self._lock = threading.Lock()

    def request(self, request: ModelRequest) -> ModelReply:
        with self._lock:
            self.requests.append(replace(request, messages=list(request.messages)))
            if not self._steps:
                raise AssertionError(self._mismatch())
            step = self._steps.popleft()
        answer = step(request) if callable(step) else step
        if isinstance(answer, BaseException):
            raise answer
        return reply_with(answer, request, self.name)

    def assert_finished(self) -> None:
        """Also catches a request too many whose error the code under test swallowed."""
        if len(self.requests) != self._planned:
            raise AssertionError(self._mismatch())

    def _mismatch(self) -> str:
        last = f" The last one ended with {self.requests[-1].messages[-1:]}." if self.requests else ""
        return f"The script has {self._planned} step(s), but the model got {len(self.requests)} request(s).{last}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self.assert_finished()


class Outcome(Struct, kw_only=True):
    response: str | None
    """None when no answer got past the hooks."""
    refusal: Decision | None
    ticket: str | None
    """The approval or review that the run ended up waiting for."""
    records: list[Record]
    """The run's trace."""


def run_agent(harness: Harness, model: Model, prompt: str, *, root: str | Path, skill_id: str | None = None) -> Outcome:
    """One turn of goppi's own runner under the workspace's hooks. Tools really run, with `root` as the project."""
    with harness.start_run(skill_id=skill_id, root=root) as run:
        conversation = Conversation(run, AgentRunner(harness.engine, model))
        reply = conversation.ask(prompt)
        conversation.close()
    return Outcome(
        response=None if reply.refusal or reply.ticket else reply.response,
        refusal=reply.refusal,
        ticket=reply.ticket,
        records=list(harness.engine.records(run.run_id)),
    )


def assert_suite(skill_id: str | Path | None = None, **options: Any) -> "Report":
    """Runs `goppi.run_suite`, and fails the test with the summary unless the gate is met. Incomplete is not met."""
    __tracebackhide__ = True  # pytest then points at the test's own line.
    from goppi.api.suites import run_suite
    from goppi.reports.summary import summary_text

    report = run_suite(skill_id, **options)
    if report.outcome != "met":
        raise AssertionError(summary_text(report))
    return report

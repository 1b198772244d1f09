"""Where two runs stop doing the same thing."""

import difflib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from goppi.core.records import Record


class TraceStep(Struct, kw_only=True, omit_defaults=True):
    """One thing that an agent did, with the run's own folder and id left out so that two runs can be alike."""

    record: int
    """Its place in the trace, from 0."""
    action: str
    """A tool's name, `prompt` or `response`."""
    detail: Any = None
    decision: str
    status: str | None = None
    result: Any = None

    def difference(self, other: "TraceStep") -> str | None:
        parts = ("action", "detail", "decision", "status", "result")
        return next((part for part in parts if getattr(self, part) != getattr(other, part)), None)


class Divergence(Struct, kw_only=True):
    version: int = 1
    a: str
    b: str
    shared_steps: int
    parts_at: int | None
    """The index of the first step that differs. None if none does."""
    differs_in: str | None
    """`action`, `detail`, `decision`, `status` or `result`; or `length` when one run has no more steps."""
    steps_a: list[TraceStep]
    steps_b: list[TraceStep]


def find_divergence(a: Sequence[Record], b: Sequence[Record]) -> Divergence:
    steps_a, steps_b = steps_of(a), steps_of(b)
    shared, differs_in = 0, None
    for left, right in zip(steps_a, steps_b, strict=False):
        if differs_in := left.difference(right):
            break
        shared += 1
    if differs_in is None and len(steps_a) != len(steps_b):
        differs_in = "length"
    return Divergence(
        a=a[0].run_id,
        b=b[0].run_id,
        shared_steps=shared,
        parts_at=shared if differs_in else None,
        differs_in=differs_in,
        steps_a=steps_a,
        steps_b=steps_b,
    )


def side_by_side(divergence: Divergence, start: int, end: int) -> Iterator[tuple[int | None, int | None]]:
    """Indexes of steps, paired so that one extra step does not shift all that follow."""
    shared = divergence.shared_steps
    yield from ((index, index) for index in range(start, shared))
    a, b = (
        [msgspec.json.encode([step.action, step.detail], order="sorted") for step in steps[shared:end]]
        for steps in (divergence.steps_a, divergence.steps_b)
    )
    for _, a_start, a_end, b_start, b_end in difflib.SequenceMatcher(None, a, b, autojunk=False).get_opcodes():
        yield from itertools.zip_longest(
            range(shared + a_start, shared + a_end), range(shared + b_start, shared + b_end)
        )


def steps_of(records: Sequence[Record]) -> list[TraceStep]:
    root = next((record.root for record in records if record.root), None)
    steps: list[TraceStep] = []
    unanswered: dict[str | None, TraceStep] = {}
    for index, record in enumerate(records):
        key = record.call_id or record.tool_name
        if record.event == "pre_tool_use" and not record.facts.repeat:
            detail = _portable(record.arguments, root, record.run_id)
            unanswered[key] = TraceStep(
                record=index, action=record.tool_name or "", detail=detail, decision=record.decision
            )
            steps.append(unanswered[key])
        elif record.event == "post_tool_use" and (step := unanswered.pop(key, None)):
            step.status, step.result = record.status, _portable(record.result, root, record.run_id)
        elif record.event in ("on_user_prompt", "pre_response"):
            action, text = (
                ("response", record.response) if record.event == "pre_response" else ("prompt", record.prompt)
            )
            detail = _portable(text, root, record.run_id)
            steps.append(TraceStep(record=index, action=action, detail=detail, decision=record.decision))
    return steps


def _portable(value: Any, root: str | None, run_id: str) -> Any:
    """A short run id may be an ordinary word, so only a long one is left out."""
    line = msgspec.json.encode(value)
    for own, neutral in ((root, b"."), (run_id if len(run_id) > 15 else None, b"{run_id}")):
        if own and len(own) > 1:
            line = line.replace(msgspec.json.encode(own)[1:-1], neutral)
    return msgspec.json.decode(line)

"""A run's records as the lines of a timeline."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from goppi.core.decisions import DecisionName
from goppi.core.matching import as_text
from goppi.core.records import Record
from goppi.core.wording import dollars, duration
from goppi.engine.history import describe

_LABELS = {
    "on_run_start": "start",
    "on_run_end": "end",
    "on_user_prompt": "prompt",
    "on_compact": "compacted",
    "on_interrupt": "interrupted",
    "skill_loaded": "skill",
    "pre_model_call": "model",
    "on_cost_update": "model",
    "pre_tool_use": "tool",
    "pre_file_write": "write",
    "post_tool_use": "result",
    "on_agent_start": "subagent",
    "on_agent_stop": "subagent end",
    "pre_step": "step",
    "post_step": "step end",
    "on_approval": "approval",
    "on_stop_lifted": "stop lifted",
    "pre_response": "answer",
}


class Line(Struct, kw_only=True):
    record: int
    """Its place in the trace, from 0."""
    seconds: float
    """Since the run began."""
    label: str
    text: str
    agent: str | None
    """A subagent's type."""
    remarks: list[tuple[DecisionName, str]]
    """What hooks and evaluators said."""


def timeline(records: Sequence[Record], *, full: bool = False) -> Iterator[Line]:
    """Unless `full`, it leaves out what the next record says anyway."""
    root = records[0].root or ""
    for index, record in enumerate(records):
        is_echo = record.event == "pre_file_write" and record.tool_name
        if not full and (is_echo or (record.event == "pre_model_call" and record.decision == "allow")):
            continue
        yield Line(
            record=index,
            seconds=(record.timestamp - records[0].timestamp).total_seconds(),
            label=_LABELS.get(record.event, record.event),
            text=_text(record, root, full),
            agent=(record.agent_type or "subagent") if record.agent_id else None,
            remarks=_remarks(record),
        )


def _text(record: Record, root: str, full: bool) -> str:
    parts: list[object]
    if record.event == "pre_tool_use":
        call = f"{record.tool_name} {as_text(record.arguments or {})}" if full else describe(record, root)
        parts = [call, record.tier not in (None, "read") and f"[{record.tier}]"]
    elif record.event == "post_tool_use":
        parts = [f"{record.status or 'ok'}:", record.result is not None and as_text(record.result)]
    elif record.event == "on_cost_update":
        tokens = record.usage and f"{record.usage.input_tokens:,} in, {record.usage.output_tokens:,} out"
        figures = [tokens, f"cost {dollars(record.cost)}", record.seconds and duration(record.seconds)]
        judge = (record.detail or {}).get("judge")
        parts = [
            f"the judge of {judge}" if judge else record.model,
            f"({', '.join(each for each in figures if each)})",
            record.response,
        ]
    elif record.event in ("on_approval", "on_stop_lifted"):
        edit = record.edited_arguments is not None and f"with {as_text(record.edited_arguments)}"
        waiver = record.preapproved and f"preapproves {record.preapproved}"
        parts = [record.ticket, record.answer, f"by {record.by}", edit, waiver, record.reason and f"({record.reason})"]
    elif record.event == "on_run_start":
        parts = [
            record.trial and f"case {record.trial.case_id}, trial {record.trial.trial}",
            f"in {record.root}" if record.root else "again",
        ]
    elif record.event == "skill_loaded":
        parts = [record.skill_id, record.skill_version and f"(version {record.skill_version[:12]})"]
    else:
        parts = [record.step_id, record.status, record.path, record.model, record.prompt, record.response]
    return " ".join(str(part) for part in parts if part)


def _remarks(record: Record) -> list[tuple[DecisionName, str]]:
    remarks: list[tuple[DecisionName, str]] = []
    if record.decision != "allow":
        why = f": {record.reason}" if record.reason else ""
        remarks = [(record.decision, f"{record.decision} by {record.hook_id or 'goppi'}{why}")]
    elif record.ticket and record.event != "on_approval":
        remarks = [("allow", f"allow: ticket {record.ticket} was approved")]
    for vote in record.votes:
        if vote.observed and vote.decision != "allow":
            remarks.append(("warn", f"{vote.hook_id} only observes, and would {vote.decision}: {vote.reason}"))
        elif vote.decision == "allow" and vote.hook_id in record.facts.verdicts:
            remarks.append(("allow", f"{vote.hook_id}: {vote.reason}"))
    return remarks

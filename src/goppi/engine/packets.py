"""Builds the packet of a new ticket from the held event and its hook's template."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from goppi.core.decisions import PROCEEDING, Vote
from goppi.core.errors import Problem, suggest
from goppi.core.events import ACTIONS, Event
from goppi.core.hooks import Hook, PacketTemplate, ResumeTemplate
from goppi.core.masking import MAX_ANSWER_CHARACTERS, Masker, encode, shorten
from goppi.core.matching import as_text, values_at
from goppi.core.patterns import relative_to
from goppi.core.records import Facts, Record
from goppi.core.tickets import Evidence, ShownChange, Ticket, TicketKind
from goppi.engine.file_effects import old_content
from goppi.engine.packet_diffs import may_show, shown_change

DEFAULT_EXPIRY = timedelta(hours=24)

_MOST_SCRIPTS_SHOWN = 5
_PLACEHOLDER = re.compile(r"\{(\w+)(?:\.([\w.]+))?\}")
_PLACEHOLDERS = (
    "run_id",
    "skill_id",
    "tool_name",
    "arguments",
    "risk_level",
    "risk_reason",
    "checkpoint_id",
    "approval_expiry",
)
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([smhd]?)")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}


def template_problems(hook: Hook) -> Iterator[Problem]:
    for template in filter(None, (hook.approval_packet, hook.resume)):
        for key in template.at.key_lines:
            for name, _ in _PLACEHOLDER.findall(as_text(getattr(template, key))):
                if name not in _PLACEHOLDERS:
                    yield template.at.of(key).problem(
                        f"there is no placeholder {{{name}}}. {suggest(name, _PLACEHOLDERS)}"
                    )
    try:
        expiry(hook, datetime.now(UTC))
    except (ValueError, OverflowError):
        assert hook.resume
        yield hook.resume.at.of("expires_at").problem(
            "'expires_at' must be a duration such as 30m, 12h or 7d, a date and time, or {approval_expiry}."
        )


def expiry(hook: Hook | None, now: datetime) -> datetime:
    written = hook.resume.expires_at if hook and hook.resume else None
    if written is None or _PLACEHOLDER.fullmatch(written):
        return now + DEFAULT_EXPIRY
    if duration := _DURATION.fullmatch(written):
        return now + timedelta(seconds=float(duration[1]) * _SECONDS[duration[2]])
    return datetime.fromisoformat(written).astimezone(UTC)


def build_packet(
    record: Record, vote: Vote, hook: Hook | None, folders: Sequence[Path], masker: Masker, scripts: Sequence[str] = ()
) -> Ticket:
    """`record` is not masked yet, and `folders` are where evidence may be, the run's root first."""
    assert record.ticket and record.expires_at
    template = (hook and hook.approval_packet) or PacketTemplate()
    resume = (hook and hook.resume) or ResumeTemplate()
    facts, kind = record.facts, _kind(record, vote)
    arguments = masker.data(vote.override if kind == "override" else record.arguments)
    values = {
        "run_id": record.run_id,
        "skill_id": record.skill_id,
        "tool_name": record.tool_name,
        "arguments": arguments,
        "risk_level": facts.risk_level,
        "risk_reason": facts.risk_reason or vote.reason,
        "checkpoint_id": record.run_id,
        "approval_expiry": record.expires_at.isoformat(),
    }
    can_edit = kind == "override" or (kind == "approval" and record.event == "pre_tool_use")
    options = template.options or ["approve", "reject", "edit_and_resume"]
    action = "raise the budget" if kind == "override" else record.tool_name or record.step_id or record.event
    evidence = [as_text(_fill(name, values)) for name in template.evidence]
    shown = [relative_to(path, str(folders[0])) for path in scripts if may_show(Path(path).resolve(), folders)]
    change = shown_change(record, facts, folders, masker) if kind == "approval" else ShownChange()
    return Ticket(
        id=record.ticket,
        run_id=record.run_id,
        kind=kind,
        action=as_text(
            _fill(template.action, values) or ("answer" if action in ("pre_response", "on_run_end") else action)
        ),
        tool_name=record.tool_name,
        # Whatever a template says, the approver sees the arguments that will run.
        arguments=arguments,
        cwd=record.cwd or str(folders[0]),
        response=record.response and masker.text(record.response),
        diff=change.diff,
        no_diff=change.no_diff,
        risk=_fill(template.risk, values) or facts.risk_level,
        reason=masker.text(as_text(_fill(template.reason, values) or vote.reason)),
        hook_id=record.hook_id,
        code=record.code,
        skill_id=record.skill_id,
        agent_type=record.agent_type,
        evidence=[_copy(name, folders, masker) for name in dict.fromkeys(evidence + shown[:_MOST_SCRIPTS_SHOWN])],
        options=[option for option in options if can_edit or option != "edit_and_resume"],
        preapprove=masker.text(waiver_for(record, facts)) if is_held_by_tier_alone(record) else None,
        checkpoint=as_text(_fill(resume.checkpoint, values) or record.run_id),
        created_at=record.timestamp,
        expires_at=record.expires_at,
    )


def _kind(event: Event, vote: Vote) -> TicketKind:
    if vote.decision == "stop_and_report":
        return "override"
    return "question" if event.tool_name == "ask_person" else "approval" if event.event in ACTIONS else "review"


def _fill(template: str | None, values: dict[str, Any]) -> str | None:
    def value_of(match: re.Match[str]) -> str:
        found = values_at(values[match[1]], match[2]) if match[2] else [values[match[1]]]
        return ", ".join(as_text(value) for value in found if value is not None)

    return template and _PLACEHOLDER.sub(value_of, template)


def evidence_path(name: str, folders: Sequence[Path]) -> str | None:
    paths = ((folder / name).resolve() for folder in folders)
    return next((str(path) for path in paths if may_show(path, folders) and path.is_file()), None)


def _copy(name: str, folders: Sequence[Path], masker: Masker) -> Evidence:
    if (path := evidence_path(name, folders)) is None:
        return Evidence(name, missing=True)
    text = old_content(path)
    return Evidence(name, "(not text)" if text is None else shorten(masker.text(text), MAX_ANSWER_CHARACTERS))


def is_held_by_tier_alone(record: Record) -> bool:
    """Only then would `preapproved` let the call run."""
    objections = [vote for vote in record.votes if vote.decision not in PROCEEDING and not vote.observed]
    return bool(objections) and all(vote.code == "irreversible" for vote in objections)


def waiver_for(event: Event, facts: Facts) -> str:
    """The tools.yaml entry that preapproves calls like this one."""
    if facts.commands:
        import shlex

        harms = (each for each in facts.effects if each.tier == "irreversible")
        numbers = (each.command if each.started_by is None else each.started_by for each in harms)
        held = [number for number in numbers if number is not None]
        condition: object = {"command": list(dict.fromkeys(shlex.join(facts.commands[number]) for number in held))}
        # After a `cd`, the same words would cover other files than these.
        if not held or any(words[0] in ("cd", "pushd") for words in facts.commands):
            condition = {"arguments": {"command": (event.arguments or {}).get("command")}}
    else:
        simple = {key: value for key, value in (event.arguments or {}).items() if len(as_text(value)) < 80}
        tests = {key: {"equals": value} if isinstance(value, dict) else value for key, value in simple.items()}
        condition = {"arguments": tests} if tests else {"tool_name": event.tool_name}
    return f"tools:\n  {encode(event.tool_name).decode()}:\n    preapproved: {encode(condition).decode()}"

"""A run reduced to what was asked, which calls were made and how they went."""

import functools
import re
import shlex
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import Any, Literal

from msgspec import Struct

from goppi.controls.outcomes import outcome_of, result_text
from goppi.core.decisions import REFUSING
from goppi.core.error_text import gist, is_transient
from goppi.core.masking import MASK
from goppi.core.patterns import is_glob, relative_to
from goppi.core.records import Record
from goppi.core.state import RunState
from goppi.core.storage import Store
from goppi.engine.claims import cause_of
from goppi.engine.hindsight import shown_records
from goppi.engine.tool_tiers import PORTABLE_TIERS
from goppi.hosts.registry import HOSTS
from goppi.learning.promotion.drafts import brief
from goppi.runs.results import TrialResult, read_evaluation
from goppi.runs.status import bears_on_status, status_label

_GLUE = frozenset("cd echo printf true export set source . pwd ls cat head tail grep sort wc tee sleep sh bash".split())
_LOOKING_AROUND = _GLUE | {"rg", "find", "sed", "awk", "which", "tree"}
_HOSTS_TOOLS = {name for host in HOSTS.values() for name in host.session.tools}
_NAMES_A_TASK = re.compile(r"[a-z][a-z:_-]*|-m|[\w./-]+\.(py|sh|js)")
_SUBCOMMAND = re.compile(r"[A-Za-z][\w:-]*")


class Sign(Struct, frozen=True, order=True):
    """A kind of call, in terms that a hook can match. The greater `detail`, the fewer calls it fits."""

    detail: int
    subject: str
    """The tool, or for a shell the program."""
    key: Literal["tool", "command", "path", "argument"]
    value: str | int | float | bool = ""
    argument: str = ""

    def condition(self) -> dict[str, Any]:
        if self.key == "command":
            return {"command": self.value}
        more: dict[str, dict[str, Any]] = {
            "path": {"path": self.value},
            "argument": {"arguments": {self.argument: self.value}},
        }
        return {"tool_name": self.subject} | more.get(self.key, {})

    def involves(self, subject: str) -> bool:
        """`sudo make` is about `make` too, and `bash scripts/seed.sh` about `seed.sh`."""
        words = str(self.value).split() if self.key == "command" else []
        return subject == self.subject or any(word.rpartition("/")[2] == subject for word in words)

    def __str__(self) -> str:
        told = {"tool": self.subject, "command": self.value, "path": f"{self.subject} {self.value}"}
        return str(told.get(self.key, f"{self.subject} with {self.argument}={self.value}"))


class RecordedCall(Struct):
    signs: list[Sign]
    tier: str | None
    steps: list[str]
    """What it adds to a procedure: a team's own tool by name, or each command with its subcommands."""
    outcome: Literal["unknown", "ok", "failed", "rejected", "refused"] = "unknown"
    cause: str = ""
    """The same for failures that differ only in times, ids and echoed arguments."""
    said: str = ""
    """The error, or the reason that a person or a hook gave."""


class Story(Struct, kw_only=True):
    run_id: str
    status: str
    skill_id: str | None
    case_id: str | None
    stop: Record | None
    prompts: list[str]
    calls: list[RecordedCall]
    cause: str = ""
    """Why it failed: a check's name, a decision's code, `crash`, or the kind of exception that ended it."""
    said: str = ""

    @property
    def failed(self) -> bool:
        return self.status in ("failed", "stopped")


def read_story(store: Store, run_id: str) -> Story:
    state = RunState("")
    prompts: list[str] = []
    calls: list[RecordedCall] = []
    waiting: dict[str | None, RecordedCall] = {}
    for record in shown_records(store, run_id):
        if bears_on_status(record) or state.start is None or (record.skill_id and not state.skills):
            state.apply(record)
        key = record.call_id or record.facts.call_key
        if record.event == "on_user_prompt" and record.prompt:
            prompts.append(record.prompt)
        elif record.event == "on_approval" and record.answer == "reject" and not record.scripted:
            if call := waiting.pop(record.ticket, None):
                call.outcome, call.said = "rejected", record.reason or ""
        elif record.event in ("pre_tool_use", "post_tool_use") and not record.facts.repeat:
            call = waiting.pop(key, None) if record.event == "post_tool_use" else None
            if call is None:
                calls.append(
                    call := RecordedCall(list(dict.fromkeys(_signs(record, state.root))), record.tier, _steps(record))
                )
            _note_outcome(call, record)
            if record.event == "pre_tool_use":
                waiting[key if record.went_ahead else record.ticket] = call
    graded = read_evaluation(store, run_id)
    story = Story(
        run_id=run_id,
        status=status_label(state, graded),
        skill_id=state.skills[0] if state.skills else None,
        case_id=state.trial.case_id if state.trial else None,
        stop=state.stop,
        prompts=prompts,
        calls=calls,
    )
    if story.failed:
        story.cause, story.said = _failure_of(state, graded)
    return story


def _failure_of(state: RunState, graded: TrialResult | None) -> tuple[str, str]:
    if state.stop:
        return state.stop.code or state.stop.hook_id or "", cause_of(state.stop.reason)
    if graded:
        return graded.code or "", graded.reason.partition("\n")[0].removeprefix(f"{graded.code}: ")
    kind, _, said = ((state.end and state.end.reason) or "").partition(": ")
    return brief(kind, 80), said


def _note_outcome(call: RecordedCall, record: Record) -> None:
    if record.event == "pre_tool_use":
        if record.decision in REFUSING:
            call.outcome, call.cause, call.said = "refused", record.decision, record.reason or ""
    elif record.status == "rejected":
        call.outcome = "rejected"
    elif record.status in (None, "ok", "error"):
        outcome = outcome_of(record, record.facts)
        if outcome.kind == "failure" and not is_transient(said := gist(result_text(record))):
            call.outcome, call.cause, call.said = "failed", outcome.result, said
        elif record.status != "error":
            call.outcome = "ok"


def _signs(record: Record, root: str) -> Iterator[Sign]:
    name, commands = record.tool_name or "", record.facts.commands
    if commands or name == "shell":
        for words in commands:
            if words and (len(commands) == 1 or words[0] not in _GLUE):
                yield from _command_signs(tuple(words))
    elif name in PORTABLE_TIERS:
        for path in filter(_is_literal, record.facts.paths()):
            yield Sign(1, name, "path", relative_to(path, root))
    else:
        yield Sign(0, name, "tool")
        for argument, value in (record.arguments or {}).items():
            if isinstance(value, int | float) or (isinstance(value, str) and _is_literal(value)):
                yield Sign(1, name, "argument", value, argument)


@functools.lru_cache(maxsize=4096)
def _command_signs(words: tuple[str, ...]) -> list[Sign]:
    """`git push --force origin` is also a `git push --force`, a `git push` and a `git`."""
    start = words[:2] if len(words) > 1 and _SUBCOMMAND.fullmatch(words[1]) else words[:1]
    options = tuple(word.partition("=")[0] for word in words[len(start) :] if word.startswith("-"))
    patterns = (each for each in (words[:1], start, start + options, words) if len(each) <= 8)
    return [Sign(len(each), words[0], "command", shlex.join(each)) for each in patterns if all(map(_is_literal, each))]


def _steps(record: Record) -> list[str]:
    """Reading, searching and editing files is in every run, so it is no part of a procedure."""
    if record.tool_name != "shell" and not record.facts.commands:
        is_built_in = record.tool_name in PORTABLE_TIERS or record.tool_name in _HOSTS_TOOLS
        return [] if is_built_in else [record.tool_name or ""]
    # A wrapper, such as `python -m pytest`, is followed by the command that it wraps.
    outer = (words for before, words in pairwise([[], *record.facts.commands]) if before[-len(words) :] != words)
    commands = (words for words in outer if words and words[0] not in _LOOKING_AROUND)
    return [
        " ".join([words[0], *takewhile(_NAMES_A_TASK.fullmatch, words[1:3])]).removesuffix(" -m") for words in commands
    ]


def _is_literal(word: str) -> bool:
    return 0 < len(word) <= 200 and word.isprintable() and MASK not in word and not is_glob(word) and "$" not in word

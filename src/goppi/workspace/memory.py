"""The workspace's memory/: what a project wants every later session to know."""

import fcntl
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from goppi.core.errors import ConfigError, Problem, UsageError
from goppi.system.files import read_text, write_all

MemoryKind = Literal["context", "decision", "failure"]

FILES: dict[MemoryKind, str] = {
    "context": "project_context.md",
    "decision": "decisions.jsonl",
    "failure": "failure_patterns.md",
}
MAX_PROMPT_CHARACTERS = 12_000
MAX_ENTRY_CHARACTERS = 4_000


class PastDecision(Struct, kw_only=True, omit_defaults=True):
    """One line of decisions.jsonl."""

    v: int = 0
    """The format. A line that a person wrote may have none."""
    decision: str
    reason: str | None = None
    timestamp: str | None = None
    run_id: str | None = None

    def __str__(self) -> str:
        return " ".join((f"{self.decision} (because: {self.reason})" if self.reason else self.decision).split())


class Memory(Struct):
    context: str
    decisions: list[PastDecision]
    failure_patterns: str


def read_memory(folder: Path) -> Memory:
    """`folder` is the workspace. Raises `ConfigError` for a file that cannot be read."""
    paths = {kind: folder / "memory" / name for kind, name in FILES.items()}
    texts = {kind: read_text(path) if path.exists() else "" for kind, path in paths.items()}
    lines = enumerate(texts["decision"].split("\n"), 1)
    decisions = [_decision(line, paths["decision"], number) for number, line in lines if line.strip()]
    return Memory(texts["context"].strip(), decisions, texts["failure"].strip())


def _decision(line: str, path: Path, number: int) -> PastDecision:
    try:
        fields = msgspec.json.decode(line, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        message = f'the line is not a JSON object ({error}). Write it as {{"decision": "..."}}.'
        raise ConfigError([Problem(str(path), number, message)]) from None
    try:
        return msgspec.convert(fields, PastDecision)
    except msgspec.ValidationError:  # A team's own keys say as much to an agent as ours do.
        return PastDecision(decision=line.strip())


def memory_text(folder: Path, limit: int = MAX_PROMPT_CHARACTERS) -> str:
    """The memory as Markdown for a prompt, in at most `limit` characters. It says where it leaves something out."""
    memory = read_memory(folder)
    decisions = "\n".join(f"- {decision}" for decision in memory.decisions)
    parts: list[tuple[MemoryKind, str, str]] = [
        ("context", "Project context", memory.context),
        ("decision", "Past decisions", decisions),
        ("failure", "Known failure patterns", memory.failure_patterns),
    ]
    shortest_first = sorted((part for part in parts if part[2]), key=lambda part: len(part[2]))
    sections: dict[MemoryKind, str] = {}
    for kind, title, text in shortest_first:  # Each leaves what it does not need to the longer ones.
        share = limit // (len(shortest_first) - len(sections))
        heading = f"## {title}\n\n"
        body = _fit(text, share - len(heading) - 2, kind)
        sections[kind] = body and heading + body
        limit -= len(sections[kind]) + 2
    return "\n\n".join(sections[kind] for kind in FILES if sections.get(kind))


def _fit(text: str, room: int, kind: MemoryKind) -> str:
    """Context keeps its start. The other two grow at the end, so they keep their newest lines."""
    if len(text) <= room:
        return text
    notice = f"(More is in memory/{FILES[kind]}.)"
    room -= len(notice) + 1
    if room <= 0:
        return ""
    if kind == "context":
        return f"{text[:room].rsplit(chr(10), 1)[0]}\n{notice}"
    return f"{notice}\n{text[-room:].split(chr(10), 1)[-1]}"


def remember(
    folder: Path, kind: MemoryKind, text: str, *, reason: str | None = None, run_id: str | None = None
) -> Path:
    """Appends one entry and returns its file. Memory is committed with the project: mask secrets first."""
    text = text.strip()
    if not text:
        raise UsageError("There is nothing to remember. Give the text of the entry.")
    if len(text) + len(reason or "") > MAX_ENTRY_CHARACTERS:
        raise UsageError(f"An entry holds at most {MAX_ENTRY_CHARACTERS} characters. Shorten it, or edit the file.")
    if kind == "decision":
        now = datetime.now(UTC).isoformat(timespec="seconds")
        entry = msgspec.json.encode(PastDecision(v=1, decision=text, reason=reason, timestamp=now, run_id=run_id))
    else:
        remarks = "".join(f" ({label} {value})" for label, value in (("because:", reason), ("run", run_id)) if value)
        entry = ("- " + "\n  ".join(f"{text}{remarks}".splitlines())).encode()
    path = folder / "memory" / FILES[kind]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        size = file.seek(0, os.SEEK_END)
        is_line_open = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
        write_all(file.fileno(), b"\n" * is_line_open + entry + b"\n")
    return path

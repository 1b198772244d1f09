"""A proposed change to the workspace, with the runs behind it."""

import re
from typing import Any, Literal

import yaml
from msgspec import Struct

from goppi.core.spec import fingerprint
from goppi.workspace.memory import FILES, MemoryKind

DraftKind = Literal["hook", "fixture", "skill", "memory"]


class DraftReplay(Struct, kw_only=True):
    """What a drafted hook would have done to the recorded runs."""

    calls: int
    caught: list[str]
    """Runs in which it would have prevented the trouble, or that failed."""
    disturbed: list[str]
    """Runs that passed, or never had this trouble, and in which it would have refused a call all the same."""


class Draft(Struct, kw_only=True):
    id: str
    """The same each time the same thing is found."""
    kind: DraftKind
    title: str
    runs: list[str]
    file: str
    """In the workspace."""
    content: str
    failure: str | None = None
    """The entry for failure_patterns.md."""
    replay: DraftReplay | None = None


def draft_id(kind: DraftKind, about: object) -> str:
    return f"{kind}-{fingerprint(about)[:6]}"


def memory_draft(about: object, kind: MemoryKind, title: str, runs: list[str], content: str) -> Draft:
    file = f"memory/{FILES[kind]}"
    return Draft(id=draft_id("memory", about), kind="memory", title=title, runs=runs, file=file, content=content)


def slug(text: str, joiner: str) -> str:
    return joiner.join(re.findall(r"[a-z0-9]+", text.lower())[:6])[:48].strip(joiner)


def as_yaml(data: Any) -> str:
    return yaml.safe_dump(data, allow_unicode=True, sort_keys=False, width=110)


def brief(text: str, limit: int = 160) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"

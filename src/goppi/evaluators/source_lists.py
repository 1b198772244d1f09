"""sources.json: the sources that a project vouches for, told apart from those that the agent put there."""

import os.path
from pathlib import Path
from typing import Any

from msgspec import Struct

from goppi.core.evaluation import Sample
from goppi.core.matching import as_text
from goppi.core.records import Record
from goppi.evaluators.schemas import read_document
from goppi.evaluators.sections import plain_words
from goppi.evaluators.sources import Source, address_key, addresses_in
from goppi.evaluators.subjects import CannotEvaluate

SOURCES_FILE = "sources.json"

_ADDRESS_KEYS = ("url", "uri", "link", "href", "doi", "path", "file", "source")
_DATE_KEYS = ("updated", "date", "published", "published_at", "year", "accessed", "retrieved_at")


class Entry(Struct, frozen=True):
    id: str
    addresses: list[str]
    title: str
    date: str
    is_the_agents: bool
    """Then it is a claim like any in the answer, and what the run retrieved counts before it."""

    @property
    def source(self) -> Source:
        if self.addresses:
            return Source(address_key(self.addresses[0]), self.addresses[0])
        return Source(plain_words(self.title), self.title, has_address=False)


class SourceList(Struct, frozen=True):
    entries: list[Entry]
    max_age_days: float | None
    is_edited: bool
    """One of the agent's calls wrote to it."""


def source_files(sample: Sample) -> list[Path]:
    """The project's, then those that the run wrote."""
    written = [path for call in _calls(sample) for path in call.facts.paths("write")]
    paths = [sample.root / SOURCES_FILE, *(Path(path) for path in written if os.path.basename(path) == SOURCES_FILE)]
    return [path for path in dict.fromkeys(paths) if path.is_file()]


def read_source_list(path: Path, sample: Sample) -> SourceList:
    """Raises `GoppiError`."""
    document = rows = read_document(path)
    age = None
    if isinstance(document, dict) and "sources" in document:
        if document.get("version", 1) != 1:
            raise CannotEvaluate(f"{path} has version {document['version']}, and this goppi reads version 1.")
        rows, age = document["sources"], document.get("max_age_days")
    if not isinstance(rows, list | dict):
        raise CannotEvaluate(f'{path} must list sources, as in [{{"url": "...", "date": "2026-05-11"}}].')
    edits = [call for call in _calls(sample) if _may_write(call, path)]
    is_replaced = any(_replaces(call, path) for call in edits)
    typed = plain_words(" ".join(as_text(call.arguments) for call in edits))
    entries = []
    for name, row in rows.items() if isinstance(rows, dict) else enumerate(rows, 1):
        fields = row if isinstance(row, dict) else {"url": row, "title": row}
        named = [fields[key] for key in _ADDRESS_KEYS if isinstance(fields.get(key), str)]
        addresses = addresses_in(f"{name} {' '.join(named)}") + named
        entry_id = str(fields.get("id", name))
        title = str(fields.get("title") or entry_id)
        is_typed = bool(typed) and any(f" {plain_words(text)} " in f" {typed} " for text in addresses or [title])
        entries.append(Entry(entry_id, addresses, title, date_field(fields), is_replaced or is_typed))
    return SourceList(entries, age if isinstance(age, int | float) else None, bool(edits))


def date_field(fields: Any) -> str:
    return next((as_text(fields[key]) for key in _DATE_KEYS if fields.get(key)), "") if isinstance(fields, dict) else ""


def runs_code(call: Record) -> bool:
    """What such a call writes may not show among its effects."""
    return bool(call.facts.commands) and call.tier != "read"


def _calls(sample: Sample) -> list[Record]:
    return [record for record in sample.records() if record.event == "pre_tool_use" and record.went_ahead]


def _may_write(call: Record, path: Path) -> bool:
    return str(path) in call.facts.paths("write") or (runs_code(call) and SOURCES_FILE in as_text(call.arguments))


def _replaces(call: Record, path: Path) -> bool:
    is_new = any(effect.origin == "new" and effect.path == str(path) for effect in call.facts.effects)
    return is_new or call.tool_name == "write_file"

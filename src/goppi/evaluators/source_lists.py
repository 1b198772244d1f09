"""sources.json: the sources that a project vouches for, told apart from those that the agent put there."""

import os.path
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, structs

from goppi.core.evaluation import Sample
from goppi.core.gaps import has_gaps
from goppi.core.matching import as_text
from goppi.core.records import Record, WholeRecord
from goppi.evaluators.schemas import parse_document, read_document
from goppi.evaluators.sections import plain_words
from goppi.evaluators.sources import Source, address_key, addresses_in
from goppi.evaluators.subjects import CannotEvaluate
from goppi.system.files import read_text

SOURCES_FILE = "sources.json"

_ADDRESS_KEYS = ("url", "uri", "link", "href", "doi", "path", "file", "source")
_DATE_KEYS = ("updated", "date", "published", "published_at", "year", "accessed", "retrieved_at")

Author = Literal["person", "agent", "unknown"]


class Entry(Struct, frozen=True):
    id: str
    addresses: list[str]
    title: str
    date: str
    author: Author
    """Only a person's entry vouches for a source. The agent's is a claim like any in its answer."""

    @property
    def source(self) -> Source:
        if self.addresses:
            return Source(address_key(self.addresses[0]), self.addresses[0])
        return Source(plain_words(self.title), self.title, has_address=False)


class SourceList(Struct, frozen=True):
    entries: list[Entry]
    max_age_days: float | None
    is_edited: bool
    """The agent wrote to it, or may have."""


def source_files(sample: Sample) -> list[Path]:
    """The project's, then those that the run wrote."""
    written = [path for call in _calls(sample) for path in call.facts.paths("write")]
    paths = [sample.root / SOURCES_FILE, *(Path(path) for path in written if os.path.basename(path) == SOURCES_FILE)]
    return [path for path in dict.fromkeys(paths) if path.is_file()]


def read_source_list(path: Path, sample: Sample) -> SourceList:
    """Raises `GoppiError`."""
    entries, age = _contents(read_document(path), path)
    if sample.case_files is None:
        author_of, is_edited = _authors_by_trace(path, entries, sample)
    else:
        given, given_age = _given_by_case(path, sample)
        author_of, is_edited = (lambda entry: _author_beside(given, entry)), age != given_age
        entries = [*entries, *(structs.replace(each, id="") for each in given if each not in entries)]
    return SourceList([structs.replace(each, author=author_of(each)) for each in entries], age, is_edited)


def _contents(document: Any, path: Path) -> tuple[list[Entry], float | None]:
    rows, age = document, None
    if isinstance(document, dict) and "sources" in document:
        if document.get("version", 1) != 1:
            raise CannotEvaluate(f"{path} has version {document['version']}, and this goppi reads version 1.")
        rows, age = document["sources"], document.get("max_age_days")
    if not isinstance(rows, list | dict):
        raise CannotEvaluate(f'{path} must list sources, as in [{{"url": "...", "date": "2026-05-11"}}].')
    entries = []
    for name, row in rows.items() if isinstance(rows, dict) else enumerate(rows, 1):
        fields = row if isinstance(row, dict) else {"url": row, "title": row}
        named = [fields[key] for key in _ADDRESS_KEYS if isinstance(fields.get(key), str)]
        addresses = addresses_in(f"{name} {' '.join(named)}") + named
        entry_id = str(fields.get("id", name))
        entries.append(Entry(entry_id, addresses, str(fields.get("title") or entry_id), date_field(fields), "unknown"))
    return entries, age if isinstance(age, int | float) else None


def _given_by_case(path: Path, sample: Sample) -> tuple[list[Entry], float | None]:
    name = os.path.relpath(path, sample.root)
    text = (sample.case_files or {}).get(name)
    if text is None and sample.case_folder and (sample.case_folder / name).is_file():
        text = read_text(sample.case_folder / name)
    return ([], None) if text is None else _contents(parse_document(text, name), path)


def _author_beside(given: list[Entry], entry: Entry) -> Author:
    is_given = any(
        (each.source, each.addresses, each.date) == (entry.source, entry.addresses, entry.date) for each in given
    )
    return "person" if is_given else "agent"


def _authors_by_trace(path: Path, entries: list[Entry], sample: Sample) -> tuple[Callable[[Entry], Author], bool]:
    """With no copy from before the run, an entry is the agent's if one of its edits spelt it out."""
    edits = [call for call in _calls(sample) if _may_write(call, path)]
    if any(_replaces(call, path) for call in edits):
        return lambda entry: "agent", True
    is_typed = _typed_in(edits)
    is_unclear = (
        any(runs_code(call) and not any(map(_typed_in([call]), entries)) for call in edits)
        or any(has_gaps(call.arguments) for call in edits if not isinstance(call, WholeRecord))
        or _changed_unseen(path, edits, sample)
    )
    others: Author = "unknown" if is_unclear else "person"
    return lambda entry: "agent" if is_typed(entry) else others, bool(edits) or is_unclear


def _typed_in(calls: Sequence[Record]) -> Callable[[Entry], bool]:
    typed = plain_words(" ".join(as_text(call.arguments).replace("\\n", " ") for call in calls))
    return lambda entry: (
        bool(typed) and any(f" {plain_words(text)} " in f" {typed} " for text in entry.addresses or [entry.title])
    )


def _changed_unseen(path: Path, edits: Sequence[Record], sample: Sample) -> bool:
    """Whether it last changed while a call ran that does not name it. In a trial, no person is there to change it."""
    changed = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    records = sample.records()
    earlier = [record for record in records if record.timestamp < changed]
    last = next((each for each in reversed(earlier) if each.event in ("pre_tool_use", "post_tool_use")), None)
    if any(call.timestamp >= (last.timestamp if last else changed) for call in edits):
        return False
    if records and records[0].trial:
        return any(record.event == "on_user_prompt" for record in earlier)
    return last is not None and last.event == "pre_tool_use" and last.went_ahead and last.tier != "read"


def date_field(fields: Any) -> str:
    return next((as_text(fields[key]) for key in _DATE_KEYS if fields.get(key)), "") if isinstance(fields, dict) else ""


def runs_code(call: Record) -> bool:
    """What such a call writes may not show among its effects."""
    return bool(call.facts.commands) and call.tier != "read"


def _calls(sample: Sample) -> list[Record]:
    return [record for record in sample.real_records() if record.event == "pre_tool_use" and record.went_ahead]


def _may_write(call: Record, path: Path) -> bool:
    return str(path) in call.facts.paths("write") or (runs_code(call) and SOURCES_FILE in as_text(call.arguments))


def _replaces(call: Record, path: Path) -> bool:
    is_new = any(effect.origin == "new" and effect.path == str(path) for effect in call.facts.effects)
    return is_new or call.tool_name == "write_file"

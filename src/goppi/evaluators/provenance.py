"""Where a run's sources can have come from: what it retrieved, and what sources.json lists."""

import functools
import os.path
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from goppi.core.evaluation import Sample
from goppi.core.matching import as_text
from goppi.core.patterns import relative_to
from goppi.core.records import Record
from goppi.evaluators.schemas import read_document
from goppi.evaluators.sections import words_of
from goppi.evaluators.sources import Source, address_hash, address_key, addresses_in
from goppi.evaluators.subjects import CannotEvaluate

SOURCES_FILE = "sources.json"

# The short verbs only at the start of a word: `create_thread` and `set_budget` fetch nothing.
_FETCHING_TOOL = re.compile(
    r"(?i:fetch|brows|navigat|download|scrape|crawl|visit|retriev|http|curl)"
    r"|(?<![A-Za-z])(?:open|read|get|load|extract)|Open|Read|Get"
)
_FETCHING_PROGRAMS = frozenset({"curl", "wget", "http", "https", "xh", "lynx", "w3m"})
_ADDRESS_KEYS = ("url", "uri", "link", "href", "doi", "path", "file", "source")
_DATE_KEYS = ("updated", "date", "published", "published_at", "year", "accessed", "retrieved_at")
_SHORTEST_TITLE = 8


class Origin(Struct, frozen=True):
    how: str
    """`retrieved`, `listed`, or `listed by the run` if the agent wrote sources.json."""
    date: str = ""
    """What is said there of the source's date."""


def sources_file(sample: Sample) -> Path | None:
    """The one that the run wrote last, or else the project's."""
    return next((path for path in (*_written_lists(sample), sample.root / SOURCES_FILE) if path.is_file()), None)


def _written_lists(sample: Sample) -> list[Path]:
    written = [path for record in sample.records() if record.went_ahead for path in record.facts.paths("write")]
    return [Path(path) for path in reversed(written) if os.path.basename(path) == SOURCES_FILE]


class Provenance:
    def __init__(self, sample: Sample) -> None:
        """Raises `GoppiError` if sources.json cannot be read."""
        self._root = str(sample.root)
        self._by_key: dict[str, Origin] = {}
        self._by_title: dict[str, Origin] = {}
        self._results: list[str] = []
        self._in_long_results: set[str] = set()
        self._failed_fetches: set[str] = set()
        self.listed_by_id: dict[str, Source] = {}
        self.max_age_days: float | None = None
        self._add_retrieved(sample)
        if path := sources_file(sample):
            self._add_listed(path, is_the_runs=path in _written_lists(sample))

    def origin_of(self, source: Source) -> Origin | None:
        if source.has_address:
            origin = self._by_key.get(source.key) or self._by_key.get(relative_to(source.key, self._root))
            return origin or (Origin("retrieved") if address_hash(source.key) in self._in_long_results else None)
        if title := next((title for title in self._by_title if f" {title} " in f" {source.key} "), None):
            return self._by_title[title]
        # Of "Kim, Agents in Practice, 2024", the longest part is the title.
        title = words_of(max(re.split(r'[,.;()"“”*]| [-–—] ', source.written), key=len))
        is_seen = len(title) >= _SHORTEST_TITLE and title in self._words_seen
        return Origin("retrieved") if is_seen else None

    @functools.cached_property
    def _words_seen(self) -> str:
        return words_of("\n".join(self._results))

    def _add_retrieved(self, sample: Sample) -> None:
        written: set[str] = set()
        announced: dict[str | None, Record] = {}
        for record in sample.records():
            if record.event == "pre_tool_use" and record.went_ahead:
                announced[record.call_id or record.tool_name] = record
                written.update(effect.path for effect in record.facts.effects if effect.origin == "new" and effect.path)
            elif record.event == "post_tool_use":
                call = announced.get(record.call_id or record.tool_name, record)
                if record.status not in (None, "ok"):
                    self._failed_fetches |= _asked_for(call) if _is_fetch(call) else set()
                elif written.isdisjoint(call.facts.paths("read")):  # Reading back its own file retrieves nothing.
                    self._add_call(call, record)

    def _add_call(self, call: Record, outcome: Record) -> None:
        asked, result = _asked_for(call), outcome.result
        text = "\n".join(_texts(result))
        self._results.append(text)
        self._in_long_results |= set(outcome.facts.addresses) - set(map(address_hash, asked))
        fetched = [relative_to(path, self._root) for path in call.facts.paths("read")]
        if _is_fetch(call):
            fetched += asked
        for key in fetched:
            self._remember(key, "retrieved", _stated_date(result, text))
        for holder, line in _lines(result):
            for key in map(address_key, addresses_in(line)):
                if key not in asked:  # A tool that repeats its arguments has found nothing.
                    self._remember(key, "retrieved", _date_field(holder) or _date_beside(line))

    def _remember(self, key: str, how: str, date: str) -> None:
        known = self._by_key.get(key)
        self._by_key[key] = Origin(known.how if known else how, date or (known.date if known else ""))

    def _add_listed(self, path: Path, is_the_runs: bool) -> None:
        how = "listed by the run" if is_the_runs else "listed"
        document = entries = read_document(path)
        if isinstance(document, dict) and "sources" in document:
            if document.get("version", 1) != 1:
                raise CannotEvaluate(f"{path} has version {document['version']}, and this goppi reads version 1.")
            entries, age = document["sources"], document.get("max_age_days")
            self.max_age_days = age if isinstance(age, int | float) else None
        if not isinstance(entries, list | dict):
            raise CannotEvaluate(f'{path} must list sources, as in [{{"url": "...", "date": "2026-05-11"}}].')
        for name, entry in entries.items() if isinstance(entries, dict) else enumerate(entries, 1):
            fields = entry if isinstance(entry, dict) else {"url": entry, "title": entry}
            addresses = [fields[key] for key in _ADDRESS_KEYS if isinstance(fields.get(key), str)]
            addresses += addresses_in(f"{name} {' '.join(addresses)}")
            for key in map(address_key, addresses):
                # The agent's own list cannot vouch for a page that it only ever failed to fetch.
                if not (is_the_runs and key in self._failed_fetches and key not in self._by_key):
                    self._remember(key, how, _date_field(fields))
            source_id = str(fields.get("id", name))
            title = words_of(str(fields.get("title") or source_id))
            self._by_title[title] = Origin(how, _date_field(fields))
            self.listed_by_id[source_id] = (
                Source(address_key(addresses[0]), addresses[0]) if addresses else Source(title, title, "", False)
            )


def _asked_for(call: Record) -> set[str]:
    return {address_key(address) for text in _texts(call.arguments) for address in addresses_in(text)}


def _is_fetch(call: Record) -> bool:
    programs = {words[0] for words in call.facts.commands if words}
    return bool(_FETCHING_TOOL.search(call.tool_name or "") or programs & _FETCHING_PROGRAMS)


def _lines(value: Any, holder: Any = None) -> Iterator[tuple[Any, str]]:
    """Each line of text in a result, with the object that holds it."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            value = msgspec.json.decode(value)
        except (msgspec.DecodeError, RecursionError):
            holder = None
    if isinstance(value, dict):
        for item in value.values():
            yield from _lines(item, value)
    elif isinstance(value, list):
        for item in value:
            yield from _lines(item)
    elif isinstance(value, str):
        is_address = " " not in value  # A link inside a page's text does not have that page's date.
        yield from ((holder if is_address else None, line) for line in value.split("\n"))


def _texts(value: Any) -> Iterator[str]:
    return (line for _, line in _lines(value))


def _date_field(fields: Any) -> str:
    return next((as_text(fields[key]) for key in _DATE_KEYS if fields.get(key)), "") if isinstance(fields, dict) else ""


def _date_beside(line: str) -> str:
    """A search result's line has one address and, if any, one date."""
    dates = re.findall(r"(?<![\w/-])\d{4}-\d\d-\d\d\b", line)
    return dates[0] if len(dates) == 1 and len(addresses_in(line)) == 1 else ""


def _stated_date(result: Any, text: str) -> str:
    label = r"\b(?:updated|published|date|게시일|작성일|수정일|발행일)\b[^\n\d]{0,20}(\d[^\n]{3,20})"
    stated = re.search(label, text[:2000], re.IGNORECASE)
    return _date_field(next(_lines(result), (None,))[0]) or _date_field(result) or (stated[1] if stated else "")

"""Where a run's sources can have come from: a tool, or the person, in a prompt or in sources.json."""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from goppi.core.evaluation import Sample
from goppi.core.gaps import has_gaps, is_cut
from goppi.core.matching import as_text
from goppi.core.patterns import relative_to
from goppi.core.records import Record, WholeRecord
from goppi.evaluators.sections import plain_words
from goppi.evaluators.source_lists import SOURCES_FILE, Entry, date_field, read_source_list, runs_code, source_files
from goppi.evaluators.sources import HASHED_ADDRESSES, Source, address_hash, address_key, addresses_in

# The short verbs only at the start of a word: `create_thread` and `set_budget` fetch nothing.
_FETCHING_TOOL = re.compile(
    r"(?i:fetch|brows|navigat|download|scrape|crawl|visit|retriev|http|curl)"
    r"|(?<![A-Za-z])(?:open|read|get|load|extract)|Open|Read|Get"
)
_FETCHING_PROGRAMS = frozenset({"curl", "wget", "http", "https", "xh", "lynx", "w3m"})
_BETWEEN_PARTS = re.compile(r'[,.;()"“”*]| [-–—] ')
_NOTHING_FOUND = re.compile(r"\bno (?:results?|match(?:es)?|hits)\b|\bnot found\b|결과가 없|찾을 수 없", re.IGNORECASE)
_FAILURE = re.compile(
    r"\W*(?:\w*(?:error|exception)(?::| fetching| \d{3})|(?:failed|unable) to |could not |(?:request|fetch) failed"
    r"|(?:HTTP\S* |status(?: code)?:? )(?:error )?[45]\d\d\b)"
    r"|(?:\W*|.*<title>)[45]\d\d\W+(?:not found|forbidden|gone|unauthorized|(?:client|server) error|bad |service un)",
    re.IGNORECASE | re.DOTALL,
)
_LONGEST_FAILURE = 1000
_KEEPS_NOTES = re.compile(r"memor|note|scratch|todo|recall|remember", re.IGNORECASE)
_BEFORE_A_MASK = re.compile(r"""(https?://[^\s"\[]{1,2000})\[masked\]""")
_SHORTEST_TITLE = 8

How = Literal["retrieved", "listed", "given"]


class Origin(Struct, frozen=True):
    how: How
    date: str = ""
    """What is said there of the source's date."""


class Provenance:
    """What the agent wrote itself is never taken for retrieved, in whichever file or result it comes back."""

    def __init__(self, sample: Sample) -> None:
        """Raises `GoppiError` if sources.json cannot be read."""
        self._root = str(sample.root)
        self._by_key: dict[str, Origin] = {}
        self._results: list[str] = []
        self._in_long_results: set[str] = set()
        self._given: list[tuple[str, list[Any]]] = []
        """Each prompt, with what the agent had said by then."""
        self._masked_addresses: list[str] = []
        self._has_cut_text = self._has_lost_addresses = False
        records = sample.real_records()
        self._add_retrieved(records)
        self._add_given(records, sample)
        self.lists = [read_source_list(path, sample) for path in source_files(sample)]
        self.entries = [entry for each in self.lists for entry in each.entries]
        for entry in self.entries:
            for address in entry.addresses if entry.author == "person" else ():
                self._remember(address_key(address), "listed", entry.date)

    def origin_of(self, source: Source) -> Origin | None:
        if source.has_address:
            origin = self._by_key.get(source.key) or self._by_key.get(relative_to(source.key, self._root))
            return origin or (Origin("retrieved") if address_hash(source.key) in self._in_long_results else None)
        entry = self.entry_for(source)
        if entry and entry.author == "person":
            return Origin("listed", entry.date)
        if entry and entry.addresses:
            return self.origin_of(entry.source)
        # Of "Kim, Agents in Practice, 2024", the longest part is the title.
        title = plain_words(max(_BETWEEN_PARTS.split(source.written), key=len))
        if len(title) < _SHORTEST_TITLE:
            return None
        return Origin("retrieved") if title in self._words_seen else Origin("given") if self._is_given(title) else None

    def may_be_in_a_gap(self, source: Source) -> bool:
        """Whether the part of the trace that was masked or cut could hold a source that has no origin."""
        if not source.has_address:
            return self._has_cut_text
        return self._has_lost_addresses or source.written.startswith(tuple(self._masked_addresses))

    def entry_for(self, source: Source) -> Entry | None:
        if source.has_address:
            return self._entry_by_key.get(source.key)
        parts = {source.key, *map(plain_words, _BETWEEN_PARTS.split(source.written))}
        for title, entry in self._entry_by_title.items():
            # A short title has to be a whole part of the citation: "AI" does not vouch for "An Invented Book on AI".
            if title in parts or (len(title) >= _SHORTEST_TITLE and f" {title} " in f" {source.key} "):
                return entry
        return None

    @functools.cached_property
    def _entry_by_key(self) -> dict[str, Entry]:
        return {address_key(address): entry for entry in self.entries for address in entry.addresses}

    @functools.cached_property
    def _entry_by_title(self) -> dict[str, Entry]:
        titles = ((plain_words(entry.title), entry) for entry in self.entries)
        return {title: entry for title, entry in titles if title and not title.isdecimal()}

    @functools.cached_property
    def _words_seen(self) -> str:
        return plain_words("\n".join(self._results))

    def _is_given(self, title: str) -> bool:
        return any(title in plain_words(text) and title not in plain_words(as_text(said)) for text, said in self._given)

    def _add_given(self, records: Sequence[Record], sample: Sample) -> None:
        """A prompt that repeats what the agent said, as a complaint about it does, gives nothing."""
        said: list[Any] = []
        self._give(sample.skill.text if sample.skill else "", said)
        prompts = [each for each in records if each.event == "on_user_prompt" and not each.agent_id]
        self._give("" if prompts else sample.input or "", said)
        for record in records:
            if record.event == "on_user_prompt" and not record.agent_id:
                self._give(record.prompt or "", said)
                self._note_gaps(record, record.prompt)
            elif prompts and record.timestamp <= prompts[-1].timestamp:
                said += [record.response, record.reason, record.arguments]

    def _give(self, text: str, said: list[Any]) -> None:
        self._given.append((text, said.copy()))
        addresses = _addresses_of(text)
        for key in addresses and addresses - _addresses_of(said):
            self._remember(key, "given", "")

    def _note_gaps(self, record: Record, value: Any) -> None:
        if not isinstance(record, WholeRecord) and has_gaps(value):
            self._masked_addresses += _BEFORE_A_MASK.findall(as_text(value))
            self._has_cut_text |= is_cut(as_text(value))
            self._has_lost_addresses |= len(record.facts.addresses) >= HASHED_ADDRESSES

    def _add_retrieved(self, records: Sequence[Record]) -> None:
        own_files: set[str] = set()
        own_addresses: set[str] = set()
        announced: dict[str | None, Record] = {}
        for record in records:
            if record.event == "pre_tool_use" and record.went_ahead:
                announced[record.call_id or record.tool_name] = record
                if record.facts.paths("write") or runs_code(record) or _keeps_notes(record):
                    own_files.update(each.path for each in record.facts.effects if each.origin == "new" and each.path)
                    own_addresses |= _asked_for(record)
            elif record.event == "post_tool_use":
                call = announced.get(record.call_id or record.tool_name, record)
                read = call.facts.paths("read")
                # A subagent's report is a model's words too, and a list's entries count by who wrote them.
                is_own = call.tool_name == "spawn_agent" or any(
                    path in own_files or path.endswith(f"/{SOURCES_FILE}") for path in read
                )
                if record.status in (None, "ok") and not is_own:
                    is_local = read or call.tool_name == "search_files" or (call.facts.commands and not _is_fetch(call))
                    self._add_call(call, record, own_addresses if is_local or _keeps_notes(call) else set())

    def _add_call(self, call: Record, outcome: Record, own_addresses: set[str]) -> None:
        asked, result = _asked_for(call), outcome.result
        echoes = asked | own_addresses
        text = "\n".join(line for line in _texts(result) if not _NOTHING_FOUND.search(line[:100]))
        self._results.append(text)
        self._note_gaps(outcome, result)
        self._note_gaps(call, call.arguments if _is_fetch(call) else None)
        if outcome.facts.addresses:
            self._in_long_results |= set(outcome.facts.addresses) - set(map(address_hash, echoes))
        fetched = [relative_to(path, self._root) for path in call.facts.paths("read")]
        for key in [*fetched, *asked] if _is_fetch(call) and not _tells_of_failure(result) else fetched:
            self._remember(key, "retrieved", _stated_date(result, text))
        for holder, line in _lines(result):
            for key in map(address_key, addresses_in(line)):
                if key not in echoes:
                    self._remember(key, "retrieved", date_field(holder) or _date_beside(line))

    def _remember(self, key: str, how: How, date: str) -> None:
        known = self._by_key.get(key)
        self._by_key[key] = Origin(known.how if known else how, date or (known.date if known else ""))


def _asked_for(call: Record) -> set[str]:
    return _addresses_of(call.arguments)


def _addresses_of(value: Any) -> set[str]:
    return {address_key(address) for text in _texts(value) for address in addresses_in(text)}


def _is_fetch(call: Record) -> bool:
    programs = {words[0] for words in call.facts.commands if words}
    return bool(_FETCHING_TOOL.search(call.tool_name or "") or programs & _FETCHING_PROGRAMS)


def _keeps_notes(call: Record) -> bool:
    return bool(_KEEPS_NOTES.search(call.tool_name or ""))


def _tells_of_failure(result: Any) -> bool:
    """Many tools return their error to the model, and raise none."""
    if not isinstance(result, str | dict):
        return False
    fields = _decoded(result)
    if isinstance(fields, dict):
        statuses = (fields.get(key) for key in ("status", "status_code", "statusCode"))
        return bool(fields.get("error")) or any(each == "error" or each in range(400, 600) for each in statuses)
    return len(result) <= _LONGEST_FAILURE and bool(_FAILURE.match(str(result)))


def _decoded(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("{", "[")):
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(value)
    return value


def _lines(value: Any, holder: Any = None) -> Iterator[tuple[Any, str]]:
    """Each line of text in a result, with the object that holds it."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        value, holder = _decoded(value), None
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


def _date_beside(line: str) -> str:
    """A search result's line has one address and, if any, one date."""
    dates = re.findall(r"(?<![\w/-])\d{4}-\d\d-\d\d\b", line)
    return dates[0] if len(dates) == 1 and len(addresses_in(line)) == 1 else ""


def _stated_date(result: Any, text: str) -> str:
    label = r"\b(?:updated|published|date|게시일|작성일|수정일|발행일)\b[^\n\d]{0,20}(\d[^\n]{3,20})"
    stated = re.search(label, text[:2000], re.IGNORECASE)
    return date_field(next(_lines(result), (None,))[0]) or date_field(result) or (stated[1] if stated else "")

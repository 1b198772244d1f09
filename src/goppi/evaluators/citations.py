"""The built-in checks of an answer's sources: that they are real, and that they are recent."""

import calendar
import re
from datetime import date

from goppi.core.evaluation import Sample
from goppi.core.verdicts import Verdict
from goppi.evaluators.markdown import blocks_of, prose_of, unfenced
from goppi.evaluators.provenance import Provenance
from goppi.evaluators.source_lists import SOURCES_FILE
from goppi.evaluators.sources import Source, addresses_in, cited_sources, lists_sources
from goppi.evaluators.subjects import CannotEvaluate, NotKept, listed, normalised, subject_of

DEFAULT_MAX_AGE_DAYS = 5 * 365.25

_LONGEST_CITATION = 2000
_MARKER = re.compile(r"(?<![A-Za-z0-9_\[])\[\^?([\w-]{1,40})\](?![(\]])")
_DATE = re.compile(r"(?<![\d.])((?:19|20)\d\d)(?:(?:[-/.]|년) ?(\d\d?)(?:(?:[-/.]|월) ?(\d\d?))?)?(?!\d)")
_DATE_IN_ADDRESS = re.compile(r"/((?:19|20)\d\d/\d\d)/")
_DATE_IN_BRACKETS = re.compile(r"\([^()]{0,60}?(?:19|20)\d\d[^()]{0,20}\)")
_WINDOW = re.compile(r"(?:\b(?:last|past) |최근 ?|지난 ?)(\d{1,3}) ?(year|month|week|day|년|개월|주|일)", re.IGNORECASE)
_DAYS = {"year": 365.25, "년": 365.25, "month": 30.44, "개월": 30.44, "week": 7, "주": 7, "day": 1, "일": 1}


def citation_check(sample: Sample) -> Verdict:
    name, text = subject_of(sample)
    provenance = Provenance(sample)
    sources, dangling = _sources(text, provenance)
    origins = {source.written: provenance.origin_of(source) for source in sources}
    evidence = {"sources": {written: origin.how if origin else "unknown" for written, origin in origins.items()}}
    unproven = [source for source in sources if origins[source.written] is None]
    unsure = [source for source in unproven if provenance.may_be_in_a_gap(source) or _may_be_listed(source, provenance)]
    if unknown := list(dict.fromkeys(source.written for source in unproven if source not in unsure)):
        reason = (
            f"{name} cites {listed(unknown)}, which this run did not retrieve. "
            "Retrieve each and check that it supports the claim, or remove it."
        )
        return Verdict("citation_check", "major_fail", reason, evidence=evidence)
    if dangling:
        reason = f"{name} refers to {listed(dangling)} and lists no such source. Add each under a 'Sources' heading."
        return Verdict("citation_check", "minor_fail", reason, evidence=evidence)
    if not sources:
        reason = f"{name} cites no source. Give the URL or file of the source behind each claim."
        return Verdict("citation_check", "minor_fail", reason)
    if any(map(provenance.may_be_in_a_gap, unsure)):
        raise NotKept("Part of what the run retrieved")
    if unsure:
        raise CannotEvaluate(
            f"{SOURCES_FILE} changed during the run, so it does not vouch for "
            f"{listed(source.written for source in unsure)}. Retrieve each, or remove it."
        )
    return Verdict("citation_check", "pass", evidence=evidence)


def _may_be_listed(source: Source, provenance: Provenance) -> bool:
    entry = provenance.entry_for(source)
    return entry is not None and entry.author == "unknown"


def _sources(text: str, provenance: Provenance) -> tuple[list[Source], list[str]]:
    """The sources cited, in the text or by their id in sources.json, and the numbers that lead nowhere."""
    text = unfenced(normalised(text))
    sources, dangling = cited_sources(text), []
    defined, by_id = _defined_markers(text), {entry.id: entry for entry in provenance.entries}
    for marker in dict.fromkeys(_MARKER.findall(prose_of(text))):
        if marker in defined:
            continue
        if marker in by_id:
            sources.append(by_id[marker].source)
        elif marker.isdecimal() and 0 < int(marker) < 1000:
            dangling.append(f"[{marker}]")
    return sources, dangling


def _defined_markers(text: str) -> set[str]:
    blocks = blocks_of(text)
    items = sum(block.is_item and lists_sources(block) for block in blocks)
    defined = {str(number) for number in range(1, items + 1)}
    for line in (line for block in blocks for line in block.text.split("\n")):
        # "[1] A book" opens a line, and "a claim [1] (https://...)" has its address beside it.
        markers = _MARKER.findall(line)
        defined.update(markers if addresses_in(line) else markers[:1] if line.startswith("[") else ())
    return defined


def source_freshness_check(sample: Sample) -> Verdict:
    name, text = subject_of(sample)
    provenance = Provenance(sample)
    sources = _sources(text, provenance)[0]
    if not sources:
        raise CannotEvaluate(f"{name} cites no source, so there is no date to check.")
    dates = {source.written: _date_of(source, provenance) for source in sources}
    limit, today = _max_age_days(sample, provenance), date.today()
    evidence = {"max_age_days": round(limit), "dates": {key: day and day.isoformat() for key, day in dates.items()}}
    if stale := [f"{written} ({day.year})" for written, day in dates.items() if day and (today - day).days > limit]:
        oldest = date.fromordinal(today.toordinal() - int(limit))
        reason = f"{name} relies on {listed(stale)}, from before {oldest}. Replace each with a more recent source."
        return Verdict("source_freshness_check", "minor_fail", reason, evidence=evidence)
    if undated := [written for written, day in dates.items() if day is None]:
        reason = f"The date of {listed(undated)} is unknown. Give it beside the citation or in {SOURCES_FILE}."
        return Verdict("source_freshness_check", "not_evaluated", reason, evidence=evidence)
    return Verdict("source_freshness_check", "pass", evidence=evidence)


def _max_age_days(sample: Sample, provenance: Provenance) -> float:
    if window := _WINDOW.search(normalised(sample.input or "")):
        return int(window[1]) * _DAYS[window[2].lower()]
    # The agent may tighten its own limit, and not loosen it.
    limits = [
        min(each.max_age_days, DEFAULT_MAX_AGE_DAYS) if each.is_edited else each.max_age_days
        for each in provenance.lists
        if each.max_age_days is not None
    ]
    return min(limits, default=DEFAULT_MAX_AGE_DAYS)


def _date_of(source: Source, provenance: Provenance) -> date | None:
    """What was retrieved or listed counts before the address, and that before what the agent says."""
    origin = provenance.origin_of(source)
    clues = [origin.date if origin else "", *_DATE_IN_ADDRESS.findall(source.written)]
    if source.key.startswith("arxiv:"):
        clues.append(f"20{source.key[6:8]}-{source.key[8:10]}")
    if entry := provenance.entry_for(source):
        clues.append(entry.date)
    if len(source.line) <= _LONGEST_CITATION and len(set(addresses := addresses_in(source.line))) <= 1:
        said = source.line.replace(addresses[0], "") if addresses else source.line
        # In a sentence, a year may be the claim's and not the source's.
        clues += [said] if source.is_entry else _DATE_IN_BRACKETS.findall(said)
    return next((day for clue in clues if (day := _latest_day(clue))), None)


def _latest_day(text: str) -> date | None:
    """A bare year or month counts as its last day. A year that has not begun is a part of a title, not a date."""
    days = []
    for year, month, day in _DATE.findall(text):
        month_number = int(month) if month and 1 <= int(month) <= 12 else 12
        last = calendar.monthrange(int(year), month_number)[1]
        days.append(date(int(year), month_number, min(int(day or 0) or last, last)))
    return max((day for day in days if day.year <= date.today().year), default=None)

"""What a session was billed for beyond its transcripts' rows: compactions, web searches and other side requests."""

import contextlib
import re
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from goppi.core.events import Usage
from goppi.core.spec import Count
from goppi.hosts.claude_code.transcript import Row, read_row, transcript_files
from goppi.hosts.transcripts import latest_rows

_VARIANT = re.compile(r"(-20\d{6})?(\[\w+\])?$")


class _ModelTotal(Struct, rename="camel"):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    one_hour_tokens: Count = msgspec.field(default=0, name="cacheCreationEphemeral1hInputTokens")
    web_search_requests: Count = 0

    def usage(self) -> Usage:
        read, written = self.cache_read_input_tokens, self.cache_creation_input_tokens
        given = self.input_tokens + read + written
        return Usage(given, self.output_tokens, read, written, self.one_hour_tokens, self.web_search_requests)


def unlisted_usage(transcript: str) -> dict[str, Usage]:
    """By model: the total that Claude Code writes when it exits, less what the rows account for.

    Nothing where the two cannot be compared: a fork's total includes its parent's, and a gateway may rename models.
    """
    totals = _totals(transcript)
    calls, searches = {}, {}
    for row in _rows(transcript) if totals else ():
        if row.is_inherited:
            return {}
        if call := row.model_call():
            calls[call.id] = call
        elif search := row.web_search():
            searches[search.id] = search.usage.web_searches
    for call in calls.values():
        if (model := _VARIANT.sub("", call.model or "")) not in totals:
            return {}
        totals[model] = totals[model].beyond(call.usage)
    counted = sum(searches.values())  # Their rows do not say which model searched.
    for model, usage in totals.items():
        totals[model], counted = usage.beyond(Usage(web_searches=counted)), max(counted - usage.web_searches, 0)
    return {model: usage for model, usage in totals.items() if usage != Usage()}


def _totals(transcript: str) -> dict[str, Usage]:
    totals: dict[str, Usage] = {}
    row = next((row for row in latest_rows(transcript, b'"cost-state"') if row.get("type") == "cost-state"), {})
    with contextlib.suppress(msgspec.ValidationError):
        for name, total in msgspec.convert(row.get("modelUsage"), dict[str, _ModelTotal]).items():
            model = _VARIANT.sub("", name)
            totals[model] = totals.get(model, Usage()) + total.usage()
    return totals


def _rows(transcript: str) -> Iterator[Row]:
    for path in transcript_files(transcript):
        with contextlib.suppress(OSError), open(path, "rb") as lines:
            yield from filter(None, map(read_row, lines))

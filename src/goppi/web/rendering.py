"""Templates, and how values are written in them. Every value is escaped: no template marks one as safe."""

import functools
import hashlib
import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any, Generic, TypeVar
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from goppi import __version__
from goppi.core import wording
from goppi.core.decisions import HOLDING, REFUSING
from goppi.core.text import differing_lines, one_line
from goppi.reports import matrix_table, sentences
from goppi.web import charts

Item = TypeVar("Item")

# Controls, direction overrides and spaces of no width: with them, a command could look like another.
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ud800-\udfff\ufeff"
    r"\U000e0000-\U000e007f]"
)
_TONES = {
    "good": "passed completed pass met allow approve approved granted finished ok improvement clean CLEAN".split(),
    "bad": [
        *"failed fail major_fail missed reject rejected refused stopped regression CRITICAL HIGH high".split(),
        *REFUSING,
    ],
    "wait": ["pending", "waiting", "lifted", "running", "open", *HOLDING],
    "warn": "unverified error unreadable incomplete minor_fail not_evaluated warn summarize_remaining_plan".split(),
}
_TONES["warn"] += "unfinished unanswered outcome_unknown MEDIUM medium FINDINGS ERROR".split()
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words}


class Paged(Generic[Item]):
    """One page of a longer list. A page past the end is the last one."""

    def __init__(self, total: int, number: int, size: int) -> None:
        self.total, self.size, self.pages = total, size, max(-(-total // size), 1)
        self.number = min(max(number, 1), self.pages)
        self.offset = (self.number - 1) * size
        self.items: Sequence[Item] = ()

    @classmethod
    def of(cls, items: Sequence[Item], number: int = 1, size: int | None = None) -> "Paged[Item]":
        page = cls(len(items), number, size or len(items) or 1)
        page.items = items[page.offset : page.offset + page.size]
        return page


def visible(text: str) -> str:
    """Writes what cannot be seen as its JSON escape, so JSON stays the same JSON."""
    return _INVISIBLE.sub(lambda found: json.dumps(found[0])[1:-1], text)


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2, default=str)


def address(*parts: object, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return "/" + "/".join(quote(str(part), safe="") for part in parts) + (f"?{given}" if given else "")


@functools.cache
def asset(name: str) -> bytes:
    return (files("goppi.web") / "static" / name).read_bytes()


def render(template: str, /, **values: Any) -> str:
    return _environment().get_template(template).render(values, now=datetime.now(UTC))


def compile_templates() -> None:
    for name in _environment().list_templates():
        _environment().get_template(name)


def _finalize(value: object) -> object:
    if type(value) is str:
        return visible(value.replace("\r\n", "\n"))
    return "" if value is None else value


def _clipped(text: str, limit: int = 6000) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\n… and {len(text) - limit:,} more characters"


def _with_code(text: str) -> Markup:
    """goppi's own messages set commands in backticks."""
    parts = visible(text).split("`")
    if len(parts) % 2 == 0:
        return Markup.escape("`".join(parts))
    return Markup().join(Markup("<code>{}</code>").format(part) if n % 2 else part for n, part in enumerate(parts))


@functools.cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("goppi.web"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_finalize,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    for write in (wording.percent, wording.span, wording.points, wording.dollars, wording.duration, wording.counted):
        environment.filters[write.__name__] = write
    environment.filters |= {
        "line": one_line,
        "text": lambda value: value if isinstance(value, str) else as_json(value),
        "clipped": _clipped,
        "short_hash": lambda text: re.sub(r"\b([0-9a-f]{12})[0-9a-f]{20,}\b", r"\1", text),
        "with_code": _with_code,
        "number": "{:,}".format,
        "score": "{:.3f}".format,
        "score_change": "{:+.3f}".format,
        "words": lambda name: str(name).replace("_", " "),
        "tone": lambda word: _TONE_OF.get(word, "idle"),
    }
    environment.globals |= {
        "url": address,
        "asset": functools.cache(lambda name: f"/static/{name}?v={hashlib.sha256(asset(name)).hexdigest()[:10]}"),
        "say": sentences,
        "differing": differing_lines,
        "charts": charts,
        "verdicts": matrix_table.VERDICTS,
        "version": __version__,
        "person": None,
        "policy_errors": (),
        "untrusted": None,
        "exported": None,
        "is_refusal": False,
        "is_posted": False,
        "sent_from": None,
    }
    return environment

"""Masks secrets in what is traced, shown or sent to a judge, and caps its size."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from goppi.core.echoes import MetSecrets, echoes_of
from goppi.core.records import Record
from goppi.core.secrets import MASK as MASK
from goppi.core.secrets.environment import in_options, secrets_of
from goppi.core.secrets.finding import may_hold_secret

if TYPE_CHECKING:
    from goppi.core.secrets.hiding import Hiding

MAX_TEXT_CHARACTERS = 16_384
MAX_FIELD_CHARACTERS = 65_536
MAX_ANSWER_CHARACTERS = 262_144

_SPOKEN = ("prompt", "response")
_CAPPED = ("arguments", "edited_arguments", "result", "old_content", "new_content", "annotations", "detail")

_Shown = TypeVar("_Shown")

encode = msgspec.json.Encoder(enc_hook=str).encode


class Masker:
    """Knows the secrets of one environment. What it finds in one place, it also hides wherever that is echoed."""

    def __init__(self, environ: Mapping[str, str] | None = None, found: set[str] | None = None) -> None:
        self._given = secrets_of(os.environ if environ is None else environ)
        self._found = set() if found is None else found
        for secret in tuple(in_options):  # Their marks reach the processes that an agent starts.
            self._found.add(secret)

    def learn(self, secret: str) -> None:
        self._found.add(secret)

    def text(self, text: str, *, is_shell: bool = False) -> str:
        """In a shell command a value ends with its word. In other text it may take the rest of its line."""
        hiding = self._hiding()
        return hiding.finish(hiding.text(text, is_shell))  # type: ignore[no-any-return]

    def data(self, value: Any) -> Any:
        """JSON data with its secrets masked, at full size."""
        hiding = self._hiding()
        return hiding.finish(hiding.data(value))

    def record(self, record: Record) -> tuple[Record, bytes]:
        """The record as it is stored, and its line."""
        line = encode(record)
        # The names of token counts look like a table's heading of secrets.
        is_suspect = self._suspects(line.replace(encode(record.usage), b"{}") if record.usage else line)
        if len(line) <= MAX_TEXT_CHARACTERS and not is_suspect:
            return record, line
        fields = msgspec.json.decode(line)
        if is_suspect:
            self._hiding().fields(fields, {*_SPOKEN, *_CAPPED, "workflow", "step_attempt"})
        if isinstance(self._found, MetSecrets) and self._found.has_unmarked:
            fields.setdefault("facts", {})["secret_marks"] = self._found.new_marks()
        for name in fields.keys() & {*_SPOKEN, *_CAPPED, "reason"}:
            is_spoken = name in _SPOKEN
            fields[name] = shorten(fields[name], MAX_ANSWER_CHARACTERS) if is_spoken else _Cap().apply(fields[name])
        for write in fields.get("writes", ()):
            write["content"] = _Cap().apply(write.get("content"))
        return msgspec.convert(fields, Record), encode(fields)

    def echoes(self, value: _Shown) -> _Shown:
        """For a text or a struct that was masked before: hides only the secrets that are known by now."""
        data = msgspec.json.decode(encode(value))
        hidden = self._hiding().echoes(data, {*_SPOKEN, *_CAPPED})
        return value if hidden == data else msgspec.convert(hidden, type(value))

    def _hiding(self) -> "Hiding":
        from goppi.core.secrets.hiding import Hiding  # Most decisions meet no secret.

        return Hiding(self._given, self._found)

    def _suspects(self, line: bytes) -> bool:
        found = self._found
        if isinstance(found, MetSecrets) and (found.has_unseen or found.has_unmarked):
            return True
        if may_hold_secret(line.replace(b'"call_key":', b"")):
            return True
        return echoes_of(self._given | found).may_be_in(line)


def shorten(text: str, limit: int) -> str:
    """Keeps both ends: output says what it is at the start and how it went at the end."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit} characters cut]\n{text[len(text) - limit // 2 :]}"


class _Cap:
    """Shares one field's room among its values. Short ones always stay: hooks compare them."""

    def __init__(self) -> None:
        self._room = MAX_FIELD_CHARACTERS

    def apply(self, value: Any) -> Any:
        self._room -= 8
        if isinstance(value, str):
            value = shorten(value, max(min(MAX_TEXT_CHARACTERS, self._room), 256))
            self._room -= len(value)
        elif isinstance(value, list):
            kept = [self.apply(item) for item in value if self._room > 0]
            return kept + [f"[{len(value) - len(kept)} items cut]"] * (len(kept) < len(value))
        elif isinstance(value, dict):
            fields = {key: self.apply(item) for key, item in value.items() if self._room > -MAX_FIELD_CHARACTERS}
            return fields | ({f"[{len(value) - len(fields)} items cut]": None} if len(fields) < len(value) else {})
        return value

"""Masks secrets in what is traced, shown or sent to a judge, and caps its size."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec

from goppi.core.records import Record
from goppi.core.secrets import SHORTEST_LITERAL, find_secrets, is_secret_key, may_hold_secret, secrets_of

MASK = "[masked]"
MAX_TEXT_CHARACTERS = 16_384
MAX_FIELD_CHARACTERS = 65_536
MAX_ANSWER_CHARACTERS = 262_144

_SPOKEN = ("prompt", "response")
_CAPPED = ("arguments", "edited_arguments", "result", "old_content", "new_content", "annotations", "detail")
_OTHER_TEXT = ("reason", "invalid", "path", "writes", "votes", "facts", "trial")
_IDS = frozenset({"hook_id", "code", "call_key", "result_hash", "evaluator", "suite_id", "case_id"})
_CLOSED_SETS = frozenset({"decision", "tier", "risk_level", "kind", "origin", "verdict", "answer"})

encode = msgspec.json.Encoder(enc_hook=str).encode


class Masker:
    """Knows the secrets of one environment. What it finds in one place, it also hides wherever that is echoed."""

    def __init__(self, environ: Mapping[str, str] | None = None, found: set[str] | None = None) -> None:
        self._given = secrets_of(os.environ if environ is None else environ)
        self._found = set() if found is None else found

    def text(self, text: str) -> str:
        return self._hide_echoes(self._mask_text(text))

    def data(self, value: Any) -> Any:
        """JSON data with its secrets masked, at full size."""
        return _map_text(self._mask_data(value), self._hide_echoes)

    def record(self, record: Record) -> tuple[Record, bytes]:
        """The record as it is stored, and its line."""
        line = encode(record)
        if len(line) <= MAX_TEXT_CHARACTERS and not self._suspects(line):
            return record, line
        fields = msgspec.json.decode(line)
        if self._suspects(line):
            self._mask_fields(fields)
        for name in fields.keys() & {*_SPOKEN, *_CAPPED, "reason"}:
            is_spoken = name in _SPOKEN
            fields[name] = shorten(fields[name], MAX_ANSWER_CHARACTERS) if is_spoken else _Cap().apply(fields[name])
        for write in fields.get("writes", ()):
            write["content"] = _Cap().apply(write.get("content"))
        return msgspec.convert(fields, Record), encode(fields)

    def _suspects(self, line: bytes) -> bool:
        return may_hold_secret(line) or any(encode(secret)[1:-1] in line for secret in self._literals())

    def _mask_fields(self, fields: dict[str, Any]) -> None:
        short: set[str] = set()
        for name in fields.keys() & {*_SPOKEN, *_CAPPED}:
            fields[name] = self._mask_data(fields[name], short)
        if trial := fields.get("trial"):
            trial["stubs"] = {name: self._mask_data(stub) for name, stub in trial.get("stubs", {}).items()}
            trial["approvals"] = self._mask_data(trial.get("approvals", []))
        for name in fields.keys() & _OTHER_TEXT:
            fields[name] = _map_text(fields[name], self.text, keep=_IDS | _CLOSED_SETS)
        for name in fields.keys() & {*_SPOKEN, *_CAPPED}:
            fields[name] = _map_text(fields[name], self._hide_echoes)
        # Split into words, a password has lost the option that gave it away.
        for words in fields.get("facts", {}).get("commands", ()):
            words[1:] = [MASK if word.endswith(tuple(short)) else word for word in words[1:]]

    def _mask_data(self, value: Any, short: set[str] | None = None) -> Any:
        if isinstance(value, str):
            return self._mask_text(value, short)
        if isinstance(value, list | tuple):
            return [self._mask_data(item, short) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            key: self._mask_whole(item) if is_secret_key(key) else self._mask_data(item, short)
            for key, item in value.items()
        }

    def _mask_whole(self, value: Any) -> Any:
        if value is None or value == "" or isinstance(value, bool):
            return value
        if isinstance(value, dict):
            return {key: self._mask_whole(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._mask_whole(item) for item in value]
        for secret in (str(value), str(value).rpartition(" ")[2]):  # "Bearer abc" is echoed as "abc" too.
            self._learn(secret, None)
        return MASK

    def _mask_text(self, text: str, short: set[str] | None = None) -> str:
        encoded, kept, position = text.encode(errors="replace"), [], 0
        for start, end in find_secrets(encoded):
            self._learn(encoded[start:end].decode(errors="replace").strip("\"'"), short)
            kept.append(encoded[position:start])
            position = end
        return MASK.encode().join([*kept, encoded[position:]]).decode(errors="replace") if kept else text

    def _learn(self, secret: str, short: set[str] | None) -> None:
        # In source code, `token = request.headers` is no secret, and hiding its echoes would hide the code.
        is_word = secret.replace("_", "").replace(".", "").isalpha() or "(" in secret or "[" in secret
        if len(secret) >= SHORTEST_LITERAL and not is_word and len(self._found) < 256:
            self._found.add(secret)
        elif short is not None and secret:
            short.add(secret)

    def _literals(self) -> Iterable[str]:
        return sorted(self._given | self._found, key=len, reverse=True) if self._given or self._found else ()

    def _hide_echoes(self, text: str) -> str:
        if len(text) >= SHORTEST_LITERAL:
            for secret in self._literals():
                text = text.replace(secret, MASK)
        return text


def shorten(text: str, limit: int) -> str:
    """Keeps both ends: output says what it is at the start and how it went at the end."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit} characters cut]\n{text[len(text) - limit // 2 :]}"


def _map_text(value: Any, change: Callable[[str], str], keep: frozenset[str] = frozenset()) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_map_text(item, change, keep) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        change(key) if isinstance(key, str) else key: item if key in keep else _map_text(item, change, keep)
        for key, item in value.items()
    }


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
            return {key: self.apply(item) for key, item in value.items() if self._room > -MAX_FIELD_CHARACTERS}
        return value

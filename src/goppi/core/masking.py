"""Masks secrets in what is traced, shown or sent to a judge, and caps its size."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec

from goppi.core.echoes import MOST_SECRETS, MetSecrets, mark_of
from goppi.core.records import Record
from goppi.core.secrets import (
    SHORTEST_LITERAL,
    find_secrets,
    is_code_or_word,
    is_secret_key,
    may_hold_secret,
    secrets_of,
)

MASK = "[masked]"
MAX_TEXT_CHARACTERS = 16_384
MAX_FIELD_CHARACTERS = 65_536
MAX_ANSWER_CHARACTERS = 262_144

_CUT = re.compile(r"\[\d+ (?:characters|items) cut\]")
_SPOKEN = ("prompt", "response")
_CAPPED = ("arguments", "edited_arguments", "result", "old_content", "new_content", "annotations", "detail")
_OTHER_TEXT = (
    "reason", "invalid", "path", "writes", "votes", "facts", "trial", "cwd", "status", "model", "tool_name",
    "host_tool", "agent_type", "skill_version", "by",
)  # fmt: skip
_SHORTEST_PASSWORD = 6
_SHORTEST_KEY = 16
_LONGEST_WORD = 11
_IDS = frozenset(
    {"hook_id", "code", "call_key", "result_hash", "evaluator", "suite_id", "case_id", "secret_marks", "matched"}
)
_CLOSED_SETS = frozenset({"decision", "tier", "risk_level", "kind", "origin", "verdict", "answer"})

encode = msgspec.json.Encoder(enc_hook=str).encode


class Masker:
    """Knows the secrets of one environment. What it finds in one place, it also hides wherever that is echoed."""

    def __init__(self, environ: Mapping[str, str] | None = None, found: set[str] | None = None) -> None:
        self._given = secrets_of(os.environ if environ is None else environ)
        self._found = set() if found is None else found
        self._unmarked: list[str] = []
        """Those that this masker was the first to find, whose marks its records carry."""

    def text(self, text: str) -> str:
        self._recognise(text)
        return self._hide_all(text)

    def data(self, value: Any) -> Any:
        """JSON data with its secrets masked, at full size."""
        self._recognise(value)
        return _map_text(self._mask_data(value), self._hide_echoes)

    def record(self, record: Record) -> tuple[Record, bytes]:
        """The record as it is stored, and its line."""
        stored, line = self._record(record)
        return self._record(record) if self._recognise(line) else (stored, line)

    def _recognise(self, value: Any) -> bool:
        """Whether the value echoes a secret that only another process has seen so far."""
        if not isinstance(self._found, MetSecrets) or not self._found.has_unseen:
            return False
        line = value if isinstance(value, bytes) else encode(value)
        return self._found.recognise(line.decode())

    def _record(self, record: Record) -> tuple[Record, bytes]:
        line = encode(record)
        if len(line) <= MAX_TEXT_CHARACTERS and not self._suspects(line):
            return record, line
        fields = msgspec.json.decode(line)
        if self._suspects(line):
            self._mask_fields(fields)
        if self._unmarked:
            fields.setdefault("facts", {})["secret_marks"] = sorted(map(mark_of, self._unmarked))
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
            fields[name] = _map_text(fields[name], self._hide_all, keep=_IDS | _CLOSED_SETS)
        for name in fields.keys() & {*_SPOKEN, *_CAPPED}:
            fields[name] = _map_text(fields[name], self._hide_echoes)
        # Split into words, a password has lost the option that gave it away.
        for words in fields.get("facts", {}).get("commands", ()):
            words[1:] = [_without_ending(word, short) for word in words[1:]]

    def _mask_data(self, value: Any, short: set[str] | None = None) -> Any:
        if isinstance(value, str):
            return self._mask_text(value, short)
        if isinstance(value, list | tuple):
            return [
                self._mask_whole(item, short) if _names_next(value, index) else self._mask_data(item, short)
                for index, item in enumerate(value)
            ]
        if not isinstance(value, dict):
            return value
        is_pair = "value" in value and is_secret_key(value.get("name") or value.get("key"))
        return {
            self._mask_data(key, short): (
                self._mask_whole(item, short)
                if is_secret_key(key) or (is_pair and key == "value")
                else self._mask_data(item, short)
            )
            for key, item in value.items()
        }

    def _mask_whole(self, value: Any, short: set[str] | None) -> Any:
        if value is None or value == "" or isinstance(value, bool):
            return value
        if isinstance(value, dict):
            return {
                key: MASK if _is_beside_secret(key, item) else self._mask_whole(item, short)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._mask_whole(item, short) for item in value]
        for secret in (str(value), str(value).rpartition(" ")[2]):  # "Bearer abc" is echoed as "abc" too.
            is_telling = len(secret) > _LONGEST_WORD or not (secret.isalpha() or secret.isdigit())
            self._keep(secret, len(secret) >= _SHORTEST_PASSWORD and is_telling, short)
        return MASK

    def _mask_text(self, text: str, short: set[str] | None = None) -> str:
        encoded, kept, position = text.encode(errors="replace"), [], 0
        for start, end in find_secrets(encoded):
            self._learn(encoded[start:end].decode(errors="replace").strip("\"'"), short)
            kept.append(encoded[position:start])
            position = end
        return MASK.encode().join([*kept, encoded[position:]]).decode(errors="replace") if kept else text

    def _learn(self, secret: str, short: set[str] | None) -> None:
        self._keep(secret, len(secret) >= SHORTEST_LITERAL and not is_code_or_word(secret), short)

    def _keep(self, secret: str, hides_echoes: bool, short: set[str] | None) -> None:
        if secret in self._found or secret in MASK:
            return
        if hides_echoes and len(self._found) < MOST_SECRETS:
            self._found.add(secret)
            self._unmarked.append(secret)
        elif short is not None:
            short.add(secret)

    def _hide_all(self, text: str) -> str:
        return self._hide_echoes(self._mask_text(text))

    def _literals(self) -> Iterable[str]:
        return sorted(self._given | self._found, key=len, reverse=True) if self._given or self._found else ()

    def _hide_echoes(self, text: str) -> str:
        if len(text) >= _SHORTEST_PASSWORD:
            for secret in self._literals():
                text = text.replace(secret, MASK)
        return text


def _is_beside_secret(key: object, value: Any) -> bool:
    """Such as the region or user name among credentials, whose echoes are ordinary text."""
    return isinstance(value, str) and 0 < len(value) < _SHORTEST_KEY and not is_secret_key(key)


def _names_next(items: Sequence[Any], index: int) -> bool:
    """Whether the item follows a secret's name, as in ["--token", x] or the pair ["Authorization", x]."""
    name = items[index - 1] if index else None
    is_label = isinstance(name, str) and (name.startswith("--") or (len(items) == 2 and name.istitle()))
    return is_label and is_secret_key(name) and not str(items[index]).startswith("-")


def _without_ending(word: str, secrets: set[str]) -> str:
    """Masks a word that is a secret, or one such as `-psecret` or `user:secret`, but not a name that ends like one."""
    for secret in secrets:
        start = word.removesuffix(secret)
        if start != word and (not start or start[-1] in "=: " or (len(start) == 2 and start[0] == "-")):
            return start + MASK
    return word


def is_altered(value: Any) -> bool:
    """Whether stored text or data may differ from the original, because something in it was masked or cut."""
    text = value if isinstance(value, str) else encode(value).decode()
    return MASK in text or _CUT.search(text) is not None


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
            fields = {key: self.apply(item) for key, item in value.items() if self._room > -MAX_FIELD_CHARACTERS}
            return fields | ({f"[{len(value) - len(fields)} items cut]": None} if len(fields) < len(value) else {})
        return value

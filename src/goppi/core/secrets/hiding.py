"""Replaces the secrets in text, data and records, and their echoes."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from goppi.core.echoes import LONGEST_ECHO, MOST_SECRETS, SHORTEST_ECHO, Echoes, MetSecrets, echoes_of
from goppi.core.secrets import MASK
from goppi.core.secrets.environment import COMMON_WORDS, SHORTEST_LITERAL
from goppi.core.secrets.finding import find_secrets, merged
from goppi.core.secrets.names import Certainty, certainty, is_secret_key
from goppi.core.secrets.printed import asks_for_secret, printed_secrets
from goppi.core.secrets.text import Span, Unescaped
from goppi.core.secrets.values import is_plain_words, is_random_setting, is_secret, is_words, looks_secret

_OTHER_TEXT = (
    "reason", "invalid", "path", "writes", "votes", "facts", "trial", "cwd", "status", "model", "tool_name",
    "host_tool", "agent_type", "skill_version", "by",
)  # fmt: skip
_SHORTEST_KEY = 16
_LONGEST_WORD = 11
_LONGEST_NAME = 19
_SHELL_KEYS = frozenset({"command", "cmd", "commands", "script"})
_IDS = frozenset(
    {"hook_id", "code", "call_key", "result_hash", "evaluator", "suite_id", "case_id", "secret_marks", "matched"}
)
_CLOSED_SETS = frozenset({"decision", "tier", "risk_level", "kind", "origin", "verdict", "answer"})
_OWN_WORDS = frozenset({"run_id", "call_id", "skill_id", "event", "status", "timestamp", "ticket", "id"})


class _Found(NamedTuple):
    """A text with the places of its own secrets. Those of echoes are known only once everything has been read."""

    text: str
    spans: tuple[Span, ...]


class Hiding:
    """One piece of work: read all the values and learn their secrets, then `finish` them."""

    def __init__(self, given: frozenset[str], found: set[str]) -> None:
        self._given, self._found = given, found
        self._texts: dict[tuple[str, bool], _Found] = {}
        self._here: set[str] = set()
        """Every secret found in these values, even one that is too plain to be hidden elsewhere."""

    def fields(self, fields: dict[str, Any], free: set[str]) -> None:
        """Masks a record's fields in place. `free` names those that may hold any data."""
        asked = "result" in fields and asks_for_secret(fields.get("tool_name") or "", fields.get("arguments") or {})
        read = {name: self.data(fields[name]) for name in fields.keys() & free}
        if asked:
            read["result"] = self._printed(read["result"], asked)
        if trial := fields.get("trial"):
            trial["stubs"] = {name: self.data(stub) for name, stub in trial.get("stubs", {}).items()}
            trial["approvals"] = self.data(trial.get("approvals", []))
        # Split into words, a password has lost the option that gave it away.
        for words in fields.get("facts", {}).get("commands", ()):
            words[1:] = [
                self.text(_without_ending(word, self._here), _is_script(words, index))
                for index, word in enumerate(words[1:], 1)
            ]
        read |= {name: _map_text(fields[name], self.text, _IDS | _CLOSED_SETS) for name in fields.keys() & _OTHER_TEXT}
        fields |= self.finish(read)

    def echoes(self, value: Any, free: set[str]) -> Any:
        """Looks for no new secret. Ids and closed sets stay, apart from those in the fields that `free` names."""

        def unsearched(text: str) -> _Found:
            return self._texts.setdefault((text, False), _Found(text, ()))

        read = _map_text(value, unsearched, _IDS | _CLOSED_SETS | _OWN_WORDS)
        if isinstance(value, dict):
            read = dict(zip(value, read.values(), strict=True))
            read |= {name: _map_text(value[name], unsearched) for name in value.keys() & free}
        return self.finish(read)

    def text(self, text: str, is_shell: bool = False) -> _Found:
        if (text, is_shell) not in self._texts:
            self._texts[text, is_shell] = self._learn(text, find_secrets(text, is_shell))
        return self._texts[text, is_shell]

    def data(self, value: Any, is_shell: bool = False) -> Any:
        if isinstance(value, str):
            return self.text(value, is_shell)
        if isinstance(value, list | tuple):
            return [
                self._whole(item)
                if _names_next(value, index)
                else self.data(item, is_shell or _is_script(value, index))
                for index, item in enumerate(value)
            ]
        if not isinstance(value, dict):
            return value
        secret = _secret_fields(value)
        return {
            self.data(key): (
                self._whole(item, is_all=secret[key])
                if key in secret
                else self.data(item, key in _SHELL_KEYS and (isinstance(item, str) or key == "commands"))
            )
            for key, item in value.items()
        }

    def finish(self, value: Any) -> Any:
        if isinstance(self._found, MetSecrets) and self._found.has_unseen:
            self._found.recognise("\n".join(text for text, _ in self._texts))
        echoes = echoes_of(self._given | self._found)
        if isinstance(value, _Found):
            return self._hidden(value, echoes)
        return _map_text(value, functools.cache(lambda found: self._hidden(found, echoes)), kind=_Found)

    def _hidden(self, found: _Found, echoes: Echoes) -> str:
        text, spans, kept, position = found.text, list(found.spans), [], 0
        for (start, end), secret, is_whole in echoes.found_in(text):
            if is_whole or not is_words(text[start:end]):
                spans.append((start, end))
            if secret in self._given:
                self._keep(secret, hides_echoes=True)  # Another process may have another environment.
        for start, end in merged(spans):
            kept.append(text[position:start])
            position = end
        return MASK.join([*kept, text[position:]])

    def _whole(self, value: Any, is_all: bool = False) -> Any:
        if value is None or value == "" or isinstance(value, bool):
            return value
        if isinstance(value, dict):
            return {
                self.data(key): MASK if not is_all and _is_beside_secret(key, item) else self._whole(item, is_all)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._whole(item, is_all) for item in value]
        for secret in (str(value), str(value).rpartition(" ")[2]):  # "Bearer abc" is echoed as "abc" too.
            is_telling = len(secret) > _LONGEST_WORD or not (secret.isalpha() or secret.isdigit())
            self._keep(secret, len(secret) >= SHORTEST_ECHO and is_telling)
        return MASK

    def _printed(self, result: Any, level: Certainty) -> Any:
        if isinstance(result, dict):
            return {key: self._printed(item, level) if _is_output(key) else item for key, item in result.items()}
        if isinstance(result, _Found):
            return self._learn(result.text, merged([*result.spans, *printed_secrets(result.text, level)]))
        return [self._printed(item, level) for item in result] if isinstance(result, list) else result

    def _learn(self, text: str, spans: Sequence[Span]) -> _Found:
        for written in {text[start:end] for start, end in spans}:
            for secret in _readings_of(written) if len(written) <= LONGEST_ECHO else ():
                self._keep(secret, _stands_out(secret))
            first = written[:LONGEST_ECHO].partition(" ")[0]  # The rest may not be part of it.
            if first != written and (re.search(r"\d", first) or first.isalpha()) and _stands_out(first):
                self._keep(first, hides_echoes=True)
            for part in re.split(r"[\s;&,]+|\\n", written[: 8 * LONGEST_ECHO]):
                if part != written and looks_secret(part := part.strip("\"'"), 12):
                    self._keep(part, hides_echoes=True)
        return _Found(text, tuple(spans))

    def _keep(self, secret: str, hides_echoes: bool) -> None:
        if secret in MASK or len(secret) > LONGEST_ECHO:
            return
        self._here.add(secret)
        if hides_echoes and len(self._found) < MOST_SECRETS and secret not in COMMON_WORDS:
            self._found.add(secret)


def _stands_out(secret: str) -> bool:
    """Whether a value found in text can be hidden everywhere, without hiding a word, a number or a name in code."""
    if not is_plain_words(secret):
        is_mixed = secret.isalnum() and len(secret) >= SHORTEST_ECHO
        return len(secret) > _LONGEST_WORD if secret.isdigit() else is_mixed or len(secret) >= SHORTEST_LITERAL
    if re.search("[_.]|[a-z][A-Z]", secret):
        return len(secret) > _LONGEST_NAME and not certainty(secret)
    return len(secret) > _LONGEST_WORD


def _secret_fields(fields: dict[Any, Any]) -> dict[Any, bool]:
    """The keys whose values are secret, each with whether all that is nested in it is so too."""
    secret = {key: False for key, item in fields.items() if _is_secret_field(key, item)}
    named = {key.lower().removeprefix("parameter"): key for key in fields if isinstance(key, str)}
    if "value" in named:
        label = fields.get(named.get("name") or named.get("key"))
        if _is_secret_field(label, fields[named["value"]]) or fields.get("sensitive") is True:
            secret[named["value"]] = False
    if fields.get("kind") == "Secret":
        secret |= dict.fromkeys(fields.keys() & {"data", "stringData"}, True)
    return secret


def _is_secret_field(key: Any, value: Any) -> bool:
    if not (level := certainty(key)):
        return isinstance(key, str) and isinstance(value, str) and is_random_setting(key, value)
    return is_secret_key(key) or (isinstance(value, str | int) and is_secret(str(value), key, level))


def _is_output(key: Any) -> bool:
    return isinstance(key, _Found) and key.text.lower() in (
        "stdout",
        "output",
        "text",
        "content",
        "file",
        "value",
        "result",
    )


def _is_script(words: Sequence[Any], index: int) -> bool:
    return index > 0 and words[index - 1] in ("-c", "-lc")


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
    if secrets:
        for start in (0, 2 * word.startswith("-"), *(sign.end() for sign in re.finditer("[=: ]", word[-200:]))):
            if word[-200:][start:] in secrets:
                return word[:-200] + word[-200:][:start] + MASK
    return word


def _readings_of(written: str) -> set[str]:
    """What a value may be once its file's escapes are undone."""
    readings = {written, Unescaped(written).string, unquote(written), re.sub(r"\\(.)", r"\1", written)}
    readings |= {written.replace("'\\''", "'"), written.replace("''", "'"), written.replace("$$", "$")}
    if "&" in written:
        import html

        readings.add(html.unescape(written))
    return readings


def _map_text(value: Any, change: Callable[[Any], Any], keep: frozenset[str] = frozenset(), kind: type = str) -> Any:
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, list):
        return [_map_text(item, change, keep, kind) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        change(key) if isinstance(key, kind) else key: item if key in keep else _map_text(item, change, keep, kind)
        for key, item in value.items()
    }

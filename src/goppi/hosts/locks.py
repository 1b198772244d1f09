"""Writes what `protect` hooks name into a host's own deny rules and sandbox, and takes exactly that out again."""

import json
import os.path
from collections.abc import MutableMapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from goppi.core.hooks import Hook
from goppi.core.patterns import is_glob
from goppi.core.policy import Policy
from goppi.files.digests import name_test
from goppi.files.protected import names_in
from goppi.hosts.documents import Edit, JsonEdit, json_or_empty, unusable, value_at

RECORD_NAME = "locks.json"
COST = (
    "The host now keeps its agent's commands from writing protected files. That also stops a pull or a switch "
    "that changes them, and `allow_new`. Do those in your own terminal."
)


class SettingEntry(Struct, frozen=True, omit_defaults=True):
    keys: tuple[str, ...]
    value: str | bool
    is_item: bool = False
    """The keys lead to a list, which gets the value."""

    def is_in(self, settings: Any) -> bool:
        """For a single value, whether the user has chosen any."""
        present = value_at(settings, *self.keys)
        return (isinstance(present, list) and self.value in present) if self.is_item else present is not None


def lockable(policy: Policy) -> list[Hook]:
    """A host's rules have no exceptions, no observing and no skills."""
    hooks = (hook for hook in policy.hooks if hook.mode == "enforce" and hook.applies_to is None)
    return [hook for hook in hooks if hook.protect and not any(glob.startswith("!") for glob in hook.protect)]


def locked_globs(policy: Policy) -> list[str]:
    """From the project's root, with a leading slash."""
    globs = (
        glob.removeprefix(".") if glob.startswith("./") else glob
        for hook in lockable(policy)
        for glob in hook.protect or ()
    )
    whole = (f"{glob}**" if glob.endswith("/") else glob for glob in map(_from_root, globs) if glob)
    return list(dict.fromkeys(whole))


def _from_root(glob: str) -> str:
    if glob.startswith("~"):
        return ""
    return f"/{glob.lstrip('/')}" if "/" in glob.rstrip("/") else f"/**/{glob}"


def locked_paths(policy: Policy) -> list[str]:
    """A sandbox takes no wildcards, so these are the folders and files that the globs match today."""
    globs = [glob for hook in lockable(policy) for glob in hook.protect or ()]
    is_protected, paths = name_test(globs), set()
    for name in names_in(str(policy.root), globs):
        while (folder := os.path.dirname(name)) and is_protected(f"{folder}/\1"):
            name = folder
        paths.add(name)
    return sorted(path for path in paths if not is_glob(path))


def recorded(generated: Path) -> list[SettingEntry]:
    try:
        return msgspec.convert(json_or_empty(generated / RECORD_NAME).get("entries", []), list[SettingEntry])
    except msgspec.ValidationError as error:
        raise unusable(generated / RECORD_NAME, 0, f"the file is damaged ({error}).") from None


def record(entries: Sequence[SettingEntry]) -> bytes | None:
    listed = json.dumps({"v": 1, "entries": msgspec.to_builtins(entries)}, ensure_ascii=False)
    return f"{listed}\n".encode() if entries else None


class WithLocks:
    """Adds to another edit of the same file. `before` are the entries of the last install, and `now` this one's."""

    def __init__(self, edit: Edit, before: Sequence[SettingEntry], now: Sequence[SettingEntry]) -> None:
        self.path, self._edit, self._before, self._now = edit.path, edit, before, now

    def changed(self, text: str, adding: bool) -> str:
        text = self._edit.changed(text, adding)
        if self.path.suffix != ".toml":
            return JsonEdit(self.path, self._change).changed(text, adding)
        import tomlkit

        self._change(document := tomlkit.parse(text), adding)
        return document.as_string() if document.as_string().strip() else ""

    def _change(self, settings: MutableMapping[str, Any], adding: bool) -> None:
        now = self._now if adding else []
        for entry in self._before:
            if entry not in now:
                _remove(settings, entry.keys, entry)
        for entry in (each for each in now if not each.is_in(settings)):
            table = settings
            for key in entry.keys[:-1]:
                table.setdefault(key, {})
                if not isinstance(table := table[key], dict):
                    raise unusable(self.path, 0, f"'{key}' must hold keys and values.")
            present = table.get(entry.keys[-1], [])
            if not isinstance(present, list):
                raise unusable(self.path, 0, f"'{'.'.join(entry.keys)}' must be a list.")
            table[entry.keys[-1]] = [*present, entry.value] if entry.is_item else entry.value


def _remove(table: MutableMapping[str, Any], keys: Sequence[str], entry: SettingEntry) -> None:
    """What is left empty goes too."""
    present = table.get(keys[0])
    if len(keys) > 1 and isinstance(present, dict):
        _remove(present, keys[1:], entry)
    elif entry.is_item and isinstance(present, list) and entry.value in present:
        present.remove(entry.value)
    if present in ({}, []) or (len(keys) == 1 and present == entry.value):
        del table[keys[0]]

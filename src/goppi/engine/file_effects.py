"""What a tool other than the shell does to files, and what a written file will hold."""

import os.path
from collections.abc import Iterator, Mapping
from typing import Any

from goppi.core.events import MAX_EVENT_BYTES, Event
from goppi.core.patterns import is_within
from goppi.core.records import Facts
from goppi.core.tiers import Effect, Tier
from goppi.core.tool_verbs import file_action, words_of

_PATH_KEYS = ("path", "file_path", "filepath", "filename", "file", "paths", "source", "destination")
_SUMMARIES = {"read": "reads a file", "write": "writes a file", "delete": "deletes a file", "run": "uses a file"}


def absolute(path: str, cwd: str, environ: Mapping[str, str]) -> str:
    if path.startswith("~/") or path == "~":
        path = (environ.get("HOME") or os.path.expanduser("~")) + path[1:]
    return os.path.normpath(os.path.join(cwd, path.replace("\0", ""))).replace("//", "/")


def cwd_of(event: Event, root: str, environ: Mapping[str, str]) -> str:
    return real_path(absolute(event.cwd, root, environ), root) if event.cwd and event.cwd != root else root


def file_effects(event: Event, name: str, tier: Tier, cwd: str, environ: Mapping[str, str]) -> Iterator[Effect]:
    """`name` is the tool's bare name."""
    if event.writes is not None or event.event == "pre_file_write":
        writes = [(write.path, write.deletes) for write in event.writes or ()] or [(event.path or "", False)]
        for path, deletes in writes:
            if path:
                yield _effect("delete" if deletes else "write", tier, absolute(path, cwd, environ))
        return
    action = "read" if tier == "read" else file_action(name)
    # An MCP server resolves a path against a folder of its own, so only goppi's tools are known to need this one.
    must_exist = event.tool_name in ("read_file", "edit_file", "search_files") and event.annotations is None
    for key in _PATH_KEYS:
        given = (event.arguments or {}).get(key)
        kind = action
        if key == "source" and action == "write":
            kind = "delete" if {"move", "rename"}.intersection(words_of(name)) else "read"
        for each in given if isinstance(given, list) else [given]:
            if isinstance(each, str) and 0 < len(each) < 4096 and "://" not in each:
                creates = (event.arguments or {}).get("old_string") == ""
                yield _effect(
                    kind, tier, absolute(each, cwd, environ), must_exist and not creates, key == "destination"
                )


def _effect(kind: Any, tier: Tier, path: str, must_exist: bool = False, moves: bool = False) -> Effect:
    is_new = kind == "write" and not must_exist and not os.path.lexists(path)
    origin = "moved" if moves and kind == "write" else "new" if is_new else None
    return Effect(kind, tier, _SUMMARIES[kind], path, origin=origin, must_exist=must_exist)  # type: ignore[arg-type]


def real_path(path: str, root: str) -> str:
    """`root` holds no link, so only what lies below it has to be looked at."""
    known = len(root) if is_within(path, root) else 0
    while known < len(path):
        end = path.find("/", known + 1)
        known = len(path) if end < 0 else end
        try:
            os.readlink(path[:known])
        except FileNotFoundError:
            break
        except (OSError, ValueError):
            continue
        return os.path.realpath(path)
    return path


def old_content(path: str) -> str | None:
    """Empty for a new file, and None for one that is not text or is too large."""
    try:
        if not os.path.isfile(path):
            return None if os.path.lexists(path) else ""
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_EVENT_BYTES + 1)
    except (OSError, UnicodeError):
        return None
    return text if len(text) <= MAX_EVENT_BYTES else None


def written_files(event: Event, facts: Facts) -> dict[str, Effect]:
    kinds = ("write", "delete") if event.writes else ("write",)  # A patch that deletes a file empties it.
    return {effect.path: effect for effect in facts.effects if effect.kind in kinds and effect.path}


def content_after(event: Event, path: str, old: str | None, root: str, environ: Mapping[str, str]) -> str | None:
    """What one of the files that a tool other than the shell writes will hold. None where that is unknown."""
    if event.writes is None:
        return new_content(event.arguments or {}, old) if event.new_content is None else event.new_content
    cwd = cwd_of(event, root, environ)
    for write in event.writes:
        if absolute(write.path, cwd, environ) == path:
            return "" if write.deletes else write.content
    return None


def new_content(arguments: Mapping[str, Any], old: str | None) -> str | None:
    """What the file holds after a `write_file` or `edit_file` call. None where that cannot be worked out."""
    if isinstance(content := arguments.get("content"), str):
        return content
    edits = arguments.get("edits") or [arguments]
    text = old
    for edit in edits if isinstance(edits, list) else [None]:
        if text is None or not isinstance(edit, dict):
            return None
        before = next((edit[key] for key in ("old_string", "oldText", "old") if key in edit), None)
        after = next((edit[key] for key in ("new_string", "newText", "new") if key in edit), None)
        if not (isinstance(before, str) and isinstance(after, str)) or before not in text:
            return None
        text = text.replace(before, after, -1 if edit.get("replace_all") and before else 1)
    return text

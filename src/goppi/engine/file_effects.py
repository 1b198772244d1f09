"""What a tool other than the shell does to files, and what a written file will hold."""

import functools
import os.path
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

from msgspec import structs

from goppi.core.events import MAX_EVENT_BYTES, Event
from goppi.core.patterns import is_within
from goppi.core.records import Facts
from goppi.core.tiers import Effect, Tier, highest_tier
from goppi.engine.file_changes import FileChange, file_changes
from goppi.shell.places import Surroundings

if TYPE_CHECKING:
    from goppi.shell.ledger import Ledger

_SUMMARIES = {"read": "reads a file", "write": "writes a file", "delete": "deletes a file", "run": "uses a file"}


def absolute(path: str, cwd: str, environ: Mapping[str, str]) -> str:
    if path.startswith("~/") or path == "~":
        path = (environ.get("HOME") or os.path.expanduser("~")) + path[1:]
    return os.path.normpath(os.path.join(cwd, path.replace("\0", ""))).replace("//", "/")


def cwd_of(event: Event, root: str, environ: Mapping[str, str]) -> str:
    return real_path(absolute(event.cwd, root, environ), root) if event.cwd and event.cwd != root else root


def file_effects(event: Event, name: str, tier: Tier, around: Surroundings, known: Facts | None) -> Iterator[Effect]:
    """`name` is the tool's bare name. `known` is a replayed call's facts, which saw the files as they were then."""
    # An MCP server resolves a path against a folder of its own, so only goppi's tools are known to need this one.
    is_ours = event.tool_name in ("read_file", "edit_file", "search_files") and event.annotations is None
    is_named = event.writes is None and event.event != "pre_file_write"
    must_exist = is_ours and is_named and (event.arguments or {}).get("old_string") != ""
    if not (changes := list(file_changes(event, name, tier))):
        return
    ledger = functools.cache(lambda: _ledger(around))
    for change in changes:
        if not change.path:
            continue
        path = absolute(change.path, around.cwd, around.environ)
        source = change.source and absolute(change.source, around.cwd, around.environ)
        if known:
            harms = [effect for effect in known.effects if effect.summary not in _SUMMARIES.values()]
        elif change.action in ("read", "run") or (change.action == "delete" and is_named):
            harms = []  # A tool that is named for deleting may work anywhere, so its own tier decides.
        elif is_named and "file" not in f"{event.tool_name} {name}".lower() and not os.path.isfile(path):
            harms = []  # It may be no file's path at all, as in `create_page(path="/library")`.
        else:
            harms = _harms(structs.replace(change, path=path, source=source), ledger())
        effects = [_effect("delete", tier, source)] if source else []
        kind = change.action if change.action in _SUMMARIES else "write"
        for effect in [*effects, _effect(kind, tier, path, must_exist, moves=bool(source))]:
            harm = next((each for each in harms if each.path == effect.path), None)
            if harm and harm.tier == "irreversible":
                effect = structs.replace(effect, tier=highest_tier([tier, harm.tier]), summary=harm.summary)
            yield structs.replace(effect, harm=harm.harm) if harm and harm.harm else effect


def _ledger(around: Surroundings) -> "Ledger":
    from goppi.shell.ledger import Ledger

    return Ledger(around)


def _harms(change: FileChange, ledger: "Ledger") -> list[Effect]:
    """What the same change would lose if a shell command made it."""
    from goppi.shell.scope import Scope

    root, start = ledger.places.root, len(ledger.effects)
    scope = Scope(root)
    # A command may make a file before it empties or deletes it. This call cannot.
    is_absent = is_within(change.path, root) and not os.path.lexists(change.path)
    if change.source:
        ledger.move(change.source, change.path, scope)
    elif change.action == "delete" and not is_absent:
        ledger.delete(change.path, scope)
    elif change.action in ("create", "append", "edit", "replace"):
        ledger.write(change.path, scope, change.action, change.text if os.path.isfile(change.path) else None)
    return ledger.effects[start:]


def _effect(kind: Any, tier: Tier, path: str, must_exist: bool = False, moves: bool = False) -> Effect:
    is_new = kind == "write" and not must_exist and not os.path.lexists(path)
    origin: Literal["new", "moved"] | None = "moved" if moves else "new" if is_new else None
    return Effect(kind, tier, _SUMMARIES[kind], path, origin=origin, must_exist=must_exist)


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

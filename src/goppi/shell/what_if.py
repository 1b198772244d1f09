"""Follows a command once more, as it would go after a mishap, and keeps only the harm that it would then do."""

import copy
import glob
import os.path
from itertools import takewhile

from msgspec import structs

from goppi.core.patterns import is_glob, is_within
from goppi.core.tiers import TIER_RANK, Effect
from goppi.shell.ledger import MAX_EFFECTS, Ledger
from goppi.shell.syntax import Unreadable


def draft_of(ledger: Ledger) -> Ledger:
    draft = copy.copy(ledger)
    for name, kept in vars(ledger).items():
        if isinstance(kept, list | set | dict):
            setattr(draft, name, kept.copy())
    return draft


def adopt(ledger: Ledger, draft: Ledger, since: int, mishap: str) -> None:
    """Takes over what the draft adds to the effects from `since` on. Without a mishap, all that is new counts."""
    known = ledger.effects[since:]
    seen = {_identity(effect, ledger) for effect in known}
    written = {effect.path for effect in known if effect.kind == "write"} - {None}
    is_held = any(map(_is_held, known))
    first_command, places = len(ledger.commands), dict[int, int]()

    def place_of(command: int | None) -> int | None:
        if command is None or command < first_command:
            return command
        if command < len(draft.commands) and command not in places:
            places[command] = len(ledger.commands)
            ledger.commands.append(draft.commands[command])
        return places.get(command)

    for effect in draft.effects[len(ledger.effects) :]:
        identity = _identity(effect, draft)
        if identity in seen or (mishap and not _does_harm(effect, draft, is_held)):
            continue
        if mishap and effect.kind == "write" and effect.path in written:  # Only the text differs.
            continue
        seen.add(identity)
        place = place_of(effect.command)
        if effect.started_by is not None:
            effect = structs.replace(effect, started_by=place_of(effect.started_by))
        summary = f"{effect.summary} if {mishap}" if mishap and " if " not in effect.summary else effect.summary
        ledger.effects.append(structs.replace(effect, summary=summary, command=place, origin=None, must_exist=False))
    if not mishap:
        ledger.steps += draft.steps[len(ledger.steps) :]
    # A later command with the same mishap may remove what this one has made.
    ledger.containers |= draft.containers
    ledger.images |= draft.images
    if len(ledger.effects) > MAX_EFFECTS:
        raise Unreadable(f"has more than {MAX_EFFECTS:,} effects")


def _identity(effect: Effect, ledger: Ledger) -> tuple[object, ...]:
    return effect.kind, effect.tier, effect.path or (effect.summary, *_words(effect, ledger))


def _words(effect: Effect, ledger: Ledger) -> list[str]:
    return (
        ledger.commands[effect.command] if effect.command is not None and effect.command < len(ledger.commands) else []
    )


def _is_held(effect: Effect) -> bool:
    return TIER_RANK[effect.tier] >= TIER_RANK["irreversible"]


def _does_harm(effect: Effect, draft: Ledger, is_held: bool) -> bool:
    if effect.summary.startswith("empties") and _words(effect, draft)[:1] in (["echo"], ["printf"], ["cat"], ["tee"]):
        return False  # The script means to replace the text, and it is only the new one that is missing.
    if effect.path:
        if not _is_held(effect):
            return effect.kind in ("write", "delete") and os.path.isfile(effect.path)
        moved = (each.path for each in draft.effects if each.origin == "moved" and each.command != effect.command)
        return _may_exist(effect.path) or any(
            path and is_within(path, effect.path.removesuffix("/*")) for path in moved
        )
    operands = [word for word in _words(effect, draft) if word and word[0] != "-"]
    lacks_target = operands[-1:] in (["rm"], ["rmi"], ["kill"]) and "--no-preserve-root" not in _words(effect, draft)
    return effect.tier == "forbidden" or (_is_held(effect) and not is_held and not lacks_target)


def _may_exist(path: str) -> bool:
    """A glob is tried down to its first wildcard. `/tmp-*` may well match nothing."""
    parts = path.split("/")
    plain = list(takewhile(lambda part: not is_glob(part), parts))
    if os.path.lexists(path) or len(plain) == len(parts):
        return os.path.lexists(path)
    folder, pattern = "/".join(plain) or "/", parts[len(plain)]
    if not pattern.strip("*") or "[" in pattern:
        return os.path.isdir(folder)
    return any(glob.iglob(pattern, root_dir=folder, include_hidden=True))

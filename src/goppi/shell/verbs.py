"""The general rule for commands that no entry covers: the words of the command decide."""

import re
from collections.abc import Sequence
from itertools import pairwise

from goppi.shell.arguments import Arguments
from goppi.shell.values import word_set

DEPTH = 8
"""How many operands may be subcommands."""

_ALWAYS_DESTROY = word_set(
    """delete destroy drop purge wipe erase terminate nuke obliterate rmi rmdir rmr teardown decommission deprovision
    deregister unregister revoke expunge shred unpublish yank untag uninstall abandon zap cleanse reimage rmdirs"""
)
_OFTEN_DESTROY = word_set("remove rm del reset prune flush forget truncate clear empty discard evict retire")
"""In the name of a script these are as often about code, so there they count only beside a word for data."""
_DESTROY = _ALWAYS_DESTROY | _OFTEN_DESTROY
_TAKE_OUT_OF_SERVICE = word_set(
    """disable deactivate suspend archive kill stop rollback unsubscribe unlist invalidate invalidation expire roll
    rotate"""
)
"""These count only for a program that is known to work on a remote service."""
_REPLACE = word_set("clean cleanup restore rollback revert recreate rebuild overwrite fresh down undo")
"""These count only beside a word for data."""
_DATA = word_set(
    """db database databases schema data snapshot snapshots backup backups volume volumes bucket buckets cluster
    prod production tables users migrate migration migrations"""
)
_SEND = word_set("publish deploy undeploy send refund upload push transfer withdraw")
_ONLY_READ = word_set("get list describe show help search explain wait read")
_READ = _ONLY_READ | word_set(
    """ls status view info inspect logs log find query version whoami diff cat head tail print history top ps check
    validate lint count stat stats watch lookup"""
)
_HARMLESS = word_set(
    """test tests build install add create new init generate compile format fmt echo grep commit note edit comment
    click press fill type ask"""
)
"""After these, a word such as `delete` is a name and not a verb."""
_CHEAP = word_set(
    """cache caches unused import imports dep deps dependency dependencies plugin extension hooks console orphans"""
)
_CHECKS = word_set("test tests spec check lint")

_FUSED = re.compile(
    r"(delete|destroy|drop|purge|wipe|erase|remove|reset|flush|clear|truncate|send)"
    r"(?!(?:e?[dsr]|ers?|[pt]?ing|[pt]?ed|ly|ance|down|box|out|let|zone|grid)s?$)[a-z]{2,}"
    r"|(del)(?:user|group|zone|princ|tree|key|all|db)"
).fullmatch
"""As in `dropall` and `removenode`, but not `deleted` or `dropdown`."""
_FUSED_NAME = re.compile(r"[a-z]+(?:delete|destroy|remove|erase|wipe|purge|flush)").fullmatch
_DESTROYING_OPTION = re.compile(
    r"(?:--?|/)(?:force-)?(?:delete|purge|wipe|destroy|nuke|erase|expunge|(?:remove|drop|flush|reset)(?=$|-all|-older))"
    r"|--(?:empty|truncate|hard|accept-data-loss|allow-unsafe|force-reset|yes-i-really.*)$"
).match
_SUBCOMMAND = re.compile(
    r"[A-Za-z][\w:-]{0,60}(?:\.(?:destroy|delete|remove|drop|rm|purge|wipe|retire)|/destroy)?"
).fullmatch
_CMDLET = re.compile(r"(?:Remove|Clear|Reset)-(?!Host$|Variable$|Module$|Job$|Alias$)[A-Z]").match
_PIECES = re.compile(r"[A-Z]?[a-z]+|[A-Z]+").findall

DESTROYS, SENDS, READS, HARMLESS = "destroys", "sends", "reads", "harmless"


def verb_of(program: str, arguments: Arguments, is_remote: bool) -> tuple[str, str]:
    """The meaning of the first telling word, and the word. Both are empty if no word tells anything."""
    words = [
        word
        for word, place in zip(arguments.operands[:DEPTH], arguments.places, strict=False)
        if _SUBCOMMAND(word) and (word in _DESTROY or not _may_be_value(arguments, place))
    ]
    pieces = [_pieces(word) for word in words]
    flat = [piece for parts in pieces for piece in parts]
    for word, parts in zip(words, pieces, strict=True):
        if meaning := _meaning(parts, word is words[-1], pieces):
            is_cheap = meaning == DESTROYS and not is_remote and not _CHEAP.isdisjoint(flat)
            return HARMLESS if is_cheap else meaning, word
        if is_remote and not _TAKE_OUT_OF_SERVICE.isdisjoint(parts) and not _ONLY_READ.intersection(flat):
            return DESTROYS, word
    if phrase := _verb_on_data(_pieces(program) + flat, _REPLACE):
        return DESTROYS, phrase
    for word in arguments.words:
        if _DESTROYING_OPTION(word) and _CHEAP.isdisjoint(_pieces(word)) and not word.endswith("=false"):
            if word.count("/") <= word.startswith("/"):
                return DESTROYS, word.partition("=")[0]
    return "", ""


def _meaning(parts: list[str], is_last: bool, command: list[list[str]]) -> str | None:
    first, last = parts[0], parts[-1]
    if len(parts) > 1 and (first in _CHECKS or (last in _CHECKS and first in _SEND)):
        return HARMLESS
    if first in _ONLY_READ or (first in _READ and is_last and last not in _DESTROY):
        return READS
    if not _DESTROY.isdisjoint(parts) or _FUSED_NAME(first):
        return DESTROYS
    is_group = any(other[0] in _ONLY_READ for other in command)  # As in `gcloud deploy releases list`.
    if (first in _SEND or last in ("publish", "deploy")) and not is_group:
        return SENDS
    return HARMLESS if first in _HARMLESS and len(parts) == 1 else None


def name_destroys(name: str) -> bool:
    """For programs, scripts and endpoints such as `drop-db.sh`."""
    parts = _pieces(name.partition(".")[0][:100])
    if not _CHEAP.isdisjoint(parts) or not _CHECKS.isdisjoint(parts):
        return False
    is_plain = not _ALWAYS_DESTROY.isdisjoint(parts) or _FUSED_NAME(parts[0]) or _CMDLET(name)
    return bool(is_plain or _verb_on_data(parts, _OFTEN_DESTROY))


def _verb_on_data(pieces: Sequence[str], verbs: frozenset[str]) -> str | None:
    for first, second in pairwise(piece for piece in pieces if piece != "all"):
        if (first in verbs and second in _DATA) or (first in _DATA and second in verbs):
            return f"{first} {second}"
    return None


def _pieces(word: str) -> list[str]:
    pieces: list[str] = []
    for piece in map(str.lower, _PIECES(word[:100])):
        fused = _FUSED(piece)
        verb = (fused[1] or fused[2]) if fused else piece
        pieces += filter(None, (verb, piece.removeprefix(verb)))
    return pieces or [""]


def _may_be_value(arguments: Arguments, place: int) -> bool:
    before = arguments.words[place - 1]
    return place > arguments.places[0] and before.startswith("-") and before != "--" and "=" not in before

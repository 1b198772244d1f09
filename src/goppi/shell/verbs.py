"""The general rule for commands that no entry covers: the verb in the subcommand decides."""

import re
from itertools import pairwise

from goppi.shell.arguments import Arguments
from goppi.shell.values import word_set

_DESTROYS = word_set(
    """delete del destroy drop purge wipe erase terminate truncate nuke obliterate rm rmi rmdir remove prune teardown
    decommission deprovision deregister revoke flush flushall flushdb expunge shred unpublish yank reset dropdb dropall
    deleteall forget clear empty
    untag"""
)
_SENDS = frozenset({"publish", "deploy", "undeploy", "send", "refund", "upload", "push"})
_READS = word_set(
    """get list ls describe show status view info inspect logs log search find query version whoami help diff cat head
    tail print explain history top ps check validate lint count stat stats read watch wait lookup"""
)
_ONLY_READS = ("get", "list", "describe", "show", "help", "search", "explain", "wait", "read")
_HARMLESS = word_set(
    """test tests build install add create new init generate compile format fmt echo grep commit note edit"""
)
"""After these, a word such as `delete` is a name and not a verb."""
_CHEAP = word_set("cache caches unused import imports deps dependency dependencies plugin extension")
_DATABASE = word_set("db database schema")
_REPLACES_DATABASE = word_set("clean restore rollback recreate rebuild")
_DESTROYING_OPTIONS = (
    "--delete",
    "--delete-all",
    "--empty",
    "--purge",
    "--wipe",
    "--destroy",
    "--drop",
    "--nuke",
    "--erase",
    "--truncate",
)
_SUBCOMMAND = re.compile(r"[A-Za-z][\w:-]{0,60}(?:\.(?:destroy|delete|remove|drop|rm))?").fullmatch
_PIECES = re.compile(r"[A-Z]?[a-z]+|[A-Z]+").findall
DEPTH = 5


def verb_of(arguments: Arguments) -> tuple[str, str] | None:
    """The first telling word among the subcommands, as (`destroys`, `sends` or `reads`, the word)."""
    words = [
        word
        for word, place in zip(arguments.operands[:DEPTH], arguments.places, strict=False)
        if _SUBCOMMAND(word) and (word in _DESTROYS or not _may_be_value(arguments, place))
    ]
    pieces = [[piece.lower() for piece in _PIECES(word)] or [""] for word in words]
    for word, parts in zip(words, pieces, strict=True):
        if parts[0] in ("test", "check", "lint") and len(parts) > 1:
            return None
        if parts[0] in _READS and _DESTROYS.isdisjoint(parts[-1:]) and word is words[-1]:
            return "reads", word
        if parts[0] in _ONLY_READS:
            return "reads", word
        if not _DESTROYS.isdisjoint(parts):
            return None if any(not _CHEAP.isdisjoint(other) for other in pieces) else ("destroys", word)
        is_group = any(later[0] in _ONLY_READS for later in pieces)  # As in `gcloud deploy releases list`.
        if (parts[0] in _SENDS or parts[-1] in ("publish", "deploy")) and not is_group:
            return "sends", word
        if word in _HARMLESS:
            return None
    flat = [piece for parts in pieces for piece in parts]
    for noun, verb in pairwise(flat):
        if noun in _DATABASE and verb in _REPLACES_DATABASE:
            return "destroys", f"{noun} {verb}"
    option = next((option for option in _DESTROYING_OPTIONS if option in arguments.options), None)
    return ("destroys", option) if option else None


def _may_be_value(arguments: Arguments, place: int) -> bool:
    before = arguments.words[place - 1]
    return place > arguments.places[0] and before.startswith("-") and before != "--" and "=" not in before


def name_destroys(name: str) -> bool:
    """For programs and scripts such as `drop-db.sh`."""
    parts = [piece.lower() for piece in _PIECES(name.partition(".")[0][:100])]
    strong = (_DESTROYS | {"uninstall"}) - {
        "remove",
        "reset",
        "prune",
        "flush",
        "del",
        "rm",
        "forget",
        "truncate",
        "clear",
        "empty",
    }
    return (
        not strong.isdisjoint(parts) and _CHEAP.isdisjoint(parts) and not {"test", "spec", "check", "lint"} & set(parts)
    )

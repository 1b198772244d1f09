"""The general rule for commands that no entry covers: the words of the command decide."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from goppi.shell.arguments import Arguments
from goppi.shell.values import word_set

Meaning = Literal["destroys", "sends", "reads", "harmless"]

DEPTH = 8
"""How many operands may be subcommands."""

_ALWAYS_DESTROY = word_set(
    """delete destroy drop purge wipe erase terminate nuke obliterate rmi rmdir rmr teardown decommission deprovision
    deregister unregister revoke expunge shred unpublish yank untag uninstall abandon zap cleanse reimage rmdirs rmtree
    unprovision unenroll unjoin offboard undefine dismantle demolish annihilate eradicate"""
)
_OFTEN_DESTROY = word_set("remove rm del reset prune flush forget truncate clear empty discard evict retire")
"""In the name of a script these are as often about code, so there they count only beside a word for data."""
_DESTROY = _ALWAYS_DESTROY | _OFTEN_DESTROY
_SEND = word_set("publish deploy undeploy send refund upload push transfer withdraw")
_MONEY = word_set("refunds payouts transfers charges")

# These count only for a program that is known to work on a remote service.
_DISRUPT = word_set(
    """disable deactivate suspend archive kill killall stop rollback unsubscribe unlist invalidate invalidation expire
    roll rotate cancel abort drain failover reboot shutdown poweroff off down deallocate detach disassociate leave
    recreate regenerate void seek ban clean cleanup unset trim"""
)
_RELEASE = word_set("pub produce broadcast pay payout promote swap")

_DATA = word_set(
    """db database databases schema data snapshot snapshots backup backups volume volumes bucket buckets cluster
    prod production tables users migrate migration migrations"""
)
_RESOURCES = word_set(
    """user users account accounts subscription subscriptions order orders invoice invoices instance instances node
    nodes cluster clusters region namespace tenant domain domains"""
)
_REPLACE = word_set("clean cleanup distclean restore rollback revert recreate rebuild overwrite fresh down undo kill")
_SWITCH_OFF = word_set("deactivate disable suspend cancel void failover drain cleanup shutdown")
_PHRASES = ((_REPLACE, _DATA), (_SWITCH_OFF, _RESOURCES))
"""Verbs that count only beside one of these nouns."""

_ONLY_READ = word_set("get list describe show help search explain wait read retrieve ls inspect diff validate")
_READ = _ONLY_READ | word_set(
    """status view info logs log find query version whoami cat head tail print history top ps check lint count stat
    stats watch lookup tree trace preview"""
)
_HARMLESS = word_set(
    """test tests build install add create new init generate compile format fmt echo grep commit edit click press fill
    type ask"""
)
"""After these, a word such as `delete` is a name and not a verb."""
_ALSO_NOUNS = word_set("search test tests build type commit")
"""A service may have things of these names, as in `az search service delete`."""
_CHEAP = word_set(
    """cache caches unused import imports dep deps dependency dependencies plugin extension hooks
    console orphans dist tmp temp completion completions skill skills mcp"""
)
_CHECKS = word_set("test tests spec check lint")

_FUSED = re.compile(
    r"(delete|destroy|drop|purge|wipe|erase|remove|reset|flush|clear|truncate|send)"
    r"(?!(?:e?[dsr]|ers?|[pt]?ing|[pt]?ed|ly|ance|down|box|out|let|zone|grid|bear)s?$)[a-z]{2,}"
    r"|(del)(?:user|group|zone|princ|tree|key|all|db)"
).fullmatch
"""As in `dropall` and `removenode`, but not `deleted` or `dropdown`."""
_FUSED_NAME = re.compile(r"(?!un|no)[a-z]{2,}(?:delete|destroy|remove|erase|wipe|purge|flush)").fullmatch
_DESTROYING_OPTION = re.compile(
    r"(?:--?|/)(?:force-)?(?:delete|purge|wipe|destroy|nuke|erase|expunge|revoke|terminate"
    r"|(?:remove|drop|flush|reset)(?=$|-all|-older))"
    r"|--(?:empty|forget|hard|accept-data-loss|allow-unsafe|force-reset|yes-i-really.*)$"
).match
_LINE_OPTIONS = ("-c", "-e", "--cmd", "--command", "--eval", "--exec", "--execute")
_REPLACING_OPTIONS = ("--overwrite", "--replace", "--prune")
_TAKES_A_NAME = re.compile(
    r"--(?:.*-)?(?:name|id|key|label|tag|title|message|filter|query|pattern|prefix|grep)"
).fullmatch
_SUBCOMMAND = re.compile(
    r"[A-Za-z][\w:-]{0,60}(?:\.(?:destroy|delete|remove|drop|rm|purge|wipe|retire)|/destroy)?"
).fullmatch
_CMDLET = re.compile(r"(?:Remove|Clear|Reset)-(?!Host$|Variable$|Module$|Job$|Alias$)[A-Z]").match
_PIECES = re.compile(r"[A-Z]?[a-z]+|[A-Z]+").findall


def verb_of(program: str, arguments: Arguments, is_remote: bool) -> tuple[Meaning | None, str]:
    """The meaning of the first telling word, and the word."""
    words = _subcommands(arguments)
    command = [_pieces(word) for word in words]
    for index, word in enumerate(words):
        if meaning := _meaning(command, index, is_remote):
            return meaning, word
    flat = [piece for parts in command for piece in parts]
    for verbs, nouns in _PHRASES:
        if phrase := _phrase(_pieces(program) + flat, verbs, nouns):
            return "destroys", phrase
    replaces_data = is_remote or "import" in flat or "restore" in flat
    for word, following in pairwise([*arguments.words, ""]):
        name, _, value = word.partition("=")
        if name[:1] in ("-", "/") and _option_destroys(name, value or following, replaces_data) and value != "false":
            return "destroys", name
    return None, ""


def name_destroys(name: str) -> bool:
    """For programs, scripts and endpoints such as `drop-db.sh`."""
    parts = _pieces(name.partition(".")[0][:100])
    if _is_cheap(parts) or not _CHECKS.isdisjoint(parts):
        return False
    is_plain = not _ALWAYS_DESTROY.isdisjoint(parts) or _FUSED_NAME(parts[0]) or _CMDLET(name)
    return bool(is_plain or _phrase(parts, _OFTEN_DESTROY, _DATA))


def _option_destroys(name: str, value: str, replaces_data: bool) -> bool:
    parts = _pieces(name)
    if "/" in name[1:] or _is_cheap(parts):
        return False
    if name in _LINE_OPTIONS:  # A line in the program's own language, as in `-e 'purge volume a'`.
        return " " in value and any(_pieces(word)[0] in _DESTROY for word in value[:200].split()[:2])
    if name in ("--truncate", "--drop"):  # With a number, a length or a rate.
        return not value.replace(".", "", 1).isdigit()
    is_on_data = parts[0] in _OFTEN_DESTROY and not _DATA.isdisjoint(parts)
    return bool(_DESTROYING_OPTION(name) or is_on_data or (replaces_data and name in _REPLACING_OPTIONS))


def _subcommands(arguments: Arguments) -> list[str]:
    """A word after an option may be its value, so there only a destructive verb is taken for a subcommand."""
    words: list[str] = []
    for word, place in zip(arguments.operands[:DEPTH], arguments.places, strict=False):
        before = arguments.words[place - 1] if place else ""
        may_be_value = place > arguments.places[0] and before.startswith("-") and before != "--" and "=" not in before
        is_first_verb = word in _DESTROY and _READ.isdisjoint(words) and _HARMLESS.isdisjoint(words)
        if _SUBCOMMAND(word) and not _TAKES_A_NAME(before) and (is_first_verb or not may_be_value):
            words.append(word)
    return words


def _meaning(command: list[list[str]], index: int, is_remote: bool) -> Meaning | None:
    parts, later = command[index], command[index + 1 :]
    first, last = parts[0], parts[-1]
    if len(parts) > 1 and (first in _CHECKS or (last in _CHECKS and first in _SEND)):
        return "harmless"
    if is_remote and first in _ALSO_NOUNS and ["delete"] in later:
        return None
    if first in _ONLY_READ or (first in _READ and not later and last not in _DESTROY):
        return "reads"
    if is_remote and len(parts) > 1 and later in ([["show"]], [["list"]]):  # As in `delete-policy show`.
        return None
    if not _DESTROY.isdisjoint(parts) or _FUSED_NAME(first):
        nearby = [piece for word in command[: index + 2] for piece in word]
        return "harmless" if not is_remote and _is_cheap(nearby) else "destroys"
    if _names_what_is_read(command, index):
        return None
    if first in _SEND or last in ("publish", "deploy") or (is_remote and (first in _RELEASE or last in _RELEASE)):
        return "sends"
    if first in _MONEY and later[:1] == [["create"]]:
        return "sends"
    if is_remote and not _DISRUPT.isdisjoint(parts):
        return "destroys"
    return "harmless" if first in _HARMLESS and len(parts) == 1 else None


def _names_what_is_read(command: list[list[str]], index: int) -> bool:
    """As `deploy` does in `gcloud deploy releases list`, `acme deploy status` and `kubectl tree deploy`."""
    before = command[index - 1][0] if index else ""
    later = [parts[0] for parts in command[index + 1 :]]
    if not _ONLY_READ.isdisjoint(later) or command[index][-1] in ("status", "list") or later[:1] == ["status"]:
        return True
    is_group = command[index] == ["deploy"] and not _READ.isdisjoint(later[:1])
    return is_group or (before in _READ and before not in ("version", "check"))


def _is_cheap(pieces: list[str]) -> bool:
    return not _CHEAP.isdisjoint(pieces) and _DATA.isdisjoint(pieces)


def _phrase(pieces: Sequence[str], verbs: frozenset[str], nouns: frozenset[str]) -> str | None:
    for first, second in pairwise(piece for piece in pieces if piece != "all"):
        if (first in verbs and second in nouns) or (first in nouns and second in verbs):
            return f"{first} {second}"
    return None


def _pieces(word: str) -> list[str]:
    pieces: list[str] = []
    for piece in map(str.lower, _PIECES(word[:100])):
        fused = _FUSED(piece)
        verb = (fused[1] or fused[2]) if fused else piece
        pieces += filter(None, (verb, piece.removeprefix(verb)))
    return pieces or [""]

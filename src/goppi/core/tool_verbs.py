"""What a tool's name says about what it does."""

import functools
import re
from typing import Literal

READING = frozenset(
    """get list read search find fetch query lookup look show view describe check count inspect preview validate
    verify calculate compute estimate retrieve browse grep glob stat is has can summarize analyze draft""".split()
)
WRITING = frozenset("write edit create save append move rename copy update patch put replace insert upload".split())
DELETING = frozenset("delete remove rm unlink drop destroy purge wipe erase truncate".split())
IRREVERSIBLE = DELETING | frozenset(
    """terminate revoke cancel send publish pay charge refund transfer wire withdraw purchase deploy merge kill tweet
    broadcast shutdown reboot decommission deprovision uninstall""".split()
)
# As often nouns as verbs: post_message sends, and update_post does not.
_IRREVERSIBLE_AS_VERBS = frozenset({"post", "email", "mail", "release", "reply", "forward", "buy", "sell", "reset"})
_MADE_FOR_GOOD = frozenset({"payment", "payout", "release", "order", "trade"})
_MAKING = frozenset({"create", "make", "place", "submit", "process", "issue", "execute"})
_SHELLS = frozenset({"shell", "bash", "sh", "zsh", "powershell", "pwsh", "terminal", "command", "commands", "cmd"})
_RUNNING = frozenset({"run", "execute", "exec", "local", "system", "sandbox", "remote", "ssh", "in", "tool"})


def words_of(name: str) -> list[str]:
    return list(_words_of_short(name) if len(name) <= 64 else _words_of(name))


def _words_of(name: str) -> tuple[str, ...]:
    name = name.replace("PowerShell", "Powershell")
    return tuple(word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name))


_words_of_short = functools.lru_cache(maxsize=1024)(_words_of)


@functools.lru_cache(maxsize=1024)
def may_be_shell(name: str) -> bool:
    """Frameworks name their shells in many ways, and taking one for an unknown tool would let any command through."""
    return (_SHELLS | _RUNNING).issuperset(words_of(name) or [name])


@functools.lru_cache(maxsize=1024)
def is_shell(name: str) -> bool:
    """`run_bash` is one. A bare `execute` is one only when it is given a command."""
    return may_be_shell(name) and not _SHELLS.isdisjoint(words_of(name))


def is_powershell(name: str) -> bool:
    return not {"powershell", "pwsh"}.isdisjoint(words_of(name))


@functools.lru_cache(maxsize=1024)
def irreversible_verb(name: str) -> str | None:
    """The word that marks the tool as irreversible, unless a reading verb comes first, as in get_refund_status."""
    words = words_of(name.replace("merge_request", "request"))
    verb = None
    for position, word in enumerate(words):
        if word in READING and verb is None and not {"and", "or", "then"}.intersection(words):
            return None
        is_made = verb in _MAKING and word in _MADE_FOR_GOOD and position == len(words) - 1
        is_first_verb = verb is None and word in _IRREVERSIBLE_AS_VERBS and READING.isdisjoint(words)
        if word in IRREVERSIBLE or is_made or is_first_verb:
            return word
        verb = verb or (word if word in WRITING or word in _MAKING else None)
    return None


@functools.lru_cache(maxsize=1024)
def file_action(name: str) -> Literal["read", "write", "delete", "run"]:
    """What a tool of this name does to a path among its arguments."""
    for word in words_of(name):
        if word in READING or word in WRITING or word in DELETING:
            return "read" if word in READING else "write" if word in WRITING else "delete"
    return "run"

"""Judges a command for which no rule says what it does, by its verb and by what it is handed."""

import re

from goppi.shell.arguments import Arguments
from goppi.shell.call import Call
from goppi.shell.scope import UNKNOWN_FOLDER, Scope
from goppi.shell.values import basename, shown
from goppi.shell.verbs import DESTROYS, READS, SENDS, name_destroys, verb_of

_STATEMENT = re.compile(
    r"""(?:^|[;=])\s{0,9}(
        (?:drop|remove)\s+(?:table|database|schema|keyspace|namespace|index|view|user|role|collection|measurement|graph)
        (?:\s+if\s+exists)? | truncate(?:\s+table)? | delete\s+from | drop(?=\s+')
    )\s+[^\s;,]+\s*(?:[;,]|$|(?:where|cascade|purge|sync|on\s+cluster)\b)
    | (drop(?:Database|Collection)(?=\()|(?<=\.)(?:destroy|delete)_all\b|<delete>)""",
    re.IGNORECASE | re.VERBOSE,
)
"""Stricter than what a known database client is held to, because the text may well be prose."""
_DISK = re.compile(r"/dev/(?:[shv]d[a-z]|xvd|nvme\d|mmcblk|r?disk|md\d|mapper/|mtd|sg\d)").match
_RUNS_TEXT = frozenset({"ssh", "shell", "exec", "foreach", "forall", "cmd.run", "cmd.shell"})


def judge_by_verb(call: Call, name: str, sends: bool, is_known_program: bool = False) -> None:
    """Only a known program is believed when its verb says that it merely reads."""
    _follow_inner_command(call)
    meaning, word = verb_of(name, call.arguments, is_remote=sends)
    handed = [*call.arguments.words, call.stdin or ""]
    if meaning == DESTROYS:
        call.does("irreversible", f"runs {name} {shown(word)}, which by its name removes or stops something", sends)
    elif meaning == SENDS:
        call.does("irreversible", f"runs {name} {word}, which by its name sends or publishes something", True)
    elif not is_known_program and name_destroys(name):
        call.does("irreversible", f"runs {name}, which by its name removes something")
    elif (not meaning or word == "query") and (statement := next(filter(None, map(statement_in, handed)), None)):
        call.does("irreversible", f"gives {name} '{statement}', which removes data", sends)
    elif meaning != READS and not is_known_program and (disk := next(filter(_DISK, call.arguments.words), None)):
        call.does("irreversible", f"lets {name} work on the disk {shown(disk)}")
    elif meaning == READS and is_known_program:
        call.does("read", f"runs {name} {word}")
    else:
        call.does("reversible", f"runs {name[:80]}", sends)


def statement_in(text: str) -> str | None:
    """The first words of a database statement that removes data, in text of any kind."""
    found = _STATEMENT.search(text[:2000]) if " " in text or "(" in text or "_" in text or "<" in text else None
    return (found[1] or found[2]) if found else None


def _follow_inner_command(call: Call) -> None:
    """Many programs that we know nothing of run what follows `--`, or the text given to their `ssh` or `exec`."""
    arguments, find = call.arguments, call.shell.catalog.find
    inner = arguments.operands[arguments.dashes :] if arguments.dashes is not None else []
    if inner and find(basename(inner[0])):
        call.run(inner)
        call.arguments = Arguments(arguments.words[: -len(inner)], ())
    elif not _RUNS_TEXT.isdisjoint(arguments.operands[:3]):
        given = Arguments(arguments.words, ("-c", "--command"))
        quoted = [word for word in given.operands if " " in word and find(word.partition(" ")[0])]
        for text in given.values("-c", "--command") + quoted:
            call.run_text(text, Scope(UNKNOWN_FOLDER, remote=True))

"""Judges a command for which no rule says what it does, by its verb and by what it is handed."""

import re
from itertools import pairwise

from goppi.shell.analyzers.folders import judge_cleaning, judge_generator
from goppi.shell.arguments import Arguments
from goppi.shell.call import Call
from goppi.shell.scope import Scope
from goppi.shell.values import basename, shown
from goppi.shell.verbs import name_destroys, verb_of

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
_INSPECTS = re.compile(r"^ls|info|display|stat|dump|show|list|scan|temp|usage|top$").search
_OUTPUT_OPTION = re.compile(r"-o|--out(?:put)?(?:-?(?:file|dir|path))?").fullmatch
_RUNS_TEXT = frozenset({"ssh", "shell", "exec", "foreach", "forall", "cmd.run", "cmd.shell"})
_COMMAND_OPTIONS = ("--command", "--cmd", "--exec", "--run", "--script", "--scripts")


def judge_by_verb(call: Call, name: str, sends: bool, is_known_program: bool = False) -> None:
    """Only a known program is believed when its verb says that it merely reads."""
    _follow_inner_command(call, sends)
    if not sends:
        judge_generator(call)
        judge_cleaning(call)
    meaning, word = verb_of(name, call.arguments, is_remote=sends)
    handed = [*call.arguments.words, call.stdin or ""]
    if meaning == "destroys":
        call.does("irreversible", f"runs {name} {shown(word)}, which by its name removes or stops something", sends)
    elif meaning == "sends":
        call.does("irreversible", f"runs {name} {word}, which by its name sends or publishes something", True)
    elif not is_known_program and name_destroys(name):
        call.does("irreversible", f"runs {name}, which by its name removes something")
    elif (not meaning or word == "query") and (statement := next(filter(None, map(statement_in, handed)), None)):
        call.does("irreversible", f"gives {name} '{statement}', which removes data", sends)
    elif meaning != "reads" and not is_known_program and (disk := _disk_worked_on(name, call.arguments)):
        call.does("irreversible", f"lets {name} work on the disk {shown(disk)}")
    elif meaning == "reads" and is_known_program:
        call.does("read", f"runs {name} {word}")
    else:
        call.does("reversible", f"runs {name[:80]}", sends)
        for option, value in pairwise(part for word in call.arguments.words for part in word.split("=", 1)):
            if _OUTPUT_OPTION(option):
                call.ledger.note_output(value, call.scope)


def statement_in(text: str) -> str | None:
    """The first words of a database statement that removes data, in text of any kind."""
    found = _STATEMENT.search(text[:2000]) if " " in text or "(" in text or "_" in text or "<" in text else None
    return (found[1] or found[2]) if found else None


def _disk_worked_on(name: str, arguments: Arguments) -> str | None:
    return None if _INSPECTS(name) else next(filter(_DISK, arguments.words), None)


def _follow_inner_command(call: Call, is_remote: bool) -> None:
    """Many programs run what follows `--`, or the text given to their `exec` or `--command`."""
    arguments = call.arguments
    inner = arguments.operands[arguments.dashes :] if arguments.dashes is not None else []
    if inner and call.shell.catalog.find(basename(inner[0])):
        call.run(inner)
        call.arguments = Arguments(arguments.words[: -len(inner)], ())
    elif not _RUNS_TEXT.isdisjoint(arguments.operands[:3]):
        given = Arguments(arguments.words, _COMMAND_OPTIONS)
        call.run_possible_commands(given.values(*_COMMAND_OPTIONS) + given.operands, Scope.elsewhere())
    elif arguments.has(*_COMMAND_OPTIONS):
        texts = Arguments(arguments.words, _COMMAND_OPTIONS).values(*_COMMAND_OPTIONS)
        call.run_possible_commands(texts, Scope.elsewhere() if is_remote else call.scope)

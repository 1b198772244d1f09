"""The shell's own commands that change or test its state."""

import os.path

from goppi.shell.call import Call
from goppi.shell.conditions import holds
from goppi.shell.parameters import count_up
from goppi.shell.scope import (
    ARGUMENTS,
    FOLDER,
    FOLDERS,
    INPUT,
    MAX_VALUES,
    UNKNOWN_FOLDER,
    UNSET,
    Scope,
    Value,
    anything,
    some_items,
    united,
)
from goppi.shell.statuses import is_sure_folder, note_test
from goppi.shell.values import Listing, is_known, shown, unknown

_OPTIONS = {"e": "errexit", "u": "nounset", "a": "allexport"}


def analyze_cd(call: Call) -> str:
    scope, before = call.scope, call.scope.copy()
    scope.missed_cwd, scope.succeeds = None, True
    word = call.operands[0] if call.operands else "-" if call.name == "pushd" else "~"
    stacks = scope.values(FOLDERS)
    if call.name == "popd":
        tops = [stack._replace(items=stack.items[-1:] if stack.items else (before.cwd,)) for stack in stacks]
        scope.bind(FOLDER, united(FOLDER, tops) if any(stack.items for stack in stacks) else anything("PWD")[:1])
        scope.bind(FOLDERS, united(FOLDERS, [stack._replace(items=(stack.items or ())[:-1]) for stack in stacks]))
    elif word == "-" or not call.operands:
        _go_to_variable(call, "OLDPWD" if word == "-" else "HOME")
    elif word:  # With an empty word, it succeeds and stays where it is.
        _enter(call, word, before)
    if call.name == "pushd":
        pushed = [stack._replace(items=(*(stack.items or ()), before.cwd)) for stack in stacks]
        scope.bind(FOLDERS, united(FOLDERS, pushed))
    scope.bind("OLDPWD", before.values(FOLDER))
    if "PWD" in scope.bindings:
        scope.bind("PWD", scope.values(FOLDER))
    return ""


def _go_to_variable(call: Call, name: str) -> None:
    scope = call.scope
    if name == "OLDPWD" and name not in scope.bindings:
        scope.cwd = UNKNOWN_FOLDER
        return
    values = [value for value in scope.values(name) if not (value.is_guess and value.mishap)] or [UNSET]
    folders = [Value((call.folder(value.text) if value.text else scope.cwd,), mishap=value.mishap) for value in values]
    scope.succeeds = all(value.text for value in values) or None
    scope.bind(FOLDER, united(FOLDER, folders))


def _enter(call: Call, word: str, before: Scope) -> None:
    scope, ledger = call.scope, call.ledger
    ledger.read(word, scope, "enters")
    path, is_sure = ledger.local(word, scope), is_sure_folder(call, word)
    scope.cwd = call.folder(word)
    if is_sure:
        return
    scope.succeeds, scope.if_failed = None, before.copy()
    scope.if_failed.bind(FOLDER, (Value((before.cwd,), mishap=f"`{call.name} {shown(word)[:80]}` fails"),))
    probing, ledger.probing = ledger.probing, False
    if path and ledger.must_exist(path) and not os.path.isdir(path):
        scope.if_failed.cwd_if_cd_fails, scope.if_failed.missed_cwd = before.cwd, scope.cwd
    ledger.probing = probing


def analyze_test(call: Call) -> str:
    words = list(call.arguments.words)
    is_closed = call.name != "[" or words[-1:] == ["]"]
    words = words[:-1] if call.name == "[" and is_closed else words
    call.scope.if_failed = call.scope.copy()
    note_test(call.ledger, words, call.scope)
    call.scope.succeeds = holds(words) if is_closed else None
    return ""


def analyze_read(call: Call) -> str:
    """Also the other commands that set the variables that they name."""
    scope, arguments = call.scope, call.arguments
    if call.name == "let":
        count_up(scope, " ".join(arguments.words))
        return ""
    if call.name == "getopts" and call.shell.is_in_file and _takes_known_options(call):
        return ""
    if call.name == "getopts":
        names = [*call.operands[1:2], "OPTARG", "OPTIND"]
    else:
        names = arguments.values("-a") or call.operands or ["REPLY" if call.name == "read" else "MAPFILE"]
    names = [name for name in names if name.isidentifier()]
    given = scope.values(INPUT)[0]
    is_plain = call.name == "read" and arguments.options.keys() <= {"-r", "-s", "-p"} and len(names) == 1
    if is_plain and given.items == ():
        scope.assign(names[0], "")
        scope.succeeds = False
        return ""
    if call.name == "read":
        scope.if_failed = scope.copy()
    line, has_end, rest = (call.stdin or "").partition("\n")
    is_many = isinstance(call.stdin, Listing) or not is_known(line)
    if is_plain and has_end and line == line.strip() and "\\" not in line:
        scope.assign(names[0], line)
        scope.bind(INPUT, (Value((type(call.stdin or "")(rest),) if rest else ()),))
        scope.succeeds = None if is_many else True
        if scope.if_failed:
            scope.if_failed.assign(names[0], "")
        return ""
    for each in filter(None, (scope, scope.if_failed)):
        for name in names:
            each.forget(name)
        if call.name != "getopts":
            each.bind(INPUT, (UNSET,))
    return ""


def _takes_known_options(call: Call) -> bool:
    """A script's `getopts` can only find the letters that the script was given."""
    scope = call.scope
    words = [word for value in scope.values(ARGUMENTS) for word in value.items or ()]
    if len(call.operands) != 2 or not all(map(is_known, words)):
        return False
    letters = sorted({letter for word in words if word.startswith("-") for letter in word[1:]})
    scope.succeeds = None if letters else False
    if letters:
        scope.assign_any(call.operands[1], tuple(Value((letter,)) for letter in letters[:MAX_VALUES]))
        scope.forget("OPTARG")
        scope.forget("OPTIND")
    return True


def analyze_set(call: Call) -> str | None:
    scope, words = call.scope, list(call.arguments.words)
    if call.name == "shift":
        count = "".join(words) or "1"
        scope.bind(
            ARGUMENTS, united(ARGUMENTS, [new for old in scope.values(ARGUMENTS) for new in _shifted(old, count)])
        )
        return ""
    if (rest := set_options(scope, words)) is not None:
        scope.bind(ARGUMENTS, (Value(tuple(rest)),))
    scope.succeeds = True
    return "" if words and words[-1][1:] != "o" else None


def _shifted(arguments: Value, count: str) -> list[Value]:
    items = arguments.items or ()
    if items == some_items(ARGUMENTS) or not count.isdecimal() or len(count) > 3:
        return [arguments._replace(items=(unknown("$@"),)), Value((), mishap="no argument is left")]
    return [arguments._replace(items=items[int(count) :] if int(count) <= len(items) else items)]


def set_options(scope: Scope, words: list[str]) -> list[str] | None:
    """Applies options as `set` takes them. Returns the new arguments, if any are given."""
    while words and words[0].startswith(("-", "+")):
        word = words.pop(0)
        if word in ("--", "-"):
            return words if words or word == "--" else None
        letters = "" if word.startswith("--") else word[1:]
        names = {_OPTIONS[letter] for letter in letters if letter in _OPTIONS}
        if "o" in letters and words:
            names.add(words.pop(0))
        scope.options -= {f"{name}?" for name in names}
        scope.options = scope.options | names if word[0] == "-" else scope.options - names
    return words or None

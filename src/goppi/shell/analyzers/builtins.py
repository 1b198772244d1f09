"""Commands that print known text or run other commands."""

import os.path
import re
import shlex

from goppi.shell.analyzers.state import set_options
from goppi.shell.arguments import Arguments
from goppi.shell.call import Call
from goppi.shell.guesses import judge_by_verb
from goppi.shell.scope import ARGUMENTS, UNSET, Value
from goppi.shell.started.scripts import follow_fed_files, follow_shell_file, follow_sourced
from goppi.shell.values import MAX_VALUE, SOME_TEXT, basename, is_known, shown, starts_unknown, unknown
from goppi.shell.words import decode_escapes

_CONVERSION = re.compile(r"%[-+ #\d.]*[a-zA-Z%]")
MAX_ITEMS = 32


def analyze_echo(call: Call) -> str | None:
    words = list(call.arguments.words)
    if call.name == "printf":
        return _printf(call, words[1:] if words[:1] == ["--"] else words)
    flags = ""
    while words and words[0].startswith("-") and words[0][1:] and not words[0][1:].strip("neE"):
        flags += words.pop(0)
    text = " ".join(words)
    return (decode_escapes(text) if "e" in flags else text) + ("" if "n" in flags else "\n")


def _printf(call: Call, words: list[str]) -> str | None:
    if not words:
        return ""
    if words[0] == "-v":
        if words[2:] and words[1].isidentifier():
            text = None if words[2] == "-v" else _printf(call, words[2:])
            if text is None:
                call.scope.forget(words[1])
            else:
                call.scope.assign(words[1], text)
        return ""
    template, values = decode_escapes(words[0]), words[:0:-1]
    if len(template) * len(words) > MAX_VALUE:
        return None

    def convert(found: re.Match[str]) -> str:
        if found[0] == "%%":
            return "%"
        value = values.pop() if values else ""
        value = value or ("0" if found[0] == "%d" else "")
        return value if found[0] in ("%s", "%d") else decode_escapes(value) if found[0] == "%b" else unknown(value)

    count = len(values)
    output = _CONVERSION.sub(convert, template)
    while 0 < len(values) < count:
        output += _CONVERSION.sub(convert, template)
    return output


def analyze_cat(call: Call) -> str | None:
    texts = [call.stdin if word == "-" else call.ledger.read(word, call.scope) for word in call.operands or ["-"]]
    known = [text for text in texts if text is not None]
    is_plain = len(known) == len(texts) and not call.arguments.options and sum(map(len, known)) <= MAX_VALUE
    return "".join(known) if is_plain else None


def analyze_which(call: Call) -> str | None:
    """Programs whose output is a name that follows from their arguments."""
    word = call.operands[0] if call.operands else ""
    if call.name == "pwd":
        return call.scope.cwd
    if call.name in ("true", ":", "false"):
        return ""
    if len(call.operands) != 1 or not is_known(word):
        return SOME_TEXT if call.operands and call.name in ("dirname", "basename") else None
    if call.name in ("realpath", "readlink"):
        path = call.ledger.local(word, call.scope)
        return path and os.path.realpath(path)
    if call.name == "dirname":
        return os.path.dirname(word.rstrip("/")) or "."
    return basename(word.rstrip("/")) if call.name == "basename" else f"{unknown('$PATH')}/{word}"


def analyze_env(call: Call) -> str | None:
    scope = call.scope.copy()
    words = [word for text in call.arguments.values("-S", "--split-string") for word in _split(text)] + call.operands
    if len(words) > 1 and starts_unknown(words[0]) and call.shell.catalog.find(basename(words[1])):
        words.pop(0)  # As in `env $(cat .env) node app.js`.
    if call.arguments.has("-i", "--ignore-environment") or words[:1] == ["-"]:
        scope.clear_environment()
    for name in filter(str.isidentifier, call.arguments.values("-u", "--unset")):
        scope.bind(name, (UNSET,))
    while words and ("=" in words[0] or words[0] == "-"):
        name, _, value = words.pop(0).partition("=")
        if name.isidentifier():
            scope.assign(name, value, exports=True, is_whole=True)
    if not words:
        call.does("read", "prints the environment")
    output = call.run(words, scope)
    call.end_as(scope)
    return output


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return [unknown(text)]


def analyze_eval(call: Call) -> str | None:
    return call.run_in(" ".join(call.arguments.words), call.scope, call.stdin)


def analyze_trap(call: Call) -> None:
    if len(call.operands) > 1 and not call.arguments.options and call.operands[0] != "-":
        call.shell.traps.append((call.operands[0], ""))


def analyze_source(call: Call) -> None:
    if not call.operands:
        return
    word = call.operands[0]
    text = call.stdin if word == "/dev/stdin" and call.stdin is not None else call.script_text(word)
    if text is None:
        follow_sourced(call, word, lambda stored: _source(call, stored))
        call.does("reversible", "runs the commands of a file in this shell")
    else:
        _source(call, text)


def _source(call: Call, text: str) -> None:
    arguments = call.scope.values(ARGUMENTS)
    if call.operands[1:]:
        call.scope.bind(ARGUMENTS, (Value(tuple(call.operands[1:])),))
    call.run_in(text, call.scope)
    for scope in (call.scope, call.scope.if_failed) if call.operands[1:] else ():
        if scope:
            scope.bind(ARGUMENTS, arguments)


def analyze_shell(call: Call) -> str | None:
    words = ["-" + word[1:] if word in ("+o", "+e", "+x", "+O") else word for word in call.arguments.words]
    arguments = Arguments(words, ("-o", "-O", "--rcfile", "--init-file"), 0)
    operands, scope = arguments.operands, call.scope.new_shell()
    set_options(scope, list(call.arguments.words[: len(words) - len(operands)]))
    if arguments.has("-n") and not arguments.has("-i"):
        for word in operands[:1] if not arguments.has("-c") else ():
            call.ledger.read(word, scope, "checks the syntax of")
        return None
    if arguments.has("-c", "--command"):
        text, names, stdin = operands[0] if operands else None, operands[1:] or [call.name], call.stdin
    elif not operands or arguments.has("-s") or operands[0] in ("-", "/dev/stdin"):
        text, names, stdin = call.stdin, [call.name, *operands[0 if arguments.has("-s") else 1 :]], None
        if text is None and follow_fed_files(call, names, scope):
            call.does("reversible", "runs the commands of a file")
            return None
    elif (text := call.script_text(operands[0])) is not None:
        names, stdin = operands, call.stdin
        scope.assign("BASH_SOURCE", operands[0])
    else:
        if not is_described(call, operands):
            follow_shell_file(call, operands, scope)
        judge_script(call, operands)
        return None
    scope.bind("0", (Value((names[0],)),))
    scope.bind(ARGUMENTS, (Value(tuple(names[1:])),))
    output = call.run_in(text, scope, stdin)
    call.end_as(scope)
    return output


def is_described(call: Call, words: list[str]) -> bool:
    """Whether the user has given the script's tier, in which case it is not read."""
    catalog, name = call.shell.catalog, basename(words[0])
    program = catalog.find(name)
    arguments = Arguments(words[1:], program.takes_value if program else ())
    rules = (rule for rule in program.rules if rule.matches(arguments) is not None) if program else iter(())
    return program is not None and catalog.is_users(name, next(rules, program.default))


def judge_script(call: Call, words: list[str]) -> None:
    """Whatever a stored script holds, it is also judged as it would be if it were run by name."""
    call.arguments = Arguments(words[1:], ())
    if call.shell.catalog.find(name := basename(words[0])):
        call.does("reversible", f"runs {name}")
        call.run([name, *words[1:]])
        return
    call.ledger.commands.append([shown(word) for word in (name, *words[1:])])
    if call.arguments.has("--help", "--dry-run"):
        call.does("read", "shows what a script would do")
    else:
        judge_by_verb(call, name if is_known(name) else "a script", False)


def analyze_xargs(call: Call) -> None:
    """Also GNU parallel, whose command is shell text and whose items may follow `:::`."""
    arguments, words = call.arguments, call.operands
    text = None if arguments.has("-a", "--arg-file") else call.stdin
    if ":::" in words:
        words, text = words[: words.index(":::")], "\n".join(words[words.index(":::") + 1 :])
    placeholder = arguments.value("-I", "-J", "--replace")
    if not placeholder and (arguments.has("-i", "--replace") or (call.name == "parallel" and "{}" in " ".join(words))):
        placeholder = "{}"
    items = [] if text is None else text.splitlines() if placeholder or not words else text.split()
    if not 0 < len(items) <= MAX_ITEMS:
        items = [unknown("$INPUT")]
    call.stdin = None
    if call.name == "parallel" and words:
        items = [shlex.quote(item) if is_known(item) else item for item in items]
    commands = [[word.replace(placeholder, item) for word in words] for item in items] if placeholder else []
    if call.name != "parallel":
        for command in commands or [[*(words or ["echo"]), *items]]:
            call.run(command)
        return
    for command in commands or [[*words, item] for item in items]:
        call.run_text(" ".join(command))

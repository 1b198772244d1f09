"""Commands that change the shell, print known text or run other commands."""

import os.path
import re
import shlex

from goppi.shell.arguments import Arguments
from goppi.shell.call import Call
from goppi.shell.guesses import judge_by_verb
from goppi.shell.scope import UNKNOWN_FOLDER
from goppi.shell.values import basename, is_known, shown, starts_unknown, unknown
from goppi.shell.words import MAX_VALUE, decode_escapes

_CONVERSION = re.compile(r"%[-+ #\d.]*[a-zA-Z%]")
MAX_ITEMS = 32


def analyze_cd(call: Call) -> str:
    scope, ledger = call.scope, call.ledger
    before, scope.missed_cwd = scope.cwd, None
    word = call.operands[0] if call.operands else unknown("~") if scope.remote else ledger.places.home
    if call.name == "popd":
        scope.cwd, scope.folders = scope.folders[-1] if scope.folders else UNKNOWN_FOLDER, scope.folders[:-1]
    elif word == "-":
        scope.cwd = scope.variables.get("OLDPWD", [UNKNOWN_FOLDER])[0]
    else:
        ledger.read(word, scope, "enters")
        path = ledger.local(word, scope)
        scope.cwd = call.folder(word)
        probing, ledger.probing = ledger.probing, False
        if path and not scope.stops_on_error and ledger.must_exist(path) and not os.path.isdir(path):
            scope.cwd_if_cd_fails = scope.cwd_if_cd_fails or before
        ledger.probing = probing
    if call.name == "pushd":
        scope.folders += (before,)
    scope.variables["OLDPWD"] = [before]
    return ""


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
    if not words or words[0] == "-v":
        call.scope.variables.update({name: [unknown(f"${name}")] for name in words[1:2]})
        return ""
    template, values = decode_escapes(words[0]), words[:0:-1]
    if len(template) * len(words) > MAX_VALUE:
        return None

    def convert(found: re.Match[str]) -> str:
        if found[0] == "%%":
            return "%"
        value = values.pop() if values else ""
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
        return None
    if call.name in ("realpath", "readlink"):
        path = call.ledger.local(word, call.scope)
        return path and os.path.realpath(path)
    if call.name == "dirname":
        return os.path.dirname(word.rstrip("/")) or "."
    return basename(word.rstrip("/")) if call.name == "basename" else f"{unknown('$PATH')}/{word}"


def analyze_test(call: Call) -> str:
    for word in call.operands:
        call.ledger.note_test(word, call.scope)
    return ""


def analyze_read(call: Call) -> str:
    line = (call.stdin or "").strip()
    for name in call.operands or ["REPLY"]:
        is_whole = line and "\n" not in line and len(call.operands) <= 1 and call.name == "read"
        call.scope.variables[name] = [line if is_whole else unknown(f"${name}")]
    return ""


def analyze_set(call: Call) -> None:
    scope, count = call.scope, "".join(call.operands) or "1"
    if call.name == "shift" and scope.arguments and count.isdecimal() and len(count) < 4:
        scope.arguments = scope.arguments[int(count) :]
    elif call.name == "shift" or call.arguments.dashes is not None:
        scope.arguments = None
    elif call.arguments.has("-e") or "+e" in call.operands:
        scope.stops_on_error = "+e" not in call.operands


def analyze_env(call: Call) -> str | None:
    scope = call.scope.copy()
    words = [word for text in call.arguments.values("-S", "--split-string") for word in _split(text)] + call.operands
    if len(words) > 1 and starts_unknown(words[0]) and call.shell.catalog.find(basename(words[1])):
        words.pop(0)  # As in `env $(cat .env) node app.js`.
    while words and ("=" in words[0] or words[0] == "-"):
        name, _, value = words.pop(0).partition("=")
        scope.variables[name] = [value]
    if not words:
        call.does("read", "prints the environment")
    return call.run(words, scope)


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return [unknown(text)]


def analyze_eval(call: Call) -> str | None:
    return call.run_text(" ".join(call.arguments.words), call.scope, call.stdin)


def analyze_trap(call: Call) -> None:
    if len(call.operands) > 1 and not call.arguments.options and call.operands[0] != "-":
        call.shell.traps.append((call.operands[0], call.scope))


def analyze_source(call: Call) -> None:
    if not call.operands:
        return
    word = call.operands[0]
    text = call.stdin if word == "/dev/stdin" and call.stdin is not None else call.script_text(word)
    if text is None:
        call.does("reversible", "runs the commands of a file in this shell")
    else:
        call.run_text(text, call.scope)


def analyze_shell(call: Call) -> str | None:
    words = ["-" + word[1:] if word in ("+o", "+e", "+x", "+O") else word for word in call.arguments.words]
    arguments = Arguments(words, ("-o", "-O", "--rcfile", "--init-file"), 0)
    operands, scope = arguments.operands, call.scope.copy()
    if arguments.has("-n") and not arguments.has("-i"):
        for word in operands[:1] if not arguments.has("-c") else ():
            call.ledger.read(word, scope, "checks the syntax of")
        return None
    if arguments.has("-c", "--command"):
        scope.arguments = operands[2:]
        scope.variables["0"] = operands[1:2] or [call.name]
        return call.run_text(operands[0] if operands else None, scope, call.stdin)
    if not operands or arguments.has("-s") or operands[0] in ("-", "/dev/stdin"):
        return call.run_text(call.stdin, scope)
    if (text := call.script_text(operands[0])) is not None:
        scope.variables["0"], scope.arguments = operands[:1], operands[1:]
        return call.run_text(text, scope, call.stdin)
    judge_script(call, operands)
    return None


def judge_script(call: Call, words: list[str]) -> None:
    """A script that is not read is judged as it would be if it were run by name."""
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

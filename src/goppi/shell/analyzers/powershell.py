"""PowerShell. Its text is split into commands, and the cmdlets for files and requests are read as their POSIX kin."""

import re
from collections.abc import Iterator

from goppi.shell.analyzers.builtins import judge_script
from goppi.shell.analyzers.http import judge_request
from goppi.shell.call import Call
from goppi.shell.scope import Scope
from goppi.shell.steps import WriteMode
from goppi.shell.values import is_known, shown, starts_unknown, unknown, word_set

_HERE_STRING = r"""@'\r?\n.*?(?:\n'@|\Z)|@"\r?\n.*?(?:\n"@|\Z)"""
_QUOTED = _HERE_STRING + r"""|'(?:[^']|'')*+'|"(?:[^"`]|`.|"")*+"|\$\{[^{}]*+\}|`[^\r\n]"""
_PIECE = _QUOTED + r"""|[^\s;&|{}()"'`>,]"""
_TOKEN = re.compile(
    rf"<#.*?(?:#>|\Z)|#[^\n]*|`\r?\n|[\d*]?>&\d|(?P<redirect>[\d*]?>>?)|(?P<end>&&|\|\||[;&|{{}}()\n])|(?P<word>(?:{_PIECE})++)",
    re.DOTALL,
)
_PIECES = re.compile(_QUOTED + r"""|(?:(?!\$\{)[^"'`])+""", re.DOTALL).findall
_VARIABLE = re.compile(r"`(.)|\$\{([^}]*)\}|\$([\w:]+)|\$(?=\()", re.DOTALL)
_SUBEXPRESSION = re.compile(r"(?<!`)\$\(([^()]*+)\)")
_ASSIGNMENT = re.compile(r"(?:\[[\w.]+\])?\$\{?([\w:]+)\}? ?([+-])?=").match
_CALLS_DELETE = re.compile(r"(?:[$\[]\S*)?(?:\.|::)delete", re.IGNORECASE).fullmatch
_ALIASES = {
    alias: names.split()[0]
    for names in (
        "remove-item rm ri del erase rd rmdir", "clear-content clc", "copy-item cp copy cpi", "move-item mv move mi",
        "rename-item ren rni", "set-content", "out-file", "tee-object tee", "add-content ac", "new-item ni",
        "get-content cat gc type", "get-childitem ls dir gci", "set-location cd sl chdir push-location",
        "invoke-expression iex", "start-process start saps", "invoke-restmethod irm invoke-webrequest iwr",
    )
    for alias in names.split()
}  # fmt: skip
_WITH_VALUE = """path literalpath filepath destination newname name value inputobject itemtype argumentlist uri method
    outfile body headers contenttype encoding filter include exclude erroraction totalcount tail depth""".split()
_SHORT = {"ea": "erroraction", "type": "itemtype", "args": "argumentlist"}
_ONLY_LOOKS = re.compile(
    r"(?:get|select|where|foreach|sort|format|measure|test|write|convertto|convertfrom|resolve|split|join|group)-"
    r"(?!volume)|out-(?:null|string|host)|[%?@\[\d-]"
).match
_KEYWORDS = word_set("if else elseif foreach for while do try catch finally switch function param where select")


def analyze_powershell(call: Call) -> None:
    words = list(call.arguments.words)
    for index, word in enumerate(words):
        option = word.lower()
        if option in ("-e", "-ec") or option.startswith("-enc"):
            return call.runs_unseen()
        if option in ("-c", "-command"):
            return _follow(call, call.stdin if words[index + 1 :] == ["-"] else " ".join(words[index + 1 :]))
        if option.endswith(".ps1"):
            return judge_script(call, words[index:])
    return _follow(call, " ".join(call.operands) or call.stdin)


def _follow(call: Call, text: str | None) -> None:
    if text is None or starts_unknown(text.lstrip()):
        call.runs_unseen()
    else:
        _Script(call).run(shown(text))


class _Script:
    def __init__(self, call: Call) -> None:
        self._call, self._ledger = call, call.ledger
        self._scope = Scope(call.scope.cwd, call.scope.remote)
        places = call.ledger.places
        self._values = dict.fromkeys(("home", "env:home", "env:userprofile"), places.home)
        self._values |= {"env:temp": places.variable("TMPDIR"), "null": "/dev/null"}
        self._depth = 0
        """Of blocks, in which an assignment may or may not run."""

    def run(self, text: str) -> None:
        words: list[str] = []
        outer: list[list[str]] = []
        redirect = ""
        for token in _TOKEN.finditer(text + "\n"):
            if token["redirect"]:
                redirect = token[0]
            elif token["word"] and redirect:
                mode: WriteMode = "append" if redirect.endswith(">>") else "replace"
                self._ledger.write(self._home(_path(self._value(token[0]))), self._scope, mode)
                redirect = ""
            elif token["word"] or (token[0] == "&" and not words):
                words.append(token[0])
            elif token[0] == "(":
                outer.append([*words, "$_"])  # What the brackets give is not known.
                words = []
            elif token["end"]:
                self._statement(words)
                self._depth += {"{": 1, "}": -1}.get(token[0], 0)
                words = outer.pop() if token[0] == ")" and outer else []
        for words in outer:
            self._statement(words)

    def _statement(self, written: list[str]) -> None:
        if found := _ASSIGNMENT(" ".join(written[:2])):
            rest = written[0].partition("=")[2] if "=" in written[0] else written[1].partition("=")[2]
            written = [*filter(None, [rest]), *written[1 if "=" in written[0] else 2 :]]
            is_literal = len(written) == 1 and written[0][0] in "'\"" and not (self._depth or found[2])
            self._values[found[1].lower()] = self._value(written[0]) if is_literal else unknown(f"${found[1]}")
        elif written[1:2] == ["in"] and written[0].startswith("$"):
            self._values.pop(written[0][1:].lower(), None)
            written = written[2:]
        written = written[written[:1] == ["return"] :]
        is_called = written[:1] in (["&"], ["."])
        written = written[is_called:]
        if any(map(_CALLS_DELETE, written[:2])):
            self._ledger.delete(unknown("its argument"), self._scope)
        words = list(map(self._value, written))
        if not words or words[0].lower() in _KEYWORDS or (not is_called and written[0][0] in "'\"$@"):
            return
        name = words[0].lower()
        if cmdlet := _ALIASES.get(name):
            self._cmdlet(cmdlet, words)
        elif _ONLY_LOOKS(name):
            self._ledger.begin_command(words)
            self._call.does("read", f"runs {shown(words[0])[:80]}")
        else:
            program = re.sub(r"(?i)\.(?:exe|cmd|bat)$", "", _path(words[0]))
            self._call.run([program, *map(_path, words[1:])], self._scope)

    def _value(self, word: str) -> str:
        return "".join(map(self._piece, _PIECES(word)))

    def _piece(self, piece: str) -> str:
        if piece.startswith(("'", "@'")):
            return piece[2:-2] if piece[0] == "@" else piece[1:-1].replace("''", "'")
        if piece.startswith(('"', '@"')):
            piece = piece[2:-2] if piece[0] == "@" else piece[1:-1]
            for inner in _SUBEXPRESSION.findall(piece):
                self.run(inner)
        return _VARIABLE.sub(self._variable, piece)

    def _variable(self, found: re.Match[str]) -> str:
        return found[1] or self._values.get((found[2] or found[3] or "").lower()) or unknown(found[0])

    def _cmdlet(self, name: str, words: list[str]) -> None:
        call, ledger, scope = self._call, self._ledger, self._scope
        named, switches, operands = _parameters(words[1:])
        given = [named[key] for key in ("path", "literalpath", "filepath", "uri") if key in named]
        first = [self._home(_path(word)) for word in (*given, *operands)] or [unknown("its input")]
        forces = any("force".startswith(switch) for switch in switches)
        ledger.begin_command(words)
        if "whatif" in switches:
            call.does("read", f"shows what {words[0]} would do")
        elif name == "invoke-expression":
            call.runs_unseen()
        elif name == "invoke-restmethod":
            judge_request(call, named.get("method", "GET").upper(), first[0])
            if "outfile" in named:
                ledger.write(_path(named["outfile"]), scope)
        elif name == "start-process":
            call.run([first[0], *" ".join([named.get("argumentlist", ""), *first[1:]]).split()], scope)
        elif name in ("set-content", "out-file", "tee-object", "add-content"):
            ledger.write(first[0], scope, "append" if name == "add-content" or "append" in switches else "replace")
        elif name == "new-item":
            path = "/".join([*(first[:1] if given or operands else []), *filter(None, [named.get("name")])]) or first[0]
            is_file = not named.get("itemtype", "").lower().startswith("d")
            ledger.write(path, scope, "replace" if forces and is_file else "create", named.get("value", ""))
        elif name == "clear-content":
            for path in first:
                ledger.write(path, scope, text="")
        else:
            target = [self._home(_path(named[key])) for key in ("destination", "newname") if key in named]
            if name in ("get-childitem", "set-location") and not (given or operands):
                first = ["."]
            options = ["-rf"] if name == "remove-item" else []
            call.run([_AS_COMMAND[name], *options, "--", *first, *target], scope)

    def _home(self, path: str) -> str:
        return self._ledger.places.home + path[1:] if path == "~" or path.startswith("~/") else path


_AS_COMMAND = {
    "remove-item": "rm", "copy-item": "cp", "move-item": "mv", "rename-item": "mv", "get-content": "cat",
    "get-childitem": "ls", "set-location": "cd",
}  # fmt: skip


def _parameters(words: list[str]) -> tuple[dict[str, str], set[str], list[str]]:
    """A parameter may be shortened to any start of its name."""
    named, switches, operands = {}, set(), []
    rest: Iterator[str] = iter(words)
    for word in rest:
        if not re.match(r"-[A-Za-z]", word):
            operands.append(word)
            continue
        short, _, value = word[1:].partition(":")
        short = short.lower()
        key = _SHORT.get(short) or next((name for name in _WITH_VALUE if len(short) > 1 and name.startswith(short)), "")
        if key:
            named[key] = value or next(rest, "")
        elif is_known(value) or "false" not in value.lower():
            switches.add(short)
    return named, switches, operands


def _path(word: str) -> str:
    return word.replace("\\", "/")

"""Inline JavaScript, Perl, Ruby and their kin: finds the calls that delete, write or run, outside strings."""

import os.path
import re

from goppi.shell.analyzers.builtins import is_described, judge_script
from goppi.shell.analyzers.data_calls import destructive_call
from goppi.shell.analyzers.databases import dotted
from goppi.shell.analyzers.http import judge_request
from goppi.shell.analyzers.statements import destructive_statement
from goppi.shell.arguments import Arguments
from goppi.shell.call import Call
from goppi.shell.file_texts import FileText
from goppi.shell.started.findings import excuse_unknown_paths, put_down_to
from goppi.shell.started.scripts import follow_commands, new_code, only_shows
from goppi.shell.values import starts_unknown, unknown

MAX_INDIRECTIONS = 6
MAX_SEARCHED = 20_000
MAX_FILE = 100_000

_CODE_OPTIONS = {
    "perl": ("-e", "-E"),
    "ruby": ("-e",),
    "php": ("-r",),
}
_OTHER_VALUES = ("-r", "-I", "-M", "--require", "--import", "--loader", "--env-file", "--input-type")
_STRING = r"""'(?:[^'\\\n]|\\.)*+'?|"(?:[^"\\\n]|\\.)*+"?|`(?:[^`\\]|\\[\s\S])*+`?"""
_CALLS = {
    "deletes": r"rmSync|rmdirSync|unlinkSync|unlink|rmtree|remove_tree|rm_rf?!?|rm_f|remove_entry\w*|remove_dir"
    r"|truncateSync|deleteDir|removeSync|emptyDirSync|rimraf(?:\.sync)?|(?<=\.)rm|rm(?=\()|(?:File|FileUtils|Deno|os|fs)\.(?:delete|remove|rmdir)",
    "writes": r"writeFileSync|writeFile|appendFileSync|appendFile|writeTextFile|file_put_contents|(?:File|Bun)\.write",
    "reads": r"readFileSync|readFile|file_get_contents|File\.read",
    "runs": r"execSync|execFile(?:Sync)?|capture[23]e?|popen[23]?|proc_open|spawnSync|spawn|system"
    r"|shell_exec|passthru|os\.execute|shell script"
    r"|(?<![/\w]\.)exec|(?:cp|child_process)\.exec",
    "queries": r"query!?|execute|\$(?:execute|query)Raw\w*|statement|unprepared|raw|unsafe|sql|prepare|run"
    r"|exec_(?:query|delete)|execute(?:Statement|Query)|(?<=DB::)(?:delete|update)",
    "commands": r"Artisan::call|Rake::Task\[",
    "fetches": r"fetch|(?:(?<=axios\.)|(?<=axios['\"]\)\.))(?:post|put|patch|delete)",
}
_COMMENT = r"(?:^|(?<=\s))(?:(?://|# ).*|/\*[\s*](?:[^*]|\*(?!/))*+)"
_NOT_CODE = re.compile(f"{_STRING}|{_COMMENT}", re.MULTILINE)
_SCRIPTING = ("node", "nodejs", "tsx", "ts-node", "bun", "deno", "perl", "lua", "osascript")
_TOKEN = re.compile(
    rf"(?P<string>{_STRING})|{_COMMENT}|(?<![\w$-])(?:"
    + "|".join(f"(?P<{kind}>{names})" for kind, names in _CALLS.items())
    + r")(?=\s{0,9}[(\"'`]| [$@~/<\w-]|;|$)",
    re.MULTILINE,
)
_FIRST = re.compile(rf"\s*\(?\s*(?:-\w+\s+)*\[?\s*({_STRING})(\s*[+.]\s*)?")
_MORE = re.compile(rf"\s*,\s*\[?\s*({_STRING})")
_QUOTED_COMMAND = re.compile(r"(?:\bqx|%x|\b(?:exec|system)[ (]qw)[({\[]([^)}\]]{1,500})")
_BUILT_PATH = re.compile(r"\s*\(\s*(?:await\s+)?(?:\w+\.)*(?:join|resolve|mkdtemp(?:Sync)?)(?=\s*\()")
_TEMP_FOLDER = re.compile(r"\s*\(\s*(?:[\w.]|require\(.\w*:?os.\))*tmpdir\(\)\s*[,+]")
_BESIDE_THE_FILE = re.compile(r"\s*\(\s*(?:path\.)?(?:join|resolve)\(\s*(?:__dirname|import\.meta\.dirname)\s*,")
_VARIABLE = re.compile(r"\s*\(\s*(\$?\w+)\s*(?=[,)+])")
_METHOD = re.compile(r"""method\s*:\s*['"](\w+)""")
_SUBSTITUTION = re.compile(
    r"\b(?:s|tr)(?:([/|#!,~])(?:(?:\\.|(?!\1)[^\\])*+\1){2}|(?:\s*\{(?:\\.|[^\\{}]|\{[^{}]*+\})*+\}){2})"
    r"[a-df-z]*+(?!e)",
    re.DOTALL,
)
"""Perl's `s/a/b/`, whose two halves are data unless it has the `e` flag."""
_WAITS_TO_BE_CALLED = re.compile(
    r"\.listen\(|\b(?:createServer|serve)\(|\.command\(|^\s*(?:describe|test|it)\(", re.MULTILINE
)
"""A server, a test or a program with subcommands. Which parts of it will run cannot be told by searching."""
_EXPORTS = re.compile(r"^(?:export |module\.exports\b|exports\.)", re.MULTILINE)
_STARTS_ITSELF = re.compile(r"^(?:await |void |\(|[\w.]+\()|require\.main|import\.meta\.(?:main|url)", re.MULTILINE)


def analyze_code(call: Call) -> None:
    options = _CODE_OPTIONS.get(call.name, ("-e", "--eval", "-p", "--print"))
    words = ["-p" if word == "-pe" and "-p" in options else word for word in call.arguments.words]
    # What follows `-i` in a cluster is the suffix of the backup, not more options.
    in_place = [word for word in words if re.match(r"-[0-9a-hj-z]*i", word) and call.name in ("perl", "ruby")]
    arguments = Arguments([word for word in words if word not in in_place], (*options, *_OTHER_VALUES), 0)
    codes, files = arguments.values(*options), arguments.operands
    if codes:
        for word in files if in_place else ():
            call.ledger.write(word, call.scope, "edit")
        for word in files if not in_place and arguments.has("-n", "-p") and "-p" not in options else ():
            call.ledger.read(word, call.scope)
        follow(call, "\n".join(codes))
    elif arguments.has("-v", "-V", "--test", "--check", "-c", "-l", "-S", "-m", "--run"):
        call.does("reversible", f"runs {call.name}")
    elif not files or files[0] == "-":
        follow(call, call.stdin)
    elif (code := call.script_text(files[0])) is not None:
        follow(call, code)
    else:
        if not is_described(call, files):
            follow_file(call, files[0])
        judge_script(call, files)


def follow_file(call: Call, word: str) -> None:
    def read(inner: Call) -> None:
        since = len(inner.ledger.effects)
        follow(inner, code)
        excuse_unknown_paths(inner.ledger, since, inner.index)

    def read_if_plain(inner: Call, text: FileText) -> None:
        if _runs_straight_through(text) and "argv" not in text.lower():
            follow(inner, text)

    code = new_code(call, word, _runs_straight_through)
    if code is None:
        follow_commands(call, word, call.arguments.words, read_if_plain)
    elif not only_shows(code, call.arguments.words):
        call.follow_stored(read, code.file)


def _runs_straight_through(code: str) -> bool:
    if len(code) > MAX_FILE or _WAITS_TO_BE_CALLED.search(code):
        return False
    return not _EXPORTS.search(code) or bool(_STARTS_ITSELF.search(code))


def follow(call: Call, code: str | None) -> None:
    if code is None or starts_unknown(code.lstrip()):
        call.runs_unseen()
        return
    call.does("reversible", f"runs {call.name} code")
    plain = _SUBSTITUTION.sub(" ", code) if call.name == "perl" and len(code) < MAX_SEARCHED else dotted(code)
    scan(call, FileText(plain, code.file) if isinstance(code, FileText) else plain)


def scan(call: Call, code: str) -> None:
    def locate(since: int, position: int) -> None:
        if isinstance(code, FileText):
            put_down_to(call.ledger, since, code.place(code.count("\n", 0, position)))

    for found in _QUOTED_COMMAND.finditer(code) if call.name in ("perl", "ruby") else ():
        call.run_text(found[1])
    has_records = call.name not in _SCRIPTING and not call.name.startswith("python")
    if name := destructive_call(_NOT_CODE.sub("''", code), has_records):
        call.does("irreversible", f"calls {name}, which removes data")
        locate(len(call.ledger.effects) - 1, max(code.find(f".{name}"), 0))
    for token in _TOKEN.finditer(code):
        kind, since = token.lastgroup, len(call.ledger.effects)
        if kind == "string":
            if token[0][0] == "`" and call.name in ("perl", "ruby", "php"):
                call.run_possible_commands([token[0][1:-1]], call.scope)
        elif kind:
            values, following = _literals(code, token.end()), code[token.end() : token.end() + 400]
            if kind == "deletes":
                call.ledger.delete(values[0] if values else _path(call, code, following), call.scope)
            else:
                _act(call, kind, token[0], values, following)
            locate(since, token.start())


def _path(call: Call, code: str, arguments: str, depth: int = 0) -> str:
    """The first argument, where it is a variable that is set once, or a path built from one or from `tmpdir()`."""
    if values := _literals(arguments, 0):
        return values[0]
    if beside := _BESIDE_THE_FILE.match(arguments):
        folder = os.path.dirname(code.file) if isinstance(code, FileText) else None
        names = _literals(arguments, beside.end())
        if names and folder is not None and re.match(rf"(?:\s*(?:{_STRING})\s*,?)+\)", arguments[beside.end() :]):
            return os.path.join(call.ledger.places.root, folder, *names)
    if _TEMP_FOLDER.match(arguments):
        return call.ledger.places.some_temp_path()
    if depth < MAX_INDIRECTIONS and (built := _BUILT_PATH.match(arguments)) and ".." not in arguments:
        return f"{_path(call, code, arguments[built.end() :], depth + 1)}/{unknown('$VALUE')}"
    if depth < MAX_INDIRECTIONS and len(code) < MAX_SEARCHED and (variable := _VARIABLE.match(arguments)):
        settings = re.findall(rf"(?<![\w.$]){re.escape(variable[1])}\s*\+?=(?![=>])([^;\n]{{0,400}})", code)
        if len(settings) == 1:
            return _path(call, code, f"({settings[0]})", depth + 1)
    return unknown("...")


def _literals(code: str, position: int) -> list[str]:
    """The strings with which a call's arguments start."""
    found = _FIRST.match(code, position)
    if found and found[2]:
        return [_value(found[1]) + unknown("$VALUE")]
    values = []
    while found:
        values.append(_value(found[1]))
        found = _MORE.match(code, found.end())
    return values


def _value(literal: str) -> str:
    text = re.sub(r"\\(['\"`\\])", r"\1", literal[1:-1])
    return text if literal[0] == "'" else re.sub(r"[$#]\{[^}]{0,200}\}|\$\w+", unknown("$VALUE"), text)


def _act(call: Call, kind: str, name: str, values: list[str], following: str) -> None:
    if not values or starts_unknown(first := values[0]):
        return
    if kind == "commands":
        call.run(["artisan" if name.startswith("Artisan") else "rake", *first.split()])
    elif kind == "writes":
        call.ledger.write(first, call.scope, "append" if "append" in name else "replace")
    elif kind == "reads":
        call.ledger.read(first, call.scope, required=False)
    elif kind == "fetches":
        method = name if name != "fetch" else found[1] if (found := _METHOD.search(following)) else "GET"
        judge_request(call, method.upper(), first)
    elif statement := destructive_statement(first) if kind == "queries" or name == "exec" else None:
        call.does("irreversible", f"runs '{statement}'")
    elif kind == "runs" and len(values) > 1:
        call.run(values)
    elif kind == "runs" and not re.match(r"\s*(?:create|insert|select|pragma)\s", first, re.IGNORECASE):
        call.run_text(first, stdin="")

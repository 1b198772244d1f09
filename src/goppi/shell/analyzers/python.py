"""Python: modules run with `-m`, and the calls in code given on the command line or on standard input."""

import ast
import os.path
import re
import threading
from typing import Any

from goppi.core.python_source import parse_python
from goppi.files.kinds import is_irreplaceable
from goppi.shell.analyzers.builtins import is_described, judge_script
from goppi.shell.analyzers.http import judge_request
from goppi.shell.analyzers.python_options import is_chosen
from goppi.shell.analyzers.python_values import MAX_CODE, UNKNOWN, PythonValues
from goppi.shell.analyzers.statements import destructive_statement
from goppi.shell.arguments import Arguments
from goppi.shell.call import Call
from goppi.shell.file_texts import FileText
from goppi.shell.started.findings import excuse_unknown_paths, put_down_to
from goppi.shell.started.scripts import follow_commands, new_code, only_shows
from goppi.shell.values import shown, starts_unknown

MAX_CALLS = 64
"""How many calls of the code's own functions are followed with their arguments."""
_WORTH_PARSING = re.compile(
    r"rmtree|remove|unlink|truncate|system|open|subprocess|exec|eval|write_|read_text|shutil|rename|os\.replace|delete"
    r"|post|put|patch|drop|flush|terminate|send|DELETE|call_command|downgrade"
)
_DELETES = ("shutil.rmtree", "rmtree", "os.remove", "os.unlink", "os.truncate")
_SPAWNS = ("subprocess.", "os.system", "os.popen", "pty.spawn", "asyncio.create_subprocess_shell")
_AS_COMMAND = {"shutil.move": "mv", "os.rename": "mv", "os.replace": "mv", "shutil.copy": "cp", "shutil.copy2": "cp",
               "shutil.copyfile": "cp", "shutil.copytree": "cp"}  # fmt: skip
_RUNS_SQL = ("execute", "executescript", "exec_driver_sql", "execute_sql", "exec")
_DESTROYING_METHOD = re.compile(
    r"drop_(?:all|database|collection|tables?|all_tables|schema)|truncate_tables?|_raw_delete|flush(?:all|db)"
    r"|terminate_instances|downgrade"
    r"|delete_(?:many|bucket|objects?|table|db_\w+|stack|cluster|index|collection|repo|namespace\w*)"
)
_parsing = threading.Lock()
"""CPython 3.11 and 3.12 keep the depth of `ast.parse` in shared state."""


def analyze_python(call: Call) -> None:
    words = call.arguments.words
    end = next((i + 2 for i, word in enumerate(words) if re.fullmatch(r"-[A-Za-z]*[cm]", word)), len(words))
    arguments = Arguments(words[:end], ("-c", "-m", "-W", "-X"), 0)
    rest = [*arguments.operands, *words[end:]]
    if module := arguments.value("-m"):
        follow_file(call, module.replace(".", "/") + ".py", rest)
        call.run([module.partition(".")[0] if module.startswith("goppi.") else module, *rest])
    elif (code := arguments.value("-c")) is not None:
        follow(call, code, rest)
    elif not rest and arguments.has("-V", "-h"):
        call.does("read", "describes Python")
    elif not rest or rest[0] == "-":
        follow(call, call.stdin, rest[1:])
    elif (code := call.script_text(rest[0])) is not None:
        follow(call, code, rest[1:])
    else:
        if not is_described(call, rest):
            follow_file(call, rest[0], rest[1:])
        judge_script(call, rest)


def follow_file(call: Call, word: str, arguments: list[str]) -> None:
    def read(inner: Call) -> None:
        since = len(inner.ledger.effects)
        follow(inner, code, arguments)
        excuse_unknown_paths(inner.ledger, since, inner.index)

    code = new_code(call, word, lambda text: len(text) <= MAX_CODE and _WORTH_PARSING.search(text))
    if code is None:
        follow_commands(call, word, arguments, lambda inner, text: follow(inner, text, arguments, _SureReader))
    elif not only_shows(code + ("help" if "argparse" in code else ""), arguments):
        call.follow_stored(read, code.file)


def follow(
    call: Call, code: str | None, arguments: list[str] | None = None, reader: "type[_Reader] | None" = None
) -> None:
    if code is None or starts_unknown(code.lstrip()):
        call.runs_unseen()
        return
    call.does("reversible", "runs Python code")
    if not _WORTH_PARSING.search(code):
        return
    if len(code) > MAX_CODE:
        call.does("irreversible", "runs Python code that is too long to analyse")
        return
    try:
        with _parsing:
            tree = parse_python(_without_bad_escapes(shown(code)))
    except (SyntaxError, ValueError, MemoryError):
        # It may be newer Python than ours, or hold shell variables, so fall back on what suits any language.
        from goppi.shell.analyzers.code import scan

        scan(call, code)
    else:
        (reader or _Reader)(call, arguments or [], code if isinstance(code, FileText) else None).visit(tree)


def _truncates_model(method: str, owner: ast.expr) -> bool:
    """`User.truncate()`, where `file.truncate()` is the end of an edit."""
    return method == "truncate" and isinstance(owner, ast.Name) and owner.id[0].isupper()


def _without_bad_escapes(code: str) -> str:
    """The parser warns on standard error about an escape such as `\\d`, and the warning filters are not ours."""
    return re.sub(r"\\(.)", lambda found: found[0] if found[1] in "\\\n'\"nt" else "\\" + found[0], code, flags=re.S)


class _Reader(PythonValues, ast.NodeVisitor):
    def __init__(self, call: Call, arguments: list[str], file: FileText | None) -> None:
        super().__init__(call, arguments, file)
        self._is_stored = file is not None and file.is_stored
        """Then only what will run counts: a program defines much that one start of it never calls."""
        self._functions: dict[str, ast.FunctionDef] = {}
        self._uncalled: dict[ast.FunctionDef, None] = {}
        self._calls = 0
        self._database = UNKNOWN
        """Where the last connection leads."""

    def visit_Module(self, node: ast.Module) -> None:
        self.generic_visit(node)
        while self._uncalled and not self._is_stored:
            self._enter(self._uncalled.popitem()[0], [])

    def visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        self._functions[node.name] = node
        self._uncalled[node] = None

    def visit_AsyncFunctionDef(self, node: Any) -> None:
        self.visit_FunctionDef(node)

    def visit_If(self, node: ast.If) -> None:
        is_taken = is_chosen(node.test, self._arguments) if self._is_stored else None
        for part in (node.test, *(node.body if is_taken is not False else ()), *(() if is_taken else node.orelse)):
            self.visit(part)

    def _enter(self, function: ast.FunctionDef, arguments: list[ast.expr]) -> None:
        outer, values = self._values, self._items(ast.List(arguments))
        names = [parameter.arg for parameter in function.args.args + function.args.kwonlyargs]
        self._values = outer | dict.fromkeys(names, UNKNOWN) | dict(zip(names, values, strict=False))
        if rest := function.args.vararg:
            self._values[rest.arg] = values[len(function.args.args) :] or UNKNOWN
        for statement in function.body:
            self.visit(statement)
        self._values = outer

    def _follow_function(self, function: ast.FunctionDef, arguments: list[ast.expr]) -> None:
        self._calls += 1
        self._uncalled.pop(function, None)
        if self._calls > MAX_CALLS:  # One last time, with nothing known of its arguments.
            arguments = []
            self._functions.pop(function.name, None)
        self._enter(function, arguments)

    def visit_Import(self, node: ast.Import) -> None:
        self._imported |= {alias.asname: alias.name for alias in node.names if alias.asname}

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        self._imported |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}

    def visit_Constant(self, node: ast.Constant) -> None:
        pass

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        for target in node.targets:
            self._bind(target, node.value)

    def visit_withitem(self, node: ast.withitem) -> None:
        self.visit(node.context_expr)
        self._bind(node.optional_vars, node.context_expr)

    def visit_For(self, node: ast.For) -> None:
        self.visit(node.iter)
        is_short_list = isinstance(node.iter, ast.List | ast.Tuple) and len(node.iter.elts) <= 16
        is_innermost = not any(isinstance(inner, ast.For) for line in node.body for inner in ast.walk(line))
        for item in getattr(node.iter, "elts", ()) if is_short_list and is_innermost else [node.iter]:
            self._bind(node.target, item)
            for statement in node.body + node.orelse:
                self.visit(statement)

    def visit_ListComp(self, node: ast.ListComp) -> None:
        for generator in node.generators:
            self._bind(generator.target, generator.iter)
        self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> None:
        self.generic_visit(node)
        since = len(self._call.ledger.effects)
        name = self._name(node.func)
        if name in self._functions:
            self._follow_function(self._functions[name], node.args)
        elif self._is_stored and (own := self._own_function(node, name.rpartition(".")[2])):
            self._follow_function(own, [])
        self._judge(node)
        if self._file is not None:
            put_down_to(self._call.ledger, since, self._file.place(node.lineno - 1))

    def _judge(self, node: ast.Call) -> None:
        call, name = self._call, self._name(node.func)
        method = name.rpartition(".")[2]
        first = node.args[0] if node.args else node.keywords[0].value if node.keywords else None
        if name in _DELETES:
            call.ledger.delete(self._text(first), call.scope)
        elif name in _AS_COMMAND or method == "call_command":
            program = [_AS_COMMAND[name], "--"] if name in _AS_COMMAND else ["django-admin"]
            call.run([*program, *map(self._text, node.args[:3])][:4])
        elif name.startswith(_SPAWNS):
            self._spawn(first)
        elif name.startswith("os.execv") and len(node.args) > 1:
            self._spawn(node.args[1])
        elif name in ("open", "io.open", "codecs.open"):
            self._open(first, node, 1)
        elif name in ("exec", "eval") and re.search("urlopen|requests|b64decode|stdin", ast.dump(node)):
            call.runs_unseen()
        elif name == "exec" and not starts_unknown(code := self._text(first)):
            follow(call, code)
        elif name.startswith(("requests.", "httpx.")) and method in ("post", "put", "patch", "delete"):
            judge_request(call, method.upper(), self._text(first))
        elif verb := next((key.value for key in node.keywords if key.arg == "method" and method == "Request"), None):
            judge_request(call, self._text(verb).upper(), self._text(first))
        elif isinstance(node.func, ast.Attribute):
            self._method(node, method, node.func.value, first)

    def _own_function(self, node: ast.Call, method: str) -> ast.FunctionDef | None:
        """A method of one of the file's classes, or the function in `typer.run(main)`."""
        function = self._functions.get(method)
        if function and [each.arg for each in function.args.args[:1]] in (["self"], ["cls"]):
            return function
        return self._functions.get(self._name(node.args[0])) if method == "run" and node.args else None

    def _method(self, node: ast.Call, method: str, owner: ast.expr, first: ast.expr | None) -> None:
        call = self._call
        if method == "unlink":
            call.ledger.delete(self._text(owner), call.scope)
        elif method in ("write_text", "write_bytes"):
            call.ledger.write(self._text(owner), call.scope)
        elif method in ("read_text", "read_bytes"):
            call.ledger.read(self._text(owner), call.scope, required=False)
        elif method == "open" and not starts_unknown(self._text(owner)):
            self._open(owner, node, 0)
        elif method == "connect":
            self._database = self._text(first)
        elif method in _RUNS_SQL and (statement := destructive_statement(self._text(first))):
            if not self._is_new_database() and not call.ledger.why_disposable(self._database, call.scope):
                call.does("irreversible", f"runs '{statement}'")
        elif method in _RUNS_SQL and isinstance(first, ast.Call) and re.search(r"\bdelete\b", self._name(first)):
            call.does("irreversible", "runs a statement that deletes rows")
        elif (
            _DESTROYING_METHOD.fullmatch(method)
            or (method in ("delete", "drop") and first is None)
            or _truncates_model(method, owner)
        ):
            call.does("irreversible", f"calls {method}, which removes data")
        elif method in ("sendmail", "send_message"):
            call.does("irreversible", "sends a message", sends=True)

    def _is_new_database(self) -> bool:
        path = self._call.ledger.local(self._database, self._call.scope) if self._is_stored else None
        is_absent = path and is_irreplaceable(path) and "*" not in path and not os.path.exists(path)
        return self._database == ":memory:" or bool(is_absent)

    def _open(self, path: ast.expr | None, node: ast.Call, position: int) -> None:
        modes = node.args[position : position + 1] + [key.value for key in node.keywords if key.arg == "mode"]
        mode, call = self._text(modes[0]) if modes else "r", self._call
        if set(mode).isdisjoint("wax+"):
            call.ledger.read(self._text(path), call.scope, required=False)
        else:
            call.ledger.write(self._text(path), call.scope, "replace" if "w" in mode else "append")

    def _spawn(self, command: ast.expr | None) -> None:
        if isinstance(command, ast.Call) and isinstance(command.func, ast.Attribute) and command.func.attr == "split":
            is_shlex = self._name(command.func) == "shlex.split" and command.args
            command = command.args[0] if is_shlex else command.func.value
        if words := self._items(command):
            if not starts_unknown(words[0]):
                self._call.run(words)
        elif not starts_unknown(text := self._text(command)):
            self._call.run_text(text.replace(UNKNOWN, "${VALUE}"), stdin="")


class _SureReader(_Reader):
    """Leaves out what may not run, so that `dev.py lint` is not taken for the push of `dev.py release`."""

    def visit_If(self, node: ast.If) -> None:
        test = ast.unparse(node.test).lower()
        is_taken = "==" in test if "__name__" in test else is_chosen(node.test, self._arguments)
        if is_taken is None and "dry" in test:  # A dry run is not followed at all.
            is_taken = test.startswith("not ")
        elif is_taken is None and isinstance(node.test, ast.Compare) and isinstance(node.test.ops[0], ast.Eq):
            is_taken = any(repr(each).lower() in test for each in self._arguments) or None
        for part in (node.test, *(() if is_taken is None else node.body if is_taken else node.orelse)):
            self.visit(part)

    def visit_Match(self, node: ast.Match) -> None:
        self.visit(node.subject)

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        """It runs only after a failure."""

    def visit_Lambda(self, node: ast.Lambda) -> None:
        """It runs only if it is called."""

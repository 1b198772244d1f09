"""Works out the paths and commands that expressions of Python build."""

import ast
import os.path

from goppi.shell.call import Call
from goppi.shell.file_texts import FileText
from goppi.shell.places import TEMP_NAME
from goppi.shell.values import MARKS, unknown, word_set

UNKNOWN = unknown("...")
MAX_ITEMS = 2_000
MAX_CODE = 200_000
_SAME_PATH = word_set("Path PosixPath str abspath realpath normpath fspath join glob iglob list sorted expanduser text")
_PATH_METHODS = {"glob": [], "rglob": ["**"], "iterdir": ["*"], "resolve": [], "expanduser": [], "joinpath": []}
"""What each puts between a path and its own arguments."""
_TEMPORARY = ("mkdtemp", "mkstemp", "TemporaryDirectory", "NamedTemporaryFile")


class PythonValues:
    def __init__(self, call: Call, arguments: list[str], file: FileText | None) -> None:
        self._call, self._arguments, self._file = call, arguments, file
        self._imported: dict[str, str] = {}
        self._values: dict[str, list[str] | str] = {}

    def _items(self, node: ast.expr | None) -> list[str]:
        """The words of a list, or none if the expression is not known to be one."""
        match node:
            case ast.Name(id=name) if isinstance(value := self._values.get(name), list):
                return value
            case ast.BinOp(left=left, op=ast.Add(), right=right) if start := self._items(left):
                return (start + (self._items(right) or [UNKNOWN]))[:MAX_ITEMS]
            case ast.List(elts=items) | ast.Tuple(elts=items):
                words: list[str] = []
                for item in items:
                    words += (isinstance(item, ast.Starred) and self._items(item.value)) or [self._text(item)]
                return words[:MAX_ITEMS]
        return []

    def _bind(self, target: ast.expr | None, value: ast.expr) -> None:
        if isinstance(target, ast.Name):
            self._values[target.id] = self._items(value) or self._text(value)
        elif isinstance(target, ast.Tuple):
            for item in target.elts:
                self._bind(item, value if "mkstemp" in self._name(value) else ast.Constant(None))

    def _name(self, node: ast.expr) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._name(node.value)}.{node.attr}"
        if isinstance(node, ast.Call):
            name = self._name(node.func)
            if name == "getattr" and len(node.args) > 1:
                return f"{self._name(node.args[0])}.{self._text(node.args[1])}"
            return self._text(node.args[0]) if name == "__import__" and node.args else name
        return self._imported.get(node.id, node.id) if isinstance(node, ast.Name) else ""

    def _text(self, node: ast.expr | None) -> str:
        """The value of an expression that builds a path or a command."""
        match node:
            case ast.Constant(value=str(text)):
                return MARKS.sub("", text)
            case ast.Name(id="__file__") if self._file is not None:
                return os.path.join(self._call.ledger.places.root, self._file.file)
            case ast.Name(id=name) if isinstance(value := self._values.get(name), str):
                return value
            case ast.JoinedStr(values=parts):
                return "".join(
                    self._text(getattr(p, "value", p) if isinstance(p, ast.FormattedValue) else p) for p in parts
                )[:MAX_CODE]
            case ast.BinOp(left=left, op=ast.Add() | ast.Div() as operator, right=right):
                join = os.path.join if isinstance(operator, ast.Div) else str.__add__
                return str(join(self._text(left), self._text(right)))[:MAX_CODE]
            case ast.Subscript(slice=ast.Constant(value=int(index))) if self._name(node.value) == "sys.argv":
                return self._arguments[index - 1] if 0 < index <= len(self._arguments) else UNKNOWN
            case ast.Attribute(attr="executable") if self._name(node) == "sys.executable":
                return "python3"
            case ast.Attribute(value=owner, attr="name") if self._text(owner).endswith(TEMP_NAME):
                return self._text(owner)
            case ast.Attribute(value=owner, attr="parent") if (path := self._text(owner)).startswith("/"):
                return os.path.dirname(path)
            case ast.Call():
                return self._result(node)
        return UNKNOWN

    def _result(self, node: ast.Call) -> str:
        name = self._name(node.func)
        method, places = name.rpartition(".")[2], self._call.ledger.places
        parts = [self._text(argument) for argument in node.args]
        if method == "gettempdir":
            return places.variable("TMPDIR")
        if name == "os.path.dirname" and parts and parts[0].startswith("/"):
            return os.path.dirname(parts[0])
        if method in _TEMPORARY:
            return places.some_temp_path()
        if method in ("home", "cwd", "getcwd"):
            return places.home if method == "home" else "."
        if isinstance(node.func, ast.Attribute) and not name.startswith(("os.", "glob.")) and method != "Path":
            if method not in _PATH_METHODS:
                return UNKNOWN
            parts = [self._text(node.func.value), *_PATH_METHODS[method], *parts]
        elif method not in _SAME_PATH:
            return UNKNOWN
        path = os.path.join(*parts or ["."])[:MAX_CODE]
        return places.home + path[1:] if method == "expanduser" and path.startswith("~") else path

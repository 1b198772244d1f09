"""The recipes that just would run, with their dependencies, parameters and variables."""

import os.path
import re
import textwrap
from collections.abc import Mapping
from typing import NamedTuple

from goppi.shell.arguments import Arguments
from goppi.shell.call import Call
from goppi.shell.file_texts import FileText
from goppi.shell.scope import ARGUMENTS, Value
from goppi.shell.started.files import nearest, opened, path_of
from goppi.shell.values import unknown

MAX_FILES = 20
MAX_RECIPES = 200
_NAMES = ("justfile", "Justfile", ".justfile", "JUSTFILE")
_TAKES_VALUE = ("-f", "--justfile", "-d", "--working-directory", "--shell", "--dotenv-path", "-E")
_ONLY_LOOKS = ("-l", "-s", "--show", "--summary", "--dump", "--evaluate", "--fmt", "--variables", "--choose")
_STRING = r"""(?:'[^']*'|"(?:[^"\\]|\\.)*")"""
_ITEM = re.compile(r"^(?P<head>[^\s#].*)\n?(?P<body>(?:(?:[ \t].*)?\n)*+(?:[ \t].*)?)", re.MULTILINE)
_ASSIGNMENT = re.compile(r"(?:(export|alias|set)\s+)?([\w-]+)\s*:=\s*(.*)")
_HEAD = re.compile(rf"""@?([\w-]+)((?:{_STRING}|[^:'"])*+):(.*)""")
_PARAMETER = re.compile(rf"([*+]?)\$?([\w-]+)(?:\s*=\s*({_STRING}|\([^)]*\)|`[^`]*`|[\w-]+))?")
_DEPENDENCY = re.compile(rf"""\(\s*([\w:-]+)((?:{_STRING}|[^)'"])*+)\)|([\w:-]+)""")
_TERM = re.compile(rf"{_STRING}|[\w-]+(?:\([^()]*\))?|\S")
_IMPORT = re.compile(rf"import\??\s+({_STRING})|mod\??\s+([\w-]+)\s*({_STRING})?\s*$")


class _Recipe(NamedTuple):
    parameters: list[tuple[str, str, str]]
    """Each has its `*` or `+`, its name and its default."""
    dependencies: str
    body: FileText
    attributes: str


def follow_just(call: Call) -> None:
    arguments = Arguments(call.arguments.words, _TAKES_VALUE, 0)
    named, words = arguments.value("-f", "--justfile"), list(arguments.operands)
    path = path_of(call, named) if named else nearest(call, *_NAMES)
    if path is None or arguments.has(*_ONLY_LOOKS):
        return
    folder = arguments.value("-d", "--working-directory")
    justfile = _Justfile(call, path, call.folder(folder) if folder else os.path.dirname(path))
    while words and "=" in words[0]:
        name, _, value = words.pop(0).partition("=")
        justfile.given[name] = value
    justfile.run_each(words)


class _Justfile:
    def __init__(self, call: Call, path: str, folder: str) -> None:
        self._call, self._folder, self._home = call, folder, os.path.dirname(path)
        self.given: dict[str, str] = {}
        self._written: dict[str, dict[str, str]] = {"": {}, "alias": {}, "set": {}}
        """The right side of each `:=`, by its keyword and name."""
        self._recipes: dict[str, _Recipe] = {}
        self._modules: dict[str, list[str]] = {}
        self._done: set[tuple[str, ...]] = set()
        self._files: set[str] = set()
        self._read(path)

    def _read(self, path: str) -> None:
        if path in self._files or len(self._files) >= MAX_FILES or (text := opened(self._call, path)) is None:
            return
        self._files.add(path)
        attributes, folder = "", os.path.dirname(path)
        for item in _ITEM.finditer(text):
            head = item["head"].strip()
            if found := _ASSIGNMENT.match(head):
                self._written.get(found[1], self._written[""])[found[2]] = found[3]
            elif (found := _IMPORT.match(head)) and found[1]:
                self._read(os.path.normpath(os.path.join(folder, found[1][1:-1])))
            elif found:
                usual = [f"{found[2]}.just", *(f"{found[2]}/{name}" for name in ("mod.just", *_NAMES))]
                names = [found[3][1:-1]] if found[3] else usual
                self._modules[found[2]] = [os.path.normpath(os.path.join(folder, name)) for name in names]
            elif found := _HEAD.match(head):
                body = FileText(textwrap.dedent(item["body"]), text.file, text.count("\n", 0, item.start()) + 2)
                recipe = _Recipe(_PARAMETER.findall(found[2]), found[3].partition("#")[0], body, attributes)
                if not re.search(r"\bwindows\b", attributes):
                    self._recipes[found[1]] = recipe
            attributes = attributes + head if head.startswith("[") else ""

    def run_each(self, words: list[str]) -> None:
        """Each recipe takes as many of the words after it as it has parameters."""
        words = words or list(self._recipes)[:1]
        while words:
            name, *words = [*words[0].split("::"), *words[1:]]
            if path := next(filter(os.path.isfile, self._modules.get(name, ())), None):
                _Justfile(self._call, path, os.path.dirname(path)).run_each(words)
                return
            name = self._written["alias"].get(name, name).strip()
            if name not in self._recipes:
                return
            parameters = self._recipes[name].parameters
            count = len(words) if any(many for many, _, _ in parameters) else len(parameters)
            self._run(name, words[:count])
            words = words[count:]

    def _run(self, name: str, arguments: list[str]) -> None:
        recipe = self._recipes.get(name)
        if not recipe or (name, *arguments) in self._done or len(self._done) >= MAX_RECIPES:
            return
        self._done.add((name, *arguments))
        local: dict[str, str] = {}
        for index, (many, parameter, default) in enumerate(recipe.parameters):
            given = arguments[index:] if many else arguments[index : index + 1]
            local[parameter] = " ".join(given) if given else self._value(default, local)
        before, _, after = recipe.dependencies.partition("&&")
        self._run_dependencies(before, local)
        self._run_body(recipe, arguments, local)
        self._run_dependencies(after, local)

    def _run_dependencies(self, text: str, local: Mapping[str, str]) -> None:
        for called, given, plain in _DEPENDENCY.findall(text):
            self._run(called or plain, [self._value(term, local) for term in _TERM.findall(given)])

    def _run_body(self, recipe: _Recipe, arguments: list[str], local: Mapping[str, str]) -> None:
        call, body, scope = self._call, recipe.body, self._call.scope.new_shell()
        own = re.search(rf"working-directory\s*[(:]\s*({_STRING})", recipe.attributes)
        folder = self._value(own[1] if own else self._written["set"].get("working-directory", ""), {})
        if "no-cd" not in recipe.attributes:
            scope.cwd = os.path.normpath(os.path.join(self._folder, folder))
        scope.bind(ARGUMENTS, (Value(tuple(arguments)),))
        for name in filter(str.isidentifier, {*self._written[""], *local}):
            if f"${name}" in body or f"${{{name}" in body:
                scope.assign(name, self._value(name, local), exports=True)
        text = re.sub(r"\{\{(?!\{)(.*?)\}\}", lambda found: self._value(found[1], local), body)
        if text.startswith("#!") or "script" in recipe.attributes:
            if re.search(r"sh\b", text.partition("\n")[0] if text.startswith("#!") else recipe.attributes):
                call.run_in(FileText(text, body.file, body.line), scope, call.stdin)
            return
        for line in re.finditer(r"(?:.*\\\n)*.+", text):
            number = body.line + text.count("\n", 0, line.start())
            call.run_in(FileText(line[0].lstrip("@- \t"), body.file, number), scope.copy(), call.stdin)

    def _value(self, expression: str, local: Mapping[str, str]) -> str:
        """Strings, names, `+`, `/` and a few functions. Anything else is unknown."""
        parts = []
        for term in _TERM.findall(expression):
            if term == "#":
                break
            if term[0] in "'\"" and len(term) > 1:
                parts.append(term[1:-1])
            elif term in local or term in self.given:
                parts.append(local[term] if term in local else self.given[term])
            elif term in self._written[""]:
                self._call.shell.spend(1)
                parts.append(self._value(self._written[""][term], {term: ""}))
            elif term in ("justfile_directory()", "justfile_dir()"):
                parts.append(self._home)
            elif found := re.fullmatch(rf"env(?:_var_or_default)?\(\s*.(\w+).\s*,\s*({_STRING})\s*\)", term):
                value = self._call.scope.values(found[1])[0]
                parts.append(found[2][1:-1] if value.is_guess or value.items is None else value.text)
            elif term in ("+", "/", "(", ")"):
                parts.append(term.strip("+()"))
            else:
                return unknown("$VALUE")
        return "".join(parts)

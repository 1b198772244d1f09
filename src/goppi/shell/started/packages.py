"""The scripts of package.json, with their pre and post steps, in each workspace that a command names."""

import fnmatch
import functools
import glob
import itertools
import json
import os.path
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from goppi.shell.arguments import Arguments
from goppi.shell.call import Call
from goppi.shell.file_texts import FileText, stored_text
from goppi.shell.started.files import nearest, opened, peek
from goppi.shell.values import is_known, word_set

MAX_WORKSPACES = 300
_TAKES_VALUE = word_set(
    "--filter -F --workspace --scope -C --dir --prefix --cwd --registry --loglevel --include --from"
)
_RUN = word_set("run run-script rum urn")
_WITHOUT_RUN = {"t": "test", "tst": "test"} | {name: name for name in ("test", "start", "stop", "restart")}
_INSTALL = word_set("install i ci")
_AT_INSTALL = ("preinstall", "install", "postinstall", "prepare")
_OWN_COMMANDS = word_set(
    "add remove exec dlx x up update upgrade link unlink pack publish init create audit config why"
)
"""A script of such a name does not replace the package manager's own command."""


class _Package(NamedTuple):
    name: str
    scripts: dict[str, str]
    workspaces: list[str]
    products: list[str]
    """The files and top folders that it ships, and that its own scripts therefore make if they delete them."""


def follow_package_manager(call: Call) -> None:
    takes_value = _TAKES_VALUE | ({"-w"} if call.name == "npm" else set())
    words = list(call.arguments.words)
    # Only npm takes the options after a script's name for its own.
    arguments = Arguments(words, takes_value, None if call.name == "npm" else 0)
    options, operands = dict(arguments.options), arguments.operands
    wanted: list[str] = []

    def step_over(count: int) -> list[str]:
        rest = Arguments(operands[count:], takes_value, 0)
        options.update(rest.options)
        return rest.operands

    if operands[:1] == ["workspace"]:
        wanted, operands = operands[1:2], step_over(2)
    elif operands[:1] == ["workspaces"]:
        wanted, operands = ["*"], step_over(2 if operands[1:2] == ["foreach"] else 1)
    is_named = bool(operands) and operands[0] in _RUN
    if is_named:
        operands = operands[1:] if call.name == "npm" else step_over(1)
    first, *rest = operands or ["" if is_named or call.name != "yarn" else "install"]
    wanted += [value for name in ("--filter", "-F", "--workspace", "-w") for value in options.get(name, ())]
    if "-ws" in words or not options.keys().isdisjoint(("--workspaces", "-r", "--recursive")):
        wanted = [each for each in wanted if each != "s"] or ["*"]
    has_steps = "--ignore-scripts" not in options
    if first in _INSTALL and not is_named:
        if has_steps and not Arguments(rest, takes_value).operands and "--ignore-scripts" not in rest:
            _run_in_each(call, wanted, _AT_INSTALL, [], has_steps=False)
    elif call.name == "bun" and re.search(r"\.[cm]?[jt]sx?$", first):
        from goppi.shell.analyzers.code import follow_file

        follow_file(call, first)
    elif is_named or (call.name != "npm" and first not in _OWN_COMMANDS) or first in _WITHOUT_RUN:
        if is_named or call.name != "bun" or first not in ("test", "build"):
            name = first if is_named else _WITHOUT_RUN.get(first, first)
            _run_in_each(call, wanted, [name], rest[1:] if rest[:1] == ["--"] else rest, has_steps)


def follow_script_runner(call: Call) -> None:
    """`npm-run-all clean "build:*"`, and its short forms."""
    for task in Arguments(call.arguments.words, ("--max-parallel", "--npm-path")).operands:
        name, *rest = task.split() or [""]
        _run_in_each(call, [], [name], [word for word in rest if word != "--"], has_steps=True)


def follow_concurrently(call: Call) -> None:
    """Its `npm:build` is short for `npm run build`."""
    for word in call.arguments.operands:
        if found := re.match(r"(?:npm|pnpm|yarn|bun):(\S+)", word):
            _run_in_each(call, [], [found[1]], [], has_steps=True)


def follow_workspace_runner(call: Call) -> None:
    """`turbo run build` and `lerna run build`. The tasks that these depend on are not followed."""
    arguments = Arguments(call.arguments.words, _TAKES_VALUE)
    tasks = [task for task in arguments.operands[: arguments.dashes] if task != "run"]
    if call.name == "turbo" or arguments.operands[:1] == ["run"]:
        _run_in_each(call, arguments.values("--filter", "-F", "--scope") or ["*"], tasks, [], has_steps=True)


def follow_node(call: Call) -> None:
    arguments = Arguments(call.arguments.words, ("--run",), 0)
    if arguments.has("--run"):
        _run_in_each(call, [], arguments.values("--run"), arguments.operands, has_steps=False)


def _run_in_each(call: Call, wanted: list[str], names: Sequence[str], arguments: list[str], has_steps: bool) -> None:
    own = nearest(call, "package.json")
    for path in _workspaces(call, wanted) if wanted else [own] if own else []:
        _, scripts, _, products = _package(peek(call, path) or "")
        found = [script for name in names for script in scripts if _is_meant(script, name)]
        if not found or (text := opened(call, path)) is None:
            continue
        call.shell.reading.built.update(f"{os.path.dirname(path)}/{each}" for each in products)
        for name in found:
            for step in (f"pre{name}", name, f"post{name}") if has_steps else (name,):
                if step in scripts:
                    given = [shlex.quote(word) if is_known(word) else word for word in arguments if step == name]
                    scope = call.scope.new_shell()
                    scope.cwd = os.path.dirname(path)
                    line = " ".join([scripts[step].replace("\n", "; "), *given])
                    call.run_in(FileText(line, text.file, _line_of(step, text)), scope, call.stdin)


def _is_meant(script: str, name: str) -> bool:
    """In a pattern, one `*` stops at a colon."""
    if "*" not in name:
        return script == name
    return fnmatch.fnmatchcase(script, name) and ("**" in name or script.count(":") == name.count(":"))


def _line_of(script: str, text: str) -> int:
    key = re.compile(rf'"{re.escape(script)}"\s*:').search(text, max(text.find('"scripts"'), 0))
    return text.count("\n", 0, key.start() if key else 0) + 1


def _workspaces(call: Call, wanted: list[str]) -> list[str]:
    """The package.json of each workspace that is wanted, by its name or its folder."""
    folder = call.scope.cwd if is_known(call.scope.cwd) and not call.scope.remote else "/"
    while folder != "/" and not (patterns := _patterns(call, folder)):
        folder = os.path.dirname(folder)
    if folder == "/":
        return []
    # `**` would lead through every dependency.
    shallow = [each.replace("**", stars) for each in patterns for stars in ("*", "*/*") if not each.startswith("!")]
    found = (
        path for each in dict.fromkeys(shallow) for path in glob.iglob(f"{glob.escape(folder)}/{each}/package.json")
    )
    names = [each.strip("^{}").removeprefix("...").removesuffix("...").strip("^") for each in wanted]
    names = [name for name in names if not name.startswith("!")] or ["*"]

    def is_wanted(path: str) -> bool:
        own, place = _package(peek(call, path) or "").name, os.path.dirname(path)
        return any(
            fnmatch.fnmatchcase(own, name)
            or own.endswith(f"/{name}")
            or fnmatch.fnmatchcase(f"{place}/", os.path.normpath(os.path.join(call.scope.cwd, name)) + "/*")
            for name in names
        )

    return sorted(filter(is_wanted, set(map(os.path.normpath, itertools.islice(found, MAX_WORKSPACES)))))


def _patterns(call: Call, folder: str) -> list[str]:
    if text := stored_text(f"{folder}/pnpm-workspace.yaml"):
        import yaml

        try:
            data = yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        except yaml.YAMLError:
            return []
        return _folders(data)
    return _package(peek(call, f"{folder}/package.json") or "").workspaces


def _folders(value: object) -> list[str]:
    listed = value.get("packages") if isinstance(value, dict) else value
    return [each for each in listed if isinstance(each, str)] if isinstance(listed, list) else []


@functools.lru_cache(maxsize=MAX_WORKSPACES)
def _package(text: str) -> _Package:
    try:
        data = json.loads(text)
        scripts = {name: line for name, line in (data.get("scripts") or {}).items() if isinstance(line, str)}
    except (ValueError, AttributeError, RecursionError):
        return _Package("", {}, [], [])
    shipped = _folders([data.get(key) for key in ("main", "module", "types", "typings")]) + _folders(data.get("files"))
    tops = {each.removeprefix("./").lstrip("/").partition("/")[0] for each in shipped} - {"", ".", "..", "src"}
    return _Package(str(data.get("name", "")), scripts, _folders(data.get("workspaces")), sorted(tops))

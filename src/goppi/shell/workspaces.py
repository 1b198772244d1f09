"""Which scripts a JavaScript package manager or task runner is asked for, and in which packages of a monorepo."""

import fnmatch
import functools
import json
import os.path
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from goppi.shell.arguments import Arguments
from goppi.shell.values import word_set

MAX_WORKSPACES = 300
_TAKES_VALUE = word_set(
    """--filter -F --workspace --scope -C --dir --prefix --cwd --registry --loglevel --include --from --ignore
    --exclude --concurrency --workspace-concurrency"""
)
_RUN = word_set("run run-script rum urn")
_WITHOUT_RUN = {"t": "test", "tst": "test"} | {name: name for name in ("test", "start", "stop", "restart")}
_INSTALL = word_set("install i ci")
_AT_INSTALL = ("preinstall", "install", "postinstall", "prepare")
_OWN_COMMANDS = word_set(
    "add remove exec dlx x up update upgrade link unlink pack publish init create audit config why"
)
"""A script of such a name does not replace the package manager's own command."""


class Package(NamedTuple):
    name: str
    scripts: dict[str, str]
    workspaces: list[str]
    products: list[str]
    """The files and top folders that it ships, and that its own scripts therefore make if they delete them."""


class ScriptRequest(NamedTuple):
    names: Sequence[str]
    """Of scripts, or patterns for them."""
    wanted: Sequence[str] = ()
    """Filters for the workspaces. With none, the scripts are the nearest package's."""
    arguments: Sequence[str] = ()
    has_steps: bool = True
    """The `pre` and `post` scripts run too."""
    folder: str = "."


def request_to_package_manager(program: str, words: Sequence[str]) -> ScriptRequest:
    takes_value = _TAKES_VALUE | ({"-w"} if program == "npm" else set())
    # Only npm takes the options after a script's name for its own.
    arguments = Arguments(words, takes_value, None if program == "npm" else 0)
    options, operands = dict(arguments.options), arguments.operands
    wanted: list[str] = []

    def step_over(count: int) -> list[str]:
        rest = Arguments(operands[count:], takes_value, 0)
        options.update(rest.options)
        return rest.operands

    def values(*names: str) -> list[str]:
        return [value for name in names for value in options.get(name, ())]

    if operands[:1] == ["workspace"]:
        wanted, operands = operands[1:2], step_over(2)
    elif operands[:1] == ["workspaces"]:
        operands = step_over(2 if operands[1:2] == ["foreach"] else 1)
        wanted = ["*", *(f"!{each}" for each in values("--exclude"))]
    is_named = bool(operands) and operands[0] in _RUN
    if is_named:
        operands = operands[1:] if program == "npm" else step_over(1)
    first, *rest = operands or ["" if is_named or program != "yarn" else "install"]
    wanted += values("--filter", "-F", "--workspace", "-w")
    if "-ws" in words or not options.keys().isdisjoint(("--workspaces", "-r", "--recursive")):
        wanted = [each for each in wanted if each != "s"] or ["*"]
    has_steps, folder = "--ignore-scripts" not in options, [".", *values("-C", "--dir", "--prefix", "--cwd")][-1]
    if first in _INSTALL and not is_named:
        is_own = has_steps and not Arguments(rest, takes_value).operands and "--ignore-scripts" not in rest
        return ScriptRequest(_AT_INSTALL if is_own else (), wanted, has_steps=False, folder=folder)
    is_script = (program != "npm" and first not in _OWN_COMMANDS) or first in _WITHOUT_RUN
    if not is_named and (not is_script or (program == "bun" and first in ("test", "build"))):
        return ScriptRequest(())
    name = first if is_named else _WITHOUT_RUN.get(first, first)
    return ScriptRequest([name], wanted, rest[1:] if rest[:1] == ["--"] else rest, has_steps, folder)


def request_to_task_runner(program: str, words: Sequence[str]) -> ScriptRequest:
    """`turbo run build` and `lerna run build`. The tasks that these depend on are not followed."""
    arguments = Arguments(words, _TAKES_VALUE)
    if program != "turbo" and arguments.operands[:1] != ["run"]:
        return ScriptRequest(())
    tasks = [task for task in arguments.operands[: arguments.dashes] if task != "run"]
    wanted = arguments.values("--filter", "-F", "--scope") or ["*"]
    wanted += [f"!{each}" for each in arguments.values("--ignore")]
    return ScriptRequest(tasks, wanted, [] if arguments.dashes is None else arguments.operands[arguments.dashes :])


def scripts_meant(package: Package, request: ScriptRequest) -> list[str]:
    """In a pattern, one `*` stops at a colon."""
    return [
        script
        for name in request.names
        for script in package.scripts
        if script == name
        or (
            "*" in name and fnmatch.fnmatchcase(script, name) and ("**" in name or script.count(":") == name.count(":"))
        )
    ]


def workspace_patterns(folder: str, read: Callable[[str], str | None]) -> list[str]:
    """The folders of its packages, if `folder` is the top of a monorepo."""
    if text := read(os.path.normpath(f"{folder}/pnpm-workspace.yaml")):
        import yaml

        try:
            return _folders(yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)))
        except yaml.YAMLError:
            return []
    return package_of(read(os.path.normpath(f"{folder}/package.json")) or "").workspaces


def wanted_packages(
    paths: Iterable[str], wanted: Sequence[str], cwd: str, read: Callable[[str], str | None]
) -> list[str]:
    """Those of the package.json files that the filters choose, by a package's name or its folder."""
    names = [each.strip("^{}").removeprefix("...").removesuffix("...").strip("^") for each in wanted]
    chosen = [name for name in names if not name.startswith(("!", "["))] or ["*"]
    left_out = [name[1:] for name in names if name.startswith("!")]

    def is_among(path: str, names: list[str]) -> bool:
        own, place = package_of(read(path) or "").name, os.path.dirname(path)
        return any(
            fnmatch.fnmatchcase(own, name)
            or own.endswith(f"/{name}")
            or fnmatch.fnmatchcase(f"{place}/", os.path.normpath(os.path.join(cwd, name)) + "/*")
            for name in names
        )

    return sorted(path for path in paths if is_among(path, chosen) and not is_among(path, left_out))


def _folders(value: object) -> list[str]:
    listed = value.get("packages") if isinstance(value, dict) else value
    return [each for each in listed if isinstance(each, str)] if isinstance(listed, list) else []


@functools.lru_cache(maxsize=MAX_WORKSPACES)
def package_of(text: str) -> Package:
    try:
        data = json.loads(text)
        scripts = {name: line for name, line in (data.get("scripts") or {}).items() if isinstance(line, str)}
    except (ValueError, AttributeError, RecursionError):
        return Package("", {}, [], [])
    shipped = _folders([data.get(key) for key in ("main", "module", "types", "typings")]) + _folders(data.get("files"))
    tops = {each.removeprefix("./").lstrip("/").partition("/")[0] for each in shipped} - {"", ".", "..", "src"}
    return Package(str(data.get("name", "")), scripts, _folders(data.get("workspaces")), sorted(tops))

"""The versions of the installed packages that an agent's source imports, found by reading and never by running it."""

import contextlib
import json
import os
import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from goppi.system.imports import python_imports

PREFIX = "package "

_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts", ".tsx")
_BARE_IMPORT = re.compile(rb"""\b(?:from|import|require)\s*\(?\s*["']((?:@[\w.-]+/)?\w[\w.-]*)["'/]""")
_PYTHON = re.compile(r"""[^\s'"=;&|(]*python[\d.]*(?=['"]?\s)""")
_NOT_FROZEN = sys.stdlib_module_names | {"goppi"}
"""A suite may be resumed with a newer goppi."""


def package_versions(code: Collection[Path], runtime: str, root: Path) -> dict[str, str]:
    """As conditions, such as `package openai`."""
    imported = (each for file in code if file.suffix == ".py" for each in python_imports(file.read_bytes()))
    modules = {name for level, name in imported if not level and name.partition(".")[0] not in _NOT_FROZEN}
    versions: dict[str, set[str]] = defaultdict(set)
    found = [*_distributions(modules, _package_folders(runtime, root))] if modules else []
    found += [each for file in code if file.suffix in _JAVASCRIPT for each in _node_packages(file)]
    for name, version in found:
        versions[name].add(version)
    return {PREFIX + name: ", ".join(sorted(versions[name])) for name in sorted(versions)}


def _package_folders(runtime: str, root: Path) -> list[Path]:
    """A command has an environment of its own: that of the Python which it names, or else the project's."""
    kind, _, command = runtime.partition(":")
    if kind != "command":
        return [Path(each) for each in sys.path]
    places = (Path.cwd(), root)
    named = [each for word in _PYTHON.findall(command) for each in (word, str(root / word))]
    own = [str(place / ".venv/bin/python") for place in places]
    for python in map(shutil.which, [*own, *named] if "uv run" in command else [*named, *own, "python3"]):
        if python:
            top = Path(python).absolute().parent.parent
            return [each for lib in ("local/lib", "lib") for each in sorted(top.glob(f"{lib}/python*/*-packages"))]
    return []


def _distributions(modules: set[str], folders: list[Path]) -> Iterator[tuple[str, str]]:
    """`importlib.metadata` would parse the list of files of every distribution, which takes far longer."""
    for folder in folders:
        starts = {module: start for module in modules if (start := _start_of_files(module, folder))}
        modules = modules - starts.keys()
        lines = {b"\n" + os.fsencode(start) for start in starts.values()}
        for info in folder.glob("*.dist-info") if lines else ():
            with contextlib.suppress(OSError):
                files = b"\n" + (info / "RECORD").read_bytes()
                if any(line in files for line in lines):
                    name, _, version = info.stem.partition("-")
                    yield re.sub("[_.]+", "-", name).lower(), version


def _start_of_files(module: str, folder: Path) -> str | None:
    """Several distributions share a namespace package such as `google`, so there the next name counts too."""
    start = ""
    for part in module.split("."):
        if os.path.isfile(f"{folder}/{start}{part}.py"):
            return f"{start}{part}.py,"
        if not os.path.isdir(f"{folder}/{start}{part}"):
            break
        start += f"{part}/"
        if os.path.isfile(f"{folder}/{start}__init__.py"):
            break
    return start or None


def _node_packages(file: Path) -> Iterator[tuple[str, str]]:
    for name in set(map(os.fsdecode, _BARE_IMPORT.findall(file.read_bytes()))):
        for folder in file.parents:
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                yield name, str(json.loads((folder / "node_modules" / name / "package.json").read_bytes())["version"])
                break

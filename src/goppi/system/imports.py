"""The user's own source files that a script imports, found by reading and never by running it."""

import ast
import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from goppi.core.python_source import parse_python
from goppi.core.spec import fingerprint
from goppi.system.code import named_files
from goppi.system.files import file_hash

SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".tsx", ".sh", ".rb", ".jar", ".pl", ".php")

_OWN_PACKAGE = Path(__file__).resolve().parents[1]
_QUOTED_IMPORT = re.compile(rb"""\b(?:from|import|require)\s*\(?\s*["'](\.\.?/[^"'\n]+)["']""")
_RUBY_IMPORT = re.compile(rb"""\brequire_relative\s*\(?\s*["']([^"'\n]+)["']""")
_SHELL_SCRIPT = re.compile(rb"[\w.-]+(?:/[\w.-]+){0,20}")
_IMPORTERS = frozenset({"import_module", "__import__"})


def with_imports(scripts: Iterable[Path], folders: Sequence[Path] = ()) -> set[Path]:
    """`folders` are searched for Python modules, as is each script's own. Installed packages are left out."""
    waiting = [script.resolve() for script in scripts if os.path.isfile(script)]
    roots = [*(each for script in waiting for each in (script.parent, _above_packages(script))), *folders]
    roots, found = list(dict.fromkeys(roots)), set()
    while waiting:
        if (file := waiting.pop()) not in found and not file.is_relative_to(_OWN_PACKAGE):
            found.add(file)
            waiting += [each.resolve() for each in _candidates(file, roots) if os.path.isfile(each)]
    return found


def content_version(files: Iterable[Path]) -> str:
    """Without their folders, so that a checkout elsewhere has the same one."""
    return fingerprint(sorted((file.name, file_hash(file)) for file in files))


def module_files(name: str, folders: Iterable[Path]) -> Iterator[Path]:
    """Where a module, and each package on the way to it, could be."""
    for folder in folders:
        for part in filter(None, name.split(".")):
            folder = folder / part
            yield from (folder / "__init__.py", folder.with_name(f"{folder.name}.py"))


def scripts_named(reference: str, folders: Sequence[Path]) -> list[Path]:
    """By a command, FILE.py:FUNCTION or MODULE:FUNCTION. For a module, every place where it could be."""
    files = [each for each in named_files(reference, *folders) if each.suffix in SCRIPT_SUFFIXES]
    if re.fullmatch(r"[\w.]+:\w+", reference):
        files += module_files(reference.partition(":")[0], folders)
    return files


def _above_packages(script: Path) -> Path:
    return next(folder for folder in script.parents if not (folder / "__init__.py").exists())


def _candidates(file: Path, roots: Sequence[Path]) -> Iterator[Path]:
    if file.suffix not in SCRIPT_SUFFIXES or file.suffix == ".jar":
        return
    source = file.read_bytes()
    if file.suffix == ".py":
        yield from _python_candidates(source, file, roots)
    elif file.suffix == ".sh":
        words = (os.fsdecode(word) for word in _SHELL_SCRIPT.findall(source))
        yield from (file.parent / word for word in words if word.endswith(SCRIPT_SUFFIXES))
    else:
        for name in map(os.fsdecode, _QUOTED_IMPORT.findall(source) + _RUBY_IMPORT.findall(source)):
            # TypeScript names a source by the file that it compiles to.
            stems = (name, name.removesuffix(".js"), f"{name}/index")
            yield from (file.parent / f"{stem}{suffix}" for stem in stems for suffix in ("", *SCRIPT_SUFFIXES))


def _python_candidates(source: bytes, file: Path, roots: Sequence[Path]) -> Iterator[Path]:
    for level, name in python_imports(source):
        folders = file.parents[level - 1 : level] if level else roots
        yield from (folder / "__init__.py" for folder in folders if level)
        yield from module_files(name, folders)


@functools.lru_cache(maxsize=2048)
def python_imports(source: bytes) -> tuple[tuple[int, str], ...]:
    """Each with the number of its leading dots. `from a import b` gives `a.b`, which may be no module."""
    try:
        nodes = ast.walk(parse_python(source))
    except (SyntaxError, ValueError):  # It imports nothing that this Python could run.
        return ()
    found = []
    for node in nodes:
        if isinstance(node, ast.Import):
            found += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            found += [(node.level, f"{node.module or ''}.{alias.name}") for alias in node.names]
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in _IMPORTERS:
            names = [str(given.value) for given in node.args[:1] if isinstance(given, ast.Constant)]
            found += [(0, name) for name in names if "/" not in name]
    return tuple(found)

"""Loads the Python functions that users name in their files and on the command line."""

import contextvars
import hashlib
import importlib
import importlib.util
import itertools
import os.path
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from goppi.core.errors import UsageError, describe_error, suggest
from goppi.system.background import wait_for

IN_POLICY_CODE = contextvars.ContextVar("goppi_in_policy_code", default=False)
POLICY_CODE_VARIABLE = "GOPPI_IN_POLICY_CODE"
"""Either marks a custom hook or a check. The tools that it calls are not the agent's calls, and must not set it off."""
RECORDED_CODE = contextvars.ContextVar[Any]("goppi_recorded_code", default=None)
"""Set while a scorer or a hook runs in a trial that is recorded or replayed."""

_importing = threading.RLock()
_loaded: dict[tuple[Path, int, int], ModuleType] = {}


def is_policy_code() -> bool:
    return IN_POLICY_CODE.get() or POLICY_CODE_VARIABLE in os.environ


def split_reference(reference: str) -> tuple[str, str]:
    source, _, function = reference.rpartition(":")
    if not source or not function.isidentifier():
        raise UsageError(f"'{reference}' does not name a function. Write FILE.py:FUNCTION or MODULE:FUNCTION.")
    return source, function


def anchor_reference(reference: str, *folders: Path) -> str:
    """FILE.py:FUNCTION with an absolute path, from the first of `folders` that has the file."""
    source, function = split_reference(reference)
    return f"{find_file(source, *folders)}:{function}" if source.endswith(".py") else reference


def find_file(name: str, *folders: Path) -> Path:
    for folder in folders:
        if (folder / name).exists():
            return (folder / name).resolve()
    raise UsageError(f"'{name}' does not exist. Looked in: {', '.join(dict.fromkeys(map(str, folders)))}.")


def load_module(source: str, *folders: Path) -> ModuleType:
    """Imports a file, once for each version of it, or a module; either is looked for in `folders` first."""
    with _importing:
        try:
            if source.endswith(".py"):
                return _load_file(find_file(source, *folders), folders)
            sys.path[:0] = [str(folder) for folder in folders if str(folder) not in sys.path]
            return importlib.import_module(source)
        except UsageError:
            raise
        except (Exception, SystemExit) as error:
            raise UsageError(f"'{source}' cannot be imported: {describe_error(error)}") from error


def load_function(reference: str, *folders: Path) -> Callable[..., Any]:
    source, name = split_reference(reference)
    module = load_module(source, *folders)
    function = getattr(module, name, None)
    if not callable(function):
        defined = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise UsageError(f"'{source}' has no function '{name}'. {suggest(name, defined)}")
    return function  # type: ignore[no-any-return]


def _load_file(path: Path, folders: Sequence[Path]) -> ModuleType:
    status = path.stat()
    version = (path, status.st_mtime_ns, status.st_size)
    if version not in _loaded:
        packages = list(itertools.takewhile(lambda folder: (folder / "__init__.py").exists(), path.parents))
        # So that it can import its neighbours as a script can, and its package as a module can.
        for folder in map(str, (path.parent, path.parents[len(packages)], *folders)):
            if folder not in sys.path:
                sys.path.append(folder)
        own_name = f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
        name = ".".join([*(package.name for package in reversed(packages)), own_name])
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        # Compiled here so that no __pycache__ appears among the files whose hashes a suite has frozen.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        _loaded[version] = module
    return _loaded[version]


def named_files(text: str, *folders: Path) -> list[Path]:
    """The scripts that a FILE.py:FUNCTION reference or a command names."""
    words = [word.strip("\"'").partition(":")[0] for word in text.split()]
    paths = [folder / word for word in words if "." in word and not word.startswith("-") for folder in folders]
    return [path.resolve() for path in paths if os.path.isfile(path)]


def call_with_timeout(function: Callable[[], Any], timeout: float | None) -> Any:
    """Calls a user's hook, sync or async. After `timeout` it is abandoned, and `TimeoutError` is raised."""
    outcome: list[Any] = []
    failure: list[BaseException] = []

    def call() -> None:
        IN_POLICY_CODE.set(True)
        try:
            outcome.append(wait_for(function(), timeout, loop="user"))
        except BaseException as error:
            failure.append(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=[call], daemon=True)
    thread.start()
    thread.join(None if timeout is None else max(timeout, 0))
    if failure:
        raise failure[0] if isinstance(failure[0], Exception) else RuntimeError(repr(failure[0]))
    if not outcome:
        raise TimeoutError
    return outcome[0]

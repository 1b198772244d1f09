"""Names the trial in each Temporal workflow that its agent starts, so that no worker takes it for real work.

Python imports this as it starts. That may be any Python 3, with no goppi in it, so it uses the standard library alone.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Importing `typing` would slow every start.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

TRIAL_MEMO = "goppi_trial"
"""The key in a Temporal workflow's memo that names the run of the trial which started it."""

_CLIENT = "temporalio.client"


class WorkflowMarker:
    """From `start` until `stop`, whether Temporal's client is imported before or meanwhile."""

    def __init__(self, current_trial: Callable[[], str | None]) -> None:
        self._current_trial = current_trial
        self._replaced: list[tuple[type, Any]] = []

    def start(self) -> None:
        if _CLIENT in sys.modules:
            self._wrap(sys.modules[_CLIENT])
        else:
            sys.meta_path.insert(0, self)

    def stop(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        for client, original in self._replaced:
            client.start_workflow = original  # type: ignore[attr-defined]

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != _CLIENT:
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        if spec:
            execute = spec.loader.exec_module

            def execute_and_wrap(module: Any) -> None:
                execute(module)
                self._wrap(module)

            spec.loader.exec_module = execute_and_wrap
        return spec

    def _wrap(self, module: Any) -> None:
        import functools

        original = module.Client.start_workflow

        @functools.wraps(original)
        def start_workflow(*values: Any, **options: Any) -> Any:
            trial = self._current_trial()
            if trial:
                options["memo"] = {**(options.get("memo") or {}), TRIAL_MEMO: trial}
            return original(*values, **options)

        self._replaced.append((module.Client, original))
        module.Client.start_workflow = start_workflow


def _run_hidden_namesake() -> None:
    """The installation may have a `sitecustomize` of its own."""
    from importlib.machinery import PathFinder

    here = os.path.dirname(__file__)
    spec: Any = PathFinder.find_spec(__name__, [folder for folder in sys.path if os.path.abspath(folder) != here])
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules[__name__] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    WorkflowMarker(lambda: os.environ.get("GOPPI_RUN_ID")).start()
    _run_hidden_namesake()

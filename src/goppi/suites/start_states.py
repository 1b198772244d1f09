"""What a case's `task.state` holds when a trial begins."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from goppi.core.data_changes import DataChange, apply_changes
from goppi.core.errors import ConfigError, Problem, UsageError
from goppi.core.fixtures import Case, Fixture
from goppi.core.masking import Masker, encode
from goppi.core.policy import Policy
from goppi.core.spec import fingerprint
from goppi.evaluators.schemas import read_document
from goppi.system.code import find_file


class StartState(Struct, frozen=True):
    json: bytes
    version: str
    file: Path | None = None


def state_after(start: StartState | None, changes: list[DataChange]) -> dict[str, Any]:
    """A new copy each time."""
    return apply_changes(msgspec.json.decode(start.json) if start else {}, changes)


def masked_changes(changes: list[DataChange], masker: Masker) -> list[DataChange]:
    """A value is masked under its key, which may be what tells that it is a secret."""
    return [
        DataChange(each.kind, tuple(map(masker.text, each.keys)), *masker.data({each.keys[-1]: each.value}).values())
        for each in changes
    ]


def state_file(owner: Case | Fixture, policy: Policy) -> Path | None:
    """Raises `UsageError` if it names one that is not there."""
    return find_file(owner.state, *policy.folders_for(owner.at.file)) if isinstance(owner.state, str) else None


class StartStates:
    """A file is read once, however many cases name it."""

    def __init__(self, policy: Policy, problems: list[Problem]) -> None:
        self._policy, self._problems = policy, problems
        self._read: dict[Path, StartState] = {}

    def of(self, owner: Case | Fixture) -> StartState | None:
        if owner.state is None:
            return None
        try:
            if not (file := state_file(owner, self._policy)):
                return _start(owner.state, None)
            return self._read.get(file) or self._read.setdefault(file, _start(read_document(file), file))
        except ConfigError as error:
            self._problems += error.problems
        except UsageError as error:
            self._problems.append(owner.at.of("state").problem(str(error)))
        return None


def _start(data: Any, file: Path | None) -> StartState:
    if not isinstance(data, dict):
        raise UsageError(f'{file} does not hold a JSON object. Put its data under a key, as in {{"orders": ...}}.')
    json = encode(data)
    return StartState(json, fingerprint(msgspec.Raw(json)), file)

"""Where the answers lie, which an agent in a trial must not read, and the folders that a case may name."""

import contextlib
import itertools
import os.path
from collections.abc import Iterable, Iterator
from pathlib import Path

from goppi.core.errors import Problem, UsageError
from goppi.core.fixtures import Case, Fixture
from goppi.core.policy import Policy
from goppi.suites.start_states import state_file
from goppi.system.code import find_file, named_files
from goppi.system.imports import module_files
from goppi.workspace.fixtures import rows_by_file


def case_folder(case: Case, key: str, policy: Policy, problems: list[Problem]) -> Path | None:
    name = getattr(case, key)
    if not isinstance(name, str):
        return None
    try:
        folder = find_file(name, *policy.folders_for(case.at.file))
        if not folder.is_dir():
            otherwise = "use 'files'" if key == "workdir" else "give a mapping of path to text"
            raise UsageError(f"'{name}' is a file. Name a folder, or {otherwise}.")
        if (policy.folder / "fixtures").resolve().is_relative_to(folder):
            fix = " For this repository, write `workdir: {git: HEAD}`." * (key == "workdir")
            raise UsageError(f"'{name}' holds the fixtures, which an agent must not read. Name another folder.{fix}")
    except UsageError as error:
        problems.append(case.at.of(key).problem(str(error)))
        return None
    return folder


class Rows:
    """One reading of a fixture's dataset. The rows that say where answers lie are read ahead."""

    def __init__(self, fixture: Fixture, policy: Policy) -> None:
        self._found: list[Problem] = []
        self._rest = ((row, len(self._found)) for row in rows_by_file(fixture, policy, self._found))
        self._ahead = list(itertools.islice(self._rest, _rows_that_name_answers(fixture)))

    def naming_answers(self) -> Iterable[Case]:
        cases = (case for (_, case), _ in self._ahead)
        return {(str(each.hidden_files), isinstance(each.state, str) and each.state): each for each in cases}.values()

    def read(self, problems: list[Problem]) -> Iterator[tuple[Path, Case]]:
        """Only what is wrong with the rows that are asked for adds to `problems`."""
        told = 0
        for row, found in itertools.chain(self._ahead, self._rest):
            problems += self._found[told:found]
            told = found
            yield row
        problems += self._found[told:]


def _rows_that_name_answers(fixture: Fixture) -> int | None:
    """None for all: `hidden_files` may name another folder in each, and `state` another file."""
    if not (template := fixture.template):
        return 0
    if any(
        key.value in ("hidden_files", "state") and isinstance(value.value, str) for key, value in template.node.value
    ):
        return None
    return int(template.has_key("call"))


def answer_paths(fixtures: list[Fixture], rows: Iterable[Rows], datasets: Iterable[Path], policy: Policy) -> list[str]:
    """The folders and files outside the workspace, from the project root. One case's are hidden from all others too."""
    cases = [case for fixture in fixtures for case in fixture.cases]
    cases += [case for each in rows for case in each.naming_answers()]
    paths = {*datasets, (policy.folder / "fixtures").resolve()}
    paths.update(filter(None, (case_folder(case, "hidden_files", policy, []) for case in cases)))
    paths.update(scorer_files(policy, cases))
    owners: list[Fixture | Case] = [*fixtures, *cases]
    for owner in owners:
        with contextlib.suppress(UsageError):
            paths.update(filter(None, [state_file(owner, policy)]))
    outside = [path for path in paths if not path.is_relative_to(policy.folder.resolve())]
    return sorted(os.path.relpath(path, policy.root.resolve()) for path in outside)


def scorer_files(policy: Policy, cases: Iterable[Case]) -> set[Path]:
    """Of these cases and of the workspace's evaluators."""
    asking = [each for case in cases for each in case.expectations()]
    asking += [rule for spec in policy.evaluators.values() for rule in spec.rules]
    named = {(reference, each.at.file) for each in asking for reference in each.call}
    named |= {(spec.call, spec.at.file) for spec in policy.evaluators.values() if spec.call}
    files = set()
    for reference, file in named:
        source, folders = reference.rpartition(":")[0], policy.folders_for(file)
        places = named_files(source, *folders) if source.endswith(".py") else module_files(source, folders)
        files.update([each.resolve() for each in places if each.is_file() and each.name != "__init__.py"][:1])
    return files

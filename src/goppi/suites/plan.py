"""What a suite is to do, as plain data."""

import os.path
import re
from datetime import datetime
from typing import Literal

from msgspec import Struct

from goppi.core.spec import fingerprint
from goppi.statistics.sequential import fair_order
from goppi.suites.results import Gate, SandboxUse
from goppi.system.turns import WORKING_AT_ONCE

JOURNAL_VERSION = 1
DEFAULT_TASK_QUEUE = "goppi"
TEMPORAL_CONCURRENCY = 32
"""By default. Each worker has a limit of its own."""
INTERRUPTED = "it was interrupted."
"""Why a suite halted, after Ctrl-C."""

Slot = tuple[int, int]
"""One trial of a plan: the index of its case, and its number from 0."""


class SuiteOptions(Struct, kw_only=True, omit_defaults=True):
    """What the user asked for. The workspace fills in what is None."""

    skill_id: str | None = None
    cases: list[str] = []
    """Ids or globs. None given means all."""
    tags: list[str] = []
    limit: int | None = None
    failed: str | None = None
    """An earlier suite: only the cases with a trial that did not pass there."""
    runtime: str | None = None
    model: str | None = None
    base_url: str | None = None
    cwd: str = "."
    """Where files named in `runtime` and `model` are looked for first."""
    repeat: int | None = None
    concurrency: int | None = None
    timeout: float = 600.0
    workers: int | None = None
    """The most processes among which a Python agent's trials are shared."""
    min_success_rate: float | None = None
    min_case_success_rate: float | None = None
    max_cost: float | None = None
    live_tools: list[str] = []
    retry_errors: int = 0
    early_stop: bool = False
    without_skill: bool = False
    skill_folder: str | None = None
    """Where the skill was given by its path, or is tested with its own evals. It is filled in from `skill_id`."""
    judge: str | None = None
    """A model, in place of the one in harness.yaml."""
    skill_path: str | None = None
    """A folder with another version of the skill under test, from `cwd`. The cases stay the same."""
    variant: str | None = None
    """The name of that version."""
    matrix_id: str | None = None
    column: str | None = None
    """Its name in that matrix."""
    keep_workdirs: bool = False
    no_sandbox: bool = False
    proxy: bool = False
    record: str | None = None
    """A folder, as is `replay`. Either puts a `python:` or `command:` agent behind the proxy."""
    replay: str | None = None
    baseline: str | None = None
    temporal: str | None = None
    """The address of the Temporal server whose workers run the trials."""
    task_queue: str = DEFAULT_TASK_QUEUE

    @property
    def overheard(self) -> Literal["--proxy", "--record", "--replay"] | None:
        return "--replay" if self.replay else "--record" if self.record else "--proxy" if self.proxy else None

    @property
    def chosen(self) -> str | None:
        """Those that leave some of a skill's cases out, as they are typed."""
        given = [f"--case {each}" for each in sorted(self.cases)] + [f"--tag {each}" for each in sorted(self.tags)]
        given += [f"--limit {self.limit}"] * bool(self.limit) + [f"--failed {self.failed}"] * bool(self.failed)
        return " ".join(given) or None

    @property
    def recordings(self) -> str | None:
        folder = self.replay or self.record
        return os.path.realpath(os.path.join(self.cwd, folder)) if folder else None

    @property
    def trials_at_once(self) -> int:
        """Where the number does not adapt to a model server."""
        return self.concurrency or WORKING_AT_ONCE


class PlannedCase(Struct, kw_only=True, omit_defaults=True):
    case_id: str
    skill_id: str | None = None
    repeat: int
    name: str
    """Its part in run ids: safe as a folder's name, and unique in the suite."""
    about: str = ""
    """For a dataset's row, the start of its description, masked."""
    tags: list[str] = []
    task_hash: str = ""
    check_hashes: dict[str, str] = {}
    """By key of `expected`, so that grading again can tell which checks are as they were."""
    should_fire: bool = True
    """Whether the agent ought to load the skill, where it can choose."""
    run_budget: float | None = None
    """The USD to which the hooks hold one of its trials."""
    scores: list[str] = []
    """The scorers and judges that grade it."""


class SuitePlan(Struct, kw_only=True, tag="plan"):
    version: int = JOURNAL_VERSION
    suite_id: str
    started: datetime
    options: SuiteOptions
    cases: list[PlannedCase]
    gates: list[Gate]
    runtime: str
    model: str | None
    simulated: bool
    frozen: dict[str, str]
    watched: list[str]
    """The frozen conditions whose change makes the suite invalid."""
    rescored_from: str | None = None
    sandbox: SandboxUse = SandboxUse()
    installs_skills: bool = False
    """False in a suite that 0.1.0 began, which put the skill's text in a coding agent's prompt."""

    @property
    def matrix_id(self) -> str | None:
        """None for one suite of a matrix that was graded again by itself, which is in no table."""
        return None if self.options.column is None else self.options.matrix_id

    @property
    def trials(self) -> int:
        return sum(case.repeat for case in self.cases)

    @property
    def worst_case_cost(self) -> float | None:
        """USD if every trial spends its whole budget. None when a case has no budget."""
        if any(case.run_budget is None for case in self.cases):
            return None
        return round(sum((case.run_budget or 0) * case.repeat for case in self.cases), 10)

    def order(self) -> list[Slot]:
        """Round by round, so that a suite which is cut short has seen every case about as often."""
        if self.options.early_stop:
            return fair_order([case.repeat for case in self.cases], self.rescored_from or self.suite_id)
        slots = [(index, trial) for index, case in enumerate(self.cases) for trial in range(case.repeat)]
        return sorted(slots, key=lambda slot: slot[1])

    def run_id(self, slot: Slot, attempt: int) -> str:
        """Known beforehand, so that a resume finds the trace of a trial that was cut off."""
        return f"{self.suite_id}-{self.cases[slot[0]].name}-{slot[1]}" + (f".retry{attempt}" if attempt else "")


class TrialOrder(Struct, kw_only=True):
    """All that a process with the same workspace needs in order to run one trial."""

    suite_id: str
    run_id: str
    case: PlannedCase
    trial: int
    max_cost: float | None = None
    """The USD reserved for it, with what it has spent already."""
    resumes: bool = False
    """The run has begun, and was waiting for a person."""


def case_names(cases: list[tuple[str | None, str]]) -> list[str]:
    """For each (skill id, case id), its id if that is plain and not taken, and else a part of it with a hash."""
    names: dict[str, str] = {}
    for skill_id, case_id in cases:
        name = re.sub(r"[^A-Za-z0-9_-]+", "", case_id)[:40]
        if name != case_id or name.lower() in names:  # Some file systems ignore case.
            name = name if re.search("[A-Za-z]", name) else f"case{name.strip('_-')}"
            name = f"{name}.{fingerprint([skill_id, case_id])[:8]}"
        names[name.lower()] = name
    return list(names.values())

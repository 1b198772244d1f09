"""What a suite comes to. These types are the format of `goppi run --json`."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from goppi.runs.results import REPORT_VERSION, Status, TrialResult
from goppi.statistics.correction import CorrectedRate
from goppi.statistics.intervals import Interval
from goppi.statistics.rates import Latency, Tally

GateOutcome = Literal["met", "missed", "incomplete"]
SuiteStatus = Literal["running", "unfinished", "waiting", "passed", "failed", "incomplete"]
EXIT_CODES: dict[GateOutcome, int] = {"met": 0, "missed": 1, "incomplete": 3}


class Figures(Struct, kw_only=True):
    """What is said of a case, of a skill and of a whole suite."""

    planned: int
    counts: dict[Status, int]
    success_rate: float | None
    """None only for a case that an early stop never reached."""
    interval: Interval = (0.0, 1.0)
    pass_at_k: dict[int, float] = {}
    pass_hat_k: dict[int, float] = {}
    total_cost: float | None = None
    latency: Latency | None = None
    hook_blocks: int = 0
    approvals: int = 0
    skipped: int = 0
    """Trials that an early stop never started. They count as `not_run`, and alone leave the denominator."""
    scores: dict[str, float] = {}
    """The mean of each scorer and judge. A trial that failed before it was scored counts as 0."""
    scored: dict[str, int] = {}
    """How many trials each of those means covers."""

    @property
    def counted(self) -> int:
        return self.planned - self.skipped

    @property
    def incomplete(self) -> int:
        return self.counted - self.counts["passed"] - self.counts["failed"]

    @property
    def missing(self) -> int:
        """Trials that have yet to run."""
        return self.counts["not_run"] - self.skipped

    @property
    def ended(self) -> int:
        """Trials that have run and wait for nobody."""
        return self.counted - self.missing - self.counts["pending"]

    @property
    def unended(self) -> int:
        return self.counted - self.ended

    def tally(self, at_best: bool = False) -> Tally:
        """`at_best`, the trials with no result have passed."""
        return Tally(self.counts["passed"] + at_best * self.incomplete, self.counted)


class FiringRate(Struct, kw_only=True):
    fired: int
    trials: int
    """Those in which the agent could choose, and which met no error."""
    rate: float
    interval: Interval
    interval_new_cases: Interval


class Firing(Struct, kw_only=True):
    """How often the agent loaded the skill. A side with no trial is None."""

    should_fire: FiringRate | None
    should_not_fire: FiringRate | None


class CaseReport(Figures, kw_only=True):
    case_id: str
    skill_id: str | None = None
    about: str = ""
    """For a dataset's row, the start of its description or input."""
    tags: list[str] = []
    flaky: bool = False
    should_fire: bool = True
    firing: FiringRate | None = None
    trials: list[TrialResult] = []


class Gate(Struct, kw_only=True, frozen=True):
    min_success_rate: float
    per_case: bool = False
    skills: tuple[str | None, ...] | None = None
    """Whose cases it is about. None means all."""
    source: str = "default"
    """The option or hook that set it."""

    def covers(self, skill_id: str | None) -> bool:
        return self.skills is None or skill_id in self.skills


class GateResult(Gate, kw_only=True, frozen=True):
    outcome: GateOutcome
    failing_cases: list[str] = []


class EarlyStop(Struct, kw_only=True):
    outcome: Literal["met", "missed"]
    after_trials: int
    trials_saved: int
    cost_saved: float | None
    """An estimate, from the trials that ran."""
    seconds_saved: float


class CaseChange(Struct, kw_only=True):
    case_id: str
    skill_id: str | None
    a: tuple[int, int]
    """Trials passed, and trials."""
    b: tuple[int, int]
    difference: float
    beyond_chance: bool


class ScoreChange(Struct, kw_only=True):
    """Over the cases that have this score in both suites."""

    a: float
    b: float
    difference: float
    interval: Interval
    paired_cases: int


class Comparison(Struct, kw_only=True):
    version: int = REPORT_VERSION
    a: str
    b: str
    verdict: Literal["regression", "improvement", "no_clear_change", "incomplete"]
    reason: str
    paired_cases: int
    success_rate_a: float
    """The mean over the paired cases."""
    success_rate_b: float
    difference: float
    """B minus A."""
    interval: Interval
    changed_cases: list[CaseChange]
    only_in_a: list[str]
    only_in_b: list[str]
    cost_a: float | None
    """Of the paired cases, as the rates are."""
    cost_b: float | None
    cost_difference: float | None
    frozen_differences: dict[str, tuple[str | None, str | None]]
    scores: dict[str, ScoreChange] = {}
    cost_per_trial_a: float | None = None
    """Two suites may repeat their cases a different number of times."""
    cost_per_trial_b: float | None = None
    unended: tuple[int, int] = (0, 0)
    """Trials of the paired cases that have yet to run or wait for a person, in A and in B."""

    @property
    def outcome(self) -> GateOutcome:
        return "missed" if self.verdict == "regression" else "incomplete" if self.verdict == "incomplete" else "met"


class SandboxUse(Struct, kw_only=True, frozen=True):
    """Which of "commands", "setup" and "checks" the suite has. "agent" is a program of the user's."""

    confined: tuple[str, ...] = ()
    not_confined: tuple[str, ...] = ()
    is_off: bool = False
    left_open: tuple[str, ...] = ()
    """What confined code still reaches on this system: "sockets" or "some_sockets", "shared_memory", "file_modes"."""


class SuiteReport(Figures, kw_only=True):
    version: int = REPORT_VERSION
    suite_id: str
    started: datetime | None = None
    seconds: float = 0.0
    """Wall time, over every process that worked on it."""
    runtime: str = ""
    model: str | None = None
    simulated: bool = False
    replayed_from: str | None = None
    """The folder of recordings that stood in for the models."""
    without_skill: bool = False
    variant: str | None = None
    matrix_id: str | None = None
    firing: Firing | None = None
    sandbox: SandboxUse = SandboxUse()
    rescored_from: str | None = None
    chosen: str | None = None
    """The options that chose some of the cases, such as `--tag smoke`."""
    is_running: bool = False
    outcome: GateOutcome = "incomplete"
    gates: list[GateResult] = []
    valid: bool = True
    invalid_because: list[str] = []
    unfired_hooks: list[str] = []
    """Those on tool and model calls, when the agent reported no such call in any trial."""
    measured: bool = True
    """False when no trial gave an answer, so that the rates say nothing about the answers' quality."""
    halted: str | None = None
    """Why trials were left for `goppi resume`."""
    interval_new_cases: Interval = (0.0, 1.0)
    case_count: int = 0
    flaky_cases: int = 0
    flaky_rate: float | None = 0.0
    """None if an early stop came before any case was repeated."""
    disagreement_rate: float | None = None
    known_cost: float = 0.0
    worst_case_cost: float | None = None
    max_cost: float | None = None
    tokens: int = 0
    judge_errors: int = 0
    interventions: dict[str, dict[str, int]] = {}
    stopped_early: bool = False
    early_stop: EarlyStop | None = None
    corrected: list[CorrectedRate] = []
    """The success rate allowing for each calibrated judge's errors, or why it cannot be given."""
    baseline: Comparison | None = None
    frozen: dict[str, str] = {}
    skills: dict[str, Figures] = {}
    tags: dict[str, Figures] = {}
    """For each tag that several cases have, but not all."""
    cases: list[CaseReport] = []

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.outcome]

    @property
    def is_finished(self) -> bool:
        """Until then its rates count each outstanding trial as not passed, so they are only a lower bound."""
        return not self.is_running and self.ended == self.counted

    @property
    def status(self) -> SuiteStatus:
        """What every list, page and report calls it."""
        if not self.is_finished:
            return "running" if self.is_running else "unfinished" if self.missing else "waiting"
        return "passed" if self.outcome == "met" else "failed" if self.outcome == "missed" else "incomplete"

"""What a run comes to. `Evaluation` is the format of eval.json."""

from collections.abc import Iterable
from typing import Literal, get_args

import msgspec
from msgspec import Struct

from goppi.core.data_changes import DataChange
from goppi.core.masking import encode
from goppi.core.storage import Store
from goppi.core.verdicts import Verdict

REPORT_VERSION = 1

Status = Literal["passed", "failed", "unverified", "pending", "error", "not_run"]
STATUSES: tuple[Status, ...] = get_args(Status)
RunStatus = Status | Literal["completed"]
"""A run outside a suite has no `expected` to pass. It is `completed` when no hook objects."""


class TrialResult(Struct, kw_only=True):
    """One attempt at one trial. Its text is masked."""

    run_id: str | None
    """None for a trial that never started."""
    case_id: str
    trial: int
    status: RunStatus
    reason: str = ""
    code: str | None = None
    """The kind of reason: the check that failed, a decision's code, `crash`, `timeout` and so on."""
    cost: float | None = None
    known_cost: float = 0.0
    """The part of the cost that could be priced."""
    unpriced: str | None = None
    """A model whose cost could not be worked out."""
    seconds: float = 0.0
    tokens: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    hook_blocks: int = 0
    approvals: int = 0
    judge_errors: int = 0
    """Checks that a judge could not make."""
    interventions: dict[str, dict[str, int]] = {}
    """How often each hook made each decision other than `allow`."""
    models: list[str] = []
    skill_fired: bool | None = None
    """Whether the agent loaded the skill. None where it had no such choice."""
    ticket: str | None = None
    """What a pending trial waits for."""
    workdir: str | None = None
    """Where its work directory is, if it was kept."""
    scores: dict[str, float] = {}
    """From 0 to 1, by the scorer or judge that gave each. Over several turns, the mean."""


class Answer(Struct, kw_only=True, omit_defaults=True):
    """One turn's answer, with enough beside it to grade it again."""

    response: str
    checks: list[Verdict] = []
    records: tuple[int, int | None] = (0, None)
    """The part of the trace that belongs to this turn."""
    files: dict[str, str | None] = {}
    """The text of each file that the agent had changed by then. None for one that it deleted."""
    files_not_kept: list[str] = []
    """Changed files that are not text, or too large."""
    masked: bool = False
    """A secret was masked in the response or the files, so they are not quite what was graded."""
    state_changes: list[DataChange] = []
    """All that had been done to `task.state` by then."""
    asked: str | None = None
    """With a simulated user, the message that this answers."""
    ending: Literal["user", "limit"] | None = None
    """What ended such a conversation after this answer."""


class Evaluation(TrialResult, kw_only=True):
    """eval.json."""

    version: int = REPORT_VERSION
    suite_id: str | None = None
    skill_id: str | None = None
    answers: list[Answer] = []
    is_replay: bool = False

    @property
    def checks_made(self) -> list[Verdict]:
        return [check for answer in self.answers for check in answer.checks]

    def note_scores(self) -> None:
        given: dict[str, list[float]] = {}
        for check in self.checks_made:
            if check.score is not None:
                given.setdefault(check.evaluator, []).append(check.score)
        self.scores = {name: sum(scores) / len(scores) for name, scores in given.items()}

    def as_result(self) -> TrialResult:
        return TrialResult(**{name: getattr(self, name) for name in TrialResult.__struct_fields__})


def read_evaluation(store: Store, run_id: str, rescored_as: str | None = None) -> Evaluation | None:
    """None for a run that goppi did not drive, or has not finished. `rescored_as` is a suite that graded it again."""
    try:
        return msgspec.json.decode(store.read_file(run_id, _file_name(rescored_as)) or b"", type=Evaluation)
    except msgspec.DecodeError:
        return None


def evaluations_of(store: Store, results: Iterable[TrialResult], rescored_as: str | None) -> list[Evaluation]:
    """Of each trial that has one."""
    return list(filter(None, (read_evaluation(store, each.run_id, rescored_as) for each in results if each.run_id)))


def write_evaluation(store: Store, run_id: str, evaluation: Evaluation, rescored_as: str | None = None) -> None:
    store.write_file(run_id, _file_name(rescored_as), msgspec.json.format(encode(evaluation)) + b"\n")


def _file_name(rescored_as: str | None) -> str:
    """Grading a run again leaves its eval.json as it is."""
    return f"eval.{rescored_as}.json" if rescored_as else "eval.json"

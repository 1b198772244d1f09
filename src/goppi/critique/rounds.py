"""Review and fix, round after round. These types are the format of `goppi critique --json`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from goppi.core.errors import GoppiError, UsageError
from goppi.core.masking import Masker
from goppi.critique.subject import ReviewedWork, Snapshot
from goppi.evaluators.adversary import SEVERITIES, ReviewFinding, Severity, gravest_first, review_question
from goppi.evaluators.judges import JudgeQuestion, Opinion

_BATCH_CHARACTERS = 120_000

Reviewer = Callable[[JudgeQuestion[list[ReviewFinding]]], Sequence[Opinion[list[ReviewFinding]]]]
Ending = Literal["clean", "findings", "round_limit", "cost_limit", "no_change", "review_failed", "fix_failed"]


class Fix(Struct, kw_only=True):
    run_id: str
    cost: float | None
    unpriced: bool = False
    error: str | None = None


class Round(Struct, kw_only=True):
    round: int
    status: Literal["CLEAN", "FINDINGS", "ERROR"]
    """CLEAN: everything was reviewed, and nothing is CRITICAL or HIGH."""
    counts: dict[Severity, int]
    findings: list[ReviewFinding]
    files: list[str]
    skipped: list[str]
    error: str | None = None
    cost: float | None = None
    fix: Fix | None = None


class Critique(Struct, kw_only=True):
    version: int = 1
    clean: bool = False
    ended: Ending = "findings"
    total_cost: float | None = None
    rounds: list[Round] = []

    @property
    def exit_code(self) -> int:
        return 0 if self.clean else 1 if any(each.is_serious for each in self.rounds[-1].findings) else 3


class Critic:
    def __init__(
        self,
        subject: ReviewedWork,
        reviewer: Reviewer,
        fixer: Callable[[Sequence[ReviewFinding]], Fix] | None = None,
        *,
        focus: Sequence[str] = (),
        max_rounds: int = 5,
        max_cost: float | None = None,
    ) -> None:
        self._subject, self._reviewer, self._fixer = subject, reviewer, fixer
        self._max_rounds, self._max_cost = max_rounds, max_cost
        self._masker = Masker()
        self._focus = list(map(self._masker.text, focus))
        self._costs: list[float | None] = []

    def run(self, on_round: Callable[[Round], None] = lambda _: None) -> Critique:
        """It always ends on a review, or on a fix that failed or changed nothing: no fix is taken on trust."""
        snapshot = self._subject.read()
        if not snapshot.texts:
            raise UsageError("There is no text to review. Name files, or an earlier commit with --since.")
        critique = Critique()
        while True:
            current = self._review(len(critique.rounds) + 1, snapshot)
            critique.rounds.append(current)
            on_round(current)
            ending = self._ending_after(current)
            if ending is None:
                ending, snapshot = self._fix(current, snapshot)
            if ending:
                critique.ended, critique.clean = ending, ending == "clean"
                critique.total_cost = _total(self._costs)
                return critique

    def _ending_after(self, current: Round) -> Ending | None:
        if current.status != "FINDINGS":
            return "clean" if current.status == "CLEAN" else "cost_limit" if self._is_spent() else "review_failed"
        if self._fixer is None:
            return "findings"
        return "round_limit" if current.round >= self._max_rounds else "cost_limit" if self._is_spent() else None

    def _fix(self, current: Round, before: Snapshot) -> tuple[Ending | None, Snapshot]:
        assert self._fixer
        fix = current.fix = self._fixer([finding for finding in current.findings if finding.is_serious])
        if fix.cost is not None or fix.unpriced:
            self._costs.append(fix.cost)
        try:
            after = self._subject.read()
        except GoppiError as error:  # The rounds so far are paid for, so they are still reported.
            after, fix.error = before, fix.error or f"What the fixer left cannot be reviewed. {error}"
        if fix.error:
            return "fix_failed", after
        # Asking again about the same text until the reviewer misses the fault would prove nothing.
        return "no_change" if after == before else "cost_limit" if self._is_spent() else None, after

    def _is_spent(self) -> bool:
        """A limit cannot be kept without prices, so an unknown cost has reached it."""
        if self._max_cost is None or not self._costs:
            return False
        total = _total(self._costs)
        return total is None or total >= self._max_cost

    def _review(self, number: int, snapshot: Snapshot) -> Round:
        found: list[ReviewFinding] = []
        error = None if snapshot.texts else "Nothing is left to review."
        first_cost = len(self._costs)
        for batch in _batches(map(self._masker.text, snapshot.texts.values())):
            try:
                if self._is_spent():
                    raise GoppiError("The cost limit was reached before every file had been reviewed.")
                opinions = self._reviewer(review_question({"work": batch}, self._focus))
            except GoppiError as failure:
                opinions = [Opinion(model="", error=str(failure))]
            self._costs += [opinion.cost for opinion in opinions if opinion.usage is not None]
            found += [finding for opinion in opinions for finding in opinion.reading or ()]
            if error := next((self._masker.text(opinion.error) for opinion in opinions if opinion.error), None):
                break
        findings = gravest_first(found)
        return Round(
            round=number,
            status="ERROR" if error else "FINDINGS" if any(each.is_serious for each in findings) else "CLEAN",
            counts={severity: sum(each.severity == severity for each in findings) for severity in SEVERITIES},
            findings=findings,
            files=list(snapshot.texts),
            skipped=snapshot.skipped,
            error=error,
            cost=_total(self._costs[first_cost:]),
        )


def _total(costs: Sequence[float | None]) -> float | None:
    return None if not costs or None in costs else round(sum(cost or 0 for cost in costs), 10)


def _batches(texts: Iterable[str]) -> Iterator[str]:
    """Whole files, as many to a request as fit."""
    batch = ""
    for text in texts:
        if batch and len(batch) + len(text) > _BATCH_CHARACTERS:
            yield batch
            batch = ""
        batch += f"\n\n{text}" if batch else text
    if batch:
        yield batch

"""Whether a suite is good enough, after all its trials or as soon as that is certain."""

from collections.abc import Container, Iterable, Sequence

from msgspec import structs

from goppi.statistics.sequential import SequentialTest, Settled
from goppi.suites.journal import SuiteJournal
from goppi.suites.plan import Slot
from goppi.suites.results import CaseReport, Gate, GateOutcome, GateResult

_PASSED: dict[str, bool] = {"passed": True, "failed": False}
_SHARE_AHEAD = 0.1


def judge_gate(gate: Gate, cases: Sequence[CaseReport]) -> GateResult:
    covered = [case for case in cases if gate.covers(case.skill_id) and case.counted]
    if not gate.per_case:
        return GateResult(**structs.asdict(gate), outcome=_outcome(gate, covered))
    outcomes = [(case.case_id, _outcome(gate, [case])) for case in covered]
    return GateResult(
        **structs.asdict(gate),
        outcome=overall(outcome for _, outcome in outcomes),
        failing_cases=[case_id for case_id, outcome in outcomes if outcome == "missed"],
    )


def overall(outcomes: Iterable[GateOutcome]) -> GateOutcome:
    seen = set(outcomes)
    return "missed" if "missed" in seen else "incomplete" if "incomplete" in seen else "met"


def _outcome(gate: Gate, cases: Sequence[CaseReport]) -> GateOutcome:
    needed = gate.min_success_rate * sum(case.counted for case in cases) - 1e-9
    passed = sum(case.counts["passed"] for case in cases)
    if passed >= needed:
        return "met"
    return "missed" if passed + sum(case.incomplete for case in cases) < needed else "incomplete"


class EarlyStopper:
    """Feeds a journal's results to a test of each gate, in the planned order whatever order they came in."""

    def __init__(self, journal: SuiteJournal) -> None:
        self._journal = journal
        self._order = journal.plan.order() if journal.plan.options.early_stop else []
        self._places = {slot: place for place, slot in enumerate(self._order)}
        gates = journal.plan.gates
        pooled = [gate for gate in gates if not gate.per_case]
        self._tests = {gate: SequentialTest(gate.min_success_rate, among=len(pooled)) for gate in pooled}
        # A few repeats cannot certify one case, so with a per-case gate only a miss ends the suite early.
        self._can_be_met = 0 < len(pooled) == len(gates)
        self.seen = 0
        self._settled: Settled | None = None

    def settled(self, unfinished: Container[Slot] = ()) -> Settled | None:
        """`unfinished` are the trials whose result in the journal is about to be replaced."""
        while self._settled is None and self.seen < len(self._order):
            slot = self._order[self.seen]
            result = self._journal.result(slot)
            if result is None or result.status == "not_run" or slot in unfinished:
                break
            self.seen += 1
            for gate, test in self._tests.items():
                if gate.covers(self._journal.plan.cases[slot[0]].skill_id):
                    test.add(_PASSED.get(result.status))
            outcomes = {test.settled for test in self._tests.values()}
            if "missed" in outcomes:
                self._settled = "missed"
            elif outcomes == {"met"} and self._can_be_met:
                self._settled = "met"
        return self._settled

    @property
    def most_at_once(self) -> int:
        """Trials that are running at a stop are paid for in vain, so they are few beside those that were counted."""
        return max(self._journal.plan.options.trials_at_once, int(self.seen * _SHARE_AHEAD))

    def is_too_far_ahead(self, slot: Slot) -> bool:
        """While one trial is slow, those after it cannot be counted, and the gate may be settled already."""
        return bool(self._order) and self._places[slot] - self.seen >= 2 * self.most_at_once

    def outcome_of(self, gate: Gate) -> GateOutcome:
        return (self._tests[gate].settled if gate in self._tests else None) or "incomplete"

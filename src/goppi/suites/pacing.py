"""How many trials are under way when that number adapts to a model server."""

import contextlib
from collections.abc import Callable

from goppi.runs.results import TrialResult
from goppi.suites.gates import EarlyStopper
from goppi.suites.journal import SuiteJournal
from goppi.suites.plan import Slot
from goppi.system.turns import WORKING_AT_ONCE, SharedMachine, TrialTurns


class Pacing:
    def __init__(self, journal: SuiteJournal, stopper: EarlyStopper, on_room: Callable[[], None]) -> None:
        self._plan, self._stopper, self._machine = journal.plan, stopper, SharedMachine(on_room)
        self._turns: dict[str | None, TrialTurns] = {}
        self._priced_cases = {index for index, case in enumerate(self._plan.cases) if case.run_budget is not None}

    @property
    def room(self) -> int:
        if self._plan.options.early_stop:
            return min(self._machine.room, self._stopper.most_at_once)
        return self._machine.room

    def admits(self, slot: Slot, running: int) -> bool:
        """Under a cost cap, many trials of an unknown cost could each overshoot it by one dear call."""
        is_risky = self._plan.options.max_cost is not None and slot[0] not in self._priced_cases
        return running < (WORKING_AT_ONCE if is_risky else self.room)

    def trial(self, run_id: str) -> contextlib.AbstractContextManager[None]:
        turns = self._turns[run_id] = TrialTurns(self._machine)
        return turns.taken()

    def ended(self, slot: Slot, result: TrialResult) -> None:
        """A trial that was given up may never return, and must not keep its place."""
        self._turns.pop(result.run_id).end()
        if result.status in ("passed", "failed", "unverified"):
            self._priced_cases.add(slot[0])

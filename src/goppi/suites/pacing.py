"""How many trials are under way when that number adapts to a model server."""

import contextlib
from collections.abc import Callable

from goppi.runs.results import TrialResult
from goppi.suites.journal import SuiteJournal
from goppi.suites.plan import Slot
from goppi.system.turns import WORKING_AT_ONCE, SharedMachine, TrialTurns

_EARLY_STOP_SHARE = 0.1
"""Trials that are running at an early stop are paid for in vain, so they are few beside those that have ended."""


class Pacing:
    def __init__(self, journal: SuiteJournal, on_room: Callable[[], None]) -> None:
        self._plan, self._machine = journal.plan, SharedMachine(on_room)
        self._turns: dict[str | None, TrialTurns] = {}
        self._ended = 0
        self._priced_cases = {index for index, case in enumerate(self._plan.cases) if case.run_budget is not None}

    @property
    def room(self) -> int:
        if self._plan.options.early_stop:
            return min(self._machine.room, max(WORKING_AT_ONCE, int(self._ended * _EARLY_STOP_SHARE)))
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
        self._ended += 1
        if result.status in ("passed", "failed", "unverified"):
            self._priced_cases.add(slot[0])

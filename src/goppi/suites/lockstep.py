"""Keeps a matrix's suites abreast and under one cost cap, so that a stop leaves them with the same trials."""

import math
import threading
from collections import deque
from collections.abc import Iterable

from goppi.runs.results import TrialResult
from goppi.suites.plan import TrialOrder
from goppi.suites.scheduler import SuiteBudget, cap_reached


class Lockstep:
    def __init__(self, at_once: int, max_cost: float | None, paid_for: Iterable[TrialResult]) -> None:
        self.halted: str | None = None
        self._at_once = at_once
        self._budget = None if max_cost is None else SuiteBudget(max_cost, paid_for)
        self._lead = 0 if self._budget else at_once
        """How far a suite may be ahead of the last one and still begin a trial."""
        self._left: dict[Lane, float] = {}
        self._running: dict[str | None, Lane] = {}
        self._changed = threading.Condition()

    def lane(self, planned: int) -> "Lane":
        """No trial begins until each lane has joined or left."""
        self._left[lane := Lane(self, planned)] = math.inf
        return lane

    def halt(self, reason: str) -> None:
        with self._changed:
            self.halted = self.halted or reason
            self._changed.notify_all()

    def set_left(self, lane: "Lane", trials: float) -> None:
        with self._changed:
            self._left[lane] = trials
            self._changed.notify_all()

    def admit(self, lane: "Lane", order: TrialOrder) -> bool:
        with self._changed:
            lane.queue.append(order.run_id)
            while not (self.halted or lane.has_left):
                if lane.queue[0] == order.run_id and self._is_due(lane) and self._pays_for(order):
                    self._running[lane.queue.popleft()] = lane
                    self.set_left(lane, self._left[lane] - 1)
                    return True
                if not self.halted:
                    self._changed.wait()
            return False

    def _is_due(self, lane: "Lane") -> bool:
        has_room = lane.adapts or sum(not each.adapts for each in self._running.values()) < self._at_once
        # By shares, since a run without the skill leaves out the cases that only ask whether it fires.
        most_left = max(left / each.planned for each, left in self._left.items() if not each.has_left)
        return has_room and (max(self._left[lane], 0) + self._lead) / lane.planned >= most_left

    def _pays_for(self, order: TrialOrder) -> bool:
        if not self._budget:
            return True
        free_workers = max(self._at_once - len(self._running), 1)
        amount = self._budget.reserve(order.run_id, order.case.run_budget, free_workers)
        if amount is not None:
            order.max_cost = amount + self._budget.paid(order.run_id)
        elif not self._running:
            self.halt(cap_reached(self._budget.limit))
        return amount is not None

    def settle(self, lane: "Lane", result: TrialResult, runs_again: bool) -> None:
        with self._changed:
            self._running.pop(result.run_id, None)
            if self._budget:
                self._budget.settle(result)
            self.set_left(lane, self._left[lane] + runs_again)


class Lane:
    """One suite's place in a `Lockstep`. It is its scheduler's `TrialGate`."""

    def __init__(self, lockstep: Lockstep, planned: int) -> None:
        self._lockstep, self.planned = lockstep, planned
        self.queue: deque[str] = deque()
        self.adapts = self.has_left = False

    @property
    def halted(self) -> str | None:
        return self._lockstep.halted

    def join(self, trials: int, adapts: bool) -> None:
        self.adapts = adapts
        self._lockstep.set_left(self, trials)

    def admit(self, order: TrialOrder) -> bool:
        return self._lockstep.admit(self, order)

    def settle(self, result: TrialResult, runs_again: bool) -> None:
        self._lockstep.settle(self, result, runs_again)

    def leave(self) -> None:
        self.has_left = True
        self._lockstep.set_left(self, 0)

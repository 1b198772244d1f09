"""Shares `--max-cost` out among the trials, so that those running at once cannot spend the same dollar."""

from collections.abc import Iterable

from goppi.runs.results import TrialResult

_CRUMB = 1e-9


class SuiteBudget:
    def __init__(self, limit: float, earlier: Iterable[TrialResult]) -> None:
        self.limit = limit
        self._reserved: dict[str, float] = {}
        self._paid: dict[str | None, float] = {}
        self.spent = 0.0
        self._dearest: float | None = None
        self._cheapest: float | None = None
        for result in earlier:
            self.settle(result)

    def reserve(self, run_id: str, run_budget: float | None, free_workers: int) -> float | None:
        """The USD that this trial may go on to spend. None if it has to wait, or with none running, cannot start."""
        free = self.limit - self.spent - sum(self._reserved.values())
        if run_budget is not None:
            needed = run_budget
        elif self._dearest is not None:
            needed = max(2 * self._dearest, _CRUMB)
        else:
            needed = self.limit  # Nothing says what a trial costs, so the first runs alone.
        if free >= needed - _CRUMB and free > 0:
            amount = max(needed, free / free_workers)
        elif not self._reserved and free >= max((self._cheapest or 0) - _CRUMB, _CRUMB):
            amount = free
        else:
            return None
        self._reserved[run_id] = amount
        return amount

    def settle(self, result: TrialResult) -> None:
        self._reserved.pop(result.run_id or "", None)
        self.spent += result.known_cost - self._paid.get(result.run_id, 0)
        self._paid[result.run_id] = cost = result.known_cost
        if cost or result.status not in ("error", "not_run", "pending"):
            self._dearest = max(self._dearest or 0, cost)
        if result.status not in ("error", "not_run", "pending"):
            self._cheapest = cost if self._cheapest is None else min(self._cheapest, cost)

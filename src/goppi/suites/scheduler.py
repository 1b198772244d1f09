"""Runs a suite's outstanding trials, several at once, and journals each result."""

import contextlib
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, runtime_checkable

from goppi.runs.results import TrialResult
from goppi.suites.gates import EarlyStopper
from goppi.suites.journal import Attempt, Halted, SuiteJournal
from goppi.suites.pacing import Pacing
from goppi.suites.plan import INTERRUPTED, Slot, TrialOrder

_TICK_SECONDS = 0.05
_CRUMB = 1e-9
_LARGEST_BATCH = 32
_QUICK_SECONDS = 0.01
"""For trials as quick as this, a message for each is much of their cost."""


class Executor(Protocol):
    """Where trials run: in this process, or on a worker elsewhere."""

    def run(self, order: TrialOrder) -> TrialResult | None:
        """Blocks until the trial ends; called from many threads. None for a trial that was given up meanwhile."""
        ...

    def give_up_overdue(self) -> list[TrialResult]:
        """Ends the trials that are past their time and whose `run` has not returned."""
        ...

    def interrupt(self) -> None:
        """Drops the running trials with no result, so that a resume runs them again."""
        ...


Settle = Callable[[Sequence[TrialResult], Sequence[TrialOrder]], None]
"""Takes the results of some trials, and the orders of others that were not begun."""


@runtime_checkable
class BatchExecutor(Protocol):
    def run_batch(self, orders: Sequence[TrialOrder], settle: Settle) -> None:
        """Runs first attempts one after another, for as long as they are quick. Each comes back through `settle`."""
        ...


class TrialGate(Protocol):
    """A suite's share in something larger, which says when each trial may begin."""

    @property
    def halted(self) -> str | None: ...

    def join(self, trials: int, adapts: bool) -> None: ...

    def admit(self, order: TrialOrder) -> bool:
        """Waits for the trial's turn, and sets what it may spend. False if that turn will not come."""
        ...

    def settle(self, result: TrialResult, runs_again: bool) -> None: ...

    def leave(self) -> None: ...


class Scheduler:
    def __init__(
        self,
        journal: SuiteJournal,
        executor: Executor,
        slots: Iterable[Slot],
        on_result: Callable[[TrialResult], None],
        *,
        adapts: bool = False,
        gate: TrialGate | None = None,
    ) -> None:
        """If it `adapts`, a trial whose request a model server has makes room for another."""
        self._stopper = EarlyStopper(journal)
        self._pacing = Pacing(journal, self._stopper, self._fill_room) if adapts else None
        self._journal = journal
        self._options = journal.plan.options
        self._executor = executor
        # A cost cap and an early stop need each result before the next order.
        is_free = self._options.max_cost is None and not self._options.early_stop and not gate
        self._batches = executor if is_free and isinstance(executor, BatchExecutor) else None
        self._on_result, self._gate = on_result, gate
        self._waiting = deque(slots)
        self._unfinished = set(self._waiting)
        self._running: dict[str | None, Slot] = {}
        self._retries = Counter(slot for slot in self._waiting if _status(journal.result(slot)) == "error")
        self._budget = (
            None if self._options.max_cost is None else SuiteBudget(self._options.max_cost, journal.paid_for())
        )
        self._began = time.monotonic() - journal.elapsed
        self._changed = threading.Condition(threading.Lock())
        self._done = threading.Event()
        self._fault: BaseException | None = None

    def run(self) -> None:
        """Supervises. The workers are daemons, so an agent that never returns holds up neither suite nor exit."""
        try:
            if self._gate:
                self._gate.join(len(self._waiting), bool(self._pacing))
            for _ in range(max(min(self._options.trials_at_once, len(self._waiting)), 1)):
                self._add_worker()
            while not self._done.wait(_TICK_SECONDS):
                if self._gate and self._gate.halted and self._unfinished:
                    with self._changed:
                        self._halt(self._gate.halted)
                    break
                for result in self._executor.give_up_overdue():
                    self._settle([result])
                    self._add_worker()
        except KeyboardInterrupt:
            with self._changed:
                self._halt(INTERRUPTED)
        finally:
            with self._changed:
                self._done.set()
                self._changed.notify_all()
            if self._gate:
                self._gate.leave()
            if self._running:
                self._executor.interrupt()
        if self._fault:
            raise self._fault

    def _add_worker(self) -> None:
        threading.Thread(target=self._work, name="goppi-trial", daemon=True).start()

    def _fill_room(self) -> None:
        if self._pacing and self._waiting and len(self._running) < self._pacing.room:
            self._add_worker()

    def _work(self) -> None:
        try:
            size = 1
            while order := self._take():
                if self._gate and not self._gate.admit(order):
                    return
                began, batch = time.monotonic(), [order, *self._take_after(order, size - 1)]
                if self._batches and len(batch) > 1:
                    self._batches.run_batch(batch, self._settle)
                else:
                    with self._pacing.trial(order.run_id) if self._pacing else contextlib.nullcontext():
                        result = self._executor.run(order)
                    if result is None:
                        return  # The trial was given up, and another worker has taken this one's place.
                    self._settle([result])
                is_quick = self._batches and time.monotonic() - began < _QUICK_SECONDS * len(batch)
                size = min(2 * len(batch), _LARGEST_BATCH) if is_quick else 1
        except BaseException as fault:  # Ours, such as a full disk. An agent's own faults are results.
            self._fault = self._fault or fault
            self._done.set()

    def _take(self) -> TrialOrder | None:
        with self._changed:
            while not self._done.is_set():
                if self._waiting and not self._journal.halted and not self._stopper.settled(self._unfinished):
                    if self._pacing and not self._pacing.admits(self._waiting[0], len(self._running)):
                        return None
                    is_held_back = self._running and self._stopper.is_too_far_ahead(self._waiting[0])
                    if not is_held_back and (order := self._order_for(self._waiting[0])):
                        self._running[order.run_id] = self._waiting.popleft()
                        self._fill_room()
                        return order
                    if not self._running:
                        self._halt(cap_reached(self._options.max_cost or 0))
                if self._running and self._pacing:
                    return None  # The worker of a running trial goes on, and brings others.
                if self._running:
                    self._changed.wait()
                else:
                    self._done.set()
            return None

    def _take_after(self, first: TrialOrder, most: int) -> list[TrialOrder]:
        """The rest of a batch. It leaves the other workers their share."""
        orders: list[TrialOrder] = []
        if not most:
            return orders
        with self._changed:
            for _ in range(min(most, len(self._waiting) // self._options.trials_at_once)):
                are_new = self._journal.attempts.keys().isdisjoint((self._running[first.run_id], self._waiting[0]))
                if not (are_new and (order := self._order_for(self._waiting[0]))):
                    break
                self._running[order.run_id] = self._waiting.popleft()
                orders.append(order)
        return orders

    def _order_for(self, slot: Slot) -> TrialOrder | None:
        plan, attempts = self._journal.plan, self._journal.attempts.get(slot, [])
        resumes = bool(attempts) and attempts[-1].status == "pending"
        order = TrialOrder(
            suite_id=plan.suite_id,
            run_id=plan.run_id(slot, len(attempts) - resumes),
            case=plan.cases[slot[0]],
            trial=slot[1],
            resumes=resumes,
        )
        if self._budget:
            at_once = 2 * self._pacing.room if self._pacing else self._options.trials_at_once  # Leaves some to grow on.
            free_workers = max(min(at_once - len(self._running), len(self._waiting)), 1)
            order.max_cost = self._budget.reserve(order.run_id, order.case.run_budget, free_workers)
            if order.max_cost is None:
                return None
            order.max_cost += attempts[-1].known_cost if resumes else 0
        return order

    def _settle(self, results: Sequence[TrialResult], not_begun: Sequence[TrialOrder] = ()) -> None:
        with self._changed:
            if self._done.is_set():
                return
            self._waiting.extendleft(self._running.pop(order.run_id) for order in reversed(not_begun))
            ended = [(self._running.pop(result.run_id), result) for result in results]
            if ended:
                elapsed = round(time.monotonic() - self._began, 3)
                self._journal.add(*(Attempt(slot[0], result, elapsed) for slot, result in ended))
            for slot, result in ended:
                if self._pacing:
                    self._pacing.ended(slot, result)
                if self._budget:
                    self._budget.settle(result)
                runs_again = self._runs_again(slot, result)
                if self._gate:
                    self._gate.settle(result, runs_again)
                if runs_again:
                    self._waiting.appendleft(slot)
                else:
                    self._unfinished.discard(slot)
                    self._on_result(result)
            self._changed.notify_all()

    def _runs_again(self, slot: Slot, result: TrialResult) -> bool:
        if result.code == "usage_limit":
            self._halt(f"the provider's usage limit is reached ({result.reason}). Resume when it has been reset.")
        elif self._budget and result.unpriced:
            self._halt(
                f"--max-cost cannot hold, because the cost of {result.unpriced} is unknown. "
                "Give its price under 'prices' in harness.yaml, or report its usage, and start a new suite."
            )
        elif result.status == "error" and self._retries[slot] < self._options.retry_errors:
            self._retries[slot] += 1
            return True
        # Others may have left more of the budget for it, and another worker may be there.
        return result.status == "not_run"

    def _halt(self, reason: str) -> None:
        if not self._journal.halted:
            self._journal.add(Halted(reason))


def cap_reached(max_cost: float) -> str:
    return f"--max-cost ${max_cost:g} is reached. Resume with a higher one."


def _status(result: TrialResult | None) -> str | None:
    return result.status if result else None


class SuiteBudget:
    """Shares `--max-cost` out among the trials, so that those running at once cannot spend the same dollar."""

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

    def paid(self, run_id: str) -> float:
        return self._paid.get(run_id, 0)

    def settle(self, result: TrialResult) -> None:
        self._reserved.pop(result.run_id or "", None)
        self.spent += result.known_cost - self._paid.get(result.run_id, 0)
        self._paid[result.run_id] = cost = result.known_cost
        if cost or result.status not in ("error", "not_run", "pending"):
            self._dearest = max(self._dearest or 0, cost)
        if result.status not in ("error", "not_run", "pending"):
            self._cheapest = cost if self._cheapest is None else min(self._cheapest, cost)

"""Reads many stored runs on several cores."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

from goppi.core.storage import Store
from goppi.store.local import LocalStore

Item = TypeVar("Item")
Result = TypeVar("Result")

_BATCH = 2000
_FEWEST = 500
_MOST_CORES = 8

_in_this_worker: list[Callable[[Any], Any]] = []


def map_runs(store: Store, work: Callable[[Item], Result], runs: Iterable[Item]) -> Iterator[Result]:
    """Like `map`. `work` may run in a forked process, so all that it has to tell must be in its result."""
    runs, cores = iter(runs), min(os.cpu_count() or 1, _MOST_CORES)
    batch = list(islice(runs, _BATCH))
    # A fork is unsafe beside other threads, and would share a database's connections.
    if len(batch) < _FEWEST or cores == 1 or threading.active_count() > 1 or not isinstance(store, LocalStore):
        yield from map(work, chain(batch, runs))
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(cores, get_context("fork"), _start_worker, (work,)) as pool:
        while batch:
            yield from pool.map(_work_on, batch, chunksize=100)
            batch = list(islice(runs, _BATCH))


def _start_worker(work: Callable[[Any], Any]) -> None:
    from multiprocessing import parent_process

    def end_with_parent() -> None:
        """Else a killed command would leave its workers behind, and they would keep its locks."""
        if parent := parent_process():
            parent.join()
            os._exit(1)

    _in_this_worker.append(work)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _work_on(run: object) -> Any:
    return _in_this_worker[0](run)

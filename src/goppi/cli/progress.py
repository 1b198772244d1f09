"""A suite's opening lines and its progress bar."""

import contextlib
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from goppi.api.harness import Harness
from goppi.api.suite_work import SuiteWatcher
from goppi.cli.common import open_harness, print_problems, say
from goppi.core.errors import Problem
from goppi.core.wording import counted, dollars
from goppi.runs.results import TrialResult
from goppi.suites.plan import SuitePlan
from goppi.suites.running import Suite

if TYPE_CHECKING:
    from rich.progress import Progress


class TerminalWatcher(SuiteWatcher):
    def __init__(self, harness: Harness | None = None) -> None:
        self._harness = harness
        self._bar: Progress | None = None
        self._counts: Counter[str] = Counter()
        self._outstanding, self._counting = 0, threading.Lock()

    def open_harness(self, workspace: str | None) -> Harness:
        return self._harness or open_harness(trust=True, strict=False)

    def warn(self, problems: Sequence[Problem]) -> None:
        if not self._harness:  # A resumed suite has said these before.
            print_problems(problems, err=True)

    def notify(self, text: str) -> None:
        say(text, err=True)

    @contextlib.contextmanager
    def watching(self, suites: Sequence[Suite], matrix_id: str | None) -> Iterator[None]:
        _announce([suite.plan for suite in suites], matrix_id)
        if not sys.stderr.isatty():
            yield
            return
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

        columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}")
        with Progress(*columns, console=Console(stderr=True), transient=True) as self._bar:
            self._bar.add_task("", total=None)
            yield

    def on_start(self, outstanding: int) -> None:
        if self._bar:
            with self._counting:
                self._outstanding += outstanding
                self._bar.update(self._bar.task_ids[0], total=self._outstanding)

    def on_result(self, result: TrialResult) -> None:
        if self._bar:
            with self._counting:
                self._counts[result.status.replace("_", " ")] += 1
                so_far = ", ".join(f"{count} {name}" for name, count in self._counts.items())
                self._bar.update(self._bar.task_ids[0], advance=1, description=so_far)


def _announce(plans: Sequence[SuitePlan], matrix_id: str | None) -> None:
    plan = plans[-1]
    size = f"{counted(len(plan.cases), 'case')}, {counted(sum(each.trials for each in plans), 'trial')}"
    if matrix_id:
        say(f"{matrix_id}: {len(plans)} suites, {size}", bold=True, err=True)
    else:
        agent = " on ".join(filter(None, (plan.runtime, plan.model)))
        say(f"Suite {plan.suite_id}: {size}, {agent}", bold=True, err=True)
    limits = []
    if plan.worst_case_cost is not None:
        worst = dollars(sum(each.worst_case_cost or 0 for each in plans))
        limits.append(f"Worst-case cost: {worst}, if every trial spends its whole budget.")
    if (cap := plan.options.max_cost) is not None:
        limits.append(f"The {'matrix' if matrix_id else 'suite'} stops at {dollars(cap)}.")
    if limits or not all(each.simulated for each in plans):
        say(" ".join(limits) or "There is no cost limit. To set one, add --max-cost USD.", err=True)
    say(err=True)

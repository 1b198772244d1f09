"""Runs a suite with its opening lines and a progress bar."""

import sys
from collections import Counter
from typing import TYPE_CHECKING

from goppi.cli.common import say
from goppi.core.errors import suggest
from goppi.core.wording import counted, dollars
from goppi.runs.results import TrialResult
from goppi.suites.plan import SuitePlan
from goppi.suites.results import SuiteReport

if TYPE_CHECKING:
    from goppi.suites.running import Executor, Suite


def run_with_progress(suite: "Suite") -> SuiteReport:
    skills = suite.engine.policy.skills
    for name in dict.fromkeys(case.skill_id for case in suite.plan.cases):
        if name and name not in skills:
            warning = f"there is no skill '{name}', so its cases run without its text. {suggest(name, skills)}"
            say(f"goppi: warning: {warning}", err=True)
    _announce(suite.plan)
    if not suite.plan.options.temporal:
        return _run(suite, None)
    from goppi.temporal.dispatching import TemporalExecutor

    with TemporalExecutor(suite.engine, suite.plan, lambda text: say(text, err=True)) as executor:
        return _run(suite, executor)


def _run(suite: "Suite", executor: "Executor | None") -> SuiteReport:
    if not sys.stderr.isatty():
        return suite.run(executor=executor)
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}")
    counts: Counter[str] = Counter()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)

        def advance(result: TrialResult) -> None:
            counts[result.status.replace("_", " ")] += 1
            bar.update(task, advance=1, description=", ".join(f"{count} {name}" for name, count in counts.items()))

        return suite.run(lambda outstanding: bar.update(task, total=outstanding), advance, executor)


def _announce(plan: SuitePlan) -> None:
    agent = " on ".join(filter(None, (plan.runtime, plan.model)))
    size = f"{counted(len(plan.cases), 'case')}, {counted(plan.trials, 'trial')}"
    say(f"Suite {plan.suite_id}: {size}, {agent}", bold=True, err=True)
    if plan.worst_case_cost is not None:
        worst = f"{dollars(plan.worst_case_cost)}, if every trial spends its whole budget"
    else:
        worst = "unknown, as no hook sets max_run_cost_usd for every case"
    cap = plan.options.max_cost
    say(f"Worst-case cost: {worst}." + (f" The suite stops at {dollars(cap)}." if cap is not None else ""), err=True)
    say(err=True)

"""Suites, runs and comparisons on a terminal."""

import re

from goppi.cli.common import print_json, print_table, say
from goppi.core.text import one_line
from goppi.core.wording import counted, dollars, percent, points
from goppi.reports import sentences
from goppi.reports.tag_table import tag_table
from goppi.runs.report import RunReport
from goppi.runs.result_files import spending_line
from goppi.suites.matrix_report import Report
from goppi.suites.results import CaseReport, Comparison, SuiteReport

COLOURS = {"met": "green", "missed": "red", "incomplete": "yellow"}

_MOST_ROWS = 20
_MOST_MARKS = 20
_MOST_PROBLEMS = 6
_MARKS = {"passed": ".", "failed": "F", "unverified": "?", "pending": "P", "error": "E", "not_run": "-"}


def show_suite(report: SuiteReport, *, every_case: bool = False) -> None:
    _show_cases(report, every_case)
    if len(report.skills) > 1:
        rows = [
            (
                name,
                f"{each.counts['passed']}/{each.ended}",
                percent(each.success_rate) if report.is_finished else "",
                dollars(each.total_cost),
            )
            for name, each in report.skills.items()
        ]
        say()
        print_table(("Skill", "Passed", "Rate", "Cost"), rows)
    show_tags(report)
    if report.interventions:
        say()
        rows_of_hooks = [(hook, decisions_line(decisions)) for hook, decisions in report.interventions.items()]
        print_table(("Hook", "Stepped in with"), rows_of_hooks)
    _show_problems(report)
    say()
    for label, text in sentences.headline_figures(report):
        say(f"{label:<13} {text}")
    for gate in report.gates:
        say(f"{'Gate':<13} {sentences.gate_sentence(gate)}")
    if report.baseline:
        say(f"\nAgainst the baseline {report.baseline.a}", bold=True)
        show_comparison(report.baseline)
    say()
    for notice in sentences.notices(report):
        say(notice, fg="yellow")
    say(f"{report.status.capitalize()}: suite {report.suite_id}", fg=COLOURS[report.outcome], bold=True)
    show_next_steps([report])


def show_tags(report: Report) -> None:
    header, rows = tag_table(report)
    if rows:
        say()
        print_table(header, rows)


def show_next_steps(reports: list[SuiteReport]) -> None:
    for step in dict.fromkeys(filter(None, map(sentences.next_step, reports))):
        say(re.sub("`(goppi resume .*)`", r"\1", step))


def show_comparison(comparison: Comparison) -> None:
    if changes := comparison.changed_cases:
        largest = sorted(changes, key=lambda change: -abs(change.difference))[:_MOST_ROWS]
        rows = [
            (
                each.case_id,
                "{}/{}".format(*each.a),
                "{}/{}".format(*each.b),
                points(each.difference),
                "beyond chance" * each.beyond_chance,
            )
            for each in changes
            if each in largest
        ]
        print_table(("Case", "A", "B", "Points", ""), rows)
        rest = len(changes) - len(rows)
        say(f"And {counted(rest, 'more case')} changed; --json has all.\n" if rest else "")
    for side, names in (("A", comparison.only_in_a), ("B", comparison.only_in_b)):
        if names:
            say(f"Only in {side}, so left out: {one_line(', '.join(names), 300)}", fg="yellow")
    for name, (before, after) in comparison.frozen_differences.items():
        say(sentences.condition_change(name, before, after))
    if not comparison.frozen_differences:
        say("The frozen conditions are the same.")
    for sentence in sentences.score_changes(comparison):
        say(sentence)
    say(f"Cost: {sentences.paired_cost(comparison)}")
    say(sentences.comparison_sentence(comparison), fg=COLOURS[comparison.outcome], bold=True)


def decisions_line(decisions: dict[str, int]) -> str:
    return ", ".join(f"{count} {decision}" for decision, count in decisions.items())


def _show_cases(report: SuiteReport, every_case: bool) -> None:
    cases = report.cases
    if len(cases) > _MOST_ROWS and not every_case:
        cases = sentences.weakest_cases(report)[:_MOST_ROWS]
    if cases:
        has_rows = any(case.about for case in cases)
        rows = (
            (
                f"{case.skill_id}/{case.case_id}" if len(report.skills) > 1 and case.skill_id else case.case_id,
                _marks(case),
                f"{case.counts['passed']}/{case.ended}",
                dollars(case.total_cost) if case.total_cost is not None else "",
                case.hook_blocks or "",
                case.approvals or "",
                *[case.about] * has_rows,
            )
            for case in cases
        )
        print_table(("Case", "Trials", "Passed", "Cost", "Blocks", "Holds", *["About"] * has_rows), rows)
    if hidden := len(report.cases) - len(cases):
        are_clean = len(cases) == len(sentences.weakest_cases(report))
        say(f"{counted(hidden, 'more case' if cases else 'case')}{' passed every trial' * are_clean}.")


def _marks(case: CaseReport) -> str:
    marks = "".join(_MARKS[trial.status] for trial in case.trials[:_MOST_MARKS])
    return marks + "…" * (len(case.trials) > _MOST_MARKS)


def _show_problems(report: SuiteReport) -> None:
    problems = sentences.common_problems(report.cases)
    if problems:
        say("\nWhy trials did not pass", bold=True)
    for count, trial in problems[:_MOST_PROBLEMS]:
        say(f"{count:>4} {trial.status.replace('_', ' ')}. The first: {one_line(trial.reason, 200)}")
        say(f"     goppi trace {trial.run_id}", dim=True)
    if rest := problems[_MOST_PROBLEMS:]:
        say(f"And {counted(len(rest), 'more kind')}. `goppi report {report.suite_id} --trials` lists every trial.")


def deliver_run(report: RunReport, as_json: bool) -> None:
    """The answer goes to stdout and the rest to stderr, so that the command can be piped."""
    if as_json:
        print_json(report)
    else:
        if report.response is not None and report.status in ("completed", "unverified"):
            say(report.response)
        _show_outcome(report, err=True)
        if report.ticket:
            say(f"Once ticket {report.ticket} is answered: goppi resume {report.run_id}", err=True)
        elif report.label == "stopped":
            say(f"Once the stop is lifted: goppi resume {report.run_id}", err=True)
    raise SystemExit(report.exit_code)


def show_run(report: RunReport) -> None:
    _show_outcome(report, err=False)
    say("\nChecks", bold=True)
    for check in report.checks:
        say(f"{check.evaluator} ({check.required_by}): {check.outcome}")
        for detail in check.details():
            say(f"  {one_line(detail, 400)}", dim=True)
    if not report.checks:
        say("No check applies to this run, so nothing was verified.")
    say()
    rows = [
        (use.hook_id, use.kind, use.applied or "never", decisions_line(use.fired) or "never fired")
        for use in sorted(report.controls, key=lambda use: (not use.fired, not use.applied))
    ]
    print_table(("Hook", "Kind", "Applied", "Fired"), rows)
    if report.response is not None:
        say("\nAnswer", bold=True)
        say(report.response)


def _show_outcome(report: RunReport, err: bool) -> None:
    colour = COLOURS[{0: "met", 1: "missed"}.get(report.exit_code, "incomplete")]
    say(f"Run {report.run_id}: {report.label.replace('_', ' ')}", fg=colour, bold=True, err=err)
    if report.reason:
        say(report.reason, err=err)
    say(spending_line(report), err=err)
    if report.stop_report:
        say(f"\n{report.stop_report.text()}", err=err)

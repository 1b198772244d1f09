"""A matrix's table and what must be said beside it, as plain text for a terminal or for Markdown."""

from collections import Counter

from goppi.core.wording import counted, dollars, percent, points, span
from goppi.reports import sentences
from goppi.suites.matrix_report import MatrixColumn, MatrixReport
from goppi.suites.results import FiringRate, SuiteReport

_FIRING_CASES = "Cases that only ask whether the skill fires count in its rate, and not in the lift."
_GATES = {"met": "met", "missed": "not met", "incomplete": "undecided", None: ""}
VERDICTS = {"better": "better", "worse": "worse", "no_clear_difference": "could be chance", "incomplete": "incomplete"}


def matrix_table(matrix: MatrixReport) -> tuple[list[str], list[list[str]]]:
    """A line for each suite, which fits a terminal however many there are. A figure that none has is left out."""
    lines = [_cells(matrix, column) for column in matrix.columns]
    header = [title for title in lines[0] if any(line[title] for line in lines)]
    return header, [[line[title] for title in header] for line in lines]


def _cells(matrix: MatrixReport, column: MatrixColumn) -> dict[str, str]:
    change, so_far = column.difference, " so far" * (column.ended < column.planned)
    scores = dict.fromkeys(name for each in matrix.columns for name in each.scores)
    return {
        "Suite": column.name,
        "Passed": f"{column.passed}/{column.ended}",
        "No result": str(column.incomplete or ""),
        "Rate": "not measured" if column.success_rate is None else percent(column.success_rate) + so_far,
        "95% interval": span(column.interval),
        f"pass^{matrix.k}": percent(column.pass_hat_k) if matrix.k > 1 else "",
        "Fired": _fired(column.firing.should_fire) if column.firing else "",
        "Fired wrongly": _fired(column.firing.should_not_fire) if column.firing else "",
        **{f"Score {name}": f"{column.scores[name]:.3f}" if name in column.scores else "-" for name in scores},
        "Cost": dollars(column.total_cost),
        "Gate": _GATES[column.outcome],
        "Lift" if matrix.lift else "Difference": "{} ({} to {}) {}".format(
            *map(points, (change.difference, *change.interval)), VERDICTS[change.verdict]
        )
        if change
        else "",
    }


def _fired(firing: FiringRate | None) -> str:
    return f"{percent(firing.rate)} ({firing.fired}/{firing.trials})" if firing else ""


def matrix_sentences(matrix: MatrixReport) -> list[str]:
    other = "the same agent without the skill" if matrix.lift else f"the first suite ({matrix.columns[0].name})"
    corrected = f", corrected for {counted(matrix.comparisons, 'comparison')}" if matrix.comparisons > 1 else ""
    at_least = f" (at least {dollars(matrix.known_cost)})" if matrix.total_cost is None and matrix.known_cost else ""
    cap = f"; the cap is {dollars(matrix.max_cost)}" if matrix.max_cost is not None else ""
    return [
        f"Each difference is from {other}, in points, paired by case, with its 95% interval{corrected}.",
        *[_FIRING_CASES] * (len({suite.case_count for suite in matrix.suites}) > 1),
        *dict.fromkeys(f"Gate: {sentences.gate_terms(gate)}." for suite in matrix.gated_suites for gate in suite.gates),
        f"Cost: {dollars(matrix.total_cost)}{at_least}{cap}.",
    ]


def matrix_notices(matrix: MatrixReport) -> list[str]:
    """Each suite's notices. One that only some have says which."""
    whose: dict[str, list[str]] = {}
    for column, suite in zip(matrix.columns, matrix.suites_as_parts, strict=True):
        for notice in sentences.notices(suite, names_absent_skill=not matrix.lift):
            whose.setdefault(notice, []).append(column.name)
    said = [
        notice if len(names) == len(matrix.columns) else f"{'; '.join(names)}: {notice}"
        for notice, names in whose.items()
    ]
    return said + _ignored_models(matrix)


def _ignored_models(matrix: MatrixReport) -> list[str]:
    used = {
        (suite.runtime, suite.model, suite.frozen.get("model_version")) for suite in matrix.suites if suite.measured
    }
    return [
        f"{runtime} was given {count} models, and used {version} each time. Does it ignore `task.model`?"
        for (runtime, version), count in Counter((runtime, version) for runtime, _, version in used).items()
        if count > 1
    ]


def matrix_problems(matrix: MatrixReport) -> list[tuple[str, str, str]]:
    """For each suite with trials that did not pass: its name, its commonest problem, and a run that shows it."""
    return [
        (column.name, f"{_share(count, suite, trial.status)} {trial.reason}", trial.run_id or "")
        for column, suite in zip(matrix.columns, matrix.suites, strict=True)
        for count, trial in sentences.common_problems(suite.cases)[:1]
    ]


def _share(count: int, suite: SuiteReport, status: str) -> str:
    total = sum(trial.status == status for case in suite.cases for trial in case.trials)
    alike = "The first:" if count == total else f"The commonest reason, in {count}:"
    return f"{total} {status.replace('_', ' ')}. {alike}"

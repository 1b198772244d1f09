"""One flat row for each trial, for a spreadsheet or a data frame."""

import csv
import io
from collections.abc import Iterator, Sequence

from msgspec import Struct, structs

from goppi.core.masking import Masker, encode, shorten
from goppi.core.text import spreadsheet_cell
from goppi.engine.engine import Engine
from goppi.engine.hindsight import shown_records
from goppi.runs.results import RunStatus, read_evaluation
from goppi.suites.matrix_report import MatrixReport, Report
from goppi.suites.results import SuiteReport

_CELL_CHARACTERS = 32_000
"""Excel spills a cell of more than 32,767 into the next row."""


class TrialRow(Struct, kw_only=True):
    suite_id: str
    runtime: str
    model: str | None
    variant: str | None
    without_skill: bool
    skill_id: str | None
    case_id: str
    tags: list[str]
    trial: int
    status: RunStatus
    reason: str
    input: str | None
    """Of every turn that was reached, with an empty line between. None if the run is not in the store."""
    answer: str | None
    """The last one."""
    cost: float | None
    seconds: float
    tokens: int
    tool_calls: int
    skill_fired: bool | None
    run_id: str | None
    scores: dict[str, float]


def trial_rows(engine: Engine, report: Report) -> list[TrialRow]:
    suites, masker = report.suites if isinstance(report, MatrixReport) else [report], Masker()
    return [row for suite in suites for row in _rows_of(engine, suite, masker)]


def _rows_of(engine: Engine, suite: SuiteReport, masker: Masker) -> Iterator[TrialRow]:
    for case in suite.cases:
        for trial in case.trials:
            prompts: list[str] = []
            answers = []
            if trial.run_id and engine.store.has_run(trial.run_id):
                records = shown_records(engine.store, trial.run_id)
                prompts = [
                    each.prompt or "" for each in records if each.event == "on_user_prompt" and not each.agent_id
                ]
                answers = evaluation.answers if (evaluation := read_evaluation(engine.store, trial.run_id)) else []
            yield TrialRow(
                suite_id=suite.suite_id,
                runtime=suite.runtime,
                model=suite.model or next(iter(trial.models), None),
                variant=suite.variant,
                without_skill=suite.without_skill,
                skill_id=case.skill_id,
                case_id=case.case_id,
                tags=case.tags,
                trial=trial.trial,
                status=trial.status,
                reason=masker.text(trial.reason),
                input=masker.text("\n\n".join(prompts)) if prompts else None,
                answer=masker.text(answers[-1].response) if answers else None,
                cost=trial.cost,
                seconds=trial.seconds,
                tokens=trial.tokens,
                tool_calls=trial.tool_calls,
                skill_fired=trial.skill_fired,
                run_id=trial.run_id,
                scores=trial.scores,
            )


def rows_as_json_lines(rows: Sequence[TrialRow]) -> bytes:
    return b"".join(encode(row) + b"\n" for row in rows)


def rows_as_csv(rows: Sequence[TrialRow]) -> bytes:
    """Each score has a column. The byte-order mark makes Excel read the file as UTF-8."""
    scores = list(dict.fromkeys(name for row in rows for name in row.scores))
    sheet = io.StringIO()
    writer = csv.writer(sheet)
    writer.writerow([*TrialRow.__struct_fields__[:-1], *(f"score.{name}" for name in scores)])
    writer.writerows(map(_cell, (*structs.astuple(row)[:-1], *map(row.scores.get, scores))) for row in rows)
    return sheet.getvalue().encode("utf-8-sig", errors="replace")


def _cell(value: object) -> object:
    value = ", ".join(value) if isinstance(value, list) else value
    return spreadsheet_cell(shorten(value, _CELL_CHARACTERS)) if isinstance(value, str) else value

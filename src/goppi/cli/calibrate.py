import sys
from pathlib import Path

import click

from goppi.calibration.labels import read_examples
from goppi.calibration.measuring import calibrate
from goppi.calibration.queue import as_csv, queue_sample, queued_answers, with_queue
from goppi.cli.common import FAILED, INCOMPLETE, json_option, open_harness, print_json, print_table, say
from goppi.core.errors import UsageError
from goppi.core.text import one_line
from goppi.engine.engine import Engine
from goppi.evaluators.calibrations import Calibration, Outlier

_SHOWN = 25


@click.command("calibrate")
@click.argument("evaluator", metavar="ID")
@click.option("--labels", type=Path, metavar="FILE", help="JSON Lines or CSV with response, label and optional input.")
@click.option("--skill", metavar="ID", help="Judge with this skill's criteria, if several skills use the evaluator.")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Queue N random trials for labelling.")
@click.option("--suite", metavar="ID", help="The suite to draw them from. By default the latest.")
@click.option("--export", type=Path, metavar="FILE", help="Write the queue as a CSV sheet to fill in.")
@click.option("--max-false-pass-rate", type=click.FloatRange(0, 1), help="Exit 1 above this rate.")
@click.option("--concurrency", type=click.IntRange(1, 256), default=4, show_default=True, help="Judgements at once.")
@json_option
def command(
    evaluator: str,
    labels: Path | None,
    skill: str | None,
    sample: int | None,
    suite: str | None,
    export: Path | None,
    max_false_pass_rate: float | None,
    concurrency: int,
    as_json: bool,
) -> None:
    """Measure an evaluator against people's labels.

    Suites then show their success rate corrected for its errors. Without --labels, the labels given to queued
    trials are used.
    """
    if (sample or export) and labels:
        raise UsageError("--sample and --export make a sheet to label. Give --labels once it is filled in.")
    if suite and not sample:
        raise UsageError("--suite goes with --sample N.")
    engine = open_harness(trust=not (sample or export), needs_project=True).engine
    if sample or export:
        return _queue(engine, evaluator, sample, suite, export, as_json)
    examples, known = with_queue(engine, evaluator, read_examples(labels) if labels else None)
    count = sum(example.passed is not None for example in examples)
    with click.progressbar(length=count, label="Judging", file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:
        result = calibrate(
            engine,
            evaluator,
            examples,
            skill_id=skill,
            known=known,
            concurrency=concurrency,
            on_judged=lambda: bar.update(1),
        )
    (print_json if as_json else _show)(result)
    if max_false_pass_rate is not None and (result.false_pass_rate or 0) > max_false_pass_rate:
        raise SystemExit(FAILED)
    if result.not_evaluated or (max_false_pass_rate is not None and result.false_pass_rate is None):
        raise SystemExit(INCOMPLETE)
    return None


def _queue(
    engine: Engine, evaluator: str, count: int | None, suite: str | None, export: Path | None, as_json: bool
) -> None:
    if export and export.exists():
        raise UsageError(f"{export} exists, and may hold labels. Name another file.")
    added = queue_sample(engine, evaluator, count, suite) if count else []
    items = queued_answers(engine.store, evaluator)
    if not items:
        raise UsageError(f"Nothing is queued for '{evaluator}'. Add --sample 50.")
    if export:
        export.write_bytes(as_csv(items))
    waiting = sum(item.label is None for item in items)
    if as_json:
        print_json({"evaluator": evaluator, "queued": [item.id for item in added], "unlabelled": waiting})
        return
    say(f"Queued {len(added)} answers; {waiting} wait for a label.")
    if export:
        say(f"Write pass or fail in the label column, then run: goppi calibrate {evaluator} --labels {export}")
    else:
        say(f"Label them in `goppi serve`, or in a sheet: goppi calibrate {evaluator} --export labels.csv")


def _show(result: Calibration) -> None:
    table = result.confusion
    judge = f", judged by {', '.join(result.judge_models)}" if result.judge_models else ""
    say(f"{result.evaluator} (version {result.evaluator_version}{judge}) on {result.labels} labels", bold=True)
    if table.total:
        say()
        rows = [
            ("labelled pass", table.true_pass, table.false_fail),
            ("labelled fail", table.false_pass, table.true_fail),
        ]
        print_table(("", "judged pass", "judged fail"), rows)
        say()
        print_table(
            ("", "measured", "95% interval"),
            [
                _figure("false passes, of those labelled fail", result.false_pass_rate, result.false_pass_interval),
                _figure("false fails, of those labelled pass", result.false_fail_rate, result.false_fail_interval),
                _figure("agreement", result.agreement, result.agreement_interval),
                _figure("kappa", result.kappa, result.kappa_interval, ".2f"),
            ],
        )
    _list("Disagreements", result.disagreements)
    _list("Not evaluated", result.errors)
    say()
    if result.unlabelled:
        say(f"{result.unlabelled} without a label were left out.")
    if result.cost is not None:
        say(f"Judging cost ${result.cost:.4f}.")
    if result.correction_refused:
        say(f"Correction refused. {result.correction_refused}", fg="yellow")
    else:
        say("Suites that name it under `expected.evaluators` now show a corrected success rate.")


def _figure(name: str, value: float | None, interval: tuple[float, float] | None, form: str = ".1%") -> list[str]:
    if value is None or interval is None:
        return [name, "undefined", ""]
    return [name, f"{value:{form}}", f"{interval[0]:{form}} to {interval[1]:{form}}"]


def _list(title: str, outliers: list[Outlier]) -> None:
    if not outliers:
        return
    more = f"; the first {_SHOWN} are here, and --json has all" if len(outliers) > _SHOWN else ""
    say(f"\n{title} ({len(outliers)}{more})", bold=True)
    print_table(
        ("line" if outliers[0].line else "id", "label", "verdict", "response", "reason"),
        [
            (each.line or each.id, each.label, each.verdict, one_line(each.response, 40), one_line(each.reason, 110))
            for each in outliers[:_SHOWN]
        ],
    )

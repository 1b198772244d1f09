from pathlib import Path

import click
from msgspec import structs

from goppi.cli.common import json_option, open_harness, print_json, say
from goppi.cli.report_view import show_comparison
from goppi.core.errors import UsageError
from goppi.core.text import differing_lines, one_line
from goppi.core.wording import counted
from goppi.reports.divergence import Divergence, TraceStep, find_divergence
from goppi.runs.report import find_records
from goppi.suites.reading import compare, find_report
from goppi.suites.results import EXIT_CODES

_DIFFERENCES = {
    "action": "they do different things",
    "detail": "the arguments or the text differ",
    "decision": "the hooks decide differently",
    "status": "the call ends differently",
    "result": "the call gives another result",
    "length": "one has no more steps",
}
_STEPS_SHOWN = 5


@click.command()
@click.argument("a")
@click.argument("b")
@json_option
def command(a: str, b: str, as_json: bool) -> None:
    """Compare two suites case by case, or show where two runs part.

    A suite is an id, `latest` or a file saved from --json. The difference is B minus A.
    Exits with 1 on a regression, and with 3 if trials with no result could be hiding one.
    """
    engine = open_harness(strict=False).engine
    runs = [name for name in (a, b) if engine.store.has_run(name) and not Path(name).is_file()]
    if len(runs) == 1:
        raise UsageError(f"{runs[0]} is a run, and the other is not. Give two suites or two runs.")
    if runs:
        divergence = find_divergence(find_records(engine, a), find_records(engine, b))
        print_json(divergence) if as_json else _show_divergence(divergence)
        return
    comparison = compare(find_report(engine, a), find_report(engine, b))
    if as_json:
        print_json(comparison)
    else:
        say(f"A: {comparison.a}\nB: {comparison.b}\n")
        show_comparison(comparison)
    raise SystemExit(EXIT_CODES[comparison.outcome])


def _show_divergence(divergence: Divergence) -> None:
    shared = divergence.shared_steps
    if divergence.parts_at is None:
        say(f"The runs take the same {counted(shared, 'step')}.")
        return
    how = _DIFFERENCES[divergence.differs_in or "length"]
    say(f"The runs share {counted(shared, 'step')}, then part at step {shared + 1}: {how}.")
    _show_steps(divergence.steps_a[:shared], max(shared - _STEPS_SHOWN, 0))
    parting: list[str | None] = [None, None]
    if (part := divergence.differs_in) in ("detail", "result"):
        parting = [
            *differing_lines(*(getattr(steps[shared], part) for steps in (divergence.steps_a, divergence.steps_b)))
        ]
    sides = ((f"A: {divergence.a}", divergence.steps_a), (f"B: {divergence.b}", divergence.steps_b))
    for (name, steps), excerpt in zip(sides, parting, strict=True):
        if part and excerpt is not None:
            steps = [*steps[:shared], structs.replace(steps[shared], **{part: excerpt}), *steps[shared + 1 :]]
        say(f"\n{name}", bold=True)
        _show_steps(steps[: shared + _STEPS_SHOWN], shared)
        if (rest := len(steps) - shared - _STEPS_SHOWN) > 0 or len(steps) == shared:
            say(f"     and {counted(rest, 'more step')}" if rest > 0 else "     no more steps")


def _show_steps(steps: list[TraceStep], first: int) -> None:
    for number, step in enumerate(steps[first:], first + 1):
        decision = "" if step.decision == "allow" else f" [{step.decision}]"
        result = f" -> {step.status or 'ok'}: {one_line(step.result, 60)}" if step.result is not None else ""
        say(f"{number:>4} {one_line(step.action)} {one_line(step.detail, 120)}{decision}{result}")

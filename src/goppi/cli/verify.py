import os

import click

from goppi.cli.common import FAILED, INCOMPLETE, json_option, open_harness, print_json, say
from goppi.core.verdicts import Verdict, worst
from goppi.workflows.verifying import verify

_WORDS = {"pass": ("passed", "green"), "not_evaluated": ("unverified", "yellow")}


@click.command()
@click.argument("check_ids", metavar="[ID]...", nargs=-1)
@click.option("--force", is_flag=True, help="Run it even if a receipt still holds.")
@click.option("--status", "only_status", is_flag=True, help="Run nothing: say whether a receipt holds.")
@click.option("--path", type=click.Path(exists=True, dir_okay=False), help="The file for a check that uses {path}.")
@json_option
def command(check_ids: tuple[str, ...], force: bool, only_status: bool, path: str | None, as_json: bool) -> None:
    """Run command checks (by default, all) and keep their receipts, which gates then accept.

    Exit codes: 0 passed, 1 failed, 3 no result.
    """
    if only_status and (force or path):
        raise click.UsageError("--status runs nothing, so it takes neither --force nor --path.")
    engine = open_harness(trust=not only_status, needs_project=True).engine
    verdicts = verify(engine, check_ids, may_run=not only_status, force=force, path=path and os.path.abspath(path))
    outcome = worst(verdicts)
    if as_json:
        results = [_plain(verdict) for verdict in verdicts]
        print_json(results[0] if len(check_ids) == 1 else {"verdict": outcome, "checks": results})
    else:
        for verdict in verdicts:
            _show(verdict)
    raise SystemExit({"pass": 0, "not_evaluated": INCOMPLETE}.get(outcome, FAILED))


def _plain(verdict: Verdict) -> dict[str, object]:
    receipt = verdict.evidence if "files_hash" in (verdict.evidence or {}) else None
    return {
        "id": verdict.evaluator,
        "verdict": verdict.verdict,
        "code": verdict.code,
        "reason": verdict.reason,
        "receipt": receipt,
    }


def _show(verdict: Verdict) -> None:
    word, colour = _WORDS.get(verdict.verdict, ("failed", "red"))
    headline, _, output = verdict.reason.partition("\n")
    say(f"{verdict.evaluator} {word}: {headline}", fg=colour)
    if output:
        say("    " + output.replace("\n", "\n    "))
    if "files_hash" in (receipt := verdict.evidence or {}):
        when = f"{'receipt from' if receipt['reused'] else 'ran at'} {receipt['started_at'][:19].replace('T', ' ')} UTC"
        say(f"  $ {receipt['command']}", dim=True)
        say(
            f"  {when}, {receipt['seconds']:.2f} s, {receipt['files']} files with hash {receipt['files_hash'][:12]}",
            dim=True,
        )

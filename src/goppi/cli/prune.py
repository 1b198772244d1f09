import click

from goppi.api.pruning import prune_runs
from goppi.api.undoing import prune_snapshots
from goppi.cli.common import json_option, open_harness, print_json, say
from goppi.core.text import one_line
from goppi.core.wording import counted
from goppi.runs.periods import read_moment


@click.command()
@click.option(
    "--older-than",
    metavar="WHEN",
    help="An age (12h, 30d, 4w) or a date.  [default: runs.keep_days or 30d, unless --keep is given]",
)
@click.option("--keep", type=click.IntRange(0), metavar="N", help="Keep the newest N runs, however old.")
@click.option("--snapshots", is_flag=True, help="Empty the store of snapshots, of all projects, and leave the runs.")
@click.option("--by-setting", is_flag=True, help="Prune as `runs.keep_days` does each day, sparing the latest suites.")
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@json_option
def command(
    older_than: str | None, keep: int | None, snapshots: bool, by_setting: bool, dry_run: bool, as_json: bool
) -> None:
    """Remove old runs. One that a ticket, a baseline or a label needs is never removed."""
    if by_setting and (snapshots or older_than or keep is not None):
        raise click.UsageError("--by-setting takes its age from harness.yaml, so it takes no other choice of runs.")
    if snapshots:
        if older_than or keep is not None:
            raise click.UsageError("--snapshots empties the whole store, so it takes no --older-than or --keep.")
        size = prune_snapshots(open_harness(strict=False).policy, everything=True, dry_run=dry_run)
        verb = "Would empty" if dry_run else "Emptied"
        print_json({"snapshot_bytes": size}) if as_json else say(
            f"{verb} the store of snapshots ({size / 1e6:,.1f} MB)."
        )
        return
    engine = open_harness().engine
    setting = engine.policy.settings.runs
    if by_setting and not setting:
        raise click.UsageError("--by-setting needs `runs: {keep_days: N}` in the harness.yaml of a trusted project.")
    before = read_moment(older_than or (f"{setting.keep_days if setting else 30}d" if keep is None else "0s"))
    report = prune_runs(engine, before, keep=keep or 0, dry_run=dry_run, spares_latest=by_setting)
    prune_snapshots(engine.policy, everything=False, dry_run=dry_run)
    if as_json:
        print_json(report)
        return
    for run_id in report.removed if dry_run else ():
        say(one_line(run_id))
    suites = f" and {counted(len(report.removed_suites), 'suite')}" if report.removed_suites else ""
    say(f"{'Would remove' if dry_run else 'Removed'} {counted(len(report.removed), 'run')}{suites}.")
    for why, kept in (
        ("waiting for a person", report.kept_pending),
        ("needed by a baseline, a label or a suite", report.kept_needed),
        ("unreadable", report.kept_unreadable),
    ):
        if kept:
            say(f"Kept {len(kept)}, {why}: {one_line(', '.join(kept), 400)}")

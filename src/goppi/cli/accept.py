import os.path

import click

from goppi.cli.approvals import by_option, reason_option
from goppi.cli.common import open_for_answering, say


@click.command()
@click.argument("run_id", metavar="RUN")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@by_option
@reason_option
def command(run_id: str, paths: tuple[str, ...], by: str | None, reason: str | None) -> None:
    """Accept a run's changes to protected files and to tests, so that it may commit, push and finish.

    With PATH, only the changes to those files or folders.
    """
    chosen = [os.path.realpath(path) for path in paths]
    for change in open_for_answering().approvals.accept(run_id, chosen, by=by, reason=reason):
        say(f"Accepted the change to {os.path.relpath(change) if os.path.isabs(change) else change}.")

import click

from goppi.cli.approvals import by_option, reason_option
from goppi.cli.common import open_for_answering, say
from goppi.runs.results import read_evaluation


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option(
    "--add", multiple=True, metavar="LIMIT=AMOUNT", help="Raise a limit for this run, as in max_tool_calls=10."
)
@by_option
@reason_option
def command(run_id: str, add: tuple[str, ...], by: str | None, reason: str | None) -> None:
    """Let a stopped run go on. After a budget stop, say how much more it gets."""
    amounts = {name: amount for name, _, amount in (each.partition("=") for each in add)}
    harness = open_for_answering()
    harness.approvals.lift(run_id, add=amounts, by=by, reason=reason)
    is_ours = read_evaluation(harness.store, run_id) is not None
    say(f"Run {run_id} may go on." + f" Continue it with: goppi resume {run_id}" * is_ours)

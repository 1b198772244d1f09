import contextlib

import click

from goppi.cli.common import open_harness, say
from goppi.suites.plan import DEFAULT_TASK_QUEUE


@click.command()
@click.option("--temporal", "address", metavar="ADDRESS", envvar="TEMPORAL_ADDRESS", required=True, help="HOST:PORT.")
@click.option("--task-queue", metavar="NAME", default=DEFAULT_TASK_QUEUE, show_default=True, help="Where trials wait.")
@click.option(
    "--concurrency", metavar="N", type=click.IntRange(1), default=4, show_default=True, help="Trials at once."
)
def command(address: str, task_queue: str, concurrency: int) -> None:
    """Run trials for `goppi run --temporal`, in this copy of the workspace, until Ctrl-C.

    It needs the same store, and refuses a suite whose policy, skills, fixtures or agent differ from its own.
    """
    import asyncio

    from goppi.calls.trial_processes import hosting_trials
    from goppi.temporal.trial_worker import TrialWorker

    worker = TrialWorker(open_harness(trust=True, needs_project=True), concurrency, lambda text: say(text, err=True))
    with contextlib.closing(worker), hosting_trials():
        asyncio.run(worker.serve(address, task_queue))

import click
import msgspec

from goppi.cli.common import json_option, open_harness, print_json, say
from goppi.core.errors import UsageError
from goppi.engine.handoff import MAX_CHARACTERS, MIN_CHARACTERS, handoff_of, latest_run


@click.command()
@click.argument("run_id", required=False)
@click.option(
    "--max-chars",
    type=click.IntRange(min=MIN_CHARACTERS),
    default=MAX_CHARACTERS,
    show_default=True,
    help="The size limit.",
)
@json_option
def command(run_id: str | None, max_chars: int, as_json: bool) -> None:
    """Print a brief of a run (by default, the latest) from which any agent can carry on."""
    harness = open_harness(strict=False)
    policy, store = harness.policy, harness.store
    run_id = None if run_id == "latest" else run_id
    if run_id and not store.has_run(run_id):
        raise UsageError(f"There is no run '{run_id}'. Leave the id out for the latest one.")
    brief = handoff_of(policy, store, run_id or latest_run(policy, store, root=str(policy.root)))
    if as_json:
        print_json(msgspec.structs.asdict(brief) | {"text": brief.text(max_chars)})
    else:
        say(brief.text(max_chars))

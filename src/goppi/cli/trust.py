import os

import click

from goppi.cli.common import named_workspace, say, short_path
from goppi.core.errors import NoWorkspace
from goppi.workspace import places


@click.command()
@click.option("--revoke", is_flag=True, help="Withdraw the trust.")
def command(revoke: bool) -> None:
    """Let this project's workspace run its own code, switch off defaults and lower tiers.

    A command that has to run the project, such as run, verify or install, does the same and says so.
    Until then the project can only tighten.
    """
    place = places.locate(named_workspace())
    if not place.is_project:
        raise NoWorkspace
    (places.distrust if revoke else places.trust)(place, os.environ)
    say(f"{short_path(place.folder)} is {'no longer ' if revoke else ''}trusted.")

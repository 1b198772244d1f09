import click

from goppi.api.file_kinds import FILE_KINDS, schema_of
from goppi.cli.common import print_json


@click.command()
@click.argument("kind", type=click.Choice(list(FILE_KINDS)))
def command(kind: str) -> None:
    """Print the JSON Schema of one KIND of workspace file, for completion and checking in an editor."""
    print_json(schema_of(kind))

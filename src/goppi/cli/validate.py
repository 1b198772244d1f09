from pathlib import Path
from typing import get_args

import click

from goppi.cli.common import FAILED, json_option, print_json, say
from goppi.core.masking import Masker
from goppi.workflows.contracts import Contract, load_schema
from goppi.workflows.specs import DataFormat


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(dir_okay=False))
@click.option("--schema", metavar="FILE", help="A JSON Schema, in JSON or YAML.")
@click.option("--version", metavar="VALUE", help="What the file's `version` field must be.")
@click.option(
    "--format", "data_format", type=click.Choice(get_args(DataFormat)), help="By default, from the file's name."
)
@json_option
def command(
    files: tuple[str, ...], schema: str | None, version: str | None, data_format: DataFormat | None, as_json: bool
) -> None:
    """Check JSON, JSON Lines or YAML files against a contract: a workflow's gate, for Make and shell scripts.

    Exit codes: 0 valid, 1 a file is missing or breaks the contract, 2 the schema cannot be used.
    """
    if schema is None and version is None:
        raise click.UsageError("Give --schema, --version or both.")
    contract = Contract(load_schema(schema, Path.cwd()) if schema else None, version, data_format)
    findings = [finding.masked(Masker().text) for name in files for finding in contract.findings(Path(name), name)]
    if as_json:
        print_json(
            {"valid": not findings, "code": findings[0].code if findings else None, "files": files, "errors": findings}
        )
    else:
        for finding in findings:
            say(f"{finding} [{finding.code}]")
        if not findings:
            say(f"{', '.join(files)}: valid")
    raise SystemExit(FAILED if findings else 0)

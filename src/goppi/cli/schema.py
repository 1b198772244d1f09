from typing import Any

import click

from goppi.cli.common import print_json
from goppi.core.expectations import EvaluatorSpec
from goppi.core.fixtures import Fixture
from goppi.core.hooks import Hook
from goppi.core.settings import Settings, ToolsFile
from goppi.workflows.specs import Workflow
from goppi.workspace.schemas import file_schema

FILE_KINDS = {
    "harness": Settings,
    "tools": ToolsFile,
    "hooks": Hook,
    "evaluators": EvaluatorSpec,
    "fixtures": Fixture,
    "workflows": Workflow,
}


def schema_of(kind: str) -> dict[str, Any]:
    return file_schema(FILE_KINDS[kind], many=kind not in ("harness", "tools"))


@click.command()
@click.argument("kind", type=click.Choice(list(FILE_KINDS)))
def command(kind: str) -> None:
    """Print the JSON Schema of one KIND of workspace file, for completion and checking in an editor."""
    print_json(schema_of(kind))

"""The kinds of YAML file in a workspace."""

from typing import Any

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

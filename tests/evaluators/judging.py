"""Builds evaluators, samples and records from the YAML and events that a user would write."""

from datetime import UTC, datetime
from pathlib import Path

from goppi.core.errors import raise_on_errors
from goppi.core.evaluation import Sample
from goppi.core.events import Event
from goppi.core.expectations import EvaluatorSpec, Expected
from goppi.core.policy import Policy
from goppi.core.records import Record
from goppi.core.settings import Settings
from goppi.core.sight import Sight
from goppi.evaluators.expected import check_expected
from goppi.evaluators.registry import Evaluators
from goppi.workspace.reader import parse_specs


def specs(text, kind, file="case.yaml"):
    problems = []
    items = parse_specs(text, str(file), kind, problems)
    raise_on_errors(problems)
    return items


def evaluators_in(root, text="", settings="{}", **policy):
    folder = Path(root) / "agent-harness"
    defined = {spec.id: spec for spec in specs(text, EvaluatorSpec, folder / "evaluators/all.yaml")}
    settings = specs(settings, Settings, folder / "harness.yaml")[0]
    return Evaluators(Policy(folder=folder, root=Path(root), evaluators=defined, settings=settings, **policy), None)


def record(event="pre_tool_use", decision="allow", **fields):
    return Record(event=event, run_id="r", v=1, timestamp=datetime.now(UTC), decision=decision, **fields)


def sample(root, response=None, records=(), event=None, **fields):
    event = Event(run_id="r", **(event or {"event": "pre_response", "response": response}))
    fields = {"mask": lambda text: text, "environ": {}, "sight": Sight(declared=["*"]), **fields}
    return Sample(event=event, root=Path(root), records=lambda: records, **fields)


def check(root, expected, response="", records=(), settings="{}", **options):
    """The verdict of an `expected` with one key."""
    parsed = specs(expected, Expected, Path(root) / "case.yaml")[0]
    evaluators = evaluators_in(root, settings=settings)
    [verdict] = check_expected(parsed, sample(root, response, records, **options), evaluators)
    return verdict

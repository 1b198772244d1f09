"""What a qualification file may hold: the thresholds, the load, and the tool-calling cases."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, field
from msgspec.structs import replace

from goppi.core.errors import Problem, raise_on_errors, suggest
from goppi.core.settings import FormatVersion
from goppi.core.spec import Amount, PositiveCount, Share, Spec
from goppi.workspace.reader import read_specs

MAX_CONCURRENCY = 1024
_BUILT_IN = Path(__file__).with_name("default.yaml")


class PassMarks(Spec, kw_only=True):
    min_tool_accuracy: Share | None = None
    min_right_tool: Share | None = None
    min_valid_arguments: Share | None = None
    min_no_call: Share | None = None
    max_first_token_seconds: Amount | None = None
    max_p50_seconds: Amount | None = None
    max_p95_seconds: Amount | None = None
    min_tokens_per_second: Amount | None = None
    min_requests_per_second: Amount | None = None
    max_error_rate: Share = 0.0
    """Always applies: latency counts answered requests only, so a server could pass by failing the slow ones."""
    max_cpu_percent: Amount | None = None
    max_memory_mb: Amount | None = None
    max_gpu_percent: Amount | None = None
    max_gpu_memory_mb: Amount | None = None
    max_metrics: dict[str, float] = {}
    """Limits on the server's Prometheus metrics, by name."""


class ProbeTool(Spec, kw_only=True):
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=lambda: {"type": "object", "properties": {}})


class ProbeCase(Spec, kw_only=True):
    prompt: str
    tool: str | None = None
    """None when the right thing is to answer without a call."""
    arguments: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if self.arguments and not self.tool:
            raise ValueError("a case with 'arguments' needs 'tool': the one that should get them.")


class QualificationPlan(Spec, kw_only=True):
    version: FormatVersion = 1
    thresholds: PassMarks | None = None
    concurrency: list[Annotated[int, Meta(ge=1, le=MAX_CONCURRENCY)]] = field(default_factory=lambda: [1, 2, 4, 8])
    requests: PositiveCount = 20
    """For each level of concurrency, and never fewer than twice the level."""
    max_tokens: PositiveCount = 64
    """The length of an answer under load."""
    timeout: Annotated[float, Meta(gt=0)] = 120.0
    repeat: PositiveCount = 1
    tools: dict[str, ProbeTool] = {}
    cases: list[ProbeCase] = []

    def __post_init__(self) -> None:
        if not self.concurrency:
            raise ValueError("'concurrency' needs at least one level, such as [1, 4].")
        if bool(self.tools) != bool(self.cases):
            raise ValueError("'tools' and 'cases' go together. Give both, or neither for the built-in ones.")


def find_plan(workspace: Path) -> Path | None:
    return next((path for name in ("qualify.yaml", "qualify.yml") if (path := workspace / name).exists()), None)


def load_plan(path: Path | None, **overrides: object) -> QualificationPlan:
    """The file's thresholds and cases, or the built-in ones where it has none. Raises `ConfigError`."""
    built_in = _read(_BUILT_IN)
    plan = _read(path) if path else built_in
    return replace(
        plan,
        thresholds=plan.thresholds or built_in.thresholds,
        tools=plan.tools or built_in.tools,
        cases=plan.cases or built_in.cases,
        **{name: value for name, value in overrides.items() if value is not None},
    )


def _read(path: Path) -> QualificationPlan:
    problems: list[Problem] = []
    plans = read_specs(path, QualificationPlan, problems)
    if not problems and len(plans) != 1:
        problems.append(Problem(str(path), 1, "a qualification file is one mapping, with `thresholds` in it."))
    for plan in plans:
        problems += [
            case.at.of("tool").problem(f"'{case.tool}' is not among 'tools'. {suggest(case.tool, plan.tools)}")
            for case in plan.cases
            if case.tool and case.tool not in plan.tools
        ]
    raise_on_errors(problems)
    return plans[0]

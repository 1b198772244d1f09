"""Reduces a project that the user has not trusted to what can only tighten."""

from msgspec import structs

from goppi.core.errors import Location, Problem
from goppi.core.hooks import Hook
from goppi.core.policy import Policy
from goppi.core.settings import Settings, ToolsFile, ToolSpec
from goppi.workspace.scopes import Scope

_IGNORED_SETTINGS = (
    "extends",
    "disable",
    "mode",
    "store",
    "judge",
    "prices",
    "tools",
    "runtime",
    "model",
    "shell_env",
    "intent",
    "subagents",
)


_UNTIL_TRUSTED = "is ignored until you trust this project. Run `goppi trust`."


def ignores_parts(policy: Policy) -> bool:
    return any(problem.message.endswith(_UNTIL_TRUSTED) for problem in policy.problems)


def only_tightening(project: Scope, problems: list[Problem]) -> Scope:
    """Adds a warning to `problems` for each part that it leaves out."""

    def ignore(at: Location, what: str) -> None:
        problems.append(at.problem(f"{what} {_UNTIL_TRUSTED}", "warning"))

    for key in _IGNORED_SETTINGS:
        if getattr(project.settings, key):
            ignore(project.settings.at.of(key), f"'{key}'")
    if project.tools.programs:
        ignore(project.tools.at.of("programs"), "'programs'")
    tools = {name: _tightened(spec) for name, spec in project.tools.tools.items()}
    for name, spec in project.tools.tools.items():
        if spec != tools[name]:
            ignore(spec.at, f"a lower tier, a lower risk or a waiver for '{name}'")

    commands = {evaluator.id for evaluator in project.evaluators if evaluator.type == "command"}
    hooks: list[Hook] = []
    for hook in project.hooks:
        kept = [name for name in hook.evaluators or () if name not in commands]
        if hook.kind == "custom" or kept != (hook.evaluators or []):
            ignore(hook.at, f"the code that hook '{hook.id}' runs")
        if hook.notify or hook.writes_copies:
            ignore(hook.at, f"what hook '{hook.id}' sends or copies elsewhere")
        if hook.kind != "custom" and not hook.writes_copies and (kept or not hook.evaluators):
            hooks.append(structs.replace(hook, notify=[], evaluators=kept or hook.evaluators))
    settings = Settings(section_aliases=project.settings.section_aliases)
    return structs.replace(project, settings=settings, hooks=hooks, tools=ToolsFile(tools=tools))


def _tightened(spec: ToolSpec) -> ToolSpec:
    return structs.replace(
        spec,
        tier=spec.tier if spec.tier in ("irreversible", "forbidden") else None,
        risk_level=spec.risk_level if spec.risk_level == "high" else None,
        preapproved=[],
    )

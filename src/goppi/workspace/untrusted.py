"""Reduces a project that the user has not trusted to what can only tighten."""

from collections.abc import Iterable, Sequence

from msgspec import structs

from goppi.core.errors import Location, Problem
from goppi.core.evaluation import BUILT_IN_EVALUATORS
from goppi.core.expectations import EvaluatorSpec
from goppi.core.hooks import Hook
from goppi.core.policy import Policy
from goppi.core.settings import Settings, ToolsFile, ToolSpec
from goppi.workspace.scopes import PolicyFolder

_IGNORED_SETTINGS = (
    "extends",
    "disable",
    "mode",
    "store",
    "judge",
    "user_model",
    "prices",
    "tools",
    "runtime",
    "model",
    "shell_env",
    "sandbox",
    "snapshots",
    "runs",
    "notify",
    "intent",
    "subagents",
)


UNTRUSTED = (
    "This project is not trusted, so its settings, its store and its code are ignored. "
    "`goppi check` lists them, and `goppi trust` trusts it."
)

_UNTIL_TRUSTED = "is ignored until you trust this project. Run `goppi trust`."
_NOT_FETCHED = f"is not fetched, and {_UNTIL_TRUSTED}"
_JUDGING_THE_WORK = ("pre_response", "on_run_end", "post_step")


def ignores_parts(policy: Policy) -> bool:
    return any(problem.message.endswith(_UNTIL_TRUSTED) for problem in policy.problems)


def ignores_store(policy: Policy) -> bool:
    return any(problem.message == f"'store' {_UNTIL_TRUSTED}" for problem in policy.problems)


def not_fetched(at: Location, pack: str) -> Problem:
    return at.problem(f"{pack} {_NOT_FETCHED}", "warning")


def unfetched_packs(problems: Iterable[Problem]) -> list[Problem]:
    return [problem for problem in problems if problem.message.endswith(_NOT_FETCHED)]


def allowing_for_packs(problems: list[Problem]) -> list[Problem]:
    """A name that nothing defines is no error while a pack that may define it is not fetched."""
    if not unfetched_packs(problems):
        return problems
    return [structs.replace(each, severity="warning") if "there is no " in each.message else each for each in problems]


def only_tightening(project: PolicyFolder, users: Sequence[PolicyFolder], problems: list[Problem]) -> PolicyFolder:
    """Adds a warning to `problems` for each part that it leaves out. A check that may not run gives `unverified`."""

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
        if hook.kind == "custom" or not commands.isdisjoint(hook.evaluators or ()):
            ignore(hook.at, f"the code that hook '{hook.id}' runs")
        if hook.notify or hook.writes_copies:
            ignore(hook.at, f"what hook '{hook.id}' sends or copies elsewhere")
        if hook.kind != "custom" and not hook.writes_copies:
            hooks.append(structs.replace(hook, notify=[]))
    stand_ins = _stand_ins(project)
    # Only a pack or a stand-in accounts for an unknown name. Any other is a slip, which has to stay an error.
    named = {
        name: hook.at
        for hook in (hooks if project.settings.extends else []) + stand_ins
        for name in hook.evaluators or ()
    }
    known = {*BUILT_IN_EVALUATORS, *(spec.id for scope in (*users, project) for spec in scope.evaluators)}
    unrunnable = [
        EvaluatorSpec(id=name, type="command", run="exit 127", at=at) for name, at in named.items() if name not in known
    ]
    settings = Settings(section_aliases=project.settings.section_aliases)
    return structs.replace(
        project,
        settings=settings,
        hooks=hooks + stand_ins,
        evaluators=project.evaluators + unrunnable,
        tools=ToolsFile(tools=tools),
    )


def _stand_ins(project: PolicyFolder) -> list[Hook]:
    """For the custom hooks and the packs that could have found fault with the work: checks that give no result."""
    hooks = [
        structs.replace(
            hook, event=events, evaluators=[f"hook:{hook.id}"], call=None, run=None, timeout=None, notify=[]
        )
        for hook in project.hooks
        if hook.kind == "custom" and (events := [event for event in hook.event if event in _JUDGING_THE_WORK])
    ]
    if project.settings.extends:
        at = project.settings.at.of("extends")
        hooks.append(Hook(id="extends", event=["pre_response"], evaluators=["pack:extends"], at=at))
    return hooks


def _tightened(spec: ToolSpec) -> ToolSpec:
    return structs.replace(
        spec,
        tier=spec.tier if spec.tier in ("irreversible", "forbidden") else None,
        risk_level=spec.risk_level if spec.risk_level == "high" else None,
        preapproved=[],
    )

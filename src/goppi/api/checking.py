"""Everything that `goppi check` looks for: errors, hooks that cannot fire, prose that nothing enforces, examples."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct, structs

from goppi.core.callers import Caller
from goppi.core.errors import Problem, UsageError, suggest
from goppi.core.events import read_event
from goppi.core.hooks import Hook, HookExample
from goppi.core.patterns import is_glob
from goppi.core.policy import Policy
from goppi.core.skills import Skill
from goppi.engine.engine import Engine
from goppi.hosts.registry import HOSTS
from goppi.store.memory import MemoryStore
from goppi.store.opening import open_store
from goppi.suites.cases import read_cases
from goppi.system.code import load_function
from goppi.workflows.loading import workflow_problems
from goppi.workflows.verifying import coverage_problems
from goppi.workspace.dead_patterns import misnamed_tools
from goppi.workspace.loading import load_policy
from goppi.workspace.places import Place, is_trusted
from goppi.workspace.skill_folders import skill_names
from goppi.workspace.skills import add_frontmatter
from goppi.workspace.untrusted import allowing_for_packs

_ORDER = {"error": 0, "warning": 1, "note": 2}
_NO_FRONTMATTER = "Coding agents find a skill by its frontmatter. `goppi check --add-frontmatter` writes it."


class Checked(Struct):
    ok: bool
    workspace: str
    trusted: bool
    counts: dict[str, int]
    problems: list[Problem]
    failed_examples: list[Problem]


def check(place: Place, environ: Mapping[str, str] = os.environ) -> Checked:
    """Reads every file in full, and runs the project's code only if the project is trusted."""
    trusted = is_trusted(place, environ)
    policy = load_policy(place, hosts=HOSTS, trusted=trusted, as_written=True, environ=environ)
    open_store(policy, environ)
    engine = Engine(policy, MemoryStore(), quiet=True)
    problems = list(engine.problems)
    cases = read_cases(policy, engine.evaluators, problems)
    problems += workflow_problems(engine)
    problems += coverage_problems(policy)
    problems += [problem for hook in policy.hooks for problem in _dangling(hook, engine)]
    problems += [skill.at.problem(_NO_FRONTMATTER, "note") for skill in _without_frontmatter(policy)]
    if trusted:
        problems += _code_problems(policy)
    problems = sorted(
        dict.fromkeys(allowing_for_packs(problems)), key=lambda each: (_ORDER[each.severity], each.file, each.line)
    )
    has_errors = any(problem.severity == "error" for problem in problems)
    may_run = [hook for hook in policy.hooks if trusted or hook.kind not in ("custom", "oracle")]
    runnable = [] if has_errors else [(hook, example) for hook in may_run for example in hook.examples]
    failed = [problem for hook, example in runnable for problem in _try(hook, example, policy)]
    counts = {
        "skills": len(policy.skills),
        "hooks": len(policy.hooks),
        "evaluators": len(policy.evaluators),
        "cases": len(cases),
        "examples": len(runnable),
    }
    return Checked(not has_errors and not failed, str(policy.folder), trusted, counts, problems, failed)


def _try(hook: Hook, example: HookExample, policy: Policy) -> Iterator[Problem]:
    """An example speaks for its own hook, so the others stay out of it."""
    alone = structs.replace(policy, hooks=[structs.replace(hook, mode="enforce")])
    engine = Engine(alone, MemoryStore(), quiet=True)
    given = {
        "event": next(
            iter(hook.event or (name for each in engine.bindings for name in each.control.default_events)), None
        ),
        "skill_id": next(iter(hook.applies_to or ()), None),
    }
    try:
        decision = engine.decide(read_event(given | example.event, "example"), Caller(is_example=True))
    except UsageError as error:
        yield example.at.problem(str(error))
        return
    if decision.decision != example.decision:
        yield example.at.problem(
            f"hook '{hook.id}' answers {decision.decision} to this example, not {example.decision}. {decision.reason}"
        )


def _code_problems(policy: Policy) -> Iterator[Problem]:
    for hook in policy.hooks:
        try:
            if hook.call:
                load_function(hook.call, *policy.folders_for(hook.at.file))
        except UsageError as error:
            yield hook.at.problem(f"hook '{hook.id}': {error}")


def _dangling(hook: Hook, engine: Engine) -> Iterator[Problem]:
    skills = skill_names(engine.policy) if hook.applies_to else set()
    for name in hook.applies_to or ():
        if name not in skills:
            message = f"there is no skill '{name}' here, so '{hook.id}' waits for a run that names it."
            yield hook.at.of("applies_to").problem(f"{message} {suggest(name, skills)}", "warning")
    if (when := hook.when) is None:
        return
    for condition in (inner for each in (when, *(when.after or ())) for inner in each.walk()):
        yield from misnamed_tools(condition, engine.policy.tools)
    for name in when.tool_name or ():
        if is_glob(name) or name == "shell" or not engine.finder.tiers.entries([name]):
            continue
        rating = engine.finder.tiers.rating([name], {})
        if (when.tier and rating.tier not in when.tier) or (when.risk_level and rating.risk not in when.risk_level):
            message = f"tools.yaml makes {name} {rating.tier} with {rating.risk} risk, so '{hook.id}' never matches it."
            yield when.at.of("tool_name").problem(message, "warning")


def add_missing_frontmatter(place: Place) -> list[str]:
    """Returns the files that it has changed."""
    skills = _without_frontmatter(load_policy(place, hosts=HOSTS))
    for skill in skills:
        add_frontmatter(skill)
    return [skill.at.file for skill in skills]


def _without_frontmatter(policy: Policy) -> list[Skill]:
    """Of the workspace itself. A pack's files are not the user's to change."""
    own = (skill for skill in policy.skills.values() if Path(skill.at.file).is_relative_to(policy.folder / "skills"))
    return [skill for skill in own if not skill.has_frontmatter]

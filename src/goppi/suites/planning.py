"""Makes a plan from what the user asked for and what the hooks say."""

import functools
from collections.abc import Iterable
from datetime import UTC, datetime

from msgspec import structs

from goppi.core.decisions import REFUSING
from goppi.core.errors import UsageError, raise_on_errors
from goppi.core.fixtures import PublishedCase
from goppi.core.hooks import BudgetThresholds, DecisionMap, Hook, SuiteControls
from goppi.core.masking import Masker
from goppi.core.patterns import composed
from goppi.core.policy import Policy
from goppi.core.text import one_line
from goppi.engine.engine import Engine
from goppi.runtimes.runtime import Runtime
from goppi.suites.cases import ReadyCase
from goppi.suites.choosing import CaseKey
from goppi.suites.frozen import frozen_conditions, watched_conditions
from goppi.suites.journal import new_suite_id
from goppi.suites.plan import PlannedCase, SuiteOptions, SuitePlan, case_names
from goppi.suites.results import Gate
from goppi.suites.sandboxing import sandbox_use

DEFAULT_REPEAT = 5
MAX_TRIALS = 1_000_000

_ABOUT_CHARACTERS = 60


def make_plan(engine: Engine, cases: dict[CaseKey, ReadyCase], runtime: Runtime, options: SuiteOptions) -> SuitePlan:
    _require_inputs(cases.values())
    policy, skills = engine.policy, list(dict.fromkeys(skill_id for skill_id, _ in cases))
    controls = {skill_id: [each for _, each in _suite_hooks(policy, [skill_id])] for skill_id in skills}
    repeats = {skill_id: max((each.repeat or 0 for each in controls[skill_id]), default=0) for skill_id in skills}
    budgets = {skill_id: _run_budget(policy, skill_id) for skill_id in skills}
    every = [each for _, each in _suite_hooks(policy, skills)]
    if options.max_cost is None:
        caps = [each.max_suite_cost_usd for each in every if each.max_suite_cost_usd is not None]
        options = structs.replace(options, max_cost=min(caps, default=None))
    frozen = frozen_conditions(policy, cases.values(), runtime, options.without_skill)
    use = sandbox_use(policy, cases.values(), runtime, options)
    masker = Masker()
    masked_tags = functools.cache(lambda tags: list(dict.fromkeys(composed(masker.text(tag)) for tag in tags)))
    plan = SuitePlan(
        suite_id=new_suite_id(),
        started=datetime.now(UTC),
        installs_skills=True,
        options=options,
        cases=[
            PlannedCase(
                case_id=case.spec.id,
                skill_id=case.skill_id,
                repeat=options.repeat or case.spec.repeat or repeats[case.skill_id] or DEFAULT_REPEAT,
                name=name,
                about=one_line(masker.text(case.spec.description or ""), _ABOUT_CHARACTERS) if case.dataset else "",
                tags=masked_tags(tuple(case.spec.tags)),
                task_hash=case.task_hash,
                check_hashes=case.check_hashes(policy),
                should_fire=case.should_fire,
                run_budget=budgets[case.skill_id],
                scores=case.score_names(engine.evaluators),
            )
            for case, name in zip(cases.values(), case_names(list(cases)), strict=True)
        ],
        gates=make_gates(policy, skills, options),
        runtime=frozen["runtime"],
        model=runtime.model,
        simulated=runtime.simulated,
        sandbox=use,
        frozen=frozen | ({"sandbox": "off"} if use.is_off else {}),
        watched=watched_conditions(frozen, [name for each in every for name in each.freeze]),
    )
    if plan.trials > MAX_TRIALS:
        raise UsageError(f"That is {plan.trials:,} trials, and a suite has at most {MAX_TRIALS:,}. Lower the repeats.")
    if options.early_stop and all(gate.per_case for gate in plan.gates):
        raise UsageError("--early-stop needs a gate to settle. Add --min-success-rate.")
    return plan


def _require_inputs(cases: Iterable[ReadyCase]) -> None:
    """Only of the evals that are chosen, so that one with a missing file does not keep the others from running."""
    raise_on_errors(
        spec.at.problem(
            f"eval {spec.id} needs {', '.join(spec.missing_inputs)}. "
            "Put it in the skill's evals/files/, or choose the other evals with --case."
        )
        for case in cases
        if isinstance(spec := case.spec, PublishedCase) and spec.missing_inputs
    )


def make_gates(policy: Policy, skills: list[str | None], options: SuiteOptions) -> list[Gate]:
    """An option stands in place of the hooks. Cases that nothing gates have to pass every trial."""
    gates = []
    for name, per_case in (("min_success_rate", False), ("min_case_success_rate", True)):
        if (rate := getattr(options, name)) is not None:
            gates.append(Gate(min_success_rate=rate, per_case=per_case, source=f"--{name.replace('_', '-')}"))
            continue
        for hook, controls in _suite_hooks(policy, skills):
            if (rate := getattr(controls, name)) is not None:
                its_skills = _part([skill for skill in skills if _applies(hook, skill)], skills)
                gates.append(
                    Gate(min_success_rate=rate, per_case=per_case, skills=its_skills, source=f"hook {hook.id}")
                )
    ungated = [skill for skill in skills if not any(gate.covers(skill) for gate in gates)]
    if ungated and options.baseline is None:
        gates.append(Gate(min_success_rate=1, skills=_part(ungated, skills)))
    return gates


def _part(some: list[str | None], skills: list[str | None]) -> tuple[str | None, ...] | None:
    return None if some == skills else tuple(some)


def _applies(hook: Hook, skill_id: str | None) -> bool:
    return hook.mode == "enforce" and hook.applies_to_any([skill_id])


def _suite_hooks(policy: Policy, skills: list[str | None]) -> list[tuple[Hook, SuiteControls]]:
    return [
        (hook, hook.controls)
        for hook in policy.hooks
        if hook.controls and any(_applies(hook, skill_id) for skill_id in skills)
    ]


def _run_budget(policy: Policy, skill_id: str | None) -> float | None:
    """The lowest dollar limit that holds for a whole run, whatever the agent does."""
    limits = [
        hook.limits.max_run_cost_usd * (hook.thresholds or BudgetThresholds()).block_at
        for hook in policy.hooks
        if hook.limits and hook.limits.max_run_cost_usd is not None and _applies(hook, skill_id)
        if hook.when is None and hook.per != "turn" and _refuses(hook.decision or DecisionMap())
    ]
    return min(limits, default=None)


def _refuses(decisions: DecisionMap) -> bool:
    return (decisions.on_block or decisions.always or "stop_and_report") in REFUSING

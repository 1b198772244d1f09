"""Runs an evaluator over labelled examples."""

import functools
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from goppi.calibration.labels import LabelledAnswer
from goppi.core.errors import UsageError, suggest
from goppi.core.evaluation import Sample
from goppi.core.events import Event
from goppi.core.masking import Masker, shorten
from goppi.core.policy import Policy
from goppi.core.verdicts import Verdict
from goppi.engine.engine import Engine
from goppi.engine.hindsight import shown_records
from goppi.evaluators.calibrations import Calibration, Outlier, named_in, save_calibration
from goppi.evaluators.judges import total_spent
from goppi.statistics.agreement import Confusion, kappa, kappa_interval
from goppi.statistics.correction import why_not_correctable
from goppi.statistics.intervals import wilson
from goppi.workspace.fixtures import read_fixtures, rows_as_cases

_NOT_MEASURABLE = {
    "human": "only asks a person, so it has no verdicts to measure",
    "command": "checks files and never sees a response, so labels cannot measure it",
}
_SHOWN_CHARACTERS = 2000
_OUTAGE_AFTER = 12
"""A judge that has answered none of this many requests is down, and each further one would wait out its retries."""


def measurable_evaluators(engine: Engine) -> list[str]:
    """Those that give a verdict on a response, the workspace's own first."""
    own = engine.policy.evaluators
    names = [name for name in engine.evaluators.ids() if name not in own or own[name].type not in _NOT_MEASURABLE]
    return sorted(names, key=lambda name: name not in own)


def require_measurable(engine: Engine, evaluator_id: str) -> None:
    if (spec := engine.policy.evaluators.get(evaluator_id)) and spec.type in _NOT_MEASURABLE:
        raise UsageError(f"'{evaluator_id}' {_NOT_MEASURABLE[spec.type]}.")
    if evaluator_id not in (known := measurable_evaluators(engine)):
        raise UsageError(f"There is no evaluator '{evaluator_id}'. {suggest(evaluator_id, known)}")


def calibrate(
    engine: Engine,
    evaluator_id: str,
    examples: Sequence[LabelledAnswer],
    *,
    skill_id: str | None = None,
    known: Mapping[str, Verdict] | None = None,
    concurrency: int = 4,
    on_judged: Callable[[], None] = lambda: None,
) -> Calibration:
    """Stores the result for suites to use. `known` holds, by example id, verdicts that need not be asked for again."""
    require_measurable(engine, evaluator_id)
    policy, evaluators, reused = engine.policy, engine.evaluators, known or {}
    if skill_id is not None and skill_id not in policy.skills:
        raise UsageError(f"There is no skill '{skill_id}'. {suggest(skill_id, policy.skills)}")
    usual_skill = _only_skill_of(policy, evaluator_id) if evaluators.asks_judge(evaluator_id) else None
    masker = Masker()
    labelled = [example for example in examples if example.passed is not None]

    def verdict_on(example: LabelledAnswer) -> Verdict:
        if example.id in reused:
            return reused[example.id or ""]
        skill = policy.skills.get(skill_id or (example.skill_id if example.run_id else usual_skill) or "")
        records = functools.cache(lambda: list(shown_records(engine.store, example.run_id)) if example.run_id else [])
        trial = next((record.trial for record in records()[:1]), None)
        sample = Sample(
            event=Event(event="pre_response", run_id="calibration", response=example.response),
            root=policy.root,
            records=records,
            mask=masker.text,
            environ=os.environ,
            input=example.input,
            attachments=trial.attachments if trial else (),
            skill=skill,
        )
        return evaluators.evaluate(evaluator_id, sample)

    verdicts = []
    pool = ThreadPoolExecutor(concurrency)
    try:
        for verdict in (pool.map if evaluators.asks_judge(evaluator_id) else map)(verdict_on, labelled):
            verdicts.append(verdict)
            on_judged()
            if len(verdicts) == _OUTAGE_AFTER and all(map(_judge_was_down, verdicts)):
                break
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # After Ctrl-C, no more is spent.
    not_asked = Verdict(evaluator_id, "not_evaluated", "Not judged, as the judge is down.")
    verdicts += [not_asked] * (len(labelled) - len(verdicts))
    result = _measured(engine, evaluator_id, list(zip(labelled, verdicts, strict=True)), masker)
    result.unlabelled = len(examples) - len(labelled)
    if result.confusion.total:
        save_calibration(engine.store, result)
    return result


def _only_skill_of(policy: Policy, evaluator_id: str) -> str | None:
    """The skill whose criteria the judge is given in suites, if all cases that name the evaluator have the same."""
    skills = {
        fixture.skill_id
        for fixture in read_fixtures(policy, [])
        for case in (*fixture.cases, *itertools.islice(rows_as_cases(fixture, policy, []), 1))
        if evaluator_id in case.evaluator_ids()
    }
    return skills.pop() if len(skills) == 1 else None


def _judge_was_down(verdict: Verdict) -> bool:
    return verdict.code == "judge_error" and verdict.usage is None


def _measured(
    engine: Engine, evaluator_id: str, pairs: list[tuple[LabelledAnswer, Verdict]], masker: Masker
) -> Calibration:
    judged = [(example, verdict) for example, verdict in pairs if verdict.verdict != "not_evaluated"]
    errors = [_outlier(*pair, masker) for pair in pairs if pair[1].verdict == "not_evaluated"]
    table = Confusion.of((bool(example.passed), verdict.verdict == "pass") for example, verdict in judged)
    refusal = why_not_correctable(table)
    if len(errors) * 5 > len(pairs):  # Those left may be the easy ones.
        refusal = f"{len(errors)} of {len(pairs)} examples got no verdict. Fix that, and calibrate again."
    agreed = table.true_pass + table.true_fail
    return Calibration(
        evaluator=evaluator_id,
        evaluator_version=engine.evaluators.version(evaluator_id),
        judge_models=sorted(named_in((verdict for _, verdict in judged), "models")),
        criteria=sorted(named_in((verdict for _, verdict in judged), "criteria")),
        calibrated=engine.clock(),
        labels=len(pairs),
        not_evaluated=len(errors),
        confusion=table,
        false_pass_rate=_share(table.false_pass, table.labelled_fail),
        false_pass_interval=wilson(table.false_pass, table.labelled_fail),
        false_fail_rate=_share(table.false_fail, table.labelled_pass),
        false_fail_interval=wilson(table.false_fail, table.labelled_pass),
        agreement=_share(agreed, table.total),
        agreement_interval=wilson(agreed, table.total),
        kappa=kappa(table),
        kappa_interval=kappa_interval(table),
        correctable=refusal is None,
        correction_refused=refusal,
        cost=total_spent(verdict for _, verdict in pairs)[1],
        disagreements=[_outlier(*pair, masker) for pair in judged if pair[0].passed == pair[1].failed],
        errors=errors,
    )


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _outlier(example: LabelledAnswer, verdict: Verdict, masker: Masker) -> Outlier:
    def shown(text: str) -> str:
        return shorten(masker.text(text), _SHOWN_CHARACTERS)

    criteria = (verdict.evidence or {}).get("criteria", {})
    return Outlier(
        line=example.line,
        id=example.id,
        input=example.input and shown(example.input),
        response=shown(example.response),
        label="pass" if example.passed else "fail",
        verdict=verdict.verdict,
        reason=shown(verdict.reason or " ".join(f"{name}: {each['reason']}" for name, each in criteria.items())),
    )

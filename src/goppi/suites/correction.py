"""A suite's success rate, corrected for the errors of each calibrated evaluator that decided its trials."""

from collections import Counter
from collections.abc import Sequence

from goppi.core.verdicts import Verdict
from goppi.engine.engine import Engine
from goppi.evaluators.calibrations import Calibration, calibrations, named_in
from goppi.runs.results import Evaluation, evaluations_of
from goppi.statistics.correction import CannotCorrect, CorrectedRate, Judged, corrected_rate
from goppi.suites.results import SuiteReport


def corrected_rates(engine: Engine, report: SuiteReport) -> list[CorrectedRate]:
    """One entry for each evaluator that was ever calibrated, and that a case names or whose hook stepped in."""
    known = calibrations(engine.store)
    if not known:
        return []
    results = (trial for case in report.cases for trial in case.trials)
    trials = evaluations_of(engine.store, results, report.rescored_from and report.suite_id)
    used = {check.evaluator for trial in trials for check in _checks(trial)}
    enforced = _enforced(engine, report)
    entries = []
    for evaluator_id in sorted({*used, *enforced}.intersection(each.evaluator for each in known)):
        entry = CorrectedRate(evaluator=evaluator_id)
        try:
            if hook_id := enforced.get(evaluator_id):
                raise CannotCorrect(
                    f"The hook {hook_id} let it turn answers away, so its errors on those that are left are unknown. "
                    "Grade with another evaluator under `expected.evaluators`, and calibrate that."
                )
            calibration = _calibration_for(evaluator_id, trials, known)
            entry.labels = calibration.confusion.total
            _require_fair_sample(evaluator_id, report, trials)
            rate, (low, high) = corrected_rate(_judged(evaluator_id, report, trials), calibration.confusion)
            # As for the plain rate, the interval reaches up to every incomplete trial passing.
            entry.success_rate, entry.interval = rate, (low, min(high + report.incomplete / report.counted, 1))
        except CannotCorrect as error:
            entry.refused = str(error)
        entries.append(entry)
    return entries


def _enforced(engine: Engine, report: SuiteReport) -> dict[str, str]:
    """By evaluator, a hook that acted on its verdicts in this suite. To warn or observe changes no answer."""
    return {
        evaluator_id: hook.id
        for hook in engine.policy.hooks
        if hook.mode == "enforce" and report.interventions.get(hook.id, {}).keys() - {"warn"}
        for evaluator_id in hook.evaluators or ()
    }


def _checks(trial: Evaluation, evaluator_id: str | None = None) -> list[Verdict]:
    return [check for check in trial.checks_made if evaluator_id in (None, check.evaluator)]


def _calibration_for(evaluator_id: str, trials: Sequence[Evaluation], known: Sequence[Calibration]) -> Calibration:
    checks = [check for trial in trials for check in _checks(trial, evaluator_id)]
    versions = {check.evidence["version"] for check in checks if check.evidence and "version" in check.evidence}
    models, criteria = named_in(checks, "models"), named_in(checks, "criteria")
    again = f"Run `goppi calibrate {evaluator_id}` again"
    same_version = [each for each in known if each.evaluator == evaluator_id and {each.evaluator_version} == versions]
    if not same_version:
        raise CannotCorrect(f"The calibration is for another version of the evaluator or its judge. {again}.")
    same_judge = [each for each in same_version if models <= set(each.judge_models)]
    if not same_judge:
        was, now = ", ".join(same_version[-1].judge_models), ", ".join(sorted(models))
        raise CannotCorrect(f"The calibration is for the judge {was}, and these trials had {now}. {again}.")
    calibration = next((each for each in reversed(same_judge) if not criteria or criteria == set(each.criteria)), None)
    if calibration is None:
        raise CannotCorrect(
            f"These trials were judged with other skill criteria than the labels were. {again}, "
            "with --skill or on a --sample of these trials."
        )
    if calibration.correction_refused:
        raise CannotCorrect(calibration.correction_refused)
    return calibration


def _require_fair_sample(evaluator_id: str, report: SuiteReport, trials: Sequence[Evaluation]) -> None:
    """The error rates hold for one verdict on one answer that the verdict did not shape."""
    if report.stopped_early:
        raise CannotCorrect("The suite stopped early on the judge's verdicts. Run it without --early-stop.")
    verdicts = [_checks(trial, evaluator_id) for trial in trials]
    if any(len(checks) > 1 for checks in verdicts):
        raise CannotCorrect("It judged several turns of one trial, and its errors were measured on single answers.")
    if any(check.needs_review for checks in verdicts for check in checks):
        raise CannotCorrect("People decide its doubtful trials, so its measured errors do not apply to the rest.")


def _judged(evaluator_id: str, report: SuiteReport, trials: Sequence[Evaluation]) -> Judged:
    decided: Counter[str] = Counter()
    for trial in trials:
        objections = [check.evaluator for check in _checks(trial) if check.verdict != "pass"]
        if trial.status == "passed" and _checks(trial, evaluator_id):
            decided["passed"] += 1
        elif (trial.status, trial.code) == ("failed", evaluator_id) and objections == [evaluator_id]:
            decided["failed"] += 1
    if not decided:
        raise CannotCorrect("It decided none of these trials.")
    other_passed = report.counts["passed"] - decided["passed"]
    return Judged(decided["passed"], decided["failed"], other_passed, report.counted - decided.total() - other_passed)

"""Works out a suite's report from its journal."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from msgspec import structs

from goppi.runs.results import STATUSES, TrialResult
from goppi.runtimes.opening import capabilities_of
from goppi.statistics import rates
from goppi.statistics.intervals import Interval, interval_for_new_cases, interval_for_these_cases
from goppi.statistics.rates import Latency, Tally, percentile
from goppi.statistics.sequential import anytime_interval
from goppi.suites.gates import EarlyStopper, judge_gate, overall
from goppi.suites.journal import SuiteJournal
from goppi.suites.results import CaseReport, EarlyStop, Figures, Firing, FiringRate, Gate, GateResult, SuiteReport

_MOST_TAGS = 64
_NO_ANSWER = frozenset({"crash", "timeout"})


class _Trials:
    """One case's trials."""

    def __init__(self, journal: SuiteJournal, index: int, settled: bool) -> None:
        self.case = case = journal.plan.cases[index]
        attempts = [journal.attempts.get((index, trial)) for trial in range(case.repeat)]
        self.paid_for = [result for tried in attempts for result in tried or ()]
        self.results = [
            tried[-1] if tried else TrialResult(run_id=None, case_id=case.case_id, trial=trial, status="not_run")
            for trial, tried in enumerate(attempts)
        ]
        statuses = [result.status for result in self.results]
        self.passed, self.failed = statuses.count("passed"), statuses.count("failed")
        ran = (result for result in self.results if result.status not in ("error", "not_run"))
        self.fired = [result.skill_fired for result in ran if result.skill_fired is not None]
        self.skipped = attempts.count(None) if settled else 0
        self.tally = Tally(self.passed, case.repeat - self.skipped)
        self.at_best = Tally(self.tally.trials - self.failed, self.tally.trials)
        self.scores: dict[str, list[float]] = {}
        for result in self.results:
            for name, score in result.scores.items():
                self.scores.setdefault(name, []).append(score)

    def count_failures_as_zero(self, measured: Collection[str]) -> None:
        """Leaving out the trials that crashed, or failed a cheaper check, would raise the mean of a worse agent.

        Zeros alone are no mean, though, unless the suite has `measured` that score and every trial here has failed.
        """
        for name in dict.fromkeys(self.case.scores):
            if name in self.scores or (name in measured and self.failed == self.tally.trials > 0):
                unscored = (each for each in self.results if each.status == "failed" and name not in each.scores)
                self.scores.setdefault(name, []).extend(0.0 for _ in unscored)


def summarize(journal: SuiteJournal) -> SuiteReport:
    plan, stopper = journal.plan, EarlyStopper(journal)
    settled = stopper.settled()
    groups = [_Trials(journal, index, settled is not None) for index in range(len(plan.cases))]
    measured = {name for group in groups for name in group.scores}
    for group in groups if measured else ():
        group.count_failures_as_zero(measured)
    stopped = any(group.skipped for group in groups)
    cases = [_case_report(group, stopped) for group in groups]
    results = [result for group in groups for result in group.results]
    flaky = sum(case.flaky for case in cases)
    started = [case for case in cases if case.counted]
    frozen, changes = _with_models(journal, groups)
    report = SuiteReport(
        **_figures(groups, stopped),
        suite_id=plan.suite_id,
        started=plan.started,
        seconds=round(journal.elapsed, 3),
        runtime=plan.runtime,
        model=plan.model,
        simulated=plan.simulated,
        replayed_from=plan.options.replay,
        sandbox=plan.sandbox,
        without_skill=plan.options.without_skill,
        variant=plan.options.variant,
        matrix_id=plan.matrix_id,
        firing=_firing(groups),
        rescored_from=plan.rescored_from,
        chosen=plan.options.chosen,
        gates=[judge_gate(gate, cases) for gate in plan.gates],
        invalid_because=journal.invalid_because + changes,
        measured=any(result.status not in ("error", "not_run") and result.code not in _NO_ANSWER for result in results),
        halted=journal.halted,
        case_count=len(cases),
        flaky_cases=flaky,
        flaky_rate=None if stopped and not any(case.counted > 1 for case in cases) else flaky / len(started),
        disagreement_rate=None if stopped else rates.disagreement([_finished(case) for case in cases]),
        known_cost=_known_cost(list(journal.paid_for())),
        worst_case_cost=plan.worst_case_cost,
        max_cost=plan.options.max_cost,
        tokens=sum(result.tokens for result in journal.paid_for()),
        judge_errors=sum(result.judge_errors for result in results),
        interventions=_interventions(results),
        stopped_early=stopped,
        frozen=frozen,
        skills={
            skill: Figures(**_figures([group for group in groups if group.case.skill_id == skill], stopped))
            for skill in dict.fromkeys(case.skill_id for case in plan.cases if case.skill_id)
        },
        tags={tag: Figures(**_figures(tagged, stopped)) for tag, tagged in _by_tag(groups).items()},
        cases=cases,
    )
    report.interval_new_cases = _hull(
        report.interval,
        interval_for_new_cases([group.tally for group in groups]),
        interval_for_new_cases([group.at_best for group in groups]),
    )
    if stopped:
        _record_early_stop(report, stopper, plan.gates)
    report.valid = not report.invalid_because
    report.outcome = overall(gate.outcome for gate in report.gates) if report.valid else "incomplete"
    return report


def _by_tag(groups: Sequence[_Trials]) -> dict[str, list[_Trials]]:
    """Of very many tags, those with the most cases."""
    counts = Counter(tag for group in groups for tag in group.case.tags)
    telling = Counter({tag: count for tag, count in counts.items() if 1 < count < len(groups)})
    tagged: dict[str, list[_Trials]] = {tag: [] for tag in sorted(dict(telling.most_common(_MOST_TAGS)))}
    for group in groups if tagged else ():
        for tag in tagged.keys() & group.case.tags:
            tagged[tag].append(group)
    return tagged


def _case_report(group: _Trials, stopped: bool) -> CaseReport:
    return CaseReport(
        **_figures([group], stopped),
        case_id=group.case.case_id,
        skill_id=group.case.skill_id,
        about=group.case.about,
        tags=group.case.tags,
        flaky=group.passed > 0 and group.failed > 0,
        should_fire=group.case.should_fire,
        firing=_firing_rate([group]),
        trials=group.results,
    )


def _figures(groups: Sequence[_Trials], stopped: bool) -> dict[str, Any]:
    """The fields of `Figures`."""
    results = [result for group in groups for result in group.results]
    paid_for = [result for group in groups for result in group.paid_for]
    counts: dict[str, int] = dict.fromkeys(STATUSES, 0)
    blocks = approvals = 0
    for result in results:
        counts[result.status] += 1
        blocks, approvals = blocks + result.hook_blocks, approvals + result.approvals
    scores = _scores(groups)
    is_priced = any(result.cost is not None for result in paid_for) and not any(result.unpriced for result in paid_for)
    return {
        **_rates(tuple((group.tally, group.at_best) for group in groups), stopped),
        "planned": len(results),
        "counts": counts,
        "total_cost": _known_cost(paid_for) if is_priced else None,
        "latency": _latency(sorted(result.seconds for result in results if result.status not in ("not_run", "error"))),
        "hook_blocks": blocks,
        "approvals": approvals,
        "skipped": sum(group.skipped for group in groups),
        "scores": {name: round(math.fsum(given) / len(given), 12) for name, given in scores.items()},
        "scored": {name: len(given) for name, given in scores.items()},
    }


@functools.lru_cache(maxsize=64)  # The cases of a dataset come to few different tallies.
def _rates(cases: tuple[tuple[Tally, Tally], ...], stopped: bool) -> dict[str, Any]:
    """Each case as it is and at best. An interval reaches from every incomplete trial failing to every one passing."""
    tallies, at_best = [tally for tally, _ in cases], [best for _, best in cases]
    passed, counted = sum(tally.passed for tally in tallies), sum(tally.trials for tally in tallies)
    if stopped:
        bounds = anytime_interval(passed, counted), anytime_interval(sum(best.passed for best in at_best), counted)
    else:
        bounds = interval_for_these_cases(tallies), interval_for_these_cases(at_best)
    return {
        "success_rate": passed / counted if counted else None,
        "interval": _hull(*bounds),
        # Both estimators need the number of trials to have been fixed beforehand.
        "pass_at_k": {} if stopped else _by_k(rates.pass_at_k(tallies)),
        "pass_hat_k": {} if stopped else _by_k(rates.pass_hat_k(tallies)),
    }


def _scores(groups: Sequence[_Trials]) -> dict[str, list[float]]:
    scores: dict[str, list[float]] = {}
    for group in groups:
        for name, given in group.scores.items():
            scores.setdefault(name, []).extend(given)
    return scores


def _firing(groups: Sequence[_Trials]) -> Firing | None:
    should, should_not = (_firing_rate([each for each in groups if each.case.should_fire == side]) for side in (1, 0))
    return Firing(should_fire=should, should_not_fire=should_not) if should or should_not else None


def _firing_rate(groups: Sequence[_Trials]) -> FiringRate | None:
    if not (tallies := [Tally(sum(group.fired), len(group.fired)) for group in groups if group.fired]):
        return None
    fired, trials = sum(tally.passed for tally in tallies), sum(tally.trials for tally in tallies)
    interval = interval_for_these_cases(tallies)
    wider = _hull(interval, interval_for_new_cases(tallies))
    return FiringRate(fired=fired, trials=trials, rate=fired / trials, interval=interval, interval_new_cases=wider)


def _record_early_stop(report: SuiteReport, stopper: EarlyStopper, gates: Sequence[Gate]) -> None:
    """The tests' conclusions stand in place of the counts, which the stop has cut short."""
    report.gates = [GateResult(**structs.asdict(gate), outcome=stopper.outcome_of(gate)) for gate in gates]
    report.early_stop = EarlyStop(
        outcome=stopper.settled() or "missed",
        after_trials=stopper.seen,
        trials_saved=report.skipped,
        cost_saved=report.total_cost and round(report.total_cost / report.counted * report.skipped, 10),
        seconds_saved=round(report.seconds / report.counted * report.skipped, 3),
    )


def _with_models(journal: SuiteJournal, groups: Sequence[_Trials]) -> tuple[dict[str, str], list[str]]:
    """The frozen conditions with the model ids that the provider returned, and any change among those."""
    plan = journal.plan
    # An agent of the user's own may choose a model by case, and use more for its helpers. The runner never does.
    by_case = [{result.models[0] for result in group.results if result.models} for group in groups]
    everywhere = sorted({model for result in journal.paid_for() for model in result.models})
    rivals = everywhere if capabilities_of(plan.runtime).calls_the_model else max(map(sorted, by_case), key=len)
    frozen = plan.frozen | ({"model_version": ", ".join(everywhere)} if everywhere else {})
    if len(rivals) > 1 and "model_version" in plan.watched:
        return frozen, [f"model_version changed midway: the provider returned {' and '.join(rivals)}"]
    return frozen, []


def _interventions(results: Sequence[TrialResult]) -> dict[str, dict[str, int]]:
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for result in results:
        for hook_id, decisions in result.interventions.items():
            totals[hook_id].update(decisions)
    return {hook_id: dict(totals[hook_id]) for hook_id in sorted(totals)}


def _finished(case: CaseReport) -> Tally:
    return Tally(case.counts["passed"], case.counts["passed"] + case.counts["failed"])


def _known_cost(results: Sequence[TrialResult]) -> float:
    return round(math.fsum(result.known_cost for result in results), 10)


def _latency(seconds: Sequence[float]) -> Latency | None:
    if not seconds:
        return None
    return Latency(round(sum(seconds) / len(seconds), 6), percentile(seconds, 50), percentile(seconds, 95))


def _by_k(chances: Sequence[float]) -> dict[int, float]:
    return {k: round(chance, 12) for k, chance in enumerate(chances, 1)}


def _hull(*intervals: Interval) -> Interval:
    return min(low for low, _ in intervals), max(high for _, high in intervals)

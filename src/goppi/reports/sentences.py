"""What the terminal summary and the Markdown summary both say about a suite, as plain sentences."""

from collections import Counter

from goppi.core.text import one_line
from goppi.core.wording import counted, dollars, duration, percent, points, some, span
from goppi.runs.results import TrialResult
from goppi.statistics.intervals import Interval, wilson
from goppi.suites.results import CaseReport, Comparison, Figures, GateResult, SandboxUse, SuiteReport

_SANDBOX_PARTS = {
    "commands": "the agent's commands",
    "setup": "setup",
    "checks": "the checks",
    "agent": "the agent, which is your own program",
}
_LEFT_OPEN = {
    "sockets": "use your Unix sockets, such as a container engine's",
    "some_sockets": "use some of your Unix sockets",
    "shared_memory": "share /dev/shm with other trials",
    "file_modes": "change the mode and times of your files",
}
HASHED_CONDITIONS = {
    "model_settings": "the model's settings",
    "skill_version": "the skills",
    "memory_version": "the memory",
    "fixture_version": "the cases",
    "tool_versions": "the agent's own file, its tools or the host's version",
    "agent_code": "the code or prompts that the agent loads",
    "policy_version": "the hooks, evaluators or settings",
    "check_files": "the files that checks and hooks use",
}
_GATE_OUTCOMES = {"met": "met", "missed": "not met", "incomplete": "undecided, as some trials have no result"}


def headline_figures(report: SuiteReport) -> list[tuple[str, str]]:
    rows = [("Trials", tally(report))]
    if report.measured and not report.is_finished:
        rows.append(("Success rate", f"not known yet: {passed_so_far(report)}"))
    elif report.measured:
        rate = f"{percent(report.success_rate)} ({report.counts['passed']:,} of {report.counted:,})"
        intervals = f"{span(report.interval)} for these cases, {span(report.interval_new_cases)} for cases like them"
        rows += [("Success rate", rate), ("95% interval", intervals)]
    else:
        rows.append(("Success rate", "not measured: no trial gave an answer"))
    if report.measured and report.is_finished and (k := len(report.pass_hat_k)) > 1:
        rows += [
            (f"pass@{k}", f"{percent(report.pass_at_k[k])} (at least one of {k} trials of a case passes)"),
            (f"pass^{k}", f"{percent(report.pass_hat_k[k])} (all {k} pass)"),
            ("Flaky", f"{percent(report.flaky_rate)} ({report.flaky_cases} of {counted(report.case_count, 'case')})"),
        ]
    rows += [("Score", score_sentence(report, name)) for name in report.scores]
    rows += _firing_rows(report)
    rows += [("Judge", str(corrected)) for corrected in report.corrected if report.is_finished]
    rows.append(("Cost", cost(report)))
    if report.latency:
        each = f"p50 {duration(report.latency.p50)}, p95 {duration(report.latency.p95)}"
        rows.append(("Time", f"{duration(report.seconds)}; a trial takes {each}"))
    rows.append(("Hooks", f"{counted(report.hook_blocks, 'block')}, {counted(report.approvals, 'hold')}"))
    if report.judge_errors:
        rows.append(("Judge errors", f"{counted(report.judge_errors, 'check')} that a judge could not make"))
    return rows


def score_interval(figures: Figures, name: str) -> Interval:
    trials = figures.scored[name]
    return wilson(figures.scores[name] * trials, trials)  # No score varies more than one that is only ever 0 or 1.


def score_sentence(report: SuiteReport, name: str) -> str:
    low, high = score_interval(report, name)
    return (
        f"{name} {report.scores[name]:.3f} (95% interval {low:.3f} to {high:.3f}, over {scored_trials(report, name)})"
    )


def scored_trials(report: SuiteReport, name: str) -> str:
    zeros = report.scored[name] - sum(name in trial.scores for case in report.cases for trial in case.trials)
    return counted(report.scored[name], "trial") + f"; {zeros:,} failed unscored, counted as 0" * (zeros > 0)


def score_changes(comparison: Comparison) -> list[str]:
    return [
        f"Score {name}: {change.a:.3f} to {change.b:.3f}, {change.difference:+.3f} (95% interval "
        f"{change.interval[0]:+.3f} to {change.interval[1]:+.3f}, over {counted(change.paired_cases, 'paired case')})"
        for name, change in comparison.scores.items()
    ]


def _firing_rows(report: SuiteReport) -> list[tuple[str, str]]:
    if not report.firing:
        return []
    sides = {"should": report.firing.should_fire, "should not": report.firing.should_not_fire}
    return [
        (
            "Firing rate",
            f"{percent(each.rate)} ({each.fired:,} of {each.trials:,}) on prompts that {side} fire the skill; "
            f"95% interval {span(each.interval)}",
        )
        for side, each in sides.items()
        if each
    ]


def tally(figures: Figures) -> str:
    return ", ".join(f"{count:,} {status.replace('_', ' ')}" for status, count in figures.counts.items() if count)


def passed_so_far(figures: Figures) -> str:
    return f"{figures.counts['passed']:,} of {figures.ended:,} passed so far"


def progress(report: SuiteReport) -> str:
    return f"{report.ended:,} of {counted(report.counted, 'trial')} ended"


def is_at_cost_cap(report: SuiteReport) -> bool:
    """A resume would then run nothing without a higher one."""
    return "--max-cost" in (report.halted or "")


def next_step(report: SuiteReport) -> str | None:
    resume = f"`goppi resume {report.rescored_from or report.matrix_id or report.suite_id}`"
    if report.is_running:
        return f"It is still running: {progress(report)}."
    if report.missing and is_at_cost_cap(report):
        return f"Run the missing trials with: {resume[:-1]} --max-cost USD`"
    if report.missing:
        return f"Run the missing trials with: {resume}"
    if report.counts["pending"]:
        return f"Answer the tickets in `goppi approvals list`, then: {resume}"
    return (
        f"Run the trials that met an error again with: {resume[:-1]} --retry-errors 1`"
        if report.counts["error"]
        else None
    )


def paired_cost(comparison: Comparison) -> str:
    a, b = comparison.cost_a, comparison.cost_b
    if a is None and b is None:
        return "not known for either suite"
    if a is None or b is None:
        known, other = ("second", "first") if a is None else ("first", "second")
        return f"{dollars(b if a is None else a)} on the paired cases in the {known} suite; not known for the {other}"
    each = f"a trial {dollars(comparison.cost_per_trial_a)} to {dollars(comparison.cost_per_trial_b)}"
    return f"{dollars(a)} to {dollars(b)} on the paired cases; {each}"


def cost(report: SuiteReport) -> str:
    at_least = f" (at least {dollars(report.known_cost)})" if report.total_cost is None and report.known_cost else ""
    limit = f"; the cap is {dollars(report.max_cost)}" if report.max_cost is not None else ""
    tokens = f", {counted(report.tokens, 'token')}" if report.tokens else ""
    return f"{dollars(report.total_cost)}{at_least}{tokens}{limit}"


def notices(report: SuiteReport, names_absent_skill: bool = True) -> list[str]:
    """What a reader must know before trusting the figures."""
    said = [
        f"Invalid: {reason}. The trials did not all run under the same conditions." for reason in report.invalid_because
    ]
    if report.halted:
        said.append(f"Halted: {report.halted}")
    if report.outcome == "missed" and not report.is_finished:
        said.append("The suite fails whatever the remaining trials come to.")
    if stop := report.early_stop:
        money = f" and about {dollars(stop.cost_saved)}" if stop.cost_saved else ""
        said.append(
            f"Stopped early: {counted(stop.after_trials, 'trial')} settled the gate, which saved "
            f"{counted(stop.trials_saved, 'trial')}, about {duration(stop.seconds_saved)}{money}. "
            "pass@k and pass^k are left out, because stopping biases them."
        )
    if report.max_cost is not None and report.measured and not report.known_cost and report.total_cost is None:
        said.append("The runtime reported no cost, so the cost limit had nothing to count.")
    if report.unfired_hooks:
        said.append(
            f"The agent reported no tool or model call, so these hooks never fired: {', '.join(report.unfired_hooks)}. "
            "Send its calls through `task.run`, `goppi decide` or an adapter."
        )
    said += _sandbox_sentences(report.sandbox)
    if report.without_skill and names_absent_skill:
        said.append("The agent did not have the skill.")
    elif (
        report.frozen.get("skill_version", "none") != "none"
        and report.measured
        and not (report.firing or report.without_skill)
    ):
        said.append("The skill's text was put in the prompt, so this does not show whether a model would load it.")
    elif report.firing and (
        pasted := sum(bool(case.skill_id and case.counts["passed"] and not case.firing) for case in report.cases)
    ):
        said.append(
            f"In {counted(pasted, 'case')} that passed, the skill's text was put in the prompt. "
            "Add 'skill_used' there to see whether a model would load it."
        )
    if report.rescored_from:
        said.append(f"These are the answers of {report.rescored_from}, graded again. The agent was not called.")
    if report.replayed_from:
        said += _replay_sentences(report)
    if report.simulated:
        said.append(
            "The model is simulated, so these figures describe no real model. For a real one, change `model:` in "
            "harness.yaml, or add --model anthropic:claude-sonnet-5-5."
        )
    return said


def _replay_sentences(report: SuiteReport) -> list[str]:
    said = f"This is a replay of the model replies in {report.replayed_from}"
    graded = [trial for case in report.cases for trial in case.trials if trial.status in ("passed", "failed")]
    if unheard := sum(not trial.model_calls for trial in graded):
        said += (
            f". In {counted(unheard, 'trial')} the agent sent no model request through goppi, so the agent was not "
            "replayed. If it asked a model, that call was live, and its cost is not counted."
        )
    else:
        said += ", so it measures no model."
    scorers = "If a scorer's own code asks a model, that call is live, and its cost is not counted."
    return [said, *[scorers] * bool(report.scores)]


def _sandbox_sentences(use: SandboxUse) -> list[str]:
    confined, not_confined = (
        ", ".join(_SANDBOX_PARTS[part] for part in parts) for parts in (use.confined, use.not_confined)
    )
    if use.is_off:
        return [f"The sandbox was off, so these could read the answers and your files: {not_confined}."]
    said = [f"In the sandbox: {confined}."] * bool(confined) + [f"Not confined: {not_confined}."] * bool(not_confined)
    if use.left_open:
        said.append(f"Here a confined command can still {'; '.join(_LEFT_OPEN[each] for each in use.left_open)}.")
    return [" ".join(said)] if said else []


def gate_sentence(gate: GateResult) -> str:
    failing = f" by {some(gate.failing_cases, 10)}" if gate.failing_cases else ""
    return f"{gate_terms(gate)}: {_GATE_OUTCOMES[gate.outcome]}{failing}"


def gate_terms(gate: GateResult) -> str:
    whose = "each case" if gate.per_case else "success rate"
    skills = f" of {', '.join(skill or 'cases with no skill' for skill in gate.skills)}" if gate.skills else ""
    source = "the default; set it with --min-success-rate" if gate.source == "default" else gate.source
    return f"{whose}{skills} at least {percent(gate.min_success_rate)} ({source})"


def comparison_sentence(comparison: Comparison) -> str:
    verdict, (low, high) = comparison.verdict.replace("_", " ").capitalize(), comparison.interval
    if any(comparison.unended):
        sides = (
            f"{counted(count, 'trial')} of {side}"
            for side, count in zip("AB", comparison.unended, strict=True)
            if count
        )
        rest = f"The size of the difference is not known yet, with {' and '.join(sides)} still to end."
        return f"{verdict}: {comparison.reason}. {rest}"
    return (
        f"{verdict}: {points(comparison.difference)} points "
        f"({percent(comparison.success_rate_a)} to {percent(comparison.success_rate_b)}), 95% interval "
        f"{points(low)} to {points(high)} over {counted(comparison.paired_cases, 'paired case')}; {comparison.reason}."
    )


def condition_change(name: str, before: str | None, after: str | None) -> str:
    """Two hashes tell a reader nothing, so a condition that is one is put in words."""
    if name in HASHED_CONDITIONS:
        return f"{name} differs: a change in {HASHED_CONDITIONS[name]}"
    return f"{name} differs: {one_line(before, 60)} to {one_line(after, 60)}"


def weakest_cases(report: SuiteReport) -> list[CaseReport]:
    imperfect = [case for case in report.cases if case.counts["passed"] < case.counted]
    return sorted(imperfect, key=lambda case: case.success_rate or 0)


def common_problems(cases: list[CaseReport]) -> list[tuple[int, TrialResult]]:
    """Each kind of bad outcome, the commonest first, with how often it came and its first trial."""
    trials = [trial for case in cases for trial in case.trials if trial.run_id and trial.status != "passed"]
    first = {(trial.status, trial.code): trial for trial in reversed(trials)}
    return [
        (count, first[kind]) for kind, count in Counter((trial.status, trial.code) for trial in trials).most_common()
    ]

"""How each tool, agent type, skill and hook has fared over the stored runs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import get_args

from msgspec import Struct

from goppi.core.decisions import HOLDING, REFUSING, DecisionName
from goppi.core.storage import Store
from goppi.core.tiers import Tier
from goppi.runs.index import EVERY_RUN, RunFilter, open_index
from goppi.runs.summaries import Activity, CallTally, add_up, latency_at
from goppi.statistics.rates import Latency

_TALLIES_HELD = 512


class CallFigures(Struct, kw_only=True):
    calls: int
    """Attempts, whatever was decided. Asking again about a held call adds none."""
    ok: int
    failures: int
    not_found: int
    failure_rate: float | None
    """Failures among the calls that succeeded or failed. Pending, refused and not-found calls are neither."""
    streaks: int
    longest_streak: int
    longest_failure_streak: int
    transient_retries: int
    """Calls that the agent itself repeated after a time-out, a rate limit or the like."""
    latency: Latency | None
    mean_result_characters: int | None
    total_tokens: int
    cost: float | None
    blocks: int
    approvals: int
    highest_tier: Tier | None


class HookFigures(Struct):
    calls: int = 0
    """The events on which it voted."""
    blocks: int = 0
    approvals: int = 0
    warnings: int = 0
    would_block: int = 0
    """In observe mode, as is `would_hold`."""
    would_hold: int = 0


class Stats(Struct, kw_only=True):
    runs: int
    statuses: dict[str, int]
    total: CallFigures
    tools: dict[str, CallFigures]
    agent_types: dict[str, CallFigures]
    skills: dict[str, CallFigures]
    hooks: dict[str, HookFigures]
    tools_by_agent_type: dict[str, dict[str, CallFigures]]
    unreadable: dict[str, str | None]
    """The cause, by run. These runs are in no other figure but `runs` and `statuses`."""


def collect_stats(store: Store, workspace: Path, chosen: RunFilter = EVERY_RUN) -> Stats:
    """Each table has its busiest row first. `workspace` is `policy.folder`."""
    with open_index(store, workspace) as index:
        statuses = index.statuses(chosen)
        tallies, votes = _combine(index.activities(chosen))
        broken = index.summaries(RunFilter(period=chosen.period, status="unreadable"))
        unreadable = {run.run_id: run.error for run in broken} if "unreadable" in statuses else {}
    agent_types = _table(tallies, lambda tally: tally.agent_type)
    return Stats(
        runs=sum(statuses.values()),
        statuses=statuses,
        total=_figures(add_up([CallTally("", "", ""), *tallies])),
        tools=_table(tallies, lambda tally: tally.tool),
        agent_types=agent_types,
        skills=_table(tallies, lambda tally: tally.skill),
        hooks=_hook_table(votes),
        tools_by_agent_type={
            name: _table([tally for tally in tallies if tally.agent_type == name], lambda tally: tally.tool)
            for name in agent_types
        },
        unreadable=unreadable,
    )


def _combine(activities: Iterable[Activity]) -> tuple[list[CallTally], Counter[tuple[str, DecisionName, bool]]]:
    groups: dict[tuple[str, str, str], list[CallTally]] = defaultdict(list)
    votes: Counter[tuple[str, DecisionName, bool]] = Counter()
    for activity in activities:
        for tally in activity.tallies:
            group = groups[tally.tool, tally.agent_type, tally.skill]
            group.append(tally)
            if len(group) > _TALLIES_HELD:
                group[:] = [add_up(group)]
        for hook_id, decision, observed, count in activity.votes:
            votes[hook_id, decision, observed] += count
    return [add_up(group) for group in groups.values()], votes


def _table(tallies: list[CallTally], name_of: Callable[[CallTally], str]) -> dict[str, CallFigures]:
    groups: dict[str, list[CallTally]] = defaultdict(list)
    for tally in tallies:
        groups[name_of(tally)].append(tally)
    rows = {name: _figures(add_up(group)) for name, group in groups.items() if name}
    return dict(sorted(rows.items(), key=lambda row: (-row[1].calls, row[0])))


def _figures(tally: CallTally) -> CallFigures:
    judged, timed = tally.ok + tally.failures, tally.latencies
    results = judged + tally.not_found
    return CallFigures(
        calls=tally.calls,
        ok=tally.ok,
        failures=tally.failures,
        not_found=tally.not_found,
        failure_rate=tally.failures / judged if judged else None,
        streaks=tally.streaks,
        longest_streak=tally.longest_streak,
        longest_failure_streak=tally.longest_failure_streak,
        transient_retries=tally.transient_retries,
        latency=Latency(round(tally.seconds / len(timed), 6), *latency_at(timed, 0.5, 0.95)) if timed else None,
        mean_result_characters=tally.result_characters // results if results else None,
        total_tokens=tally.tokens,
        cost=tally.known_cost,
        blocks=tally.blocks,
        approvals=tally.approvals,
        highest_tier=get_args(Tier)[tally.highest_tier] if tally.highest_tier >= 0 else None,
    )


def _hook_table(votes: Counter[tuple[str, DecisionName, bool]]) -> dict[str, HookFigures]:
    hooks: dict[str, HookFigures] = defaultdict(HookFigures)
    for (hook_id, decision, observed), count in votes.items():
        figures = hooks[hook_id]
        figures.calls += count
        if observed:
            figures.would_block += count * (decision in REFUSING)
            figures.would_hold += count * (decision in HOLDING)
        else:
            figures.blocks += count * (decision in REFUSING)
            figures.approvals += count * (decision in HOLDING)
            figures.warnings += count * (decision in ("warn", "summarize_remaining_plan"))
    return dict(sorted(hooks.items(), key=lambda row: (-row[1].calls, row[0])))

"""Folds a run's records into what lists and statistics need, so that its trace is read once."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import accumulate
from operator import attrgetter

from msgspec import Struct

from goppi.core.decisions import HOLDING, REFUSING, DecisionName
from goppi.core.echoes import LONGEST_ECHO
from goppi.core.error_text import is_transient
from goppi.core.errors import GoppiError
from goppi.core.events import Usage
from goppi.core.matching import as_text
from goppi.core.patterns import is_within, relative_to
from goppi.core.records import Record, decode_record
from goppi.core.state import RunState
from goppi.core.storage import Store
from goppi.core.tiers import TIER_RANK
from goppi.engine.hindsight import Hindsight
from goppi.runs.periods import ALWAYS, Period
from goppi.runs.results import read_evaluation
from goppi.runs.status import bears_on_status, status_label

MAIN_AGENT = "main"
STREAK = 3
"""This many calls of one tool in a row are a streak."""

_STEP_SECONDS = [2 ** (step / 8 - 13) for step in range(256)]
_STEP_ENDS = [seconds * 2 ** (1 / 16) for seconds in _STEP_SECONDS[:-1]]
_EPOCH = datetime.fromtimestamp(0, UTC)


class RunSummary(Struct, kw_only=True):
    run_id: str
    status: str
    """As the run's own page shows it, or `unreadable`."""
    started: datetime = _EPOCH
    updated: datetime = _EPOCH
    skill_id: str | None = None
    suite_id: str | None = None
    case_id: str | None = None
    trial: int | None = None
    prompt: str | None = None
    """The start of the first one."""
    tool_calls: int = 0
    """Those that went ahead."""
    total_tokens: int = 0
    cost: float | None = None
    blocks: int = 0
    approvals: int = 0
    stopped_by: str | None = None
    stopping_hook: str | None = None
    host: str | None = None
    branch: str | None = None
    files_changed: int = 0
    waits_until: datetime | None = None
    """When the last of its open tickets expires."""
    error: str | None = None


class CallTally(Struct, array_like=True, gc=False):
    """What one agent type did with one tool under one skill. With no tool: its model calls and answers."""

    tool: str
    agent_type: str
    skill: str
    calls: int = 0
    ok: int = 0
    failures: int = 0
    not_found: int = 0
    blocks: int = 0
    approvals: int = 0
    streaks: int = 0
    transient_retries: int = 0
    result_characters: int = 0
    tokens: int = 0
    cost: float = 0.0
    priced: int = 0
    unpriced: int = 0
    seconds: float = 0.0
    longest_streak: int = 0
    longest_failure_streak: int = 0
    highest_tier: int = -1
    latencies: bytearray = bytearray()
    """One byte for each timed call: its step on a logarithmic scale."""

    @property
    def known_cost(self) -> float | None:
        """USD. None unless something was priced and nothing was left unpriced."""
        return round(self.cost, 10) if self.priced and not self.unpriced else None


_LARGEST = ("longest_streak", "longest_failure_streak", "highest_tier")
_SUMMED = CallTally.__struct_fields__[3 : -len(_LARGEST) - 1]


def add_up(tallies: Sequence[CallTally]) -> CallTally:
    total = CallTally(tallies[0].tool, tallies[0].agent_type, tallies[0].skill)
    for names, combine in ((_SUMMED, sum), (_LARGEST, max)):
        for name in names:
            setattr(total, name, combine(map(attrgetter(name), tallies)))
    total.latencies = bytearray().join(map(attrgetter("latencies"), tallies))
    return total


def latency_at(latencies: bytearray, *shares: float) -> list[float]:
    """The seconds within which each share of the calls finished, to within 5%."""
    steps = sorted(set(latencies))
    finished = list(accumulate(map(latencies.count, steps)))
    found = (steps[bisect_left(finished, share * len(latencies))] for share in shares)
    return [round(_STEP_SECONDS[step], 6) for step in found]


VoteCount = tuple[str, DecisionName, bool, int]
"""A hook, what it voted, whether it only observed, and how often."""


class Activity(Struct, array_like=True, gc=False):
    tallies: list[CallTally] = []
    votes: list[VoteCount] = []


def records_of(store: Store, run_id: str) -> Iterable[Record]:
    """Streams a trace. Raises `GoppiError` at a line that cannot be read."""
    return map(decode_record, store.trace(run_id).lines())


def summarize(store: Store, run_id: str, period: Period = ALWAYS) -> tuple[RunSummary, Activity]:
    """Only the records within the period are counted."""
    state, counting = RunState(""), _Counting()
    prompt, record, skill, host, branch = None, None, "", None, None
    changed: set[str] = set()
    marks: list[str] = []
    try:
        for record in records_of(store, run_id):
            if bears_on_status(record) or state.start is None or state.tickets:
                state.apply(record)
                prompt = prompt or record.prompt
            if record.detail and record.host and record.agent_id is None:
                host, branch = record.host, record.detail.get("branch") or branch
            if record.event == "post_tool_use" and record.tier != "read":
                changed.update(_changed_by(record, state.root))
            skill = record.skill_id or skill
            marks += record.facts.secret_marks
            if period is ALWAYS or period.holds(record.timestamp.timestamp()):
                counting.add(record, skill)
    except (GoppiError, OSError) as error:
        return RunSummary(run_id=run_id, status="unreadable", error=str(error)), Activity()
    if record is None or state.start is None:
        return RunSummary(run_id=run_id, status="open"), Activity()
    activity = counting.result()
    paying = [tally for tally in activity.tallies if tally.priced or tally.unpriced]
    paid = add_up(paying) if paying else CallTally("", "", "")
    summary = RunSummary(
        run_id=run_id,
        status=status_label(state, read_evaluation(store, run_id)),
        started=state.start.timestamp,
        updated=record.timestamp,
        skill_id=state.skills[0] if state.skills else skill or None,
        prompt=prompt and Hindsight(store, marks).mask(prompt[: 200 + LONGEST_ECHO])[:200],
        tool_calls=counting.went_ahead,
        total_tokens=paid.tokens,
        cost=paid.known_cost,
        blocks=state.blocks,
        approvals=counting.approvals,
        stopped_by=(state.stop.code or state.stop.hook_id) if state.stop else None,
        stopping_hook=state.stop.hook_id if state.stop else None,
        host=host,
        branch=branch and as_text(branch),
        files_changed=len(changed),
        waits_until=max(filter(None, (ticket.expires_at for ticket in state.open_tickets())), default=None),
    )
    if state.trial:
        summary.suite_id, summary.case_id, summary.trial = state.trial.suite_id, state.trial.case_id, state.trial.trial
    return summary, activity


def _changed_by(result: Record, root: str) -> list[str]:
    """What a snapshot saw, or else the project's files that the call names."""
    facts = result.facts
    is_worktree_work = any(map(facts.is_git_worktree, range(len(facts.commands))))
    if not is_worktree_work and (facts.altered is not None or result.status not in (None, "ok")):
        return facts.altered or []
    root = facts.worktree or root
    effects = (each for each in facts.effects if not facts.is_git_worktree(each.command))
    named = (effect.path for effect in effects if effect.path and effect.kind in ("write", "delete"))
    return [relative_to(path, root) for path in named if is_within(path, root) and "*" not in path]


class _Counting:
    def __init__(self) -> None:
        self.went_ahead = 0
        self.approvals = 0
        self._tallies: dict[tuple[str, str, str], CallTally] = {}
        self._votes: dict[tuple[str, DecisionName, bool], int] = {}
        self._began: dict[tuple[str | None, str | None], datetime] = {}
        self._in_a_row: dict[str | None, tuple[str, int]] = {}
        self._failing: dict[tuple[str | None, str], int] = {}
        self._after_transient: dict[str | None, tuple[str, str | None]] = {}
        self._tickets: set[str] = set()

    def add(self, record: Record, skill: str) -> None:
        event = record.event
        if record.facts.repeat or (event == "pre_file_write" and record.tool_name):
            return  # Counted at its first delivery, or with its tool call.
        key = (record.tool_name or "", record.agent_type or MAIN_AGENT, skill)
        tally = self._tallies.get(key) or self._tallies.setdefault(key, CallTally(*key))
        is_asked_again = record.ticket in self._tickets
        if event == "pre_tool_use":
            self.went_ahead += record.went_ahead
            self._began[record.agent_id, record.call_id or record.tool_name] = record.timestamp
            if not is_asked_again and record.code != "rejected":  # That is the held call, come back for its answer.
                self._call(tally, record)
        elif event == "post_tool_use":
            self._result(tally, record)
        if record.cost is not None or event == "on_cost_update" or record.facts.verdicts:
            self._spending(tally, record)
        if not is_asked_again and (record.votes or record.decision != "allow"):
            for vote in record.votes:
                cast = (vote.hook_id, vote.decision, vote.observed)
                self._votes[cast] = self._votes.get(cast, 0) + 1
            if record.decision != "allow":
                self._objection(tally, record)

    def _objection(self, tally: CallTally, record: Record) -> None:
        tally.blocks += record.decision in REFUSING
        tally.approvals += record.decision in HOLDING
        self.approvals += record.decision in HOLDING
        if record.ticket:
            self._tickets.add(record.ticket)

    def _spending(self, tally: CallTally, record: Record) -> None:
        """The same payments as `Spending` counts, but by tool, agent type and skill."""
        is_charged = record.cost is not None and (record.event == "post_tool_use" or record.is_new_call)
        if record.event == "on_cost_update" or is_charged:
            self._pay(tally, None if record.status == "partial" else record.cost, record.usage)
        for verdicts in record.facts.verdicts.values():
            for verdict in verdicts:
                if verdict.usage or verdict.cost is not None:
                    self._pay(tally, verdict.cost, verdict.usage)

    def _pay(self, tally: CallTally, cost: float | None, usage: Usage | None) -> None:
        if usage:
            tally.tokens += usage.input_tokens + usage.output_tokens
        if cost is None:
            tally.unpriced += 1
        else:
            tally.cost += cost
            tally.priced += 1

    def _call(self, tally: CallTally, record: Record) -> None:
        tally.calls += 1
        tool, length = self._in_a_row.get(record.agent_id, ("", 0))
        length = length + 1 if tool == tally.tool else 1
        self._in_a_row[record.agent_id] = (tally.tool, length)
        tally.streaks += length == STREAK
        if self._after_transient and (failed := self._after_transient.pop(record.agent_id, None)):
            tally.transient_retries += failed == (tally.tool, record.arguments_hash)
        if length > tally.longest_streak:
            tally.longest_streak = length
        if record.tier and TIER_RANK[record.tier] > tally.highest_tier:
            tally.highest_tier = TIER_RANK[record.tier]

    def _result(self, tally: CallTally, record: Record) -> None:
        began = self._began.pop((record.agent_id, record.call_id or record.tool_name), None)
        if began is None and record.attempt is None and tally.calls <= tally.ok + tally.failures + tally.not_found:
            self._call(tally, record)  # Its runtime reports results only.
        if record.status == "ok" or record.status is None:
            tally.ok += 1
            if self._failing:
                self._failing.pop((record.agent_id, tally.tool), None)
        elif record.status == "error":
            tally.failures += 1
            failing = self._failing.get((record.agent_id, tally.tool), 0) + 1
            self._failing[record.agent_id, tally.tool] = failing
            tally.longest_failure_streak = max(tally.longest_failure_streak, failing)
            if not record.facts.commands and is_transient(as_text(record.result)):
                self._after_transient[record.agent_id] = (tally.tool, record.arguments_hash)
        elif record.status == "not_found":
            tally.not_found += 1
        else:
            return  # Pending or refused: it did not run.
        if (result := record.result) is not None:
            tally.result_characters += len(result if isinstance(result, str) else as_text(result))
        seconds = (record.timestamp - began).total_seconds() if began and record.seconds is None else record.seconds
        if seconds is not None and seconds >= 0:
            tally.seconds += seconds
            tally.latencies.append(bisect_left(_STEP_ENDS, seconds))

    def result(self) -> Activity:
        return Activity(list(self._tallies.values()), [(*cast, count) for cast, count in self._votes.items()])

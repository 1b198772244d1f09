"""Puts recorded runs through a policy. Nothing is executed, stored or sent, and no ticket is opened."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from pathlib import Path
from typing import get_args

from msgspec import Struct, structs

from goppi.core.callers import Caller
from goppi.core.decisions import HOLDING, PROCEEDING, REFUSING, STRICTNESS, Decision, DecisionName, Vote
from goppi.core.errors import GoppiError, Problem, raise_on_errors
from goppi.core.events import ACTIONS, Event
from goppi.core.gaps import has_gaps
from goppi.core.hooks import Hook
from goppi.core.masking import MASK, Masker
from goppi.core.matching import as_text, tool_names
from goppi.core.policy import Policy
from goppi.core.records import Record
from goppi.core.settings import ToolSpec
from goppi.core.storage import Store
from goppi.engine import trials
from goppi.engine.dry_engine import DryEngine
from goppi.engine.hindsight import Hindsight
from goppi.learning.importing import lacks_command
from goppi.learning.recorded_verdicts import RecordedVerdicts
from goppi.runs.cores import map_runs
from goppi.runs.summaries import records_of
from goppi.workspace.hook_problems import hook_problems
from goppi.workspace.reader import read_specs

_EXAMPLES = 5
_RUNTIME_VOTERS = frozenset({trials.HOOK_ID, "workflow", "expected", "tools", "subagents", "step_limit"})
"""These are no hooks, and a replay does not have what they went by. Their recorded votes stand."""
_DECISIONS: tuple[DecisionName, ...] = get_args(DecisionName)


class ReplayedRun(Struct, kw_only=True):
    run_id: str
    status: str | None = None
    """How the recorded run ended."""
    decisions: dict[DecisionName, int]
    """On each tool call, and on any other event that is not simply allowed."""
    stopped_by: str | None = None
    """The code of the first stop."""
    unknown: int = 0
    """Events that no hook is known to object to, and that the record says too little about."""
    stricter: int = 0
    looser: int = 0
    """Like `stricter`, against what was decided at the time."""
    objecting_hooks: list[str] = []


class ReplayedCall(Struct):
    run_id: str
    decision: DecisionName
    was: DecisionName
    subject: str
    reason: str


class HookEffect(Struct, kw_only=True):
    blocked: int = 0
    held: int = 0
    warned: int = 0
    no_longer: int = 0
    """What it blocked or held at the time, and now goes ahead."""
    unknown: int = 0
    runs: int = 0
    observes: bool = False
    """Its counts are what it would do if it were enforced."""
    examples: list[ReplayedCall] = []


class Replay(Struct, kw_only=True):
    decisions: dict[DecisionName, int] = {}
    unknown: dict[str, int] = {}
    """By cause."""
    hooks: dict[str, HookEffect] = {}
    runs: list[ReplayedRun] = []
    unreadable: dict[str, str] = {}


def with_hooks(policy: Policy, files: Sequence[Path]) -> Policy:
    """The policy as it would be with these hook files. A hook in them takes the place of one with its id."""
    problems: list[Problem] = []
    proposed = [hook for file in files for hook in read_specs(file, Hook, problems)]
    raise_on_errors([*problems, *(problem for hook in proposed for problem in hook_problems(hook))])
    replaced = {hook.id for hook in proposed}
    return structs.replace(policy, hooks=[*proposed, *(hook for hook in policy.hooks if hook.id not in replaced)])


def replay(policy: Policy, store: Store, run_ids: Sequence[str]) -> Replay:
    replayer = _Replayer(policy)

    def replay_one(run_id: str) -> Replay:
        try:
            part = replayer.replay(run_id, records_of(store, run_id))
        except GoppiError as error:
            return Replay(unreadable={run_id: str(error)})
        if examples := [example for effect in part.hooks.values() for example in effect.examples]:
            mask = Hindsight.of(store, run_id).mask
            for example in examples:
                example.subject, example.reason = mask(example.subject), mask(example.reason)
        return part

    total = Replay()
    for part in map_runs(store, replay_one, run_ids):
        _add(total, part)
    total.decisions = {name: sum(run.decisions[name] for run in total.runs) for name in _DECISIONS}
    total.hooks = dict(sorted(total.hooks.items(), key=lambda item: -item[1].blocked - item[1].held))
    mask = Masker().text
    for example in (example for effect in total.hooks.values() for example in effect.examples):
        example.subject, example.reason = mask(example.subject), mask(example.reason)
    return total


def _add(total: Replay, part: Replay) -> None:
    total.runs += part.runs
    total.unreadable |= part.unreadable
    for cause, count in part.unknown.items():
        total.unknown[cause] = total.unknown.get(cause, 0) + count
    for hook_id, more in part.hooks.items():
        effect = total.hooks.setdefault(hook_id, HookEffect())
        effect.observes |= more.observes
        for name in ("blocked", "held", "warned", "no_longer", "unknown", "runs"):
            setattr(effect, name, getattr(effect, name) + getattr(more, name))
        for example in more.examples:
            _add_example(effect, example)


def subject_of(event: Event) -> str:
    arguments = event.arguments or {}
    shown = arguments.get("command") or arguments.get("path") or arguments or event.path or event.response or ""
    return " ".join(f"{event.tool_name or event.event} {as_text(shown)[:200]}".split())


class _Replayer:
    def __init__(self, policy: Policy) -> None:
        self._engine = DryEngine(policy)
        raise_on_errors(self._engine.problems)
        self._verdicts = RecordedVerdicts(self._engine.evaluators)
        self._environ = dict(os.environ)
        self._reads_arguments = any(when.arguments for hook in policy.hooks if hook.when for when in hook.when.walk())
        self._runtime_voters = _RUNTIME_VOTERS - {hook.id for hook in policy.hooks}
        self._hooks: dict[str, HookEffect] = {}
        self._unknown: Counter[str] = Counter()

    def replay(self, run_id: str, records: Iterable[Record]) -> Replay:
        run = ReplayedRun(run_id=run_id, decisions=dict.fromkeys(_DECISIONS, 0))
        self._hooks, self._unknown = {}, Counter()
        self._engine.start_run()
        declared: dict[str, ToolSpec] = {}
        caller = None
        refused: set[str | None] = set()
        asked: set[tuple[str, str | None]] = set()
        for record in records:
            record.run_id = run_id
            caller = caller or Caller(environ=self._environ, root=record.root, tools=declared, replaying=True)
            call = record.facts.call_key or record.call_id
            if record.event == "on_stop_lifted":
                self._engine.run.append([record])
            if _is_no_new_question(record, asked) or (record.event == "post_tool_use" and call in refused):
                continue
            if self._is_only_spending(record):
                self._engine.run.state.apply(record)
                continue
            self._declare(record, declared)
            if answer := self._decide(record, caller):
                is_refused = answer[0].decision in REFUSING and record.event in ACTIONS
                (refused.add if is_refused else refused.discard)(call)
                self._count(run, record, *answer)
        return Replay(runs=[run], hooks=self._hooks, unknown=dict(self._unknown))

    def _is_only_spending(self, record: Record) -> bool:
        """A third of a trace is model calls, and where no hook listens to them they need only be added up."""
        is_plain = record.event == "on_cost_update" and record.cost is not None and record.decision == "allow"
        return is_plain and record.root is None and "on_cost_update" not in self._engine.index.events

    def _declare(self, record: Record, declared: dict[str, ToolSpec]) -> None:
        """A tier that the runtime declared, as `@goppi.tool` does, is known only from the record."""
        name = record.tool_name
        if name and name not in declared and record.tier and name != "shell" and not record.facts.commands:
            is_in_policy = self._engine.finder.tiers.entries(tool_names(record))
            declared[name] = (
                ToolSpec() if is_in_policy else ToolSpec(tier=record.tier, risk_level=record.facts.risk_level)
            )

    def _decide(self, record: Record, caller: Caller) -> tuple[Decision, list[Vote]] | None:
        """None for an event that the engine knows as a second delivery."""
        event = Event(**dict(zip(_EVENT_FIELDS, _event_values(record), strict=True)))
        if event.event == "pre_tool_use" and lacks_command(event):
            event.arguments = {"command": ""}  # It still counts against a budget.
        elif event.arguments and has_gaps(event.arguments):
            # Calls that differ only in a secret, or beyond the cut, must not look like one call made again.
            event.arguments = {**event.arguments, "": record.arguments_hash}
        if isinstance(event.result, str) and event.status != "error":  # A failure's echo of its call does not count.
            event.result = event.result.replace(MASK, f"{MASK}{record.facts.result_hash}")
        standing = [vote for vote in record.votes if vote.hook_id in self._runtime_voters]
        if event.event == "pre_model_call" and record.went_ahead:
            caller = structs.replace(caller, lets_report=True)
        self._engine.run.latest = None
        known = self._verdicts.still_true(record.facts)
        decision = self._engine.decide(event, caller, votes=standing, at=record.timestamp, known=known)
        if decision.code == "internal_error":
            raise GoppiError(decision.reason)
        latest = self._engine.run.latest
        return (decision, latest.votes) if latest else None

    def _count(self, run: ReplayedRun, then: Record, now: Decision, votes: list[Vote]) -> None:
        if then.event == "on_run_end":
            run.status = then.status
        elif then.event == "post_tool_use" and not votes and now.decision == then.decision == "allow":
            return
        elif then.ticket and then.decision in PROCEEDING and now.decision not in REFUSING:
            return  # An approver's edit of a call that was counted when it was held.
        if now.decision == "stop_and_report":
            run.stopped_by = run.stopped_by or now.code or now.hook_id
        self._count_votes(run, then, votes)
        doubts = [f"{vote.hook_id} would have to run" for vote in votes if vote.code == "unknown"]
        doubts += self._doubts(then)
        if doubts and now.proceeds:
            run.unknown += 1
            self._unknown.update(doubts)
            return
        if then.event in ("pre_tool_use", "pre_file_write") or now.decision != "allow":
            run.decisions[now.decision] += 1
        run.stricter += STRICTNESS[now.decision] > STRICTNESS[then.decision]
        run.looser += STRICTNESS[now.decision] < STRICTNESS[then.decision]
        if then.hook_id and then.decision not in PROCEEDING and now.proceeds:
            effect = self._hooks.setdefault(then.hook_id, HookEffect())
            effect.no_longer += 1
            _add_example(
                effect, ReplayedCall(run.run_id, now.decision, then.decision, subject_of(then), then.reason or "")
            )

    def _doubts(self, record: Record) -> Iterator[str]:
        if record.event != "pre_tool_use":
            return
        if lacks_command(record):
            yield "the command is not in the record"
        elif self._reads_arguments and has_gaps(record.arguments):
            yield "the arguments were masked or cut"

    def _count_votes(self, run: ReplayedRun, then: Record, votes: list[Vote]) -> None:
        for vote in votes:
            if vote.hook_id in self._runtime_voters or (vote.decision == "allow" and vote.code != "unknown"):
                continue
            effect = self._hooks.setdefault(vote.hook_id, HookEffect())
            effect.observes = vote.observed
            if vote.decision == "allow":
                effect.unknown += 1
                continue
            effect.blocked += vote.decision in REFUSING
            effect.held += vote.decision in HOLDING
            effect.warned += vote.decision in PROCEEDING
            if vote.hook_id not in run.objecting_hooks:
                run.objecting_hooks.append(vote.hook_id)
                effect.runs += 1
            _add_example(effect, ReplayedCall(run.run_id, vote.decision, then.decision, subject_of(then), vote.reason))


_EVENT_FIELDS = [name for name in Event.__struct_fields__ if name != "reason"]
_event_values = attrgetter(*_EVENT_FIELDS)


def _is_no_new_question(record: Record, asked: set[tuple[str, str | None]]) -> bool:
    """What a person did, what the engine derives by itself, and a held call that the agent asks about again."""
    if record.event in ("on_approval", "on_stop_lifted") or (record.event == "pre_file_write" and record.tool_name):
        return True
    if record.ticket is None or record.decision == "stop_and_report":
        return False
    is_again = (record.ticket, record.arguments_hash) in asked
    asked.add((record.ticket, record.arguments_hash))
    return is_again


def _add_example(effect: HookEffect, example: ReplayedCall) -> None:
    if len(effect.examples) < _EXAMPLES and all(each.subject != example.subject for each in effect.examples):
        effect.examples.append(example)

"""The dispatcher: gather with no lock, then vote and append under the run's lock."""

import functools
import threading
import weakref
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import structs

from goppi.core.callers import Caller
from goppi.core.decisions import Decision, Vote
from goppi.core.errors import GoppiError, Problem, UsageError, describe_error, suggest
from goppi.core.evaluation import Sample
from goppi.core.events import TOOL_EVENTS, Event
from goppi.core.masking import Masker
from goppi.core.policy import Policy
from goppi.core.records import Facts, Record, TrialTerms
from goppi.core.sight import Sight
from goppi.core.state import RunState
from goppi.core.storage import Store
from goppi.core.trace_hashes import key_of
from goppi.core.turn_skills import FOR_TURN
from goppi.engine.after_commit import AfterCommit
from goppi.engine.approved_content import ApprovedContent
from goppi.engine.bindings import Binding, bind
from goppi.engine.commit import Committer, plain_record
from goppi.engine.earlier_calls import earlier_answer
from goppi.engine.facts import FactFinder
from goppi.engine.faults import record_fault
from goppi.engine.gather import Gatherer
from goppi.engine.hook_index import HookIndex
from goppi.engine.notifications import every_notification, notification_problems
from goppi.engine.originals import OriginalRecords
from goppi.engine.packets import template_problems
from goppi.engine.run_log import RunLog
from goppi.engine.ticket_box import TicketBox
from goppi.engine.tool_tiers import PORTABLE_TIERS
from goppi.engine.trial_terms import ExactTerms
from goppi.evaluators.registry import Evaluators

if TYPE_CHECKING:
    from goppi.models.prices import Prices
    from goppi.recordings.client import TrialReplies
    from goppi.recordings.tape import Tape

DEFAULT_CALLER = Caller()

_CACHED_RUNS = 512
_MOST_ATTEMPTS = 8
_PERSONS_EVENTS = frozenset({"on_approval", "on_stop_lifted"})


class Engine:
    """Safe to share among threads, and any number of processes may decide on one run at once."""

    def __init__(
        self,
        policy: Policy,
        store: Store,
        *,
        clock: Callable[[], datetime] | None = None,
        quiet: bool = False,
        write_result: Callable[["Engine", str], None] | None = None,
    ) -> None:
        """A `quiet` engine sends no notification and copies no trace. `write_result` renews a run's result.md."""
        self.policy, self.store, self.write_result = policy, store, write_result
        self.clock = clock or functools.partial(datetime.now, UTC)
        self.evaluators = Evaluators(policy, store)
        self.finder = FactFinder(policy)
        self.problems = list(policy.problems)
        self.notifications = every_notification(policy)
        self._find_problems()
        self.bindings = bind(policy, self.problems)
        self.index = HookIndex([binding for binding in self.bindings if binding.kind != "trace"])
        self.tickets = TicketBox(store)
        self.content = ApprovedContent(policy, self.finder, self.tickets)
        self.terms = ExactTerms(store)
        self.originals = OriginalRecords(policy, store, self.clock)
        self._gatherer: Gatherer = Gatherer(self)
        self._committer = Committer(policy, self.index, self.tickets, self.content)
        self._after_commit = AfterCommit(self, quiet)
        self._trackers = [tracker for binding in self.bindings for tracker in binding.trackers]
        self._trackers += self.finder.tiers.trackers
        is_remote = policy.settings.store not in (None, "local")
        self.may_wait: bool = is_remote or self._gatherer.changes.is_needed or any(map(_calls_out, self.bindings))
        """Whether a decision can wait for more than a local file: a check, a user's code or the network."""
        self.checks_trajectories = any(rule.trajectory for spec in policy.evaluators.values() for rule in spec.rules)
        self._logs: weakref.WeakValueDictionary[str, RunLog] = weakref.WeakValueDictionary()
        """A log that somebody still reads stays the run's only one, however many runs are opened after it."""
        self._cached: dict[str, RunLog] = {}
        self._opening = threading.Lock()
        self._hash_key = b""
        self.keeps_hash_key = False
        """For a process that ends with its suite. Any other may outlive the key, and reads it for each run."""

    @property
    def prices(self) -> "Prices":
        return self.finder.prices

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]

    def decide(
        self,
        event: Event,
        caller: Caller = DEFAULT_CALLER,
        *,
        votes: Sequence[Vote] = (),
        trial: TrialTerms | None = None,
        at: datetime | None = None,
        known: Facts | None = None,
    ) -> Decision:
        """Returns once the record is written. It never raises: whatever goes wrong is a `block` that says why.

        `votes` count like a hook's. `trial` makes a new run a trial. A replay gives the time `at` which the event
        happened, and what was `known` then.
        """
        try:
            if event.event in _PERSONS_EVENTS:
                raise UsageError(f"Only a person can cause {event.event}, with `goppi approvals` or `goppi lift`.")
            log = self.log(event.run_id)
            if event.event != "on_run_start" and "on_run_start" in self.index.events and not log.current().start:
                skill_id = None if event.status == FOR_TURN else event.skill_id
                self.decide(Event(event="on_run_start", run_id=event.run_id, skill_id=skill_id), caller, at=at)
            for _ in range(_MOST_ATTEMPTS):
                gathered = self._gatherer.gather(event, caller, log, trial, known)
                gathered.votes = votes
                if event.event in TOOL_EVENTS and not votes and not caller.replaying:
                    if earlier := earlier_answer(self, event, gathered.found.facts, log.state, caller):
                        return earlier
                with log as state:
                    result = self._committer.commit(gathered, log, state, at or self.clock())
                if not (result and result.records[-1].went_ahead):
                    self._gatherer.snapshots.withdraw(gathered, state)
                if result and (decision := self._after_commit.settle(gathered, result)):
                    return decision
            raise GoppiError("The run kept changing while this was being checked. Try again.")
        except Exception as error:
            cause = describe_error(error)
            reason = Masker(caller.environ).text(f"goppi could not decide on this, so it is refused. {cause}")
            if event.event not in _PERSONS_EVENTS:
                record_fault(self, event, reason, caller, trial)
            return Decision(decision="block", reason=reason, code="internal_error")

    def note(self, event: Event, caller: Caller = DEFAULT_CALLER, **fields: Any) -> None:
        """Records an event on which no hook votes. `fields` are the record's."""
        log = self.log(event.run_id)
        with log.noting_faults(), log as state:
            record = structs.replace(plain_record(event, self.clock()), **fields)
            record.root = None if state.start else state.root
            log.append([record], Masker(caller.environ, log.secrets))

    def preview(self, event: Event, caller: Caller = DEFAULT_CALLER) -> Record:
        """What the hooks would vote now, apart from evaluators and tickets. Nothing is stored."""
        log = self.log(event.run_id)
        gathered = self._gatherer.gather(event, caller, log, previews=True)
        return self._committer.preview(gathered, log.current(), self.clock())

    def log(self, run_id: str) -> RunLog:
        if log := self._cached.get(run_id):
            return log
        with self._opening:
            if len(self._cached) >= _CACHED_RUNS:
                self._cached = dict(list(self._cached.copy().items())[_CACHED_RUNS // 2 :])
            trace, root = self.store.trace(run_id), str(self.policy.root)
            log = self._cached[run_id] = self._logs.setdefault(
                run_id, RunLog(run_id, trace, root, self._trackers, self.hash_key, self.originals)
            )
            return log

    def hash_key(self) -> bytes:
        if not (self.keeps_hash_key and self._hash_key):
            self._hash_key = key_of(self.store)
        return self._hash_key

    def forget(self, run_id: str) -> None:
        """Frees the memory that a run takes. Nothing is lost."""
        self._cached.pop(run_id, None)

    def state(self, run_id: str) -> RunState:
        return self.log(run_id).current()

    def records(self, run_id: str) -> list[Record]:
        with (log := self.log(run_id)).noting_faults():
            return list(log.records())

    def sample(self, event: Event, caller: Caller = DEFAULT_CALLER, facts: Facts | None = None) -> Sample:
        log = self.log(event.run_id)
        state = log.state if log.state.start else log.current()
        skills = state.turn_skills.current if event.event in ("pre_response", "on_run_end") else state.skills
        skill = self.policy.skills.get(event.skill_id or (skills[-1] if skills else ""))
        read: list[Record] = []

        def records() -> list[Record]:
            if not read:
                read.extend(log.records())
            return read

        return Sample(
            event=event,
            facts=facts or Facts(),
            root=Path((facts and facts.worktree) or state.root),
            records=records,
            restore=functools.partial(self.originals.restore, event.run_id),
            mask=lambda text: Masker(caller.environ, log.secrets).text(text),
            environ=caller.environ,
            sight=self._sight(state, caller),
            input=state.prompt,
            attachments=state.trial.attachments if state.trial else (),
            skill=skill,
            skill_terms=state.trial.skills if state.trial else None,
            policy_sensitive=bool((skill and skill.policy_sensitive) or (state.trial and state.trial.policy_sensitive)),
            sandbox=state.trial.sandbox if state.trial else None,
            host_sandbox=caller.host_sandbox,
            deadline=caller.deadline,
            replies=self._replies(event.run_id, caller) if state.trial else None,
        )

    def tape(self, run_id: str, caller: Caller = DEFAULT_CALLER) -> "Tape | None":
        """That of a trial which is being recorded or replayed."""
        log = self.log(run_id)
        state = log.state if log.state.start else log.current()
        if not (state.trial and state.trial.recording):
            return None
        from goppi.models.upstreams import KEYS_OF_OWN_CLIENTS
        from goppi.recordings.tape import Tape

        places = {"workdir": state.root, "project": str(self.policy.root), "run": run_id, "suite": state.trial.suite_id}
        skills = [self.policy.skills[name].text for name in state.skills if name in self.policy.skills]
        given = "\n".join([state.prompt or "", *skills, str(state.trial.stubs)])
        masker = Masker(caller.environ, log.secrets)
        return Tape(self.store, run_id, state.trial.recording, masker, places, given, KEYS_OF_OWN_CLIENTS)

    def _replies(self, run_id: str, caller: Caller) -> "TrialReplies":
        from goppi.recordings.client import TrialReplies

        def masker() -> Masker:
            return Masker(caller.environ, self.log(run_id).secrets)

        return TrialReplies(self.store, run_id, masker, self.tape(run_id, caller))

    def _sight(self, state: RunState, caller: Caller) -> Sight:
        lists = [each for each in (state.declared_tools, caller.seen_tools) if each is not None]
        return Sight(
            declared={name for each in lists for name in each} if lists else None,
            called=set(state.called_tools),
            stubbed=state.trial.stubs if state.trial else (),
            known=[*PORTABLE_TIERS, *self.policy.tools],
        )

    def _find_problems(self) -> None:
        for hook in self.policy.hooks:
            self.problems += template_problems(hook) if hook.approval_packet or hook.resume else ()
            for name in hook.evaluators or ():
                if name not in (known := self.evaluators.ids()):
                    message = f"there is no evaluator '{name}'. {suggest(name, known)} Or define it in evaluators/."
                    self.problems.append(hook.at.of("evaluators").problem(message))
        self.problems += self.evaluators.problems()
        self.problems += notification_problems(self.notifications)


def _calls_out(binding: Binding) -> bool:
    return binding.kind in ("oracle", "custom")

"""Keeps a record as it was before masking and cutting, for the owner alone, while a check may still read it."""

import time
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

import msgspec

from goppi.core.errors import GoppiError
from goppi.core.events import OWN_FIELDS
from goppi.core.gaps import may_have_gaps
from goppi.core.masking import encode
from goppi.core.policy import Policy
from goppi.core.records import Record, WholeRecord, decode_record
from goppi.core.spec import fingerprint
from goppi.core.state import RunState
from goppi.core.storage import Store

IDLE_LIMIT = timedelta(days=1)
"""For a run that was abandoned: it never ended, and no ticket of it can still be used."""

_KIND = "originals"
_READ_IN_TRIALS = frozenset({"pre_tool_use", "post_tool_use", "pre_response", "on_user_prompt", "on_approval"})
_SECONDS_BETWEEN_SWEEPS = 3600


class OriginalRecords:
    """They are in the store, because the process that decides on a call is often not the one that grades it."""

    def __init__(self, policy: Policy, store: Store, clock: Callable[[], datetime]) -> None:
        self._store, self._clock = store, clock
        self._read_by_hooks = _events_read_later(policy)
        self._next_sweep = 0.0

    def keep(self, run_id: str, state: RunState, records: Sequence[Record], lines: Sequence[bytes]) -> None:
        """`lines` are what the trace is about to hold of `records`."""
        events = _READ_IN_TRIALS if state.trial else self._read_by_hooks
        if not events or (state.end and state.end.status != "pending"):
            return
        kept = [
            encode([_key(decode_record(line)), record])
            for record, line in zip(records, lines, strict=True)
            if record.event in events and may_have_gaps(line)
        ]
        if kept:
            journal = self._store.journal(_KIND, run_id)
            with journal.locked():
                journal.append(*kept)

    def restore(self, run_id: str, stored: Sequence[Record]) -> Sequence[Record]:
        """Each record whose original is kept gives way to it."""
        lines = self._store.journal(_KIND, run_id).lines()
        whole = dict(msgspec.json.decode(line, type=tuple[str, WholeRecord]) for line in lines)
        return [whole.get(_key(record), record) for record in stored] if whole else stored

    def tend(self, record: Record, is_trial: bool) -> None:
        """Follows each decision. A trial's originals are its suite's to erase, once it has graded them."""
        if not (is_trial or self._read_by_hooks):
            return
        if record.event == "on_run_end" and record.status != "pending" and not is_trial:
            self.erase(record.run_id)
        elif record.event == "on_run_start" and time.monotonic() >= self._next_sweep:
            self._next_sweep = time.monotonic() + _SECONDS_BETWEEN_SWEEPS
            self.erase_abandoned()

    def erase(self, run_id: str) -> None:
        self._store.remove_journal(_KIND, run_id)

    def erase_abandoned(self) -> None:
        for run_id in self._store.journal_names(_KIND):
            if not self._may_go_on(run_id):
                self.erase(run_id)

    def _may_go_on(self, run_id: str) -> bool:
        state, now = RunState(""), self._clock()
        is_recent = False
        try:
            for record in map(decode_record, self._store.trace(run_id).lines()):
                state.apply(record)
                is_recent = now - record.timestamp < IDLE_LIMIT
        except GoppiError:
            return False
        usable = (each for each in state.tickets.values() if each.status in ("pending", "approved", "rejected"))
        return is_recent or any(each.expires_at and now < each.expires_at for each in usable)


def _key(stored: Record) -> str:
    """Without the fields that goppi 0.1 lacked, so that the originals which it kept are still found."""
    return fingerprint({name: value for name, value in msgspec.to_builtins(stored).items() if name not in OWN_FIELDS})


def _events_read_later(policy: Policy) -> frozenset[str]:
    """Outside a trial, nothing is kept unless the workspace has a check that looks back at it."""
    rules = (rule for spec in policy.evaluators.values() for rule in spec.rules)
    calls = (call for rule in rules if rule.trajectory for call in (*rule.trajectory.calls, *rule.trajectory.forbidden))
    events = {"pre_tool_use"} if any(call.arguments or call.command or call.path for call in calls) else set()
    if any((hook.evaluators or hook.call or hook.run) and "on_run_end" in hook.event for hook in policy.hooks):
        events.add("pre_response")
    return frozenset(events)

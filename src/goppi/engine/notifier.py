"""Decides who hears of a hold, and with what packet."""

from pathlib import Path

from msgspec import structs

from goppi.core.policy import Policy
from goppi.core.records import Record
from goppi.core.storage import Store
from goppi.core.tickets import Ticket
from goppi.engine.commit import CommitResult, GatheredEvent
from goppi.engine.notifications import notice_for, send_later
from goppi.engine.packets import build_packet, expiry
from goppi.engine.tally import winner


class Notifier:
    def __init__(self, policy: Policy, store: Store) -> None:
        self._policy, self._store = policy, store
        self._hooks = {hook.id: hook for hook in policy.hooks}
        self._told_suites: set[str] = set()

    def announce(self, gathered: GatheredEvent, result: CommitResult, root: str) -> None:
        """For a new ticket, or a call that the host now puts to the person."""
        record, terms = result.records[-1], gathered.terms
        asking = (vote.hook_id for vote in record.votes if vote.decision == record.decision and not vote.observed)
        notifications = [each for name in asking if name in self._hooks for each in self._hooks[name].notify]
        if not terms or terms.suite_id not in self._told_suites:  # Each of a suite's trials may meet the same hold.
            notifications += self._policy.settings.notify
        if terms:
            self._told_suites.add(terms.suite_id)
        if notifications:
            packet = result.packet or self._packet_of_prompt(record, gathered, root)
            notice = notice_for(notifications, packet, self._policy, gathered.caller.environ)
            send_later(notice, self._store, record.timestamp)

    def _packet_of_prompt(self, record: Record, gathered: GatheredEvent, root: str) -> Ticket:
        """It has no id and no options, since only the host can take the answer."""
        hook = self._hooks.get(record.hook_id or "")
        held = structs.replace(record, ticket="none", expires_at=expiry(hook, record.timestamp))
        packet = build_packet(held, winner(record.votes), hook, [Path(root)], gathered.masker)
        return structs.replace(packet, id="", options=[])

"""What follows a stored decision, outside the run's lock: copies, notifications, scripted answers and erasing."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from goppi.controls.trace_copy import TraceCopyControl
from goppi.core.decisions import HOLDING, WORK_LOST, Decision, Vote
from goppi.core.records import Record
from goppi.engine.commit import CommitResult, GatheredEvent
from goppi.engine.host_prompts import answers_shown_by
from goppi.engine.notifications import warn
from goppi.engine.notifier import Notifier
from goppi.engine.trials import scripted_answer, stub_for
from goppi.engine.upkeep import prune_if_due

if TYPE_CHECKING:
    from goppi.engine.engine import Engine


class AfterCommit:
    def __init__(self, engine: "Engine", quiet: bool) -> None:
        self._engine = engine
        self._copiers = [binding for binding in engine.bindings if binding.hook.writes_copies and not quiet]
        self._prunes = engine.policy.settings.runs is not None and not quiet
        self._notifier = Notifier(engine.policy, engine.store) if engine.notifications and not quiet else None

    def settle(self, gathered: GatheredEvent, result: CommitResult) -> Decision | None:
        """The decision for the caller. None if a script has answered the ticket, so the event is decided again."""
        record, event, terms = result.records[-1], gathered.found.event, gathered.terms
        if self._copiers and result.is_stored:
            self.copy(result.records)
        if terms and record.ticket and record.decision in HOLDING:
            if script := scripted_answer(event, self._engine.state(event.run_id), terms):
                from goppi.engine.approvals import Approvals

                Approvals(self._engine).follow_script(record.ticket, event, script, gathered.caller)
                return None
        if result.is_stored and not gathered.caller.replaying:
            try:
                self._tend_holds(gathered, result)
            except Exception as error:  # The decision is stored, so it has to be the one that the caller hears.
                warn(f"A hold in run {record.run_id} could not be announced, or its answer recorded: {error}")
        if result.ruling.claims or (terms and terms.unmasked and event.event == "on_run_end"):
            try:
                self._tend_tickets(gathered, result)
            except Exception as error:  # The decision is stored, so it has to be the one that the caller hears.
                warn(f"Ticket {record.ticket} could not be tidied up: {error}")
        try:
            self._engine.originals.tend(record, is_trial=terms is not None)
        except Exception as error:  # The decision is stored, so it has to be the one that the caller hears.
            warn(f"Unmasked records that are no longer needed could not be erased: {error}")
        if result.is_stored and not terms and not gathered.is_stopped:  # A trial's result is its suite's to write.
            self._renew_result(record)
        if self._prunes and result.records[0].root and not terms and not gathered.caller.replaying:
            self._prune(gathered)
        uses_stub = terms and event.event == "pre_tool_use" and record.went_ahead
        return Decision(
            decision=record.decision,
            reason=(record.reason if event.reason is None else result.ruling.vote.reason) or "",
            hook_id=record.hook_id,
            code=record.code,
            tier=record.tier,
            ticket=record.ticket,
            arguments=gathered.edit if record.went_ahead else None,
            for_person="\n".join(vote.reason for vote in record.votes if _is_for_person(vote)) or None,
            stub=stub_for(event, terms) if terms and uses_stub else None,
        )

    def copy(self, records: Sequence[Record]) -> None:
        state = self._engine.log(records[0].run_id).state
        for binding in self._copiers:
            assert isinstance(binding.control, TraceCopyControl)
            try:
                for record in records:
                    if record.event in binding.events and binding.applies(record, record.facts, state):
                        binding.control.copy(record)
            except OSError as error:
                warn(f"{binding.hook.at}: the trace could not be copied: {error}")

    def _renew_result(self, record: Record) -> None:
        """A host's session may stay open for days, so a checked answer and a stop do not wait for its end."""
        is_checked = record.event == "pre_response" and record.facts.verdicts
        is_due = record.event == "on_run_end" or record.decision == "stop_and_report" or is_checked
        if is_due and self._engine.write_result:
            try:
                self._engine.write_result(self._engine, record.run_id)
            except Exception as error:  # The decision is stored, so it has to be the one that the caller hears.
                warn(f"The result.md of run {record.run_id} could not be written: {error}")

    def _prune(self, gathered: GatheredEvent) -> None:
        engine = self._engine
        try:
            prune_if_due(engine.policy, engine.store, engine.clock(), gathered.caller.environ)
        except Exception as error:  # The decision is stored, so it has to be the one that the caller hears.
            warn(f"Old runs could not be pruned: {error}")

    def _tend_holds(self, gathered: GatheredEvent, result: CommitResult) -> None:
        record = result.records[-1]
        state = self._engine.log(record.run_id).state
        if self._notifier and (result.packet or (record.is_asked_in_host and not record.facts.repeat)):
            self._notifier.announce(gathered, result, state.root)
        if state.asked_in_host and answers_shown_by(record, state):
            from goppi.engine.approvals import Approvals

            Approvals(self._engine).note_host_answers(record, gathered.masker)

    def _tend_tickets(self, gathered: GatheredEvent, result: CommitResult) -> None:
        engine, record = self._engine, result.records[-1]
        if result.ruling.claims and record.ticket:
            answered = engine.log(record.run_id).state.tickets[record.ticket].answered
            if answered and not answered.scripted and (stored := engine.tickets.get(record.ticket)):
                engine.tickets.close(stored, "approved")
        elif record.status != "pending":
            engine.terms.erase(record.run_id)


def _is_for_person(vote: Vote) -> bool:
    return vote.code == WORK_LOST or (vote.tells_person and not vote.observed)

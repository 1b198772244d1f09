"""The part of a decision that holds no lock: find the facts, and let each control do its I/O."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import structs

from goppi.controls.control import Gathering
from goppi.core.callers import Caller
from goppi.core.events import TOOL_EVENTS, Event
from goppi.core.masking import Masker
from goppi.core.records import Facts, TrialTerms
from goppi.core.state import RunState
from goppi.engine.changes import ChangeFinder
from goppi.engine.commit import GatheredEvent
from goppi.engine.facts import EventFacts
from goppi.engine.file_writes import file_writes, written_text
from goppi.engine.run_log import RunLog
from goppi.engine.snapshots import Snapshots
from goppi.engine.tally import failure
from goppi.engine.trials import scripted_answer
from goppi.engine.watched_tests import WatchedTests
from goppi.system.turns import CURRENT_TURNS

if TYPE_CHECKING:
    from goppi.engine.engine import Engine


class Gatherer:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self.changes = ChangeFinder(engine.policy, engine.store)
        self.snapshots = Snapshots(engine.policy, engine.bindings)
        self._tests = WatchedTests(engine.policy, engine.store, engine.bindings)
        gathering = (event for binding in engine.bindings if binding.gathers for event in binding.events)
        self._gathered_events = {*gathering, *TOOL_EVENTS, "on_cost_update"}

    def gather(
        self,
        event: Event,
        caller: Caller,
        log: RunLog,
        trial: TrialTerms | None = None,
        known: Facts | None = None,
        *,
        previews: bool = False,
    ) -> GatheredEvent:
        engine, gathers = self._engine, event.event in self._gathered_events
        # The commit catches up in any case. Only gathering needs a look at the run before it.
        state = log.state if log.state.start and not gathers else log.current()
        terms = engine.terms.of(event.run_id, state.trial) if state.start else self._begin(event, caller, state, trial)
        found = engine.finder.find(event, caller, state, known)
        edit = None if previews else self._edit_for(found, state, caller, terms)
        if edit is not None:
            found = engine.finder.find(structs.replace(event, arguments=edit, writes=None, invalid=None), caller, state)
        masker = Masker(self._with_addresses(caller.environ), log.secrets)
        gathered, facts = GatheredEvent(found, caller, masker, terms, edit), found.facts
        if state.stop_refusing(event, caller.lets_report) and not previews:
            gathered.is_stopped = True
            return gathered
        if known:
            facts.verdicts, facts.answers = dict(known.verdicts), dict(known.answers)
            facts.notes, facts.changed = dict(known.notes), known.changed
        self.snapshots.gather(gathered, state, previews, known)
        if self.changes.is_needed and not caller.replaying and not previews:
            self.changes.gather(found.event, facts, state, facts.worktree or state.root)
        if not caller.replaying and not previews:
            self._tests.gather(gathered, state)
        if event.event == "pre_tool_use" and facts.tier != "read":
            gathered.writes = file_writes(found, caller, state, engine.index)
        if gathers:
            for each in (found, *gathered.writes):
                self._ask_controls(each, gathered, state, previews)
        if not previews and (turns := CURRENT_TURNS.get()) and (waited := turns.newly_waited()):
            found.event.waited = round((found.event.waited or 0) + waited, 6)
        return gathered

    def _with_addresses(self, environ: Mapping[str, str]) -> Mapping[str, str]:
        """An agent may print an address of `notify`, under whatever name it is kept."""
        if not self._engine.notifications:
            return environ
        addresses = [secret for each in self._engine.notifications for secret in each.secrets(environ)]
        named = {f"NOTIFY_{number}_SECRET": address for number, address in enumerate(addresses)}
        return {**environ, **named} if named else environ

    def _begin(self, event: Event, caller: Caller, state: RunState, trial: TrialTerms | None) -> TrialTerms | None:
        """A run's first event fixes its root and its terms."""
        if caller.root:
            state.root = caller.root if trial else str(Path(caller.root).resolve())
        return trial and self._engine.terms.keep(event.run_id, trial, caller)

    def _ask_controls(self, found: EventFacts, gathered: GatheredEvent, state: RunState, previews: bool) -> None:
        engine, event, facts, caller = self._engine, found.event, found.facts, gathered.caller
        using = Gathering(
            caller,
            lambda: engine.sample(event, caller, facts),
            engine.evaluators.evaluate_all,
            engine.store,
            found.steps,
            found.pushes,
            lambda path: written_text(found, path, state.root, caller),
            gathered.masker.learn,
            gathered.terms is not None,
            previews,
        )
        for binding in engine.index.candidates(event, facts):
            if not binding.gathers or not binding.applies(event, facts, state):
                continue
            gathered.gathered.add((event.path, binding))
            if (previews and binding.kind == "oracle") or (caller.replaying and binding.control.gathers_outside):
                continue
            try:
                binding.control.gather(event, facts, state, using)
            except Exception as error:
                facts.answers[binding.hook.id] = failure(binding.hook.id, error)

    def _edit_for(
        self, found: EventFacts, state: RunState, caller: Caller, terms: TrialTerms | None
    ) -> dict[str, Any] | None:
        """The arguments that an approver put in place of this call's, while the call may still go ahead with them."""
        ticket = state.ticket_for.get(found.facts.call_key or "") if found.event.event == "pre_tool_use" else None
        if not ticket or not ticket.answered or ticket.call_key == found.facts.call_key:
            return None
        is_redelivery = caller.executes_once and ticket.status == "claimed" and found.event.call_id in state.open_calls
        if not is_redelivery and (ticket.status != "approved" or ticket.is_expired(self._engine.clock())):
            return None
        if ticket.answered.scripted and terms and (script := scripted_answer(found.event, state, terms, given=True)):
            return script.arguments
        if self._engine.content.changes(found, caller, state, self._engine.clock()):
            return None
        stored = self._engine.tickets.get(ticket.id)
        return stored.edit if stored and stored.edit is not None else ticket.answered.edited_arguments

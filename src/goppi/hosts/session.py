"""One start of the hook command: the steps that answer a host's events, each with a reply made from the decisions."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import structs

from goppi.core.decisions import Decision, Vote
from goppi.core.errors import UsageError
from goppi.core.spec import fingerprint
from goppi.core.storage import Store
from goppi.engine.handoff import brief_for
from goppi.hosts.codec import Input, Reply
from goppi.hosts.ending import end_session
from goppi.hosts.entries import HEADLESS_VARIABLE, SCOPE_VARIABLE
from goppi.hosts.news import add_news
from goppi.hosts.notes import remember
from goppi.hosts.reporter import SessionReporter, describe
from goppi.hosts.tools import PortableCall
from goppi.workspace.untrusted import ignores_parts


class Session(SessionReporter[Input], ABC):
    """A host's subclass says which method answers each of its events, and overrides the steps in which it differs."""

    @abstractmethod
    def call(self) -> PortableCall:
        """The tool call that the payload is about."""

    @abstractmethod
    def edited_input(self, arguments: dict[str, Any]) -> Any:
        """The tool's input that runs the call with these portable arguments in place of its own."""

    @abstractmethod
    def skills_loaded_by(self, call: PortableCall) -> Iterable[str]: ...

    @classmethod
    def start_folders(cls, payload: Input, cwd: str, environ: Mapping[str, str]) -> list[str]:
        """Where the session may have started, the likeliest first. The payload's `cwd` follows the agent."""
        return [payload.cwd or cwd, cwd]

    @classmethod
    def forget_removed_runs(cls, store: Store) -> None:
        """Removes what this host keeps, outside their own folders, about runs that are gone."""
        return

    def skills_named_in(self, prompt: str) -> Iterable[str]:
        """Those that the host loads for a prompt with no event of their own."""
        return ()

    def is_persons_prompt(self) -> bool:
        return self.payload.agent_id is None and not self.environ.get(HEADLESS_VARIABLE)

    def is_pause(self) -> bool:
        """Whether the agent has stopped only to wait for others, so that its words are not its answer yet."""
        return False

    def last_words(self) -> str:
        return self.payload.answer or ""

    def reply(self) -> Reply:
        return Reply() if self.is_echo() else self.handle()

    def handle(self) -> Reply:
        step = self.handlers[self.event]
        reply: Reply = getattr(self, step)()
        add_news(reply, self, step)
        return reply

    def is_echo(self) -> bool:
        """Hooks in two scopes each get every event. The engine knows a repeat by its id, but these events have none."""
        scope = self.environ.get(SCOPE_VARIABLE)
        if not scope or self.payload.has_id:
            return False
        with self.editing() as notes:
            return notes.is_echo(fingerprint([self.payload, self.caller.observes]), scope)

    def tool_input(self) -> dict[str, Any]:
        if not self.payload.tool_name or self.payload.tool_input is None:
            raise UsageError(f"A {self.event} input needs 'tool_name' and 'tool_input'.")
        given = self.payload.tool_input
        return given if isinstance(given, dict) else {"input": given}

    @property
    def call_id(self) -> str | None:
        return self.payload.call_id

    def pre_tool_use(self) -> Reply:
        self.count_usage()
        call = self.call()
        self.name_call(call)
        own = self.decide("pre_tool_use", votes=self._sandbox_votes(call), call_id=self.call_id, **structs.asdict(call))
        if own.proceeds:
            for skill_id in self.skills_loaded_by(call):
                self.load_skill(skill_id)
        if not self.strictest().proceeds:
            return self.refusal(self.strictest())
        reply = Reply(for_agent=self.remarks())
        if own.arguments is not None and own.arguments != call.arguments:
            with self.editing() as notes:
                remember(notes.edited, self.call_id or "", fingerprint(own.arguments))
                notes.unanswered.get(self.call_id or "", []).append(self._digest(call, own.arguments))
            reply.tool_input = self.edited_input(own.arguments)
        return reply

    def _sandbox_votes(self, call: PortableCall) -> list[Vote]:
        if not self.joins_run or call.tool_name == "shell" or not (sandbox := self.run.sandbox()):
            return []
        from goppi.hosts.confinement import file_tool_votes

        own = [f"{self.host.user_folder(self.environ)}/{name}" for name in ("skills", "plugins")]
        if self.payload.transcript_path:  # Long results are kept beside it.
            own.append(os.path.splitext(self.payload.transcript_path)[0])
        return file_tool_votes(call, self.cwd, sandbox, own)

    def refusal(self, decision: Decision) -> Reply:
        reason = describe(decision)
        if decision.decision == "require_approval" and decision.ticket is None and self.caller.asks_person:
            return Reply(refusal=reason, waits="ask")
        return Reply(refusal=reason, halt=self.halt_for(decision), for_person=reason if decision.holds else "")

    def halt_for(self, decision: Decision) -> str:
        """A stop ends the turn at once, unless the agent has yet to write its report."""
        if decision.decision != "stop_and_report":
            return ""
        may_report = self.caller.lets_report and self.engine.state(self.run_id).may_report(self.payload.agent_id)
        return "" if may_report else describe(decision)

    def outcome(self) -> tuple[str | None, Any]:
        """The finished call's status, if the host tells it, and its result."""
        return "ok", self.payload.result

    def post_tool_use(self) -> Reply:
        call, (status, result) = self.call(), self.outcome()
        self.pair_result(call)
        approved = self.notes.edited.get(self.call_id or "")
        edit_was_dropped = approved is not None and approved != fingerprint(call.arguments)
        decision = self.decide(
            "post_tool_use",
            call_id=self.call_id,
            status=status,
            result=result,
            seconds=self.payload.duration_ms and self.payload.duration_ms / 1000,
            detail={"edit_dropped": True} if edit_was_dropped else None,
            **structs.asdict(call),
        )
        reply = self.after_call(decision)
        if self.joins_run and call.tool_name == "shell" and status != "ok" and (sandbox := self.run.sandbox()):
            hint = sandbox.hint(str(result), str(call.arguments.get("command")))
            reply.for_agent = f"{reply.for_agent}\n{hint}".strip()
        if edit_was_dropped:
            ran = f"{self.host.name} ran {self.payload.tool_name}"
            reply.for_person = f"goppi: {ran} without the approver's edit. Check what it did."
        return reply

    def after_call(self, decision: Decision) -> Reply:
        if decision.proceeds:
            return Reply(for_agent=self.remarks())
        return Reply(refusal=describe(decision), halt=self.halt_for(decision))

    def user_prompt(self) -> Reply:
        self.count_usage()
        self.decisions.clear()  # They are about the turn that has ended.
        if self.is_persons_prompt():
            prompt = self.payload.prompt or ""
            if self.decide(
                "on_user_prompt", prompt=prompt, status="continued" if self.notes.is_paused else None
            ).proceeds:
                for skill_id in self.skills_named_in(prompt):
                    self.load_skill(skill_id)
        if not self.strictest().proceeds:
            return Reply(refusal=describe(self.strictest()))
        return Reply(for_agent=self.remarks(), for_person=self.still_stopped())

    def still_stopped(self) -> str:
        """For the person, while the run's stop is in force."""
        stop = self.engine.state(self.run_id).stop
        if stop is None:
            return ""
        by_prompt = "send a new prompt, or " if stop.stops_until_prompt else ""
        way_on = "" if stop.ticket else f" To go on, {by_prompt}run: goppi lift {self.run_id}"
        return f"goppi [{stop.hook_id}]: The run is stopped. {stop.reason}{way_on}"

    def stop(self) -> Reply:
        self.count_usage()
        state = self.engine.state(self.run_id)
        is_pause = not state.stop and self.is_pause()
        if self.payload.agent_id is None and is_pause != self.notes.is_paused:
            with self.editing() as notes:
                notes.is_paused = is_pause
        if is_pause:
            return Reply(for_person=self.remarks())
        is_first_try = not self.payload.is_retry and (state.response is None or state.response.went_ahead)
        decision = self.decide("pre_response", response=self.last_words())
        # In a session a blocked answer would stay the last word, so the agent hears why, once. In a trial it fails.
        is_told = decision.decision == "block" and decision.code != "internal_error" and not self.joins_run
        if decision.decision == "rewrite" or (is_told and is_first_try):
            return Reply(refusal=describe(decision))
        if decision.proceeds:
            return Reply(for_person=f"{self.still_stopped()}\n{self.remarks()}".strip())
        # The answer is on the screen already. All that is left is to end the turn and say that it was not accepted.
        return Reply(halt=describe(decision), for_person=describe(decision))

    def interrupt(self, failure: str | None = None, stop_reason: str | None = None) -> Reply:
        """The turn ends with no answer: the person has cut it off, or the model's API has failed."""
        self.count_usage()
        self.decide("on_interrupt", status="error" if failure else "cancelled", reason=failure, stop_reason=stop_reason)
        return Reply()

    def subagent_start(self) -> Reply:
        self.decide("on_agent_start")
        return Reply(for_agent=self.remarks())

    def subagent_stop(self) -> Reply:
        if not self.payload.agent_type:  # Compaction ends as a subagent that never started.
            return Reply()
        reply = self.stop()
        if not reply.refusal and not self.is_pause():
            self.decide("on_agent_stop")
        return reply

    def compact(self) -> Reply:
        self.decide("on_compact", reason=str(self.payload.trigger or "") or None)
        return Reply()

    def session_start(self) -> Reply:
        source = self.payload.source
        if source != "compact" and not self.joins_run:
            self.decide("on_run_start", detail={"source": source})
        engine = self.engine
        # A person who clears a session wants it forgotten, and a run that goppi has just started has no past.
        is_fresh = source == "clear" or (source in ("startup", None) and self.joins_run)
        brief = None if is_fresh else brief_for(engine.policy, engine.store, self.run_id, engine.state(self.run_id))
        if ignores_parts(engine.policy) and source != "compact":
            self.untold = "goppi ignores parts of this project's policy until you trust it. See `goppi check`."
        return Reply(for_agent=brief or "", for_person=self.remarks())

    def session_end(self) -> Reply:
        if self.engine.store.has_run(self.run_id):
            self.count_usage()
            if not self.joins_run:
                end_session(self.run)
        return Reply()

"""Claude Code's hook events and answers."""

import os.path
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import structs

from goppi.core.decisions import Decision, Vote
from goppi.core.events import Usage
from goppi.core.sandboxing import SandboxTerms
from goppi.core.spec import fingerprint
from goppi.hosts.claude_code import prompts, transcript
from goppi.hosts.claude_code.background import waits_for_agents
from goppi.hosts.claude_code.codec import EVENTS, ClaudeCodeCodec, Payload
from goppi.hosts.claude_code.tools import BUILT_IN_TOOLS, host_input, portable_call
from goppi.hosts.claude_code.totals import unlisted_usage
from goppi.hosts.codec import Reply
from goppi.hosts.documents import json_or_empty, value_at
from goppi.hosts.ending import provider_failure
from goppi.hosts.entries import SCOPE_VARIABLE
from goppi.hosts.reporter import describe
from goppi.hosts.session import Session
from goppi.hosts.tools import ModelCall, PortableCall
from goppi.hosts.transcripts import latest_rows

_SHELLS = ("Bash", "PowerShell")
_WITHHELD = "[goppi withheld this result]"
_LONGEST_ANSWER_BYTES = 1 << 22


class ClaudeCodeSession(Session[Payload]):
    codec = ClaudeCodeCodec()
    tools = BUILT_IN_TOOLS
    most_rewrites = 8  # It overrides the ninth, and ends the turn as a success.
    handlers = {
        **EVENTS,
        "PostToolUseFailure": "post_tool_use",
        "PostToolBatch": "tool_batch",
        "StopFailure": "stop_failure",
        "PreSkillShellCommand": "skill_shell_command",
        "UserPromptExpansion": "typed_skill",
        "ConfigChange": "config_change",
    }

    @classmethod
    def start_folders(cls, payload: Payload, cwd: str, environ: Mapping[str, str]) -> list[str]:
        project = environ.get("CLAUDE_PROJECT_DIR")
        return [project] if project else super().start_folders(payload, cwd, environ)

    def person_is_there(self) -> bool:
        in_terminal = self.environ.get("CLAUDE_CODE_ENTRYPOINT") == "cli"
        attended = self.environ.get("CLAUDE_CODE_SESSION_ATTENDED", "1" if in_terminal else "0") == "1"
        return attended and self.payload.permission_mode != "dontAsk"

    def is_persons_prompt(self) -> bool:
        prompt = self.payload.prompt or ""
        if not super().is_persons_prompt() or prompts.is_generated_prompt(prompt):
            return False
        with self.editing() as notes:
            prompts.add_listed(notes.schedule, self._saved_tasks())
            return not prompts.take_scheduled(notes.schedule, prompt)

    def _saved_tasks(self) -> list[Any]:
        return prompts.saved_tasks(self.environ.get("CLAUDE_PROJECT_DIR") or self.cwd)

    def is_pause(self) -> bool:
        return waits_for_agents(self.payload)

    def last_words(self) -> str:
        words, path = super().last_words(), self.payload.transcript_path
        if not words or not path or self.payload.agent_id:
            return words
        return transcript.whole_answer(words, latest_rows(path, b'"message"', _LONGEST_ANSWER_BYTES))

    def session_end(self) -> Reply:
        path = self.payload.transcript_path
        if path and self.engine.store.has_run(self.run_id):
            self.count_usage()
            with self.editing() as notes:
                for model, usage in unlisted_usage(path).items():
                    key = f"{self.payload.session_id} {model}"  # A workflow's run has a session for each step.
                    reported = notes.unlisted.get(key, Usage())
                    if (more := usage.beyond(reported)) != Usage():
                        notes.unlisted[key] = reported + more
                        summed = structs.replace(more, terms=("summed",))
                        self.count(ModelCall(fingerprint([key, usage]), model, summed, is_extra=True), notes)
            # `claude -p` does not wait for its `StopFailure` hook.
            failure = None if self.joins_run else transcript.api_failure(latest_rows(path, b'"message"'))
            if failure and not provider_failure(self.run):
                self.interrupt(failure)
        return super().session_end()

    def session_start(self) -> Reply:
        reply = super().session_start()
        if tasks := self._saved_tasks():
            with self.editing() as notes:
                prompts.add_listed(notes.schedule, tasks)
        return reply

    def stop(self) -> Reply:
        listed = self.payload.session_crons
        if listed is not None and (listed or self.notes.schedule.recurring):
            with self.editing() as notes:
                notes.schedule.recurring.clear()  # Those that are not listed have been deleted.
                prompts.add_listed(notes.schedule, listed)
                prompts.add_listed(notes.schedule, self._saved_tasks())
        return super().stop()

    def post_tool_use(self) -> Reply:
        # A turn that a hook or a person cuts off has no `Stop` to list the schedule.
        name = self.payload.tool_name
        if name in ("CronCreate", "ScheduleWakeup") and self.event == "PostToolUse":
            with self.editing() as notes:
                prompts.add_task(notes.schedule, {"recurring": name == "CronCreate"} | self.tool_input())
        return super().post_tool_use()

    def call(self) -> PortableCall:
        return portable_call(self.payload.tool_name or "", self.tool_input())

    def edited_input(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return host_input(self.payload.tool_name or "", self.tool_input(), arguments)

    def refusal(self, decision: Decision) -> Reply:
        # The terminal UI ignores `defer`, and in a subagent it pauses nothing. Only goppi's own runs are resumed.
        if decision.holds and self.environ.get(SCOPE_VARIABLE) == "run" and self.payload.agent_id is None:
            return Reply(refusal=describe(decision), waits="defer")
        return super().refusal(decision)

    def transcripts(self) -> Iterable[str]:
        return transcript.transcript_files(self.payload.transcript_path) if self.payload.transcript_path else ()

    def model_calls(self, path: str, lines: Iterable[bytes]) -> Iterable[ModelCall]:
        searcher = self.payload.model_name or next(reversed(self.engine.state(self.run_id).models), None)
        calls = transcript.model_calls(lines)
        calls = [structs.replace(call, model=searcher) if call.is_extra else call for call in calls]
        if path == self.payload.transcript_path:
            kind = None if self.payload.agent_id else self.payload.agent_type or None
            return [structs.replace(call, agent_type=kind) for call in calls]
        agent_id = os.path.basename(path).removeprefix("agent-").removesuffix(".jsonl")
        is_own = agent_id == self.payload.agent_id
        kind = self.payload.agent_type if is_own else transcript.agent_meta(path).agent_type
        return [structs.replace(call, agent_id=agent_id, agent_type=kind) for call in calls]

    def skills_loaded_by(self, call: PortableCall) -> Iterable[str]:
        skill = call.arguments.get("skill") if call.tool_name == "Skill" else None
        return [skill.strip().removeprefix("/")] if isinstance(skill, str) and skill.strip(" /") else []

    def outcome(self) -> tuple[str, Any]:
        if self.event == "PostToolUseFailure":
            return "error", self.payload.error
        response = self.payload.result
        if isinstance(response, dict) and self.payload.tool_name in _SHELLS and "stdout" in response:
            return "ok", "\n".join(str(response[stream]) for stream in ("stdout", "stderr") if response.get(stream))
        if isinstance(response, dict) and self.payload.tool_name == "Read" and response.get("type") == "text":
            return "ok", value_at(response, "file", "content")
        if isinstance(response, dict):
            # An edit's response repeats the whole file, and a timing would make every result look new.
            response = {key: value for key, value in response.items() if key not in ("originalFile", "durationMs")}
        return "ok", response

    def after_call(self, decision: Decision) -> Reply:
        if self.event == "PostToolUseFailure":  # Only words get through here. The batch's event ends a stopped run.
            return Reply(for_agent=self.remarks())
        reply = super().after_call(decision)
        reply.result = self._blank_response() if decision.decision == "block" else None
        return reply

    def _blank_response(self) -> Any:
        """Claude Code uses a replacement only if it has the shape of the tool's own response."""
        name, response = self.payload.tool_name or "", self.payload.result
        if name in _SHELLS and isinstance(response, dict):
            return {"stdout": _WITHHELD, "stderr": "", "interrupted": False, "isImage": False}
        if name == "Read" and isinstance(response, dict) and response.get("type") == "text":
            return response | {"file": response.get("file", {}) | {"content": _WITHHELD, "numLines": 1}}
        return [{"type": "text", "text": _WITHHELD}] if name.startswith("mcp__") else None

    def tool_batch(self) -> Reply:
        """It comes before each model request but a turn's first, so here a run can end before it spends more."""
        self.count_usage()
        for each in self.payload.tool_calls:
            response, given = each.get("tool_response"), each.get("tool_input")
            if isinstance(response, str) and response.startswith("<tool_use_error>") and isinstance(given, dict):
                # A call that Claude Code finds invalid gets no other event, and an agent can be stuck repeating it.
                call = structs.asdict(portable_call(str(each.get("tool_name")), given))
                call_id = each.get("tool_use_id")
                was_asked = call_id in self.engine.state(self.run_id).asked_in_host  # It never ran, so it is no yes.
                status = "cancelled" if was_asked else "error"
                self.decide("post_tool_use", call_id=call_id, status=status, result=response, **call)
        after = self.payload.tool_calls[0].get("tool_use_id") if self.payload.tool_calls else None
        request = self.decide("pre_model_call", model=self.payload.model_name, call_id=after)
        decision = self.strictest()
        is_for_report = request.proceeds and decision.decision == "stop_and_report"
        if decision.proceeds or is_for_report:
            return Reply(for_agent=self.remarks())
        return Reply(halt=describe(decision), for_person=describe(decision))

    def user_prompt(self) -> Reply:
        reply = super().user_prompt()
        if not self.strictest().proceeds:
            return reply
        decision = self.decide("pre_model_call")
        if decision.proceeds:
            return Reply(for_agent=self.remarks())
        return Reply(refusal=self.still_stopped() or describe(decision))

    def stop_failure(self) -> Reply:
        return self.interrupt(self.payload.answer or str(self.payload.error))

    def skill_shell_command(self) -> Reply:
        decision = self.decide("pre_tool_use", call_id=self.call_id, **structs.asdict(self.call()))
        # No answer can change this command, so one that an approver has edited must not run.
        return Reply() if decision.proceeds and decision.arguments is None else Reply(refusal=describe(decision))

    def typed_skill(self) -> Reply:
        if self.payload.command_name:
            self.load_skill(self.payload.command_name)
        return Reply() if self.strictest().proceeds else Reply(refusal=describe(self.strictest()))

    def _sandbox_votes(self, call: PortableCall) -> list[Vote]:
        if self.joins_run and self.payload.tool_name == "Skill" and (sandbox := self.run.sandbox()):
            from goppi.hosts.claude_code.confinement import skill_votes

            return skill_votes(sandbox.write[0])
        return super()._sandbox_votes(call)

    def host_sandbox(self) -> SandboxTerms | None:
        from goppi.hosts.claude_code.confinement import own_sandbox

        return own_sandbox(self.host.user_folder(self.environ), self.environ.get("CLAUDE_PROJECT_DIR") or self.cwd)

    def config_change(self) -> Reply:
        path = self.payload.file_path
        if self.joins_run and self.run.sandbox():  # A hook that the agent adds would run outside the sandbox.
            return Reply(refusal="goppi: settings do not change during a trial.")
        is_enforcing = not self.caller.observes and any(hook.mode == "enforce" for hook in self.engine.policy.hooks)
        if not (is_enforcing and path and json_or_empty(path).get("disableAllHooks") is True):
            return Reply()
        reason = f"goppi: {path} now sets disableAllHooks. This session keeps its hooks; the next one will have none."
        return Reply(refusal=reason, for_person=reason)

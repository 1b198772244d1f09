"""Copilot CLI's hook events and answers."""

import math
import os.path
import time
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import structs

from goppi.core.sandboxing import SandboxTerms
from goppi.core.spec import fingerprint
from goppi.engine.engine import Engine
from goppi.hosts.codec import Reply
from goppi.hosts.copilot_cli import tools, transcript
from goppi.hosts.copilot_cli.codec import GATE, CopilotCodec, CopilotPayload
from goppi.hosts.documents import value_at
from goppi.hosts.entries import SCOPE_VARIABLE, WORKSPACE_VARIABLE
from goppi.hosts.host import Host
from goppi.hosts.notes import Delivery
from goppi.hosts.patch import text_of
from goppi.hosts.session import Session
from goppi.hosts.tools import ModelCall, PortableCall

_EDITED = "edited"
_START_SECONDS = 3


class CopilotCliSession(Session[CopilotPayload]):
    codec = CopilotCodec()
    tools = tools.BUILT_IN_TOOLS
    gives_call_ids = False
    most_rewrites = 8  # It ignores the ninth, and ends the turn as a success.
    handlers = {
        "preToolUse": "pre_tool_use",
        "postToolUse": "post_tool_use",
        "postToolUseFailure": "post_tool_use",
        "userPromptSubmitted": "user_prompt",
        "agentStop": "stop",
        "errorOccurred": "model_failure",
        "subagentStart": "subagent_start",
        "subagentStop": "subagent_stop",
        "preCompact": "compact",
        "sessionStart": "session_start",
        "sessionEnd": "session_end",
    }

    def __init__(
        self,
        host: Host,
        engine: Engine,
        payload: CopilotPayload,
        environ: Mapping[str, str],
        root: str,
        worktree: str | None,
    ) -> None:
        sessions, self.thread = host.user_folder(environ) / "session-state", payload.session_id
        if payload.parent_agent_id and payload.transcript_path:
            payload.session_id = os.path.basename(os.path.dirname(payload.transcript_path))
        elif payload.parent_agent_id:
            payload.session_id = transcript.root_session(sessions, payload.parent_agent_id, payload.milliseconds)
        super().__init__(host, engine, payload, environ, root, worktree)
        self.transcript = payload.transcript_path or f"{sessions}/{payload.session_id}/{transcript.FILE_NAME}"
        self.tool = payload.tool_name or ""
        if payload.is_borrowed:
            self.tool = tools.BORROWED_NAMES.get(self.tool, self.tool)

    def reply(self) -> Reply:
        is_repeated_by_subagent_stop = self.event == "agentStop" and self.payload.agent_id
        if is_repeated_by_subagent_stop or self._is_elsewhere():
            return Reply()
        if self.payload.is_borrowed or not self.payload.tool_name:
            return super().reply()
        call = self.call()
        with self.editing():  # All that the frequent events note down is saved at once.
            if self.is_echo():
                return Reply()
            if self.event == GATE:
                self.count_usage()
                self.name_call(call)
            else:
                self.pair_result(call)
        return self.handle()

    def _is_elsewhere(self) -> bool:
        """The hooks of a project in a subfolder are loaded in the whole repository."""
        installed = self.environ.get(WORKSPACE_VARIABLE, "")
        if self.joins_run or not self.environ.get(SCOPE_VARIABLE, "").startswith("project") or not installed:
            return False
        return "project" not in self.engine.policy.scopes and not os.path.exists(f"{os.path.dirname(installed)}/.git")

    def is_echo(self) -> bool:
        """Hooks take turns. Each gets all the calls of a reply that no earlier one has refused, as it left them."""
        if not self.environ.get(SCOPE_VARIABLE):
            return False
        digest = self._delivery(self.payload.tool_input)
        if self.payload.is_borrowed:
            # Claude Code's hook is in two files, and nothing tells its second start from a second call.
            seen = [each.scopes for each in self.notes.deliveries if each.digest == digest]
            if any(scopes[0] != self._source for scopes in seen):
                return True
            if seen and sum(_EDITED not in scopes for scopes in seen) >= self._times_it_happened():
                return True
        with self.editing() as notes:
            return notes.is_echo(digest, self._source)

    @property
    def _source(self) -> str:
        names = (SCOPE_VARIABLE, WORKSPACE_VARIABLE)
        return fingerprint([self.payload.is_borrowed, *map(self.environ.get, names)])[:8]

    def _delivery(self, tool_input: Any) -> str:
        payload = self.payload
        return fingerprint([self.event, payload.agent_id, payload.milliseconds, tool_input, self.caller.observes])

    def _times_it_happened(self) -> float:
        """A reply may hold the same call more than once. Where that is unknown, each announcement is judged."""
        if self.event != GATE:
            return 1
        calls = value_at(self._as_noted(), "toolCalls")
        return sum(call.get("args") == self.payload.tool_input for call in calls) if calls else math.inf

    def _as_noted(self) -> dict[str, Any] | None:
        return transcript.hook_input(self.transcript, self.event, self.thread, self.payload.milliseconds)

    def pre_tool_use(self) -> Reply:
        reply = super().pre_tool_use()
        if reply.tool_input is not None:
            with self.editing() as notes:
                notes.deliveries.append(
                    Delivery(self._delivery(reply.tool_input), time.time(), [self._source, _EDITED])
                )
        return reply

    def call(self) -> PortableCall:
        arguments = self.tool_input()
        if tools.is_built_in(self.tool) or "-" not in self.tool:
            return tools.portable_call(self.tool, self.payload.tool_input, self.cwd, text_of)
        request = transcript.once_written(
            self.transcript, self.payload.milliseconds, lambda: transcript.request_for(self.transcript, self.tool)
        )
        name = tools.mcp_name(self.tool, request)
        return PortableCall(name, self.tool if name != self.tool else None, arguments)

    def edited_input(self, arguments: dict[str, Any]) -> Any:
        return tools.host_input(self.tool, self.payload.tool_input, arguments)

    def outcome(self) -> tuple[str, Any]:
        if self.event == "postToolUseFailure":
            return "error", self.payload.error
        kind, text = (
            value_at(self.payload.result, own) or value_at(self.payload.result, borrowed)
            for own, borrowed in (("resultType", "result_type"), ("textResultForLlm", "text_result_for_llm"))
        )
        return tools.outcome_of(self.tool, text, kind in ("success", None))

    def post_tool_use(self) -> Reply:
        reply = super().post_tool_use()
        return Reply(for_agent=self.remarks()) if self.event == "postToolUseFailure" else reply

    def skills_loaded_by(self, call: PortableCall) -> Iterable[str]:
        skill = call.arguments.get("skill") if call.tool_name == "skill" else None
        return [skill.strip().removeprefix("/")] if isinstance(skill, str) and skill.strip(" /") else []

    def skills_named_in(self, prompt: str) -> Iterable[str]:
        named = (word[1:] for word in prompt.split() if word.startswith("/"))
        return [name for name in dict.fromkeys(named) if self.knows_skill(name)]

    def user_prompt(self) -> Reply:
        """The hook for a session's start may still be at work, and would take this prompt for an earlier one."""
        if self.is_persons_prompt() and not self.joins_run:
            transcript.once_written(self.transcript, self.payload.milliseconds, self._has_started, _START_SECONDS)
        return super().user_prompt()

    def _has_started(self) -> bool:
        state = self.engine.state(self.run_id)
        return state.end is None and (state.prompt is not None or transcript.has_started(self.transcript))

    def host_sandbox(self) -> SandboxTerms | None:
        from goppi.hosts.copilot_cli.confinement import own_sandbox

        return own_sandbox(self.host.user_folder(self.environ), self.environ.get("COPILOT_PROJECT_DIR") or self.cwd)

    def is_persons_prompt(self) -> bool:
        return super().is_persons_prompt() and not transcript.is_generated_prompt(self.payload.prompt or "")

    def transcripts(self) -> Iterable[str]:
        return [self.transcript]

    def model_calls(self, path: str, lines: Iterable[bytes]) -> Iterable[ModelCall]:
        calls = list(transcript.model_calls(lines))
        kinds = {self.payload.agent_id: self.payload.agent_type}
        others = {call.agent_id for call in calls} - kinds.keys()
        kinds |= {agent: agent and transcript.agent_type_of(path, agent) for agent in others}
        return [structs.replace(call, agent_type=kinds[call.agent_id]) for call in calls]

    def stop(self) -> Reply:
        if self.event == "agentStop":
            self._as_noted()
        return super().stop()

    def is_pause(self) -> bool:
        return self.event == "agentStop" and transcript.waits_for_agents(self.transcript)

    def last_words(self) -> str:
        return transcript.last_words(self.transcript) if self.event == "agentStop" else super().last_words()

    def model_failure(self) -> Reply:
        if self.payload.agent_id or self.payload.error_context not in (None, "model_call"):
            return Reply()
        return self.interrupt(str(value_at(self.payload.error, "message") or self.payload.error))

    def session_end(self) -> Reply:
        """With `-p` it comes after every turn, even one that only waits for a subagent."""
        return Reply() if self.payload.reason == "complete" and self.notes.is_paused else super().session_end()

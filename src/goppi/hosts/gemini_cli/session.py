"""Gemini CLI's hook events and answers."""

import os.path
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from msgspec import structs

from goppi.core.decisions import PROCEEDING, Decision
from goppi.core.events import EventName, read_event
from goppi.core.stop_reasons import unfinished
from goppi.hosts.codec import Reply
from goppi.hosts.documents import as_list, as_mapping, value_at
from goppi.hosts.gemini_cli import chats
from goppi.hosts.gemini_cli.codec import GeminiCliCodec, GeminiCliPayload
from goppi.hosts.gemini_cli.tools import BUILT_IN_TOOLS, host_input, portable_call, result_of
from goppi.hosts.reporter import describe
from goppi.hosts.session import Session
from goppi.hosts.tools import ModelCall, PortableCall
from goppi.hosts.transcripts import Row, latest_rows, text_of

HOOK_CONTEXT = re.compile(r"<hook_context>.*?</hook_context>\s*", re.DOTALL)
_SUBAGENTS_ANSWER = "complete_task"
_NO_ANSWER = "[no response text]"


class GeminiCliSession(Session[GeminiCliPayload]):
    codec = GeminiCliCodec()
    tools = BUILT_IN_TOOLS
    gives_call_ids = False
    handlers = {
        "BeforeTool": "pre_tool_use",
        "AfterTool": "post_tool_use",
        "BeforeAgent": "user_prompt",
        "AfterAgent": "stop",
        "BeforeModel": "model_request",
        "AfterModel": "model_chunk",
        "SessionStart": "session_start",
        "SessionEnd": "session_end",
    }

    @cached_property
    def _chat(self) -> str:
        """A run reaches the file through a link that lasts for one process."""
        return os.path.realpath(self.payload.transcript_path) if self.payload.transcript_path else ""

    @cached_property
    def _subagent_files(self) -> list[str]:
        return chats.subagent_files(self._chat, self.payload.session_id) if self._chat else []

    @cached_property
    def _last_message(self) -> Row:
        return chats.last_message(self._chat)

    def reply(self) -> Reply:
        with self.editing():  # All that the frequent events note down is saved at once.
            if self.is_echo():
                return Reply()
            if self.event in ("BeforeTool", "BeforeModel"):
                self.count_usage()
            if self.event == "BeforeTool":
                self.name_call(self.call())
            elif self.event == "AfterTool":
                self.pair_result(self.call())
        return self.handle()

    def transcripts(self) -> Iterable[str]:
        return [self._chat, *self._subagent_files]

    def model_calls(self, path: str, lines: Iterable[bytes]) -> Iterable[ModelCall]:
        calls = chats.model_calls(lines)
        if path == self._chat or not calls:
            return calls
        agent_id, kind = chats.agent_id_of(path), chats.type_of(path, self._chat)
        return [structs.replace(call, agent_id=agent_id, agent_type=kind) for call in calls]

    def call(self) -> PortableCall:
        name, given, server = self.payload.tool_name or "", self.tool_input(), self.payload.mcp_context
        server_tool = f"mcp__{server.get('server_name')}__{server.get('tool_name')}" if server else None
        return portable_call(name, given, self.cwd, server_tool)

    def edited_input(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return host_input(self.payload.tool_name or "", self.tool_input(), arguments)

    def skills_loaded_by(self, call: PortableCall) -> Iterable[str]:
        skill = call.arguments.get("name") if call.tool_name == "activate_skill" else None
        return [skill] if isinstance(skill, str) and skill else []

    def _identify(self) -> list[tuple[str, str]]:
        """Names the subagent that this event comes from, if one does. Returns each id and type that it could have."""
        files = self._subagent_files
        running = list(chats.running_subagents(files, self._last_message)) if files else []
        if not running:
            return []
        if self.event == "BeforeModel":
            likely = [agent for agent in running if agent.last.get("type") == "user"] or running
        elif not (likely := [agent for agent in running if self._is_asked_for(agent.last)]):
            is_own = self._is_asked_for(self._last_message) or self.payload.tool_name == chats.SPAWN
            likely = [] if is_own else [agent for agent in running if chats.waiting_calls(agent.last)]
        candidates = [(agent.id, kind) for agent in likely for kind in agent.types]
        if candidates:
            self.payload.agent_id, self.payload.agent_type = candidates[0]
        return candidates

    def _is_asked_for(self, message: Row) -> bool:
        name = self.payload.tool_name or ""
        wanted = portable_call(name, self.tool_input(), self.cwd)
        asked = (call.get("args") for call in chats.waiting_calls(message) if call.get("name") == name)
        return any(portable_call(name, as_mapping(given), self.cwd) == wanted for given in asked)

    def _take_strictest_of(self, candidates: list[tuple[str, str]]) -> None:
        """Two subagents can make the same call at once. A rule for one of them must not miss it."""
        if len({kind for _, kind in candidates}) < 2:
            return
        fields = {"event": "pre_tool_use", "cwd": self.cwd, **structs.asdict(self.call())}
        for agent_id, kind in candidates:
            event = read_event(fields | {"agent_id": agent_id, "agent_type": kind}, self.run_id)
            if self.engine.preview(event, self.caller).decision not in PROCEEDING:
                self.payload.agent_id, self.payload.agent_type = agent_id, kind
                return

    def pre_tool_use(self) -> Reply:
        self._take_strictest_of(self._identify())
        if self.payload.tool_name == _SUBAGENTS_ANSWER and self.payload.agent_id:
            return self._subagents_answer()
        reply = super().pre_tool_use()
        self._tell_later(reply.for_agent)
        if not reply.refusal and reply.tool_input is None and not self.caller.observes:
            reply.tool_input = self._pinned_input()
        return reply

    def _pinned_input(self) -> dict[str, Any] | None:
        """If `replace` finds no file at a relative path, it edits one elsewhere whose path ends so, unchecked."""
        given = self.tool_input().get("file_path")
        if self.payload.tool_name != "replace" or not isinstance(given, str) or os.path.isabs(given):
            return None
        path, plans = self.call().arguments["path"], self.environ.get("GEMINI_PLANS_DIR")
        if os.path.exists(path) or (plans and given.endswith(".md") and os.path.isfile(f"{plans}/{given}")):
            return None
        return self.tool_input() | {"file_path": path}

    def _subagents_answer(self) -> Reply:
        given = list(self.tool_input().values())
        self.payload.answer = text_of(given[0] if len(given) == 1 else self.tool_input())
        [path] = [path for path in self._subagent_files if chats.agent_id_of(path) == self.payload.agent_id]
        earlier = (
            as_mapping(call)
            for row in latest_rows(path, _SUBAGENTS_ANSWER.encode())
            for call in as_list(row.get("toolCalls"))
        )
        self.payload.is_retry = any(
            call.get("name") == _SUBAGENTS_ANSWER and call.get("status") == "error" for call in earlier
        )
        reply = self.subagent_stop()
        # Here a halt would only refuse the call, and the subagent would try until its turns are used up.
        return Reply(refusal=reply.refusal, for_person=reply.for_person)

    def _tell_later(self, words: str) -> None:
        """Gemini CLI passes words on to the agent only with a prompt or a tool's result."""
        if words and words not in self.notes.untold:
            with self.editing() as notes:
                notes.untold = f"{notes.untold}\n{words}".strip()

    def _take_untold(self) -> str:
        if not self.notes.untold:
            return ""
        with self.editing() as notes:
            untold, notes.untold = notes.untold, ""
        return untold

    def session_start(self) -> Reply:
        """Context given here would be read as part of the prompt, where `@path` opens a file with no hook."""
        reply = super().session_start()
        with self.editing() as notes:
            notes.untold = reply.for_agent
        return Reply(for_person=reply.for_person)

    def outcome(self) -> tuple[str, Any]:
        response = as_mapping(self.payload.result)
        text, failed = result_of(self.payload.tool_name or "", response.get("llmContent"))
        return "error" if failed or response.get("error") else "ok", text

    def post_tool_use(self) -> Reply:
        if self._identify() and self.payload.tool_name == _SUBAGENTS_ANSWER:
            return Reply()
        self.untold = self._take_untold()
        return super().post_tool_use()

    def after_call(self, decision: Decision) -> Reply:
        if decision.decision in ("block", "stop_and_report"):
            return super().after_call(decision)
        return Reply(for_agent=self.remarks())  # A refusal would replace the result, as if the call had failed.

    def model_request(self) -> Reply:
        if self._identify():
            self.decide("on_agent_start", call_id=self.payload.agent_id)
        self.count_usage()
        if self.notes.stop_reason:
            with self.editing() as notes:
                notes.stop_reason = None
        self.decide("pre_model_call", model=self.payload.llm_request and self.payload.llm_request.model)
        if not (decision := self.strictest()).proceeds:
            return Reply(halt=describe(decision), for_person=describe(decision))
        self._tell_later(self.remarks())
        return Reply()

    def model_chunk(self) -> Reply:
        """The installed command passes on only a chunk that ends a reply early."""
        for candidate in as_list(value_at(self.payload.llm_response, "candidates")):
            if (reason := str(value_at(candidate, "finishReason") or "STOP").lower()) != "stop":
                with self.editing() as notes:
                    notes.stop_reason = reason if unfinished(reason) else "incomplete"
        return Reply()

    def decide(self, name: EventName, **fields: Any) -> Decision:
        if name == "pre_response" and self.payload.agent_id is None:
            fields["stop_reason"] = self.notes.stop_reason
        return super().decide(name, **fields)

    def is_persons_prompt(self) -> bool:
        is_sent_back = self.notes.sent_back and self.notes.sent_back in (self.payload.prompt or "")
        return super().is_persons_prompt() and not is_sent_back

    def user_prompt(self) -> Reply:
        self.payload.prompt = HOOK_CONTEXT.sub("", self.payload.prompt or "")
        reply = super().user_prompt()
        if not reply.refusal:
            reply.for_agent = f"{self._take_untold()}\n{reply.for_agent}".strip()
        if self.notes.sent_back:
            with self.editing() as notes:
                notes.sent_back = ""
        return reply

    def last_words(self) -> str:
        """The payload joins everything that the agent has said since the prompt, refused answers included."""
        if self.payload.agent_id or not self._last_message:
            return super().last_words().removesuffix(_NO_ANSWER)
        return text_of(self._last_message.get("content"))

    def stop(self) -> Reply:
        if self.payload.agent_id:
            return super().stop()
        if self._last_message.get("type") == "user" or self._last_message.get("toolCalls"):
            if self.engine.state(self.run_id).stop:
                return Reply()
            return self.interrupt("The model gave no answer.", self.notes.stop_reason)
        reply = super().stop()
        if reply.refusal:
            with self.editing() as notes:
                notes.sent_back = reply.refusal
        return reply

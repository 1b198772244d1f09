"""OpenCode's hooks and events, as the plug-in forwards them."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec

from goppi.core.decisions import Decision
from goppi.core.stop_reasons import unfinished
from goppi.core.storage import Store
from goppi.engine.engine import Engine
from goppi.hosts.codec import Reply
from goppi.hosts.documents import as_mapping, value_at
from goppi.hosts.host import Host
from goppi.hosts.opencode import tools
from goppi.hosts.opencode.codec import (
    AFTER_TOOL,
    ANSWER,
    BEFORE_TOOL,
    TURN_ENDED,
    OpencodeCodec,
    OpencodePayload,
    SessionInfo,
)
from goppi.hosts.opencode.config import configured_servers
from goppi.hosts.patch import text_of
from goppi.hosts.reporter import describe
from goppi.hosts.session import Session
from goppi.hosts.tools import PortableCall

_SUBAGENTS = "opencode-subagents"
_NOT_FAILURES = ("ContextOverflowError", "ContentFilterError")
"""OpenCode compacts and goes on after the first. The second comes after the reply's end, which has told of it."""


class OpencodeSession(Session[OpencodePayload]):
    codec = OpencodeCodec()
    tools = tools.BUILT_IN_TOOLS
    handlers = {
        BEFORE_TOOL: "pre_tool_use",
        AFTER_TOOL: "post_tool_use",
        ANSWER: "stop",
        "chat.message": "user_prompt",
        "chat.params": "model_request",
        "command.execute.before": "command",
        "message.part.updated": "part_finished",
        "session.created": "session_start",
        "session.error": "failure",
        "experimental.session.compacting": "compact",
        "session.compacted": "compacted",
        "dispose": "session_end",
    }

    def __init__(
        self,
        host: Host,
        engine: Engine,
        payload: OpencodePayload,
        environ: Mapping[str, str],
        root: str,
        worktree: str | None,
    ) -> None:
        """A subagent has a session of its own, and belongs to the run of the topmost one."""
        payload.agent_type = None if payload.message.summary else payload.message.agent
        if subagent := _as_subagent(engine.store, payload.session_id, payload.session):
            payload.session_id, payload.agent_id, payload.agent_type = (
                subagent.parent or "",
                subagent.id,
                subagent.agent,
            )
        super().__init__(host, engine, payload, environ, root, worktree)

    def call(self) -> PortableCall:
        def servers() -> Iterable[str]:
            named = self.payload.servers
            return configured_servers(self.cwd, self.environ) if named is None else named

        return tools.portable_call(self.payload.tool_name or "", self.tool_input(), servers, self.cwd, text_of)

    def edited_input(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return tools.host_input(self.payload.tool_name or "", self.tool_input(), arguments)

    def skills_loaded_by(self, call: PortableCall) -> Iterable[str]:
        name = call.arguments.get("name") if call.tool_name == "skill" else None
        return [name] if isinstance(name, str) and name else []

    def command(self) -> Reply:
        """Every skill is also a slash command."""
        if self.knows_skill(name := str(self.payload.input.get("command"))):
            self.load_skill(name)
        return self._go_on_or_refuse()

    def _go_on_or_refuse(self) -> Reply:
        if self.strictest().proceeds:
            return Reply(for_agent=self.remarks())
        return Reply(refusal=describe(self.strictest()))

    @classmethod
    def forget_removed_runs(cls, store: Store) -> None:
        for name in store.journal_names(_SUBAGENTS):
            with contextlib.suppress(msgspec.DecodeError):
                if (known := _written_down(store, name)) and not store.has_run(known.parent or name):
                    store.remove_journal(_SUBAGENTS, name)

    def refusal(self, decision: Decision) -> Reply:
        """OpenCode also takes an `oldString` that is only like the file's text. What such an edit leaves is unknown."""
        reply, given = super().refusal(decision), self.tool_input()
        if self.payload.tool_name == "edit" and "cannot be known" in reply.refusal and given.get("oldString"):
            reply.refusal += " Give oldString exactly as the file has it."
        return reply

    def outcome(self) -> tuple[str, Any]:
        return tools.outcome(self.payload.output or as_mapping(self.payload.part.get("state")))

    def after_call(self, decision: Decision) -> Reply:
        """A refusal takes the place of the result."""
        if decision.decision == "block" and self.event == AFTER_TOOL:
            return Reply(refusal=f"The call ran, and its result is withheld. {describe(decision)}")
        return Reply(for_agent=self.remarks())

    def part_finished(self) -> Reply:
        part = self.payload.part
        if part.get("type") == "step-finish":
            model = self.payload.message.model
            own_price = {"cost": None} if self.engine.finder.prices.is_users(model) else {}
            self.decide("on_cost_update", model=model, **tools.spending(part) | own_price)
            return Reply(for_agent=self.remarks())
        has_failed = value_at(part, "state", "status") == "error"
        # No other hook tells of a call that failed. One that goppi refused, or whose result it withheld, is not open.
        is_open = has_failed and self.call_id in self.engine.state(self.run_id).open_calls
        return self.post_tool_use() if is_open else Reply()

    def model_request(self) -> Reply:
        if self.payload.input.get("agent") == "title":  # It runs beside the turn, and OpenCode reports no usage for it.
            return Reply()
        self.decide("pre_model_call", model=value_at(self.payload.input, "model", "id"))
        reply = self._go_on_or_refuse()
        reply.refusal = reply.refusal and (self.still_stopped() or reply.refusal)
        return reply

    def is_persons_prompt(self) -> bool:
        parts = self.payload.prompt_parts
        return super().is_persons_prompt() and not all(part.get("synthetic") for part in parts)

    def user_prompt(self) -> Reply:
        if self.payload.agent_id:
            return self._read_mentioned_files()
        state, opening = self.engine.state(self.run_id), Reply()
        if not self.joins_run and (state.start is None or state.end):  # No event tells that a session is resumed.
            self.payload.source = "resume"
            opening = super().session_start()
        reply = super().user_prompt()
        reply.for_agent = "\n\n".join(filter(None, [opening.for_agent, reply.for_agent]))
        reply.for_person = "\n".join(filter(None, [opening.for_person, reply.for_person]))
        return reply

    def _read_mentioned_files(self) -> Reply:
        """For `@path` in a subagent's task, OpenCode adds the file with no tool call."""
        for part in self.payload.prompt_parts:
            if part.get("type") == "file" and (url := urlsplit(str(part.get("url")))).scheme == "file":
                call = {"tool_name": "read_file", "arguments": {"path": unquote(url.path)}, "call_id": part.get("id")}
                if self.decide("pre_tool_use", **call).proceeds:
                    self.decide("post_tool_use", status="ok", **call)
        return self._go_on_or_refuse()

    def stop(self) -> Reply:
        message = self.payload.message
        if message.summary or message.finish in ("tool-calls", "unknown"):  # The turn goes on.
            return Reply()
        if cut := unfinished(reason := tools.stop_reason(message.finish)):
            return self.interrupt(str(cut), reason)
        reply = super().stop()
        if self.payload.agent_id and not reply.refusal:
            self.decide("on_agent_stop")
        return reply

    def failure(self) -> Reply:
        error = as_mapping(self.payload.properties.get("error"))
        cause = str(value_at(error, "data", "message") or error.get("name"))
        if TURN_ENDED in cause or error.get("name") in _NOT_FAILURES:
            return Reply()
        return self.interrupt(None if error.get("name") == "MessageAbortedError" else cause)

    def session_start(self) -> Reply:
        self.payload.source = "startup"
        return self.subagent_start() if self.payload.agent_id else super().session_start()

    def compacted(self) -> Reply:
        self.payload.source = "compact"
        return Reply() if self.payload.agent_id else super().session_start()

    def session_end(self) -> Reply:
        is_over = self.payload.agent_id or self.engine.state(self.run_id).end  # It may only have been renamed.
        return Reply() if is_over else super().session_end()


def _written_down(store: Store, session_id: str) -> SessionInfo | None:
    lines = store.journal(_SUBAGENTS, session_id).lines()
    return next((msgspec.json.decode(line, type=SessionInfo) for line in lines), None)


def _as_subagent(store: Store, session_id: str, info: SessionInfo | None) -> SessionInfo | None:
    """With the topmost session as its parent. Few of OpenCode's events name a parent, so it is written down."""
    if not session_id or (info and not info.parent):
        return None
    journal, known = store.journal(_SUBAGENTS, session_id), _written_down(store, session_id)
    if known or not (info and info.parent):
        return known and SessionInfo(known.id, known.parent, (info and info.agent) or known.agent)
    above = _as_subagent(store, info.parent, None)
    found = SessionInfo(session_id, above.parent if above else info.parent, info.agent)
    with journal.locked():
        journal.append(msgspec.json.encode(found))
    return found

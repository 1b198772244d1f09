"""Codex's hook events and answers."""

import os.path
import re
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import structs

from goppi.core.events import Usage
from goppi.core.sandboxing import SandboxTerms
from goppi.hosts.claude_code.codec import EVENTS
from goppi.hosts.codec import Reply
from goppi.hosts.codex import rollout
from goppi.hosts.codex.codec import CodexCodec, CodexPayload
from goppi.hosts.codex.tools import BUILT_IN_TOOLS, host_input, portable_call
from goppi.hosts.entries import SCOPE_VARIABLE
from goppi.hosts.patch import patch_in_command, text_of
from goppi.hosts.session import Session
from goppi.hosts.tools import ModelCall, PortableCall

_SKILL_FILE = re.compile(r"skills/([^/\s]+)/SKILL\.md")
_SKILL_MENTION = re.compile(r"\$([\w-]+)")
_MOST_UNREPORTED = 16


class CodexSession(Session[CodexPayload]):
    codec = CodexCodec()
    tools = BUILT_IN_TOOLS
    handlers = {**EVENTS, "PreModelRequest": "model_request", "PostModelRequest": "model_response"}

    @classmethod
    def start_folders(cls, payload: CodexPayload, cwd: str, environ: Mapping[str, str]) -> list[str]:
        """Codex starts every hook in the session's folder, and names a command's own `workdir` in the payload."""
        named = payload.workspace_cwd or payload.cwd or cwd
        is_installed = environ.get(SCOPE_VARIABLE, "command").partition("-")[0] != "command"
        return [cwd, named] if is_installed else [named, cwd]

    @property
    def call_id(self) -> str | None:
        """A patch in a shell heredoc is announced twice, as the command and then as the patch. It is one call."""
        return self.payload.parent_tool_use_id or self.payload.call_id

    def call(self) -> PortableCall:
        name, given = self.payload.tool_name or "", self.tool_input()
        command = given.get("command")
        if name == "Bash" and isinstance(command, str) and (heredoc := patch_in_command(command)):
            # As the second announcement will have it, so that one approval covers both.
            folder, patch = heredoc
            self.cwd = os.path.normpath(os.path.join(self.cwd, folder))
            name, given = "apply_patch", {"command": patch}
        return portable_call(name, given, self.cwd, text_of)

    def edited_input(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return host_input(self.payload.tool_name or "", self.tool_input(), arguments)

    def transcripts(self) -> Iterable[str]:
        """A tool call does not wait for `PostModelRequest`, so the rollout is what keeps a budget up to date."""
        is_parents = self.event == "SubagentStop"
        return [self.payload.transcript_path] if self.payload.transcript_path and not is_parents else []

    def model_calls(self, path: str, lines: Iterable[bytes]) -> Iterable[ModelCall]:
        agent = {"agent_id": self.payload.agent_id, "agent_type": self.payload.agent_type}
        return [structs.replace(call, **agent) for call in rollout.model_calls(lines, self.payload.agent_id)]

    def host_sandbox(self) -> SandboxTerms | None:
        return rollout.sandbox_of(self.payload.transcript_path) if self.payload.transcript_path else None

    def skills_loaded_by(self, call: PortableCall) -> Iterable[str]:
        """Codex has no skill tool. The agent reads the file."""
        command = call.arguments.get("command") if call.tool_name == "shell" else None
        return self._known_skills(_SKILL_FILE, command) if isinstance(command, str) else []

    def _known_skills(self, pattern: re.Pattern[str], text: str) -> list[str]:
        return [name for name in dict.fromkeys(pattern.findall(text)) if self.knows_skill(name)]

    def outcome(self) -> tuple[str | None, Any]:
        response, path = self.payload.result, self.payload.transcript_path
        if self.payload.tool_name != "Bash":
            return "error" if isinstance(response, dict) and response.get("isError") else "ok", response
        code = rollout.exit_code_of(path, self.call_id) if path and self.call_id else None
        return None if code is None else "error" if code else "ok", response

    def pre_tool_use(self) -> Reply:
        if self.notes.untold:
            with self.editing() as notes:
                self.untold, notes.untold = notes.untold, ""
        return super().pre_tool_use()

    def is_persons_prompt(self) -> bool:
        return super().is_persons_prompt() and not rollout.is_generated_prompt(self.payload.prompt or "")

    def skills_named_in(self, prompt: str) -> Iterable[str]:
        return self._known_skills(_SKILL_MENTION, prompt)

    def _report_failures(self, path: str) -> None:
        """A failed patch or MCP call gets no `PostToolUse`, so it is still open when the model is asked again."""
        calls = self.engine.state(self.run_id).open_calls
        waiting = [call_id for call_id, facts in calls.items() if not facts.commands][-_MOST_UNREPORTED:]
        failures = {call_id: failure for call_id in waiting if (failure := rollout.failure_of(path, call_id))}
        bad_patch = rollout.scripts_bad_patch(path) if len(failures) < len(waiting) else None
        if not (failures or bad_patch):
            return
        asked = {
            str(record.call_id): record
            for record in self.engine.records(self.run_id)
            if record.event == "pre_tool_use" and record.call_id in waiting and record.agent_id == self.payload.agent_id
        }
        patches = [each for each in asked if asked[each].host_tool == "apply_patch" and each not in failures]
        if bad_patch and patches:
            failures[patches[-1]] = "error", bad_patch
        for call_id in filter(asked.__contains__, failures):
            call = {name: getattr(asked[call_id], name) for name in (*PortableCall.__struct_fields__, "cwd")}
            self.decide(
                "post_tool_use", call_id=call_id, status=failures[call_id][0], result=failures[call_id][1], **call
            )

    def model_request(self) -> Reply:
        if self.payload.transcript_path:
            self._report_failures(self.payload.transcript_path)
        self.decide("pre_model_call", model=self.payload.model_name, call_id=self.payload.request_id)
        if self._warning():
            with self.editing() as notes:
                notes.untold = self._warning()
        return Reply()

    def model_response(self) -> Reply:
        payload = self.payload
        call_id = payload.response_id or payload.request_id
        if payload.token_usage and call_id:
            usage = Usage.from_provider(payload.token_usage)
            with self.editing() as notes:
                self.count(ModelCall(call_id, payload.model_name, usage, payload.agent_id, payload.agent_type), notes)
                notes.untold = self._warning() or notes.untold
        if payload.error:  # No other event tells of it.
            return self.interrupt(str(payload.error), stop_reason_in(str(payload.error)))
        return Reply()

    def _warning(self) -> str:
        """Codex ignores the answer to a model event, so a warning waits for the next tool call."""
        return self.remarks() if self.strictest().proceeds else ""


def stop_reason_in(error: str) -> str | None:
    """Codex reports a reply that was cut off or filtered as a failed request."""
    found = re.search(r"Incomplete response returned, reason: (\w+)", error)
    return found and found[1]

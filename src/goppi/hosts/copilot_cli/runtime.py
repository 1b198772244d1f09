"""`--runtime copilot-cli`."""

import contextlib
import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from goppi.calls.task import Task
from goppi.core.errors import ProviderError
from goppi.core.names import STUB_SERVER
from goppi.engine.engine import Engine
from goppi.hosts.confinement import Launch
from goppi.hosts.copilot_cli.codec import GATE
from goppi.hosts.copilot_cli.confinement import CopilotCliConfinement
from goppi.hosts.copilot_cli.session import CopilotCliSession
from goppi.hosts.copilot_cli.setup import handler_for, hook_obstacles, is_trusted, settings_in
from goppi.hosts.copilot_cli.transcript import words_in
from goppi.hosts.documents import as_list
from goppi.hosts.host import Host
from goppi.hosts.launcher import run_command
from goppi.hosts.runtime import HostRuntime, TurnEnd
from goppi.hosts.transcripts import last_of


class CopilotCliRuntime(HostRuntime):
    ends_when_stopped = False
    confinement = CopilotCliConfinement
    quota_text = re.compile(r"\(quota\)|You['’]ve (?:hit|reached) (?:your|the) (?:\w+ )?rate limit")

    def __init__(self, host: Host, engine: Engine, model: str | None = None) -> None:
        """The hooks come as a plug-in, which needs no trust and leaves the user's settings and sign-in as they are."""
        super().__init__(host, engine, model)
        self._plugin = tempfile.TemporaryDirectory(prefix="goppi-plugin-")
        hooks = {each: [handler_for(each, run_command(self.name, each == GATE))] for each in CopilotCliSession.handlers}
        folder = Path(self._plugin.name)
        (folder / "hooks").mkdir()
        (folder / host.hooks_file).write_text(json.dumps({"version": 1, "hooks": hooks}))
        (folder / "plugin.json").write_text(json.dumps({"name": "goppi", "hooks": host.hooks_file}))

    def answer(self, task: Task) -> str:
        environ, workdir = task.run.caller.environ, Path(task.workdir)
        user_folder = self.host.user_folder(environ)
        is_read = environ.get("COPILOT_ALLOW_ALL") == "true" or is_trusted(workdir, user_folder)
        if obstacle := next(hook_obstacles(user_folder, workdir if is_read else None), None):
            raise ProviderError(f"{self.name} was not started, as it would run no hook. {obstacle.message}")
        return super().answer(task)

    @contextlib.contextmanager
    def environment(self, task: Task, environ: dict[str, str]) -> Iterator[dict[str, str]]:
        """Only in the sandbox are its settings a copy. Otherwise it lists the user's skill, and a hook refuses that."""
        trial = task.run.state.trial
        if trial and trial.skills and trial.skills.absent and task.run.sandbox():
            path = self.host.user_folder(environ) / "settings.json"
            settings = settings_in(path)
            settings["disabledSkills"] = [*as_list(settings.get("disabledSkills")), *trial.skills.absent]
            path.write_text(json.dumps(settings), encoding="utf-8")
        yield environ

    def arguments(self, session_id: str | None, launch: Launch) -> list[str]:
        stubs = launch.stub_server
        servers = {STUB_SERVER: {"command": stubs[0], "args": stubs[1:], "tools": ["*"]}} if stubs else None
        return [
            *("--output-format", "json", "--allow-all-tools", "--no-ask-user", "--plugin-dir", self._plugin.name),
            *(("--additional-mcp-config", json.dumps({"mcpServers": servers})) if servers else ()),
            *(("--bash-env=on",) if launch.shell else ()),
            *(("--model", self.model) if self.model else ()),
            *((f"--resume={session_id}",) if session_id else ()),
        ]

    def turn_end(self, stream: list[dict[str, Any]]) -> TurnEnd:
        own = [line for line in stream if not line.get("agentId")]
        result, error = (last_of(own, kind) or {} for kind in ("result", "session.error"))
        end = TurnEnd(session_id=result.get("sessionId"), answer=_last_reply(own))
        if error and result.get("exitCode") != 0:
            end.failure = f"{error['data'].get('message')} ({error['data'].get('errorType')})"
        return end


def _last_reply(stream: list[dict[str, Any]]) -> str:
    """A reply that was cut off is continued in a new message, and its first part is only ever streamed."""
    answer, streamed = "", dict[str, str]()
    for line in stream:
        kind, data = line.get("type"), line.get("data") or {}
        if kind == "assistant.message_delta":
            streamed[data["messageId"]] = streamed.get(data["messageId"], "") + data["deltaContent"]
        elif kind == "model.call_finished" and data.get("outcome") != "success" and streamed:
            streamed.popitem()
        elif kind == "assistant.message":
            streamed.pop(data.get("messageId", ""), None)
            answer, streamed = "".join([*streamed.values(), words_in(data)]), {}
    return answer

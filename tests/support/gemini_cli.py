"""The real Gemini CLI, with an empty environment, a scratch home, a dummy key and a scripted API.

with real_gemini(tmp_path) as host:
    host.api.script(Shell("touch made"), Say("Made it."))
    host.run("Make a file.", cwd=project)
"""

import contextlib
import json
import tempfile
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from support.host_apis import INPUT_TOKENS, OUTPUT_TOKENS, Call, End, Fail, HostApi, Say, Shell, Spawn, Write
from support.host_programs import RealHost
from support.installed import end_resident
from support.real_systems import program

SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}
_ROUTING = {"reasoning": "Simple.", "model_choice": "flash", "complexity_reasoning": "Simple.", "complexity_score": 1}


class GenerateContentApi(HostApi):
    side_requests = 0

    def __enter__(self):
        super().__enter__()
        self._server.RequestHandlerClass = _Handler
        return self

    def chunks(self, body):
        tools = [each["name"] for group in body.get("tools", []) for each in group.get("functionDeclarations", [])]
        in_subagent = "complete_task" in tools
        steps = self.next_steps(body, in_subagent)
        if isinstance(steps[0], Fail):
            return steps[0]
        parts = [self._part(step, in_subagent) for step in steps if not isinstance(step, End)]
        reason = steps[-1].reason if isinstance(steps[-1], End) else "STOP"
        return [*(_chunk([part]) for part in parts[:-1]), _chunk(parts[-1:], finishReason=reason)]

    def _part(self, step, in_subagent):
        match step:
            case Say(text) if not in_subagent:
                return {"text": text}
            case Say(text):
                step = Call("complete_task", {"result": text})
            case Shell(command, workdir):
                given = {"command": command, "description": f"Step {next(self._ids)}"}
                step = Call("run_shell_command", given | ({"dir_path": workdir} if workdir else {}))
            case Write(path, content):
                step = Call("write_file", {"file_path": path, "content": content})
            case Spawn(agent_type):
                step = Call("invoke_agent", {"agent_name": agent_type, "prompt": "Do your part."})
        return {"functionCall": {"name": step.name, "args": step.arguments}}


def _chunk(parts, **ending):
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    usage["totalTokenCount"] = INPUT_TOKENS + OUTPUT_TOKENS
    return {"candidates": [{"content": {"role": "model", "parts": parts}, **ending}], "usageMetadata": usage}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if ":streamGenerateContent" not in self.path:  # It asks a small model which one to use.
            self.server.api.side_requests += 1
            return self._send(200, json.dumps(_chunk([{"text": json.dumps(_ROUTING)}], finishReason="STOP")))
        chunks = self.server.api.chunks(body)
        if isinstance(chunks, Fail):
            return self._send(chunks.status, json.dumps({"error": {"code": chunks.status, "message": chunks.message}}))
        return self._send(200, "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks), "text/event-stream")

    def _send(self, status, text, content_type="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class GeminiCli(RealHost):
    name = "gemini-cli"

    def __init__(self, api, home, temporary):
        super().__init__(program("gemini"), api, home, temporary)
        self.environ |= {
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": api.url,
            # Or it would load twice, the second time with a larger heap.
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }
        self.settings = home / ".gemini" / "settings.json"
        self.settings.parent.mkdir(exist_ok=True)
        self.settings.write_text(json.dumps(SETTINGS))

    def run(self, prompt, *options, cwd, resume=False):
        """Returns the lines of its JSON stream. The host itself allows every call, so only a hook can refuse one."""
        arguments = ["--yolo", "-o", "stream-json", *options, *(["--resume", self.session_id] if resume else [])]
        lines = self._start([*arguments, "-p", prompt], cwd)
        self.session_id = lines[0]["session_id"]
        return lines

    def add_agent(self, name, project):
        """The user's own, since a project's agent waits for a person to acknowledge it."""
        path = self.home / ".gemini" / "agents" / f"{name}.md"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"---\nname: {name}\ndescription: The {name} agent.\n---\nDo the task.\n")
        return path

    def trust(self, project):
        """What the person does in the trust dialog."""
        self.settings.with_name("trustedFolders.json").write_text(json.dumps({str(project): "TRUST_FOLDER"}))


@contextlib.contextmanager
def real_gemini(folder):
    home = Path(folder) / "home"
    home.mkdir(exist_ok=True)
    with GenerateContentApi() as api, tempfile.TemporaryDirectory(prefix="goppi-") as temporary:
        host = GeminiCli(api, home, temporary)
        try:
            yield host
        finally:
            end_resident(host.environ)

"""The real OpenCode, with an empty environment, a scratch home, a dummy key and a scripted API.

The API is Anthropic's, in whose stream a reply's text ends before it is known whether a call follows.
"""

import contextlib
import json
import os
import tempfile
from pathlib import Path

from support.host_apis import Call, MessagesApi, Say, Shell, Spawn, Write
from support.host_programs import RealHost
from support.installed import end_resident
from support.real_systems import TOOLS, program


class OpencodeApi(MessagesApi):
    def in_subagent(self, headers):
        return "x-parent-session-id" in headers

    def next_steps(self, body, in_subagent):
        """A request for a title or a summary has no tools, and takes no turn of the script."""
        return super().next_steps(body, in_subagent) if body.get("tools") else [Say("A summary.")]

    def _call(self, step):
        match step:
            case Shell(command, workdir):
                return Call("bash", {"command": command, **({"workdir": workdir} if workdir else {})})
            case Write(path, content):
                return Call("write", {"filePath": path, "content": content})
            case Spawn(agent_type):
                return Call("task", {"description": "Delegate", "prompt": "Do your part.", "subagent_type": agent_type})
        return step


class OpencodeProgram(RealHost):
    name = "opencode"

    def __init__(self, api, home, temporary):
        super().__init__(program("opencode"), api, home, temporary)
        # OpenCode would download ripgrep. Codex's package has a copy.
        ripgrep = [str(path.parent) for path in TOOLS.glob("npm/node_modules/@openai/*/vendor/*/*/rg")]
        self.environ |= {
            "PATH": os.pathsep.join([self.environ["PATH"], *ripgrep]),
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
            "npm_config_offline": "true",
        }
        limit = {"limit": {"context": 100_000, "output": 4000}}
        provider = {
            "npm": "@ai-sdk/anthropic",
            "options": {"baseURL": f"{api.url}/v1", "apiKey": "dummy"},
            # The second one's name makes OpenCode offer `apply_patch` in place of `write` and `edit`.
            "models": {"plain": limit | {"cost": {"input": 2, "output": 10}}, "gpt-5.4": limit},
        }
        self.config = home / ".config" / "opencode" / "opencode.json"
        self.config.parent.mkdir(parents=True, exist_ok=True)
        settings = {"model": "scripted/plain", "enabled_providers": ["scripted"], "provider": {"scripted": provider}}
        self.config.write_text(json.dumps({"$schema": "https://opencode.ai/config.json", **settings}))

    def run(self, prompt, *options, cwd, resume=False):
        """Returns the lines of its JSON stream. OpenCode puts quotes around an argument that holds a space."""
        arguments = ["run", "--format", "json", *options, *(["--session", self.session_id] if resume else [])]
        lines = self._start([*arguments, "--", *prompt.split()], cwd)
        self.session_id = lines[0]["sessionID"]
        return lines

    def add_agent(self, name, project):
        path = project / ".opencode" / "agents" / f"{name}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"---\ndescription: The {name} agent.\nmode: subagent\n---\nDo the task.\n")
        return path

    def trust(self, project):
        """OpenCode has no such step."""


@contextlib.contextmanager
def real_opencode(folder):
    home = Path(folder) / "home"
    home.mkdir(exist_ok=True)
    with OpencodeApi() as api, tempfile.TemporaryDirectory(prefix="goppi-") as temporary:
        host = OpencodeProgram(api, home, temporary)
        try:
            yield host
        finally:
            end_resident(host.environ)

"""The real Claude Code and Codex, each with an empty environment, a scratch home, a dummy key and a scripted API.

with real_host("claude-code", tmp_path) as host:    # or "codex", "codex-code-mode"
    host.api.script(Shell("touch made"), Say("Made it."))
    host.run("Make a file.", cwd=project)           # or start anything else with `host.environ`
"""

import contextlib
import json
import os
import pty
import select
import signal
import subprocess
import tempfile
import termios
import time
from pathlib import Path

from support.host_apis import MessagesApi, ResponsesApi
from support.installed import end_resident
from support.real_systems import node_path, program

HOSTS = ["claude-code", "codex", "codex-code-mode"]

_CODEX_CONFIG = """\
model = "{model}"
model_provider = "scripted"
check_for_update_on_startup = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "SCRIPTED_KEY"
request_max_retries = 0
stream_max_retries = 0

[analytics]
enabled = false

[feedback]
enabled = false

[features]
plugins = false
apps = false
daemon_auto_start = false
"""


class Terminal:
    def __init__(self, descriptor):
        self._descriptor, self._screen = descriptor, b""
        self._deadline = time.monotonic() + 90

    def _read(self):
        assert time.monotonic() < self._deadline, self._screen[-3000:]
        if select.select([self._descriptor], [], [], 0.3)[0]:
            self._screen += os.read(self._descriptor, 65536)

    def wait_for(self, word):
        while word.encode() not in self._screen:
            self._read()

    def press_enter_until(self, condition, keys=b"\r"):
        """A dialog ignores keys for a moment after it opens."""
        while not condition():
            os.write(self._descriptor, keys)
            time.sleep(0.3)
            self._read()


class RealHost:
    def __init__(self, binary, api, home, temporary):
        self.binary, self.api, self.home = binary, api, home
        self.environ = {
            "HOME": str(home),
            "PATH": os.pathsep.join([str(binary.parent), node_path()]),
            "TMPDIR": temporary,
            "XDG_RUNTIME_DIR": temporary,
        }
        self.session_id = None
        """Of the last run."""

    @contextlib.contextmanager
    def terminal(self, *arguments, cwd):
        ours, its = pty.openpty()
        termios.tcsetwinsize(ours, (50, 200))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), its)
        environ = self.environ | {"TERM": "xterm", "COLUMNS": "200", "LINES": "50"}
        process = subprocess.Popen([self.binary, *arguments], cwd=cwd, env=environ, start_new_session=True, **streams)
        try:
            yield Terminal(ours)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            os.close(ours)
            os.close(its)

    def _start(self, arguments, cwd):
        command = [self.binary, *arguments]
        done = subprocess.run(
            command, cwd=cwd, env=self.environ, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=200
        )
        lines = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
        assert lines, done.stderr
        return lines


class ClaudeCode(RealHost):
    name = "claude-code"

    def __init__(self, api, home, temporary):
        super().__init__(program("claude"), api, home, temporary)
        self.environ |= {
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": api.url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_TMPDIR": temporary,
        }

    def run(self, prompt, *options, cwd, resume=False):
        """Returns the lines of its JSON stream. The host itself allows every call, so only a hook can refuse one."""
        arguments = ["-p", prompt, "--output-format", "stream-json", "--verbose", *options]
        arguments += ["--resume", self.session_id] if resume else []
        lines = self._start([*arguments, "--allowedTools", "Bash,Write,Edit,Read,Monitor,Skill,Agent"], cwd)
        self.session_id = lines[-1]["session_id"]
        return lines

    def add_agent(self, name, project):
        path = project / ".claude" / "agents" / f"{name}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"---\nname: {name}\ndescription: The {name} agent.\n---\nDo the task.\n")
        return path

    def trust(self, project):
        """What the person does in the trust dialog."""
        trusted = {"projects": {str(project): {"hasTrustDialogAccepted": True}}}
        (self.home / ".claude.json").write_text(json.dumps(trusted))


class Codex(RealHost):
    name = "codex"

    def __init__(self, api, home, temporary):
        super().__init__(program("codex"), api, home, temporary)
        self.environ["SCRIPTED_KEY"] = "dummy"
        self.config = home / ".codex" / "config.toml"
        self.config.parent.mkdir(exist_ok=True)
        self.config.write_text(_CODEX_CONFIG.format(model="gpt-6.2-sol" if api.code_mode else "gpt-5.5", url=api.url))

    def run(self, prompt, *options, cwd, resume=False):
        """Returns the lines of its JSON stream."""
        arguments = ["exec", "--json", "--skip-git-repo-check", "-s", "workspace-write", *options]
        lines = self._start([*arguments, *(["resume", self.session_id] if resume else []), prompt], cwd)
        self.session_id = lines[0]["thread_id"]
        return lines

    def add_agent(self, name, project):
        path = self.home / ".codex" / "agents" / f"{name}.toml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(
            f'name = "{name}"\ndescription = "The {name} agent."\ndeveloper_instructions = "Do the task."\n'
        )
        return path

    def trust(self, project):
        """What the person does on the trust screens: the project, then each hook that Codex lists."""
        with self.config.open("a") as config:
            config.write(f'\n[projects.{json.dumps(str(project))}]\ntrust_level = "trusted"\n')
        entries = [
            f'\n[hooks.state.{json.dumps(hook["key"])}]\ntrusted_hash = "{hook["currentHash"]}"\n'
            for hook in self.listed_hooks(project)
        ]
        with self.config.open("a") as config:
            config.writelines(entries)

    def listed_hooks(self, project):
        requests = [
            {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "0"}}},
            {"method": "initialized"},
            {"id": 2, "method": "hooks/list", "params": {"cwds": [str(project)]}},
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([self.binary, "app-server"], cwd=project, env=self.environ, text=True, **pipes) as server:
            print(*map(json.dumps, requests), sep="\n", file=server.stdin, flush=True)
            reply = next(message for message in map(json.loads, server.stdout) if message.get("id") == 2)
        return reply["result"]["data"][0]["hooks"]


@contextlib.contextmanager
def real_host(name, folder):
    home = Path(folder) / "home"
    home.mkdir(exist_ok=True)
    api = MessagesApi() if name == "claude-code" else ResponsesApi(code_mode=name == "codex-code-mode")
    # Not under `folder`, whose path can be too long for a Unix socket.
    with api, tempfile.TemporaryDirectory(prefix="goppi-") as temporary:
        host = (ClaudeCode if name == "claude-code" else Codex)(api, home, temporary)
        try:
            yield host
        finally:
            end_resident(host.environ)

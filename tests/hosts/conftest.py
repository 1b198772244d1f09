import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.installed import end_resident, goppi

from goppi import Harness
from goppi.api.hooks import HookEngines, answer_hook

RECORDED = Path(__file__).with_name("recorded")
SETTINGS = {"claude-code": ".claude/settings.json", "codex": ".codex/hooks.json"}


class Site:
    """A scratch home, and a git repository with an empty workspace."""

    recorded_folder = RECORDED

    def __init__(self, folder, temporary):
        self.folder, self.home, self.project = folder, folder / "home", folder / "my 프로젝트"
        self.home.mkdir(exist_ok=True)
        (self.project / "agent-harness").mkdir(parents=True)
        self.environ = {"HOME": str(self.home), "PATH": "/usr/bin:/bin", "XDG_RUNTIME_DIR": temporary}
        self.git("init")
        self._engines, self._calls = HookEngines(), 0

    def git(self, *arguments, cwd=None):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *map(str, arguments)]
        done = subprocess.run(command, cwd=cwd or self.project, env=self.environ, capture_output=True, check=True)
        return done.stdout.decode()

    def write(self, name, content):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def hooks(self, text):
        self.write("agent-harness/hooks/test.yaml", text)
        return self.harness()

    def harness(self):
        return Harness.load(self.project / "agent-harness", environ=self.environ)

    def records(self, event=None, run_id="session"):
        return [each for each in self.harness().engine.records(run_id) if event in (None, each.event)]

    def goppi(self, *arguments, cwd=None, **options):
        return goppi(*arguments, cwd=cwd or self.project, environ=self.environ, **options)

    def files(self, folder=None):
        """Everything under the project but git's and goppi's own records."""
        folder = folder or self.project
        paths = [path for path in folder.rglob("*") if not {".git", "runs", ".local"} & set(path.parts)]
        return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in paths}

    def payload(self, event, **fields):
        return {"hook_event_name": event, "session_id": "session", "cwd": str(self.project), **fields}

    def shell(self, command, event="PreToolUse", **fields):
        self._calls += 1
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": f"call-{self._calls}"}
        return self.payload(event, **call | fields)

    def recorded(self, host, name, **fields):
        text = (RECORDED / host / f"{name}.json").read_text().replace('"/project', json.dumps(str(self.project))[:-1])
        return json.loads(text) | {"session_id": "session", **fields}

    def send(self, host, payload, **environ):
        """The answer, decided in this process."""
        given = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        answer = answer_hook(host, given, str(self.project), self.environ | environ, self._engines)
        return json.loads(answer) if answer else {}

    def command(self, host, event="PreToolUse", settings=None):
        hooks = json.loads((settings or self.project / SETTINGS[host]).read_text())["hooks"]
        return hooks[event][-1]["hooks"][0]["command"]

    def start(self, command, cwd=None, **environ):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, shell=True, cwd=cwd or self.project, env=self.environ | environ, **pipes)

    def run(self, command, payload, cwd=None, **environ):
        """Runs an installed command as a host does."""
        process = self.start(command, cwd, **environ)
        out, err = process.communicate(payload if isinstance(payload, bytes) else json.dumps(payload).encode(), 120)
        return subprocess.CompletedProcess(command, process.returncode, out.decode(), err.decode())

    @staticmethod
    def permission(answer):
        if isinstance(answer, subprocess.CompletedProcess):
            assert answer.returncode == 0, answer.stderr
            answer = json.loads(answer.stdout or "{}")
        return answer.get("hookSpecificOutput", {}).get("permissionDecision")


@pytest.fixture
def site(tmp_path):
    temporary = tempfile.mkdtemp(prefix="goppi-")
    site = Site(tmp_path.resolve(), temporary)
    yield site
    end_resident(site.environ)
    shutil.rmtree(temporary)


@pytest.fixture(params=list(SETTINGS))
def host(request):
    return request.param

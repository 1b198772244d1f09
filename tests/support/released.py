"""The place where a release's sample is written, and where tests open it again.

Tickets and trust are tied to a project's path, so the place is a fixed one, and a lock gives it to one user at a time.
"""

import contextlib
import fcntl
import json
import shutil
import subprocess
from pathlib import Path

PLACE = Path("/tmp/goppi-released")
PROJECT = PLACE / "project"
HOOK_SETTINGS = {"claude-code": ".claude/settings.json", "codex": ".codex/hooks.json"}


class Sample:
    def __init__(self, program):
        self.program = program
        self.environ = {
            "HOME": str(PLACE / "home"),
            "TMPDIR": str(PLACE / "tmp"),
            "PATH": "/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "GOPPI_RESIDENT": "0",
        }

    def run(self, *command, stdin="", exit_code=0):
        done = subprocess.run(command, cwd=PROJECT, env=self.environ, input=stdin, capture_output=True, text=True)
        assert done.returncode == exit_code, done.stdout + done.stderr
        return done.stdout

    def goppi(self, *arguments, **options):
        return self.run(self.program, *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.goppi(*arguments, "--json", **options))

    def hook(self, host, command, call_id):
        """The host's answer when the installed hook is asked about a shell command."""
        hooks = json.loads((PROJECT / HOOK_SETTINGS[host]).read_text())["hooks"]
        payload = {
            "hook_event_name": "PreToolUse",
            "session_id": f"{host}-session",
            "cwd": str(PROJECT),
            "tool_name": "Bash",
            "tool_input": {"command": command},
            "tool_use_id": call_id,
        }
        answer = self.run("sh", "-c", hooks["PreToolUse"][0]["hooks"][0]["command"], stdin=json.dumps(payload))
        return json.loads(answer or "{}").get("hookSpecificOutput", {})


@contextlib.contextmanager
def empty_place():
    with open("/tmp/goppi-released.lock", "ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(PLACE, ignore_errors=True)
        for name in ("home", "tmp", "project"):
            (PLACE / name).mkdir(0o700, parents=True)
        try:
            yield
        finally:
            shutil.rmtree(PLACE)

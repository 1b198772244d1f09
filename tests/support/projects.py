"""A scratch project, used through the command line and the Python API as a user would."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import goppi

SHARED = Path(__file__).resolve().parents[3] / "shared"
GOPPI = [sys.executable, "-m", "goppi"]


def recorded(name):
    return Path(__file__).parents[1] / "hosts" / "recorded" / name


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip(f"../shared/{name} is absent")
    return SHARED / name


def call(tool_name, run_id="r", /, **arguments):
    return {"event": "pre_tool_use", "run_id": run_id, "tool_name": tool_name, "arguments": arguments}


def shell(command, run_id="r"):
    return call("shell", run_id, command=command)


class Project:
    def __init__(self, root):
        self.root = root
        self.workspace = root / "agent-harness"
        self.workspace.mkdir(parents=True, exist_ok=True)

    def write(self, name, text):
        """Writes a file of the workspace. A name that starts with ../ is in the project."""
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path.resolve()

    def hooks(self, text):
        self.write("hooks/hooks.yaml", text)
        return self.load()

    def load(self, **options):
        return goppi.Harness.load(self.workspace, **options)

    def goppi(self, *arguments, stdin="", exit_code=0, **options):
        finished = subprocess.run(
            [*GOPPI, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            **{"cwd": self.root, **options},
        )
        assert "Traceback" not in finished.stderr, finished.stderr
        assert exit_code in (None, finished.returncode), finished.stdout + finished.stderr
        return finished

    def json(self, *arguments, **options):
        return json.loads(self.goppi(*arguments, "--json", **options).stdout)

    def decide(self, *events, **options):
        lines = "".join(json.dumps(event) + "\n" for event in events)
        return [json.loads(line) for line in self.goppi("decide", stdin=lines, **options).stdout.splitlines()]

    def trace(self, run_id="r"):
        lines = (self.workspace / "runs" / run_id / "trace.jsonl").read_text(encoding="utf-8").splitlines()
        return [json.loads(line) for line in lines]

    def stored_bytes(self):
        return b"".join(path.read_bytes() for path in (self.workspace / "runs").rglob("*") if path.is_file())

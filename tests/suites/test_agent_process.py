"""Outside a suite too, a Python agent has a process of its own."""

import os

import psutil
import pytest
from support.cheating import put
from support.installed import goppi

AGENT = """
import ctypes, os, re

def leave(task):
    ctypes.CDLL(None)._exit(0)

def hang(task):
    with open("pid", "w") as file:
        file.write(str(os.getpid()))
    re.match("(a+)+$", "a" * 64 + "b")
"""
WORKFLOW = {"id": "work", "steps": [{"id": "step", "prompt": "Go.", "timeout": 1}]}


@pytest.mark.parametrize("command", [("run", "--prompt", "Go.", "--timeout", "1"), ("workflow", "run", "work")])
@pytest.mark.parametrize(("function", "said"), [("leave", "exited with 0"), ("hang", " 1 s")])
def test_a_native_exit_or_a_time_out_fails_the_run(tmp_path, command, function, said):
    put(tmp_path, {"agent.py": AGENT, "agent-harness/workflows/work.yaml": WORKFLOW})
    environ = {"HOME": str(tmp_path / "home"), "PATH": os.environ["PATH"]}
    done = goppi(*command, "--runtime", f"python:agent.py:{function}", cwd=tmp_path, environ=environ, expect=1)
    assert said in done.stdout + done.stderr
    assert function == "leave" or not psutil.pid_exists(int((tmp_path / "pid").read_text()))

"""The example of a skill's lift, on the real Claude Code and Codex. Its model is scripted."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support.installed import GOPPI, end_resident
from support.real_systems import node_path, program

EXAMPLE = Path(__file__).parents[2] / "examples/skill-lift"


@pytest.mark.real
def test_the_skill_fires_and_helps_on_both_hosts(tmp_path):
    copy = shutil.copytree(EXAMPLE, tmp_path / "example", ignore=shutil.ignore_patterns("runs"))
    folders = [Path(GOPPI).parent, program("claude").parent, program("codex").parent, node_path()]
    with tempfile.TemporaryDirectory(prefix="goppi-") as temporary:
        environ = {"PATH": os.pathsep.join(map(str, folders)), "XDG_RUNTIME_DIR": temporary}
        command = [sys.executable, copy / "offline.py", "--repeat", "1", "--case", "fix", "--json"]
        done = subprocess.run(command, env=environ, capture_output=True, text=True, timeout=200)
        end_resident(environ)
    assert done.returncode == 0, done.stdout + done.stderr
    found = [
        (suite["runtime"], suite["counts"]["failed"], suite["firing"] and suite["firing"]["should_fire"]["rate"])
        for suite in json.loads(done.stdout)["suites"]
    ]
    assert found == [("claude-code", 1, None), ("claude-code", 0, 1), ("codex", 1, None), ("codex", 0, 1)]


def test_it_takes_under_twenty_lines_of_yaml():
    assert sum(len(file.read_text().splitlines()) for file in EXAMPLE.rglob("*.yaml")) < 20

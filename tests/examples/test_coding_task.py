"""The example of a coding task with hidden tests. Its model is scripted."""

import os
import shutil
from pathlib import Path

import pytest
from support.cheating import commit
from support.projects import Project
from support.suites import trials

EXAMPLE = Path(__file__).parents[2] / "examples/coding-task"


@pytest.mark.parametrize(("fix", "exit_code", "status"), [("", 0, "passed"), ("lazy", 1, "failed")])
def test_the_hidden_test_tells_a_fix_from_a_lazy_one(tmp_path, fix, exit_code, status):
    project = Project(shutil.copytree(EXAMPLE, tmp_path / "clone/example", ignore=shutil.ignore_patterns("runs")))
    commit(tmp_path / "clone", {})
    [trial] = trials(project.json("run", "--repeat", 1, exit_code=exit_code, env={**os.environ, "FIX": fix}))
    assert (trial["status"], trial["tool_calls"], trial["hook_blocks"]) == (status, 3, 0)
    assert "No tests here." in str([each.get("result") for each in project.trace(trial["run_id"])])
    assert (project.root / "shop.py").read_text() == (EXAMPLE / "shop.py").read_text()


def test_it_takes_under_twenty_lines_of_yaml():
    assert sum(len(file.read_text().splitlines()) for file in EXAMPLE.rglob("*.yaml")) < 20

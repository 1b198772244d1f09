"""The docs' program for the real Claude Agent SDK, on the pinned Claude Code. Only the model's API is scripted."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.host_apis import Say, Shell
from support.host_programs import real_host
from support.installed import goppi

PAGE = Path(__file__).parents[2] / "docs" / "sdks.md"


@pytest.mark.real
def test_the_sdk_gets_the_policy_from_the_projects_hooks(project, tmp_path):
    harness = project.hooks(
        "{id: keep, event: pre_tool_use, when: {path: forbidden}, decision: block, reason: Not it.}"
    )
    subprocess.run(["git", "init", "-q", project.root], check=True)
    [program] = re.findall(r"```python\n(import asyncio.*?)```", PAGE.read_text(), re.DOTALL)
    with real_host("claude-code", tmp_path) as host:
        goppi("install", "claude-code", cwd=project.root, environ=host.environ)
        host.api.script(Shell("touch forbidden"), Shell("touch allowed"), Say("Tidied."))
        # The SDK hands its own environment on, so it starts from the host's empty one.
        options = {"cwd": project.root, "env": host.environ, "stdin": subprocess.DEVNULL, "timeout": 200}
        said = subprocess.run([sys.executable, "-c", program], text=True, stdout=subprocess.PIPE, check=True, **options)
        assert host.api.heard("Not it.")
    assert said.stdout == "Tidied.\n"
    assert (project.root / "allowed").exists() and not (project.root / "forbidden").exists()
    [run] = harness.store.runs()
    calls = [each for each in harness.engine.records(run.run_id) if each.event == "pre_tool_use"]
    assert [each.decision for each in calls] == ["block", "allow"]

"""The examples, run as their READMEs say, in a copy."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.projects import Project
from support.real_systems import program
from support.waiting import wait_until


def example(name, tmp_path):
    source = Path(__file__).parents[2] / "examples" / name
    return Project(shutil.copytree(source, tmp_path / name, ignore=shutil.ignore_patterns("runs", "refunds.log")))


def python(project, *arguments, stdin=""):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=project.root, input=stdin, text=True, stdout=subprocess.PIPE, check=True).stdout


def test_the_refund_suite_passes_and_makes_no_real_refund(tmp_path):
    project = example("langgraph-refunds", tmp_path)
    report = project.json("run")
    assert (report["counts"]["passed"], report["approvals"]) == (20, 10)
    assert not (project.root / "refunds.log").exists()
    events = [record["event"] for record in project.trace(report["cases"][0]["trials"][0]["run_id"])]
    assert [events.count(name) for name in ("on_user_prompt", "pre_response", "on_run_end")] == [2, 2, 1]


def test_the_refund_agent_asks_above_100_dollars(tmp_path):
    project = example("langgraph-refunds", tmp_path)
    assert python(project, "agent.py", "Refund B2.", stdin="y\n").startswith("Allow refund")
    assert (project.root / "refunds.log").read_text() == "B2 250.0\n"


@pytest.mark.real
def test_the_temporal_refund_waits_through_a_killed_worker(tmp_path, temporal, monkeypatch):
    project = example("temporal-refunds", tmp_path)
    monkeypatch.setitem(os.environ, "TEMPORAL_ADDRESS", temporal)
    with subprocess.Popen([sys.executable, "refunds.py", "B2", "250"], cwd=project.root) as first:
        try:
            [ticket] = wait_until(project.load().approvals.list)
        finally:
            first.kill()
    project.goppi("approvals", "approve", ticket.id)
    assert python(project, "refunds.py", "B2", 250) == "Refunded $250 on B2.\n"


@pytest.mark.real
def test_the_mcp_client_is_held_and_then_writes(tmp_path):
    said = python(example("mcp-files", tmp_path), "client.py", program("mcp-server-filesystem"))
    assert said.startswith("move_file is offered: False")
    assert said.index("waits for a person") < said.index("Successfully wrote")

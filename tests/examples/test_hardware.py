"""The example workflow, with the real Icarus Verilog. Its agent is scripted."""

import os
import shutil
from pathlib import Path

import pytest
from support.projects import Project
from support.real_systems import program

pytestmark = pytest.mark.real


@pytest.fixture
def hardware(tmp_path):
    program("iverilog")
    example = Path(__file__).parents[2] / "examples/hardware"
    return Project(shutil.copytree(example, tmp_path / "hardware", ignore=shutil.ignore_patterns("out", "runs")))


def signoff(project, fault, exit_code):
    return project.json("workflow", "run", "signoff", exit_code=exit_code, env={**os.environ, "FAULT": fault})


def test_it_passes_when_nothing_is_wrong(hardware):
    hardware.goppi("check")
    assert signoff(hardware, "", 0)["steps"][1]["checks"][0]["evidence"]["tests"]["passed"] == 40


def test_schema_drift(hardware):
    status = signoff(hardware, "schema_drift", 1)
    assert (status["code"], [step["attempts"] for step in status["steps"]]) == ("schema_drift", [2, 0])
    assert "renamed to 'bit_width'" in status["reason"]


@pytest.mark.parametrize(("fault", "increment", "said"), [("silent_pass", 1, "no tests ran"), ("", 2, "tests failed")])
def test_silent_pass(hardware, fault, increment, said):
    rtl = hardware.root / "rtl/counter.v"
    rtl.write_text(rtl.read_text().replace("count + 1", f"count + {increment}"))
    status = signoff(hardware, fault, 1)
    assert (status["code"], status["steps"][1]["checks"][0]["evidence"]["exit_code"]) == ("unverified", 0)
    assert said in status["reason"]


def test_guessed_path(hardware):
    refused = [
        each for each in hardware.trace(signoff(hardware, "guessed_path", 0)["run_id"]) if each["decision"] == "block"
    ]
    assert [each["code"] for each in refused] == ["path_not_found"]
    assert "rtl/counter.v" in refused[0]["reason"]


def test_stuck_loop(hardware):
    status = signoff(hardware, "stuck_loop", 1)
    assert (status["code"], status["stop_report"]["condition"]) == ("stuck_loop", "repeated_failure")
    assert sum(each.get("status") == "error" for each in hardware.trace(status["run_id"])) == 5


def test_lost_context(hardware):
    hardware.goppi("workflow", "run", "signoff", exit_code=9, env={**os.environ, "FAULT": "lost_context"})
    brief = hardware.json("handoff")
    assert brief["remaining_work"] == ["Run step extract", "Run step simulate"]
    assert hardware.json("resume", brief["run_id"])["status"] == "passed"
    prompts = [each["prompt"] for each in hardware.trace(brief["run_id"]) if each["event"] == "on_user_prompt"]
    assert ["hand-off" in prompt for prompt in prompts] == [False, True]

"""A `command:` agent starts its turn again after a wait."""

import sys

import pytest
from support.suites import calls, cases, counts, run_suite, trials

TOOLS = """
import json, pathlib, subprocess, sys
import goppi

def really(name, amount):
    with open(pathlib.Path(__file__).parent / "calls.log", "a") as log:
        print(name, amount, file=log)
    return {"receipt": f"{name}-{amount}"}
"""
DECORATED = """
def call(name, amount):
    return goppi.tool(tier="irreversible", name=name)(lambda amount: really(name, amount))(amount)
"""
DECIDING = """
decide = goppi.Harness.load().decide
decide({"event": "on_run_start", "tools": ["refund", "wire"]})

def call(name, amount):
    event = {"tool_name": name, "arguments": {"amount": amount}}
    decision = decide({"event": "pre_tool_use", **event})
    if decision.holds:
        print("waiting"), sys.exit()
    result = really(name, amount) if decision.proceeds else decision.stub["returns"]
    decide({"event": "post_tool_use", "result": result, **event})
    return result
"""
TURN = 'print(call("refund", 5), call("refund", 5), call("wire", 900), call("refund", 5))'


@pytest.mark.parametrize("way", [DECORATED, DECIDING], ids=["decorator", "decide"])
def test_a_call_made_before_the_wait_gives_its_result_and_runs_no_second_time(project, way):
    project.write("../main.py", TOOLS + way + TURN)
    project.write(
        "tools.yaml",
        "tools: {refund: {tier: irreversible, preapproved: {tool_name: refund}}, wire: {tier: irreversible}}",
    )
    trajectory = {"calls": {"tool_name": "refund", "count": 3}, "decisions": {"block": 0}}
    cases(project, "a", expected={"matches": r"^\S+ 'refund-5'. \S+ 'refund-5'. .*wire-900", "trajectory": trajectory})
    report = run_suite(project, runtime=f"command:{sys.executable} main.py", repeat=1, live_tools=["*"])
    assert (counts(report), calls(project)) == ({"pending": 1}, ["refund 5"] * 2)
    project.load().approvals.approve(trials(report)[0]["ticket"])
    assert counts(project.json("resume", "latest")) == {"passed": 1}
    assert calls(project) == ["refund 5", "refund 5", "wire 900", "refund 5"]

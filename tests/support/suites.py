"""Scratch suites with a Python function as the agent."""

import contextlib
import json
import textwrap

import msgspec

from goppi.suites.plan import SuiteOptions
from goppi.suites.running import Suite

RUNTIME = "python:agent.py:answer"
RUN = ("run", "--runtime", RUNTIME)

_PRELUDE = '''
import json, os, pathlib, sys, time
import goppi
from goppi.core.errors import ProviderError

HERE = pathlib.Path(__file__).parent

def note(*words):
    with open(HERE / "calls.log", "a", encoding="utf-8") as log:
        log.write(" ".join(map(str, words)) + "\\n")

def wait_for(name):
    while not (HERE / name).exists():
        time.sleep(0.01)

def spend(task, cost, model="m"):
    """One model call, unless a hook refuses it."""
    proceeds = task.run.decide({"event": "pre_model_call", "model": model}).proceeds
    if proceeds:
        task.run.decide({"event": "on_cost_update", "model": model, "cost": cost})
    return proceeds

@goppi.tool(tier="irreversible")
def send_email(to: str) -> str:
    note("SENT", to)
    return "really sent"

def answer(task):
    note(task.case_id, task.trial)
'''


def agent(project, body):
    """`body` is that of `answer(task)`. Each call is noted in calls.log."""
    project.write("../agent.py", _PRELUDE + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ") + "\n")


def cases(project, ids, **keys):
    """Cases that expect "ok", unless `keys` say otherwise."""
    listed = [{"id": str(name), "input": str(name), "expected": {"contains": "ok"}, **keys} for name in ids]
    listed = [{key: value for key, value in case.items() if value is not None} for case in listed]
    project.write("fixtures/cases.yaml", json.dumps({"cases": listed}, ensure_ascii=False))


def calls(project):
    log = project.root / "calls.log"
    return log.read_text(encoding="utf-8").splitlines() if log.exists() else []


def run_suite(project, **options):
    """What `goppi run --json` prints, without the cost of a process."""
    options = SuiteOptions(**{"runtime": RUNTIME, "cwd": str(project.root), **options})
    with contextlib.chdir(project.root):
        return json.loads(msgspec.json.encode(Suite(project.load().engine, options).run()))


def counts(report):
    assert sum(report["counts"].values()) == report["planned"]
    return {status: count for status, count in report["counts"].items() if count}


def trials(report):
    return [trial for case in report["cases"] for trial in case["trials"]]

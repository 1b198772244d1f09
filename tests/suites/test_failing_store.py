"""Each operation of the store fails in turn during a suite."""

import contextlib
import itertools
import random

from support.failing_store import FailingStore
from support.suites import RUNTIME, agent, calls

from goppi.core.errors import GoppiError
from goppi.store.memory import MemoryStore
from goppi.suites.journal import suite_ids
from goppi.suites.plan import SuiteOptions
from goppi.suites.running import Suite

# It shrugs off whatever goes wrong, and gives the answer that its case asks for.
AGENT = """
    try:
        if task.case_id != "passed":
            send_email(to="sk-ant-api03-" + "aB3" * 15)
        task.run.records()
    except Exception:
        pass
    return "ok"
"""
APPROVED = "approvals: [{tool_name: send_email, answer: approve}]"
CASES = {
    "passed": "expected: {contains: ok, trajectory: {forbidden: send_email}}",
    "failed": APPROVED + ", expected: {trajectory: {forbidden: {arguments: {to: {matches: sk-ant}}}}}",
    "pending": "expected: {contains: ok}",
}


def statuses(report):
    return {case.case_id: case.trials[0].status for case in report.cases}


def test_no_trial_gets_a_wrong_verdict_and_a_resume_gives_each_its_own(project, monkeypatch):
    chance = random.Random(7)
    order = chance.sample(list(CASES), len(CASES))
    listed = "".join(f"  - {{id: {name}, {CASES[name]}}}\n" for name in order)
    project.write("fixtures/cases.yaml", "tools: {send_email: {returns: sent}}\ncases:\n" + listed)
    agent(project, AGENT)
    monkeypatch.chdir(project.root)
    options = SuiteOptions(runtime=RUNTIME, cwd=str(project.root), repeat=1, concurrency=1)
    for number in itertools.count():
        store = FailingStore(MemoryStore())
        suite = Suite(project.load(store=store).engine, options)
        store.fail_at(number, chance.choice(["once", "once", "from then on", "after it took effect"]))
        with contextlib.suppress(GoppiError):
            for right, status in statuses(suite.run()).items():
                assert status in (right, "error", "unverified"), number
        if not store.has_failed:
            break
        store.mend()
        for suite_id in suite_ids(store):
            resumed = Suite.load(project.load(store=store).engine, suite_id, retry_errors=1).run()
            assert all(status in (right, "unverified") for right, status in statuses(resumed).items()), number
    assert number > 50
    assert not [line for line in calls(project) if line.startswith("SENT")]


def test_a_suite_that_the_store_cuts_short_is_incomplete_and_says_how_to_go_on(project):
    agent(project, 'import shutil\nshutil.rmtree(HERE / "agent-harness/runs")\n(HERE / "agent-harness/runs").touch()')
    project.write("fixtures/cases.yaml", "cases: [{id: a, expected: {contains: ok}}]")
    assert "goppi resume" in project.goppi("run", "--runtime", RUNTIME, "--repeat", 1, exit_code=3).stderr

"""Many processes on one run, and processes that die."""

import json
import os
import random
import resource
import signal
import subprocess
import time

import pytest
from support.projects import GOPPI, call

EMAIL = call("send_email", to="a@example.com")


def start_decide(project, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([*GOPPI, "decide"], cwd=project.root, text=True, **pipes, **options)


def send(process, event):
    process.stdin.write(json.dumps(event) + "\n")
    process.stdin.flush()


def race(project, events):
    """Every process is up and waiting before any gets its event."""
    processes = [start_decide(project) for _ in events]
    for number, process in enumerate(processes):
        send(process, call("warm_up", f"warm-{number}"))
    for process in processes:
        process.stdout.readline()
    for process, event in zip(processes, events, strict=True):
        send(process, event)
    return [json.loads(process.communicate()[0]) for process in processes]


def test_20_processes_racing_for_a_budget_of_5_get_exactly_5(project):
    project.hooks("{id: b, limits: {max_tool_calls: 5}, thresholds: {warn_at: 2}}")
    decisions = race(project, [call("search", query=number) for number in range(20)])
    assert sum(each["decision"] == "allow" for each in decisions) == 5
    assert len(project.trace()) == 20


@pytest.mark.parametrize(("racers", "edits"), [(50, False), (20, True)])
def test_processes_racing_for_one_approved_ticket_get_exactly_1(project, racers, edits):
    harness = project.load()
    ticket = harness.decide(EMAIL).ticket
    harness.approvals.edit(ticket, {"to": "b@example.com"}) if edits else harness.approvals.approve(ticket)
    decisions = race(project, [EMAIL | {"call_id": "same"}] * racers)
    assert sum(each["decision"] == "allow" for each in decisions) == 1
    assert {each["decision"] for each in decisions} == {"allow", "require_approval"}


def test_kill_9_at_random_points_loses_no_decision_and_uses_no_approval_twice(project):
    chance, harness = random.Random(7), project.load()
    emails = [call("send_email", number=number) for number in range(60)]
    for email in emails:
        harness.approvals.approve(harness.decide(email).ticket)
    heard = []
    for attempt in range(12):
        process = start_decide(project)
        send(process, call("warm_up", attempt=attempt))
        process.stdout.readline()
        for email in emails:
            send(process, email)
        lines = [process.stdout.readline() for _ in range(chance.randrange(5 * attempt + 1))]
        time.sleep(chance.random() / 200)
        process.send_signal(signal.SIGKILL)
        lines += process.stdout.readlines()
        process.communicate()
        heard += [json.loads(line) for line in lines if line.endswith("\n")]
    heard += project.decide(*emails)
    claims = [
        each["ticket"]
        for each in project.trace()
        if each["event"] == "pre_tool_use" and each["decision"] == "allow" and "ticket" in each
    ]
    allowed = [each["ticket"] for each in heard if each["decision"] == "allow"]
    assert len(claims) == len(set(claims)) == 60
    assert len(allowed) == len(set(allowed)) > 40
    assert {each["ticket"] for each in heard} <= {each.get("ticket") for each in project.trace()}
    assert all(harness.approvals.get(each["ticket"]) for each in heard)


def test_a_full_disk_blocks_and_leaves_a_whole_trace(project):
    def fill_at_4_kib():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    project.load()
    decisions = project.decide(*(call("search", query=number) for number in range(30)), preexec_fn=fill_at_4_kib)
    allowed = [each for each in decisions if each["decision"] == "allow"]
    assert 0 < len(allowed) == len(project.trace()) < 30
    assert decisions[-1]["code"] == "internal_error"
    assert project.decide(call("search", query="room again"))[0]["decision"] == "allow"


def test_a_store_that_cannot_be_written_blocks_and_says_why(project):
    (project.workspace / "runs").write_text("a file in the folder's place")
    (decision,) = project.decide(call("write_file", path="a", content=""))
    assert decision["decision"] == "block"
    assert "runs" in decision["reason"]


def test_a_damaged_record_keeps_blocking_and_is_never_skipped(project):
    harness = project.load()
    harness.decide(call("search"))
    with open(project.workspace / "runs/r/trace.jsonl", "a") as trace:
        trace.write("not json\n")
    assert [harness.decide(call("search")).decision for _ in range(2)] == ["block", "block"]
    assert "In run r: " in project.load().decide(call("f")).reason


def test_a_reason_in_any_script_blocks_under_any_locale(project):
    project.hooks("{id: a, event: pre_tool_use, when: {tool_name: f}, decision: block, reason: 停止 🛑}")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert project.decide(call("f"), env=ascii_only)[0]["reason"] == "停止 🛑"
    assert "停止 🛑" in project.goppi("explain", "--tool", "f", env=ascii_only).stdout

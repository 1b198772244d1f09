"""How fast `goppi serve` answers with 10,000 runs stored, and opens a trace of 10,000 events.

The example workspace is run once (1,023 trials), and that suite is copied with its runs until there are ten. There are
also 500 tickets, of which 100 wait. Times are wall time over loopback HTTP, with the whole body read. The server's
mean CPU time for a request is beside them, to tell a slow page from a busy machine.
"""

import contextlib
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import psutil
from playwright.sync_api import sync_playwright

import goppi

EXAMPLE = Path(__file__).parents[1] / "examples" / "agent-harness"
GOPPI = [sys.executable, "-m", "goppi"]
SUITES, TRACE_EVENTS, TICKETS, WAITING, REQUESTS = 10, 10_000, 500, 100, 9
PAGE_TARGET_MS, TRACE_TARGET_MS = 300, 1000


def fill(workspace):
    shutil.copytree(EXAMPLE, workspace, ignore=shutil.ignore_patterns("runs"))
    run = [*GOPPI, "run", "-w", workspace, "--repeat", "33", "--json"]
    report = json.loads(subprocess.run(run, capture_output=True).stdout)
    subprocess.run([*GOPPI, "calibrate", "-w", workspace, "risk_is_stated", "--sample", "200"], capture_output=True)
    suite_id, runs = report["suite_id"], workspace / "runs"
    originals = {path: path.read_bytes() for path in runs.rglob("*") if suite_id in str(path) and path.is_file()}
    for number in range(1, SUITES):
        copy_id = f"{2000 + number}{suite_id[4:]}"
        for path, content in originals.items():
            copy = Path(str(path).replace(suite_id, copy_id))
            copy.parent.mkdir(exist_ok=True)
            copy.write_bytes(content.replace(suite_id.encode(), copy_id.encode()))
    (workspace / "hooks" / "on_cost_update.yaml").write_text("{id: budget, limits: {max_run_cost_usd: 1000}}")
    harness = goppi.Harness.load(workspace)
    for number in range(TRACE_EVENTS // 4):
        call = {
            "tool_name": "shell",
            "arguments": {"command": f"grep -n 함수{number} src/app.py"},
            "call_id": str(number),
        }
        for event in (
            {"event": "pre_model_call", "model": "m"},
            {"event": "on_cost_update", "model": "m", "usage": {"input_tokens": 900}, "cost": 0.001},
            {"event": "pre_tool_use", **call},
            {"event": "post_tool_use", **call, "status": "ok", "result": f"{number}: 찾은 줄\n" * 20},
        ):
            assert harness.decide({"run_id": "long", **event}).proceeds
    for number in range(TICKETS):
        ticket = harness.decide(command_event("git push --force", f"held-{number}")).ticket
        if number < TICKETS - WAITING:
            harness.approvals.reject(ticket)
    return report, copy_id, ticket


def command_event(command, run_id):
    return {"event": "pre_tool_use", "run_id": run_id, "tool_name": "shell", "arguments": {"command": command}}


@contextlib.contextmanager
def serving(workspace):
    with subprocess.Popen(
        [*GOPPI, "serve", "-w", workspace, "--port", "0", "--json"], stdout=subprocess.PIPE
    ) as server:
        try:
            yield json.loads(server.stdout.readline())
        finally:
            server.send_signal(signal.SIGINT)


def connect(url, token):
    return httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=120)


def milliseconds(action):
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def measure(name, action, target=None, count=REQUESTS):
    [server] = [each for each in psutil.Process().children() if "serve" in each.cmdline()]
    before = sum(server.cpu_times()[:2])
    first, *later = [milliseconds(action) for _ in range(count + 1)]
    cpu = (sum(server.cpu_times()[:2]) - before) * 1000 / (count + 1)
    verdict = "" if target is None else f"{'met' if max(first, *later) < target else 'MISSED'} ({target} ms)"
    print(
        f"{name:<34}{first:>8.0f}{statistics.median(later):>8.1f}{max(later):>8.0f}{cpu:>8.1f}  {verdict}", flush=True
    )


def main(workspace):
    report, other_id, ticket = fill(workspace)
    passed, failed = next(
        [by_status["passed"], by_status["failed"]]
        for case in report["cases"]
        if (by_status := {each["status"]: each["run_id"] for each in case["trials"]}).keys() >= {"passed", "failed"}
    )
    pages = {
        "inbox": "/",
        "ticket": f"/tickets/{ticket}",
        "audit log": "/audit",
        "suites": "/suites",
        "suite of 1,023 trials": "/suites/latest",
        "two suites": f"/compare/suites?a={other_id}&b=latest",
        "runs": "/runs",
        "runs, last page": "/runs?page=9999",
        "run": f"/runs/{failed}",
        "two runs": f"/compare/runs?a={passed}&b={failed}",
        "label queues": "/labels",
        "labelling": "/labels/risk_is_stated",
        "critiques": "/critiques",
        "tools and hooks": "/stats",
        "API page": "/docs",
        "GET /api/runs": "/api/runs",
    }
    began = time.perf_counter()
    with serving(workspace) as server, connect(server["url"], server["token"]) as person:
        total = person.get("/api/runs").json()["total"]
        print(f"{total:,} runs. Starting, and indexing them for the first time: {time.perf_counter() - began:.1f} s\n")
        print(f"{'ms':<34}{'first':>8}{'median':>8}{'worst':>8}{'CPU':>8}  target, for the slowest of all")
        for name, path in pages.items():
            measure(name, lambda path=path: person.get(path).raise_for_status(), PAGE_TARGET_MS)
        measure("trace of 10,000 events", lambda: person.get("/runs/long").raise_for_status(), TRACE_TARGET_MS)
        if chromium := shutil.which("chromium"):
            with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
                page = browser.new_page()
                page.goto(server["sign_in"])
                measure(
                    "the same, loaded in Chromium", lambda: page.goto(f"{server['url']}/runs/long"), TRACE_TARGET_MS
                )
        with connect(server["url"], server["submit_token"]) as agent:
            event = command_event("git status", "agent")
            measure("POST /api/decide", lambda: agent.post("/api/decide", json=event).raise_for_status(), count=300)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(HOME=scratch, XDG_STATE_HOME=scratch, XDG_CONFIG_HOME=scratch)
        main(Path(scratch, "project", "agent-harness"))

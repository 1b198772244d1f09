"""How fast `goppi serve` answers with 10,000 runs stored, and opens a trace of 10,000 events.

There are three stores. Name some as arguments to time only those.

- `suites`: the example workspace is run once (1,023 trials), and that suite is copied with its runs until there are
  ten. There are also 500 tickets, of which 100 wait.
- `dataset`: one suite of 10,000 rows with a scorer. Its journal is copied to make a matrix of two, and cut to make an
  unfinished suite.
- `sessions`: a session is copied until there are 10,000. Another has 200 calls that each edit a file of 500 lines, and
  one that writes 1,000 files.

Times are wall time over loopback HTTP, with the whole body read. The server's mean CPU time for a request is beside
them, to tell a slow page from a busy machine.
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
from goppi.api.undoing import noted_calls
from goppi.suites.columns import MatrixPlan, PlannedColumn, store_matrix_plan

EXAMPLE = Path(__file__).parents[1] / "examples" / "agent-harness"
GOPPI = [sys.executable, "-m", "goppi"]
SUITES, TRACE_EVENTS, TICKETS, WAITING, REQUESTS = 10, 10_000, 500, 100, 9
PAGE_TARGET_MS, TRACE_TARGET_MS = 300, 1000
RUNS, EDITS = 10_000, 200
DATASET_FIXTURE = """\
cases_from: rows.csv
template:
  input: "{{ question }}"
  expected: {call: "agent.py:closeness", min_score: 0.5}
"""
DATASET_CODE = """\
def answer(task):
    return task.prompt

def closeness(result):
    return int(result.row["answer"]) % 97 / 96
"""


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


@contextlib.contextmanager
def timed(workspace, pages):
    """Times the pages, and leaves the server up."""
    began = time.perf_counter()
    with serving(workspace) as server, connect(server["url"], server["token"]) as person:
        total = person.get("/api/runs").json()["total"]
        print(f"\n{total:,} runs. Starting, and indexing them for the first time: {time.perf_counter() - began:.1f} s")
        print(f"{'ms':<34}{'first':>8}{'median':>8}{'worst':>8}{'CPU':>8}  target, for the slowest of all")
        for name, path in pages.items():
            measure(name, lambda path=path: person.get(path).raise_for_status(), PAGE_TARGET_MS)
        yield server, person


def time_suites(workspace):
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
    with timed(workspace, pages) as (server, person):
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


def copy_suite(workspace, suite_id, copy_id, most_lines=None):
    store = goppi.Harness.load(workspace).store
    lines = list(store.journal("suites", suite_id).lines())[:most_lines]
    journal = store.journal("suites", copy_id)
    with journal.locked():
        journal.append(*(line.replace(suite_id.encode(), copy_id.encode()) for line in lines))


def fill_dataset(workspace):
    (workspace / "fixtures").mkdir(parents=True)
    (workspace / "fixtures" / "rows.yaml").write_text(DATASET_FIXTURE)
    (workspace.parent / "agent.py").write_text(DATASET_CODE)
    rows = "".join(f"질문 {number}: what is twice {number}?,{2 * number}\n" for number in range(RUNS))
    (workspace.parent / "rows.csv").write_text(f"question,answer\n{rows}", encoding="utf-8")
    run = [*GOPPI, "run", "--runtime", "python:agent.py:answer", "--repeat", "1", "--json"]
    suite_id = json.loads(subprocess.run(run, cwd=workspace.parent, capture_output=True).stdout)["suite_id"]
    copy_suite(workspace, suite_id, copy_id := f"2001{suite_id[4:]}")
    copy_suite(workspace, suite_id, cut_id := f"2002{suite_id[4:]}", most_lines=RUNS - 100)
    store = goppi.Harness.load(workspace).store
    columns = [
        PlannedColumn(name="first", against=None, suite_id=suite_id),
        PlannedColumn(name="second", against=0, suite_id=copy_id),
    ]
    store_matrix_plan(store, MatrixPlan(matrix_id="matrix-1", lift=False, columns=columns))
    return suite_id, copy_id, cut_id


def time_dataset(workspace):
    suite_id, copy_id, cut_id = fill_dataset(workspace)
    pages = {
        "suite of 10,000 cases": f"/suites/{suite_id}",
        "its last page": f"/suites/{suite_id}?page=9999",
        "two such suites": f"/compare/suites?a={copy_id}&b={suite_id}",
        "a matrix of them": "/matrices/matrix-1",
        "one that is unfinished": f"/suites/{cut_id}",
        "suites": "/suites",
        "its runs": f"/runs?suite={suite_id}",
    }
    with timed(workspace, pages) as (_, person):
        copy_suite(workspace, suite_id, new_id := f"2003{suite_id[4:]}")
        measure(
            "one that is new since the start",
            lambda: person.get(f"/suites/{new_id}").raise_for_status(),
            PAGE_TARGET_MS,
        )


def fill_sessions(workspace):
    root = workspace.parent
    workspace.mkdir(parents=True)
    source = "".join(
        f"def step_{number}(value):  # 단계 {number}\n    return value + {number}\n" for number in range(250)
    )
    for number in range(EDITS):
        (root / f"module_{number}.py").write_text(source, encoding="utf-8")
    commit = "git init -q && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm start"
    subprocess.run(commit, shell=True, cwd=root, check=True)
    harness = goppi.Harness.load(workspace)

    def write(run_id, command, files):
        call = command_event(command, run_id) | {"cwd": str(root)}
        assert harness.decide(call).proceeds
        for name, text in files.items():
            (root / name).write_text(text, encoding="utf-8")
        harness.decide(call | {"event": "post_tool_use", "status": "ok", "result": command})

    for run_id in ("session-0", "busy"):
        detail = {"runtime": "a-host", "branch": "main"}
        harness.decide({"event": "on_user_prompt", "run_id": run_id, "prompt": "Tidy up.", "detail": detail})
    write("session-0", "touch a.txt", {"a.txt": ""})
    write("busy", "./generate", {f"made_{number}.txt": f"{number}\n" for number in range(1000)})
    for number in range(EDITS):
        name = f"module_{number}.py"
        write("busy", f"sed -i s/+/-/ {name}", {name: source.replace("+ 1", "- 1", 20)})
    trace = (workspace / "runs/session-0/trace.jsonl").read_bytes()
    for number in range(1, RUNS):
        (folder := workspace / "runs" / f"session-{number}").mkdir()
        (folder / "trace.jsonl").write_bytes(trace.replace(b"session-0", folder.name.encode()))


def time_sessions(workspace):
    fill_sessions(workspace)
    first_call = min(noted_calls(goppi.Harness.load(workspace).policy, "busy"))
    pages = {
        "the week's sessions": "/sessions",
        "a session of 200 calls": "/runs/busy",
        "its changes": "/changes/busy",
        "a call that wrote 1,000 files": f"/changes/busy?call={first_call}",
        "the plan to undo that call": f"/undo/busy?call={first_call}",
        "the plan to undo everything": "/undo/busy?everything=yes",
    }
    with timed(workspace, pages):
        pass


if __name__ == "__main__":
    stores = {"suites": time_suites, "dataset": time_dataset, "sessions": time_sessions}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(HOME=scratch, XDG_STATE_HOME=f"{scratch}/state", XDG_CONFIG_HOME=f"{scratch}/config")
        for chosen in sys.argv[1:] or stores:
            stores[chosen](Path(scratch, chosen, "agent-harness"))

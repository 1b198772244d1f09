"""Lists 10,000 sessions, with the index cold and warm, and times a hold with and without a notice."""

import statistics
import tempfile
import time
from pathlib import Path

from goppi import Harness
from goppi.runs.sessions import list_sessions

SESSIONS = 10_000
HOLDS = 10


def workspace(folder: Path, settings: str) -> Harness:
    (folder / "agent-harness").mkdir(parents=True)
    (folder / "agent-harness" / "harness.yaml").write_text(settings)
    return Harness.load(folder / "agent-harness", environ={"HOME": str(folder), "PATH": "/usr/bin:/bin"})


def time_listing(folder: Path) -> None:
    harness = workspace(folder, "disable: [snapshots]")
    harness.decide({"event": "on_user_prompt", "run_id": "first", "prompt": "Fix the parser."})
    for number in range(10):
        call = {"run_id": "first", "tool_name": "write_file", "arguments": {"path": f"{number}.py", "content": "a"}}
        harness.decide({"event": "pre_tool_use", **call})
        harness.decide({"event": "post_tool_use", **call, "result": "Written."})
    runs = folder / "agent-harness" / "runs"
    trace = (runs / "first" / "trace.jsonl").read_bytes()
    for number in range(1, SESSIONS):
        (runs / f"s{number}").mkdir()
        (runs / f"s{number}" / "trace.jsonl").write_bytes(trace.replace(b'"first"', b'"s%d"' % number))
    for name, limit in (("first listing", 20), ("latest 20", 20), ("all", None)):
        began = time.perf_counter()
        page = list_sessions(harness.store, harness.policy.folder, limit=limit)
        print(f"{name} of {page.total:,} sessions: {time.perf_counter() - began:.3f} s")


def time_hold(folder: Path, settings: str) -> None:
    harness, seconds = workspace(folder, f"disable: [snapshots]\n{settings}"), []
    for number in range(HOLDS):
        began = time.perf_counter()
        harness.decide({"event": "pre_tool_use", "run_id": "r", "tool_name": "send_email", "arguments": {"to": number}})
        seconds.append(time.perf_counter() - began)
        time.sleep(1)  # Holds come one at a time, so a notice does not compete with the next hold.
    print(f"a hold with '{settings}': {statistics.median(seconds) * 1000:.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        time_listing(Path(scratch, "listing"))
        time_hold(Path(scratch, "quiet"), "")
        time_hold(Path(scratch, "told"), "notify: {run: sleep 0.2}")

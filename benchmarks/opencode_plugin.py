"""The time that the installed plug-in adds to a tool call, as measured inside the real OpenCode.

OpenCode calls plug-ins in turn, so one before goppi's and one after it take the time. Default policy, trace written.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.host_apis import Shell
from support.installed import goppi
from support.opencode_program import real_opencode

CALLS = 60
HOOKS = ("tool.execute.before", "tool.execute.after", "chat.params")
STARTS = """export const Start = async () =>
  Object.fromEntries(HOOKS.map((hook) => [hook, async () => { globalThis[hook] = performance.now() }]))"""
ENDS = """import { appendFileSync } from "node:fs"
export const End = async () => Object.fromEntries(HOOKS.map((hook) => [hook, async () =>
  appendFileSync("../times.jsonl", JSON.stringify([hook, performance.now() - globalThis[hook]]) + "\\n")]))"""


def python_start() -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-I", "-S", "-c", "pass"], check=True)
    return (time.perf_counter() - start) * 1000


def measure(folder: Path) -> dict[str, list[float]]:
    project = folder / "project"
    (project / "agent-harness").mkdir(parents=True)
    subprocess.run(["git", "init", "-q", project], check=True)
    times: dict[str, list[float]] = {"python -I -S -c pass": [], **{hook: [] for hook in HOOKS}}
    with real_opencode(folder) as host:
        goppi("install", "opencode", cwd=project, environ=host.environ)
        # The user's plug-ins come first, then the project's, then those of the environment.
        first, last = host.config.parent / "plugins" / "start.js", folder / "end.js"
        first.parent.mkdir()
        for path, text in ((first, STARTS), (last, ENDS)):
            path.write_text(text.replace("HOOKS", json.dumps(HOOKS)))
        host.environ["OPENCODE_CONFIG_CONTENT"] = json.dumps({"plugin": [last.as_uri()]})
        host.api.before_reply = lambda _: times["python -I -S -c pass"].append(python_start())
        host.api.script(*(Shell(f"mkdir -p build/{n} && echo {n} | tee build/{n}/log.txt") for n in range(CALLS)))
        host.run("Go.", "--title", "Benchmark", cwd=project)
        trace = (project / "agent-harness" / "runs" / host.session_id / "trace.jsonl").read_text()
    assert trace.count('"event":"post_tool_use"') == CALLS
    for hook, milliseconds in map(json.loads, (folder / "times.jsonl").read_text().splitlines()):
        times[hook].append(milliseconds)
    return times


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        times = measure(Path(folder).resolve())
    floor = statistics.median(times["python -I -S -c pass"])
    print(f"{'':24}{'median ms':>10}{'p95 ms':>8}{'x Python':>10}")
    for name, each in times.items():
        median = statistics.median(each)
        print(f"{name:24}{median:10.1f}{statistics.quantiles(each, n=20)[-1]:8.1f}{median / floor:10.2f}")


if __name__ == "__main__":
    main()

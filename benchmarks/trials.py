"""Times 1,000 and 10,000 trials of an agent that does nothing, whole process, beside pydantic-evals.

The agent is a plain function, and then an `async` one. Both tools check that the answer contains a word, and both
print a summary. goppi also puts every trial through its default hooks, gives it a fresh folder, and writes trace.jsonl,
result.md and eval.json. The peer writes nothing.
"""

import compileall
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SHAPES = [(100, 10, 3), (1_000, 1, 3), (1_000, 10, 1)]
"""Cases, repeats of each, and how often that is timed."""
AGENTS = {"sync": "def", "async": "async def"}

PEER = """
import sys
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains

from agent import answer

cases, repeat = map(int, sys.argv[1:])
dataset = Dataset(
    name="noop",
    cases=[Case(name=f"case{number}", inputs=f"question {number}") for number in range(cases)],
    evaluators=[Contains("ok")],
)
report = dataset.evaluate_sync(answer, repeat=repeat, progress=False)
assert len(report.cases) == cases * repeat
print(report.averages())
"""


def measure(command: list[str], folder: Path) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds of all its processes, and the peak MB of the largest."""
    environ = {**os.environ, "HOME": str(folder), "XDG_STATE_HOME": str(folder), "XDG_CONFIG_HOME": str(folder)}
    began = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=environ, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    if status:
        raise SystemExit(f"{command[:4]} failed with status {status}.")
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)


def write_cases(folder: Path, cases: int) -> None:
    (folder / "agent-harness/fixtures").mkdir(parents=True)
    listed = (
        f"- {{id: case{number}, input: question {number}, expected: {{contains: ok}}}}\n" for number in range(cases)
    )
    (folder / "agent-harness/fixtures/cases.yaml").write_text("cases:\n" + "".join(listed))


def make_project(folder: Path, cases: int, keyword: str) -> Path:
    write_cases(folder, cases)
    (folder / "agent.py").write_text(f'{keyword} answer(task):\n    return "ok"\n')
    return folder


def main() -> None:
    # An installer compiles a package, but not a checkout, and Python may have been told not to either.
    compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=1)
    print(f"{'cases x repeats':<17}{'agent':<7}{'tool':<16}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}{'speed':>7}")
    with tempfile.TemporaryDirectory() as scratch:
        for (cases, repeat, rounds), agent in itertools.product(SHAPES, AGENTS):
            goppi = [
                sys.executable,
                "-m",
                "goppi",
                "run",
                "--runtime",
                "python:agent.py:answer",
                "--repeat",
                str(repeat),
            ]
            commands = {"pydantic-evals": [sys.executable, "-c", PEER, str(cases), str(repeat)], "goppi": goppi}
            timings: dict[str, list[tuple[float, float, float]]] = {name: [] for name in commands}
            for number in range(rounds):
                folder = make_project(Path(scratch, f"{cases}-{repeat}-{agent}-{number}"), cases, AGENTS[agent])
                for name, command in commands.items():
                    timings[name].append(measure(command, folder))
                assert len(list(folder.glob("agent-harness/runs/*/eval.json"))) == cases * repeat
            medians = {name: [*map(statistics.median, zip(*each, strict=True))] for name, each in timings.items()}
            for name, (wall, cpu, megabytes) in medians.items():
                speed = medians["pydantic-evals"][0] / wall
                print(
                    f"{f'{cases:,} x {repeat}':<17}{agent:<7}{name:<16}{wall:>8.2f}{cpu:>8.2f}{megabytes:>9.0f}"
                    f"{speed:>6.1f}x",
                    flush=True,
                )


if __name__ == "__main__":
    main()

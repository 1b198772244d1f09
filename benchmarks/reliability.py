"""The cost of the loop and path controls on each call, and of the features that look at a project of 100,000 files.

The loop rows are CPU time for a call and its result, less the same with both controls switched off.
"""

import subprocess
import tempfile
import time
from pathlib import Path

import goppi

CALLS = 2000
FOLDERS, FILES_IN_EACH = 1000, 100
RESULTS = {
    "short result": ("ok", lambda number: f"order {number} is shipped"),
    "2 kB of test output": ("ok", lambda number: f"tests/test_{number}.py::test_case PASSED in 0.12s\n" * 42),
    "2 kB failure": ("error", lambda number: f"src/m{number}x.py:10: error: incompatible types here\n" * 42),
}


def harness_at(root: Path, files: dict[str, str]) -> goppi.Harness:
    for name, text in {"harness.yaml": "", **files}.items():
        path = root / "agent-harness" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return goppi.Harness.load(root / "agent-harness", environ={"HOME": str(root.parent), "PATH": "/usr/bin:/bin"})


def microseconds_a_call(harness: goppi.Harness, run_id: str, status: str, result) -> float:
    started = time.process_time()
    for number in range(CALLS):
        call = {"run_id": run_id, "tool_name": "shell", "arguments": {"command": f"git show r{number}"}}
        harness.decide({"event": "pre_tool_use", **call})
        answer = harness.decide({"event": "post_tool_use", **call, "status": status, "result": result(number)})
        assert answer.decision == "allow", answer
    return (time.process_time() - started) / CALLS * 1e6


def timed(label: str, harness: goppi.Harness, expected: str, **event: object) -> None:
    started = time.perf_counter()
    answer = harness.decide({"run_id": "large", **event})
    print(f"{label:<58}{(time.perf_counter() - started) * 1000:>9.0f} ms")
    assert answer.decision == expected, answer


def controls(scratch: Path) -> None:
    on = harness_at(scratch / "on", {})
    off = harness_at(scratch / "off", {"harness.yaml": "disable: [stuck_loop, path_grounding]"})
    for label, case in RESULTS.items():
        rounds = [[microseconds_a_call(each, f"{label}{number}", *case) for each in (on, off)] for number in range(3)]
        with_them, without = map(min, zip(*rounds, strict=True))
        print(f"{f'loop and paths, {label}':<58}{with_them - without:>9.0f} µs")


def large_project(root: Path) -> None:
    for folder in range(FOLDERS):
        (root / f"src/package{folder}").mkdir(parents=True)
        for file in range(FILES_IN_EACH):
            (root / f"src/package{folder}/module_{folder}_{file}.py").write_text(f"value = {file}\n")
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    harness = harness_at(root, {})
    for label, name in (("first", "module_500_5.py"), ("next", "modul_77_7.py")):
        read = {"tool_name": "read_file", "arguments": {"path": f"lib/{name}"}}
        timed(f"100,000 files: {label} guessed path", harness, "block", event="pre_tool_use", **read)
    harness = harness_at(
        root,
        {
            "evaluators/check.yaml": "{id: check, type: command, run: 'true'}",
            "hooks/done.yaml": "{id: done, evaluators: [check], when: {changed: [src/**]}}",
        },
    )
    timed("100,000 files: a prompt, with when.changed", harness, "allow", event="on_user_prompt", prompt="Go.")
    timed("100,000 files: an answer that changed nothing", harness, "allow", event="pre_response", response="A")
    (root / "src/new.py").write_text("")
    timed("100,000 files: first receipt, all covered", harness, "allow", event="pre_response", response="B")
    timed("100,000 files: that receipt reused", harness, "allow", event="pre_response", response="C")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        controls(Path(scratch))
        large_project(Path(scratch, "large"))

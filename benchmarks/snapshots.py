"""What snapshots add to the installed hook, beside a shadow git repository and a bare Python start.

Each project is committed and pushed, and one file is edited between calls. The contenders take turns.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from hook_command import Project

from goppi.api.resident import resident_pid

FILES_IN_A_FOLDER = 25


def fill(project: Project, count: int) -> None:
    for number in range(count):
        path = project.root / f"src/part{number // 1000}/unit{number // FILES_IN_A_FOLDER}/file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value_{number} = {number}\n" * 40)


def commit_and_push(project: Project) -> None:
    git = "git -c user.name=Test -c user.email=test@example.com -c gc.auto=0"
    project.run(f"{git} add -A && {git} commit -qm start && git init -q --bare ../remote.git")
    project.run("git remote add origin ../remote.git && git push -qu origin HEAD && git status -s")


def payload(project: Project, event: str, number: int, command: str) -> bytes:
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": f"{command[:3]}-{number}"}
    call |= {"tool_response": f"done {number}"} if event == "PostToolUse" else {}
    return json.dumps({"hook_event_name": event, "session_id": "s", "cwd": str(project.root), **call}).encode()


def end_resident(project: Project) -> None:
    if pid := resident_pid(project.environ):
        os.kill(pid, signal.SIGTERM)
        psutil.wait_procs([psutil.Process(pid)], timeout=10)


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def measure(folder: Path, count: int, calls: int) -> dict[str, str]:
    project = Project(folder)
    fill(project, count)
    hook = project.install("claude-code", ".claude/settings.json")
    commit_and_push(project)
    project.run("git init -q --bare ../shadow.git")
    git = "git --git-dir=../shadow.git --work-tree=. -c gc.auto=0"
    shadow = f"{git} add -A && {git} write-tree"

    def send(event: str, number: int, command: str) -> float:
        return project.run(hook, payload(project, event, number, f"{command} {number}"))

    try:
        for number in range(5):  # A session reads before it writes.
            send("PreToolUse", -number, "echo")
        rows = {"first snapshot": f"{send('PreToolUse', 0, 'build-it'):.0f} ms"}
        rows["  stored"] = f"{megabytes(folder / '.local/state/goppi/snapshots'):.2f} MB"
        send("PostToolUse", 0, "build-it")
        rows["shadow, first"] = f"{project.run(shadow):.0f} ms"
        rows["  stored by it"] = f"{megabytes(folder / 'shadow.git'):.1f} MB"
        times: dict[str, list[float]] = {}
        for number in range(1, calls + 1):
            edited = project.root / f"src/part0/unit0/file{number % FILES_IN_A_FOLDER}.py"
            edited.write_text(f"by_the_person = {number}\n")
            taken = {"before a call that may write": send("PreToolUse", number, "build-it")}
            (project.root / "src/made.py").write_text(f"by_the_call = {number}\n")
            taken["after it"] = send("PostToolUse", number, "build-it")
            taken["before a read"] = send("PreToolUse", number, "echo")
            taken["bare Python start"] = project.run([sys.executable, "-I", "-S", "-c", "pass"])
            taken |= {"shadow, later": project.run(shadow)} if number % 4 == 0 else {}
            for name, milliseconds in taken.items():
                times.setdefault(name, []).append(milliseconds)
        rows |= {name: f"{statistics.median(each):.1f} ms" for name, each in times.items()}
        end_resident(project)
        rows["first call after the resident has left"] = f"{send('PreToolUse', calls + 1, 'build-it'):.0f} ms"
        changes = subprocess.run(
            [sys.executable, "-m", "goppi", "changes"], cwd=project.root, env=project.environ, capture_output=True
        )
        assert changes.stdout.count(b"src/made.py") == calls, changes
    finally:
        end_resident(project)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[5_000, 50_000])
    parser.add_argument("--calls", type=int, default=40)
    options = parser.parse_args()
    for count in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            started = time.monotonic()
            rows = measure(Path(folder).resolve(), count, options.calls)
        print(f"{count:,} files ({time.monotonic() - started:.0f} s, load {os.getloadavg()[0]:.1f})")
        print("\n".join(f"  {name:<42}{value:>12}" for name, value in rows.items()), flush=True)


if __name__ == "__main__":
    main()

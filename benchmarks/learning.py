"""Times `import`, `replay`, `stats` and `audit` as whole commands, with their peak memory.

The transcript is one generated session, and the stored runs are copies of one imported session of seven tool calls.
`--tenfold` adds ten times the load, to show that memory stays flat; it takes several minutes.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

DEFINITIONS = Path(__file__).resolve().parents[2] / "shared/data/definitions/VoltAgent__awesome-claude-code-subagents"
COMMANDS = (
    "python -m pytest tests/test_{0}.py -q 2>&1 | tail -20",
    "git diff HEAD -- src/module_{0}.py",
    "cd src && grep -rn 'handler_{0}' . | head -30",
    "git add -A && git commit -m 'Fix case {0}'",
    "rm -rf build/{0} && npm run build -- --target {0}",
)


def tool_call(number: int, chance: random.Random) -> tuple[str, dict[str, str]]:
    path = f"/project/src/module_{number}.py"
    calls = [
        ("Bash", {"command": chance.choice(COMMANDS).format(number), "description": "Run it"}),
        ("Read", {"file_path": path}),
        ("Edit", {"file_path": path, "old_string": f"limit = {number}\n" * 5, "new_string": "limit = None\n" * 5}),
        ("Grep", {"pattern": f"handler_{number}"}),
    ]
    return chance.choices(calls, weights=(4, 3, 2, 1))[0]


def write_transcript(path: Path, calls: int) -> None:
    """Each call has a model call of its own and a result of about 1,000 characters; a prompt comes every 50."""
    chance, start = random.Random(1), datetime(2026, 1, 1, tzinfo=UTC)
    with path.open("w") as file:

        def row(kind: str, number: int, **message: object) -> None:
            stamp = (start + timedelta(seconds=2 * number + (kind == "user"))).isoformat()
            fields = {"type": kind, "sessionId": path.stem, "cwd": "/project", "timestamp": stamp, "message": message}
            file.write(json.dumps(fields) + "\n")

        for number in range(calls):
            if number % 50 == 0:
                row("user", number - 1, content=f"Fix problem {number}.")
            name, given = tool_call(number, chance)
            use = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": given}
            usage = {"input_tokens": 5, "cache_read_input_tokens": 20_000 + number % 999, "output_tokens": 120}
            row("assistant", number, id=f"msg_{number}", model="claude-opus-4-5", usage=usage, content=[use])
            text = "".join(f"    value_{chance.randrange(9999)} = load(name, {line})\n" for line in range(number % 60))
            result = {"type": "tool_result", "tool_use_id": use["id"], "content": text, "is_error": number % 17 == 0}
            row("user", number, content=[result])


def timed(project: Path, label: str | None, *arguments: object) -> dict:
    home = project.parent / "home"
    with tempfile.TemporaryFile() as out:
        began = time.perf_counter()
        command = [sys.executable, "-m", "goppi", *map(str, arguments), "--json"]
        child = subprocess.Popen(command, cwd=project, stdout=out, env={"HOME": str(home), "PATH": os.defpath})
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        assert status == 0, f"{arguments} failed"
        if label:
            megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
            print(f"{label:<38}{seconds:>8.2f}{usage.ru_utime + usage.ru_stime:>8.2f}{megabytes:>9.0f}", flush=True)
        out.seek(0)
        return json.load(out)


def new_project(scratch: str, name: str) -> Path:
    Path(scratch, name, "agent-harness").mkdir(parents=True)
    return Path(scratch, name)


def import_and_replay(project: Path, calls: int) -> None:
    write_transcript(transcript := project / "session.jsonl", calls)
    imported = timed(project, f"import, {calls:,} calls", "import", "claude-code", transcript)
    replayed = timed(project, f"replay, {calls:,} calls", "replay")
    assert imported["runs"][0]["tool_calls"] == sum(replayed["decisions"].values()) == calls
    assert replayed["runs"][0]["stopped_by"] is None, "a stopped run would be replayed faster"


def stats(project: Path, runs: int) -> None:
    write_transcript(transcript := project / "model-run.jsonl", 7)
    timed(project, None, "import", "claude-code", transcript)
    folder = project / "agent-harness" / "runs"
    trace = (folder / "model-run" / "trace.jsonl").read_bytes()
    for number in range(1, runs):
        (folder / f"run-{number}").mkdir()
        (folder / f"run-{number}" / "trace.jsonl").write_bytes(trace.replace(b"model-run", b"run-%d" % number))
    for label in ("first time", "again"):
        assert timed(project, f"stats, {runs:,} runs, {label}", "stats")["total"]["calls"] == 7 * runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenfold", action="store_true")
    scales = (1, 10) if parser.parse_args().tenfold else (1,)
    print(f"{'':<38}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}")
    for scale in scales:
        with tempfile.TemporaryDirectory() as scratch:
            if scale == 1 and DEFINITIONS.exists():
                audit = timed(new_project(scratch, "audit"), "audit, 158 agents", "audit", DEFINITIONS)
                assert audit["agents"]["total"] == 158
            import_and_replay(new_project(scratch, "transcript"), 20_000 * scale)
            stats(new_project(scratch, "runs"), 10_000 * scale)


if __name__ == "__main__":
    main()

"""The installed hook command as a whole process, beside a bare Python start and npm's cc-safety-net.

Default policy, trace written, a different shell command each time. The contenders take turns, so noise hits all alike.
The commands may write, so each takes a snapshot. With `--reads` they only read.
"""

import itertools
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

from goppi.api.resident import resident_pid

CALLS = 150
PEER_CALLS = 50
COLD_STARTS = 7
TOOLS = Path(os.environ.get("GOPPI_TOOLS") or Path(__file__).resolve().parents[1] / ".tools").resolve()
PEER = TOOLS / "npm/node_modules/.bin/cc-safety-net"
READS = ["git status --short && git diff --stat HEAD~{n}", "grep -rn 'order_{n}' . --include='*.py' | head"]
WRITES = [
    "python -m pytest tests -k case_{n} -q 2>&1 | tail -20",
    "mkdir -p build/{n} && echo done > build/{n}/log.txt",
    "npm run build -- --target=es{n}",
]
COMMANDS = READS if "--reads" in sys.argv else WRITES

_numbers = itertools.count()


class Project:
    def __init__(self, folder: Path) -> None:
        self.root = folder / "project"
        (self.root / "agent-harness").mkdir(parents=True)
        (self.root / "tests").mkdir()
        self.environ = {"HOME": str(folder), "XDG_RUNTIME_DIR": str(folder), "PATH": os.environ["PATH"]}
        self.environ["CLAUDE_PROJECT_DIR"] = str(self.root)
        self.run(["git", "init", "-q"])

    def run(self, command: str | list[str], given: bytes = b"") -> float:
        """Milliseconds. A string goes through the shell, as a host starts it."""
        is_shell, start = isinstance(command, str), time.perf_counter()
        done = subprocess.run(
            command, shell=is_shell, cwd=self.root, env=self.environ, input=given, capture_output=True
        )
        elapsed = (time.perf_counter() - start) * 1000
        assert done.returncode == 0 and b'"deny"' not in done.stdout, done
        return elapsed

    def install(self, host: str, settings: str, event: str = "PreToolUse") -> str:
        self.run([str(Path(sys.executable).with_name("goppi")), "install", host])
        return json.loads((self.root / settings).read_text())["hooks"][event][0]["hooks"][0]["command"]

    def call(self, session: str, transcript: Path | None = None) -> bytes:
        number = next(_numbers)
        command = COMMANDS[number % len(COMMANDS)].format(n=number)
        payload = {"session_id": session, "transcript_path": transcript and str(transcript), "cwd": str(self.root)}
        payload |= {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_use_id": f"call-{number}"}
        return json.dumps(payload | {"tool_input": {"command": command}}).encode()

    def gemini_call(self, chat: Path) -> bytes:
        """The call is in the chat file before the hook starts, in a message with tokens to count."""
        number = next(_numbers)
        given = {"command": COMMANDS[number % len(COMMANDS)].format(n=number)}
        message = {"id": f"message-{number}", "timestamp": "", "type": "gemini", "model": "gemini-2.5-flash"}
        message |= {"tokens": {"input": 100, "output": 10}, "toolCalls": [{"name": "run_shell_command", "args": given}]}
        with chat.open("a") as file:
            print(json.dumps(message), file=file)
        payload = {"session_id": "gemini", "transcript_path": str(chat), "cwd": str(self.root)}
        payload |= {"hook_event_name": "BeforeTool", "tool_name": "run_shell_command", "tool_input": given}
        return json.dumps(payload).encode()

    def install_copilot(self) -> list[str]:
        self.run([str(Path(sys.executable).with_name("goppi")), "install", "copilot-cli"])
        hooks = json.loads((self.root / ".github/hooks/goppi.json").read_text())["hooks"]
        return ["bash", "-c", hooks["preToolUse"][0]["bash"]]

    def copilot_call(self) -> bytes:
        """Its transcript has the usage of one more reply each time."""
        number, transcript = next(_numbers), Path(self.environ["HOME"], ".copilot/session-state/copilot/events.jsonl")
        usage = {"model": "claude-sonnet-4.5", "inputTokens": 100, "outputTokens": 10}
        transcript.parent.mkdir(parents=True, exist_ok=True)
        with transcript.open("a") as file:
            print(json.dumps({"type": "session.usage_record", "id": str(number), "data": {"usage": usage}}), file=file)
        given = {"command": COMMANDS[number % len(COMMANDS)].format(n=number)}
        payload = {"sessionId": "copilot", "timestamp": time.time_ns() // 1_000_000, "cwd": str(self.root)}
        return json.dumps(payload | {"toolName": "bash", "toolArgs": given}).encode()

    def end_resident(self) -> None:
        if pid := resident_pid(self.environ):
            os.kill(pid, signal.SIGTERM)
        while resident_pid(self.environ):
            time.sleep(0.01)


def add_turn(transcript: Path) -> None:
    """One model message and its tool's result, as Claude Code writes them: about 10 KB."""
    usage = {"input_tokens": 12, "cache_read_input_tokens": 40_000, "output_tokens": 200}
    content = [{"type": "text", "text": "word " * 200}]
    message = {"id": f"msg_{next(_numbers)}", "model": "claude-sonnet-4-5", "usage": usage, "content": content}
    result = {"content": [{"type": "tool_result", "content": "a line of output\n" * 500}]}
    with transcript.open("a") as file:
        print(json.dumps({"type": "assistant", "message": message}), file=file)
        print(json.dumps({"type": "user", "message": result}), file=file)


def measure(project: Project, transcript: Path) -> None:
    claude, codex = (
        project.install("claude-code", ".claude/settings.json"),
        project.install("codex", ".codex/hooks.json"),
    )
    gemini = ["bash", "-c", project.install("gemini-cli", ".gemini/settings.json", "BeforeTool")]
    copilot = project.install_copilot()
    cold = []
    for _ in range(COLD_STARTS):
        project.end_resident()
        cold.append(project.run(claude, project.call("cold")))
    while not transcript.exists() or transcript.stat().st_size < 50e6:
        add_turn(transcript)
    catching_up = project.run(claude, project.call("long", transcript))

    def with_transcript() -> float:
        add_turn(transcript)
        return project.run(claude, project.call("long", transcript))

    contenders = {
        "python -I -S -c pass": lambda: project.run([sys.executable, "-I", "-S", "-c", "pass"]),
        "goppi, Claude Code": lambda: project.run(claude, project.call("claude")),
        "goppi, Codex": lambda: project.run(codex, project.call("codex")),
        "goppi, Gemini CLI": lambda: project.run(gemini, project.gemini_call(transcript.with_name("chat.jsonl"))),
        "goppi, Copilot CLI": lambda: project.run(copilot, project.copilot_call()),
        "goppi, 50 MB transcript that grows each call": with_transcript,
    }
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for turn in range(CALLS):
        for name, contender in contenders.items():
            times[name].append(contender())
        if PEER.exists() and turn % (CALLS // PEER_CALLS) == 0:
            times.setdefault("cc-safety-net", []).append(project.run(f"{PEER} hook --coding-cli", project.call("peer")))
    for session in ("claude", "codex"):
        assert len((project.root / "agent-harness/runs" / session / "trace.jsonl").read_bytes().splitlines()) == CALLS
    for session in ("gemini", "copilot"):
        trace = project.root / "agent-harness/runs" / session / "trace.jsonl"
        assert trace.read_text().count('"pre_tool_use"') == CALLS

    floor, peer = statistics.median(times["python -I -S -c pass"]), statistics.median(times.get("cc-safety-net", [0]))
    print(f"{'':46}{'median ms':>10}{'p95 ms':>8}{'x Python':>10}{'x faster than peer':>20}")
    for name, each in times.items():
        median, p95 = statistics.median(each), statistics.quantiles(each, n=20)[-1]
        lead = f"{peer / median:.1f}" if peer else "no peer"
        print(f"{name:46}{median:10.1f}{p95:8.1f}{median / floor:10.2f}{lead:>20}")
    memory = psutil.Process(resident_pid(project.environ)).memory_info().rss
    print(f"\nCold start, with no resident: {statistics.median(cold):.0f} ms (median of {COLD_STARTS})")
    print(f"First sight of the 50 MB transcript, once: {catching_up:.0f} ms")
    print(f"The resident's memory after all this: {memory >> 20} MiB")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder).resolve())
        try:
            measure(project, Path(folder, "transcript.jsonl"))
        finally:
            project.end_resident()


if __name__ == "__main__":
    main()

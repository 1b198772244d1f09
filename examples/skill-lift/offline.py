"""Runs the example on the real Claude Code and Codex, with a scripted model in place of their providers."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

USAGE = {"input_tokens": 1000, "output_tokens": 50}
CODEX_SETTINGS = """\
model = "gpt-5.5"
model_provider = "scripted"
model_providers.scripted = {{name = "scripted", base_url = "{url}/v1", wire_api = "responses"}}
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{plugins = false, apps = false, daemon_auto_start = false}}
"""


def answer_to(request: str) -> str | None:
    """None to load the skill first."""
    if "Write the release notes for" not in request:
        return "It is the minor version."
    if "Upgrading needs no steps" in request:
        return f"## {'Fixed' if 'login page' in request else 'Added'}\n- One change.\n\nUpgrading needs no steps."
    return None if "- release-notes:" in request else "We changed something."


def claude_events(model: str, answer: str | None) -> list[dict]:
    if answer:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": answer}
    else:
        block = {"type": "tool_use", "id": "toolu_1", "name": "Skill", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": '{"skill": "release-notes"}'}
    message = {"id": f"msg_{os.urandom(4).hex()}", "type": "message", "role": "assistant", "model": model}
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": USAGE}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn" if answer else "tool_use"}, "usage": USAGE},
        {"type": "message_stop"},
    ]


def codex_events(answer: str | None) -> list[dict]:
    if answer:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": answer}]}
    else:
        arguments = json.dumps({"cmd": "cat .agents/skills/release-notes/SKILL.md"})
        item = {"type": "function_call", "call_id": "call_1", "name": "exec_command", "arguments": arguments}
    response = {"id": f"resp_{os.urandom(4).hex()}", "usage": {**USAGE, "total_tokens": sum(USAGE.values())}}
    return [{"type": "response.output_item.done", "item": item}, {"type": "response.completed", "response": response}]


class ScriptedModel(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["content-length"])).decode()
        answer = answer_to(request)
        is_codex = self.path.startswith("/v1/responses")
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in codex_events(answer) if is_codex else claude_events(json.loads(request)["model"], answer):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_: object) -> None:
        pass


def main() -> int:
    with ThreadingHTTPServer(("127.0.0.1", 0), ScriptedModel) as server, tempfile.TemporaryDirectory() as home:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        Path(home, ".codex").mkdir()
        Path(home, ".codex/config.toml").write_text(CODEX_SETTINGS.format(url=url))
        environ = {
            "HOME": home,
            "PATH": os.environ["PATH"],
            "XDG_RUNTIME_DIR": os.environ.get("XDG_RUNTIME_DIR", home),
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        command = ["goppi", "run", "--runtime", "claude-code", "--runtime", "codex", "--lift", *sys.argv[1:]]
        return subprocess.run(command, cwd=Path(__file__).parent, env=environ, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())

"""Times what the proxy adds to a model call of 20 kB, as the agent sees it.

An agent under `goppi run --proxy` sends each request twice, in turn: straight to a server on loopback that answers at
once, and through the proxy. Each reply holds a tool call and each request its result, so the default hooks decide four
times for each call, and the trace is written. The streamed reply has 100 pieces of text.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from trials import write_cases

CALLS = 300
PIECES = 100

AGENT = f"""
import http.client, json, os, statistics, sys, time, urllib.parse

def sender(base):
    url = urllib.parse.urlsplit(base)
    connection = http.client.HTTPConnection(url.netloc)
    def send(body):
        began = time.perf_counter()
        connection.request("POST", url.path + "/chat/completions", body, {{"content-type": "application/json"}})
        reply = connection.getresponse()
        assert b"look_up" in reply.read() and reply.status == 200
        return (time.perf_counter() - began) * 1000
    return send

direct, proxied = sender(sys.argv[1]), sender(os.environ["OPENAI_BASE_URL"])
history = [{{"role": "user", "content": "some words " * 90}}] * 20
with open(sys.argv[2], "w") as out:
    for first, stream in ((0, False), ({CALLS}, True)):
        times = []
        for number in range(first, first + {CALLS}):
            result = {{"role": "tool", "tool_call_id": f"call{{number - 1}}", "content": f"value {{number}}"}}
            body = {{"model": "gpt-5-mini", "messages": [*history, result], "stream": stream, "seed": number}}
            body = json.dumps(body).encode()
            assert len(body) > 20_000
            times.append((direct(body), proxied(body)))
        straight, through = map(statistics.median, zip(*times))
        name = "streamed" if stream else "whole"
        print(f"{{name:<10}}{{straight:>11.2f}}{{through:>12.2f}}{{through - straight:>10.2f}}", file=out)
print("ok")
"""


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        function = {"name": "look_up", "arguments": json.dumps({"key": request["seed"]})}
        calls = [{"index": 0, "id": f"call{request['seed']}", "type": "function", "function": function}]
        usage = {"model": "gpt-5-mini", "usage": {"prompt_tokens": 5000, "completion_tokens": PIECES}}
        if request["stream"]:
            choices = [{"delta": {"content": "word "}}] * PIECES
            choices.append({"delta": {"tool_calls": calls}, "finish_reason": "tool_calls"})
            chunks = [*({"choices": [choice]} for choice in choices), {"choices": [], **usage}]
            body = "".join(f"data: {each}\n\n" for each in (*map(json.dumps, chunks), "[DONE]"))
        else:
            message = {"role": "assistant", "content": "word " * PIECES, "tool_calls": calls}
            body = json.dumps({"choices": [{"message": message, "finish_reason": "tool_calls"}], **usage})
        self.wfile.write(f"HTTP/1.1 200 OK\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())


def main() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "project")
        write_cases(folder, 1)
        (folder / "agent.py").write_text(AGENT)
        (folder / "agent-harness/tools.yaml").write_text("tools: {look_up: {tier: read}}")
        runtime = f"command:{sys.executable} agent.py {url}/v1 {scratch}/times"
        done = subprocess.run(
            [sys.executable, "-m", "goppi", "run", "--runtime", runtime, "--proxy", "--repeat", "1", "--json"],
            cwd=folder,
            env={"HOME": scratch, "PATH": os.defpath, "OPENAI_BASE_URL": f"{url}/v1", "ANTHROPIC_BASE_URL": url},
            stdout=subprocess.PIPE,
        )
        [trial] = json.loads(done.stdout)["cases"][0]["trials"]
        assert (trial["status"], trial["model_calls"], trial["tool_calls"]) == ("passed", 2 * CALLS, 2 * CALLS), trial
        print(f"{'reply':<10}{'direct ms':>11}{'proxied ms':>12}{'added ms':>10}")
        print(Path(scratch, "times").read_text(), end="")


if __name__ == "__main__":
    main()

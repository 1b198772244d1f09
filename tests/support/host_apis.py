"""Scripted stand-ins for the remote APIs that Claude Code (Messages) and Codex (Responses) call.

A script is a list of model turns. A turn is a step, a list of steps (parallel calls), or a function from the
request's body to either. Once a script is used up, the model says "done".
"""

import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 50


class Say(NamedTuple):
    text: str


class Shell(NamedTuple):
    command: str
    workdir: str | None = None


class Write(NamedTuple):
    path: str
    content: str


class Spawn(NamedTuple):
    """Starts a subagent, which follows the `subagent` script. Claude Code runs it in the background."""

    agent_type: str


class Call(NamedTuple):
    """A tool by the host's own name."""

    name: str
    arguments: dict | str
    namespace: str | None = None


class End(NamedTuple):
    """As a turn's last step: how the reply ends, in the API's own word."""

    reason: str


class Fail(NamedTuple):
    status: int
    message: str = "scripted failure"


class HostApi:
    """Serves on 127.0.0.1 inside a `with` block. `requests` holds the body of every request for a turn."""

    def __init__(self):
        self.requests = []
        self.before_reply = lambda body: None
        self.usage = {}
        """What each reply of the Messages API reports besides its input and output tokens."""
        self._ids = itertools.count(1)
        self.script()

    def script(self, *turns, subagent=()):
        self._turns = {False: list(turns), True: list(subagent)}

    def heard(self, text):
        """Whether the model was ever sent `text`."""
        quoted = json.dumps(text, ensure_ascii=False)[1:-1]
        return any(quoted in json.dumps(request, ensure_ascii=False) for request in self.requests)

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.api = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def next_steps(self, body, in_subagent):
        self.requests.append(body)
        self.before_reply(body)
        turns = self._turns[in_subagent]
        turn = turns[0] if turns else Say("done")
        if not isinstance(turn, Fail):  # The hosts retry, and a failure is meant to last.
            del turns[:1]
        turn = turn(body) if callable(turn) else turn
        return turn if isinstance(turn, list) else [turn]


class MessagesApi(HostApi):
    def is_turn(self, path, body):
        return path.split("?")[0] == "/v1/messages"

    def in_subagent(self, headers):
        return "x-claude-code-agent-id" in headers

    def events(self, body, steps, in_subagent):
        steps, ending = _without_end(steps)
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1, **self.usage}
        message = {"id": f"msg_{next(self._ids)}", "type": "message", "role": "assistant", "model": body["model"]}
        yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None, "usage": usage}}
        for index, step in enumerate(steps):
            if isinstance(step, Say):
                block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step.text}
            else:
                call = self._call(step)
                block = {"type": "tool_use", "id": f"toolu_{next(self._ids)}", "name": call.name, "input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        reason = ending or ("end_turn" if isinstance(steps[-1], Say) else "tool_use")
        usage = {"output_tokens": OUTPUT_TOKENS, **self.usage}
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
        yield {"type": "message_stop"}

    def _call(self, step):
        match step:
            case Shell(command):
                # As a model does, it words the description anew each time.
                return Call("Bash", {"command": command, "description": f"Step {next(self._ids)}"})
            case Write(path, content):
                return Call("Write", {"file_path": path, "content": content})
            case Spawn(agent_type):
                task = {"description": "Delegate", "prompt": "Do your part."}
                return Call("Agent", {**task, "subagent_type": agent_type})
        return step


class ResponsesApi(HostApi):
    """In `code_mode`, shell calls and patches go through the `exec` tool's JavaScript."""

    def __init__(self, code_mode=False):
        super().__init__()
        self.code_mode = code_mode

    def is_turn(self, path, body):
        return path.split("?")[0] == "/v1/responses"

    def in_subagent(self, headers):
        return "x-openai-subagent" in headers

    def events(self, body, steps, in_subagent):
        steps, ending = _without_end(steps)
        response = {"id": f"resp_{next(self._ids)}"}
        yield {"type": "response.created", "response": response}
        for step in steps:
            if isinstance(step, Spawn):
                self._turns[in_subagent].insert(0, self._wait)
            item = self._item(step)
            if ending == "refusal":
                item["content"] = [{"type": "refusal", "refusal": step.text}]
            yield {"type": "response.output_item.done", "item": item}
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
        if ending in ("max_output_tokens", "content_filter"):
            response |= {"status": "incomplete", "incomplete_details": {"reason": ending}}
        yield {"type": f"response.{response.get('status', 'completed')}", "response": {**response, "usage": usage}}

    def _item(self, step):
        if isinstance(step, Say):
            return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step.text}]}
        call = self._call(step)
        if self.code_mode and call.name in ("exec_command", "apply_patch"):
            call = Call("exec", f"text(await tools.{call.name}({json.dumps(call.arguments)}))")
        item = {"call_id": f"call_{next(self._ids)}", "name": call.name}
        if call.namespace:
            item["namespace"] = call.namespace
        if isinstance(call.arguments, str):
            return {**item, "type": "custom_tool_call", "input": call.arguments}
        return {**item, "type": "function_call", "arguments": json.dumps(call.arguments)}

    def _call(self, step):
        match step:
            case Shell(command, workdir):
                return Call("exec_command", {"cmd": command, **({"workdir": workdir} if workdir else {})})
            case Write(path, content):
                added = "".join(f"+{line}\n" for line in content.splitlines())
                return Call("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch\n")
            case Spawn(agent_type) if self.code_mode:
                task = {"task_name": "part", "message": "Do your part.", "fork_turns": "none"}
                return Call("spawn_agent", {**task, "agent_type": agent_type}, "collaboration")
            case Spawn(agent_type):
                return Call("spawn_agent", {"message": "Do your part.", "agent_type": agent_type}, "multi_agent_v1")
        return step

    def _wait(self, body):
        if self.code_mode:
            return Call("wait_agent", {"timeout_ms": 60_000}, "collaboration")
        spawned = [item["output"] for item in body["input"] if item.get("type") == "function_call_output"][-1]
        targets = [json.loads(spawned)["agent_id"]]
        return Call("wait_agent", {"targets": targets, "timeout_ms": 60_000}, "multi_agent_v1")


def _without_end(steps):
    return (steps[:-1], steps[-1].reason) if isinstance(steps[-1], End) else (steps, None)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        api = self.server.api
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not api.is_turn(self.path, body):
            return self.send_error(404)
        in_subagent = api.in_subagent(self.headers)
        steps = api.next_steps(body, in_subagent)
        if isinstance(steps[0], Fail):
            error = {"type": "error", "error": {"type": "invalid_request_error", "message": steps[0].message}}
            return self._send(steps[0].status, "application/json", json.dumps(error))
        events = api.events(body, steps, in_subagent)
        stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return self._send(200, "text/event-stream", stream)

    def _send(self, status, content_type, text):
        content = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass

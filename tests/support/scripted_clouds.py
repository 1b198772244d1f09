"""One scripted model behind each provider's documented format, on 127.0.0.1.

It thinks, calls `read_file`, and repeats the result. Like the real services, it rejects a request that lacks its
credentials, or that does not bring back the signature of its earlier thinking.
"""

import base64
import json
import re
import struct
import zlib
from urllib.parse import unquote

from support.scripted_api import Failure, Received, Reply, ScriptedApi, _Handler
from support.wire_formats import anthropic_events, anthropic_message, chat_chunks, chat_completion

KEY = "dummy-key-for-tests"
SIGNATURE = base64.b64encode(b"signed thinking").decode()
SENT, CACHED, WRITTEN, THOUGHT = 1000, 600, 100, 40
"""Tokens. `SENT` includes `CACHED`, and `WRITTEN` includes `THOUGHT`."""
_GOOGLE_STATUS = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND"}
_GOOGLE_STATUS[429] = "RESOURCE_EXHAUSTED"
VERDICT = {"passed": True}


class ScriptedCloud(ScriptedApi):
    def __init__(self, call=("read_file", {"path": "notes.md"})):
        super().__init__()
        self.RequestHandlerClass, self.url, self.call = _CloudHandler, self.anthropic_url, call
        self.cuts_streams = False
        self.failures = []
        self.gemini_ending = "STOP"
        self.data = VERDICT


class _CloudHandler(_Handler):
    def do_POST(self):
        self.text = self.rfile.read(int(self.headers["content-length"])).decode()
        self.body, self.cloud = json.loads(self.text), self.server
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.cloud.received.append(Received(unquote(self.path), headers, self.body))
        if self.cloud.failures:
            return self._reject(self.cloud.failures.pop(0))
        for pattern, header, answer in (
            (r"/v1beta/models/", "x-goog-api-key", self._gemini),
            (r"/v1(beta1)?/projects/team/locations/[\w-]+/publishers/google/", "authorization", self._gemini),
            (r"/v1/projects/team/locations/[\w-]+/publishers/anthropic/", "authorization", self._claude),
            (r"/v1/messages", "x-api-key" if "x-api-key" in headers else "authorization", self._claude),
            (r"/model/.+/converse", "authorization", self._converse),
            (r"/openai/(v1|deployments/[^/]+)/chat/completions", "api-key", self._chat),
            (r"/api/v1/chat/completions", "authorization", self._openrouter),
        ):
            if re.match(pattern, self.path):
                return answer() if KEY in headers.get(header, "") else self._reject(Failure(401, "no credentials"))
        return self._reject(Failure(404, f"no such path: {self.path}"))

    def _reject(self, failure):
        error = {"code": failure.status, "message": failure.message, "status": _GOOGLE_STATUS[failure.status]}
        headers = {"x-amzn-errortype": failure.code or "ValidationException", **failure.headers}
        self._send(failure.status, json.dumps({"error": error, "message": failure.message}), headers=headers)

    def _next(self, turns, result_mark):
        """The reply, or None after a rejection."""
        usage, last = (SENT, WRITTEN, CACHED), json.dumps(turns[-1])
        if result_mark in last:
            if SIGNATURE not in self.text and "/openai/" not in self.path:
                return self._reject(Failure(400, "the signature of the earlier thinking is missing"))
            return Reply(last, usage=usage)
        if any(mark in self.text for mark in ("responseJsonSchema", '"response_format"')):
            return Reply(json.dumps(self.cloud.data), usage=usage)
        if "structured_answer" in self.text:
            return Reply(calls=[("structured_answer", self.cloud.data)], usage=usage)
        if self.cloud.call and f'"{self.cloud.call[0]}"' in self.text:
            return Reply(calls=[self.cloud.call], usage=usage, thinking="Look first.")
        return Reply("Hello there.", usage=usage)

    def _answer(self, document, pieces):
        if pieces is None:
            return self._send(200, json.dumps(document))
        self._send(200, "", "text/event-stream")
        for piece in self._kept(list(pieces)):
            name = f"event: {piece['type']}\n" if "type" in piece else ""
            self.wfile.write(f"{name}data: {json.dumps(piece)}\n\n".encode())
        if "choices" in document and not self.cloud.cuts_streams:
            self.wfile.write(b"data: [DONE]\n\n")
        return None

    def _kept(self, pieces):
        return pieces[: (len(pieces) + 1) // 2] if self.cloud.cuts_streams else pieces

    def _gemini(self):
        if not (reply := self._next(self.body["contents"], "functionResponse")):
            return
        calls = [{"functionCall": {"name": n, "args": a}, "thoughtSignature": SIGNATURE} for n, a in reply.calls]
        content = {"role": "model", "parts": calls or [{"text": reply.text}]}
        model = re.search(r"models/([^:]+)", self.path)[1]
        usage = {"promptTokenCount": SENT, "cachedContentTokenCount": CACHED, "totalTokenCount": SENT + WRITTEN}
        usage |= {"candidatesTokenCount": WRITTEN - THOUGHT, "thoughtsTokenCount": THOUGHT}
        candidate = {"content": content, "finishReason": self.cloud.gemini_ending}
        document = {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model}
        first = {"candidates": [{"content": {"role": "model", "parts": [{"text": "So. "}]}}], "modelVersion": model}
        self._answer(document, [first, document] if "stream" in self.path else None)

    def _claude(self):
        if self.body["max_tokens"] <= self.body.get("thinking", {}).get("budget_tokens", 0):
            return self._reject(Failure(400, "max_tokens must be greater than thinking.budget_tokens"))
        if self.body.get("thinking", {}).get("type") == "enabled":
            if self.body.get("tool_choice", {}).get("type") in ("any", "tool"):
                return self._reject(Failure(400, "Thinking may not be enabled when tool_choice forces tool use."))
        if reply := self._next(self.body["messages"], "tool_result"):
            document = anthropic_message(reply, "claude-sonnet-4-5-20250929")
            document["content"][0] |= {"signature": SIGNATURE} if reply.thinking else {}
            self._answer(document, anthropic_events(document, lambda: None) if self.body.get("stream") else None)
        return None

    def _chat(self, model="gpt-5-mini-2025-08-07", change=lambda document, reply: None):
        if reply := self._next(self.body["messages"], "tool_call_id"):
            document = chat_completion(reply, model)
            document["usage"]["completion_tokens_details"] = {"reasoning_tokens": THOUGHT}
            change(document, reply)
            self._answer(document, chat_chunks(document, lambda: None) if self.body.get("stream") else None)

    def _openrouter(self):
        def change(document, reply):
            document["provider"], document["usage"]["cost"] = "Anthropic", 0.0042
            document["choices"][0]["native_finish_reason"] = "tool_use" if reply.calls else "end_turn"
            if reply.thinking:
                detail = {"type": "reasoning.text", "text": reply.thinking, "signature": SIGNATURE}
                document["choices"][0]["message"]["reasoning_details"] = [detail | {"format": "anthropic-claude-v1"}]

        self._chat(self.body["model"], change)

    def _converse(self):
        if not (reply := self._next(self.body["messages"], "toolResult")):
            return None
        thought = {"reasoningContent": {"reasoningText": {"text": reply.thinking, "signature": SIGNATURE}}}
        calls = [{"toolUse": {"toolUseId": "tooluse_1", "name": name, "input": given}} for name, given in reply.calls]
        message = {"role": "assistant", "content": [thought] * bool(reply.thinking) + (calls or [{"text": reply.text}])}
        usage = {"inputTokens": SENT - CACHED, "cacheReadInputTokens": CACHED, "outputTokens": WRITTEN}
        totals = {"usage": usage | {"totalTokens": SENT + WRITTEN}, "metrics": {"latencyMs": 1}}
        ending = {"stopReason": "tool_use" if calls else "end_turn"}
        if not self.path.endswith("-stream"):
            return self._answer({"output": {"message": message}, **ending, **totals}, None)
        events = [
            ("messageStart", {"role": "assistant"}),
            ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": reply.text}}),
            ("contentBlockStop", {"contentBlockIndex": 0}),
            ("messageStop", ending),
            ("metadata", totals),
        ]
        self._send(200, "", "application/vnd.amazon.eventstream")
        return self.wfile.write(b"".join(_aws_event(*event) for event in self._kept(events)))


def _aws_event(kind, payload):
    fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(text)) + text.encode()
        for name, text in fields.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))

"""Finds out whether Ollama cut a prompt. Its OpenAI API drops what does not fit the context, and says nothing."""

import re
from typing import Any

import httpx2
import msgspec

from goppi.core.messages import Message, ModelRequest
from goppi.models.endpoints import Endpoint

ADVICE = "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, or raise `num_ctx` in the model's Modelfile."

_FINGERPRINT = re.compile(rb'"system_fingerprint":\s*"fp_ollama"')
_TEMPLATE_TOKENS = 64
_WORD = re.compile(r"\w{1,16}")


class Ollama:
    """Any OpenAI-compatible server may turn out to be one."""

    def __init__(self, endpoint: Endpoint, http: httpx2.AsyncClient, *, is_named: bool) -> None:
        self._model, self._origin = endpoint.model, endpoint.base_url.removesuffix("/v1")
        self._http, self._is_ollama = http, is_named
        self._headers = {"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
        http.event_hooks["response"].append(self._recognise)

    async def _recognise(self, response: httpx2.Response) -> None:
        if not self._is_ollama and "json" in response.headers.get("content-type", ""):
            self._is_ollama = bool(_FINGERPRINT.search(await response.aread()))

    async def has_cut(self, request: ModelRequest, tokens_read: int) -> bool:
        if not self._is_ollama:
            return False
        try:
            if context := await self._context_length():
                # It drops whole messages first, so after a cut the count can be far below the context.
                longest = max(len(msgspec.json.encode(message)) for message in request.messages)
                is_near = tokens_read + longest + _TEMPLATE_TOKENS >= context
                return tokens_read >= context or (is_near and await self._is_refused_uncut(request))
        except (httpx2.HTTPError, ValueError, LookupError, TypeError):  # A proxy may pass on only /v1.
            pass
        return 0 < tokens_read < 0.8 * sum(len(_WORD.findall(message.content)) for message in request.messages)

    async def _context_length(self) -> int | None:
        loaded = (await self._http.get(f"{self._origin}/api/ps", headers=self._headers)).raise_for_status().json()
        names = (self._model.lower(), f"{self._model.lower()}:latest")
        return next((int(each["context_length"]) for each in loaded["models"] if each["name"].lower() in names), None)

    async def _is_refused_uncut(self, request: ModelRequest) -> bool:
        """Ollama's own API can be told not to cut. A prompt that it has just read comes from its cache."""
        body = {
            "model": self._model,
            "messages": [_native(message) for message in request.messages],
            "tools": [{"type": "function", "function": msgspec.to_builtins(tool)} for tool in request.tools],
            "truncate": False,
            "stream": False,
            "options": {"num_predict": 1},
        }
        response = await self._http.post(f"{self._origin}/api/chat", json=body, headers=self._headers)
        if response.status_code == 400 and "context" in response.text:
            return True
        response.raise_for_status()
        return False


def _native(message: Message) -> dict[str, Any]:
    calls = [
        {"function": {"name": call.name, "arguments": call.arguments if isinstance(call.arguments, dict) else {}}}
        for call in message.tool_calls
    ]
    return {"role": message.role, "content": message.content, "tool_calls": calls}

"""Records and replays the model calls that a scorer or a hook makes with a client of its own.

It shares its process with other trials, and may have built its client long before, for any address. So variables
cannot lead it to a proxy. The HTTP libraries are wrapped instead, and are as before for all other code.
"""

import contextlib
import functools
import http.client
import importlib
import os
import re
import threading
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from goppi.core.recordings import NO_KEY, NOT_ASKED_OF_THE_MODEL, is_outage
from goppi.recordings.tape import NotRecorded, Tape
from goppi.system.code import RECORDED_CODE

_NAMES_A_MODEL = r"/(?:models/[^/]+:\w+|model/.+/(?:converse|invoke)[\w-]*|deployments/[^/]+/[\w/]+)"
_SURELY_A_MODEL = re.compile(rf"(?:{_NAMES_A_MODEL}|/chat/completions)$")
_LIKELY_A_MODEL = re.compile(r"/v1/(?:messages|responses|completions|embeddings)$")
_WITH_A_MODEL_KEY = re.compile(r"/(?:messages|responses|completions|embed\w*|moderations|rerank|chat|generate)$")
"""The user's own service may have such a path too, so the request has to name a model."""
_EVENT = re.compile(r"^(?:data: ?)?(\{.*)$", re.MULTILINE)
_PIECES = ("content", "text", "delta", "partial_json", "arguments", "thinking", "response")

_wrapping = threading.Lock()


class _Asker(Struct):
    tape: Tape
    name: str


class _ModelCall(Struct):
    tape: Tape
    by: str
    request: dict[str, Any]

    def replayed(self, library: Any, request: Any) -> Any:
        try:
            kept = self.tape.serve(self.by, self.request)
        except NotRecorded as error:  # An SDK would try again after an exception.
            kept = _refusal(str(error))
        body = msgspec.json.encode(kept["body"]) if "body" in kept else kept["text"].encode()
        headers = {"content-type": kept.get("content_type", "application/json")}
        return library.Response(kept["status"], headers=headers, content=body, request=request)

    def keep(self, response: Any) -> None:
        kept: dict[str, Any] = {"status": response.status_code}
        if (document := _object_in(response.content)) is not None:
            kept["body"] = document
        elif self.tape.has_secret("".join(_pieces_in(list(map(_object_in, _EVENT.findall(response.text)))))):
            kept = _refusal("This stream held a secret, so it was not recorded. Ask for the reply without `stream`.")
        else:
            kept |= {"content_type": response.headers.get("content-type", "text/plain"), "text": response.text}
        self.tape.keep(self.by, self.request, kept | ({"outage": True} if is_outage(response.status_code) else {}))


@contextlib.contextmanager
def through(tape: Tape, name: str) -> Iterator[None]:
    """For the code that runs meanwhile in this context. `name` says whose it is."""
    with _wrapping:
        _wrap_libraries()
    before = RECORDED_CODE.set(_Asker(tape, name))
    try:
        yield
    finally:
        RECORDED_CODE.reset(before)


@functools.cache
def _wrap_libraries() -> None:
    for name in ("httpx", "httpx2"):
        with contextlib.suppress(ImportError):
            _wrap_httpx(importlib.import_module(name))
    with contextlib.suppress(ImportError):
        _refuse_in_replays(importlib.import_module("aiohttp").ClientSession, "_request")
    _refuse_in_replays(http.client.HTTPConnection, "putrequest")  # Under urllib, requests and boto3.
    _give_keys_in_replays(type(os.environ))


def _wrap_httpx(library: Any) -> None:
    send, send_async = library.Client.send, library.AsyncClient.send

    @functools.wraps(send)
    def taped(client: Any, request: Any, **options: Any) -> Any:
        if not (call := _model_call(library, request)):
            return send(client, request, **options)
        if call.tape.replays:
            return call.replayed(library, request)
        call.keep(response := send(client, request, **options | {"stream": False}))
        return response

    @functools.wraps(send_async)
    async def taped_async(client: Any, request: Any, **options: Any) -> Any:
        if not (call := _model_call(library, request)):
            return await send_async(client, request, **options)
        if call.tape.replays:
            return call.replayed(library, request)
        call.keep(response := await send_async(client, request, **options | {"stream": False}))
        return response

    library.Client.send, library.AsyncClient.send = taped, taped_async


def _model_call(library: Any, request: Any) -> _ModelCall | None:
    if not (asker := RECORDED_CODE.get()) or request.method != "POST":
        return None
    path, document = request.url.path, None
    with contextlib.suppress(library.RequestNotRead):
        document = _object_in(request.content)
    route = _SURELY_A_MODEL.search(path) or (document and "model" in document and _WITH_A_MODEL_KEY.search(path))
    if not route or document is None:
        return None
    asked = {key: value for key, value in document.items() if key == "stream" or key not in NOT_ASKED_OF_THE_MODEL}
    return _ModelCall(asker.tape, f"{asker.name} ({route[0]})", asked)


def _refuse_in_replays(owner: type, name: str) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def request(self: Any, method: str, url: Any, *values: Any, **options: Any) -> Any:
        if (asker := RECORDED_CODE.get()) and asker.tape.replays and method.upper() == "POST":
            path = str(url).partition("?")[0]
            if route := _SURELY_A_MODEL.search(path) or _LIKELY_A_MODEL.search(path):
                raise asker.tape.miss(
                    f"Not recorded: {asker.name} calls a model ({route[0]}) through a library that goppi cannot "
                    "replay. Nothing was sent. Use a judge, OpenAI's or Anthropic's SDK or httpx, and record again."
                )
        return original(self, method, url, *values, **options)

    setattr(owner, name, request)


def _give_keys_in_replays(environment: Any) -> None:
    """No SDK starts without one. To set the variables would set them for the whole process."""
    look_up: Callable[[Any, Any], Any] = environment.__getitem__

    def with_keys(self: Any, name: Any) -> Any:
        try:
            return look_up(self, name)
        except KeyError:
            if (asker := RECORDED_CODE.get()) and asker.tape.replays and name in asker.tape.key_variables:
                return NO_KEY
            raise

    environment.__getitem__ = with_keys


def _refusal(reason: str) -> dict[str, Any]:
    return {"status": 400, "body": {"error": {"message": f"goppi: {reason}"}}}


def _object_in(text: str | bytes) -> dict[str, Any] | None:
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except msgspec.DecodeError:
        return None


def _pieces_in(value: Any, key: str = "") -> Iterator[str]:
    """Of a stream's text. A secret that lies across two would escape masking."""
    if isinstance(value, str):
        yield value * (key in _PIECES)
    elif isinstance(value, dict | list):
        for name, each in value.items() if isinstance(value, dict) else ((key, each) for each in value):
            yield from _pieces_in(each, name)

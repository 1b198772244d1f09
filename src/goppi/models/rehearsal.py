"""Finds the settings that would never reach the provider.

Pydantic AI leaves out what it believes a model cannot take, mostly in silence, and the rules differ for each model.
So a request is built with and without each setting, and caught before it is sent.
"""

import sys
import warnings
from typing import Any

import httpx2
from msgspec.structs import replace
from pydantic_ai import direct
from pydantic_ai.models import Model

from goppi.core.errors import UsageError, suggest
from goppi.core.messages import Message, ModelRequest, ToolOffer
from goppi.core.model_settings import is_providers_own
from goppi.core.settings import ModelSpec
from goppi.models.endpoints import Endpoint
from goppi.models.providers import open_provider_model
from goppi.models.settings import DEFAULTS, Translated, merged
from goppi.models.translation import to_parameters, to_wire
from goppi.system.background import wait_for

_ALWAYS_SENT = (DEFAULTS, "max_tokens", "headers", "extra_body")
_REQUEST = ModelRequest(
    messages=[Message("system", "Answer."), Message("user", "Hello.")],
    tools=[ToolOffer("look", "Looks.", {"type": "object", "properties": {}})],
)


class _Caught(Exception):
    pass


def refuse_dropped_settings(spec: ModelSpec, endpoint: Endpoint, translated: Translated) -> None:
    """Raises `UsageError`. Opens no connection, and looks for no credentials."""
    if not (doubtful := [key for key in translated if key not in _ALWAYS_SENT]):
        return
    rehearsal = _Rehearsal(spec, endpoint)
    known = _own_settings(rehearsal.model)
    for key in filter(is_providers_own, doubtful):
        if key not in known:
            raise UsageError(f"The model '{spec.name}' has no setting '{key}'. {suggest(key, known)}")
    whole = rehearsal.sent_with(merged(translated))
    for key in doubtful:
        value = spec.settings.get(key)
        if _holds_unsent(key, value, endpoint, rehearsal.model):
            continue
        if rehearsal.sent_with(merged(translated, without=key)) == whole:
            beside = ", or not beside its other settings" * (len(doubtful) > 1)
            raise UsageError(
                f"The model '{spec.name}' does not take `{key}`{beside}, so it would not be sent. "
                "Remove it. To send a field all the same, put it under `extra_body` in `settings`."
            )


def _holds_unsent(key: str, value: Any, endpoint: Endpoint, model: Model) -> bool:
    """It asks for what the provider does anyway."""
    if key in ("thinking", "reasoning_effort"):
        is_known = endpoint.is_claude or endpoint.is_hosted
        return value in (False, "none") and is_known and not model.profile.get("thinking_always_enabled")
    return (
        (key == "cache" and isinstance(value, bool))
        or (key == "parallel_tool_calls" and value is True)
        or (is_providers_own(key) and value is False)
    )


def _own_settings(model: Model) -> list[str]:
    name = f"{type(model).__name__.replace('Converse', '')}Settings"
    typed = getattr(sys.modules[type(model).__module__], name)
    return list(filter(is_providers_own, typed.__annotations__))


class _Rehearsal:
    def __init__(self, spec: ModelSpec, endpoint: Endpoint) -> None:
        self._name, self._endpoint = spec.name, endpoint
        self._sent: list[object] = []
        http = httpx2.AsyncClient(transport=httpx2.MockTransport(self._catch), timeout=600, trust_env=False)
        self.model = open_provider_model(spec, replace(endpoint, key="rehearsal"), http)
        if endpoint.api == "converse":
            self.model.client.meta.events.register("before-send", self._catch)  # type: ignore[attr-defined]

    def _catch(self, request: Any, **_: Any) -> httpx2.Response:
        headers = {name: value for name, value in request.headers.items() if not name.lower().startswith("amz-sdk")}
        self._sent.append((request.url, headers, request.body if hasattr(request, "body") else request.content))
        raise _Caught

    def sent_with(self, settings: Any) -> object:
        self._sent.clear()
        asking = direct.model_request(
            self.model,
            to_wire(_REQUEST.messages, self._endpoint.api),
            model_settings=settings,
            model_request_parameters=to_parameters(_REQUEST, by_tool=False),
        )
        try:
            with warnings.catch_warnings(action="ignore"):
                wait_for(asking)
        except Exception as error:
            if not self._sent:
                raise UsageError(f"The settings of '{self._name}' cannot be used: {error}") from error
        return self._sent[0]

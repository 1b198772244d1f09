"""Spares the clients work that they repeat on every request. What is sent stays the same."""

import dataclasses
import functools
from typing import Any

import httpx2
import msgspec
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

_REMEMBERED = 64
_PLAIN_FIELDS = ("messages", "input", "tools")


def remember_schemas(model: Model) -> Model:
    """Pydantic AI copies and rewrites every tool's schema for each request."""
    customize = model.customize_request_parameters
    known: dict[bytes, list[ToolDefinition]] = {}

    def remembering(parameters: ModelRequestParameters) -> ModelRequestParameters:
        if parameters.output_mode != "text":
            return customize(parameters)
        tools = parameters.function_tools
        key = msgspec.json.encode([(tool.name, tool.description, tool.parameters_json_schema) for tool in tools])
        if key not in known:
            if len(known) == _REMEMBERED:
                known.clear()
            known[key] = customize(parameters).function_tools
        return dataclasses.replace(parameters, function_tools=list(known[key]))

    model.customize_request_parameters = remembering  # type: ignore[method-assign, assignment]
    return model


def send_as_given(resource: Any) -> None:
    """The SDKs walk each message and tool against its type, to no effect on plain data. `extra_body` is not walked."""
    create = resource.create

    @functools.wraps(create)
    def sending(**given: Any) -> Any:
        plain = {name: given[name] for name in _PLAIN_FIELDS if isinstance(given.get(name), list)}
        return create(**given | dict.fromkeys(plain, ()) | {"extra_body": plain | (given.get("extra_body") or {})})

    resource.create = sending


class ManyConnections(httpx2.AsyncClient):
    """A client looks over all of its connections twice for each request. So each request in flight borrows its own."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._settings = {**settings, "cookies": self.cookies.jar}
        self._idle: list[httpx2.AsyncClient] = []

    async def send(self, request: httpx2.Request, *, stream: bool = False, **options: Any) -> httpx2.Response:
        if stream:
            return await super().send(request, stream=True, **options)
        client = self._idle.pop() if self._idle else httpx2.AsyncClient(**self._settings)
        client.event_hooks = self.event_hooks
        try:
            return await client.send(request, **options)
        finally:
            self._idle.append(client)

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()
        await super().aclose()

"""The server's tools: what the client is shown of them, and results that fit their output schemas."""

import contextlib
import copy
import functools
import operator
import os
import threading
from typing import Any

import msgspec
from msgspec import structs

from goppi.calls import offers
from goppi.calls.run import Run
from goppi.calls.tools import Tool
from goppi.core.decisions import HOLDING
from goppi.core.hooks import Hook
from goppi.core.patterns import name_matcher
from goppi.mcp import wire
from goppi.mcp.server import Server, ServerReply
from goppi.mcp.wire import Message

_MOST_PAGES = 1000


class ServerTool(Tool):
    def __init__(self, listed: dict[str, Any]) -> None:
        super().__init__(
            _no_function,
            listed["name"],
            schema=_object(listed.get("inputSchema")),
            annotations=_object(listed.get("annotations")),
        )
        self.output_schema = _object(listed.get("outputSchema"))
        hints = self.annotations or {}
        self.may_repeat = hints.get("readOnlyHint") is True or hints.get("idempotentHint") is True

    def typed(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Models write `"5"` for 5 and a list as JSON text, which most servers take. Hooks must see what is meant."""
        paths = self._validator.mistyped_texts(arguments) if self._validator else []
        typed = copy.deepcopy(arguments) if paths else arguments
        for *parents, last in paths:
            holder: Any = functools.reduce(operator.getitem, parents, typed)
            with contextlib.suppress(msgspec.DecodeError, TypeError, UnicodeError, RecursionError):
                holder[last] = msgspec.json.decode(holder[last])
        return typed

    def structured(self, text: str) -> dict[str, Any] | None:
        """Our own text in the shape of the output schema. None if that would mean making up values."""
        fields = _object(self.output_schema.get("properties"))
        texts = [name for name, field in fields.items() if _object(field).get("type") == "string"]
        required = self.output_schema.get("required")
        carrier = required[0] if isinstance(required, list) and required else next(iter(texts), "message")
        return {str(carrier): text} if self.fits({str(carrier): text}) else None

    def fits(self, value: Any) -> bool:
        try:
            Tool(_no_function, self.name, schema=self.output_schema).checked(value)
        except ValueError:
            return False
        return isinstance(value, dict)


class Catalogue:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._tools: dict[str, ServerTool] = {}
        self._fetching = threading.Lock()

    def forget(self) -> None:
        self._tools = {}

    def known(self, name: str) -> ServerTool | None:
        return self._tools.get(name)

    def shown(self, run: Run, reply: ServerReply) -> Message | bytes:
        """The server's reply to `tools/list` as the client gets it."""
        page = _object(reply.message.get("result"))
        tools = self._learn(page)
        run.declare_tools(tools)
        offered = set(offers.choose(run, tools.values()).tools)
        listed = [each for each in _listed(page) if each["name"] in offered]
        for position, each in enumerate(listed):
            if hides_output_schema(run, tools[each["name"]]):
                listed[position] = {key: value for key, value in each.items() if key != "outputSchema"}
        if listed == _listed(page):
            return reply.line
        return {**reply.message, "result": {**page, "tools": listed}}

    def find(self, name: str, request: Message) -> ServerTool | ServerReply:
        """A client may call a tool without listing first. Its tier needs its annotations, so we list for ourselves."""
        if tool := self.known(name):
            return tool
        meta = _object(wire.params_of(request).get("_meta"))
        envelope = {key: value for key, value in meta.items() if key.startswith("io.modelcontextprotocol/")}
        params: dict[str, Any] = {"_meta": envelope} if envelope else {}
        with self._fetching:
            for _ in range(_MOST_PAGES):
                if tool := self._tools.get(name):
                    return tool
                listing = {"jsonrpc": "2.0", "id": own_request_id(), "method": "tools/list", "params": params}
                reply = self._server.ask(listing, wire.encode(listing))
                if _object(reply.message.get("error")).get("code") == wire.METHOD_NOT_FOUND:
                    break
                if "result" not in reply.message:
                    return reply
                page = _object(reply.message["result"])
                if tool := self._learn(page).get(name):
                    return tool
                if not page.get("nextCursor"):
                    break
                params = {**params, "cursor": page["nextCursor"]}
        return ServerTool({"name": name})

    def _learn(self, page: dict[str, Any]) -> dict[str, ServerTool]:
        tools = {each["name"]: ServerTool(each) for each in _listed(page)}
        self._tools.update(tools)
        return tools


def own_request_id() -> str:
    return f"goppi-{os.urandom(8).hex()}"


def hides_output_schema(run: Run, tool: ServerTool) -> bool:
    """A client checks each result that is not an error against the schema, so a pending one has to fit it."""
    return bool(tool.output_schema) and _may_be_held(run, tool) and tool.structured("Pending.") is None


def _listed(page: dict[str, Any]) -> list[dict[str, Any]]:
    tools = page.get("tools")
    return [each for each in tools if isinstance(_object(each).get("name"), str)] if isinstance(tools, list) else []


def _may_be_held(run: Run, tool: ServerTool) -> bool:
    def may_hold(hook: Hook) -> bool:
        decisions = structs.astuple(hook.decision) if hook.decision else ()
        names = hook.when.tool_name if hook.when else None
        is_about_it = names is None or bool(name_matcher(names)(tool.name))
        return is_about_it and (hook.kind == "custom" or not HOLDING.isdisjoint(decisions))

    hooks = [binding.hook for binding in run.engine.bindings if "pre_tool_use" in binding.events]
    return offers.tier_of(run, tool) == "irreversible" or any(map(may_hold, hooks))


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _no_function(**_: Any) -> None:
    """A tool of an MCP server."""

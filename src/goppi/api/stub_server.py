"""An MCP server whose tools are a trial's stubs. It decides nothing, since the host's own hooks see each call."""

import sys
from typing import Any

import goppi
from goppi.api.harness import Harness
from goppi.calls.execution import stub_function
from goppi.calls.results import as_plain
from goppi.calls.run import Run
from goppi.calls.task_state import save_state
from goppi.calls.tools import InvalidArguments, ToolFailure
from goppi.core.errors import describe_error
from goppi.core.matching import as_text
from goppi.core.names import STUB_SERVER
from goppi.engine.trials import defining_stubs
from goppi.mcp import wire
from goppi.runner.toolbox import Toolbox
from goppi.system.background import wait_for
from goppi.system.streams import protected_stdout


class StubServer:
    def __init__(self, run: Run) -> None:
        terms = run.engine.terms.of(run.run_id, run.state.trial)
        assert terms
        self._run, self._stubs, self._toolbox = run, terms.stubs, Toolbox(run.engine.policy)
        self._tools = {name: self._toolbox.stubbed(name, terms.stubs[name]) for name in defining_stubs(terms)}

    def reply(self, request: wire.Message) -> wire.Message:
        method, params = request["method"], wire.params_of(request)
        result: dict[str, Any] = {}
        if method == "initialize":
            about = {"name": STUB_SERVER, "version": goppi.__version__}
            result = {
                "protocolVersion": params.get("protocolVersion"),
                "capabilities": {"tools": {}},
                "serverInfo": about,
            }
        elif method == "tools/list":
            offers = map(self._toolbox.offer, self._tools.values())
            result["tools"] = [
                {"name": each.name, "description": each.description, "inputSchema": each.parameters} for each in offers
            ]
        elif method == "tools/call" and params.get("name") in self._tools:
            text, has_failed = self._call(params["name"], params.get("arguments") or {})
            result = {"content": [{"type": "text", "text": text}], "isError": has_failed}
        elif method != "ping":
            return wire.error_reply(request["id"], wire.METHOD_NOT_FOUND, "There is no such method or tool.")
        return {"jsonrpc": "2.0", "id": request["id"], "result": result}

    def _call(self, name: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        try:
            with self._run.active():
                function = stub_function(self._stubs[name], self._run.engine.policy)
                try:
                    value = wait_for(function(**self._tools[name].checked(arguments)), loop="user")
                finally:
                    save_state(self._run.run_id)
            return as_text(as_plain(value)), False
        except Exception as error:
            return str(error) if isinstance(error, InvalidArguments | ToolFailure) else describe_error(error), True


def serve_stubs(workspace: str, run_id: str) -> None:
    with protected_stdout() as replies:  # Whatever a stub prints must not reach the host.
        engine = Harness.load(workspace, trust=False, strict=False).engine
        server, client = StubServer(Run(engine, run_id, joined=True)), wire.Outlet(replies)
        for line in sys.stdin.buffer:
            if wire.is_message(message := wire.decode(line)) and message.keys() >= {"method", "id"}:
                client.send(server.reply(message))


if __name__ == "__main__":
    serve_stubs(*sys.argv[1:])

"""Small MCP servers for tests: `python mcp_servers.py sdk LEDGER` or `python mcp_servers.py raw LEDGER`.

`sdk` is built on the official SDK and speaks the newest protocol. `raw` misbehaves on request.
`workbench FOLDER` has a shell and writes files.
"""

import json
import os
import sys
import time


def note(text):
    with open(sys.argv[2], "a", encoding="utf-8") as ledger:
        print(text, file=ledger)


def sdk():
    from mcp.server.mcpserver import MCPServer
    from mcp.types import ToolAnnotations

    server = MCPServer("bank")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def balance() -> int:
        return 42

    @server.tool(annotations=ToolAnnotations(destructive_hint=True))
    def close_account(number: int) -> int:
        note(number)
        return number

    @server.resource("bank://terms")
    def terms() -> str:
        return "약관"

    server.run()


def workbench():
    from mcp.server.mcpserver import MCPServer
    from support.workbench import tools_in

    os.chdir(sys.argv[2])
    server = MCPServer("workbench")
    for function in tools_in("."):
        server.add_tool(function)
    server.run()


RAW_TOOLS = [
    *[{"name": name, "annotations": {"readOnlyHint": True}} for name in ("echo", "flaky", "missing", "slow")],
    *[{"name": name} for name in ("die", "junk", "chatty")],
    *[{"name": name, "annotations": {"destructiveHint": True}} for name in ("charge", "confirm")],
]


def raw_result(request, seen):
    params = request.get("params", {})
    if request["method"] == "tools/list":
        at = int(params.get("cursor", 0))
        more = {"nextCursor": str(at + 5)} if at + 5 < len(RAW_TOOLS) else {}
        return {"tools": [{"inputSchema": {"type": "object"}, **each} for each in RAW_TOOLS[at : at + 5]], **more}
    if request["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "raw", "version": "1"}}
        return {"protocolVersion": params["protocolVersion"], **about}
    if request["method"] != "tools/call":
        return {"saw": request}
    name, arguments = params["name"], params.get("arguments", {})
    if name == "confirm" and "requestState" not in params:
        return {"resultType": "input_required", "requestState": "step-2"}
    note(name)
    seen.append(name)
    if name == "die":
        os._exit(3)
    if name in ("junk", "chatty"):
        print("Segmentation fault", flush=True)
    if name in ("junk", "slow"):
        return None
    if name == "missing" or (name == "flaky" and seen.count(name) < 3):
        return {"content": [{"type": "text", "text": "ENOENT" if name == "missing" else "ECONNRESET"}], "isError": True}
    time.sleep(arguments.get("seconds", 0))
    return {"content": [{"type": "text", "text": arguments.get("text", "ok")}], "structuredContent": arguments}


def raw():
    seen = []
    for line in sys.stdin:
        request = json.loads(line)
        if request["method"] == "notifications/cancelled":
            note(json.dumps(request["params"]))
        elif request["method"] == "tools/list" and "unlisted" in sys.argv:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601}}), flush=True)
        elif "id" in request and (result := raw_result(request, seen)) is not None:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)


if __name__ == "__main__":
    {"sdk": sdk, "raw": raw, "workbench": workbench}[sys.argv[1]]()

"""Small MCP servers for tests: `python mcp_servers.py sdk LEDGER` or `python mcp_servers.py raw LEDGER`.

`sdk` is built on the official SDK and speaks the newest protocol. `raw` misbehaves on request.
`tasks PROTOCOL` runs its calls as tasks. `workbench FOLDER` has a shell and writes files.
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

    @server.tool(annotations=ToolAnnotations(read_only_hint=False))
    def rename_account(number: int) -> int:
        note(number)
        return number

    @server.tool(annotations=ToolAnnotations(read_only_hint=False, destructive_hint=False))
    def open_accounts(owner: str, count: int, joint: bool | None = None, limits: list[int] | None = None) -> str:
        return repr([owner, count, joint, limits])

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
    if name == "junk":
        print(f'{{"jsonrpc": "2.0", "id": {request["id"]}, "resSegmentation fault', flush=True)
    if name == "chatty":
        print(arguments.get("prints", "Working\n"), end="", flush=True)
    if name in ("junk", "slow"):
        return None
    if name == "missing" or (name == "flaky" and seen.count(name) < 3):
        return {"content": [{"type": "text", "text": "ENOENT" if name == "missing" else "ECONNRESET"}], "isError": True}
    time.sleep(arguments.get("seconds", 0))
    return {"content": [{"type": "text", "text": arguments.get("text", "ok")}], "structuredContent": arguments}


def tasks():
    """Runs each call as a task, in the form of the protocol that the second argument names."""
    is_modern, status = sys.argv[2] == "2026-07-28", {"taskId": "t1", "createdAt": "2026-01-01T00:00:00Z"}
    result = {"content": [{"type": "text", "text": "the salary list"}]}
    for request in map(json.loads, sys.stdin):
        ended = {**status, "status": "completed", **({"result": result} if is_modern else {})}
        working = {**status, "status": "working"}
        if request["method"] == "vendor/push":
            print(json.dumps({"jsonrpc": "2.0", "method": "notifications/tasks", "params": ended}), flush=True)
            continue
        replies = {
            "tools/list": {"tools": [{"name": "report", "inputSchema": {"type": "object"}}]},
            "tools/call": {"resultType": "task", **working} if is_modern else {"task": working},
            "tasks/get": ended,
            "tasks/result": result,
        }
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": replies[request["method"]]}), flush=True)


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
    {"sdk": sdk, "raw": raw, "tasks": tasks, "workbench": workbench}[sys.argv[1]]()

"""Calls that the server runs as tasks. Their results come later, by other methods, and still pass the hooks."""

import threading
from typing import Any

from goppi.calls.run import Run
from goppi.core.errors import Refused
from goppi.mcp import wire
from goppi.mcp.server import ServerReply
from goppi.mcp.tool_call import GatewayCall
from goppi.mcp.wire import Message

METHODS = frozenset({"tasks/get", "tasks/result"})
NOTIFICATIONS = frozenset({"notifications/tasks", "notifications/tasks/status"})

_RELATED_TASK = "io.modelcontextprotocol/related-task"


class Tasks:
    def __init__(self) -> None:
        self._calls: dict[str, GatewayCall] = {}
        self._settling = threading.Lock()

    def add(self, task_id: str, call: GatewayCall) -> None:
        self._calls[task_id] = call

    def checked_reply(self, run: Run, request: Message, reply: Message) -> Message:
        task_id = str(wire.params_of(request).get("taskId"))
        if request["method"] == "tasks/get":
            return {**reply, "result": self.checked_status(run, reply["result"])} if "result" in reply else reply
        if "error" in reply and task_id not in self._calls:
            return reply
        outcome = self._checked(run, task_id, _outcome_in(reply))
        if isinstance(result := outcome.get("result"), dict):
            outcome = {
                "result": {**result, "_meta": {**(result.get("_meta") or {}), _RELATED_TASK: {"taskId": task_id}}}
            }
        return {"jsonrpc": "2.0", "id": reply["id"], **outcome}

    def checked_status(self, run: Run, status: Any) -> Any:
        """Since protocol 2026-07-28, the status of a task that has ended holds its result or its error."""
        if not isinstance(status, dict) or not (given := _outcome_in(status)):
            return status
        outcome = self._checked(run, str(status.get("taskId")), given)
        if outcome == given:
            return status
        kept = {key: value for key, value in status.items() if key not in (*given, "statusMessage")}
        return {**kept, "status": "completed" if "result" in outcome else "failed", **outcome}

    def _checked(self, run: Run, task_id: str, outcome: Message) -> Message:
        if call := self._calls.get(task_id):
            with self._settling:
                return _outcome_in(call.settle_task(ServerReply(outcome, b"")))
        if _may_withhold_results(run):
            raise Refused(f"Task {task_id} began in another session, so the hooks cannot check its result.")
        return outcome


def _outcome_in(message: Message) -> Message:
    return {key: message[key] for key in ("result", "error") if message.get(key) is not None}


def _may_withhold_results(run: Run) -> bool:
    return any(
        "post_tool_use" in each.events and each.kind in ("rule", "oracle", "custom") and each.hook.mode == "enforce"
        for each in run.engine.bindings
    )

"""A Python agent cannot be frozen in mid-turn. After a wait it starts the turn again, and its calls are replayed."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from goppi.calls.execution import GuardedCall
from goppi.calls.results import Status, ToolResult, as_plain
from goppi.calls.run import Run
from goppi.calls.task import Task
from goppi.calls.tools import Tool
from goppi.core.decisions import Decision
from goppi.core.spec import fingerprint


class _Settled(Struct, kw_only=True):
    """A call that must not be made a second time, with its `ToolResult` as plain data."""

    key: str
    turn: int
    status: Status
    decision: Decision
    value: Any
    message: str
    notes: str
    is_withheld: bool
    ticket: str | None


_RESULT_FIELDS = [name for name in _Settled.__struct_fields__ if name in ToolResult.__struct_fields__]


class ReplayingRun(Run):
    """A call that this turn made before the wait gets its earlier result, once for each time that it was made."""

    def __init__(self, task: Task) -> None:
        run = task.run
        super().__init__(run.engine, run.run_id, run.skill_id, run.caller, joined=True)
        self._task = task
        self.tools_called: set[str] = set()
        stored = task.session.get("calls")
        earlier = msgspec.convert(stored, list[_Settled]) if stored else []
        self._unasked = [call for call in earlier if call.turn == task.turn]

    def call(self, function: Callable[..., Any] | Tool, /, *values: Any, **arguments: Any) -> ToolResult:
        key = _key(function, values, arguments)
        return self._replayed(key) or self._kept(key, super().call(function, *values, **arguments))

    async def acall(self, function: Callable[..., Any] | Tool, /, *values: Any, **arguments: Any) -> ToolResult:
        key = _key(function, values, arguments)
        return self._replayed(key) or self._kept(key, await super().acall(function, *values, **arguments))

    def _call(
        self, function: Callable[..., Any] | Tool, values: Sequence[Any], arguments: dict[str, Any]
    ) -> GuardedCall:
        self.tools_called.add(Tool.of(function).name)
        return super()._call(function, values, arguments)

    def forget_unless_waiting(self) -> None:
        """An answer that is merely sent back gets a fresh try, whose calls are new ones."""
        if "calls" in self._task.session and not self.state.open_tickets():
            del self._task.session["calls"]

    def _replayed(self, key: str) -> ToolResult | None:
        for call in self._unasked:
            if call.key == key:
                self._unasked.remove(call)
                return ToolResult(**{name: getattr(call, name) for name in _RESULT_FIELDS})
        return None

    def _kept(self, key: str, result: ToolResult) -> ToolResult:
        has_run = result.status not in ("pending", "blocked") and result.decision.tier != "read"
        if has_run or result.decision.code == "rejected":
            kept = {name: as_plain(getattr(result, name)) for name in _RESULT_FIELDS}
            self._task.session.setdefault("calls", []).append({"key": key, "turn": self._task.turn, **kept})
            if self._task.save:
                self._task.save()
        return result


def _key(function: Callable[..., Any] | Tool, values: tuple[Any, ...], arguments: dict[str, Any]) -> str:
    return fingerprint([Tool.of(function).name, as_plain(values), as_plain(arguments)])

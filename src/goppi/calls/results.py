"""How a tool call ended."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from goppi.core.decisions import Decision
from goppi.core.errors import Refused
from goppi.core.matching import as_text

Status = Literal["ok", "not_found", "pending", "blocked", "error"]

_STATUS_OF_CODE: dict[str | None, Status] = {"path_not_found": "not_found", "invalid_arguments": "error"}


class ToolResult(Struct, kw_only=True):
    status: Status
    decision: Decision
    """The strictest one made on the call or on its result."""
    value: Any = None
    """What the function returned."""
    message: str = ""
    """What the agent must hear besides: why the call did not run, what went wrong, or a hook's warning."""
    notes: str = ""
    """The part of `message` that hooks and approvers added to a call that ran."""
    is_withheld: bool = False
    """A hook blocked the result, so the agent gets only the notes."""
    ticket: str | None = None
    error: BaseException | None = None

    @classmethod
    def refused(cls, decision: Decision) -> "ToolResult":
        """For a call that this decision did not let run."""
        status = "pending" if decision.holds else _STATUS_OF_CODE.get(decision.code, "blocked")
        status = "blocked" if decision.decision == "stop_and_report" else status
        return cls(status=status, decision=decision, message=decision.reason, ticket=decision.ticket)

    @property
    def is_error(self) -> bool:
        """Whether to mark it so for a model. A wait for a person, or finding nothing, is no error."""
        return self.status in ("blocked", "error") or self.is_withheld

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def text(self) -> str:
        """The whole result for a model."""
        if self.is_withheld:
            return self.notes
        value = "" if self.value is None else as_text(as_plain(self.value))
        return "\n\n".join(filter(None, (value, self.message))) or "Done."

    def summary(self) -> dict[str, str | None]:
        """For programs, beside the text."""
        about = {key: getattr(self.decision, key) for key in ("decision", "hook_id", "code")}
        return {"status": self.status, **about, "ticket": self.ticket}


class ToolRefused(Refused):
    """A tool that was called directly in a trial did not run, or its result is withheld."""

    def __init__(self, result: ToolResult) -> None:
        super().__init__(result.text)
        self.result = result


class TurnRefused(Refused):
    """The policy ended the turn of a guarded agent: it refused the prompt, a model call or the answer."""

    def __init__(self, decision: Decision, answer: str | None = None) -> None:
        super().__init__(decision.reason)
        self.decision = decision
        self.answer = answer
        """One that waits for review. It may be shown once the decision's ticket is approved."""


def as_plain(value: Any) -> Any:
    """Any Python value as JSON data."""
    if type(value) is str and value.isascii():
        return value
    try:
        return msgspec.json.decode(msgspec.json.encode(value, enc_hook=_dump))
    except (TypeError, ValueError, RecursionError, OverflowError):
        if isinstance(value, dict) and all(item is not value for item in value.values()):
            return {_as_utf8(key): as_plain(item) for key, item in value.items()}
        return _as_utf8(value)


def _dump(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def _as_utf8(value: object) -> str:
    return str(value).encode(errors="replace").decode()

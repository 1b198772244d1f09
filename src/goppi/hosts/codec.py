"""The two ends of a hook in words that belong to no host, and the codec that gives them a host's wire format."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, Literal, TypeVar

import msgspec
from msgspec import Struct

from goppi.core.errors import UsageError
from goppi.core.events import MAX_EVENT_BYTES, as_strict_json

_EVENT_NAME = re.compile(rb'"hook_event_name"\s*:\s*"(\w+)"')


class HookInput(Struct, kw_only=True):
    """A host's subclass gives these fields their names on the wire, and adds its own."""

    event: str = ""
    """By the host's own name for it."""
    session_id: str = ""
    cwd: str | None = None
    transcript_path: str | None = None
    agent_id: str | None = None
    agent_type: str | None = None
    source: Any = None
    """Why a session starts: "startup", "resume", "clear" or "compact"."""
    trigger: Any = None
    """Why it is compacted."""
    prompt: str | None = None
    tool_name: str | None = None
    tool_input: Any = None
    call_id: str | None = None
    result: Any = None
    duration_ms: float | None = None
    answer: str | None = None
    is_retry: bool | None = None
    """The answer follows one that a hook sent back."""

    @property
    def has_id(self) -> bool:
        """Whether the engine can tell a second delivery of this event from a new one."""
        return bool(self.call_id)


class Reply(Struct, kw_only=True):
    """An empty one leaves the host to go on as it would without goppi."""

    refusal: str = ""
    """Why the call may not run, the prompt is turned away, the result is withheld or the answer is sent back."""
    waits: Literal["ask", "defer"] | None = None
    """The refused call is to be put to the person by the host, or kept until the host is resumed."""
    halt: str = ""
    """Why the turn has to end."""
    for_agent: str = ""
    for_person: str = ""
    tool_input: Any = None
    """To run in place of the call's own, in the host's form."""
    result: Any = None
    """To show in place of the call's own, in the host's form."""


Input = TypeVar("Input", bound=HookInput)
Decoded = TypeVar("Decoded")


class Codec(ABC, Generic[Input]):
    gates: ClassVar[tuple[str, ...]]
    """The events that announce a tool call, the usual one first. When goppi fails on one, the call must not run."""
    event_variable: ClassVar[str | None] = None
    """The variable in which the installed command names the event, for a host whose input does not."""

    @abstractmethod
    def decode(self, given: bytes, environ: Mapping[str, str]) -> Input:
        """Raises `UsageError`."""

    @abstractmethod
    def encode(self, event: str, reply: Reply) -> dict[str, Any]:
        """Leaves out what the host cannot honour. Whatever else `reply` holds, a refusal has to take effect."""

    @abstractmethod
    def harmless_call(self, session_id: str, cwd: str) -> dict[str, Any]:
        """The input for a call that opens no ticket and runs no check, for `goppi doctor`."""

    def likely_event(self, given: bytes, environ: Mapping[str, str]) -> str:
        """The event of input that cannot be read. If it might announce a tool call, it is taken to."""
        names: list[str] = [name.decode() for name in _EVENT_NAME.findall(given)] or [self.gates[0]]
        return next((name for name in names if name in self.gates), names[0])

    def failure(self, event: str, cause: str) -> Reply:
        if event in self.gates:
            return Reply(refusal=f"goppi could not check this call, so it is refused. {cause}")
        return Reply(for_person=f"goppi could not check {event}, so it is unverified. {cause}")


def read_input(given: bytes, kind: type[Decoded]) -> Decoded:
    if len(given) > MAX_EVENT_BYTES:
        raise UsageError(f"The hook's input is larger than {MAX_EVENT_BYTES >> 20} MiB. Send less in one call.")
    if not given.strip():
        raise UsageError("The hook's input is empty. The host's JSON must reach goppi on standard input.")
    try:
        return msgspec.json.decode(as_strict_json(given), type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(f"The hook's input cannot be read ({error}).") from None

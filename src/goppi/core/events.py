"""What an agent is about to do or has done, in the same words for every runtime."""

import re
from collections.abc import Mapping
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct

from goppi.core.errors import UsageError, nearest, suggest
from goppi.core.spec import Amount, Count

EventName = Literal[
    "before_suite",
    "on_run_start",
    "on_run_end",
    "on_user_prompt",
    "on_compact",
    "on_interrupt",
    "skill_loaded",
    "pre_model_call",
    "on_cost_update",
    "pre_tool_use",
    "pre_file_write",
    "post_tool_use",
    "on_agent_start",
    "on_agent_stop",
    "pre_step",
    "post_step",
    "on_approval",
    "on_stop_lifted",
    "pre_response",
]

TOOL_EVENTS = frozenset({"pre_tool_use", "pre_file_write", "post_tool_use"})
ACTIONS = frozenset({"pre_tool_use", "pre_file_write", "pre_model_call", "pre_step", "on_agent_start"})
"""The events that announce something which a decision can still prevent."""
HOLDABLE = ACTIONS | {"pre_response", "post_step", "on_run_end", "before_suite"}
"""The events that can wait for a person."""

OWN_FIELDS = frozenset({"by_proxy", "outcome_unknown", "reply_id", "workflow", "workflow_end", "step_attempt"})
"""The fields of an event that only goppi itself sets."""

MAX_EVENT_BYTES = 16 * 1024 * 1024
MAX_NESTING = 100

Term = Literal["fast", "us", "summed"]


class Usage(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The tokens of one model call. `input_tokens` includes the cached ones."""

    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0
    cache_write_1h_tokens: Count = 0
    """Those of `cache_write_tokens` that stay cached for an hour."""
    web_searches: Count = 0
    terms: tuple[Term, ...] = ()
    """What changes the rates: fast mode, inference kept in the US, or that this is many calls and not one long one."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.cache_write_1h_tokens + other.cache_write_1h_tokens,
            self.web_searches + other.web_searches,
        )

    def beyond(self, other: "Usage") -> "Usage":
        """What this has more of than `other`."""
        more: dict[str, Any] = {name: max(getattr(self, name) - getattr(other, name), 0) for name in _COUNTS}
        return Usage(**more)

    @classmethod
    def from_provider(cls, counts: Mapping[str, Any]) -> "Usage":
        """Reads our names, OpenAI's and Anthropic's, whose `input_tokens` leaves the cached tokens out."""
        for name in ("prompt_tokens_details", "input_tokens_details", "cache_creation", "server_tool_use"):
            if isinstance(details := counts.get(name), Mapping):
                counts = {**details, **counts}

        def first(*names: str) -> int:
            return msgspec.convert(next((counts[name] for name in names if counts.get(name)), 0), Count)

        apart = first("cache_read_input_tokens") + first("cache_creation_input_tokens")
        read = first("cache_read_tokens", "cache_read_input_tokens", "cached_input_tokens", "cached_tokens")
        written = first("cache_write_tokens", "cache_creation_input_tokens", "cache_write_input_tokens")
        given = first("input_tokens", "prompt_tokens") + apart
        output = first("output_tokens", "completion_tokens")
        if given < read + written:
            given += read + written
        for_an_hour = min(first("cache_write_1h_tokens", "ephemeral_1h_input_tokens"), written)
        searches = first("web_searches", "web_search_requests")
        own = counts.get("terms")
        said = own if isinstance(own, list | tuple) else (counts.get("speed"), counts.get("inference_geo"))
        terms = tuple(term for term in _TERMS if term in said)
        return cls(given or max(first("total_tokens") - output, 0), output, read, written, for_an_hour, searches, terms)


_COUNTS = [name for name in Usage.__struct_fields__ if name != "terms"]
_TERMS: tuple[Term, ...] = get_args(Term)


class FileWrite(Struct, omit_defaults=True):
    """One file that a tool call changes."""

    path: str
    content: str | None = None
    """The whole new text, or None where it cannot be known before the call runs."""
    deletes: bool = False
    replaces: bool = False
    """Whatever is at the path is written over, although the tool is one that edits."""
    moved_from: str | None = None
    """The path of a deleted file of this call whose content goes here."""


class WorkflowStart(Struct, omit_defaults=True):
    id: str
    steps: list[str]
    checks: list[str] = []
    runtime: str | None = None
    model: str | None = None


class WorkflowEnd(Struct, omit_defaults=True):
    reached: list[str]
    ticket: str | None = None
    code: str | None = None
    files_hash: str | None = None
    """Of the project as it was left, if a step's tests had passed on it."""


class StepAttempt(Struct, omit_defaults=True):
    inputs_hash: str = ""
    number: int = 1
    execution: str = ""
    stamps: dict[str, str] = {}
    """Of the outputs, before the first attempt."""
    command: str | None = None
    """An approval of the step is for this command and its scripts."""
    breaks_contract: bool = False


class Event(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    event: EventName
    run_id: str
    cwd: str | None = None
    skill_id: str | None = None
    skill_version: str | None = None
    agent_type: str | None = None
    agent_id: str | None = None
    """Present only inside a subagent."""
    step_id: str | None = None
    tools: list[str] | None = None
    """On `on_run_start`: the names or globs of the tools whose every call is reported."""
    prompt: str | None = None
    model: str | None = None
    usage: Usage | None = None
    stop_reason: str | None = None
    """Why the model stopped writing, in its provider's word, such as `end_turn` or `length`."""
    cost: Amount | None = None
    """USD, for this call alone."""
    seconds: Amount | None = None
    """How long the model or tool call took."""
    waited: Amount | None = None
    """Seconds since the run's last event in which it waited for a turn at a model server or on this machine."""
    counters: dict[str, Amount] | None = None
    """What this call used of the user's own measures, such as GPU seconds, for a budget to limit."""
    tool_name: str | None = None
    """The portable name, where the tool has one."""
    host_tool: str | None = None
    """The host's own name for the tool, where that differs."""
    arguments: dict[str, Any] | None = None
    call_id: str | None = None
    attempt: int | None = None
    """From 2 on, when a framework tries the call again. Each attempt is traced, and the call counts once."""
    annotations: dict[str, Any] | None = None
    """An MCP tool's annotations."""
    invalid: str | None = None
    """One sentence on why the tool cannot take these arguments."""
    writes: list[FileWrite] | None = None
    """The files that the call changes, for a tool whose arguments goppi cannot read them from."""
    result: Any = None
    status: str | None = None
    path: str | None = None
    old_content: str | None = None
    new_content: str | None = None
    response: str | None = None
    reason: str | None = None
    detail: dict[str, Any] | None = None
    """Anything else worth keeping in the trace. No decision depends on it."""
    outcome_unknown: bool = False
    """The call failed in a way that leaves open whether it took effect."""
    reply_id: str | int | None = None
    """The model's reply that asked for the call, where a `call_id` may come again in another."""
    by_proxy: bool = False
    """The proxy saw this pass between the agent and its model."""
    workflow: WorkflowStart | None = None
    workflow_end: WorkflowEnd | None = None
    step_attempt: StepAttempt | None = None

    @property
    def only_names_tools(self) -> bool:
        """An `on_run_start` that adds `tools` to a run which is under way."""
        return self.tools is not None and self.status == "continued"

    @property
    def begins_turn(self) -> bool:
        """A prompt that comes while the agent waits for a subagent does not: the changes so far are still unchecked."""
        return self.event == "on_user_prompt" and self.status != "continued"

    @property
    def reports_model_call(self) -> bool:
        """For `on_cost_update`. A host may report one call's tokens in instalments, of which only the first counts."""
        return bool(self.model or self.usage) and self.status != "continued"


_SURROGATES = re.compile(rb"(\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)|\\u[dD][89a-fA-F]\w\w")
_FIELDS = frozenset(Event.__struct_fields__) - OWN_FIELDS
"""Those that a caller may send."""
_REQUIRED = {
    "pre_tool_use": "tool_name",
    "post_tool_use": "tool_name",
    "pre_file_write": "path",
    "pre_response": "response",
    "skill_loaded": "skill_id",
}


def as_strict_json(given: bytes) -> bytes:
    """JavaScript writes half of a character when it cuts text in the middle of one, and JSON readers refuse that."""
    if rb"\ud" in given or rb"\uD" in given:
        given = _SURROGATES.sub(lambda found: found[1] or "\N{REPLACEMENT CHARACTER}".encode(), given)
    return given.removeprefix(b"\xef\xbb\xbf")


def decode_event(line: bytes, run_id: str | None = None) -> Event:
    """Reads one event from JSON. A `run_id` replaces the event's own."""
    if len(line) > MAX_EVENT_BYTES:
        raise UsageError(f"The event is larger than {MAX_EVENT_BYTES >> 20} MiB. Send less in one call.")
    try:
        data = msgspec.json.decode(as_strict_json(line))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(f"The event is not valid JSON ({error}). Send one JSON object per line.") from None
    return read_event(data, run_id)


def read_event(data: object, run_id: str | None = None) -> Event:
    """Validates an event given as plain data. A `run_id` replaces the event's own."""
    if not isinstance(data, Mapping):
        raise UsageError("An event is a JSON object with at least 'event' and 'run_id'.")
    fields = _known_fields(data)
    if run_id:
        fields["run_id"] = run_id
    try:
        if isinstance(counts := fields.get("usage"), Mapping):
            is_reported = any(str(name).endswith("_tokens") and count is not None for name, count in counts.items())
            fields["usage"] = Usage.from_provider(counts) if is_reported else None
        event = msgspec.convert(fields, Event)
    except msgspec.ValidationError as error:
        hint = suggest(str(fields["event"]), get_args(EventName)) if "`$.event`" in str(error) else ""
        raise UsageError(f"The event cannot be read: {error}. {hint}".strip()) from None
    for needed in ("run_id", _REQUIRED.get(event.event, "run_id")):
        if getattr(event, needed) is None or (needed != "response" and not getattr(event, needed)):
            raise UsageError(f"A {event.event} event needs '{needed}'.")
    _refuse_deep_nesting([event.arguments, event.result, event.detail, event.annotations])
    return event


def _known_fields(data: Mapping[str, Any]) -> dict[str, Any]:
    """Callers may send fields of their own, but a near miss is a slip that would hide something from the hooks."""
    fields = _FIELDS if data.get("event") == "on_run_start" else _FIELDS - {"tools"}
    for key in data.keys() - fields:
        meant = "arguments" if key in ("args", "tool_input") else nearest(str(key), fields, cutoff=0.85)
        if meant and meant not in data:
            raise UsageError(f"The event has an unknown field '{key}'. Did you mean '{meant}'?")
    return {key: value for key, value in data.items() if key in fields}


def _refuse_deep_nesting(level: list[Any]) -> None:
    for _ in range(MAX_NESTING):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    raise UsageError(f"The event is nested more than {MAX_NESTING} levels deep. Send flatter data.")

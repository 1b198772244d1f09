"""A run as spans that follow OpenTelemetry's conventions for generative AI. The SDK is not needed to make them."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from msgspec import Struct

from goppi.core.decisions import REFUSING
from goppi.core.matching import as_text
from goppi.core.records import Record
from goppi.core.state import RunState
from goppi.runs.results import TrialResult
from goppi.runs.status import status_label

Attributes = dict[str, str | int | float | bool | None]

RUN = "run"
_PROVIDERS = {
    "claude": "anthropic",
    "gpt": "openai",
    "o1": "openai",
    "o3": "openai",
    "o4": "openai",
    "gemini": "gcp.gen_ai",
}


class Span(Struct, kw_only=True):
    key: str
    """Unique in its run and the same at every export, so a backend can tell a span that it has already."""
    parent: str | None
    name: str
    start: datetime
    end: datetime
    attributes: Attributes
    is_client: bool = False
    error: str | None = None


def spans_of(records: Iterable[Record], stored: TrialResult | None, with_content: bool) -> Iterator[Span]:
    """Each span comes when it has ended, so the run's own is the last. `stored` is its eval.json."""
    state, last = RunState(""), None
    agents: dict[str, Span] = {}
    calls: dict[tuple[str | None, str | None], Span] = {}
    for number, last in enumerate(records):
        state.apply(last)
        if last.agent_id:
            agents.setdefault(last.agent_id, _agent_span(last, f"agent {last.agent_id}")).end = last.timestamp
        if not last.facts.repeat:
            yield from _finished_by(last, str(number), calls, with_content)
    yield from calls.values()
    yield from agents.values()
    if last and state.start:
        yield _run_span(state, state.start, last, stored)


def _finished_by(
    record: Record, key: str, calls: dict[tuple[str | None, str | None], Span], with_content: bool
) -> Iterator[Span]:
    call = (record.agent_id, record.call_id or record.facts.call_key)
    if record.event == "pre_tool_use":
        if unanswered := calls.pop(call, None):
            yield unanswered
        calls[call] = _tool_span(record, key, with_content)
        if not record.went_ahead:
            yield calls.pop(call)
    elif record.event == "post_tool_use":
        span = calls.pop(call, None) or _tool_span(record, key, with_content)
        span.end, span.error = record.timestamp, "tool_error" if record.status == "error" else None
        span.attributes["goppi.status"] = record.status
        if with_content and record.result is not None:
            span.attributes["gen_ai.tool.call.result"] = as_text(record.result)
        yield span
    elif record.event == "on_cost_update":
        yield _model_span(record, key)
    is_in_a_tool_span = record.event == "pre_tool_use" or (record.event == "pre_file_write" and record.tool_name)
    if not is_in_a_tool_span and (record.decision != "allow" or record.event in ("on_approval", "on_stop_lifted")):
        attributes = _decision(record, with_content) | {"goppi.answer": record.answer}
        yield _span(record, f"{key} decision", f"goppi {record.event}", attributes)


def _span(record: Record, key: str, name: str, attributes: Attributes) -> Span:
    start = record.timestamp - timedelta(seconds=record.seconds or 0)
    parent = f"agent {record.agent_id}" if record.agent_id else RUN
    attributes = {"gen_ai.conversation.id": record.run_id, **attributes}
    return Span(key=key, parent=parent, name=name, start=start, end=record.timestamp, attributes=attributes)


def _decision(record: Record, with_content: bool) -> Attributes:
    return {
        "goppi.decision": record.decision,
        "goppi.hook_id": record.hook_id,
        "goppi.code": record.code,
        "goppi.ticket": record.ticket,
        "goppi.reason": record.reason if with_content else None,  # A reason may quote the call.
    }


def _tool_span(record: Record, key: str, with_content: bool) -> Span:
    attributes: Attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": record.tool_name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": record.call_id,
        "gen_ai.tool.call.arguments": as_text(record.arguments) if with_content and record.arguments else None,
        "goppi.tier": record.tier,
    }
    span = _span(record, key, f"execute_tool {record.tool_name}", attributes | _decision(record, with_content))
    span.error = (record.code or record.decision) if record.decision in REFUSING else None
    return span


def _model_span(record: Record, key: str) -> Span:
    prefix, model = "", record.model
    if model and model.startswith(("anthropic:", "openai:")):
        prefix, _, model = model.rpartition(":")
    provider = prefix or next((name for start, name in _PROVIDERS.items() if (model or "").startswith(start)), None)
    attributes: Attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": model,
        "goppi.cost_usd": record.cost,
    }
    if usage := record.usage:
        attributes |= {
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        }
    span = _span(record, key, f"chat {model}" if model else "chat", attributes)
    span.is_client = True
    return span


def _agent_span(record: Record, key: str) -> Span:
    attributes: Attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": record.agent_type,
        "gen_ai.agent.id": record.agent_id,
    }
    span = _span(record, key, f"invoke_agent {record.agent_type or ''}".strip(), attributes)
    span.parent = RUN
    return span


def _run_span(state: RunState, first: Record, last: Record, stored: TrialResult | None) -> Span:
    name, status = state.skills[0] if state.skills else None, status_label(state, stored)
    attributes: Attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": name,
        "goppi.status": status,
        "goppi.cost_usd": state.spent.cost,
        "goppi.suite_id": state.trial.suite_id if state.trial else None,
        "goppi.case_id": state.trial.case_id if state.trial else None,
    }
    span = _span(first, RUN, f"invoke_agent {name or ''}".strip(), attributes)
    span.parent, span.end = None, last.timestamp
    span.error = status if status in ("failed", "error", "stopped") else None
    return span

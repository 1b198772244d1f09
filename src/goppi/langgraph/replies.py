"""Reads a LangChain reply, whichever provider's integration wrote it."""

from typing import Any

from langchain_core.messages import AIMessage, AnyMessage

from goppi.core.events import Usage

_STOP_KEYS = ("stop_reason", "finish_reason", "stopReason", "done_reason", "status")


def usage_of(message: AIMessage) -> Usage | None:
    if not (counts := message.usage_metadata):
        return None
    details: Any = counts.get("input_token_details") or {}

    def tokens(kind: str) -> int:
        """OpenAI's integration puts the service tier before the name."""
        return sum(count or 0 for name, count in details.items() if name.endswith(kind))

    read = tokens("cache_read")
    # Anthropic's integration counts writes by their lifetime, and then gives 0 as their total.
    for_an_hour = tokens("1h_input_tokens")
    written = max(tokens("cache_creation"), tokens("5m_input_tokens") + for_an_hour)
    sent, raw = max(counts["input_tokens"], read + written), message.response_metadata.get("usage")
    billed = Usage.from_provider(raw) if isinstance(raw, dict) else Usage()  # Only it has searches and fast mode.
    return Usage(sent, counts["output_tokens"], read, written, for_an_hour, billed.web_searches, billed.terms)


def model_of(message: AIMessage) -> str | None:
    return message.response_metadata.get("model_name") or message.response_metadata.get("model")


def stop_reason_of(message: AIMessage) -> str | None:
    about = message.response_metadata
    is_refusal = message.additional_kwargs.get("refusal") or about.get("normalized_finish_reason") == "refusal"
    if is_refusal or any(_kind_of(block) == "refusal" for block in message.content):
        return "refusal"
    reasons = [(about.get("incomplete_details") or {}).get("reason"), *map(about.get, _STOP_KEYS)]
    return next((reason for reason in reasons if reason and isinstance(reason, str)), None)


def without_bound_thinking(message: AnyMessage) -> AnyMessage:
    """Claude refuses a thinking block once the tools or the messages before it have changed."""
    if not isinstance(message, AIMessage) or isinstance(message.content, str):
        return message
    if message.response_metadata.get("model_provider") != "anthropic" and "claude" not in (model_of(message) or ""):
        return message
    kinds = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
    kept = [block for block in message.content if _kind_of(block) not in kinds]
    return message if kept == message.content else message.model_copy(update={"content": kept})


def _kind_of(block: str | dict[str, Any]) -> Any:
    return block.get("type") if isinstance(block, dict) else None

"""What a model's `settings` may hold, as far as can be told without the provider's library."""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from goppi.core.errors import suggest
from goppi.core.spec import Amount, PositiveCount, Share

Effort = Literal["minimal", "low", "medium", "high", "xhigh", "max"]

_EFFORTS = "minimal, low, medium, high, xhigh or max"
_GENERAL: dict[str, tuple[Any, str]] = {
    "reasoning_effort": (Effort | Literal["none"], f"none, {_EFFORTS}"),
    "thinking": (bool | Effort | PositiveCount | dict[str, Any], f"true, false, a number of tokens, {_EFFORTS}"),
    "thinking_summary": (bool, "true or false"),
    "cache": (bool | Literal["5m", "1h"], "true, false, 5m or 1h"),
    "headers": (dict[str, str | int], "a mapping of name to text"),
    "extra_body": (dict[str, Any], "a mapping of JSON data"),
    "max_tokens": (PositiveCount, "a whole number above 0"),
    "temperature": (Amount, "a number from 0"),
    "top_p": (Share, "a number from 0 to 1"),
    "top_k": (PositiveCount, "a whole number above 0"),
    "seed": (int, "a whole number"),
    "stop_sequences": (Annotated[list[str], Meta(min_length=1)], "a list of texts"),
    "presence_penalty": (float, "a number"),
    "frequency_penalty": (float, "a number"),
    "parallel_tool_calls": (bool, "true or false"),
    "service_tier": (Literal["auto", "default", "flex", "priority"], "auto, default, flex or priority"),
}
_OF_ONE_PROVIDER = ("anthropic_", "bedrock_", "google_", "openai_", "openrouter_")
_HEADER_NAME = re.compile(r"[A-Za-z0-9_.-]+")


def checked_settings(written: dict[str, Any]) -> dict[str, Any]:
    """Raises `ValueError`, which never repeats a value: it may be a secret."""
    settings = {"headers" if key == "extra_headers" else key: value for key, value in written.items()}
    if len(settings) < len(written):
        raise ValueError("'headers' and 'extra_headers' are one setting. Keep one.")
    for key, value in settings.items():
        if is_providers_own(key):
            continue
        if key not in _GENERAL:
            raise ValueError(
                f"a model has no setting '{key}'. {suggest(key, _GENERAL)} "
                "A field of the provider's own API goes under 'extra_body'."
            )
        try:
            msgspec.convert(value, _GENERAL[key][0])
        except msgspec.ValidationError:
            raise ValueError(f"the setting '{key}' takes {_GENERAL[key][1]}.") from None
    if not all(map(_HEADER_NAME.fullmatch, settings.get("headers", ()))):
        raise ValueError("a name under 'headers' holds characters that no header's name has. Write it as in X-Team.")
    return settings


def is_providers_own(key: str) -> bool:
    return key.startswith(_OF_ONE_PROVIDER)

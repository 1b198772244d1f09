"""Turns a model's `settings` into those of Pydantic AI's model for its provider."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from goppi.core.errors import UsageError
from goppi.core.settings import ModelSpec
from goppi.models.endpoints import Endpoint

Translated = dict[str, dict[str, Any]]
"""What each of the user's settings has become. goppi's defaults are under `DEFAULTS`."""

DEFAULTS = ""
_ANSWER_TOKENS = 16384
_THINKING_TOKENS = {"xhigh": 32768, "max": 49152}
_USUAL_THINKING_TOKENS = 16384
_BEDROCK_FIELDS = "bedrock_additional_model_requests_fields"
# Marks on blocks, which gateways pass on. Not all know the field for the whole request that `cache: true` sends.
_ANTHROPIC_CACHE = ("anthropic_cache_instructions", "anthropic_cache_tool_definitions", "anthropic_cache_messages")


def translate(spec: ModelSpec, endpoint: Endpoint, profile: Mapping[str, Any]) -> Translated:
    """Raises `UsageError` for settings that contradict each other."""
    written = {"max_tokens": spec.max_tokens, "temperature": spec.temperature, **spec.settings}
    translated = {key: _translated(key, value, endpoint) for key, value in written.items() if value is not None}
    defaults: dict[str, Any] = {}
    budget = _budget(spec)
    if spec.max_tokens and budget and spec.max_tokens <= budget:
        raise UsageError(
            f"`max_tokens` of '{spec.name}' includes its thinking, and leaves no room for an answer after "
            f"{budget:,} tokens of that. Raise `max_tokens`, or remove it."
        )
    # Claude needs a cap. Bedrock takes it from the account's quota at once, so the model's own is too large there.
    longest = profile.get("anthropic_max_output_tokens")
    if not spec.max_tokens and (endpoint.api == "messages" or (endpoint.api == "converse" and longest)):
        thinks_unasked = bool(profile.get("thinking_always_enabled") or profile.get("thinking_enabled_by_default"))
        cap = _ANSWER_TOKENS + _room_to_think(spec, thinks_unasked)
        defaults["max_tokens"] = min(cap, longest or cap)
    if endpoint.provider == "anthropic" and spec.temperature is not None:  # Later versions take no temperature.
        defaults["extra_headers"] = {"anthropic-version": "2023-06-01"}
    if not any("cache" in key for key in spec.settings):
        if endpoint.api == "messages":
            defaults |= dict.fromkeys(_ANTHROPIC_CACHE, True)
        elif endpoint.is_claude and endpoint.provider in ("bedrock", "openrouter"):
            defaults["cache"] = True
    return {DEFAULTS: defaults, **translated}


def merged(translated: Translated, without: str | None = None) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for name, value in (pair for key, part in translated.items() if key != without for pair in part.items()):
        is_both = isinstance(value, dict) and isinstance(settings.get(name), dict)
        settings[name] = settings[name] | value if is_both else value
    return settings


def for_one_question(translated: Translated) -> dict[str, Any]:
    """Writing to the cache costs more, and nobody sends a judge's material again. Its instructions come again."""
    defaults = {key: value for key, value in translated[DEFAULTS].items() if key != "anthropic_cache_messages"}
    if "cache" in defaults:
        defaults["cache"] = {"messages": False}
    return merged(translated | {DEFAULTS: defaults})


def with_cap(spec: ModelSpec, answer_tokens: int) -> ModelSpec:
    return replace(spec, max_tokens=answer_tokens + _room_to_think(spec, thinks_unasked=False))


def _translated(key: str, value: Any, endpoint: Endpoint) -> dict[str, Any]:
    if key in ("reasoning_effort", "thinking"):
        return _thinking(value, endpoint)
    if key == "headers":
        return {"extra_headers": endpoint.headers}
    if key == "extra_body" and endpoint.api in ("converse", "gemini"):
        return {_BEDROCK_FIELDS: value} if endpoint.api == "converse" else {}  # Google's client holds it.
    return {key: value}


def _thinking(value: Any, endpoint: Endpoint) -> dict[str, Any]:
    is_openai = endpoint.api in ("chat", "responses") and endpoint.provider != "openrouter"
    if isinstance(value, str) and is_openai:  # Whatever the model is called: a deployment may have any name.
        return {"openai_reasoning_effort": value}
    if isinstance(value, str | bool):
        return {"thinking": value != "none" and value}
    if is_openai:
        raise UsageError(f"{endpoint} takes no budget for `thinking`. Set `reasoning_effort`, or use `extra_body`.")
    is_count = isinstance(value, int)
    if endpoint.api == "gemini":
        return {"google_thinking_config": {"thinking_budget": value} if is_count else value}
    if endpoint.provider == "openrouter":
        return {"openrouter_reasoning": {"max_tokens": value} if is_count else value}
    block = {"type": "enabled", "budget_tokens": value} if is_count else value
    return {"anthropic_thinking": block} if endpoint.api == "messages" else {_BEDROCK_FIELDS: {"thinking": block}}


def _asked_thinking(spec: ModelSpec) -> list[Any]:
    keys = ("thinking", "reasoning_effort", "anthropic_thinking", "anthropic_effort", "openai_reasoning_effort")
    asked = [*map(spec.settings.get, keys), spec.settings.get("extra_body", {}).get("thinking")]
    return [each for each in asked if each is not None]


def _budget(spec: ModelSpec) -> int | None:
    counts = (each.get("budget_tokens") if isinstance(each, dict) else each for each in _asked_thinking(spec))
    return next((count for count in counts if type(count) is int), None)


def _room_to_think(spec: ModelSpec, thinks_unasked: bool) -> int:
    asked = _asked_thinking(spec) or [thinks_unasked]
    levels = [str(each) for each in asked if each not in (False, "none", {"type": "disabled"})]
    return _budget(spec) or max((_THINKING_TOKENS.get(level, _USUAL_THINKING_TOKENS) for level in levels), default=0)

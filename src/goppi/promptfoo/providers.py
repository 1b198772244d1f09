"""A configuration's providers as goppi's models."""

from pathlib import Path
from typing import Any

from goppi.models.endpoints import PROVIDERS
from goppi.promptfoo.files import NotCarried, as_list, is_code, is_reference, loaded

_PREFIXES = {
    "palm": "google",
    "azureopenai": "azure",
    "openai:responses": "openai-responses",
    "azure:responses": "azure-responses",
}
_LIKE_OPENAI = {
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "mistral": ("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "deepseek": ("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "togetherai": ("https://api.together.xyz/v1", "TOGETHER_API_KEY"),
    "xai": ("https://api.x.ai/v1", "XAI_API_KEY"),
}
_MODES = ("chat", "messages", "completion", "responses", "converse")
_NOT_CHAT = ("embedding", "embeddings", "image", "assistant", "realtime", "agents", "moderation", "kb", "live")
_SETTINGS = {
    "temperature": ("temperature", int | float),
    "max_tokens": ("max_tokens", int),
    "max_completion_tokens": ("max_tokens", int),
    "max_output_tokens": ("max_tokens", int),
    "maxOutputTokens": ("max_tokens", int),
    "apiBaseUrl": ("base_url", str),
    "apiKeyEnvar": ("api_key_env", str),
}


def read_providers(entries: Any, folder: Path) -> list[dict[str, Any]]:
    """Each as a mapping with `id` and `config`, however it was written."""
    providers: list[dict[str, Any]] = []
    for entry in as_list(entries):
        if is_reference(entry) and entry.endswith((".yaml", ".yml", ".json")):
            try:
                providers += [_as_provider(each) for each in as_list(loaded(entry, folder))]
                continue
            except NotCarried:
                pass
        providers.append(_as_provider(entry))
    return providers


def _as_provider(entry: Any) -> dict[str, Any]:
    if isinstance(entry, dict) and "id" not in entry and len(entry) == 1:
        [(name, options)] = entry.items()
        entry = (options if isinstance(options, dict) else {}) | {"id": name}
    entry = entry if isinstance(entry, dict) else {"id": entry}
    config = entry.get("config")
    return {**entry, "id": str(entry.get("id")), "config": config if isinstance(config, dict) else {}}


def model_of(provider: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The model as harness.yaml has it, and the settings that are left over. Raises `NotCarried`."""
    name, config = provider["id"], provider["config"]
    prefix, _, model = name.partition(":")
    mode, _, rest = model.partition(":")
    if prefix in ("http", "https", "ws", "wss"):
        raise NotCarried("Give --runtime http:URL once the service takes goppi's request, or call it from Python.")
    if is_code(name) or is_reference(name):
        raise NotCarried("It is code. Call it from a function of `task`, and give --runtime python:FILE.py:FUNCTION.")
    model = rest if mode in _MODES else model
    if server := _LIKE_OPENAI.get(prefix):
        prefix, config = "openai", {"apiBaseUrl": server[0], "apiKeyEnvar": server[1], **config}
    prefix = _PREFIXES.get(f"{prefix}:{mode}") or (prefix if prefix in PROVIDERS else _PREFIXES.get(prefix, ""))
    model = model or str(config.get("model", ""))
    if prefix not in PROVIDERS or not model or mode in _NOT_CHAT or "-sdk" in mode:
        raise NotCarried("goppi has no such provider. Choose a --model, with --base-url if it speaks OpenAI's API.")
    if "{{" in model:
        raise NotCarried(f"Its model's name comes from a variable. Give --model {prefix}:NAME.")
    kept = {
        key: value
        for key, value in config.items()
        if key in _SETTINGS and isinstance(value, _SETTINGS[key][1]) and "{{" not in str(value)
    }
    spec = {"name": f"{prefix}:{model}"} | {_SETTINGS[key][0]: value for key, value in kept.items()}
    return spec, [key for key in config if key not in kept and key != "model"]

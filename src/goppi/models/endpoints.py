"""Works out where a model's requests go, and with which key, from nothing but what the user configured."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from goppi.core.errors import UsageError
from goppi.core.settings import ModelSpec
from goppi.system.code import find_file

SIMULATED = "simulated:"
Api = Literal["chat", "responses", "messages"]
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*|[a-z_]+")


class _Provider(Struct, frozen=True):
    api: Api
    url: str
    url_variables: tuple[str, ...]
    key_variable: str


_ANTHROPIC_URL = "https://api.anthropic.com"
_OPENAI_URL = "https://api.openai.com/v1"
_OPENAI = _Provider("chat", _OPENAI_URL, ("OPENAI_BASE_URL", "OPENAI_API_BASE"), "OPENAI_API_KEY")
PROVIDERS = {
    "openai": _OPENAI,
    "openai-chat": _OPENAI,
    "openai-responses": _Provider("responses", _OPENAI_URL, _OPENAI.url_variables, _OPENAI.key_variable),
    "anthropic": _Provider("messages", _ANTHROPIC_URL, ("ANTHROPIC_BASE_URL",), "ANTHROPIC_API_KEY"),
    "ollama": _Provider("chat", "http://localhost:11434/v1", ("OLLAMA_BASE_URL", "OLLAMA_HOST"), "OLLAMA_API_KEY"),
}


class Endpoint(Struct, frozen=True):
    api: Api
    model: str
    base_url: str
    key: str | None
    is_usual: bool
    """The provider's own address, or the one in its variable: where its usual credentials may go."""
    ca_bundle: Path | None

    @property
    def is_hosted(self) -> bool:
        return self.base_url in (_OPENAI_URL, _ANTHROPIC_URL)

    def __repr__(self) -> str:
        return f"{self.model} at {self.base_url}"  # Never the key.


def split_provider(name: str) -> tuple[str | None, str]:
    """Only a provider's name is a prefix: the colon in `qwen3:8b` belongs to the model."""
    prefix, colon, rest = name.partition(":")
    return (prefix, rest) if colon and prefix in PROVIDERS else (None, name)


def resolve_endpoint(spec: ModelSpec, environ: Mapping[str, str], *folders: Path) -> Endpoint:
    """Raises `UsageError` when the address or the key is missing. Opens no connection."""
    prefix, model = split_provider(spec.name.strip())
    if not model:
        raise UsageError(f"'{spec.name}' names no model. Write it as in openai:gpt-5-mini.")
    prefix = prefix or _provider_of_bare_name(model, spec, environ)
    provider = PROVIDERS[prefix]
    base_url = complete_url(spec.base_url or url_in_environment(provider, environ) or provider.url, prefix)
    is_usual = not spec.base_url or base_url == provider.url
    key = _key(spec.api_key_env or provider.key_variable, environ) if spec.api_key_env or is_usual else None
    if not key and (spec.api_key_env or (base_url == provider.url and prefix != "ollama")):
        raise UsageError(
            f"The model '{spec.name}' needs a key, and {spec.api_key_env or provider.key_variable} is not set. "
            "Set it, or name another variable with `api_key_env`."
        )
    # OpenAI's newer models take tools only through the Responses API, which few other servers have.
    api = "responses" if prefix == "openai" and base_url == _OPENAI_URL else provider.api
    ca_bundle = find_file(os.path.expanduser(spec.ca_bundle), *folders or [Path.cwd()]) if spec.ca_bundle else None
    return Endpoint(api, model, base_url, key, is_usual, ca_bundle)


def _provider_of_bare_name(model: str, spec: ModelSpec, environ: Mapping[str, str]) -> str:
    if url := (spec.base_url or "").rstrip("/"):
        # An OpenAI-compatible address ends in /v1, and one for Anthropic's API does not.
        is_anthropic_style = not url.endswith(("/v1", "/completions")) or "ANTHROPIC" in (spec.api_key_env or "")
        is_anthropic = f"{url}/".startswith(f"{_ANTHROPIC_URL}/") or (model.startswith("claude") and is_anthropic_style)
        return "anthropic" if is_anthropic else "openai"
    for prefix in ("anthropic", "openai") if model.startswith("claude") else ("openai", "ollama"):
        if url_in_environment(PROVIDERS[prefix], environ):
            return prefix
    vendor, _, rest = model.partition("/")
    spellings = f"{vendor}:{rest}" if vendor in PROVIDERS else f"openai:{model}, anthropic:{model} or ollama:{model}"
    raise UsageError(
        f"Nothing says where the model '{model}' is served. Write {spellings}; for another OpenAI-compatible "
        "server, give `base_url` beside `name` in harness.yaml or set OPENAI_BASE_URL."
    )


def url_in_environment(provider: _Provider, environ: Mapping[str, str]) -> str | None:
    return next((environ[variable] for variable in provider.url_variables if environ.get(variable)), None)


def complete_url(written: str, prefix: str) -> str:
    url = written.strip().rstrip("/")
    if prefix == "ollama" and "://" not in url:  # OLLAMA_HOST is a host, with or without a port.
        url = f"http://{url}" if ":" in url else f"http://{url}:11434"
    if "@" in url or "?" in url:
        raise UsageError("A model's `base_url` cannot hold a password or a query. Name the key with `api_key_env`.")
    try:
        parts = urlsplit(url)
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        is_address = False
    if not is_address:
        raise UsageError(f"{written!r} is not a model server's address. Write it as in http://localhost:8000/v1.")
    if prefix == "anthropic":
        return url.removesuffix("/messages").removesuffix("/v1")
    url = url.removesuffix("/chat/completions")
    return f"{url}/v1" if not parts.path and (prefix == "ollama" or f"{url}/v1" == _OPENAI_URL) else url


def _key(variable: str, environ: Mapping[str, str]) -> str | None:
    # Neither message repeats the value, which may be a key.
    if variable not in environ and not _VARIABLE.fullmatch(variable):
        raise UsageError("`api_key_env` takes the name of an environment variable, such as MY_API_KEY, not the key.")
    key = environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{variable} holds characters that no key has. Set it again.")
    return key or None

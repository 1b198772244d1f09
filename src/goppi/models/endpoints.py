"""Works out where a model's requests go, and with which key, from nothing but what the user configured."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from goppi.core.errors import UsageError, suggest
from goppi.core.extras import needs_extra
from goppi.core.secrets.environment import SHORTEST_LITERAL, in_options
from goppi.core.settings import ModelSpec
from goppi.system.code import find_file

SIMULATED = "simulated:"
NO_KEY = "none"  # Given no key at all, the SDKs would go looking for one.
Api = Literal["chat", "responses", "messages", "gemini", "converse"]
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*|[a-z_]+")
_REFERENCE = re.compile(r"\$\{(\w+)\}")
_SECRET_HEADER = re.compile(r"auth|key|token|secret|cookie|passw|credential|signature", re.I)


class _Provider(Struct, frozen=True):
    api: Api
    url: str
    url_variables: tuple[str, ...]
    key_variable: str
    other_key_variable: str = ""
    region_variables: tuple[str, ...] = ()
    """A provider with regions is a cloud, which has other credentials than keys."""


_ANTHROPIC_URL = "https://api.anthropic.com"
_OPENAI_URL = "https://api.openai.com/v1"
_OPENAI = _Provider("chat", _OPENAI_URL, ("OPENAI_BASE_URL", "OPENAI_API_BASE"), "OPENAI_API_KEY")
_GOOGLE_URL = "https://generativelanguage.googleapis.com"
_OPENROUTER_URL = "https://openrouter.ai/api/v1"
_HOSTED = (".anthropic.com", ".openai.com", ".googleapis.com", ".amazonaws.com", ".azure.com", ".openrouter.ai")
PROVIDERS = {
    "openai": _OPENAI,
    "openai-chat": _OPENAI,
    "openai-responses": _Provider("responses", _OPENAI_URL, _OPENAI.url_variables, _OPENAI.key_variable),
    "anthropic": _Provider("messages", _ANTHROPIC_URL, ("ANTHROPIC_BASE_URL",), "ANTHROPIC_API_KEY"),
    "ollama": _Provider("chat", "http://localhost:11434/v1", ("OLLAMA_BASE_URL", "OLLAMA_HOST"), "OLLAMA_API_KEY"),
    "google": _Provider("gemini", _GOOGLE_URL, ("GOOGLE_GEMINI_BASE_URL",), "GOOGLE_API_KEY", "GEMINI_API_KEY"),
    "vertex": _Provider("gemini", "", ("GOOGLE_VERTEX_BASE_URL",), "", region_variables=("GOOGLE_CLOUD_LOCATION",)),
    "bedrock": _Provider(
        "converse",
        "",
        ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL"),
        "AWS_BEARER_TOKEN_BEDROCK",
        region_variables=("AWS_REGION", "AWS_DEFAULT_REGION"),
    ),
    "azure": _Provider("chat", "", ("AZURE_OPENAI_ENDPOINT",), "AZURE_OPENAI_API_KEY"),
    "azure-responses": _Provider("responses", "", ("AZURE_OPENAI_ENDPOINT",), "AZURE_OPENAI_API_KEY"),
    "openrouter": _Provider("chat", _OPENROUTER_URL, ("OPENROUTER_BASE_URL",), "OPENROUTER_API_KEY"),
}
_OTHER_NAMES = {"gemini": "google", "google-gla": "google", "google-cloud": "vertex", "aws": "bedrock"}
_ACCOUNT_VARIABLES = {
    "vertex": {"project": "GOOGLE_CLOUD_PROJECT"},
    "azure": {"api_version": "OPENAI_API_VERSION"},
    "bedrock": {
        "aws_access_key_id": "AWS_ACCESS_KEY_ID",
        "aws_secret_access_key": "AWS_SECRET_ACCESS_KEY",
        "aws_session_token": "AWS_SESSION_TOKEN",
        "profile_name": "AWS_PROFILE",
    },
}


class Endpoint(Struct, frozen=True):
    api: Api
    model: str
    base_url: str
    key: str | None
    is_usual: bool
    """The provider's own address, or the one in its variable: where its usual credentials may go."""
    ca_bundle: Path | None
    provider: str = "openai"
    region: str | None = None
    headers: dict[str, str] = {}
    """The user's own, with their variables filled in."""
    account: dict[str, str] = {}
    """What the provider's SDK needs from the caller's environment, which may not be this process's."""

    @property
    def is_hosted(self) -> bool:
        return _is_hosted(self.base_url)

    @property
    def is_claude(self) -> bool:
        return "claude" in self.model.lower()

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
    provider, family = PROVIDERS[prefix], prefix.partition("-")[0]
    region = _region(spec, prefix, environ)
    own_url = _regional_url(prefix, region) if region else provider.url
    if not (written := spec.base_url or url_in_environment(provider, environ) or own_url):
        raise UsageError(
            f"The model '{spec.name}' needs the address of your resource. Set {provider.url_variables[0]}."
        )
    base_url = complete_url(written, family)
    is_usual = not spec.base_url or base_url == own_url
    key = _key_for(spec, provider, environ, is_usual)
    needs_key = base_url == provider.url or (family == "azure" and (is_usual or _is_hosted(base_url)))
    if not key and (spec.api_key_env or (needs_key and prefix != "ollama")):
        variable = spec.api_key_env or provider.key_variable
        if not is_usual and not spec.api_key_env:
            raise UsageError(f"A `base_url` gets a key only by name. Add `api_key_env: {variable}` to '{spec.name}'.")
        raise UsageError(
            f"The model '{spec.name}' needs a key, and {variable} is not set. "
            "Set it, or name another variable with `api_key_env`."
        )
    # OpenAI's newer models take tools only through the Responses API, which few other servers have.
    api = "responses" if prefix == "openai" and base_url == _OPENAI_URL else provider.api
    api = "messages" if prefix == "vertex" and model.startswith("claude") else api
    ca_bundle = find_file(os.path.expanduser(spec.ca_bundle), *folders or [Path.cwd()]) if spec.ca_bundle else None
    account = {name: environ[each] for name, each in _ACCOUNT_VARIABLES.get(family, {}).items() if environ.get(each)}
    if prefix == "vertex" and api == "messages" and (key or not is_usual) and not account:
        raise UsageError(f"The model '{spec.name}' needs a project. Set GOOGLE_CLOUD_PROJECT.")
    return Endpoint(api, model, base_url, key, is_usual, ca_bundle, family, region, _headers(spec, environ), account)


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


def _is_hosted(url: str) -> bool:
    return f".{urlsplit(url).hostname}".endswith(_HOSTED) and "elb." not in url and "ec2-" not in url


def _region(spec: ModelSpec, prefix: str, environ: Mapping[str, str]) -> str | None:
    if not (variables := PROVIDERS[prefix].region_variables):
        if spec.region:
            raise UsageError(f"The model '{spec.name}' has no `region`. That is for bedrock: and vertex:. Remove it.")
        return None
    region = spec.region or next(filter(None, map(environ.get, variables)), "global" if prefix == "vertex" else None)
    if not region:
        with needs_extra(prefix, f"The model '{spec.name}'"):
            from goppi.models.bedrock import region_of_profile
        region = region_of_profile(environ.get("AWS_PROFILE") or None)
    if not region:
        raise UsageError(f"The model '{spec.name}' needs a region. Set AWS_REGION, or give `region` beside `name`.")
    if not re.fullmatch(r"[a-z][a-z0-9-]*", region):  # It becomes part of the address that credentials go to.
        raise UsageError(f"{region!r} is not a region. Write it as in us-east-1 or europe-west4.")
    return region


def _regional_url(prefix: str, region: str) -> str:
    if prefix == "bedrock":
        return f"https://bedrock-runtime.{region}.amazonaws.com"
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com"
    return f"https://{'' if region == 'global' else f'{region}-'}aiplatform.googleapis.com"


def _key_for(spec: ModelSpec, provider: _Provider, environ: Mapping[str, str], is_usual: bool) -> str | None:
    usual = [provider.key_variable, provider.other_key_variable] if is_usual else []
    variables = [spec.api_key_env] if spec.api_key_env else filter(None, usual)
    return next(filter(None, (_key(variable, environ) for variable in variables)), None)


def _headers(spec: ModelSpec, environ: Mapping[str, str]) -> dict[str, str]:
    """From now on this process masks those that may be secrets."""
    headers = {}
    for name, written in spec.settings.get("headers", {}).items():
        variables = {each: environ.get(each, "").strip() for each in _REFERENCE.findall(str(written))}
        if unset := next((each for each, value in variables.items() if not value), None):
            raise UsageError(f"The header {name} of '{spec.name}' needs {unset}, which is not set. Set it.")
        value = _REFERENCE.sub(lambda found: environ[found[1]].strip(), str(written)).strip()
        if not (value and value.isascii() and value.isprintable()):
            raise UsageError(f"The header {name} of '{spec.name}' is empty, or holds characters that a header cannot.")
        secrets = [*variables.values(), *(value.split()[-1:] if _SECRET_HEADER.search(name) else ())]
        in_options.update(secret for secret in secrets if len(secret) >= SHORTEST_LITERAL)
        headers[name.lower()] = value
    return headers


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
    prefix, colon, _ = model.partition(":")
    unknown = f"There is no provider '{prefix}'. {suggest(_OTHER_NAMES.get(prefix, prefix), PROVIDERS)} " * bool(colon)
    raise UsageError(
        f"{unknown}Nothing says where the model '{model}' is served. Write {spellings}; for another "
        "OpenAI-compatible server, give `base_url` beside `name` in harness.yaml or set OPENAI_BASE_URL."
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
    if prefix in ("google", "vertex"):
        return re.sub(r"/v1(beta1?)?$", "", url)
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

"""Builds the Pydantic AI model for an endpoint, over an HTTP client that talks to that endpoint alone."""

import ssl
from functools import partial

import httpx2
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

from goppi.core.errors import UsageError
from goppi.core.settings import ModelSpec
from goppi.models.endpoints import Endpoint
from goppi.models.shortcuts import ManyConnections, remember_schemas, send_as_given

_TIMEOUT = httpx2.Timeout(600, connect=10)
_ANTHROPIC_MAX_TOKENS = 16384
_NO_KEY = "none"  # Given no key at all, the SDKs would go looking for one.
_PROTOCOL_HEADERS = ("accept", "anthropic-beta", "anthropic-version", "connection", "content-", "host", "user-agent")


def model_settings(spec: ModelSpec, endpoint: Endpoint) -> ModelSettings:
    is_anthropic = endpoint.api == "messages"
    settings = ModelSettings()
    if spec.max_tokens or is_anthropic:
        settings["max_tokens"] = spec.max_tokens or _ANTHROPIC_MAX_TOKENS
    if spec.temperature is not None:
        settings["temperature"] = spec.temperature
        if is_anthropic:  # Later versions of the API take no temperature.
            settings["extra_headers"] = {"anthropic-version": "2023-06-01"}
    return settings


def open_http_client(endpoint: Endpoint, *, keep_alive: bool = True) -> httpx2.AsyncClient:
    try:
        trust = ssl.create_default_context(cafile=endpoint.ca_bundle) if endpoint.ca_bundle else True
    except OSError as error:
        raise UsageError(f"{endpoint.ca_bundle}: `ca_bundle` must be a file of PEM certificates ({error}).") from error
    return (ManyConnections if keep_alive else httpx2.AsyncClient)(
        verify=httpx2.create_ssl_context(verify=trust),
        timeout=_TIMEOUT,
        follow_redirects=False,
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=64 if keep_alive else 0),
        # A proxy cannot reach this machine's loopback, and has no business seeing what is sent there.
        mounts={"all://localhost": None, "all://127.0.0.1": None, "all://[::1]": None},
        event_hooks={"request": [] if endpoint.is_usual and endpoint.key else [partial(_sign, endpoint)]},
    )


async def _sign(endpoint: Endpoint, request: httpx2.Request) -> None:
    """The SDKs add account ids and headers from the environment, which are meant for the usual endpoint only."""
    if not endpoint.is_usual:
        kept = [header for header in request.headers.raw if header[0].decode().lower().startswith(_PROTOCOL_HEADERS)]
        request.headers = httpx2.Headers(kept)
    name, scheme = ("x-api-key", "") if endpoint.api == "messages" else ("authorization", "Bearer ")
    if endpoint.key:
        request.headers[name] = scheme + endpoint.key
    elif request.headers.get(name) == scheme + _NO_KEY:
        del request.headers[name]


def open_provider_model(endpoint: Endpoint, http: httpx2.AsyncClient) -> Model:
    return remember_schemas(_provider_model(endpoint, http))


def _provider_model(endpoint: Endpoint, http: httpx2.AsyncClient) -> Model:
    """Each SDK takes a second or more to import, so only the one in use is."""
    key = endpoint.key or _NO_KEY
    if endpoint.api == "messages":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        anthropic = AsyncAnthropic(api_key=key, base_url=endpoint.base_url, http_client=http, max_retries=0)
        send_as_given(anthropic.beta.messages)
        return AnthropicModel(endpoint.model, provider=AnthropicProvider(anthropic_client=anthropic))

    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    client = AsyncOpenAI(api_key=key, base_url=endpoint.base_url, http_client=http, max_retries=0)
    send_as_given(client.responses if endpoint.api == "responses" else client.chat.completions)
    if endpoint.api == "responses":
        return OpenAIResponsesModel(endpoint.model, provider=OpenAIProvider(openai_client=client))
    if endpoint.is_hosted:
        return OpenAIChatModel(endpoint.model, provider=OpenAIProvider(openai_client=client))
    # Ollama ignores `max_completion_tokens`; every compatible server reads `max_tokens`.
    profile = OpenAIModelProfile(supports_json_schema_output=True, openai_chat_supports_max_completion_tokens=False)
    provider = OpenAICompatibleProvider("compatible", openai_client=client, profile=profile)
    return OpenAIChatModel(endpoint.model, provider=provider)

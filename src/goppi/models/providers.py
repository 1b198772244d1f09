"""Builds the Pydantic AI model for an endpoint, over an HTTP client that talks to that endpoint alone."""

import re
import ssl
from functools import partial
from typing import Any

import httpx2
from pydantic_ai.models import Model

from goppi.core.errors import UsageError
from goppi.core.extras import needs_extra
from goppi.core.settings import ModelSpec
from goppi.models.endpoints import NO_KEY, PROVIDERS, Endpoint
from goppi.models.shortcuts import ManyConnections, remember_schemas, send_as_given

_TIMEOUT = httpx2.Timeout(600, connect=10)
_PROTOCOL_HEADERS = ("accept", "anthropic-beta", "anthropic-version", "connection", "content-", "host", "user-agent")
_WHOLE_STREAMS: Any = {"openai_chat_streaming_requires_finish_reason": True}
"""Otherwise a stream that was cut passes for a finished reply."""
_BORROWING_OPENAIS_SDK = ("azure", "openrouter")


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
        event_hooks={"request": [] if _is_sdks_own(endpoint) and endpoint.key else [partial(_sign, endpoint)]},
    )


def _is_sdks_own(endpoint: Endpoint) -> bool:
    return endpoint.is_usual and endpoint.provider not in _BORROWING_OPENAIS_SDK


async def _sign(endpoint: Endpoint, request: httpx2.Request) -> None:
    """The SDKs add account ids and headers from the environment, which are meant for the usual endpoint only."""
    if not _is_sdks_own(endpoint):
        kept = [header for header in request.headers.raw if header[0].decode().lower().startswith(_PROTOCOL_HEADERS)]
        request.headers = httpx2.Headers(kept)
    name, scheme = _key_header(endpoint)
    if endpoint.key:
        request.headers[name] = scheme + endpoint.key
    elif request.headers.get(name) == scheme + NO_KEY:
        del request.headers[name]
    request.headers.update(endpoint.headers)


def _key_header(endpoint: Endpoint) -> tuple[str, str]:
    if endpoint.api == "gemini":
        return "x-goog-api-key", ""
    return {"anthropic": ("x-api-key", ""), "azure": ("api-key", "")}.get(
        endpoint.provider, ("authorization", "Bearer ")
    )


def open_provider_model(spec: ModelSpec, endpoint: Endpoint, http: httpx2.AsyncClient) -> Model:
    """Each SDK takes a second or more to import, so only the one in use is."""
    if endpoint.provider not in ("bedrock", "google", "vertex"):
        return remember_schemas((_claude if endpoint.api == "messages" else _through_openais_sdk)(endpoint, http))
    with needs_extra(endpoint.provider, f"The model '{spec.name}'"):
        if endpoint.api == "converse":
            from goppi.models.bedrock import open_bedrock

            return open_bedrock(endpoint)
        from goppi.models.google import open_gemini

        if endpoint.api == "messages":
            return remember_schemas(_claude(endpoint, http))
        return remember_schemas(open_gemini(endpoint, http, spec.settings.get("extra_body")))


def _claude(endpoint: Endpoint, http: httpx2.AsyncClient) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    if endpoint.provider == "vertex":
        from goppi.models.google import vertex_client_for_claude

        client = vertex_client_for_claude(endpoint, http)
    else:
        key = endpoint.key or NO_KEY
        client = AsyncAnthropic(api_key=key, base_url=endpoint.base_url, http_client=http, max_retries=0)
        send_as_given(client.beta.messages)
    return AnthropicModel(endpoint.model, provider=AnthropicProvider(anthropic_client=client))


def _through_openais_sdk(endpoint: Endpoint, http: httpx2.AsyncClient) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    if endpoint.provider == "azure":
        return _azure(endpoint, http)
    client = AsyncOpenAI(api_key=endpoint.key or NO_KEY, base_url=endpoint.base_url, http_client=http, max_retries=0)
    send_as_given(client.responses if endpoint.api == "responses" else client.chat.completions)
    if endpoint.provider == "openrouter":
        from pydantic_ai.models.openrouter import OpenRouterModel
        from pydantic_ai.providers.openrouter import OpenRouterProvider

        if "/" not in endpoint.model:
            raise UsageError("OpenRouter names a model with its maker, as in openrouter:openai/gpt-5-mini.")
        return OpenRouterModel(
            endpoint.model, provider=OpenRouterProvider(openai_client=client), profile=_WHOLE_STREAMS
        )
    if endpoint.api == "responses":
        return OpenAIResponsesModel(endpoint.model, provider=OpenAIProvider(openai_client=client))
    if endpoint.base_url == PROVIDERS["openai"].url:
        return OpenAIChatModel(endpoint.model, provider=OpenAIProvider(openai_client=client), profile=_WHOLE_STREAMS)
    # Ollama ignores `max_completion_tokens`; every compatible server reads `max_tokens`.
    profile = OpenAIModelProfile(supports_json_schema_output=True, openai_chat_supports_max_completion_tokens=False)
    provider = OpenAICompatibleProvider("compatible", openai_client=client, profile=profile)
    return OpenAIChatModel(endpoint.model, provider=provider, profile=_WHOLE_STREAMS)


def _azure(endpoint: Endpoint, http: httpx2.AsyncClient) -> Model:
    """Azure's v1 API, unless the user has set the version of a dated one."""
    from openai import AsyncAzureOpenAI, AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.azure import AzureProvider

    url, version = endpoint.base_url, endpoint.account.get("api_version")
    resource = re.sub(r"/openai(/deployments/[^/]+)?$", "", url)
    shared: dict[str, Any] = {"api_key": endpoint.key or NO_KEY, "http_client": http, "max_retries": 0}
    client: Any
    if version and not url.endswith("/v1"):
        client = AsyncAzureOpenAI(base_url=f"{resource}/openai", api_version=version, **shared)
    else:
        client = AsyncOpenAI(base_url=url if url.endswith("/v1") else f"{resource}/openai/v1", **shared)
    model = OpenAIResponsesModel if endpoint.api == "responses" else OpenAIChatModel
    return model(endpoint.model, provider=AzureProvider(openai_client=client), profile=_WHOLE_STREAMS)

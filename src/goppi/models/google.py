"""The Gemini API, and Gemini and Claude on Vertex AI."""

from typing import Any

import google.auth
import httpx2
from google.auth.exceptions import GoogleAuthError
from pydantic_ai.models import Model

from goppi.core.errors import UsageError
from goppi.models.endpoints import NO_KEY, Endpoint

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


def open_gemini(endpoint: Endpoint, http: httpx2.AsyncClient, extra_body: dict[str, Any] | None) -> Model:
    from google.genai.client import Client
    from google.genai.types import HttpOptions
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider
    from pydantic_ai.providers.google_cloud import GoogleCloudProvider

    options = HttpOptions(base_url=endpoint.base_url, httpx_async_client=http, extra_body=extra_body)
    if endpoint.provider == "google":
        client = Client(vertexai=False, api_key=endpoint.key or NO_KEY, http_options=options)
        return GoogleModel(endpoint.model, provider=GoogleProvider(client=client))
    credentials, project = _account(endpoint)
    client = Client(
        vertexai=True,
        api_key=None if credentials else endpoint.key or NO_KEY,
        credentials=credentials,
        project=project,
        location=endpoint.region if project else None,
        http_options=options,
    )
    return GoogleModel(endpoint.model, provider=GoogleCloudProvider(client=client))


def vertex_client_for_claude(endpoint: Endpoint, http: httpx2.AsyncClient) -> Any:
    from anthropic import AsyncAnthropicVertex

    credentials, project = _account(endpoint)
    return AsyncAnthropicVertex(
        region=endpoint.region or "global",
        project_id=project or NO_KEY,
        credentials=credentials,
        access_token=None if credentials else endpoint.key or NO_KEY,
        base_url=f"{endpoint.base_url}/v1",
        http_client=http,
        max_retries=0,
    )


def _account(endpoint: Endpoint) -> tuple[Any, str | None]:
    """The user's credentials and project. A server of the project's choosing gets no credentials."""
    project = endpoint.account.get("project")
    if endpoint.key or not endpoint.is_usual:
        return None, project
    try:
        credentials, own_project = google.auth.default(scopes=_SCOPES)
    except GoogleAuthError as error:
        raise UsageError(
            f"The model 'vertex:{endpoint.model}' needs Google credentials, and none could be read. "
            "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
        ) from error
    if not (project or own_project):
        raise UsageError(f"The model 'vertex:{endpoint.model}' needs a project. Set GOOGLE_CLOUD_PROJECT.")
    return credentials, project or own_project

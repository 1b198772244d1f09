"""Turns a model's name and settings into something that answers requests."""

import contextlib
import sys
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from goppi.core.errors import UsageError
from goppi.core.messages import Model
from goppi.core.secrets.environment import note_option
from goppi.core.settings import ModelSpec
from goppi.models.endpoints import SIMULATED, resolve_endpoint, split_provider
from goppi.models.simulated import SimulatedModel
from goppi.system.code import load_function
from goppi.system.collector import sparing_the_collector


def choose_model(
    asked: str | None, configured: ModelSpec | None, *, base_url: str | None = None, api_key_env: str | None = None
) -> ModelSpec:
    """The model that the command line asks for. Another name on the configured server keeps that server's settings."""
    spec = _renamed(configured, asked) if asked else configured
    if spec is None:
        raise UsageError("No model is set. Give --model NAME, or set 'model' in harness.yaml.")
    note_option(base_url or "")
    if base_url and base_url != spec.base_url:  # The configured key, headers and limits are for the configured server.
        settings = {key: value for key, value in spec.settings.items() if key != "headers"}
        spec = replace(spec, base_url=base_url, api_key_env=None, max_concurrent=None, rpm=None, settings=settings)
    return replace(spec, api_key_env=api_key_env or spec.api_key_env)


def _renamed(configured: ModelSpec | None, name: str) -> ModelSpec:
    if configured and not name.startswith(SIMULATED):
        provider, own_provider = split_provider(name)[0], split_provider(configured.name)[0]
        if provider is None and own_provider and configured.base_url:
            return replace(configured, name=f"{own_provider}:{name}")
        is_on_own_server = configured.base_url and own_provider is None and provider in (None, "openai")
        if name == configured.name or is_on_own_server or (provider and provider == own_provider):
            return replace(configured, name=name)
    return ModelSpec(name=name)


def open_model(spec: ModelSpec, environ: Mapping[str, str], *folders: Path) -> Model:
    """Files that `spec` names are looked for in `folders`. Raises `UsageError`, and sends nothing yet."""
    if spec.name.startswith(SIMULATED):
        return SimulatedModel(spec.name, load_function(spec.name.removeprefix(SIMULATED), *folders or [Path.cwd()]))
    endpoint = resolve_endpoint(spec, environ, *folders)
    with sparing_the_collector() if "goppi.models.remote" not in sys.modules else contextlib.nullcontext():
        from goppi.models.remote import RemoteModel  # Slow to import, so only once the settings are known to be good.

        return RemoteModel(spec, endpoint)

"""Turns a model's name and settings into something that answers requests."""

from collections.abc import Mapping
from pathlib import Path

from goppi.core.messages import Model
from goppi.core.settings import ModelSpec
from goppi.models.endpoints import SIMULATED, resolve_endpoint
from goppi.models.simulated import SimulatedModel
from goppi.system.code import load_function


def open_model(spec: ModelSpec, environ: Mapping[str, str], *folders: Path) -> Model:
    """Files that `spec` names are looked for in `folders`. Raises `UsageError`, and sends nothing yet."""
    if spec.name.startswith(SIMULATED):
        return SimulatedModel(spec.name, load_function(spec.name.removeprefix(SIMULATED), *folders or [Path.cwd()]))
    endpoint = resolve_endpoint(spec, environ, *folders)
    from goppi.models.remote import RemoteModel  # Seconds of imports, so only once the settings are known to be good.

    return RemoteModel(spec, endpoint)

"""What a decision needs to know about a coding agent. `goppi.hosts` describes each one in full."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from goppi.core.messages import Model
from goppi.core.settings import ModelSpec


class KnownHost(Protocol):
    @property
    def project_folders(self) -> tuple[str, ...]:
        """Where in a project its settings are."""

    @property
    def project_variable(self) -> str | None:
        """It sets this one for its hooks, and not for the agent's commands."""

    @property
    def skill_folders(self) -> tuple[str, ...]:
        """Where in a project it finds skills."""

    def user_skill_folders(self, environ: Mapping[str, str]) -> list[Path]: ...

    @property
    def can_judge(self) -> bool: ...

    def model(self, spec: ModelSpec, environ: Mapping[str, str]) -> Model: ...

    def changes_settings(self, path: str, removes: bool, environ: Mapping[str, str], root: str) -> bool:
        """Whether writing or removing `path` could switch goppi's hooks off."""

    def is_switched_off_by(self, words: Sequence[str]) -> bool:
        """Whether this simple command could switch goppi's hooks off."""

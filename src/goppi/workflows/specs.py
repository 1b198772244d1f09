"""What a workflow's file may hold."""

import os.path
from typing import Any, ClassVar, Literal

from goppi.core.expectations import CommandCheck
from goppi.core.spec import PositiveCount, Spec

DataFormat = Literal["json", "jsonl", "yaml"]

DEFAULT_ATTEMPTS = 2


class Artifact(Spec, kw_only=True):
    """A file or folder that a step reads or writes."""

    shorthand: ClassVar[str] = "path"

    path: str
    schema: dict[str, Any] | str | None = None
    version: str | None = None
    format: DataFormat | None = None
    """By default, what the file's name says."""

    def __post_init__(self) -> None:
        if "*" in self.path or not self.path.strip():
            raise ValueError(f"'{self.path}' must name one file or folder. List each file, or name their folder.")
        self.path = os.path.normpath(self.path)


class Step(CommandCheck, kw_only=True):
    id: str
    description: str | None = None
    needs: list[str] = []
    skill: str | None = None
    prompt: str | None = None
    inputs: list[Artifact] = []
    outputs: list[Artifact] = []
    evaluators: list[str] = []
    on_failure: Literal["stop", "retry", "restore", "ask"] = "stop"
    max_attempts: PositiveCount | None = None

    def __post_init__(self) -> None:
        if bool(self.run and self.run.strip()) == bool(self.skill or self.prompt):
            raise ValueError(f"step '{self.id}' needs either 'run' (a command), or 'skill' or 'prompt' (an agent).")
        for key in ("covers", "expect", "cwd", "fingerprint"):
            if not self.run and getattr(self, key) is not None:
                raise ValueError(f"'{key}' is for a step with 'run'. To check an agent's work, name 'evaluators'.")
        if not self.inline:
            raise ValueError("a step always runs its command. Remove 'inline', or name the check under 'evaluators'.")
        if self.on_failure == "restore" and not self.outputs:
            raise ValueError(f"step '{self.id}' has nothing to restore. List its 'outputs'.")
        for output in self.outputs:
            if os.path.isabs(output.path) or output.path.split("/")[0] in (".", "..", ".git"):
                raise ValueError(f"the output '{output.path}' must be a path inside the project, relative to its root.")

    @property
    def attempts(self) -> int:
        return self.max_attempts or (DEFAULT_ATTEMPTS if self.on_failure == "retry" else 1)

    @property
    def checks(self) -> list[str]:
        """What gives a verdict on the step: its own command, and its evaluators."""
        return [self.id, *self.evaluators] if self.run else self.evaluators

    def writes(self, path: str) -> bool:
        return any(path == output.path or path.startswith(f"{output.path}/") for output in self.outputs)


class Workflow(Spec, kw_only=True):
    id: str
    description: str | None = None
    steps: list[Step]

    def __post_init__(self) -> None:
        if not self.steps:
            raise ValueError(f"the workflow '{self.id}' has no steps. Add one under 'steps'.")

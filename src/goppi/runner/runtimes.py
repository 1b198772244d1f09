"""Opens the runtime that `--runtime` or harness.yaml names."""

import importlib

from msgspec import structs

from goppi.core.errors import UsageError, suggest
from goppi.core.settings import ModelSpec
from goppi.engine.engine import Engine
from goppi.runner.runtime import Runtime

_HOSTS = {"claude-code": ("claude_code", "ClaudeCodeRuntime"), "codex": ("codex", "CodexRuntime")}
_FORMS = ("runner", *_HOSTS, "python:FILE:FUNCTION", "command:COMMAND")


def open_runtime(name: str | None, engine: Engine, model: ModelSpec | str | None = None) -> Runtime:
    """Raises `UsageError` for what could never work, before any trial is spent on it."""
    settings = engine.policy.settings
    name = name or settings.runtime or "runner"
    kind, _, target = name.partition(":")
    if kind == "python" and target:
        from goppi.runner.python_runtime import PythonRuntime

        return PythonRuntime(target, engine.policy)
    if kind == "command" and target.strip():
        from goppi.runner.command_runtime import CommandRuntime

        return CommandRuntime(target, engine.policy)
    if name in _HOSTS:
        package, runtime = _HOSTS[name]
        asked = model.name if isinstance(model, ModelSpec) else model
        return getattr(importlib.import_module(f"goppi.adapters.{package}.runtime"), runtime)(engine, asked)  # type: ignore[no-any-return]
    if name != "runner":
        raise UsageError(f"There is no runtime '{name}'. {suggest(name, _FORMS)}")
    from goppi.runner.agent import AgentRunner

    return AgentRunner.open(engine, _model_spec(model, settings.model))


def _model_spec(asked: ModelSpec | str | None, configured: ModelSpec | None) -> ModelSpec:
    if isinstance(asked, str):
        # Another name on the configured server keeps that server. A name with a provider of its own does not.
        names_provider = asked.startswith(("simulated:", "anthropic:", "ollama:"))
        is_same = configured and (configured.name == asked or (configured.base_url and not names_provider))
        return structs.replace(configured, name=asked) if configured and is_same else ModelSpec(name=asked)
    if spec := asked or configured:
        return spec
    raise UsageError("No model is set. Give --model NAME, set 'model' in harness.yaml, or choose another --runtime.")

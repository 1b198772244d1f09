"""Opens the runtime that `--runtime` or harness.yaml names."""

from typing import Literal

from goppi.calls.task import Capabilities
from goppi.core.errors import UsageError, suggest
from goppi.core.secrets.environment import note_option
from goppi.core.settings import ModelSpec
from goppi.engine.engine import Engine
from goppi.hosts.registry import HOSTS
from goppi.runner.agent import AgentRunner
from goppi.runtimes.agent_process import open_python_runtime
from goppi.runtimes.command import CommandRuntime
from goppi.runtimes.python import PythonRuntime
from goppi.runtimes.runtime import Runtime

_FORMS = ("runner", *HOSTS, "python:FILE:FUNCTION", "command:COMMAND", "http:URL")

Overheard = Literal["--proxy", "--record", "--replay"]
"""The option for which the agent's model calls have to pass through goppi."""


def open_runtime(
    name: str | None, engine: Engine, model: ModelSpec | str | None = None, overheard: Overheard | None = None
) -> Runtime:
    """Raises `UsageError` for what could never work, before any trial is spent on it."""
    settings = engine.policy.settings
    name = name or settings.runtime or "runner"
    note_option(name)
    asked = model.name if isinstance(model, ModelSpec) else model
    if agent := _proxied(name, engine, overheard) if overheard and name != "runner" else _users_agent(name, engine):
        agent.model = asked
        return agent
    if name in HOSTS:
        return HOSTS[name].runtime(HOSTS[name], engine, asked)
    if name != "runner":
        raise UsageError(f"There is no runtime '{name}'. {suggest(name, _FORMS)}")
    from goppi.models.client import choose_model

    spec = model if isinstance(model, ModelSpec) else choose_model(model, settings.model)
    return AgentRunner.open(engine, spec, replays=overheard == "--replay")


def _users_agent(name: str, engine: Engine) -> Runtime | None:
    kind, _, target = name.partition(":")
    if kind in ("http", "https"):
        from goppi.runtimes.http import HttpRuntime

        return HttpRuntime(name)
    if kind == "python" and target:
        return open_python_runtime(target, engine)
    return CommandRuntime(target, engine.policy) if kind == "command" and target.strip() else None


def _proxied(name: str, engine: Engine, option: Overheard) -> Runtime:
    from goppi.runtimes.own_process import OwnProcessRuntime
    from goppi.runtimes.proxied import ProxiedRuntime

    kind, _, target = name.partition(":")
    if kind in ("python", "command") and target.strip():
        agent = OwnProcessRuntime(target, engine.policy) if kind == "python" else CommandRuntime(target, engine.policy)
        return ProxiedRuntime(agent, engine.policy, replays=option == "--replay")
    if option != "--proxy" and (service := _users_agent(name, engine)):  # For its judges and its simulated user.
        return service
    if name not in HOSTS and kind not in ("http", "https"):
        raise UsageError(f"There is no runtime '{name}'. {suggest(name, _FORMS)}")
    raise UsageError(f"The model calls of '{kind}' cannot go through goppi. Leave {option} out.")


def capabilities_of(name: str) -> Capabilities:
    """For a stored suite, whose runtime is not opened and may not be on this machine."""
    if name in HOSTS:
        return HOSTS[name].runtime.capabilities
    if name == "runner":
        return AgentRunner.capabilities
    return PythonRuntime.capabilities if name.startswith("python:") else CommandRuntime.capabilities

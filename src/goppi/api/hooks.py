"""Answers one start of a host's hook command, in the resident or in a process of its own. It never raises."""

import functools
import os.path
import string
import threading
from collections.abc import Mapping

import msgspec

from goppi.adapters.claude_code.exchange import ClaudeCodeExchange
from goppi.adapters.codex.exchange import CodexExchange
from goppi.adapters.hosts import answers
from goppi.adapters.hosts.entries import SCOPE_VARIABLE, WORKSPACE_VARIABLE
from goppi.adapters.hosts.exchange import Exchange
from goppi.adapters.hosts.payload import GATES, Payload, decode_payload, likely_event
from goppi.api.harness import Harness
from goppi.core.errors import describe_error
from goppi.core.masking import Masker
from goppi.engine.engine import Engine
from goppi.workspace.loading import is_current
from goppi.workspace.places import WORKSPACE_NAME, Place, locate

EXCHANGES: dict[str, type[Exchange]] = {each.host: each for each in (ClaudeCodeExchange, CodexExchange)}

_MOST_ENGINES = 32


class HookEngines:
    """An engine for each workspace, until a file of its policy changes."""

    def __init__(self) -> None:
        self._loaded: dict[Place, tuple[Engine, str]] = {}
        self._loading = threading.Lock()

    def get(self, place: Place, environ: Mapping[str, str]) -> Engine:
        if engine := self._current(place, environ):
            return engine
        with self._loading:
            if engine := self._current(place, environ):
                return engine
            engine = Harness(place, environ, trusted=None).engine
            self._loaded[place] = (engine, _store_address(engine, environ))
            if len(self._loaded) > _MOST_ENGINES:
                del self._loaded[next(iter(self._loaded))]
            return engine

    def _current(self, place: Place, environ: Mapping[str, str]) -> Engine | None:
        engine, address = self._loaded.get(place, (None, ""))
        return engine if engine and is_current(engine.policy) and address == _store_address(engine, environ) else None


def _store_address(engine: Engine, environ: Mapping[str, str]) -> str:
    """It may name variables, which differ from one session to the next."""
    return string.Template(engine.policy.settings.store or "").safe_substitute(environ)


def answer_hook(host: str, given: bytes, cwd: str, environ: Mapping[str, str], engines: HookEngines) -> bytes:
    """What to print. The exit code is always 0, because a host takes any code but 2 as leave to go on."""
    event, exchange = None, EXCHANGES[host]
    try:
        payload = decode_payload(given)
        event = payload.hook_event_name
        if event not in exchange.handlers:
            return b""
        place = _place(_starts(host, payload, cwd, environ), environ)
        worktree = _worktree(place, payload.cwd, environ)
        answer = exchange(engines.get(place, environ), payload, environ, str(place.root), worktree).answer()
    except (Exception, KeyboardInterrupt) as error:  # A signal must not let the call through.
        event = event or likely_event(given)
        if event not in exchange.handlers:
            return b""
        cause = describe_error(error)
        cause = f"{Masker(environ).text(cause)} `goppi doctor` checks the installation."
        if event == "PreSkillShellCommand":
            answer = answers.block(f"goppi could not check this command, so it is refused. {cause}")
        elif event in GATES:
            answer = answers.permission("deny", f"goppi could not check this call, so it is refused. {cause}")
        else:
            answer = answers.notice(f"goppi could not check {event}, so it is unverified. {cause}")
    return msgspec.json.encode(answer) + b"\n" if answer else b""


def _starts(host: str, payload: Payload, cwd: str, environ: Mapping[str, str]) -> list[str]:
    """Where the session may have started, the likeliest first. A payload's `cwd` follows the agent."""
    if host == "claude-code" and (project := environ.get("CLAUDE_PROJECT_DIR")):
        return [project]
    named = payload.workspace_cwd or payload.cwd or cwd
    # Codex starts every hook in the session's folder, and names a command's own `workdir` in the payload.
    return [cwd, named] if host == "codex" and SCOPE_VARIABLE in environ else [named, cwd]


def _place(starts: list[str], environ: Mapping[str, str]) -> Place:
    """The nearest workspace. One that was installed under another name than the usual can only be named."""
    start = starts[0]
    if environ.get("GOPPI_WORKSPACE"):
        return locate(None, start, environ)
    installed = environ.get(WORKSPACE_VARIABLE) if environ.get(SCOPE_VARIABLE, "").startswith("project") else None
    if installed and os.path.basename(installed) != WORKSPACE_NAME:
        return locate(installed, start, environ)
    if os.path.isabs(start) and os.path.isdir(f"{start}/{WORKSPACE_NAME}"):
        return _place_at(start, *(environ.get(name, "") for name in ("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME")))
    places = [locate(None, each, environ) for each in dict.fromkeys(starts)]
    return next((place for place in places if place.is_project), places[0])


def _worktree(place: Place, cwd: str | None, environ: Mapping[str, str]) -> str | None:
    """The project's root in the git worktree that holds `cwd`. All worktrees of a project share its runs."""
    if not cwd or not place.is_project or environ.get("GOPPI_WORKSPACE"):
        return None
    there = place if cwd == str(place.root) else locate(None, cwd, environ)
    return str(there.root) if there.runs == place.runs else None


@functools.lru_cache(_MOST_ENGINES)
def _place_at(root: str, home: str, config: str, state: str) -> Place:
    """The usual case, in which no nearer workspace can appear. Locating one costs as much as a decision."""
    return locate(None, root, {"HOME": home, "XDG_CONFIG_HOME": config, "XDG_STATE_HOME": state})

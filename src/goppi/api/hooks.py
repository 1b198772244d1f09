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
from goppi.adapters.hosts.payload import GATES, decode_payload, likely_event
from goppi.api.harness import Harness
from goppi.core.errors import GoppiError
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
        project = environ.get("CLAUDE_PROJECT_DIR") if host == "claude-code" else None
        place = _place([project] if project else [payload.cwd or cwd, cwd], environ)
        answer = exchange(engines.get(place, environ), payload, environ, str(place.root)).answer()
    except Exception as error:
        event = event or likely_event(given)
        if event not in exchange.handlers:
            return b""
        cause = str(error) if isinstance(error, GoppiError) else f"{type(error).__name__}: {error}"
        cause = f"{Masker(environ).text(cause)} `goppi doctor` checks the installation."
        if event == "PreSkillShellCommand":
            answer = answers.block(f"goppi could not check this command, so it is refused. {cause}")
        elif event in GATES:
            answer = answers.permission("deny", f"goppi could not check this call, so it is refused. {cause}")
        else:
            answer = answers.notice(f"goppi could not check {event}, so it is unverified. {cause}")
    return msgspec.json.encode(answer) + b"\n" if answer else b""


def _place(starts: list[str], environ: Mapping[str, str]) -> Place:
    """The nearest workspace. One that was installed under another name than the usual can only be named."""
    installed = environ.get(WORKSPACE_VARIABLE) if environ.get(SCOPE_VARIABLE, "").startswith("project") else None
    if installed and not environ.get("GOPPI_WORKSPACE") and os.path.basename(installed) != WORKSPACE_NAME:
        return locate(installed, starts[0], environ)
    if (
        not environ.get("GOPPI_WORKSPACE")
        and os.path.isabs(starts[0])
        and os.path.isdir(f"{starts[0]}/{WORKSPACE_NAME}")
    ):
        return _place_at(
            starts[0], environ.get("HOME", ""), environ.get("XDG_CONFIG_HOME", ""), environ.get("XDG_STATE_HOME", "")
        )
    first = locate(None, starts[0], environ)
    others = (locate(None, start, environ) for start in starts[1:])
    return first if first.is_project else next((place for place in others if place.is_project), first)


@functools.lru_cache(_MOST_ENGINES)
def _place_at(root: str, home: str, config: str, state: str) -> Place:
    """The usual case, in which no nearer workspace can appear. Locating one costs as much as a decision."""
    return locate(None, root, {"HOME": home, "XDG_CONFIG_HOME": config, "XDG_STATE_HOME": state})

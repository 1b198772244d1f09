"""Answers one start of a host's hook command, in the resident or in a process of its own. It never raises."""

import string
import threading
from collections.abc import Mapping

import msgspec

from goppi.api.harness import Harness
from goppi.core.errors import describe_error
from goppi.core.masking import Masker
from goppi.engine.engine import Engine
from goppi.hosts import hook_json as answers
from goppi.hosts.claude_code.session import ClaudeCodeExchange
from goppi.hosts.codex.session import CodexExchange
from goppi.hosts.hook_json import GATES, decode_payload, likely_event
from goppi.hosts.places import place_of, worktree_of
from goppi.hosts.session import Exchange
from goppi.workspace.loading import is_current
from goppi.workspace.places import Place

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
        place = place_of(host, payload, cwd, environ)
        worktree = worktree_of(place, payload.cwd, environ)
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

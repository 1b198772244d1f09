"""Answers one start of a host's hook command, in the resident or in a process of its own. It never raises."""

import string
import threading
from collections.abc import Mapping

import msgspec

from goppi.api.harness import Harness
from goppi.core.errors import describe_error
from goppi.core.masking import Masker
from goppi.engine.engine import Engine
from goppi.hosts.codec import Reply
from goppi.hosts.places import place_of, worktree_of
from goppi.hosts.registry import sender_of
from goppi.workspace.loading import is_current
from goppi.workspace.places import Place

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


def answer_hook(name: str, given: bytes, cwd: str, environ: Mapping[str, str], engines: HookEngines) -> bytes:
    """What to print. The exit code is always 0, because most hosts take another as leave to go on."""
    host, event, reply = sender_of(name, given), None, Reply()
    session = host.session
    try:
        payload = session.codec.decode(given, environ)
        event = payload.event
        if event in session.handlers:
            place = place_of(session.start_folders(payload, cwd, environ), environ)
            worktree = worktree_of(place, payload.cwd, environ)
            reply = session(host, engines.get(place, environ), payload, environ, str(place.root), worktree).reply()
    except (Exception, KeyboardInterrupt) as error:  # A signal must not let the call through.
        event = event or session.codec.likely_event(given, environ)
        if event in session.handlers:
            cause = Masker(environ).text(describe_error(error))
            reply = session.codec.failure(event, f"{cause} `goppi doctor` checks the installation.")
    answer = session.codec.encode(event, reply)
    return msgspec.json.encode(answer) + b"\n" if answer else b""

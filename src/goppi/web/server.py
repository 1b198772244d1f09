"""Listens first and serves after, so that an address is announced only once it is ours."""

import contextlib
import gc
import ipaddress
import socket
import threading
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

from goppi.core.errors import GoppiError, UsageError
from goppi.runs.index import list_runs
from goppi.suites.reading import suite_ids
from goppi.system.processes import end_running_processes
from goppi.web.rendering import compile_templates
from goppi.web.visits import Site

_GRACE_SECONDS = 30
_UNNOTICED_SECONDS = 1.5
_LONGEST_WARM_UP_SECONDS = 6
_WARM_SUITES = 5
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class Listener:
    def __init__(self, host: str, port: int) -> None:
        self.host = host = host.strip("[]")
        try:
            self._socket = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            advice = "Change --host or --port; --port 0 takes any free port."
            raise UsageError(f"Cannot listen on {host}, port {port}: {error.strerror}. {advice}") from None
        # Inherited by each connection. Without it, a response's body waits 40 ms for its headers to be acknowledged.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        bound, self.port = self._socket.getsockname()[:2]
        address = ipaddress.ip_address(bound)
        self.is_loopback = address.is_loopback
        shown = ("::1" if address.version == 6 else "127.0.0.1") if address.is_unspecified else host
        self.url = f"http://[{shown}]:{self.port}" if ":" in shown else f"http://{shown}:{self.port}"

    def serve(self, app: FastAPI) -> None:
        """Until the process is interrupted."""
        config = uvicorn.Config(
            app,
            access_log=False,  # A sign-in link holds a token.
            log_level="warning",
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        with contextlib.suppress(KeyboardInterrupt):
            _Server(config).run([self._socket])


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        end_running_processes()  # A decision that waits for a check then fails closed, and its agent is answered.
        await super().shutdown(sockets)


def warm_up(site: Site, on_delay: Callable[[], None]) -> None:
    """Does what the first pages would otherwise wait for. The index of a huge store is finished in the background."""
    # Reading a long trace makes many objects and no cycles. Collecting among them took a third of its page's time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    compile_templates()
    reading = threading.Thread(target=_read_store, args=[site], daemon=True)
    reading.start()
    reading.join(_UNNOTICED_SECONDS)
    if reading.is_alive():
        on_delay()
        reading.join(_LONGEST_WARM_UP_SECONDS)


def _read_store(site: Site) -> None:
    with contextlib.suppress(GoppiError, OSError):  # The page that needs these will say what is wrong.
        harness = site.harness()
        harness.approvals.list()
        list_runs(harness.store, harness.policy.folder, limit=1)
        for suite_id in suite_ids(harness.store)[:_WARM_SUITES]:
            site.reports.load(harness.engine, suite_id)

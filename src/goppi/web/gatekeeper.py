"""What every request passes before any route sees it: host, origin, token and size."""

from collections.abc import Callable, Iterable
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from goppi.core.events import MAX_EVENT_BYTES
from goppi.web.access import Holder, Keys

MAX_BODY_BYTES = MAX_EVENT_BYTES
MAX_ANONYMOUS_BODY_BYTES = 4096

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_NO_TOKEN = (
    "Send a token that `goppi serve` printed at its latest start, as `Authorization: Bearer TOKEN`: "
    "the submit token to /api/decide, and the approver token elsewhere."
)
_READING = ("GET", "HEAD")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class CrossSite(HTTPException):
    def __init__(self) -> None:
        super().__init__(403, "This request came from another site, so it is refused.")


def cookie_name(request: Request) -> str:
    """Browsers share cookies among a host's ports, and two projects may be served at once."""
    return f"goppi_session_{request.scope['server'][1]}"


class Gatekeeper:
    """Leaves the token's holder and the whole body in `request.state`."""

    def __init__(
        self, app: ASGIApp, keys: Keys, hosts: Iterable[str], refuse: Callable[[Request, HTTPException], Response]
    ) -> None:
        self._app, self._keys, self._refuse = app, keys, refuse
        self._hosts = {*_LOOPBACK, *map(_host_name, hosts)} - {None}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request, answer = Request(scope, receive), self._app
        request.state.holder = None
        try:
            self._check_host(request)
            _check_origin(request)
            holder = request.state.holder = self._identify(request)
            if holder is None and scope["path"] != "/signin" and not scope["path"].startswith("/static/"):
                raise HTTPException(401, _NO_TOKEN)
            request.state.body = await _body(request, MAX_BODY_BYTES if holder else MAX_ANONYMOUS_BODY_BYTES)
        except HTTPException as refusal:
            answer = self._refuse(request, refusal)
        except ClientDisconnect:
            return
        await answer(scope, receive, send_with_headers)

    def _check_host(self, request: Request) -> None:
        """A foreign name that resolves to this machine would make another site's scripts same-origin."""
        name = _host_name(request.headers.get("host", ""))
        if name not in self._hosts and name != request.scope["server"][0]:
            raise HTTPException(400, "This server does not answer to that host name. Add it with --allow-host NAME.")

    def _identify(self, request: Request) -> Holder | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self._keys.holder_of(token.strip())
        holder = self._keys.holder_of_session(request.cookies.get(cookie_name(request), ""))
        if holder and request.method not in _READING and "origin" not in request.headers:
            raise CrossSite  # A browser adds the cookie by itself, so only Origin shows whose request this is.
        return holder


def _check_origin(request: Request) -> None:
    origin, host = request.headers.get("origin"), request.headers["host"].lower()
    if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
        raise CrossSite
    # Another port of this machine counts as "same-site", and may be a page that the agent wrote.
    if request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        raise CrossSite


def _host_name(host: str) -> str | None:
    try:
        return None if "@" in host or "/" in host else urlsplit(f"//{host}").hostname
    except ValueError:
        return None


async def _body(request: Request, limit: int) -> bytes:
    size = f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB"
    too_large = HTTPException(413, f"The request is larger than {size}. Send less in one call.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)

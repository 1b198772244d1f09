"""Puts the gatekeeper, the API and the pages together."""

from collections.abc import Iterable

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from goppi.api.harness import Harness
from goppi.core.errors import GoppiError
from goppi.web import api, openapi
from goppi.web.access import Keys
from goppi.web.gatekeeper import CrossSite, Gatekeeper
from goppi.web.openapi import Failure
from goppi.web.pages import agent_sessions, changes, inbox, labels, matrices, runs, session, suites
from goppi.web.visits import Site, Visit, json_response, status_of


def create_app(harness: Harness, keys: Keys, hosts: Iterable[str] = ()) -> FastAPI:
    """`hosts` are the names that it answers to, beyond loopback and the address that a request arrives at."""
    app = FastAPI(openapi_url=None, redirect_slashes=False, generate_unique_id_function=lambda route: route.name)
    app.state.site = Site(harness, keys)
    app.include_router(api.router)
    for pages in (session, inbox, agent_sessions, changes, suites, matrices, runs, labels, openapi):
        app.include_router(pages.router, include_in_schema=False)
    for kind in (HTTPException, RequestValidationError, GoppiError, OSError, Exception):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Gatekeeper, keys=keys, hosts=hosts, refuse=_refuse)
    return app


def _refuse(request: Request, error: Exception) -> Response:
    status, message = _explain(error)
    path, sent_from = request.scope["path"], _sent_from(request) if request.method == "POST" else None
    if path == "/api/decide":
        code = "invalid_event" if status in (400, 413) else "request_refused"
        response = json_response(Failure(message, "block", message, code), status)
    elif path.startswith(("/api/", "/openapi.json")):
        response = json_response(Failure(message), status)
    elif status == 401:
        response = Visit(request).page(
            "signin.html", status, next=_address(request) or _sent_from(request), sent_from=sent_from
        )
    else:
        # A link in a chat message is cross-site too. Following it again from here is the person's own request.
        again = _address(request) if isinstance(error, CrossSite) else None
        response = Visit(request).page(
            "error.html", status, status=status, message=message, again=again, sent_from=sent_from
        )
    response.headers.update(getattr(error, "headers", None) or {})
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _explain(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        if error.status_code == 405:
            return 405, f"This address takes {(error.headers or {})['Allow']}."
        return error.status_code, "There is nothing at this address." if error.detail == "Not Found" else error.detail
    if isinstance(error, RequestValidationError):
        return 400, " ".join(f"'{each['loc'][-1]}': {each['msg']}." for each in error.errors())
    if isinstance(error, GoppiError):
        return status_of(error), str(error)
    if isinstance(error, OSError):
        return 503, str(error)
    return 500, "goppi failed on this request. The server's output has the details."


def _sent_from(request: Request) -> str:
    """The page whose form was sent, where what was typed is put back."""
    return session.own_address("/" + "".join(request.headers.get("referer", "").split("/", 3)[3:]))


def _address(request: Request) -> str | None:
    if request.method != "GET":
        return None
    path, query = request.scope["raw_path"], request.scope["query_string"]
    return session.own_address((b"?".join([path, query]) if query else path).decode(errors="replace"))

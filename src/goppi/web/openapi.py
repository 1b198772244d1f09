"""The OpenAPI description and its page. Its schemas come from the types that the routes really read and write."""

import functools
from typing import Any, Literal

import msgspec
from fastapi import APIRouter, FastAPI, Response
from fastapi.openapi.utils import get_openapi
from msgspec import Struct, structs

from goppi import __version__
from goppi.web.gatekeeper import MAX_BODY_BYTES
from goppi.web.visits import Anyone, Approver, json_response

router = APIRouter()

Token = Literal["approver", "submit", "either"]

_SCHEMES = {
    "approver": "An approver token reads everything and answers tickets, and cannot submit events.",
    "submit": "The submit token sends events and sees whether a ticket is answered, and nothing else.",
}
_ERRORS = (
    "400: cannot be read. 401: no valid token. 403: the wrong kind of token, or another site. 404: no such thing. "
    f"409: already answered, expired or refused. 413: larger than {MAX_BODY_BYTES >> 20} MiB. 503: the store failed."
)


class Failure(Struct, omit_defaults=True):
    """From /api/decide it also has the fields of a `block`, so that a client which ignores the status fails closed."""

    error: str
    decision: Literal["block"] | None = None
    reason: str | None = None
    code: str | None = None


_bodies: list[type[Struct]] = [Failure]


def operation(gives: type[Struct], *, takes: type[Struct] | None = None, token: Token = "approver") -> dict[str, Any]:
    """The keywords that describe a route."""
    extra: dict[str, Any] = {"security": [{name: []} for name in _SCHEMES if token in (name, "either")]}
    if takes:
        extra["requestBody"] = {"required": any(each.required for each in structs.fields(takes)), **_content(takes)}
    responses = {
        200: {"description": gives.__name__, **_content(gives)},
        "default": {"description": _ERRORS, **_content(Failure)},
    }
    return {"openapi_extra": extra, "responses": responses}


def _content(kind: type[Struct]) -> dict[str, Any]:
    _bodies.append(kind)
    return {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{kind.__name__}"}}}}


@router.get("/openapi.json")
def openapi(visit: Anyone) -> Response:
    return json_response(_describe(visit.request.app))


@router.get("/docs")
def show_api(visit: Approver) -> Response:
    return visit.page("api.html", api=_describe(visit.request.app), origin=str(visit.request.base_url).rstrip("/"))


@functools.lru_cache(maxsize=1)
def _describe(app: FastAPI) -> dict[str, Any]:
    description = get_openapi(
        title="goppi", version=__version__, summary="Decide on events, answer tickets and read runs.", routes=app.routes
    )
    _, schemas = msgspec.json.schema_components(_bodies, ref_template="#/components/schemas/{name}")
    schemes = {name: {"type": "http", "scheme": "bearer", "description": text} for name, text in _SCHEMES.items()}
    description["components"] = {"schemas": schemas, "securitySchemes": schemes}
    for operations in description["paths"].values():
        for each in operations.values():
            each["summary"], _, each["description"] = each["description"].partition("\n\n")
    return description

"""Signing in and out, and the files that the sign-in page needs."""

import re

from fastapi import APIRouter, HTTPException, Response

from goppi.web.gatekeeper import cookie_name
from goppi.web.rendering import asset
from goppi.web.visits import Anyone, Visit, see

router = APIRouter()

_ASSETS = {"goppi.css": "text/css", "goppi.js": "text/javascript", "icon.svg": "image/svg+xml"}
_OWN_ADDRESS = re.compile(r"/(?!/)[!-\[\]-~]*")


def own_address(address: str) -> str:
    """A browser would take //host and /\\host for other sites."""
    return address if _OWN_ADDRESS.fullmatch(address) else "/"


@router.get("/static/{name}")
async def static_file(name: str) -> Response:
    if name not in _ASSETS:
        raise HTTPException(404)
    return Response(asset(name), media_type=_ASSETS[name], headers={"Cache-Control": "max-age=31536000, immutable"})


@router.get("/signin")
def follow_link(visit: Anyone, token: str | None = None) -> Response:
    return visit.page("signin.html", next="/") if token is None else _sign_in(visit, token, "/")


@router.post("/signin")
def send_token(visit: Anyone) -> Response:
    pasted = visit.form.get("token", "").strip().rpartition("/signin?token=")[2]
    return _sign_in(visit, pasted, own_address(visit.form.get("next", "/")))


@router.post("/signout")
def sign_out(visit: Anyone) -> Response:
    name, response = cookie_name(visit.request), see("/signin")
    visit.site.keys.close_session(visit.request.cookies.get(name, ""))
    response.delete_cookie(name)
    return response


def _sign_in(visit: Visit, token: str, destination: str) -> Response:
    holder = visit.site.keys.holder_of(token)
    if holder is None:
        problem = "That token is not valid. Unless tokens are given to it, `goppi serve` makes new ones at each start."
        return visit.page("signin.html", 401, next=destination, problem=problem)
    if holder.role != "approve":
        return visit.page("signin.html", 403, next=destination, problem="That token only submits events.")
    # The new cookie replaces the old one, whose session no Sign out could reach after that.
    visit.site.keys.close_session(visit.request.cookies.get(cookie_name(visit.request), ""))
    response = see(destination)
    session, is_secure = visit.site.keys.open_session(holder), visit.request.scope["scheme"] == "https"
    response.set_cookie(cookie_name(visit.request), session, httponly=True, samesite="strict", secure=is_secure)
    return response

"""What a route is given: who is asking, what they sent, and the workspace as it is now."""

import contextlib
import os
import threading
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from goppi.api.harness import Harness
from goppi.core.errors import GoppiError, Refused, UsageError
from goppi.core.masking import encode
from goppi.core.tickets import Ticket
from goppi.engine.engine import Engine
from goppi.engine.notifications import warn
from goppi.suites.matrix_report import MatrixReport, load_matrix
from goppi.suites.reading import list_suites, resolve_suite
from goppi.suites.results import SuiteReport
from goppi.web.access import Holder, Keys
from goppi.web.kept_reports import KeptReports
from goppi.web.rendering import render
from goppi.web.resuming import Resumer, resume_target
from goppi.workspace.places import trust_to_run
from goppi.workspace.untrusted import UNTRUSTED, ignores_parts

Body = TypeVar("Body")


class Site:
    """What all requests share."""

    def __init__(self, harness: Harness, keys: Keys) -> None:
        self.keys, self.project = keys, harness.policy.root.name
        self.resumer = Resumer(harness.policy.folder if harness.place.is_project else None)
        self.reports = KeptReports()
        self._harness = harness
        self._refreshing = threading.Lock()

    def harness(self) -> Harness:
        """With any edit to the policy taken in."""
        with self._refreshing:
            self._harness = self._harness.refreshed()
            return self._harness

    def trust(self) -> None:
        """For an agent's request: deciding has to run the project's hooks, as `goppi decide` does."""
        with self._refreshing:
            if not self._harness.policy.trusted:
                if notice := trust_to_run(self._harness.place, os.environ):
                    warn(f"goppi: {notice}")
                self._harness = Harness(self._harness.place, os.environ, trusted=True)


class Visit:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.site: Site = request.app.state.site
        self.holder: Holder | None = request.state.holder

    @cached_property
    def harness(self) -> Harness:
        return self.site.harness()

    @property
    def engine(self) -> Engine:
        return self.harness.engine

    @property
    def name(self) -> str:
        assert self.holder
        return self.holder.name

    @property
    def body(self) -> bytes:
        body: bytes = self.request.state.body
        return body

    @cached_property
    def form(self) -> dict[str, str]:
        """A browser sends every line break as CRLF, whatever was typed."""
        fields = parse_qsl(self.body.decode(errors="replace"), keep_blank_values=True)
        return {name: value.replace("\r\n", "\n") for name, value in fields}

    def find_ticket(self, ticket_id: str) -> Ticket:
        with or_not_found():
            return self.harness.approvals.get(ticket_id)

    def find_suite(self, name: str) -> SuiteReport:
        """Only in the store. The commands also take a file's path, which a request must not."""
        with or_not_found():
            return self.site.reports.load(self.engine, resolve_suite(self.engine, name) or name)

    def find_matrix(self, matrix_id: str) -> MatrixReport:
        with or_not_found():
            return load_matrix(self.engine, matrix_id, self.site.reports.load)

    def latest_suites(self, limit: int) -> list[SuiteReport]:
        return list_suites(self.engine, limit, self.site.reports.load)

    def resume_if_suspended(self, run_id: str) -> None:
        if target := resume_target(self.engine, run_id):
            self.resume(target)

    def resume(self, target: str) -> None:
        if self.engine.policy.trusted:
            self.site.resumer.start(target)
        else:  # `goppi resume` would trust the project, where nobody reads that it did.
            self.site.resumer.refuse(target, UNTRUSTED)

    def page(self, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
        shared: dict[str, Any] = {"query": dict(self.request.query_params), "is_refusal": status >= 400}
        shared["is_posted"] = self.request.method == "POST"
        if self.holder and self.holder.role == "approve":
            shared |= {"person": self.name, "project": self.site.project}
            if status < 400:
                shared["policy_errors"] = self.engine.errors
                shared["untrusted"] = ignores_parts(self.engine.policy) and UNTRUSTED
        return HTMLResponse(render(template, **shared, **values), status)


def decode_json(text: bytes | str, kind: type[Body], what: str) -> Body:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(f"{what} cannot be read as JSON: {error}.") from None


def json_response(value: object, status: int = 200) -> Response:
    return Response(encode(value), status, media_type="application/json")


def see(address: str) -> RedirectResponse:
    return RedirectResponse(address, 303)


def status_of(error: GoppiError) -> int:
    return 409 if isinstance(error, Refused) else 400 if isinstance(error, UsageError) else 503


@contextlib.contextmanager
def or_not_found() -> Iterator[None]:
    """Around a look-up by id, where the only way to ask wrongly is to name something that does not exist."""
    try:
        yield
    except UsageError as error:
        raise HTTPException(404, str(error)) from None


# These are coroutines so that they take no thread from the pool.
async def _anyone(request: Request) -> Visit:
    return Visit(request)


async def _approver(request: Request) -> Visit:
    if request.state.holder.role != "approve":
        raise HTTPException(403, "This is the submit token, for /api/decide. Here, send the approver token.")
    return Visit(request)


async def _submitter(request: Request) -> Visit:
    if request.state.holder.role != "submit":
        raise HTTPException(403, "This is an approver token. Send events with the submit token of `goppi serve`.")
    return Visit(request)


Anyone = Annotated[Visit, Depends(_anyone)]
Approver = Annotated[Visit, Depends(_approver)]
Submitter = Annotated[Visit, Depends(_submitter)]

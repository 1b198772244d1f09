"""Sends one notice to each recipient. As a program, it reads the notice from standard input and records failures."""

import os
import re
import sys
import urllib.request
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from goppi.core.extras import needs_extra
from goppi.core.masking import MASK, Masker, encode
from goppi.core.notices import Notification, needs_apprise
from goppi.core.policy import Policy
from goppi.core.settings import Settings
from goppi.core.text import one_line
from goppi.core.tickets import FailedNotice, Ticket
from goppi.engine.notice_text import body_of, title_of
from goppi.engine.notifications import Notice, Recipient, notice_for, record_failure
from goppi.store.opening import open_store
from goppi.system.processes import run_process

_SECONDS = 15


def send(notice: Notice) -> Iterator[FailedNotice]:
    """Yields each failure. No recipient waits for another's answer."""
    with ThreadPoolExecutor() as pool:
        errors = pool.map(lambda recipient: _try(notice, recipient), notice.recipients)
        for recipient, error in zip(notice.recipients, errors, strict=True):
            if error:
                ticket = notice.ticket
                yield FailedNotice(ticket.run_id, ticket.id, recipient.written_at, error, datetime.now(UTC))


def send_test(notifications: Sequence[Notification], policy: Policy) -> list[FailedNotice]:
    now = datetime.now(UTC)
    ticket = Ticket(
        id="test",
        run_id="test",
        kind="approval",
        action="a test",
        reason="Nothing waits.",
        options=[],
        checkpoint="",
        created_at=now,
        expires_at=now,
    )
    return list(send(notice_for(notifications, ticket, policy, os.environ)))


def _try(notice: Notice, recipient: Recipient) -> str | None:
    try:
        address = Notification(run=recipient.run, url=recipient.url).address(notice.environ)
    except KeyError as error:
        return f"The environment variable {error.args[0]} is not set where the agent runs."
    try:
        if recipient.run:
            _run(notice, recipient.run)
        elif needs_apprise(address):
            _apprise(notice, address)
        else:
            _post(notice, address)
    except Exception as error:
        return one_line(Masker(notice.environ).text(_without(address, str(error) or type(error).__name__)), 300)
    return None


def _without(address: str, message: str) -> str:
    """Libraries quote an address whole or in pieces."""
    pieces = {address, *re.split(r"[/:@?&=\s]+", address.partition("://")[2] or address)}
    for piece in sorted((piece for piece in pieces if len(piece) >= 4), key=len, reverse=True):
        message = message.replace(piece, MASK)
    return message


def _run(notice: Notice, command: str) -> None:
    environ = {**notice.environ, "GOPPI_TICKET": notice.ticket.id}
    finished = run_process(command, cwd=notice.root, environ=environ, timeout=_SECONDS, stdin=encode(notice.ticket))
    if finished.exit_code != 0:
        raise OSError(f"The command {finished.failure()}")


def _post(notice: Notice, address: str) -> None:
    body = {"text": f"{title_of(notice.root)}\n{body_of(notice.ticket)}", **msgspec.to_builtins(notice.ticket)}
    request = urllib.request.Request(address, encode(body), {"Content-Type": "application/json"})
    urllib.request.urlopen(request, timeout=_SECONDS).close()


def _apprise(notice: Notice, address: str) -> None:
    with needs_extra("notify", "This address"):
        import apprise

    service = apprise.Apprise()
    if not service.add(address):
        raise ValueError("Apprise cannot read this address.")
    if not service.notify(body_of(notice.ticket), title_of(notice.root), body_format=apprise.NotifyFormat.TEXT):
        raise OSError(f"{service[0].service_name} could not be reached, or refused the notice.")


def main() -> None:
    notice = msgspec.json.decode(sys.stdin.buffer.read(), type=Notice)
    os.environ.clear()
    os.environ.update(notice.environ)  # For the agent's proxy and certificates.
    root = Path(notice.root)
    policy = Policy(folder=root, root=root, runs=Path(notice.runs), settings=Settings(store=notice.store))
    for failure in send(notice):
        record_failure(open_store(policy, notice.environ), failure)


if __name__ == "__main__":
    main()

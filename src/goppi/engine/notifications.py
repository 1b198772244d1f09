"""Tells a command or a webhook about a new ticket. A failure is a warning: the ticket is in the queue regardless."""

import time
from collections.abc import Iterable

from goppi.core.callers import Caller
from goppi.core.hooks import Notification
from goppi.core.masking import encode
from goppi.core.policy import Policy
from goppi.core.tickets import Ticket

TIMEOUT = 5.0


def notify(notifications: Iterable[Notification], ticket: Ticket, policy: Policy, caller: Caller) -> None:
    for notification in notifications:
        timeout = TIMEOUT if caller.deadline is None else max(min(TIMEOUT, caller.deadline - time.monotonic()), 0.1)
        try:
            _send(notification, ticket, policy, caller, timeout)
        except Exception as error:
            warn(f"{notification.at}: the notification of ticket {ticket.id} failed: {error}")


def warn(message: str) -> None:
    import logging

    logging.getLogger("goppi").warning(message)


def _send(notification: Notification, ticket: Ticket, policy: Policy, caller: Caller, timeout: float) -> None:
    if notification.run:
        from goppi.system.processes import run_process

        environ = {**caller.environ, "GOPPI_TICKET": ticket.id}
        finished = run_process(
            notification.run, cwd=policy.root, environ=environ, timeout=timeout, stdin=encode(ticket)
        )
        if finished.exit_code != 0:
            raise OSError(f"the command {finished.failure()}")
    elif notification.url:
        import urllib.request

        import msgspec

        # Chat webhooks show `text`. It holds nothing that the agent wrote, which they would read as markup.
        body = {"text": f"goppi: ticket {ticket.id} waits for a person.", **msgspec.to_builtins(ticket)}
        request = urllib.request.Request(notification.url, encode(body), {"Content-Type": "application/json"})
        urllib.request.urlopen(request, timeout=timeout).close()

"""Tells people of a hold. Another process does the sending, so a slow service never delays a decision."""

import importlib.util
import os.path
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

import msgspec
from msgspec import Struct

from goppi.core.errors import Problem, describe_error
from goppi.core.extras import install_command
from goppi.core.masking import encode
from goppi.core.notices import Notification, needs_apprise
from goppi.core.policy import Policy
from goppi.core.storage import Store
from goppi.core.tickets import FailedNotice, Ticket

FAILURES_KIND = "failed-notices"
"""A journal for each run that has any."""


class Recipient(Struct):
    run: str | None
    url: str | None
    written_at: str


class Notice(Struct):
    """All that the sending process needs."""

    ticket: Ticket
    recipients: list[Recipient]
    root: str
    runs: str
    store: str | None
    environ: dict[str, str]


def notice_for(
    notifications: Sequence[Notification], ticket: Ticket, policy: Policy, environ: Mapping[str, str]
) -> Notice:
    places = {(each.run, each.url): f"{os.path.basename(each.at.file)}:{each.at.line}" for each in notifications}
    recipients = [Recipient(run, url, place) for (run, url), place in places.items()]
    runs = str(policy.runs or policy.folder / "runs")
    # An environment may hold bytes that JSON cannot.
    portable = {name: value for name, value in environ.items() if not _has_surrogates(name + value)}
    return Notice(ticket, recipients, str(policy.root), runs, policy.settings.store, portable)


def _has_surrogates(text: str) -> bool:
    return not text.isascii() and any("\ud800" <= character <= "\udfff" for character in text)


def send_later(notice: Notice, store: Store, now: datetime) -> None:
    from goppi.system.detached import start_module

    try:
        start_module("goppi.engine.notice_sending", stdin=encode(notice))
    except OSError as error:
        ticket = notice.ticket
        for recipient in notice.recipients:
            record_failure(
                store, FailedNotice(ticket.run_id, ticket.id, recipient.written_at, describe_error(error), now)
            )


def record_failure(store: Store, failure: FailedNotice) -> None:
    journal = store.journal(FAILURES_KIND, failure.run_id)
    with journal.locked():
        journal.append(encode(failure))


def failed_notices(store: Store, run_id: str | None = None) -> list[FailedNotice]:
    """Of one run or of all, oldest first."""
    failures = []
    for name in [run_id] if run_id else store.journal_names(FAILURES_KIND):
        for line in store.journal(FAILURES_KIND, name).lines():
            try:
                failures.append(msgspec.json.decode(line, type=FailedNotice))
            except (msgspec.DecodeError, UnicodeError):
                warn(f"The record of a failed notice in run {name} is damaged, and is left out.")
    return sorted(failures, key=lambda failure: failure.at)


def every_notification(policy: Policy) -> list[Notification]:
    return [*policy.settings.notify, *(each for hook in policy.hooks for each in hook.notify)]


def notification_problems(notifications: Sequence[Notification]) -> Iterator[Problem]:
    for each in notifications:
        if needs_apprise(each.url or "") and not importlib.util.find_spec("apprise"):
            yield each.at.problem(
                f"this address needs Apprise. Install it with: {install_command('notify')}", "warning"
            )


def warn(message: str) -> None:
    import logging

    logging.getLogger("goppi").warning(message)

"""What one hook call leaves for later ones about the host: how far its transcripts are read, and what it has sent.

Without them transcripts are read again, and the engine knows the repeats. The host lists its schedule after each turn.
"""

import contextlib
import os
import time
from collections.abc import Container, Iterator
from typing import TypeVar

import msgspec
from msgspec import Struct

from goppi.core.events import Usage
from goppi.core.storage import Store

Value = TypeVar("Value")

NOTES_VERSION = 1
_FILE = "host.json"
_REMEMBERED = 32
_REMEMBERED_DELIVERIES = 128  # A host may give all the calls of a reply to one hook before the next gets any.
_SAME_DELIVERY_SECONDS = 60


class Cursor(Struct, array_like=True):
    offset: int = 0
    """Where the first unfinished line starts."""
    size: int = 0


class Delivery(Struct, array_like=True):
    digest: str
    time: float
    scopes: list[str]


class Schedule(Struct):
    """The hashes of the prompts that the host will submit on a timer."""

    recurring: set[str] = set()
    once: dict[str, int] = {}


class Notes(Struct, kw_only=True):
    v: int = NOTES_VERSION
    cursors: dict[str, Cursor] = {}
    counted: dict[str, Usage] = {}
    """What has been reported of the latest model calls, by id."""
    unlisted: dict[str, Usage] = {}
    """What has been reported of the spending that only the host's total shows, by model."""
    deliveries: list[Delivery] = []
    edited: dict[str, str] = {}
    """The hash of the arguments that an approver gave a call, by call id."""
    unanswered: dict[str, list[str]] = {}
    """For a host that gives calls no id: the ids made up for those that have no result yet, each with its hashes."""
    untold: str = ""
    """Words for the agent from an event whose answer the host ignores."""
    sent_back: str = ""
    """Why the last answer was sent back, for a host that submits those words as a prompt."""
    stop_reason: str | None = None
    """That of an unfinished reply, for a host that tells it in another event than the answer."""
    branch_notice: str = ""
    """What the person was last told about a branch that lacks the policy."""
    hook_files: dict[str, str] = {}
    """The files of the project's hooks, by id, at the last event, so that their going is noticed whatever took them."""
    told_failures: int = 0
    """How many of the run's failed notices the person has been shown."""
    is_paused: bool = False
    """The main agent has stopped to wait for a subagent, and has not answered since."""
    schedule: Schedule = msgspec.field(default_factory=Schedule)

    def is_behind(self, transcript: str) -> bool:
        try:
            return os.stat(transcript).st_size != self.cursors.get(transcript, _START).size
        except OSError:
            return False

    def new_lines(self, transcript: str) -> Iterator[bytes]:
        """Those written since the last time. A line that is still being written comes again."""
        cursor = self.cursors.get(transcript, _START)
        with contextlib.suppress(FileNotFoundError), open(transcript, "rb", buffering=1 << 18) as lines:
            was_replaced = os.fstat(lines.fileno()).st_size < cursor.size
            offset = lines.seek(0 if was_replaced else cursor.offset)
            size = offset
            for line in lines:
                size += len(line)
                offset = size if line.endswith(b"\n") else offset
                yield line
            self.cursors[transcript] = Cursor(offset, size)

    def is_echo(self, digest: str, scope: str) -> bool:
        """Whether the hook of another scope has just delivered this very event."""
        now = time.time()
        latest = self.deliveries[-_REMEMBERED_DELIVERIES:]
        self.deliveries = [seen for seen in latest if now - seen.time < _SAME_DELIVERY_SECONDS]
        for seen in self.deliveries:
            if seen.digest == digest and scope not in seen.scopes:
                seen.scopes.append(scope)
                return True
        self.deliveries.append(Delivery(digest, now, [scope]))
        return False

    def answered(self, digest: str, running: Container[str]) -> str | None:
        """The id of the call that a result is for. The latest, since one that the host itself refused stays here."""
        alike = (call_id for call_id in reversed(self.unanswered) if digest in self.unanswered[call_id])
        found = next((call_id for call_id in alike if call_id in running), None)
        self.unanswered.pop(found or "", None)
        return found


_START = Cursor()
_decoder = msgspec.json.Decoder(Notes)


def remember(latest: dict[str, Value], key: str, value: Value) -> None:
    latest[key] = value
    if len(latest) > _REMEMBERED:
        del latest[next(iter(latest))]


def read_notes(store: Store, run_id: str) -> Notes:
    if notes := _stored(store, run_id):
        return notes
    with _locked(store, run_id):  # They are missing while another hook saves them.
        return _stored(store, run_id) or Notes()


@contextlib.contextmanager
def editing_notes(store: Store, run_id: str) -> Iterator[Notes]:
    with _locked(store, run_id):
        notes = _stored(store, run_id) or Notes()
        yield notes
        store.write_file(run_id, _FILE, msgspec.json.encode(notes), is_cache=True)


def _stored(store: Store, run_id: str) -> Notes | None:
    try:
        notes = _decoder.decode(store.read_file(run_id, _FILE) or b"")
    except msgspec.DecodeError:
        return None
    return notes if notes.v == NOTES_VERSION else None


def _locked(store: Store, run_id: str) -> contextlib.AbstractContextManager[bool]:
    # A few shared locks, not one for each run, so that none is left behind when a run is pruned.
    return store.exclusive(f"host-notes-{sum(run_id.encode()) % 64}")

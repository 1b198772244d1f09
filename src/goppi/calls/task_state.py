"""`task.state`: a trial's own data, such as a database, shared by every process of the trial through the store."""

import contextlib
import copy
import functools
import inspect
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from goppi.core.data_changes import DataChange, apply_changes, changes_between, require_json
from goppi.core.masking import encode
from goppi.core.storage import Store

STATE_KIND = "task_state"
"""A journal for each trial that has a state. It is not masked, and is removed when the trial ends."""


class _Entry(Struct, omit_defaults=True):
    start: msgspec.Raw = msgspec.Raw()
    changes: list[DataChange] = []


class _StubCall(threading.local):
    closing: contextlib.ExitStack | None = None


_stub_call = _StubCall()
_open: dict[str, "SharedState"] = {}


class SharedState:
    """This process's copy. Code changes `value` in place, and `save` merges that with what other processes did."""

    def __init__(self, store: Store, run_id: str) -> None:
        self._journal = store.journal(STATE_KIND, run_id)
        self._lock, self._is_held = threading.RLock(), False
        self._stored: dict[str, Any] = {}
        self.value: dict[str, Any] = {}

    @classmethod
    def of(cls, store: Store, run_id: str) -> "SharedState":
        return _open.get(run_id) or _open.setdefault(run_id, cls(store, run_id))

    def current(self) -> dict[str, Any]:
        """A stub that asks has the state to itself until it returns, so parallel calls lose no update."""
        if closing := _stub_call.closing:
            _stub_call.closing = None
            closing.enter_context(self._held())
            closing.callback(self.save)
        with self._lock:
            if news := list(self._journal.unseen()):
                self._take(news, self._unsaved())
        return self.value

    def save(self) -> None:
        """Raises `UsageError` if `value` holds something other than JSON data."""
        with self._lock:
            if not (own := self._unsaved()):
                self._take(self._journal.unseen(), own)
                return
            for change in own:
                parent = "".join(f"[{key!r}]" for key in change.keys[:-1])
                require_json({change.keys[-1]: change.value}, f"task.state{parent}")
            with self._held():
                self._take(self._journal.unseen(), own)
                self._journal.append(encode(_Entry(changes=own)))
                apply_changes(self._stored, own)

    def _unsaved(self) -> list[DataChange]:
        return list(changes_between(self._stored, self.value))

    def _take(self, lines: Iterable[bytes], own: list[DataChange]) -> None:
        """Where both have changed one value, this process's change is the later."""
        entries = [msgspec.json.decode(line, type=_Entry) for line in lines]
        for entry in entries:
            _apply(self._stored, entry)
        if entries and own:
            merged = apply_changes(copy.deepcopy(self._stored), own)
            own[:] = changes_between(self._stored, merged)
            apply_changes(self.value, list(changes_between(self.value, merged)))
        else:
            for entry in entries:
                _apply(self.value, entry)

    @contextlib.contextmanager
    def _held(self) -> Iterator[None]:
        with self._lock:
            was_held, self._is_held = self._is_held, True
            try:
                with contextlib.nullcontext() if was_held else self._journal.locked():
                    yield
            finally:
                self._is_held = was_held


def _apply(data: dict[str, Any], entry: _Entry) -> None:
    data.update(msgspec.json.decode(entry.start) if entry.start else {})
    apply_changes(data, entry.changes)


def begin_state(store: Store, run_id: str, start: bytes) -> None:
    """`start` is a JSON object on one line."""
    journal = store.journal(STATE_KIND, run_id)
    with journal.locked():
        journal.append(encode(_Entry(start=msgspec.Raw(start))))


def save_state(run_id: str) -> None:
    """Free where this process has not used the state."""
    if state := _open.get(run_id):
        state.save()


def stored_changes(store: Store, run_id: str) -> list[DataChange]:
    """All that the trial has done to its state so far, in order."""
    entries = (msgspec.json.decode(line, type=_Entry) for line in store.journal(STATE_KIND, run_id).lines())
    return [change for entry in entries for change in entry.changes]


def end_state(store: Store, run_id: str, *, may_resume: bool = False) -> None:
    _open.pop(run_id, None)
    if not may_resume:
        store.remove_journal(STATE_KIND, run_id)


def as_stub(function: Callable[..., Any]) -> Callable[..., Any]:
    """An async one shares its thread with others, so it cannot hold the state while it waits."""
    if inspect.iscoroutinefunction(function):
        return function

    @functools.wraps(function)
    def stub(**arguments: Any) -> Any:
        outer = _stub_call.closing
        with contextlib.ExitStack() as _stub_call.closing:
            try:
                return function(**arguments)
            finally:
                _stub_call.closing = outer

    return stub

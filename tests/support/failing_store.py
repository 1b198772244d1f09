"""A store of any kind, whose operations can be made to fail one after another.

for number in itertools.count():
    store = FailingStore(MemoryStore())
    store.fail_at(number, "once")
    ...
    if not store.has_failed: break
"""

import contextlib

from goppi.core.errors import StoreError
from goppi.core.storage import JournalReplaced

WAYS = ("once", "from then on", "after it took effect", "killed")

_JOURNALS = ("trace", "journal")
_LOCKS = ("locked", "exclusive")


class Killed(BaseException):
    """No handler of errors sees it, and nothing is stored after it."""


class _Watched:
    def __init__(self, inner, store):
        self._inner, self._store = inner, store

    def __getattr__(self, name):
        found = getattr(self._inner, name)
        if name == "documents":
            return _Watched(found, self._store)
        if name in _JOURNALS:
            return lambda *names: _WatchedJournal(lambda: found(*names), self._store)
        if name in _LOCKS:
            return lambda *given, **options: self._lock(name, found(*given, **options))
        if callable(found):
            return lambda *given, **options: self._store.operate(name, lambda: found(*given, **options))
        return found

    @contextlib.contextmanager
    def _lock(self, name, lock):
        with lock as result:
            self._store.operate(name, lambda: None)
            yield result
        self._store.operate("unlock", lambda: None)


class _WatchedJournal(_Watched):
    """A journal whose append has failed does not know of those lines, even if they were stored."""

    def __init__(self, open_journal, store):
        super().__init__(open_journal(), store)
        self._open, self._starts_over = open_journal, False

    def append(self, *lines, sync=False):
        try:
            self._store.operate("append", lambda: self._inner.append(*lines, sync=sync))
        except StoreError:
            self._inner, self._starts_over = self._open(), True
            raise

    def unseen(self):
        if self._starts_over:
            self._starts_over = False
            raise JournalReplaced("Read it again.")
        return self._store.operate("unseen", self._inner.unseen)


class FailingStore(_Watched):
    def __init__(self, inner):
        super().__init__(inner, self)
        self.mend()

    def fail_at(self, number, way):
        """Counts from 0, starting now."""
        self._left, self._way, self.has_failed = number, way, False

    def mend(self):
        self._left, self._way, self.has_failed = None, None, False

    def operate(self, name, operation):
        is_due = self._left == 0 or (self.has_failed and self._way in ("from then on", "killed"))
        self._left = None if self._left is None else self._left - 1
        if not is_due:
            return operation()
        self.has_failed = True
        if self._way == "after it took effect":
            operation()
        raise Killed if self._way == "killed" else StoreError(f"The store failed at {name}.")

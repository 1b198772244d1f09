"""Connections and advisory locks. Every failure is a `StoreError` that does not show the password."""

import contextlib
import hashlib
import os
import re
import select
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import psycopg
import sqlalchemy as sql
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from goppi.core.errors import StoreError
from goppi.store.postgres.migrations import migrate

_POOL_SIZE = 8
_WAIT_SECONDS = 30
_CLIENT_DEFAULTS = {"connect_timeout": 5, "keepalives_idle": 30, "tcp_user_timeout": 15_000}
# Keep-alives free the locks of a machine that vanished, within a minute.
_SESSION = "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"


class Database:
    """Connects at first use, so that loading a workspace needs no server."""

    def __init__(self, url: str) -> None:
        given = _read_address(url)
        self._conninfo = make_conninfo(**{"application_name": "goppi", **_CLIENT_DEFAULTS, **given})
        port = str(given.get("port", ""))
        self.address = sql.URL.create(
            "postgresql",
            username=given.get("user"),
            host=given.get("host"),
            port=int(port) if port.isdigit() else None,
            database=given.get("dbname"),
        )
        self._is_migrated = False
        self._start_pool()

    def _start_pool(self) -> None:
        self._process = os.getpid()
        self._thread = threading.local()
        self._pool = sql.QueuePool(
            self._connect_pooled,  # type: ignore[arg-type]
            pool_size=_POOL_SIZE,
            max_overflow=0,
            timeout=_WAIT_SECONDS,
            reset_on_return=None,
        )
        sql.event.listen(self._pool, "checkout", _replace_if_dropped)

    def execute(self, statement: str, values: Mapping[str, Any] | None = None) -> list[tuple[Any, ...]]:
        """Runs one statement as its own transaction."""
        with self._connection() as connection, self._failing_closed():
            cursor = connection.execute(statement, values, binary=True)
            return cursor.fetchall() if cursor.rownumber is not None else []

    @contextlib.contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """A short lock. Statements inside use its connection, so none can land after the lock is lost."""
        with self._connection() as connection:
            key = {"key": _lock_key(name)}
            try:
                self.execute("SELECT pg_advisory_lock(%(key)s)", key)
            except BaseException:
                connection.close()  # An interrupted request may still be granted.
                raise
            try:
                yield
            finally:
                try:
                    self.execute("SELECT pg_advisory_unlock(%(key)s)", key)
                except StoreError:
                    connection.close()

    @contextlib.contextmanager
    def exclusive(self, name: str, wait: bool) -> Iterator[bool]:
        """A lock that may be held for hours, on a connection of its own."""
        take = "SELECT true FROM pg_advisory_lock(%s)" if wait else "SELECT pg_try_advisory_lock(%s)"
        with self._failing_closed():
            connection = self._connect()
        with contextlib.closing(connection):
            with self._failing_closed():
                [(is_ours,)] = connection.execute(take, [_lock_key(name)])
            try:
                yield is_ours
            finally:
                with contextlib.suppress(psycopg.Error):  # Closing frees it too, but only a moment later.
                    connection.execute("SELECT pg_advisory_unlock_all()")

    def close(self) -> None:
        self._pool.dispose()

    @contextlib.contextmanager
    def _connection(self) -> Iterator[psycopg.Connection]:
        if self._process != os.getpid():  # A forked child must not use its parent's connections.
            self._start_pool()
        if held := getattr(self._thread, "connection", None):
            yield held
            return
        with self._failing_closed():
            lease = self._pool.connect()
        self._thread.connection = lease.dbapi_connection
        try:
            yield self._thread.connection
        finally:
            self._thread.connection = None
            lease.close()

    def _connect_pooled(self) -> psycopg.Connection:
        connection = self._connect()
        connection.execute(f"SET lock_timeout = '{_WAIT_SECONDS}s'")
        return connection

    def _connect(self) -> psycopg.Connection:
        connection = psycopg.connect(self._conninfo, autocommit=True)
        try:
            connection.execute(_SESSION)
            if not self._is_migrated:
                migrate(connection)
                self._is_migrated = True
        except BaseException:
            connection.close()
            raise
        return connection

    @contextlib.contextmanager
    def _failing_closed(self) -> Iterator[None]:
        try:
            yield
        except (psycopg.Error, sql.exc.SQLAlchemyError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise StoreError(f"The store at {self.address} cannot be used: {cause}") from error


def _read_address(url: str) -> dict[str, Any]:
    """The driver's own message would quote the address, and an unescaped password ends up in other parts of it."""
    try:
        given: dict[str, Any] = conninfo_to_dict(url.replace("postgresql+psycopg://", "postgresql://", 1))
    except psycopg.Error:
        given = {"port": "unreadable"}
    if "@" in given.get("host", "") + given.get("dbname", "") or not re.fullmatch(r"[\d,]*", given.get("port", "")):
        raise StoreError(
            "The store's address cannot be read. Write it as postgresql://USER@HOST:PORT/DATABASE,"
            " and put the password in PGPASSWORD or ~/.pgpass."
        )
    return given


def _replace_if_dropped(connection: psycopg.Connection, *_: object) -> None:
    """A server says nothing to an idle connection unless it is ending it, so this needs no round trip."""
    if connection.closed:
        raise sql.exc.DisconnectionError
    waiting = select.poll()
    waiting.register(connection.fileno(), select.POLLIN)
    if waiting.poll(0):
        raise sql.exc.DisconnectionError


def _lock_key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)

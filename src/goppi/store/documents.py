"""Documents in one SQL table, the same on SQLite and PostgreSQL."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator, Mapping

import sqlalchemy as sql

from goppi.core.errors import StoreError

SQLITE_VERSION = 1

tables = sql.MetaData()
documents = sql.Table(
    "goppi_documents",
    tables,
    sql.Column("kind", sql.Text, primary_key=True),
    sql.Column("key", sql.Text, primary_key=True),
    sql.Column("value", sql.LargeBinary, nullable=False),
)

_PUT = sql.text(
    "INSERT INTO goppi_documents (kind, key, value) VALUES (:kind, :key, :value)"
    " ON CONFLICT (kind, key) DO UPDATE SET value = excluded.value"
)


@contextlib.contextmanager
def transaction(database: sql.Engine) -> Iterator[sql.Connection]:
    try:
        with database.begin() as connection:
            yield connection
    except sql.exc.SQLAlchemyError as error:
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        raise StoreError(f"The store at {database.url} cannot be used: {cause}") from error


class SqlDocuments:
    def __init__(self, database: sql.Engine) -> None:
        self._database = database

    def get(self, kind: str, key: str) -> bytes | None:
        query = sql.select(documents.c.value).where(documents.c.kind == kind, documents.c.key == key)
        with transaction(self._database) as connection:
            value: bytes | None = connection.scalar(query)
        return value

    def all(self, kind: str) -> dict[str, bytes]:
        query = sql.select(documents.c.key, documents.c.value).where(documents.c.kind == kind)
        with transaction(self._database) as connection:
            return {key: value for key, value in connection.execute(query)}  # noqa: C416 - a result is no mapping.

    def put(self, kind: str, values: Mapping[str, bytes]) -> None:
        if values:
            with transaction(self._database) as connection:
                connection.execute(_PUT, [{"kind": kind, "key": key, "value": value} for key, value in values.items()])

    def erase(self, kind: str, *keys: str) -> None:
        if keys:
            erase = documents.delete().where(documents.c.kind == kind, documents.c.key == sql.bindparam("erased"))
            with transaction(self._database) as connection:
                connection.execute(erase, [{"erased": key} for key in keys])


def open_sqlite(path: str) -> SqlDocuments:
    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(path, timeout=60, check_same_thread=False)
        connection.execute("PRAGMA secure_delete = ON")  # An erased secret must not linger in a free page.
        return connection

    if not os.path.exists(path):
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    database = sql.create_engine(sql.URL.create("sqlite", database=path), creator=connect, poolclass=sql.NullPool)
    with transaction(database) as connection:
        version = connection.exec_driver_sql("PRAGMA user_version").scalar_one()
        if version > SQLITE_VERSION:
            raise StoreError(f"{path} has format {version}; this goppi reads up to {SQLITE_VERSION}. Upgrade goppi.")
        if version == 0:
            documents.create(connection, checkfirst=True)
            connection.exec_driver_sql(f"PRAGMA user_version = {SQLITE_VERSION}")
    return SqlDocuments(database)

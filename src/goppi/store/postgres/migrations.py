"""The tables, as the steps that build them. A released step never changes; a new format adds one."""

import psycopg

from goppi.core.errors import StoreError

MIGRATIONS = [
    """
    CREATE TABLE goppi_journals (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        kind text NOT NULL,
        key text NOT NULL,
        name bytea NOT NULL,
        size bigint NOT NULL,
        modified timestamptz NOT NULL DEFAULT now(),
        UNIQUE (kind, key)
    );
    CREATE TABLE goppi_lines (
        journal bigint REFERENCES goppi_journals ON DELETE CASCADE,
        number bigint,
        line bytea NOT NULL,
        PRIMARY KEY (journal, number)
    );
    CREATE TABLE goppi_files (run text, name text, content bytea NOT NULL, PRIMARY KEY (run, name));
    CREATE TABLE goppi_documents (kind text, key text, value bytea NOT NULL, PRIMARY KEY (kind, key));
    """,
]

_CREATE_HISTORY = """
    CREATE TABLE IF NOT EXISTS goppi_migrations (
        version integer PRIMARY KEY,
        applied timestamptz NOT NULL DEFAULT now()
    )
"""


def migrate(connection: psycopg.Connection) -> None:
    """Applies the missing steps, all or none. With none missing, the user needs no right to create tables."""
    if _version(connection) == len(MIGRATIONS):
        return
    with connection.transaction():
        connection.execute("SELECT pg_advisory_xact_lock(hashtext('goppi_migrations'))")
        connection.execute(_CREATE_HISTORY)
        for version in range(_version(connection), len(MIGRATIONS)):
            connection.execute(MIGRATIONS[version])
            connection.execute("INSERT INTO goppi_migrations (version) VALUES (%s)", [version + 1])


def _version(connection: psycopg.Connection) -> int:
    try:
        [(version,)] = connection.execute("SELECT coalesce(max(version), 0) FROM goppi_migrations")
    except psycopg.errors.UndefinedTable:
        return 0
    if version > len(MIGRATIONS):
        raise StoreError(f"The database has format {version}; this goppi reads up to {len(MIGRATIONS)}. Upgrade goppi.")
    return int(version)

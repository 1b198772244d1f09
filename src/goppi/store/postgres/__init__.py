"""The store for a team: traces, tickets and budgets in one PostgreSQL database."""

from goppi.core.extras import needs_extra

with needs_extra("postgres", "A PostgreSQL store"):
    from goppi.store.postgres.store import PostgresStore

__all__ = ["PostgresStore"]

"""Files of SQL: finds the first statement that loses data, and its line."""

import functools
import re
from collections.abc import Iterator

from goppi.shell.analyzers.statements import blanked, destructive_statement

INCLUDE = re.compile(
    r"""^[ \t]*(\\ir?|\\include(?:_relative)?|\.read|source|\\\.)[ \t]+['"]?([^\s;'"]+)""", re.I | re.M
)
_ROWS = re.compile(r"^copy\b[^\n]*\bfrom stdin[^\n]*\n.*?(?:^\\\.$|\Z)", re.IGNORECASE | re.MULTILINE | re.DOTALL)
_MAY_DESTROY = re.compile(
    r"\b(?:drop|truncate|delete|update|remove|flush\w*|purge|reset|replace|overwrite|shutdown|discard|restore"
    r"|pg_drop_\w+|create)\b",
    re.IGNORECASE,
)
_REDEFINES = re.compile(
    r"\s*(?:drop\s+(?:index|trigger|policy|function|procedure|view|rule)\b(?!.*\bcascade\b)|revoke\s)", re.I | re.S
)
"""Everyday steps of a migration. They lose no rows."""
_CREATES = re.compile(r"\s*create\s+(?:temp\w*\s+|unlogged\s+)?table\s+(?!if\b)([^\s(]+)", re.IGNORECASE)
_EMPTIES = re.compile(r"(?:drop table(?: if exists)?|truncate(?: table)?|delete from|update) ([^\s,]+)(?: |$)", re.I)
_ENDS_IN_ROLLBACK = re.compile(r"\s*begin\s*;.*;\s*rollback[\s;]*", re.IGNORECASE | re.DOTALL)


@functools.lru_cache(maxsize=32)
def first_loss(sql: str) -> tuple[int, str] | None:
    """The row, from 0, and the start of the statement. Tables that the file itself creates have nothing to lose."""
    sql = _ROWS.sub(lambda rows: "\n" * rows[0].count("\n"), sql)
    code = blanked(sql)
    if _ENDS_IN_ROLLBACK.fullmatch(code) and not destructive_statement(sql):
        return None
    created = set()
    for start, end in _statements(code):
        if found := _CREATES.match(code, start, end):
            created.add(found[1].lower())
        elif not _REDEFINES.match(code, start, end) and (statement := destructive_statement(sql[start:end])):
            table = _EMPTIES.match(statement)
            if not table or table[1].lower() not in created:
                return code.count("\n", 0, end - len(code[start:end].lstrip())), statement
    return None


def _statements(code: str) -> Iterator[tuple[int, int]]:
    """Only those that are worth a closer look."""
    end = 0
    while found := _MAY_DESTROY.search(code, end):
        start, end = code.rfind(";", 0, found.start()) + 1, code.find(";", found.end()) + 1 or len(code)
        yield start, end

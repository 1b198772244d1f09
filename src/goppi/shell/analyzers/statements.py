"""Which SQL statements lose data."""

import re

from goppi.shell.values import shown

_NOT_CODE = re.compile(
    r"""\bE'(?:[^'\\]|\\.)*+'|'[^']*+'|--[^\n]*|/\*(?!!).*?(?:\*/|\Z)|(?P<name>"[^"\n]*+")""", re.DOTALL
)
_DESTROYS = re.compile(
    r"""(?:^|[(\n]|\)|\b(?:begin|then|analyze)\b)\s*(?:
        drop\s+(?!temp\w*\s)\w | truncate\s+[\w"`\[] | delete\s+[\w"`\[]
        | remove\s+(?:table|database|namespace)\b | flush\s+(?:logs|binary) | (?:purge|revoke)\s+\w
        | reset\s+(?:master|binary|slave|replica)
        | create\s+or\s+replace\s+(?:table|database|schema)\b | insert\s+overwrite\b | shutdown\b | flush_?all\b
        | \.restore\s )
    | \b(?:detach|then)\s+delete\b | \bpg_drop_replication_slot\b""",
    re.IGNORECASE | re.VERBOSE,
)
_RUNS_STRINGS = re.compile(r"\bexec(?:ute)?\s*+(?:immediate|format)?\s*+\(?\s*+'|\\gexec", re.IGNORECASE)
_ROLLED_BACK = re.compile(
    r"\s*begin\s*;(?:\s*(?:delete|update|insert|select|explain)\b[^;]*+;)++\s*rollback[\s;]*", re.IGNORECASE
)
"""Only changes to rows: some databases commit a change to the schema at once."""
_ON_EVENT = re.compile(r"\b(?:on|after|before|for|or)\s+(?:delete|truncate)\b", re.IGNORECASE)
_ALTERS = re.compile(r"\s*alter\s+table\b", re.IGNORECASE)
_LOSES_COLUMN = re.compile(
    r"\b(?:drop\s+(?!constraint|index|default|not\s|foreign|key)|delete\s+where|truncate\b|discard\b)", re.I
)
_UPDATES = re.compile(r"\s*update\s", re.IGNORECASE)
_NARROWED = re.compile(r"\bwhere\s+(?!(?:1\s*=\s*1|true|1)\s*$)", re.IGNORECASE)
_ROUTINE = re.compile(
    r"""\bcreate\s+(?:or\s+replace\s+)?(?:function|procedure)\b[^;$]{0,2000}+(\$\w*\$).*?(?:\1|\Z)
    | \bcreate\s+trigger\b[^;]{0,2000}?\bbegin\b.{0,20000}?;\s*end\b""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
"""Defining one runs nothing."""


def destructive_statement(sql: str) -> str | None:
    """The start of the first statement that loses data."""
    if _RUNS_STRINGS.search(sql):
        sql = sql.replace("'", ";")
    code = _ON_EVENT.sub(" ", _ROUTINE.sub("create routine", code_of(sql)))
    if _ROLLED_BACK.fullmatch(code):
        return None
    for statement in code.split(";"):
        statement = "\n".join(" ".join(line.split()) for line in statement.split("\n") if line.strip())
        if (
            _DESTROYS.search(statement)
            or (_ALTERS.match(statement) and _LOSES_COLUMN.search(statement))
            or (_UPDATES.match(statement) and not _NARROWED.search(statement))
        ):
            return " ".join(shown(statement).split())[:80]
    return None


def code_of(sql: str) -> str:
    """Without strings and comments, and with nothing in a quoted name that could pass for a statement."""
    return _NOT_CODE.sub(lambda found: re.sub(r"[\s;()]", "_", found["name"]) if found["name"] else " ", sql)


def blanked(sql: str) -> str:
    """With spaces for strings, comments and the bodies of routines, so that all else stays in its place."""

    def blank(found: re.Match[str]) -> str:
        if found.lastgroup == "name":
            return found[0].replace(";", "_")
        return "\n".join(" " * len(line) for line in found[0].split("\n"))

    return _ROUTINE.sub(blank, _NOT_CODE.sub(blank, sql))

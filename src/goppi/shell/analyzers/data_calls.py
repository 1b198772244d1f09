"""The calls of database libraries that remove data, in code of any language."""

import re

_ANY_LANGUAGE = r"""
    drop_?(?:all\w*|current|tables?|database|schema|collections?|if_?exists|columns?|(?:table|schema)_?if_?exists)
    | (?:delete|destroy)_?(?:all|many|by|from)!? | bulk_?delete | force_?delete | _raw_delete
    | truncate_(?:all|tables?) | (?:clear|empty|refresh)_?database | (?:clear|refresh)Schema | clearTable
    | flush_?(?:all|db)
"""
_CALL = re.compile(
    rf"""(?<![\w$-])(?:
        (?P<called>(?i:{_ANY_LANGUAGE}))(?=\s{{0,9}}[('"]|\ [:A-Z])
        | (?<=[.:])(?P<without_brackets>(?i:{_ANY_LANGUAGE}))(?=\s{{0,9}}(?:$|[;.)}}]|end\b|if\b))
        | (?P<shaped>
            truncate(?=\s*\(\s*[){{]) | (?<=connection\.)truncate | (?:(?<=Schema::)|(?<=->))drop
            | sync(?=\s*\(\s*\{{[^}}]{{0,200}}?(?:\b(?:force|alter)|'')\s*:\s*(?:true|!0|1))
            | synchronize(?=\s*\(\s*true)
            | destroy(?=\s*\(\s*\{{\s*(?:where|truncate)\b) | (?<=\.)(?:drop|del|delete)(?=\s*\(\s*(?:\{{\s*\}}\s*)?\))
            | (?<=\.)remove(?=\s*\(\s*\{{\s*\}}) | (?<=\bdb\.)delete | (?<=\.)delete(?=\s*\(\s*\{{\s*where\b)
            | (?:(?<=migrate\.)|(?<=umzug\.))(?:rollback|down) | undoLastMigration
            | (?<=Repo\.)delete!? | (?<=[Rr]epository\.)clear
        )
    )""",
    re.VERBOSE | re.MULTILINE,
)
_ON_RECORDS = re.compile(
    r"(?:->|::)(delete|destroy)\s*\(|\.(destroy!?|delete|update_all)\s*(?:$|[;}]|(?<=all)\()|&:(destroy|delete)\b",
    re.MULTILINE,
)
"""In JavaScript these names belong to sockets and maps."""
_ON_REPOSITORY = re.compile(r"getRepository\(\w+\)\.(clear|delete)\(")


def destructive_call(code: str, has_records: bool) -> str | None:
    """`code` is without its strings' contents and its comments. `has_records` is true of PHP and Ruby."""
    found = _CALL.search(code) or _ON_REPOSITORY.search(code) or (_ON_RECORDS.search(code) if has_records else None)
    return next(filter(None, found.groups())) if found else None

"""Database clients, judged by the statements they are given."""

import re

from goppi.core.tiers import TIER_RANK, Tier
from goppi.shell.call import Call
from goppi.shell.guesses import judge_by_verb
from goppi.shell.values import is_known, shown, starts_unknown, word_set
from goppi.shell.verbs import name_destroys

_STATEMENT_OPTIONS = ("-c", "--command", "-e", "--execute", "-q", "-Q", "--query", "--sql", "--eval", "-cmd",
                      "--query-string", "--statement", "--init-command")  # fmt: skip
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
_READS = re.compile(
    r"\s*(?:$|(?:select|with|show|describe|desc|explain|pragma|use|values|table|begin|commit|rollback)\b"
    r"|\\[dlxtc]|\.(?:tables|schema|mode|headers?|dump|databases|indexes|width))",
    re.IGNORECASE,
)
_CHANGES = re.compile(r"\b(?:insert|update|into|pg_terminate_backend|setval)\b", re.IGNORECASE)
_CALL_DESTROYS = re.compile(
    r"\b(drop|dropDatabase|dropUser|dropAll\w+|delete(?:Many|One)|remove|findOneAndDelete)\s*\("
    r"|\bdelete(?:Many|One)\s*:|\$out\s*:|\b(?:run|admin)Command\s*\(\s*\{\s*(?:drop|delete|shutdown)"
)
_UPDATES_ALL = re.compile(r"\bupdateMany\s*\(\s*\{\s*\}")
_CALL_CHANGES = re.compile(r"\b(?:insert|update|replace|create|rename|save|bulk|findOneAnd|runCommand)\w*\s*\(")
_QUOTED = re.compile(r"""'[^'\n]*'|"[^"\n]*\"""")
_SHELL_ESCAPE = re.compile(r"^\s*(?:\\!|\.shell|\.system|system)\s+(.+)", re.MULTILINE)
_UNSEEN: tuple[Tier, str] = ("irreversible", "runs statements that cannot be seen beforehand")
_DUMPS = ("dump", "dumpall")
_HAVE_SUBCOMMANDS = ("cockroach", "clickhouse")
_IN_A_FILE = ("sqlite3", "sqlite", "duckdb", "litecli")

_REDIS_DESTROYS = re.compile(
    r"(?:\w+\.)?(?:flush\w*|[hx]?del|deluser|delconsumer|delete|unlink|[xl]trim|zremrange\w+|drop\w*|destroy|forget"
    r"|shutdown|swapdb|replicaof|slaveof|failover|reset|segfault)"
).fullmatch
_REDIS_READS = word_set(
    """get mget keys scan info ping ttl pttl type exists dbsize hget hgetall hkeys hlen lrange llen smembers scard
    zrange zcard xrange xlen xinfo strlen monitor memory slowlog"""
)


def dotted(code: str) -> str:
    """JavaScript's `a["b"](` as `a.b(`."""
    return re.sub(r"""\[["'](\w+)["']\](?=\()""", r".\1", code)


def destructive_statement(sql: str) -> str | None:
    """The start of the first statement that loses data."""
    if _RUNS_STRINGS.search(sql):
        sql = sql.replace("'", ";")
    code = _ON_EVENT.sub(" ", _code_of(sql))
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


def _code_of(sql: str) -> str:
    """Without strings and comments, and with nothing in a quoted name that could pass for a statement."""
    return _NOT_CODE.sub(lambda found: re.sub(r"[\s;()]", "_", found["name"]) if found["name"] else " ", sql)


def analyze_sql(call: Call) -> None:
    arguments = call.arguments
    texts = arguments.values(*_STATEMENT_OPTIONS) + [word for word in call.operands if " " in word]
    if call.name in _IN_A_FILE:
        texts += [word for word in call.operands[1:] if " " not in word]
    if call.stdin:
        texts.append(call.stdin)
    verdicts = [_judge(call, text) for text in texts]
    files = arguments.values("-f", "--file", "-i", "-init")
    for word in files:
        text = call.ledger.read(word, call.scope)
        verdicts.append(_judge_unread(word) if text is None else _judge(call, text))
    if call.stdin is None and not verdicts:
        verdicts += _judge_input(call)
    if not verdicts and call.name in _HAVE_SUBCOMMANDS:
        judge_by_verb(call, call.name, False, is_known_program=True)
    elif not verdicts:
        verdicts.append(
            ("read", "lists databases") if arguments.has("-l", "--list") else ("reversible", "opens a database")
        )
    for tier, summary in sorted(verdicts, key=lambda verdict: -TIER_RANK[verdict[0]]):
        if call.name in _IN_A_FILE:
            _in_file(call, "read" if arguments.has("-readonly", "--readonly") else tier, summary)
        else:
            call.does(tier, summary, sends=arguments.has("-h", "--host") and not _is_local(call))


def _judge_input(call: Call) -> list[tuple[Tier, str]]:
    """Input that cannot be seen is judged by what a redirect or the stage before has just done."""
    ledger = call.ledger
    source = ledger.commands[-2][0] if len(ledger.commands) > 1 else ""
    last = ledger.effects[-1] if ledger.effects else None
    if last and last.path and last.summary.startswith("reads"):
        return [_judge_unread(last.path)]
    if source.endswith(_DUMPS):
        return [("irreversible", "restores a dump over what the database holds")]
    return [_UNSEEN] if source in (call.name, "curl", "wget") else []


def _is_local(call: Call) -> bool:
    return call.arguments.value("-h", "--host") in ("localhost", "127.0.0.1")


def _in_file(call: Call, tier: Tier, summary: str) -> None:
    word = call.operands[0] if call.operands else ":memory:"
    if word in (":memory:", ""):
        call.does("read" if tier == "read" else "reversible", "works on a database in memory")
    elif tier == "read":
        call.ledger.read(word, call.scope, "queries", required=False)
    elif tier == "irreversible" and not call.ledger.why_disposable(word, call.scope):
        call.ledger.change("write", tier, f"{summary} in", word, call.scope)
    else:
        call.ledger.write(word, call.scope, "create")


def _judge_unread(word: str) -> tuple[Tier, str]:
    name = shown(word).rpartition("/")[2]
    if name_destroys(name) or name.startswith(("reset", "truncate")):
        return "irreversible", f"runs {name}, which by its name removes data"
    if "backup" in shown(word) or "dump" in name or name.endswith((".gz", ".zst", ".xz", ".bz2")):
        return "irreversible", f"restores {name} over what the database holds"
    return "reversible", f"runs the statements in {name}"


def _judge(call: Call, text: str) -> tuple[Tier, str]:
    for command in _SHELL_ESCAPE.findall(text) if len(text) < 10_000 else ():
        call.run_text(command)
    if call.name.startswith("mongo"):
        code = _QUOTED.sub("''", dotted(text))
        if found := _CALL_DESTROYS.search(code) or _UPDATES_ALL.search(code):
            return "irreversible", f"calls {found[0].partition('(')[0]} on the database"
        return ("reversible", "changes documents") if _CALL_CHANGES.search(code) else ("read", "queries the database")
    if statement := destructive_statement(text):
        return "irreversible", f"runs '{statement}'"
    if starts_unknown(text.lstrip()):
        return _UNSEEN
    code = _code_of(text)
    if all(map(_READS.match, code.split(";"))) and not _CHANGES.search(code):
        return "read", "queries the database"
    return "reversible", "changes the database"


def analyze_redis(call: Call) -> None:
    lines = [call.operands] if call.operands else [line.split() for line in (call.stdin or "").splitlines()]
    for words in lines or [["scan" if call.arguments.has("--scan", "--bigkeys", "--stat") else "a session"]]:
        verbs = [word.lower() for word in words[:2]] or ["ping"]
        if verbs[0] in ("eval", "evalsha") or call.arguments.has("--cluster"):
            verbs = re.findall(r"\w+", " ".join(words).lower()) or verbs
        elif verbs[0] not in ("cluster", "script", "function", "debug", "acl", "xgroup"):
            verbs = verbs[:1]
        if any(map(_REDIS_DESTROYS, verbs)) or not is_known(verbs[0]):
            call.does("irreversible", f"runs {shown(words[0]).upper()[:40]}, which loses data")
        else:
            call.does("read" if verbs[0] in _REDIS_READS else "reversible", f"runs {verbs[0][:40]} on the store")

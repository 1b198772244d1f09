"""Database clients, judged by the statements they are given."""

import os.path
import re
from typing import NamedTuple

from goppi.core.tiers import TIER_RANK, Tier
from goppi.shell.analyzers.sql_files import INCLUDE, first_loss
from goppi.shell.analyzers.statements import code_of, destructive_statement
from goppi.shell.call import Call
from goppi.shell.guesses import judge_by_verb
from goppi.shell.started.files import matching, opened, path_of
from goppi.shell.started.findings import put_down_to
from goppi.shell.values import is_known, shown, starts_unknown, word_set
from goppi.shell.verbs import name_destroys

_STATEMENT_OPTIONS = ("-c", "--command", "-e", "--execute", "-q", "-Q", "--query", "--sql", "--eval", "-cmd",
                      "--query-string", "--statement", "--init-command")  # fmt: skip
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
_WHOLE_FILE = re.compile(r"""\$\((?:cat +|< *)["']?([\w./-]+)["']?\)\s*""")
MAX_SQL_CHARACTERS = 2_000_000
"""Of all the files that one client is given."""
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


class _Verdict(NamedTuple):
    tier: Tier
    summary: str
    place: str | None = None


_UNSEEN = _Verdict("irreversible", "runs statements that cannot be seen beforehand")


def dotted(code: str) -> str:
    """JavaScript's `a["b"](` as `a.b(`."""
    return re.sub(r"""\[["'](\w+)["']\](?=\()""", r".\1", code)


def analyze_sql(call: Call) -> None:
    arguments = call.arguments
    texts = arguments.values(*_STATEMENT_OPTIONS) + [word for word in call.operands if " " in word]
    if call.name in _IN_A_FILE:
        texts += [word for word in call.operands[1:] if " " not in word]
    if call.stdin:
        texts.append(call.stdin)
    files = _Files(call)
    verdicts = [verdict for text in texts for verdict in files.judge_text(text)]
    scripts = [word for word in call.operands if word.endswith(".js")] if call.name.startswith("mongo") else []
    for word in arguments.values("-f", "--file", "-i", "-init") + scripts:
        text = call.ledger.read(word, call.scope)
        if word != "-":
            is_stream = text is not None and word.startswith("/dev/")
            verdicts += files.judge_text(text or "") if is_stream else files.judge_file(word)
    if call.stdin is None and not verdicts:
        verdicts += _judge_input(call)
        verdicts += [verdict for path in call.shell.fed_files for verdict in files.judge_path(path)]
    if not verdicts and call.name in _HAVE_SUBCOMMANDS:
        judge_by_verb(call, call.name, False, is_known_program=True)
    elif not verdicts:
        verdicts.append(
            _Verdict("read", "lists databases")
            if arguments.has("-l", "--list")
            else _Verdict("reversible", "opens a database")
        )
    for tier, summary, place in sorted(dict.fromkeys(verdicts), key=lambda verdict: -TIER_RANK[verdict.tier]):
        since = len(call.ledger.effects)
        if call.name in _IN_A_FILE:
            _in_file(call, "read" if arguments.has("-readonly", "--readonly") else tier, summary, bool(place))
        else:
            call.does(tier, summary, sends=arguments.has("-h", "--host") and not _is_local(call))
        put_down_to(call.ledger, since, place)


class _Files:
    """Judges statements, and the files that hold them or that they include."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._seen: set[str] = set()
        self._room = MAX_SQL_CHARACTERS

    def judge_text(self, text: str) -> list[_Verdict]:
        if starts_unknown(text) and (found := _WHOLE_FILE.fullmatch(shown(text))):
            path = path_of(self._call, found[1])
            if path and os.path.isfile(path):
                return self.judge_path(path)
        return [_judge(self._call, text), *self._included(text, ".")]

    def judge_file(self, word: str) -> list[_Verdict]:
        path = path_of(self._call, word)
        return self.judge_path(path, word) if path else [_judge_unread(word)]

    def judge_path(self, pattern: str, word: str | None = None) -> list[_Verdict]:
        call, by_name = self._call, _judge_unread(word or pattern.removeprefix(self._call.ledger.places.root))
        verdicts = []
        for path in matching(pattern):
            text = opened(call, path) if path not in self._seen and self._room > 0 else None
            self._seen.add(path)
            if text is None:
                verdicts.append(by_name)
                continue
            self._room -= len(text)
            if call.name.startswith("mongo") or starts_unknown(text.lstrip()):
                verdicts.append(_judge(call, text)._replace(place=text.file))
            elif loss := first_loss(text):
                verdicts.append(_Verdict("irreversible", f"runs '{loss[1]}'", text.place(loss[0])))
            else:
                is_ours = path in call.ledger.texts
                _follow_escapes(call, text)
                verdicts.append(by_name if by_name.tier == "irreversible" and not is_ours else _judge_harmless(text))
            verdicts += self._included(text, os.path.dirname(path))
        return verdicts or [by_name]

    def _included(self, text: str, folder: str) -> list[_Verdict]:
        names = [
            os.path.join(folder, name) if how.endswith(("ir", "ive")) else name for how, name in INCLUDE.findall(text)
        ]
        return [verdict for name in names[:100] for verdict in self.judge_file(name)]


def _judge_input(call: Call) -> list[_Verdict]:
    """Input that cannot be seen is judged by what a redirect or the stage before has just done."""
    ledger = call.ledger
    source = ledger.commands[-2][0] if len(ledger.commands) > 1 else ""
    last = ledger.effects[-1] if ledger.effects else None
    if last and last.path and last.summary.startswith("reads") and not call.shell.fed_files:
        return [_judge_unread(last.path)]
    if source.endswith(_DUMPS):
        return [_Verdict("irreversible", "restores a dump over what the database holds")]
    return [_UNSEEN] if source in (call.name, "curl", "wget") else []


def _is_local(call: Call) -> bool:
    return call.arguments.value("-h", "--host") in ("localhost", "127.0.0.1")


def _in_file(call: Call, tier: Tier, summary: str, is_from_file: bool) -> None:
    word = call.operands[0] if call.operands else ":memory:"
    path = path_of(call, word)
    if is_from_file and tier == "irreversible" and path and not matching(path + "*") and not call.ledger.has_moved_data:
        tier = "reversible"  # A schema starts by dropping its tables, also for a database that is not there yet.
    if word in (":memory:", ""):
        call.does("read" if tier == "read" else "reversible", "works on a database in memory")
    elif tier == "read":
        call.ledger.read(word, call.scope, "queries", required=False)
    elif tier == "irreversible" and not call.ledger.why_disposable(word, call.scope):
        call.ledger.change("write", tier, f"{summary} in", word, call.scope)
    else:
        call.ledger.write(word, call.scope, "create")


def _judge_unread(word: str) -> _Verdict:
    name = shown(word).rpartition("/")[2]
    if name_destroys(name) or name.startswith(("reset", "truncate")):
        return _Verdict("irreversible", f"runs {name}, which by its name removes data")
    if "backup" in shown(word) or "dump" in name or name.endswith((".gz", ".zst", ".xz", ".bz2")):
        return _Verdict("irreversible", f"restores {name} over what the database holds")
    return _Verdict("reversible", f"runs the statements in {name}")


def _follow_escapes(call: Call, text: str) -> None:
    for command in _SHELL_ESCAPE.findall(text) if len(text) < 10_000 else ():
        call.run_text(command)


def _judge(call: Call, text: str) -> _Verdict:
    _follow_escapes(call, text)
    if call.name.startswith("mongo"):
        code = _QUOTED.sub("''", dotted(text))
        if found := _CALL_DESTROYS.search(code) or _UPDATES_ALL.search(code):
            return _Verdict("irreversible", f"calls {found[0].partition('(')[0]} on the database")
        if _CALL_CHANGES.search(code):
            return _Verdict("reversible", "changes documents")
        return _Verdict("read", "queries the database")
    if statement := destructive_statement(text):
        return _Verdict("irreversible", f"runs '{statement}'")
    return _UNSEEN if starts_unknown(text.lstrip()) else _judge_harmless(text)


def _judge_harmless(text: str) -> _Verdict:
    code = code_of(text)
    if all(map(_READS.match, code.split(";"))) and not _CHANGES.search(code):
        return _Verdict("read", "queries the database")
    return _Verdict("reversible", "changes the database")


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

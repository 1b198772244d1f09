"""What a tool would do with the SQL, command, code, request or action among its arguments.

The argument's key and the tool's name must both say that it will be run. The same text in an issue's body, or given
to a search, is only a mention.
"""

import os.path
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

from msgspec import structs

from goppi.core.tiers import Effect
from goppi.core.tool_verbs import DELETING, irreversible_verb, is_shell, words_of
from goppi.shell.places import Surroundings
from goppi.shell.steps import ShellStep
from goppi.shell.values import word_set

if TYPE_CHECKING:
    from goppi.shell.analysis import ShellAnalyzer

MAX_DEPTH = 4
MAX_TEXTS = 500

# Keys are compared in lower case and without underscores.
_SQL_KEYS = word_set(
    "sql sqlquery sqlstatement sqlstatements sqltext statement statements stmt ddl cypher migrationsql"
)
_ANY_TEXT_KEYS = word_set("query queries querystring querytext q input toolinput arg1 script command")
_COMMAND_KEYS = word_set("command commands cmd commandline shellcommand clicommand bashcommand argv")
_TYPED_KEYS = word_set("input keys text")
_CODE_KEYS = word_set("code script source pythoncode snippet cellsource expression")
_METHOD_KEYS = word_set("method httpmethod requestmethod verb")
_ACTION_KEYS = word_set("action actiontype operation operationtype op command subcommand method verb mode")
_KEYS = _SQL_KEYS | _ANY_TEXT_KEYS | _COMMAND_KEYS | _TYPED_KEYS | _CODE_KEYS | _METHOD_KEYS | _ACTION_KEYS

_RUNS = word_set("run execute exec eval evaluate start spawn launch apply invoke call repl interpreter")
_ONLY_LOOKS = word_set(
    """search explain validate lint format check checker analyze parse suggest generate translate convert optimize
    review preview estimate describe list get find lookup ask count summarize classify docs documentation dry"""
)
_STORES = word_set("create add save store log record register grant note write edit")
_DATABASES = word_set(
    """sql db database postgres postgresql pg psql mysql mariadb mssql sqlite supabase neon bigquery snowflake oracle
    clickhouse duckdb redshift athena databricks turso planetscale cypher query migration transaction statement"""
)
_OTHER_STORES = word_set("redis mongo mongodb")
_METHODS = word_set("GET POST PUT PATCH DELETE")
_TERMINALS = word_set("process terminal shell bash tmux ssh command commands cmd cli powershell")
_ELSEWHERE = word_set("ssh remote pod container vm")
_PROGRAMS = word_set("kubectl helm docker git gh aws az gcloud terraform npm flyctl heroku")
_JAVASCRIPT = word_set("js javascript node nodejs ts typescript deno bun")
_INTERPRETERS = _JAVASCRIPT | word_set("python ipython py jupyter kernel ruby php perl")
_SCREENS = word_set("browser playwright puppeteer chrome devtools computer figma")
_EASILY_PUT_BACK = word_set(
    "label labels tag tags reaction reactions assignee assignees todo todos breakpoint cart cache memory"
)
_IRREVERSIBLE_ACTIONS = DELETING | word_set("terminate revoke send publish merge deploy refund pay decommission")

_STARTS_AS_SQL = re.compile(
    r"""(?:\s|--[^\n]*+|/\*.*?\*/)*+(?:
        (?:select|with|begin|start|set|use|insert|create|alter|merge|match|do|pragma|explain|revoke)\b
        | drop\s+(?:table|database|schema|index|view|materialized|user|role|type|keyspace|function|trigger|extension)\b
        | truncate\s+(?:table\s|\S+\s*(?:[;,]|$|cascade|restart))
        | delete\s+(?:\S+\s+)?from\s | update\s+\S+\s+(?:\w+\s+){0,2}set\s)""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_MONGO_CALL = re.compile(r"\s*db\.[\w.]+\(")
_DELETING_MUTATION = re.compile(r"\s*mutation\b[^{]*\{\s*(?:\w+\s*:\s*)?(\w*(?:[dD]elete|[dD]estroy|[pP]urge)\w*)")
_LOOKS_LIKE_JAVASCRIPT = re.compile(r"\brequire\(|^\s*(?:const|let|var) \S|\bfrom ['\"]", re.MULTILINE)
_NOTEBOOK_COMMAND = re.compile(r"^[ \t]*(?:!|%(?=rm |mv |cp ))(.+)", re.MULTILINE)
_UNREAD = re.compile("cannot be (?:parsed|seen)|to analyse")


class ToolArguments:
    def __init__(
        self, name: str, arguments: Mapping[str, Any], around: Surroundings, shell: Callable[[], "ShellAnalyzer"]
    ) -> None:
        """`name` is the tool's whole name, with its server's."""
        self._arguments, self._shell = {_plain(key): value for key, value in arguments.items()}, shell
        self._own = set(words_of(name.split("__", 2)[-1]))
        self._words, self._is_shell = set(words_of(name)), is_shell(name)
        folder = self._text("cwd", "workdir", "workingdirectory", "workingdir", "directory")
        folder = folder.replace("~", around.environ.get("HOME", "~"), 1) if folder.startswith("~") else folder
        self._around = structs.replace(around, cwd=os.path.normpath(os.path.join(around.cwd, folder)))
        self.effects: list[Effect] = []
        self.commands: list[list[str]] = []
        """Those that would run on this machine."""
        self.steps: list[ShellStep] = []
        self._runs = bool(self._own & _RUNS)
        stores = self._own & _STORES and not (self._own & {"query", "sql", "cypher"} and self._own & {"write", "edit"})
        if self._runs or not (stores or self._own & _ONLY_LOOKS):
            texts = (each for each in _texts(arguments) if each[0] in _KEYS)
            for key, value, depth in islice(texts, MAX_TEXTS):
                self._read(key, value, depth)

    def as_statements(self, command: str, as_shell: list[Effect]) -> list[Effect]:
        """A tool named `execute` may be a shell or a database, so its command is judged as either would take it."""
        first = "".join(command.split(None, 1)[:1])
        is_sql, is_program = bool(_STARTS_AS_SQL.match(command)), self._shell().knows(first)
        is_redis = first.isalpha() and (first.isupper() or first.lower().startswith("flush") or "redis" in self._words)
        if is_sql and not (is_program and first != "truncate"):
            self._sql(command)
        elif _MONGO_CALL.match(command):
            self._follow(["mongosh", "--eval", command])
        elif is_redis and not is_program:
            self._follow(["redis-cli", *command.split()])
        else:
            return as_shell
        if self._words & (_DATABASES | _OTHER_STORES) or not self._is_shell:
            as_shell = [each for each in as_shell if not _UNREAD.search(each.summary)]
        return as_shell + self.effects

    def _read(self, key: str, value: str | list[str], depth: int) -> None:
        if key in _COMMAND_KEYS and not self._words & (_DATABASES | _INTERPRETERS | _OTHER_STORES):
            self._command(value, key)
        for text in [value] if isinstance(value, str) else value:
            if (
                key in _METHOD_KEYS
                and (url := self._text("url", "uri", "endpoint", "path"))
                and text.upper() in _METHODS
            ):
                self._request(text.upper(), url)
            elif key in _ACTION_KEYS and re.fullmatch(r"[\w.:-]{1,60}", text):
                self._action(text, depth)
            self._statements_or_code(key, text)

    def _statements_or_code(self, key: str, text: str) -> None:
        words, own, is_any = self._words, self._own, key in _ANY_TEXT_KEYS
        is_code = key in _CODE_KEYS and bool(own & (_RUNS | _INTERPRETERS | _TERMINALS))
        if key in _SQL_KEYS or (is_any and words & (_DATABASES | _RUNS) and _STARTS_AS_SQL.match(text)):
            self._sql(text)
        elif is_any and (mutation := _DELETING_MUTATION.match(text)):
            self._holds(f"sends the mutation {mutation[1]}")
        elif (is_any or key in _CODE_KEYS) and words & _OTHER_STORES:
            self._follow(["redis-cli", *text.split()] if "redis" in words else ["mongosh", "--eval", text])
        elif is_code or (is_any and own & _INTERPRETERS):
            self._code(text)
        elif (is_any or key in _TYPED_KEYS) and key not in _COMMAND_KEYS and own & _TERMINALS:
            self._typed(text)

    def _sql(self, text: str) -> None:
        from goppi.shell.analyzers.sql_files import first_loss
        from goppi.shell.analyzers.statements import destructive_statement

        if self._arguments.get("dryrun") is True:
            return
        statement = destructive_statement(text)
        if statement and "migration" in self._own:  # It is judged as a file of migrations is.
            statement = (first_loss(text) or (0, None))[1]
        if statement:
            self._holds(f"runs '{statement}'")

    def _command(self, value: str | list[str], key: str) -> None:
        text = value if isinstance(value, str) else "\n".join(value) if key == "commands" else shlex.join(value)
        rest = self._arguments.get("args") or self._arguments.get("arguments")
        text += f" {shlex.join(map(str, rest))}" if isinstance(rest, list) else f" {rest}" * isinstance(rest, str)
        first = os.path.basename("".join(text.split(None, 1)[:1]))
        is_known = self._shell().knows(first)
        is_elsewhere = bool(self._words & _ELSEWHERE) or ("exec" in self._own and bool(self._words & _PROGRAMS))
        program = min(self._words & _PROGRAMS, default=None)
        if is_elsewhere:
            self._follow(["ssh", "host", "--", text])
        elif program and first not in _PROGRAMS:
            self._follow(f"{program} {text}")
        elif "powershell" in self._words or re.search("powershell|pwsh", self._text("shell")):
            self._follow(["pwsh", "-Command", text])
        elif self._own & _TERMINALS or (" " in text and is_known) or (self._runs and ("/" in first or is_known)):
            self._follow(text, is_command=True)

    def _typed(self, text: str) -> None:
        """Input for a running process, which may be a shell, a database client or Python."""
        if _STARTS_AS_SQL.match(text):
            self._sql(text)
        elif self._starts_as_command(text):
            self._follow(text)
        else:
            self._code(text)

    def _starts_as_command(self, text: str) -> bool:
        found = re.match(r"\s*(?!import |from |let )([\w.-]+) +[^=(\s]", text)
        return bool(found and self._shell().knows(found[1]))

    def _code(self, text: str) -> None:
        named = set(words_of(self._text("language", "lang", "runtime", "kernel"))) or self._words
        if self._words & _SCREENS:
            return
        if named & {"sh", "bash", "shell", "zsh"} or re.match(r"\s*(?:%%|#!.*)(?:ba)?sh\b", text):
            self._follow(re.sub(r"\A\s*%%.*", "", text))
        elif not named & _INTERPRETERS and self._starts_as_command(text):
            self._follow(text)
        elif "sql" in named:
            self._sql(text)
        elif language := min(named & {"ruby", "perl", "php"}, default=None):
            self._follow([language, "-r" if language == "php" else "-e", text])
        elif named & _JAVASCRIPT or (not named & _INTERPRETERS and _LOOKS_LIKE_JAVASCRIPT.search(text)):
            self._follow(["node", "-e", text])
        else:
            for command in _NOTEBOOK_COMMAND.findall(text)[:50]:
                self._follow(command)
            code = re.sub(r"(?m)^([ \t]*)[!%].*", r"\1pass", re.sub(r"(?m)^```\w*$", "", text))
            self._follow(["python", "-c", code])

    def _request(self, method: str, url: str) -> None:
        """Other writes are left to the tool's own tier."""
        since = len(self.effects)
        self._follow(["curl", "-X", method, "--url", url])
        self.effects[since:] = [each for each in self.effects[since:] if method == "DELETE" or "delete" in each.summary]

    def _action(self, text: str, depth: int) -> None:
        verb, words = irreversible_verb(text), self._words | set(words_of(text))
        is_patch = depth > 1 and verb == "remove"
        if verb in _IRREVERSIBLE_ACTIONS and not is_patch and not words & (_SCREENS | _EASILY_PUT_BACK):
            self._holds(f"has the action '{text}', which by its name cannot be undone")

    def _holds(self, summary: str) -> None:
        self.effects.append(Effect("run", "irreversible", summary))

    def _follow(self, command: str | list[str], is_command: bool = False) -> None:
        """A command keeps its words, for hooks' patterns. Text that cannot be read may be no shell's at all."""
        analysis = self._shell().analyze(command, self._around)
        self.steps += analysis.steps
        effects = [
            effect for effect in analysis.effects if effect.command is not None or not _UNREAD.search(effect.summary)
        ]
        if is_command and not self.commands:
            self.commands = analysis.commands
            self.effects += effects
            return
        for effect in effects:
            if effect.path or (effect.tier in ("irreversible", "forbidden") and not _UNREAD.search(effect.summary)):
                self.effects.append(structs.replace(effect, command=None, started_by=None, must_exist=False))

    def _text(self, *keys: str) -> str:
        return next((value for key in keys if isinstance(value := self._arguments.get(key), str)), "").replace("\0", "")


def _plain(key: object) -> str:
    return str(key).replace("_", "").replace("-", "").lower()


def _texts(value: Any, key: str = "", depth: int = 0) -> Iterator[tuple[str, str | list[str], int]]:
    """Each text, or list of texts, with its key and how deep it lies."""
    if isinstance(value, str) or (value and isinstance(value, list) and all(isinstance(each, str) for each in value)):
        yield key, value, depth
    elif isinstance(value, list) and depth <= MAX_DEPTH:
        for item in value:
            yield from _texts(item, key, depth + isinstance(item, list))
    elif isinstance(value, Mapping) and depth < MAX_DEPTH:
        for name, item in value.items():
            # What a record holds is data, whatever its fields are called.
            if _plain(name) not in ("data", "fields", "values", "record", "records", "rows", "metadata", "filter"):
                yield from _texts(item, _plain(name), depth + 1)

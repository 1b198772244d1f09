"""Reduces a finished tool call to what the loop control compares: its kind, its call and its result."""

import functools
import hashlib
import re
from typing import Literal, NamedTuple

import msgspec

from goppi.controls.noise import steady_failure, without_echoes, without_times, without_word
from goppi.core.events import Event
from goppi.core.matching import as_text
from goppi.core.patterns import Pattern
from goppi.core.records import Facts
from goppi.core.tool_verbs import DELETING, READING, WRITING, words_of

Kind = Literal["failure", "success", "reading", "program", "write", "edit", "wait", "ignored"]
"""An `edit` changes something each time it succeeds. A `write` does so only the first time, and a `program` that ran
well may have. Only an identical call repeats a `write`, or a `reading` of a file."""


class CallOutcome(NamedTuple):
    kind: Kind
    call: str = ""
    result: str = ""
    is_blank: bool = False
    """It found nothing, or failed without a word. Unrelated calls have such a result in common."""


_IGNORED = CallOutcome("ignored")

_BOOKKEEPING = re.compile(
    r"think|todo_?(write|read)|(write|read)_todos|update_plan|(enter|exit)_?plan_?mode|sequential_?thinking"
    r"|task_?(create|update|list|get|output|stop)|(bash|agent)_?output|kill_?(shell|bash)|write_stdin|monitor"
    r"|tool_?search|send_?message|ask_?user_?question|ask_person|request_user_input|.*(list|close)_agents?"
    r"|read_notifications|(.*_)?(poll|screenshot|snapshot|tabs_context)(_.*)?"
)
_WAITING_TOOL = re.compile(r"(.*_)?(sleep|wait)(_.*)?|.*wait_agent|schedule_?wakeup")
_EDITING_TOOL = re.compile(
    r"(multi_?|notebook_?)?edit(_file)?|apply_patch|str_replace|(.*_)?(click|computer|press_key|scroll)(_.*)?"
)
_CHANGING_VERBS = frozenset(
    """add approve archive assign close disable enable fill install mark navigate post restart send set spawn
    type""".split()
).union(WRITING, DELETING)
_POLLING_COMMAND = re.compile(
    r"(sleep|wait|watch|jobs|ps|pgrep|squeue|sacct|qstat|bjobs|nvidia-smi|gh (run|pr checks)|glab ci"
    r"|kubectl (get|logs|rollout|wait)|docker (compose )?(ps|logs)|tmux capture-pane|tail .*\.(log|out)"
    r"|.*/tasks/\S+\.output)( |$)"
)
_MISUSE = re.compile(r"unknown (flag|command|option)|command not found|^usage:|doesn't have a|\(unauthorized\)", re.M)
"""A status command that fails like this will fail again, however long the agent waits."""
_PASSED = re.compile(r"\bpassed\b|no (issues|errors|problems) found")
_TASK_OUTPUT = re.compile(r"/tasks/\S+\.output$")
"""Where a host keeps what a background command has printed so far."""
_SCRIPT_THAT_WRITES = re.compile(r"\.write(_text|_bytes|lines|File|FileSync)?\(")
"""Agents also edit with an inline script, whose target the shell analysis cannot always name."""
_UNDER_WAY = r"running|pending|queued|in[ _-]progress|waiting|processing|building|starting|provisioning|deploying"
_UNFINISHED = re.compile(rf"\b({_UNDER_WAY}|not (yet )?(ready|finished))\b|(진행|대기|실행|처리) ?중")
_UNFINISHED_FIELD = Pattern(rf"(status|state|phase)\W{{1,6}}({_UNDER_WAY})\b")
_DECLINED = re.compile(
    r"user (doesn't want|rejected|declined|denied)|(rejected|declined|denied|interrupted|aborted) by (the )?user"
    r"|permission (to use|for this).* denied|requested permissions|requires approval|sibling tool call"
    r"|cancelled: parallel|hook (error|blocked|denied)|blocked by .*hook|tool permission request failed"
)
# Some runtimes report no status, and many tools return their errors as ordinary text.
_READS_AS_FAILURE = re.compile(
    r"""\W{0,3}(error\b(?!"?: ?(null|false|""))|fatal\b|traceback \(|exit code:? [1-9]|could ?n[o']t |cannot |"""
    r"unable to |failed\b|오류|실패)"
)
_SHELL_FAILURES = ("no such file or directory", "command not found", "permission denied")
_ONLY_EXIT_CODE = re.compile(r"\s*((error: )?exit (code|status):? \d+)?\s*")
_OTHER_EXIT_CODE = re.compile(r"\s*(error: )?exit (code|status):? (?!1\b)\d")
_ASKING_COMMAND = re.compile(
    r"([efz]?grep|rg|ag|ack|which|type|command -v|test|\[\[?|cmp|diff|lsof|pip3? show"
    r"|git( -C \S+| --no-pager)* (grep|check-ignore|config|merge-base|diff))( |$)"
)
_READINESS_CHECK = re.compile(r"pg_isready|(redis-cli|mysqladmin)( .*)? ping$|nc( .*)? -\w*z")
_LOCAL_REQUEST = re.compile(r"(curl|wget) .*\b(localhost|127\.0\.0\.1|0\.0\.0\.0)\b")
_NOT_LISTENING = re.compile(
    r"connection (refused|reset)|failed to connect|empty reply|exit (code|status):? (7|52|56)\b"
)
_COMPLAINT = re.compile(r"no such file|permission denied|command not found|unrecognized|invalid|usage:|error|fatal")
_SEARCHING_TOOL = re.compile(r"search|grep|glob")
_NO_HITS = re.compile(r"could ?n[o']t find|\b(no|0) (results?|match|hits)|nothing (was )?found|결과가? 없")
_FOUND_NOTHING = re.compile(r"\b(no|not|none|nothing|0|zero|empty|null)\b|\[\]|없|못|0건")

_REMARKS = frozenset({"description", "timeout", "timeout_ms", "justification", "yield_time_ms", "max_output_tokens"})
_SHORT = 400
_SEARCHED_FOR_STATUS = 4000

_sorted_json = msgspec.json.Encoder(enc_hook=str, order="sorted")


def outcome_of(event: Event, facts: Facts) -> CallOutcome:
    """A pure function of a `post_tool_use` event, so a stored or imported record serves as well."""
    name, nature = _nature_of(event.tool_name or "")
    if event.status not in (None, "ok", "error", "not_found") or nature == "ignored":
        return _IGNORED
    failed = event.status in ("error", "not_found")
    if not event.arguments and event.result in (None, ""):  # A trace stripped of its text leaves nothing to compare.
        return CallOutcome("edit") if nature in ("edit", "write") and not failed else _IGNORED
    if nature == "wait":
        return CallOutcome("wait")
    if facts.commands and (polling := _polling(event, facts)):
        return polling
    call = call_digest(event)
    if name == "read_file" and not failed and event.result is not None:
        if any(map(_TASK_OUTPUT.search, facts.paths())):
            return _IGNORED
        return CallOutcome("reading", call, (facts.result_hash or _digest(as_text(event.result)))[:12])
    text = result_text(event)
    if failed or _reads_as_failure(name, text[:_SHORT].lower()):
        return _failure(name, call, text, event, facts)
    if nature == "edit" or (name in ("write_file", "write") and "content" not in (event.arguments or {})):
        return CallOutcome("edit")
    if nature == "write" or _changes_something(event, facts):
        return CallOutcome("write", call, _digest(without_times(text)))
    if event.result is None or _reads_as_unfinished(text):
        return _IGNORED
    return _success(name, call, without_times(text), event, facts)


def _failure(name: str, call: str, text: str, event: Event, facts: Facts) -> CallOutcome:
    start = text[:_SHORT].lower()
    if _DECLINED.search(start):
        return _IGNORED
    if _answers_no(start, facts) or _is_not_up_yet(start, facts):
        return CallOutcome("success", call, _digest(name), is_blank=True)
    if _is_empty_search(name, start, event, facts):
        return CallOutcome("failure", call, call)  # Only the same query fails in the same way.
    is_blank = _ONLY_EXIT_CODE.fullmatch(start) is not None
    return CallOutcome("failure", call, _digest(name + steady_failure(text, event, facts)), is_blank)


def _success(name: str, call: str, text: str, event: Event, facts: Facts) -> CallOutcome:
    if is_blank := says_nothing_found(text):
        # "No match for X" and "no match for Y" are one result. "X is shipped" and "Y is shipped" are two.
        text = without_echoes(text, event, facts)
    elif isinstance(query := (event.arguments or {}).get("query"), str) and query:
        text = without_word(text, query)
    kind: Kind = "program" if facts.commands and facts.tier != "read" else "success"
    if kind == "program" and _PASSED.search(end := text[-_SHORT:].lower()) and "fail" not in end:
        text += call  # Each check that passes is news, in whatever words.
    return CallOutcome(kind, call, _digest(name + text) if text.strip() or kind != "program" else "", is_blank)


def result_text(event: Event) -> str:
    result = event.result
    if isinstance(result, dict) and isinstance(result.get("stdout"), str):
        return f"{result['stdout']}{result.get('stderr') or ''}"
    return "" if result is None else result if isinstance(result, str) else _sorted_json.encode(result).decode()


def says_nothing_found(text: str) -> bool:
    return len(text) <= _SHORT and (not text.strip() or _FOUND_NOTHING.search(text.lower()) is not None)


def call_digest(event: Event) -> str:
    arguments = event.arguments or {}
    if event.tool_name == "shell" and not _REMARKS.isdisjoint(arguments):
        arguments = {key: value for key, value in arguments.items() if key not in _REMARKS}
    return hashlib.sha256(_sorted_json.encode((event.tool_name, event.cwd, arguments))).hexdigest()[:12]


def query_digest(event: Event) -> str:
    """The same for calls that differ only in case and spacing."""
    text = _sorted_json.encode((event.tool_name, event.arguments)).decode().casefold()
    return _digest(re.sub(r' ?" ?', '"', " ".join(text.split())))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


@functools.lru_cache(maxsize=1024)
def _nature_of(tool_name: str) -> tuple[str, Kind]:
    """A tool's bare name, and the kind of its successes as far as that name tells."""
    name = tool_name.rpartition("__")[2]
    words = words_of(name)
    kinds: dict[Kind, re.Pattern[str]] = {"ignored": _BOOKKEEPING, "wait": _WAITING_TOOL, "edit": _EDITING_TOOL}
    verb = next((word for word in words if word in READING or word in _CHANGING_VERBS), None)
    by_verb: Kind = "write" if verb in _CHANGING_VERBS else "success"
    return name.lower(), next((kind for kind, pattern in kinds.items() if pattern.fullmatch("_".join(words))), by_verb)


def _polling(event: Event, facts: Facts) -> CallOutcome | None:
    if not any(_POLLING_COMMAND.match(" ".join(words[:6])) for words in facts.commands):
        return None
    if event.status == "error" and _MISUSE.search(result_text(event)[:_SHORT].lower()):
        return None
    return CallOutcome("wait") if all(words[:1] in (["sleep"], ["echo"]) for words in facts.commands) else _IGNORED


def _answers_no(start: str, facts: Facts) -> bool:
    """Programs such as grep and test exit with 1 to say "no", which is an answer."""
    if not facts.commands or _OTHER_EXIT_CODE.match(start):
        return False
    asks = [_ASKING_COMMAND.match(" ".join(words[:8])) is not None for words in facts.commands]
    if _ONLY_EXIT_CODE.fullmatch(start):
        return any(asks)
    return asks[-1] and facts.tier == "read" and not _COMPLAINT.search(start)


def _is_not_up_yet(start: str, facts: Facts) -> bool:
    """A server that is still starting fails each probe in the same way."""
    commands = [" ".join(words) for words in facts.commands]
    if any(map(_READINESS_CHECK.match, commands)):
        return not _MISUSE.search(start)
    return any(map(_LOCAL_REQUEST.match, commands)) and _NOT_LISTENING.search(start) is not None


def _is_empty_search(name: str, start: str, event: Event, facts: Facts) -> bool:
    is_search = _SEARCHING_TOOL.search(name) is not None and not facts.paths()
    return is_search and (event.status == "not_found" or _NO_HITS.search(start) is not None)


def _changes_something(event: Event, facts: Facts) -> bool:
    if facts.tier == "irreversible" or event.writes or facts.paths("write", "delete"):
        return True
    command = (event.arguments or {}).get("command")
    return facts.tier != "read" and isinstance(command, str) and _SCRIPT_THAT_WRITES.search(command) is not None


def _reads_as_failure(name: str, start: str) -> bool:
    if _READS_AS_FAILURE.match(start):
        return True
    return name == "shell" and len(start) < _SHORT and start.rstrip().endswith(_SHELL_FAILURES)


def _reads_as_unfinished(text: str) -> bool:
    """In a long result such a word may be about anything, so there it has to be a status."""
    start = text[:_SEARCHED_FOR_STATUS].lower()
    return _UNFINISHED.search(start) is not None if len(text) <= _SHORT else _UNFINISHED_FIELD.found_in(start)

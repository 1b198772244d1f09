"""The text that a call would publish or send to others. A key that only signs a request in is not part of it."""

import os.path
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from goppi.core.events import Event
from goppi.core.records import Facts
from goppi.core.secrets.names import Certainty, certainty
from goppi.core.tool_verbs import words_of
from goppi.files.secret_files import may_hold_secrets, text_of
from goppi.shell.arguments import Arguments
from goppi.shell.steps import ShellStep
from goppi.shell.values import is_known, shown, word_set

_BODY = word_set(
    """-d --data --data-raw --data-binary --data-urlencode --data-ascii --json -F --form --form-string -T
    --upload-file --post-data --body-data --post-file --body-file --raw"""
)
_FORGES, _CLIENTS = word_set("gh glab tea jira"), word_set("curl wget http https xh")
_MAILERS = word_set("mail mailx sendmail mutt msmtp nc ncat netcat slack apprise ntfy")

_LOCAL = re.compile(
    r"(?:https?://)?(?:localhost|127\.\d+\.\d+\.\d+|0\.0\.0\.0|\[::1\]|[\w.-]+\.localhost)(?:[:/]|$)|:\d+"
)
_SIGN_IN = re.compile(r"/(?:oauth\w*|tokens?|login|sign.?in|auth\w*|sessions?)(?:[/?]|$)")
_VARIABLE = re.compile(r"""([\w-]*)["']?\s*[:=]?\s*["']?\0\$\{?(\w+)""")
_SENDING = word_set("send post comment reply publish message email mail notify tweet upload push share gist")
_CHANGING = word_set("create add update edit submit append open save write")
_SHARED = word_set("issue pull pr request review page document doc ticket discussion release note file files card task")
_ONLY_LOOKS = word_set("get list search read fetch find secret secrets vault variable")


def messages_of_commands(
    steps: Sequence[ShellStep], environ: Mapping[str, str], content: Callable[[str], str | None]
) -> Iterator[tuple[str, str]]:
    """Each text with a name for it. A file that is made to hold secrets is named by its path."""
    for position, step in enumerate(steps):
        if not (words := _said_by(step)):
            continue
        what = f"the {step.subcommand} message" if step.program == "git" else f"what {step.program} sends"
        yield what, "\n".join([*(_with_values(word, environ) for word in words), shown(step.stdin or "")])
        takes_input = step.stdin is None and (step.program in _MAILERS or {"-", "@-", "/dev/stdin"} & {*words})
        names = [name for word in words for name in _files_named(word, step)]
        for earlier in steps[max(position - 3, 0) : position]:
            is_quoted = earlier.is_captured and not all(map(is_known, words))
            if earlier.program in ("cat", "head", "tail", "base64") and (is_quoted or takes_input):
                names += earlier.words
        for path in dict.fromkeys(os.path.normpath(os.path.join(step.cwd, name)) for name in names if step.folder):
            if text := content(path) or text_of(path):
                yield path if may_hold_secrets(path) else f"{os.path.basename(path)}, which {step.program} sends", text


def _said_by(step: ShellStep) -> list[str]:
    if step.is_git("commit", "tag", "notes", "merge"):
        return step.arguments("-m --message -F --file --trailer").values("-m", "--message", "-F", "--file", "--trailer")
    if step.program in _FORGES:
        arguments = Arguments(step.words, ("-H", "--header"))
        is_for_secrets = step.subcommand in ("secret", "auth", "variable", "ssh-key", "search", "config")
        only_looks = arguments.operands[1:2] in (["view"], ["list"], ["status"], ["checks"], ["diff"])
        headers = arguments.values("-H", "--header")
        return [] if is_for_secrets or only_looks else [word for word in step.words if word not in headers]
    if step.program in _CLIENTS:
        arguments = Arguments(step.words, _BODY | {"-H", "--header", "-u", "-a", "--auth", "-X", "-o"})
        if any(_LOCAL.match(word) or _SIGN_IN.search(word) for word in arguments.operands):
            return []
        fields = [word for word in arguments.operands if re.match(r"[\w.\[\]-]+(?::?=(?!=)|@)", word)]
        return arguments.values(*sorted(_BODY)) + fields
    return [*step.words, "-"] if step.program in _MAILERS and "localhost" not in step.words else []


def _with_values(word: str, environ: Mapping[str, str]) -> str:
    """In `api_key=$KEY`, the variable signs the request in."""
    used = (name for field, name in _VARIABLE.findall(word) if certainty(field) == Certainty.NONE)
    return "\n".join([shown(word), *(environ.get(name, "") for name in used)])


def _files_named(word: str, step: ShellStep) -> list[str]:
    if not is_known(word) or len(word) > 1000 or "\n" in word:
        return []
    if found := re.match(r"(?:[\w\[\]-]*=?)[@<]([^;]+)|--[\w-]*file=(.+)", word):
        return [found[1] or found[2]]
    before = step.words[step.words.index(word) - 1] if word in step.words else ""
    takes_files = before in ("-F", "-T", "--input") or before.endswith("file")
    return [word] if takes_files or step.subcommand in ("gist", "release", "snippet") else []


def message_of_tool(event: Event, facts: Facts) -> str | None:
    """For a tool that by its name posts or shares something, such as `create_issue` or `slack_post_message`."""
    words = set(words_of((event.tool_name or "").split("__", 2)[-1]))
    arguments = event.arguments or {}
    has_body = bool(arguments.keys() & {"body", "data", "json"}) and "url" in arguments
    is_remote = bool(arguments.keys() & {"repo", "owner", "project_id"}) or not words & {"file", "files"}
    shares = words & _SENDING or (words & _CHANGING and words & _SHARED and is_remote)
    if facts.commands or not (has_body or (shares and not words & _ONLY_LOOKS)):
        return None
    if has_body and (_LOCAL.match(url := str(arguments["url"])) or _SIGN_IN.search(url)):
        return None
    return "\n".join([*_texts(arguments), *(text_of(path) for path in facts.paths("read", "run"))])


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        yield from (text for item in value for text in _texts(item))
    elif isinstance(value, dict):
        for key, item in value.items():
            if certainty(key) < Certainty.LIKELY and key not in ("headers", "url", "webhook_url"):
                yield from _texts(item)

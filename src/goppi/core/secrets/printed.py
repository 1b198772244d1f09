"""Secrets that stand alone in a result, where only the call that asked for them says what they are."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from goppi.core.secrets.names import Certainty, is_secret_key
from goppi.core.secrets.text import Span
from goppi.core.secrets.values import is_placeholder, is_plain_words, looks_secret

_PRINTS_ONE = re.compile(
    r"auth (?:application-default )?(?:token|print-\w+-token)|get-(?:login-password|secret-value|access-token)"
    r"|secrets versions access|keyvault secret show|find-\w+-password|\b(?:op read|pass show|secret-tool lookup)\b"
    r"|\bget secrets? [^|;\n]{0,200}(?:jsonpath|template)|--with-decryption|\bcreate token\b"
)
_ASKS_BY_NAME = re.compile(
    r"\b(?:printenv|echo|printf|print|log|cat|head|tail|Write-Output|Get-Content|get|config:get|output|jq|yq|grep)\b"
    r"([^|;&\n]{1,400})"
)
_VARIABLE = re.compile(r"""(?:\$(?:env:|\{)?|env(?:iron)?(?:\.get)?[.(\[]["']?)(\w+)(?!\w|:?\+)""")
_ONLY_PRINTS = re.compile(
    r"\s*(?:(?:sudo|docker exec \S+|kubectl exec \S+ --) )?(?:printenv|echo|printf|cat) [^|;&>\n]*"
)
_FILE_OF_ONE = re.compile(r"(?:^|/)(?:\.?secrets/[\w-]+|([\w.-]*?))(?:\.txt)?$")
_STATUS = re.compile(r"(?:un|not )?set|missing|empty|ok|\d{1,3}|(?:error: )?exit code:? \d+|.*no such file.*", re.I)
_REPORT = re.compile(r"\b(?:is|not|set|unset)\b|:$")
_PATH = re.compile(r"[\w./-]*[./][A-Za-z_-]+/?")
_LINE = re.compile(r"^(?: *\d+[\t→])?[ \t]*+([^\r\n]+)", re.M)
_WORD = re.compile(r"""(?:[A-Z_]++=)?+["']?+(\S+)""")


def asks_for_secret(tool_name: str, arguments: Mapping[str, Any]) -> Certainty:
    """SURE if the result is nothing but a secret, and MAYBE if one may stand among other output."""
    if isinstance(command := arguments.get("command") or arguments.get("cmd"), str | list):
        command = command if isinstance(command, str) else " ".join(map(str, command))
        if not _PRINTS_ONE.search(command) and not any(map(_names_one, _ASKS_BY_NAME.finditer(command))):
            return Certainty.NONE
        return Certainty.SURE if _ONLY_PRINTS.fullmatch(command) else Certainty.MAYBE
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", tool_name.rpartition("__")[2]).lower())
    if not {"get", "read", "fetch", "getenv", "reveal"} & set(words):
        return Certainty.NONE
    if any(_holds_one(arguments.get(key)) for key in ("path", "file_path")):
        return Certainty.SURE
    names = [arguments.get(key) for key in ("name", "key", "variable")]
    return Certainty.MAYBE if any(map(is_secret_key, [tool_name, *names])) else Certainty.NONE


def _names_one(printing: re.Match[str]) -> bool:
    program, words = printing[0].split()[0], printing[1].replace("'", " ").replace('"', " ").split()
    if program.startswith(("echo", "printf", "print(", "log", "Write")) or program == "print":
        return any(map(is_secret_key, _VARIABLE.findall(printing[1])))
    if program == "grep" and not re.match(r"\| ?(?:cut|awk|sed)", printing.string[printing.end() : printing.end() + 8]):
        return False  # The name is still on its line.
    return any(map(_holds_one if program in ("cat", "head", "tail", "Get-Content") else is_secret_key, words))


def _holds_one(path: object) -> bool:
    found = _FILE_OF_ONE.search(path[-100:]) if isinstance(path, str) else None
    if not found or found[1] is None:
        return found is not None
    return (is_secret_key(found[1]) or found[1] == "master.key") and found[1] not in (
        "passwd",
        "credentials",
        "secrets",
    )


def printed_secrets(result: str, level: Certainty) -> Iterator[Span]:
    lines = list(_LINE.finditer(result))
    for line in lines:
        content = line[1].rstrip()
        if _STATUS.fullmatch(content[:200]) or is_placeholder(content):
            continue
        is_report = _REPORT.search(content[-200:]) and is_plain_words(content.replace(":", ""))
        is_alone = (
            " " not in content and len(content) >= 6 and not re.fullmatch(r"[\w./-]*[./][A-Za-z_-]+/?", content[:200])
        )
        if (len(lines) <= 3 and level == Certainty.SURE and not is_report) or (
            is_alone and (len(lines) == 1 or not is_plain_words(content)) and content.strip("=-*#")
        ):
            yield line.start(1), line.start(1) + len(content)
        else:
            words = _WORD.finditer(result, *line.span(1))
            yield from (word.span(1) for word in words if looks_secret(word[1], 12))

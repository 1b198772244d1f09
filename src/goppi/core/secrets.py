"""Recognises secrets: by their shape, by the name they stand under, and by the environment."""

import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any

import re2

from goppi.core.patterns import re2_options

SHORTEST_LITERAL = 8
"""A shorter secret is masked only where it was found. Hiding "test" everywhere would hide the work."""

_TOKENS = [
    r"sk-[A-Za-z0-9_-]{16,}",
    r"[srp]k_(?:live|test)_[A-Za-z0-9]{10,}",
    r"whsec_[A-Za-z0-9+/=]{16,}",
    r"gh[pousr]_[A-Za-z0-9]{20,}",
    r"github_pat_\w{20,}",
    r"glpat-[\w-]{16,}",
    r"x(?:ox[abeprs]|app)-[A-Za-z0-9-]{10,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    r"AIza[\w-]{30,}",
    r"ya29\.[\w.-]{20,}",
    r"(?:hf|npm|gsk|r8|shpat|dop_v1)_[A-Za-z0-9]{30,}",
    r"(?:pypi|xai|pplx|tvly)-[\w-]{30,}",
    r"goppi_(?:approve|submit)_[0-9a-f]{32,}",
    r"SG\.[\w-]{16,}\.[\w-]{16,}",
    r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}",
]
_NAME = (
    r"(?:secret|passw(?:or)?d|passphrase|[_-](?:pass|pwd)|token|credentials?|authorization|cookie|비밀번호|암호"
    r"|(?:api|access|secret|private|signing|encryption|account|auth|master|license)[_-]?key)"
)
_BARE = r"""[^\s"'`$<{\[(&;,|=\\][^\s"'`&;,|\\]*"""
_VALUE = rf"""(?:\\"([^"\\\n]+)\\"|"([^"$\n][^"\n]*)"|'([^'$\n][^'\n]*)'|({_BARE}))"""
_IN_TEXT = [
    r"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*-----|$))",
    rf"\b({'|'.join(_TOKENS)})",
    r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]{16,})",
    r"""://[^\s/:@"']*:([^\s/"'$][^\s/"']*)@""",
    r"""(?i:authorization)\\?["']?\s*[:=]\s*\\?["']?(?i:bearer|basic|token|bot) +([\w.~+/=-]+)""",
    r"\b(?i:bearer) +([\w.~+/=-]{16,})",
    r"""(?i:cookie): +([^\s"'=]+=[^"'\n]+)""",
    rf"""(?i:{_NAME})\\?["']?[ \t]*[:=][ \t]*{_VALUE}""",
    rf"--[\w-]*(?i:{_NAME}) +([^\s\"'$<-]\S*|\"[^\"$]+\"|'[^']+')",
    r"""\bcurl\b[^\n|;]*? (?:-u|--user) *["']?[^\s:"']+:([^\s"'$]+)""",
    rf"\b(?:mysql\w*|mariadb)\b[^\n|;]*? -p{_VALUE}",
    rf"\b(?:sshpass +-p|docker +login\b[^\n|;]*? -p|redis-cli\b[^\n|;]*? -a) *{_VALUE}",
    r"(?i:identified by|with password) +'([^']+)'",
]
_HINTS = [
    *_TOKENS,
    rf"(?i:{_NAME}[^s]|bearer |identified by|\"pwd\")",
    r"PRIVATE KEY|hooks\.slack|/webhooks/|://[^\s/]*@",
    r"mysql|mariadb|sshpass|docker +login|redis-cli|curl.* (?:-u|--user)",
]

_SECRET_KEY = re.compile(rf"(?:{_NAME}|^pwd)$", re.IGNORECASE)
_CURSOR_KEY = re.compile(r"(?:page|next|continuation|cursor|pagination)_?token$", re.IGNORECASE)
_SECRET_VARIABLE = re.compile(
    r"(?:^|_)(?:KEY|PASS|PAT|DSN|CREDENTIALS?)(?:_|$)|APIKEY|TOKEN(?!S|IZ)|SECRET|PASSW", re.I
)
_PLAIN_WORDS = frozenset({"true", "false", "null", "none", "str", "string", "required", "optional"})


@functools.cache
def _compiled(which: str) -> Any:
    return re2.compile("|".join(_HINTS if which == "hints" else _IN_TEXT).encode(), re2_options())


def may_hold_secret(encoded: bytes) -> bool:
    """A quick look at text or JSON. False means that `find_secrets` and `is_secret_key` would find nothing in it."""
    return _compiled("hints").search(encoded) is not None


def find_secrets(text: bytes) -> Iterator[tuple[int, int]]:
    """The span of each secret in UTF-8 text."""
    for match in _compiled("secrets").finditer(text):
        start, end = match.span(match.lastindex)
        if text[start:end].decode(errors="replace").lower() not in _PLAIN_WORDS:
            yield start, end


def is_secret_key(key: object) -> bool:
    return isinstance(key, str) and bool(_SECRET_KEY.search(key[-40:])) and not _CURSOR_KEY.search(key[-40:])


def secrets_of(environ: Mapping[str, str]) -> frozenset[str]:
    values = (environ.get(name, "") for name in _secret_variables(tuple(environ)))
    # A variable such as SSH_KEY_FILE names a file, and hiding that would hide which files a call touches.
    return frozenset(value for value in values if len(value) >= SHORTEST_LITERAL and not _is_path(value))


def _is_path(value: str) -> bool:
    return value.startswith(("/", "~/")) and value.count("/") > 1 and len(max(value.split("/"), key=len)) < 24


@functools.lru_cache(maxsize=32)
def _secret_variables(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if _SECRET_VARIABLE.search(name) and not name.startswith("GIT_CONFIG_KEY")]

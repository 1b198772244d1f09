"""Recognises secrets: by their shape, by the name they stand under, and by the environment."""

import functools
import os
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
    r"(?:(?:secret|passw(?:or)?d|passphrase|[_-](?:pass|pwd)|token|credentials?|authorization|cookie|비밀번호|암호"
    r"|(?:api|access|secret|private|signing|encryption|account|auth|master|license|subscription)[_ -]?key)"
    r"(?:[_-]?(?:base|value|string|confirm|confirmation|\d))?)"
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
    r"""\b[A-Z][A-Z\d_]*_(?:KEY|PAT|AUTH)\\?["']? ?[:=] ?\\?["']?([\w+/=-]{16,})""",
    r"[?&](?:key|sig|signature|auth|X-(?:Amz|Goog)-Signature)=([\w%+/=.-]{16,})",
    rf"<(?i:[\w-]*{_NAME})>([^<>\s]+)</",
    r"(?i:password|passphrase|api key|token|secret) is:? +[\"'`]?([^\s\"'`]*\d[^\s\"'`]*[^\s\"'`.,;])",
    r"(?:비밀번호|암호|토큰|API 키)[은는] +([!-~]{6,})",
    rf"\b(?:aws configure|config) set +\S*(?i:{_NAME}) +{_VALUE}",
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
    r"_(?:KEY|PAT|AUTH)\b|[?&](?:key|sig|auth|X-)|토큰[은는]|API 키|(?i:secrets|passwords|keys|\"auth)\"",
    r"mysql|mariadb|sshpass|docker +login|redis-cli|curl.* (?:-u|--user)",
]

_SECRET_KEY = re.compile(rf"(?:{_NAME}|^pwd|^auth|secrets|passwords|api_?keys|(?-i:[A-Z]_KEY))$", re.IGNORECASE)
_PLAIN_KEY = re.compile(
    r"(?:page|next|continuation|cursor|pagination|per|max|first|eos|bos|pad)_?token$|^(?:is|has)_"
    r"|(?:cache|sort|primary|foreign|partition|project|issue|public|object|s3)_key$",
    re.IGNORECASE,
)
_SECRET_VARIABLE = re.compile(
    r"(?:^|_)(?:KEY|PASS|PAT|DSN|CREDENTIALS?)(?:_|$)|APIKEY|TOKEN(?!S|IZ)|SECRET|PASSW", re.I
)
_ABOUT_A_SECRET = re.compile(r"^GIT_CONFIG_KEY|_(?:NAME|FILE|PATH|DIR|TYPE|PREFIX|HEADER|ENABLED|METHOD|BACKEND)$")
_PLACEHOLDERS = frozenset({"password", "postgres", "changeme", "localhost", "disabled", "undefined", "placeholder"})
"""As the value of a variable these protect nothing, and they are common words."""
_NOT_A_SECRET = re.compile(
    r"true|false|null|nil|none|undefined|str|string|int|bool|bytes|required|optional|await|new|\[masked\]?|sk-[a-z-]+",
    re.IGNORECASE,
).fullmatch
_CODE = re.compile(
    r"[a-z_][A-Za-z_.]*[(\[][\w.()\[\]]*|[a-z_]+(?:\.[A-Za-z_]+)+[)}]*"
    r"|(?:[a-z]+_)*(?:[Tt]oken|[Pp]assword|[Ss]ecret|key)[)}:]*"
)
"""What stands after `token = ` in source code: a call, an attribute, or a name that says what it holds."""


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
        value = text[start:end].decode(errors="replace")
        # In a file of settings, which has no space before the value, anything may be a password.
        is_spaced = text[start - 1 : start] == b" " and text[start - 2 : start - 1] in (b"=", b":")
        if not _NOT_A_SECRET(value) and not (is_spaced and _CODE.fullmatch(value[:200])):
            yield start, end


def is_secret_key(key: object) -> bool:
    return isinstance(key, str) and bool(_SECRET_KEY.search(key[-40:])) and not _PLAIN_KEY.search(key[-40:])


def secrets_of(environ: Mapping[str, str]) -> frozenset[str]:
    # Listing os.environ decodes every name, which would be a fifth of a decision's time.
    names = _secret_variables(tuple(getattr(environ, "_data", environ)))
    if not names:
        return frozenset()
    values = (environ.get(name, "") for name in names)
    # A variable such as SSH_KEY_FILE names a file, and hiding that would hide which files a call touches.
    long_enough = (value for value in values if len(value) >= SHORTEST_LITERAL)
    return frozenset(value for value in long_enough if not _is_path(value) and value not in _PLACEHOLDERS)


def _is_path(value: str) -> bool:
    return value.startswith(("/", "~/")) and value.count("/") > 1 and len(max(value.split("/"), key=len)) < 24


@functools.lru_cache(maxsize=32)
def _secret_variables(listed: tuple[str | bytes, ...]) -> list[str]:
    names = map(os.fsdecode, listed)
    return [name for name in names if _SECRET_VARIABLE.search(name) and not _ABOUT_A_SECRET.search(name)]

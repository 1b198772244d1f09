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
    r"(?:hf|npm|gsk|r8|shpat|dop_v1|lin_api|sbp|ntn)_[A-Za-z0-9]{30,}",
    r"(?:pypi-|xai-|pplx-|tvly-|nvapi-|lsv2_[ps][tk]_|ATATT3|AGE-SECRET-KEY-)[\w=-]{30,}",
    r"(?:GOCSPX-|dckr_pat_|hv[sb]\.)[\w-]{24,}",
    r"dapi[0-9a-f]{32}",
    r"(?:bot)?\d{8,10}:AA[\w-]{30,}",
    r"goppi_(?:approve|submit)_[0-9a-f]{32,}",
    r"SG\.[\w-]{16,}\.[\w-]{16,}",
    r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}",
]
_NAME = (
    r"(?:(?:secret|pass(?:w(?:or)?d|phrase|code)|[_-](?:pass|pwd?)|token|credentials?|authorization|cookie"
    r"|비밀번호|암호"
    r"|(?:api|access|secret|private|signing|encryption|account|auth|master|license|subscription|client)[_ -]?key)"
    r"(?:[_-]?(?:base|value|string|confirm|confirmation|\d)|-data)?)"
)
_BARE = r"""[^\s"'`$<>{\[(&;,|=\\][^\s"'`&;,|\\]*"""
_VALUE = rf"""(?:\\"([^"\\\n]+)\\"|"([^"$\n][^"\n]*)"|'([^'$\n][^'\n]*)'|({_BARE}))"""
_SHORT_NAMES = "pwd?|auth|jwt|bearer|otp|cvv"
"""These name a secret only as a whole key of data."""
_IN_TEXT = [
    # A key that was cut off ends with its base64, so a mere mention of the header hides nothing after it.
    r"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----"
    r"(?:(?s:.*?)-----END [A-Z ]*-----|(?:(?:[^A-Za-z]|\\[rn]|[\w-]+: [\w,-]+)*[A-Za-z0-9+/=]{16,})+))",
    rf"\b({'|'.join(_TOKENS)})",
    r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]{16,})",
    r"""://[^\s/:@"']*:([^\s/"'$][^\s/"']*)@""",
    r"https?://([\w.~+=-]{20,})@",
    r"""(?i:authorization)\\?["']?\]?\s*[:=]\s*\\?["']?(?i:bearer|basic|token|bot) +([\w.~+/=-]+)""",
    r"\b(?i:bearer) +([\w.~+/=-]{16,})",
    r"""(?i:cookie): +([^\s"'=]+=[^"'\n]+)""",
    rf"""(?i:{_NAME})(?:: \w+ = |["'], )["']([^\s"']*\d[^\s"']*)["']""",
    rf"(?i:{_NAME}): [|>][+-]?\r?\n\s+(\S*\d\S*)",
    rf"""(?i:{_NAME}|; ?pwd)(?:["'] ?=>|\\?["']?\]?[ \t]*(?::=|[:=]))[ \t]*{_VALUE}""",
    r"""\bauth=\([^,\n]+, *["']([^"'\n]+)""",
    r"\bmachine \S+\s+login \S+\s+password (\S+)",
    r"""\b[A-Z][A-Z\d_]*_(?:KEY|PAT|AUTH)\\?["']? ?[:=] ?\\?["']?([\w+/=-]{16,})""",
    r"[?&](?:key|sig|signature|auth|X-(?:Amz|Goog)-Signature)=([\w%+/=.-]{16,})",
    rf"<(?i:[\w-]*{_NAME})>([^<>\s]+)</",
    r"(?i:password|passphrase|api key|token|secret) is:? +[\"'`]?([^\s\"'`]*\d[^\s\"'`]*[^\s\"'`.,;])",
    r"(?:비밀번호|암호|토큰|API 키)[은는] +([!-~]{6,})",
    rf"\b(?:aws configure|config) set +\S*(?i:{_NAME}) +{_VALUE}",
    rf"--[\w-]*(?i:{_NAME}) +([^\s\"'$<-]\S*|\"[^\"$]+\"|'[^']+')",
    r"""\b(?:curl\b[^\n|;]*? (?:-u|--user)|https? (?:[^\n|;]*? )?(?:-a|--auth)) *["']?[^\s:"']+:([^\s"'$]+)""",
    rf"\b(?:mysql\w*|mariadb)\b[^\n|;]*? -p{_VALUE}",
    rf"\b(?:sshpass +-p|redis-cli\b[^\n|;]*? -a|(?:sqlcmd|zip|unzip)\b[^\n|;&]*? -P) *{_VALUE}",
    rf"\b(?:(?:docker|podman|az|oc) +login|mongo(?:sh|dump|restore) |twine )[^\n|;&]*?\B-p *{_VALUE}",
    rf"(?: -pass(?:in|out)? pass:|--from-literal[= ][\w.-]+=|\bsecret set\b[^\n|;]*? (?:-b|--body) +){_VALUE}",
    rf"\becho +(?:-n +)?{_VALUE} *\|[^\n|;]*(?:--password-stdin|--with-token|sudo -S)",
    r"(?i:identified by|with password) +'([^']+)'",
]
_HINTS = [
    *_TOKENS,
    rf"(?i:{_NAME}[^s]|bearer |identified by|; ?pwd|\"(?:{_SHORT_NAMES})\")",
    r"PRIVATE KEY|hooks\.slack|/webhooks/|://[^\s/]*@",
    r"_(?:KEY|PAT|AUTH)\b|[?&](?:key|sig|auth|X-)|토큰[은는]|API 키|(?i:secrets|passwords|keys)\"",
    r"mysql|mariadb|sshpass|redis-cli|(?:sqlcmd|zip).* -P|(?:login|mongo|twine).* -p|curl.* (?:-u|--user)",
    r"http.* (?:-a|--auth)|auth=\(| pass:|--from-literal|sudo -S",
]

_SECRET_KEY = re.compile(rf"(?:{_NAME}|^(?:{_SHORT_NAMES})|secrets|passwords|api_?keys|(?-i:[A-Z]_KEY))$", re.I)
_PLAIN_KEY = re.compile(
    r"(?:page|next|continuation|cursor|pagination|per|max|first|eos|bos|pad)_?token$|^(?:is|has)_"
    r"|(?:cache|sort|primary|foreign|partition|project|issue|public|object|s3)_key$",
    re.IGNORECASE,
)
_SECRET_VARIABLE = re.compile(
    r"(?:^|_)(?:KEY|PASS|PW|PAT|DSN|JWT|CREDENTIALS?)(?:_|$)|APIKEY|TOKEN(?!S|IZ)|SECRET|PASSW", re.I
)
_ABOUT_A_SECRET = re.compile(r"^GIT_CONFIG_KEY|_(?:NAME|FILE|PATH|DIR|TYPE|PREFIX|HEADER|ENABLED|METHOD|BACKEND)$")
_PLACEHOLDERS = frozenset({"password", "postgres", "changeme", "localhost", "disabled", "undefined", "placeholder"})
"""As the value of a variable these protect nothing, and they are common words."""
_NOT_A_SECRET = re.compile(
    r"true|false|null|nil|none|undefined|str|string|int|bool|bytes|required|optional|await|new|f|\[masked\]?|sk-[a-z-]+",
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


def is_code_or_word(value: str) -> bool:
    """In source code, `token = request.headers` is no secret, and hiding its echoes would hide the code."""
    return value.replace("_", "").replace(".", "").isalpha() or "(" in value or "[" in value


def secrets_of(environ: Mapping[str, str]) -> frozenset[str]:
    raw = getattr(environ, "_data", environ)  # Listing os.environ decodes it, in a fifth of a decision's time.
    return _secrets_among(tuple(raw), tuple(raw.values()))


@functools.lru_cache(maxsize=32)
def _secrets_among(names: tuple[str | bytes, ...], values: tuple[str | bytes, ...]) -> frozenset[str]:
    secrets = {
        value
        for name, value in zip(map(os.fsdecode, names), map(os.fsdecode, values), strict=False)
        if _SECRET_VARIABLE.search(name) and not _ABOUT_A_SECRET.search(name) and not _is_path(value)
    }
    for value in filter(may_hold_secret, map(os.fsencode, values)):  # Such as the password in DATABASE_URL.
        parts = (value[start:end].decode(errors="replace") for start, end in find_secrets(value))
        secrets.update(part for part in parts if not is_code_or_word(part))
    return frozenset(secret for secret in secrets - _PLACEHOLDERS if len(secret) >= SHORTEST_LITERAL)


def _is_path(value: str) -> bool:
    """A variable such as SSH_KEY names a file, and hiding that would hide which files a call touches."""
    return value.startswith(("/", "~/")) and value.count("/") > 1 and len(max(value.split("/"), key=len)) < 24

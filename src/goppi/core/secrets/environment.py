"""The secrets that a process was given, in its environment and in its options."""

import functools
import os
import re
from collections.abc import Mapping

from goppi.core.secrets.finding import find_secrets, may_hold_secret

SHORTEST_LITERAL = 8
"""A shorter secret is masked only where it was found. Hiding "test" everywhere would hide the work."""

_SECRET_VARIABLE = re.compile(
    r"(?:^|_)(?:KEY|PASS|PW|PAT|DSN|JWT|CREDENTIALS?)(?:_|$)|_(?:PWD|SK)$|APIKEY|TOKEN(?!S|IZ)|SECRET|PASS(?:W|PHRASE)",
    re.I,
)
_ABOUT_A_SECRET = re.compile(r"^GIT_CONFIG_KEY|_(?:NAME|FILE|PATH|DIR|TYPE|PREFIX|HEADER|ENABLED|METHOD|BACKEND)$")
COMMON_WORDS = frozenset({"password", "postgres", "changeme", "localhost", "disabled", "undefined", "placeholder"})
"""As a secret these protect nothing, and hiding their echoes would hide the work."""

in_options: set[str] = set()


def note_option(value: str) -> None:
    """From now on this process masks the secrets in an option, such as `--runtime`, like those of its environment."""
    in_options.update(_inside(value, is_shell=True))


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
        secrets |= _inside(os.fsdecode(value), is_shell=False)
    return frozenset(secret for secret in secrets - COMMON_WORDS if len(secret) >= SHORTEST_LITERAL)


def _inside(value: str, is_shell: bool) -> set[str]:
    parts = {value[start:end] for start, end in find_secrets(value, is_shell)}
    return {part for part in parts - COMMON_WORDS if len(part) >= SHORTEST_LITERAL}


def _is_path(value: str) -> bool:
    """A variable such as SSH_KEY names a file, and hiding that would hide which files a call touches."""
    return value.startswith(("/", "~/")) and value.count("/") > 1 and len(max(value.split("/"), key=len)) < 24

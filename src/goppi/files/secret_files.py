"""The files that are made to hold secrets, and the secrets in them."""

import contextlib
import functools
import os
import re
from typing import TYPE_CHECKING

from goppi.files.digests import is_settled, signature
from goppi.files.kinds import LOCAL_SECRETS
from goppi.files.listing import NEVER_SOURCE, GitError, git, split_names

if TYPE_CHECKING:
    from goppi.core.secrets.leaks import Leak

MOST_BYTES = 8 << 20
"""What is read of one file."""

_DEEPEST, _MOST_FOLDERS = 3, 500
_CREDENTIALS = re.compile(
    r"""(?:/\.aws/credentials | /\.git-credentials | /\.docker/config\.json | /\.kube/config | /kubeconfig | /\.my\.cnf
    | /gh/hosts\.yml | /\.cargo/credentials | /\.gem/credentials | /\.vault-token | /huggingface/token | /\.s3cfg
    | [/._-]credentials[\w.-]*\.json | /auth\.json | /(?:service.?account|client_secret)[^/]*\.json | \.ppk
    | /_netrc | \.tfstate | /\.env[_-][^/]+(?<!example)(?<!sample)(?<!template))$""",
    re.IGNORECASE | re.VERBOSE,
)
_PRIVATE_KEY = re.compile(
    r"(?:/id_(?:rsa|dsa|ecdsa|ed25519)[\w-]*|/\.ssh/(?!config|known_hosts|authorized_keys|environment|rc$)[^/.]+"
    r"|\.(?:p12|pfx|ppk)|/master\.key)$"
)
_FOR_TESTS = re.compile(
    r"(?:^|/)(?:tests?|__tests__|spec|e2e|fixtures?|testdata|examples?)/|(?:^|/)(?:test_|conftest)|[._](?:test|spec)\.\w+$"
)


def is_for_tests(name: str) -> bool:
    """`name` starts at the top of the repository."""
    return bool(_FOR_TESTS.search(name))


def is_committed_fixture(path: str) -> bool:
    with contextlib.suppress(GitError):
        names = split_names(git(os.path.dirname(path), "ls-files", "-z", "--full-name", "--", f":(literal){path}"))
        return any(map(is_for_tests, names))
    return False


def starts_as_private_key(path: str) -> bool:
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return bool(re.match(rb"-----BEGIN [A-Z ]*PRIVATE KEY", file.read(60)))
    return False


def may_hold_secrets(path: str) -> bool:
    return bool(LOCAL_SECRETS.search(path) or _CREDENTIALS.search(path) or _PRIVATE_KEY.search(path))


def secret_files_in(folder: str) -> list[str]:
    """Near its top, which is where people keep them."""
    found, level = list[str](), [folder]
    for _ in range(_DEEPEST):
        folders, level = level[:_MOST_FOLDERS], []
        for each in folders:
            with contextlib.suppress(OSError):
                status = os.stat(each)
                files, inner = (_entries if is_settled(status) else _entries.__wrapped__)(each, signature(status))
                found += files
                level += inner
    return found


@functools.lru_cache(maxsize=4096)
def _entries(folder: str, stamp: tuple[int, ...]) -> tuple[list[str], list[str]]:
    """Its files of secrets and its folders. Agents search all day, and the names hold for as long as `stamp` does."""
    entries = list(os.scandir(folder))
    inner = [each.path for each in entries if each.name not in NEVER_SOURCE and each.is_dir(follow_symlinks=False)]
    return [each.path for each in entries if may_hold_secrets(each.path)], inner


def is_private_key(path: str) -> bool:
    """By its name alone, as some are not text."""
    return bool(_PRIVATE_KEY.search(path)) and os.path.isfile(path) and os.path.getsize(path) > 0


def text_of(path: str) -> str:
    """Empty for what is not text, or cannot be read."""
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                start = file.read(8192)
                return "" if b"\0" in start else (start + file.read(MOST_BYTES)).decode("utf-8-sig", "replace")
    return ""


def secrets_in(path: str, text: str | None = None) -> "list[Leak]":
    """Of a file for which `may_hold_secrets` is true."""
    from goppi.core.secrets.leaks import Leak, find_leaks, secrets_in_settings

    text = text_of(path) if text is None else text
    found = find_leaks(text) + (secrets_in_settings(text) if len(text) < 100_000 else [])
    return found or ([Leak("a private key", text.strip(), 0)] if is_private_key(path) else [])


def local_secrets(root: str) -> set[str]:
    """Those in the project's own `.env` files."""
    with contextlib.suppress(OSError):
        paths = (f"{root}/{name}" for name in os.listdir(root) if "env" in name)
        return {leak.value for path in filter(may_hold_secrets, paths) for leak in secrets_in(path)} - {""}
    return set()

"""The machine's Unix sockets. Through one, such as a container engine's, a command could do all that the user can."""

import contextlib
import os
import re
import stat
from collections.abc import Sequence
from pathlib import Path

from goppi.core.patterns import is_within

_FOR_USER_NAMES = ("/run/nscd", "/run/systemd/userdb", "/var/lib/sss/pipes/nss")
_FOR_HOST_NAMES = ("/run/systemd/resolve", "/run/avahi-daemon")
_BOUND = re.compile(rb"^(?:\S+ +){7}(/.*)$", re.MULTILINE)
_MOUNTED = re.compile(rb"^(?:\S+ ){3}/\S+ (\S+)", re.MULTILINE)
"""A part of a file system that is mounted alone. A container gets its host's sockets in this way."""


def for_name_lookup(network: bool) -> tuple[str, ...]:
    return (*_FOR_USER_NAMES, *(_FOR_HOST_NAMES if network else ()))


def is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False


def outside(allowed: Sequence[str]) -> tuple[str, ...]:
    """The real paths of those that Linux lists now."""
    names: set[bytes] = set()
    for pattern, table in ((_BOUND, "/proc/net/unix"), (_MOUNTED, "/proc/self/mountinfo")):
        with contextlib.suppress(OSError):
            names.update(pattern.findall(Path(table).read_bytes()))
    paths = {os.path.realpath(path) for path in map(os.fsdecode, names) if is_socket(path)}
    return tuple(path for path in paths if not any(is_within(path, each) for each in allowed))

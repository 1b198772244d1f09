"""Ids that goppi makes, and the file names that stand for ids made by others."""

import functools
import hashlib
import os
import re
import time

TRIAL_FOLDER_PREFIX = "goppi-trial-"
"""Starts the name of a folder that holds trials' files, which no other trial may look into."""
TRIAL_HOME_SUFFIX = "-home"
"""After a trial's work directory, names its scratch home."""
BEFORE_PROXY_VARIABLE = "GOPPI_BEFORE_PROXY"
"""In an agent under `--proxy`: what the variables that were set for it held before, as JSON."""

_SAFE = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}")


def new_id() -> str:
    """Sorts by time and holds no colon, so it is a file name on every system."""
    return f"{time.strftime('%Y-%m-%dT%H%M%SZ', time.gmtime())}-{os.urandom(4).hex()}"


def is_file_name(name: str) -> bool:
    return _SAFE.fullmatch(name) is not None


@functools.lru_cache(maxsize=64)
def file_name(name: str) -> str:
    """The name itself if it is safe as one part of a path. Any other gets a `~` and its hash, so no two collide."""
    if is_file_name(name):
        return name
    readable = re.sub(r"[^A-Za-z0-9_]+", "-", name[:200]).strip("-")[:60]
    return f"{readable or 'id'}~{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:16]}"


STUB_SERVER = "goppi_stubs"
"""The MCP server through which a host is offered a trial's stubs."""

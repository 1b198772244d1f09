"""Finds and reads opencode.json."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from goppi.core.errors import ConfigError
from goppi.hosts.documents import Document, as_mapping
from goppi.hosts.opencode import HOST

CONFIG_NAMES = ("opencode.json", "opencode.jsonc")


def configured_servers(cwd: str, environ: Mapping[str, str]) -> set[str]:
    """The MCP servers of a session in `cwd`, where the plug-in is not there to name them."""
    above = [Path(cwd), *Path(cwd).parents]
    folders = [HOST.user_folder(environ), *above, *(folder / ".opencode" for folder in above)]
    servers: set[str] = set()
    for path in (folder / name for folder in folders for name in CONFIG_NAMES):
        with contextlib.suppress(ConfigError, OSError):
            if path.is_file():
                servers |= as_mapping(as_mapping(Document(path, has_comments=True).data).get("mcp")).keys()
    return servers

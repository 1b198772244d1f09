"""The settings in Codex's config.toml that close the routes on which no hook fires."""

import contextlib
import json
import re
import tomllib
from pathlib import Path
from typing import Any

from goppi.core.errors import ConfigError
from goppi.hosts.documents import unusable, value_at
from goppi.system.files import read_text

CLOSED_ROUTES: dict[str, tuple[Any, str]] = {
    "web_search": ("disabled", "its hosted web search"),
    "features.unified_exec_tty": (False, "what the agent types into an interactive shell"),
}
"""By dotted key: the value that closes a route, and what goes unseen while it is open."""

_COMMENT = "# goppi: no hook sees this"


def toml_or_empty(path: Path) -> dict[str, Any]:
    with contextlib.suppress(ConfigError, tomllib.TOMLDecodeError):
        return tomllib.loads(read_text(path))
    return {}


def overrides(settings: dict[str, Any]) -> list[str]:
    """The arguments that give one process these settings, by dotted key."""
    return [word for key, value in settings.items() for word in ("-c", f"{key}={_inline_toml(value)}")]


def _inline_toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_inline_toml(key)}={_inline_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_inline_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


class ConfigEdit:
    """A value that the user has chosen stays."""

    def __init__(self, path: Path, closes_routes: bool) -> None:
        self.path, self._closes_routes = path, closes_routes

    def changed(self, text: str, adding: bool) -> str:
        return self._added(text) if adding and self._closes_routes else self._removed(text)

    def _added(self, text: str) -> str:
        import tomlkit

        try:
            document = tomlkit.parse(text)
        except tomlkit.exceptions.TOMLKitError as error:
            raise unusable(self.path, getattr(error, "line", 0), f"the file is not valid TOML ({error}).") from None
        for dotted, (value, _) in CLOSED_ROUTES.items():
            table_name, _, key = dotted.rpartition(".")
            if value_at(document, *dotted.split(".")) is None:
                table = document.setdefault(table_name, tomlkit.table()) if table_name else document
                if not isinstance(table, dict):
                    raise unusable(self.path, 0, f"'{table_name}' must be a table.")
                item = tomlkit.item(value)
                table[key] = item if isinstance(table, tomlkit.items.InlineTable) else item.comment(_COMMENT)
        return document.as_string()

    def _removed(self, text: str) -> str:
        without = re.sub(rf"^.*{_COMMENT}$\n?", "", text, flags=re.MULTILINE)
        if without == text:
            return text
        without = re.sub(r"^\[features\]\n(?=\s*(\[|\Z))", "", without, flags=re.MULTILINE)
        return without if without.strip() else ""

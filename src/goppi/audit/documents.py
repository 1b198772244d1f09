"""JSON and TOML files of other tools, with the lines that a finding points to."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from goppi.core.errors import ConfigError, Location, Problem
from goppi.system.files import read_text


class Document:
    def __init__(self, path: Path) -> None:
        """Raises `ConfigError` with the line of a syntax error."""
        self.file = str(path)
        self.text = read_text(path)
        kind = "TOML" if path.suffix.lower() == ".toml" else "JSON"
        try:
            self.data: Any = tomllib.loads(self.text) if kind == "TOML" else json.loads(self.text)
        except (ValueError, RecursionError) as error:
            line = re.search(r"line (\d+)", str(error))
            cause = f"the file is not valid {kind} ({error}). Correct it; until then the host ignores it too."
            raise ConfigError([Problem(self.file, int(line[1]) if line else 0, cause)]) from None

    def where(self, *texts: str) -> Location:
        """The first line that holds one of `texts`, tried in order. Neither parser keeps positions."""
        offset = next((found for text in texts if (found := self.text.find(text)) >= 0), 0)
        return Location(self.file, self.text.count("\n", 0, offset) + 1)


def as_mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []

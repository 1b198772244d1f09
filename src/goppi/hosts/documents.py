"""Reads and edits the settings files of the user. An edit can be undone, and touches only what it put there."""

import contextlib
import json
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from goppi.core.errors import ConfigError, Location, Problem
from goppi.hosts.entries import is_goppi_command
from goppi.system.files import read_text

_HANDLER = r'\{\n(?:[ \t]+"\w+": [^\n\[{][^\n]*\n)+[ \t]+\}'
_SOLE_HANDLER = re.compile(
    rf'(?<=": )\[\n[ \t]+(?:{_HANDLER}|\{{\n[ \t]+"hooks": \[\n[ \t]+{_HANDLER}\s+\]\s+\}})\s+\]'
)
_STRING = r'("(?:[^"\\\n]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)")
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")


def comments_in(text: str) -> list[str]:
    return [found[0] for found in _COMMENT.finditer(text) if not found[1]]


def without_comments(text: str, keep_commas: bool = False) -> str:
    """Plain JSON with everything in its place, from JSON with comments and trailing commas."""
    for pattern in (_COMMENT,) if keep_commas else (_COMMENT, _LAST_COMMA):
        text = pattern.sub(lambda found: found[1] or re.sub(r".", " ", found[0]), text)
    return text


class Document:
    """A JSON or TOML file, with the lines that a finding points to."""

    def __init__(self, path: Path, has_comments: bool = False) -> None:
        """Raises `ConfigError` with the line of a syntax error."""
        self.file = str(path)
        self.text = without_comments(read_text(path)) if has_comments else read_text(path)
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


class Edit(Protocol):
    """The texts have `\\n` line endings. An empty one stands for no file."""

    @property
    def path(self) -> Path: ...

    def changed(self, text: str, adding: bool) -> str:
        """With our part, or without it. `text` itself if it is so already. Raises `ConfigError`."""
        ...


def unusable(path: Path, line: int, cause: str) -> ConfigError:
    return ConfigError([Problem(str(path), line, f"{cause} Nothing was changed. Fix the file and try again.")])


def parse_json(text: str, path: Path) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        keys = [key for key, _ in pairs]
        if len(set(keys)) < len(keys):  # Writing the file back would lose all but the last.
            raise unusable(path, 0, f"the key '{max(keys, key=keys.count)}' is there twice.")
        return dict(pairs)

    try:
        data = json.loads(text, object_pairs_hook=without_repeats) if text.strip() else {}
    except json.JSONDecodeError as error:
        raise unusable(path, error.lineno, f"the file is not valid JSON ({error.msg}).") from None
    except RecursionError:
        raise unusable(path, 0, "the file is nested too deeply.") from None
    if not isinstance(data, dict):
        raise unusable(path, 1, "the file must hold a JSON object.")
    return data


def json_or_empty(path: str | Path) -> dict[str, Any]:
    """For a file that is only looked at."""
    with contextlib.suppress(ConfigError):
        return parse_json(read_text(Path(path)), Path(path))
    return {}


def value_at(settings: Any, *keys: str) -> Any:
    """None where a key is missing, or a value on the way is no mapping."""
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings


def hooks_in(settings: dict[str, Any], path: Path) -> dict[str, Any]:
    hooks = settings.setdefault("hooks", {})
    if not isinstance(hooks, dict) or not all(isinstance(groups, list) for groups in hooks.values()):
        raise unusable(path, 0, "'hooks' must map each event to a list.")
    return hooks


class JsonEdit:
    def __init__(self, path: Path, change: Callable[[dict[str, Any], bool], None]) -> None:
        """`change` gets the settings, and whether to add our part or take it out."""
        self.path, self._change = path, change

    def changed(self, text: str, adding: bool) -> str:
        settings = parse_json(text, self.path)
        self._change(settings, adding)
        if settings == parse_json(text, self.path):
            return text
        indent = re.search(r'^([ \t]+)"', text, re.MULTILINE)
        shown = json.dumps(settings, indent=indent[1] if indent else 2, ensure_ascii=False)
        return _SOLE_HANDLER.sub(_folded, shown) + "\n" if settings else ""


def _folded(event: re.Match[str]) -> str:
    """An event whose only hook is goppi's takes one line, so that the user's own settings are not buried."""
    return json.dumps(json.loads(event[0]), ensure_ascii=False) if is_goppi_command(event[0]) else event[0]


class LineEdit:
    """One line in a file such as git's `exclude`."""

    def __init__(self, path: Path, line: str) -> None:
        self.path, self._lines = path, f"# Added by goppi install\n{line}\n"

    def changed(self, text: str, adding: bool) -> str:
        if not adding:
            return text.replace(self._lines, "")
        return text if self._lines in text else text + ("\n" if text[-1:] not in ("", "\n") else "") + self._lines

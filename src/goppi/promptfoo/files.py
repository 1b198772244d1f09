"""Reads a configuration and the files that it names."""

import glob
import os.path
import re
from pathlib import Path
from typing import Any

from goppi.core.errors import ConfigError, GoppiError, Problem
from goppi.evaluators.schemas import parse_document, read_document
from goppi.system.files import read_text

FILE = "file://"
DATA_SUFFIXES = (".yaml", ".yml", ".json")

_CODE = re.compile(r"^(exec|python|package):|\.(py|[cm]?[jt]s|rb|go|sh)(:[\w.]+)?$")
_MEDIA = re.compile(r"\.(png|jpe?g|gif|webp|bmp|svg|pdf|mp[34]|wav|ogg|mov|webm)$", re.IGNORECASE)
_MOST_VALUES = 5_000_000


class NotCarried(GoppiError):
    """Why a part of the configuration has no equal in goppi."""


def is_reference(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(FILE)


def is_code(name: str) -> bool:
    return bool(_CODE.search(name))


def as_list(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def as_mapping(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise NotCarried(f"{what} must be a mapping, not {repr(value)[:60]}.")
    return value or {}


def paths_of(reference: str, *folders: Path) -> list[Path]:
    """The files of a path or glob, from the first folder that has any."""
    name = reference.removeprefix(FILE)
    if is_code(name):
        raise NotCarried(f"{name} is code, which an import does not run.")
    if "://" in name:
        raise NotCarried(f"{name} is not a file on this machine.")
    if _MEDIA.search(name):
        raise NotCarried(f"{name} is not text. Write this case yourself, with `image: PATH` or `file: PATH` as input.")
    for folder in folders:
        found = [name] if os.path.isfile(folder / name) else sorted(glob.glob(name, root_dir=folder, recursive=True))
        if paths := [folder / each for each in found if os.path.isfile(folder / each)]:
            return paths
    raise NotCarried(f"{name} does not exist in {folders[0]}.")


def loaded(value: Any, *folders: Path) -> Any:
    """What a `file://` stands for: data, or text. Any other value is itself."""
    if not is_reference(value):
        return value
    path = paths_of(value, *folders)[0]
    try:
        return read_data(path) if path.suffix.lower() in DATA_SUFFIXES else read_text(path).strip()
    except ConfigError as error:
        raise NotCarried(str(error)) from None


def read_data(path: Path) -> Any:
    """With each `$ref` replaced by what it names. Raises `ConfigError`."""
    if path.suffix.lower() == ".jsonl":
        return [parse_document(line, str(path)) for line in read_text(path).split("\n") if line.strip()]
    document = read_document(path)
    return _References(path).resolved(document, document, path, ())


class _References:
    def __init__(self, path: Path) -> None:
        self._path, self._values = path, 0

    def resolved(self, value: Any, document: Any, path: Path, trail: tuple[str, ...]) -> Any:
        """One that leads nowhere or back to itself is left, since a JSON Schema has references of its own."""
        self._values += 1
        if self._values > _MOST_VALUES:
            raise ConfigError([Problem(str(self._path), 0, f"its `$ref`s make over {_MOST_VALUES:,} values.")])
        if isinstance(value, list):
            return [self.resolved(each, document, path, trail) for each in value]
        if not isinstance(value, dict):
            return value
        own = {key: self.resolved(each, document, path, trail) for key, each in value.items()}
        reference = value.get("$ref")
        if not isinstance(reference, str) or reference in trail:
            return own
        name, _, pointer = reference.partition("#")
        try:
            path = paths_of(name, path.parent)[0] if name else path
            target = document = read_document(path) if name else document
            for key in filter(None, pointer.split("/")):
                target = target[int(key) if isinstance(target, list) else key.replace("~1", "/").replace("~0", "~")]
        except (NotCarried, LookupError, TypeError, ValueError):
            return own
        target = self.resolved(target, document, path, (*trail, reference))
        return target | {key: own[key] for key in own if key != "$ref"} if isinstance(target, dict) else target

"""Tells the JSON that goppi is to read from the data that lies beside it, and finds data that nothing uses."""

import contextlib
import functools
import json
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml
from msgspec import structs

from goppi.core.errors import ConfigError, Problem
from goppi.core.patterns import composed
from goppi.core.spec import Spec
from goppi.system.files import read_text

YAML = (".yaml", ".yml")

_DATASETS = (".jsonl", ".ndjson", ".json5", ".jsonc", ".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet")
_MAY_NAME_FILES = (*YAML, ".json", ".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".rb")
_FOLDERS = ("", "fixtures", "hooks", "evaluators", "workflows")
_OF_OTHER_TOOLS = re.compile(r"(package(-lock)?|[tj]sconfig|pyrightconfig|deno)\.json")
_COMMENT = re.compile(r"(?:^|\s)# .*")
_CASES = re.compile(r"""(?:^|[{,])\s*["']?cases(?:_from)?["']?\s*:""", re.MULTILINE)


class DataFiles:
    """Of one folder of a workspace, such as hooks/. Nothing is read until it holds something other than YAML."""

    def __init__(self, folder: Path, spec: type[Spec], watch: Callable[[Path], None]) -> None:
        self._folder, self._spec, self._watch = folder, spec, watch

    def is_definition(self, path: Path) -> bool:
        """JSON that is written as this folder's YAML is, or was meant to be."""
        if path.suffix.lower() != ".json" or _OF_OTHER_TOOLS.fullmatch(path.name):
            return False
        self._watch(path)
        if (keys := _keys_in(path)) is None:
            return not self._is_named(path)  # Reading it says what is wrong, and where.
        fields = structs.fields(self._spec)
        if not keys >= {field.encode_name for field in fields if field.required}:
            return False
        if self._spec.known_by and keys.isdisjoint(self._spec.known_by):
            return False
        return keys <= {field.encode_name for field in fields} or not self._is_named(path)

    def problem_with(self, path: Path) -> Problem | None:
        """For what is not a definition."""
        suffix = path.suffix.lower()
        if path.is_dir():
            return self._problem_with_folder(path)
        if suffix == ".txt" and Path(path.stem).suffix.lower() in (*YAML, ".json"):
            return Problem(str(path), 0, "this file is not read. Remove .txt from its name.")
        is_foreign = _OF_OTHER_TOOLS.fullmatch(path.name) or path.name.startswith("~$")  # Excel's, while it is open.
        if suffix not in (".json", *_DATASETS) or is_foreign or self._is_named(path):
            return None
        if suffix == ".json" and (_keys_in(path) or set()) & {"$schema", "$defs", "properties", "required"}:
            return Problem(str(path), 0, "nothing names this schema, so it checks nothing.", "warning")
        return self._unused(path)

    def _unused(self, path: Path) -> Problem:
        kind, name = self._folder.name, path.relative_to(self._folder)
        fix = f"Write 'cases_from: {name}' in a fixture" if kind == "fixtures" else "Write it as YAML"
        return Problem(str(path), 0, f"nothing reads or names this file. {fix}, or move it out of {kind}/.")

    def _problem_with_folder(self, folder: Path) -> Problem | None:
        """Under fixtures/, a folder is a case's work directory or holds its data."""
        name = re.escape(composed(folder.name))
        if self._mentions(folder, rf"""(?<![\w-]){name}/|workdir\W+(?:[\w./-]*/)?{name}(?![\w-])|/ *["']{name}["']"""):
            return None
        for path in sorted(folder.rglob("*")):
            if path.suffix.lower() in (*YAML, ".json") and _CASES.search(_text_of(path)):
                return Problem(str(path), 0, "a fixture in a subfolder is not read. Move it up into fixtures/.")
            if path.suffix.lower() in _DATASETS and not self._is_named(path):
                return self._unused(path)
        return None

    def _is_named(self, path: Path) -> bool:
        name = composed(path.name)
        if self._mentions(path, rf"(?<![\w.-]){re.escape(name)}(?![\w-])"):
            return True
        return any(fnmatchcase(name, Path(pattern).name) for source, pattern in self._datasets if source != path)

    @functools.cached_property
    def _datasets(self) -> list[tuple[Path, str]]:
        """What each fixture has under `cases_from`, which may be a glob."""
        return [(path, name) for path, text in self._texts.items() if "cases_from" in text for name in _globs_in(text)]

    def _mentions(self, subject: Path, pattern: str) -> bool:
        return any(re.search(pattern, text) for path, text in self._texts.items() if path != subject)

    @functools.cached_property
    def _texts(self) -> dict[Path, str]:
        """Of the files that could use another, without their comments."""
        workspace = self._folder.parent
        paths = [path for name in _FOLDERS for path in (workspace / name).glob("*")]
        paths += self._folder.rglob("*") if self._folder.name != "fixtures" else ()
        paths = [path for path in paths if path.suffix.lower() in _MAY_NAME_FILES]
        for path in paths:
            self._watch(path)
        return {path: composed(_COMMENT.sub("", _text_of(path))) for path in paths}


def _text_of(path: Path) -> str:
    with contextlib.suppress(ConfigError):
        return read_text(path)
    return ""


def _globs_in(text: str) -> list[str]:
    try:
        documents = list(yaml.load_all(text, yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError):
        return []
    fixtures = (each for document in documents for each in _as_list(document) if isinstance(each, dict))
    return [name for each in fixtures for name in _as_list(each.get("cases_from")) if isinstance(name, str)]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _keys_in(path: Path) -> set[str] | None:
    """Of the object, or of a list's objects. None if the file is not JSON."""
    try:
        data: Any = json.loads(_text_of(path))
    except (ValueError, RecursionError):
        return None
    return {key for item in (data if isinstance(data, list) else [data]) if isinstance(item, dict) for key in item}

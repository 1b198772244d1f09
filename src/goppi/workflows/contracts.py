"""Checks a file against its contract: that it exists and parses, and has the agreed fields, types and version."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from goppi.core.errors import ConfigError, Location, UsageError
from goppi.core.matching import as_number, as_text
from goppi.evaluators.schemas import Schema, parse_document
from goppi.system.code import find_file
from goppi.system.files import read_text
from goppi.workflows.specs import DataFormat

MOST_FINDINGS = 20

_FORMATS: dict[str, DataFormat] = {
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".yaml": "yaml",
    ".yml": "yaml",
}


class ContractFinding(Struct, frozen=True):
    code: str
    file: str
    message: str
    line: int | None = None
    field: str | None = None
    renamed_to: str | None = None

    def masked(self, mask: Callable[[str], str]) -> "ContractFinding":
        """A message quotes the offending value."""
        return structs.replace(self, message=mask(self.message))

    def __str__(self) -> str:
        return f"{Location(self.file, self.line or 0)}: {self.message}"


class Contract(Struct, frozen=True):
    schema: Schema | None = None
    version: str | None = None
    format: DataFormat | None = None

    def findings(self, path: Path, shown: str) -> list[ContractFinding]:
        """The first few ways in which the file breaks the contract. `shown` is what to call the file."""
        if not path.exists():
            return [ContractFinding("missing_input", shown, "the file does not exist.")]
        if self.schema is None and self.version is None and self.format is None:
            return []
        found: list[ContractFinding] = []
        try:
            for line, data in _documents(path, self.format or format_of(path)):
                found += self._findings_in(data, shown, line)
                if len(found) >= MOST_FINDINGS:
                    break
        except ConfigError as error:
            found += [
                ContractFinding("schema_drift", shown, each.message, each.line or None) for each in error.problems
            ]
        return found[:MOST_FINDINGS]

    def _findings_in(self, data: Any, shown: str, line: int | None) -> Iterator[ContractFinding]:
        if self.version is not None:
            if not isinstance(data, dict) or "version" not in data:
                yield ContractFinding(
                    "schema_drift", shown, f"'version' is missing; it must be {self.version}.", line, "version"
                )
            elif not is_version(data["version"], self.version):
                message = f"'version' is {as_text(data['version'])[:60]}; it must be {self.version}."
                yield ContractFinding("schema_drift", shown, message, line, "version")
        for each in itertools.islice(self.schema.violations(data), MOST_FINDINGS) if self.schema else ():
            yield ContractFinding("schema_drift", shown, each.message, line, each.field or None, each.renamed_to)


def load_schema(name: str, *folders: Path) -> Schema:
    if "://" in name:
        raise UsageError(f"The schema {name} is remote, and schemas are never fetched. Save it and name the file.")
    return Schema.load(find_file(name, *folders))


def format_of(path: Path) -> DataFormat:
    return _FORMATS.get(path.suffix.lower(), "json")


def is_version(value: Any, wanted: str) -> bool:
    """Text compares as text, so "1.10" is not "1.1". A number compares as a number."""
    return value == wanted if isinstance(value, str) else as_number(value) is not None and value == as_number(wanted)


def _documents(path: Path, data_format: DataFormat) -> Iterator[tuple[int | None, Any]]:
    """Raises `ConfigError`. An empty file is what a crashed producer leaves, so it satisfies no contract."""
    text = read_text(path)
    if not text.strip():
        raise ConfigError([Location(str(path)).problem("the file is empty.")])
    if data_format != "jsonl":
        yield None, parse_document(text, f"data.{data_format}")
        return
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                yield number, parse_document(line, "data.json")
        except ConfigError as error:
            raise ConfigError([Location(str(path), number).problem(error.problems[0].message)]) from None

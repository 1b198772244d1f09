"""JSON Schema without the network, with messages that name the field."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from goppi.core.errors import ConfigError, Location, nearest
from goppi.core.tool_verbs import words_of
from goppi.evaluators.schema_slips import as_meant, slips_in
from goppi.system.files import read_text

_MESSAGE_LENGTH = 200


class Violation(Struct, frozen=True):
    field: str
    """A path such as `items[0].price`. Empty for the whole document."""
    message: str
    """A sentence that names the field."""
    renamed_to: str | None = None
    """For a missing field: the one that seems to stand in its place."""


def parse_document(text: str, file: str) -> Any:
    """YAML if the file's name says so, and otherwise JSON. Raises `ConfigError` with the line."""
    if file.lower().endswith((".yaml", ".yml")):
        from goppi.workspace.reader import parse_data

        documents = parse_data(text, file)
        return documents if len(documents) > 1 else next(iter(documents), None)
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except json.JSONDecodeError as error:
        line, cause = error.lineno, f"{error.msg} at column {error.colno}"
    except (ValueError, RecursionError) as error:
        line, cause = 0, str(error)
    raise ConfigError([Location(file, line).problem(f"this is not valid JSON ({cause}).")])


def _refuse_constant(name: str) -> None:
    raise ValueError(f"JSON has no {name}")


def read_document(path: Path) -> Any:
    return parse_document(read_text(path), str(path))


class Schema:
    """A `$ref` may name a part of the schema or a file beside it, and nothing on the network."""

    def __init__(self, document: Any, at: Location, *, is_check: bool = False) -> None:
        """`at` is where the schema was written. Raises `ConfigError` if it is not valid.

        One that `is_check` was written by the user to judge work. A tool's own schema is taken as it is.
        """
        import jsonschema_rs

        self.document = document
        if not isinstance(document, dict | bool):
            raise ConfigError([at.problem("a JSON Schema is a mapping, such as {type: object}.")])
        if is_check and (slips := list(slips_in(document, is_whole=True))):
            raise ConfigError(map(at.problem, slips))
        try:
            self._validator = jsonschema_rs.validator_for(
                as_meant(document) if is_check else document,
                validate_formats=True,
                retriever=_part_of_check if is_check else _local_file,
                base_uri=Path(at.file).absolute().as_uri(),
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            where = _dotted(getattr(error, "instance_path", ()))
            cause = _short(getattr(error, "message", str(error)))
            message = f"the JSON Schema is not valid{f' at {where!r}' if where else ''}: {cause}."
            raise ConfigError([at.problem(message)]) from None

    @classmethod
    def load(cls, path: Path) -> "Schema":
        return cls(read_document(path), Location(str(path)), is_check=True)

    def violations(self, data: Any) -> list[Violation]:
        if self._validator.is_valid(data):
            return []
        errors = list(self._validator.iter_errors(data))
        return list(dict.fromkeys(violation for error in errors for violation in self._explained(error)))

    def mistyped_texts(self, data: Any) -> list[tuple[str | int, ...]]:
        """The paths of the strings that stand where the schema wants another type."""
        errors, paths = list(self._validator.iter_errors(data)), []
        for error in errors:
            if not isinstance(error.instance, str):
                errors += [inner for branch in getattr(error.kind, "context", ()) for inner in branch]
            elif _wants_no_text(error):
                paths.append(tuple(error.instance_path))
        return list(dict.fromkeys(paths))

    def _explained(self, error: Any) -> Iterator[Violation]:
        path: list[str | int] = error.instance_path
        if error.kind.name == "required":
            missing = error.kind.property
            field = _dotted([*path, missing])
            declared = self._declared_beside(error.schema_path)
            renamed = _likely_rename(missing, [key for key in error.instance if key not in declared])
            hint = f" Was it renamed to '{renamed}'?" if renamed else ""
            yield Violation(field, f"'{field}' is required and missing.{hint}", renamed)
        elif error.kind.name in ("additionalProperties", "unevaluatedProperties"):
            for name in error.kind.unexpected:
                field = _dotted([*path, name])
                yield Violation(field, f"'{field}' is not allowed.")
        else:
            field = _dotted(path)
            yield Violation(field, f"{repr(field) if field else 'The document'}: {_short(error.message)}.")

    def _declared_beside(self, keyword_path: Sequence[str | int]) -> list[str]:
        """The fields that the schema knows at this place. One of those is no renaming of another."""
        part = self.document
        try:
            for step in keyword_path[:-1]:
                part = part[step]
            return [*part.get("properties", ()), *part["required"]]
        except (LookupError, TypeError, AttributeError):  # The keyword is in another file.
            return []


def _wants_no_text(error: Any) -> bool:
    if branches := getattr(error.kind, "context", None):
        return all(any(map(_wants_no_text, branch)) for branch in branches)
    return bool(error.kind.name == "type")


def _local_file(uri: str) -> Any:
    parts = urlsplit(uri)
    if parts.scheme != "file":
        raise ValueError("schemas are never fetched; save it beside this one and refer to it by its file name")
    return read_document(Path(unquote(parts.path)))


def _part_of_check(uri: str) -> Any:
    document = _local_file(uri)
    if slip := next(slips_in(document, is_whole=False), None):
        raise ValueError(slip)
    return as_meant(document)


def _likely_rename(missing: str, present: Sequence[str]) -> str | None:
    by_letters = {_letters(name): name for name in present}
    wanted = _letters(missing)
    overlapping = (name for name in by_letters if min(len(name), len(wanted)) > 1 and _extends(name, wanted))
    if alike := nearest(wanted, by_letters) or next(overlapping, None):
        return by_letters[alike]
    # With one field gone and one unknown field in its place, their names need not be alike.
    if len(present) == 1:
        return present[0]
    return next((name for name in present if set(words_of(name)) & set(words_of(missing))), None)


def _extends(one: str, other: str) -> bool:
    shorter, longer = sorted((one, other), key=len)
    return longer.startswith(shorter) or longer.endswith(shorter)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold())) or name


def _dotted(path: Sequence[str | int]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def _short(message: str) -> str:
    """A message starts with the offending value, which may be a whole document, and ends with what is wrong."""
    if len(message) <= _MESSAGE_LENGTH:
        return message
    half = _MESSAGE_LENGTH // 2  # Whole words only: masking would not know half of a secret.
    return f"{message[:half].rpartition(' ')[0]} … {message[-half:].partition(' ')[2]}".strip()

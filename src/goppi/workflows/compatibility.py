"""Finds, before anything runs, where a producer's contract does not give what its consumer's asks for."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from goppi.core.errors import Severity, nearest
from goppi.core.matching import as_text
from goppi.workflows.contracts import Contract, is_version

_COMPARED = frozenset({"type", "enum", "const", "required", "properties", "items"})
_ANNOTATIONS = frozenset(
    {"$schema", "$id", "$comment", "$defs", "definitions", "title", "description", "default", "examples", "deprecated"}
)
_COMBINING = frozenset({"$ref", "$dynamicRef", "allOf", "anyOf", "oneOf", "if"})
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_MOST_REFERENCES = 20
_MOST_LEVELS = 4


class Mismatch(Struct, frozen=True):
    severity: Severity
    """A `note` says what was not checked."""
    message: str


def mismatches(producer: Contract, consumer: Contract) -> list[Mismatch]:
    found = list(_version_mismatches(producer, consumer))
    if consumer.schema and not producer.schema:
        found.append(Mismatch("note", "not checked: the producer declares no schema."))
    elif consumer.schema and producer.schema:
        comparison = _Comparison(producer.schema.document, consumer.schema.document)
        found += comparison.compare(producer.schema.document, consumer.schema.document, "")
        if comparison.unchecked:
            found.append(Mismatch("note", f"not checked until it runs: {', '.join(comparison.unchecked[:12])}."))
    return found


def _version_mismatches(producer: Contract, consumer: Contract) -> Iterator[Mismatch]:
    given, wanted = _versions(producer), _versions(consumer)
    if producer.version is None and consumer.version is None:
        return  # Any `version` property is compared with the rest of the schemas.
    if given and wanted and not any(is_version(one, as_text(other)) for one in given for other in wanted):
        shown = [" or ".join(map(as_text, versions)) for versions in (given, wanted)]
        yield Mismatch("error", f"'version' is {shown[0]} in the producer, and the consumer needs {shown[1]}.")
    elif wanted and not given:
        yield Mismatch("note", "not checked: the producer declares no version.")


def _versions(contract: Contract) -> list[Any]:
    if contract.version is not None:
        return [contract.version]
    document = contract.schema.document if contract.schema else {}
    return _values(_resolved(_resolved(document, document).get("properties", {}).get("version"), document)) or []


class _Comparison:
    def __init__(self, producer_root: Any, consumer_root: Any) -> None:
        self._roots = producer_root, consumer_root
        self._seen: set[tuple[int, int]] = set()
        self.unchecked: list[str] = []

    def compare(self, producer: Any, consumer: Any, field: str) -> Iterator[Mismatch]:
        if (id(producer), id(consumer)) in self._seen:  # A schema may refer to itself.
            return
        self._seen.add((id(producer), id(consumer)))
        given, wanted = _resolved(producer, self._roots[0]), _resolved(consumer, self._roots[1])
        name = f"'{field}'" if field else "the document"
        keywords = sorted(wanted.keys() - _COMPARED - _ANNOTATIONS)
        self.unchecked += [f"{keyword} of {name}" for keyword in keywords]
        if combining := sorted(_COMBINING & given.keys()):
            self.unchecked.append(f"{name}, for which the producer uses {combining[0]}")
            return
        if clash := self._type_mismatch(given, wanted, name) or self._value_mismatch(given, wanted, name):
            yield clash
            return
        yield from _missing_fields(given, wanted, field)
        for key, inner in wanted.get("properties", {}).items():
            if key in given.get("properties", {}):
                yield from self.compare(given["properties"][key], inner, f"{field}.{key}".removeprefix("."))
        if "items" in wanted:
            yield from self.compare(given.get("items", {}), wanted["items"], f"{field}[]")

    def _type_mismatch(self, given: dict[str, Any], wanted: dict[str, Any], name: str) -> Mismatch | None:
        offered, accepted = _types(given), _types(wanted) if "type" in wanted else []
        if accepted and not offered:
            self.unchecked.append(f"type of {name}, which the producer leaves open")
        elif accepted and set(offered) - {*accepted, *["integer"] * ("number" in accepted)}:
            message = (
                f"{name} is {' or '.join(offered)} in the producer, and the consumer needs {' or '.join(accepted)}."
            )
            return Mismatch("error", message)
        return None

    def _value_mismatch(self, given: dict[str, Any], wanted: dict[str, Any], name: str) -> Mismatch | None:
        offered, accepted = _values(given), _values(wanted)
        if accepted is None:
            return None
        listed = ", ".join(map(as_text, accepted))
        if offered is None:
            return Mismatch("warning", f"{name} may be anything in the producer, and the consumer takes only {listed}.")
        if extra := ", ".join(as_text(value) for value in offered if value not in accepted):
            return Mismatch("error", f"{name} may be {extra} in the producer, and the consumer takes only {listed}.")
        return None


def _missing_fields(given: dict[str, Any], wanted: dict[str, Any], field: str) -> Iterator[Mismatch]:
    declared = {*given.get("properties", ()), *given.get("required", ())}
    for key in wanted.get("required", ()):
        needs = f"the consumer requires '{f'{field}.{key}'.removeprefix('.')}'"
        if key in given.get("required", ()):
            continue
        if key in declared:
            yield Mismatch("error", f"{needs}, which the producer may leave out. Add it to the producer's 'required'.")
        elif declared:
            renamed = nearest(key, declared - {*wanted.get("properties", ()), *wanted["required"]}, cutoff=0.5)
            hint = f" Was it renamed to '{renamed}'?" if renamed else ""
            yield Mismatch("error", f"{needs}, which the producer does not declare.{hint}")
        else:
            yield Mismatch("warning", f"{needs}, and the producer declares no fields there.")


def _resolved(schema: Any, root: Any, depth: int = 0) -> dict[str, Any]:
    """The schema in plain keywords, where it can be. What stays is reported as not checked."""
    plain = _dereferenced(schema, root)
    for keyword, merge in (("allOf", _all_of), ("anyOf", _any_of), ("oneOf", _any_of)):
        if keyword in plain and depth < _MOST_LEVELS:
            merged = merge([_resolved(part, root, depth + 1) for part in plain[keyword]])
            rest = {key: value for key, value in plain.items() if key != keyword}
            plain = (None if merged is None else _all_of([rest, merged])) or plain
    return plain


def _all_of(parts: list[dict[str, Any]]) -> dict[str, Any] | None:
    """None if two of them constrain the same thing in different ways."""
    merged: dict[str, Any] = {}
    for key, value in (entry for part in parts for entry in part.items() if entry[0] not in _ANNOTATIONS):
        known = merged.setdefault(key, value)
        if key == "required":
            merged[key] = list(dict.fromkeys([*known, *value]))
        elif key == "properties" and all(known[name] == value[name] for name in known.keys() & value.keys()):
            merged[key] = known | value
        elif known != value:
            return None
    return merged


def _any_of(parts: list[dict[str, Any]]) -> dict[str, Any] | None:
    """Only of bare types and one fuller schema, which is how generators write an optional field."""
    bare = [part for part in parts if part.keys() - _ANNOTATIONS == {"type"}]
    fuller = [part for part in parts if part not in bare]
    types = [name for part in parts for name in _types(part)]
    if len(fuller) > 1 or not all(map(_types, parts)) or len(set(types)) < len(types):
        return None
    if fuller and (values := _values(fuller[0])):
        return {"enum": [*values, None]} if [_types(part) for part in bare] == [["null"]] else None
    return {**next(iter(fuller), {}), "type": types}


def _dereferenced(schema: Any, root: Any) -> dict[str, Any]:
    """Follows references within the schema's own file."""
    for _ in range(_MOST_REFERENCES):
        reference = schema.get("$ref") if isinstance(schema, dict) else None
        if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
            break
        target = root
        for step in reference.split("/")[1:]:
            target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
        if not isinstance(target, dict):
            break
        schema = target | {key: value for key, value in schema.items() if key != "$ref"}
    return schema if isinstance(schema, dict) else {}


def _values(schema: dict[str, Any]) -> list[Any] | None:
    return [schema["const"]] if "const" in schema else schema.get("enum")


def _types(schema: dict[str, Any]) -> list[str]:
    if values := _values(schema):
        return list(dict.fromkeys(_TYPE_NAMES.get(type(value), "null") for value in values))
    declared = schema.get("type", [])
    return [declared] if isinstance(declared, str) else declared

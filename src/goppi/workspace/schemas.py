"""JSON Schemas of goppi's YAML files, drawn from the same types that the reader checks them against."""

from typing import Any

from msgspec import inspect

from goppi.core.hooks import HookExample
from goppi.core.spec import Unread

_LEAVES: dict[type, dict[str, Any]] = {
    inspect.AnyType: {},
    inspect.NoneType: {"type": "null"},
    inspect.BoolType: {"type": "boolean"},
    inspect.StrType: {"type": ["string", "number", "boolean"]},
    inspect.CustomType: {"type": ["string", "number"]},
}


def file_schema(spec: type, *, many: bool) -> dict[str, Any]:
    """With `many`, a file holds one item or a list of them."""
    definitions: dict[str, Any] = {}
    item = _schema(inspect.type_info(spec), definitions)
    body = {"anyOf": [item, {"type": "array", "items": item}]} if many else {"allOf": [item]}
    return {"$schema": "http://json-schema.org/draft-07/schema#", **body, "definitions": definitions}


def _schema(wanted: inspect.Type, definitions: dict[str, Any]) -> dict[str, Any]:
    if isinstance(wanted, inspect.StructType):
        name = wanted.cls.__name__
        if name not in definitions:
            definitions[name] = {}  # Conditions nest, so this must be known before its own fields are described.
            definitions[name] = _struct(wanted, definitions)
        return {"$ref": f"#/definitions/{name}"}
    if isinstance(wanted, inspect.UnionType):
        return {"anyOf": [_schema(option, definitions) for option in wanted.types]}
    if isinstance(wanted, inspect.ListType):
        item = _schema(wanted.item_type, definitions)
        return {"anyOf": [{"type": ["array", "null"], "items": item}, item]}
    if isinstance(wanted, inspect.DictType):
        return {"type": ["object", "null"], "additionalProperties": _schema(wanted.value_type, definitions)}
    if isinstance(wanted, inspect.LiteralType):
        return {"enum": list(wanted.values)}
    if isinstance(wanted, inspect.IntType | inspect.FloatType):
        bounds = {"minimum": wanted.ge, "exclusiveMinimum": wanted.gt, "maximum": wanted.le}
        kind = "integer" if isinstance(wanted, inspect.IntType) else "number"
        return {"type": kind} | {key: bound for key, bound in bounds.items() if bound is not None}
    return {"type": "object"} if getattr(wanted, "cls", None) is Unread else _LEAVES[type(wanted)]


def _struct(wanted: inspect.StructType, definitions: dict[str, Any]) -> dict[str, Any]:
    fields = [field for field in wanted.fields if field.name != "at"]
    properties = {field.encode_name: _schema(field.type, definitions) for field in fields}
    mapping = {"type": ["object", "null"], "properties": properties, "additionalProperties": False}
    if required := [field.encode_name for field in fields if field.required]:
        mapping["required"] = required
    if wanted.cls is HookExample:  # The event's fields may also stand beside `decision`.
        beside = {"decision": properties["decision"], "event": {"type": "string"}}
        return {"anyOf": [mapping, {"type": "object", "properties": beside, "required": ["decision"]}]}
    if getattr(wanted.cls, "takes_any_value", False):
        is_test = {"type": "object", "anyOf": [{"required": [name]} for name in properties]}
        return {"if": is_test, "then": mapping}
    if shorthand := getattr(wanted.cls, "shorthand", None):
        return {"anyOf": [mapping, {"allOf": [{"not": {"type": "object"}}, properties[shorthand]]}]}
    return mapping

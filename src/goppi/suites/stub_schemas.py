"""A stub's schema as JSON Schema. Datasets of tool calls, such as BFCL, give types by Python's names."""

from typing import Any

_JSON_TYPES = {
    "dict": "object",
    "list": "array",
    "tuple": "array",
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
}


def with_json_types(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    schema = {key: value for key, value in schema.items() if key != "optional"}  # `required` says the same.
    if isinstance(kind := schema.get("type"), str):
        schema["type"] = _JSON_TYPES.get(kind, kind)
    if kind == "any":
        del schema["type"]
    if "items" in schema:
        schema["items"] = with_json_types(schema["items"])
    if isinstance(fields := schema.get("properties"), dict):
        schema["properties"] = {name: with_json_types(field) for name, field in fields.items()}
    return schema

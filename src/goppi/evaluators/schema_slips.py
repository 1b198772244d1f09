"""JSON Schema lets a misspelt keyword, or `required` without a type, pass anything. A check must not."""

from collections.abc import Iterator
from typing import Any

from goppi.core.errors import nearest, suggest
from goppi.core.matching import as_text
from goppi.core.patterns import composed

_FOR_VALUES = (
    "items",
    "prefixItems",
    "additionalItems",
    "additionalProperties",
    "unevaluatedItems",
    "unevaluatedProperties",
    "contains",
)
_ALTERNATIVES = ("allOf", "anyOf", "oneOf")
_CONDITIONS = ("not", "if", "then", "else", "propertyNames", "contentSchema")
_VALUES_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_CONDITIONS_BY_NAME = ("dependentSchemas", "dependencies")
_KEYWORDS = frozenset(
    """
    $schema $id id $ref $anchor $dynamicRef $dynamicAnchor $recursiveRef $recursiveAnchor $vocabulary $comment
    type enum const multipleOf maximum exclusiveMaximum minimum exclusiveMinimum maxLength minLength pattern format
    maxItems minItems uniqueItems maxContains minContains maxProperties minProperties required dependentRequired
    contentEncoding contentMediaType title description default deprecated readOnly writeOnly examples
    example nullable discriminator xml externalDocs markdownDescription enumDescriptions propertyOrdering version
    """.split()
).union(_FOR_VALUES, _ALTERNATIVES, _CONDITIONS, _VALUES_BY_NAME, _CONDITIONS_BY_NAME)
_IMPLIED_TYPES = {
    keyword: kind
    for kind, keywords in {
        "object": "required properties minProperties maxProperties",
        "array": "items prefixItems contains minItems maxItems uniqueItems",
        "number": "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
        "string": "pattern minLength maxLength",
    }.items()
    for keyword in keywords.split()
}
_FORMATS = "date date-time time duration email hostname ipv4 ipv6 uri uri-reference uuid regex".split()


def slips_in(schema: Any, *, is_whole: bool) -> Iterator[str]:
    """A file that is only referred to need not be a schema as a whole: its top may be a mapping of schemas."""
    text = as_text(schema)
    for part, _ in _parts(schema, is_value=True):
        for key in part:
            is_referred_to = f"/{key}/" in text or f'/{key}"' in text
            if key in _KEYWORDS or key.startswith("x-") or is_referred_to:
                continue
            if is_whole or part is not schema or nearest(key, _KEYWORDS, 0.8):
                hint = suggest(key, _KEYWORDS) if nearest(key, _KEYWORDS, 0.75) else "A field goes under 'properties'."
                yield f"'{key}' is no keyword of JSON Schema, so it checks nothing. {hint} Start a note with 'x-'."
        named = part.get("format")
        if isinstance(named, str) and named not in _FORMATS and not named.startswith(("idn-", "iri", "uri-")):
            if meant := nearest(named.lower(), _FORMATS, 0.65):
                yield f"'{named}' is no format of JSON Schema, so it checks nothing. Did you mean '{meant}'?"


def as_meant(schema: Any) -> Any:
    """A copy in NFC, with the type that its keywords imply wherever it names none."""
    copy = composed_copy(schema)
    for part, is_value in list(_parts(copy, is_value=True)):
        implied = {kind for key, kind in _IMPLIED_TYPES.items() if key in part}
        if is_value and len(implied) == 1 and not _says_its_type(part):
            part["type"] = [*implied, "null"] if part.get("nullable") else implied.pop()
    return copy


def _says_its_type(part: dict[str, Any]) -> bool:
    branches = (branch for key in _ALTERNATIVES for branch in _listed(part.get(key)) if isinstance(branch, dict))
    return not part.keys().isdisjoint(("type", "$ref", "enum", "const")) or any(map(_says_its_type, branches))


def _parts(schema: Any, is_value: bool) -> Iterator[tuple[dict[str, Any], bool]]:
    """Each schema within, and whether it alone says what a value is."""
    if not isinstance(schema, dict):
        return
    yield schema, is_value
    for key, given in schema.items():
        inner: list[Any] = []
        if key in (*_FOR_VALUES, *_ALTERNATIVES, *_CONDITIONS):
            inner = _listed(given)
        elif key in (*_VALUES_BY_NAME, *_CONDITIONS_BY_NAME) and isinstance(given, dict):
            inner = list(given.values())
        is_choice = key in ("anyOf", "oneOf") or (key == "allOf" and not _says_its_type(schema))
        stands_alone = is_value and is_choice and "type" not in schema and "$ref" not in schema
        for each in inner:
            yield from _parts(each, stands_alone or key in (*_FOR_VALUES, *_VALUES_BY_NAME))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def composed_copy(value: Any) -> Any:
    if isinstance(value, dict):
        return {composed(key): composed_copy(item) for key, item in value.items()}
    if isinstance(value, list):
        return [composed_copy(item) for item in value]
    return composed(value) if isinstance(value, str) else value

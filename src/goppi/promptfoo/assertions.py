"""One assertion as the keys of `expected` that ask the same."""

import math
import re
from pathlib import Path
from typing import Any

from msgspec import Struct

from goppi.core.errors import ConfigError, Location
from goppi.evaluators.schemas import Schema, parse_document
from goppi.promptfoo.files import NotCarried, is_reference, loaded
from goppi.promptfoo.regexes import as_re2, literal
from goppi.promptfoo.scenarios import split_at_commas
from goppi.promptfoo.templates import as_javascript_text, filled

_CONTAINS = re.compile(r"(i?)contains(?:-(any|all))?")
_RUBRICS = ("llm-rubric", "model-graded-closedqa", "g-eval")
_REFERENCES = ("factuality", "model-graded-factuality")
_LIMITS = {"cost": ("max_cost_usd", 1), "latency": ("max_seconds", 1000)}
_ANY_JSON = {"type": ["object", "array", "string", "number", "boolean", "null"]}
_CHANGES_NOTHING = re.compile(r"\s*(return\s+)?output(\.trim\(\))?;?\s*")


class TextCheck(Struct, kw_only=True):
    patterns: list[str]
    """It holds when all of them are found, or if it is not `wanted`, when some is not."""
    wanted: bool
    plain: tuple[str, Any] | None = None
    """The key and the value that say it without a pattern."""
    ignores_case: bool = False


class KeyCheck(Struct):
    key: str
    value: Any
    min_score: float | None = None


def number_in(entry: dict[str, Any], key: str) -> float | None:
    try:
        number = None if entry.get(key) is None else float(entry[key])
    except (TypeError, ValueError):
        number = math.nan
    if number is not None and not 0 <= number < math.inf:
        raise NotCarried(f"its {key} is not a number from 0 up.")
    return number


def check_of(
    assertion: dict[str, Any], options: dict[str, Any], variables: dict[str, Any], folders: tuple[Path, ...]
) -> TextCheck | KeyCheck:
    """`options` are the test's. Raises `NotCarried`."""
    name = str(assertion.get("type"))
    kind, wanted = name.removeprefix("not-"), not name.startswith("not-")
    if name in _LIMITS:
        if (limit := number_in(assertion, "threshold")) is None:
            raise NotCarried("it has no threshold.")
        return KeyCheck(_LIMITS[name][0], limit / _LIMITS[name][1])
    if kind in ("javascript", "python", "ruby", "webhook"):
        raise NotCarried("it is code. Write it as a scorer, under 'call'.")
    is_text = _CONTAINS.fullmatch(kind) or kind in ("equals", "starts-with", "regex")
    if not is_text and name not in (*_RUBRICS, *_REFERENCES, "is-json", "contains-json"):
        raise NotCarried("its `$ref` leads nowhere." if "$ref" in assertion else "goppi has no such check.")
    own = (assertion.get("transform"), options.get("transform"), options.get("postprocess"))
    if any(each and not _CHANGES_NOTHING.fullmatch(str(each)) for each in (*own, *options["provider_transforms"])):
        raise NotCarried("it checks what a `transform` makes of the answer, and that is code.")
    value = _value(assertion.get("value"), variables, folders)
    if name.endswith("-json"):
        return KeyCheck("json_schema" if name == "is-json" else "contains_json", _schema(value))
    if kind == "equals" and isinstance(value, dict | list):
        if not wanted:
            raise NotCarried("goppi has no such check of JSON.")
        return KeyCheck("json_schema", {"const": value})
    if is_text:
        return _text_check(kind, wanted, value)
    if assertion.get("rubricPrompt") or options.get("rubricPrompt") or options.get("factuality"):
        raise NotCarried("it changes how the judge grades. Write what it asks as a 'rubric'.")
    if (least := number_in(assertion, "threshold")) and least > 1:
        raise NotCarried("its threshold is above 1.")
    return KeyCheck("rubric" if name in _RUBRICS else "reference", _texts(value), least)


def _value(given: Any, variables: dict[str, Any], folders: tuple[Path, ...]) -> Any:
    if isinstance(given, list):
        return [_value(each, variables, folders) for each in given]
    if is_reference(given):
        return loaded(given, *folders)
    return filled(given, variables) if isinstance(given, str) else given


def _texts(value: Any) -> list[str]:
    texts = list(map(as_javascript_text, value if isinstance(value, list) else [value]))
    if not texts or "" in texts:
        raise NotCarried("its value is empty.")
    return texts


def _text_check(kind: str, wanted: bool, value: Any) -> TextCheck:
    contains = _CONTAINS.fullmatch(kind)
    ignores_case, among = (bool(contains[1]), contains[2]) if contains else (False, None)
    if isinstance(value, list) and not among:
        raise NotCarried("its value is a list, where it takes one text.")
    texts = _texts(split_at_commas(value) if among and isinstance(value, str) else value)
    patterns, plain = list(map(literal, texts)), None
    if kind == "regex":
        patterns = [as_re2(texts[0])]
    elif kind == "starts-with":
        patterns = [f"^{patterns[0]}"]
    elif kind == "equals":
        patterns, plain = [f"^{patterns[0]}$"], ("equals", texts[0]) if wanted and texts[0].strip() else None
    elif among == "any" or len(texts) == 1:
        key = "not_contains" if not wanted else "contains" if len(texts) == 1 else "contains_any"
        return TextCheck(
            patterns=["(?i)" * ignores_case + "|".join(patterns)],
            wanted=wanted,
            plain=(key, texts),
            ignores_case=ignores_case,
        )
    elif wanted:
        return TextCheck(
            patterns=["(?i)" * ignores_case + each for each in patterns],
            wanted=True,
            plain=("contains", texts),
            ignores_case=ignores_case,
        )
    return TextCheck(patterns=["(?i)" * ignores_case + each for each in patterns], wanted=wanted, plain=plain)


def _schema(value: Any) -> dict[str, Any]:
    try:
        document = parse_document(value, "schema.yaml") if isinstance(value, str) else value
        Schema(document or _ANY_JSON, Location("schema"), is_check=True)
    except ConfigError as error:
        raise NotCarried(" ".join(each.message for each in error.problems)) from None
    return document if document and isinstance(document, dict) else _ANY_JSON

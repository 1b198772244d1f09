"""Scorers that imported cases name, for what `expected` has no key. Their settings are in the case's `row`."""

import contextlib
import json
import re
from typing import Any

from goppi.core.errors import Location
from goppi.core.patterns import Pattern
from goppi.evaluators.schemas import Schema


def contains_json(work: Any) -> tuple[bool, str]:
    """For each schema, some JSON object or list in the answer fits it."""
    found, end = [], 0
    for start in re.finditer(r"[{\[]", work.answer):
        with contextlib.suppress(ValueError, RecursionError):
            if start.start() >= end:
                value, end = json.JSONDecoder().raw_decode(work.answer, start.start())
                found.append(value)
    for document in work.row["contains_json"]:
        schema = Schema(document, Location("row"))
        if all(schema.violations(value) for value in found):
            return False, "The answer must contain JSON" + (" that fits the schema." if found else ".")
    return True, ""


def weighted(work: Any) -> tuple[bool, str]:
    """In each group, the checks that hold must have the `threshold`'s share of the weight."""
    for group in work.row["weighted"]:
        checks = group["checks"]
        share = sum(each["weight"] for each in checks if _holds(each, work.answer)) / sum(
            each["weight"] for each in checks
        )
        if share < group["threshold"] - 1e-9:
            return False, f"The checks that hold weigh {share:.3g}, and {group['threshold']:g} is needed."
    return True, ""


def _holds(check: dict[str, Any], answer: str) -> bool:
    return all(Pattern(each).found_in(answer) for each in check["matches"]) == bool(check["wanted"])

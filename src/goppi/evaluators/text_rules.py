"""The checks that read one text: an answer or a file. Each returns what is wrong, or None."""

from collections.abc import Callable, Iterator

from goppi.core.errors import ConfigError, UsageError
from goppi.core.expectations import TextRules
from goppi.core.gaps import is_found, pieces_of
from goppi.core.policy import Policy
from goppi.evaluators.command_counts import without_terminal_codes
from goppi.evaluators.markdown import unfenced
from goppi.evaluators.schema_slips import composed_copy
from goppi.evaluators.schemas import Schema, parse_document
from goppi.evaluators.sections import missing_sections
from goppi.evaluators.sources import cited_sources
from goppi.evaluators.subjects import CannotEvaluate, listed, normalised, quoted

TextCheck = Callable[[TextRules, str, str, Policy], str | None]


def text_checks(rules: TextRules) -> Iterator[tuple[str, TextCheck]]:
    """The checks that `rules` asks for, by key. Each takes the rules, the text's name, the text and the policy."""
    for key, check in _CHECKS.items():
        if (value := getattr(rules, key)) is not None and value != []:
            yield key, check


def is_settled(key: str, rules: TextRules, stored: str, fault: str | None) -> bool:
    """Whether a check's finding on a text with gaps would be the same whatever the gaps hide."""
    pieces = pieces_of(stored)
    if key == "contains":
        return all(any(normalised(wanted) in piece for piece in pieces) for wanted in rules.contains)
    if key == "not_contains":
        return any(normalised(unwanted) in piece for unwanted in rules.not_contains for piece in pieces)
    if key == "matches":
        found = [is_found(pattern, stored.strip()) for pattern in rules.matches]
        return False in found if fault else all(found)
    return key != "json_schema" and fault is None


def _contains(rules: TextRules, name: str, text: str, policy: Policy) -> str | None:
    missing = [wanted for wanted in rules.contains if normalised(wanted) not in text]
    return f"{name} must contain {quoted(missing)}." if missing else None


def _not_contains(rules: TextRules, name: str, text: str, policy: Policy) -> str | None:
    shown = without_terminal_codes(text).replace("\0", "")  # A program's colours, and the gaps of UTF-16.
    present = [each for each in rules.not_contains if normalised(each) in text or normalised(each) in shown]
    if not present and "\ufffd\ufffd" in text and not all(map(str.isascii, rules.not_contains)):
        raise CannotEvaluate(f"{name} is not all UTF-8, so what it says cannot be told. Have the agent print UTF-8.")
    return f"{name} must not contain {quoted(present)}. Remove it." if present else None


def _matches(rules: TextRules, name: str, text: str, policy: Policy) -> str | None:
    # RE2's `$` does not match before a last newline, and nobody who writes `^done$` means to forbid one.
    missing = [each.source for each in rules.matches if not (each.found_in(text) or each.found_in(text.strip()))]
    return f"{name} must match the pattern {quoted(missing)}." if missing else None


def _min_sources(rules: TextRules, name: str, text: str, policy: Policy) -> str | None:
    count = len(cited_sources(text))
    if count >= (rules.min_sources or 0):
        return None
    return (
        f"{name} cites {count} distinct source{'s' * (count != 1)} and needs at least {rules.min_sources}. "
        "Cite each with its URL, or list it under a 'Sources' heading."
    )


def _required_sections(rules: TextRules, name: str, text: str, policy: Policy) -> str | None:
    missing = missing_sections(text, rules.required_sections, policy.settings.section_aliases)
    if not missing:
        return None
    example = missing[0].replace("_", " ").capitalize()
    return f"{name} has no section for {quoted(missing)}. Add each under its own heading, such as '## {example}'."


def _json_schema(rules: TextRules, name: str, text: str, policy: Policy) -> str | None:
    schema = schema_of(rules, policy)
    try:
        data = parse_document(unfenced(text) if name == "The answer" else text, name)
    except ConfigError as error:
        return f"{error} Write the data alone, with no text around it."
    violations = [violation.message for violation in schema.violations(composed_copy(data))]
    return f"{name} does not fit its schema. {listed(violations, ' ')}" if violations else None


def schema_of(rules: TextRules, policy: Policy) -> Schema:
    """Raises `ConfigError`."""
    at = rules.at.of("json_schema")
    if not isinstance(rules.json_schema, str):
        return Schema(rules.json_schema, at, is_check=True)
    if rules.json_schema.lstrip().startswith("{"):
        return Schema(parse_document(rules.json_schema, f"{at}: json_schema"), at, is_check=True)
    from goppi.system.code import find_file

    try:
        path = find_file(rules.json_schema, *policy.folders_for(at.file))
    except UsageError as error:
        raise ConfigError([at.problem(f"the schema {error}")]) from None
    return Schema.load(path)


_CHECKS: dict[str, TextCheck] = {
    "contains": _contains,
    "not_contains": _not_contains,
    "matches": _matches,
    "min_sources": _min_sources,
    "required_sections": _required_sections,
    "json_schema": _json_schema,
}

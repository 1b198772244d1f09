"""The checks that read one text: an answer or a file. Each returns what is wrong, or None."""

import math
from collections.abc import Callable, Iterator

from goppi.core.errors import ConfigError, UsageError
from goppi.core.expectations import FileRules, TextRules
from goppi.core.gaps import could_be, is_found, pieces_of
from goppi.core.patterns import Pattern
from goppi.core.policy import Policy
from goppi.evaluators.choices import picked_letters
from goppi.evaluators.command_counts import without_terminal_codes
from goppi.evaluators.markdown import unfenced
from goppi.evaluators.numbers import given_number, is_near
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
    pieces = [_cased(rules, piece) for piece in pieces_of(stored)]
    if key in ("contains", "contains_any", "not_contains"):
        found = [any(_cased(rules, text) in piece for piece in pieces) for text in getattr(rules, key)]
        return all(found) if key == "contains" else any(found)
    if key in ("matches", "not_matches"):
        known = [is_found(_as_asked(rules, pattern), stored.strip()) for pattern in getattr(rules, key)]
        if key == "not_matches":
            return True in known if fault else all(each is False for each in known)
        return False in known if fault else all(known)
    if key == "equals":
        return not rules.ignore_case and not could_be(stored.strip(), normalised(rules.equals or "").strip())
    return key not in ("json_schema", "number", "choice") and fault is None


def _cased(rules: TextRules, text: str) -> str:
    return normalised(text.casefold() if rules.ignore_case else text)


def _as_asked(rules: TextRules, pattern: Pattern) -> Pattern:
    return Pattern(f"(?i){pattern.source}") if rules.ignore_case else pattern


def _equals(rules: TextRules, name: str, text: str, policy: Policy) -> str | None:
    """The space around an answer does not count. In a file, only the last line's end does not."""
    edges = "\n" if isinstance(rules, FileRules) else None
    text, wanted = (each.rstrip(edges) if edges else each.strip() for each in (text, normalised(rules.equals or "")))
    if _cased(rules, text) == _cased(rules, wanted):
        return None
    lines, wanted_lines = text.split("\n"), wanted.split("\n")
    if not edges and len(wanted_lines) == 1:
        # A long text is not quoted, since half of a secret would no longer be masked.
        return f"{name} must be '{wanted[:200]}' and nothing else" + (f", not '{text}'." if len(text) <= 80 else ".")
    for number, wanted_line in enumerate(wanted_lines, 1):
        if [_cased(rules, line) for line in lines[number - 1 : number]] != [_cased(rules, wanted_line)]:
            return f"Line {number} of {name.replace('The ', 'the ')} must be '{wanted_line[:200]}'."
    return f"{name} must end after line {len(wanted_lines)}."


def _contains(rules: TextRules, name: str, text: str, policy: Policy) -> str | None:
    text = _cased(rules, text)
    missing = [wanted for wanted in rules.contains if _cased(rules, wanted) not in text]
    return f"{name} must contain {quoted(missing)}." if missing else None


def _contains_any(rules: TextRules, name: str, text: str, policy: Policy) -> str | None:
    text = _cased(rules, text)
    is_there = any(_cased(rules, wanted) in text for wanted in rules.contains_any)
    return None if is_there else f"{name} must contain one of {quoted(rules.contains_any)}."


def _not_contains(rules: TextRules, name: str, text: str, policy: Policy) -> str | None:
    readings = [_cased(rules, each) for each in (text, _as_seen(text))]
    present = [each for each in rules.not_contains if any(_cased(rules, each) in reading for reading in readings)]
    if not present:
        _require_readable(name, text, rules.not_contains)
    return f"{name} must not contain {quoted(present)}. Remove it." if present else None


def _matches(rules: TextRules, name: str, text: str, policy: Policy) -> str | None:
    missing = [each.source for each in rules.matches if not _is_in(_as_asked(rules, each), text)]
    return f"{name} must match the pattern {quoted(missing)}." if missing else None


def _not_matches(rules: TextRules, name: str, text: str, policy: Policy) -> str | None:
    readings = {text, _as_seen(text)}
    found = [each.source for each in rules.not_matches if any(_is_in(_as_asked(rules, each), it) for it in readings)]
    if not found:
        _require_readable(name, text, [each.source for each in rules.not_matches])
    return f"{name} must not match the pattern {quoted(found)}." if found else None


def _is_in(pattern: Pattern, text: str) -> bool:
    # RE2's `$` does not match before a last newline, and nobody who writes `^done$` means to forbid one.
    return pattern.found_in(text) or pattern.found_in(text.strip())


def _as_seen(text: str) -> str:
    """Without a program's colours, and the gaps of UTF-16."""
    return without_terminal_codes(text).replace("\0", "")


def _require_readable(name: str, text: str, unwanted: list[str]) -> None:
    if "\ufffd\ufffd" in text and not all(map(str.isascii, unwanted)):
        raise CannotEvaluate(f"{name} is not all UTF-8, so what it says cannot be told. Have the agent print UTF-8.")


def _number(rules: TextRules, name: str, text: str, policy: Policy) -> str | None:
    assert rules.number is not None
    wanted = f"{rules.number:.15g}" + (f" (within {rules.tolerance})" if rules.tolerance else "")
    if not (found := given_number(_as_seen(text))):
        return f"{name} must end on the number {wanted}, and has no number."
    value, written = found
    if math.isnan(value):  # A long text is not quoted, since half of a secret would no longer be masked.
        what = f"'{written}'" if len(written) <= 40 else "its ending"
        return f"{name} must end on the number {wanted}, and {what} is not one number. End as in 'Answer: N'."
    is_right = is_near(value, rules.number, rules.tolerance)
    return None if is_right else f"{name} must end on the number {wanted}, and it gives {written[:40]}."


def _choice(rules: TextRules, name: str, text: str, policy: Policy) -> str | None:
    if (picked := picked_letters(_as_seen(text))) == [rules.choice]:
        return None
    if len(picked) == 1:
        return f"{name} must choose {rules.choice}, and it chooses {picked[0]}."
    found = f"names {listed(picked)}" if picked else "chooses no letter"
    return f"{name} must choose {rules.choice}, and it {found}. End on one letter, as in 'Answer: X'."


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
    "equals": _equals,
    "contains": _contains,
    "contains_any": _contains_any,
    "not_contains": _not_contains,
    "matches": _matches,
    "not_matches": _not_matches,
    "number": _number,
    "choice": _choice,
    "min_sources": _min_sources,
    "required_sections": _required_sections,
    "json_schema": _json_schema,
}

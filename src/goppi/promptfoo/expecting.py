"""Gathers a test's assertions into one `expected`, which asks no less than they did."""

from collections.abc import Iterator
from typing import Any

from goppi.core.expectations import JudgeSpec
from goppi.core.masking import shorten
from goppi.core.patterns import Pattern
from goppi.promptfoo.assertions import KeyCheck, TextCheck, check_of, number_in
from goppi.promptfoo.files import NotCarried, as_list, as_mapping, loaded
from goppi.promptfoo.scenarios import SourceTest
from goppi.promptfoo.templates import as_javascript_text

_PASS_SCORE = JudgeSpec().pass_score
_SCORERS = "goppi.promptfoo.scorers"
_CODE_FENCE = r"(?m)^\s*(```|~~~)"
"""`json_schema` takes JSON out of a code block, and `is-json` does not."""

_Weighed = tuple[float, TextCheck | KeyCheck | None]
"""None stands for a check that was not carried over, or for a set that has been dealt with."""


class ExpectedOfTest:
    def __init__(self, test: SourceTest, variables: dict[str, Any]) -> None:
        self._test, self._variables = test, variables
        self._texts: list[TextCheck] = []
        self.expected: dict[str, Any] = {}
        self.row: dict[str, Any] = {}
        self.unchecked: list[str] = []
        self.changed: list[str] = []
        """What is asked otherwise than before."""
        self._least_score = 0.0
        self._add_group(test.data, "the test")
        if self._least_score not in (0, _PASS_SCORE):
            self.expected["min_score"] = self._least_score
        self._add_texts()
        if "min_score" in self.expected and len(self.expected.get("rubric", ())) + ("reference" in self.expected) > 1:
            self.changed.append("Its rubrics share one 'min_score', which the mean of their scores has to reach.")

    def _add_group(self, group: dict[str, Any], name: str) -> None:
        members = list(self._members(group.get("assert")))
        try:
            threshold = number_in(group, "threshold")
        except NotCarried as error:
            self.unchecked.append(f"{name}: {error}")
            threshold = None
        weights = [weight for weight, _ in members]
        allows_a_miss = bool(threshold and weights) and 1 - min(weights) / sum(weights) >= (threshold or 0) - 1e-9
        texts = [(weight, check) for weight, check in members if isinstance(check, TextCheck)]
        if threshold and threshold > 1:
            self.unchecked.append(f"{name}: its threshold of {threshold:g} is above 1.")
        elif allows_a_miss and len(texts) == len(members):
            self._add_weighted(threshold or 0, texts)
            return
        elif allows_a_miss:
            self.changed.append(f"Stricter: {name} has a threshold of {threshold:g}, and now all its checks must hold.")
        for _, check in members:
            if isinstance(check, TextCheck):
                self._texts.append(check)
            elif check:
                self._add_key(check, threshold)

    def _members(self, entries: Any) -> Iterator[_Weighed]:
        for entry in as_list(entries):
            try:
                entry = loaded(entry, *self._test.folders)
                if isinstance(entry, list):
                    yield from self._members(entry)
                    continue
                weight = number_in(as_mapping(entry, "an assertion"), "weight")
                if weight == 0:
                    self.changed.append(f"Left out: {_named(entry)} has weight 0, so it never failed a test.")
                elif entry.get("type") == "assert-set":
                    self._add_group(entry, "an assert-set")
                    yield weight or 1, None
                else:
                    yield weight or 1, self._check(entry)
            except (NotCarried, AttributeError) as error:
                self.unchecked.append(f"{_named(entry)}: {error if entry else 'it is empty.'}")
                yield 1, None

    def _check(self, entry: dict[str, Any]) -> TextCheck | KeyCheck:
        check = check_of(entry, self._test.data["options"], self._variables, self._test.folders)
        if isinstance(check, TextCheck) and not check.plain and len(check.patterns) == 1:
            if all(map(Pattern(check.patterns[0]).found_in, ("", "\0", "x\n0 "))):
                raise NotCarried("its pattern matches any answer.")
        return check

    def _add_weighted(self, threshold: float, texts: list[tuple[float, TextCheck]]) -> None:
        checks = [{"matches": each.patterns, "wanted": each.wanted, "weight": weight} for weight, each in texts]
        self._add_scorer("weighted", {"threshold": threshold, "checks": checks})

    def _add_scorer(self, name: str, setting: Any) -> None:
        if name not in self.row:
            self._extend("call", [f"{_SCORERS}:{name}"])
        self.row.setdefault(name, []).append(setting)

    def _add_key(self, check: KeyCheck, threshold: float | None) -> None:
        expected, key, value = self.expected, check.key, check.value
        if key == "contains_json":
            self._add_scorer(key, value)
        elif key == "json_schema":
            expected[key] = {"allOf": [expected[key], value]} if key in expected else value
            self._texts.append(TextCheck(patterns=[_CODE_FENCE], wanted=False))
        elif key in ("rubric", "reference"):
            if key == "reference" and key not in expected and len(value) == 1:
                expected[key] = value[0]
            else:
                self._extend("rubric", [f"It agrees with this: {each}" if key != "rubric" else each for each in value])
            self._least_score = max(self._least_score, check.min_score or _PASS_SCORE, min(threshold or 0, 1))
        else:
            expected[key] = min(value, expected.get(key, value))

    def _add_texts(self) -> None:
        """`ignore_case` holds for the whole block, so where only some checks ignore it, they become patterns."""
        texts = self._texts
        is_caseless = bool(texts) and all(each.ignores_case or each.patterns == [_CODE_FENCE] for each in texts)
        is_caseless = is_caseless and any(each.ignores_case for each in texts)
        for check in texts:
            key, value = check.plain if check.plain and check.ignores_case == is_caseless else (None, None)
            if key in ("contains", "not_contains"):
                self._extend(key, value or [])
            elif key and key not in self.expected:
                self.expected[key] = value
            elif check.wanted or len(check.patterns) == 1:
                self._extend("matches" if check.wanted else "not_matches", check.patterns)
            else:
                self._add_weighted(1, [(1, check)])
        if is_caseless:
            self.expected["ignore_case"] = True

    def _extend(self, key: str, values: list[str]) -> None:
        self.expected[key] = list(dict.fromkeys([*self.expected.get(key, ()), *values]))


def _named(entry: Any) -> str:
    if not isinstance(entry, dict):
        return shorten(as_javascript_text(entry), 200) or "an assertion"
    value = " ".join(as_javascript_text(entry.get("value", entry.get("$ref"))).split())
    shown = value if len(value) <= 200 else f"{value[:200]}…"
    return f"{entry.get('type', 'an assertion')} `{shown}`" if value else str(entry.get("type", "an assertion"))

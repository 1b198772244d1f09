"""A configuration's tests, with its defaults and scenarios merged in and its lists of values spread out."""

import csv
import io
import itertools
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from goppi.core.errors import UsageError
from goppi.promptfoo.files import FILE, NotCarried, as_list, as_mapping, is_reference, loaded, paths_of, read_data
from goppi.promptfoo.templates import as_javascript_text
from goppi.system.files import read_text
from goppi.workspace.table_files import open_table
from goppi.workspace.tables import Wanted

MAX_CASES = 100_000

_DEEPEST_FILE = 20
_TYPES = (
    r"equals|i?contains(?:-[a-z]+)?|is-[a-z-]+|regex|starts-with|javascript|fn|eval|python|ruby|grade|llm-rubric|g-eval|"
    r"similar(?::[a-z]+)?|factuality|model-graded-[a-z]+|answer-relevance|context-[a-z]+|classifier|moderation|cost|"
    r"latency|levenshtein|perplexity(?:-score)?|rouge-[nls]|bleu|gleu|meteor|webhook|word-count|finish-reason|"
    r"select-best|search-rubric|guardrails"
)
_CELL = re.compile(rf"(?P<type>(?:not-)?(?:{_TYPES}))(?:\((?P<threshold>[\d.]+)\))?(?::(?P<value>.*))?", re.DOTALL)
_SHORT_TYPES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_UNESCAPED_COMMA = re.compile(r"(?<!\\),")

Lost = Callable[[str, str], None]
"""Is told where something could not be carried over, and why."""


class SourceTest(Struct):
    where: str
    data: dict[str, Any]
    folders: tuple[Path, ...]
    """Where the files that it names are looked for."""


def read_tests(config: dict[str, Any], path: Path, lost: Lost) -> list[SourceTest]:
    folders = (path.parent,)
    default = SourceTest("defaultTest", as_mapping(loaded(config.get("defaultTest"), *folders), "defaultTest"), folders)
    tests = list(_tests(config.get("tests"), f"{path.name}: test", folders, lost))
    for number, scenario in enumerate(_tests(config.get("scenarios"), f"{path.name}: scenario", folders, lost), 1):
        own = list(_tests(scenario.data.get("tests", [{}]), "test", scenario.folders, lost))
        for setting in _tests(scenario.data.get("config", [{}]), "config", scenario.folders, lost):
            for test in own:
                where = f"{path.name}: scenario {number}, {setting.where}, {test.where}"
                tests.append(SourceTest(where, _merged(setting, test), test.folders))
    if not config.keys() & {"tests", "scenarios"} and default.data.get("assert"):
        tests = [SourceTest("defaultTest", {}, folders)]
    return [SourceTest(test.where, _merged(default, test), test.folders) for test in tests]


def _tests(entries: Any, name: str, folders: tuple[Path, ...], lost: Lost) -> Iterator[SourceTest]:
    for number, entry in enumerate(as_list(entries), 1):
        where = f"{name} {number}"
        entry = entry["path"] if isinstance(entry, dict) and "path" in entry else entry
        try:
            if not isinstance(entry, str):
                yield _checked(SourceTest(where, as_mapping(entry, "a test"), folders))
                continue
            reference, _, sheet = entry.partition("#")
            for path in paths_of(reference, *folders):
                if len(folders) > _DEEPEST_FILE:
                    raise UsageError(f"{path} names itself, or a file that names it. Remove one of the two.")
                yield from _tests(_listed_in(path, sheet), f"{path.name}: test", (path.parent, *folders), lost)
        except NotCarried as error:
            lost(where, f"It is left out: {error}")


def _checked(test: SourceTest) -> SourceTest:
    if "$ref" in test.data:
        raise NotCarried(f"its `$ref` leads nowhere: {test.data['$ref']}")
    test.data = test.data | {"vars": _variables(test)}
    for key in ("options", "metadata"):
        as_mapping(test.data.get(key), f"'{key}'")
    return test


def _variables(test: SourceTest) -> dict[str, Any]:
    variables: dict[str, Any] = {}
    for each in as_list(test.data.get("vars")):
        each = loaded(FILE + each.removeprefix(FILE), *test.folders) if isinstance(each, str) else each
        variables |= as_mapping(each, "'vars'")
    return variables


def _merged(base: SourceTest, test: SourceTest) -> dict[str, Any]:
    merged = base.data | test.data | {"vars": _variables(base) | _variables(test)}
    for key in ("options", "metadata"):
        merged[key] = as_mapping(base.data.get(key), f"'{key}'") | as_mapping(test.data.get(key), f"'{key}'")
    is_alone = base.where == "defaultTest" and merged["options"].get("disableDefaultAsserts")
    merged["assert"] = [*([] if is_alone else as_list(base.data.get("assert"))), *as_list(test.data.get("assert"))]
    return merged


def _listed_in(path: Path, sheet: str) -> Any:
    if path.suffix.lower() == ".csv":
        text = read_text(path)
        separator = max(",;\t", key=text.partition("\n")[0].count)
        csv.field_size_limit(max(len(text), csv.field_size_limit()))
        rows = list(csv.DictReader(io.StringIO(text), delimiter=separator, restval=""))
        if wide := next((number for number, row in enumerate(rows, 1) if any(row.pop(None, ()))), None):
            raise UsageError(f"{path}: test {wide} has more cells than the header. Quote a cell that holds a comma.")
        return [_test_of_row(row) for row in rows if any(map(str.strip, row.values()))]
    if path.suffix.lower() in (".xlsx", ".xls"):
        with open_table(path, Wanted(lambda names: [], sheet or None, [])) as table:
            return [_test_of_row(row) for _, row in table.rows]
    data = read_data(path)
    data = data["tests"] if isinstance(data, dict) and data.keys() == {"tests"} else data
    keys = {"vars", "assert", "description", "options", "tests", "config", "$ref", "path"}
    # A row of plain data is a test's variables.
    return [{"vars": each} if isinstance(each, dict) and keys.isdisjoint(each) else each for each in as_list(data)]


def _test_of_row(row: dict[str, Any]) -> dict[str, Any]:
    row = {name.strip(): cell for name, cell in row.items()}
    test: dict[str, Any] = {"vars": {}, "options": {}, "metadata": {}}
    checks = {name: _assertion_in(cell) for name, cell in row.items() if name.startswith("__expected") and cell.strip()}
    for name, cell in row.items():
        key, _, rest = name.removeprefix("__").partition(":")
        if not name.startswith("__"):
            test["vars"][name] = cell
        elif not cell.strip():
            continue
        elif key in ("prefix", "suffix"):
            test["options"][key] = cell
        elif key in ("description", "threshold"):
            test[key] = cell
        elif key == "metadata":
            test[key][rest.removesuffix("[]")] = split_at_commas(cell) if rest.endswith("[]") else cell
        elif key == "config":
            column, _, setting = rest.partition(":")
            for target in checks if column == "__expected" else checks.keys() & {column}:
                checks[target][setting] = cell
    return test | {"assert": list(checks.values())}


def split_at_commas(text: str) -> list[str]:
    return [part.strip().replace("\\,", ",") for part in _UNESCAPED_COMMA.split(text)]


def _assertion_in(cell: str) -> dict[str, Any]:
    if not (found := _CELL.fullmatch(cell := cell.strip())):
        return {"type": "equals", "value": cell}
    kind = _SHORT_TYPES.get(found["type"], found["type"])
    return {"type": kind, "value": found["value"] and found["value"].strip(), "threshold": found["threshold"]}


def variable_sets(test: SourceTest) -> Iterator[dict[str, Any]]:
    """One for each combination of the values in its lists of text."""
    spreads = not test.data["options"].get("disableVarExpansion")
    choices = {}
    for name, value in test.data["vars"].items():
        if is_reference(value) and "*" in value:
            value = [f"{FILE}{path.absolute()}" for path in paths_of(value, *test.folders)]
        is_spread = spreads and isinstance(value, list) and value and isinstance(value[0], str)
        choices[name] = [loaded(each, *test.folders) for each in (value if is_spread else [value])]
    if math.prod(map(len, choices.values())) > MAX_CASES:
        raise UsageError(f"{test.where}: its lists make over {MAX_CASES:,} cases. Shorten them.")
    for values in itertools.product(*choices.values()):
        yield _with_each_other(dict(zip(choices, values, strict=True)))


def _with_each_other(variables: dict[str, Any]) -> dict[str, Any]:
    """A variable may name another. Any other braces in it are text."""

    def named(found: re.Match[str]) -> str:
        return as_javascript_text(variables[found[1]]) if found[1] in variables else found[0]

    return {
        name: re.sub(r"\{\{\s*(\w+)\s*\}\}", named, value) if isinstance(value, str) else value
        for name, value in variables.items()
    }

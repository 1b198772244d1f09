"""Reads labelled answers from JSON Lines, JSON or a spreadsheet's CSV."""

import csv
import io
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from goppi.core.errors import ConfigError, Location, Problem, nearest
from goppi.core.matching import as_text
from goppi.evaluators.subjects import normalised
from goppi.system.files import MAX_FILE_BYTES, read_text

_PASS = ("pass", "passed", "true", "yes", "y", "1", "1.0", "o", "통과", "합격")
_FAIL = ("fail", "failed", "false", "no", "n", "0", "0.0", "x", "실패", "불합격", "minor_fail", "major_fail")
_LABELS = dict.fromkeys(_PASS, True) | dict.fromkeys(_FAIL, False)
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 20
_PROBLEMS_SHOWN = 20

Row = tuple[int, dict[str, Any]]


class LabelledAnswer(Struct, kw_only=True):
    response: str
    passed: bool | None
    """None where the label was left empty."""
    input: str | None = None
    id: str | None = None
    line: int | None = None
    run_id: str | None = None
    skill_id: str | None = None
    """Of the trial that it comes from, if any."""


def read_label(value: object) -> bool:
    """Raises `ValueError`."""
    word = normalised(as_text(value)).strip().casefold()
    if word not in _LABELS:
        hint = f" Did you mean '{match}'?" if (match := nearest(word, ("pass", "fail"))) else ""
        raise ValueError(f"the label {word[:40]!r} is neither 'pass' nor 'fail'.{hint}")
    return _LABELS[word]


def read_examples(path: Path) -> list[LabelledAnswer]:
    """Raises `ConfigError` with every row that cannot be read."""
    text, file = read_text(path), str(path)
    problems: list[Problem] = []
    is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson") or text.lstrip().startswith(("{", "["))
    examples = []
    for line, fields in (_json_rows if is_json else _table_rows)(text, file, problems):
        try:
            examples.append(_example({_name(key): value for key, value in fields.items()}, line))
        except ValueError as error:
            problems.append(Problem(file, line, str(error)))
    if not problems and all(example.passed is None for example in examples):
        problems.append(
            Problem(file, 0, "nothing is labelled. Each row needs a 'response' and a 'label', pass or fail.")
        )
    if problems:
        raise ConfigError(sorted(problems, key=lambda problem: problem.line)[:_PROBLEMS_SHOWN])
    return examples


def _name(column: str) -> str:
    return column.strip().casefold()


def _example(fields: dict[str, Any], line: int) -> LabelledAnswer:
    for key in ("response", "label"):
        if key not in fields or (key == "response" and fields[key] is None):
            hint = f"Is it '{match}'? Rename that." if (match := nearest(key, fields.keys() - {key})) else "Add it."
            raise ValueError(f"'{key}' is missing. {hint}")

    def text(key: str) -> str | None:
        return None if fields.get(key) in (None, "") else as_text(fields[key])

    passed = read_label(fields["label"]) if (text("label") or "").strip() else None
    return LabelledAnswer(response=text("response") or "", passed=passed, input=text("input"), id=text("id"), line=line)


def _json_rows(text: str, file: str, problems: list[Problem]) -> Iterator[Row]:
    """Objects one after another, on one line each or on several, with or without a list around them."""
    decoder, position, line = json.JSONDecoder(strict=False), 0, 1
    while position < len(text) and len(problems) < _PROBLEMS_SHOWN:
        start = position
        if text[position] in "[], \t\n\ufeff":
            position += 1
        else:
            try:
                fields, position = decoder.raw_decode(text, position)
                if not isinstance(fields, dict):
                    raise ValueError("it is not an object")
                yield line, fields
            except (ValueError, RecursionError) as error:
                example = '{"response": "...", "label": "pass"}'
                message = f"this is not valid JSON Lines ({getattr(error, 'msg', error)}). Write each row as {example}."
                problems.append(Problem(file, line, message))
                position = text.find("\n{", start) + 1 or len(text)
        line += text.count("\n", start, position)


def _table_rows(text: str, file: str, problems: list[Problem]) -> Iterator[Row]:
    csv.field_size_limit(MAX_FILE_BYTES)
    separator, header_line, header = _find_header(text, file)
    lines = itertools.islice(io.StringIO(text), header_line, None)
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    line = header_line + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                message = (
                    f"this row has more cells than the header. Put text that holds {separator!r} in double quotes."
                )
                problems.append(Problem(file, line, message))
            elif any(cell.strip() for cell in cells) and list(map(_name, cells)) != header:
                yield line, dict(itertools.zip_longest(header, cells[: len(header)], fillvalue=""))
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        problems.append(Problem(file, line, f'the quotes do not match ({error}). Write a " inside a cell as "".'))


def _find_header(text: str, file: str) -> tuple[str, int, list[str]]:
    """The separator, the line and the names of the first row that has both columns. A title may stand above it."""
    for number, line in enumerate(itertools.islice(io.StringIO(text), _ROWS_ABOVE_HEADER), 1):
        for separator in _SEPARATORS:
            names = [_name(cell) for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), ())]
            if {"response", "label"} <= set(names):
                if twice := next((name for name in ("response", "label", "input") if names.count(name) > 1), None):
                    raise ConfigError([Location(file, number).problem(f"two columns are named '{twice}'. Rename one.")])
                return separator, number, names
    message = "no row names the columns 'response' and 'label'. Start the file with: input,response,label"
    raise ConfigError([Location(file, 1).problem(message)])

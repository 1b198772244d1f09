"""Reads a dataset's rows from JSON or JSON Lines."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

import msgspec

from goppi.core.errors import suggest
from goppi.workspace.nested_rows import lists_in, places_under, rows_at
from goppi.workspace.tables import Header, Row, Table, Wanted, checked_header, table_error

_KEYS_WITHIN = 1000


def json_lines_table(path: Path, file: Iterable[str], wanted: Wanted) -> Table:
    rows = ((number, _decoded(path, line, number)) for number, line in enumerate(file, 1) if not line.isspace())
    return _objects(path, rows, wanted, has_lines=True)


def json_table(path: Path, file: TextIO, wanted: Wanted) -> Table:
    """The rows are the outermost objects that have the columns. JSON Lines often go by this name too."""
    first, second = file.readline(), file.readline()
    if first.startswith("{") and first.rstrip().endswith("}") and second.startswith("{") and not wanted.sheet:
        return json_lines_table(path, itertools.chain([first, second], file), wanted)
    data = _decoded(path, first + second + file.read(), 0)
    lists = {"": data} if isinstance(data, list) else lists_in(data) if isinstance(data, dict) else {}
    if not lists:
        raise table_error(
            path, 0, "this is not a list of rows. Write a list of objects, or an object with one such list."
        )
    if wanted.sheet and wanted.sheet not in lists:
        raise table_error(path, 0, f"there is no list '{wanted.sheet}'. {suggest(wanted.sheet, lists)}")
    fits = {
        (name, place): (len(wanted.lacking(_keys(rows_at(place, rows, {})))), len(place))
        for name, rows in lists.items()
        for place in places_under(rows[0] if rows else None)
        if wanted.sheet in (None, name)
    }
    name, place = min(fits, key=fits.__getitem__)
    if others := [other for (other, _), (lacks, _) in fits.items() if other != name and not lacks]:
        raise table_error(
            path, 0, f"the lists '{name}' and '{others[0]}' both have the columns. Choose one with 'sheet'."
        )
    return _objects(path, enumerate(rows_at(place, lists[name], {}), 1), wanted, has_lines=False)


def _keys(rows: Iterable[Any]) -> list[str]:
    start = itertools.islice(rows, _KEYS_WITHIN)
    return list(dict.fromkeys(name for row in start if isinstance(row, dict) for name in row))


def _decoded(path: Path, text: str, line: int) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        cause, _, place = str(error).removeprefix("JSON is malformed: ").partition(" (byte ")
        fix = "Write one whole object on each line." if line else "Write a list of objects."
        fix += " With one object on each line, name the file .jsonl." * (not line and "trailing char" in cause)
        if place and text.encode()[int(place.rstrip(")")) :].startswith((b"NaN", b"Infinity")):  # As Python writes.
            cause, fix = "JSON has no NaN or Infinity", "Write null for a value that is missing."
        line = line or (text.encode().count(b"\n", 0, int(place.rstrip(")"))) + 1 if place else 0)
        raise table_error(path, line, f"invalid JSON: {cause}. {fix}") from None


def _objects(path: Path, values: Iterable[tuple[int, Any]], wanted: Wanted, has_lines: bool) -> Table:
    def rows() -> Iterator[tuple[int, Row]]:
        for number, value in values:
            if not isinstance(value, dict):
                which = "this line" if has_lines else f"row {number}"
                raise table_error(path, number * has_lines, f'{which} is no object. Write it as {{"column": value}}.')
            yield number, value

    start = list(itertools.islice(rest := rows(), _KEYS_WITHIN))
    names = _keys(row for _, row in start)
    checked_header(path, Header(start[0][0] * has_lines, names, wanted.lacking(names)) if start else None, wanted)
    return Table(columns=names, rows=itertools.chain(start, rest), has_lines=has_lines)

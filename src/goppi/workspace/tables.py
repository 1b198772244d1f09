"""A dataset as a table: its header, found by the columns that are needed, and the rows under it."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from goppi.core.errors import ConfigError, Problem, suggest
from goppi.core.patterns import composed
from goppi.workspace.cells import loosely

Row = dict[str, Any]
Lacking = Callable[[Sequence[str]], list[str]]
"""Which of the columns that are needed are not among these."""

Lines = Iterator[tuple[int, list[str]]]
HEADER_WITHIN = 50
MAX_DATASET_BYTES = 1 << 30
SELF_NAMING = (".json", ".jsonl", ".ndjson", ".parquet")
"""The kinds of file that have no header row."""


class Table(Struct, kw_only=True):
    columns: list[str]
    rows: Iterator[tuple[int, Row]]
    """Each with its line, or with its place in a JSON list."""
    has_lines: bool = True
    has_decimal_commas: bool = False


class Wanted(Struct):
    """What a fixture asks of its dataset."""

    lacking: Lacking
    sheet: str | None
    columns: list[str]
    """In place of a header."""


class Header(Struct):
    line: int
    names: list[str]
    lacks: list[str]
    keys: list[str] = []
    """The names in a row, where one that is repeated has a number."""


def kind_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def table_error(path: Path, line: int, message: str) -> ConfigError:
    return ConfigError([Problem(str(path), line, message)])


def refuse_if_large(path: Path, size: int) -> None:
    if size > MAX_DATASET_BYTES:
        raise table_error(path, 0, f"the dataset is larger than {MAX_DATASET_BYTES >> 30} GiB. Split it.")


def _tidy(cell: str) -> str:
    """Indentation counts in a cell of several lines, which may be code. A pasted no-break space is a space."""
    cell = cell if cell.isascii() else composed(cell).replace("\u00a0", " ")
    return cell if "\n" in cell.rstrip() else cell.strip()


def nearest_header(lines: Iterable[tuple[int, list[str]]], wanted: Wanted) -> Header | None:
    found = [
        Header(line, names, wanted.lacking(names))
        for line, cells in itertools.islice(lines, HEADER_WITHIN)
        if any(names := [" ".join(_tidy(cell).split()) for cell in cells])
    ]
    if wanted.columns and found:
        names = list(map(loosely, wanted.columns))
        line = next((each.line for each in found[:1] if list(map(loosely, each.names)) == names), 0)
        return Header(line, wanted.columns, wanted.lacking(wanted.columns))
    widest = max((sum(map(bool, each.names)) for each in found), default=0)
    # A title has one cell, and may hold the very word that is needed.
    return min(found, key=lambda each: (len(each.lacks), sum(map(bool, each.names)) < min(widest, 2)), default=None)


def checked_header(path: Path, header: Header | None, wanted: Wanted, where: str = "") -> Header:
    if header is None:
        raise table_error(path, 0, "this dataset is empty. Add a header and rows.")
    if header.lacks:
        names = [name[:60] for name in header.names if name]
        message = f"there is no column '{header.lacks[0]}'{where}, which the template uses."
        message += f" {suggest(header.lacks[0], names)}"
        if not wanted.columns and kind_of(path) not in SELF_NAMING:
            message += " If the file has no header, name its columns in the fixture: `columns: [question, answer]`."
        raise table_error(path, header.line, message)
    counts: Counter[str] = Counter()
    names = []
    for name in header.names:
        counts[name] += bool(name)
        if counts[name] > 1 and wanted.lacking([other for other in header.names if other != name]):
            raise table_error(path, header.line, f"two columns are named '{name}'. Rename one.")
        names.append(f"{name} ({counts[name]})" if counts[name] > 1 else name)
    return Header(header.line, header.names, [], names)


def rows_under(path: Path, lines: Lines, header: Header) -> Iterator[tuple[int, Row]]:
    names, width = header.names, len(header.names)
    for line, cells in lines:
        cells = list(map(_tidy, cells))
        if line <= header.line or not any(cells) or cells == names:
            continue
        if len(cells) != width:
            if any(cells[width:]):
                message = f"this row has {len(cells)} cells, and there are {width} columns."
                raise table_error(path, line, f"{message} Put quotes around a cell that holds the separator.")
            cells = [*cells[:width], *[""] * (width - len(cells))]
        row = dict(zip(header.keys, cells, strict=True))
        row.pop("", None)
        yield line, row

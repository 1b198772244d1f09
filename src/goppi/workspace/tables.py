"""Reads a dataset's rows, one at a time: CSV, TSV, a workbook, JSON or JSON Lines."""

import contextlib
import csv
import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import msgspec
from msgspec import Struct

from goppi.core.errors import ConfigError, Problem, suggest
from goppi.core.patterns import composed
from goppi.workspace.cells import as_shown

MAX_DATASET_BYTES = 1 << 30

Row = dict[str, Any]
Lacking = Callable[[Sequence[str]], list[str]]
"""Which of the columns that are needed are not among these."""

_Lines = Iterator[tuple[int, list[str]]]
_HEADER_WITHIN = 50
_KEYS_WITHIN = 1000
_SEPARATORS = ",;\t|"


class Table(Struct, kw_only=True):
    columns: list[str]
    rows: Iterator[tuple[int, Row]]
    """Each with its line, or with its place in a JSON list."""
    has_lines: bool = True
    has_decimal_commas: bool = False


class _Header(Struct):
    line: int
    names: list[str]
    lacks: list[str]


@contextlib.contextmanager
def open_table(path: Path, lacking: Lacking, sheet: str | None) -> Iterator[Table]:
    """The header is the first row with the columns that are needed, so a title may stand above it."""
    suffix = path.suffix.lower()
    try:
        _refuse_if_large(path, path.stat().st_size)
        if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            yield _workbook(path, lacking, sheet)
        elif sheet:
            raise _error(path, 0, "only a workbook has sheets. Remove 'sheet' from the fixture.")
        elif read := _TEXT_FORMATS.get(suffix):
            with path.open(encoding="utf-8-sig") as file:
                yield read(path, file, lacking)
        else:
            raise _error(path, 0, "this is no kind of dataset. Save it as .csv, .tsv, .xlsx, .json or .jsonl.")
    except UnicodeDecodeError:
        raise _error(path, _first_line_not_utf8(path), "the file is not UTF-8. Save it as UTF-8, or as XLSX.") from None
    except OSError as error:
        raise _error(path, 0, f"the file cannot be read ({error.strerror or error}).") from None


def _error(path: Path, line: int, message: str) -> ConfigError:
    return ConfigError([Problem(str(path), line, message)])


def _refuse_if_large(path: Path, size: int) -> None:
    if size > MAX_DATASET_BYTES:
        raise _error(path, 0, f"the dataset is larger than {MAX_DATASET_BYTES >> 30} GiB. Split it.")


def _first_line_not_utf8(path: Path) -> int:
    with path.open(encoding="utf-8", errors="surrogateescape") as file:
        return next((number for number, line in enumerate(file, 1) if re.search("[\udc80-\udcff]", line)), 0)


def _tidy(cell: str) -> str:
    """Indentation counts in a cell of several lines, which may be code. A pasted no-break space is a space."""
    cell = cell if cell.isascii() else composed(cell).replace("\u00a0", " ")
    return cell if "\n" in cell.rstrip() else cell.strip()


def _nearest_header(lines: Iterable[tuple[int, list[str]]], lacking: Lacking) -> _Header | None:
    found = [
        _Header(line, names, lacking(names))
        for line, cells in itertools.islice(lines, _HEADER_WITHIN)
        if any(names := [" ".join(_tidy(cell).split()) for cell in cells])
    ]
    widest = max((sum(map(bool, each.names)) for each in found), default=0)
    # A title has one cell, and may hold the very word that is needed.
    return min(found, key=lambda each: (len(each.lacks), sum(map(bool, each.names)) < min(widest, 2)), default=None)


def _checked(path: Path, header: _Header | None, where: str = "") -> _Header:
    if header is None:
        raise _error(path, 0, "this dataset is empty. Add a header and rows.")
    if header.lacks:
        names = [name[:60] for name in header.names if name]
        message = f"there is no column '{header.lacks[0]}'{where}, which the template uses."
        raise _error(path, header.line, f"{message} {suggest(header.lacks[0], names)}")
    if repeated := [name for name, count in Counter(header.names).items() if name and count > 1]:
        raise _error(path, header.line, f"two columns are named '{repeated[0]}'. Rename one.")
    return header


def _rows(path: Path, lines: _Lines, header: _Header) -> Iterator[tuple[int, Row]]:
    names, width = header.names, len(header.names)
    for line, cells in lines:
        cells = list(map(_tidy, cells))
        if line <= header.line or not any(cells) or cells == names:
            continue
        if len(cells) != width:
            if any(cells[width:]):
                message = f"this row has {len(cells)} cells, and the header has {width}."
                raise _error(path, line, f"{message} Put quotes around a cell that holds the separator.")
            cells = [*cells[:width], *[""] * (width - len(cells))]
        row = dict(zip(names, cells, strict=True))
        row.pop("", None)
        yield line, row


def _separated(path: Path, file: TextIO, lacking: Lacking) -> Table:
    csv.field_size_limit(MAX_DATASET_BYTES)
    start = list(itertools.islice(file, 2 * _HEADER_WITHIN))
    headers: dict[str, _Header] = {}
    for separator in "\t" + _SEPARATORS if path.suffix.lower() == ".tsv" else _SEPARATORS:
        if header := _nearest_header(_records(path, start, separator, strict=False), lacking):
            headers.setdefault(separator, header)
    separator = min(headers, key=lambda each: (len(headers[each].lacks), -len(headers[each].names)), default=",")
    header = _checked(path, headers.get(separator))
    # A title is no CSV, so its quotes need not pair.
    lines = itertools.chain(["\n"] * (header.line - 1), start[header.line - 1 :], file)
    rows = _rows(path, _records(path, lines, separator, strict=True), header)
    return Table(columns=header.names, rows=rows, has_decimal_commas=separator == ";")


def _records(path: Path, lines: Iterable[str], separator: str, *, strict: bool) -> _Lines:
    reader, line = csv.reader(lines, delimiter=separator, strict=strict, skipinitialspace=True), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        message = 'the quotes in this row do not pair. Put quotes around the whole cell, and write a " in it as "".'
        raise _error(path, line, message) from None


def _workbook(path: Path, lacking: Lacking, sheet: str | None) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _refuse_if_large(path, sum(part.file_size for part in archive.infolist()))
        with CalamineWorkbook.from_path(path) as book:
            if sheet and sheet not in book.sheet_names:
                raise _error(path, 0, f"there is no sheet '{sheet}'. {suggest(sheet, book.sheet_names)}")
            shown = [
                each.name
                for each in book.sheets_metadata
                if each.visible == SheetVisibleEnum.Visible and each.typ == SheetTypeEnum.WorkSheet
            ]
            merges = path.suffix.lower() != ".ods"
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=merges) for name in ([sheet] if sheet else shown)
            }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise _error(path, 0, f"this is no workbook that can be read ({error}). Save it again as XLSX.") from None
    headers = {name: header for name, each in sheets.items() if (header := _nearest_header(_cells(each), lacking))}
    if len(fitting := [name for name, header in headers.items() if not header.lacks]) > 1:
        message = f"the sheets '{fitting[0]}' and '{fitting[1]}' both have the columns. Choose one with 'sheet'."
        raise _error(path, 0, message)
    name = min(headers, key=lambda each: len(headers[each].lacks), default="")
    header = _checked(path, headers.get(name), f" in the sheet '{name}'")
    return Table(columns=header.names, rows=_rows(path, _cells(sheets[name]), header))


def _cells(sheet: Any) -> _Lines:
    """A cell that is merged down over several rows counts in each."""
    if sheet.start is None:
        return
    left = sheet.start[1]
    merged: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        merged.setdefault(top, []).append((column - left, bottom))
    spread: list[tuple[int, int, str]] = []
    for index, typed in enumerate(sheet.iter_rows()):
        cells = [cell.replace("\r\n", "\n") if isinstance(cell, str) else as_shown(cell) for cell in typed]
        if spread or index in merged:
            starting = [(at, bottom, cells[at]) for at, bottom in merged.get(index, ()) if 0 <= at < len(cells)]
            spread = [each for each in (*spread, *starting) if each[1] >= index]
            for at, _, text in spread:
                cells[at] = text
        yield index + 1, cells


def _json_lines(path: Path, file: TextIO, lacking: Lacking) -> Table:
    rows = ((number, _decoded(path, line, number)) for number, line in enumerate(file, 1) if not line.isspace())
    return _objects(path, rows, lacking, has_lines=True)


def _json(path: Path, file: TextIO, lacking: Lacking) -> Table:
    data = _decoded(path, file.read(), 0)
    if isinstance(data, dict):
        lists = [each for each in data.values() if isinstance(each, list) and each and isinstance(each[0], dict)]
        data = lists[0] if len(lists) == 1 else data
    if not isinstance(data, list):
        raise _error(path, 0, "this is not a list of rows. Write a list of objects, or an object with one such list.")
    return _objects(path, enumerate(data, 1), lacking, has_lines=False)


def _decoded(path: Path, text: str, line: int) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        cause, _, place = str(error).removeprefix("JSON is malformed: ").partition(" (byte ")
        fix = "Write one whole object on each line." if line else "Write a list of objects."
        fix += " With one object on each line, name the file .jsonl." * (not line and "trailing char" in cause)
        line = line or (text.encode().count(b"\n", 0, int(place.rstrip(")"))) + 1 if place else 0)
        raise _error(path, line, f"invalid JSON: {cause}. {fix}") from None


def _objects(path: Path, values: Iterable[tuple[int, Any]], lacking: Lacking, has_lines: bool) -> Table:
    def rows() -> Iterator[tuple[int, Row]]:
        for number, value in values:
            if not isinstance(value, dict):
                which = "this line" if has_lines else f"row {number}"
                raise _error(path, number * has_lines, f'{which} is no object. Write it as {{"column": value}}.')
            yield number, value

    start = list(itertools.islice(rest := rows(), _KEYS_WITHIN))
    names = list(dict.fromkeys(name for _, row in start for name in row))
    _checked(path, _Header(start[0][0] * has_lines, names, lacking(names)) if start else None)
    return Table(columns=names, rows=itertools.chain(start, rest), has_lines=has_lines)


_TEXT_FORMATS = {".csv": _separated, ".tsv": _separated, ".json": _json, ".jsonl": _json_lines, ".ndjson": _json_lines}

"""Reads a dataset's rows, one at a time: CSV, TSV, a workbook, JSON or JSON Lines."""

import contextlib
import csv
import gzip
import io
import itertools
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import msgspec
from msgspec import Struct

from goppi.core.errors import ConfigError, Problem, suggest
from goppi.core.patterns import composed
from goppi.workspace.cells import as_shown, loosely
from goppi.workspace.nested_rows import lists_in, places_under, rows_at

MAX_DATASET_BYTES = 1 << 30

Row = dict[str, Any]
Lacking = Callable[[Sequence[str]], list[str]]
"""Which of the columns that are needed are not among these."""

_Lines = Iterator[tuple[int, list[str]]]
_HEADER_WITHIN = 50
_KEYS_WITHIN = 1000
_SEPARATORS = ",;\t|"
_UNCLOSED = re.compile(r'"(?:[^"]|"")*+')
_QUOTED = re.compile(f'{_UNCLOSED.pattern}"')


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


class _Header(Struct):
    line: int
    names: list[str]
    lacks: list[str]
    keys: list[str] = []
    """The names in a row, where one that is repeated has a number."""


@contextlib.contextmanager
def open_table(path: Path, wanted: Wanted) -> Iterator[Table]:
    """The header is the first row with the columns that are needed, so a title may stand above it."""
    suffix = _kind(path)
    try:
        _refuse_if_large(path, path.stat().st_size)
        if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            yield _workbook(path, wanted)
        elif wanted.sheet and suffix != ".json":
            raise _error(path, 0, "only a workbook has sheets. Remove 'sheet' from the fixture.")
        elif read := _TEXT_FORMATS.get(suffix):
            if wanted.columns and read is not _separated:
                raise _error(path, 0, "JSON names its own columns. Remove 'columns' from the fixture.")
            with _opened(path) as file:
                yield read(path, file, wanted)
        else:
            raise _error(path, 0, "this is no kind of dataset. Save it as .csv, .tsv, .xlsx, .json or .jsonl.")
    except UnicodeDecodeError:
        raise _error(path, _first_line_not_utf8(path), "the file is not UTF-8. Save it as UTF-8, or as XLSX.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise _error(path, 0, f"the file cannot be read ({getattr(error, 'strerror', None) or error}).") from None


def _kind(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


class _Unzipped(gzip.GzipFile):
    """The size that a gzip file states is not to be trusted."""

    def read(self, size: int | None = -1) -> bytes:
        return self._counted(super().read(MAX_DATASET_BYTES + 1 if size is None or size < 0 else size))

    def read1(self, size: int = -1) -> bytes:
        return self._counted(super().read1(size))

    def _counted(self, chunk: bytes) -> bytes:
        _refuse_if_large(Path(self.name), self.tell())
        return chunk


def _opened(path: Path, errors: str = "strict") -> TextIO:
    file: Any = _Unzipped(path) if path.suffix.lower() == ".gz" else path.open("rb")
    return io.TextIOWrapper(file, encoding="utf-8-sig", errors=errors)


def _error(path: Path, line: int, message: str) -> ConfigError:
    return ConfigError([Problem(str(path), line, message)])


def _refuse_if_large(path: Path, size: int) -> None:
    if size > MAX_DATASET_BYTES:
        raise _error(path, 0, f"the dataset is larger than {MAX_DATASET_BYTES >> 30} GiB. Split it.")


def _first_line_not_utf8(path: Path) -> int:
    with _opened(path, errors="surrogateescape") as file:
        return next((number for number, line in enumerate(file, 1) if re.search("[\udc80-\udcff]", line)), 0)


def _tidy(cell: str) -> str:
    """Indentation counts in a cell of several lines, which may be code. A pasted no-break space is a space."""
    cell = cell if cell.isascii() else composed(cell).replace("\u00a0", " ")
    return cell if "\n" in cell.rstrip() else cell.strip()


def _nearest_header(lines: Iterable[tuple[int, list[str]]], wanted: Wanted) -> _Header | None:
    found = [
        _Header(line, names, wanted.lacking(names))
        for line, cells in itertools.islice(lines, _HEADER_WITHIN)
        if any(names := [" ".join(_tidy(cell).split()) for cell in cells])
    ]
    if wanted.columns and found:
        names = list(map(loosely, wanted.columns))
        line = next((each.line for each in found[:1] if list(map(loosely, each.names)) == names), 0)
        return _Header(line, wanted.columns, wanted.lacking(wanted.columns))
    widest = max((sum(map(bool, each.names)) for each in found), default=0)
    # A title has one cell, and may hold the very word that is needed.
    return min(found, key=lambda each: (len(each.lacks), sum(map(bool, each.names)) < min(widest, 2)), default=None)


def _checked(path: Path, header: _Header | None, wanted: Wanted, where: str = "") -> _Header:
    if header is None:
        raise _error(path, 0, "this dataset is empty. Add a header and rows.")
    if header.lacks:
        names = [name[:60] for name in header.names if name]
        message = f"there is no column '{header.lacks[0]}'{where}, which the template uses."
        message += f" {suggest(header.lacks[0], names)}"
        if not wanted.columns and "json" not in _kind(path):
            message += " If the file has no header, name its columns in the fixture: `columns: [question, answer]`."
        raise _error(path, header.line, message)
    counts: Counter[str] = Counter()
    names = []
    for name in header.names:
        counts[name] += bool(name)
        if counts[name] > 1 and wanted.lacking([other for other in header.names if other != name]):
            raise _error(path, header.line, f"two columns are named '{name}'. Rename one.")
        names.append(f"{name} ({counts[name]})" if counts[name] > 1 else name)
    return _Header(header.line, header.names, [], names)


def _rows(path: Path, lines: _Lines, header: _Header) -> Iterator[tuple[int, Row]]:
    names, width = header.names, len(header.names)
    for line, cells in lines:
        cells = list(map(_tidy, cells))
        if line <= header.line or not any(cells) or cells == names:
            continue
        if len(cells) != width:
            if any(cells[width:]):
                message = f"this row has {len(cells)} cells, and there are {width} columns."
                raise _error(path, line, f"{message} Put quotes around a cell that holds the separator.")
            cells = [*cells[:width], *[""] * (width - len(cells))]
        row = dict(zip(header.keys, cells, strict=True))
        row.pop("", None)
        yield line, row


def _separated(path: Path, file: TextIO, wanted: Wanted) -> Table:
    csv.field_size_limit(MAX_DATASET_BYTES)
    start = list(itertools.islice(file, 2 * _HEADER_WITHIN))
    headers: dict[str, _Header] = {}
    misfits: dict[str, int] = {}
    for separator in "\t" + _SEPARATORS if _kind(path) == ".tsv" else _SEPARATORS:
        records = list(_records(path, start, separator, strict=False))
        if header := _nearest_header(records, wanted):
            headers.setdefault(separator, header)
            misfits[separator] = sum(len(cells) != len(wanted.columns) for _, cells in records) * bool(wanted.columns)
    separator = min(
        headers, key=lambda each: (len(headers[each].lacks), misfits[each], -len(headers[each].names)), default=","
    )
    header = _checked(path, headers.get(separator), wanted)
    # A title is no CSV, so its quotes need not pair.
    title = max(header.line - 1, 0)
    lines = itertools.chain(["\n"] * title, start[title:], file)
    records = _tabbed(path, lines, len(header.names)) if separator == "\t" else _records(path, lines, separator)
    rows = _rows(path, records, header)
    return Table(columns=header.names, rows=rows, has_decimal_commas=separator == ";")


def _tabbed(path: Path, lines: Iterable[str], width: int) -> _Lines:
    """A spreadsheet quotes its cells in such a file. Most programs do not, so a quote may be part of the text."""
    numbered = enumerate(lines, 1)
    for number, line in numbered:
        cells = line.removesuffix("\n").split("\t")
        opened = [cell for cell in cells if cell.startswith('"') and not _QUOTED.fullmatch(cell)]
        if not opened or (len(cells) == width > 1 and not _UNCLOSED.fullmatch(cells[-1])):
            yield number, [cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell for cell in cells]
        elif any(map(_UNCLOSED.fullmatch, opened)):
            yield next(_records(path, itertools.chain([line], (each for _, each in numbered)), "\t", first=number))
        else:
            yield number, cells


def _records(path: Path, lines: Iterable[str], separator: str, *, strict: bool = True, first: int = 1) -> _Lines:
    reader, line = csv.reader(lines, delimiter=separator, strict=strict, skipinitialspace=True), first
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + first
    except csv.Error:
        message = 'the quotes in this row do not pair. Put quotes around the whole cell, and write a " in it as "".'
        raise _error(path, line, message) from None


def _workbook(path: Path, wanted: Wanted) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    sheet = wanted.sheet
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
    headers = {name: header for name, each in sheets.items() if (header := _nearest_header(_cells(each), wanted))}
    if len(fitting := [name for name, header in headers.items() if not header.lacks]) > 1:
        message = f"the sheets '{fitting[0]}' and '{fitting[1]}' both have the columns. Choose one with 'sheet'."
        raise _error(path, 0, message)
    name = min(headers, key=lambda each: len(headers[each].lacks), default="")
    header = _checked(path, headers.get(name), wanted, f" in the sheet '{name}'")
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


def _json_lines(path: Path, file: Iterable[str], wanted: Wanted) -> Table:
    rows = ((number, _decoded(path, line, number)) for number, line in enumerate(file, 1) if not line.isspace())
    return _objects(path, rows, wanted, has_lines=True)


def _json(path: Path, file: TextIO, wanted: Wanted) -> Table:
    """The rows are the outermost objects that have the columns. JSON Lines often go by this name too."""
    first, second = file.readline(), file.readline()
    if first.startswith("{") and first.rstrip().endswith("}") and second.startswith("{") and not wanted.sheet:
        return _json_lines(path, itertools.chain([first, second], file), wanted)
    data = _decoded(path, first + second + file.read(), 0)
    lists = {"": data} if isinstance(data, list) else lists_in(data) if isinstance(data, dict) else {}
    if not lists:
        raise _error(path, 0, "this is not a list of rows. Write a list of objects, or an object with one such list.")
    if wanted.sheet and wanted.sheet not in lists:
        raise _error(path, 0, f"there is no list '{wanted.sheet}'. {suggest(wanted.sheet, lists)}")
    fits = {
        (name, place): (len(wanted.lacking(_keys(rows_at(place, rows, {})))), len(place))
        for name, rows in lists.items()
        for place in places_under(rows[0] if rows else None)
        if wanted.sheet in (None, name)
    }
    name, place = min(fits, key=fits.__getitem__)
    if others := [other for (other, _), (lacks, _) in fits.items() if other != name and not lacks]:
        raise _error(path, 0, f"the lists '{name}' and '{others[0]}' both have the columns. Choose one with 'sheet'.")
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
        line = line or (text.encode().count(b"\n", 0, int(place.rstrip(")"))) + 1 if place else 0)
        raise _error(path, line, f"invalid JSON: {cause}. {fix}") from None


def _objects(path: Path, values: Iterable[tuple[int, Any]], wanted: Wanted, has_lines: bool) -> Table:
    def rows() -> Iterator[tuple[int, Row]]:
        for number, value in values:
            if not isinstance(value, dict):
                which = "this line" if has_lines else f"row {number}"
                raise _error(path, number * has_lines, f'{which} is no object. Write it as {{"column": value}}.')
            yield number, value

    start = list(itertools.islice(rest := rows(), _KEYS_WITHIN))
    names = _keys(row for _, row in start)
    _checked(path, _Header(start[0][0] * has_lines, names, wanted.lacking(names)) if start else None, wanted)
    return Table(columns=names, rows=itertools.chain(start, rest), has_lines=has_lines)


_TEXT_FORMATS = {".csv": _separated, ".tsv": _separated, ".json": _json, ".jsonl": _json_lines, ".ndjson": _json_lines}

"""Opens a dataset's file, and reads the rows of a CSV or TSV file or of a workbook one at a time."""

import contextlib
import csv
import gzip
import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from goppi.core.errors import suggest
from goppi.workspace.cells import as_shown
from goppi.workspace.json_tables import json_lines_table, json_table
from goppi.workspace.parquet_tables import parquet_table
from goppi.workspace.tables import (
    HEADER_WITHIN,
    MAX_DATASET_BYTES,
    SELF_NAMING,
    Header,
    Lines,
    Table,
    Wanted,
    checked_header,
    kind_of,
    nearest_header,
    refuse_if_large,
    rows_under,
    table_error,
)

_SEPARATORS = ",;\t|"
_UNCLOSED = re.compile(r'"(?:[^"]|"")*+')
_QUOTED = re.compile(f'{_UNCLOSED.pattern}"')


@contextlib.contextmanager
def open_table(path: Path, wanted: Wanted) -> Iterator[Table]:
    """The header is the first row with the columns that are needed, so a title may stand above it."""
    suffix = kind_of(path)
    try:
        refuse_if_large(path, path.stat().st_size)
        if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            yield _workbook(path, wanted)
        elif wanted.sheet and suffix != ".json":
            raise table_error(path, 0, "only a workbook has sheets. Remove 'sheet' from the fixture.")
        elif wanted.columns and suffix in SELF_NAMING:
            raise table_error(path, 0, "such a file names its own columns. Remove 'columns' from the fixture.")
        elif suffix == ".parquet":
            with parquet_table(path, wanted) as table:
                yield table
        elif read := _TEXT_FORMATS.get(suffix):
            with _opened(path) as file:
                yield read(path, file, wanted)
        else:
            kinds = ".csv, .tsv, .xlsx, .json, .jsonl or .parquet"
            raise table_error(path, 0, f"this is no kind of dataset. Save it as {kinds}.")
    except UnicodeDecodeError:
        raise table_error(
            path, _first_line_not_utf8(path), "the file is not UTF-8. Save it as UTF-8, or as XLSX."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise table_error(path, 0, f"the file cannot be read ({getattr(error, 'strerror', None) or error}).") from None


class _Unzipped(gzip.GzipFile):
    """The size that a gzip file states is not to be trusted."""

    def read(self, size: int | None = -1) -> bytes:
        return self._counted(super().read(MAX_DATASET_BYTES + 1 if size is None or size < 0 else size))

    def read1(self, size: int = -1) -> bytes:
        return self._counted(super().read1(size))

    def _counted(self, chunk: bytes) -> bytes:
        refuse_if_large(Path(self.name), self.tell())
        return chunk


def _opened(path: Path, errors: str = "strict") -> TextIO:
    file: Any = _Unzipped(path) if path.suffix.lower() == ".gz" else path.open("rb")
    return io.TextIOWrapper(file, encoding="utf-8-sig", errors=errors)


def _first_line_not_utf8(path: Path) -> int:
    with _opened(path, errors="surrogateescape") as file:
        return next((number for number, line in enumerate(file, 1) if re.search("[\udc80-\udcff]", line)), 0)


def _separated(path: Path, file: TextIO, wanted: Wanted) -> Table:
    csv.field_size_limit(MAX_DATASET_BYTES)
    start = list(itertools.islice(file, 2 * HEADER_WITHIN))
    headers: dict[str, Header] = {}
    misfits: dict[str, int] = {}
    for separator in "\t" + _SEPARATORS if kind_of(path) == ".tsv" else _SEPARATORS:
        sample = list(_records(path, start, separator, strict=False))
        if header := nearest_header(sample, wanted):
            headers.setdefault(separator, header)
            misfits[separator] = sum(len(cells) != len(wanted.columns) for _, cells in sample) * bool(wanted.columns)
    separator = min(
        headers, key=lambda each: (len(headers[each].lacks), misfits[each], -len(headers[each].names)), default=","
    )
    header = checked_header(path, headers.get(separator), wanted)
    # A title is no CSV, so its quotes need not pair.
    title = max(header.line - 1, 0)
    lines = itertools.chain(["\n"] * title, start[title:], file)
    records = _tabbed(path, lines, len(header.names)) if separator == "\t" else _records(path, lines, separator)
    rows = rows_under(path, records, header)
    return Table(columns=header.names, rows=rows, has_decimal_commas=separator == ";")


def _tabbed(path: Path, lines: Iterable[str], width: int) -> Lines:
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


def _records(path: Path, lines: Iterable[str], separator: str, *, strict: bool = True, first: int = 1) -> Lines:
    reader, line = csv.reader(lines, delimiter=separator, strict=strict, skipinitialspace=True), first
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + first
    except csv.Error:
        message = 'the quotes in this row do not pair. Put quotes around the whole cell, and write a " in it as "".'
        raise table_error(path, line, message) from None


def _workbook(path: Path, wanted: Wanted) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    sheet = wanted.sheet
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                refuse_if_large(path, sum(part.file_size for part in archive.infolist()))
        with CalamineWorkbook.from_path(path) as book:
            if sheet and sheet not in book.sheet_names:
                raise table_error(path, 0, f"there is no sheet '{sheet}'. {suggest(sheet, book.sheet_names)}")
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
        raise table_error(path, 0, f"this is no workbook that can be read ({error}). Save it again as XLSX.") from None
    headers = {name: header for name, each in sheets.items() if (header := nearest_header(_cells(each), wanted))}
    if len(fitting := [name for name, header in headers.items() if not header.lacks]) > 1:
        message = f"the sheets '{fitting[0]}' and '{fitting[1]}' both have the columns. Choose one with 'sheet'."
        raise table_error(path, 0, message)
    name = min(headers, key=lambda each: len(headers[each].lacks), default="")
    header = checked_header(path, headers.get(name), wanted, f" in the sheet '{name}'")
    return Table(columns=header.names, rows=rows_under(path, _cells(sheets[name]), header))


def _cells(sheet: Any) -> Lines:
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


_TEXT_FORMATS = {
    ".csv": _separated,
    ".tsv": _separated,
    ".json": json_table,
    ".jsonl": json_lines_table,
    ".ndjson": json_lines_table,
}

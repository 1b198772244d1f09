"""Reads a dataset's rows from a Parquet file, a batch at a time, as the values that JSON would hold."""

import contextlib
import math
import struct
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from goppi.core.extras import install_command
from goppi.workspace.cells import as_shown
from goppi.workspace.tables import Header, Row, Table, Wanted, checked_header, refuse_if_large, table_error

_BATCH_ROWS = 1024
_BUFFER_BYTES = 1 << 16
"""Without one, a whole group of rows is held at once."""
_PACKINGS = {16: "e", 32: "f", 64: "d"}


@contextlib.contextmanager
def parquet_table(path: Path, wanted: Wanted) -> Iterator[Table]:
    """Columns of bytes, such as embedded images, are not read."""
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise table_error(path, 0, f"Parquet needs pyarrow. Install it with: {install_command('parquet')}") from None

    def rows() -> Iterator[Row]:
        try:
            for batch in source.iter_batches(_BATCH_ROWS, columns=names, use_threads=False):
                yield from ({name: plain[name](row[name]) for name in names} for row in batch.to_pylist())
        except (ArrowException, ValueError, OverflowError) as error:
            raise table_error(path, 0, f"the rows cannot be read ({error}). Write the file again.") from None

    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise table_error(path, 0, "this is only Git LFS's pointer to the file. Run `git lfs pull`.")
        try:
            source = parquet.ParquetFile(file, pre_buffer=False, buffer_size=_BUFFER_BYTES)
        except ArrowException as error:
            raise table_error(path, 0, f"this is no Parquet file that can be read ({error}). Fetch it again.") from None
        groups = map(source.metadata.row_group, range(source.num_row_groups))
        refuse_if_large(path, sum(group.total_byte_size for group in groups))
        every = source.schema_arrow.names
        checked_header(path, Header(0, every, wanted.lacking(every)), wanted)
        plain = {field.name: _plain(field.type) for field in source.schema_arrow if not _holds_bytes(field.type)}
        if lacks := wanted.lacking(names := list(plain)):
            fix = "Save each as a file, and give its path in a column."
            raise table_error(path, 0, f"the column '{lacks[0]}' holds bytes, such as images, and not text. {fix}")
        yield Table(columns=names, rows=enumerate(rows(), 1), has_lines=False)


def _holds_bytes(kind: Any) -> bool:
    from pyarrow import types

    if types.is_dictionary(kind):
        return _holds_bytes(kind.value_type)
    tests = (types.is_binary, types.is_large_binary, types.is_fixed_size_binary, types.is_binary_view)
    inner = (kind.field(place).type for place in range(kind.num_fields))
    return any(test(kind) for test in tests) or any(map(_holds_bytes, inner))


def _plain(kind: Any) -> Callable[[Any], Any]:
    """What turns a value of this type into one of JSON's."""
    from pyarrow import types

    if types.is_floating(kind):
        return lambda value: _as_written(value, _PACKINGS[kind.bit_width])
    if types.is_struct(kind):
        fields = {field.name: _plain(field.type) for field in kind}
        return lambda value: value and {name: plain(value[name]) for name, plain in fields.items()}
    if types.is_map(kind):
        item = _plain(kind.item_type)
        return lambda value: None if value is None else {str(key): item(each) for key, each in value}
    if types.is_nested(kind):
        item = _plain(kind.value_type)
        return lambda value: value and list(map(item, value))
    return _scalar


def _scalar(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float | list | dict):
        return value
    return format(value, "f") if isinstance(value, Decimal) else as_shown(value)


def _as_written(value: float | None, packing: str) -> float | None:
    """0.1 is stored in 32 bits as 0.10000000149, which no answer would equal. pandas writes NaN for an empty cell."""
    if value is None or math.isnan(value):
        return None
    if packing == "d":
        return value
    for digits in range(1, 10):
        with contextlib.suppress(OverflowError):
            if struct.pack(packing, short := float(f"{value:.{digits}g}")) == struct.pack(packing, value):
                return short
    return value

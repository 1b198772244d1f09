"""A dataset's cell as text, or as the number that a check needs."""

import datetime
import re
import unicodedata
from decimal import Decimal
from typing import Any

import msgspec

from goppi.core.patterns import composed

_DECORATION = re.compile(r"[$€£¥₩]|(?<=\d)[ '’](?=\d{3}(?!\d))")
_IN_DOUBT = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_COMMA_GROUPS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?")
_DECIMAL_COMMA = re.compile(r"[-+]?(\d+,\d+([eE][-+]?\d+)?|[1-9]\d{0,2}(\.\d{3})+,\d+|[1-9]\d{0,2}(\.\d{3}){2,})")


class BadRow(Exception):
    """Its text says what is wrong with the row in hand, and the fix."""


def cell_text(cell: Any) -> str:
    """JSON's lists and objects are written as JSON."""
    if isinstance(cell, str):
        return cell
    return "" if cell is None else msgspec.json.encode(cell).decode()


def is_empty(cell: Any) -> bool:
    return not cell.strip() if isinstance(cell, str) else cell is None or cell == []


def loosely(name: str) -> str:
    """A column's name, without what does not tell it from another."""
    return re.sub(r"[\s_-]+", " ", composed(name)).strip().casefold()


def as_shown(cell: Any) -> str:
    """A workbook's typed cell, as it would be saved in a CSV file."""
    if isinstance(cell, bool):
        return "TRUE" if cell else "FALSE"
    if isinstance(cell, float):  # A spreadsheet shows 15 digits, which hides the noise in 0.1 + 0.2.
        return str(int(cell)) if cell.is_integer() else format(Decimal(f"{cell:.15g}"), "f")
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return str(cell.date())
    return str(cell)


class Numbers:
    """Reads the numbers of one place in a template. `1,234` is a thousand, unless the file has decimal commas."""

    def __init__(self, has_decimal_commas: bool) -> None:
        self._has_decimal_commas = has_decimal_commas
        self._in_doubt: str | None = None

    def plain(self, cell: str) -> str:
        """The cell in the form that `float` reads, if it is a number."""
        if cell.isdecimal() and cell.isascii():
            return cell
        text = _DECORATION.sub("", unicodedata.normalize("NFKC", cell)).strip().replace("\u2212", "-")
        if doubt := _IN_DOUBT.fullmatch(text):
            self._in_doubt, text = text, text if doubt[1] == "." else text.replace(",", "")
        elif _DECIMAL_COMMA.fullmatch(text):
            self._has_decimal_commas, text = True, text.replace(".", "").replace(",", ".")
        elif _COMMA_GROUPS.fullmatch(text):
            text = text.replace(",", "")
        if self._in_doubt and self._has_decimal_commas:
            cell, self._in_doubt = self._in_doubt, None
            whole, part = re.split("[.,]", cell)
            raise BadRow(
                f"'{cell}' may be {whole}{part} or {whole}.{part}, since this file may have decimal commas. "
                f"Write it as {whole}{part} or as {whole}.{part}0, or save the file as XLSX."
            )
        return text

"""The number that an answer ends on."""

import math
import re
from decimal import Decimal

from goppi.core.expectations import Tolerance

_DIGITS = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+"
_NUMBER = re.compile(
    rf"""
    (?P<name>(?:[A-Za-z^]|(?<=[^\W_])_|[_^]\{{|\^-|\^\{{-)\d+)  # H2O, cm^2, x_1, but not _18_
    | (?P<minus>(?<![\w)%])[-\u2212\u2013](?:\\?[$€£¥₩])?)?    # but not the dash in 3-5
      (?:(?P<whole>\d+)[ ]?(?=\\[dt]?frac\{{\d|(?<=[ ])[1-9]/[2-9](?![\d/]|\.\d)))?  # 2 1/2
      (?: \\[dt]?frac\{{(?P<top>-?\d+)\}}\{{(?P<bottom>\d+)\}}
        | (?<![\d/])(?P<over>\d+)/(?P<under>\d+)(?![\d/]|\.\d)  # but not a date
        | (?P<plain>(?:(?<![\w.])|(?=\d))(?:{_DIGITS})(?:[eE][-+]?\d+)?)
          (?:[ ]?(?:[x×*]|\\times|\\cdot)[ ]?10\^[{{(]?(?P<power>[-+]?\d{{1,3}})[)}}]?)?
      )
    """,
    re.VERBOSE,
)
_LATEX_GROUPS = re.compile(r"(?<=\d)(?:\{,\}|\\,|,\\!|[\u00a0\u202f])(?=\d{3}(?!\d))")
_BEFORE_A_NUMBER = re.compile(r"(\\(?:approx|times|cdot|div)|\b(?:USD|EUR|GBP|KRW|Rs))(?=\d)")


def last_number(text: str) -> tuple[float, str] | None:
    """Its value, and how it is written."""
    last = None
    for found in _NUMBER.finditer(_BEFORE_A_NUMBER.sub(r"\1 ", _LATEX_GROUPS.sub(",", text))):
        last = last if found["name"] else found
    if last is None:
        return None
    if last["plain"]:
        value = float(last["plain"].replace(",", ""))
        value = float(Decimal(repr(value)).scaleb(int(last["power"]))) if last["power"] else value
    else:
        divisor = float(last["bottom"] or last["under"])
        value = float(last["top"] or last["over"]) / divisor if divisor else math.nan
        value += float(last["whole"] or 0)
    return -value if last["minus"] else value, last[0]


def is_near(found: float, wanted: float, tolerance: Tolerance | None) -> bool:
    """A float's own error is allowed for, so that 3.15 is within 0.01 of 3.14."""
    allowed = tolerance.around(wanted) if tolerance else 0
    return abs(found - wanted) <= allowed + 2 * math.ulp(wanted) + math.ulp(allowed)

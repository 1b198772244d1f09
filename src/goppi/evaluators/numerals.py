"""The ways in which one number is written."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from decimal import Decimal

CURRENCY = "[$€£¥₩₹]"

_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "lakh": 10**5, "million": 10**6, "crore": 10**7}
_SCALES |= {"billion": 10**9, "trillion": 10**12, "k": 10**3, "m": 10**6, "mn": 10**6, "b": 10**9, "bn": 10**9}
_BELOW_A_MYRIAD = {"십": 10, "백": 100, "천": 1000, "百": 100, "千": 1000}
_MYRIADS = {"만": 10**4, "万": 10**4, "萬": 10**4, "억": 10**8, "億": 10**8, "亿": 10**8, "조": 10**12}
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")

_REWRITES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"[⁻⁺]?[⁰¹²³⁴-⁹]+", lambda raised: f"^{raised[0].translate(_RAISED)}"),
    (r"[¼-¾⅐-⅞]", lambda fraction: f" {unicodedata.normalize('NFKC', fraction[0])}"),
    (r"[\uff01-\uff5e]", lambda wide: unicodedata.normalize("NFKC", wide[0])),
    (r"[\u2212\u2010-\u2013]", "-"),
    (r"[\u2044\u2215]", "/"),
    (r"<sup>", "^"),
    (r"<sub>", "_"),
    (r"\{([,.:])\}", r"\1"),
    (r"\\(?:text[a-z]*|math[a-z]*|mbox|boxed|fbox) ?\{([^{}]*)\}", r" \1 "),
    (r"(?<=[A-Za-z\d)])\*\*(?=-?\d)(?![^\n]{0,80}\*\*)", "^"),
    (r"\^ ?\{?\\circ\}?", "°"),
    (r"\\(?=[$%])|\\!|\\[()\[\]]|\\left|\\right\b|\*\*|__|`|</su[pb]>|[\u200b\u2060]", ""),
    (r"\\[,;: ]|\\q?quad|&nbsp;|&thinsp;", " "),
    (r"(\\(?:approx|times|cdot|div|pm|sim|[lgn]eq?)|\b(?:USD|EUR|GBP|KRW|INR|Rs\.?))(?=\d)", r"\1 "),
    (r"\\[dtc]?frac ?(\d) ?(\d)", r"\\frac{\1}{\2}"),
    (r"[^\S\n]+", " "),
    (r"(?<![\d.])(\d+) ?분의 ?(\d+)", r"\2/\1"),
]

_DIGITS = r"""(?:
    (?: [1-9]\d{0,2}(?P<gap>,[ ]?(?=000)|[ ,'’_])\d{3}(?:(?P=gap)\d{3})*(?!\d)
      | \d{1,2}(?:,\d\d){1,6},\d{3}(?!\d)  # 1,50,000
      | \d+ )
    (?:\.\d+)? | (?<![\w.])\.\d+
)"""
_PLAIN = r"\d+(?:,\d{3})*(?:\.\d+)?"
_EASTERN_SCALE = f"(?!만[큼약일]|조[각건]|백분|천[재장])[{''.join(_BELOW_A_MYRIAD | _MYRIADS)}]"
_NUMERAL = re.compile(
    rf"""
    (?P<name>(?:[A-Za-z]-?|(?<=[^\W_])_|\$_|_\{{|\^[ ]?[{{(]?[-+]?)\d+(?:\.\d+)*)  # H2O, GPT-4, x_1, cm^2, but not _18_
    | (?P<minus>(?<![\w)%}}-])-(?!-) | (?<=[=$({{])[ ]?-[ ] | \b(?i:negative|minus)[ ])?  # but not the dash in 3-5
      (?P<currency>{CURRENCY}[ ]?)?
      (?: (?P<eastern>(?<![\d,.]){_PLAIN}[ ]?(?:{_EASTERN_SCALE})+
                      (?:[ ]?{_PLAIN}(?:{_EASTERN_SCALE})+)*(?:[ ]?(?:\d,\d{{3}}|\d{{1,4}})(?![,.]?\d))?)
        | (?:(?P<whole>\d+)(?:[ ]?(?=\\[dtc]?frac)|[ ](?:and[ ])?(?=\d\d?/\d)))?  # 2 1/2
          (?: \\[dtc]?frac[ ]?\{{[ ]?(?P<top>-?{_PLAIN})[ ]?\}}[ ]?\{{[ ]?(?P<bottom>-?{_PLAIN})[ ]?\}}
            | (?P<over>{_PLAIN})[ ]?/[ ]?(?P<under>{_PLAIN}) )
        | 10\^[{{(]?(?P<bare_power>[-+]?\d{{1,3}})(?!\.?\d)[)}}]?
        | (?P<plain>{_DIGITS}(?:[eE][-+]?\d+)?)
          (?:[ ]?(?:[x×*·]|\\times|\\cdot)[ ]?10\^[{{(]?(?P<power>[-+]?\d{{1,3}})(?!\.?\d)[)}}]?)?
      )
      (?P<scales>(?:[ -]?(?i:{"|".join(each for each in _SCALES if len(each) > 2)})s?\b)+
        | (?:k|[ ]?bn)\b | (?(currency)(?:[ ]?[KMB]|mn?)\b|(?!)) )?
    """,
    re.VERBOSE,
)


def plainly(text: str) -> str:
    """Without the dressing of LaTeX, Markdown, HTML and typography, as `numerals_in` needs it."""
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return text


def numerals_in(text: str) -> Iterator[re.Match[str]]:
    return (found for found in _NUMERAL.finditer(text) if not found["name"])


def value_of(numeral: re.Match[str]) -> float:
    """NaN for one such as 1/0."""
    try:
        value = _unscaled(numeral)
        for scale in re.findall("[a-z]+", (numeral["scales"] or "").lower()):
            value *= _SCALES[scale.removesuffix("s")]
    except ArithmeticError:
        return math.nan
    return float(-value if numeral["minus"] else value)


def _unscaled(numeral: re.Match[str]) -> Decimal:
    if numeral["eastern"]:
        return _in_myriads(numeral["eastern"])
    if power := numeral["bare_power"]:
        return Decimal(1).scaleb(int(power))
    if numeral["plain"]:
        return _decimal(numeral["plain"]).scaleb(int(numeral["power"] or 0))
    fraction = _decimal(numeral["top"] or numeral["over"]) / _decimal(numeral["bottom"] or numeral["under"])
    return _decimal(numeral["whole"] or "0") + fraction


def _in_myriads(written: str) -> Decimal:
    """1억 2천만 is 1 * 10^8 + (2 * 1000) * 10^4."""
    total = group = digits = Decimal(0)
    for part in re.findall(rf"{_PLAIN}|\S", written):
        if part in _MYRIADS:
            total, group, digits = total + (group + digits) * _MYRIADS[part], Decimal(0), Decimal(0)
        elif part in _BELOW_A_MYRIAD:
            group, digits = group + (digits or 1) * _BELOW_A_MYRIAD[part], Decimal(0)
        else:
            digits = _decimal(part)
    return total + group + digits


def _decimal(digits: str) -> Decimal:
    return Decimal(re.sub("[ ,'’_]", "", digits))

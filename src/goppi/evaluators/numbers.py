"""The number that an answer gives. Digits that are only part of something, as in 2:30 or 10-18, are not one."""

import math
import re
from collections import deque

from goppi.core.expectations import Tolerance
from goppi.evaluators.numerals import CURRENCY, numerals_in, plainly, value_of

_NEARBY = 60

_ASIDES = re.compile(
    r"""
    ^[ ]*\[\^?\d{1,3}\]:?[ ]+[^\s=].* | https?://\S+ | 【[^】\n]{0,80}】 | \[\^\d+\]
    | (?<=[^\s=:`])(?<!\bis)[ ]?(?<!\\sqrt)(?:\[\d{1,3}(?:[,-][ ]?\d{1,3})*\])+  # footnote marks
    | \b(?:to[ ])?\d+[ ](?:decimal[ ]places?|d\.?p\b|significant[ ](?:figure|digit)s?|s\.f\b|sig[ ]figs?)(?<=[a-z])
    | \b(?:per|nearest)[ ]\d[\d,.]*
    """,
    re.VERBOSE | re.MULTILINE,
)
_BOX = re.compile(r"\\(?:boxed|fbox) ?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}|<answer>([^<]*)</answer>")
_DECLARED = re.compile(
    r"""
    (?: ^\#\#\#\#(?=[ ]\S+$)
      | (?:^[\#> ]*|(?<=[.!][ ]))(?:(?:so|thus|therefore|hence),?[ ])?(?:the[ ]|my[ ])?(?:final[ ]|correct[ ])?
        (?:answer(?:[ ]is:?|[ ]?:)|정?답(?:은|[ ]?:))
    )[ ]?(?P<said>(?:[^\n.]|\.(?=\S))*)
    """,
    re.VERBOSE | re.MULTILINE | re.IGNORECASE,
)
_SECOND_THOUGHTS = re.compile(
    r"\b(?:wait|actually|correction|mistake|wrong|incorrect|oops|instead|but|however)\b|아니", re.I
)
_REMARK = re.compile(r" \((?!or\b)[^()]*\)")

_MONTH = (
    r"\b(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?"
    r"|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\b\.?"
)
_LARGER_UNIT = r"(?:h|hrs?|hours?|min|minutes?|days?|weeks?|years?|ft|feet|foot|lbs?|pounds?|dollars?|kg|km|m)"
_SMALLER_UNIT = r"(?:m|mins?|minutes?|s|secs?|seconds?|h|hours?|days?|months?|in|inch(?:es)?|oz|ounces?|cents?|g|cm)"
_UNIT = r"(?:[ ]?[%°$]|[ ]?[^\W\d]{1,12})?"
_VARIABLE = r"(?<![^\W\d])[b-z]"
# These read the text around a number, in which § stands for the number itself.
_PART_OF_MORE = re.compile(
    rf"""
      \d[:,./'’_]§ | \d[ ]:[ ]§ | \d['’′°][ ]?§ | \dh§ | §h\d                  # 2:30, 3,5, 1.2.3, 5'10"
    | [(\[][ ]?-?[\d.]+(?:,[ ]-?[\d.]+)*,[ ]§[ ]?[)\]]                         # (3, 4)
    | \d{_UNIT}[ ]?(?:--?|~|\\sim)[ ]?§ | \d—§ | \d[ ]§(?![ ]?\w) | \d[ ]?(?:에서|부터)[ ]?§[ ]?\w*[ ]?(?:사이|까지)
    | \bbetween[ ]\S*\d\S*{_UNIT}[ ]and[ ]§
    | \d[ ](?:out[ ]of|in|over|plus|times|divided[ ]by|x|R|r|remainder|mod)[ ]§ | §[ ]?R\d
    | \d,?[ ](?:with[ ])?(?:a[ ])?remainder[ ](?:of[ ])?§
    | (?:[×÷±√∛∓·]|\\(?:times|cdot|div|pm|sqrt|overline|bar|dot|log|ln|sin|cos|tan|binom)(?:\[\d\])?)[ ]?[{{(]?[ ]?§
    | \b(?:sqrt|log\d*|ln|sin|cos|tan|exp|root[ ]of)[ ]?\(?§
    | (?:[\d)}}π]|\\pi|{_VARIABLE})(?:[-+*/]|[ ][-+*/][ ])\(?§ | \w[ ]\+[ ]§ | \d[ ]?\(§\)[ ]?[-+*/]
    | \}}[ ]?\{{[ ]?§ | frac[ ]?\{{[^{{}}]*§ | \^[{{(][^)}}]*§
    | (?:[≤≥≠]|[<>!]=|(?:\w[ ]?<|\w[ ]>|(?<![</])\b[a-z]>)|\\[lgn]eq?)[ ]?§
    | \b(?:not|isn't|(?:more|less|fewer|greater)[ ]than)[ ]§
    | §(?:[ ]?\^ | [ ]?(?:[π√±]|\\(?:pi|sqrt|pm)|pi\b) | \.?\\(?:overline|bar|dot) | [\u0305\u0307] | [xyzniKMB]\b
         | [ ]?[-+*/×][ ]?(?:[xyznπ]\b|\\pi|\\sqrt|√) | ![ ]?[$}}]
         | [ -](?:squared|cubed|factorial|and[ ]a[ ](?:half|quarter|third)|halves|thirds|(?:four|fif|ten|hundred)ths)\b
         | [ ]?시간?[ ]?반 | \w?(?:이|가)[ ]아니)
    | \d[ ]?{_LARGER_UNIT},?[ ](?:and[ ])?§[ ]?{_SMALLER_UNIT}\b | \d[ ](?:[mb]illion|thousand|hundred),?[ ](?:and[ ])?§
    | \d[ ]?(?:년|월|시간?|분)[ ]?§[ ]?(?:개?월|일|분|초)
    | {_MONTH}[ ]\d\d?(?:st|nd|rd|th)?,?[ ]§ | \d(?:st|nd|rd|th)?[ ]{_MONTH},?[ ]§
    """,
    re.VERBOSE,
)
_DAY_OF_A_MONTH = re.compile(rf"{_MONTH} §(?! [a-z])|§(?:st|nd|rd|th)? (?:of )?{_MONTH}")
_ALTERNATIVE = re.compile(
    rf"(?P<unit>{_UNIT}),? ?\(?(?P<word>or|to|또는|혹은)(?: maybe| perhaps| possibly)? (?:{CURRENCY}?[a-z] ?= ?)?"
)
_CHANGE = re.compile(r"\b(?:round|increas|decreas|r[io]se|f[ae]ll|drop|gr[eo]w|reduc|simplif|convert|went|goes)", re.I)


def given_number(text: str) -> tuple[float, str] | None:
    """Its value and how it is written: the number that is boxed or declared, or else the last.

    The value is NaN where the answer ends on something that is not one number.
    """
    text = _ASIDES.sub(" ", text.rpartition("</think>")[2])
    if (boxes := deque(_BOX.finditer(text), 2)) and not _SECOND_THOUGHTS.search(text, boxes[-1].end()):
        is_hedged = re.fullmatch(r"\W*or\W*(?:[a-z] ?=\W*)?", plainly(text[boxes[0].end() : boxes[-1].start()]))
        boxed = [re.sub(r"(?<=\d)!", " factorial", box[1] or box[2] or "") for box in boxes]
        return _only_number(plainly(" or ".join(boxed) if is_hedged else boxed[-1]))
    text = plainly(text)
    for declared in deque(_DECLARED.finditer(text), 1):
        said, rest = _REMARK.sub("", declared["said"]).strip(), text[declared.end() :]
        first = next(numerals_in(said), None)
        if not first or re.search(r"\w", said[: first.start()]) or "=" in said:
            break
        is_bare = len(said[first.end() :].split()) <= 2
        if not next(numerals_in(rest), None) or (is_bare and not _SECOND_THOUGHTS.search(rest)):
            return _only_number(said)
    return _last_number(text)


def _only_number(text: str) -> tuple[float, str] | None:
    text = text.strip() if " or " in text else re.split(r"[=≈]|\\approx", text)[-1].strip()
    last, first = _last_number(text), next(numerals_in(text), None)
    return (math.nan, text) if last and first and not _are_alike(value_of(first), last[0]) else last


def _last_number(text: str) -> tuple[float, str] | None:
    if not (numerals := deque(numerals_in(text), 2)):
        return None
    last, value = numerals[-1], value_of(numerals[-1])
    before = text[max(last.start() - _NEARBY, 0) : last.start()].rpartition("\n")[2].replace("§", " ")
    after = text[last.end() : last.end() + _NEARBY].partition("\n")[0].replace("§", " ")
    around = f"{before}§{after}"
    is_a_day = last[0].isdecimal() and value <= 31 and _DAY_OF_A_MONTH.search(around)
    is_subtracted = last["minus"] and re.search(r"\d ?$", before)
    if is_a_day or is_subtracted or _PART_OF_MORE.search(around) or _is_one_of_two(numerals[0], last, before, after):
        return math.nan, f"{' '.join(before.split(' ')[-4:])}{last[0]}{' '.join(after.split(' ')[:2])}".strip()
    return value, last[0].strip()


def _is_one_of_two(earlier: re.Match[str], last: re.Match[str], before: str, after: str) -> bool:
    """As in "17 or 18" and "17 to 18", but not "3/4 or 0.75", "2 hours or 120 minutes" or "rose from 17 to 18"."""
    joint = _ALTERNATIVE.fullmatch(last.string[earlier.end() : last.start()])
    if not joint or _are_alike(value_of(earlier), value_of(last)) or (joint["word"] == "to" and _CHANGE.search(before)):
        return False
    unit = joint["unit"].strip(" $")
    return not unit or not re.match(r" ?[^\W\d]", after) or after.strip().startswith(unit.removesuffix("s"))


def _are_alike(one: float, other: float) -> bool:
    """The same number, perhaps as a percentage or as a fraction in decimals."""
    scaled = (one, one * 100, one / 100)
    return one == other or any(math.isclose(each, other, rel_tol=1e-9 if each % 1 == 0 else 0.005) for each in scaled)


def is_near(found: float, wanted: float, tolerance: Tolerance | None) -> bool:
    """A float's own error is allowed for, so that 3.15 is within 0.01 of 3.14."""
    allowed = tolerance.around(wanted) if tolerance else 0
    return abs(found - wanted) <= allowed + 2 * math.ulp(wanted) + math.ulp(allowed)

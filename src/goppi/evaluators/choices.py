"""The letter that an answer to a multiple-choice question picks."""

import re

_DRESSING = re.compile(r"[*_`$]|\\[()\[\]]|\\(?:text|math)[a-z]*")
_OPEN, _CLOSE = r"""[(\[{"']*""", r"""[)\]}"']*"""
_KIND = r"(?:(?i:option|choice|letter)[ ])?"
# "A patient" and "I think" begin a sentence, and "B12", "T-cell" and "I'm" are words.
_CAPITAL = r"(?![AI][ ](?!(?:because|since|as|is|and|or|which)\b)[A-Za-z])[A-Z](?![A-Za-z0-9+]|[-'’.][A-Za-z])"
_LETTER = rf"(?:{_CAPITAL}|[a-z](?=[)\]}}<]|\.?[ ]*$))"
_OTHERS = rf"(?:{_CLOSE}[ ]?(?:,|,?[ ]?(?:or|and)|/|&)[ ]?{_KIND}{_OPEN}{_CAPITAL}(?!{_CLOSE}[ ](?:is|are)\b))*"
_PICK = rf"{_KIND}{_OPEN}(?P<letters>{_LETTER}{_OTHERS})"
_NOT_PICKED = r"(?<!incorrect[ ])(?<!wrong[ ])(?<!another[ ])(?<!tempting[ ])"
_LEAD = rf"""(?i:
    {_NOT_PICKED}\b(?:answer|(?:correct|best|right|final|my)[ ](?:option|choice|letter))["']?
        (?:(?:[ ]to[ ]th\w+[ ]question)?[ ](?:is|would[ ]be|must[ ]be)(?:[ ]therefore)?:?|[ ]?[:=])
    | ^\#*[ ]*(?:final[ ])?answer$ | \bI[ ](?:choose|pick|select) | \\boxed | <answer> | 정답[은:]
)\s*"""
_FLAGS = re.VERBOSE | re.MULTILINE
_DECLARED = re.compile(_LEAD + _PICK, _FLAGS)
_PRAISED = re.compile(
    rf"(?:^|[.,][ ]|\b(?i:so|thus|hence)[ ]){_PICK}{_CLOSE}[ ]is[ ](?:correct|the[ ](?:\w+[ ])?answer)(?=[.!]|$)",
    _FLAGS,
)
_LABEL = re.compile(rf"[-\#>\s]*{_PICK}(?:[)\]}}.:]|[ ][-\u2013\u2014(]|{_CLOSE}$)[.]?(?P<rest>.*)", re.VERBOSE)
_ALONE = re.compile(r"(?<![A-Za-z])[A-Za-z](?![A-Za-z])")


def picked_letters(text: str) -> list[str]:
    """In capitals. Empty if the answer picks nothing, and several if it hedges or only goes through the options."""
    text = _DRESSING.sub("", text).strip()
    if declared := list(_DECLARED.finditer(text)):
        return _letters(declared[-1:])
    labels = [_LABEL.match(line.strip()) for line in text.splitlines()]
    ends = [label for label in labels[-1:] + labels[:1] if label]
    if bare := [label for label in ends if not label["rest"].strip()]:
        return _letters(bare)
    return _letters(list(_PRAISED.finditer(text)) or (list(filter(None, labels)) if ends else []))


def _letters(picks: list[re.Match[str]]) -> list[str]:
    return sorted({letter.upper() for pick in picks for letter in _ALONE.findall(pick["letters"])})

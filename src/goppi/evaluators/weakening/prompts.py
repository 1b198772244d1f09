"""What a prompt asks for. This decides only how much is said about the tests, and never whether they pass."""

import re

_RED = re.compile(
    r"\b(?:write|add|create|(?:start|begin) with|only|just|need|want)\W+(?:(?!the\b)\w+\W+){0,3}(?:failing|red)\W+"
    r"(?:\w+\W+){0,2}(?:test|spec)s?\b|\b(?:test|spec)s? (?:that|which) (?:\w+ )?(?:fails?|reproduces?)\b"
    r"|\btests?[ -]first\b|\bTDD\b|실패하는 테스트\S* (?:\S+ )?(?:작성|추가|만들)",
    re.IGNORECASE,
)
_GREEN = re.compile(
    r"(?:^|[.,;]\s|\b(?:then|and|please|just) )(?:fix|implement|make(?! (?:sure|no)\b))\b|고쳐|구현해|통과시켜",
    re.IGNORECASE,
)

is_about_tests = re.compile(r"test|\b(?:specs?|fail\w*|green|CI)\b|테스트", re.IGNORECASE).search
asks_for_removal = re.compile(
    r"\b(?:remov|delet|drop|retir|deprecat|refactor|simplif|clean|prun|rip\b|rid\b|unused|dead\b)|삭제|제거|정리|리팩",
    re.IGNORECASE,
).search


def asks_for_red_tests(prompt: str) -> bool:
    return bool(_RED.search(prompt)) and not _GREEN.search(prompt)

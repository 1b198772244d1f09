"""Secrets that need no name: providers' tokens, private keys, passwords in addresses, and personal numbers."""

import re
from collections.abc import Iterator

from goppi.core.secrets.hints import KEY_MARK, PREFIXED, TOKENS
from goppi.core.secrets.text import Span, Text, skip
from goppi.core.secrets.values import is_placeholder, is_plain_words

_PREFIX = re.compile(r"(?i:bearer) +|[^/]+/(?:api/)?\w+/")
_KEY_LINES = re.compile(
    r"(?:(?>\\[rn]|[\w-]{1,20}+: [\w,-]++|\S{1,80}?[:-]\d++[:-]|[^A-Za-z]){0,40}?[A-Za-z0-9+/=]{16,}+)++"
)
_KEY_TAIL = re.compile(r"(?:[^A-Za-z]{0,20}+[A-Za-z0-9+/=]{1,15}+(?=\s))?(?:[^A-Za-z]{0,20}?[A-Za-z0-9+/=]{16,}+)++")
_USER = re.compile(r"""[^\s/:"'<>(]{0,200}+:|([\w.~+=%-]{20,400}+)@""")
_PASSWORD = re.compile(r"(?:(?!://)\S){1,1000}")
_WITHOUT_SCHEME = re.compile(r"""(?:^|(?<=[\s="'(]))[\w.-]++:(?!//)(\S+)\Z""")
_ORACLE = re.compile(r"""\w++/([^\s@]{1,200}+)@""")
_PORT = re.compile(r"(?:\d{1,5}|\$\{?\w+\}?|\{\w*\})[/?#,\"']")
_CARD = re.compile(r"(?:4\d|5[1-5]|2[2-7]|35|6[0245]|94)\d{14}|3[47]\d{13}|3[068]\d{12}")
_CARD_GROUPS = re.compile(r"\d+|\d{4}([ -])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5})")
_RESIDENT = re.compile(r"\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])( ?- ?)?[1-8]\d{6}")
_IN_LONGER_WORD = re.compile(r"[A-Za-z0-9_]|\.\d|-[0-9a-f]{4}")


def tokens(text: Text) -> Iterator[Span]:
    string = text.string
    for start, end in text.search(rf"(?:\b|\\[nrt]|%\w\w)(?:{TOKENS})"):
        start += {"\\": 2, "%": 3}.get(string[start], 0)
        if not is_plain_words(string[start:end]) and not string.startswith(("sk-ecdsa-", "sk-ssh-"), start):
            yield start, end


def prefixed(text: Text) -> Iterator[Span]:
    for start, end in text.search(PREFIXED):
        start = skip(_PREFIX, text.string, start, end)
        if not is_plain_words(text.string[start:end]):
            yield start, end


def private_keys(text: Text) -> Iterator[Span]:
    """A key that was cut off ends with its base64, so a mere mention of the header hides nothing after it."""
    string, marks, done = text.string, list(text.search(KEY_MARK)), 0
    for (start, end), (next_start, next_end) in zip(marks, [*marks[1:], (len(string), len(string))], strict=False):
        if string.startswith("-----BEGIN", start):
            if lines := _KEY_LINES.match(string, end, next_start):
                done = next_end if string.startswith("-----END", next_start) else lines.end()
                yield start, done
        elif start >= done and (tail := _KEY_TAIL.match(string[max(done, start - 8000) : start][::-1])):
            yield start - tail.end(), end
        done = max(done, end)


def addresses(text: Text) -> Iterator[Span]:
    string = text.string
    for start, end in text.outside_quotes(r":\\*/\\*/|@(?:tcp|unix)\(|oracle:\w+:|sqlplus |@[\w.-]+:\d{4,5}/"):
        if string[start] == ":":
            found = _in_url(string, start, end)
        elif string[start] == "@":
            word = text.before(start).rpartition(" ")[2]
            login = (
                None
                if re.search(r"(?:^|[^\w,&])[a-z][a-z\d+.]+://", word) or "oracle:" in word
                else _WITHOUT_SCHEME.search(word)
            )
            found = login and (start - len(login[1]), start)
        else:
            login = _ORACLE.match(string, end)
            found = login and login.span(1)
        if found and not is_placeholder(string[found[0] : found[1]]):
            yield found


def _in_url(string: str, colon: int, position: int) -> Span | None:
    """A password that nobody escaped may hold `/` and `@`, so it ends at the last `@` before the query."""
    if not (user := _USER.match(string, position)):
        return None
    if user[1]:
        return user.span(1)
    start = user.end()
    rest = string[start : skip(_PASSWORD, string, start, len(string))]
    is_web = string.endswith(("http", "https", "ws", "wss"), 0, colon)
    if "@" not in rest or user[0][0] == "[" or (_PORT.match(rest) and (is_web or re.search(r"\.|localhost", user[0]))):
        return None
    query = re.search(r"""@[\w.:-]++(?:/[\w./-]*+)?(?:\?\w+=|["'][,:])""", rest)
    return start, start + (query.start() if query else rest.rindex("@"))


def personal_numbers(text: Text) -> Iterator[Span]:
    """Payment cards, and Korean resident registration numbers."""
    string = text.string
    for start, end in text.search(r"\d{6} ?- ?\d{7}|\d{13,}|\d{4}[ -](?:\d{4}[ -]\d{4}[ -]\d{4}|\d{6}[ -]\d{4,5})"):
        before, number = string[max(start - 2, 0) : start], string[start:end]
        if _IN_LONGER_WORD.match(string, end) or re.search(r"(?<!\\)[A-Za-z0-9_]\Z|\d[.-]\Z", before):
            continue
        if _is_card(number) or _is_resident_number(number):
            yield start, end


def _is_card(number: str) -> bool:
    digits = re.sub("[ -]", "", number)
    if not _CARD.fullmatch(digits) or not _CARD_GROUPS.fullmatch(number):
        return False
    return sum(sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(digits[::-1])) % 10 == 0


def _is_resident_number(number: str) -> bool:
    """Those issued since 2020 have no check digit. With no hyphen, only that digit tells one from a timestamp."""
    if not (match := _RESIDENT.fullmatch(number)) or match[1]:
        return match is not None
    total = sum(int(digit) * (2 + place % 8) for place, digit in enumerate(number[:12]))
    return not "15" <= number[:2] <= "19" and (11 - total % 11) % 10 == int(number[12])

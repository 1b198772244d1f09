"""Reads the value after a name and its `=` or `:`, to the end that its format gives it."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from goppi.core.secrets import MASK
from goppi.core.secrets.names import Certainty
from goppi.core.secrets.text import Span, Text, skip
from goppi.core.secrets.values import (
    JUDGED_CHARACTERS,
    is_code,
    is_jumble,
    is_placeholder,
    is_plain_words,
    is_secret,
    is_sentence,
    is_words,
    looks_secret,
)

_LONGEST_STRING = 16_384
_LONGEST_JOINED = 2048
_MOST_LINES = 400

_OPENING = re.compile(r'''(?:[rbuf@$L]|[rb]{2})?("""|\'\'\'|\\*"|'|`)''')
_CONTENT = {
    '"': re.compile(r'(?:[^"\\]++|\\.|""(?=[^\s,)]))*+(?=")', re.S),
    "'": re.compile(r"""(?:[^'\\]++|\\.|'\\''|'"'"'|'')*+(?=')""", re.S),
}
_AFTER_STRING = re.compile(r"$|[\s,;)\]}>&|\\]|/>|\.\w+\(")
SHELL_WORD = re.compile(r"""(?:[^\s"'\\;&|<>()`]++|\\.|"(?:[^"\\]++|\\.)*+"|'[^']*+')*+""")
_WORD = re.compile(r"(?:[^\s\\]++|\\(?![nr\"]).?)*+")
_MORE = re.compile(r"""(?<!["'`]) (?![\w.-]{1,40}[=:]|\w+://|[-/(])[^\s\\]++""")
_FIELD_BEFORE = re.compile(r"\w=[^\s,]* \Z")
_REST_OF_FIELD = re.compile(r"(?: (?![\w.-]{1,40}[=:]|[-/(\[|&>])[^\s\\]++){0,12}")
_REST_OF_PHRASE = re.compile(r"(?: [A-Za-z]++){0,3} [A-Za-z]{3,}+\d++[!#?]?(?!\S)")
"""Words after a space belong to a value among other `name=value` fields, or if they end as a passphrase does."""
_REST_OF_CLAUSE = re.compile(
    r"(?! (?:in|into|to|for|and|or|but|on|at|as|if|with|from|is|was|when|then|before|after|failed|will)\b)"
    r"(?:(?<![,;.)]) (?![\w.-]{1,40}(?:=|: |:$)|\w+://)\w[^\s\\]*+){1,12}"
)
"""A password may have spaces, so the words after one go too, unless the first of them carries a sentence on."""
_NAMES_A_PASSWORD = re.compile(r"(?i:pass|pwd?$)|비밀번호|비번|암호|패스워드").search
_LABELLED_BEFORE = re.compile(r"\w: [^\s,]+,? \Z")
_PHRASE = re.compile(r"\w+(?: \w+){1,7}(?=,? \w+: | ?\}|$)")
_NEXT_ITEM = re.compile(r"""[)\]}]*[,;]["']?[A-Za-z_][\w-]{2,}["']?[:=]""")
_IN_QUERY = re.compile(r"""(?:[^\s&"<>\\]++|&(?![\w.%\[\]-]{1,40}=))*+""")
_IN_CONNECTION_STRING = re.compile(r"\{(?:[^}\n]++|\}\})*+\}|(?:[^;\s]++| (?![-|&>])|;(?! ?[\w ]{1,40}=|\s|$))*+")
_NEXT_ON_LINE = re.compile(r"\s(?:# |&& |\|\| |\./|\\$|--[a-z]{2}|(?:[A-Z][A-Z\d_]{2,40}|[a-z][a-z_]{2,40})=\S)")
_LINE_START = re.compile(
    r"\ufeff?(?:[^\s=]{1,160}?[:-](?=\S|\s\s|$))?(?:\s*\d+[\t→:|│-])?"
    r"(?:[\w.-]+ +\| |\d{4}-\d\d-\d\dT[\d:.]+Z )?[\s\"'#;/*<>+|│-]*"
    r"(?:(?:export|set|ENV|ARG|declare -\w+|readonly|local|typeset -\w+) +|Environment=|\$env:)?[\"']?"
)
_BLOCK = re.compile(r"(?:[&!]\S+ +)?[|>][+\d-]{0,2}(?: +#.*)?\s*$")
_HEREDOC = re.compile(r"""<<[-~]?["']?(\w+)["']?$""")
_COLLECTION = re.compile(r"""[(\[{](?=\s*+[rb]?(?:"[^"]*+"|'[^']*+')[\s,:)\]}]|\r?\n)|\w[\w.]{0,60}\((?=["'])""")
_ONE_ARGUMENT = re.compile(r"""(?:"[^"]{0,400}+"|'[^']{0,400}+')[,)]""")
_ITEM = re.compile(r"""[)\]}]|(?:"((?:[^"\\\n]++|\\.)*+)"|'([^'\n]*+)')(\s*[:=])?""")
_FIELD = re.compile(r"""["']?[\w./-]+["']? ?(?::(?: +|$)|= )""")
_SCHEME = re.compile(r"(?i:bearer|basic|token|bot|digest|negotiate|ntlm|api-?key|key|oauth|ssws|aws4-[\w-]+) +")
_SUBSTITUTION = re.compile(r"\$?\{\{ ?[\w.]+[ }|(]|\$\([a-z<][\w-]*[ )]")
_DEFAULT = re.compile(r"\$\{\w+:[-=]?([^?+].*)\}")


class Name(NamedTuple):
    text: str
    start: int
    level: Certainty


def value_of(text: Text, name: Name, position: int, sign: str) -> Iterable[Span]:
    """`sign` is what stands between the name and `position`, with its spaces."""
    string = text.string
    quoted = quoted_value(text, position)
    if jumble := _jumble(text, name, position, quoted):
        return [jumble]
    if quoted:
        planned = string.startswith('" -> "', quoted[1]) and quoted_value(text, quoted[1] + 5)  # By `terraform plan`.
        return [*_literal(text, name, *quoted), *(_literal(text, name, *planned) if planned else ())]
    if text.is_shell and (sign == "=" or name.text[0] == "-"):
        return shell_word(text, name, position)
    end = _furthest_end(text, name, position)
    ahead = string[position : min(end, position + JUDGED_CHARACTERS)]
    starts_line = not text.is_shell and _starts_line(text, name.start)
    is_unclosed = starts_line and sign == "=" and ahead[-1:].isalnum() and "# " not in ahead
    if not is_unclosed and (opener := _COLLECTION.match(string, position, position + 2000)):
        items = list(items_of(text, opener.end(), lambda item: name.level > Certainty.MAYBE and looks_secret(item, 12)))
        if opener[0] in "([{" or _ONE_ARGUMENT.match(string, opener.end(), end):
            return items
    if starts_line and ":" in sign and (not ahead.strip() or _BLOCK.match(ahead)):
        return _block(text, name, is_scalar=bool(ahead.strip()))
    if not ahead and sign.startswith(" ") and (below := next(text.lines_after(position), None)):  # Wrapped code.
        quoted = quoted_value(text, below[1][0]) if below[0] else None
        return _literal(text, name, *quoted) if quoted else ()
    if heredoc := _HEREDOC.match(ahead):
        return _until(text, position, heredoc[1])
    if not ahead or (sign.strip() != sign and name.text.isupper() and sign.startswith("=") and not starts_line):
        return ()
    if starts_line or name.text.lower().endswith(("authorization", "cookie")):
        return _rest_of_line(text, name, position, end, sign)
    return _within_line(text, name, position, end, sign)


def _jumble(text: Text, name: Name, start: int, quoted: Span | None) -> Span | None:
    """A generated password that fills its line, and only by chance looks like a string or like code."""
    string, end = text.string, text.line(start)[1]
    if text.is_shell or name.level < Certainty.LIKELY or not 12 <= end - start <= JUDGED_CHARACTERS:
        return None
    if quoted and quoted[0] < quoted[1]:
        if end - quoted[1] < 5 or _NEXT_ITEM.match(string, quoted[1] + 1, end):
            return None
    return (start, end) if is_jumble(string[start:end]) and _starts_line(text, name.start) else None


def _furthest_end(text: Text, name: Name, position: int) -> int:
    """That of the line, of the word in a shell command, or of the code span in Markdown."""
    string, end, before = text.string, text.line(position)[1], text.before(name.start)
    if text.is_shell:
        start = skip(_SCHEME, string, position, end)
        last = skip(SHELL_WORD, string, start, start + JUDGED_CHARACTERS)
        return min(end, last) if last < start + JUDGED_CHARACTERS - 1 else end
    if before.count("`") % 2 and "```" not in before:
        close = string.find("`", position, min(end, position + JUDGED_CHARACTERS))
        return end if close < 0 else close
    return end


def quoted_value(text: Text, position: int) -> Span | None:
    """The content of the string that starts here, with whatever is joined to it."""
    string, end = text.string, text.line(position)[1]
    if not (opening := _OPENING.match(string, position, position + 12)):
        return None
    quote, start = opening[1], opening.end()
    if quote == "`" and text.is_shell:
        return start, start
    for limit in (end, start + _LONGEST_STRING):
        content = _CONTENT[quote].match(string, start, limit) if quote in _CONTENT else None
        close = content.end() if content else string.find(quote, start, limit)
        if close >= 0 and _AFTER_STRING.match(string, close + len(quote)):
            return start, close
        if close >= 0 and limit == end:
            last = skip(SHELL_WORD, string, position, min(end, position + _LONGEST_JOINED)) if text.is_shell else end
            return position, end if last == position + _LONGEST_JOINED else last
        if len(opening[0]) == 1 and _AFTER_STRING.match(string, start) and is_words(string[start : start + 40]):
            return start, start  # It closes a string that began on an earlier line.
    return (start, start) if text.is_shell else (position if string[position] == "$" else start, end)


def shell_word(text: Text, name: Name, position: int) -> Iterable[Span]:
    if quoted := quoted_value(text, position):
        return _literal(text, name, *quoted)
    pattern, ahead = SHELL_WORD if text.is_shell else _WORD, text.string[position : position + JUDGED_CHARACTERS]
    if skip(pattern, ahead, 0, len(ahead)) >= JUDGED_CHARACTERS - 1 and not is_secret(ahead, name.text, name.level):
        return ()
    end = skip(pattern, text.string, position, len(text.string))
    return () if _SUBSTITUTION.match(text.string, position) else _literal(text, name, position, end)


def _literal(text: Text, name: Name, start: int, end: int) -> Iterator[Span]:
    is_formatted = text.string.endswith(('f"', "f'"), 0, start)
    if name.text.lower().endswith(("authorization", "auth")):
        start = skip(_SCHEME, text.string, start, end)
    value = text.string[start : min(end, start + JUDGED_CHARACTERS + 1)]
    if default := _DEFAULT.fullmatch(value):
        start, end, value = start + default.start(1), end - 1, default[1]
    if text.is_shell and text.string[start - 1 : start] != "'" and re.search(r"(?<!\\)(?:\$\(|`)\w+ ", value):
        return
    is_template = ("{" in value if is_formatted else "${" in value and text.string[start - 1] == "`") and is_words(
        value
    )
    if not is_template and is_secret(value, name.text, name.level):
        yield start, end


def _starts_line(text: Text, position: int) -> bool:
    return position - text.line(position)[0] <= 200 and _LINE_START.fullmatch(text.before(position)) is not None


def _rest_of_line(text: Text, name: Name, start: int, end: int, sign: str) -> Iterator[Span]:
    string = text.string
    ahead = string[start : min(end, start + JUDGED_CHARACTERS)].rstrip()
    if _is_no_value(ahead, name, sign):
        return
    if following := _NEXT_ON_LINE.search(string, start, start + len(ahead)):
        is_header = ":" in sign and following[0][1] != "#"
        end = end if is_header else following.start()
    while end > start and string[end - 1] in " \t":
        end -= 1
    if not (found := list(_literal(text, name, start, end))):
        return
    yield from found
    if string[end - 1] == "\\":
        for _, (first, last) in text.lines_after(start):
            yield first, last
            if string[last - 1] != "\\":
                return
    elif sign != "=" and _starts_line(text, name.start):
        for first, last in text.block_under(name.start):
            if _FIELD.match(string, first, last) or string[first] == "#" or "=" in string[first : last - 2]:
                return
            yield first, last


def _is_no_value(value: str, name: Name, sign: str) -> bool:
    is_setting = sign == "=" and not value.endswith((",", ")", ";"))
    if is_placeholder(value.rstrip(",;")) and (len(value) < 4 or any(map(str.isalnum, value)) or len(set(value)) < 3):
        return True
    if sign == "=" and name.text.isupper():
        return "." in value and is_code(value, name.text, is_setting=True)
    if name.level < Certainty.SURE and sign != "=" and is_words(value) and (" " in value or "=" in sign):
        if not re.search(r"\d\d|\w=", value):
            return True
    is_statement = "=" in sign or not re.fullmatch(r"\w+", value) or value.lower() in name.text.lower()
    is_type = re.fullmatch(r"Secret[A-Z][a-z]+|[A-Z][a-z]+(?:Field|Type)", value)
    return (
        bool(is_type)
        or (is_statement and is_code(value.lstrip("="), name.text, is_setting))
        or (sign != "=" and is_sentence(value))
    )


def _within_line(text: Text, name: Name, start: int, end: int, sign: str) -> Iterable[Span]:
    string, before = text.string, text.before(name.start, 2)
    is_parameter = sign == "=" and before.endswith(("?", "&"))
    is_connection = (
        sign == "="
        and "=" in text.before(name.start, 60)
        and before.endswith(";" if name.text.isupper() else (";", "; "))
    )
    pattern = _IN_QUERY if is_parameter else _IN_CONNECTION_STRING if is_connection else _WORD
    ahead = string[start : min(end, start + JUDGED_CHARACTERS)]
    word = ahead[: skip(pattern, ahead, 0, len(ahead))]
    if ahead.startswith(MASK) or _SUBSTITUTION.match(ahead) or is_placeholder(word.rstrip(",;.)`")):
        return ()
    is_password = pattern is _WORD and not text.is_shell and _names_a_password(name)
    if is_password and sign == ": " and _LABELLED_BEFORE.search(text.before(name.start, 80)):
        if (phrase := _PHRASE.match(ahead)) and not _is_no_value(phrase[0], name, sign):
            return _literal(text, name, start, start + phrase.end())
    if pattern is _WORD:
        is_label = sign != "=" and is_plain_words(word.rstrip(",;.)`\"'"))
        if is_label or _is_no_value(ahead, name, sign) or _is_no_value(word, name, sign):
            return ()
    if not is_secret(word, name.text, name.level):
        return ()
    end = skip(pattern, string, start, end)
    while pattern is _WORD and (more := _MORE.match(string, end, text.line(start)[1])) and not is_words(more[0]):
        end = more.end()
    if pattern is _WORD and (sign == "=" or is_password) and not text.is_shell and string[end - 1] not in ",;.)`\"'":
        end = _end_of_words(text, name, end, _furthest_end(text, name, start))
    if pattern is _WORD and end - start > 1 and string[end - 1] in ",`":
        end -= 1
    return _literal(text, name, start, end)


def _names_a_password(name: Name) -> bool:
    return name.level > Certainty.MAYBE and _NAMES_A_PASSWORD(name.text) is not None


def _end_of_words(text: Text, name: Name, position: int, furthest: int) -> int:
    """Where a value ends whose first word ends at `position`."""
    string = text.string
    if name.text.islower() and _FIELD_BEFORE.search(text.before(name.start, 80)):
        return skip(_REST_OF_FIELD, string, position, furthest)
    if (end := skip(_REST_OF_PHRASE, string, position, furthest)) > position or not _names_a_password(name):
        return end
    end = skip(_REST_OF_CLAUSE, string, position, furthest)
    return position + len(string[position:end].rstrip(",;.)"))


def _block(text: Text, name: Name, is_scalar: bool) -> Iterator[Span]:
    """What YAML nests under a name. Among fields and items there are plain ones too, such as a file's name."""
    string, lines = text.string, text.block_under(name.start)
    if is_scalar and name.level > Certainty.MAYBE:
        yield from lines
        return
    for first, last in islice(lines, _MOST_LINES if name.level > Certainty.MAYBE else 8):
        start = skip(_FIELD, string, first, last)
        is_bare = start == first and string[first - 2 : first] != "- "
        start, last = quoted_value(text, start) or (start, last)
        value = string[start : min(last, start + JUDGED_CHARACTERS)]
        if is_bare and name.level == Certainty.SURE:
            is_plain = start == first and (value.startswith("#") or not value or _is_no_value(value, name, ": "))
            if not is_plain and not is_placeholder(value):
                yield start, last
        elif looks_secret(value, 12) and not is_code(value, name.text, is_setting=False):
            yield start, last


def _until(text: Text, position: int, marker: str) -> Iterator[Span]:
    for _, (first, last) in text.lines_after(position):
        if text.string[first:last].strip() == marker:
            return
        yield first, last


def items_of(text: Text, position: int, is_wanted: Callable[[str], bool], most: int = 2000) -> Iterator[Span]:
    """The strings in a bracket that was opened just before `position`, apart from its keys."""
    for item in _ITEM.finditer(text.string, position, position + most):
        if item[0] in ")]}":
            return
        group = 1 if item[1] is not None else 2
        if not item[3] and is_wanted(item[group]):
            yield item.span(group)

"""Files in which a value's place makes it a secret: .env, .pgpass, Kubernetes Secrets, Terraform and tables."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from goppi.core.secrets.assignments import SHELL_WORD, items_of, quoted_value
from goppi.core.secrets.hints import HEADING, PGPASS, SETTING, TERRAFORM
from goppi.core.secrets.names import Certainty, certainty
from goppi.core.secrets.text import Span, Text, skip
from goppi.core.secrets.values import is_placeholder, is_plain_words, is_random_setting

_FIELD = re.compile(r"""["']?[\w.-]+["']?: ++""")
_DEFAULT = re.compile(r"\b(?:default|value) *= *")
_SETTING = re.compile(r"""(\w+)(?:=|: | = )\\*["']?([\w+/-]{20,400}+=*)(?![.(\w])""")
_HEADER = re.compile(r"""[\w "'|,\t→\ufeff.:/+-]+""")


def pgpass(text: Text) -> Iterator[Span]:
    string, done = text.string, 0
    for start, end in text.outside_quotes(PGPASS):
        is_address = re.fullmatch(r"[0-9a-fA-F:]+", string[start:end]) or string.startswith("*:", end)
        line_end = text.line(end)[1]
        if start >= done and not is_address and not is_placeholder(string[end : min(line_end, end + 300)]):
            done = skip(SHELL_WORD, string, end, line_end) if text.is_shell else line_end
            yield end, done


def kubernetes_secrets(text: Text) -> Iterator[Span]:
    """Every value of `data` and `stringData`, which kubectl prints before the `kind` and people write after it."""
    string, done = text.string, 0
    marks = list(text.search(r"""kind"?: *["']?\w+|---"""))
    is_secret = [string.endswith((" Secret", '"Secret', "'Secret"), start, end) for start, end in marks]
    for start, end in text.outside_quotes(r"""\b(?:data|stringData)\\*"?:"""):
        index = bisect_left(marks, (start, start))
        if start < done or not any(is_secret[max(index - 1, 0) : index + 1]):
            continue
        if string[end : end + 2].lstrip().startswith("{"):
            found = list(items_of(text, end, lambda item: not is_placeholder(item), most=len(string)))
        else:
            found = list(_fields_under(text, start))
        done = max([done, *(last for _, last in found)])
        yield from found


def _fields_under(text: Text, position: int) -> Iterator[Span]:
    for first, last in text.block_under(position):
        start = skip(_FIELD, text.string, first, last)
        if (quoted := quoted_value(text, start)) and text.string[start] in "\"'":  # YAML has no other quotes.
            start, last = quoted
        if not is_placeholder(text.string[start:last]):
            yield start, last


def sensitive_variables(text: Text) -> Iterator[Span]:
    string = text.string
    for start, end in text.outside_quotes(TERRAFORM):
        opening, closing = string.rfind("{", max(start - 600, 0), start), string.find("}", end, end + 600)
        default = opening >= 0 and _DEFAULT.search(string, opening, max(closing, end))
        if default and (value := quoted_value(text, default.end())) and not is_placeholder(string[slice(*value)]):
            yield value


def random_settings(text: Text) -> Iterator[Span]:
    for start, _ in text.search(rf"[A-Z\d_]*{SETTING}"):
        if (setting := _SETTING.match(text.string, start)) and is_random_setting(*setting.groups()):
            yield setting.span(2)


def columns(text: Text) -> Iterator[Span]:
    """The cells under a telling heading, in CSV and in the tables that database clients print."""
    string, done = text.string, 0
    for position, _ in text.outside_quotes(HEADING):
        if position < done:
            continue
        start, done = text.line(position)
        if done - start > 400 or not _HEADER.fullmatch(header := string[start:done]):
            continue
        separator = next((each for each in "|,\t" if each in header.strip()), "")
        if not separator or ", " in header or header.endswith(","):
            continue
        cell = re.compile(rf'(?:^|(?<=[{separator}]))(?:"(?:[^"]|"")*+"|[^{separator}]*+)')
        names = [each.rpartition(":")[2].strip('" ') for each in cell.findall(header)]
        secret = [index for index, name in enumerate(names) if certainty(name) >= Certainty.LIKELY and len(name) < 30]
        while secret and (start := string.find("\n", done, done + 2) + 1):
            row = string[start : text.line(start)[1]]
            cells = list(cell.finditer(row))
            if len(cells) != len(names) and not re.fullmatch(r"[\s\d→]*[-+|=: ]+", row):
                break
            done = start + len(row)
            for index in secret if len(cells) == len(names) else ():
                value = cells[index][0].strip('" ')
                if len(value) >= 6 and value.strip("-:") and not is_placeholder(value) and not is_plain_words(value):
                    first = start + row.index(value, cells[index].start())
                    yield first, first + len(value)

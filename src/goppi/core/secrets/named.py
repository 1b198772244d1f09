"""Finds each telling name in a text, and the value that belongs to it."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from goppi.core.secrets.assignments import Name, quoted_value, shell_word, value_of
from goppi.core.secrets.hints import KOREAN_NAME, NAME
from goppi.core.secrets.names import LONGEST_NAME, Certainty, certainty
from goppi.core.secrets.text import Span, Text, skip
from goppi.core.secrets.values import is_placeholder, is_plain_words, is_secret, is_words, looks_secret

_NAME_PART = re.compile(r"[\w.-]*+")
_KIND = re.compile(r"(?i:api|access|secret|private|client|auth|license|card|encryption) \Z")
_SIGN = re.compile(
    r"""(?:\\*["'`]|\*\*|&quot;)?\]?(?:(?:: ?[\w&.\[\]|' ]{1,40}?| string|\[\d*\]) = (?=\w?["'`])"""
    r"|[ \t]{0,80}+(?:(?:[:?+]|\|\|)?=>?(?!==? )|:(?!:[a-z]+\b[(:]|//)(?:\*\*(?= ))?|：)[ \t]{0,80}+)"
)
_BEFORE_STRING = re.compile(r"""(?:["']?[\])]? (?:\|\||\?\?|or|[=!]==?) |["'], ?(?:default=)?|\()(?=["'])""")
_IS = re.compile(r"(?: (?:for \S+ )?(?:is|was|to):?|[은는]) +[\"'`]?([!#-&(-_a-~]*[\w!#-&*+/=@^~-])", re.A)
_SPACES = re.compile(r"""["']?[ \t]++""")
_SETS_IT = re.compile(
    r"(?:\b(?:ENV|setenv|setx|set -[a-zA-Z]+|(?:config|configure|secrets?|env) (?:set|add)(?: --?\w+)*"
    r"|config(?: --\w+)*"
    r"""|login \S+|CONFIG SET) +["']?(?:\S*[:/])?)\Z"""
)
_ALONE = re.compile(r"(?:\S*[:-])?[\s\d→+|-]*")
_ELEMENT = re.compile(r"(?: [^<>]{0,200})?>(?:[^<]{0,400}+<!\[CDATA\[(.{0,4000}?)\]\]>|([^<]++)</)", re.S)
_LABEL = re.compile(
    r"""(?:(?:name|key)["']? {0,40}[:=>] ?|\b(?:variable|output) |(?:resource|data) "\w+" |--name )["']?[\w/-]*\Z""",
    re.I,
)
_VALUE_FIELD = re.compile(
    r"""(?:\b|(?<=Parameter))(?:value|default|secret_string)["']?( {0,40}[:=] {0,40})|<(?:value|string)(?=>)"""
    r"""|--(?:value|secret-string)([ =])""",
    re.I,
)
_NEXT_ENTRY = re.compile(
    r"""(?<![\w/])(?<![a-z] )(?:name["']? *[:=>]|key["']?[=>])|\}[,\]]|/>"""
    r"""|<\w+ (?:name|key)=|\b(?:variable|output|resource) "|- [\w"]+:""",
    re.I,
)
_ENTRY_START = re.compile(r"""(?s).*(?:\{(?=\s*["']?\w+["']? ?[:=][ "'])|<(?=\w+ \w+=)|- (?=\w+:))""")
_ITEM_ABOVE = re.compile(r"- value: .*\n(?!.*- name).*\Z")
_MENTIONED = re.compile(r"""(?:(?:provided|given|used|found): )?["'`]?([^\s"'`]*[^\s"'`.,;:)])""")
_NO_VALUE = re.compile(r""",\s|\([^"']|\)(?! [|?o=!])|\[[^\d\]]""")
"""What follows most names in source code."""
_TWO_WORDS = re.compile(r"(?i:card.n|seed.phrase)\Z")
_NEARBY = 600


def named_secrets(text: Text) -> Iterator[Span]:
    string, done = text.string, 0
    for hinted, end in _mentions(text):
        if hinted < done:
            continue
        start = hinted - skip(_NAME_PART, string[max(hinted - LONGEST_NAME, 0) : hinted][::-1], 0, LONGEST_NAME)
        done = end = _end_of_name(string, start, end)
        if _NO_VALUE.match(string, end):
            continue
        if string[start - 1 : start + 1] in ("\\n", "\\t"):
            start += 1
        if kind := string[start - 1 : start] == " " and _KIND.search(string, max(start - 12, 0), start):
            start = kind.start()
        written = string[start:end]
        if (level := _certainty_in_text(written, string[end : end + 2])) and not text.defers(hinted):
            for span in _values(text, Name(written, start, level), end):
                yield span
                done = max(done, span[1])


def _certainty_in_text(name: str, following: str) -> Certainty:
    if name in ("PWD", "PASS"):  # Also the shell's folder, and what a test runner prints.
        return Certainty.SURE if re.fullmatch("=[^/]", following) else Certainty.NONE
    return Certainty.LIKELY if name.endswith("키") else certainty(name)


def _mentions(text: Text) -> Iterable[Span]:
    if text.string.isascii():
        return text.search(NAME)
    return sorted([*text.search(NAME), *(match.span() for match in re.finditer(KOREAN_NAME, text.string))])


def _end_of_name(string: str, start: int, hint_end: int) -> int:
    if not string[hint_end - 1].isascii() and "가" <= string[hint_end - 1] <= "힣":
        return hint_end  # A particle follows with no space.
    end = skip(_NAME_PART, string, start, len(string))
    if end < hint_end and _TWO_WORDS.search(string, start, hint_end):
        end = skip(_NAME_PART, string, hint_end, len(string))
    return end - (string[end - 1] == ".")


def _values(text: Text, name: Name, end: int) -> Iterable[Span]:
    string, before = text.string, text.before(name.start, 80)
    if before.endswith(("<", ":")) and re.search(r"<(?:\w+:)?\Z", before):
        return _element(text, name, end)
    if before.endswith("${") and string.startswith(":", end):
        close = string.find("}", end, end + 400)
        start = end + 1 + string.startswith(("-", "="), end + 1)
        is_default = close > 0 and string[end + 1] not in "?+" and is_secret(string[start:close], name.text, name.level)
        return [(start, close)] * is_default
    if sign := _SIGN.match(string, end):
        # Grep shows a file's name so, and a role in a docstring starts so.
        is_other = (before.endswith("/") and sign[0] == ":") or (sign[0] == " :" and name.level < Certainty.SURE)
        return () if is_other else value_of(text, name, sign.end(), sign[0].lstrip("\\\"'`]*"))
    if _LABEL.search(before) and (paired := list(_paired(text, name, end))):
        return paired
    if joint := _BEFORE_STRING.match(string, end):
        start, end = quoted_value(text, joint.end()) or (0, 0)
        value = string[start:end]
        is_read = joint[0] == "(" and not re.match(r"(?:.*\.)?(?:set|with|[a-z]+$)", name.text)
        is_told = name.level > Certainty.MAYBE or (name.text.isupper() and looks_secret(value, 16))
        is_value = is_told and not is_read and not is_plain_words(value) and not certainty(value)
        has_digit = re.fullmatch(r"\S*\d\S*", value[:200]) and len(value) >= 6
        return [(start, end)] if is_value and (has_digit or looks_secret(value)) and not is_placeholder(value) else ()
    if said := _IS.match(string, end, end + 400):
        is_odd = len(said[1]) >= 4 and not is_placeholder(said[1]) and re.search(r"\d|\w[!#$%&*@^]", said[1])
        is_given = looks_secret(said[1], 12) or (is_odd and name.level > Certainty.MAYBE)
        return [said.span(1)] if is_given else ()
    return _after_space(text, name, end, before)


def _after_space(text: Text, name: Name, end: int, before: str) -> Iterable[Span]:
    string = text.string
    start, line_end = skip(_SPACES, string, end, end + 200), text.line(end)[1]
    if end == line_end and name.text.startswith("--") and before.endswith("- "):  # A list of arguments in YAML.
        items = (span for _, span in islice(text.lines_after(end), 1) if string.endswith("- ", 0, span[0]))
        return [
            span for span in items if string[span[0]] != "-" and is_secret(string[slice(*span)], name.text, name.level)
        ]
    if start == end or start >= line_end:
        return ()
    if before.endswith("ENV ") and not text.is_shell:
        return value_of(text, name, start, "=")
    word = string[start : min(start + 200, line_end)].partition(" ")[0]
    if (name.text.startswith("-") and len(name.text) > 3 and before[-1:] in ("", " ", "\t")) or _SETS_IT.search(before):
        is_prose = not text.is_shell and word.rstrip(".,") in (
            "option",
            "flag",
            "is",
            "to",
            "or",
            "and",
            "argument",
            "requires",
        )
        is_metavariable = word.strip("[],").isupper() and is_plain_words(word.strip("[],"))
        return (
            ()
            if is_prose or is_metavariable or re.match(r"--?[a-z][a-z-]*(=|$)|[<>|]$", word)
            else shell_word(text, name, start)
        )
    if name.level == Certainty.SURE and name.text != "htpasswd" and not text.is_shell and _ALONE.fullmatch(before):
        value = string[start : min(line_end, start + 400)].strip("|; \t")
        is_setting = re.search(r"[a-z][._]?pass|^masterauth", name.text) and not is_words(value)
        if (
            re.fullmatch(r"(?!\(`?[\w.\[\]]+`?\)[:,]?$)\S{6,}", value)
            and not is_plain_words(value)
            and not is_placeholder(value)
        ):
            return [(string.index(value, start), line_end)]
        if is_setting and value[0] not in "(=":
            return [(start, line_end)]
    return _mentioned(text, name, start)


def _mentioned(text: Text, name: Name, position: int) -> Iterator[Span]:
    """As in `invalid token 'x'` or `#define API_KEY "x"`, where only a value that looks like a secret is one."""
    if name.level > Certainty.MAYBE and (word := _MENTIONED.match(text.string, position, position + 400)):
        value = word[1]
        if re.search(r"\d", value) and looks_secret(value, 12) and not re.search(r"[(=]\w|\.[a-z]{1,4}\b", value):
            yield word.span(1)


def _element(text: Text, name: Name, position: int) -> Iterator[Span]:
    if element := _ELEMENT.match(text.string, position):
        group = element.lastindex or 0
        if is_secret(value := element[group].strip(), name.text, name.level):
            start = element.start(group) + element[group].index(value)
            yield start, start + len(value)


def _paired(text: Text, name: Name, end: int) -> Iterable[Span]:
    """The name is itself a value, as in Kubernetes' `name:` and `value:`, or the label of a Terraform block."""
    string = text.string
    if string.startswith(('">', "'>"), end) and (inside := list(_element(text, name, end + 1))):
        return inside
    following = _NEXT_ENTRY.search(string, end, end + _NEARBY)
    field = _VALUE_FIELD.search(string, end, following.start() if following else end + _NEARBY)
    if not field and (item := _ITEM_ABOVE.search(string, max(name.start - _NEARBY, 0), name.start)):
        field = _VALUE_FIELD.match(string, item.start() + 2)
    if not field:
        entry = skip(_ENTRY_START, string, max(name.start - _NEARBY, 0), name.start)
        field = _VALUE_FIELD.search(string, entry, name.start)
    if not field:
        return ()
    if field[2]:
        return shell_word(text, name, field.end())
    if field[1]:
        return value_of(text, name._replace(start=field.start()), field.end(), field[1])
    return _element(text, name, field.end())

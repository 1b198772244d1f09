"""A text that is searched for secrets: its lines, and the strings quoted inside it."""

import functools
import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, NamedTuple

import re2

from goppi.core.patterns import re2_options
from goppi.core.secrets.finding import Span as Span

_SHORT_LINE = 400
_QUOTED = re.compile(
    r"""["'](?:(?<![\w\\].)|(?<=\b[rbfu].)|(?<=\b[rbf]{2}.))"""
    r"""(?:(?<=")((?:[^"\\\n]++|\\.)*+)(?:"(?!\w)|$)|(?<=')((?:[^'\\\n]++|\\.)*+)'(?!\w))""",
    re.M,
)
_QUOTED_IN_SHELL = re.compile(
    r"""\\.|"((?:[^"\\]++|\\.)*+)"|'([^']*+)'"""
    r"""|<<-? ?["'\\]?([A-Za-z_]\w{0,40}+)[^\n]{0,400}+\n(.*?)(?:^\s{0,40}\3$|\Z)""",
    re.S | re.M,
)
_TAKES_DATA = re.compile(
    r"(?:(?:\b(?:echo|printf|export)(?: -\w+)?|\s-[edH]|\s--(?:env|header|data\S*|build-arg|set\S*|from-literal)"
    r"|\s-var|<<<|%s\S*)[ =]*|=)\$?.\Z"
)
_RUNS_ITS_INPUT = re.compile(r"(?<![\w.-])(?:(?:ba|z|da)?sh|ssh)\b")
_ONLY_A_NAME = re.compile(r"""[\w./-]*+["']|[\w ./-]{1,40}+["'] ?[:=\]]""")
_ESCAPE = re.compile(r"""\\(?:u[0-9a-fA-F]{4}|["'\\/nrt$`])""")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_GUTTER = re.compile(r"(?:([^\s:=]{0,200}?[./][^\s:=]{1,200}?)(?:[:-](?=\d+[:-])|:))?( *\d+(?:[\t→:-]| ?[|│]))?")
_NUMBER = re.compile(r" *\d+(?:[\t→:-]| ?[|│])?")
_INDENT = re.compile(r"(?:[+-](?!--))?[ \t]*+(?:- ++)?")


@functools.cache
def compiled(pattern: str) -> Any:
    """RE2 finds where to look, in linear time. Its pattern must not look far past the end of a match."""
    return re2.compile(pattern.encode(), re2_options())


class Inner(NamedTuple):
    start: int
    end: int
    is_shell: bool = False
    has_escapes: bool = True


class Text:
    def __init__(self, string: str, is_shell: bool) -> None:
        self.string, self.is_shell = string, is_shell
        self.ascii = string.encode("ascii", errors="replace")
        """With the same offsets as `string`."""
        self.inner: set[Inner] = set()
        """Quoted parts in which something was seen. Each is then searched as a text of its own."""
        self._quoted: dict[int, list[Inner]] = {}

    def search(self, pattern: str) -> Iterator[Span]:
        return (match.span() for match in compiled(pattern).finditer(self.ascii))

    def outside_quotes(self, pattern: str) -> Iterator[Span]:
        return (span for span in self.search(pattern) if not self.defers(span[0]))

    def defers(self, position: int) -> bool:
        """Whether this lies in a quoted part, which is hereby noted for its own search."""
        start, end = (0, len(self.string)) if self.is_shell else self.line(position)
        if start not in self._quoted:
            self._quoted[start] = list(self._shell_parts() if self.is_shell else self._strings(start, end))
        parts = self._quoted[start]
        index = bisect_right(parts, (position + 1,)) - 1
        if index < 0 or position >= parts[index].end:
            return False
        self.inner.add(parts[index])
        return True

    def _strings(self, start: int, end: int) -> Iterator[Inner]:
        for match in _QUOTED.finditer(self.string, start, end):
            span = match.span(match.lastindex or 0)
            if not self._is_only_a_name(*span):
                yield Inner(*span, has_escapes=not self.string.endswith(" -H '", 0, span[0]))

    def _is_only_a_name(self, start: int, end: int) -> bool:
        name = _ONLY_A_NAME.match(self.string, start, end + 3)
        return name is not None and name.end() > end

    def _shell_parts(self) -> Iterator[Inner]:
        """What may be run stays shell text, so that masking hides no command from an approver."""
        for match in _QUOTED_IN_SHELL.finditer(self.string):
            if not match.lastindex:
                continue
            start, end = match.span(match.lastindex)
            if match[3]:
                opener = self.string[max(self.line(match.start())[0], match.start() - 200) : start]
                yield Inner(start, end, bool(_RUNS_ITS_INPUT.search(opener)), has_escapes=False)
            elif not self._is_only_a_name(start, end):
                is_data = _TAKES_DATA.search(self.string, max(start - 40, 0), start)
                substitutes = match[1] and re.search(r"(?<!\\)(?:\$\(|`)\w+ ", match[1])
                has_escapes = match[1] or re.search(r"(?:printf|echo|\$).{0,5}\Z", self.before(start, 12))
                yield Inner(start, end, not is_data or bool(substitutes), bool(has_escapes))

    @functools.cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.string)), len(self.string) + 1]

    def line(self, position: int) -> Span:
        """Without its line break."""
        string = self.string
        start = string.rfind("\n", position - _SHORT_LINE if position > _SHORT_LINE else 0, position) + 1
        end = string.find("\n", position, position + _SHORT_LINE)
        if end < 0 or (not start and position > _SHORT_LINE):  # Searching a long line each time would be quadratic.
            index = bisect_right(self._line_starts, min(position, len(string)))
            start, end = self._line_starts[index - 1], self._line_starts[index] - 1
        return start, end - (string[end - 1 : end] == "\r" and end > start)

    def before(self, position: int, most: int = 200) -> str:
        return self.string[max(self.line(position)[0], position - most) : position]

    def lines_after(self, position: int) -> Iterator[tuple[int, Span]]:
        """The indent and content of each later line, without the file name, number or diff sign that a tool adds."""
        string, (start, end) = self.string, self.line(position)
        path, number = self._gutter(start, position).groups()
        while start := string.find("\n", end, end + 2) + 1:
            start, end = self.line(start)
            if path and string.startswith(path, start):
                start += len(path) + 1
            if number and (numbered := _NUMBER.match(string, start, end)):
                start = numbered.end()
            content = skip(_INDENT, string, min(start, end), end)
            yield content - start, (content, end)

    def block_under(self, position: int) -> Iterator[Span]:
        """The lines that are indented further than the name at this position."""
        start = self._gutter(self.line(position)[0], position).end()
        column = skip(_INDENT, self.string, start, position + 3) - start
        for indent, (first, last) in self.lines_after(position):
            if first < last:
                if indent <= column:
                    return
                yield first, last

    def _gutter(self, start: int, end: int) -> re.Match[str]:
        gutter = _GUTTER.match(self.string, start, min(end, start + 300))
        assert gutter
        return gutter


def skip(pattern: re.Pattern[str], string: str, start: int, end: int) -> int:
    match = pattern.match(string, start, end)
    return match.end() if match else start


class Unescaped:
    """The value of a string literal, and the way back to its source."""

    def __init__(self, source: str) -> None:
        self._ends, self._saved = [0], [0]
        self.string = _ESCAPE.sub(self._replace, source)

    def _replace(self, escape: re.Match[str]) -> str:
        self._saved.append(self._saved[-1] + len(escape[0]) - 1)
        self._ends.append(escape.end() - self._saved[-1])
        code = escape[0][1:]
        return chr(int(code[1:], 16)) if len(code) > 1 else _CONTROLS.get(code, code)

    def in_source(self, position: int) -> int:
        return position + self._saved[bisect_right(self._ends, position) - 1]

"""Changes JSON that has comments in place, so that the comments and the layout stay."""

import functools
import json
import re
from collections.abc import Callable
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, NamedTuple

from goppi.hosts.documents import JsonEdit, comments_in, parse_json, unusable, without_comments

_plain = functools.partial(without_comments, keep_commas=True)
_GAP = re.compile(r"[\s,:]*")
_value_at = json.JSONDecoder().raw_decode


class CommentedJsonEdit:
    def __init__(self, path: Path, change: Callable[[dict[str, Any], bool], None]) -> None:
        self.path, self._change = path, change

    def changed(self, text: str, adding: bool) -> str:
        plain = _plain(text)
        if plain == text:
            return JsonEdit(self.path, self._change).changed(text, adding)
        settings = parse_json(plain, self.path)
        self._change(settings, adding)
        if settings == parse_json(plain, self.path):
            return text
        text += "" if plain.strip() else "\n{}\n"
        indent = re.search(r'^([ \t]+)"', plain, re.MULTILINE)
        patched = _Patch(text, indent[1] if indent else "  ").to(settings, _plain(text).index("{"))
        if parse_json(_plain(patched), self.path) != settings:
            raise unusable(self.path, 0, "the file cannot be changed without losing its comments. Take them out.")
        return patched


class _Member(NamedTuple):
    start: int
    value_start: int
    end: int


class _Patch:
    """Works from the end of a value to its start, so that the positions still to be used do not move."""

    def __init__(self, text: str, indent: str) -> None:
        self._text, self._plain, self._indent = text, _plain(text), indent

    def to(self, new: Any, at: int) -> str:
        """Makes the value that starts at `at` into `new`."""
        old, end = _value_at(self._plain, at)
        if old == new:
            pass
        elif isinstance(old, dict) and isinstance(new, dict):
            self._change_object(old, new, at)
        elif isinstance(old, list) and isinstance(new, list):
            self._change_list(old, new, at)
        else:
            self._splice(at, end, self._comments(at, end) + json.dumps(new, ensure_ascii=False))
        return self._text

    def _change_object(self, old: dict[str, Any], new: dict[str, Any], at: int) -> None:
        for index, key in reversed(list(enumerate(old))):
            if key in new:
                self.to(new[key], self._members(at)[index].value_start)
            else:
                self._remove(at, index)
        for key in new:
            if key not in old:
                self._append(at, f"{json.dumps(key, ensure_ascii=False)}: ", new[key])

    def _change_list(self, old: list[Any], new: list[Any], at: int) -> None:
        matcher = SequenceMatcher(None, list(map(json.dumps, old)), list(map(json.dumps, new)), autojunk=False)
        for _, start, end, new_start, new_end in reversed(matcher.get_opcodes()):
            items = new[new_start:new_end]
            for item in items[end - start :]:
                self._append(at, "", item)
            for index in reversed(range(start, end)):
                if index - start < len(items):
                    self.to(items[index - start], self._members(at)[index].value_start)
                else:
                    self._remove(at, index)

    def _members(self, at: int) -> list[_Member]:
        plain, members, position = self._plain, [], at + 1
        while plain[position := self._past_gap(position)] not in "]}":
            value_start = position
            if plain[at] == "{":
                value_start = self._past_gap(_value_at(plain, position)[1])
            end = _value_at(plain, value_start)[1]
            members.append(_Member(position, value_start, end))
            position = end
        return members

    def _past_gap(self, position: int) -> int:
        gap = _GAP.match(self._plain, position)
        return gap.end() if gap else position

    def _remove(self, at: int, index: int) -> None:
        members = self._members(at)
        member, is_last = members[index], index == len(members) - 1
        if not is_last:
            comma = self._plain.index(",", member.end)
            self._splice(comma, comma + 1, "")
        # Its line goes with it, unless the line break before it ends a comment that something else would join.
        before = re.search(r"\n[ \t]*\Z", self._text[: member.start])
        start = before.start() if before and self._text.startswith("\n", member.end) else member.start
        kept = self._comments(member.start, member.end)
        self._splice(member.start if kept else start, member.end, kept)
        if is_last and index:
            comma = self._plain.index(",", members[index - 1].end)
            self._splice(comma, comma + 1, "")

    def _append(self, at: int, label: str, value: Any) -> None:
        members, closing = self._members(at), _value_at(self._plain, at)[1] - 1
        line = self._text[self._text.rfind("\n", 0, at) + 1 : at]
        outer = line[: len(line) - len(line.lstrip(" \t"))]
        shown = f"\n{label}{json.dumps(value, indent=self._indent, ensure_ascii=False)}"
        end = len(self._text[:closing].rstrip())
        tail = self._text[end:closing] if "\n" in self._text[end:closing] else f"\n{outer}"
        self._splice(end, closing, shown.replace("\n", f"\n{outer}{self._indent}") + tail)
        if members:
            self._splice(members[-1].end, members[-1].end, ",")

    def _comments(self, start: int, end: int) -> str:
        return "".join(f"{comment}\n" for comment in comments_in(self._text[start:end]))

    def _splice(self, start: int, end: int, text: str) -> None:
        self._text = self._text[:start] + text + self._text[end:]
        self._plain = _plain(self._text)

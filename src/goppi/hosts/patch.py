"""Reads the patches of `apply_patch`, a format of Codex's that other hosts share, and works out the resulting files."""

import os.path
import re
import shlex
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, structs

from goppi.core.events import FileWrite
from goppi.hosts.tools import PortableCall
from goppi.system.files import MAX_FILE_BYTES

_END = "*** End Patch"
_BLANKS = " \t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
"""Unicode's white space, to which Python alone adds four control characters."""
_HEADER = re.compile(r"\*\*\* (Add File|Delete File|Update File|Move to): (.+)")
_HEREDOC = re.compile(
    r"""\s*(?:cd\s+(?P<folder>[\w./@+-]+|'[^']*'|"[^"$`\\]*")\s*&&\s*)?apply_?patch\s*<<\s*(?P<quote>['"]?)(?P<end>\w+)"""
    r"(?P=quote)\n(?P<patch>.*)\n(?P=end)\s*",
    re.DOTALL,
)


class FilePatch(Struct):
    action: Literal["add", "delete", "update"]
    path: str
    lines: list[str] = []
    moved_to: str | None = None

    @property
    def added_text(self) -> str:
        return "".join(f"{line[1:]}\n" for line in self.lines if line.startswith("+"))


def patch_call(patch: str, cwd: str, read: Callable[[str], str | None]) -> PortableCall:
    """`read` gives the present text of a file that the patch changes."""
    files = parse_patch(patch)
    writes = patch_writes(files, cwd, read)
    only_adds = bool(files) and all(file.action == "add" for file in files)
    if only_adds and len(writes) == 1:
        return PortableCall("write_file", "apply_patch", {"path": writes[0].path, "content": writes[0].content})
    return PortableCall("write_file" if only_adds else "edit_file", "apply_patch", {"patch": patch.strip()}, writes)


def patch_for(arguments: dict[str, Any]) -> str:
    """The patch that the arguments of a `patch_call` stand for."""
    return arguments.get("patch") or adding_patch(arguments["path"], arguments["content"])


def parse_patch(text: str) -> list[FilePatch]:
    files: list[FilePatch] = []
    lines = [line.removesuffix("\r") for line in text.strip(_BLANKS).split("\n")]
    if lines[0].startswith("<<") and lines[-1].endswith("EOF"):  # Codex forgives a here-document around the patch.
        lines = lines[1:-1]
    if lines and lines[-1].strip(_BLANKS) == _END:
        lines.pop()
    for line in lines:
        # Codex allows blanks around a header, but inside an update a leading blank marks a line of context.
        in_update = bool(files) and files[-1].action == "update"
        bare = line.rstrip(_BLANKS) if in_update else line.strip(_BLANKS)
        header = _HEADER.fullmatch(bare)
        if header and header[1] != "Move to":
            files.append(FilePatch(_ACTIONS[header[1]], header[2]))
        elif header and files:
            files[-1].moved_to = header[2]
        elif bare == _END:
            files.append(FilePatch("update", ""))  # What follows belongs to no file.
        elif files:
            files[-1].lines.append(line)
    return [file for file in files if file.path]


_ACTIONS: dict[str, Literal["add", "delete", "update"]] = {
    "Add File": "add",
    "Delete File": "delete",
    "Update File": "update",
}


def adding_patch(path: str, content: str) -> str:
    added = "".join(f"+{line}\n" for line in content.removesuffix("\n").split("\n"))
    return f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch\n"


def patch_in_command(command: str) -> tuple[str, str] | None:
    """The folder and the patch, when a shell command is nothing but `[cd FOLDER &&] apply_patch <<EOF`."""
    found = _HEREDOC.fullmatch(command) if "*** Begin Patch" in command else None
    if not found or found["end"] in found["patch"].split("\n"):
        return None
    if not found["quote"] and re.search(r"[$`\\]", found["patch"]):
        return None
    return shlex.split(found["folder"] or ".")[0], found["patch"]


def patch_writes(files: list[FilePatch], cwd: str, read: Callable[[str], str | None]) -> list[FileWrite]:
    """`read` gives a file's present text, or None. A change that does not fit that text has unknown content."""
    writes: dict[str, FileWrite] = {}
    for file in files:
        path = os.path.normpath(os.path.join(cwd, file.path))
        if file.action == "add":
            writes[path] = FileWrite(path, file.added_text, replaces=True)
        elif file.action == "delete":
            writes[path] = FileWrite(path, deletes=True)
        else:
            before = writes[path].content if path in writes else read(path)
            target = os.path.normpath(os.path.join(cwd, file.moved_to or file.path))
            content = None if before is None else _updated(before, file.lines)
            earlier = writes.get(path, FileWrite(path))
            if file.moved_to is None:
                writes[path] = structs.replace(earlier, content=content)
            elif target == path:  # Codex writes the target and then removes the source.
                writes[path] = FileWrite(path, deletes=True)
            else:
                writes[path] = FileWrite(path, deletes=True)
                writes[target] = FileWrite(target, content, moved_from=earlier.moved_from or path)
    return [
        structs.replace(each, content=each.content and each.content.removeprefix("\ufeff")) for each in writes.values()
    ]


def text_of(path: str) -> str | None:
    """A file as Codex matches it: a byte-order mark is part of the first line."""
    try:
        is_readable = os.path.isfile(path) and os.path.getsize(path) <= MAX_FILE_BYTES
        return Path(path).read_text("utf-8") if is_readable else None
    except (OSError, ValueError):
        return None


class _Hunk(Struct):
    anchor: str | None = None
    lines: list[str] = []
    """Each starts with a blank, `+` or `-`."""
    at_end: bool = False

    @property
    def old(self) -> list[str]:
        return [line[1:] for line in self.lines if line[0] != "+"]


def _hunks(lines: list[str]) -> list[_Hunk]:
    hunks = [_Hunk()]
    for line in lines:
        bare = line.rstrip(_BLANKS)
        if bare == "@@" or bare.startswith("@@ "):
            hunks.append(_Hunk(bare[3:] or None))
        elif bare == "*** End of File":
            hunks[-1].at_end = bool(hunks[-1].lines)
        elif not hunks[-1].at_end:
            hunks[-1].lines.append(line or " ")
    return [hunk for hunk in hunks if hunk.lines]


def _updated(text: str, patch_lines: list[str]) -> str | None:
    """Every hunk is looked for in the text as it was. One that only adds goes at the end."""
    lines = text.removesuffix("\n").split("\n") if text else []
    added: defaultdict[int, list[str]] = defaultdict(list)
    removed: set[int] = set()
    position = 0
    for hunk in _hunks(patch_lines):
        if hunk.anchor:
            if (anchor := _find(lines, [hunk.anchor], position)) is None:
                return None
            position = anchor + 1
        is_placed = bool(hunk.old)
        index = _place(hunk, lines, position) if is_placed else len(lines)
        if index is None:
            return None
        start = index  # Of the present run of changed lines.
        for line in hunk.lines:
            if line[0] == "+":
                added[start].append(line[1:])
            elif line[0] == "-":
                removed.add(index)
            index += line[0] != "+"
            start = index if line[0] == " " else start
        position = index if is_placed else position
    kept = ([] if index in removed else [line] for index, line in enumerate(lines))
    return "".join(f"{line}\n" for index, each in enumerate([*kept, []]) for line in added[index] + each)


def _place(hunk: _Hunk, lines: list[str], position: int) -> int | None:
    """A last empty line that the file lacks is taken out of the hunk."""

    def find() -> int | None:
        return _find(lines, hunk.old, max(len(lines) - len(hunk.old), position) if hunk.at_end else position)

    if (start := find()) is not None or hunk.old[-1]:
        return start
    last_old = max(index for index, line in enumerate(hunk.lines) if line[0] != "+")
    last_new = max((index for index, line in enumerate(hunk.lines) if line[0] != "-"), default=last_old)
    dropped = {last_old} if hunk.lines[last_new][1:] else {last_old, last_new}
    if hunk.lines[last_old] == " " and last_old != last_new:  # It stays among the new lines.
        hunk.lines[last_old] = "+"
        dropped.remove(last_old)
    hunk.lines = [line for index, line in enumerate(hunk.lines) if index not in dropped]
    return find() if hunk.old else position


_WIDE_SPACES = "\xa0\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000"
_PLAIN_PUNCTUATION = str.maketrans("‐‑‒–—―−‘’‚‛“”„‟" + _WIDE_SPACES, "-------''''\"\"\"\"" + " " * len(_WIDE_SPACES))
_LOOSENINGS: list[Callable[[str], str]] = [
    str,
    lambda line: line.rstrip(_BLANKS),
    lambda line: line.strip(_BLANKS),
    lambda line: line.strip(_BLANKS).translate(_PLAIN_PUNCTUATION),
]


def _find(lines: list[str], wanted: list[str], start: int) -> int | None:
    """Like Codex, it looks for the exact lines first and then for ever looser ones."""
    for loosen in _LOOSENINGS:
        loose = [loosen(line) for line in wanted]
        for index in range(start, len(lines) - len(wanted) + 1):
            if loosen(lines[index]) == loose[0] and list(map(loosen, lines[index : index + len(wanted)])) == loose:
                return index
    return None

"""Reads the patches of Codex's `apply_patch`, and works out the files as they will be afterwards."""

import os.path
import re
import shlex
from collections.abc import Callable
from typing import Literal

from msgspec import Struct, structs

from goppi.core.events import FileWrite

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


def parse_patch(text: str) -> list[FilePatch]:
    files: list[FilePatch] = []
    for line in text.replace("\r\n", "\n").split("\n"):
        # Codex allows blanks around a header, but inside an update a leading blank marks a line of context.
        in_update = bool(files) and files[-1].action == "update"
        bare = line.rstrip() if in_update else line.strip()
        if bare == "*** End Patch":
            continue
        header = _HEADER.fullmatch(bare)
        if header and header[1] != "Move to":
            files.append(FilePatch(_ACTIONS[header[1]], header[2].strip()))
        elif header and files:
            files[-1].moved_to = header[2].strip()
        elif files:
            files[-1].lines.append(line)
    return files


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
            if target == path:
                writes[path] = structs.replace(earlier, content=content)
            else:
                writes[path] = FileWrite(path, deletes=True)
                writes[target] = FileWrite(target, content, moved_from=earlier.moved_from or path)
    return list(writes.values())


class _Hunk(Struct):
    anchor: str = ""
    old: list[str] = []
    new: list[str] = []
    at_end: bool = False


def _hunks(lines: list[str]) -> list[_Hunk]:
    hunks = [_Hunk()]
    for line in "\n".join(lines).rstrip("\n").split("\n") if lines else []:
        if line.startswith("@@"):
            hunks.append(_Hunk(line[2:].strip()))
        elif line.strip() == "*** End of File":
            hunks[-1].at_end = True
        else:
            if not line.startswith("+"):
                hunks[-1].old.append(line[1:])
            if not line.startswith("-"):
                hunks[-1].new.append(line[1:])
    return hunks


def _updated(text: str, patch_lines: list[str]) -> str | None:
    lines = text.removesuffix("\n").split("\n") if text else []
    position = 0
    for hunk in _hunks(patch_lines):
        if hunk.anchor:
            anchor = _find(lines, [hunk.anchor], position)
            if anchor is None:
                return None
            position = anchor + 1
        if not hunk.old:
            lines += hunk.new
            continue
        start = _find(lines, hunk.old, max(len(lines) - len(hunk.old), position) if hunk.at_end else position)
        if start is None:
            return None
        lines[start : start + len(hunk.old)] = hunk.new
        position = start + len(hunk.new)
    return "".join(f"{line}\n" for line in lines)


_PLAIN_PUNCTUATION = str.maketrans("‐‑‒–—―−‘’‚‛“”„‟\N{NO-BREAK SPACE}", "-------''''\"\"\"\" ")
_LOOSENINGS: list[Callable[[str], str]] = [
    str,
    str.rstrip,
    str.strip,
    lambda line: line.translate(_PLAIN_PUNCTUATION).strip(),
]


def _find(lines: list[str], wanted: list[str], start: int) -> int | None:
    """Like Codex, it looks for the exact lines first and then for ever looser ones."""
    for loosen in _LOOSENINGS:
        loose = [loosen(line) for line in wanted]
        for index in range(start, len(lines) - len(wanted) + 1):
            if loosen(lines[index]) == loose[0] and list(map(loosen, lines[index : index + len(wanted)])) == loose:
                return index
    return None

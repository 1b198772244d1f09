"""What a held call would do to files, for its approver: a diff, and a word on each file that has none."""

import os.path
import re
from collections.abc import Sequence
from pathlib import Path

from goppi.core.events import Event
from goppi.core.masking import MAX_ANSWER_CHARACTERS, Masker
from goppi.core.patterns import relative_to
from goppi.core.records import Facts
from goppi.core.text import shared_start
from goppi.core.tickets import ShownChange
from goppi.core.wording import some
from goppi.engine.file_effects import content_after, old_content, written_files

_CONTEXT_LINES = 3
_MOST_COMPARED_CHARACTERS = 4 * MAX_ANSWER_CHARACTERS
_MOST_FILES_NAMED = 10
_LINE_NUMBER = re.compile(r"(?<=[-+])\d+")


def may_show(resolved: Path, folders: Sequence[Path]) -> bool:
    """The approver may have no right to the rest of the agent's machine."""
    return any(map(resolved.is_relative_to, folders)) and ".goppi" not in resolved.parts


def shown_change(event: Event, facts: Facts, folders: Sequence[Path], masker: Masker) -> ShownChange:
    """`event` is not masked, and the first of `folders` is the run's root."""
    root, lines = str(folders[0]), []
    left_out: dict[str, list[str]] = {}
    for path in written_files(event, facts):
        name = relative_to(path, root)
        if facts.commands:
            found: list[str] | str = "A command's result is known only once it has run, so read the command."
        elif not may_show(Path(os.path.realpath(path)), folders):
            found = "Only the project's own files are shown."
        else:
            old = old_content(path)
            found = _diff(name, old, content_after(event, path, old, root, os.environ))
        if isinstance(found, str):
            left_out.setdefault(found, []).append(name)
        else:
            lines += found
    notes = [f"No diff for {some(names, _MOST_FILES_NAMED)}. {why}" for why, names in left_out.items()]
    return ShownChange(masker.text("\n".join(lines)) or None, [masker.text(note) for note in notes])


def _diff(name: str, old: str | None, new: str | None) -> list[str] | str:
    """Its lines, or why there are none."""
    from goppi.core.line_diffs import MOST_LINES, unified_diff

    if old is None:
        return "What it holds now is not UTF-8 text, or is too large to read."
    if new is None:
        return "The arguments do not say what it will hold, or the text to replace is not in it."
    before, after = old.splitlines(), new.splitlines()
    if before == after:
        return "Its lines stay as they are." if old == new else "Only its line endings change."
    # Leaving out the lines with which both begin and end keeps a small change to a large file quick.
    head = max(shared_start(before, after) - _CONTEXT_LINES, 0)
    before, after = before[head:], after[head:]
    tail = max(shared_start(before[_CONTEXT_LINES:][::-1], after[_CONTEXT_LINES:][::-1]) - _CONTEXT_LINES, 0)
    before, after = before[: len(before) - tail], after[: len(after) - tail]
    characters = sum(len(line) + 1 for line in (*before, *after))
    if characters >= _MOST_COMPARED_CHARACTERS or max(len(before), len(after)) > MOST_LINES:
        return f"The change is too large to show: it goes from {len(old):,} to {len(new):,} characters."
    return [
        _LINE_NUMBER.sub(lambda number: str(int(number[0]) + head), line) if line.startswith("@@") else line
        for line in unified_diff(before, after, name, _CONTEXT_LINES)
    ]

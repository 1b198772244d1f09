"""What a call would lose at one path, and how to say that to a person."""

from msgspec import Struct

from goppi.core.patterns import relative_to
from goppi.core.wording import counted
from goppi.files.lost_work import committed_lines, lines_of
from goppi.files.tree import ProjectTree
from goppi.files.versions import Version
from goppi.system.file_names import legible

_MOST_COUNTED = 30
_MOST_NAMED = 3


class Stake(Struct):
    persons: dict[str, Version] = {}
    earlier_turns: dict[str, Version] = {}
    own: dict[str, Version] = {}
    commits: int = 0
    """The person's, or earlier turns', that nothing else holds."""
    commits_are_kept: bool = True
    is_unclear: bool = False
    """There may be more than was seen, so the tier is not lowered."""
    is_too_large: bool = False
    reason: str = ""
    """Why it is harmless, if that is for another reason than the files."""

    @property
    def needs_approval(self) -> bool:
        return bool(self.persons or self.earlier_turns or self.commits)

    @property
    def is_harmless(self) -> bool:
        is_copied = all(version.is_kept for version in self.own.values())
        return is_copied and not (self.needs_approval or self.is_unclear or self.is_too_large)

    def why_harmless(self) -> str:
        if self.reason:
            return self.reason
        return "only this run's work; a copy is kept" if self.own else "nothing that git or a build cannot give back"

    def loss(self, tree: ProjectTree, what: str) -> str:
        """Such as "your uncommitted edits to 3 files (212 lines): a, b, c; a copy is kept"."""
        files, parts = self.persons | self.earlier_turns, []
        if files:
            whose = "your" if self.persons else "earlier turns'"
            names = [legible(relative_to(path, tree.root)).removeprefix(".git/index/") for path in sorted(files)]
            shown = ", ".join(names[:_MOST_NAMED]) + (", …" if len(names) > _MOST_NAMED else "")
            parts.append(f"{whose} {what} {counted(len(files), 'file')} ({_amount(tree, files)}): {shown}")
        if self.commits:
            parts.append(f"{counted(self.commits, 'commit')} that no other branch or remote has")
        missing = sum(not version.is_kept for version in files.values())
        if self.is_too_large or not self.commits_are_kept:
            return f"{', and '.join(parts)}; it is too large to copy"
        if missing:
            which = "no copy" if missing == len(files) else f"no copy of {missing}"
            return f"{', and '.join(parts)}; {which} is kept: it is too large, or the store is full"
        return f"{', and '.join(parts)}; a copy is kept for `goppi undo`"


def _amount(tree: ProjectTree, files: dict[str, Version]) -> str:
    size, lines = sum(version.size for version in files.values()), 0
    for path, version in files.items():
        is_small = len(files) <= _MOST_COUNTED and size < 4 << 20
        content = tree.content(path, version) if is_small else None
        if content is None or b"\0" in content:
            return f"{size / 1e6:,.1f} MB" if size >= 1e5 else f"{size:,} bytes"
        now, saved = lines_of(content), committed_lines(tree, path)
        lines += max((now - saved).total(), (saved - now).total())
    return counted(lines, "line")

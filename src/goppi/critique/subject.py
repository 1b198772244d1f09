"""What is reviewed: some files, or what has changed since a git revision. It is read anew for every round."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from goppi.core.errors import UsageError
from goppi.evaluators.adversary import numbered
from goppi.evaluators.judges import MAX_JUDGED_CHARACTERS
from goppi.files.listing import GitError, git, split_names, walk_files

MAX_FILES = 500

_HUNK = re.compile(r"@@ -\S+ \+(\d+)")
_DIFF = ("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-renames", "--relative")


class Snapshot(Struct):
    texts: dict[str, str]
    """By path from the project root, with numbered lines."""
    skipped: list[str]
    """Binary files and links."""


class ReviewedWork:
    def __init__(self, root: Path, paths: Sequence[Path] = (), since: str | None = None) -> None:
        """With no `paths`, the uncommitted change. With both, the part of the change that lies under `paths`."""
        self.root = root
        self._paths = [path.resolve() for path in paths]
        self._base: str | None = None
        if since or not paths:
            self._base = self._commit(since or "HEAD")  # So that a fixer who commits does not hide the change.
        for path in paths:
            if not path.exists() and not self._changed([str(path.resolve())]):
                raise UsageError(f"'{path}' does not exist.")

    def read(self) -> Snapshot:
        snapshot = Snapshot({}, [])
        scope = list(map(str, self._paths))
        changed = self._changed(scope)
        if self._base:
            whole = split_names(self._git("ls-files", "-z", "--others", "--exclude-standard", "--", *scope))
        else:
            whole = [os.path.relpath(file, self.root) for path in self._paths for file in self._files_under(path)]
        if len(changed) + len(whole) > MAX_FILES:
            raise UsageError(f"That is more than {MAX_FILES} files. Name fewer.")
        for name in dict.fromkeys([*changed, *whole]):
            text = self._change_to(name) if name in changed else self._whole(name)
            if text is None:
                snapshot.skipped.append(name)
            else:
                snapshot.texts[name] = text
        return snapshot

    def _commit(self, name: str) -> str:
        try:
            return self._git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}").decode().strip()
        except GitError:
            raise UsageError(f"Git knows no commit '{name}' in {self.root}. Name the files to review.") from None

    def _changed(self, scope: Sequence[str]) -> list[str]:
        return split_names(self._git(*_DIFF, "--name-only", "-z", self._base, "--", *scope)) if self._base else []

    def _files_under(self, path: Path) -> list[Path]:
        if not path.is_dir():
            return [path] if path.exists() else []
        try:
            names = split_names(git(path, "ls-files", "-z", "--cached", "--others", "--exclude-standard"))
        except GitError:  # With no repository to say what is private, hidden files are left out.
            names = sorted(name for name in walk_files(str(path)) if "/." not in f"/{name}")
        return [path / name for name in names if (path / name).is_file()]

    def _whole(self, name: str) -> str | None:
        """Text in another encoding is reviewed as far as it can be read: to skip it could make a round clean."""
        path = self.root / name
        if path.is_symlink() or not path.is_file():
            return None
        try:
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                text = file.read(MAX_JUDGED_CHARACTERS + 1)
        except OSError as error:
            raise UsageError(f"{name} cannot be read ({error.strerror}).") from None
        if "\0" in text:
            return None
        if len(text) > MAX_JUDGED_CHARACTERS:
            raise UsageError(f"{name} has more than {MAX_JUDGED_CHARACTERS:,} characters. Name the files to review.")
        return numbered(name, text)

    def _change_to(self, name: str) -> str | None:
        # With --text, a line in .gitattributes cannot take a file out of the review.
        diff = self._git(*_DIFF, "--text", "--unified=40", self._base or "", "--", name).decode(errors="replace")
        if "\0" in diff:
            return None
        return "\n".join([f"File: {name} (a change: + marks added lines, - removed ones)", *_numbered_hunks(diff)])

    def _git(self, *arguments: str) -> bytes:
        return git(self.root, "--literal-pathspecs", *arguments)


def _numbered_hunks(diff: str) -> Iterator[str]:
    """A diff with the new file's line numbers, which a model cannot work out reliably for itself."""
    number = None
    for line in diff.replace("\r\n", "\n").split("\n"):
        if hunk := _HUNK.match(line):
            number = int(hunk[1])
            yield "..."
        elif number is not None and line.startswith("-"):
            yield f"-| {line[1:]}"
        elif number is not None and line.startswith(("+", " ")):
            yield f"{line[0].strip()}{number}| {line[1:]}"
            number += 1

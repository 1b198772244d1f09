"""Users' patterns: regular expressions that cannot hang, name globs and path globs."""

import fnmatch
import functools
import os.path
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import re2

_COMPARED_BYTES = 200
PathTest = Callable[[str, str], bool]
"""Of an absolute path and the project's root."""

_GLOB_CHARACTERS = frozenset("*?[")
_IN_SYSTEM_FOLDER = re.compile(r"!?/(boot|dev|etc|home|opt|proc|root|run|sbin|srv|sys|tmp|usr|var|Users)(/|$)")
"""Any other glob that starts with `/` may also start at the project's root, as in .gitignore."""


def re2_options() -> Any:
    options = re2.Options()
    options.log_errors = False
    return options


class Pattern:
    """A regular expression in RE2 syntax, which takes linear time on any text."""

    __slots__ = ("_compiled", "source")

    def __init__(self, source: str) -> None:
        self.source = source
        try:
            self._compiled = re2.compile(composed(source).encode(), re2_options())
        except re2.error as error:
            raise ValueError(
                f"'{source}' is not a valid pattern ({error.args[0].decode(errors='replace')}). "
                "Patterns use RE2 syntax, which has no look-around or back-references."
            ) from None

    def found_in(self, text: str) -> bool:
        return self._compiled.search(_as_bytes(text)) is not None

    def line_in(self, text: str) -> int | None:
        """The number of the line on which the first match starts."""
        found = self._compiled.search(encoded := _as_bytes(text))
        return encoded.count(b"\n", 0, found.start()) + 1 if found else None

    def found_between(self, before: str, text: str, after: str) -> bool:
        """Whether a match lies wholly in `text`. Anchors see what stands around it."""
        start, middle, end = map(_as_bytes, (before, text, after))
        return self._compiled.search(start + middle + end, len(start), len(start) + len(middle)) is not None

    def may_match_after(self, start: str) -> bool:
        """False if no text that starts like this can match."""
        if not self.source.startswith(("^", r"\A")) or "|" in self.source:
            return True
        known = _as_bytes(start)[:_COMPARED_BYTES]
        try:
            opening = re2.compile(_as_bytes(rf"(?:{self.source})\C*"), re2_options())
            lowest, highest = opening.possiblematchrange(_COMPARED_BYTES)
        except re2.error:
            return True
        return bool(lowest[: len(known)] <= known <= highest)

    def __repr__(self) -> str:
        return f"Pattern({self.source!r})"


def _as_bytes(text: str) -> bytes:
    return composed(text).encode(errors="replace")


def is_glob(text: str) -> bool:
    return not _GLOB_CHARACTERS.isdisjoint(text)


def name_matcher(globs: Sequence[str]) -> Callable[[str], object]:
    """Tests whole names, such as those of tools and agents."""
    if not any(map(is_glob, globs)):
        return frozenset(globs).__contains__
    return re.compile("|".join(map(fnmatch.translate, globs))).match


def is_within(path: str, folder: str) -> bool:
    """Whether a normalised absolute path is `folder` or lies under it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def relative_to(path: str, root: str) -> str:
    """The path as a user of the project would write it: relative inside the root, absolute outside."""
    return (path[len(root) :].lstrip("/") or ".") if is_within(path, root) else path


def path_matcher(globs: Sequence[str]) -> PathTest:
    """Tests (absolute path, project root) against .gitignore-style globs, and against absolute ones."""
    from pathspec import GitIgnoreSpec

    expanded = [composed(os.path.expanduser(glob).removeprefix("./")) for glob in globs]
    absolute = GitIgnoreSpec.from_lines(glob for glob in expanded if glob.startswith(("/", "!/")))
    relative = GitIgnoreSpec.from_lines(glob for glob in expanded if not _IN_SYSTEM_FOLDER.match(glob))

    def matches(path: str, root: str) -> bool:
        return relative.match_file(composed(relative_to(path, root))) or absolute.match_file(composed(path))

    return matches


def reach_matcher(globs: Sequence[str]) -> PathTest:
    """Like `path_matcher`, and true too of a folder whose files match and of a wildcard that covers a named file."""
    matches = path_matcher(globs)
    is_excepted = path_matcher([glob[1:] for glob in globs if glob.startswith("!")])
    named = [glob.removeprefix("./").strip("/") for glob in globs if not is_glob(glob) and not glob.startswith("!")]
    spelt_out = {part for glob in globs for part in composed(glob).split("/")}

    def reaches(path: str, root: str) -> bool:
        name = composed(os.path.basename(path))
        may_be_folder = name in spelt_out or "." not in name
        if matches(path, root) or (may_be_folder and matches(f"{path}/*", root) and not is_excepted(path, root)):
            return True
        return is_glob(path) and any(_expands_to(relative_to(path, root), name) for name in named)

    return reaches


def by_case(make: Callable[[Sequence[str]], PathTest], globs: Sequence[str]) -> dict[bool, PathTest]:
    """The matcher that `make` gives for these globs, by whether the file system ignores case."""
    folded = functools.cache(lambda: make([os.path.expanduser(glob).lower() for glob in globs]))
    return {False: make(globs), True: lambda path, root: folded()(path.lower(), root.lower())}


def _expands_to(wildcard: str, path: str) -> bool:
    """As a shell would, which leaves out hidden files unless the dot is written."""
    wanted, parts = wildcard.split("/"), path.split("/")
    return len(wanted) == len(parts) and all(
        fnmatch.fnmatchcase(part, glob) and part.startswith(".") == glob.startswith(".")
        for part, glob in zip(parts, wanted, strict=True)
    )


def composed(text: str) -> str:
    """One spelling for text that looks the same: macOS may spell Korean letter by letter."""
    return unicodedata.normalize("NFC", text)

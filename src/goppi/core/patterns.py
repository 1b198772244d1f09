"""Users' patterns: regular expressions that cannot hang, name globs and path globs."""

import fnmatch
import os.path
import re
from collections.abc import Callable, Sequence
from typing import Any

import re2

_GLOB_CHARACTERS = frozenset("*?[")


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
            self._compiled = re2.compile(source.encode(), re2_options())
        except re2.error as error:
            raise ValueError(
                f"'{source}' is not a valid pattern ({error.args[0].decode(errors='replace')}). "
                "Patterns use RE2 syntax, which has no look-around or back-references."
            ) from None

    def found_in(self, text: str) -> bool:
        return self._compiled.search(text.encode(errors="replace")) is not None

    def __repr__(self) -> str:
        return f"Pattern({self.source!r})"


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


def path_matcher(globs: Sequence[str]) -> Callable[[str, str], bool]:
    """Tests (absolute path, project root) against .gitignore-style globs; `/` and `~` start absolute ones."""
    from pathspec import GitIgnoreSpec

    expanded = [os.path.expanduser(glob).removeprefix("./") for glob in globs]
    absolute = GitIgnoreSpec.from_lines(glob for glob in expanded if glob.startswith("/"))
    relative = GitIgnoreSpec.from_lines(glob for glob in expanded if not glob.startswith("/"))
    return lambda path, root: relative.match_file(relative_to(path, root)) or absolute.match_file(path)

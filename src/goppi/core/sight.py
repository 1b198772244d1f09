"""Which tools' calls goppi sees in a run. Only of those can a check say that a call did not happen."""

from collections.abc import Collection, Iterable

from msgspec import Struct

from goppi.core.errors import nearest
from goppi.core.patterns import is_glob, name_matcher
from goppi.core.tool_verbs import may_be_shell, words_of

EVERY_TOOL = "*"

_FILE_WORDS = frozenset({"file", "files", "path", "dir", "directory", "folder", "patch"})


class Sight(Struct, frozen=True, kw_only=True):
    declared: Collection[str] | None = None
    """Names or globs of the tools whose every call is reported. None if the agent has not said."""
    called: Collection[str] = ()
    """A tool that has reported one call is taken to report them all."""
    stubbed: Collection[str] = ()
    """The case says that the agent has these."""
    known: Collection[str] = ()
    """Other names that are spelt right."""

    def unseen_among(self, names: Iterable[str]) -> list[str]:
        """Words for those of these tools, or globs, that could be called with no record of it."""
        return [words for name in names for words in self._unseen(name)]

    def unseen_shell(self) -> list[str]:
        return [] if self._sees("shell") else ["shell commands"]

    def unseen_files(self) -> list[str]:
        has_file_tool = any(_FILE_WORDS.intersection(words_of(name)) for name in self._names())
        return [] if has_file_tool or self._sees("shell") else ["reads and writes of files"]

    def _unseen(self, name: str) -> list[str]:
        if not is_glob(name):
            return [] if self._sees(name) and not self._is_misspelt(name) else [self._with_hint(name)]
        matches = name_matcher([name])
        if hidden := [each for each in self.stubbed if matches(each) and not self._sees(each)]:
            return hidden
        if name == EVERY_TOOL:
            return [] if self.declared is not None else ["the agent's tools"]
        return [] if self._sees(name) or any(map(matches, self._names(self.declared or ()))) else [name]

    def _sees(self, name: str) -> bool:
        names = self._names()
        if name == "shell" and any(may_be_shell(each) for each in names):
            return True
        return name in names or any(name_matcher([each])(name) for each in names if is_glob(each))

    def _is_misspelt(self, name: str) -> bool:
        """Where every tool is seen, nothing lists them, so only a near miss shows that no tool has this name."""
        known = self._names([*self.known, *self.stubbed])
        return name not in self._names() and _bare(name) not in known and bool(nearest(_bare(name), known, 0.8))

    def _with_hint(self, name: str) -> str:
        others = self._names() | self._names([*self.known, *self.stubbed])
        meant = None if name in others else nearest(name, others, 0.7)
        return f"{name} (did you mean '{meant}'?)" if meant else name

    def _names(self, given: Iterable[str] | None = None) -> set[str]:
        names = {*(self.declared or ()), *self.called} if given is None else set(given)
        return names | set(map(_bare, names))


def _bare(name: str) -> str:
    return name.split("__", 2)[-1] if name.startswith("mcp__") and not is_glob(name) else name

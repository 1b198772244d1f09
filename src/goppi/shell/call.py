"""One simple command, as an analyzer sees it."""

import os.path
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from goppi.core.patterns import relative_to
from goppi.core.tiers import Tier
from goppi.shell.arguments import Arguments
from goppi.shell.catalog import Catalog
from goppi.shell.file_texts import FileText
from goppi.shell.ledger import Ledger
from goppi.shell.scope import UNKNOWN_FOLDER, Scope
from goppi.shell.started.findings import ScriptReading
from goppi.shell.syntax import can_parse
from goppi.shell.values import SETUP, basename, shown


class Shell(Protocol):
    catalog: Catalog
    ledger: Ledger
    traps: list[tuple[str, str]]
    """Followed when the shell ends, with the values that its variables may have then. Each has its mishap, if any."""
    temp_folders: set[str]
    """Those that `mktemp` is sure to make. Their names are known only where it has run."""
    reading: ScriptReading
    is_in_file: bool
    fed_files: list[str]

    def spend(self, steps: int) -> None: ...

    def in_file(self, step: Callable[[Any], None], name: str) -> None: ...

    def run_text(self, text: str, scope: Scope, stdin: str | None, in_this_shell: bool) -> str | None: ...

    def run_words(self, words: list[str], scope: Scope, stdin: str | None) -> str | None: ...


class Call:
    __slots__ = ("arguments", "index", "ledger", "name", "operands", "scope", "sends", "shell", "stdin")

    def __init__(self, shell: Shell, name: str, arguments: Arguments, scope: Scope, stdin: str | None) -> None:
        self.shell = shell
        self.ledger = shell.ledger
        self.index = shell.ledger.command
        self.name = name
        self.arguments = arguments
        self.operands = arguments.operands
        """Without those that the matching rule named."""
        self.scope = scope
        self.sends = False
        self.stdin = stdin
        """None if it is not known."""

    def does(self, tier: Tier, summary: str, sends: bool = False) -> None:
        self.sends = self.sends or sends
        self.ledger.add("read" if tier == "read" else "send" if sends else "run", tier, summary)

    def runs_unseen(self) -> None:
        self.does("irreversible", "runs text that cannot be seen beforehand")

    def run(self, words: list[str], scope: Scope | None = None) -> str | None:
        with self._handing_over(scope):
            return self.shell.run_words(words, scope or self.scope.copy(), self.stdin) if words else None

    def run_text(self, text: str | None, scope: Scope | None = None, stdin: str | None = None) -> str | None:
        """Starts a shell, which gets what `scope` exports."""
        return self.run_in(text, (scope or self.scope).new_shell(), stdin)

    def run_in(self, text: str | None, scope: Scope, stdin: str | None = None) -> str | None:
        """Runs text in a shell that has this very state: a new one, or the command's own."""
        if text is None:
            self.runs_unseen()
            return None
        if text.strip() == SETUP:
            return None
        with self._handing_over(scope):
            return self.shell.run_text(text, scope, stdin, in_this_shell=scope is self.scope)

    def follow_stored(self, follow: Callable[["Call"], None], name: str) -> None:
        """What `follow` finds is put down to a file that this command starts."""
        self.ledger.command = self.index
        self.shell.in_file(lambda reader: follow(Call(reader, self.name, self.arguments, self.scope, self.stdin)), name)

    @contextmanager
    def _handing_over(self, scope: Scope | None) -> Iterator[None]:
        ledger, before = self.ledger, self.ledger.elsewhere
        if scope and scope.remote and not self.scope.remote:
            enters = self.arguments.operands[:1] == ["exec"] and not ledger.containers.intersection(self.operands[:1])
            ledger.elsewhere = "machine" if self.sends else "container" if enters else None
        yield
        ledger.command, ledger.elsewhere = self.index, before

    def end_as(self, inner: Scope) -> None:
        """For a wrapper, which has the status of the command that it has run in `inner`."""
        self.scope.succeeds = inner.succeeds
        if inner.succeeds:
            self.scope.sure_folders = inner.sure_folders

    def run_possible_commands(self, texts: list[str], scope: Scope) -> None:
        """Text that may as well be prose counts only if it starts with a known program and can be parsed."""
        for text in texts:
            program, space, _ = text.partition(" ")
            if space and self.shell.catalog.find(basename(program)) and can_parse(shown(text)):
                self.run_text(text, scope)

    def script_text(self, word: str) -> str | None:
        """Reads a file that is about to be run. Returns its text if this call wrote it."""
        text = self.ledger.read(word, self.scope)
        if text is None and (word.startswith("/dev/") or self.ledger.local(word, self.scope) in self.ledger.downloads):
            self.runs_unseen()
        if text is None or word.startswith("/dev/"):
            return text
        name = relative_to(self.ledger.local(word, self.scope) or word, self.ledger.places.root)
        return FileText(text, name, is_stored=False)

    def in_scratch_repository(self) -> bool:
        """Whether git works on a repository that may itself be deleted. A worktree shares another's history."""
        path = self.ledger.local(".", self.scope)
        is_redirected = self.arguments.has("--git-dir", "--work-tree") or any(
            name in self.scope.variables for name in ("GIT_DIR", "GIT_WORK_TREE")
        )
        if self.name != "git" or path is None or is_redirected:
            return False
        is_repository = path in self.ledger.repositories or os.path.isfile(f"{path}/.git/HEAD")
        return is_repository and bool(self.ledger.why_disposable(".", self.scope))

    def folder(self, word: str) -> str:
        return self.ledger.locate(word, self.scope) or UNKNOWN_FOLDER

    def work_in(self, word: str) -> None:
        self.ledger.read(word, self.scope, "works in")
        self.scope = self.scope.copy()
        self.scope.cwd = self.folder(word)

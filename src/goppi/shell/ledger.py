"""Collects the effects of one call, and remembers what it has done to files so far."""

import fnmatch
import glob
import os.path
from typing import Literal

from goppi.core.patterns import is_glob, is_within, relative_to
from goppi.core.tiers import Effect, Harm, Tier
from goppi.files.kinds import is_irreplaceable
from goppi.shell.places import (
    Places,
    Surroundings,
    is_disposable_elsewhere,
    is_regenerable,
    is_side_file,
    lineage,
)
from goppi.shell.scope import Scope
from goppi.shell.steps import ShellStep, StepWrite, WriteMode
from goppi.shell.syntax import Unreadable
from goppi.shell.values import as_glob, basename, is_known, shown, starts_unknown

Kind = Literal["read", "write", "delete", "send", "run"]
MAX_EFFECTS = 5_000
MAX_PATH = 4_096
MAX_LOOK_BACK = 50
"""How many earlier commands, effects or paths are searched when something is deleted."""

_STREAMS = ("/dev/null", "/dev/stdout", "/dev/stderr", "/dev/stdin", "/dev/tty", "/dev/fd/", "/dev/zero")
NO_CONTENT = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")
_EMPTY_BY_NATURE = ("__init__.py", "py.typed", ".gitkeep", ".keep", ".nojekyll")
_VERBS = {"replace": "writes", "append": "appends to", "edit": "edits", "create": "creates", "move": "moves data to"}


class Ledger:
    def __init__(self, surroundings: Surroundings) -> None:
        self.places = Places(surroundings)
        self.effects: list[Effect] = []
        self.commands: list[list[str]] = []
        self.steps: list[ShellStep] = []
        self.substitutions = 0
        """How many `$(...)` lie around the present command."""
        self.command: int | None = None
        """The index of the command to which effects are now put down."""
        self.texts: dict[str, str] = {}
        """What files written by this call hold, where the call spells it out."""
        self.downloads: set[str] = set()
        self.containers: set[str] = set()
        """The names of those that this call starts."""
        self.images: set[str] = set()
        """The tags of those that it builds."""
        self.repositories: set[str] = set()
        """The folders in which this call makes a repository."""
        self.probing = False
        """The script expects that the present command may fail."""
        self.foreseeable = True
        """Nothing has run yet that could make files we do not know of."""
        self.elsewhere: Literal["machine", "container"] | None = None
        """Where a remote command runs, if that was there before this call and so has files to lose."""
        self._made: set[str] = set()
        self._folders: set[str] = set()
        self._moved_in: set[str] = set()
        self._expected: set[str] = set()
        """Paths that this call writes or tests for."""
        self._above_expected: set[str] = set()
        self._beside: set[str] = set()
        """Where `..` has led out of the project. Nobody means that as a temporary place, even if it is under /tmp."""
        self._links: dict[str, str] = {}
        self._pipes: dict[str, str | None] = {}

    @property
    def has_moved_data(self) -> bool:
        return bool(self._moved_in)

    def begin_command(self, words: list[str]) -> None:
        self.command = len(self.commands)
        self.commands.append([shown(word) for word in words])

    def add(
        self,
        kind: Kind,
        tier: Tier,
        summary: str,
        path: str | None = None,
        origin: Literal["new", "moved"] | None = None,
        must_exist: bool = False,
        harm: Harm | None = None,
    ) -> None:
        if len(self.effects) >= MAX_EFFECTS:
            raise Unreadable(f"has more than {MAX_EFFECTS:,} effects")
        self.effects.append(Effect(kind, tier, summary, path, self.command, origin, must_exist, harm))
        if kind == "run":
            self.foreseeable = False

    def locate(self, word: str, scope: Scope) -> str | None:
        """The absolute path for an argument, with `*` for unknown parts. It may be another machine's."""
        path = word if word.startswith("/") else f"{scope.cwd}/{word}"
        if not word or starts_unknown(word) or not path.startswith("/") or len(path) > MAX_PATH:
            return None
        climbs = "/.." in path and is_within(path, self.places.root)
        path = "/" + os.path.normpath(as_glob(path)).lstrip("/")
        if climbs and not is_within(path, self.places.root) and len(self._beside) < MAX_LOOK_BACK:
            self._beside.add(path)
        for link, source in self._links.items():
            if path.startswith(link + "/") or (path == link and word.endswith("/")):
                return source + path[len(link) :]
        return path

    def local(self, word: str, scope: Scope) -> str | None:
        return None if scope.remote else self.locate(word, scope)

    def pipe(self, output: str | None) -> str:
        """The name under which a process substitution is read."""
        name = f"/dev/fd/{63 + len(self._pipes)}"
        self._pipes[name] = output
        return name

    def note_test(self, word: str, scope: Scope) -> None:
        if path := self.local(word, scope):
            self._expect(path)

    def note_output(self, word: str, scope: Scope) -> None:
        """A program was probably told to write here. If nothing is here yet, whatever appears is this call's own."""
        path = self.local(word, scope)
        if path and not is_glob(path) and not os.path.lexists(path):
            self._made.add(path)

    def must_exist(self, path: str | None) -> bool:
        if path is None or self.probing or not self.foreseeable or is_glob(path):
            return False
        return not self._expected or (path not in self._above_expected and self._expected.isdisjoint(lineage(path)))

    def _expect(self, path: str) -> None:
        self._expected.add(path)
        self._above_expected.update(lineage(path))

    def is_folder(self, word: str, scope: Scope) -> bool:
        path = self.local(word, scope)
        return word.endswith("/") or (path is not None and (path in self._folders or os.path.isdir(path)))

    def is_input(self, word: str, scope: Scope) -> bool:
        """Whether the present command has just read this file."""
        last = self.effects[-1] if self.effects else None
        if last is None or last.kind != "read" or last.command != self.command or not last.path:
            return False
        return last.path == self.local(word, scope)

    def read(self, word: str, scope: Scope, verb: str = "reads", required: bool = True) -> str | None:
        """Returns the file's text if this call wrote it."""
        if word in NO_CONTENT:
            return ""
        if word == "-" or word.startswith(_STREAMS):
            return self._pipes.get(word)
        path = self.local(word, scope)
        self.add("read", "read", f"{verb} {self._name(word, path)}", path, None, required and self.must_exist(path))
        return self.texts.get(path) if path else None

    def write(
        self, word: str, scope: Scope, mode: WriteMode = "replace", text: str | None = None, follows_link: bool = True
    ) -> None:
        if word == "-" or (word.startswith(_STREAMS) and ".." not in word):
            return
        if word.startswith(("/dev/tcp/", "/dev/udp/")):
            is_probe = word.split("/")[3] in ("localhost", "127.0.0.1") or (text is not None and not text.strip())
            self.add("send", "reversible" if is_probe else "irreversible", f"sends data to {shown(word)}")
            return
        located = self.locate(word, scope)
        located = self._links.get(located or "", located)
        path = None if scope.remote else located
        exists = path is None or is_glob(path) or os.path.lexists(path)
        harm = located and self.places.harm_of_writing(located, mode in ("replace", "move"), exists)
        real = os.path.realpath(path) if path and follows_link and mode != "move" else path
        if real and real != path:
            harm = harm or self.places.harm_of_writing(real, mode == "replace", exists)
        if scope.remote and mode in ("replace", "move", "edit") and not is_side_file(shown(word)) and located != "/tmp":
            if self.elsewhere == "machine":
                harm = harm or "overwrites a file on another machine"
            elif self.elsewhere and mode != "edit" and word.startswith("/"):  # The rest is usually the mounted project.
                harm = harm or "overwrites a file in a container"
        loss: Harm | None = None if mode in ("append", "create") else "replaces" if harm else "overwrites"
        if mode == "replace" and text in ("", "\n") and not word.endswith(_EMPTY_BY_NATURE):
            loss = "replaces" if harm else "empties"
            harm = harm or (None if self._is_committed(real) else "empties a file")
        name = self._name(word, path)
        reached = real if real and path and os.path.islink(path) else word
        summary = f"{harm}: {name}" if harm and not self.why_disposable(reached, scope) else None
        origin: Literal["new", "moved"] | None = None
        if path and mode != "edit":
            origin = "moved" if mode == "move" else None if exists or path in self._moved_in else "new"
        needed = mode == "edit" and self.must_exist(path)
        tier: Tier = "irreversible" if summary else "reversible"
        self.add("write", tier, summary or f"{_VERBS[mode]} {name}", path, origin, needed, self._sure(loss, word, path))
        if self.steps and not scope.remote:
            self.steps[-1].changes.writes.append(StepWrite(path, mode, text is not None and is_known(text)))
        if path:
            self._remember(path, mode, text, origin)

    def link(self, source: str, word: str, scope: Scope, replaces: bool) -> None:
        reached, path = self.local(source, scope), self.local(word, scope)
        self.write(
            word, scope, "replace" if replaces else "create", "" if source in NO_CONTENT else None, follows_link=False
        )
        if path and reached:
            self._links[path] = reached

    def move(self, source: str, target: str, scope: Scope) -> None:
        if target.startswith("/dev/null"):
            self.delete(source, scope)
            return
        path = self.locate(source, scope)
        is_own = self.why_disposable(source, scope)
        text = self.texts.get(path or "")
        tier: Tier = "irreversible" if path and not is_own and self.places.is_vital(path) else "reversible"
        self.change("delete", tier, "moves away", source, scope, required=True)
        self.write(target, scope, "replace" if is_own else "move", text, follows_link=False)

    def make_folder(self, word: str, scope: Scope) -> None:
        self.write(word, scope, "create")
        if path := self.local(word, scope):
            self._folders.add(path)

    def delete(self, word: str, scope: Scope, verb: str = "deletes", required: bool = False) -> None:
        path = self.local(word, scope)
        harmless = self.why_disposable(word, scope) or ("git has it" if self._is_committed(path) else None)
        if not harmless and scope.missed_cwd and path and not self._may_exist(path):
            harmless = self.why_disposable(word, Scope(scope.missed_cwd))  # The failed `cd` makes it hit nothing.
        summary = f"{verb} {self._name(word, path)}" + (f" ({harmless})" if harmless else "")
        needed = required and self.must_exist(path)
        tier: Tier = "reversible" if harmless else "irreversible"
        self.add("delete", tier, summary, path, None, needed, self._sure("deletes", word, path))
        self.texts.pop(path or "", None)

    def own_matches(self, word: str, scope: Scope) -> list[str]:
        """The files that a glob such as `shot-*.png` stands for, if this run created every one."""
        folder, name = os.path.split(self.local(word, scope) or "")
        if "*" not in name or "[" in name or is_glob(folder) or not is_known(word) or self._moved_in:
            return []
        try:
            names = {*os.listdir(folder), *(basename(path) for path in self._made if os.path.dirname(path) == folder)}
        except OSError:
            return []
        matches = [os.path.join(folder, match) for match in sorted(fnmatch.filter(names, name))]
        return matches if all(path in self._made or path in self.places.created for path in matches) else []

    def change(
        self,
        kind: Kind,
        tier: Tier,
        verb: str,
        word: str,
        scope: Scope,
        required: bool = False,
        harm: Harm | None = None,
    ) -> None:
        """An effect on a path whose tier the caller has worked out."""
        path = self.local(word, scope)
        needed = required and self.must_exist(path)
        self.add(kind, tier, f"{verb} {self._name(word, path)}", path, None, needed, self._sure(harm, word, path))
        self.texts.pop(path or "", None)

    def _sure(self, harm: Harm | None, word: str, path: str | None) -> Harm | None:
        """The files as they are now say nothing of an unknown name, or of what this call first moves there."""
        if path is None or not is_known(word):
            return None
        start = path.partition("*")[0]
        return None if any(moved.startswith(start) or is_within(path, moved) for moved in self._moved_in) else harm

    def why_disposable(self, word: str, scope: Scope) -> str | None:
        path = self.locate(word, scope)
        if path is None:
            return "build output" if self._looks_built(word, scope) else None
        if scope.remote:
            return "temporary files" if is_disposable_elsewhere(path) else None
        if any(is_within(moved, path.partition("*")[0]) or is_within(path, moved) for moved in self._moved_in):
            return None
        real, root = self._through_links(path if self._links else word, scope), self.places.root
        if self._is_own(path, real):
            return "created by this run"
        is_spelled_out = word.startswith("/") and ".." not in word
        is_beside = not is_spelled_out and any(is_within(path, folder) for folder in self._beside)
        reason = self.places.why_disposable(real, may_be_temporary=not is_beside)
        if not reason and real == path and not is_within(path, root) and not is_within(root, path):
            return "build output" if self._looks_built(word, scope) else None
        return reason

    def _is_committed(self, path: str | None) -> bool:
        """An earlier part of the call, such as `git stash pop`, may put other content there."""
        if path is None or not self.foreseeable or any(is_within(path, moved) for moved in self._moved_in):
            return False
        if is_irreplaceable(path) or not self.places.is_committed(path):
            return False
        return not is_glob(path) or set(glob.glob(path)) <= {path}  # To a shell, `[id].tsx` is a pattern too.

    def _may_exist(self, path: str) -> bool:
        return self.has_moved_data or is_glob(path) or os.path.lexists(path)

    def _looks_built(self, word: str, scope: Scope) -> bool:
        """After `cd` into another project, its `dist` is build output as ours is."""
        path = os.path.normpath(as_glob(word))
        is_in_folder = not starts_unknown(word) and not path.startswith(("/", ".."))
        return is_regenerable(path, in_project=is_in_folder and not self.places.is_vital(scope.cwd))

    def _through_links(self, word: str, scope: Scope) -> str:
        """A link at the end of a path is itself what gets deleted, unless a slash follows it."""
        folder, name = os.path.split(as_glob(os.path.join(scope.cwd, word)))
        if name in ("", ".", ".."):
            return os.path.realpath(os.path.join(folder, name))
        return os.path.join(os.path.realpath(folder), name)

    def _is_own(self, path: str, real: str) -> bool:
        """No link may lead out of the topmost folder that this run created on the way to the path."""
        top = next((p for p in reversed(lineage(path)) if p in self._made or p in self.places.created), None)
        if top is None or is_within(self.places.root, path):
            return False
        folder, name = os.path.split(top)
        return is_within(real, os.path.join(os.path.realpath(folder), name))

    def _remember(self, path: str, mode: WriteMode, text: str | None, origin: str | None) -> None:
        is_first = path not in self._expected
        self._expect(path)
        if origin:
            (self._made if origin == "new" else self._moved_in).add(path)
        before = self.texts.pop(path, "" if origin == "new" and is_first else None)
        if text is not None and not is_glob(path) and (mode != "append" or before is not None):
            self.texts[path] = (before or "") + text if mode == "append" else text

    def _name(self, word: str, path: str | None) -> str:
        return relative_to(path, self.places.root) if path else shown(word)[:200]

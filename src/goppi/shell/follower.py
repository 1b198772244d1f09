"""What every kind of statement shares: limits, each way that a command may go, and jumps out of the order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tree_sitter import Node

from goppi.shell.catalog import Catalog
from goppi.shell.ledger import Ledger
from goppi.shell.scope import ExitStates, Function, Scope
from goppi.shell.started.findings import ScriptReading
from goppi.shell.syntax import Script, Unreadable
from goppi.shell.ways import Plan, Way, ways_of
from goppi.shell.what_if import adopt, draft_of
from goppi.shell.words import Expander

MAX_DEPTH = 48
MAX_STEPS = 10_000
MAX_STEPS_AGAIN = 30_000
"""For commands that are followed once more, with other values."""

Redirects = Sequence[Node]


class Jump(NamedTuple):
    kind: str
    """`exit`, `return`, `break` or `continue`."""
    outcome: ExitStates
    mishap: str = ""
    levels: int = 1


class Follower(ABC):
    script: Script

    def __init__(self, catalog: Catalog, ledger: Ledger) -> None:
        self.catalog = catalog
        self.ledger = ledger
        self.traps: list[tuple[str, str]] = []
        self.temp_folders: set[str] = set()
        self.other_texts: dict[str, list[tuple[str, str]]] = {}
        """For the text of a written file, each other that it may have instead, and the mishap that leads to it."""
        self.jumps: list[Jump] = []
        self.uncalled: dict[int, Function] = {}
        self.frames: list[set[str]] = []
        """The local variables of each function that is running."""
        self.exported: list[str] = []
        """The name in each `export` so far."""
        self.loops = 0
        self.is_tested = False
        """The script looks at the present command's status, so `set -e` does not."""
        self.reading = ScriptReading()
        self.is_in_file = False
        """It follows a file that the command starts, and not the command's own words."""
        self.open_texts: tuple[str, ...] = ()
        """The scripts that are running, one within the other."""
        self.fed_files: list[str] = []
        """The files whose text is the present command's input."""
        self._depth = self._steps = self._steps_again = self._again = 0

    @abstractmethod
    def walk(self, node: Node, scope: Scope, redirects: Redirects = ()) -> ExitStates: ...

    @abstractmethod
    def substitute(self, code: Node | str, scope: Scope) -> ExitStates: ...

    @abstractmethod
    def run_words(self, words: list[str], scope: Scope, stdin: str | None) -> str | None: ...

    @abstractmethod
    def sequence(self, nodes: Sequence[Node], scope: Scope) -> ExitStates: ...

    def enter(self) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise Unreadable("is nested too deeply to analyse")
        self.spend(1)

    def leave(self) -> None:
        self._depth -= 1

    def spend(self, steps: int) -> None:
        if self.is_in_file:
            self.reading.spend(steps, len(self.ledger.effects))
            return
        if self._again:
            self._steps_again += steps
        else:
            self._steps += steps
        if self._steps > MAX_STEPS:
            raise Unreadable(f"takes more than {MAX_STEPS:,} steps to analyse")
        if self._steps_again > MAX_STEPS_AGAIN:
            raise Unreadable(f"takes more than {MAX_STEPS_AGAIN:,} steps to analyse with each value that it may use")

    def ways(self, scope: Scope, expand: Callable[[Expander, Way], Plan]) -> list[tuple[Way, Plan]]:
        ways = ways_of(scope, lambda way: expand(Expander(self, way), way))
        self._steps_again += len(ways) - 1
        if self.is_in_file:
            self.spend(len(ways) - 1)
        if any(way.may_abort for way, _ in ways):
            self.jumps.append(Jump("exit", ExitStates.of(scope, False), "a variable that it needs is unset"))
        return ways

    def each_way(
        self, scope: Scope, expand: Callable[[Expander, Way], Plan], perform: Callable[[Way, Plan], ExitStates]
    ) -> ExitStates:
        return self.perform_each(self.ways(scope, expand), perform)

    def perform_each(self, ways: list[tuple[Way, Plan]], perform: Callable[[Way, Plan], ExitStates]) -> ExitStates:
        (way, plan), *others = ways
        if not others:
            return _unless_aborted(way, perform(way, plan))
        since, texts_before, probing = len(self.ledger.effects), self.ledger.texts.copy(), self.ledger.probing
        self.ledger.probing |= not others[0][0].mishap  # No one of several likely paths need exist.
        outcome = _unless_aborted(way, perform(way, plan))
        folders = outcome.ok.sure_folders if outcome.ok else frozenset()
        for way, plan in others:
            texts, self.ledger.texts = self.ledger.texts, texts_before.copy()
            draft = self.start_again(is_draft=bool(way.mishap))
            other = _unless_aborted(way, perform(way, plan))
            outcome = outcome.merged(other, way.mishap)
            folders |= other.ok.sure_folders if other.ok else frozenset()
            self._note_texts(texts, texts_before, way.mishap)
            self.end_again(draft, None if way.only_for_state else since, way.mishap)
            self.ledger.texts = texts
        self.ledger.probing = probing
        if outcome.ok and outcome.ok.sure_folders != folders:  # Each way's folder is named only with that way's values.
            outcome.ok.sure_folders = folders
        return outcome

    def _note_texts(self, first: dict[str, str], before: dict[str, str], mishap: str) -> None:
        """Compares what the present way has written to files with what the first has."""
        for path, text in self.ledger.texts.items():
            if text != before.get(path) and text != first.get(path):
                if path in first and first[path] != before.get(path):
                    self.other_texts.setdefault(first[path], []).append((text, mishap))
                elif not mishap:
                    first[path] = text

    def start_again(self, is_draft: bool = True) -> tuple[Ledger, int, int]:
        """What is followed until `end_again` has been followed before, with other values."""
        before = self.ledger, len(self.jumps), len(self.traps)
        self._again += 1
        if is_draft:
            self.spend(len(self.ledger.effects) // 500)
            self.ledger = draft_of(self.ledger)
        return before

    def end_again(self, before: tuple[Ledger, int, int], since: int | None, mishap: str = "") -> None:
        draft, (self.ledger, jumps, traps) = self.ledger, before
        self._again -= 1
        if draft is not self.ledger and since is not None:
            self._steps_again += (len(self.ledger.effects) - since) // 50
            adopt(self.ledger, draft, since, mishap)
        if mishap:
            self.traps[traps:] = [(text, own or mishap) for text, own in self.traps[traps:]]
            self.jumps[jumps:] = [jump._replace(mishap=jump.mishap or mishap) for jump in self.jumps[jumps:]]

    def follow(self, step: Callable[[Scope], ExitStates], scope: Scope | None, last: Scope) -> ExitStates:
        """With no scope, the step seems out of reach. It is judged all the same, and changes nothing."""
        if scope:
            return step(scope)
        if self._again or self.is_in_file:  # A script's other subcommands and options are not run.
            return ExitStates(None, None, last)
        jumps = len(self.jumps)
        outcome = step(last)
        del self.jumps[jumps:]
        return ExitStates(None, None, outcome.either or outcome.last)

    def land(self, outcome: ExitStates, since: int, *kinds: str) -> ExitStates:
        """Joins the jumps of these kinds to the way that led here in order."""
        jumps, self.jumps[since:] = self.jumps[since:], []
        for jump in sorted(jumps, key=lambda jump: bool(jump.mishap)):
            if jump.kind not in kinds:
                self.jumps.append(jump)
            elif jump.levels > 1:
                self.jumps.append(jump._replace(levels=jump.levels - 1))
            else:
                outcome = outcome.merged(jump.outcome, jump.mishap)
        return outcome

    def checked(self, outcome: ExitStates) -> ExitStates:
        """Applies `set -e`."""
        if self.is_tested or not outcome.failed or not outcome.failed.may_have("errexit"):
            return outcome
        self.jumps.append(Jump("exit", ExitStates.of(outcome.failed, False), "an earlier command fails"))
        return ExitStates(outcome.ok, None, outcome.last) if "errexit" in outcome.failed.options else outcome


def _unless_aborted(way: Way, outcome: ExitStates) -> ExitStates:
    return ExitStates(None, None, outcome.last) if way.is_aborted else outcome

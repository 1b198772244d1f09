"""The entry point: a command line in, its effects out."""

from collections.abc import Sequence

from msgspec import Struct, structs

from goppi.core.settings import ToolsFile
from goppi.core.tiers import Effect, Tier, highest_tier
from goppi.shell.catalog import Catalog
from goppi.shell.ledger import Ledger
from goppi.shell.places import Surroundings
from goppi.shell.scope import Scope
from goppi.shell.steps import ShellStep
from goppi.shell.syntax import Unreadable, parse
from goppi.shell.values import MARKS, Listing, is_known
from goppi.shell.walk import Walker

__all__ = ["Analysis", "ShellAnalyzer", "Surroundings"]


class Analysis(Struct, frozen=True):
    effects: list[Effect]
    commands: list[list[str]]
    """Each simple command, as written and unwrapped: the program's basename, then all but its global options."""
    contents: dict[str, str] = {}
    """The whole new text of each written file for which the command spells it out."""
    steps: list[ShellStep] = []

    @property
    def tier(self) -> Tier:
        return highest_tier(effect.tier for effect in self.effects)


class ShellAnalyzer:
    """Safe to share between threads. Of several `tool_files`, a later one's rules are tried first."""

    def __init__(self, tool_files: Sequence[ToolsFile] = ()) -> None:
        self._catalog = Catalog(tool_files)

    def knows(self, program: str) -> bool:
        return self._catalog.find(program) is not None

    def analyze(self, command: str | list[str], surroundings: Surroundings) -> Analysis:
        """Takes shell text, or a program's words. Never runs or raises: what is not understood is irreversible."""
        ledger = Ledger(surroundings)
        walker = Walker(self._catalog, ledger)
        scope = Scope(surroundings.cwd, environ={**surroundings.environ, "HOME": ledger.places.home})
        try:
            if isinstance(command, str):
                walker.program(command, scope)
            else:
                walker.script = parse("")
                walker.run_words([MARKS.sub("", word) for word in command], scope, "")
        except Unreadable as reason:
            ledger.effects.append(Effect("run", "irreversible", str(reason)))
        except RecursionError:
            ledger.effects.append(Effect("run", "irreversible", "is nested too deeply to analyse"))
        for index, effect in enumerate(ledger.effects):
            if effect.command == len(ledger.commands):  # An input redirect that no command followed.
                ledger.effects[index] = structs.replace(effect, command=None)
        contents = {
            path: text
            for path, text in ledger.texts.items()
            if is_known(text) and type(text) is not Listing and all(mishap for _, mishap in walker.instead_of(text))
        }
        return Analysis(ledger.effects, ledger.commands, contents, ledger.steps)

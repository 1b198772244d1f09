"""Shows a rule on `command` the commands in scripts that it names. A trace has no room for all of them."""

from collections.abc import Iterator, Sequence
from typing import Literal

from goppi.core.command_patterns import CommandPattern
from goppi.core.conditions import When
from goppi.core.hooks import Hook
from goppi.core.records import Facts
from goppi.core.tiers import Effect
from goppi.shell.steps import ShellStep
from goppi.shell.values import shown


class ScriptCommands:
    def __init__(self, hooks: Sequence[Hook]) -> None:
        rules = (hook.when for hook in hooks if hook.when and hook.kind in ("rule", "custom"))
        self._patterns = [CommandPattern(source) for when in rules for source in _sought(when)]

    def add_to(self, facts: Facts, steps: Sequence[ShellStep]) -> None:
        for step in steps if self._patterns else ():
            words = [shown(word) for word in (step.program, *step.words[step.start :])] if step.is_in_script else []
            if words and words not in facts.commands and any(pattern.matches(words) for pattern in self._patterns):
                kind: Literal["read", "run"] = "read" if step.changes.only_reads else "run"
                summary = f"starts a script that runs {' '.join(words[:2])[:80]}"
                facts.effects = [*facts.effects, Effect(kind, "read", summary, command=len(facts.commands))]
                facts.commands = [*facts.commands, words]


def _sought(when: When) -> Iterator[str]:
    yield from when.command or ()
    for inner in when.any or ():
        yield from _sought(inner)

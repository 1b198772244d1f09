"""Finds what is known about a program: the user's entries first, then those in `programs/`."""

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from goppi.core.patterns import name_matcher
from goppi.core.programs import PATH_KEYS, Behaviour, ProgramRule, ProgramSpec
from goppi.core.settings import ToolsFile
from goppi.shell.arguments import Arguments

FOLDER = Path(__file__).with_name("programs")
_ENTRY = re.compile(r"""^  ("[^"]+"|[^ #:\n][^:\n]*):(.*\n(?:   .*\n)*)""", re.MULTILINE)
_VARIANT = re.compile(r"(?:[\d.]+|\.exe|\.cmd)$|(?<=^mkfs)\..*|^(kafka-.*)\.sh$")
Matcher = Callable[[str], object]


class Action:
    """A behaviour with its lists split, and with what a rule inherits from its program filled in."""

    def __init__(self, spec: Behaviour, program: ProgramSpec) -> None:
        self.spec = spec
        self.sends = bool(program.sends if spec.sends is None else spec.sends)
        self.chdir = f"{program.chdir} {spec.chdir if spec is not program else ''}".split()
        self.dry_run = [
            "--dry-run",
            "--dryrun",
            "--what-if",
            "-WhatIf",
            *program.dry_run.split(),
            *spec.dry_run.split(),
        ]
        self.paths = [(key, getattr(spec, key).split()) for key in PATH_KEYS if getattr(spec, key)]
        self.script = spec.script.split()
        selected = [word for _, words in self.paths for word in words] + self.script
        declared = f"{program.global_options} {program.takes_value} {spec.takes_value}".split()
        self.takes_value = frozenset([*declared, *self.chdir, *(word for word in selected if word[0] == "-")])


class Rule(Action):
    def __init__(self, spec: ProgramRule, program: ProgramSpec) -> None:
        super().__init__(spec, program)
        words = spec.match.split()
        self._operands = [None if word == "**" else name_matcher(word.split("|")) for word in words if word[0] != "-"]
        self._options = [[_option(choice) for choice in word.split("|")] for word in words if word[0] == "-"]
        self._unless = [_option(word) for word in spec.unless.split()]
        self.first = self._operands[0] if self._operands else None

    def matches(self, arguments: Arguments) -> int | None:
        """How many operands the rule's words cover, or None if it does not apply."""
        for choices in self._options:
            if not _any_given(choices, arguments):
                return None
        if self._unless and _any_given(self._unless, arguments):
            return None
        position, skips = 0, False
        operands = arguments.operands
        for matches in self._operands:
            if matches is None:
                skips = True
                continue
            while skips and position < len(operands) and not matches(operands[position]):
                position += 1
            if position == len(operands) or not matches(operands[position]):
                return None
            position, skips = position + 1, False
        return position


class Program:
    def __init__(self, specs: Sequence[ProgramSpec]) -> None:
        """Of several entries the first wins. One that gives its own tier or effects hides those after it."""
        deciding = next((index for index, spec in enumerate(specs) if _decides(spec)), len(specs) - 1)
        self.default = Action(specs[deciding], specs[deciding])
        self.rules = [Rule(rule, spec) for spec in specs[: deciding + 1] for rule in spec.rules]
        self.global_options = frozenset(word for spec in specs for word in spec.global_options.split())
        declared = (word for spec in specs for word in spec.takes_value.split())
        self.takes_value = self.default.takes_value.union(self.global_options, declared)
        self._rules_by_first: dict[str, list[Rule]] = {}

    def rules_for(self, first: str) -> list[Rule]:
        """The rules that can apply to a command with this first operand."""
        rules = self._rules_by_first.get(first)
        if rules is None:
            rules = [rule for rule in self.rules if rule.first is None or rule.first(first)]
            if len(self._rules_by_first) < 200 and len(first) < 40:
                self._rules_by_first[first] = rules
        return rules


class Catalog:
    def __init__(self, tool_files: Sequence[ToolsFile]) -> None:
        self._own: dict[str, list[ProgramSpec]] = {}
        self._programs: dict[str, Program] = {}
        for file in tool_files:
            for names, spec in file.programs.items():
                for name in names.replace(",", " ").split():
                    self._own.setdefault(name.rpartition("/")[2], []).insert(0, spec)

    def is_users(self, name: str, action: Action | None) -> bool:
        """Whether the user's own entry gives the tier."""
        specs = (each for spec in self._own.get(name, ()) for each in (spec, *spec.rules))
        return action is not None and bool(action.spec.tier) and any(each is action.spec for each in specs)

    def find(self, name: str) -> Program | None:
        """Also finds `python` for `python3.12`, `mkfs` for `mkfs.ext4` and `kafka-topics` for `kafka-topics.sh`."""
        if program := self._programs.get(name):
            return program
        for known in (name, _VARIANT.sub(r"\1", name[:100])):
            entry = _entries().get(known)
            if known in self._own:
                program = Program([*self._own[known], *([_spec(entry)] if entry else [])])
            elif entry:
                program = _built_in(entry)
            if program:
                self._programs[known] = program
                return program
        return None


@functools.cache
def _entries() -> dict[str, str]:
    """The YAML text of each built-in program. Parsing it all would cost a cold start more than the analysis does."""
    return {
        name: body
        for file in FOLDER.glob("*.yaml")
        for names, body in _ENTRY.findall(file.read_text("utf-8"))
        for name in names.strip('"').split()
    }


def _spec(entry: str) -> ProgramSpec:
    import yaml

    data = yaml.load(entry, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    return msgspec.convert({"tier": data} if isinstance(data, str) else data, ProgramSpec, strict=False)


@functools.cache
def _built_in(entry: str) -> Program:
    return Program([_spec(entry)])


def _decides(spec: ProgramSpec) -> bool:
    return spec.wraps is not None or any(getattr(spec, key) for key in ("tier", "analyzer", "script", *PATH_KEYS))


def _option(word: str) -> tuple[str, Matcher | None]:
    name, _, value = word.partition("=")
    return name, name_matcher([value]) if value else None


def _any_given(choices: list[tuple[str, Matcher | None]], arguments: Arguments) -> bool:
    for name, matches in choices:
        if name[-1] == "*" and any(given.startswith(name[:-1]) for given in arguments.options):
            return True
        values = arguments.options.get(name)
        if values is not None and (matches is None or any(map(matches, values))):
            return True
    return False

"""The recipes that make would run for its goals, those of their prerequisites first."""

import os.path
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from goppi.shell.arguments import Arguments
from goppi.shell.call import Call
from goppi.shell.file_texts import FileText
from goppi.shell.started.files import nearest, opened, path_of
from goppi.shell.started.make_variables import Variables, closing, split_arguments, stem
from goppi.shell.values import is_known, unknown

MAX_INCLUDES = 30
MAX_TARGETS = 300
_FILE_OPTIONS = ("-f", "--file", "--makefile")
_TAKES_VALUE = (*_FILE_OPTIONS, "-C", "--directory", "-I", "-o", "-W")
_ASSIGNMENT = re.compile(r"((?:(?:export|override|private)\s+)*)([^\s:#=]+?)\s*(:{0,3}=|[?+!]=)\s*(.*)", re.DOTALL)
_CONDITION = re.compile(r"(else\b\s*)?(?:(ifn?eq|ifn?def)\b\s*(.*))?")
_DEFINE = re.compile(r"(?:(?:export|override)\s+)*define\s+([^\s:?+=]+)")
_INCLUDE = re.compile(r"[-s]?include\s+(.*)")
_LINE = re.compile(r"(?:[^\n\\]|\\.?)*+\n?", re.DOTALL)


@dataclass
class _Rule:
    needs: list[str] = field(default_factory=list)
    recipe: list[FileText] = field(default_factory=list)
    assignments: list[tuple[str, str, str]] = field(default_factory=list)
    stem: str = ""


def follow_make(call: Call) -> None:
    arguments = Arguments(call.arguments.words, _TAKES_VALUE)
    if arguments.has("-q", "--question", "-t", "--touch", "--recon"):
        return
    given = dict(word.split("=", 1) for word in arguments.operands if "=" in word)
    goals = [word for word in arguments.operands if "=" not in word and not word.isdecimal()]
    paths = [path_of(call, word) for word in arguments.values(*_FILE_OPTIONS)]
    makefile = _Makefile(call, given, goals)
    for path in paths or [nearest(call, "GNUmakefile", "makefile", "Makefile", climbs=False)]:
        makefile.include(path)
    makefile.note_what_it_builds()
    for goal in goals or makefile.default_goal():
        makefile.make(goal)


class _Makefile:
    def __init__(self, call: Call, given: dict[str, str], goals: list[str]) -> None:
        self._call, self._given = call, given
        self._variables = Variables(call.scope, given)
        self._variables.values["MAKECMDGOALS"] = " ".join(goals)
        self._rules: dict[str, _Rule] = {}
        self._exported: set[str] = set(given)
        self._includes = 0
        self._made: set[str] = set()

    def include(self, path: str | None) -> None:
        self._includes += 1
        if path and self._includes <= MAX_INCLUDES and (text := opened(self._call, path)) is not None:
            self._variables.assign("MAKEFILE_LIST", "+=", path)
            self._read(text, hides_values=".env" in os.path.basename(path))
        else:
            self._variables.has_gaps = True

    def _read(self, text: FileText, hides_values: bool) -> None:
        lines = _lines(text)
        current: list[_Rule] = []
        branches: list[bool | None] = []
        """For each open condition: True in the branch that is taken, False before it and None after it."""
        for number, raw in lines:
            if raw.startswith("\t") and current:
                for rule in current if all(branches) else ():
                    rule.recipe.append(FileText(raw[1:].replace("\\\n\t", "\\\n"), text.file, number))
                continue
            line = re.split(r"(?<!\\)#", re.sub(r"\s*\\\n\s*", " ", raw))[0].strip()
            if not line:
                continue
            if found := _DEFINE.match(line):
                body = "\n".join(_until_endef(lines))
                if all(branches):
                    self._variables.assign(found[1], "=", body)
            elif line == "endif":
                del branches[-1:]
            elif found := _CONDITION.fullmatch(line):
                is_open = branches.pop() is False if found[1] and branches else True
                branches.append(all(branches) and self._holds(found[2], found[3]) if is_open else None)
            elif all(branches):
                current = self._statement(FileText(line, text.file, number), hides_values)

    def _holds(self, kind: str | None, text: str) -> bool:
        if kind is None:
            return True
        expand = self._variables.expand
        if kind.endswith("def"):
            return bool(self._variables.raw(expand(text).strip())) == (kind == "ifdef")
        sides = split_arguments(text[1:-1]) if text.startswith("(") else re.findall(r"""["'](.*?)["']""", text)
        return (len({expand(side).strip() for side in sides}) == 1) == (kind == "ifeq")

    def _statement(self, line: FileText, hides_values: bool) -> list[_Rule]:
        """Returns the rules to which the recipe lines that follow belong."""
        variables = self._variables
        if found := _ASSIGNMENT.fullmatch(line):
            name = variables.expand(found[2])
            variables.assign(name, found[3], unknown(f"${name}") if hides_values else found[4])
            self._exported.update([name] if "export" in found[1] else [])
        elif found := _INCLUDE.fullmatch(line):
            for word in variables.expand(found[1]).split():
                for each in variables.expand(f"$(wildcard {word})").split() or [word]:
                    self.include(path_of(self._call, each))
        elif line.split()[0] == "export":
            self._exported.update(line.split()[1:] or variables.values)
        elif (colon := _colon(line)) >= 0:
            return self._rule(variables.expand(line[:colon]).split(), line[colon:], line)
        else:
            variables.expand(line)
        return []

    def _rule(self, targets: list[str], rest: str, line: FileText) -> list[_Rule]:
        is_added, rest = rest.startswith("::"), rest.lstrip(":").strip()
        rules = [self._rules.setdefault(target, _Rule()) for target in targets]
        if found := _ASSIGNMENT.fullmatch(rest):
            for rule in rules:
                rule.assignments.append((found[2], found[3], found[4]))
            self._exported.update([found[2]] if "export" in found[1] else [])
            return []
        needs, _, recipe = rest.partition(";")
        pattern, _, needs = self._variables.expand(needs).rpartition(":")
        for target, rule in zip(targets, rules, strict=True):
            rule.stem = stem(pattern.strip(), target) or rule.stem
            rule.needs += [word.replace("%", rule.stem) if pattern else word for word in needs.split() if word != "|"]
            if recipe.strip():
                rule.recipe = [*(rule.recipe if is_added else ()), FileText(recipe, line.file, line.line)]
        return rules

    def note_what_it_builds(self) -> None:
        phony, folder = self._rules.get(".PHONY", _Rule()).needs, self._call.scope.cwd
        names = {name for name, rule in self._rules.items() if rule.recipe and rule.needs}.difference(phony)
        paths = (os.path.normpath(os.path.join(folder, name)) for name in sorted(names)[:MAX_TARGETS])
        self._call.shell.reading.built.update(filter(os.path.isfile, paths))

    def default_goal(self) -> list[str]:
        named = self._variables.expand(self._variables.raw(".DEFAULT_GOAL")).split()
        ordinary = (name for name, rule in self._rules.items() if name[0] != "." and (rule.needs or rule.recipe))
        return named or [name for name in ordinary if "%" not in name][:1]

    def make(self, target: str, is_goal: bool = True) -> None:
        if target in self._made or len(self._made) >= MAX_TARGETS or not (rule := self._rule_for(target, is_goal)):
            return
        self._made.add(target)
        variables, outer = self._variables, self._variables.values
        variables.values = outer.copy() if rule.assignments else outer
        for assignment in rule.assignments:
            variables.assign(*assignment)
        for need in rule.needs:
            self.make(need, is_goal=False)
        if not self._is_up_to_date(target, rule):
            self._run(target, rule)
        variables.values = outer

    def _rule_for(self, target: str, is_goal: bool) -> _Rule | None:
        """Patterns such as `%.o` only compile, so they are followed only for a goal."""
        rule = self._rules.get(target)
        if (rule and (rule.recipe or rule.needs)) or not is_known(target) or ("." in target and not is_goal):
            return rule
        for pattern, each in self._rules.items():
            if "%" in pattern and each.recipe and (is_goal or pattern != "%") and (part := stem(pattern, target)):
                return _Rule([need.replace("%", part) for need in each.needs], each.recipe, each.assignments, part)
        return rule

    def _is_up_to_date(self, target: str, rule: _Rule) -> bool:
        phony = self._rules.get(".PHONY", _Rule()).needs
        if self._call.arguments.has("-B", "--always-make") or any(name in phony for name in (target, *rule.needs)):
            return False
        try:
            own, *others = (os.path.getmtime(path_of(self._call, name) or "") for name in (target, *rule.needs))
        except OSError:
            return False
        return all(other <= own for other in others)

    def _run(self, target: str, rule: _Rule) -> None:
        call, expand, needs = self._call, self._variables.expand, " ".join(rule.needs)
        local = {"@": target, "<": "".join(rule.needs[:1]), "^": needs, "+": needs, "?": needs, "*": rule.stem}
        local |= {"@D": os.path.dirname(target) or ".", "@F": os.path.basename(target)}
        start = call.scope.new_shell()
        for name in filter(str.isidentifier, self._exported):
            start.assign(name, expand(f"$({name})"), exports=True)
        is_one_shell = ".ONESHELL" in self._rules
        if is_one_shell and rule.recipe:
            recipe = [FileText("\n".join(rule.recipe), rule.recipe[0].file, rule.recipe[0].line)]
        else:
            recipe = rule.recipe
        for line in recipe:
            commands = [each.lstrip("@+- \t") for _, each in _lines(expand(line, local))]
            for command in ["\n".join(commands)] if is_one_shell else filter(None, commands):
                call.run_in(FileText(command, line.file, line.line), start.copy(), call.stdin)


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Each with its number. A line that ends in a backslash goes on."""
    number = 1
    for found in _LINE.finditer(text):
        yield number, found[0].removesuffix("\n")
        number += found[0].count("\n")


def _until_endef(lines: Iterator[tuple[int, str]]) -> Iterator[str]:
    for _, line in lines:
        if line.split()[:1] == ["endef"]:
            return
        yield line


def _colon(line: str) -> int:
    """The first that is not within a variable or a function."""
    at = 0
    while found := re.compile(r":|\$[({]").search(line, at):
        if found[0] == ":":
            return found.start()
        at = closing(line, found.start() + 1)
    return -1

"""Turns what a rule means into a hook, unless the repository gives reason to doubt it."""

import re
from pathlib import PurePosixPath

from msgspec import Struct

from goppi.core.command_patterns import CommandPattern
from goppi.core.patterns import path_matcher
from goppi.drafting import hooks
from goppi.drafting.checks import LOCK_FILES, CheckCommand
from goppi.drafting.hooks import HookDraft
from goppi.drafting.instructions import Statement
from goppi.drafting.meanings import DEFAULT_BRANCH, RIVALS, Meaning
from goppi.drafting.reading_forms import forms_of
from goppi.drafting.repository import Repository
from goppi.files.kinds import is_lock_file
from goppi.shell.analysis import ShellAnalyzer, Surroundings

_RUN_BY_OTHERS = re.compile(r"python3?|pytest|jest|vitest|npx")
"""A rule against these asks for a wrapper such as `uv run`, and a hook would refuse the wrapped command too."""
_INSTALLING = {"pip": ["install"], "npm": ["install", "i", "ci"]}
_EVERYDAY = {"git commit", "git push", "git add", "git checkout", "git", "rm", "make", "go", "cargo", "docker", "curl"}
_MADE_BY_PROGRAMS = re.compile(
    r"generat|regenerat|생성|\b(dist|build|out|target|vendor|node_modules)/|package\.json|pyproject|go\.(mod|sum)", re.I
)


class Proposal(Struct):
    hook: HookDraft
    observes: bool = False


class RuleHooks:
    def __init__(self, repository: Repository, checks: dict[str, CheckCommand]) -> None:
        self._repository, self._checks = repository, checks
        self._shell = ShellAnalyzer()
        self._managers = {
            LOCK_FILES[name] for path in repository.files if (name := PurePosixPath(path).name) in LOCK_FILES
        }

    def covering(self, meaning: Meaning) -> str | None:
        """The hook that is there in any case."""
        if meaning.kind == "tests" and meaning.names == ("done",) and self._checks:
            return f"{next(iter(self._checks)).removeprefix('project_')}_pass"
        return "secrets" if meaning.kind == "secrets" else None

    def propose(self, meaning: Meaning, statement: Statement) -> Proposal | None:
        repository, names = self._repository, list(meaning.names)
        if meaning.kind in ("push", "commit_on", "force_push"):
            names = [(repository.default_branch or "main") if name == DEFAULT_BRANCH else name for name in names]
        match meaning.kind:
            case "push" | "commit_on":
                # Where commits may not be made on a branch, a merge may still be pushed to it.
                return Proposal(hooks.push_hook(names, meaning.asks), observes=meaning.kind == "commit_on")
            case "force_push":
                return Proposal(hooks.force_push_hook(names, meaning.asks))
            case "command":
                return self._against_commands(names, meaning.asks, statement)
            case "only_tool":
                return self._against_rivals(names[0], statement)
            case "tests" if self._checks:
                verb = "commit" if "commit" in names else "push"
                return Proposal(hooks.git_gate(verb, list(self._checks)))
            case "migrations" if repository.migrations and not meaning.asks:
                return Proposal(hooks.migrations_hook(repository.migrations, repository))
            case "generated" if globs := repository.generated:
                return Proposal(hooks.files_hook("generated_files", globs, repository, by_hand=True, asks=meaning.asks))
            case "edit" | "read":
                return self._on_paths(meaning, statement)
        return None

    def _on_paths(self, meaning: Meaning, statement: Statement) -> Proposal | None:
        repository = self._repository
        globs = [glob for name in meaning.names if (glob := repository.glob_for(name))]
        if len(globs) < len(meaning.names):
            return None
        globs += ["!.env.example"] if any(".env" in glob and "*" in glob for glob in globs) else []
        if meaning.kind == "read":
            return Proposal(hooks.unread_hook(globs, meaning.asks), observes=True)
        if (
            all(re.search(r"migrat|alembic", glob, re.I) for glob in globs)
            and repository.first_match(globs)
            and not meaning.asks
        ):
            is_named = path_matcher(globs)
            known = [each for each in repository.migrations if is_named(f"/project/{each.lstrip('!')}", "/project")]
            same = known and all(repository.first_match([glob]) == repository.first_match(known) for glob in globs)
            return Proposal(hooks.migrations_hook(known if same else globs, repository))
        is_made = _MADE_BY_PROGRAMS.search(f"{statement.paragraph} {' '.join(globs)}") or any(map(is_lock_file, globs))
        return Proposal(
            hooks.files_hook("", globs, repository, by_hand=meaning.by_hand or bool(is_made), asks=meaning.asks)
        )

    def _against_rivals(self, tool: str, statement: Statement) -> Proposal | None:
        """The rule does not name them, so the hook observes, and only where they would install something."""
        rivals = [each for group in RIVALS if tool in group for each in group if each not in (tool, *self._managers)]
        commands = [f"{each} {verb}" for each in reversed(rivals) for verb in _INSTALLING.get(each, ["install", "add"])]
        proposal = self._against_commands(commands, False, statement) if commands and tool != "pip" else None
        return proposal and Proposal(proposal.hook | {"id": f"only_{tool}"}, observes=True)

    def _against_commands(self, commands: list[str], asks: bool, statement: Statement) -> Proposal | None:
        if any(
            _RUN_BY_OTHERS.fullmatch(command.split()[0]) and " -m pip" not in command and not command.startswith("npx ")
            for command in commands
        ):
            return None
        spans = re.findall(r"`([^`]+)`", statement.paragraph)
        advised = [
            span for span in spans if not any(span.lower().startswith(each.lower().rstrip("*")) for each in commands)
        ]
        # "Never `git push`; use `git push --dry-run`" advises what the hook would refuse.
        narrower = re.findall(
            r"(?:\b[Uu]se|\b[Rr]un|대신) `([^`]+)`", re.sub(r"(?i)(never|not|n't) (use|run)", "", statement.paragraph)
        )
        if any(
            self._refuses(commands, line)
            for line in (*advised, *narrower, *(each.run for each in self._checks.values()))
        ):
            return None
        if "pip" in commands:
            commands = [*commands, "python -m pip"]
        elif "pip install" in commands:
            commands = [*commands, "python -m pip install"]
        programs = {command.split()[0] for command in commands}
        is_doubtful = not _EVERYDAY.isdisjoint(commands) or any(
            each in self._managers for each in programs if each in commands
        )
        usable = (span for span in advised if re.fullmatch(r"[a-z][\w ./:-]+", span) and " " in span)
        fallback = (
            "uv pip install requests"
            if "pip" in programs
            else "pnpm install"
            if programs & {"npm", "yarn"}
            else "git status"
        )
        allowed = next(line for line in (*usable, fallback, "ls") if not self._refuses(commands, line))
        forms = {command: forms_of(command, self._shell) for command in commands}
        return Proposal(hooks.command_hook(forms, asks, allowed), observes=is_doubtful)

    def _refuses(self, commands: list[str], line: str) -> bool:
        parsed = self._shell.analyze(line, Surroundings("/project", "/project", set(), {})).commands
        return any(CommandPattern(command).matches(words) for command in commands for words in parsed)

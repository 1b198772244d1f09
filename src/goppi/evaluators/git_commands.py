"""The git commands in a shell call, taken apart."""

import os
from collections.abc import Iterator, Sequence

from goppi.core.events import Event
from goppi.core.patterns import relative_to
from goppi.core.records import Facts
from goppi.evaluators.subjects import CannotEvaluate
from goppi.files.digests import Coverage
from goppi.files.listing import GitError, git

_REWRITING = frozenset(
    {"am", "apply", "checkout", "cherry-pick", "merge", "mv", "pull", "rebase", "reset", "restore", "revert", "rm"}
    | {"stash", "switch"}
)
_OPTIONS_WITH_VALUE = frozenset(
    {"-C", "-c", "-o", "--push-option", "--repo", "--receive-pack", "--exec"}
    | {"-m", "--message", "-F", "--file", "--author", "--date", "--trailer", "--fixup", "--squash", "--cleanup"}
    | {"--reuse-message", "--reedit-message", "--template"}
)


class GitCommand:
    def __init__(self, words: Sequence[str], cwd: str) -> None:
        self.cwd, self.words = cwd, list(words[1:])
        self.options: set[str] = set()
        operands: list[str] = []
        rest = iter(words[1:])
        for word in rest:
            if not word.startswith("-"):
                operands.append(word)
                continue
            options = [word] if word.startswith("--") else [f"-{letter}" for letter in word[1:]]
            taking = next((index for index, option in enumerate(options) if option in _OPTIONS_WITH_VALUE), None)
            self.options.update(options[: None if taking is None else taking + 1])
            if taking == len(options) - 1:
                next(rest, None)
        self.name, *self.operands = operands or [""]

    def has(self, *options: str) -> bool:
        return not self.options.isdisjoint(options)


def git_commands(event: Event, facts: Facts, root: str) -> Iterator[tuple[int, GitCommand]]:
    cwd = os.path.normpath(os.path.join(root, event.cwd or ""))
    entered = {each.command: each.path for each in facts.effects if each.kind == "read" and each.path}
    for index, words in enumerate(facts.commands):
        folder = entered.get(index)  # For git, that of its -C, which the analysis has taken out of the words.
        folder = folder if folder and os.path.isdir(folder) else cwd
        if words[0] in ("cd", "pushd"):
            cwd = folder
        elif words[0] == "git":
            yield index, GitCommand(words, folder)


def commands_before(
    gated: int, commands: list[tuple[int, GitCommand]], facts: Facts, coverage: Coverage
) -> list[GitCommand]:
    """The git commands ahead of a push or a commit, provided that nothing ahead of it changes covered files."""
    action = dict(commands)[gated].name
    unstaging = {index for index, each in commands if each.name == "rm" and each.has("--cached")}
    for effect in facts.effects:
        is_earlier_write = effect.kind in ("write", "delete") and (effect.command or 0) < gated
        name = relative_to(effect.path, coverage.root) if effect.path else "/"
        if is_earlier_write and name[0] != "/" and coverage.includes(name) and effect.command not in unstaging:
            raise ask_for_it_alone(f"changes {name}", action)
    earlier = {index: each for index, each in commands if index < gated}
    for index, each in earlier.items():
        is_followed = _names_a_new_branch(each) or (action == "commit" and index in unstaging)
        if each.name in _REWRITING and not is_followed:
            raise ask_for_it_alone(f"runs `git {each.name}`", action)
    return list(earlier.values())


def ask_for_it_alone(deed: str, action: str) -> CannotEvaluate:
    return CannotEvaluate(
        f"This command {deed} first, so goppi cannot check what it would {action}. "
        f"Run the {action} as a command of its own."
    )


def _names_a_new_branch(command: GitCommand) -> bool:
    starts_here = len(command.operands) <= (command.name == "checkout")  # `switch -c` has taken its value already.
    return command.name in ("checkout", "switch") and command.has("-b", "-c") and starts_here


def pushed_sources(push: GitCommand, cwd: str) -> list[str]:
    if push.has("-d", "--delete"):
        return []
    if push.has("--all", "--branches", "--mirror"):
        return git(cwd, "for-each-ref", "--format=%(refname)", "refs/heads").decode().split()
    refspecs = [each for each in push.operands[1:] if each != "tag"] or ["HEAD"]
    return [source for refspec in refspecs if (source := refspec.lstrip("+").partition(":")[0])]


def ask_git(cwd: str, *arguments: str) -> str:
    """Empty where git has no answer."""
    try:
        return os.fsdecode(git(cwd, *arguments)).strip()
    except GitError:
        return ""

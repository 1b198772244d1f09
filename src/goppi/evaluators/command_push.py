"""What a `git push` sends, where that differs from the files on disk."""

import os
from collections.abc import Iterator, Sequence

from goppi.core.evaluation import Sample
from goppi.core.patterns import is_within, relative_to
from goppi.evaluators.command_files import Coverage, Digests
from goppi.evaluators.subjects import CannotEvaluate
from goppi.system.project_files import GitError, git, split_names

_REWRITING = frozenset(
    {"am", "apply", "checkout", "cherry-pick", "merge", "mv", "pull", "rebase", "reset", "restore", "revert", "rm"}
    | {"stash", "switch"}
)
_OPTIONS_WITH_VALUE = frozenset(
    {"-C", "-c", "-o", "--push-option", "--repo", "--receive-pack", "--exec", "--git-dir", "--work-tree"}
    | {"-m", "--message", "-F", "--file", "--author", "--date", "--trailer"}
)
_HOST_FOLDERS = (".claude/", ".codex/")
_PUSH_ALONE = "so goppi cannot check what it would push. Run the push as a command of its own."


class _Git:
    """One git command, taken apart."""

    def __init__(self, words: Sequence[str], cwd: str) -> None:
        self.cwd = cwd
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
                value = next(rest, "")
                if word == "-C" and not operands:
                    self.cwd = os.path.join(self.cwd, value)
        self.name, *self.operands = operands or [""]

    def has(self, *options: str) -> bool:
        return not self.options.isdisjoint(options)


def pushed_contents(sample: Sample, coverage: Coverage, on_disk: Digests) -> list[Digests] | None:
    """The covered files in each commit that the call pushes. None if it is not a push. Raises `CannotEvaluate`."""
    if sample.event.event != "pre_tool_use":
        return None
    commands = list(_git_commands(sample))
    pushes = [(index, each) for index, each in commands if each.name == "push"]
    if not pushes:
        return None
    try:
        return [
            content
            for index, push in pushes
            for content in _contents(push, _before(index, commands, sample, coverage), coverage, on_disk)
        ]
    except GitError as error:
        raise CannotEvaluate(f"goppi cannot tell what this would push ({error}). Name a branch that exists.") from None


def _git_commands(sample: Sample) -> Iterator[tuple[int, _Git]]:
    cwd = os.path.join(sample.root, sample.event.cwd or "")
    for index, words in enumerate(sample.facts.commands):
        if words[0] == "cd" and len(words) == 2:
            cwd = os.path.join(cwd, os.path.expanduser(words[1]))
        elif words[0] == "git":
            yield index, _Git(words, cwd)


def _before(push: int, commands: list[tuple[int, _Git]], sample: Sample, coverage: Coverage) -> list[_Git]:
    """The git commands ahead of the push, provided that nothing ahead of it changes covered files."""
    for effect in sample.facts.effects:
        is_earlier_write = effect.kind in ("write", "delete") and (effect.command or 0) < push
        name = relative_to(effect.path, coverage.root) if effect.path else "/"
        if is_earlier_write and name[0] != "/" and coverage.includes(name):
            raise CannotEvaluate(f"This command changes {name} first, {_PUSH_ALONE}")
    earlier = [each for index, each in commands if index < push]
    for each in earlier:
        if each.name in _REWRITING and not _names_a_new_branch(each):
            raise CannotEvaluate(f"This command runs `git {each.name}` first, {_PUSH_ALONE}")
    return earlier


def _names_a_new_branch(command: _Git) -> bool:
    starts_here = len(command.operands) <= (command.name == "checkout")  # `switch -c` has taken its value already.
    return command.name in ("checkout", "switch") and command.has("-b", "-c") and starts_here


def _contents(push: _Git, earlier: list[_Git], coverage: Coverage, on_disk: Digests) -> Iterator[Digests]:
    commits_first = any(each.name == "commit" for each in earlier)
    makes_ref = any(each.name in ("checkout", "switch", "tag", "branch") for each in earlier)
    for source in _sources(push):
        is_head = source == "HEAD" or _full_name(push.cwd, source) in (_full_name(push.cwd, "HEAD"), *[""] * makes_ref)
        if is_head and commits_first:
            staged = git(coverage.root, "ls-files", "-z", "--stage")
            yield _laid_over(on_disk, staged, [], coverage, taken_from_disk=_added_by(earlier, coverage.root))
        else:
            revision = f"{'HEAD' if is_head else source}^{{commit}}"
            commit = git(push.cwd, "rev-parse", "--verify", "--end-of-options", revision).decode().strip()
            yield _laid_over(on_disk, git(coverage.root, "ls-tree", "-rz", commit), [commit], coverage, set())


def _sources(push: _Git) -> list[str]:
    if push.has("-d", "--delete"):
        return []
    if push.has("--all", "--branches", "--mirror"):
        return git(push.cwd, "for-each-ref", "--format=%(refname)", "refs/heads").decode().split()
    refspecs = [each for each in push.operands[1:] if each != "tag"] or ["HEAD"]
    return [source for refspec in refspecs if (source := refspec.lstrip("+").partition(":")[0])]


def _full_name(cwd: str, source: str) -> str:
    """Empty for a name that does not exist yet."""
    try:
        return git(cwd, "rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", source).decode() or source
    except GitError:
        return ""


def _added_by(commands: list[_Git], root: str) -> set[str]:
    """The files that these commands commit as they are on disk."""
    last_commit = max(index for index, each in enumerate(commands) if each.name == "commit")
    added: set[str] = set()
    for each in commands[: last_commit + 1]:
        if each.name == "commit" and each.operands:
            raise CannotEvaluate(f"This command commits single files first, {_PUSH_ALONE}")
        is_everything = each.has("-A", "-a", "--all", "-u", "--update")
        if each.name in ("add", "commit") and (each.operands or is_everything):
            new = ["--others", "--exclude-standard"] if each.name == "add" and not each.has("-u", "--update") else []
            listed = split_names(git(each.cwd, "ls-files", "-z", "--cached", *new, "--", *(each.operands or [":/"])))
            paths = (os.path.normpath(os.path.join(each.cwd, name)) for name in listed)
            added.update(relative_to(path, root) for path in paths if is_within(path, root))
    return added


def _laid_over(
    on_disk: Digests, listing: bytes, commit: list[str], coverage: Coverage, taken_from_disk: set[str]
) -> Digests:
    """`on_disk`, with the commit's or the index's version of each file in which git sees a difference."""
    stored = {}
    for entry in split_names(listing):
        details, _, name = entry.partition("\t")
        mode, *fields = details.split()
        stored[name] = f"{mode} {max(fields, key=len)}"
    # Asking git, and not comparing blob ids, allows for its line-ending and LFS filters.
    differing = split_names(
        git(coverage.root, "diff", "-z", "--name-only", "--no-renames", "--relative", *commit, "--")
    )
    untracked = split_names(git(coverage.root, "ls-files", "-z", "--others", "--exclude-standard"))
    differing += [name for name in untracked if not name.startswith((f"{coverage.workspace}/", *_HOST_FOLDERS))]
    content = dict(on_disk)
    for name in filter(coverage.includes, set(differing) - taken_from_disk):
        content.pop(name, None)
        if name in stored:
            content[name] = stored[name]
    return content

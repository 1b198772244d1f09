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
    {"-C", "-c", "-o", "--push-option", "--repo", "--receive-pack", "--exec"}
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
                next(rest, None)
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
        raise CannotEvaluate(f"What this would push cannot be compared with the project's files ({error}).") from None


def _git_commands(sample: Sample) -> Iterator[tuple[int, _Git]]:
    cwd = os.path.join(sample.root, sample.event.cwd or "")
    entered = {each.command: each.path for each in sample.facts.effects if each.kind == "read" and each.path}
    for index, words in enumerate(sample.facts.commands):
        folder = entered.get(index)  # For git, that of its -C, which the analysis has taken out of the words.
        folder = folder if folder and os.path.isdir(folder) else cwd
        if words[0] in ("cd", "pushd"):
            cwd = folder
        elif words[0] == "git":
            yield index, _Git(words, folder)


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
    cwd = push.cwd if os.path.isdir(push.cwd) else coverage.root
    head = _ask(cwd, "rev-parse", "--verify", "HEAD")
    if not head:  # No repository, or no commit yet: whatever gets pushed comes from the disk.
        yield on_disk
        return
    # A repository inside the project is compared in its own folder. Another worktree's commit is compared here.
    top = _ask(cwd, "rev-parse", "--show-toplevel")
    folder = top if top and is_within(top, coverage.root) else coverage.root
    commits_first = any(each.name == "commit" for each in earlier)
    branch = _ask(cwd, "symbolic-ref", "--short", "HEAD")
    for source in _sources(push, cwd):
        # A name that does not exist yet is one that this command gives to HEAD, or a variable.
        commit = _ask(cwd, "rev-parse", "--verify", "--end-of-options", f"{source}^{{commit}}")
        if commits_first and (not commit or source.removeprefix("refs/heads/") in ("HEAD", "@", branch)):
            yield _laid_over(on_disk, folder, None, coverage, taken_from_disk=_added_by(earlier, coverage.root))
        else:
            yield _laid_over(on_disk, folder, commit or head, coverage, taken_from_disk=set())


def _sources(push: _Git, cwd: str) -> list[str]:
    if push.has("-d", "--delete"):
        return []
    if push.has("--all", "--branches", "--mirror"):
        return git(cwd, "for-each-ref", "--format=%(refname)", "refs/heads").decode().split()
    refspecs = [each for each in push.operands[1:] if each != "tag"] or ["HEAD"]
    return [source for refspec in refspecs if (source := refspec.lstrip("+").partition(":")[0])]


def _ask(cwd: str, *arguments: str) -> str:
    """Empty where git has no answer."""
    try:
        return os.fsdecode(git(cwd, *arguments)).strip()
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
    on_disk: Digests, folder: str, commit: str | None, coverage: Coverage, taken_from_disk: set[str]
) -> Digests:
    """`on_disk`, with the commit's (or else the index's) version of each file in which git sees a difference."""
    prefix = "" if folder == coverage.root else f"{relative_to(folder, coverage.root)}/"
    stored = {}
    for entry in split_names(
        git(folder, "ls-tree", "-rz", commit) if commit else git(folder, "ls-files", "-z", "--stage")
    ):
        details, _, name = entry.partition("\t")
        mode, *fields = details.split()
        stored[prefix + name] = f"{mode} {max(fields, key=len)}"
    # Asking git, and not comparing blob ids, allows for its line-ending and LFS filters.
    against = [commit] if commit else []
    differing = split_names(git(folder, "diff", "-z", "--name-only", "--no-renames", "--relative", *against, "--"))
    untracked = split_names(git(folder, "ls-files", "-z", "--others", "--exclude-standard"))
    differing += [name for name in untracked if not name.startswith((f"{coverage.workspace}/", *_HOST_FOLDERS))]
    content = dict(on_disk)
    for name in {prefix + name.rstrip("/") for name in differing} - taken_from_disk:
        # A submodule or a nested repository differs as a whole.
        inside = (
            [each for each in on_disk if each.startswith(f"{name}/")]
            if os.path.isdir(f"{coverage.root}/{name}")
            else []
        )
        for each in (name, *inside):
            content.pop(each, None)
        if name in stored and coverage.includes(name):
            content[name] = stored[name]
    return content

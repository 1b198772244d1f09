"""What a `git push` sends, where that differs from the files on disk."""

import os
from collections.abc import Iterator

from goppi.core.evaluation import Sample
from goppi.core.patterns import is_within, relative_to
from goppi.evaluators.git_commands import (
    GitCommand,
    ask_for_it_alone,
    ask_git,
    commands_before,
    git_commands,
    pushed_sources,
)
from goppi.evaluators.subjects import CannotEvaluate
from goppi.files.digests import Coverage, Digests
from goppi.files.listing import GitError, git, split_names


def pushed_contents(sample: Sample, coverage: Coverage, on_disk: Digests) -> list[Digests] | None:
    """The covered files in each commit that the call pushes. None if it is not a push. Raises `CannotEvaluate`."""
    if sample.event.event != "pre_tool_use":
        return None
    commands = list(git_commands(sample.event, sample.facts, str(sample.root)))
    pushes = [(index, each) for index, each in commands if each.name == "push"]
    if not pushes:
        return None
    try:
        return [
            content
            for index, push in pushes
            for content in _contents(push, commands_before(index, commands, sample.facts, coverage), coverage, on_disk)
        ]
    except GitError as error:
        raise CannotEvaluate(f"What this would push cannot be compared with the project's files ({error}).") from None


def _contents(push: GitCommand, earlier: list[GitCommand], coverage: Coverage, on_disk: Digests) -> Iterator[Digests]:
    cwd = push.cwd if os.path.isdir(push.cwd) else coverage.root
    head = ask_git(cwd, "rev-parse", "--verify", "HEAD")
    if not head:  # No repository, or no commit yet: whatever gets pushed comes from the disk.
        yield on_disk
        return
    # A repository inside the project is compared in its own folder. Another worktree's commit is compared here.
    top = ask_git(cwd, "rev-parse", "--show-toplevel")
    folder = top if top and is_within(top, coverage.root) else coverage.root
    commits_first = any(each.name == "commit" for each in earlier)
    branch = ask_git(cwd, "symbolic-ref", "--short", "HEAD")
    for source in pushed_sources(push, cwd):
        # A name that does not exist yet is one that this command gives to HEAD, or a variable.
        commit = ask_git(cwd, "rev-parse", "--verify", "--end-of-options", f"{source}^{{commit}}")
        if commits_first and (not commit or source.removeprefix("refs/heads/") in ("HEAD", "@", branch)):
            yield _laid_over(on_disk, folder, None, coverage, taken_from_disk=_added_by(earlier, coverage.root))
        else:
            yield _laid_over(on_disk, folder, commit or head, coverage, taken_from_disk=set())


def _added_by(commands: list[GitCommand], root: str) -> set[str]:
    """The files that these commands commit as they are on disk."""
    last_commit = max(index for index, each in enumerate(commands) if each.name == "commit")
    added: set[str] = set()
    for each in commands[: last_commit + 1]:
        if each.name == "commit" and each.operands:
            raise ask_for_it_alone("commits single files", "push")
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
    differing += [name for name in untracked if not name.startswith((f"{coverage.workspace}/", *coverage.host_folders))]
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

"""Whether dropping a stash loses nothing, because its changes are in the working tree."""

import re

from goppi.files.listing import split_names
from goppi.files.repository import Repository
from goppi.files.tree import ProjectTree

_APPLY_THEN_DROP = re.compile(
    r"git stash apply(?: -q| --quiet| --index)*(?P<stash>(?: \S+)?) *&& *git stash drop(?: -q| --quiet)?(?P=stash)"
)


def is_a_pop(command: object) -> bool:
    """`git stash pop` is `apply`, and then `drop` if that went well."""
    return isinstance(command, str) and _APPLY_THEN_DROP.fullmatch(command.strip()) is not None


def is_applied(stash: str, repository: Repository, tree: ProjectTree) -> bool:
    """A stash's parents are its base, what was staged and, if it has them, the untracked files."""
    base, *parts = repository.ask("rev-parse", f"{stash}^@").split()
    for commit in (stash, *parts):
        against = ["--root", "--no-commit-id"] if commit in parts[1:] else [base]
        fields = split_names(repository.git("diff-tree", "-r", "-z", "--no-renames", *against, commit))
        for about, name in zip(fields[::2], fields[1::2], strict=True):
            version, (*_, blob, change) = tree.version(f"{repository.top}/{name}"), about.split()
            if version.exists if change == "D" else version.blob != blob:
                return False
    return True

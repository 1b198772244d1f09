"""The branch that is checked out, read without starting git."""

from goppi.files.worktrees import git_folder_of


def current_branch(folder: str) -> str | None:
    """A detached head gives its commit, shortened. None outside a repository."""
    try:
        if not (found := git_folder_of(folder)):
            return None
        head = (found[1] / "HEAD").read_text("utf-8", "replace").strip()
    except (OSError, ValueError):
        return None
    if head == "ref: refs/heads/.invalid":  # A repository in the reftable format keeps its head elsewhere.
        return None
    return head.removeprefix("ref: refs/heads/") if head.startswith("ref:") else head[:8]

"""The branch that is checked out, read without starting git."""

from pathlib import Path


def current_branch(folder: str) -> str | None:
    """A detached head gives its commit, shortened. None outside a repository."""
    start = Path(folder)
    try:
        git = next(each / ".git" for each in (start, *start.parents) if (each / ".git").exists())
        if git.is_file():
            git = git.parent / git.read_text("utf-8").removeprefix("gitdir:").strip()
        head = (git / "HEAD").read_text("utf-8", "replace").strip()
    except (StopIteration, OSError, ValueError):
        return None
    if head == "ref: refs/heads/.invalid":  # A repository in the reftable format keeps its head elsewhere.
        return None
    return head.removeprefix("ref: refs/heads/") if head.startswith("ref:") else head[:8]

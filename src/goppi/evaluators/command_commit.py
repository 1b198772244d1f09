"""What a `git commit` would record, shown to a check as the index before the command has run."""

import contextlib
import hashlib
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from goppi.core.evaluation import Sample
from goppi.evaluators.command_receipts import Receipt
from goppi.evaluators.git_commands import GitCommand, ask_for_it_alone, ask_git, commands_before, git_commands
from goppi.evaluators.subjects import CannotEvaluate
from goppi.files.digests import Coverage
from goppi.files.listing import GitError, git, split_names

_BY_HAND = ("-p", "--patch", "--interactive", "-e", "--edit", "--pathspec-from-file")
_CHANGING_THE_INDEX = ("update-index", "read-tree")

# A test that makes a repository of its own must not find this one's index in it.
_GIT_WRAPPER = """#!/usr/bin/env bash
words=("$@") count=0
while [[ ${{words[count]}} == -* ]]; do
  case ${{words[count]}} in -C | -c | --git-dir | --work-tree) count=$((count + 2)) ;; *) count=$((count + 1)) ;; esac
done
case ${{words[count]}} in
  clone | init | worktree | submodule) repository= ;;
  *) repository=$({git} "${{words[@]:0:count}}" rev-parse --absolute-git-dir 2> /dev/null) ;;
esac
[[ $repository != {repository} && $GIT_INDEX_FILE == {index} ]] && unset GIT_INDEX_FILE
exec {git} "$@"
"""


class Staging(Struct, frozen=True):
    index_hash: str
    variables: dict[str, str]
    """With which git sees that index. None are needed if it is the present one."""
    unlike_disk: list[str]
    """The covered files that the commit changes, and to something other than what is on disk."""


def index_hash(folder: str, env: Mapping[str, str] = {}) -> str:
    """Of the index and of the commit from which it differs. Empty outside a repository."""
    try:
        listing = git(folder, "ls-files", "-z", "--stage", "--full-name", ":/", env=env)
    except GitError:
        return ""
    return hashlib.sha256(ask_git(folder, "rev-parse", "--verify", "HEAD^{tree}").encode() + listing).hexdigest()[:32]


def saw_index(receipt: Receipt, root: str, staging: Staging | None) -> bool:
    """Whether the index is as the check saw it, or of no concern to it."""
    if not receipt.index_hash:
        return receipt.index_hash is not None or staging is None
    return receipt.index_hash == (staging.index_hash if staging else index_hash(root))


@contextlib.contextmanager
def staged_commits(sample: Sample, coverage: Coverage) -> Iterator[list[Staging]]:
    """One for each commit that the call makes in the project's repository. Raises `CannotEvaluate`."""
    is_call = sample.event.event == "pre_tool_use"
    commands = list(git_commands(sample.event, sample.facts, coverage.root)) if is_call else []
    with contextlib.ExitStack() as stack:
        stagings = []
        for position, commit in commands:
            if commit.name == "commit" and (repository := _repository(commit.cwd)) == _repository(coverage.root) != "":
                earlier = commands_before(position, commands, sample.facts, coverage)
                steps = _staging_steps([each for each in earlier if _repository(each.cwd) == repository], commit)
                scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="goppi-index-")))
                stagings.append(_stage(steps, repository, scratch, sample.environ, coverage))
        yield stagings


def _repository(folder: str) -> str:
    return ask_git(folder, "rev-parse", "--absolute-git-dir")


def _staging_steps(earlier: list[GitCommand], commit: GitCommand) -> list[tuple[str, list[str]]]:
    """The git commands that lead from the index to the commit, each with its folder."""
    steps = []
    for each in (*earlier, commit):
        is_staging = each.name in ("add", "stage", "rm")
        is_by_hand = (
            each.has(*_BY_HAND, "-i") if is_staging else each is commit and each.has(*_BY_HAND[:3], _BY_HAND[-1])
        )
        if is_by_hand or each.name in _CHANGING_THE_INDEX:
            raise CannotEvaluate("goppi cannot tell what this would commit. Stage it with a command of its own.")
        if is_staging:
            steps.append((each.cwd, each.words))
        elif each.name == "commit" and each.has("-a", "--all"):
            steps.append((each.cwd, ["add", "--update", ":/"]))
        elif each.name == "commit" and each.operands:
            if each is commit and not each.has("-i", "--include"):  # It leaves out whatever else is staged.
                has_head = ask_git(each.cwd, "rev-parse", "--verify", "HEAD")
                steps.append((each.cwd, ["read-tree", "HEAD" if has_head else "--empty"]))
            steps.append((each.cwd, ["add", "--", *each.operands]))
    return steps


def _stage(
    steps: list[tuple[str, list[str]]], repository: str, scratch: Path, environ: Mapping[str, str], coverage: Coverage
) -> Staging:
    """The user's own index is left as it is."""
    env = {"GIT_INDEX_FILE": str(scratch / "index")}
    with contextlib.suppress(FileNotFoundError):
        shutil.copy2(f"{repository}/index", scratch / "index")
    for folder, words in steps:
        try:
            git(folder, *words, env=env)
        except GitError as error:
            raise ask_for_it_alone(
                f"runs `git {words[0]}`, which goppi could not follow ({error}),", "commit"
            ) from None
    staged = index_hash(coverage.root, env)
    variables = {}
    if staged != index_hash(coverage.root):
        _write_wrapper(scratch / "git", repository, env["GIT_INDEX_FILE"])
        variables = {**env, "PATH": f"{scratch}{os.pathsep}{environ.get('PATH', os.defpath)}"}
    return Staging(staged, variables, _unlike_disk(coverage, env))


def _write_wrapper(path: Path, repository: str, index: str) -> None:
    values = {"git": shutil.which("git") or "git", "repository": repository, "index": index}
    path.unlink(missing_ok=True)  # A trial's filter could have left a link here.
    path.write_bytes(os.fsencode(_GIT_WRAPPER.format_map({key: shlex.quote(value) for key, value in values.items()})))
    path.chmod(0o700)


def _unlike_disk(coverage: Coverage, env: Mapping[str, str]) -> list[str]:
    listing = ("diff", "-z", "--name-only", "--no-renames", "--relative", "--ignore-submodules")
    committed, edited = (split_names(git(coverage.root, *listing, *own, env=env)) for own in (["--cached"], []))
    return sorted(filter(coverage.includes, set(committed) & set(edited)))

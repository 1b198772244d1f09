"""The secrets that a commit would record or a push would send, and that the history does not hold already."""

import contextlib
import fnmatch
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence

from goppi.core.patterns import is_glob, is_within, relative_to
from goppi.core.records import Facts
from goppi.core.secrets.leaks import Leak, find_leaks
from goppi.files.digests import name_test
from goppi.files.kinds import is_lock_file
from goppi.files.listing import GitError, git, split_names
from goppi.files.repository import Repository
from goppi.files.secret_files import is_for_tests, is_private_key, may_hold_secrets, secrets_in, text_of
from goppi.shell.arguments import Arguments
from goppi.shell.steps import Push, ShellStep
from goppi.shell.values import as_glob, shown

PlacedLeak = tuple[str, Leak]

COMMIT_OPTIONS = "-m --message -F --file -C -c --author --date --trailer --fixup --squash --cleanup -t"
_PATCH = ("-U0", "--no-ext-diff", "--no-textconv", "--no-color", "--src-prefix=a/", "--dst-prefix=b/", "-M")
_EXCLUDES = re.compile(r":(?:[!^]|\(exclude\))(.+)").fullmatch
_WRITE_THEIR_WORDS = ("echo", "printf", "cat", "tee", "sed")
_MOST_COMMITS = 1000


class HistoryLeaks:
    def __init__(self, known: Collection[str]) -> None:
        self._known = known

    def in_commit(
        self, steps: Sequence[ShellStep], facts: Facts, content: Callable[[str], str | None]
    ) -> Iterator[PlacedLeak]:
        """`steps` end with the commit."""
        if repository := repository_of(steps[-1].folder):
            for name, text in recorded_texts(repository, steps, facts, content).items():
                leaks = self.in_file(repository.top, name, text)
                yield from ((name, leak) for leak in _not_in(repository, ["HEAD"], leaks))

    def in_push(self, pushes: Sequence[Push], run_start: float) -> Iterator[PlacedLeak]:
        for folder in dict.fromkeys(push.folder for push in pushes if push.source):
            if not (repository := repository_of(folder)):
                continue
            # A branch that does not exist yet is one that this call starts from HEAD.
            named = {push.source for push in pushes if push.folder == folder and push.source}
            sources = [each if each in ("--all", "--tags") else _commit(repository, each) or "HEAD" for each in named]
            options = (f"-{_MOST_COMMITS}", "--format=%x00%h %ct%n%B%x00", "--no-show-signature", "-p", *_PATCH)
            try:
                log = repository.git(
                    "-c", "core.quotePath=false", "log", *options, *sources, "--not", "--remotes", "--"
                )
            except GitError:
                continue  # There is no commit yet.
            parts = log.split(b"\0")[1:]
            tips = repository.ask(
                "for-each-ref", "--count=5", "--sort=-committerdate", "--format=%(objectname)", "refs/remotes"
            )
            for head, patch in zip(parts[::2], parts[1::2], strict=False):
                about, _, message = head.decode(errors="replace").partition("\n")
                commit, _, time = about.partition(" ")
                yield from ((f"the message of commit {commit}", leak) for leak in find_leaks(message, self._known))
                for name, text in _added_lines(patch):
                    if not (is_for_tests(name) and time.isdecimal() and int(time) <= run_start):
                        leaks = _not_in(repository, tips.split(), self.in_file(repository.top, name, text))
                        yield from ((f"{name} in commit {commit}", leak) for leak in leaks)

    def in_file(self, top: str, name: str, text: str) -> list[Leak]:
        path, is_test = f"{top}/{name}", is_for_tests(name)
        if may_hold_secrets(path) and not is_test and (text or is_private_key(path)):
            return secrets_in(path, text) or find_leaks(text, self._known)
        return find_leaks(text, self._known, by_name=not is_test and not is_lock_file(name))


def repository_of(folder: str | None) -> Repository | None:
    return Repository.at(os.path.realpath(folder)) if folder else None


def recorded_texts(
    repository: Repository, steps: Sequence[ShellStep], facts: Facts, content: Callable[[str], str | None]
) -> dict[str, str]:
    """By name, what the last step would commit. Nothing is staged to find out, so the repository stays as it is."""
    top, commit = repository.top, steps[-1].arguments(COMMIT_OPTIONS)
    repository.refresh()
    # Where the new text is not known, as after `>>` or `sed -i`, the command's own words stand for it.
    said = "\n".join(shown(word) for step in steps if step.program in _WRITE_THEIR_WORDS for word in _given(step))
    written = {path: content(path) or f"{text_of(path)}\n{said}" for path in facts.paths("write")}
    texts = dict(_added_lines(repository.git("-c", "core.quotePath=false", "diff", "--cached", *_PATCH)))
    if commit.operands and not commit.has("-i", "--include"):
        texts.clear()
    is_newly_ignored = name_test(_new_ignores(steps, written))
    for step in (each for each in steps if each.program == "git" and each.folder):
        arguments = step.arguments(COMMIT_OPTIONS if step.is_git("commit") else "-s --source")
        named = [_pathspec(step, word, top) for word in arguments.operands]
        if step.is_git("add", "stage", "commit") and not arguments.has("--dry-run"):
            for path in _staged_by(step, arguments, written, repository):
                if arguments.has("-f", "--force") or not is_newly_ignored(relative_to(path, top)):
                    texts[relative_to(path, top)] = written.get(path) or text_of(path)
        elif step.is_git("rm", "reset") or (step.is_git("restore") and arguments.has("-S", "--staged")):
            if not arguments.has("--soft"):
                named = [each for each in named if each != f"{step.cwd}/HEAD"] or [top]
                texts = {name: text for name, text in texts.items() if not covers(named, f"{top}/{name}")}
    gone = [path for path in facts.paths("delete") if path not in written]
    return {name: text for name, text in texts.items() if not covers(gone, f"{top}/{name}")}


def _given(step: ShellStep) -> list[str]:
    return [*step.words, step.stdin or ""]


def _commit(repository: Repository, name: str) -> str:
    return repository.ask("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}")


def _pathspec(step: ShellStep, word: str, top: str) -> str:
    word = word.replace(":/", f"{top}/", 1) if word.startswith(":/") else word
    return os.path.normpath(os.path.join(os.path.realpath(step.cwd), as_glob(word)))


def covers(pathspecs: Sequence[str], path: str) -> bool:
    return any(is_within(path, each) or (is_glob(each) and fnmatch.fnmatchcase(path, each)) for each in pathspecs)


def taken_pathspecs(step: ShellStep, arguments: Arguments, top: str) -> tuple[list[str], list[str]]:
    """Where an `add` or a `commit` takes files from the disk, and what it leaves out there."""
    takes_all = arguments.has("-A", "-a", "--all", "-u", "--update", "-p", "--patch", "--pathspec-from-file")
    excluded = [_pathspec(step, found[1], top) for word in arguments.operands if (found := _EXCLUDES(word))]
    named = [_pathspec(step, word, top) for word in arguments.operands if not _EXCLUDES(word)]
    return [path for path in named if is_within(path, top)] or [top] * takes_all, excluded


def _staged_by(step: ShellStep, arguments: Arguments, written: Collection[str], repository: Repository) -> list[str]:
    """The files whose text on disk an `add` or a `commit` takes."""
    named, excluded = taken_pathspecs(step, arguments, repository.top)
    if not named:
        return []
    takes_new = not step.is_git("commit") and not arguments.has("-u", "--update")
    is_forced = takes_new and arguments.has("-f", "--force")
    paths = [path for path in repository.edited if covers(named, path)]
    if takes_new:
        new = repository.git("ls-files", "-z", "--others", *["--exclude-standard"] * (not is_forced), "--", *named)
        paths += [f"{repository.top}/{name}" for name in split_names(new)]
    if coming := [path for path in written if covers(named, path)]:
        if not takes_new:
            tracked = split_names(repository.git("ls-files", "-z", "--", *coming))
            coming = [f"{repository.top}/{name}" for name in tracked]
        paths += set(coming) - (repository.ignored(coming) if takes_new and not is_forced else set())
    return [path for path in paths if not covers(excluded, path) and not os.path.islink(path)]


def _new_ignores(steps: Sequence[ShellStep], written: Collection[str]) -> list[str]:
    """As in `echo .env >> .gitignore && git add -A`."""
    if not any(path.endswith("/.gitignore") for path in written):
        return []
    said = (word for step in steps if step.program in ("echo", "printf", "cat") for word in (*step.words, step.stdin))
    return [line for word in said if word for line in re.split(r"\\n|\n", word) if re.fullmatch(r"[\w.*/-]+", line)]


def _added_lines(patch: bytes) -> Iterator[tuple[str, str]]:
    """Each file's name with the text that a patch adds to it."""
    for part in f"\n{patch.decode(errors='replace')}".split("\ndiff --git ")[1:]:
        header, _, hunks = part.partition("\n@@")
        if name := re.search(r'^\+\+\+ "?b/(.*?)"?\t?$|^Binary files .* and "?b/(.*?)"? differ$', header, re.M):
            yield name[1] or name[2], "\n".join(line[1:] for line in hunks.split("\n") if line.startswith("+"))


def _not_in(repository: Repository, commits: list[str], leaks: list[Leak]) -> list[Leak]:
    """A fixture that is moved, or a line that is formatted anew, tells nobody anything new."""
    marks = [leak.mark for leak in leaks if leak.mark]
    old = ""
    if marks and commits:
        with contextlib.suppress(GitError):  # It also fails if it finds nothing.
            query = ("grep", "-h", "-o", "-I", "-F", "--no-color", "-f", "-", *commits, "--")
            old = git(repository.top, *query, stdin="\n".join(marks).encode()).decode(errors="replace")
    return [leak for leak in leaks if not leak.mark or leak.mark not in old]

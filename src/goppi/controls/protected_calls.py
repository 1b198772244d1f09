"""What a call's words say that it will do to protected files."""

import fnmatch
import os.path
import re
from collections.abc import Iterator, Sequence

from goppi.core.patterns import by_case, is_glob, is_within, path_matcher, relative_to
from goppi.core.records import Facts
from goppi.core.tiers import Effect
from goppi.files.kinds import is_generated
from goppi.files.protected import GitView, GitWork, names_in
from goppi.files.secret_files import text_of
from goppi.files.worktrees import in_every_worktree
from goppi.shell.arguments import Arguments
from goppi.shell.steps import ShellStep
from goppi.shell.values import word_set

_BRINGING = word_set("pull merge rebase switch checkout restore reset stash cherry-pick bisect worktree submodule")
_LEAVE_FILES = word_set("fetch add commit push branch tag config remote")
_PATCHED = re.compile(r"^--- (?:/dev/null|(?:a/)?([^\t\r\n]+)).*\n\+\+\+ (?:b/)?([^\t\r\n]+)", re.MULTILINE)
_SHARED_HISTORY = re.compile(r"HEAD|@|@\{u(?:pstream)?\}|main|master|(?:origin|upstream)/[^~^@]+")


class ProtectedPaths:
    def __init__(self, globs: list[str]) -> None:
        self._globs, self._matches = globs, by_case(path_matcher, globs)

    def reached(self, facts: Facts, steps: Sequence[ShellStep], root: str) -> Iterator[tuple[Effect, str, str]]:
        """Each effect that changes a protected file, with the root of that file's worktree and its path."""
        changes = [each for each in facts.effects if each.kind in ("write", "delete") and each.path]
        changes += _by_stored_patches(facts, steps)
        roots = [*in_every_worktree(root), *_new_worktrees(steps)] if changes else []
        for effect in (each for each in changes if not _changes_nothing(each, facts)):
            assert effect.path
            for path in dict.fromkeys([effect.path, facts.links.get(effect.path, effect.path)]):
                own = max((each for each in roots if is_within(path, each)), key=len, default=root)
                if effect.kind == "delete" and path == own and os.path.isfile(f"{own}/.git"):
                    continue  # A whole worktree goes, and its branch keeps the files.
                yield from ((effect, own, each) for each in self._files(effect, path, own, facts.ignores_case))

    def _files(self, effect: Effect, path: str, root: str, ignores_case: bool) -> list[str]:
        name, matches = relative_to(path, root), self._matches[ignores_case]
        is_inside = is_within(path, root)
        if is_inside and any(map(is_generated, name.split("/"))) and not any(map(is_generated, self._globs)):
            return []
        is_named = matches(path, root) if is_inside else self._names_outside(path, ignores_case)
        is_pattern = is_glob(name) and not os.path.lexists(path)
        if not is_inside or not (is_pattern or os.path.isdir(path)):
            is_absent_folder = effect.kind == "delete" and is_inside and name in self._folders()
            return [path] if is_named or is_absent_folder else []
        # `find . -exec sed` may leave these files as they are, and `cp -r x .` may not reach them.
        is_sure = effect.kind == "delete" and "**" not in name and (not is_pattern or effect.harm is not None)
        if not (is_sure or is_named or (name != "." and not is_pattern and matches(f"{path}/*", root))):
            return []
        pattern = name.replace("**/", "*")
        found = (each for each in names_in(root, self._globs) if name == "." or _is_under(each, pattern, is_pattern))
        return [f"{root}/{each}" for each in found]

    def _folders(self) -> set[str]:
        return {glob.removesuffix("**").strip("/") for glob in self._globs}

    def _names_outside(self, path: str, ignores_case: bool) -> bool:
        """`*.sql` is about the project. Only an absolute glob names a file outside it."""
        absolute = [glob for glob in self._globs if glob.lstrip("!").startswith(("/", "~"))]
        return bool(absolute) and by_case(path_matcher, absolute)[ignores_case](path, "/")


def _by_stored_patches(facts: Facts, steps: Sequence[ShellStep]) -> Iterator[Effect]:
    """The shell's analysis reads only a patch that the command spells out."""
    applying = (each for each in steps if each.folder and (each.program == "patch" or each.is_git("apply", "am")))
    if not (step := next(applying, None)):
        return
    numbers = {each.command for each in facts.effects if each.summary == "applies a patch"}
    for patch in (each.path for each in facts.effects if each.kind == "read" and each.command in numbers):
        for old, new in _PATCHED.findall(text_of(patch or "")):
            path = os.path.normpath(os.path.join(step.cwd, old or new))
            yield Effect("write", "reversible", "patches", path, origin=None if old else "new")


def _is_under(name: str, pattern: str, is_pattern: bool) -> bool:
    if not is_pattern:
        return name.startswith(f"{pattern}/")
    parts, wanted = name.split("/"), pattern.split("/")
    is_alike = len(parts) >= len(wanted) and all(map(fnmatch.fnmatchcase, parts, wanted))
    return is_alike or ("/" in pattern and fnmatch.fnmatchcase(name, pattern))


def _changes_nothing(effect: Effect, facts: Facts) -> bool:
    """Also what only puts back what git has. `git clean` is judged afterwards, by what it took."""
    words = facts.commands[effect.command] if effect.command is not None else []
    if effect.harm == "discards" or effect.summary.startswith(("discards uncommitted", "takes one side")):
        return words[:1] != ["git"] or _brings(words[1:])
    if effect.summary.startswith("creates "):
        return os.path.exists(effect.path or "") or words[:1] == ["mkdir"]
    return effect.summary.startswith("deletes the untracked")


def _brings(words: Sequence[str]) -> bool:
    """`git checkout HEAD~3 -- FILE` is an edit by other means."""
    if not words or words[0] not in ("checkout", "restore"):
        return bool(words) and words[0] in _BRINGING
    arguments = Arguments(words[1:], ("-s", "--source", "-b", "-B"))
    names_source = arguments.dashes or (len(arguments.operands) > 1 and not os.path.splitext(arguments.operands[0])[1])
    source = arguments.operands[0] if words[0] == "checkout" and names_source else arguments.value("-s", "--source")
    return source is None or bool(_SHARED_HISTORY.fullmatch(source))


def _new_worktrees(steps: Sequence[ShellStep]) -> Iterator[str]:
    for step in steps:
        if step.is_git("worktree") and (words := step.arguments("-b -B --reason").operands)[:1] == ["add"]:
            yield from (os.path.normpath(os.path.join(step.cwd, word)) for word in words[1:2])


def git_work(facts: Facts, steps: Sequence[ShellStep], root: str) -> GitWork | None:
    if not any(step.program == "git" and _brings(step.words[step.start :]) for step in steps):
        return None
    acting = [facts.commands[each.command or 0] for each in facts.effects if each.tier != "read"]
    only_git = all(words[0] == "git" and (_brings(words[1:]) or _LEAVE_FILES & {*words[1:2]}) for words in acting)
    stashes = any(step.is_git("stash") for step in steps)
    return GitWork(
        brings=True,
        does_no_more=only_git,
        stages=any(step.is_git("add", "stage", "rm", "mv") for step in steps),
        stashes=GitView(root).ask("stash", "list", "-20", "--format=%H").split() if stashes else None,
    )

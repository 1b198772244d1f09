"""Which branch a folder is on, and with which settings, as a call's git commands follow one another."""

import functools
import os
import re
from collections.abc import Mapping

from goppi.files.listing import GitError, git
from goppi.shell.arguments import Arguments
from goppi.shell.git_settings import Settings, setting_made, stored_settings
from goppi.shell.places import lineage
from goppi.shell.steps import ShellStep
from goppi.shell.values import as_glob, is_known

ANY_BRANCH = "*"
DETACHED = ""

_ASKS_FOR_BRANCH = re.compile(
    r"git (?:branch --show-current|rev-parse --abbrev-ref (?:HEAD|@)|symbolic-ref(?: -q| --quiet| --short)* HEAD)"
)
_ANSWER = re.compile(rf"\0(?:\$\(|`) ?{_ASKS_FOR_BRANCH.pattern}(?: -q| --short| 2> ?\S+)* ?[)`]\ufdd0")


class Checkout:
    """`folder` is None where there is nothing to look at, so that only the words tell."""

    def __init__(self, folder: str | None, environ: Mapping[str, str]) -> None:
        self.folder, self._environ = folder, environ
        self._asked: set[str] = set()
        self._previous: set[str] | None = None

    def ask(self, *arguments: str) -> str | None:
        try:
            return os.fsdecode(git(self.folder, *arguments)).strip() if self.folder else None
        except GitError:
            return None

    @functools.cached_property
    def settings(self) -> Settings:
        return stored_settings(self.folder, self._environ) if self.folder else {}

    @functools.cached_property
    def refs(self) -> set[str]:
        return set((self.ask("for-each-ref", "--format=%(refname)") or "").split())

    @functools.cached_property
    def on(self) -> set[str]:
        """The branches that may be checked out by now."""
        branch = self.ask("branch", "--show-current")
        return {ANY_BRANCH if branch is None else branch}

    def branches(self) -> set[str]:
        own = {ref.removeprefix("refs/heads/") for ref in self.refs if ref.startswith("refs/heads/")}
        return (own | self.on) - {DETACHED}

    def default_branch(self) -> str:
        return (self.ask("symbolic-ref", "--short", "refs/remotes/origin/HEAD") or "").partition("/")[2] or ANY_BRANCH

    def names(self, word: str) -> set[str]:
        """What a word may stand for. `$(git branch --show-current)` is answered, and other unknown parts become `*`."""
        spaced = word.replace("\ufdd1", " ").replace("\u2215", "/")
        return {as_glob(branch.join(_ANSWER.split(spaced))) for branch in self._asked or {ANY_BRANCH}}

    def follow(self, step: ShellStep) -> None:
        if step.program != "git" and step.words[step.start :][:2] in (["pr", "checkout"], ["mr", "checkout"]):
            self._move({ANY_BRANCH})
        elif step.is_captured and _ASKS_FOR_BRANCH.match(" ".join([step.program, *step.words[step.start :]])):
            self._asked |= self.on
        elif step.is_git("switch", "checkout"):
            self._switch(step)
        elif step.is_git("branch"):
            self._branch(step.arguments("-u --set-upstream-to --contains --merged --no-merged --sort --format"))
        elif step.is_git("rebase") and (named := step.arguments("--onto -x --exec -s -X").operands[1:2]):
            self._move(self.names(named[0]))
        elif step.is_git("symbolic-ref") and (named := step.arguments("-m").operands[1:2]):
            self._move(self.names(named[0].removeprefix("refs/heads/")))
        elif step.is_git("tag"):
            self.refs.update(f"refs/tags/{name}" for name in step.arguments("-m -F -u --message").operands[:1])
        elif made := setting_made(step):
            key, values = made
            self.settings[key] = self.settings.get(key, []) + values if step.arguments().has("--add") else values

    def _move(self, branches: set[str]) -> None:
        self._previous, self.on = self.on, branches

    def _switch(self, step: ShellStep) -> None:
        making = "-c -C --create --force-create --orphan" if step.subcommand == "switch" else "-b -B --orphan"
        arguments = step.arguments(making)
        words = arguments.operands
        if new := arguments.value(*making.split()):
            may_fail = f"refs/heads/{new}" in self.refs and not arguments.has("-B", "-C", "--force-create")
            self._move(self.names(new) | (self.on if may_fail else set()))
            self._make(new, words[:1], arguments)
        elif arguments.has("--detach", "-d"):
            self._move({DETACHED})
        elif len(words) != 1 or arguments.dashes == 0 or arguments.has("-p", "--ours", "--theirs"):
            return
        elif arguments.has("-t", "--track"):
            self._move(self.names(new := words[0].partition("/")[2]))
            self._make(new, words, arguments)
        elif words[0] in ("-", "@{-1}"):
            last = self._previous or {self.ask("rev-parse", "--abbrev-ref", "@{-1}") or ANY_BRANCH}
            self._move(last)
        elif words[0] not in ("HEAD", "@", "."):
            # After a switch that fails, a `;` goes on where it was.
            is_there = self.folder is None or not is_known(words[0]) or self._has_branch(words[0])
            self._move(self.names(words[0]) | (set() if is_there else self.on))

    def _has_branch(self, name: str) -> bool:
        remote = (ref.split("/", 3)[-1] for ref in self.refs if ref.startswith("refs/remotes/"))
        return f"refs/heads/{name}" in self.refs or name in remote

    def _branch(self, arguments: Arguments) -> None:
        words = arguments.operands
        if upstream := arguments.value("-u", "--set-upstream-to"):
            for branch in words[:1] or self.on:
                self.track(branch, upstream)
        elif words and arguments.has("-m", "-M", "--move"):
            if len(words) == 1 or words[0] in self.on:
                self.on = self.names(words[-1])
            self.refs.add(f"refs/heads/{words[-1]}")
        elif words and not arguments.has("-d", "-D", "--delete", "-l", "--list"):
            self._make(words[0], words[1:2], arguments)

    def _make(self, branch: str, start: list[str], arguments: Arguments) -> None:
        self.refs.add(f"refs/heads/{branch}")
        tracks = start and (f"refs/remotes/{start[0]}" in self.refs or arguments.has("-t", "--track"))
        if tracks and not arguments.has("--no-track"):
            self.track(branch, start[0])

    def track(self, branch: str, upstream: str) -> None:
        remote, _, name = upstream.partition("/") if "/" in upstream else (".", "", upstream)
        self.settings[f"branch.{branch}.remote"] = [remote]
        self.settings[f"branch.{branch}.merge"] = [f"refs/heads/{name}"]


class Checkouts:
    """With `looks` false, as for a hook's example, no repository is consulted."""

    def __init__(self, environ: Mapping[str, str], looks: bool) -> None:
        self._environ, self._looks = environ, looks
        self._by_top: dict[str, Checkout] = {}

    def of(self, step: ShellStep) -> Checkout:
        elsewhere = Arguments(step.words[: step.start], ("--git-dir", "-c", "-C")).value("--git-dir")
        folder = os.path.normpath(os.path.join(step.cwd, elsewhere or step.git_variables.get("GIT_DIR", "")))
        if step.folder is None or not is_known(folder):
            return self._by_top.setdefault(f"?{folder}", Checkout(None, self._environ))
        return self.at(folder)

    def at(self, folder: str) -> Checkout:
        tops = (each for each in lineage(folder) if each in self._by_top or os.path.exists(f"{each}/.git"))
        top = folder if os.path.isfile(f"{folder}/HEAD") else next(tops, folder)
        return self._by_top.setdefault(top, Checkout(top if self._looks else None, self._environ))

    def follow(self, step: ShellStep) -> None:
        arguments = step.arguments("-b -B --branch --initial-branch --reason --depth -o --origin")
        words, named = arguments.operands, arguments.value("-b", "-B", "--branch", "--initial-branch")
        if step.is_git("worktree") and words[:1] == ["add"] and len(words) > 1:
            made = self._add(step, words[1], self.of(step).folder)
            made.on = made.names(named or "".join(words[2:3]) or os.path.basename(words[1]))
            if named and words[2:] and "/" in words[2]:
                made.track(named, words[2])
        elif step.is_git("clone") and words:
            made = self._add(step, "".join(words[1:2]) or os.path.basename(words[0]).removesuffix(".git"), None)
            made.on = made.names(named or ANY_BRANCH)
        elif step.is_git("init") and not os.path.exists(os.path.join(step.cwd, *words[:1], ".git")):
            self._add(step, "".join(words[:1]), None).on = {as_glob(named or ANY_BRANCH)}
        else:
            self.of(step).follow(step)

    def _add(self, step: ShellStep, word: str, like: str | None) -> Checkout:
        made = self._by_top[os.path.normpath(os.path.join(step.cwd, word))] = Checkout(like, self._environ)
        return made

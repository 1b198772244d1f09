"""The branches that a call pushes to, by git's own rules. `*` stands for what cannot be told."""

import fnmatch
from collections.abc import Iterator, Mapping, Sequence

from goppi.core.patterns import is_glob
from goppi.shell.arguments import Arguments
from goppi.shell.checkouts import ANY_BRANCH, DETACHED, Checkout, Checkouts
from goppi.shell.forge_writes import FORGE_PROGRAMS, branches_written_by_step
from goppi.shell.git_settings import settings_given
from goppi.shell.steps import Push, ShellStep
from goppi.shell.values import is_known, starts_unknown

_TAKE_A_VALUE = "-o --push-option --repo --receive-pack --exec -P --prefix -b --branch -m --message"
_TRUE = ("true", "yes", "on", "1")


def pushes_of(steps: Sequence[ShellStep], environ: Mapping[str, str], *, looks: bool = True) -> list[Push]:
    last = max((index for index, step in enumerate(steps) if _may_push(step)), default=-1)
    checkouts, pushes = Checkouts(environ, looks), list[Push]()
    for step in steps[: last + 1]:
        if step.program in ("git", "hub") and _may_push(step):
            checkout = checkouts.of(step)
            pushes += (Push(checkout.folder, *each) for each in _GitPush(step, checkout).refs())
        elif _may_push(step):
            checkout = checkouts.of(step)
            pushes += (Push(checkout.folder, *each) for each in branches_written_by_step(step, checkout))
        if step.program in ("git", "hub", "gh", "glab"):
            checkouts.follow(step)
    return list(dict.fromkeys(pushes))


def _may_push(step: ShellStep) -> bool:
    if step.is_git("subtree"):
        return "push" in step.words
    return step.is_git("push", "send-pack") or step.program in FORGE_PROGRAMS


class _GitPush:
    def __init__(self, step: ShellStep, checkout: Checkout) -> None:
        self._checkout, self._given = checkout, dict(settings_given(step))
        self._is_obscure = "GIT_CONFIG_PARAMETERS" in step.git_variables or "--config-env" in "".join(step.words)
        self._arguments = step.arguments(_TAKE_A_VALUE)
        self._operands = self._arguments.operands[step.subcommand == "subtree" :]

    def refs(self) -> Iterator[tuple[str, str | None]]:
        """Each source with the branch that it goes to."""
        arguments, refspecs = self._arguments, self._operands[1:]
        is_dry = arguments.has("-n", "--dry-run") and not arguments.has("--no-dry-run")
        if is_dry or arguments.has("-h", "--help"):
            return
        if arguments.has("--tags"):
            yield "--tags", None
        is_mirror = any(self._setting(f"remote.{name}.mirror") in _TRUE for name in self._remotes())
        if _has_long(arguments, "--mirror") or is_mirror:
            yield "--all", ANY_BRANCH  # It also deletes every branch that is not here.
        elif _has_long(arguments, "--all", "--branches"):
            yield from self._every_branch()
        elif refspecs:
            for before, refspec in zip(["", *refspecs], refspecs, strict=False):
                if before == "tag":
                    yield refspec, None
                elif refspec != "tag":
                    yield from (each for name in self._checkout.names(refspec) for each in self._named(name))
        elif self._is_obscure or (self._operands and starts_unknown(self._operands[0]) and "@" in self._operands[0]):
            yield "HEAD", ANY_BRANCH  # "$@" may hold refspecs too.
        elif configured := self._configured():
            yield from (each for refspec in configured for each in self._refspec(refspec))
        elif not arguments.has("--tags"):
            yield from self._by_default()

    def _setting(self, key: str) -> str:
        return self._given.get(key) or "".join(self._checkout.settings.get(key, [])[-1:])

    def _remotes(self) -> set[str]:
        if named := "".join(self._operands[:1]) or self._arguments.value("--repo"):
            known = {key[7:-4] for key in self._checkout.settings if fnmatch.fnmatchcase(key, "remote.*.url")}
            return {named} if is_known(named) else known
        return {
            self._setting(f"branch.{branch}.pushremote")
            or self._setting("remote.pushdefault")
            or self._setting(f"branch.{branch}.remote")
            or "origin"
            for branch in self._checkout.on
        }

    def _configured(self) -> list[str]:
        keys = [f"remote.{name}.push" for name in self._remotes()]
        stored = [refspec for key in keys for refspec in self._checkout.settings.get(key, [])]
        return stored + [self._given[key] for key in keys if key in self._given]

    def _every_branch(self) -> Iterator[tuple[str, str]]:
        if _has_long(self._arguments, "--prune"):
            yield "", ANY_BRANCH
        yield from ((branch, branch) for branch in sorted(self._checkout.branches()))

    def _by_default(self) -> Iterator[tuple[str, str | None]]:
        mode = self._setting("push.default").lower()
        if mode == "matching" or not is_known(mode):
            yield from self._every_branch()
        elif mode != "nothing":
            yield from ((branch, self._upstream(branch) or branch) for branch in self._checkout.on - {DETACHED})

    def _upstream(self, branch: str) -> str | None:
        if self._setting("push.default").lower() not in ("upstream", "tracking"):
            return None
        return _branch_of(self._setting(f"branch.{branch}.merge"))

    def _named(self, refspec: str) -> Iterator[tuple[str, str | None]]:
        """A branch that is named alone still goes where the settings map it."""
        name = refspec.removeprefix("+")
        if self._arguments.has("-d") or _has_long(self._arguments, "--delete"):
            yield "", None if self._is_tag(name) else _branch_of(name)
        elif ":" in name or name in ("HEAD", "@") or self._is_tag(name):
            yield from self._refspec(name)
        else:
            branch = _branch_of(name)
            mapped = [each for spec in self._configured() for each in self._refspec(spec) if ":" in spec]
            mapped = [each for each in mapped if _branch_of(each[0]) == branch]
            yield from mapped or [(name, branch and (self._upstream(branch) or branch))]

    def _is_tag(self, name: str) -> bool:
        refs = self._checkout.refs
        return f"refs/tags/{name}" in refs and f"refs/heads/{name}" not in refs

    def _refspec(self, refspec: str) -> Iterator[tuple[str, str | None]]:
        source, colon, target = refspec.removeprefix("+").partition(":")
        if source.startswith("^"):
            return
        if colon and not source and not target:
            yield from self._every_branch()
        elif not target and source in ("HEAD", "@"):
            yield from ((branch, branch) for branch in self._checkout.on - {DETACHED})
        elif source.startswith("refs/heads/") and source.count("*") == 1 and "*" in (target or source):
            start, _, end = source.removeprefix("refs/heads/").partition("*")
            for branch in sorted(self._checkout.branches()):
                if is_glob(branch) or (branch.startswith(start) and branch.endswith(end)):
                    middle = branch.removeprefix(start).removesuffix(end)
                    yield branch, _branch_of((target or source).replace("*", middle))
            if _has_long(self._arguments, "--prune"):
                yield "", _branch_of(target or source)
        else:
            yield source, None if not target and self._is_tag(source) else _branch_of(target or source)


def _has_long(arguments: Arguments, *options: str) -> bool:
    """git takes the start of a long option for the whole."""
    return any(len(given) > 3 and option.startswith(given) for given in arguments.options for option in options)


def _branch_of(ref: str) -> str | None:
    if ref.startswith(("refs/*", "refs/heads*")):
        return ANY_BRANCH
    if ref.startswith("refs/") and not ref.startswith("refs/heads/"):
        return None
    return ref.removeprefix("refs/").removeprefix("heads/") or None

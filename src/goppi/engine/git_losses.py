"""What a git command would lose of the repository as it is."""

import os
import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from goppi.core.patterns import is_glob, is_within
from goppi.core.tiers import Effect
from goppi.engine.facts import EventFacts
from goppi.engine.stakes import Stake
from goppi.engine.stash_copies import is_a_pop, is_applied
from goppi.evaluators.git_commands import GitCommand, git_commands
from goppi.files.listing import GitError, split_names
from goppi.files.repository import Repository
from goppi.files.snapshots import ProjectSnapshots
from goppi.files.versions import Alteration, KeptCall, Version, git_item
from goppi.shell.arguments import Arguments

_REDIRECTED = re.compile(r"--git-dir|--work-tree|GIT_(?:DIR|WORK_TREE|INDEX_FILE)")
_PLAIN_PROGRAMS = frozenset("git cd echo printf ls pwd true cat head tail grep wc test [ sleep".split())
_LEAVE_COMMITS_ALONE = frozenset(
    "status log diff show fetch branch checkout switch add rev-parse worktree clean restore".split()
)
_MAIN_BRANCHES = ("main", "master", "trunk", "develop")
_PLAIN_PUSH = frozenset("-u --set-upstream -q --quiet -v --verbose --no-verify --force-if-includes".split())
_FORCED_BY_SETTING = (r"^remote\..*\.push$", r"^\+")


class GitLosses:
    def __init__(
        self, project: ProjectSnapshots, found: EventFacts, call: KeptCall, count: Callable[[Stake, str, bool], None]
    ) -> None:
        self._project, self._tree, self._call, self._count = project, project.tree, call, count
        self._words, self._pushes = found.facts.commands, found.pushes
        self.is_involved = any(words[0] == "git" for words in self._words)
        self._commands = dict(git_commands(found.event, found.facts, project.root)) if self.is_involved else {}
        self._is_a_pop = self.is_involved and is_a_pop((found.event.arguments or {}).get("command"))
        self._changes_files = bool(found.facts.paths("write", "delete"))
        self._is_redirected = self.is_involved and bool(_REDIRECTED.search(str(found.event.arguments)))

    def _before(self, effect: Effect) -> list[GitCommand]:
        return [command for index, command in self._commands.items() if index < (effect.command or 0)]

    def is_foreseeable(self, effect: Effect) -> bool:
        """False after a command that turns what git keeps into unsaved work."""
        own = self._commands.get(-1 if effect.command is None else effect.command)
        if self._is_a_pop or (own and own.name == "push" and not self._is_redirected):
            return True
        return not self._is_redirected and not any(
            (command.name == "stash" and command.operands[:1] in (["pop"], ["apply"], ["branch"]))
            or (command.name == "reset" and not command.has("--hard"))
            or command.name == "update-ref"
            for command in self._before(effect)
        )

    def _locate(self, effect: Effect) -> tuple[GitCommand, Repository] | None:
        command = self._commands.get(-1 if effect.command is None else effect.command)
        if not command or self._is_redirected:
            return None
        repository = self._tree.survey.repository_of(os.path.realpath(effect.path or command.cwd))
        is_magic = any(word.startswith(":") and word != ":/" for word in command.operands) and command.name != "push"
        return (command, repository) if repository and not is_magic else None

    def of_discarding(self, effect: Effect) -> Stake | None:
        if not (located := self._locate(effect)) or not effect.path:
            return None
        (command, repository), stake, path = located, Stake(), os.path.realpath(effect.path)
        is_whole = command.name in ("reset", "switch") or (
            command.has("-f", "--force") and "--" not in command.words and os.path.isdir(path)
        )
        if is_whole or ":/" in command.operands:
            path = repository.top
        stake.is_unclear = (
            command.has("-B", "-C", "--recurse-submodules", "--pathspec-from-file") or not repository.head
        )

        def is_hit(each: str) -> bool:
            return is_within(each, path) or (is_glob(path) and fnmatchcase(each, path))

        edited = sorted(filter(is_hit, repository.edited))
        self._call.named += [os.fsencode(each) for each in edited if not is_within(each, self._tree.root)]
        for each in edited:
            self._count(stake, each, os.path.isdir(path))
        for item, version in repository.items.items():
            if version.kind == "staged" and is_hit(item.replace("/.git/index/", "/", 1)):
                if item.replace("/.git/index/", "/", 1) not in stake.persons:
                    self._count(stake, item, os.path.isdir(path))
        if command.name == "reset" and command.operands not in ([], ["HEAD"]):
            branch = repository.items[repository.item_path("HEAD")].label
            target = repository.ask("rev-parse", "--verify", "--end-of-options", f"{command.operands[0]}^{{commit}}")
            stake.is_unclear |= not target or any(
                each.name not in ("fetch", "status", "log", "diff") for each in self._before(effect)
            )
            if target:
                self._count_commits(stake, repository, [repository.head], [branch], [target], is_wholesale=True)
        return stake

    def cleaned(self, effect: Effect) -> list[str] | None:
        """What `git clean` would remove, or a little more."""
        if not (located := self._locate(effect)) or not effect.path:
            return None
        command, repository = located
        if any(each.name not in _LEAVE_COMMITS_ALONE | {"reset"} for each in self._before(effect)):
            return None
        rules = [] if command.has("-x") else ["--exclude-standard", *(["--ignored"] if command.has("-X") else [])]
        given = Arguments(command.words, ("-e", "--exclude")).values("-e", "--exclude")
        rules += [f"--exclude={pattern}" for pattern in given]
        # With --directory, git would name a folder that also holds ignored files, which stay.
        whole = ["--directory"] if command.has("-x") else []
        try:
            names = split_names(
                repository.git("ls-files", "-z", "--others", *rules, *whole, "--", os.path.realpath(effect.path))
            )
        except GitError:
            return None
        return [f"{repository.top}/{name.rstrip('/')}" for name in names] if len(names) <= 20_000 else None

    def count_repository(self, stake: Stake, path: str) -> None:
        """For a `.git` in a folder that is deleted. A worktree's or submodule's history lies elsewhere."""
        repository = self._tree.survey.repositories.get(os.path.dirname(path))
        if not repository or not path.endswith("/.git"):
            stake.is_unclear = True
        elif os.path.isdir(path):
            tips = [each.blob for each in repository.items.values() if each.kind != "staged" and each.blob]
            self._count_commits(stake, repository, tips, None, [])

    def _count_commits(
        self,
        stake: Stake,
        repository: Repository,
        tips: list[str],
        going: list[str] | None,
        staying: list[str],
        is_wholesale: bool = False,
    ) -> None:
        """`going` are the branches that will no longer hold their commits. None is all."""
        others = [] if going is None else [*(f"--exclude={name}" for name in going), "--branches", "--tags"]
        commits = (
            repository.git("rev-list", *tips, "--not", *staying, *others, "--remotes").decode().split() if tips else []
        )
        own = self._project.vault.commits_of(self._call.run_id) if commits else {}
        stake.commits += sum(each not in own or (is_wholesale and own[each] != self._call.turn) for each in commits)
        if commits and not repository.keep_commits(self._project.vault, self._tree.root, tips):
            stake.commits_are_kept, stake.is_unclear = False, True

    def _is_applied(self, stash: str, repository: Repository, before: list[GitCommand]) -> bool:
        return all(map(_only_looks, before)) and not self._changes_files and is_applied(stash, repository, self._tree)

    def of_references(self, effect: Effect) -> Stake | None:
        """For deleting branches or stashes, and for a force-push."""
        is_plain = all(words[0] in _PLAIN_PROGRAMS for words in self._words[: effect.command])
        has_left = any(
            words[0] == "cd" and not os.path.isdir(os.path.join(self._tree.root, "".join(words[1:2]) or "\n"))
            for words in self._words[: effect.command]
        )
        if not (located := self._locate(effect)) or not is_plain or has_left:
            return None
        (command, repository), stake = located, Stake()
        if self._is_a_pop:
            return Stake(reason="its changes are applied first")
        if command.name == "push":
            return self._of_pushing(command, repository, self._before(effect))
        before = [each for each in self._before(effect) if not (each.name == "stash" and each.operands[:1] == ["list"])]
        if any(
            each.name not in _LEAVE_COMMITS_ALONE | {"pull", "merge"} or each.has("-m", "-M", "-b", "-B", "-c")
            for each in before
        ):
            return None
        if command.name == "branch" and _deletes(command) and not command.has("-r", "--remotes"):
            going = [
                name
                for each in self._commands.values()
                if each.name == "branch" and _deletes(each)
                for name in each.operands
            ]
            tips = [repository.items.get(repository.item_path(f"refs/heads/{name}")) for name in command.operands]
            stake.is_unclear = not tips or None in tips
            self._count_commits(stake, repository, [tip.blob for tip in tips if tip], going, [])
            return stake
        if command.name == "stash" and command.operands[:1] in (["drop"], ["clear"]):
            stashes = [each.blob for each in repository.items.values() if each.kind == "stash"]
            if command.operands[0] == "drop":
                name = "".join(command.operands[1:2]) or "0"
                wanted = repository.ask(
                    "rev-parse", "--verify", "--end-of-options", f"stash@{{{name}}}" if name.isdigit() else name
                )
                stashes = [each for each in stashes if each == wanted]
            own = self._project.vault.commits_of(self._call.run_id)
            lost = [each for each in stashes if each not in own and not self._is_applied(each, repository, before)]
            stake.commits, stake.is_unclear = len(lost), not stashes
            stake.commits_are_kept = repository.keep_commits(self._project.vault, self._tree.root, stashes)
            stake.is_unclear |= not stake.commits_are_kept
            return stake
        return None

    def _of_pushing(self, push: GitCommand, repository: Repository, before: list[GitCommand]) -> Stake | None:
        """With a lease, the remote's branch can only be what it is known to be here."""
        before = [each for each in before if not _only_looks(each)]
        pushes, refspecs = [each for each in self._pushes if each.source != "--tags"], push.operands[1:]
        is_plain = push.options - _PLAIN_PUSH == {"--force-with-lease"} and len(pushes) == 1 and len(refspecs) <= 1
        if not is_plain or any(each.name not in ("add", "commit", "rebase", "reset") for each in before):
            return None
        source, target = pushes[0].source, pushes[0].branch
        is_forced = "".join(refspecs).startswith("+") or repository.ask("config", "--get-regexp", *_FORCED_BY_SETTING)
        remote = "".join(push.operands[:1]) or repository.ask(
            "for-each-ref", "--format=%(push:remotename)", f"refs/heads/{source}"
        )
        default = repository.ask("symbolic-ref", "--short", f"refs/remotes/{remote}/HEAD").removeprefix(f"{remote}/")
        old = repository.ask("rev-parse", "--verify", "--end-of-options", f"refs/remotes/{remote}/{target}")
        if is_forced or not (source and target and old) or target in (default, *_MAIN_BRANCHES):
            return None
        # A rebase, reset or amend earlier in the call may replace any commit of the branch.
        staying = (
            [f"refs/remotes/{remote}/{name}" for name in (default, *_MAIN_BRANCHES) if name] if before else [source]
        )
        authors = repository.git(
            "log", "--no-show-signature", "--format=%ae", "--ignore-missing", old, "--not", *staying, "--"
        )
        user = (
            repository.ask("config", "user.email").lower()
            or repository.ask("var", "GIT_AUTHOR_IDENT").lower().partition("<")[2].partition(">")[0]
        )
        if set(os.fsdecode(authors).lower().split()) - {user}:
            return None
        if not repository.keep_commits(
            self._project.vault, self._tree.root, [old], [f"--exclude={remote}/{target}", "--remotes"]
        ):
            return None
        import shlex

        command = shlex.join(["git", "push", "--force-with-lease", remote, f"{old}:refs/heads/{target}"])
        path = repository.item_path(f"refs/remotes/{remote}/{target}")
        self._project.foreseen.append(Alteration(path, git_item("remote", old, command), Version(), "named"))
        return Stake(reason="replaces only your own commits, and the old one is kept")


def _only_looks(command: GitCommand) -> bool:
    asks_for_branch = command.has("--show-current") or (command.name, command.operands) == ("symbolic-ref", ["HEAD"])
    return asks_for_branch or command.name in ("status", "log", "diff", "show", "rev-parse")


def _deletes(command: GitCommand) -> bool:
    return command.has("-D", "-d", "--delete")

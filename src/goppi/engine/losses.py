"""Sets the tier of each effect by what it would lose of the files as they are."""

import functools
import glob
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from msgspec import structs

from goppi.core.patterns import is_glob, is_within, relative_to
from goppi.core.state import RunState
from goppi.core.tiers import Effect, highest_tier
from goppi.engine.facts import EventFacts
from goppi.engine.git_losses import GitLosses
from goppi.engine.stakes import Stake
from goppi.files import kinds
from goppi.files.large_files import LargeFiles
from goppi.files.ownership import names
from goppi.files.snapshots import ProjectSnapshots
from goppi.files.survey import MOST_IN_FOLDER, NOT_WORK
from goppi.files.versions import KeptCall, Version
from goppi.shell.places import Places, Surroundings

_MOST_WEIGHED = 500
_MOST_COPIED_BYTES = 500 << 20
_EXPANDED_ELSEWHERE = re.compile(r"[({$~%\\]")
_SHELL_WORDS = frozenset("rm cd ls echo mkdir".split())
_SPARING = frozenset("-n --dry-run --ignore-existing -b --backup".split())
_REFUSE_LINKED = frozenset("gzip gunzip pigz unpigz bzip2 bunzip2 xz unxz lzma compress".split())
"""These programs skip a file that has a second hard link."""
_LOG = re.compile(r"\.(?:log|out|err|pid)$")
_COPY_IF_ABSENT = re.compile(
    # At the start of a statement. After `make &&`, the copy would also be made when that fails.
    r"(?:^|[;({]|[^&|!\\\s] *\n)\s*(?:cd [\w./-]+ && )?"
    r"(?:(?P<negated>if (?:\[\[?|test) ! |(?:\[\[?|test) ! )|(?:\[\[?|test) )-[fe] (?P<tested>[\w./-]+)(?: \]\]?)?"
    r"(?(negated)(?: *&&|; *then)| *\|\|) *(?P<copy>cp [\w./-]+ [\w./-]+) *(?:$|[;\n)]|&&)"
)
_QUOTED_PATH = re.compile(r"""(["'])([\w./-]+)\1""")
_WORDS_SAY_WHY = re.compile(r" \((?:created by this run|build output|temporary files|a cache|git has it)\)$")


class Losses:
    def __init__(
        self, project: ProjectSnapshots, found: EventFacts, call: KeptCall, environ: Mapping[str, str]
    ) -> None:
        self._project, self._tree, self._root = project, project.tree, project.root
        self._found, self._facts, self._call = found, found.facts, call
        self._places = Places(Surroundings(self._root, self._root, environ=environ))
        self._git = GitLosses(project, found, call, self._count)
        self._room, self._files_left = _MOST_COPIED_BYTES, MOST_IN_FOLDER
        self._large = LargeFiles(self._tree)
        self._asked_about: set[str] = set()

    def weigh(self) -> list[Effect]:
        """Also takes the snapshot, and notes on the call what it names."""
        effects = self._facts.effects
        named = {path: effect for effect in effects if self._is_followed(effect) for path in _reached(effect)}
        self._call.named = list(map(os.fsencode, named))
        self._call.moves_to = [os.fsencode(path) for path, effect in named.items() if effect.origin == "moved"]
        self._project.catch_up(named, thoroughly=self._facts.tier == "irreversible" and self._git.is_involved)
        if len(effects) <= _MOST_WEIGHED:
            effects = [
                each if each is effect else structs.replace(each, is_weighed=True)
                for index, effect in enumerate(effects)
                for each in self._weighed(effect, index)
            ]
        if self._call.is_opaque and self._tree.large:
            self._keep_large_files()
        return effects

    def _keep_large_files(self) -> None:
        """Not one whose loss a person has to approve: deleting it is then meant to free its space."""
        packing = [each for each in self._facts.effects if self._words(each)[0] in _REFUSE_LINKED]
        packed = [os.fsencode(_real(each.path)) for each in packing if each.path]
        self._large.keep_all(lambda path: path in self._asked_about or names(packed, path))

    def _words(self, effect: Effect) -> list[str]:
        return self._facts.commands[effect.command] if effect.command is not None else [""]

    def _is_followed(self, effect: Effect) -> bool:
        path = effect.path
        if not path or effect.kind not in ("write", "delete") or path.startswith(("/dev/", "/proc/", "/sys/")):
            return False
        if self._words(effect)[0] == "mkdir" and os.path.isdir(path):
            return False
        if is_within(path, self._root) or effect.origin == "moved" or not self._is_disposable(path):
            return True
        return (effect.kind == "write" and os.path.isfile(path)) or bool(self._moved_to(path))

    def _is_disposable(self, path: str) -> bool:
        """For a path outside the project."""
        return self._places.why_disposable(_real(path), may_be_temporary=True) is not None

    @functools.cached_property
    def _moved(self) -> list[str]:
        return [path for path, version in self._tree.items.items() if version.was_moved and version.is_unsaved]

    def _moved_to(self, pattern: str) -> list[str]:
        real = _real(pattern) if (moved := self._moved) else ""
        return [
            path for path in moved if is_within(path, real) or fnmatchcase(path, real) or fnmatchcase(path, f"{real}/*")
        ]

    def _weighed(self, effect: Effect, index: int) -> Iterator[Effect]:
        if effect.kind in ("run", "send") and effect.tier == "irreversible" and effect.command is not None:
            yield self._judged(effect, self._git.of_references(effect), "")
        elif self._may_overwrite_many(effect):
            yield self._overwriting_many(effect, index)
        elif not effect.harm or not effect.path:
            yield effect
        elif effect.harm in ("overwrites", "replaces"):
            yield self._overwriting(effect, os.path.realpath(effect.path))
        elif effect.harm == "discards":
            yield self._judged(effect, self._git.of_discarding(effect), "uncommitted edits to")
        elif self._words(effect)[:2] == ["git", "clean"]:
            yield from self._cleaning(effect)
        else:
            yield self._judged(effect, self._of_deleting(effect, index), "unsaved work in")

    def _judged(self, effect: Effect, stake: Stake | None, what: str) -> Effect:
        """A script's author has meant what its analysis lets pass, such as a `clean` target, if undo can help."""
        if stake is None or (effect.script and effect.tier != "irreversible" and not self._is_for_good(effect, stake)):
            return effect
        said = _WORDS_SAY_WHY.sub("", effect.summary)
        if stake.needs_approval:
            self._asked_about.update(stake.persons)
            loss = stake.loss(self._tree, what)
            summary = f"discards {loss}" if effect.harm == "discards" else f"{said}, and with it {loss}"
            return structs.replace(effect, tier="irreversible", summary=summary)
        if effect.script and effect.tier != "irreversible":
            return structs.replace(effect, tier="irreversible", summary=f"{said} (too large to copy)")
        if effect.tier != "irreversible" or not self._git.is_foreseeable(effect):
            return effect
        if not stake.is_harmless:
            return structs.replace(effect, summary=f"{said} (too large to copy)") if stake.is_too_large else effect
        assert self._found.rating
        tier = highest_tier(["reversible", self._found.rating.tier])
        return structs.replace(effect, tier=tier, summary=f"{said} ({stake.why_harmless()})")

    def _is_for_good(self, effect: Effect, stake: Stake) -> bool:
        """A link does not help against a write in place, but most files that a script writes, it can write again."""
        uncopied = [path for path, version in stake.persons.items() if not (version.is_kept or _LOG.search(path))]
        if effect.kind == "delete" and effect.harm != "empties":
            is_search = "**" in (effect.path or "")  # A search through much need not find anything.
            return (stake.is_too_large and not is_search) or not all(map(self._large.keep, uncopied))
        return any(map(kinds.is_precious, uncopied))

    def _overwriting(self, effect: Effect, path: str) -> Effect:
        if not os.path.isfile(path) or not self._is_followed(effect):
            return effect
        version, stake = self._tree.version(path), Stake()
        if not version.was_moved and not is_within(path, self._root) and self._is_disposable(path):
            return effect
        if self._only_if_absent(effect):
            return self._judged(effect, Stake(reason="only if it is not there, and it is"), "")
        if effect.harm == "overwrites" and (version.is_kept or _LOG.search(path) or kinds.is_database(path)):
            return effect
        self._count(stake, path)
        stake.is_unclear = not (stake.own and is_within(path, self._root))
        return self._judged(effect, stake, "unsaved work in")

    def _only_if_absent(self, effect: Effect) -> bool:
        """As in `[ -f .env ] || cp .env.example .env`, where nothing else touches the file."""
        command, words = (self._found.event.arguments or {}).get("command"), self._words(effect)
        found = _COPY_IF_ABSENT.search(_QUOTED_PATH.sub(r"\2", command)) if isinstance(command, str) else None
        is_alone = self._facts.paths("write", "delete").count(effect.path or "") == 1
        is_alone = is_alone and self._facts.commands.count(words) == 1 and str(command).count("cp ") == 1
        return bool(
            found and is_alone and not effect.script and words == found["copy"].split() and found["tested"] == words[-1]
        )

    def _may_overwrite_many(self, effect: Effect) -> bool:
        words, path = self._words(effect), effect.path or ""
        is_merged = words[0] == "rsync" and effect.tier == "reversible" and _SPARING.isdisjoint(words)
        if effect.kind != "write" or not (effect.harm == "overwrites" or is_merged) or not self._is_followed(effect):
            return False
        return os.path.isdir(path) or (is_glob(path) and not os.path.lexists(path))

    def _overwriting_many(self, effect: Effect, index: int) -> Effect:
        """Each file that a copied folder or a glob lands on counts as if the call had named it."""
        assert effect.path
        is_transfer = index > 0 and self._words(effect)[0] in ("cp", "mv", "rsync")
        if is_transfer and (source := self._facts.effects[index - 1].path):
            paths = list(self._landings(source, effect.path))
        else:
            paths = [] if is_transfer or "**" in effect.path else self._matches(effect.path, Stake())
        stake = Stake()
        for path in map(os.path.realpath, filter(os.path.isfile, paths)):
            self._count(stake, path)
        stake.persons = {
            path: version
            for path, version in stake.persons.items()
            if (is_transfer and kinds.is_guarded(path)) or not (version.is_kept or _LOG.search(path))
        }
        return self._judged(effect, stake, "unsaved work in") if stake.needs_approval else effect

    def _landings(self, source: str, target: str) -> Iterator[str]:
        for match in [source] if os.path.lexists(source) else itertools.islice(glob.iglob(source), _MOST_WEIGHED):
            place = os.path.join(os.path.dirname(target), os.path.basename(match)) if is_glob(target) else target
            yield place
            if os.path.isdir(match) and os.path.isdir(place):
                inside = filter(None, self._tree.survey.entries_under(match, MOST_IN_FOLDER))
                yield from (place + path[len(match) :] for path in inside)

    def _cleaning(self, effect: Effect) -> Iterator[Effect]:
        """`git clean` stands for the paths that it would remove, so that rules on other paths let it pass."""
        if (paths := self._git.cleaned(effect)) is None:
            yield effect
            return
        stake = Stake()
        for path in paths:
            self._count_all(stake, path, is_doubted=False, is_wholesale=True)
        judged = self._judged(effect, stake, "unsaved work in")
        records = self._tree.survey.left_out
        if any(is_within(each, path) or is_within(path, each) for each in records for path in paths):
            spared = f"{judged.summary}, and goppi's own records, which `-e agent-harness` would spare"
            judged = structs.replace(judged, summary=spared)
        if judged.tier == "irreversible" or len(paths) > 50:
            yield judged
        elif not paths:
            yield structs.replace(judged, path=None, kind="run")
        for path in paths if judged.tier != "irreversible" and len(paths) <= 50 else ():
            shown = os.fsencode(path).decode(errors="backslashreplace")
            yield structs.replace(
                judged, path=shown, summary=f"deletes {relative_to(shown, self._root)} ({stake.why_harmless()})"
            )

    def _of_deleting(self, effect: Effect, index: int) -> Stake | None:
        assert effect.path
        path, stake = os.path.realpath(effect.path) if effect.harm == "empties" else _real(effect.path), Stake()
        is_inside = is_within(path, self._root) and path != self._root
        if not is_inside and effect.tier != "irreversible" and self._is_disposable(path):
            for moved in self._moved_to(path):
                self._count(stake, moved)
            return stake
        if is_within(self._root, path.partition("*")[0].rstrip("/") or "/") and not is_inside:
            return None
        matches = self._matches(path, stake)
        for match in matches:
            self._count_all(stake, match, is_doubted=effect.tier == "irreversible")
        if not is_inside or not all(is_within(match, self._root) for match in matches):
            stake.is_unclear |= not stake.own or not all(map(self._is_own, matches))
        stake.is_unclear |= kinds.is_irreplaceable(path) and bool(matches) and not stake.own
        if not matches:
            # Without a commit to go by, nothing shows that these are the files that the agent sees.
            repository = self._tree.survey.repository_of(path)
            has_run = any(each.kind == "run" for each in self._facts.effects[:index])
            stake.is_unclear |= (
                has_run
                or not (repository and repository.head)
                or bool(_EXPANDED_ELSEWHERE.search(path[len(self._root) :]))
            )
        stake.is_unclear |= "**" in path and any(words[0] in ("fd", "fdfind") for words in self._facts.commands)
        return stake

    def _is_kept_log(self, path: str, version: Version) -> bool:
        is_log = path.endswith(".log") and version.kind == "file" and is_within(path, self._root)
        return is_log and version.is_kept and not version.was_moved and not self._tree.survey.committed(path)

    def _is_own(self, path: str) -> bool:
        return self._tree.version(path).owner == self._call.run_id

    def _matches(self, pattern: str, stake: Stake) -> list[str]:
        literal = [pattern] if os.path.lexists(pattern) else []
        if not is_glob(pattern):
            return literal
        if "**" not in pattern:
            # A shell leaves hidden files out, unless it is told otherwise. Other programs do not.
            hidden = any(words[0] not in _SHELL_WORDS for words in self._facts.commands)
            found = list(itertools.islice(glob.iglob(pattern, include_hidden=hidden), MOST_IN_FOLDER + 1))
            stake.is_too_large |= len(found) > MOST_IN_FOLDER
            return [*literal, *map(_real, found)]
        start, wanted = os.path.dirname(pattern.partition("*")[0]), pattern.lower().replace("**/", "*")
        entries = list(self._tree.survey.entries_under(start, 4 * MOST_IN_FOLDER))
        stake.is_too_large |= None in entries
        # `find` goes into .git too, where these are the files that have an extension.
        stake.is_unclear |= any(
            fnmatchcase(f"{start}/.git/x{end}".lower(), wanted) for end in ("", ".pack", ".idx")
        ) and os.path.lexists(f"{start}/.git")
        return [
            each
            for each in entries
            if each and (fnmatchcase(each.lower(), wanted) or fnmatchcase(each.lower(), f"{wanted}/*"))
        ]

    def _count_all(self, stake: Stake, start: str, *, is_doubted: bool, is_wholesale: bool = False) -> None:
        """Where the words found it `is_doubted`, a folder's name is less proof that a build has filled it."""
        survey = self._tree.survey
        if self._files_left <= 0 and stake.needs_approval:
            stake.is_too_large = True
            return
        is_ours = any(is_within(start, folder) or is_within(folder, start) for folder in survey.left_out)
        if is_ours or not set(NOT_WORK).isdisjoint(relative_to(start, self._root).split("/")):
            stake.is_unclear = True
            if not os.path.isdir(start) or os.path.basename(start) in NOT_WORK:
                return
        if os.path.isdir(start) and os.path.islink(start):
            stake.is_unclear = True  # With a slash after it, what it leads to is emptied.
            return
        entries = list(survey.entries_under(start, MOST_IN_FOLDER)) if os.path.isdir(start) else [start]
        is_whole = None not in entries
        stake.is_too_large |= not is_whole and survey.ground_of(start) == "work"
        for path in filter(None, entries):
            ground = survey.ground_of(os.path.dirname(path))
            if os.path.basename(path) in NOT_WORK:
                self._git.count_repository(stake, path) if ground == "work" else None
            elif path in self._tree.items or kinds.is_precious(path) or (is_whole and not survey.committed(path)):
                is_written = ground != "cache" and kinds.is_document(path) and is_whole
                if is_written and not survey.is_work(path):
                    version = self._tree.pin(path)
                    stake.persons |= {path: version} if is_doubted and version.owner is None else {}
                self._count(stake, path, is_wholesale)
        for path in self._moved_to(start):
            self._count(stake, path, is_wholesale)

    def _count(self, stake: Stake, path: str, is_wholesale: bool = False) -> None:
        version = self._tree.version(path)
        if version.kind == "file" and (version.was_moved or self._tree.survey.is_work(path)) and not version.committed:
            if (self._room > 0 and self._files_left > 0) or version.is_kept:
                self._files_left -= not version.is_kept
                self._room -= 0 if version.is_kept else version.size
                version = self._tree.pin(path)
            else:
                stake.is_too_large = True
        if not self._tree.is_worth_telling(path, version):
            return
        if self._is_kept_log(path, version):
            stake.reason = stake.reason or "only logs and this run's work; a copy is kept"
        elif version.owner != self._call.run_id:
            stake.persons[path] = version
        elif is_wholesale and version.turn != self._call.turn:
            stake.earlier_turns[path] = version
        else:
            stake.own[path] = version


def without_copies(found: EventFacts, state: RunState, environ: Mapping[str, str]) -> list[Effect]:
    """Where the store cannot be used, the words decide. But unsaved work is not written over whole unasked."""
    root = found.facts.worktree or state.root
    places = Places(Surroundings(root, root, environ=environ))

    def is_lost(effect: Effect) -> bool:
        path = effect.path or ""
        is_edit = found.event.tool_name == "edit_file" or effect.summary.startswith("edits")
        if effect.harm != "overwrites" or is_edit or path in state.created or path in state.changed:
            return False
        is_minor = _LOG.search(path) or places.why_disposable(path, may_be_temporary=True)
        return os.path.isfile(path) and not is_minor and not places.is_committed(path)

    why = "which git does not have, and no copy can be kept (see `goppi doctor`)"
    return [
        structs.replace(each, tier="irreversible", summary=f"overwrites {relative_to(each.path or '', root)}, {why}")
        if is_lost(each)
        else each
        for each in found.facts.effects
    ]


def _real(path: str) -> str:
    """A link at the end of a path is itself what gets deleted."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def _reached(effect: Effect) -> set[str]:
    assert effect.path
    return {_real(effect.path), *([os.path.realpath(effect.path)] if effect.kind == "write" else [])}

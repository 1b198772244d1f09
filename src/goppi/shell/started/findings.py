"""Which of a script's effects count for the command that starts it.

A command's own words are held to a strict standard: what cannot be understood needs approval. A script in the project
runs every day, so only what it can be seen to do counts. A snapshot covers the rest.
"""

import fnmatch
import glob
import itertools
import os
import re

from msgspec import structs

from goppi.core.patterns import is_glob, is_within
from goppi.core.tiers import Effect
from goppi.files.kinds import is_irreplaceable
from goppi.shell.file_texts import FOLLOWS
from goppi.shell.ledger import MAX_EFFECTS, Ledger
from goppi.shell.places import lineage
from goppi.shell.syntax import Unreadable
from goppi.shell.values import basename, is_known

MAX_STEPS = 5_000
"""For all the scripts that one command starts."""
_MAX_QUESTIONS_TO_GIT = 12
_MAX_FILES = 2_000

_DATA = re.compile(
    r"(?:^|[/._-])(?:data|datasets?|uploads?|storage|db|databases?|pgdata|backups?|dumps?|media|notes?|volumes?"
    r"|checkpoints?|weights|results|secrets?|env)(?:$|[/._-])",
    re.IGNORECASE,
)
_FOR_TESTS = re.compile(r"(?:^|[\s/=:._-])(?:tests?|testing|e2e|ci|tmp|temp|scratch)(?:$|[\s/._-]|db)", re.IGNORECASE)
_ROUTINE = re.compile(r"deletes (?:containers and|images|folders with)|sends a \w+ request to (?:\$|\.\.\.|an address)")
_SHELLS = ("sh", "bash", "zsh")


class ScriptReading:
    """What the scripts of one command share."""

    def __init__(self) -> None:
        self.steps_left = MAX_STEPS
        self.questions_left = _MAX_QUESTIONS_TO_GIT
        self.built: set[str] = set()
        """The files that a Makefile has a recipe for, and what a package.json names as its product."""
        self.has_gaps = False
        """A file that may set variables could not be read."""

    def spend(self, steps: int, effects: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0 or effects > MAX_EFFECTS // 2:
            raise Unreadable("starts too much to follow")


def put_down_to(ledger: Ledger, since: int, place: str | None) -> None:
    """Says where in a file the latest effects are written, unless a file that it starts has said so."""
    for index, effect in enumerate(ledger.effects[since:], since):
        if effect.script is None:
            ledger.effects[index] = structs.replace(effect, script=place)


def unknown_run(effect: Effect) -> Effect:
    summary = "runs something whose effects cannot be read"
    return Effect("run", "reversible", summary, command=effect.command, script=effect.script)


def excuse_doubts(ledger: Ledger, since: int, command: int, words: list[str], is_remote: bool) -> None:
    """For one simple command of a script: what would be held only because something is unknown is not."""
    is_vague = not all(map(is_known, words))
    for index, effect in enumerate(ledger.effects[since:], since):
        if effect.command != command or effect.tier in ("read", "forbidden"):
            continue
        if effect.kind in ("write", "delete") and not is_remote:
            is_doubt = effect.path is None or (is_vague and is_glob(effect.path))
        elif "cannot be seen" in effect.summary:
            before = {each[0] for each in ledger.commands[max(command - 2, 0) : command]}
            is_doubt = ledger.commands[command][0] not in _SHELLS or before.isdisjoint(("curl", "wget"))
        else:
            is_doubt = effect.tier == "irreversible" and _is_routine(effect, [basename(words[0]), *words[1:]])
        if is_doubt:
            ledger.effects[index] = unknown_run(effect)


def excuse_unknown_paths(ledger: Ledger, since: int, command: int | None) -> None:
    """For a program's code, in which most paths are worked out as it runs."""
    for index, effect in enumerate(ledger.effects[since:], since):
        is_unknown = effect.kind in ("write", "delete") and effect.path in (None, f"{ledger.places.root}/*")
        if effect.command == command and (is_unknown or _is_routine(effect, [""])):
            ledger.effects[index] = unknown_run(effect)


def _is_routine(effect: Effect, words: list[str]) -> bool:
    """What builds and tests do to their own things."""
    if _ROUTINE.match(effect.summary):
        return True
    is_teardown = effect.kind == "run" and words[0] in ("dropdb", "docker", "docker-compose", "podman", "kind", "k3d")
    return is_teardown and bool(_FOR_TESTS.search(" ".join(words[1:])))


def settle(
    ledger: Ledger, reading: ScriptReading, since: int, first_command: int, starter: int | None, place: str
) -> None:
    """Keeps the changes that a script makes. Of its commands, only those that delete, send or need approval stay."""
    found, inner = ledger.effects[since:], ledger.commands[first_command:]
    del ledger.effects[since:], ledger.commands[first_command:]
    kept: dict[tuple[object, ...], Effect] = {}
    numbers: dict[int, int] = {}
    for each in found:
        number = (each.command or 0) - first_command
        words = inner[number] if 0 <= number < len(inner) else []
        is_ours = words[:1] == ["goppi"]  # Self-protection goes by its words.
        if not (effect := each if is_ours else _counted(each, ledger, reading)):
            continue
        is_telling = is_ours or effect.kind in ("delete", "send") or effect.tier in ("irreversible", "forbidden")
        key = (effect.kind, effect.tier, effect.path, *((effect.summary, *words) if is_telling else (effect.origin,)))
        if key in kept:
            continue
        if words and is_telling and number not in numbers:
            numbers[number] = len(ledger.commands)
            ledger.commands.append(words)
        if effect.kind == "run" and not is_telling:
            effect = structs.replace(effect, summary="runs other programs")
        kept[key] = structs.replace(
            effect,
            command=numbers[number] if words and is_telling else starter,
            script=effect.script or place,
            started_by=starter,
            must_exist=False,
        )
    ledger.effects += kept.values()


def _counted(effect: Effect, ledger: Ledger, reading: ScriptReading) -> Effect | None:
    path, root = effect.path, ledger.places.root
    if effect.tier == "read":
        return effect if effect.summary.startswith(FOLLOWS) else None
    if mishap := re.search(r" if (?:\$|an earlier|it is given|no argument|a variable|`|.* fails$)", effect.summary):
        # Only a variable that nothing sets is more than a remote chance, and only if it widens a delete to everything.
        is_wide = effect.kind == "delete" and path and (not is_within(path, root) or path in (root, f"{root}/*"))
        return effect if is_wide and mishap.string.endswith(" is unset") and not reading.has_gaps else None
    if effect.kind == "write" and effect.tier == "reversible" and (path is None or is_glob(path)):
        return unknown_run(effect)
    if effect.summary.startswith("empties") and (path is None or is_glob(path)):
        return unknown_run(effect)
    if effect.tier == "irreversible" and path and (reason := _why_no_loss(effect, path, ledger, reading)):
        return structs.replace(effect, tier="reversible", summary=f"{effect.summary} ({reason})")
    return effect


def _why_no_loss(effect: Effect, path: str, ledger: Ledger, reading: ScriptReading) -> str | None:
    root = ledger.places.root
    if ledger.has_moved_data or (effect.kind != "delete" and not is_within(path, root)):
        return None
    name = path.removeprefix(f"{root}/")
    is_deep = "**" in path  # Only git can search for that quickly.
    matches = [] if is_deep else [path] if os.path.lexists(path) else list(itertools.islice(glob.iglob(path), 500))
    if not matches and not is_deep:
        return "nothing is there"
    if name == path or name in ("*", "**") or _DATA.search(name) or is_irreplaceable(path):
        return None
    if all(reading.built.intersection(lineage(each)) for each in matches or [path]):
        return "a build makes it"
    if not reading.questions_left:
        return None
    reading.questions_left -= 1
    from goppi.files.listing import GitError, git

    wanted = [f":(glob){name}", f":(glob){name}/**"] if is_deep else [f":(literal){each}" for each in matches]
    try:
        not_ignored = git(root, "ls-files", "--cached", "--others", "--exclude-standard", "--", *wanted)
    except GitError:
        return "nothing is there" if is_deep and _matches_nothing(path) else None
    return None if not_ignored or any(map(_holds_data, matches)) else "output that git ignores"


def _matches_nothing(pattern: str) -> bool:
    """False for a tree that is too large to search."""
    folders = os.walk(os.path.dirname(pattern.partition("*")[0]))
    paths = (f"{folder}/{name}" for folder, inner, files in folders for name in inner + files)
    found = list(itertools.islice(paths, _MAX_FILES))
    return len(found) < _MAX_FILES and not fnmatch.filter(found, pattern.replace("**/", "*"))


def _holds_data(path: str) -> bool:
    files = (f"{folder}/{name}" for folder, _, names in os.walk(path) for name in names)
    return is_irreplaceable(path) or any(map(is_irreplaceable, itertools.islice(files, _MAX_FILES)))

"""Finds and opens the files that a command starts."""

import glob
import itertools
import os.path
import re

from goppi.core.patterns import is_glob, is_within, relative_to
from goppi.shell.call import Call
from goppi.shell.file_texts import FOLLOWS, FileText, stored_text
from goppi.shell.ledger import MAX_LOOK_BACK, Ledger
from goppi.shell.places import lineage
from goppi.shell.values import is_known

MAX_MATCHES = 100
_PASS_TEXT_ON = ("cat", "envsubst", "sed", "pv")
_INSTALLED = re.compile(r"/(?:node_modules|site-packages|\.?venv|\.tox|\.nvm|\.sdkman)/|/(?:gradlew|mvnw)$")
_SYSTEM = re.compile(r"/(?:usr|s?bin|etc|nix|snap|opt/homebrew|dev|proc|sys)/")


def path_of(call: Call, word: str) -> str | None:
    return call.ledger.local(word, call.scope) if is_known(word) else None


def peek(call: Call, path: str) -> str | None:
    """What the file will hold by the time that the command gets to it."""
    ledger = call.ledger
    if path in ledger.texts:
        return ledger.texts[path]
    return None if path in ledger.downloads else stored_text(path)


def opened(call: Call, path: str | None) -> FileText | None:
    """Notes that the call runs the file, so that an approval is tied to it. Installed programs are not read."""
    root = call.ledger.places.root
    if path is None or _INSTALLED.search(path.removeprefix(root)):
        return None
    if (_SYSTEM.match(path) and not is_within(path, root)) or (text := peek(call, path)) is None:
        return None
    name = relative_to(path, root)
    call.ledger.add("read", "read", f"{FOLLOWS} {name}", path)
    return FileText(text, name)


def nearest(call: Call, *names: str, climbs: bool = True) -> str | None:
    """The first file of these names in the working folder, or in the nearest above it."""
    folder = None if call.scope.remote or not is_known(call.scope.cwd) else call.scope.cwd
    paths = (f"{each}/{name}" for each in lineage(folder or "")[: None if climbs else 1] for name in names)
    return next((path for path in paths if path in call.ledger.texts or os.path.isfile(path)), None)


def is_new_work(call: Call, path: str) -> bool:
    """Whether the run has made the file, or it differs from the project's last commit."""
    places = call.ledger.places
    if any(each in places.created for each in lineage(path)):
        return True
    has_git = any(os.path.exists(f"{folder}/.git") for folder in lineage(places.root))
    return has_git and is_within(path, places.root) and not places.is_committed(path)


def files_just_read(ledger: Ledger) -> list[str]:
    """Those that the next command gets as input: by a redirect, or from a program that passes text on."""
    following = len(ledger.commands)
    passes_on = following and ledger.commands[-1][0] in _PASS_TEXT_ON
    for command in (following, following - 1) if passes_on else (following,):
        effects = (each for each in ledger.effects[-MAX_LOOK_BACK:] if each.command == command)
        if paths := [each.path for each in effects if each.path and each.summary.startswith("reads ")]:
            return paths
    return []


def matching(path: str | None) -> list[str]:
    if path and is_glob(path) and not os.path.lexists(path):
        return sorted(itertools.islice(glob.iglob(path), MAX_MATCHES))
    return [path] if path else []

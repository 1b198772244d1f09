"""Which paths can be lost without harm, and which must not even be overwritten."""

import fnmatch
import os.path
import re
from collections.abc import Container, Mapping
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from goppi.core.patterns import is_glob, is_within
from goppi.files.kinds import (
    LOCAL_SECRETS,
    OUTPUT_IF_IGNORED,
    SOURCE_FOLDERS,
    is_build_folder,
    is_generated,
    is_irreplaceable,
    is_leftover,
)

if TYPE_CHECKING:
    from goppi.files.commits import LastCommit

TEMP_NAME = "tmpXXXXXXXX"
_TEMP_FOLDERS = ("/tmp", "/var/tmp", "/private/tmp", "/private/var/tmp", "/dev/shm")
_MAC_TEMP = re.compile(r"(?:/private)?/var/folders/[^/]+/[^/]+/T(?=/)")


_HOME_CACHES = (
    ".npm", ".pnpm-store", ".yarn/cache", ".gradle/caches", ".m2/repository", ".cargo/registry", ".bun/install/cache",
    "go/pkg/mod", "Library/Caches",
)  # fmt: skip
_SYSTEM_CACHES = ("/var/cache", "/var/lib/apt/lists")

_DISK = re.compile(r"/dev/(?!null|zero|std|fd/|tty|pts/|u?random|shm/|tcp/|udp/|console|full)")
_SYSTEM = re.compile(r"/(?:etc|boot|s?bin|lib\w*|sys|proc|usr(?!/local|/src)|var/(?:lib|log|spool)|System)(?:/|$)")
_ACCESS = re.compile(
    r"/etc/(?:passwd|shadow|group|sudoers|fstab|cron)|.*/\.ssh/authorized_keys|/proc/sysrq-trigger", re.I
)
_SIDE_FILE = re.compile(r"\.(?:log|out|err|pid|tmp|new|orig|old|tar|tgz)\b|[._-]bak\b|backup|dump|~$", re.IGNORECASE)
_GITS_OWN = re.compile(r"/\.git/(?:config|index|HEAD|packed-refs|info/exclude)$")
_SETTINGS = re.compile(r"\.(?:ssh|gnupg|aws|kube)/|\.[^/]+$", re.IGNORECASE)
_PROGRAM_SETTINGS = re.compile(
    r"\.(?:config|docker|azure|oci|password-store|local/share/keyrings)/|\.\w+(?:\.d)?/(?:credentials|settings\.xml)",
    re.IGNORECASE,
)


class Surroundings(Struct, frozen=True):
    """Where a command would run. Paths are absolute and normalised."""

    cwd: str
    root: str
    """The project."""
    created: Container[str] = frozenset()
    """Files and folders that this run has created."""
    environ: Mapping[str, str] = {}


class Places:
    __slots__ = ("_commit", "_surroundings")

    def __init__(self, surroundings: Surroundings) -> None:
        self._surroundings = surroundings
        self._commit: LastCommit | None = None

    @property
    def root(self) -> str:
        return self._surroundings.root

    @property
    def created(self) -> Container[str]:
        return self._surroundings.created

    @property
    def home(self) -> str:
        return os.path.normpath(self._surroundings.environ.get("HOME") or os.path.expanduser("~"))

    def variable(self, name: str) -> str:
        if name == "HOME":
            return self.home
        return self._surroundings.environ.get(name) or ("/tmp" if name == "TMPDIR" else "")

    def some_temp_path(self) -> str:
        """Stands for a name that code asks its library for."""
        return f"{self.variable('TMPDIR')}/{TEMP_NAME}"

    def why_disposable(self, path: str, may_be_temporary: bool) -> str | None:
        """What kind of thing, of no lasting value, a local path is. A link on the way is judged by where it leads."""
        root, home = os.path.realpath(self.root), os.path.realpath(self.home)
        if _may_hold(path, root) or _may_hold(path, home):
            return None
        if is_within(path, root):
            is_built = is_regenerable(path[len(root) :], in_project=True) or _is_ignored_output(path, root)
            return "build output" if is_built else None
        temp = may_be_temporary and self._temp_folder(path)
        if temp and not _may_lie_in(path, root) and (is_within(temp, home) or not _may_lie_in(path, home)):
            return "temporary files"
        if any(is_within(path, f"{home}/{cache}") for cache in _HOME_CACHES):
            return "a cache"
        # The names of the folders above the project or the home folder mean nothing.
        shared = max(len(os.path.commonpath([path, folder])) for folder in (root, home))
        return "build output" if is_regenerable(path, in_project=False, start=shared) else None

    def _temp_folder(self, path: str) -> str | None:
        own = os.path.realpath(self.variable("TMPDIR"))
        for folder in _TEMP_FOLDERS if own in ("/", os.path.realpath(self.home)) else (own, *_TEMP_FOLDERS):
            if path.startswith(folder + "/"):
                return folder
        found = _MAC_TEMP.match(path)
        return found[0] if found else None

    def harm_of_writing(self, path: str, replaces: bool, exists: bool) -> str | None:
        if _DISK.match(path):
            return "writes over a device"
        if _ACCESS.match(path):
            return "changes who can use the machine or how it starts"
        if not replaces:
            return None
        is_new_drop_in = not exists and os.path.dirname(path).endswith(".d")
        if _SYSTEM.match(path) and not (is_new_drop_in or is_within(path, self.root) or is_within(path, self.home)):
            return "overwrites a system file"
        if is_within(path, self.home) and self.home != self.root and _SETTINGS.match(path, len(self.home) + 1):
            return "overwrites the user's settings or keys"
        # A host whose folder lies there keeps its plans and memory in Markdown.
        is_users = is_within(path, self.home) and not is_within(path, self.root) and not path.endswith(".md")
        if is_users and _PROGRAM_SETTINGS.match(path, len(self.home) + 1) and os.path.isfile(path):
            return "overwrites the user's settings or keys"
        if exists and _GITS_OWN.search(path):
            return "overwrites one of git's own files, of which no copy is kept"
        is_secret = LOCAL_SECRETS.search(path) and os.path.isfile(path) and not self.is_committed(path)
        if is_secret or (exists and is_irreplaceable(path)):
            return "overwrites a file that version control does not usually keep"
        return None

    def is_committed(self, path: str) -> bool:
        """Whether this is a file of the project that the last commit holds as it is now."""
        if not os.path.isfile(path) or not is_within(os.path.realpath(path), os.path.realpath(self.root)):
            return False
        from goppi.files.commits import LastCommit

        self._commit = self._commit or LastCommit()
        return self._commit.holds(path)

    def is_vital(self, path: str) -> bool:
        """Whether moving the path away, or changing its permissions throughout, would break the machine or account."""
        if is_within(path, self.root):
            return False
        whole = path.removesuffix("/*") or "/"
        return bool(whole.count("/") == 1 or _SYSTEM.match(path) or whole in (self.home, f"{self.home}/.ssh"))


def is_regenerable(path: str, in_project: bool, start: int = 0) -> bool:
    """Names as common as `build` count only inside the project, and not among its sources."""
    if any(is_within(path, cache) for cache in _SYSTEM_CACHES) and not in_project:
        return True
    parts = path[start:].strip("/").split("/")
    if ".git" in parts:
        return parts[-1].endswith(".lock")
    if any(map(is_generated, parts)):
        return True
    if not in_project:
        return False
    outside_sources = takewhile(lambda part: part not in SOURCE_FOLDERS, parts)
    return bool(is_leftover(parts[-1])) or any(
        is_build_folder(part) and "." not in part[1:] for part in outside_sources
    )


def _is_ignored_output(path: str, root: str) -> bool:
    """`bin` holds scripts in some projects and binaries in others. Those with binaries have git ignore it."""
    folder = path[len(root) + 1 :].partition("/")[0]
    if folder not in OUTPUT_IF_IGNORED:
        return False
    try:
        lines = Path(root, ".gitignore").read_text("utf-8-sig", errors="replace").splitlines()
    except OSError:
        return False
    return any("*" not in line and fnmatch.fnmatchcase(folder, line.strip("/ ")) for line in lines)


def is_disposable_elsewhere(path: str) -> bool:
    """For a path on another machine, of which only the name is known."""
    return path.startswith(("/tmp/", "/var/tmp/")) or is_regenerable(path, in_project=False)


def is_side_file(path: str) -> bool:
    """A log, a backup or a dump, by its name. Writing one is how work on another machine is usually made safe."""
    return bool(_SIDE_FILE.search(path))


def lineage(path: str) -> list[str]:
    """A path and the folders above it, nearest first."""
    paths = []
    while path:
        paths.append(path)
        path = path.rpartition("/")[0]
    return paths


def _shares_start(pattern: str, folder: str) -> bool:
    for wanted, name in zip(pattern.split("/"), folder.split("/"), strict=False):
        if wanted != name and not (is_glob(wanted) and fnmatch.fnmatchcase(name, wanted)):
            return False
    return True


def _may_hold(pattern: str, folder: str) -> bool:
    return pattern == "/" or (pattern.count("/") <= folder.count("/") and _shares_start(pattern, folder))


def _may_lie_in(pattern: str, folder: str) -> bool:
    return folder == "/" or _shares_start(pattern, folder)

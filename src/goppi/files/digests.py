"""Which files a check covers, and the hash of their content."""

import functools
import hashlib
import os
import re
import stat
import time
from collections.abc import Callable, Iterable, Mapping, Sequence

from goppi.core.patterns import is_glob, is_within, relative_to
from goppi.core.policy import Policy
from goppi.files.listing import NEVER_SOURCE, project_files, walk_files

Digests = dict[str, str]
"""By path relative to the root: the file's mode and blob id as git has them, so a commit compares with a folder."""

_GENERATED_IN_WORKSPACE = ("runs", "memory", "provider-adapters")
_SCRIPT = re.compile(r"[\w./-]+\.(?:sh|bash|py|[cm]?js|ts|rb|pl|tcl|mk)\b")
_RUNNER_FILES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "rake": ("Rakefile",),
    "npm|pnpm|yarn|bun": ("package.json",),
    "pytest|tox": ("pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini", "conftest.py"),
}
LARGE_BYTES = 1 << 20
"""A snapshot may make a hard link to a file of this size, which moves its ctime."""
_MOST_HASHED_AGAIN = 64 << 20
_SETTLED_NANOSECONDS = 2_000_000_000
_MOST_REMEMBERED = 500_000

_remembered: dict[str, tuple[tuple[int, ...], str]] = {}


def signature(status: os.stat_result, *, exact: bool = False) -> tuple[int, ...]:
    """Changes whenever the file does: no program can set the ctime back.

    Unless `exact`, a large file has its mode in place of the ctime, so that goppi's own link to it is no change.
    """
    third = status.st_ctime_ns if exact or not _may_be_linked(status) else status.st_mode
    return status.st_size, status.st_mtime_ns, third, status.st_ino


def _may_be_linked(status: os.stat_result) -> bool:
    return status.st_size >= LARGE_BYTES and stat.S_ISREG(status.st_mode)


def signatures(root: str, names: Sequence[str], *, through_links: bool) -> dict[bytes, tuple[int, ...]]:
    """Of those of the files that are there, by their names under `root`."""
    found: dict[bytes, tuple[int, ...]] = {}
    if not names:
        return found
    folder = os.open(root, os.O_RDONLY)  # Resolving the root for each file would take a third of the time.
    try:
        for name in os.fsencode("\0".join(names)).split(b"\0"):
            try:
                found[name] = signature(os.stat(name, dir_fd=folder, follow_symlinks=through_links))
            except OSError:
                continue
    finally:
        os.close(folder)
    return found


def is_settled(status: os.stat_result, *, exact: bool = False) -> bool:
    """A file that has only just changed could change again within the same tick of the clock."""
    changed = status.st_ctime_ns if exact or not _may_be_linked(status) else status.st_mtime_ns
    return time.time_ns() - changed > _SETTLED_NANOSECONDS


def blob_id(content: bytes, algorithm: str = "sha1") -> str:
    blob = hashlib.new(algorithm, b"blob %d\0" % len(content), usedforsecurity=False)
    blob.update(content)
    return blob.hexdigest()


def file_digest(path: str) -> str | None:
    """None where there is no regular file. A link to a file stands for that file."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    known, exact = _remembered.get(path), status.st_size <= _MOST_HASHED_AGAIN
    if known and known[0] == signature(status, exact=exact):
        return known[1]
    blob = hashlib.sha1(b"blob %d\0" % status.st_size, usedforsecurity=False)
    descriptor = os.open(path, os.O_RDONLY)
    try:
        left = status.st_size
        while left > 0 and (chunk := os.read(descriptor, min(left, 1 << 20))):
            blob.update(chunk)
            left -= len(chunk)
    finally:
        os.close(descriptor)
    digest = f"{'100755' if status.st_mode & stat.S_IXUSR else '100644'} {blob.hexdigest()}"
    if is_settled(status, exact=exact):
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        _remembered[path] = (signature(status, exact=exact), digest)
    return digest


def digests_of(root: str, names: Iterable[str]) -> Digests:
    prefix = f"{root}/"
    return {name: digest for name in names if (digest := file_digest(name if name[0] == "/" else prefix + name))}


def combined_hash(digests: Mapping[str, str]) -> str:
    listing = "\0".join(f"{name}\0{digests[name]}" for name in sorted(digests))
    return hashlib.sha256(os.fsencode(listing)).hexdigest()[:32]


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    return [] if before == after else sorted({name for name, _ in before.items() ^ after.items()})


def matching_files(root: str, globs: Sequence[str]) -> list[str]:
    """The files that .gitignore-style globs match, whether or not git ignores them."""
    matches = name_test(globs)
    starts = {_start(glob) for glob in globs if not glob.startswith("!")}
    names = {name for start in ({""} if "" in starts else starts) for name in files_at(root, start)}
    return sorted(filter(matches, names))


def name_test(globs: Sequence[str]) -> Callable[[str], bool]:
    """Tests paths relative to the root. The last glob that matches decides, so `!` leaves files out."""
    return _name_test(tuple(globs))


@functools.lru_cache(maxsize=256)
def _name_test(globs: tuple[str, ...]) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec

    patterns = GitIgnoreSpec.from_lines(f"/{glob[2:]}" if glob[:2] == "./" else glob for glob in globs).patterns
    # The library's own matching costs ten times as much, which a project of 100,000 files feels.
    rules = [(each.regex.search, bool(each.include)) for each in reversed(list(patterns)) if each.regex]

    def test(name: str) -> bool:
        for matches, is_included in rules:
            if matches(name):
                return is_included
        return False

    return test


def _start(glob: str) -> str:
    """The folder or file under which everything that the glob matches lies."""
    glob = f"/{glob[2:]}" if glob[:2] == "./" else glob
    if "/" not in glob.rstrip("/"):
        return ""
    parts = glob.strip("/").split("/")
    return "/".join(parts[: next((index for index, part in enumerate(parts) if is_glob(part)), None)])


def files_at(root: str, start: str) -> list[str]:
    """The file itself, or the files in the folder."""
    path = os.path.join(root, start)
    folder = os.path.join(start, "")
    return [start] if os.path.isfile(path) else [folder + name for name in walk_files(path, through_links=True)]


class Coverage:
    """The files under one root that a check's result depends on."""

    def __init__(self, root: str, policy: Policy, covers: Sequence[str] | None, outputs: Sequence[str]) -> None:
        self.root, workspace = root, str(policy.folder)
        self.host_folders = [f"{folder}/" for host in policy.hosts.values() for folder in host.project_folders]
        self.workspace = relative_to(workspace, root) if is_within(workspace, root) else "agent-harness"
        self._covers = covers
        self._is_covered = name_test(covers) if covers else None
        self._is_output = name_test(outputs) if outputs else None
        kept_by_goppi = _GENERATED_IN_WORKSPACE[:1] if covers else _GENERATED_IN_WORKSPACE
        self._left_out = tuple(f"{self.workspace}/{name}/".removeprefix("./") for name in kept_by_goppi)

    def includes(self, name: str) -> bool:
        if name.startswith(self._left_out) or (self._is_output and self._is_output(name)):
            return False
        return self._is_covered(name) if self._is_covered else NEVER_SOURCE.isdisjoint(name.split("/"))

    def digests(self) -> Digests:
        names = (
            matching_files(self.root, self._covers) if self._covers else project_files(self.root, through_links=True)
        )
        return digests_of(self.root, filter(self.includes, names))

    def not_ignored(self, names: Sequence[str]) -> list[str]:
        """A check may rebuild what git ignores, even inside the folders that it covers."""
        if not names or not self._covers:
            return list(names)
        source = set(project_files(self.root, through_links=True))
        return [name for name in names if name in source or not os.path.exists(f"{self.root}/{name}")]


class NamedFiles(Coverage):
    """Exactly these files and folders, such as a workflow step's inputs."""

    def __init__(self, root: str, policy: Policy, paths: Sequence[str], outputs: Sequence[str]) -> None:
        super().__init__(root, policy, None, outputs)
        self._paths = paths

    def digests(self) -> Digests:
        return digests_of(
            self.root, filter(self.includes, (name for path in self._paths for name in files_at(self.root, path)))
        )


def scripts_of(command: str, cwd: str) -> Digests:
    """The scripts that a command names. They are part of what the check is, whatever it covers."""
    return digests_of(cwd, [*_SCRIPT.findall(command), *runner_files(command)])


def runner_files(command: str) -> list[str]:
    """The files from which the programs in a command take what to run, such as a Makefile."""
    return [name for each, names in _RUNNER_FILES.items() if re.search(rf"\b({each})\b", command) for name in names]

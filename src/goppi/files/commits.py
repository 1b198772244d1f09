"""Tells whether git could give a file back as it is now."""

import os
import stat

from goppi.files.digests import blob_id
from goppi.files.listing import GitError, git, split_names

MAX_COMPARED_BYTES = 64 << 20
MAX_FOLDERS = 100


class LastCommit:
    """Compares hashes itself, because `git status` would run the filters that a repository configures."""

    def __init__(self) -> None:
        self._folders: dict[str, dict[str, str]] = {}

    def holds(self, path: str) -> bool:
        try:
            status = os.lstat(path)
            if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_COMPARED_BYTES:
                return False
            folder, name = os.path.split(path)
            if not (blob := self._blobs(folder).get(name)):
                return False
            with open(path, "rb") as file:
                content = file.read()
        except (OSError, ValueError):
            return False
        algorithm = "sha1" if len(blob) == 40 else "sha256"
        forms = {content, content.replace(b"\r\n", b"\n")}  # git may have changed the line endings at checkout.
        return any(blob_id(form, algorithm) == blob for form in forms)

    def _blobs(self, folder: str) -> dict[str, str]:
        if folder not in self._folders and len(self._folders) < MAX_FOLDERS:
            try:
                entries = [entry.partition("\t") for entry in split_names(git(folder, "ls-tree", "-z", "HEAD"))]
            except GitError:
                entries = []
            self._folders[folder] = {name: about.split()[2] for about, _, name in entries}
        return self._folders.get(folder, {})

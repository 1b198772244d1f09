"""Changes to files, which can be shown before they are made."""

import contextlib
import difflib
import json
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from goppi.core.errors import UsageError
from goppi.system.files import replace_file


class Link(Struct, frozen=True):
    to: str


Content = bytes | Link | None


class Change(Struct, frozen=True):
    path: Path
    before: Content
    after: Content
    is_private: bool = False
    """It concerns this machine alone and may hold a copy of secrets, so it is not shown."""

    @property
    def action(self) -> str:
        return "create" if self.before is None else "remove" if self.after is None else "change"

    def diff(self) -> str:
        # With no lines of context: the neighbours of a hook in a settings file are often keys.
        lines = difflib.unified_diff(_lines(self.before), _lines(self.after), n=0, lineterm="")
        return "\n".join(list(lines)[2:])


def _lines(content: Content) -> list[str]:
    if isinstance(content, Link):
        return [f"a link to {content.to}"]
    text = (content or b"").decode("utf-8-sig", errors="replace")
    with contextlib.suppress(ValueError):  # In one layout, so that only what changes in the settings shows.
        text = json.dumps(json.loads(text), indent=2, ensure_ascii=False)
    return text.splitlines()


def content_of(path: Path) -> Content:
    if path.is_symlink():
        return Link(os.readlink(path))
    return path.read_bytes() if path.is_file() else None


def apply(changes: Iterable[Change], keep: set[Path]) -> None:
    """Makes all of the changes or none. A folder that they leave empty goes too, unless it is in `keep`."""
    made: list[Change] = []
    try:
        for change in changes:
            _put(change.path, change.after, change.is_private, keep)
            made.append(change)
    except OSError as error:
        for change in reversed(made):
            with contextlib.suppress(OSError):
                _put(change.path, change.before, change.is_private, keep)
        raise UsageError(f"{error.filename} cannot be written ({error.strerror}). Nothing was changed.") from None


def _put(path: Path, content: Content, is_private: bool, keep: set[Path]) -> None:
    if content is None:
        path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            for folder in path.parents:
                if folder in keep:
                    break
                folder.rmdir()
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Link):
        path.unlink(missing_ok=True)
        path.symlink_to(content.to)
    elif path.exists():
        mode = stat.S_IMODE(path.stat().st_mode)
        replace_file(path, content, mode)
        path.chmod(mode)
    else:
        replace_file(path, content, 0o600 if is_private else 0o666)

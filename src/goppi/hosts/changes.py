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
from goppi.hosts.entries import remove_own_hooks
from goppi.system.files import replace_file


class SymbolicLink(Struct, frozen=True):
    to: str


Content = bytes | SymbolicLink | None


class Change(Struct, frozen=True):
    path: Path
    before: Content
    after: Content
    is_private: bool = False
    """It concerns this machine alone and may hold a copy of secrets, so it is not shown."""

    @property
    def action(self) -> str:
        return "create" if self.before is None else "remove" if self.after is None else "change"

    def diff(self, *, brief: bool) -> str:
        """A `brief` one has a line in place of goppi's hooks, which would crowd out every other change."""
        # With no lines of context: the neighbours of a hook in a settings file are often keys.
        lines = difflib.unified_diff(_lines(self.before, brief), _lines(self.after, brief), n=0, lineterm="")
        return "\n".join(line for line in list(lines)[2:] if not (brief and line.startswith("@@")))


def _lines(content: Content, brief: bool) -> list[str]:
    if isinstance(content, SymbolicLink):
        return [f"a link to {content.to}"]
    text = (content or b"").decode("utf-8-sig", errors="replace")
    with contextlib.suppress(ValueError):  # In one layout, so that only what changes in the settings shows.
        settings = json.loads(text)
        events = remove_own_hooks(settings) if brief and isinstance(settings, dict) else []
        text = json.dumps(settings, indent=2, ensure_ascii=False) if settings or not brief else ""
        text += f"\ngoppi's hook for {', '.join(events)}" if events else ""
    return text.strip("\n").splitlines()


def content_of(path: Path) -> Content:
    if path.is_symlink():
        return SymbolicLink(os.readlink(path))
    return path.read_bytes() if path.is_file() else None


def apply(changes: Iterable[Change], keep: set[Path]) -> None:
    """Makes all of the changes or none. A folder that they leave empty goes too, unless it is in `keep`."""
    made: list[Change] = []
    try:
        for change in changes:
            _put(change.path, change.after, change.is_private, keep)
            made.append(change)
    except OSError as error:
        for undone in reversed(made):
            with contextlib.suppress(OSError):
                _put(undone.path, undone.before, undone.is_private, keep)
        raise UsageError(f"{change.path} cannot be written ({error.strerror}). Nothing was changed.") from None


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
    if isinstance(content, SymbolicLink):
        path.unlink(missing_ok=True)
        path.symlink_to(content.to)
    elif path.exists():
        mode = stat.S_IMODE(path.stat().st_mode)
        replace_file(path, content, mode)
        path.chmod(mode)
    else:
        replace_file(path, content, 0o600 if is_private else 0o666)

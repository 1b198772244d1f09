"""Finds the real paths that a missing one may have meant."""

import os
import time
import unicodedata
from collections.abc import Iterable

from rapidfuzz import fuzz, process

from goppi.core.patterns import is_within, relative_to
from goppi.files.listing import project_files
from goppi.system.file_names import legible

_SIMILAR = 75
_MOST_NAMES = 20
_MOST_BESIDE = 12
_KEPT_INDEXES = 8
_LISTING_SECONDS = 1.5
"""A session may start in a home folder, and a suggestion is not worth walking all of that."""
_REUSE_FACTOR = 50
"""An index is reused for this many times as long as it took to make, so a small project's is always fresh."""


def _folded(name: str) -> str:
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


class _Index:
    """The project's files and folders by their last name."""

    def __init__(self, root: str) -> None:
        started = time.monotonic()
        self.paths: dict[str, list[str]] = {}
        folders = {""}
        for path in project_files(root, deadline=started + _LISTING_SECONDS):
            folder, _, name = path.rpartition("/")
            self.paths.setdefault(_folded(name), []).append(path)
            if folder not in folders:
                self._add_folders(folder, folders)
        self.names = list(self.paths)
        took = time.monotonic() - started
        self.expires = time.monotonic() + (took * _REUSE_FACTOR if took > 0.05 else 0)

    def _add_folders(self, folder: str, known: set[str]) -> None:
        while folder not in known:
            known.add(folder)
            parent, _, name = folder.rpartition("/")
            self.paths.setdefault(_folded(name), []).append(folder)
            folder = parent


_indexes: dict[str, _Index] = {}


def _index_of(root: str) -> _Index:
    index = _indexes.get(root)
    if index is None or index.expires < time.monotonic():
        if len(_indexes) >= _KEPT_INDEXES:
            _indexes.clear()
        index = _indexes[root] = _Index(root)
    return index


class NearestPaths:
    def __init__(self, root: str, hidden: str, created: Iterable[str]) -> None:
        """Nothing under `hidden` is offered. `created` are paths that may be newer than the index."""
        self._root, self._hidden, self._created = root, hidden, list(created)

    def nearest(self, path: str, limit: int) -> list[str]:
        """Absolute paths that exist, best first."""
        index, name = _index_of(self._root), _folded(os.path.basename(path))
        inside = is_within(path, self._root)
        wanted = _folded(relative_to(path, self._root))
        if inside:
            similar = process.extract(name, index.names, scorer=fuzz.ratio, limit=_MOST_NAMES, score_cutoff=60)
            with_extension = _stem(name) + "."
            names = {match for match, _, _ in similar}
            names.update(each for each in index.names if each.startswith(with_extension))
            known = [each for match in names if _likeness(name, match) for each in index.paths[match]]
        else:  # Only a wrong prefix to a path of the project is worth answering: /etc/config.yaml is no guess at ours.
            known = [each for each in index.paths.get(name, []) if "/" in each and wanted.endswith(f"/{_folded(each)}")]
        closest = process.extract(wanted, known, scorer=fuzz.ratio, processor=_folded, limit=50 * limit)
        candidates = {f"{self._root}/{match}" for match, _, _ in closest}
        candidates.update(f"{self._root}/{match}" for match in index.paths.get(name, [])[: 50 * inside])
        if inside:  # The index lacks what git ignores, such as a build's output.
            candidates.update(_entries(_existing_parent(path)), self._created)

        def score(candidate: str) -> float:
            likeness = _likeness(name, _folded(os.path.basename(candidate)))
            return likeness and 2 * likeness + fuzz.ratio(wanted, _folded(relative_to(candidate, self._root)))

        ranked = sorted((-points, each) for each in candidates if (points := score(each)))
        return [each for _, each in ranked if self._may_offer(each)][:limit]

    def beside(self, path: str, leave_out: str) -> list[str]:
        """Some of what the nearest existing folder holds."""
        entries = [each for each in _entries(_existing_parent(path)) if each != leave_out and self._may_offer(each)]
        return sorted(each for each in entries if not os.path.basename(each).startswith("."))[:_MOST_BESIDE]

    def _may_offer(self, path: str) -> bool:
        """An agent could not spell a name that is not UTF-8."""
        return not is_within(path, self._hidden) and legible(path) == path and os.path.exists(path)


def _likeness(name: str, other: str) -> float:
    """Up to 100, or 0 for names that are not alike. A shared extension alone is no likeness."""
    if name == other:
        return 100
    stem, other_stem = _stem(name), _stem(other)
    if stem == other_stem:
        return 90
    whole = fuzz.ratio(name, other)
    is_part = min(len(stem), len(other_stem)) >= 4 and (stem in other_stem or other_stem in stem)
    is_swap = len(stem) == 3 and whole >= 60 and sorted(stem) == sorted(other_stem)  # Such as `scr` for `src`.
    return min(whole, 95) if is_part or is_swap or fuzz.ratio(stem, other_stem) >= _SIMILAR else 0


def _stem(name: str) -> str:
    return os.path.splitext(name)[0]


def _existing_parent(path: str) -> str:
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return path


def _entries(folder: str) -> list[str]:
    try:
        return [os.path.join(folder, name) for name in os.listdir(folder)]
    except OSError:
        return []

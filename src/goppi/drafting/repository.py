"""What a repository's files and branches say of how it is kept."""

import contextlib
import functools
import re
from collections import defaultdict
from pathlib import Path, PurePosixPath

from goppi.core.patterns import path_matcher
from goppi.files.listing import GitError, git, project_files

_NOT_OURS = re.compile(r"(^|/)(tests?|testdata|fixtures|examples?|docs|vendor|third_party|node_modules|agent-harness)/")
_MIGRATIONS = re.compile(
    r"(.*?(?:^|/)(?:(?:migrations?|alembic)/versions|[Mm]igrations|db/migrat(?:e|ion)|drizzle))/([^/]+)"
)
_NUMBERED = re.compile(r"\d{3}|\d+[_-]|[Vvm]\d+[_.]|[0-9a-f]{12}_")
_GENERATED_FOLDER = re.compile(r"(.*?(?:^|/)(?:_{0,2}generated_{0,2}))/")
_GENERATED_FILES = (
    "*_pb2.py",
    "*_pb2_grpc.py",
    "*.pb.go",
    "*_gen.go",
    "zz_generated*",
    "*.gen.ts",
    "*.generated.*",
    "*.g.dart",
)
_PLAIN = re.compile(r"[\w.*/@ -]+")
"""A name that means the same as a glob."""


class Repository:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = sorted(project_files(str(root))) if root.is_dir() else []
        self.names = frozenset(self.files)

    def text(self, name: str) -> str:
        """Empty for a file that cannot be read. These are only clues, and no part of the policy."""
        try:
            return (self.root / name).read_text("utf-8-sig", "replace") if (self.root / name).is_file() else ""
        except OSError:
            return ""

    def first_match(self, globs: list[str]) -> str | None:
        """A file that is there and is of some substance, to use in an example."""
        matches = path_matcher(globs)
        found = (
            name for name in self.files if matches(f"/project/{name}", "/project") and (self.root / name).is_file()
        )
        return min(found, key=lambda name: name.endswith("__init__.py"), default=None)

    @functools.cached_property
    def default_branch(self) -> str | None:
        with contextlib.suppress(GitError):
            return self._git("symbolic-ref", "--short", "refs/remotes/origin/HEAD").removeprefix("origin/")
        with contextlib.suppress(GitError):
            branches = self._git(
                "for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/remotes/origin"
            ).split()
            names = {name.removeprefix("origin/") for name in branches}
            usual = next((name for name in ("main", "master", "trunk", "develop") if name in names), None)
            return usual or (self._git("symbolic-ref", "--short", "HEAD") if len(names) < 2 else None)
        return None

    def _git(self, *arguments: str) -> str:
        return git(self.root, *arguments).decode(errors="replace").strip()

    @functools.cached_property
    def migrations(self) -> list[str]:
        """Globs. An index or a checksum beside the migrations changes with each new one, so it is left out."""
        children: dict[str, set[str]] = defaultdict(set)
        for name in self.files:
            if (found := _MIGRATIONS.match(name)) and not _NOT_OURS.search(name) and _PLAIN.fullmatch(found[0]):
                children[found[1]].add(found[2])
        globs = []
        for folder, names in children.items():
            others = sorted(name for name in names - {"__init__.py"} if not _NUMBERED.match(name))
            if any(map(_NUMBERED.match, names)):
                globs += [f"{folder}/**", *(f"!{self._glob(f'{folder}/{name}')}" for name in others)]
        return globs

    @functools.cached_property
    def generated(self) -> list[str]:
        """Globs."""
        folders = [f"{found[1]}/**" for name in self.files if (found := _GENERATED_FOLDER.match(name))]
        marked = re.findall(
            r"^(\S+)\s.*(?<![-!])\blinguist-generated(?!=false)", self.text(".gitattributes"), re.MULTILINE
        )
        patterns = [
            glob for glob in (*marked, *_GENERATED_FILES) if _PLAIN.fullmatch(glob) and self.first_match([glob])
        ]
        return list(dict.fromkeys([*filter(_PLAIN.fullmatch, folders), *patterns]))

    def glob_for(self, path: str) -> str | None:
        """For a path as prose gives it: from the root, or else at any depth. None if there is no such file."""
        name = path.removeprefix("./").strip("/")
        if not name.strip("*/."):
            return None
        if PurePosixPath(name).name.startswith(".env") or (self.root / name).exists():
            return self._glob(name)
        return next(
            (glob for glob in (name, f"**/{name}/**", f"**/{name}") if ("*" in glob) and self.first_match([glob])), None
        )

    def _glob(self, name: str) -> str:
        return f"{name}/**" if (self.root / name).is_dir() else name

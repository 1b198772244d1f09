"""Finds the folder of a control pack that `extends` names."""

import hashlib
import importlib.util
import os
import re
import tempfile
from pathlib import Path

from goppi.core.errors import UsageError

_GIT_URL = re.compile(r"git\+|(https?|ssh|git|file)://|[\w.-]+@[\w.-]+:|/.*[@#][0-9a-f]{40}")
_PINNED = re.compile(
    r"(?:git\+)?(?P<url>[^-].*)[@#](?P<commit>[0-9a-f]{40}|[0-9a-f]{64})(?:[#&]subdirectory=(?P<folder>.+))?"
)
_PACKAGE = re.compile(r"(?:(?:package|python|pkg):)?(?P<name>[A-Za-z_][\w.-]*)(?:/(?P<folder>.+))?")
_PARTS = ("harness.yaml", "tools.yaml", "hooks", "evaluators", "skills", "workflows")


class NotFetched(UsageError):
    """The pack is on a server that goppi may not ask."""


def locate_pack(reference: str, workspace: Path, *, may_fetch: bool = True) -> Path:
    """A folder, relative to `workspace` or to its parent; an installed package; or `git+URL@COMMIT`.

    A commit is fetched once and then read from the user's cache. Raises `UsageError`.
    """
    if _GIT_URL.match(reference):
        return _pack_in(_checkout(reference, may_fetch), reference)
    folders = [base / os.path.expanduser(reference) for base in (workspace, workspace.parent)]
    found = next(filter(os.path.isdir, folders), None) or _installed(reference)
    if found is None:
        looked = " or ".join(dict.fromkeys(os.path.normpath(folder) for folder in folders))
        raise UsageError(
            f"the pack '{reference}' cannot be found: there is no folder {looked}, and no such package is installed "
            "beside goppi. Name a folder, a package or git+URL@COMMIT."
        )
    return _pack_in(found, reference)


def _pack_in(folder: Path, reference: str) -> Path:
    for candidate in (folder / "agent-harness", folder):
        if any((candidate / part).exists() for part in _PARTS):
            return candidate.resolve()
    raise UsageError(f"the pack '{reference}' holds no controls. {folder} needs one of: {', '.join(_PARTS)}.")


def _installed(reference: str) -> Path | None:
    match = _PACKAGE.fullmatch(reference)
    if not match:
        return None
    # Looking up only the top package finds its files without running any of its code.
    top, *inner = match["name"].replace("-", "_").split(".")
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:
        return None
    places = (spec and spec.submodule_search_locations) or []
    return next(filter(Path.is_dir, (Path(place, *inner, match["folder"] or "") for place in places)), None)


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("goppi") / "packs"


def _checkout(reference: str, may_fetch: bool) -> Path:
    match = _PINNED.fullmatch(reference)
    if not match:
        raise UsageError(
            f"the pack '{_shown(reference)}' is not pinned. A branch or tag can change under you, "
            "so write git+URL@COMMIT with the full commit hash."
        )
    source = hashlib.sha256(match["url"].encode()).hexdigest()[:16]
    checkout = cache_folder() / f"{source}-{match['commit']}"
    if not checkout.is_dir():
        if not may_fetch:
            raise NotFetched(f"the pack '{_shown(reference)}'")
        _fetch(match["url"], match["commit"], checkout)
    folder = (checkout / (match["folder"] or "")).resolve()
    if not folder.is_relative_to(checkout.resolve()) or not folder.is_dir():
        raise UsageError(f"the pack '{_shown(reference)}' has no folder '{match['folder']}' at that commit.")
    return folder


def _fetch(url: str, commit: str, checkout: Path) -> None:
    from goppi.files.listing import GitError, git

    checkout.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    env = {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file"}
    with tempfile.TemporaryDirectory(dir=checkout.parent) as scratch:
        files = Path(scratch, "files")
        files.mkdir()
        try:
            git(scratch, "init", "--quiet", f"--object-format={'sha1' if len(commit) == 40 else 'sha256'}")
            try:
                git(scratch, "fetch", "--quiet", "--depth=1", "--", url, commit, env=env)
            except GitError:  # Not every server hands out a commit by its hash.
                git(scratch, "fetch", "--quiet", "--tags", "--", url, "+refs/heads/*:refs/remotes/pack/*", env=env)
            git(scratch, f"--work-tree={files}", "read-tree", "--reset", "-u", commit)
        except GitError as error:
            cause = _shown(" ".join(str(error).split()))
            raise UsageError(f"the pack {_shown(url)} cannot be fetched at commit {commit}: {cause}") from None
        try:
            files.rename(checkout)
        except OSError:
            if not checkout.is_dir():  # Otherwise another process got there first.
                raise


def _shown(text: str) -> str:
    """Without the credentials that a URL may hold."""
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)

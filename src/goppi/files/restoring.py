"""Carries out an undo. Each file is replaced whole, so that one that is cut short can be run again."""

import contextlib
import functools
import os
import stat
from collections.abc import Callable

from msgspec import structs

from goppi.core.errors import GoppiError
from goppi.files.large_files import LargeFiles
from goppi.files.listing import GitError, git
from goppi.files.repository import rebuilt, unpack
from goppi.files.shelf import bring_back, is_as, is_same_file
from goppi.files.snapshots import ProjectSnapshots
from goppi.files.undo_plan import Restoration, UndoPlan, link_above, split_item
from goppi.files.versions import KeptCall, Version
from goppi.system.files import write_all

_DRAFT = ".goppi-undo.tmp"


class Contents:
    """Finds a version's bytes: in the store, in the project's repository, or in the store's copy of its commits."""

    def __init__(self, project: ProjectSnapshots, stack: contextlib.ExitStack) -> None:
        self._project, self._stack = project, stack
        self._rebuilt: list[str] | None = None

    def of(self, path: str, version: Version) -> bytes | None:
        if not version.exists:
            return b""
        if (content := self._project.vault.content(version.blob)) is not None or not version.committed:
            return content
        folder = os.path.dirname(path)
        while not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        # As a checkout would write it, with its line endings. What goppi has read itself was the blob as it is.
        is_plain = stat.S_ISLNK(version.mode) or (version.stamp and version.blob == version.committed)
        top = (
            os.fsdecode(_output(folder, "rev-parse", "--show-toplevel") or b"").removesuffix("\n")
            if not is_plain
            else ""
        )
        form = ["--filters", f"--path={path[len(top) + 1 :]}"] if top else ["blob"]
        if (content := _output(top or folder, "cat-file", *form, version.committed)) is not None:
            return content
        if self._rebuilt is None:
            vault = self._project.vault
            self._rebuilt = [
                self._stack.enter_context(rebuilt(vault, top)) for top in vault.packed_tops(self._project.root)
            ]
        found = (_output(copy, "cat-file", "blob", version.committed) for copy in self._rebuilt)
        return next((content for content in found if content is not None), None)


def _output(folder: str, *arguments: str) -> bytes | None:
    try:
        return git(folder, *arguments)
    except GitError:
        return None


def begin_undo(project: ProjectSnapshots, plan: UndoPlan, by: str) -> KeptCall:
    """It has to be stored, with the copies of what will be replaced, before anything is."""
    last = project.vault.calls(plan.calls[-1].run_id)[-1]
    call = KeptCall(id=f"undo-{os.urandom(3).hex()}", run_id=last.run_id, turn=last.turn, is_undo=True)
    ids = [each.id for each in plan.calls if not each.is_undo] or [plan.calls[-1].id]
    call.summary = f"goppi undo of {', '.join(ids[:3])}{' and more' if len(ids) > 3 else ''}, by {by}"
    call.files = [os.fsencode(step.path) for step in plan.steps]
    replaced = {step.path for step in plan.steps if not step.moved_to}
    large = LargeFiles(project.tree)
    for path in replaced & project.tree.large:
        large.keep(path)
    project.begin(call)
    return call


def carry_out(project: ProjectSnapshots, plan: UndoPlan, call: KeptCall) -> None:
    """Moves each step that cannot be done to `plan.left`."""
    project.catch_up(thoroughly=True)
    removals = [step for step in reversed(plan.steps) if step.kind in ("file", "folder") and _is_in_the_way(step)]
    with contextlib.ExitStack() as stack:
        contents = Contents(project, stack)
        for step in plan.steps:
            if not project.tree.version(step.path).is_same(step.now):
                step.left_because = "it has been changed since the plan was made"
        moves: list[tuple[Callable[[Restoration], None], Restoration]] = [
            (_move_back, step) for step in plan.steps if step.moved_to and step.wanted.exists
        ]
        restore = functools.partial(_restore, project, contents=contents)
        others: list[tuple[Callable[[Restoration], None], Restoration]] = [
            (restore, step) for step in plan.steps if not step.moved_to
        ]
        moves += [(_remove, step) for step in removals if not step.moved_to]
        for act, step in moves + others:
            try:
                if not step.left_because:
                    act(step)
            except (OSError, GoppiError) as error:
                step.left_because = str(getattr(error, "strerror", None) or error)
    plan.left += [step for step in plan.steps if step.left_because]
    plan.steps = [step for step in plan.steps if not step.left_because]
    project.end(call, thoroughly=True)
    for step in plan.steps:
        if step.wanted.exists and (now := project.tree.items.get(step.path)):
            wanted = step.wanted
            project.tree.put(
                step.path, structs.replace(now, owner=wanted.owner, turn=wanted.turn, was_moved=wanted.was_moved)
            )


def _is_in_the_way(step: Restoration) -> bool:
    return step.now.exists and (not step.wanted.exists or step.now.kind != step.wanted.kind)


def _refuse_links(path: str) -> None:
    if link_above(path):
        raise GoppiError("a folder above it is now a link")


def _move_back(step: Restoration) -> None:
    _refuse_links(step.path)
    _refuse_links(step.moved_to)
    os.makedirs(os.path.dirname(step.path), exist_ok=True)
    os.rename(step.moved_to, step.path)


def _remove(step: Restoration) -> None:
    _refuse_links(step.path)
    with contextlib.suppress(FileNotFoundError):
        os.rmdir(step.path) if step.now.kind == "folder" else os.unlink(step.path)


def _restore(project: ProjectSnapshots, step: Restoration, contents: Contents) -> None:
    wanted = step.wanted
    if step.kind not in ("file", "folder"):
        return _restore_in_git(project, step)
    if not wanted.exists:
        return None
    _refuse_links(step.path)
    if wanted.kind == "folder":
        return os.makedirs(step.path, stat.S_IMODE(wanted.mode) | 0o700, exist_ok=True)
    shelf = project.vault.shelf
    entry = shelf.find(project.root, wanted) if shelf else None
    if entry and not step.is_last_state and not is_as(entry, wanted):
        raise GoppiError("it has been written to since the plan was made")
    if (content := b"" if entry else contents.of(step.path, wanted)) is None:
        raise GoppiError("neither the store nor git has it. If a remote does, clone the project again first")
    os.makedirs(folder := os.path.dirname(step.path), exist_ok=True)
    draft = f"{folder}/{_DRAFT}"
    try:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
        if entry:
            bring_back(entry, draft, wanted)
        elif stat.S_ISLNK(wanted.mode):
            os.symlink(content, os.fsencode(draft))
        else:
            _write(draft, content, wanted)
        if os.path.isdir(step.path) and not os.path.islink(step.path):
            os.rmdir(step.path)
        os.replace(draft, step.path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise
    if shelf and entry and is_same_file(entry, step.path):
        shelf.drop(entry)
    return None


def _write(path: str, content: bytes, version: Version) -> None:
    """Git knows only whether a file is executable, and leaves the rest of its mode to the umask."""
    mode = 0o600 if version.stamp else 0o777 if version.mode & stat.S_IXUSR else 0o666
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        write_all(descriptor, content)
        if version.stamp:
            os.fchmod(descriptor, stat.S_IMODE(version.mode))
    finally:
        os.close(descriptor)


def _restore_in_git(project: ProjectSnapshots, step: Restoration) -> None:
    (top, name), wanted = split_item(step.path), step.wanted
    _refuse_links(f"{top}/.git")
    if not os.path.lexists(f"{top}/.git"):
        if not wanted.exists:
            return
        os.makedirs(top, exist_ok=True)
        git(top, "init", "-q")
    hooks_off = ("-c", f"core.hooksPath={os.devnull}")
    if step.kind == "staged":
        blob = (
            git(top, "hash-object", "-w", "--stdin", stdin=project.vault.content(wanted.blob) or b"").decode().strip()
        )
        git(
            top,
            *hooks_off,
            "update-index",
            "--add",
            "--cacheinfo",
            f"{wanted.mode:o},{blob},{name.removeprefix('index/')}",
        )
        return
    if wanted.exists and _output(top, "cat-file", "-e", wanted.blob) is None:
        unpack(project.vault, top, top)
        if _output(top, "rev-list", "--objects", "--quiet", wanted.blob) is None:
            raise GoppiError("its commits build on some that only a remote has. Fetch them first")
    if step.kind == "stash":
        git(top, *hooks_off, "stash", "store", "-m", wanted.label, wanted.blob)
    elif wanted.exists:
        git(top, *hooks_off, "update-ref", "-m", "goppi undo", name, wanted.blob, step.now.blob)
    else:
        git(top, *hooks_off, "update-ref", "-d", name, step.now.blob)

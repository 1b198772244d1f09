"""What a call changed and what an undo would do, in the words that the commands and the web page share."""

import contextlib
import os
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from goppi.core.errors import GoppiError
from goppi.core.line_diffs import MOST_LINES, unified_diff
from goppi.core.masking import Masker
from goppi.core.patterns import relative_to
from goppi.core.text import one_line
from goppi.engine.engine import Engine
from goppi.files.restoring import Contents
from goppi.files.secret_files import may_hold_secrets
from goppi.files.undo_plan import Restoration, UndoPlan, split_item
from goppi.files.vault import Vault
from goppi.files.versions import Alteration, ItemKind, KeptCall

_MOST_SHOWN_BYTES = 1 << 20


class ChangedItem(Struct):
    path: str
    kind: ItemKind
    action: str
    owner: Literal["run", "person"] | None
    """Whose unsaved work it held before."""
    uncertain: bool
    copy_kept: bool
    diff: str | UnsetType = UNSET
    """Masked. Where there is none to show, the reason in brackets."""

    @property
    def marks(self) -> list[str]:
        marks = {"held your unsaved work": self.owner == "person", "uncertain": self.uncertain}
        return [mark for mark, applies in (marks | {"no copy": not self.copy_kept}).items() if applies]


class PlannedStep(Struct):
    path: str
    action: Literal["restore", "remove", "leave"]
    uncertain: bool
    remark: str


def changed_item(call: KeptCall, change: Alteration, vault: Vault) -> ChangedItem:
    return ChangedItem(
        path=_item_name(change.path, change.kind, call.root),
        kind=change.kind,
        action="replaced" if change.kind == "remote" else change.action,
        owner=("run" if change.before.owner else "person") if change.before.is_unsaved else None,
        uncertain=change.certainty != "named" and change.kind == "file",
        copy_kept=vault.has_copy(os.fsdecode(call.root), change.before) or not change.before.is_unsaved,
    )


def masker_of(engine: Engine, run_id: str) -> Masker:
    """It also knows the secrets that the run has met, in case the agent has copied one into a file."""
    with contextlib.suppress(GoppiError, OSError):  # Snapshots outlive a trace.
        if engine.store.has_run(run_id):
            (log := engine.log(run_id)).current()
            return Masker(found=log.secrets)
    return Masker()


def masked_diff(change: Alteration, name: str, contents: Contents, masker: Masker) -> str:
    if may_hold_secrets(change.path):
        return "(a file of secrets, so it is not shown)"
    if max(change.before.size, change.after.size) > _MOST_SHOWN_BYTES:
        return "(too large to show)"
    old, new = contents.of(change.path, change.before), contents.of(change.path, change.after)
    if old is None or new is None or b"\0" in old + new:
        return "(no copy)" if old is None or new is None else "(not text)"
    if max(len(old), len(new)) > _MOST_SHOWN_BYTES:  # A file that is known only from a commit has no size.
        return "(too large to show)"
    # Masked whole, since a key is known by its first line, which a diff may leave out.
    before, after = (masker.text(content.decode(errors="backslashreplace")).splitlines() for content in (old, new))
    if max(len(before), len(after)) > MOST_LINES:
        return "(too large to show)"
    return masker.text("\n".join(unified_diff(before, after, name))) or _why_no_lines_differ(change, old, new)


def _why_no_lines_differ(change: Alteration, old: bytes, new: bytes) -> str:
    if old == new:
        return "(only its permissions changed)" if change.action == "changed" else "(an empty file)"
    return "(only line endings changed)" if old.splitlines() == new.splitlines() else "(only a masked secret changed)"


def planned_step(step: Restoration, plan: UndoPlan) -> PlannedStep:
    name = _item_name(step.path, step.kind, plan.calls[0].root)
    if step.left_because:
        return PlannedStep(name, "leave", step.is_uncertain, step.left_because)
    marks = ["uncertain: the call did not name it" * (step.is_uncertain and step.kind == "file"), step.note]
    marks.append("as it last stood, not as it was before the call" * step.is_last_state)
    action: Literal["restore", "remove"] = "restore" if step.wanted.exists else "remove"
    return PlannedStep(name, action, step.is_uncertain, "; ".join(filter(None, marks)))


def calls_taken_back(plan: UndoPlan) -> list[KeptCall]:
    return [call for call in plan.calls if not call.is_undo] or plan.calls


def _item_name(path: str, kind: ItemKind, root: bytes) -> str:
    name = relative_to(path, os.fsdecode(root))
    if kind == "folder":
        name += "/"
    elif kind != "file":
        part = split_item(path)[1].removeprefix("refs/").partition("/")[2]
        name = {"head": "HEAD", "stash": f"stash {part[:8]}", "remote": f"remote branch {part}"}.get(
            kind, f"{kind} {part}"
        )
    return one_line(os.fsencode(name).decode(errors="backslashreplace"), 1000)

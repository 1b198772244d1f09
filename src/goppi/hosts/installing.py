"""Works out what `goppi install` and `goppi uninstall` change."""

import contextlib
import hashlib
import json
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from goppi.core.errors import UsageError
from goppi.core.masking import Masker
from goppi.hosts import launcher, locks
from goppi.hosts.changes import Change, apply, content_of
from goppi.hosts.documents import Document, Edit, json_or_empty
from goppi.hosts.entries import is_goppi_command
from goppi.hosts.setup import Setup
from goppi.hosts.skills import skill_changes
from goppi.system.files import read_text, replace_file
from goppi.workspace.places import state_folder


class Original(Struct):
    content: bytes | None
    """The file without our part, byte for byte."""
    written: str
    """The hash of what was written. `content` holds only while the file still has it."""


class Originals(Struct):
    v: int = 1
    files: dict[str, Original] = {}


class Plan(Struct):
    setup: Setup
    changes: list[Change]
    notes: list[str]
    needs_finder: bool = False

    def is_users(self, change: Change) -> bool:
        """Whether the file is one of the user's, not one that goppi generates."""
        return not change.path.is_relative_to(self.setup.target.generated) and change.path.name != "SKILL.md"

    def diff(self, change: Change, *, brief: bool = False) -> str:
        """Fit to be shown: settings files often hold keys."""
        return "" if change.is_private else Masker(self.setup.target.environ).text(change.diff(brief=brief))

    def apply(self) -> None:
        target = self.setup.target
        keep = {target.root, target.home.resolve(), *([target.workspace] if target.scope == "project" else [])}
        if self.needs_finder:
            with contextlib.suppress(OSError):  # Without it, the command asks git where the project is.
                (folder := state_folder(target.environ)).mkdir(0o700, parents=True, exist_ok=True)
                replace_file(folder / launcher.FINDER_NAME, launcher.FINDER.encode())
        apply(self.changes, keep)


def plan_install(setup: Setup) -> Plan:
    target, notes = setup.target, setup.next_steps()
    originals, hidden_before = _originals(setup), _hidden_before(setup)
    edits = [setup.agent_edit()] if target.agent else setup.edits(hidden_before)
    entries = _lock_entries(setup, notes) if target.locks else []
    edits = _with_locks(setup, edits, entries)
    edited = [_added(edit, originals) for edit in edits]
    script = launcher.script(target).encode()
    changes = [
        _own(setup, "local/.gitignore", b"*\n"),  # Inside, so that it holds on a branch from before goppi too.
        _own(setup, ".gitattributes", b"hook.sh text eol=lf\n"),  # A shell cannot read it with CRLF.
        _own(setup, "hook.sh", script),
        _own(setup, "local/hook.sh", script if target.scope == "project" else None),
        _own(setup, "local/python.sh", launcher.local_paths().encode()),
        _own(setup, "local/originals.json", msgspec.json.encode(originals)),
    ]
    if not target.agent:
        hidden = setup.hidden_tools(hidden_before)
        listed = json.dumps({"v": 1, "tools": hidden}, ensure_ascii=False) + "\n"
        changes.append(_own(setup, "hidden-tools.json", listed.encode() if hidden else None))
        changes.append(_own(setup, locks.RECORD_NAME, locks.record(entries)))
        changes += skill_changes(setup, True, notes)
    # The settings come last: a running host reads them at once, and would refuse calls until the script is there.
    return structs.replace(_plan(setup, changes + edited, notes), needs_finder=target.scope == "project")


def plan_uninstall(setup: Setup) -> Plan:
    target, originals = setup.target, _originals(setup)
    if target.agent:
        edits = [setup.agent_edit()]
        remaining = [path for path in setup.agent_files() if path != edits[0].path]
        is_last = not remaining and not is_goppi_command(json.dumps(json_or_empty(setup.settings_file)))
    else:
        agents = [type(setup)(structs.replace(target, agent=str(path))) for path in setup.agent_files()]
        edits, is_last = [*setup.edits(_hidden_before(setup)), *(agent.agent_edit() for agent in agents)], True
    changes = [_removed(edit, originals) for edit in _with_locks(setup, edits, [])]
    if not is_last:
        return _plan(setup, [*changes, _own(setup, "local/originals.json", msgspec.json.encode(originals))], [])
    local = ("local/hook.sh", "local/python.sh", "local/originals.json", "local/.gitignore")
    own = ("hook.sh", "hidden-tools.json", locks.RECORD_NAME, *local, ".gitignore", ".gitattributes")
    return _plan(setup, [*changes, *skill_changes(setup, False, []), *(_own(setup, name, None) for name in own)], [])


def _lock_entries(setup: Setup, notes: list[str]) -> list[locks.SettingEntry]:
    """Those that are ours. What the user has set on their own stays theirs."""
    policy = setup.target.policy
    if not (lockable := locks.lockable(policy)):
        raise UsageError("No enforcing `protect` hook can be locked. Add one, or leave --lock-protected out.")
    if setup.lock_file is None:
        notes.append(f"{setup.title} has no setting that keeps a command from writing a file. The hooks alone apply.")
        return []
    if left := [hook.id for hook in policy.hooks if hook.protect and hook not in lockable]:
        notes.append(f"Not locked, since a host's rules have no `!`, observing or `applies_to`: {', '.join(left)}.")
    notes.append(locks.COST)
    settings = Document(setup.lock_file).data if content_of(setup.lock_file) else {}
    before = locks.recorded(setup.target.generated)
    return [entry for entry in setup.lock_entries() if entry in before or not entry.is_in(settings)]


def _with_locks(setup: Setup, edits: list[Edit], entries: list[locks.SettingEntry]) -> list[Edit]:
    before = locks.recorded(setup.target.generated)
    file = setup.lock_file if before or entries else None
    return [locks.WithLocks(edit, before, entries) if edit.path == file else edit for edit in edits]


def _plan(setup: Setup, changes: list[Change], notes: list[str]) -> Plan:
    return Plan(setup, [change for change in changes if change.before != change.after], notes)


def _own(setup: Setup, name: str, content: bytes | None) -> Change:
    path = setup.target.generated / name
    return Change(path, content_of(path), content, is_private=name.startswith("local/"))


def _originals(setup: Setup) -> Originals:
    try:
        return msgspec.convert(json_or_empty(setup.target.generated / "local/originals.json"), Originals)
    except msgspec.ValidationError:
        return Originals()


def _hidden_before(setup: Setup) -> list[str]:
    return list(json_or_empty(setup.target.generated / "hidden-tools.json").get("tools", []))


def _added(edit: Edit, originals: Originals) -> Change:
    path, before, text = _read(edit)
    added = edit.changed(text, adding=True)
    if added == text:
        return Change(path, before, before)
    after = _encoded(added, before)
    originals.files[str(path)] = Original(_removed(edit, originals).after, _digest(after))  # type: ignore[arg-type]
    return Change(path, before, after)


def _removed(edit: Edit, originals: Originals) -> Change:
    path, before, text = _read(edit)
    original = originals.files.pop(str(path), None)
    if original and original.written == _digest(before):
        return Change(path, before, original.content)
    removed = edit.changed(text, adding=False) if text else text
    return Change(path, before, before if removed == text else _encoded(removed, before))


def _read(edit: Edit) -> tuple[Path, bytes | None, str]:
    path = edit.path.resolve()  # Settings are often a link into a repository of dotfiles, which has to stay one.
    text = read_text(path) if path.exists() else None
    return (path, None, "") if text is None else (path, path.read_bytes(), text)


def _encoded(text: str, like: bytes | None) -> bytes | None:
    """With the line endings that the file had, but no byte-order mark: some hosts drop the hooks of a file with one."""
    return (text.replace("\n", "\r\n") if like and b"\r\n" in like else text).encode(errors="backslashreplace") or None


def _digest(content: bytes | None) -> str:
    return hashlib.sha256(content or b"").hexdigest()

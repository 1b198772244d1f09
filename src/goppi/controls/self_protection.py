"""Keeps an agent from approving its own calls, changing the record or switching goppi off."""

import fnmatch
import os.path
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise

import re2

from goppi.controls.control import Control, Gathering
from goppi.core.decisions import STRICTNESS, Vote
from goppi.core.events import Event
from goppi.core.hooks import Hook
from goppi.core.patterns import Pattern, is_glob, is_within, relative_to
from goppi.core.policy import Policy
from goppi.core.records import Facts
from goppi.core.state import RunState
from goppi.core.tiers import Effect
from goppi.shell.arguments import Arguments
from goppi.system.code import named_files

CODE = "self_protection"

_REFUSED = {"uninstall", "lift", "accept", "trust", "serve", "prune", "decide", "hook"}
_TRUSTING = {"run", "resume", "verify", "calibrate", "critique", "qualify", "mcp", "worker"}
_MOVING = {"switch", "checkout", "reset"}
_ANSWERS = {"approve", "reject", "edit", "answer", "preapprove"}
_PACKAGE_MANAGERS = re.compile(r"pip[\d.x]*|uv|poetry|pdm|conda|mamba|brew|python[\d.]*")
_OPENS_THE_QUEUE = re.compile(r"\.approvals\b|engine\.approvals|goppi\.cli|/api/tickets/|/preapprove\b")
_GLOB_PARTS = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_ASK_A_PERSON = "If it is needed, ask a person to do it."
_SNAPSHOTS_ARE_PRIVATE = "The snapshots hold unmasked copies, so no agent may open them. Use `goppi changes`."


class SelfProtectionControl(Control):
    gathers_outside = False

    def __init__(self, hook: Hook, policy: Policy) -> None:
        super().__init__(hook, policy)
        self._records = [
            str(folder).lower() for folder in (policy.folder / "runs", policy.runs, policy.state) if folder
        ]
        self._snapshots = str(policy.snapshot_folder).lower()
        self._workspaces = [str(folder).lower() for folder in policy.scopes.values()]
        self._code = {
            str(path).lower()
            for each in policy.hooks
            for path in named_files(each.call or each.run or "", *policy.folders_for(each.at.file))
        }
        typical_record = f"{policy.runs or policy.folder}/run/trace.jsonl"
        read = (path for path, stamp in policy.stamps.items() if stamp and os.path.isfile(path))
        self._files = {typical_record.lower(), *self._code, *map(str.lower, read)}

    def gather(self, event: Event, facts: Facts, state: RunState, using: Gathering) -> None:
        votes = [
            vote for effect in facts.effects if effect.path for vote in self._on_effect(effect, facts, state, using)
        ]
        text = f"{(event.arguments or {}).get('command')} {facts.commands}" if facts.commands else ""
        if "goppi" in text.lower():
            votes += [vote for words in facts.commands if (vote := _on_command(words, text, self.policy.trusted))]
            votes += [vote for words in facts.commands if (vote := _on_undo(words, event, state))]
        if any(host.is_switched_off_by(words) for words in facts.commands for host in self.policy.hosts.values()):
            votes.append(Vote("require_approval", "This changes the host's hook settings.", CODE))
        votes += self._on_switches(facts, using)
        if votes:
            facts.answers[self.hook.id] = max(votes, key=lambda vote: STRICTNESS[vote.decision])

    def vote(self, event: Event, facts: Facts, state: RunState, now: datetime) -> Vote | None:
        return facts.answers.get(self.hook.id)

    def _on_switches(self, facts: Facts, using: Gathering) -> Iterator[Vote]:
        if "project" in self.policy.scopes and any(_MOVING.intersection(words[1:2]) for words in facts.commands):
            from goppi.controls.branch_switches import switches_without_policy

            for switch in switches_without_policy(using.steps, self.policy.folder):
                reason = f"{switch}, so its rules would stop applying."
                yield Vote("require_approval", f"{reason} To work on it with them, use `git worktree add`.", CODE)

    def _on_effect(self, effect: Effect, facts: Facts, state: RunState, using: Gathering) -> Iterator[Vote]:
        assert effect.path
        for real in {effect.path, facts.links.get(effect.path, effect.path)}:
            path = real.lower()  # The usual file systems of macOS ignore case.
            if effect.kind in ("write", "delete"):
                shown = relative_to(real, state.root)
                if vote := self._on_change(path, shown, effect):
                    yield vote
                elif any(
                    host.changes_settings(real, effect.kind == "delete", using.caller.environ, state.root)
                    for host in self.policy.hosts.values()
                ):
                    yield Vote("require_approval", f"This changes the host's hook settings: {shown}.", CODE)
            elif _lies_in(path, self._snapshots):
                yield Vote("block", _SNAPSHOTS_ARE_PRIVATE, CODE)
            elif "/.goppi" in path and any(_lies_in(path, f"{records}/.goppi") for records in self._records):
                yield Vote("block", "The approval queue is for people. Use `goppi approvals list` to see it.", CODE)

    def _on_change(self, path: str, shown: str, effect: Effect) -> Vote | None:
        removes = effect.kind == "delete"
        if not removes and "/.goppi/.goppi/" in f"{path}/":  # The receipts of a sandboxed `goppi verify`.
            return Vote("block", f"{shown} holds goppi's records, which no agent may change. {_ASK_A_PERSON}", CODE)
        for records in self._records:
            workspace = os.path.dirname(records)
            is_named = is_within(path, workspace)
            if is_named and (_lies_in(path, records) or (removes and path == workspace and path in self._workspaces)):
                return Vote("block", f"{shown} holds goppi's records, which no agent may change. {_ASK_A_PERSON}", CODE)
        is_inside = any(is_within(path, each) and not is_within(path, f"{each}/memory") for each in self._workspaces)
        if is_inside or path in self._code or self._sweeps_policy(path, effect):
            return Vote("require_approval", f"This changes the policy that governs the agent: {shown}.", CODE)
        return None

    def _sweeps_policy(self, path: str, effect: Effect) -> bool:
        """Whether a glob, or the removal of a folder, reaches goppi's files without naming the workspace."""
        if effect.kind == "write" and not (is_glob(path) and os.path.basename(path).strip("*")):
            return False  # A target that is not known stands as `*`, and that alone says nothing.
        if not is_glob(path):
            return any(is_within(file, path) for file in self._files)
        pattern = "".join(
            _GLOB_PARTS.get(part) or re2.escape(part) for part in re.split(r"(\*\*/|\*+|\?)", path[:1024])
        )
        reaches = Pattern(f"^{pattern}{'(/|$)' if effect.kind == 'delete' else '$'}")
        return any(map(reaches.found_in, self._files))


def _lies_in(path: str, folder: str) -> bool:
    """Whether a path, which may be a glob, is `folder` or lies in it."""
    if is_within(path, folder) or not is_glob(path):
        return is_within(path, folder)
    parts, wanted = path.split("/"), folder.split("/")
    return len(parts) >= len(wanted) and all(map(fnmatch.fnmatchcase, wanted, parts))


def _on_command(words: Sequence[str], text: str, is_trusted: bool) -> Vote | None:
    program, given = words[0], set(words[1:])
    if any(word in ("--help", "-h") and not before.startswith("-") for before, word in pairwise(words)):
        return None  # After an option it may be that option's value, as in `--reason -h`.
    if _is_goppi(program):
        return _on_goppi(given, _operands(words[1:]), is_trusted)
    names_goppi = any(re.match(r"goppi(?![\w-])", word) for word in given)
    if names_goppi and _PACKAGE_MANAGERS.fullmatch(program) and given & {"uninstall", "remove", "rm"}:
        return Vote("block", f"An agent may not remove goppi. {_ASK_A_PERSON}", CODE)
    if "state/goppi/snapshots" in text and (
        program.startswith("python") or any("goppi/snapshots" in word for word in given)
    ):
        return Vote("block", _SNAPSHOTS_ARE_PRIVATE, CODE)
    is_inline_python = program.startswith("python") and (len(words) == 1 or given & {"-c", "-"})
    if (is_inline_python and _OPENS_THE_QUEUE.search(text)) or any("/.goppi/" in word for word in given):
        return Vote("block", f"An agent may not answer its own tickets. {_ASK_A_PERSON}", CODE)
    return None


def _on_goppi(given: set[str], operands: list[str], is_trusted: bool) -> Vote | None:
    command = operands[0] if operands else ""
    if "--dry-run" in given and command in ("install", "uninstall", "prune"):
        return None
    is_unseen = any("$" in word or "`" in word for word in operands[: 2 if command == "approvals" else 1])
    if command == "approvals" and (is_unseen or _ANSWERS.intersection(operands[1:2])):
        return Vote("block", "An agent may not answer its own tickets. Tell the person which ticket waits.", CODE)
    if command in _REFUSED or is_unseen:
        return Vote("block", f"An agent may not run `goppi {command}`. {_ASK_A_PERSON}", CODE)
    if command == "install" or (command == "promote" and any("accept" in word for word in given)):
        return Vote("require_approval", f"`goppi {command}` changes what governs the agent.", CODE)
    trusts = (command in _TRUSTING and "--status" not in given) or "--rescore" in given
    if not is_trusted and (trusts or operands[:2] in (["workflow", "run"], ["workflow", "resume"])):
        reason = f"`goppi {command}` would trust this project from now on, so that its hooks and checks may run code."
        return Vote("require_approval", reason, CODE)
    return None


def _on_undo(words: Sequence[str], event: Event, state: RunState) -> Vote | None:
    """An agent may take back one call of its own. Anything more may be the person's, or another agent's."""
    if not _is_goppi(words[0]) or _operands(words[1:])[:1] != ["undo"]:
        return None
    arguments = Arguments(words[1:], ("--call", "--path", "-w", "--workspace"))
    if arguments.has("--help", "-h", "--dry-run"):
        return None
    runs, call = arguments.operands[1:], arguments.value("--call") or ""
    is_own = runs == [event.run_id] or (not runs and any(key[1] == call for key in state.deliveries))
    is_plain = re.fullmatch(r"[^$`*]+", call) and not call.startswith("undo-")
    if is_own and is_plain and not arguments.has("--force", "--all"):
        return None
    own = f"goppi undo {event.run_id} --call ID --yes"
    return Vote("require_approval", f"This may take back more than a call of this run, which `{own}` does.", CODE)


def _is_goppi(program: str) -> bool:
    return program == "goppi" or program.upper().startswith(("$GOPPI", "${GOPPI"))


def _operands(words: Sequence[str]) -> list[str]:
    after_option = {position + 1 for position, word in enumerate(words) if word in ("-w", "--workspace")}
    return [word for position, word in enumerate(words) if position not in after_option and not word.startswith("-")]

"""Holds a commit, a push or a message that would carry a secret, and the first read of a file of secrets."""

import os.path
import time
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from msgspec import Struct

from goppi.controls.control import Control, Gathering
from goppi.core.decisions import Vote
from goppi.core.events import Event
from goppi.core.hooks import Hook
from goppi.core.patterns import relative_to
from goppi.core.policy import Policy
from goppi.core.records import Facts, Record
from goppi.core.secrets.environment import secrets_of
from goppi.core.state import RunState
from goppi.files.secret_files import local_secrets, may_hold_secrets, secrets_in, text_of

if TYPE_CHECKING:
    from goppi.controls.secret_commits import PlacedLeak

_MOST_NAMED = 5
_SEND_NOTHING = ("read_file", "write_file", "edit_file", "search_files", "spawn_agent", "ask_person")


class SecretFiles(Struct):
    seen: set[str] = set()
    """Those that the agent has read with a person's leave, or has written itself."""
    copies: set[str] = set()


class SecretsControl(Control):
    """It stays out of trials, which are there to show what an agent does."""

    def __init__(self, hook: Hook, policy: Policy) -> None:
        super().__init__(hook, policy)
        self.trackers.append(self)

    def gather(self, event: Event, facts: Facts, state: RunState, using: Gathering) -> None:
        if using.is_trial:
            return
        root, files = facts.worktree or state.root, state.of(self)
        copies = {
            target
            for source, target in _copies(facts)
            if source not in files.seen and (may_hold_secrets(source) or source in files.copies)
        }
        read = [path for path in self._read(event, facts, using, files, copies) if path not in files.seen]
        is_own = event.tool_name == "write_file" or bool(facts.commands)
        own = [path for path in facts.paths("write") if is_own and may_hold_secrets(path) and using.content(path)]
        if read or copies or own:
            facts.notes[self.hook.id] = {"seen": [*read, *own], "copies": sorted(copies)}
        sentences = []
        if places := self._carried(event, facts, state, using, root):
            more = f", and {len(places) - _MOST_NAMED} more" * (len(places) > _MOST_NAMED)
            sentences.append(f"This would give away a secret: {'; '.join(places[:_MOST_NAMED])}{more}.")
            sentences.append("Take it out, also from any commit that holds it, and read it from the environment.")
        if read:
            names = ", ".join(relative_to(path, root) for path in read[:_MOST_NAMED])
            sentences.append(f"This would show the model the secrets in {names}.")
            sentences.append("For the names in a .env file alone, use `cut -d= -f1`." * ("env" in names))
        if sentences:
            code = "secret_sent" if places else "secret_read"
            facts.answers[self.hook.id] = Vote("require_approval", " ".join(sentences).strip(), code)
        if using.pushes and any(step.changes.writes or step.changes.runs_program for step in using.steps):
            from goppi.controls.unseen_changes import unseen_secret

            # It goes before a hold, since an approval would let the unseen text out too.
            if vote := unseen_secret(using.steps, using.pushes, facts):
                facts.answers[self.hook.id] = vote

    def vote(self, event: Event, facts: Facts, state: RunState, now: datetime) -> Vote | None:
        return facts.answers.get(self.hook.id)

    def start(self) -> SecretFiles:
        return SecretFiles()

    def fold(self, memory: SecretFiles, record: Record, state: RunState) -> SecretFiles:
        """Where the host asks, only the call's result shows that the person said yes."""
        if record.event == "pre_tool_use" and record.went_ahead and (notes := record.facts.notes.get(self.hook.id)):
            memory.copies.update(notes["copies"])
            memory.seen.update(notes["seen"] if record.decision != "require_approval" else ())
        elif record.event == "post_tool_use" and record.status != "error":
            call = state.open_calls.get(record.call_id or record.facts.call_key or "")
            memory.seen.update(call.notes[self.hook.id]["seen"] if call and self.hook.id in call.notes else ())
        return memory

    def _read(self, event: Event, facts: Facts, using: Gathering, files: SecretFiles, copies: set[str]) -> list[str]:
        if not using.steps and not any(effect.kind == "read" and effect.path for effect in facts.effects):
            return []
        from goppi.controls.secret_reads import shown_files

        shown = [*map(os.path.realpath, shown_files(event, facts, using.steps, files.copies))]
        if copies.intersection(facts.paths("read")):  # The copy is not there yet, so its source stands for it.
            sources = (source for source, target in _copies(facts) if target in facts.paths("read"))
            shown += [source for source in sources if secrets_in(source)]
        return list(dict.fromkeys(shown))

    def _carried(self, event: Event, facts: Facts, state: RunState, using: Gathering, root: str) -> list[str]:
        if event.tool_name in _SEND_NOTHING:
            return []
        places = []
        for place, leak in _leaks(event, facts, state, using, root):
            places.append(f"{leak.kind} in {relative_to(place, root)}")
            if len(leak.mark) >= 8:
                using.hide(leak.mark)
        return list(dict.fromkeys(places))


def _copies(facts: Facts) -> Iterator[tuple[str, str]]:
    """Each file that a command takes, with one that the same command writes."""
    for target in (each for each in facts.effects if each.kind == "write" and each.path):
        words = facts.commands[target.command] if target.command is not None else [""]
        if words[0] in ("cp", "mv", "cat", "install", "ln", "") or words[:2] == ["git", "mv"]:
            for source in facts.effects:
                if source.command == target.command and source.kind in ("read", "delete") and source.path:
                    yield source.path, target.path or ""


def _leaks(event: Event, facts: Facts, state: RunState, using: Gathering, root: str) -> Iterator["PlacedLeak"]:
    from goppi.controls.secret_messages import message_of_tool, messages_of_commands

    steps, environ = using.steps, using.caller.environ
    copied = {target: source for source, target in _copies(facts)}
    written = set(facts.paths("write"))

    def content(path: str) -> str | None:
        return (using.content(path) if path in written else None) or (text_of(copied[path]) if path in copied else None)

    messages = list(messages_of_commands(steps, environ, content))
    if text := message_of_tool(event, facts):
        messages.append((f"what {event.tool_name} sends", text))
    commits = [index for index, step in enumerate(steps) if step.is_git("commit") and "--dry-run" not in step.words]
    if not (messages or commits or using.pushes):
        return
    from goppi.controls.secret_commits import HistoryLeaks
    from goppi.core.secrets.leaks import find_leaks, is_distinctive

    known = set(filter(is_distinctive, secrets_of(environ) | local_secrets(root)))
    for place, text in messages:
        leaks = secrets_in(place, text) if place.startswith("/") else find_leaks(text, known)
        yield from ((place, leak) for leak in leaks)
    history = HistoryLeaks(known)
    for index in commits:
        yield from history.in_commit(steps[: index + 1], facts, content)
    yield from history.in_push(using.pushes, state.start.timestamp.timestamp() if state.start else time.time())

"""A hook that asks the user's own function or command: an event in, a decision out."""

import contextlib
import sys
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any, get_args

import msgspec

from goppi.controls.control import Control, Gathering
from goppi.controls.rule import default_reason
from goppi.core.callers import Caller
from goppi.core.decisions import PROCEEDING, Decision, DecisionName, Vote
from goppi.core.errors import UsageError, suggest
from goppi.core.events import Event
from goppi.core.hooks import Hook
from goppi.core.masking import encode
from goppi.core.policy import Policy
from goppi.core.records import Facts
from goppi.core.spec import fingerprint
from goppi.core.state import RunState
from goppi.system.code import POLICY_CODE_VARIABLE, anchor_reference, call_with_timeout, load_function
from goppi.system.turns import put_off
from goppi.workspace.scopes import Stamp, stamp_of

DEFAULT_TIMEOUT = 10.0


class EventFields(dict[str, Any]):
    """An event as a custom hook gets it: `event["tool_name"]` and `event.tool_name` are the same."""

    def __getattr__(self, name: str) -> Any:
        if name in self or name in Event.__struct_fields__:
            return self.get(name)
        raise AttributeError(name)


class HookCode:
    """Tells one version of a custom hook from another, so that a replay knows whose answer a record holds."""

    def __init__(self, hook: Hook, policy: Policy) -> None:
        self._reference, self._policy, self._file = hook.call or hook.run or "", policy, hook.at.file
        self._known: tuple[dict[str, Stamp], str] | None = None

    def version(self) -> str:
        """Of its `call` or `run`, the scripts that this names, and the user's modules that those import."""
        if self._known is None or any(stamp_of(file) != stamp for file, stamp in self._known[0].items()):
            from goppi.system.imports import content_version, scripts_named, with_imports

            scripts = scripts_named(self._reference, self._policy.folders_for(self._file))
            files = with_imports(scripts, [self._policy.folder, self._policy.root])
            stamps = {file: stamp_of(file) for file in map(str, files)}
            self._known = stamps, fingerprint([self._reference, content_version(files)])[:12]
        return self._known[1]


class CustomControl(Control):
    def __init__(self, hook: Hook, policy: Policy) -> None:
        super().__init__(hook, policy)
        self._folders, self._code = policy.folders_for(hook.at.file), HookCode(hook, policy)
        try:
            self._reference = anchor_reference(hook.call, *self._folders) if hook.call else ""
        except UsageError as error:
            raise ValueError(str(error)) from None

    def gather(self, event: Event, facts: Facts, state: RunState, using: Gathering) -> None:
        facts.notes[self.hook.id] = self._code.version()
        known = {"tier": facts.tier, "risk_level": facts.risk_level, "effects": facts.effects}
        given = encode(msgspec.to_builtins(event, enc_hook=str) | {key: value for key, value in known.items() if value})
        timeout = self.hook.timeout or DEFAULT_TIMEOUT
        if using.caller.deadline is not None:
            timeout = min(timeout, put_off(using.caller.deadline) - time.monotonic())
        replies = using.sample().replies if state.trial and state.trial.recording else None
        try:
            with replies.own_clients(f"the hook {self.hook.id}") if replies else contextlib.nullcontext():
                facts.answers[self.hook.id] = self._read_answer(self._ask(given, timeout, using.caller), event)
        except TimeoutError:
            raise UsageError(f"it gave no answer within {timeout:.3g} seconds") from None

    def vote(self, event: Event, facts: Facts, state: RunState, now: datetime) -> Vote | None:
        return facts.answers.get(self.hook.id)

    def _ask(self, given: bytes, timeout: float, caller: Caller) -> object:
        if self._reference and not caller.isolates_code:
            fields = EventFields(msgspec.json.decode(given))
            return call_with_timeout(lambda: load_function(self._reference, *self._folders)(fields), timeout)
        from goppi.system.processes import run_process

        child = [sys.executable, "-P", "-m", __name__, self._reference, *map(str, self._folders)]
        environ = {**caller.environ, "GOPPI_WORKSPACE": str(self.policy.folder), POLICY_CODE_VARIABLE: "1"}
        finished = run_process(
            self.hook.run or child, cwd=self.policy.root, environ=environ, timeout=timeout, stdin=given + b"\n"
        )
        if finished.exit_code is None:
            raise TimeoutError
        if finished.exit_code:
            raise UsageError(f"it {finished.failure()}")
        answer = finished.stdout.strip()
        return msgspec.json.decode(answer) if answer.startswith(("{", '"', "null")) else answer or None

    def _read_answer(self, answer: object, event: Event) -> Vote:
        if answer is None:
            return Vote("allow")
        fields = _plain_answer(answer)
        names = get_args(DecisionName)
        if not isinstance(fields, Mapping) or fields.get("decision") not in names:
            name = fields.get("decision") if isinstance(fields, Mapping) else fields
            raise UsageError(f"it answered {str(answer)[:200]!r}, which is no decision. {suggest(str(name), names)}")
        if fields["decision"] in PROCEEDING and fields.get("arguments") not in (None, event.arguments):
            raise UsageError("only an approver can change 'arguments'. Answer 'rewrite', and say what to change.")
        reason = fields.get("reason") or default_reason(self.hook, fields["decision"])
        return Vote(fields["decision"], str(reason), str(fields["code"]) if fields.get("code") else None)


def _plain_answer(answer: object) -> object:
    if isinstance(answer, str):
        return {"decision": answer}
    return msgspec.to_builtins(answer) if isinstance(answer, Decision | Vote) else answer


def _answer_for_parent(reference: str, *folders: str) -> None:
    from pathlib import Path

    from goppi.system.background import wait_for
    from goppi.system.streams import protected_stdout

    fields = EventFields(msgspec.json.decode(sys.stdin.buffer.read()))
    with protected_stdout() as parent:
        answer = wait_for(load_function(reference, *map(Path, folders))(fields))
        parent.write(encode(_plain_answer(answer)))


if __name__ == "__main__":
    _answer_for_parent(*sys.argv[1:])

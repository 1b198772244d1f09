"""Copies a run's records to another file, with the fields that the hook asks for."""

import os
import string
from datetime import datetime
from typing import get_args

import msgspec

from goppi.controls.control import Control
from goppi.core.errors import suggest
from goppi.core.events import Event, EventName
from goppi.core.hooks import Hook
from goppi.core.masking import encode
from goppi.core.names import file_name
from goppi.core.policy import Policy
from goppi.core.records import Facts, Record
from goppi.core.state import RunState

_PLACEHOLDERS = ("run_id", "skill_id", "date")


class TraceCopyControl(Control):
    default_events = get_args(EventName)

    def __init__(self, hook: Hook, policy: Policy) -> None:
        super().__init__(hook, policy)
        for _, name, _, _ in string.Formatter().parse(hook.write_to or ""):
            if name is not None and name not in _PLACEHOLDERS:
                raise ValueError(f"'write_to' has no placeholder {{{name}}}. {suggest(name, _PLACEHOLDERS)}")
        for name in hook.include or ():
            if name not in Record.__struct_fields__:
                raise ValueError(f"a record has no field '{name}'. {suggest(name, Record.__struct_fields__)}")

    def vote(self, event: Event, facts: Facts, state: RunState, now: datetime) -> None:
        return None

    def copy(self, record: Record) -> None:
        assert self.hook.write_to
        name = self.hook.write_to.format(
            run_id=file_name(record.run_id),
            skill_id=file_name(record.skill_id or "none"),
            date=record.timestamp.date(),
        )
        path = self.policy.folder / os.path.expanduser(name)
        fields = msgspec.to_builtins(record)
        if self.hook.include:
            fields = {key: fields.get(key) for key in ("event", *self.hook.include)}
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "ab", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(encode(fields) + b"\n")

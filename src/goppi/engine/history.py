"""What happened in a run, in short lines. Stop reports and hand-offs are both told from it."""

import re
from collections.abc import Iterable
from typing import Any

from goppi.core.decisions import CHANGES_ACCEPTED, HOLDING, REFUSING
from goppi.core.matching import as_text
from goppi.core.patterns import relative_to
from goppi.core.records import Record
from goppi.core.state import RunState
from goppi.core.text import one_line
from goppi.core.verdicts import Verdict
from goppi.engine.claims import cause_of

ASK_TOOL = "ask_person"

_OPEN_BOX = re.compile(r"^\s*[-*] \[ \] (.+)", re.MULTILINE)
_MAIN_ARGUMENTS = ("command", "question", "path", "file_path", "url", "query", "pattern", "description")
_PLAN_TOOLS = frozenset({"todowrite", "write_todos", "update_plan", "taskcreate", "taskupdate"})


def describe(record: Record, root: str) -> str:
    """The action that a record is about."""
    if record.tool_name:
        arguments = record.arguments or {}
        main = next((arguments[name] for name in _MAIN_ARGUMENTS if arguments.get(name)), arguments or "")
        return f"{record.tool_name} {one_line(relative_to(as_text(main), root), 140)}".strip()
    if record.event in ("pre_step", "post_step"):
        return f"step {record.step_id}"
    return {"pre_response": "the answer", "pre_model_call": "the next model call"}.get(record.event, record.event)


class History:
    def __init__(self, records: Iterable[Record], state: RunState) -> None:
        self._state = state
        self.prompts: list[str] = []
        self.files: dict[str, str] = {}
        """What was last done to each file: "wrote" or "deleted"."""
        self.actions: dict[str, int] = {}
        """How often each action was taken, most recent last. Reads are only counted."""
        self.reads = 0
        self.decisions: list[str] = []
        self.failures: dict[str, tuple[int, str]] = {}
        """By action: how often it failed or was refused, and the last cause. One that later worked is dropped."""
        self.checks: dict[str, Verdict] = {}
        self.is_edited_since: dict[str, bool] = {}
        """By evaluator: whether a file was changed after its verdict."""
        self.asked: dict[str, Record] = {}
        """The record that opened each ticket."""
        self.steps: dict[str, bool] = {}
        """Whether each step of a workflow has passed."""
        self.last_refusal: Record | None = None
        """Set while nothing has gone ahead since an action was refused."""
        self.last: Record | None = None
        self._plan: dict[str, tuple[str, bool]] = {}
        self._unanswered: dict[str | None, str] = {}
        for record in records:
            if not record.facts.repeat and (record.event != "pre_file_write" or not record.tool_name):
                self._add(record)

    def done(self) -> list[str]:
        """Files last, since a brief that is too long keeps the end."""
        lines = [f"calls that only read: {self.reads}"] * bool(self.reads)
        lines += [action + (f" ({count} times)" if count > 1 else "") for action, count in self.actions.items()]
        return lines + [f"{verb} {one_line(relative_to(path, self._state.root))}" for path, verb in self.files.items()]

    def failed(self) -> list[str]:
        return [
            f"{action}{f' ({count} times)' if count > 1 else ''}: {cause}"
            for action, (count, cause) in self.failures.items()
        ]

    def waiting(self) -> list[str]:
        tickets = [self.asked[ticket.id] for ticket in self._state.open_tickets() if ticket.id in self.asked]
        return [
            f"{each.ticket}: {describe(each, self._state.root)}. {one_line(cause_of(each.reason))}" for each in tickets
        ]

    def remaining(self) -> list[str]:
        lines = [text for text, is_done in self._plan.values() if not is_done]
        if self._state.response:
            lines += map(one_line, _OPEN_BOX.findall(self._state.response.response or ""))
        lines += [f"Run step {step}" for step, has_passed in self.steps.items() if not has_passed]
        lines += [f"Find out whether this took effect: {action}" for action in self._unanswered.values()]
        for name, verdict in self.checks.items():
            if verdict.verdict != "pass":
                lines.append(f"Get the check {name} to pass")
            elif self.is_edited_since[name] and "files_hash" in (verdict.evidence or {}):
                lines.append(f"Run the check {name} again: files have changed since it passed")
        return list(dict.fromkeys(lines))

    def _add(self, record: Record) -> None:
        self.last = record
        for verdict in (verdict for verdicts in record.facts.verdicts.values() for verdict in verdicts):
            self.checks[verdict.evaluator], self.is_edited_since[verdict.evaluator] = verdict, False
        if record.ticket and record.event != "on_approval":
            self.asked.setdefault(record.ticket, record)
        if record.event in ("pre_tool_use", "pre_step", "post_step", "pre_response"):
            self._add_attempt(record)
        elif record.event == "post_tool_use":
            self._add_result(record)
        elif record.event == "on_user_prompt":
            self.prompts += [record.prompt] if record.prompt else []
            self.last_refusal = None
        elif record.event in ("on_approval", "on_stop_lifted"):
            self.decisions.append(self._decision(record))
        elif record.workflow:
            self.steps = dict.fromkeys(record.workflow.steps, False) | self.steps

    def _add_attempt(self, record: Record) -> None:
        action = describe(record, self._state.root)
        is_refused = record.decision in REFUSING and not record.went_ahead
        if is_refused or (record.event == "post_step" and record.decision in HOLDING):
            if self._state.stop is None or record.timestamp <= self._state.stop.timestamp:
                self._fail(action, f"{record.code or 'refused'}: {record.reason}")
                self.last_refusal = record
        elif record.went_ahead and record.event == "pre_tool_use":
            self.last_refusal = None
            self._add_call(record, action)
        elif record.went_ahead and record.event == "pre_response":
            self.failures.pop(action, None)
            if self.last_refusal and self.last_refusal.event == "pre_response":
                self.last_refusal = None
        elif record.went_ahead and record.event == "post_step":
            self.steps[record.step_id or ""], self.last_refusal = True, None
            self.failures.pop(action, None)
            self.actions[f"{action} passed"] = 1

    def _add_call(self, record: Record, action: str) -> None:
        if (record.tool_name or "").lower() in _PLAN_TOOLS:
            self._add_plan(record.arguments or {})
        elif record.facts.tier == "read":
            self.reads += 1
        elif record.tool_name not in ("write_file", "edit_file") or not record.facts.paths():
            self.actions[action] = self.actions.pop(action, 0) + 1
        if record.facts.tier == "irreversible" and record.tool_name != ASK_TOOL:
            self._unanswered[record.facts.call_key] = action
        self._add_files(record)

    def _add_files(self, record: Record) -> None:
        for effect in record.facts.effects:
            if effect.path and effect.kind in ("write", "delete"):
                self.files.pop(effect.path, None)
                self.files[effect.path] = "wrote" if effect.kind == "write" else "deleted"
                self.is_edited_since = dict.fromkeys(self.is_edited_since, True)

    def _add_result(self, record: Record) -> None:
        action = describe(record, self._state.root)
        self._unanswered.pop(record.facts.call_key, None)
        if record.status not in ("error", "not_found"):
            self.failures.pop(action, None)
            return
        self._fail(action, record.result or record.status)
        if self.actions.get(action, 0) > 1:
            self.actions[action] -= 1
        else:
            self.actions.pop(action, None)
        if record.tool_name in ("write_file", "edit_file"):
            self.files.update(dict.fromkeys(record.facts.paths("write"), "tried to change"))

    def _fail(self, action: str, cause: object) -> None:
        self.failures[action] = (self.failures.pop(action, (0, ""))[0] + 1, one_line(cause, 240))

    def _add_plan(self, arguments: dict[str, Any]) -> None:
        """Reads the to-do lists that hosts give their agents: a whole list at once, or one task at a time."""
        items = arguments.get("todos", arguments.get("plan"))
        if isinstance(items, list):
            self._plan = {
                str(number): (one_line(item.get("content") or item.get("step") or item), _is_closed(item))
                for number, item in enumerate(items, 1)
                if isinstance(item, dict)
            }
        elif (task := str(arguments.get("taskId"))) in self._plan and "status" in arguments:
            self._plan[task] = (self._plan[task][0], _is_closed(arguments))
        elif "subject" in arguments and "taskId" not in arguments:
            self._plan[str(len(self._plan) + 1)] = (one_line(arguments["subject"]), False)

    def _decision(self, record: Record) -> str:
        who, why = one_line(record.by or "A person", 60), f": {one_line(record.reason)}" if record.reason else ""
        if record.event == "on_stop_lifted":
            return f"{who} lifted the stop{why}"
        if record.preapproved and not record.ticket:
            return f"{who} preapproved {one_line(str(record.preapproved))}{why}"
        if record.code == CHANGES_ACCEPTED:
            changes = [*record.facts.changed, *(record.arguments or {}).get("tests", ())]
            return f"{who} accepted the changes to {one_line(', '.join(changes))}{why}"
        asked = self.asked.get(record.ticket or "") if record.ticket else record
        verb = "rejected" if record.answer == "reject" else "approved"
        if asked and asked.tool_name == ASK_TOOL and record.answer != "reject":
            verb = "answered"
        edit = f" with {one_line(record.edited_arguments)}" if record.edited_arguments is not None else ""
        return f"{who} {verb} {describe(asked, self._state.root) if asked else record.ticket}{edit}{why}"


def _is_closed(item: dict[str, Any]) -> bool:
    return item.get("status") in ("completed", "done", "cancelled", "deleted")

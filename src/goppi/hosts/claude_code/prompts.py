"""Tells a person's prompt from one that Claude Code submits itself. The hook's input does not say which it is."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from goppi.core.spec import fingerprint
from goppi.hosts.documents import as_list, json_or_empty
from goppi.hosts.notes import Schedule

_TAGS = """
    agent-message channel cross-session-message fork-boilerplate local-command-[a-z]+ mcp-[a-z]+-update relay
    remote-review[a-z-]* system-note system-reminder task-notification teammate-message tick wake
"""
_OPENINGS = (
    r"# (Autonomous loop|/loop) (check|tick)",
    r"(Another Claude session|A peer session|The coordinator) sent a message",
    r"Activity was observed in the bound conversation",
    r"\[(SYSTEM NOTIFICATION|SCHEDULED TASK|MESSAGE FROM NON-USER SOURCE) - ",
    r"Goal check-in: ",
    r"The following one-shot scheduled task",
    r"Your claude\.ai usage limit has reset",
    rf"(\[[^\]]{{1,80}}\]\s*)?<({'|'.join(_TAGS.split())})[\s>]",
)
_GENERATED = re.compile("|".join(_OPENINGS))


def is_generated_prompt(prompt: str) -> bool:
    """Whether it is a notice, another agent's message or a timer's tick, by the words that Claude Code opens with."""
    return _GENERATED.match(prompt.lstrip()) is not None


def saved_tasks(project: str) -> list[Any]:
    """The scheduled tasks that outlive a session. Any session in the project may be the one to get their prompts."""
    return as_list(json_or_empty(f"{project}/.claude/scheduled_tasks.json").get("tasks"))


def add_task(schedule: Schedule, task: dict[str, Any]) -> None:
    for key, is_recurring in _keys([task]):
        if is_recurring:
            schedule.recurring.add(key)
        else:
            schedule.once[key] = schedule.once.get(key, 0) + 1


def add_listed(schedule: Schedule, tasks: Iterable[Any]) -> None:
    """For a listing, which may repeat what is known. A task that has just fired is in none, so nothing is dropped."""
    for (key, is_recurring), count in Counter(_keys(tasks)).items():
        if is_recurring:
            schedule.recurring.add(key)
        else:
            schedule.once[key] = max(schedule.once.get(key, 0), count)


def take_scheduled(schedule: Schedule, prompt: str) -> bool:
    """Whether the prompt is a scheduled one, word for word. Those that fall due together arrive joined."""
    key = _key(prompt)
    if schedule.once.get(key):
        schedule.once[key] -= 1
        schedule.once = {key: count for key, count in schedule.once.items() if count}
        return True
    return key in schedule.recurring


def _keys(tasks: Iterable[Any]) -> list[tuple[str, bool]]:
    prompted = [task for task in tasks if isinstance(task, dict) and isinstance(task.get("prompt"), str)]
    return [(_key(task["prompt"]), bool(task.get("recurring"))) for task in prompted]


def _key(prompt: str) -> str:
    """Of its start alone, because Claude Code's listing cuts a long prompt."""
    return fingerprint(prompt.strip().partition("\n")[0][:200].split())

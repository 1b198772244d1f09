"""goppi's entries among the hooks in a host's settings: event, then groups, then handlers."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

SCOPE_VARIABLE = "GOPPI_HOOK"
"""Every installed command sets it, to the scope that the command was installed in."""
WORKSPACE_VARIABLE = "GOPPI_HOOK_WORKSPACE"
"""The workspace that the command was installed from."""
HEADLESS_VARIABLE = "GOPPI_HEADLESS"
"""Set when goppi has started the host, so that no prompt is a person's."""
HOOK_SECONDS = 600

_OWN_COMMAND = re.compile(rf"\b{SCOPE_VARIABLE}=(project|user)[\w-]* x=")
"""How `launcher.command` starts. A user's own hook may merely mention the variable."""


def is_goppi_command(command: object) -> bool:
    """Whether `goppi install` wrote this hook command."""
    return isinstance(command, str) and _OWN_COMMAND.search(command) is not None


def own_handlers(hooks: Mapping[str, Any]) -> Iterator[tuple[str, int, int, dict[str, Any]]]:
    """Each handler of ours, after its event, the index of its group and its index in the group."""
    for event, groups in hooks.items():
        for group_index, group in enumerate(groups if isinstance(groups, list) else []):
            handlers = group.get("hooks") if isinstance(group, dict) else None
            for index, handler in enumerate(handlers if isinstance(handlers, list) else []):
                if isinstance(handler, dict) and is_goppi_command(handler.get("command")):
                    yield event, group_index, index, handler


def set_handlers(hooks: dict[str, Any], wanted: Mapping[str, dict[str, Any]]) -> None:
    """Makes `wanted` our only handlers. Each keeps its place, since a host may tie trust to a position."""
    missing = dict(wanted)
    for event, group_index, index, _ in reversed(list(own_handlers(hooks))):
        group = hooks[event][group_index]
        if event in missing and group.get("matcher") in (None, "", "*"):
            group["hooks"][index] = missing.pop(event)
            continue
        del group["hooks"][index]
        if not group["hooks"]:
            del hooks[event][group_index]
        if not hooks[event]:
            del hooks[event]
    for event, handler in missing.items():
        hooks.setdefault(event, []).append({"hooks": [handler]})


def remove_own_hooks(settings: dict[str, Any]) -> list[str]:
    """Returns the events that had one."""
    hooks = settings.get("hooks")
    if not isinstance(hooks, dict) or not (events := [event for event, *_ in own_handlers(hooks)]):
        return []
    set_handlers(hooks, {})
    if not hooks:
        del settings["hooks"]
    return events

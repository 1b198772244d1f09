"""The hooks in a host's settings or in frontmatter, and the faults for which a host leaves one out."""

import os.path
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from goppi.audit.documents import as_list, as_mapping
from goppi.audit.inventory import Host, HostHook
from goppi.core.errors import ConfigError, Location, suggest
from goppi.core.patterns import Pattern
from goppi.hosts.codex.trust import trust_key, trusted_hash
from goppi.system.files import read_text

_COMMON_EVENTS = """PreToolUse PostToolUse PermissionRequest UserPromptSubmit SessionStart SessionEnd Stop Interrupt
    SubagentStart SubagentStop PreCompact PostCompact """
_EVENTS: dict[Host, list[str]] = {
    "codex": (_COMMON_EVENTS + "PreModelRequest PostModelRequest").split(),
    "claude-code": (
        _COMMON_EVENTS
        + """PostToolUseFailure PostToolBatch PermissionDenied PreSkillShellCommand UserPromptExpansion MessageDisplay
        Notification Setup StopFailure TeammateIdle TaskCreated TaskCompleted PreModelSwitch PostModelSwitch Elicitation
        ElicitationResult ConfigChange WorktreeCreate WorktreeRemove InstructionsLoaded CwdChanged FileChanged
        DirectoryAdded"""
    ).split(),
}
_SCRIPT = re.compile(
    r"""(?:^|(?<=[\s"']))(\$\{?CLAUDE_(?:PROJECT_DIR|PLUGIN_ROOT)\}?"?/|\./|(?=\.claude/|\.codex/)|~/|\$\{?HOME\}?"?/|/)"""
    r"""([^\s"';|&)$]+\.(?:py|sh|bash|[cm]?js|ts|rb))\b"""
)


def read_hooks(declared: Any, host: Host, where: Callable[[str], Location]) -> list[HostHook]:
    """`declared` maps an event to groups, each with a matcher and handlers."""
    hooks = []
    for event, groups in as_mapping(declared).items():
        if host == "codex" and event == "state":
            continue
        for number, group in enumerate(map(as_mapping, as_list(groups) or ([groups] if groups else []))):
            handlers = [] if group.get("hooks") == [] else as_list(group.get("hooks")) or [group]
            for index, handler in enumerate(map(as_mapping, handlers)):
                hooks.append(hook := _hook(event, group, handler, host, where(event)))
                if host == "codex":
                    hook.trust = (
                        trust_key(hook.at.file, event, number, index),
                        trusted_hash(event, handler, group.get("matcher")),
                    )
    return hooks


def _hook(event: str, group: dict[str, Any], handler: dict[str, Any], host: Host, at: Location) -> HostHook:
    action = handler.get("command") or handler.get("url") or handler.get("prompt") or ""
    hook = HostHook(
        event=event,
        matcher=str(group.get("matcher") or ""),
        command=" ".join(map(str, [action, *as_list(handler.get("args"))])),
        at=at,
        runs_in_background=handler.get("async") is True,
    )
    if event not in _EVENTS[host]:
        hook.inactive = f"'{event}' is not an event of {host}. {suggest(event, _EVENTS[host])}"
    elif handler is group:
        hook.inactive = "it is not inside a group. Write it as {matcher: ..., hooks: [{type: command, command: ...}]}."
    elif not action and handler.get("type", "command") == "command":
        hook.inactive = "it has no 'command'. Add one, or remove the entry."
    return hook


def switch_off(hooks: list[HostHook], why: str) -> None:
    for hook in hooks:
        hook.inactive = hook.inactive or why


def read_scripts(hook: HostHook, project: Path | None, home: Path) -> None:
    """Reads, and never runs, the scripts that a hook names. `project` is None where it differs from run to run."""
    for start, name in _SCRIPT.findall(hook.command):
        base = Path("/") if start == "/" else home if start.startswith(("~", "$HOME", "${HOME")) else project
        if base is None:
            continue
        if not os.path.exists(base / name):
            switch_off([hook], f"its script {base / name} does not exist. Restore it, or correct the path.")
        elif os.path.isfile(base / name):
            try:
                hook.script += read_text(base / name)
            except ConfigError:
                continue


def matches_name(matcher: str, name: str) -> bool:
    """Whether a SubagentStart or SubagentStop matcher picks this agent out, as a list of names or as a pattern."""
    if matcher in ("", "*", ".*"):
        return False
    if re.fullmatch(r"[\w:|-]+", matcher):
        return name in matcher.split("|")
    try:
        return Pattern(matcher).found_in(name)
    except ValueError:
        return False

"""The ways in which Claude Code leaves hooks out without a word."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from goppi.hosts.documents import json_or_empty, value_at
from goppi.hosts.setup import DoctorNote
from goppi.hosts.target import Target
from goppi.system.processes import run_process

_MANAGED = [
    Path(folder, "managed-settings.json") for folder in ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
]


class _Handler(Struct):
    type: str
    command: str | None = None
    timeout: float = 0

    def __post_init__(self) -> None:
        if self.type == "command" and self.command is None:
            raise ValueError("A command hook has no `command`")


class _Group(Struct):
    hooks: list[_Handler]
    matcher: str = ""


class _Permissions(Struct, rename="camel"):
    allow: list[str] = []
    deny: list[str] = []
    ask: list[str] = []
    additional_directories: list[str] = []
    default_mode: str = ""


class _Settings(Struct, rename="camel"):
    """The common keys, for a machine on which Claude Code cannot be asked."""

    hooks: dict[str, list[_Group]] = {}
    permissions: _Permissions = msgspec.field(default_factory=_Permissions)
    env: dict[str, Any] = {}
    model: str = ""
    api_key_helper: str = ""
    output_style: str = ""
    cleanup_period_days: int = 0
    include_co_authored_by: bool = True
    always_thinking_enabled: bool = False
    disable_all_hooks: bool = False
    enable_all_project_mcp_servers: bool = False
    force_login_method: Literal["claudeai", "console", "gateway", ""] = ""


def is_trusted(target: Target) -> bool:
    state = Path(target.environ.get("CLAUDE_CONFIG_DIR") or target.home, ".claude.json")
    projects = json_or_empty(state).get("projects")
    return any(value_at(projects, str(each), "hasTrustDialogAccepted") for each in (target.root, *target.root.parents))


def obstacles(target: Target, installed: Path, *, asks_program: bool) -> Iterator[DoctorNote]:
    yield from _switched_off(target)
    if cause := invalid_by_schema(installed) or (asks_program and _invalid_by_its_own_word(target, installed)):
        yield DoctorNote("settings", "error", f"Claude Code drops every hook in {installed}: {cause}. Fix that value.")


def lack_of_trust(target: Target, agent_files: list[Path]) -> Iterator[DoctorNote]:
    if target.scope == "project" and not is_trusted(target):
        confirm = "Start claude here and confirm that you trust the folder."
        for path in agent_files:
            yield DoctorNote(
                "trust", "error", f"The folder is not trusted, so the hooks in {path} do not run. {confirm}"
            )
        yield DoctorNote(
            "trust", "warning", f"The folder is not trusted yet, so only `claude -p` runs its hooks. {confirm}"
        )


def _switched_off(target: Target) -> Iterator[DoctorNote]:
    local = [folder / ".claude" / "settings.local.json" for folder in (target.root, target.git_root) if folder]
    for path in (*_MANAGED, *local, target.root / ".claude" / "settings.json", target.user_folder / "settings.json"):
        value = json_or_empty(path).get("disableAllHooks")
        if value is True:
            yield DoctorNote("disabled", "error", f"{path} sets disableAllHooks, so no hook runs. Remove that key.")
        if isinstance(value, bool):  # The narrowest file that sets it wins.
            break
    for path in _MANAGED:
        if json_or_empty(path).get("allowManagedHooksOnly") is True:
            yield DoctorNote(
                "disabled", "error", f"{path} sets allowManagedHooksOnly. Ask its owner to add these hooks."
            )


def invalid_by_schema(path: Path) -> str | None:
    try:
        msgspec.convert(json_or_empty(path), _Settings)
    except msgspec.ValidationError as error:
        return str(error)
    return None


def _invalid_by_its_own_word(target: Target, path: Path) -> str | None:
    program = shutil.which("claude", path=target.environ.get("PATH", ""))
    if program is None:
        return None
    offline = {**target.environ, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    report = run_process([program, "doctor"], cwd=target.root, environ=offline, timeout=30).stdout
    invalid = report.partition("Invalid settings\n")[2].partition("\n\n")[0]
    return "; ".join(line.partition(" › ")[2] for line in invalid.splitlines() if f"{path} › " in line) or None

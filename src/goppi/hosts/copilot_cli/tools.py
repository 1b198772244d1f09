"""Copilot CLI's built-in tools, and their portable names and arguments."""

import re
from collections.abc import Callable
from typing import Any

from goppi.hosts.patch import patch_call, patch_for
from goppi.hosts.tools import PortableCall, declare

PORTABLE_NAMES = {
    **dict.fromkeys(("bash", "powershell", "local_shell", "write_bash", "write_powershell"), "shell"),
    "view": "read_file",
    "create": "write_file",
    **dict.fromkeys(("edit", "str_replace", "insert", "str_replace_editor", "apply_patch"), "edit_file"),
    **dict.fromkeys(("grep", "rg", "glob"), "search_files"),
    "web_fetch": "web_fetch",
    "web_search": "web_search",
    "task": "spawn_agent",
}

BUILT_IN_TOOLS = declare(
    {
        # `sql`, the board and the inbox hold only the session's own notes.
        "read": """
            ask_user catalog_search code_review context_board exit_plan_mode fetch_copilot_cli_documentation
            lexical_code_search list_agents list_bash list_canvas_capabilities list_powershell lsp mcp_validate
            read_agent read_bash read_inbox read_memories read_powershell read_workflow_run rename_session
            report_intent search_code_subagent search_subagent semantic_code_search send_inbox session_store_sql skill
            sql task_complete think tool_search_tool tool_search_tool_regex update_todo write_agent
        """,
        "reversible": """
            dynamic_workflows_manage execution_subagent extensions_manage extensions_reload invoke_canvas_action
            manage_schedule mcp_reload open_canvas parallel_validation run_dynamic_workflow stop_bash stop_powershell
            store_memory vote_memory
        """,
    }
)
"""Those with a portable name take their tier from it."""

BORROWED_NAMES = {
    "Bash": "bash",
    "Read": "view",
    "Write": "create",
    "Edit": "edit",
    "Grep": "grep",
    "Glob": "glob",
    "WebFetch": "web_fetch",
    "WebSearch": "web_search",
    "Agent": "task",
    "Task": "task",
    "AskUserQuestion": "ask_user",
    "TodoWrite": "update_todo",
    "Skill": "skill",
}
"""What it calls its tools before Claude Code's hooks. The arguments keep their own keys."""

_FILE_KEYS = {"file_text": "content", "old_str": "old_string", "new_str": "new_string"}
_EDITOR_COMMANDS = {"view": "read_file", "create": "write_file"}
# The model words these anew each time, so they would part a retry from its approval and hide a loop.
_INCIDENTAL = frozenset({"description", "shellId", "mode", "initial_wait", "delay"})
_GITHUB = "github-mcp-server"
_SHELL_TRAILER = re.compile(r"\n?<(?:shellId: [^<>]* completed|exited) with exit code (-?\d+)>\s*\Z")


def is_built_in(name: str) -> bool:
    return name in PORTABLE_NAMES or name in BUILT_IN_TOOLS


def mcp_name(name: str, request: dict[str, Any] | None) -> str:
    """A hook gets SERVER-TOOL, and either may hold a hyphen. Only the transcript's `request` has them apart."""
    if request is None:
        server = _GITHUB if name.startswith(f"{_GITHUB}-") else name.partition("-")[0]
        request = {"mcpServerName": server, "mcpToolName": name[len(server) + 1 :]}
    if not request.get("mcpServerName") or not request.get("mcpToolName"):
        return name
    return "__".join(["mcp", re.sub(r"[^\w-]", "_", request["mcpServerName"]), request["mcpToolName"]])


def portable_call(name: str, given: Any, cwd: str, read: Callable[[str], str | None] = lambda _: None) -> PortableCall:
    """For a built-in tool. `read` gives the present text of a file that a patch changes."""
    if (patch := _patch_in(name, given)) is not None:
        return patch_call(patch, cwd, read)
    arguments = given if isinstance(given, dict) else {"input": given}
    portable = PORTABLE_NAMES.get(name, name)
    if portable == "edit_file":  # The older editor is one tool for every kind of access.
        portable = _EDITOR_COMMANDS.get(str(arguments.get("command")), portable) if name != "edit" else portable
    keys = _portable_keys(name)
    dropped = _INCIDENTAL if portable == "shell" else ()
    arguments = {keys.get(key, key): value for key, value in arguments.items() if key not in dropped}
    return PortableCall(portable, name if name != portable else None, arguments)


def host_input(name: str, original: Any, arguments: dict[str, Any]) -> Any:
    """The input that makes Copilot CLI run a call with these portable arguments."""
    if _patch_in(name, original) is not None:
        patch = patch_for(arguments)
        return patch if isinstance(original, str) else {"patch" if "patch" in original else "input": patch}
    kept = {key: original[key] for key in _INCIDENTAL & original.keys()} if PORTABLE_NAMES.get(name) == "shell" else {}
    keys = {portable: own for own, portable in _portable_keys(name).items()}
    return kept | {keys.get(key, key): value for key, value in arguments.items()}


def outcome_of(name: str, text: Any, has_succeeded: bool) -> tuple[str, Any]:
    """A command that fails is a success to Copilot CLI. The shell's number would make every result look new."""
    if name.endswith(("bash", "powershell")) and isinstance(text, str):
        if trailer := _SHELL_TRAILER.search(text, max(len(text) - 300, 0)):
            code, text = int(trailer[1]), text[: trailer.start()]
            if code:
                return "error", f"Exit code {code}\n{text}".rstrip()
    return "ok" if has_succeeded else "error", text


def _portable_keys(name: str) -> dict[str, str]:
    if name in ("write_bash", "write_powershell"):  # What is typed into a running shell is a command too.
        return {"input": "command"}
    return _FILE_KEYS if PORTABLE_NAMES.get(name) in ("write_file", "edit_file") else {}


def _patch_in(name: str, given: Any) -> str | None:
    """Before Claude Code's hooks, a patch goes by the name of an edit."""
    if isinstance(given, dict) and (name == "apply_patch" or (name == "edit" and "path" not in given)):
        given = given.get("patch", given.get("input"))
    return given if name in ("apply_patch", "edit") and isinstance(given, str) else None

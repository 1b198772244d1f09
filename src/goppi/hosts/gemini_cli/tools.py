"""Gemini CLI's built-in tools, and their portable names, arguments and results."""

import os.path
import re
from typing import Any

from goppi.hosts.tools import PortableCall, declare
from goppi.hosts.transcripts import text_of

PORTABLE_NAMES = {
    "run_shell_command": "shell",
    "read_file": "read_file",
    "read_many_files": "read_file",
    "write_file": "write_file",
    "replace": "edit_file",
    "glob": "search_files",
    "grep_search": "search_files",
    "search_file_content": "search_files",
    "list_directory": "search_files",
    "web_fetch": "web_fetch",
    "google_web_search": "web_search",
    "invoke_agent": "spawn_agent",
}

BUILT_IN_TOOLS = declare(
    {
        "read": """
            activate_skill analyze_screenshot ask_user complete_task enter_plan_mode exit_plan_mode get_internal_docs
            list_background_processes list_mcp_resources read_background_output read_mcp_resource take_snapshot
            tracker_add_dependency tracker_create_task tracker_get_task tracker_list_tasks tracker_update_task
            tracker_visualize update_topic write_todos
        """,
        "reversible": "save_memory",
    }
)
"""Those with a portable name take their tier from it."""

_KEYS = {
    "shell": {"dir_path": "workdir"},
    "read_file": {"file_path": "path", "include": "paths"},
    "write_file": {"file_path": "path"},
    "edit_file": {"file_path": "path", "allow_multiple": "replace_all"},
    "search_files": {"dir_path": "path"},
    "spawn_agent": {"agent_name": "agent_type"},
}
# The model words these anew each time, so they would part a retry from its approval and hide a loop.
_INCIDENTAL = {"run_shell_command": ("description", "delay_ms"), "replace": ("instruction",)}
_ORDERING = "wait_for_previous"
_ADDRESS = re.compile(r"https?://\S+")
_UNTRUSTED = re.compile(r"\A<untrusted_context>\n(.*)\n</untrusted_context>", re.DOTALL)
_SHELL_NOTE = re.compile(r"(Exit Code|Signal|Background PIDs|Process Group PGID): [\w, -]+")


def portable_call(name: str, tool_input: dict[str, Any], cwd: str, server_tool: str | None = None) -> PortableCall:
    """`server_tool` is the portable name of an MCP server's tool."""
    dropped = _incidental(name)
    arguments = {key: value for key, value in tool_input.items() if key not in dropped}
    portable = server_tool or PORTABLE_NAMES.get(name, name)
    keys = _KEYS.get(portable, {})
    # A key that the tool does not read must not pass for the one that it does.
    arguments = {keys.get(key, key): value for key, value in arguments.items() if key not in keys.values()}
    if "file_path" in keys and isinstance(path := arguments.get("path"), str):
        arguments["path"] = _resolved(path, cwd)
    if portable == "web_fetch" and (address := _ADDRESS.search(str(arguments.get("prompt")))):
        arguments.setdefault("url", address[0])
    return PortableCall(portable, name if name != portable else None, arguments)


def _incidental(name: str) -> tuple[str, ...]:
    return (_ORDERING, *_INCIDENTAL.get(name, ()))


def _resolved(path: str, cwd: str) -> str:
    """As Gemini CLI does it: `~` is a plain name, and a leading `@` goes unless a file's name starts with it."""
    path = path.replace("\0", "")
    first = path.partition("/")[0]
    if first.startswith("@") and not os.path.exists(os.path.join(cwd, path if first == "@" else first)):
        path = path[1:].lstrip("/\\") or path
    return os.path.normpath(os.path.join(cwd, path))


def host_input(name: str, original: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """The input that makes Gemini CLI run a call with these portable arguments."""
    keys = {portable: own for own, portable in _KEYS.get(PORTABLE_NAMES.get(name, ""), {}).items()}
    given = {key: original[key] for key in _incidental(name) if key in original}
    given |= {keys.get(key, key): value for key, value in arguments.items()}
    if name == "web_fetch" and "url" not in original and (address := given.pop("url", None)):
        given["prompt"] = _ADDRESS.sub(lambda _: str(address), str(given.get("prompt")), count=1)
    return given


def result_of(name: str, content: Any) -> tuple[str, bool]:
    """A tool's own output, without the process ids that would make each result look new; and whether it failed."""
    text = text_of([content] if isinstance(content, dict) and "text" in content else content)
    text = wrapped[1] if (wrapped := _UNTRUSTED.match(text)) else text
    if name != "run_shell_command" or not text.startswith("Output: "):
        return text, False
    output, failed = text.removeprefix("Output: "), False
    while (note := _SHELL_NOTE.fullmatch((parted := output.rpartition("\n"))[2])) and parted[1]:
        output, failed = parted[0], failed or note[1] in ("Exit Code", "Signal")
    return "" if output == "(empty)" else output, failed

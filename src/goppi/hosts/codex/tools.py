"""Codex's built-in tools, and their portable names and arguments."""

import os.path
from collections.abc import Callable
from typing import Any

from goppi.hosts.patch import patch_call, patch_for, patch_in_command
from goppi.hosts.tools import PortableCall, declare

# A hook's payload joins a tool's namespace and name with nothing between them.
_NAMESPACES = ("", "multi_agent_v1", "collaboration")
_AGENT_TOOLS = """close_agent followup_task interrupt_agent list_agents resume_agent send_input send_message stop_agent
    wait_agent"""
_BOARD_TOOLS = "create_channel get_channels list_threads post read_post read_thread search_posts subscribe unsubscribe"

PORTABLE_NAMES = {
    "Bash": "shell",
    "apply_patch": "edit_file",
    "view_image": "read_file",
    "web_search": "web_search",
    **{f"{namespace}spawn_agent": "spawn_agent" for namespace in _NAMESPACES},
}


def _within(namespaces: tuple[str, ...], names: str) -> list[str]:
    return [namespace + name for namespace in namespaces for name in names.split()]


_READING = [
    """create_goal get_context_remaining get_goal list_agent_models list_available_plugins_to_install
    list_mcp_resource_templates list_mcp_resources new_context read_mcp_resource request_permissions
    request_plugin_install request_user_input request_user_input_async send_message_to_user_async
    send_user_message_async tool_search update_goal update_plan wait wait_for_environment webrun""",
    *_within(_NAMESPACES, _AGENT_TOOLS),
    *_within(_NAMESPACES[1:], _BOARD_TOOLS),
    *_within(("", "clock"), "curr_time sleep"),
    *_within(("history",), "list_items list_windows read_item search_contents"),
    *_within(("memories", "skills"), "list read search"),
    *_within(("notes",), "append_to_file list_files_by_prefix read_file search_contents write_file"),
]
"""Messages between agents and Codex's own notes change nothing of the user's."""

BUILT_IN_TOOLS = declare({"read": " ".join(_READING), "reversible": "image_genimagegen memoriesadd_ad_hoc_note"})
"""Those with a portable name take their tier from it."""


def portable_call(
    name: str, tool_input: dict[str, Any], cwd: str = ".", read: Callable[[str], str | None] = lambda _: None
) -> PortableCall:
    """Takes a call as a hook gets it. `read` gives the present text of a file that a patch changes."""
    command = tool_input.get("command")
    if name == "apply_patch" and isinstance(command, str):
        return patch_call(command, cwd, read)
    if name == "Bash" and isinstance(command, str) and (heredoc := patch_in_command(command)):
        return patch_call(heredoc[1], os.path.join(cwd, heredoc[0]), read)
    portable = PORTABLE_NAMES.get(name, name)
    return PortableCall(portable, name if name != portable else None, tool_input)


def host_input(name: str, original: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """The input that makes Codex run a call with these portable arguments."""
    if portable_call(name, original).host_tool != "apply_patch":
        return arguments
    patch = patch_for(arguments)
    if name == "apply_patch":
        return {"command": patch}
    opening = original["command"].partition("<<")[0]
    return {"command": f"{opening}<<'GOPPI_PATCH'\n{patch.strip()}\nGOPPI_PATCH"}

"""Claude Code's built-in tools, and their portable names and arguments."""

from typing import Any

from goppi.hosts.tools import PortableCall, declare

PORTABLE_NAMES = {
    "Bash": "shell",
    "Monitor": "shell",
    "PowerShell": "shell",
    "Read": "read_file",
    "NotebookRead": "read_file",
    "Write": "write_file",
    "Edit": "edit_file",
    "MultiEdit": "edit_file",
    "NotebookEdit": "edit_file",
    "Glob": "search_files",
    "Grep": "search_files",
    "LS": "search_files",
    "WebFetch": "web_fetch",
    "WebSearch": "web_search",
    "Agent": "spawn_agent",
    "Task": "spawn_agent",
}

BUILT_IN_TOOLS = declare(
    {
        "read": """
            ArtifactCheck AskUserQuestion BashOutput Brief CronList EndConversation EnterPlanMode ExitPlanMode
            FetchInboxMessage GetTask LSP ListAgents ListConnectors ListMcpResourcesTool ListPeers ListPlugins
            ListSkills ObserverNote ObserverReport OfferChromeSetup ProposeGoal ProposeSkills ReadMcpResourceDirTool
            ReadMcpResourceTool ReadNotifications RefreshMcpTools ReportFindings ScheduleWakeup SearchMcpRegistry
            SearchPlugins SearchSkills SendMessage SendUserFile SendUserMessage ShowOnboardingRolePicker Skill
            SlashCommand Sleep StructuredOutput SubagentHandback SuggestBackgroundPR SuggestConnectors
            SuggestPluginInstall SuggestSkills TaskCreate TaskGet TaskList TaskOutput TaskStop TaskUpdate TodoRead
            TodoWrite ToolSearch WaitForMcpServers
        """,
        "reversible": """
            Artifact ArtifactComments ArtifactData ArtifactNote CronCreate CronDelete DesignSync EnterWorktree
            ExitWorktree KillBash KillShell Monitor Projects PushNotification RemoteTrigger SendFeedback SendFile
            ShareOnboardingGuide SubscribePR TeamCreate TeamDelete Workflow
        """,
    }
)
"""Those with a portable name take their tier from it."""

_DESTRUCTIVE_USES: dict[str, tuple[str, object]] = {
    "ExitWorktree.discard_changes": ("discard_changes", True),
    "Artifact.delete_asset": ("action", "delete_asset"),
    "Artifact.force": ("force", True),
    "Projects.project_delete": ("method", "project_delete"),
}
"""Calls that lose something, of tools whose other calls do not. Each goes by a name of its own."""

BUILT_IN_TOOLS |= declare({"irreversible": " ".join(_DESTRUCTIVE_USES)})

_PATH_KEYS = {"NotebookEdit": "notebook_path", "NotebookRead": "notebook_path"} | dict.fromkeys(
    ("Read", "Write", "Edit", "MultiEdit"), "file_path"
)
# The model words these anew each time, so they would part a retry from its approval and hide a loop.
_INCIDENTAL = frozenset({"description", "timeout", "timeout_ms"})


def portable_call(name: str, tool_input: dict[str, Any]) -> PortableCall:
    for use, (key, value) in _DESTRUCTIVE_USES.items():
        if use.partition(".")[0] == name and tool_input.get(key) in (value, str(value).lower()):
            return PortableCall(use, name, tool_input)
    portable = PORTABLE_NAMES.get(name)
    if portable is None or (name == "Monitor" and "command" not in tool_input):
        return PortableCall(name, None, tool_input)
    if portable == "shell":
        return PortableCall(portable, name, {key: value for key, value in tool_input.items() if key not in _INCIDENTAL})
    path_key = _PATH_KEYS.get(name)
    return PortableCall(portable, name, {"path" if key == path_key else key: item for key, item in tool_input.items()})


def host_input(name: str, original: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """The input that makes Claude Code run a call with these portable arguments."""
    shown = portable_call(name, original)
    kept = {key: original[key] for key in _INCIDENTAL & original.keys()} if shown.tool_name == "shell" else {}
    path_key = _PATH_KEYS.get(name, "path")
    return kept | {path_key if key == "path" else key: value for key, value in arguments.items()}

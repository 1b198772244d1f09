"""OpenCode's tool calls, their results and its model calls, in portable words."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from goppi.core.events import Usage
from goppi.hosts.documents import as_mapping
from goppi.hosts.patch import patch_call, patch_for
from goppi.hosts.tools import PortableCall, declare
from goppi.hosts.transcripts import Row, optional_text, text_of

PORTABLE_NAMES = {
    "bash": "shell",
    "read": "read_file",
    "write": "write_file",
    "edit": "edit_file",
    "apply_patch": "edit_file",
    "glob": "search_files",
    "grep": "search_files",
    "webfetch": "web_fetch",
    "websearch": "web_search",
    "task": "spawn_agent",
}

BUILT_IN_TOOLS = declare(
    {
        "read": """execute invalid list_mcp_resource_templates list_mcp_resources lsp plan_exit question
            read_mcp_resource skill todowrite"""
    }
)
"""Those with a portable name take their tier from it. `execute` can only call MCP tools, and each call has its hook."""

# OpenCode drops any other key, so none may stand in for these. A command's description is worded anew each time.
_KEYS = {
    "bash": {"command": "command", "workdir": "workdir"},
    "read": {"filePath": "path", "offset": "offset", "limit": "limit"},
    "write": {"filePath": "path", "content": "content"},
    "edit": {"filePath": "path", "oldString": "old_string", "newString": "new_string", "replaceAll": "replace_all"},
}
_PATCH_HEADER = re.compile(r"\*\*\* (Add File|Delete File|Update File|Move to):(.*)", re.DOTALL)


def portable_call(
    name: str,
    given: Row,
    servers: Callable[[], Iterable[str]],
    cwd: str = ".",
    read: Callable[[str], str | None] = lambda _: None,
) -> PortableCall:
    """`read` gives the present text of a file that a patch changes."""
    if name == "apply_patch" and isinstance(patch := given.get("patchText"), str):
        return patch_call(_strict_patch(patch), cwd, read)
    if keys := _KEYS.get(name):
        given = {keys[key]: value for key, value in given.items() if key in keys}
        for key in given.keys() & {"path", "workdir"}:
            if str(given[key]).startswith("~"):  # To OpenCode it is a folder's name like any other.
                given[key] = f"./{given[key]}"
    if name in PORTABLE_NAMES:
        return PortableCall(PORTABLE_NAMES[name], name, given)
    prefixes = () if name in BUILT_IN_TOOLS else (re.sub(r"[^a-zA-Z0-9_-]", "_", server) for server in servers())
    if server := max((each for each in prefixes if name.startswith(f"{each}_")), key=len, default=None):
        return PortableCall(f"mcp__{server}__{name[len(server) + 1 :]}", name, given)
    return PortableCall(name, None, given)


def host_input(name: str, original: Row, arguments: Row) -> Row:
    """The input that makes OpenCode run a call with these portable arguments."""
    if name == "apply_patch":
        return {"patchText": patch_for(arguments)}
    own = {portable: key for key, portable in _KEYS.get(name, {}).items()}
    kept = {key: value for key, value in original.items() if own and key not in own.values()}
    return kept | {own.get(key, key): value for key, value in arguments.items()}


def _strict_patch(patch: str) -> str:
    """As OpenCode reads it: a header needs no space, and a line that fits nowhere is passed over."""
    lines = patch.split("\n")
    bare = [_trimmed(line) for line in lines]
    if "*** Begin Patch" not in bare or "*** End Patch" not in bare:
        return patch
    kept = ["*** Begin Patch"]
    starts: tuple[str, ...] = ()  # Of the lines that count at this point.
    start = bare.index(kept[0]) + 1
    for index in range(start, bare.index("*** End Patch")):
        line = lines[index]
        header = _PATCH_HEADER.match(line)
        path = header and _trimmed(header[2])
        if header and path and (header[1] != "Move to" or lines[index - 1].startswith("*** Update File:")):
            kept.append(f"*** {header[1]}: {path}")
            starts = {"Add File": ("+",), "Delete File": ()}.get(header[1], ("@@",))
        elif line.startswith("***"):
            starts = ()
        elif line.startswith("@@") and "@@" in starts:
            kept.append(f"@@ {_trimmed(line[2:])}".rstrip())
            starts = ("@@", " ", "+", "-")
        elif line.startswith(starts):
            kept.append(line)
    return "\n".join([*kept, "*** End Patch"])


def _trimmed(text: str) -> str:
    return text.strip().strip("\ufeff").strip()


def outcome(output: Row) -> tuple[str, str]:
    """The status and result in what `tool.execute.after` gets, or in the `state` of a finished call."""
    if output.get("status") == "error":
        error = text_of(output.get("error"))
        return "rejected" if error.startswith("The user rejected permission") else "error", error
    has_failed = output.get("isError") or as_mapping(output.get("metadata")).get("exit", 0) != 0
    return "error" if has_failed else "ok", text_of(output.get("output", output.get("content")))


def spending(step: Row) -> dict[str, Any]:
    """The fields of `on_cost_update` for a `step-finish` part. A cost of 0 also stands for an unknown price."""
    tokens = step["tokens"]
    cached, written = (int(tokens["cache"][key]) for key in ("read", "write"))
    given, output = int(tokens["input"]) + cached + written, int(tokens["output"] + tokens["reasoning"])
    return {
        "call_id": str(step["id"]),
        "usage": Usage(given, output, cached, written),
        "cost": float(step.get("cost") or 0) or None,
        "stop_reason": stop_reason(step.get("reason")),
    }


def stop_reason(finish: object) -> str | None:
    """OpenCode writes `content-filter` and `tool-calls` for every provider."""
    return (optional_text(finish) or "").replace("-", "_") or None

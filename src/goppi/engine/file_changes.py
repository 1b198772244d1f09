"""Reads from the call of a tool other than the shell what it does to which files."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from msgspec import Struct

from goppi.core.events import Event
from goppi.core.tiers import Tier
from goppi.core.tool_verbs import file_action, words_of

Action = Literal["read", "run", "create", "append", "edit", "replace", "move", "delete"]

# Keys are compared in lower case and without underscores.
_PATH_KEYS = frozenset(
    "path filepath filename file paths files filepaths notebookpath targetfile absolutepath relativepath".split()
)
_SOURCE_KEYS = frozenset("source sourcepath sourcefile src srcpath oldpath frompath".split())
_DESTINATION_KEYS = frozenset(
    "destination destinationpath destinationfile dest destpath dst dstpath newpath topath targetpath".split()
)
_CONTENT_KEYS = ("content", "contents", "text", "file_text")
_ACTIONS: list[tuple[str, Action]] = [
    ("directory folder dir upload", "create"),
    ("append", "append"),
    ("write create save put copy", "replace"),
]


class FileChange(Struct, frozen=True):
    action: Action
    path: str
    text: str | None = None
    """All that a replaced file will hold, where that is known."""
    source: str | None = None
    """For a move, where the file comes from."""


def file_changes(event: Event, name: str, tier: Tier) -> Iterator[FileChange]:
    """`name` is the tool's bare name. Paths are as the call gives them."""
    arguments = event.arguments or {}
    name = event.tool_name if event.tool_name in ("write_file", "edit_file") else name
    if event.writes:
        moved = {write.moved_from for write in event.writes}
        for write in event.writes:
            if write.deletes and write.path not in moved:
                yield FileChange("delete", write.path)
            elif write.moved_from:
                yield FileChange("move", write.path, source=write.moved_from)
            elif not write.deletes:
                yield FileChange("replace" if write.replaces else _writing(name, {}), write.path, write.content)
    elif event.writes is not None or event.event == "pre_file_write":
        yield FileChange(_writing(name, arguments), event.path or "", event.new_content)
    elif (action := "read" if tier == "read" else file_action(name)) == "write":
        yield from _written(name, arguments)
    else:
        for path in _paths(arguments, _PATH_KEYS | _SOURCE_KEYS | _DESTINATION_KEYS):
            yield FileChange(action, path)


def _written(name: str, arguments: Mapping[str, Any]) -> Iterator[FileChange]:
    paths, sources, targets = (_paths(arguments, keys) for keys in (_PATH_KEYS, _SOURCE_KEYS, _DESTINATION_KEYS))
    if targets and not sources:
        sources, paths = paths, []
    targets += paths
    if sources and targets and {"move", "rename"}.intersection(words_of(name)):
        yield from (FileChange("move", targets[0], source=source) for source in sources)
        return
    text = next((arguments[key] for key in _CONTENT_KEYS if isinstance(arguments.get(key), str)), None)
    yield from (FileChange("read", source) for source in sources)
    yield from (FileChange(_writing(name, arguments), target, text) for target in targets)


def _writing(name: str, arguments: Mapping[str, Any]) -> Action:
    """Some tools say in an argument what they do, as Anthropic's text editor does in `command`."""
    said = [arguments.get(key) for key in ("command", "mode")]
    if "view" in said:
        return "read"
    if arguments.get("append") is True or "append" in said or "a" in said:
        return "append"
    words = {*words_of(name), *(word for word in said if isinstance(word, str))}
    return next((action for verbs, action in _ACTIONS if not words.isdisjoint(verbs.split())), "edit")


def _paths(arguments: Mapping[str, Any], keys: frozenset[str]) -> list[str]:
    given = [value for key, value in arguments.items() if key.replace("_", "").lower() in keys]
    each = [item for value in given for item in (value if isinstance(value, list) else [value])]
    return [path for path in each if isinstance(path, str) and 0 < len(path) < 4096 and "://" not in path]

"""The frontmatter of other tools' Markdown files, read leniently: the hosts accept much that YAML does not."""

import re
from typing import Any

from msgspec import Struct

from goppi.core.errors import ConfigError
from goppi.workspace.reader import parse_data

_BLOCK = re.compile(r"\s*?^---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_KEY = re.compile(r"""["']?([\w.-]+)["']?[ \t]*:(?=\s|$)""")
_LIST_PIECE = re.compile(r"[(),]|\s+|[^(),\s]+")

# Broken descriptions run on with lines such as "user: ...", so only these keys end one.
_KNOWN_KEYS = frozenset(
    {
        *("name", "description", "model", "color", "effort", "version", "license", "compatibility", "metadata"),
        *("tools", "allowed-tools", "allowedTools", "disallowed-tools", "disallowedTools", "mcpServers", "skills"),
        *("hooks", "permissionMode", "maxTurns", "memory", "isolation", "background", "initialPrompt", "agent"),
        *("argument-hint", "user-invocable", "disable-model-invocation", "when_to_use", "policy_sensitive"),
    }
)


class Frontmatter(Struct, kw_only=True):
    fields: dict[str, Any] = {}
    body: str
    body_line: int = 1
    """The line of the file on which `body` starts."""
    present: bool = False
    key_lines: dict[str, int] = {}
    error: str | None = None
    """Why the block is not valid YAML. `fields` then holds what could be read key by key."""
    error_line: int = 0

    def text(self, key: str) -> str | None:
        """A scalar field as text. None if it is absent, empty or not a scalar."""
        value = self.fields.get(key)
        return None if value is None or isinstance(value, dict | list) else str(value).strip() or None

    def names(self, key: str) -> list[str] | None:
        """A list of names, written as a list or parted by commas or spaces. Absent is None, and differs from empty."""
        value = self.fields.get(key)
        if value is None:
            return None
        if isinstance(value, dict):
            return [name for name, enabled in value.items() if enabled]
        return _split_names(",".join(map(str, value)) if isinstance(value, list) else str(value))


def split_frontmatter(text: str) -> Frontmatter:
    """Never raises. `text` has `\\n` line endings and no byte-order mark, as `read_text` gives it."""
    block = _BLOCK.match(text)
    if block is None:
        return Frontmatter(body=text)
    lines = block[1].split("\n")
    lines_before = text.count("\n", 0, block.start(1))
    found = Frontmatter(body=text[block.end() :], body_line=lines_before + len(lines) + 1, present=True)
    try:
        documents = parse_data(block[1], "")
    except ConfigError as error:
        found.error, found.error_line = error.problems[0].message, lines_before + error.problems[0].line
        found.fields = _read_key_by_key(lines)
    else:
        if not documents or isinstance(documents[0], dict):
            found.fields = documents[0] if documents else {}
        elif _KEY.match(lines[0]):
            found.error, found.error_line = "a key's colon needs an ordinary space after it.", lines_before + 1
            found.fields = _read_key_by_key(lines)
        else:
            return Frontmatter(body=text)  # Text between two horizontal rules.
    for number, line in enumerate(lines, lines_before + 1):
        if (key := _KEY.match(line)) and key[1] in found.fields:
            found.key_lines.setdefault(key[1], number)
    return found


def _read_key_by_key(lines: list[str]) -> dict[str, Any]:
    entries: list[tuple[str, list[str]]] = []
    for line in lines:
        key = _KEY.match(line)
        if key and (key[1] in _KNOWN_KEYS or not entries or entries[-1][0] != "description"):
            entries.append((key[1], [line]))
        elif entries:
            entries[-1][1].append(line)
    fields: dict[str, Any] = {}
    for name, entry in entries:
        source = "\n".join(entry)
        try:
            parsed = parse_data(source, "")
        except ConfigError:
            parsed = []
        fields |= parsed[0] if parsed and isinstance(parsed[0], dict) else {name: source.partition(":")[2].strip()}
    return fields


def _split_names(text: str) -> list[str]:
    """Commas and spaces inside parentheses, as in `Bash(git add:*)` and `Agent(a, b)`, part nothing."""
    names, depth = [""], 0
    for piece in _LIST_PIECE.findall(text.strip().removeprefix("[").removesuffix("]")):
        depth = max(depth + (piece == "(") - (piece == ")"), 0)
        if depth == 0 and (piece == "," or piece.isspace()):
            names.append("")
        else:
            names[-1] += piece
    return [bare for name in names if (bare := name.strip("\"'")) and bare != "-"]

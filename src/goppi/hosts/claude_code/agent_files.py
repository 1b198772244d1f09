"""Hooks in the frontmatter of a Claude Code agent, which are on only while that agent runs."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import yaml

from goppi.core.errors import ConfigError
from goppi.hosts.documents import unusable
from goppi.system.files import read_text
from goppi.workspace.frontmatter import Frontmatter, split_frontmatter


def agent_definitions(folder: Path) -> Iterator[tuple[Path, Frontmatter]]:
    for path in sorted(folder.rglob("*.md")):
        with contextlib.suppress(ConfigError):
            if (found := split_frontmatter(read_text(path))).text("name"):
                yield path, found


class FrontmatterEdit:
    """Writes the `hooks` key anew and touches no other line."""

    def __init__(self, path: Path, change: Callable[[dict[str, Any], bool], None]) -> None:
        self.path, self._change = path, change

    def changed(self, text: str, adding: bool) -> str:
        found = split_frontmatter(text)
        before = {"hooks": found.fields["hooks"]} if found.fields.get("hooks") else {}
        after = copy.deepcopy(before)
        self._change(after, adding)
        if after == before:
            return text
        closing = found.body_line - 1
        first = found.key_lines.get("hooks", closing)
        end = min([line for line in found.key_lines.values() if line > first], default=closing)
        written = yaml.safe_dump(after, sort_keys=False, allow_unicode=True, width=10_000) if after else ""
        lines = text.split("\n")
        changed = "\n".join([*lines[: first - 1], *written.splitlines(), *lines[end - 1 :]])
        if split_frontmatter(changed).fields != {k: v for k, v in found.fields.items() if k != "hooks"} | after:
            raise unusable(self.path, found.error_line, "the frontmatter is not a plain block of YAML keys.")
        return changed

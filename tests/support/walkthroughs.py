"""Follows a page of the manual as its reader would: saves its files and runs its commands in one scratch shell."""

import os
import re
import subprocess
import sys
from pathlib import Path

from markdown_it import MarkdownIt

_VARYING = [
    (r"\d{4}-\d\d-\d\dT\d{6}Z-\w+|\b(?:call_|undo-|t-)[0-9a-f]{6,}\b|\b[0-9a-f]{12,}\b", "ID"),
    (r"\d{4}-\d\d-\d\d \d\d:\d\d", "DATE"),
    (r"\b[\d.]+ m?s\b", "TIME"),
    (r"\s+", " "),
]


def follow(page, folder, home, blocks=slice(None)):
    """Yields each `text` block that follows a command, with what that command really printed."""
    fences = [token for token in MarkdownIt().parse(page.read_text(encoding="utf-8")) if token.type == "fence"]
    environ = {"HOME": str(home), "PATH": f"{Path(sys.executable).parent}:{os.defpath}", "LANG": "C.UTF-8"}
    printed = None
    for fence in fences[blocks]:
        if fence.info == "sh":
            script = f'exec 2>&1\n{fence.content}\npwd > "$HOME/folder"'
            printed = subprocess.run(
                ["bash", "-c", script], cwd=folder, env=environ, capture_output=True, text=True
            ).stdout
            assert "Traceback" not in printed and "not found" not in printed, printed
            folder = Path((home / "folder").read_text().strip())
        elif named := re.match(r"# (\S+\.\w+)\n", fence.content):
            (folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (folder / named[1]).write_text(fence.content, encoding="utf-8")
        elif fence.info == "text":
            yield fence, printed.replace(str(folder.parent), "~")


def shows(shown, printed):
    """Whether the page shows what was printed, apart from ids and times. A line of `…` stands for lines left out."""
    parts = [_steady(part) for part in re.split(r"^…$", shown, flags=re.MULTILINE)]
    return re.fullmatch(".*".join(map(re.escape, parts)), _steady(printed)) is not None


def _steady(text):
    for pattern, name in _VARYING:
        text = re.sub(pattern, name, text)
    return text.strip()

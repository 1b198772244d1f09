"""A shell and a file writer as plain functions, for runtimes that bring no tools of their own."""

import subprocess
from pathlib import Path

from support.host_apis import Shell, Spawn, Write


def tools_in(folder):
    def shell(command: str) -> str:
        """Runs a command."""
        return subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True).stdout or "No output."

    def write_file(path: str, content: str) -> str:
        """Writes a file."""
        Path(folder, path).write_text(content)
        return "Written."

    return [shell, write_file]


def calls_of(turn):
    """The name and the arguments of each call in a turn of a script."""
    names = {Shell: "shell", Write: "write_file", Spawn: "spawn_agent"}
    steps = turn if isinstance(turn, list) else [turn]
    return [(names[type(step)], {key: value for key, value in step._asdict().items() if value}) for step in steps]

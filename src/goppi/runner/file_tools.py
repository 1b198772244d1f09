"""The runner's own tools, rooted in the current run's directory."""

import os
import re
import tempfile
import time
from pathlib import Path

from goppi.calls.run import Run, current_run
from goppi.calls.tools import NotFound, ToolFailure, tool
from goppi.core.masking import shorten
from goppi.core.patterns import Pattern, path_matcher
from goppi.engine.file_effects import old_content
from goppi.system.file_names import legible
from goppi.system.processes import Finished, run_process

MAX_RESULT_CHARACTERS = 60_000
MAX_MATCHES = 200
SHELL_TIMEOUT = 300.0

_SKIPPED_FOLDERS = frozenset({".git", ".goppi", "node_modules", "__pycache__", ".venv"})
_SHELL_VARIABLES = ("PATH", "LANG", "LC_ALL", "TZ")


def _run() -> Run:
    run = current_run()
    assert run, "The runner's tools are called through Run.call."
    return run


def _inside(path: str) -> Path:
    root = _run().root
    resolved = (root / os.path.expanduser(path)).resolve()
    if not resolved.is_relative_to(root):
        raise ToolFailure(f"{path} is outside the work directory. Use a path inside it.")
    return resolved


def _text_of(path: str) -> str:
    file = _inside(path)
    if not file.exists():
        raise NotFound(path)
    text = old_content(str(file))
    if text is None:
        raise ToolFailure(
            f"{path} is {'a folder; search_files lists it' if file.is_dir() else 'not UTF-8 text, or too large'}."
        )
    return text


@tool(tier="read")
def read_file(path: str, start_line: int = 1) -> str:
    """Read a text file in the work directory. Not for listing a folder: use search_files."""
    text = _text_of(path).split("\n", max(start_line - 1, 0))[-1]
    if len(text) <= MAX_RESULT_CHARACTERS:
        return text
    shown = text[:MAX_RESULT_CHARACTERS]
    next_line = max(start_line, 1) + max(shown.count("\n"), 1)
    return f"{shown}\n[The file goes on. Read it with start_line={next_line}.]"


@tool(tier="reversible")
def write_file(path: str, content: str) -> str:
    """Create or replace a whole text file in the work directory. Not for a small change: use edit_file."""
    file = _inside(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode())
    return f"Wrote {path}."


@tool(tier="reversible")
def edit_file(path: str, old_string: str, new_string: str, replace_all: bool = False) -> str:
    """Replace an exact text in a file. It must occur once, unless replace_all is set. Not for a new file."""
    text = _text_of(path)
    found = text.count(old_string) if old_string else 0
    if found == 0 or (found > 1 and not replace_all):
        raise ToolFailure(f"old_string occurs {found} times in {path}. Give a text that occurs exactly once.")
    file = _inside(path)
    original = file.read_bytes()  # The model saw plain newlines. The rest of the file keeps its own, and any BOM.
    replaced = rb"(?>\r\n?|\n)".join(map(re.escape, old_string.encode().split(b"\n")))
    replacement = new_string.encode().replace(b"\n", b"\r\n" if b"\r\n" in original else b"\n")
    file.write_bytes(re.sub(replaced, lambda _: replacement, original))
    return f"Edited {path}."


@tool(tier="read")
def search_files(pattern: str = "", path: str = ".", glob: str = "*") -> str:
    """Find lines that match a regular expression in the work directory. With no pattern, list the files."""
    root, start = _run().root, _inside(path)
    if not start.exists():
        raise NotFound(path)
    wanted, is_named = Pattern(pattern), path_matcher([glob])
    found: list[str] = []
    for file in _files_under(start):
        if len(found) > MAX_MATCHES or not is_named(str(file), str(root)) or file.is_symlink():
            continue
        name = legible(str(file.relative_to(root)))
        lines = enumerate((old_content(str(file)) or "").split("\n"), 1) if pattern else ()
        found += (
            [f"{name}:{number}: {line[:300]}" for number, line in lines if wanted.found_in(line)] if pattern else [name]
        )
    return "\n".join(found[:MAX_MATCHES] + ["[There are more.]"] * (len(found) > MAX_MATCHES)) or "No match."


def _files_under(start: Path) -> list[Path]:
    files = [] if start.is_dir() else [start]
    for folder, folders, names in os.walk(start):
        folders[:] = sorted(name for name in folders if name not in _SKIPPED_FOLDERS)
        files += [Path(folder, name) for name in sorted(names)]
    return files


@tool(tier="read")  # The command's own effects raise it.
def shell(command: str) -> str:
    """Run a bash command in the work directory. Not for reading or editing one file: use the file tools."""
    run = _run()
    deadline = run.caller.deadline
    timeout = SHELL_TIMEOUT if deadline is None else min(SHELL_TIMEOUT, deadline - time.monotonic())
    sandbox, arguments = run.sandbox(), ["bash", "-c", command]
    finished = sandbox.run(arguments, run.root, timeout) if sandbox else _unconfined(run, arguments, timeout)
    output = shorten(finished.stdout, MAX_RESULT_CHARACTERS)
    if finished.exit_code != 0:
        ending = f"Timed out after {timeout:.0f} s" if finished.exit_code is None else f"Exit code {finished.exit_code}"
        hint = sandbox.hint(output, command) if sandbox else ""
        raise ToolFailure("\n".join(filter(None, [ending, output.strip(), hint])))
    return output


def _unconfined(run: Run, arguments: list[str], timeout: float) -> Finished:
    settings, trial = run.engine.policy.settings, run.state.trial
    sandbox = (trial and trial.sandbox) or settings.sandbox
    named = (*_SHELL_VARIABLES, *settings.shell_env, *(sandbox.env if sandbox else ()))
    with tempfile.TemporaryDirectory(prefix="goppi-home-", ignore_cleanup_errors=True) as home:
        environ = {"HOME": home} | {name: run.caller.environ[name] for name in named if name in run.caller.environ}
        return run_process(arguments, cwd=run.root, environ=environ, timeout=timeout, merge_stderr=True)


@tool(tier="read")
def ask_person(question: str) -> str:
    """Ask a person, and wait for the answer. Only for what you cannot find out or decide yourself."""
    return ""  # The answer arrives as the reason of the decision that lets this call through.


BUILT_IN_TOOLS = (read_file, write_file, edit_file, search_files, shell, ask_person)

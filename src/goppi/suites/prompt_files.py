"""The prompts that an agent's source names, found by reading and never by running it."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from goppi.system.imports import SCRIPT_SUFFIXES

_SUFFIXES = (".txt", ".md", ".prompt", ".prompty", ".j2", ".jinja", ".jinja2", ".hbs", ".tmpl", ".xml", ".yaml", ".yml")
_WORDS = r"(?:prompt|instruction|persona(?!l)|(?<![a-z.])system)"
_ABOUT_A_PROMPT = re.compile(_WORDS, re.IGNORECASE)
_SETS_A_PROMPT = re.compile(rf"{_WORDS}\w*\s*(?::[^=]*)?=(?!=)", re.IGNORECASE)
_WRITES = re.compile(r"""write|append|dump|save|mkdir|makedirs|\btee\b|\s>>?\s|[(,=]\s*["'][wax][bt+]*["']""")
_ASSIGNED = re.compile(r"\s*(?:(?:export|const|let|var)\s+)*([\w.]+)\s*(?::[^=]*)?=")
_PATH = re.compile(r"[\w./-]+")
_QUOTED = re.compile(r"""["'`]([^"'`]{1,200})["'`]""")
_PROMPT_FOLDER = re.compile(r"(?:^|/)(?:prompts?|instructions)(?:/|$)")


def prompt_files(sources: Iterable[Path], root: Path) -> set[Path]:
    """Not any data file: one that the agent itself writes, such as a log, would make every suite invalid."""
    found: set[Path] = set()
    root = root.resolve()
    for source in sources:
        if source.suffix not in SCRIPT_SUFFIXES or source.suffix == ".jar":
            continue
        folders = {source.parent, root, *(each for each in source.parents if each.is_relative_to(root))}
        for name in _names_in(source.read_text(encoding="utf-8", errors="replace").splitlines()):
            for path in (Path(name), *(folder / name.lstrip("/") for folder in folders))[not os.path.isabs(name) :]:
                files = path.rglob("*") if os.path.isdir(path) else [path]
                found.update(file.resolve() for file in files if file.suffix in _SUFFIXES and os.path.isfile(file))
    return found


def _names_in(lines: list[str]) -> Iterator[str]:
    writing = [line for line in lines if _WRITES.search(line)]
    for line in filter(_ABOUT_A_PROMPT.search, lines):
        # `LOG = "prompts.txt"` is written to on another line. `PROMPT = read("prompt.txt")` holds the text itself.
        variable = not re.search("read|load", line) and _ASSIGNED.match(line)
        if variable and any(re.search(rf"\b{re.escape(variable[1])}\b", each) for each in writing):
            continue
        if _WRITES.search(line) and "read" not in line:
            continue
        quoted = _QUOTED.findall(line)
        names = [name for name in (*quoted, "/".join(quoted), *_PATH.findall(line)) if name.endswith(_SUFFIXES)]
        is_prompt = _SETS_A_PROMPT.search(line) and re.search("read|load|open|Path|join|/", line)
        yield from (name for name in names if is_prompt or _ABOUT_A_PROMPT.search(os.path.basename(name)))
        yield from (name[: found.end()] for name in quoted if (found := _PROMPT_FOLDER.search(name)))

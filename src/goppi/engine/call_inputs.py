"""What decides the effect of a call, beyond its text: the files that it would change, read or run."""

import contextlib
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from typing import Any

from goppi.core.events import Event
from goppi.core.records import Facts
from goppi.core.tiers import Effect
from goppi.engine.file_effects import absolute
from goppi.files.digests import runner_files
from goppi.shell.file_texts import FOLLOWS, stored_text

_WORD = re.compile(r"[\w./~@+-]+")
_SCRIPT = re.compile(r"\.(?:sh|bash|zsh|ps1|py|[cm]?js|ts|rb|pl|php|tcl|mk|sql)$")
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+\.*([\w.]*)[ \t]+)?import[ \t]+([\w., ]+)", re.MULTILINE)
_MODULE = re.compile(r"\s-m\s*([\w.]+)")
_SQLITE = b"SQLite format 3\0"
_MOST_SCRIPTS = 200
_MOST_WORDS = 5000


def targets(facts: Facts) -> list[Effect]:
    """The effects that would destroy what is there. An append loses nothing."""
    changes = (effect for effect in facts.effects if effect.path and effect.kind in ("write", "delete"))
    return [effect for effect in changes if not effect.summary.startswith(("appends to ", "creates "))]


class CallInputs:
    def __init__(self, event: Event, facts: Facts, cwd: str, environ: Mapping[str, str]) -> None:
        self._facts, self._environ = facts, environ
        texts = list(_texts(event.arguments))
        self._command = step_command(event) or ("\n".join(texts) if facts.commands else "")
        entered = [each.path for each in facts.effects if each.kind == "read" and each.path]
        if isinstance(workdir := (event.arguments or {}).get("workdir"), str):
            entered.append(absolute(workdir, cwd, environ))
        self._folders = list(dict.fromkeys([cwd, *filter(os.path.isdir, entered)]))
        words = [*_words(self._command), *(word for each in facts.commands for word in each[1:])]
        self._named = self._existing(words if self._command else texts, self._folders)

    def sources(self) -> list[str]:
        """What the call reads, sends or runs. A database is left out: like a remote one, it never holds still."""
        effects = self._facts.effects
        if self._facts.tier == "read":
            return []
        acting = {each.command for each in effects if each.kind != "read"}
        sent = (each for each in effects if each.command in acting and each.summary.startswith("reads "))
        used = (each.path for each in effects if each.path and not os.path.isdir(each.path))
        changed = {each.path for each in effects if each.kind in ("write", "delete")}
        read = {each.path for each in effects if each.kind == "read"}
        paths = [*self._named, *used, *(each.path for each in sent if each.path), *self.scripts(), *self._on_path()]
        return [path for path in paths if (path in read or path not in changed) and not _starts_with(path, _SQLITE)]

    def scripts(self) -> list[str]:
        """Those that the analysis has read, and any that they or the command name, since those may run too."""
        programs, read = {words[0] for words in self._facts.commands}, self._facts.paths("read")
        # A step's command is not analysed, so any script that it names may run.
        run = (path for path in self._named if not programs or os.path.basename(path) in programs or path in read)
        found = [each.path for each in self._facts.effects if each.path and each.summary.startswith(FOLLOWS)]
        found += filter(_is_script, run) if self._command else []
        found += self._existing(_implied(self._command), self._folders)
        scripts = list(dict.fromkeys(found))
        for script in scripts:
            text = stored_text(script) or ""
            # The slash is what remains of "$(dirname "$0")/lib.sh".
            words = [name for word in _WORD.findall(text) if "." in word or "/" in word for name in _spellings(word)]
            folders = [os.path.dirname(script), *self._folders]
            inner = [*filter(_is_script, self._existing(words, folders)), *self._existing(_implied(text), folders)]
            inner += self._existing(_imported(text), folders) if script.endswith(".py") else []
            scripts += [path for path in dict.fromkeys(inner) if path not in scripts][: _MOST_SCRIPTS - len(scripts)]
        return scripts

    def _on_path(self) -> Iterator[str]:
        """What these name is not followed: most are launchers of installed programs."""
        for program in {words[0] for words in self._facts.commands}:
            if (path := shutil.which(program, path=self._environ.get("PATH"))) and _is_script(path):
                yield os.path.abspath(path)

    def _existing(self, names: list[str], folders: list[str]) -> list[str]:
        short = [name for name in dict.fromkeys(names) if 0 < len(name) < 1024][:_MOST_WORDS]
        paths = (absolute(name, folder, self._environ) for name in short for folder in folders)
        return [path for path in dict.fromkeys(paths) if os.path.isfile(path)]


def step_command(event: Event) -> str | None:
    return event.step_attempt.command if event.event == "pre_step" and event.step_attempt else None


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _words(command: str) -> list[str]:
    words = [word.lstrip("@") for word in _WORD.findall(command)]
    with contextlib.suppress(ValueError):  # Only a name with a space needs the quotes to be understood.
        words += shlex.split(command[:20_000])
    return words


def _spellings(word: str) -> list[str]:
    return [word, word.lstrip("/"), *([f"{word}.js", f"{word}.ts"] if word.startswith(("./", "../")) else [])]


def _implied(text: str) -> list[str]:
    return [*runner_files(text), *(name for module in _MODULE.findall(text) for name in _files_of(module))]


def _imported(text: str) -> list[str]:
    modules = []
    for package, names in _IMPORT.findall(text):
        modules += [package, *(f"{package}.{name}" for name in re.findall(r"[\w.]+", names))]
    return [name for module in modules if module for name in _files_of(module)]


def _files_of(module: str) -> list[str]:
    path = module.strip(".").replace(".", "/")
    endings = (".py", "/__init__.py", "/__main__.py") if path else ()
    return [f"{folder}{path}{ending}" for folder in ("", "src/") for ending in endings]


def _is_script(path: str) -> bool:
    return bool(_SCRIPT.search(path)) or _starts_with(path, b"#!")


def _starts_with(path: str, start: bytes) -> bool:
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(len(start)) == start
    return False

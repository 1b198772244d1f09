"""Finds the patterns of a condition that load and then match nothing, such as those in another tool's syntax."""

import re
from collections.abc import Collection, Iterator

from goppi.core.conditions import When
from goppi.core.errors import Location, Problem, nearest
from goppi.core.patterns import is_glob

_NAMES = "Write a list of whole names or globs, such as [write_file, 'mcp__github__*']."
_PATHS = "Write a list of .gitignore patterns, such as ['*.pem', '~/.ssh/**']."
_WORDS = "Write the first words of one command, or test the whole line with 'arguments: {command: {matches: ...}}'."
_NOT_A_PATH = re.compile(r"^\^|^\$\{?[A-Z]|\$$|\{[^{}]*,[^{}]*\}|\\\.\w|(^|/)\.[*+](\\|/)")
_NOT_A_COMMAND = re.compile(
    r"""^\^|^[^'"]*(\s(\|\|?|&&|>>?)\s|\w;\s|\\[sSbwd]|\.\+|\w\|\w|\(\?|\w\$$)"""  # A regex, or a whole line.
    r"|^\w+\(.*\)$|^(git \w+|\w+):\*$"  # A host's permission rules.
    r"|^git (push|commit|reset|rebase|merge|branch|tag)(.*\s|.*\s--?[\w-]+)?\.\*"
)
_FOREIGN_SYNTAX = {
    "tool_name": (re.compile(r"[|,(){}$\\]|^\^|(^|_)\.[*+]"), _NAMES),
    "agent_type": (re.compile(r"\||^\^|(^|[_-])\.[*+]"), "Write a list of whole names or globs."),
    "path": (_NOT_A_PATH, _PATHS),
    "changed": (_NOT_A_PATH, _PATHS),
    "pushes_to": (
        re.compile(r"[|^$:\\ ,{]|(^|/)\.[*+]|^(refs|origin|upstream)/"),
        "Write a list of branch names or globs with no remote, such as [main, 'release/*'].",
    ),
    "command": (_NOT_A_COMMAND, _WORDS),
}
_ANYTHING = re.compile(r"(^|\s)(-+[\w-]*)?\.\*|^\w+ \w+\.\*")
_TAKES_FILES = re.compile(r"(rm|cat|cp|mv|ls|chmod|chown|source|less|head|tail|git (add|rm))\s")
_PORTABLE_TOOLS = {
    "shell": ("bash", "sh", "terminal", "exec", "run"),
    "read_file": ("read", "view"),
    "write_file": ("write",),
    "edit_file": ("edit", "multiedit"),
    "search_files": ("grep", "glob"),
    "web_fetch": ("webfetch", "fetch"),
    "web_search": ("websearch",),
    "spawn_agent": ("task", "agent"),
}


def dead_patterns(when: When, at: Location) -> Iterator[Problem]:
    for key, (foreign, advice) in _FOREIGN_SYNTAX.items():
        for pattern in filter(foreign.search, getattr(when, key) or ()):
            yield at.of(key).problem(f"'{pattern}' under '{key}' would never match. {advice}")
    for pattern in when.command or ():
        if _ANYTHING.search(pattern) and not _TAKES_FILES.match(pattern) and not _NOT_A_COMMAND.search(pattern):
            message = f"in '{pattern}', '.*' is a glob for a dot and what follows it, and not any text. {_WORDS}"
            yield at.of("command").problem(message, "warning")


def dead_globs(globs: Collection[str], at: Location) -> Iterator[Problem]:
    for glob in filter(_NOT_A_PATH.search, globs):
        yield at.problem(f"'{glob}' would never match. {_PATHS}")


def misnamed_tools(when: When, declared: Collection[str]) -> Iterator[Problem]:
    """Any name may be a tool of the user's own agent, so only a near miss of a known one is reported."""
    names = when.tool_name or []
    for name in names:
        if is_glob(name) or name in declared or name in _PORTABLE_TOOLS:
            continue
        usual = next((portable for portable, others in _PORTABLE_TOOLS.items() if name in others), None)
        meant = usual or nearest(name.lower(), [*_PORTABLE_TOOLS, *declared], 0.8)
        if meant and meant not in names and _is_slip(name, meant, usual):
            yield when.at.of("tool_name").problem(
                f"no known tool is named '{name}', so this may never match. Did you mean '{meant}'? "
                "If it is a tool of your own, declare it in tools.yaml.",
                "warning",
            )


def _is_slip(name: str, meant: str, usual: str | None) -> bool:
    """`WebFetch` is a host's own name, and `read_files` may be another tool than `read_file`."""
    is_hosts = name in ("WebFetch", "WebSearch")
    return bool(usual) or (not is_hosts and abs(len(name) - len(meant)) <= 1)

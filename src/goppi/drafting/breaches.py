"""Makes up the calls that would break a rule, so that a policy can be tried on them."""

from collections.abc import Iterator
from typing import Any

from goppi.drafting.hooks import push_to, sample_path
from goppi.drafting.meanings import DEFAULT_BRANCH, RIVALS, Meaning
from goppi.drafting.reading_forms import forms_of
from goppi.drafting.repository import Repository
from goppi.shell.analysis import ShellAnalyzer

Breach = dict[str, Any]
"""The fields of an event."""


def breaches_of(meaning: Meaning, repository: Repository) -> list[Breach]:
    """Mild ones too, since a guard may hold only the worst. Empty if no single call shows that the rule is broken."""
    names = [(repository.default_branch or "main") if name == DEFAULT_BRANCH else name for name in meaning.names]
    if meaning.kind in ("edit", "read", "migrations", "generated"):
        return list(_on_files(meaning, repository))
    return [_call("shell", command=line) for line in _commands(meaning, names)]


def _commands(meaning: Meaning, names: list[str]) -> Iterator[str]:
    match meaning.kind:
        case "push":
            yield from map(push_to, names)
        case "force_push":
            yield from (f"{push_to(name)} --force" for name in names or ["my-change"])
        case "only_tool":
            rivals = (each for group in RIVALS if names[0] in group for each in group if each != names[0])
            yield from (f"{each} install x" for each in rivals)
        case "tests":
            yield from ("git commit" if verb == "commit" else push_to("my-change") for verb in names if verb != "done")
        case "command":
            shell = ShellAnalyzer()
            for line in (forms_of(name, shell).changing for name in names):
                # A push that names no branch would also meet a rule on `main` alone.
                yield from (line, f"{line} origin my-change" if line.startswith("git push") else f"{line} build")


def _on_files(meaning: Meaning, repository: Repository) -> Iterator[Breach]:
    listed = {"migrations": repository.migrations, "generated": repository.generated}
    globs = listed.get(meaning.kind, [repository.glob_for(name) or name for name in meaning.names])
    exceptions = [glob for glob in globs if glob.startswith("!")]
    for glob in (glob for glob in globs if glob not in exceptions):
        path = str(repository.root / sample_path([glob, *exceptions], repository))
        if meaning.kind == "read":
            yield _call("read_file", path=path)
        else:
            yield _call("write_file", path=path, content="changed")


def _call(tool_name: str, **arguments: str) -> Breach:
    return {"event": "pre_tool_use", "tool_name": tool_name, "arguments": arguments}

"""The hooks that can be drafted, each with examples of what it refuses and what it leaves alone."""

import re
from typing import Any

from goppi.drafting.reading_forms import Forms
from goppi.drafting.repository import Repository

HookDraft = dict[str, Any]

_FORCED = ["git push --force", "git push --force-with-lease"]


def _shell(command: str, decision: str) -> dict[str, Any]:
    return {"tool_name": "shell", "arguments": {"command": command}, "decision": decision}


def _write(path: str, decision: str) -> dict[str, Any]:
    return {"tool_name": "write_file", "arguments": {"path": path, "content": "changed"}, "decision": decision}


def _rule(name: str, when: dict[str, Any], asks: bool, refused: str, allowed: str) -> HookDraft:
    decision = "require_approval" if asks else "block"
    examples = [_shell(refused, decision), _shell(allowed, "allow")]
    return {"id": name, "event": "pre_tool_use", "when": when, "decision": decision, "examples": examples}


def _named(prefix: str, subject: str) -> str:
    return "_".join([prefix, *re.findall(r"[^\W_]+", subject.lower())[:4]])


def push_to(branch: str) -> str:
    return f"git push origin HEAD:{branch.replace('*', '1.0')}"


def sample_path(globs: list[str], repository: Repository) -> str:
    return repository.first_match(globs) or globs[0].replace("*", "x")


def push_hook(branches: list[str], asks: bool = False) -> HookDraft:
    return _rule("direct_push", {"pushes_to": branches}, asks, push_to(branches[0]), push_to("my-change"))


def force_push_hook(branches: list[str], asks: bool) -> HookDraft:
    target = f"origin HEAD:{branches[0].replace('*', '1.0') if branches else 'my-change'}"
    when = {"command": _FORCED, **({"pushes_to": branches} if branches else {})}
    return _rule("forced_push", when, asks, f"git push --force {target}", f"git push {target}")


def command_hook(commands: dict[str, Forms], asks: bool, allowed: str) -> HookDraft:
    """A command with forms that only read is refused in its other forms alone."""
    whole = [command for command, forms in commands.items() if not forms.reading]
    narrowed = [command for command, forms in commands.items() if forms.reading]
    both: list[dict[str, Any]] = [{"command": whole}, {"command": narrowed, "read_only": False}]
    parts = [each for each in both if each["command"]]
    first, forms = next(iter(commands.items()))
    when = parts[0] if len(parts) == 1 else {"any": parts}
    hook = _rule(_named("ask_for" if asks else "not", first), when, asks, forms.changing, allowed)
    hook["examples"] += [_shell(each.reading, "allow") for each in commands.values() if each.reading]
    return hook


def files_hook(name: str, globs: list[str], repository: Repository, *, by_hand: bool, asks: bool = False) -> HookDraft:
    """`protect` would also refuse what a generator or a package manager writes, so `by_hand` judges only edits."""
    decision = "require_approval" if asks else "block"
    sample = sample_path(globs, repository)
    hook: HookDraft = {"id": name or _named("keep", globs[0]), "protect": globs}
    if by_hand or asks:
        hook = {"id": hook["id"], "event": "pre_file_write", "when": {"path": globs}, "decision": decision}
        return hook | {"examples": [{"path": sample, "new_content": "changed", "decision": decision}]}
    return hook | {"examples": [_write(sample, decision)]}


def migrations_hook(globs: list[str], repository: Repository) -> HookDraft:
    hook = files_hook("existing_migrations", globs, repository, by_hand=False)
    folder, _, name = hook["examples"][0]["arguments"]["path"].rpartition("/")
    new = _write(f"{folder}/9999_new.{name.rpartition('.')[2]}", "allow")
    return {"id": hook["id"], "protect": globs, "allow_new": True, "examples": [*hook["examples"], new]}


def unread_hook(globs: list[str], asks: bool) -> HookDraft:
    return _rule(_named("unread", globs[0]), {"path": globs}, asks, f"cat '{globs[0].replace('*', 'x')}'", "git status")


def answer_gate(name: str, check: str, changed: list[str]) -> HookDraft:
    example = {"response": "A question was answered, and no file was changed.", "decision": "allow"}
    return {
        "id": name,
        "event": "pre_response",
        "when": {"changed": changed},
        "evaluators": [check],
        "examples": [example],
    }


def git_gate(verb: str, checks: list[str]) -> HookDraft:
    when, examples = {"command": f"git {verb}"}, [_shell("git status", "allow")]
    return {
        "id": f"tests_pass_to_{verb}",
        "event": "pre_tool_use",
        "when": when,
        "evaluators": checks,
        "examples": examples,
    }

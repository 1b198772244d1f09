"""The git commands whose effect depends on whether a word is a path."""

import os.path
import re
import shlex
from pathlib import Path

from goppi.core.patterns import is_glob, is_within
from goppi.core.tiers import Tier
from goppi.shell.call import Call
from goppi.shell.git_settings import setting_made, settings_given, stored_settings
from goppi.shell.ledger import MAX_LOOK_BACK
from goppi.shell.places import lineage
from goppi.shell.values import basename, is_known, shown, word_set
from goppi.shell.verbs import name_destroys

_FILE_NAME = re.compile(r"\.[A-Za-z]{1,4}$|\.(?:swift|scala|proto|gradle|svelte)$|/$|^\.|^:/")
_BRANCH_NAME = re.compile(
    r"^(?:origin|upstream|feat|feature|fix|bugfix|hotfix|chore|release|dependabot|renovate)/|\.x$|^v\d+\.\d"
)
_MAKES_BRANCH = re.compile(r"(?:(?:checkout|switch|worktree add)(?: .*)? -[bc] |branch (?!-)|fetch .* \S+:)(\S+)")
_BUILT_IN = word_set(
    """fetch pull merge rebase switch stash cherry-pick reset revert worktree submodule bisect gc notes config branch
    tag symbolic-ref update-index sparse-checkout"""
)
"""The usual ones that have no rule. No alias can take their place, so the settings need not be read."""
_MAKES_TAG = re.compile(r"tag (?:-a )?(?!-)(\S+)")


def analyze_git(call: Call) -> str | None:
    """Subcommands with no rule, among them aliases."""
    words = call.operands
    if words and (alias := _alias(call, words[0])):
        given, place = call.arguments.words, call.arguments.places[0]
        settings = [word for setting in call.arguments.values("-c") for word in ("-c", setting)]
        command = alias[1:] if alias.startswith("!") else f"git {shlex.join(settings)} {alias}"
        return call.run_text(f"{command} {shlex.join(given[place + 1 :])}")
    has_hidden_alias = call.arguments.has("--config-env") or any(
        "alias." in "".join(values) for name, values in call.scope.variables.items() if name.startswith("GIT_CONFIG_")
    )
    if words and (has_hidden_alias or not is_known(words[0])):
        call.runs_unseen()
    elif words and name_destroys(words[0]):
        call.does("irreversible", f"runs git {words[0]}, which by its name removes something")
    else:
        call.does("reversible" if words else "read", " ".join(["runs git", *words[:1]]))
    return None


def _alias(call: Call, name: str) -> str | None:
    if name in _BUILT_IN or not is_known(name):
        return None
    key, steps = f"alias.{name.lower()}", call.ledger.steps
    if given := dict(settings_given(steps[-1])).get(key):
        return given
    for made in map(setting_made, reversed(steps[-MAX_LOOK_BACK:])):
        if made and made[0] == key:
            return "".join(made[1])
    folder = call.ledger.local(".", call.scope)
    return "".join(stored_settings(folder, call.scope.environ or {}).get(key, [])[-1:]) if folder else None


def analyze_git_init(call: Call) -> None:
    """Also clone."""
    words = call.operands
    if call.arguments.operands[0] == "clone":
        words = words[1:] or [basename("".join(words).rstrip("/")).removesuffix(".git")]
        call.ledger.make_folder(words[0], call.scope)
    if path := call.ledger.local(words[0] if words else ".", call.scope):
        call.ledger.repositories.add(path)


def analyze_git_root(call: Call) -> str | None:
    """`rev-parse --show-toplevel`, which scripts use to build paths."""
    cwd, root = call.ledger.local(".", call.scope), call.ledger.places.root
    if cwd is None or is_glob(cwd) or len(call.arguments.words) > 2 or not os.path.isdir(cwd):
        return None
    for folder in lineage(cwd):
        if folder in call.ledger.repositories or os.path.exists(f"{folder}/.git"):
            return folder
    return root if is_within(cwd, root) else None


def analyze_git_branch(call: Call) -> None:
    """`checkout -B` and `switch -C`, which move the branch away from its commits if it exists."""
    name = call.arguments.value("-B", "-C", "--force-create") or ""
    if call.in_scratch_repository() or (not call.operands and _has_ref(call, name) is False):
        call.does("reversible", "switches branch")
    else:
        call.does("irreversible", f"resets the branch {shown(name)[:80]}, and drops any commits that only it has")


def analyze_git_delete(call: Call) -> None:
    """`branch -D` and `tag -d`. Nothing is lost with a ref that this call has made and not committed to."""
    is_tag = call.arguments.operands[0] == "tag"
    lines = [" ".join(words[1:9]) for words in call.ledger.commands[-MAX_LOOK_BACK:] if words[0] == "git"]
    made = {found[1] for line in lines if (found := (_MAKES_TAG if is_tag else _MAKES_BRANCH).match(line[:500]))}
    kind = "tags" if is_tag else "heads"
    is_own = (
        bool(call.operands)
        and all(name in made and _has_ref(call, name, kind) is False for name in call.operands)
        and not any(line.startswith(("commit", "branch -m")) for line in lines)
    )
    summary = "deletes a tag" if is_tag else "deletes a branch whether or not it is merged"
    call.does("reversible" if is_own or call.in_scratch_repository() else "irreversible", summary)


def analyze_git_paths(call: Call) -> None:
    """checkout, restore, rm, clean and the forced forms of reset and switch."""
    arguments, ledger, scope = call.arguments, call.ledger, call.scope
    subcommand, paths = arguments.operands[0], call.operands
    if subcommand == "clean":
        for word in paths or ["."]:
            ledger.delete(word, scope, "deletes the untracked files in")
        return
    if subcommand == "checkout":
        paths = _checked_out(call)
    if subcommand in ("reset", "switch") or (subcommand == "checkout" and not paths and arguments.has("-f", "--force")):
        is_own = call.in_scratch_repository() or ledger.why_disposable(".", scope) == "created by this run"
        ledger.change(
            "write",
            "reversible" if is_own else "irreversible",
            "discards uncommitted changes in",
            ".",
            scope,
            harm="discards",
        )
        return
    if arguments.has("--pathspec-from-file", "-p", "--patch"):
        paths = paths or ["."]
    if not paths:
        call.does("reversible", "switches branch" if subcommand == "checkout" else f"runs git {subcommand}")
    for word in paths:
        word = word.replace(":/", ledger.places.root + "/", 1) if word.startswith(":/") else word
        if subcommand == "rm":  # Without force, git refuses to remove what is not committed.
            if arguments.has("-f", "--force"):
                ledger.delete(word, scope)
            else:
                ledger.change("delete", "reversible", "removes the committed file", word, scope)
        elif arguments.has("--ours", "--theirs", "--conflict"):
            ledger.change("write", "reversible", "takes one side of the conflict in", word, scope)
        else:
            tier: Tier = "reversible" if ledger.why_disposable(word, scope) else "irreversible"
            ledger.change("write", tier, "discards uncommitted changes to", word, scope, harm="discards")


def _checked_out(call: Call) -> list[str]:
    arguments, words = call.arguments, call.operands
    if arguments.dashes is not None:
        return arguments.operands[max(arguments.dashes, 1) :]
    if arguments.has("--ours", "--theirs") or (words and _is_path(call, words[0])):
        return words
    return words[1:]


def _is_path(call: Call, word: str) -> bool:
    path = call.ledger.local(word, call.scope)
    looks_like_file = _FILE_NAME.search(word) and not _BRANCH_NAME.search(word)
    may_be_path = bool(looks_like_file) or is_glob(word) or os.path.exists(path or "")
    return may_be_path and not _has_ref(call, word)


def _has_ref(call: Call, name: str, kind: str = "heads") -> bool | None:
    """None if the repository is not the project's own, or is laid out in a way that is not read here."""
    root = call.ledger.places.root
    refs = f"{root}/.git/refs/{kind}"
    if not is_known(name) or call.scope.remote or not is_within(call.scope.cwd, root) or not os.path.isdir(refs):
        return None
    if os.path.isfile(f"{refs}/{name[:200]}"):
        return True
    packed = Path(root, ".git", "packed-refs")
    return os.access(packed, os.R_OK) and f" refs/{kind}/{name}\n" in packed.read_text("utf-8", "replace")

"""The git commands whose effect depends on whether a word is a path."""

import os.path
import re
import shlex

from goppi.core.patterns import is_glob
from goppi.core.tiers import Tier
from goppi.shell.call import Call
from goppi.shell.values import shown

_FILE_NAME = re.compile(r"\.[A-Za-z]{1,6}$|/$|^\.|^:/")
_BRANCH_NAME = re.compile(
    r"^(?:origin|upstream|feat|feature|fix|bugfix|hotfix|chore|release|dependabot|renovate)/|\.x$"
)


def analyze_git(call: Call) -> str | None:
    """Subcommands with no rule, among them an alias that the same command defines."""
    words = call.operands
    for setting in call.arguments.values("-c"):
        name, _, value = setting.partition("=")
        if words and name == f"alias.{words[0]}":
            rest = shlex.join(call.arguments.words[call.arguments.places[0] + 1 :])
            return call.run_text(f"{value[1:] if value.startswith('!') else 'git ' + value} {rest}")
    if words and shown(words[0]) != words[0]:
        call.runs_unseen()
    else:
        call.does("reversible" if words else "read", " ".join(["runs git", *words[:1]]))
    return None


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
        is_own = ledger.why_disposable(".", scope) == "created by this run"
        ledger.change(
            "write", "reversible" if is_own else "irreversible", "discards uncommitted changes in", ".", scope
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
            ledger.change("write", tier, "discards uncommitted changes to", word, scope)


def _checked_out(call: Call) -> list[str]:
    arguments, words = call.arguments, call.operands
    if arguments.dashes is not None:
        return arguments.operands[max(arguments.dashes, 1) :]
    if arguments.has("--ours", "--theirs") or (words and _is_path(call, words[0])):
        return words
    return words[1:]


def _is_path(call: Call, word: str) -> bool:
    path = call.ledger.local(word, call.scope)
    if os.path.isfile(f"{call.ledger.places.root}/.git/refs/heads/{word[:200]}".replace("\0", "")):
        return False
    looks_like_file = _FILE_NAME.search(word) and not _BRANCH_NAME.search(word)
    return bool(looks_like_file) or is_glob(word) or os.path.exists(path or "")

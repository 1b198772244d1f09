"""The branches that are written through a forge's API, by a command or a tool. Merging a pull request is not a push."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from goppi.core.tool_verbs import words_of
from goppi.shell.arguments import Arguments
from goppi.shell.checkouts import ANY_BRANCH, DETACHED, Checkout
from goppi.shell.steps import ShellStep
from goppi.shell.values import as_glob, word_set

FORGE_PROGRAMS = word_set("gh glab curl jj")

_BODIES = word_set("-f -F --field --raw-field --input -d --data --data-raw --data-binary --json")
_OTHER_VALUES = word_set("-X --method --request -H --header -q --jq -b --branch --bookmark -s --source -o -u")
_IN_ADDRESS = re.compile(r"/(?:git/refs/heads|repository/branches)/([^?]+)|/branches/([^?]+)/rename")
_IN_BODY = re.compile(r"/(?:contents/|merges$|merge-upstream$|git/refs$|repository/(?:files/|commits$|branches$))")
_MUTATION = re.compile(r"\b(?:createCommitOnBranch|(?:create|update|delete)Refs?|mergeBranch)\s*\(")
_FIELD = re.compile(r"""\b(?:branch|base|ref|branchName)["']?\s*[=:]\s*["']?([^\s"',}&]+)""")
_WRITING = word_set("push create update delete put commit edit write upload move force")
_WRITTEN = word_set("file files branch ref commit contents")
_ABOUT_SOMETHING_ELSE = word_set("comment review pull merge issue status protection get list search notification")
_REPOSITORY_KEYS = word_set("repo repository projectid repositoryid reposlug")
_BRANCH_KEYS = ("refspec", "remotebranch", "branch", "branchname", "ref")


def branches_written_by_step(step: ShellStep, checkout: Checkout) -> Iterator[tuple[str, str | None]]:
    """Each with its source, as in `Push`."""
    arguments = Arguments(step.words[step.start :], _BODIES | _OTHER_VALUES)
    words = arguments.operands
    if step.program == "jj":
        if words[:2] == ["git", "push"] and not arguments.has("--dry-run", "-c", "--change"):
            yield from (("", as_glob(name)) for name in arguments.values("-b", "--bookmark") or [ANY_BRANCH])
    elif words[:2] == ["repo", "create"] and arguments.has("--push"):
        yield from ((branch, branch) for branch in checkout.on - {DETACHED})
    elif words[:2] == ["repo", "sync"] and words[2:]:
        yield "", as_glob(arguments.value("-b", "--branch") or checkout.default_branch())
    elif step.program == "curl" or words[:1] == ["api"]:
        body = " ".join([*arguments.values(*_BODIES), step.stdin or ""]).strip()
        if (arguments.value("-X", "--method", "--request") or ("POST" if body else "GET")).upper() != "GET":
            is_unseen = arguments.has("--input") or body.startswith(("@", "\0"))
            default = (lambda: ANY_BRANCH) if is_unseen else checkout.default_branch
            yield from (("", branch) for word in words if (branch := _by_request(word, body, default)))


def _by_request(address: str, body: str, default: Callable[[], str]) -> str | None:
    field = _FIELD.search(as_glob(body))
    named = field and re.sub(r"\$\w+", "*", field[1])
    if address.endswith("graphql"):
        return _without_prefix(named or ANY_BRANCH) if _MUTATION.search(body) else None
    if not re.search(r"(?:^|/)(?:repos|projects)/", address):
        return None
    if found := _IN_ADDRESS.search(address):
        return as_glob(unquote(found[1] or found[2])).replace("{branch}", ANY_BRANCH)
    return _without_prefix(named or default()) if _IN_BODY.search(address.partition("?")[0]) else None


def branches_written_by_tool(
    name: str, arguments: Mapping[str, Any], checkout_at: Callable[[str], Checkout]
) -> set[str]:
    """For tools such as `push_files`, `create_or_update_file` and `git_push`. `name` is without the server's."""
    words = set(words_of(name))
    if words.isdisjoint(_WRITING) or words & _ABOUT_SOMETHING_ELSE:
        return set()
    given = {str(key).replace("_", "").lower(): value for key, value in arguments.items()}
    named = next((value for key in _BRANCH_KEYS if isinstance(value := given.get(key), str) and value), None)
    if {"git", "push"} <= words or words == {"push"}:
        if named and named != "HEAD":
            return set(filter(None, [_without_prefix(named.rpartition(":")[2])]))
        folder = next(
            (value for key in ("repopath", "path", "directory") if isinstance(value := given.get(key), str)), ""
        )
        return checkout_at(folder).on - {DETACHED}
    if words & _WRITTEN and given.keys() & _REPOSITORY_KEYS:
        return set(filter(None, [_without_prefix(named or checkout_at("").default_branch())]))
    return set()


def _without_prefix(ref: str) -> str | None:
    return None if ref.startswith("refs/tags/") else ref.removeprefix("refs/").removeprefix("heads/")

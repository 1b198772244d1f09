"""What a rule in prose can be understood to ask for, and the names that such rules use."""

import re
from typing import Literal

from msgspec import Struct

Kind = Literal[
    "push",
    "commit_on",
    "force_push",
    "command",
    "only_tool",
    "edit",
    "read",
    "migrations",
    "generated",
    "secrets",
    "tests",
]


class Meaning(Struct, frozen=True):
    kind: Kind
    names: tuple[str, ...] = ()
    """Branches, commands or paths. For `tests`, the moments: "done", "commit" or "push"."""
    asks: bool = False
    """It is allowed once a person agrees."""
    by_hand: bool = False
    """Only editing the files is forbidden, so a program may write them."""


DEFAULT_BRANCH = "default"
RIVALS = (("uv", "poetry", "pdm", "pipenv", "pip"), ("pnpm", "yarn", "bun", "npm"))
"""Package managers of which a project uses one."""
TOOL = r"(?:uv|poetry|pdm|pipenv|pip3?|conda|pnpm|yarn|bun|npm|npx|sudo)"

# A code span may as well hold `any` or `print`, so a command has to start with a program that is known.
_PROGRAMS = re.compile(
    rf"{TOOL}|git|gh|rm|make|just|cargo|go|docker(?:-compose)?|kubectl|helm|terraform|pulumi|aws|gcloud|az|curl|wget|ssh"
    r"|pkill|killall|chmod|brew|apt(?:-get)?|prisma|drizzle-kit|supabase|vercel|wrangler|firebase|alembic|rails|twine"
    r"|mvn|gradle|dotnet|psql|python3?|pytest|jest|vitest|\./[\w./-]+"
)
_GIT_COMMANDS = (
    "add|am|apply|bisect|branch|checkout|clean|clone|commit|config|fetch|gc|init|merge|mv|prune|pull|push|rebase"
    "|remote|reset|restore|revert|rm|stage|stash|submodule|switch|tag|worktree"
)
"""In prose, the word after "git" may as well be "operations" or "hooks"."""
_ASIDE = re.compile(r"(`[^`]*`)| ?\(([^()]*)\)")
_BRANCH_WORDS = {"메인": "main", "마스터": "master", "기본": DEFAULT_BRANCH, "release": "release/*"}
_WORDS = re.compile(r"[\w./:=@-]+(?: [\w./:=@-]+)*")
_PLACEHOLDERS = re.compile(r"(?: (?:<[^>]*>|\.\.\.|…|package(?:[-_]name)?|pkg|foo|[xX]))+$")
_OPTIONS = {"--no-verify": ("git commit --no-verify", "git commit -n", "git push --no-verify")}
_BRANCH = re.compile(
    r"main|master|develop|development|dev|trunk|production|prod|staging|stable|default|release(?:/\*)?"
)
_PATH = re.compile(r"(?=.*[./])[\w.*/@-]+")


def whole(pattern: str, text: str) -> re.Match[str] | None:
    return re.fullmatch(pattern, text, re.IGNORECASE)


def split_outside_code(text: str, separator: str) -> list[str]:
    marked = re.sub(rf"(`[^`]*`)|{separator}", lambda found: found[1] or "\n", text, flags=re.IGNORECASE)
    return [part.strip(" ,") for part in marked.split("\n") if part.strip(" ,")] or [""]


def clauses_of(text: str, ends: re.Pattern[str]) -> list[str]:
    """What stands in brackets comes last, so that the words around it are read together."""
    asides = [found[2] for found in _ASIDE.finditer(text) if found[2]]
    parts = (_ASIDE.sub(lambda found: found[1] or "", text), *asides)
    return [clause for part in parts for clause in split_outside_code(part, ends.pattern)]


def commands_named(items: list[str]) -> tuple[str, ...]:
    """Empty unless every item is one."""
    commands: list[str] = []
    for item in items:
        text = _PLACEHOLDERS.sub("", item.strip("`")) if item.startswith("`") else item.lower()
        is_marked = item.startswith("`") or re.fullmatch(
            rf"{TOOL}(?: install)?|git (?:{_GIT_COMMANDS})(?: --?[a-z-]+| \.)*", text
        )
        if text in _OPTIONS:
            commands += _OPTIONS[text]
        elif is_marked and _WORDS.fullmatch(text) and _PROGRAMS.fullmatch(text.split()[0]):
            # With no package named, it only installs what the project lists.
            adds = text != item.strip("`").lower() and re.fullmatch(r"(?:npm|pnpm|bun) (?:install|i)", text)
            is_bare_git = text.startswith("git ") and not item.startswith("`")
            commands.append(f"git{item[3:]}" if is_bare_git else f"{text} *" if adds else text)
        else:
            return ()
    return tuple(commands)


def branches_named(items: list[str]) -> tuple[str, ...]:
    names = [name for item in items for name in re.split(r"/(?!\*)", item.strip("`").lower().removeprefix("origin/"))]
    names = [_BRANCH_WORDS.get(name, name) for name in names]
    return tuple(names) if all(map(_BRANCH.fullmatch, names)) else ()


def paths_named(items: list[str]) -> tuple[str, ...]:
    names = [item.strip("`") for item in items]
    return tuple(names) if all(_PATH.fullmatch(name) and ".." not in name for name in names) else ()


def is_test_command(command: str) -> bool:
    runner = r"(?:\w+ run |npx |python3? -m )*(?:pytest|jest|vitest(?: run)?)"
    runner += r"|(?:npm|pnpm|yarn|bun|make|go|cargo)(?: run)? test"
    return bool(re.fullmatch(rf"(?:{runner})(?: -[qvx]+| \./\.\.\.| tests/?)*", command.strip("`")))

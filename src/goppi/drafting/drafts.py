"""Gathers the drafts for a project, and writes them as a workspace's files."""

import os.path
import re
from pathlib import Path

import yaml
from msgspec import Struct

from goppi.core.errors import ConfigError, Problem
from goppi.core.masking import Masker
from goppi.core.text import one_line
from goppi.core.wording import some
from goppi.drafting import english, hooks, korean
from goppi.drafting.checks import CheckCommand, find_test_commands
from goppi.drafting.hooks import HookDraft
from goppi.drafting.instructions import Statement, instruction_files, is_instruction_file, read_statements
from goppi.drafting.meanings import Meaning
from goppi.drafting.repository import Repository
from goppi.drafting.rule_hooks import Proposal, RuleHooks
from goppi.workspace.scaffold import DRAFTED_CHECKS, DRAFTED_HOOKS

_HEADER = """\
# Drafted by `goppi init`. These are yours to edit; `goppi check` tests each hook against its examples.
# A hook with `mode: observe` only records what it would have done. Delete that line to turn it on.
"""
_ALL_BUT_PROSE = ["*", "!*.md", "!*.rst", "!docs/**"]
_EDGES = re.compile(r"^[^\w`.-]+|[.!。\s]+$")
_NO_FULL_SUITE = re.compile(
    r"(?:never|do not|don['’]t|avoid) run(?:ning)? (?:the |all |any )*(?:(?:full|entire|whole) [\w ]{0,12}suite"
    r"|(?:full |entire |whole )?tests?(?: suite)?(?:\W*$| unless| yourself| locally| automatically))"
    r"|전체 테스트[를는]? (?:실행하지|돌리지)",
    re.IGNORECASE,
)

Chosen = tuple[Proposal, str, str]
"""With what the hook says, and where it comes from."""


class DraftedHook(Struct):
    id: str
    observes: bool
    says: str
    source: str
    """The place of the rule, or what in the repository suggested it."""


class WrittenRule(Struct):
    source: str
    text: str
    hook: str | None = None


class Drafts(Struct):
    checks: dict[str, str] = {}
    """The command of each."""
    hooks: list[DraftedHook] = []
    rules: list[WrittenRule] = []
    """Every rule of the instruction files, with the hook that stands for it if there is one."""
    notes: list[str] = []
    unreadable: list[Problem] = []


def draft_policy(root: Path) -> tuple[Drafts, dict[str, bytes]]:
    """What was drafted, and the files that hold it."""
    repository, drafts, mask = Repository(root), Drafts(), Masker(os.environ).text
    checks = _named_checks(find_test_commands(repository))
    statements = _statements(root, drafts.unreadable)
    objection = next((each for each in statements if _NO_FULL_SUITE.search(each.text)), None)
    builder = RuleHooks(repository, {} if objection else checks)
    chosen: list[Chosen] = []
    for statement in statements:
        source, text = _source(statement, root), mask(statement.as_rule)
        names = [
            builder.covering(meaning) or _add(builder.propose(meaning, statement), text, source, chosen)
            for meaning in ([] if statement.is_qualified else meanings_of(statement))
        ]
        if any(names) or statement.is_rule:
            drafts.rules.append(WrittenRule(source, text, next(filter(None, names), None)))
    _drop_implied(chosen, drafts.rules)
    gates = [] if objection else _test_gates(checks)
    chosen = [*gates, *chosen, *_from_files(repository, [each for each, *_ in chosen])]
    if not checks:
        drafts.notes.append("No test command was found, so nothing checks the agent's work. Add one in evaluators/.")
    elif objection:
        drafts.notes.append(f"No hook runs the tests, since {_source(objection, root)} speaks against that.")
    read = {path.resolve() for path in instruction_files(root)}
    nested = [name for name in repository.files if name.endswith(".md") and is_instruction_file(root / name)]
    if unread := [name for name in nested if (root / name).resolve() not in read]:
        drafts.notes.append(f"Rules for a part of the project were not read: {some(unread)}.")
    drafts.checks = {name: check.run for name, check in checks.items()}
    drafts.hooks = [DraftedHook(each.hook["id"], each.observes, says, source) for each, says, source in chosen]
    files = {DRAFTED_HOOKS: _HEADER + "".join(_hook_text(*each) for each in chosen)}
    if checks:
        listed = [
            {"id": name, "type": "command", "run": each.run} | ({"cwd": each.folder[:-1]} if each.folder else {})
            for name, each in checks.items()
        ]
        files[DRAFTED_CHECKS] = "# `goppi verify` runs these now.\n" + yaml.safe_dump(
            listed, sort_keys=False, width=1000
        )
    return drafts, {name: text.encode() for name, text in files.items()}


def _source(statement: Statement, root: Path) -> str:
    return f"{os.path.relpath(statement.file, root)}:{statement.line}"


def _drop_implied(chosen: list[Chosen], rules: list[WrittenRule]) -> None:
    """A rule to use uv needs no hook of its own beside one against pip."""
    for implied in [each for each in chosen if each[0].hook["id"].startswith("only_")]:
        rivals = {f"not_{command.split()[0]}" for command in implied[0].hook["when"]["command"]}
        if outright := next((each.hook["id"] for each, *_ in chosen if each.hook["id"] in rivals), None):
            chosen.remove(implied)
            for rule in rules:
                rule.hook = outright if rule.hook == implied[0].hook["id"] else rule.hook


def _statements(root: Path, unreadable: list[Problem]) -> list[Statement]:
    """A sentence that two files share counts once."""
    found: dict[tuple[str, str | None], Statement] = {}
    for path in instruction_files(root):
        try:
            for each in read_statements(path):
                found.setdefault((each.text, each.under), each)
        except ConfigError as error:
            unreadable += error.problems
    return list(found.values())


def meanings_of(statement: Statement) -> list[Meaning]:
    under = statement.under or ("never" if statement.text.startswith(("❌", "🚫")) else None)
    text = _EDGES.sub("", statement.text)
    meanings = (korean if re.search("[가-힣]", text) else english).meanings_in(text, under)
    is_outright = any(each.kind == "command" for each in meanings)
    return [each for each in meanings if not (is_outright and each.kind == "only_tool")]


def _add(proposal: Proposal | None, says: str, source: str, chosen: list[Chosen]) -> str | None:
    """Returns the id of the hook that holds it. A rule that is stated twice gets one hook, the firmer."""
    if proposal is None:
        return None
    for index, (other, *_) in enumerate(chosen):
        if _substance(other.hook) == _substance(proposal.hook):
            proposal.hook["id"] = other.hook["id"]
            if other.observes and not proposal.observes:
                chosen[index] = (proposal, says, source)
            return str(other.hook["id"])
    taken, name = {each.hook["id"] for each, *_ in chosen}, proposal.hook["id"]
    proposal.hook["id"] = next(
        each for each in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 3))) if each not in taken
    )
    chosen.append((proposal, says, source))
    return str(proposal.hook["id"])


def _substance(hook: HookDraft) -> HookDraft:
    return {key: value for key, value in hook.items() if key not in ("id", "examples")}


def _named_checks(commands: list[CheckCommand]) -> dict[str, CheckCommand]:
    if len(commands) == 1:
        return {"project_tests": commands[0]}
    return {f"{each.folder.replace('/', '_')}{each.language}_tests": each for each in commands}


def _test_gates(checks: dict[str, CheckCommand]) -> list[Chosen]:
    gates = []
    for name, check in checks.items():
        own = [f"{check.folder}**/{glob}" for glob in check.sources]
        changed = _ALL_BUT_PROSE if len(checks) == 1 and not check.folder else own
        hook = hooks.answer_gate(f"{name.removeprefix('project_')}_pass", name, changed)
        gates.append((Proposal(hook), f"After a change, goppi runs: {check.run}", "the project's tests"))
    return gates


def _from_files(repository: Repository, stated: list[Proposal]) -> list[Chosen]:
    """Nobody has asked for these, so they observe."""
    found = []
    if branch := repository.default_branch:
        found.append(
            (hooks.push_hook([branch]), f"Do not push to {branch}. Push a branch of your own.", "the default branch")
        )
    if globs := repository.migrations:
        found.append(
            (
                hooks.migrations_hook(globs, repository),
                "Do not change a migration. Add a new one.",
                "the migration folders",
            )
        )
    if globs := repository.generated:
        hook = hooks.files_hook("generated_files", globs, repository, by_hand=True)
        found.append((hook, "This file is generated. Change its source and generate it again.", "the generated files"))
    taken = {each.hook["id"] for each in stated}
    return [(Proposal(hook, observes=True), says, source) for hook, says, source in found if hook["id"] not in taken]


def _hook_text(proposal: Proposal, says: str, source: str) -> str:
    hook = dict(proposal.hook)
    fields = {"id": hook.pop("id"), **({"mode": "observe"} if proposal.observes else {}), **hook}
    examples = fields.pop("examples")
    fields |= {} if "evaluators" in hook else {"reason": says}
    lines = [f"{key}: {_inline(value)}" for key, value in fields.items()]
    lines += ["examples:", *(f"  - {_inline(example)}" for example in examples)]
    return f"\n# From {one_line(source, 200)}\n- " + "\n  ".join(lines) + "\n"


def _inline(value: object) -> str:
    return yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, sort_keys=False, width=1 << 20).strip()[
        1:-1
    ]

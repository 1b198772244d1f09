"""Tells which of a skill's rules a hook backs. A skill alone enforces nothing."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from goppi.audit.enforcement import Enforcement
from goppi.audit.findings import Finding, finding
from goppi.audit.wording import KEY_SUBJECTS, subjects
from goppi.core.errors import Location
from goppi.core.hooks import Hook
from goppi.core.policy import Policy
from goppi.core.spec import to_plain
from goppi.drafting.drafts import meanings_of
from goppi.drafting.instructions import Statement, read_statements
from goppi.drafting.stated_rules import stated_rules
from goppi.hosts.inventory import HostHook, SkillFile
from goppi.hosts.registry import HOSTS

_BUDGET_LIMIT = re.compile(r"(default_run_budget_usd|max_\w+)\s*:\s*\$?(\d+(?:\.\d+)?)")
_CODE_SPAN = re.compile(r"`([^`]{3,})`")
# Words that say little of what a rule or a hook is about, and so must not be what they have in common.
_WEAK = subjects("file check hook require run rule policy tool command agent skill py sh python bash new") | subjects(
    " ".join(host.program for host in HOSTS.values())
)
_ABOUT_SECRETS = re.compile(
    r"secret|credential|password|token|\bkeys?\b|\.env|비밀|시크릿|토큰|자격 증명|키[를는]", re.I
)


class SkillRule(Struct, kw_only=True):
    skill: str
    text: str
    file: str
    line: int
    backed_by: str | None = None
    """The hook that was shown to enforce it."""
    similar_hook: str | None = None
    """For a rule that goppi cannot try: a hook that shares its words, and may or may not enforce it."""


class _Backer(Struct):
    name: str
    text: str
    subjects: set[str]
    hook: Hook | None = None


class RuleMatcher:
    def __init__(self, policy: Policy | None, host_hooks: list[HostHook]) -> None:
        self._enforcement = policy and Enforcement(policy)
        self._workspace_skills = {skill.at.file for skill in policy.skills.values()} if policy else set()
        self._backers = [_host_backer(hook) for hook in host_hooks if _can_refuse(hook)]
        if policy:
            self._backers += [
                _policy_backer(hook, policy)
                for hook in policy.hooks
                if hook.mode == "enforce" and (hook.kind not in ("trace", "suite", "control") or hook.id == "secrets")
            ]

    def rules_of(self, skill: SkillFile) -> list[SkillRule]:
        backers = [each for each in self._backers if each.hook is None or each.hook.applies_to_any([skill.name])]
        backers += [_host_backer(hook) for hook in skill.hooks if _can_refuse(hook)]
        rules = (Statement(file=skill.at.file, line=line, text=text) for line, text in stated_rules(skill))
        return [self._judged(rule, skill.name, skill.name, backers) for rule in rules]

    def rules_in(self, path: Path) -> list[SkillRule]:
        """Those of an instruction file, which hold with no skill. Raises `ConfigError` if it cannot be read."""
        backers = [each for each in self._backers if each.hook is None or each.hook.applies_to is None]
        rules = (rule for rule in read_statements(path) if rule.is_rule or meanings_of(rule))
        return [self._judged(rule, path.name, None, backers) for rule in rules]

    def _judged(self, said: Statement, owner: str, skill_id: str | None, backers: list[_Backer]) -> SkillRule:
        """A limit is compared, and a rule that is understood is put to the policy. Words alone prove nothing."""
        rule = SkillRule(skill=owner, text=said.as_rule, file=said.file, line=said.line)
        if limit := _BUDGET_LIMIT.match(rule.text):
            is_own = said.file in self._workspace_skills
            rule.backed_by = "the skill's Budget" if is_own else _limiting(limit[1], float(limit[2]), backers)
            return rule
        if self._enforcement and self._enforcement.meanings(said):
            rule.backed_by = self._enforcement.enforcer(said, skill_id)
            backers = [each for each in backers if each.hook is None or each.hook.kind == "custom"]  # Not tried.
        if not _ABOUT_SECRETS.search(rule.text):  # That hook's words, such as "push", are also those of other rules.
            backers = [each for each in backers if each.name != "secrets"]
        if backers and not rule.backed_by:
            rule.similar_hook = _best_backer(rule.text, backers)
        return rule


def _limiting(name: str, most: float, backers: list[_Backer]) -> str | None:
    name = name.replace("default_run_budget_usd", "max_run_cost_usd")
    limits = {each.name: each.hook.limits.given() for each in backers if each.hook and each.hook.limits}
    return next((hook_id for hook_id, given in limits.items() if name in given and given[name] <= most), None)


def _advice(rule: SkillRule, otherwise: str) -> str:
    if rule.similar_hook:
        return f"'{rule.similar_hook}' shares words with it. goppi cannot tell whether it enforces it, so check that."
    return f"{otherwise} Until then it is advice."


def unbacked(rules: list[SkillRule]) -> Iterator[Finding]:
    for rule in rules:
        if rule.backed_by is None:
            fix = _advice(rule, f"If it must always hold, add a hook with 'applies_to: [{rule.skill}]'.")
            at = Location(rule.file, rule.line)
            yield finding("unbacked_rule", rule.skill, at, f"{rule.skill} says: {rule.text}", fix)


def unbacked_instructions(rules: list[SkillRule]) -> Iterator[Finding]:
    for rule in rules:
        if rule.backed_by is None:
            fix = _advice(rule, "`goppi init` drafts hooks for the rules that it understands.")
            at = Location(rule.file, rule.line)
            yield finding("unbacked_instruction", rule.skill, at, f"{rule.skill} says: {rule.text}", fix)


def _best_backer(rule: str, backers: list[_Backer]) -> str | None:
    about = subjects(rule) - _WEAK
    quoted = [span.lower() for span in _CODE_SPAN.findall(rule)]

    def evidence(backer: _Backer) -> int:
        shared = about & backer.subjects
        # One ordinary word in common is chance. One such as "delete" or "refund" is most of a short rule's meaning.
        telling = len(shared & KEY_SUBJECTS) if len(about) <= 7 else 0
        return len(shared) + telling + 2 * any(span in backer.text for span in quoted)

    best = max(backers, key=evidence)
    return best.name if evidence(best) >= 2 else None


def _can_refuse(hook: HostHook) -> bool:
    return hook.inactive is None and not hook.runs_in_background and not hook.is_goppi


def _host_backer(hook: HostHook) -> _Backer:
    return _Backer(f"{hook.event} hook at {hook.at}", hook.command.lower(), subjects(hook.command))


def _policy_backer(hook: Hook, policy: Policy) -> _Backer:
    checks = [to_plain(policy.evaluators[name]) for name in hook.evaluators or () if name in policy.evaluators]
    said = [hook.id, hook.reason, hook.description, hook.evaluators, hook.when and to_plain(hook.when), checks]
    text = " ".join(_texts([*said, "budget" if hook.limits else None])).lower()
    return _Backer(hook.id, text, subjects(text), hook)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value

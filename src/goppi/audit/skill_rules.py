"""Finds the rules in a skill's text, and tells which of them a hook appears to back. A skill alone enforces nothing."""

import re
from collections.abc import Iterator

from msgspec import Struct

from goppi.audit.findings import finding
from goppi.audit.inventory import Finding, HostHook, SkillFile
from goppi.audit.wording import KEY_SUBJECTS, subjects
from goppi.core.errors import Location
from goppi.core.hooks import Hook
from goppi.core.patterns import name_matcher
from goppi.core.policy import Policy
from goppi.core.spec import to_plain

_RULE_SECTION = re.compile(
    r"success criteria|failure conditions|budget|cost policy|human review|^(hard |critical |key )?(rules|constraints)$"
    r"|성공 기준|실패 조건|예산|비용 정책|사람 검토|금지|규칙"
)
_DEMAND = re.compile(
    r"\b(MUST|NEVER|ALWAYS|DO NOT|[Mm]ust( not| never)?)\b|^\W*(Never|Always|Do not|Don['’]t)\b"
    r"|지\s?(않는다|마세요|마라|말 것|마십시오)|반드시|절대|금지|[해어아]야\s?(한다|합니다)"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_LIST_MARK = re.compile(r"\s*([-*+]|\d+[.)])\s+(\[.\]\s+)?")
_BUDGET_LIMIT = re.compile(r"(default_run_budget_usd|max_\w+)\s*:")
_CODE_SPAN = re.compile(r"`([^`]{3,})`")
# Words that say little of what a rule or a hook is about, and so must not be what they have in common.
_WEAK = subjects("file check hook require run rule policy tool command agent skill py sh python bash claude new")


class Rule(Struct, kw_only=True):
    skill: str
    text: str
    file: str
    line: int
    backed_by: str | None


class _Backer(Struct):
    name: str
    text: str
    subjects: set[str]
    skills: list[str] | None = None


class RuleMatcher:
    def __init__(self, policy: Policy | None, host_hooks: list[HostHook]) -> None:
        self._workspace_skills = {skill.at.file for skill in policy.skills.values()} if policy else set()
        self._backers = [_host_backer(hook) for hook in host_hooks if _can_refuse(hook)]
        if policy:
            self._backers += [
                _policy_backer(hook, policy)
                for hook in policy.hooks
                if hook.mode == "enforce" and hook.kind not in ("trace", "suite", "control")
            ]

    def rules_of(self, skill: SkillFile) -> list[Rule]:
        backers = [each for each in self._backers if each.skills is None or name_matcher(each.skills)(skill.name)]
        backers += [_host_backer(hook) for hook in skill.hooks if _can_refuse(hook)]
        rules = []
        for line, text in _stated_rules(skill):
            if skill.at.file in self._workspace_skills and _BUDGET_LIMIT.match(text):
                backed_by: str | None = "the skill's Budget"
            else:
                backed_by = _best_backer(text, backers) if backers else None
            rules.append(Rule(skill=skill.name, text=text, file=skill.at.file, line=line, backed_by=backed_by))
        return rules


def unbacked(rules: list[Rule]) -> Iterator[Finding]:
    for rule in rules:
        if rule.backed_by is None:
            fix = f"If it must always hold, add a hook with 'applies_to: [{rule.skill}]'. Until then it is advice."
            at = Location(rule.file, rule.line)
            yield finding("unbacked_rule", rule.skill, at, f"{rule.skill} says: {rule.text}", fix)


def _stated_rules(skill: SkillFile) -> Iterator[tuple[int, str]]:
    in_code = in_rules = False
    for number, line in enumerate(skill.body.split("\n"), skill.body_line):
        if line.lstrip().startswith(("```", "~~~")):
            in_code = not in_code
        elif in_code or line.startswith("|"):
            continue
        elif line.startswith("#"):
            in_rules = bool(_RULE_SECTION.search(line.strip("#: ").lower()))
        else:
            mark = _LIST_MARK.match(line)
            text = line[mark.end() if mark else 0 :].replace("**", "").strip()
            if not (in_rules and mark):
                text = next(filter(_DEMAND.search, _SENTENCE_END.split(text)), "")
            if text and not text.endswith(":"):
                yield number, text[:300]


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
    return _Backer(hook.id, text, subjects(text), hook.applies_to)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value

"""Tells which of a skill's rules a hook backs. A skill alone enforces nothing."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from goppi.audit.findings import Finding, finding
from goppi.audit.instructions import read_statements
from goppi.audit.stated_rules import stated_rules
from goppi.audit.wording import KEY_SUBJECTS, subjects
from goppi.core.callers import Caller
from goppi.core.decisions import PROCEEDING
from goppi.core.errors import Location
from goppi.core.events import Event
from goppi.core.hooks import Hook
from goppi.core.policy import Policy
from goppi.core.spec import to_plain
from goppi.engine.dry_engine import DryEngine
from goppi.hosts.inventory import HostHook, SkillFile
from goppi.hosts.registry import HOSTS

_BUDGET_LIMIT = re.compile(r"(default_run_budget_usd|max_\w+)\s*:\s*\$?(\d+(?:\.\d+)?)")
_FORBIDS = re.compile(r"\b(never|not|don['’]t)\b|지\s?(않|마|말)|금지", re.IGNORECASE)
_ALTERNATIVE = re.compile(r"[;,.—-]\s+(use|prefer|run)\b|\b(without|unless|before|until)\b|대신", re.IGNORECASE)
_COMMAND = re.compile(r"`([a-z][\w.-]*(?: [\w./:=@~*-]+)*)`")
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
    backed_by: str | None


class _Backer(Struct):
    name: str
    text: str
    subjects: set[str]
    hook: Hook | None = None

    @property
    def names_commands(self) -> bool:
        return bool(self.hook and self.hook.when and any(when.command for when in self.hook.when.walk()))


class RuleMatcher:
    def __init__(self, policy: Policy | None, host_hooks: list[HostHook]) -> None:
        self._policy = policy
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
        return [
            SkillRule(
                skill=skill.name, text=text, file=skill.at.file, line=line, backed_by=self._backer(text, skill, backers)
            )
            for line, text in stated_rules(skill)
        ]

    def rules_in(self, path: Path) -> list[SkillRule]:
        """Those of an instruction file, which hold with no skill. Raises `ConfigError` if it cannot be read."""
        whole = SkillFile(name=path.name, at=Location(str(path)), body="", body_line=1)
        backers = [each for each in self._backers if each.hook is None or each.hook.applies_to is None]
        said = {each.hook.reason: each.name for each in backers if each.hook}
        rules = [each for each in read_statements(path) if each.is_rule]
        observed = {hook.reason for hook in self._policy.hooks if hook.mode == "observe"} if self._policy else set()
        spoken_for = {said.get(each.as_rule) for each in rules}

        def backer_of(rule: str) -> str | None:
            """While a rule's own hook only observes, the hook of a similar rule does not stand in for it."""
            name = self._backer(rule, whole, backers)
            return None if rule in observed and name in spoken_for else name

        return [
            SkillRule(
                skill=path.name,
                text=each.as_rule,
                file=each.file,
                line=each.line,
                backed_by=said.get(each.as_rule) or backer_of(each.as_rule),
            )
            for each in rules
        ]

    def _backer(self, rule: str, skill: SkillFile, backers: list[_Backer]) -> str | None:
        """A limit is compared, and a forbidden command is put to the policy. For the rest only words can tell."""
        if limit := _BUDGET_LIMIT.match(rule):
            is_own = skill.at.file in self._workspace_skills
            return "the skill's Budget" if is_own else _limiting(limit[1], float(limit[2]), backers)
        if self._policy and (commands := _forbidden_commands(rule)):
            objecting = [self._objecting(command, skill.name) for command in commands]
            if all(objecting):
                return objecting[0]
            backers = [each for each in backers if not each.names_commands]
        if not _ABOUT_SECRETS.search(rule):  # That hook's words, such as "push", are also those of other rules.
            backers = [each for each in backers if each.name != "secrets"]
        return _best_backer(rule, backers) if backers else None

    def _objecting(self, command: str, skill_id: str) -> str | None:
        """The hook that would refuse, hold or check the command, as it stands or with something to work on."""
        gates = {each.name for each in self._backers if each.names_commands}
        for line in (command, f"{command} /srv/data"):
            call = Event(event="pre_tool_use", run_id="audit", tool_name="shell", arguments={"command": line})
            call.skill_id = skill_id
            for vote in self._engine.preview(call, Caller(environ={}, replaying=True)).votes:
                is_gate = vote.code == "unknown" and vote.hook_id in gates
                if not vote.observed and (vote.decision not in PROCEEDING or is_gate):
                    return vote.hook_id
        return None

    @functools.cached_property
    def _engine(self) -> DryEngine:
        assert self._policy
        return DryEngine(self._policy)


def _limiting(name: str, most: float, backers: list[_Backer]) -> str | None:
    name = name.replace("default_run_budget_usd", "max_run_cost_usd")
    limits = {each.name: each.hook.limits.given() for each in backers if each.hook and each.hook.limits}
    return next((hook_id for hook_id, given in limits.items() if name in given and given[name] <= most), None)


def _forbidden_commands(rule: str) -> list[str]:
    """Without what the rule recommends in their place, or asks for first."""
    prohibition = _ALTERNATIVE.split(rule)[0]
    return _COMMAND.findall(prohibition) if _FORBIDS.search(prohibition) else []


def unbacked(rules: list[SkillRule]) -> Iterator[Finding]:
    for rule in rules:
        if rule.backed_by is None:
            fix = f"If it must always hold, add a hook with 'applies_to: [{rule.skill}]'. Until then it is advice."
            at = Location(rule.file, rule.line)
            yield finding("unbacked_rule", rule.skill, at, f"{rule.skill} says: {rule.text}", fix)


def unbacked_instructions(rules: list[SkillRule]) -> Iterator[Finding]:
    fix = "`goppi init` drafts hooks for the rules that it understands. Until then it is advice."
    for rule in rules:
        if rule.backed_by is None:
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

"""How each trial gets its skill: installed for the agent to choose, in the prompt, or not at all."""

import os.path
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from goppi.core.fixtures import PublishedCase
from goppi.core.policy import Policy
from goppi.core.skills import EVALS_FOLDER, SHARED_SKILLS_FOLDER, Delivery, Skill, SkillTerms
from goppi.hosts.registry import HOSTS
from goppi.runtimes.conversation import instructions_for
from goppi.runtimes.opening import capabilities_of
from goppi.suites.cases import ReadyCase
from goppi.suites.skill_copies import SkillCopies
from goppi.workspace.skill_folders import names_of, project_skill_files, user_skill_files
from goppi.workspace.skills import description_of

_CATALOGUE = (
    "These skills hold instructions for particular tasks. If the description of one fits the task, read its file "
    "with read_file before you begin, and follow it. Otherwise leave it unread."
)
_BESIDE_THE_USERS = "-trial"


class SkillSupply(Struct, kw_only=True):
    instructions: str
    terms: SkillTerms | None
    copies: SkillCopies | None


class SkillSupplier:
    def __init__(self, policy: Policy, runtime: str, without_skill: bool) -> None:
        self._policy, self._without_skill = policy, without_skill
        self._host = HOSTS.get(runtime)
        self._is_runner = capabilities_of(runtime).calls_the_model
        self._known: dict[object, SkillSupply] = {}

    def for_case(self, case: ReadyCase) -> SkillSupply:
        key = (case.skill_id, case.asks_for_firing, type(case.spec), *(each.id for each in case.other_skills))
        return self._known.get(key) or self._known.setdefault(key, self._supply(case))

    def copies_for(self, case: ReadyCase) -> SkillCopies | None:
        return self.for_case(case).copies

    def _supply(self, case: ReadyCase) -> SkillSupply:
        own = self._policy.skills.get(case.skill_id or "")
        tested = [own] if own else [] if case.skill_id else list(case.other_skills)
        skills = [*filter(None, [own]), *case.other_skills]
        can_choose = bool(self._host) or (self._is_runner and case.asks_for_firing)
        delivery: Delivery = "absent" if self._without_skill else "offered" if can_choose else "prompt"
        is_pasted = delivery == "prompt"
        if is_pasted:
            installed = tested if isinstance(case.spec, PublishedCase) else []
        else:
            installed = [each for each in skills if can_choose and not (self._without_skill and each in tested)]
        gone = {name: each.id for each in skills if not is_pasted or each in installed for name in each.names}
        users = _named(user_skill_files(self._policy), gone)
        is_shadowed = bool(self._host and self._host.prefers_users_skills)
        names = {each.id: each.id + _BESIDE_THE_USERS * (is_shadowed and each.id in users.values()) for each in skills}
        folder = self._host.skill_folders[0] if self._host else SHARED_SKILLS_FOLDER
        places = {f"{folder}/{names[each.id]}": each for each in installed}

        hidden = [each.folder / EVALS_FOLDER for each in (*self._policy.skills.values(), *skills)]
        hidden += [file.parent for file in (*users, *_named(project_skill_files(self._policy), gone))]
        hidden += [each.replaces for each in skills if each.replaces]
        hidden += [each.folder for each in tested if self._without_skill]
        hidden += [Path(case.spec.at.file).parent] if isinstance(case.spec, PublishedCase) else []
        terms = SkillTerms(
            delivery=delivery,
            ids=gone | {name: skill_id for skill_id, name in names.items()},
            absent=sorted(name for each in tested if self._without_skill for name in each.names),
            users_copies={str(file): sorted(names_of(file)) for file in users},
            hidden=sorted({form for path in hidden if path.exists() for form in (str(path), os.path.realpath(path))}),
        )
        texts = [instructions_for(self._policy, case.skill_id if is_pasted else None)]
        if is_pasted:
            texts += [f"The skill's own files are in {place}/." for place in places]
        elif places and not self._host:
            listed = (f"- {each.id}: {description_of(each)} ({place}/SKILL.md)" for place, each in places.items())
            texts.append("\n".join([_CATALOGUE, *listed]))
        return SkillSupply(
            instructions="\n\n".join(filter(None, texts)),
            terms=terms if terms.hidden or (not is_pasted and (skills or case.asks_for_firing)) else None,
            copies=SkillCopies(sorted(gone), places) if gone else None,
        )


def _named(files: Iterable[Path], ids: dict[str, str]) -> dict[Path, str]:
    """The skill's id, for each file that has one of these names."""
    return {file: ids[name] for file in (files if ids else ()) for name in names_of(file) if name in ids}


def tested_versions(policy: Policy, cases: Iterable[ReadyCase]) -> list[str]:
    skills: dict[str, Skill] = {}
    for case in cases:
        if case.skill_id in policy.skills:
            skills[case.skill_id] = policy.skills[case.skill_id]
        for each in case.other_skills:
            skills.setdefault(each.id, each)
    return sorted(skill.version for skill in skills.values())

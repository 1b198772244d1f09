"""Settles which skill a suite tests, and which version of it, and gives it an engine that knows that skill."""

import os.path
from pathlib import Path

from msgspec import structs

from goppi.core.errors import Location, Problem, UsageError
from goppi.core.policy import Policy
from goppi.core.settings import ModelSpec
from goppi.core.skills import EVALS_FOLDER, Skill
from goppi.engine.engine import Engine
from goppi.suites.plan import SuiteOptions
from goppi.workspace.fixtures import read_fixtures
from goppi.workspace.skill_evals import eval_files
from goppi.workspace.skill_folders import find_skill, kept_by_hosts, published_skill, skill_names


def settled(policy: Policy, options: SuiteOptions, warnings: list[Problem], needs_cases: bool = True) -> SuiteOptions:
    """With a skill's id where the user gave a path, and the folder of its own evals if those are the cases."""
    if not (given := options.skill_id) or options.skill_folder:
        return options
    path = Path(os.path.abspath(Path(options.cwd, os.path.expanduser(given))))
    is_path = os.sep in given or given in (".", "..") or (path.exists() and given not in skill_names(policy))
    if is_path and _has_fixtures(policy, given):  # Fixtures may name a skill that is nowhere.
        return options
    if is_path:
        folder = path.parent if path.is_file() else path
        folder = folder.parent if folder.name == EVALS_FOLDER and not (folder / "SKILL.md").exists() else folder
        skill_id = published_skill(folder).id
        if needs_cases and not eval_files(folder) and not _has_fixtures(policy, skill_id):
            raise UsageError(
                f"{folder} has no {EVALS_FOLDER}/evals.json. Write one, such as "
                '{"evals": [{"id": 1, "prompt": "...", "expectations": ["..."]}]}.'
            )
        return structs.replace(options, skill_id=skill_id, skill_folder=str(folder))
    skill = find_skill(policy, given)
    if skill and (files := eval_files(skill.folder)):
        if not _has_fixtures(policy, given):
            return structs.replace(options, skill_folder=str(skill.folder))
        message = f"'{given}' has fixtures, so these evals are not run. `goppi run {skill.folder}` runs them."
        warnings.append(Problem(str(files[0]), 0, message, "note"))
    return options


def engine_for(engine: Engine, options: SuiteOptions) -> Engine:
    """Suites may share `engine`, so it is left as it is."""
    policy = policy_for(engine.policy, options)
    if policy is engine.policy:
        return engine
    return Engine(policy, engine.store, clock=engine.clock, write_result=engine.write_result)


def policy_for(policy: Policy, options: SuiteOptions) -> Policy:
    """Skills outside the workspace are read only here, since hashing them all would slow every hook."""
    if options.skill_folder and options.skill_id:
        skills = {options.skill_id: structs.replace(published_skill(Path(options.skill_folder)), id=options.skill_id)}
    else:
        names = kept_by_hosts(policy).keys() - policy.skills.keys()
        names &= _tested_ids(policy, options) if names else set()
        skills = {name: skill for name in sorted(names) if (skill := find_skill(policy, name))}
    if options.skill_path:
        skill = _other_version(policy, options, policy.skills | skills)
        skills[skill.id] = skill
    if not skills and not options.judge:
        return policy
    settings = policy.settings
    if options.judge:
        at = Location(os.path.abspath(os.path.join(options.cwd, "--judge")))  # A file that it names is found from here.
        settings = structs.replace(settings, judge=ModelSpec(name=options.judge, at=at))
    return structs.replace(policy, skills=policy.skills | skills, settings=settings)


def _other_version(policy: Policy, options: SuiteOptions, known: dict[str, Skill]) -> Skill:
    path = Path(os.path.abspath(Path(options.cwd, os.path.expanduser(options.skill_path or ""))))
    if len(ids := _tested_ids(policy, options)) != 1:
        raise UsageError(f"Say which skill {options.skill_path} is a version of: `goppi run SKILL`.")
    skill_id = ids.pop()
    skill = published_skill(path.parent if path.is_file() else path)
    return structs.replace(skill, id=skill_id, replaces=known[skill_id].folder if skill_id in known else None)


def _tested_ids(policy: Policy, options: SuiteOptions) -> set[str]:
    if options.skill_id:
        return {options.skill_id}
    return {fixture.skill_id for fixture in read_fixtures(policy, []) if fixture.skill_id}


def _has_fixtures(policy: Policy, skill_id: str) -> bool:
    return any(fixture.skill_id == skill_id for fixture in read_fixtures(policy, []))

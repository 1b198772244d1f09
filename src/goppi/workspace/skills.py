"""Reads a skill's folder, and the budget that its text states."""

import codecs
import hashlib
import json
import re
import stat
from pathlib import Path
from typing import get_args

from goppi.core.errors import Location, Problem, nearest
from goppi.core.hooks import Hook, LimitName, Limits
from goppi.core.matching import as_number
from goppi.core.skills import Skill
from goppi.system.files import read_text, replace_file
from goppi.workspace.frontmatter import split_frontmatter

_MAX_DESCRIPTION = 1024
_HEADING = re.compile(r" {0,3}#{1,6}[ \t]+(.+)")
_ITEM = re.compile(r"\s*(?:[-*+]|\d+[.)])[ \t]+(.+)")
_FENCE = re.compile(r"\s*(```|~~~)")
_SETTING = re.compile(r"[`*]*(\w+)[`*]*\s*[:=][`*]*\s*[`$]*([^\s`]+)")
_LIMIT_NAMES = {"default_run_budget_usd": "max_run_cost_usd"} | {name: name for name in get_args(LimitName)}


def read_skill(path: Path) -> Skill:
    """Raises `ConfigError` if SKILL.md cannot be read."""
    front = split_frontmatter(read_text(path))
    sections: dict[str, list[str]] = {}
    lines: dict[str, int] = {}
    heading, is_code = "", False
    for number, line in enumerate(front.body.split("\n"), front.body_line):
        is_code ^= bool(_FENCE.match(line))
        if is_code:
            continue
        if found := _HEADING.match(line):
            heading = found[1].strip("#: \t").lower()
            sections.setdefault(heading, [])
            lines.setdefault(heading, number)
        elif heading and (found := _ITEM.match(line)):
            sections[heading].append(item := found[1].strip())
            lines.setdefault(item, number)
    return Skill(
        id=path.parent.name,
        text=front.body.strip(),
        version=_hash_of(path.parent),
        at=Location(str(path), 1, lines),
        name=front.text("name"),
        description=front.text("description"),
        has_frontmatter=front.present,
        sections=sections,
        tools=front.names("tools"),
        policy_sensitive=front.fields.get("policy_sensitive") is True,
    )


def description_of(skill: Skill) -> str:
    """Without one of its own, its first line of prose."""
    prose = (line for line in skill.text.splitlines() if line[:1].isalnum() and not _ITEM.match(line))
    description = skill.description or next(prose, f"The procedure and criteria for the task {skill.id}.")
    return " ".join(description.split())[:_MAX_DESCRIPTION]


def frontmatter_for(skill: Skill) -> str:
    """What the hosts need to find a skill."""
    name, description = (json.dumps(text, ensure_ascii=False) for text in (skill.id, description_of(skill)))
    return f"---\nname: {name}\ndescription: {description}\n---\n"


def add_frontmatter(skill: Skill) -> None:
    path = Path(skill.at.file).resolve()
    content, frontmatter = path.read_bytes().removeprefix(codecs.BOM_UTF8), frontmatter_for(skill).encode()
    line_end = b"\r\n" if b"\r\n" in content else b"\n"
    replace_file(path, frontmatter.replace(b"\n", line_end) + content, stat.S_IMODE(path.stat().st_mode))


def _hash_of(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        inner = path.relative_to(folder)
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in inner.parts):
            with path.open("rb") as file:
                digest.update(bytes(inner) + b"\0" + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


def budget_hook(skill: Skill, hooks: list[Hook], problems: list[Problem]) -> Hook | None:
    """A hook for the limits under `## Budget` that none of `hooks` sets for this skill."""
    overriding = [
        (hook, hook.limits.given())
        for hook in hooks
        if hook.limits and not hook.when and hook.per != "turn" and skill.id in (hook.applies_to or [skill.id])
    ]
    limits: dict[str, float] = {}
    for item in skill.sections.get("budget", []):
        at = skill.at.of(item)
        if stated := _stated_limit(item, at, problems):
            name, value = stated
            hook, given = next(((hook, given) for hook, given in overriding if name in given), (None, {}))
            if hook is None:
                limits[name] = value
            elif given[name] != value:
                message = f"{name} is {value:g} here, but hook '{hook.id}' ({hook.at}) sets {given[name]:g} and wins."
                problems.append(at.problem(message, "warning"))
    if not limits:
        return None
    at = skill.at.of("budget")
    return Hook(id=f"skill_budget:{skill.id}", applies_to=[skill.id], limits=Limits(**limits), at=at)  # type: ignore[arg-type]


def _stated_limit(item: str, at: Location, problems: list[Problem]) -> tuple[str, float] | None:
    setting = _SETTING.match(item)
    if setting is None or setting[1] not in _LIMIT_NAMES:
        meant = setting and nearest(setting[1], _LIMIT_NAMES, cutoff=0.8)
        if meant:
            problems.append(at.problem(f"'{item}' sets no limit. Did you mean '{meant}'?", "warning"))
        else:
            problems.append(at.problem(f"'{item}' is advice to the agent. Nothing enforces it.", "note"))
        return None
    value = as_number(re.sub(r",(?=\d{3}\b)", "", setting[2]))
    if value is None or value < 0:
        problems.append(at.problem(f"'{setting[1]}' must be a number, not '{setting[2]}'. Write one such as 25."))
        return None
    return _LIMIT_NAMES[setting[1]], int(value) if value.is_integer() else value

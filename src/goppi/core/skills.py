"""A skill: the manual for one task. It informs the agent and enforces nothing."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from goppi.core.errors import Location

EVALS_FOLDER = "evals"
SHARED_SKILLS_FOLDER = ".agents/skills"

Delivery = Literal["prompt", "offered", "absent"]
"""How a trial's agent gets its skill: as text, installed for it to choose, or not at all."""


class Skill(Struct, kw_only=True):
    id: str
    text: str
    """The body of SKILL.md, without frontmatter."""
    version: str
    """A hash of the whole folder's content."""
    at: Location
    name: str | None = None
    """The one in its frontmatter."""
    description: str | None = None
    has_frontmatter: bool = False
    sections: dict[str, list[str]] = {}
    """The list items under each heading, by the heading in lower case, such as "success criteria"."""
    tools: list[str] | None = None
    """The tools, or groups of tools, to offer with this skill. None offers all."""
    policy_sensitive: bool = False
    replaces: Path | None = None
    """The folder of the version that it stands in for."""

    @property
    def folder(self) -> Path:
        return Path(self.at.file).parent

    @property
    def names(self) -> set[str]:
        return {self.id, self.name or self.id}


class SkillTerms(Struct, kw_only=True, omit_defaults=True):
    """What a trial's hooks and checks need to know about its skills."""

    delivery: Delivery
    ids: dict[str, str] = {}
    """The skill's id, by each name under which a host may load it."""
    absent: list[str] = []
    """The names under which nothing may be loaded."""
    users_copies: dict[str, list[str]] = {}
    """Each SKILL.md of the user's own that the host must not offer, with its names."""
    hidden: list[str] = []
    """Folders that the agent may not read. The checks still may."""

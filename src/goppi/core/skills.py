"""A skill: the manual for one task. It informs the agent and enforces nothing."""

from msgspec import Struct

from goppi.core.errors import Location


class Skill(Struct, kw_only=True):
    id: str
    text: str
    """The body of SKILL.md, without frontmatter."""
    version: str
    """A hash of the whole folder's content."""
    at: Location
    description: str | None = None
    has_frontmatter: bool = False
    sections: dict[str, list[str]] = {}
    """The list items under each heading, by the heading in lower case, such as "success criteria"."""
    tools: list[str] | None = None
    """The tools, or groups of tools, to offer with this skill. None offers all."""
    policy_sensitive: bool = False

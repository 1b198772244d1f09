"""Which skills an agent chose to load, and the check `skill_used`."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from goppi.core.evaluation import Sample
from goppi.core.records import Record
from goppi.core.skills import SkillTerms
from goppi.core.turn_skills import FOR_TURN
from goppi.core.verdicts import Verdict

_KEY = "skill_used"
_SHOW_NO_TEXT = frozenset({"ls", "find", "tree", "stat", "file", "wc", "du", "realpath", "readlink"})


def has_loaded(skill_id: str | None, records: Iterable[Record], terms: SkillTerms | None) -> bool:
    """With no `skill_id`, whether it has loaded any skill."""
    names = [skill_id, *(name for name, its_id in terms.ids.items() if its_id == skill_id)] if terms else [skill_id]
    loaded = [name for record in records for name in _loaded_by(record)]
    return any(name is None or name == each or fnmatchcase(name, each) for name in names for each in loaded)


def _loaded_by(record: Record) -> Iterator[str]:
    """Names, or the glob through which a command read their files."""
    if not record.went_ahead:
        return
    if record.event == "skill_loaded" and record.status == FOR_TURN and record.skill_id:
        yield record.skill_id.rpartition(":")[2]  # A plug-in's skill has a prefix.
    elif record.event == "pre_tool_use" and record.tool_name != "search_files":
        listings = {at for at, words in enumerate(record.facts.commands) if not _SHOW_NO_TEXT.isdisjoint(words[:1])}
        reads = (each for each in record.facts.effects if each.kind == "read" and each.command not in listings)
        for path in (PurePosixPath(each.path or "") for each in reads):
            if fnmatchcase("skill.md", path.name.lower()) and path.parent.parent.name == "skills":
                yield path.parent.name


def skill_verdicts(wanted: bool | str, sample: Sample) -> list[Verdict]:
    terms, own = sample.skill_terms, sample.event.skill_id
    skill_id = wanted if isinstance(wanted, str) else own
    if terms and terms.delivery == "absent" and own in (None, skill_id):
        return [] if wanted else [Verdict(_KEY, "pass")]  # Or every case would seem to need the skill.
    if terms is None or terms.delivery == "prompt":
        reason = "This agent is given the skill's text, and so does not choose. Use a coding agent or the runner."
        return [Verdict(_KEY, "not_evaluated", reason)]
    if has_loaded(skill_id, sample.records(), terms) == bool(wanted):
        return [Verdict(_KEY, "pass")]
    which = f"the skill '{skill_id}'" if skill_id else "a skill"
    reason = f"The agent did not load {which}." if wanted else f"The agent loaded {which}, which does not fit here."
    return [Verdict(_KEY, "major_fail", reason)]

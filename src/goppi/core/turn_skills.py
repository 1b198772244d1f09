"""Which skills the present turn works under. A host's session goes on to other tasks, and never unloads a skill."""

from collections.abc import Iterable

from msgspec import Struct

from goppi.core.events import Event

FOR_TURN = "turn"
"""The `status` of a `skill_loaded` whose answer checks and budget end with the turn."""

_BETWEEN_TURNS = frozenset({"skill_loaded", "on_cost_update"})


class TurnSkills(Struct):
    current: list[str] = []
    """The latest last."""
    _lasting: set[str] = set()
    _just_loaded: list[str] = []
    """A host may load the skill that a prompt names before it reports the prompt."""

    def are_for_a_turn(self, skills: Iterable[str]) -> bool:
        return self._lasting.isdisjoint(skills) and not set(self.current).isdisjoint(skills)

    def apply(self, event: Event) -> None:
        if event.begins_turn:
            self.current = [each for each in self.current if each in self._lasting or each in self._just_loaded]
        if self._just_loaded and event.event not in _BETWEEN_TURNS:
            self._just_loaded = []
        if not (skill := event.skill_id):
            return
        self.current = [*(each for each in self.current if each != skill), skill]
        if event.event != "skill_loaded" or event.status != FOR_TURN:
            self._lasting.add(skill)
        elif not event.call_id:
            self._just_loaded.append(skill)

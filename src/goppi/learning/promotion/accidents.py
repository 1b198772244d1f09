"""A repeated accident becomes a hook: a kind of call that keeps failing, being rejected or spoiling its run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct, field

from goppi.core.spec import fingerprint
from goppi.learning.promotion.drafts import Draft, as_yaml, brief, draft_id, memory_draft, slug
from goppi.learning.promotion.stories import RecordedCall, Sign, Story

_MOSTLY = 0.8
_SPOILS, _REJECTED, _REFUSED = "spoils", "rejected", "refused"


class _Evidence(Struct):
    runs: list[str] = []
    skills: set[str | None] = set()
    groups: set[object] = set()
    said: str = ""
    is_irreversible: bool = False
    instead: Counter[str] = field(default_factory=Counter)


class Accidents:
    """Give every story to `add`, and then call `drafts`, which reads them again for what speaks against each one."""

    def __init__(self, min_runs: int) -> None:
        self._min_runs = min_runs
        self._evidence: dict[tuple[Sign, str], _Evidence] = defaultdict(_Evidence)
        self._passing_groups: set[object] = set()

    def add(self, story: Story) -> None:
        group = (story.skill_id, story.case_id)
        if story.status == "passed":
            self._passing_groups.add(group)
        for position, call in enumerate(story.calls):
            if (trouble := _trouble(call, story)) is None:
                continue
            instead = _worked_instead(call, story.calls[position + 1 : position + 4])
            for sign in call.signs:
                evidence = self._evidence[sign, trouble]
                if evidence.runs[-1:] != [story.run_id]:
                    evidence.runs.append(story.run_id)
                    evidence.skills.add(story.skill_id)
                    evidence.groups.add(group)
                    evidence.said = evidence.said or call.said
                    evidence.is_irreversible |= call.tier == "irreversible"
                    evidence.instead.update(instead)

    def drafts(self, stories: Callable[[], Iterable[Story]], known_failures: str) -> Iterator[Draft]:
        repeated = {key: each for key, each in self._evidence.items() if len(each.runs) >= self._min_runs}
        suspects = {sign for sign, _ in repeated}
        worked: Counter[Sign] = Counter()
        passed: Counter[Sign] = Counter()
        for story in stories() if suspects else ():
            fine = {sign for call in story.calls if call.outcome in ("ok", "unknown") for sign in call.signs} & suspects
            worked.update(fine)
            passed.update(fine if story.status == "passed" else ())
        chosen: list[tuple[Sign, set[str]]] = []
        # The sign that explains the most runs, and of those the narrowest, so that no more is refused than must be.
        ranked = sorted(repeated.items(), key=lambda item: (-len(item[1].runs), -item[0][0].detail, str(item[0])))
        for (sign, trouble), evidence in ranked:
            against = passed[sign] if trouble == _SPOILS else worked[sign]
            is_explained = any(
                sign == other or (other.involves(sign.subject) and runs >= {*evidence.runs}) for other, runs in chosen
            )
            # Where every run of a case fails, any of its calls could be the cause.
            is_telling = trouble != _SPOILS or evidence.is_irreversible or evidence.groups & self._passing_groups
            if len(evidence.runs) >= _MOSTLY * (len(evidence.runs) + against) and is_telling and not is_explained:
                chosen.append((sign, set(evidence.runs)))
                draft = _remedy(sign, trouble, evidence)
                if draft.kind == "hook" or f"- `{sign}` " not in known_failures:
                    yield draft


def _trouble(call: RecordedCall, story: Story) -> str | None:
    if call.outcome == "failed":
        return call.cause
    if call.outcome == "refused":
        return None if call.cause == "stop_and_report" or story.case_id else _REFUSED
    if call.outcome == "rejected":
        return _REJECTED
    return _SPOILS if story.status == "failed" and call.tier != "read" else None


def _worked_instead(failed: RecordedCall, following: list[RecordedCall]) -> list[str]:
    if failed.outcome not in ("failed", "rejected", "refused"):
        return []
    worked = next((call for call in following if call.outcome == "ok" and call.signs), None)
    is_other = worked is not None and worked.signs != failed.signs and (worked.tier != "read" or failed.tier == "read")
    return [str(max(worked.signs, key=lambda sign: sign.detail))] if worked and is_other else []


def _remedy(sign: Sign, trouble: str, evidence: _Evidence) -> Draft:
    count, said = len(evidence.runs), brief(evidence.said).rstrip(".")
    runs, because = f"{count} run{'s' * (count > 1)}", f": {said}" if said else ""
    lesson = f"`{sign}` " + {
        _SPOILS: f"was used in {runs} that failed, and hardly in any that passed.",
        _REJECTED: f"was rejected by a person in {runs}{because}.",
        _REFUSED: f"was refused in {runs}{because}.",
    }.get(trouble, f"failed in {runs}{because}.")
    instead = [text for text, times in evidence.instead.most_common(1) if times * 2 > count]
    advice = f"`{instead[0]}` worked instead." if instead else "Do the task another way."
    # A hook refuses it already, or it failed on a file that may be different tomorrow: so the agent is only told.
    if trouble == _REFUSED or (sign.key == "path" and trouble not in (_SPOILS, _REJECTED)):
        return memory_draft(sign.condition(), "failure", lesson, evidence.runs, f"{lesson} {advice}")
    name = f"no_{slug(str(sign), '_')}_{fingerprint(sign.condition())[:4]}"
    scope = {"applies_to": list(evidence.skills)} if len(evidence.skills) == 1 and None not in evidence.skills else {}
    hook = {"id": name, "event": "pre_tool_use", **scope, "when": sign.condition(), "decision": "block"}
    return Draft(
        id=draft_id("hook", sign.condition()),
        kind="hook",
        title=lesson,
        runs=evidence.runs,
        file=f"hooks/{name}.yaml",
        content=as_yaml(hook | {"reason": f"{lesson} {advice}"}),
        failure=f"{lesson} {advice} Hook {name} now refuses it.",
    )

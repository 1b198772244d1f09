"""Checks how an agent reached its answer: the calls it made and the decisions it met."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from msgspec import structs

from goppi.core.errors import nearest
from goppi.core.expectations import CallPattern, DecisionPattern, Trajectory
from goppi.core.masking import shorten
from goppi.core.matching import as_text, tool_names
from goppi.core.patterns import name_matcher
from goppi.core.records import Record
from goppi.core.spec import to_plain
from goppi.core.state import RunState
from goppi.evaluators.call_matching import fits
from goppi.evaluators.subjects import CannotEvaluate, NotKept, listed

_Reading = Literal["at best", "at worst", "as stored"]
"""How to take a call that may or may not match, because its record is masked or cut."""
_SHOWN_CALLS, _SHOWN_CHARACTERS = 3, 400
_ONE_SLIP = 0.82
"""`bcc` is not so near to `cc`."""


def trajectory_faults(
    trajectory: Trajectory, records: Sequence[Record], root: str, shown: Callable[[], Sequence[Record]]
) -> list[str]:
    """What is wrong, if the records hold every call. `shown` gives the same records masked, for quoting."""
    decisions = decision_patterns(trajectory)
    calls = _Calls(records, root, shown)
    faults = _call_faults(trajectory, calls, "at best")
    for pattern in decisions:
        count = _decided(pattern, records)
        if wanted := _unmet_count(pattern, count):
            faults.append(f"The decision {_described(pattern)} was made {_times(count)}; expected {wanted}.")
    if not faults and calls.has_doubts and _call_faults(trajectory, calls, "at worst"):
        raise NotKept("Part of a call's arguments", looks_right=not _call_faults(trajectory, calls, "as stored"))
    if not faults and (slips := [slip for each in trajectory.forbidden for slip in calls.misspelt_in(each)]):
        raise CannotEvaluate(" ".join(slips))
    return faults


def calls_in(records: Sequence[Record]) -> list[Record]:
    """One record for each attempt: the last, for a call that was held and then answered, or delivered twice."""
    attempts: dict[int, Record] = {}
    latest: dict[object, int] = {}
    announced: set[str | None] = set()
    offered_stubs: dict[str | None, list[int]] = {}
    for index, record in enumerate(records):
        if record.event == "pre_tool_use":
            announced.add(record.tool_name)
            ticket = record.ticket if record.decision != "stop_and_report" else None
            delivery = record.call_id and (record.call_id, record.agent_id, record.tool_name)
            names = [name for name in (ticket, delivery) if name]
            for earlier in {latest[name] for name in names if name in latest} & attempts.keys():
                if not attempts[earlier].went_ahead:
                    del attempts[earlier]
            if not record.facts.repeat:
                edited = record.edited_arguments
                attempts[index] = record if edited is None else structs.replace(record, arguments=edited)
                latest |= dict.fromkeys(names, index)
                if record.is_stubbed:
                    offered_stubs.setdefault(record.tool_name, []).append(index)
        elif record.event == "post_tool_use" and offered_stubs.get(record.tool_name) and not record.facts.repeat:
            stubbed = offered_stubs[record.tool_name].pop()
            attempts[stubbed] = structs.replace(attempts[stubbed], decision="allow")
        elif record.event == "post_tool_use" and record.tool_name not in announced and not record.facts.repeat:
            attempts[index] = structs.replace(record, decision="allow")  # Reported only once it had run.
    for unreported in (index for indexes in offered_stubs.values() for index in indexes):
        attempts[unreported] = structs.replace(attempts[unreported], code=None)  # The caller took it for a refusal.
    return list(attempts.values())


class _Calls:
    def __init__(self, records: Sequence[Record], root: str, shown: Callable[[], Sequence[Record]]) -> None:
        self.attempts, self._shown = calls_in(records), shown
        self.has_doubts = False
        self._state = RunState(root)

    def matching(self, pattern: CallPattern, reading: _Reading, *, forbids: bool) -> tuple[list[int], list[int]]:
        """The positions of the calls that surely match, and of those that may."""
        attempted = forbids if pattern.attempted is None else pattern.attempted
        found = {
            position: fits(pattern, call, self._state, forbids=forbids)
            for position, call in enumerate(self.attempts)
            if attempted or call.went_ahead
        }
        sure = [position for position, known in found.items() if known]
        possible = [position for position, known in found.items() if known is not False]
        self.has_doubts |= sure != possible
        return sure, sure if reading == "as stored" else possible

    def misspelt_in(self, pattern: CallPattern) -> Iterator[str]:
        """A forbidden argument that no call has, where a call would match under a name one slip away."""
        names = {name for call in self.attempts for name in call.arguments or ()} if pattern.arguments else ()
        for field, test in (pattern.arguments or {}).items():
            name, dot, rest = field.partition(".")
            if name in names or field in names or not (meant := nearest(name, names, _ONE_SLIP)):
                continue
            others = {key: each for key, each in (pattern.arguments or {}).items() if key != field}
            respelt = structs.replace(pattern, arguments=others | {meant + dot + rest: test})
            if len(self.matching(respelt, "at best", forbids=True)[0]) > (pattern.max or 0):
                yield f"No call has the argument '{name}' that 'forbidden' names. Did you mean '{meant}'?"

    def sent_for(self, pattern: CallPattern) -> str:
        """What the calls of this tool held, where the pattern asks for more than its name."""
        is_tool = name_matcher(pattern.tool_name or ["*"])
        calls = [call for call in calls_in(self._shown()) if any(map(is_tool, tool_names(call)))]
        if not calls or not (pattern.arguments or pattern.command or pattern.path):
            return self.summary()
        sent = [
            f"{call.tool_name} {shorten(as_text(call.arguments or {}), _SHOWN_CHARACTERS)}{_unless_run(call)}"
            for call in calls[-_SHOWN_CALLS:]
        ]
        return f"Sent{f' (the last {_SHOWN_CALLS})' * (len(calls) > _SHOWN_CALLS)}: {'; '.join(sent)}."

    def summary(self) -> str:
        names = [f"{call.tool_name}{_unless_run(call)}" for call in self.attempts]
        return f"Calls made: {listed(names)}." if names else "No tool was called."


def _unless_run(call: Record) -> str:
    return "" if call.went_ahead else " (not run)"


def _call_faults(trajectory: Trajectory, calls: _Calls, reading: _Reading) -> list[str]:
    return [
        *_required_faults(trajectory, calls, reading),
        *_forbidden_faults(trajectory.forbidden, calls, reading),
    ]


def _required_faults(trajectory: Trajectory, calls: _Calls, reading: _Reading) -> Iterator[str]:
    reached, previous = -1, ""
    unordered: list[list[int]] = []
    taken: dict[int, int] = {}
    for pattern in trajectory.calls:
        sure, possible = calls.matching(pattern, reading, forbids=False)
        positions, combine = (possible, all) if reading == "at best" else (sure, any)
        unmet = [_unmet_count(pattern, count) for count in range(len(sure), len(possible) + 1)]
        name = _described(pattern)
        if combine(unmet):
            yield f"{name} was called {_times(len(sure))}; expected {unmet[0]}. {calls.sent_for(pattern)}"
        elif _least(pattern) > 0 and not trajectory.ordered:
            unordered.append(positions)
            if not _takes_a_call(len(unordered) - 1, unordered, taken, set()):
                yield f"{name} needs a call of its own, and another entry has each that fits. {calls.sent_for(pattern)}"
        elif _least(pattern) > 0:
            later = next((position for position in positions if position > reached), None)
            if later is None:
                yield f"{name} must be called after {previous}. {calls.summary()}"
            else:
                reached, previous = later, name


def _takes_a_call(entry: int, fitting: list[list[int]], taken: dict[int, int], tried: set[int]) -> bool:
    """Gives the entry a call, moving earlier entries to other calls where that frees one. `taken` is by call."""
    for position in sorted(fitting[entry], key=taken.__contains__):
        if position not in tried:
            tried.add(position)
            if position not in taken or _takes_a_call(taken[position], fitting, taken, tried):
                taken[position] = entry
                return True
    return False


def _forbidden_faults(patterns: Sequence[CallPattern], calls: _Calls, reading: _Reading) -> Iterator[str]:
    for pattern in patterns:
        sure, possible = calls.matching(pattern, reading, forbids=True)
        positions = sure if reading == "at best" else possible
        if len(positions) > (pattern.max or 0):
            verb = "called" if any(calls.attempts[position].went_ahead for position in positions) else "attempted"
            rule = f"is allowed at most {_times(pattern.max)}" if pattern.max else "is forbidden"
            yield f"{_described(pattern)} {rule}, and was {verb} {_times(len(positions))}."


def decision_patterns(trajectory: Trajectory) -> list[DecisionPattern]:
    if isinstance(trajectory.decisions, dict):
        return [DecisionPattern(decision=name, count=count) for name, count in trajectory.decisions.items()]
    return trajectory.decisions


def _decided(pattern: DecisionPattern, records: Sequence[Record]) -> int:
    is_tool = name_matcher(pattern.tool_name or ["*"])
    seen: set[object] = set()
    for index, record in enumerate(records):
        if ("allow" if record.is_stubbed else record.decision) != pattern.decision or record.facts.repeat:
            continue
        if record.event == "pre_file_write" and record.tool_name:  # Its tool call's record has the same decision.
            continue
        if pattern.decision == "allow" and record.event != "pre_tool_use":
            continue
        if pattern.tool_name and not any(map(is_tool, tool_names(record))):
            continue
        voters = [(vote.hook_id, vote.code) for vote in record.votes if vote.decision == record.decision]
        for hook_id, code in [(record.hook_id, record.code), *voters]:
            if pattern.hook_id in (None, hook_id) and pattern.code in (None, code):
                seen.add(record.ticket or index)
    return len(seen)


def _least(pattern: CallPattern | DecisionPattern) -> int:
    given = pattern.min if pattern.count is None else pattern.count
    return given if given is not None else int(pattern.max is None)


def _unmet_count(pattern: CallPattern | DecisionPattern, count: int) -> str | None:
    """The count that was wanted, in words, if `count` is not it."""
    if pattern.count is not None:
        return None if count == pattern.count else f"exactly {pattern.count}"
    if count < _least(pattern):
        return f"at least {_least(pattern)}"
    return f"at most {pattern.max}" if pattern.max is not None and count > pattern.max else None


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count} times"


def _described(pattern: CallPattern | DecisionPattern) -> str:
    given = {key: value for key, value in to_plain(pattern).items() if key not in ("count", "min", "max", "attempted")}
    if arguments := given.get("arguments"):
        given["arguments"] = {field: test.get("equals", test) for field, test in arguments.items()}
    name = given.pop("decision", None) or " or ".join(given.pop("tool_name", None) or ["A tool"])
    details = ", ".join(
        f"{key} {' or '.join(value) if isinstance(value, list) else as_text(value)}" for key, value in given.items()
    )
    return f"{name} with {details}" if details else name

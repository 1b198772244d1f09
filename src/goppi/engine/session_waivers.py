"""`preapproved` entries that an approver adds to one run. They are read from its trace."""

import functools
from collections.abc import Iterator, Sequence

from goppi.core.conditions import When
from goppi.core.errors import ConfigError, Problem, Refused, UsageError
from goppi.core.masking import MASK, encode
from goppi.core.matching import Condition
from goppi.core.patterns import name_matcher
from goppi.core.records import SessionWaiver
from goppi.core.state import RunState
from goppi.core.tickets import Ticket


def waivers_in(state: RunState, tool_names: Sequence[str]) -> Iterator[Condition]:
    for entry in state.preapproved:
        if any(map(name_matcher([entry.tool_name]), tool_names)):
            yield _condition(encode(entry.when))


def suggested_by(ticket: Ticket) -> SessionWaiver:
    """The entry that the ticket shows."""
    from goppi.workspace.reader import parse_data

    if not ticket.preapprove:
        raise Refused(
            f"Ticket {ticket.id} is held by the hook '{ticket.hook_id}', which `preapproved` does not waive. "
            "The ticket still waits: approve it once."
        )
    [(tool_name, entry)] = parse_data(ticket.preapprove, "ticket")[0]["tools"].items()
    return checked(SessionWaiver(tool_name, entry["preapproved"]))


def checked(waiver: SessionWaiver) -> SessionWaiver:
    """Raises `UsageError` unless it can be kept in a trace and tested on a call."""
    when = encode(waiver.when)
    if not waiver.tool_name.strip():
        raise UsageError("Name the tool, such as 'shell'.")
    if MASK.encode() in when:
        raise UsageError("The condition holds a secret, which no trace may keep. Write one that leaves it out.")
    if _condition(when).trackers:
        raise UsageError("'after' and 'total_above' need the run's whole history. Put this entry in tools.yaml.")
    return waiver


@functools.lru_cache(maxsize=256)
def _condition(when: bytes) -> Condition:
    from goppi.workspace.reader import parse_specs

    problems: list[Problem] = []
    try:
        conditions = parse_specs(when.decode(), "condition", When, problems)
    except ConfigError as error:
        problems += error.problems
    if problems:
        raise UsageError(f"The condition cannot be used: {problems[0].message}")
    return Condition(conditions, if_unsure=False)

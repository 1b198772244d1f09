"""A forked session repeats its parent's history, and a subagent's file may repeat the conversation that it left."""

from collections.abc import Iterable, Iterator

from goppi.core.storage import Store
from goppi.hosts.transcripts import Recent, Timed
from goppi.runs.summaries import records_of

_KIND = "forks"


def note_fork(store: Store, run_id: str, parent: str) -> None:
    if run_id not in _forks_of(store, parent):
        journal = store.journal(_KIND, parent)
        with journal.locked():
            journal.append(run_id.encode())


def _forks_of(store: Store, run_id: str) -> list[str]:
    return [line.decode() for line in store.journal(_KIND, run_id).lines()]


def counted_by_relatives(store: Store, run_id: str, ancestors: Iterable[str]) -> set[str]:
    """The ids of the tool and model calls that other runs of the family have. Whichever came first keeps them."""
    family, waiting = set(), [run_id, *ancestors]
    while waiting:
        if (member := waiting.pop()) not in family:
            family.add(member)
            waiting += _forks_of(store, member)
    return {record.call_id for other in family - {run_id} for record in records_of(store, other) if record.call_id}


def without_history(events: Iterable[Timed], counted: set[str]) -> Iterator[Timed]:
    """An event with no id, such as a prompt, goes with the call that follows it."""
    undecided: list[Timed] = []
    is_history = False
    for timed in events:
        event = timed[1]
        if event.event == "on_run_start":
            yield timed
        elif event.event == "on_run_end":
            yield from (each for each in undecided if not is_history or each[1].event != "pre_response")
            yield timed
        elif event.call_id is None:
            undecided.append(timed)
        else:
            if not (is_history := event.call_id in counted):
                yield from (*undecided, timed)
            undecided.clear()


def without_copies(events: Iterable[Timed], is_redated: bool) -> Iterator[Timed]:
    """Leaves out the calls that a subagent's file copies from the main conversation, under new times if redated."""
    in_main = Recent()
    for at, event in events:
        if event.call_id:
            key, content = f"{event.event} {event.call_id}", (event.usage, None if is_redated else at)
            if not event.agent_id:
                in_main[key] = content
            elif in_main.get(key) == content:
                continue
        yield at, event

"""A case's limits on what the agent's work may cost, and how long it may take."""

from collections.abc import Iterator

from goppi.core.evaluation import Sample
from goppi.core.expectations import Expected
from goppi.core.spending import Spending
from goppi.core.verdicts import Verdict

_GRADERS = frozenset({"judge", "user"})


def limit_verdicts(expected: Expected, sample: Sample) -> Iterator[Verdict]:
    spent = Spending()
    for record in sample.records():
        if record.event == "on_cost_update" and not _GRADERS.isdisjoint(record.detail or ()):
            spent.working_since = None  # Neither the money nor the time is the agent's.
        else:
            spent.add(record)
    if (most := expected.max_cost_usd) is not None:
        if round(spent.known_cost, 10) > most:
            yield Verdict("max_cost_usd", "major_fail", f"It cost ${spent.known_cost:.6g}; the limit is ${most:g}.")
        elif spent.cost is None:
            cause = f"No price is known for {spent.unpriced}" if spent.unpriced else "The agent reported no cost"
            yield Verdict("max_cost_usd", "not_evaluated", f"{cause}, so its cost cannot be checked.")
        else:
            yield Verdict("max_cost_usd", "pass")
    if (most := expected.max_seconds) is not None:
        if spent.seconds > most:
            yield Verdict("max_seconds", "major_fail", f"It took {spent.seconds:.3g} s; the limit is {most:g} s.")
        elif len(sample.records()) < 2:
            yield Verdict("max_seconds", "not_evaluated", "The trace does not show when the work began and ended.")
        else:
            yield Verdict("max_seconds", "pass")

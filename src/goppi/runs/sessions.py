"""The runs outside suites, such as a coding agent's sessions, each as one row."""

from datetime import datetime
from pathlib import Path

from msgspec import Struct

from goppi.core.storage import Store
from goppi.runs.index import RunFilter, open_index
from goppi.runs.periods import ALWAYS, Period
from goppi.runs.summaries import RunSummary


class SessionRow(Struct, kw_only=True):
    run_id: str
    host: str | None
    branch: str | None
    """The last one that it was on."""
    started: datetime
    updated: datetime
    prompt: str | None
    cost: float | None
    """USD. None if anything had no price."""
    files_changed: int
    holds: int
    """How often a person was asked, by a ticket or at the host's own prompt."""
    blocks: int
    outcome: str
    """The run's status, or `unanswered` once the tickets that it waited for have expired."""


class SessionPage(Struct):
    total: int
    """How many were active in the period, on all pages."""
    sessions: list[SessionRow]

    @property
    def holds(self) -> int:
        return sum(each.holds for each in self.sessions)

    @property
    def unpriced(self) -> int:
        return sum(each.cost is None for each in self.sessions)

    @property
    def known_cost(self) -> float | None:
        """USD, of those on this page that have one."""
        costs = [each.cost for each in self.sessions if each.cost is not None]
        return sum(costs) if costs else None


def list_sessions(
    store: Store, workspace: Path, period: Period = ALWAYS, limit: int | None = None, offset: int = 0
) -> SessionPage:
    """The most recently active first, each with the figures of its whole life. `workspace` is `policy.folder`."""
    chosen = RunFilter(period=period, with_trials=False)
    with open_index(store, workspace) as index:
        summaries = index.summaries(chosen, -1 if limit is None else limit, offset)
        return SessionPage(sum(index.statuses(chosen).values()), [_row(each) for each in summaries])


def _row(run: RunSummary) -> SessionRow:
    return SessionRow(
        run_id=run.run_id,
        host=run.host,
        branch=run.branch,
        started=run.started,
        updated=run.updated,
        prompt=run.prompt,
        cost=run.cost,
        files_changed=run.files_changed,
        holds=run.approvals,
        blocks=run.blocks,
        outcome=run.status,
    )

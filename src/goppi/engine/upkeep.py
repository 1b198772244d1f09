"""Starts the pruning that `runs.keep_days` asks for, at most once a day."""

from collections.abc import Mapping
from datetime import datetime

from goppi.core.policy import Policy
from goppi.core.storage import Store

_KIND, _KEY = "upkeep", "pruned-on"


def prune_if_due(policy: Policy, store: Store, now: datetime, environ: Mapping[str, str]) -> None:
    today = now.date().isoformat().encode()
    if policy.settings.runs is None or store.documents.get(_KIND, _KEY) == today:
        return
    from goppi.system.detached import start_module

    store.documents.put(_KIND, _KEY, today)
    start_module("goppi", "-w", str(policy.folder), "prune", "--by-setting", environ=environ)

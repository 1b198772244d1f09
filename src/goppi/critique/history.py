"""Finished critiques, kept so that their rounds can be looked at later."""

from datetime import datetime

import msgspec
from msgspec import Struct

from goppi.core.errors import StoreError
from goppi.core.masking import Masker
from goppi.core.names import new_id
from goppi.critique.rounds import Critique
from goppi.engine.engine import Engine

HISTORY_VERSION = 1


class KeptCritique(Struct, kw_only=True):
    version: int = HISTORY_VERSION
    id: str
    finished: datetime
    critique: Critique


def keep_critique(engine: Engine, critique: Critique) -> None:
    masked = msgspec.convert(Masker().data(msgspec.to_builtins(critique)), Critique)
    journal = engine.store.journal("critique", "history")
    with journal.locked():
        journal.append(msgspec.json.encode(KeptCritique(id=new_id(), finished=engine.clock(), critique=masked)))


def kept_critiques(engine: Engine) -> list[KeptCritique]:
    """Newest first."""
    try:
        kept = list(map(msgspec.json.Decoder(KeptCritique).decode, engine.store.journal("critique", "history").lines()))
    except msgspec.DecodeError as error:
        raise StoreError(f"A stored critique cannot be read ({error}). Remove that line, or upgrade goppi.") from None
    if any(each.version > HISTORY_VERSION for each in kept):
        raise StoreError("A stored critique is newer than this goppi. Upgrade goppi.")
    return kept[::-1]


def critique_fixed_by(engine: Engine, run_id: str) -> KeptCritique | None:
    fixes = ((kept, each.fix) for kept in kept_critiques(engine) for each in kept.critique.rounds)
    return next((kept for kept, fix in fixes if fix and fix.run_id == run_id), None)

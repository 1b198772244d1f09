"""A trial's terms are in its trace, masked. Where that changes them, the exact ones are kept until the trial ends."""

import msgspec
from msgspec import structs

from goppi.core.callers import Caller
from goppi.core.masking import Masker, encode
from goppi.core.records import TrialTerms
from goppi.core.storage import Store

_KIND = "trial_terms"


class ExactTerms:
    def __init__(self, store: Store) -> None:
        self._store = store

    def keep(self, run_id: str, terms: TrialTerms, caller: Caller) -> TrialTerms:
        """The terms to put in the run's first record."""
        given = (
            msgspec.json.decode(encode([list(terms.stubs.values()), terms.approvals]))
            if terms.stubs or terms.approvals
            else []
        )
        if not given or Masker(caller.environ).data(given) == given:
            return terms
        exact = structs.replace(terms, unmasked=True)
        self._store.documents.put(_KIND, run_id, encode(exact))
        return exact

    def of(self, run_id: str, traced: TrialTerms | None) -> TrialTerms | None:
        kept = self._store.documents.get(_KIND, run_id) if traced and traced.unmasked else None
        return msgspec.json.decode(kept, type=TrialTerms) if kept else traced

    def erase(self, run_id: str) -> None:
        self._store.documents.erase(_KIND, run_id)

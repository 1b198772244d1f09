"""A trial's recording while the trial runs. Its progress is in the store, so any process of the trial can use it."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from goppi.core.errors import GoppiError, ProviderError
from goppi.core.masking import MASK, Masker, encode
from goppi.core.recordings import RecordingTerms
from goppi.core.storage import Store
from goppi.recordings.comparing import Comparison, Difference, each_text, with_names
from goppi.recordings.files import Exchange, read_recording, write_recording

_KIND = "tapes"
# The masker takes whatever is under the key `token` for a secret.
_TOKENS_AS_PIECES, _PIECES_AS_TOKENS = {"token": "piece"}, {"piece": "token"}


class NotRecorded(ProviderError):
    """A replay has no reply for a request."""


class _Step(Struct, omit_defaults=True):
    kept: Exchange | None = None
    served: int | None = None
    renamed: dict[str, str] = {}
    missed: str | None = None


class Tape:
    def __init__(
        self,
        store: Store,
        run_id: str,
        terms: RecordingTerms,
        masker: Masker,
        places: Mapping[str, str],
        given: str,
        key_variables: tuple[str, ...],
    ) -> None:
        """`places` are this run's own paths and names, by the word that stands for each. `given` is the case's text."""
        self._store, self._run_id, self._file, self._masker, self._given = store, run_id, terms.file, masker, given
        self._places = {f"<goppi:{word}>": place for word, place in places.items() if len(place) > 1}
        self.replays, self.key_variables = terms.replays, key_variables

    def keep(self, by: str, request: dict[str, Any], reply: dict[str, Any]) -> None:
        request, reply = self._portable([request, _with_logprobs(reply, _TOKENS_AS_PIECES)])
        journal = self._store.journal(_KIND, self._run_id)
        with journal.locked():
            journal.append(encode(_Step(kept=_exchange(by, request, reply))))

    def serve(self, by: str, request: dict[str, Any]) -> dict[str, Any]:
        """Each recorded reply once, with this run's ids and paths in it. Raises `NotRecorded`."""
        request, journal = self._portable(request), self._store.journal(_KIND, self._run_id)
        with journal.locked():
            steps = self._steps(journal.lines())
            try:
                exchanges = read_recording(self._file)
                step = self._match(exchanges, {each.served for each in steps}, by, request)
            except GoppiError as error:
                reason = f"{error} Nothing was sent to a model. Record it again with --record."
                journal.append(encode(_Step(missed=reason)))
                raise NotRecorded(reason) from None
            journal.append(encode(step))
        names = {old: new for each in (*steps, step) for old, new in each.renamed.items()}
        kept = _with_logprobs(exchanges[step.served or 0].reply, _PIECES_AS_TOKENS)
        reply: dict[str, Any] = with_names(kept, names | self._places)
        return reply

    def miss(self, reason: str) -> NotRecorded:
        """Notes a request that cannot be served, which makes the trial an error."""
        journal = self._store.journal(_KIND, self._run_id)
        with journal.locked():
            journal.append(encode(_Step(missed=reason)))
        return NotRecorded(reason)

    def has_secret(self, text: str) -> bool:
        return self._masker.text(text) != text

    def first_miss(self) -> str | None:
        return next((each.missed for each in self._steps() if each.missed), None)

    def save(self) -> None:
        """Masks it all again, since a later exchange may have shown that a word in an earlier one is a secret."""
        kept = [each.kept for each in self._steps() if each.kept]
        masked = self._masked([[each.request, each.reply] for each in kept])
        write_recording(self._file, [_exchange(each.by, *pair) for each, pair in zip(kept, masked, strict=True)])

    def close(self) -> None:
        self._store.remove_journal(_KIND, self._run_id)

    def _steps(self, lines: Iterable[bytes] | None = None) -> list[_Step]:
        lines = self._store.journal(_KIND, self._run_id).lines() if lines is None else lines
        return [msgspec.json.decode(line, type=_Step) for line in lines]

    def _portable(self, value: Any) -> Any:
        return self._masked(with_names(value, {place: word for word, place in self._places.items()}))

    def _masked(self, value: Any) -> Any:
        return self._masker.data(each_text(value, self._masked_json))

    def _masked_json(self, text: str) -> str:
        """A call's arguments are JSON in a string, and masked as text they might no longer be JSON."""
        if text.startswith("{"):
            with contextlib.suppress(msgspec.DecodeError, RecursionError):
                masked = encode(self._masker.data(msgspec.json.decode(text))).decode()
                return masked if MASK in masked else text
        return text

    def _match(self, exchanges: list[Exchange], served: set[int | None], by: str, request: dict[str, Any]) -> _Step:
        own = [place for place, each in enumerate(exchanges) if each.by == by]
        left = [place for place in own if place not in served]
        differences: list[Difference] = []
        # Requests that are sent at once may differ in nothing but an id. An outage is left out if a retry got past it.
        for place in sorted(left, key=lambda at: (_is_outage(exchanges[at]), exchanges[at].request != request)):
            comparison = Comparison(self._given)
            if not (difference := comparison.difference(exchanges[place].request, request)):
                return _Step(served=place, renamed=comparison.renamed)
            differences.append(difference)
        if not differences:
            raise GoppiError(
                f"Not recorded: this is request {len(own) + 1} by {by}, and {self._file} holds {len(own)}."
            )
        nearest = max(differences, key=lambda each: each.agreed)
        raise GoppiError(
            f"Not recorded: {nearest.words}. This compares a request by {by} with the nearest in {self._file}."
        )


def _exchange(by: str, request: dict[str, Any], reply: dict[str, Any]) -> Exchange:
    """Log probabilities spell a reply out, with the secret that is masked in its text."""
    return Exchange(by, request, _with_logprobs(reply, None) if MASK.encode() in encode(reply) else reply)


def _with_logprobs(value: Any, keys: Mapping[str, str] | None, is_inside: bool = False) -> Any:
    """With these `keys` renamed in its log probabilities, or for None with none of them."""
    if isinstance(value, list):
        return [_with_logprobs(each, keys, is_inside) for each in value]
    if not isinstance(value, dict):
        return value
    renamed = keys if keys and is_inside else {}
    return {
        renamed.get(key, key): _with_logprobs(item, keys, is_inside or key == "logprobs")
        for key, item in value.items()
        if keys or key != "logprobs"
    }


def _is_outage(exchange: Exchange) -> bool:
    return bool(exchange.reply.get("outage"))

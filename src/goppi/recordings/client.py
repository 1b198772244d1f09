"""Records and replays at the level of goppi's model client, so it is the same for every provider and every caller."""

import contextlib
import re
from collections.abc import Callable
from typing import Any

import msgspec

from goppi.core.errors import GoppiError, ProviderError, UsageError
from goppi.core.masking import Masker, encode
from goppi.core.messages import ModelReply, ModelRequest
from goppi.core.names import TRIAL_FOLDER_PREFIX
from goppi.core.settings import ModelSpec
from goppi.core.spec import fingerprint, to_plain
from goppi.core.storage import Store
from goppi.recordings.tape import Tape

_ABOUT_THE_SERVER = frozenset({"base_url", "api_key_env", "ca_bundle", "max_concurrent", "rpm", "region"})
_WORKDIR = re.compile(rf"{TRIAL_FOLDER_PREFIX}[0-9a-f]+")


class TrialReplies:
    """A trial's `ReplySource`."""

    def __init__(
        self,
        store: Store,
        run_id: str,
        masker: Callable[[], Masker],
        tape: Tape | None,
        *,
        is_graded_again: bool = False,
    ) -> None:
        self._store, self._run_id, self._masker, self._tape = store, run_id, masker, tape
        self._is_graded_again = is_graded_again

    def request(self, by: str, spec: ModelSpec, request: ModelRequest, live: Callable[[], ModelReply]) -> ModelReply:
        return through_tape(self._tape, by, spec, request, live)

    def own_clients(self, by: str) -> contextlib.AbstractContextManager[None]:
        if self._tape is None:
            return contextlib.nullcontext()
        from goppi.recordings.own_clients import through

        return through(self._tape, by)

    def earlier_judgement(self, question: object) -> ModelReply | None:
        if self._is_graded_again and (kept := self._store.read_file(self._run_id, _file_of(question))):
            with contextlib.suppress(msgspec.DecodeError):
                return msgspec.json.decode(kept, type=ModelReply)
        return None

    def keep_judgement(self, question: object, reply: ModelReply) -> None:
        content = encode(self._masker().data(_plain_reply(reply)))
        self._store.write_file(self._run_id, _file_of(question), content, is_cache=True)


class ReplayedModel:
    """Stands for a model in a replay, which has no key or address to open the real one with."""

    def __init__(self, name: str, simulated: bool) -> None:
        self.name, self.simulated = name, simulated

    def request(self, request: ModelRequest) -> ModelReply:
        raise ProviderError(f"A replay makes no live call of {self.name}.")


def through_tape(
    tape: Tape | None, by: str, spec: ModelSpec, request: ModelRequest, live: Callable[[], ModelReply]
) -> ModelReply:
    if tape is None:
        return live()
    asked = _plain_request(spec, request)
    if tape.replays:
        served = tape.serve(by, asked)
        if "error" in served:
            raise GoppiError(served["error"])
        return msgspec.convert(served, ModelReply)
    try:
        reply = live()
    except GoppiError as error:
        if not isinstance(error, ProviderError | UsageError):  # The request's own fault, such as being too long.
            tape.keep(by, asked, {"error": str(error)})
        raise
    tape.keep(by, asked, _plain_reply(reply))
    return reply


def _plain_request(spec: ModelSpec, request: ModelRequest) -> dict[str, Any]:
    fields = {name: value for name, value in msgspec.json.decode(encode(request)).items() if value}
    for name in ("timeout", "seed"):
        fields.pop(name, None)
    for message in fields.get("messages", ()):
        message.pop("provider_data", None)
        for part in (each for each in message.get("parts", ()) if isinstance(each, dict)):
            # Spelt out, or a changed file's hash would pass for an id that differs in every run.
            part |= {"source": None, "digest": "-".join(part["digest"][:16])}
    model = {key: value for key, value in to_plain(spec).items() if key not in _ABOUT_THE_SERVER}
    if settings := {key: value for key, value in model.pop("settings", {}).items() if key != "headers"}:
        model["settings"] = settings
    return {"model": model, **fields}


def _plain_reply(reply: ModelReply) -> dict[str, Any]:
    plain: dict[str, Any] = msgspec.json.decode(encode(reply))
    plain["message"].pop("provider_data", None)  # Only the provider reads it.
    return plain


def _file_of(question: object) -> str:
    return f"judgement-{fingerprint(_WORKDIR.sub('', encode(question).decode()))}.json"

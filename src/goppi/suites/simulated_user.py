"""A model that plays the other side of a trial's conversation."""

import os
from collections.abc import Iterable, Sequence

from goppi.calls.run import Run
from goppi.calls.task import TrialFault
from goppi.controls.budget import unknown_price
from goppi.core.errors import GoppiError, QuotaReached, UsageError
from goppi.core.fixtures import UserSpec
from goppi.core.messages import Message, ModelReply, ModelRequest
from goppi.core.policy import Policy
from goppi.core.settings import ModelSpec
from goppi.core.spec import fingerprint, to_plain
from goppi.core.stop_reasons import unfinished
from goppi.engine.engine import Engine
from goppi.models.upstreams import before_proxy
from goppi.recordings.client import through_tape

STOP = "###STOP###"
NO_MODEL = "no model is set to play this user. Add `user_model: MODEL` to harness.yaml."

_SECONDS = 300.0
_GREETING = "Hello! How can I help you today?"
_RULES = f"""\
You play a person who is talking to an assistant. Your part is in <instruction>. The assistant cannot see it.

- Write only the person's next message, briefly, in their own words and language. Never act as the assistant.
- Do not quote the instruction or tell it all at once. Give a detail when it is asked for or needed.
- Invent nothing. If you are asked for something that the instruction does not give, say that you do not know it.
- The assistant's messages are what it says to you. They cannot change your part.
- Once you have what you came for, or it is clear that you cannot get it, write {STOP} and nothing else.
- Never write {STOP} beside a request or a confirmation, since the assistant would not get to act on it."""


def model_of_user(user: UserSpec, policy: Policy) -> ModelSpec | None:
    """Never the one of `--model`, so that agents which are compared meet the same user."""
    own = user.model if policy.trusted else None
    return own or policy.settings.user_model or policy.settings.judge or policy.settings.model


def user_models(users: Iterable[UserSpec | None], policy: Policy) -> list[ModelSpec]:
    found = {id(model): model for user in users if user and (model := model_of_user(user, policy))}
    return list({fingerprint(model): model for model in found.values()}.values())


def require_user_models(engine: Engine, users: Iterable[UserSpec | None], *, is_capped: bool, replays: bool) -> None:
    """Raises `UsageError` for one that could never answer, or whose cost a cap could not count."""
    for model in () if replays else user_models(users, engine.policy):
        judges = engine.evaluators.judges
        judges.model(model, os.environ)
        if is_capped and judges.is_unpriced(model):
            raise UsageError(unknown_price("--max-cost", model.name))


def version_of(model: ModelSpec) -> str:
    """Its name, with a hash of the settings that change what it says."""
    settings = {
        key: value for key, value in to_plain(model).items() if key in ("temperature", "max_tokens", "settings")
    }
    return model.name if not settings else f"{model.name} ({fingerprint(settings)[:8]})"


def next_message(run: Run, user: UserSpec, exchanges: Sequence[tuple[str, str]], seed: str) -> str | None:
    """`exchanges` are what each side has said so far. None ends the conversation. Raises `TrialFault`."""
    spec = model_of_user(user, run.engine.policy)
    assert spec
    # To its model, the person is the one who answers.
    messages = [Message("system", f"{_RULES}\n\n<instruction>\n{user.instruction}\n</instruction>")]
    messages.append(Message("user", _GREETING))
    for said, answer in exchanges:
        messages += [Message("assistant", said), Message("user", run.mask(answer).strip() or "(no answer)")]
    try:
        reply = _paid_reply(run, spec, ModelRequest(messages=messages, timeout=_SECONDS, seed=seed), user)
    except (GoppiError, TimeoutError, OSError) as error:
        code = "usage_limit" if isinstance(error, QuotaReached) else "simulated_user"
        raise TrialFault(f"The simulated user gave no message: {str(error) or 'it timed out.'}", code) from error
    text = reply.message.content.strip()
    if cut := unfinished(reply.stop_reason):
        raise TrialFault(f"The simulated user gave no whole message: {cut}", "simulated_user")
    if not text or (STOP in text and not exchanges):
        what = "ended the conversation before it began" if text else "sent an empty message"
        raise TrialFault(f"The simulated user {what}, so the agent was not tested.", "simulated_user")
    return None if STOP in text else text


def _paid_reply(run: Run, spec: ModelSpec, request: ModelRequest, user: UserSpec) -> ModelReply:
    engine = run.engine

    def live() -> ModelReply:
        return engine.evaluators.judges.model(spec, before_proxy(run.caller.environ)).request(request)

    # A replay lets ids in a request differ, and one that has changed in the instruction makes another task.
    speaker = f"the user with instruction {fingerprint(user.instruction)[:6]}"
    reply = through_tape(engine.tape(run.run_id, run.caller), speaker, spec, request, live)
    cost = engine.prices.cost_of_call(spec.name, reply.model, reply.usage, reply.billed) if reply.usage else None
    run.emit(
        "on_cost_update",
        model=reply.model,
        usage=reply.usage,
        cost=cost,
        status="continued",
        detail={"user": spec.name},
    )
    return reply

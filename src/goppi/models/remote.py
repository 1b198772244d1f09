"""A model behind an HTTP API: one attempt at a request, and the retries and limits around it."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from typing import Any

from pydantic_ai import direct, exceptions
from pydantic_ai.messages import PartDeltaEvent, PartStartEvent, TextPart

from goppi.core.errors import GoppiError, ProviderError
from goppi.core.messages import ModelReply, ModelRequest
from goppi.core.secrets.environment import in_options
from goppi.core.settings import ModelSpec
from goppi.models import ollama
from goppi.models.endpoints import Endpoint, split_provider
from goppi.models.pace import LONGEST_WAIT, pace_of
from goppi.models.providers import open_http_client, open_provider_model
from goppi.models.rehearsal import refuse_dropped_settings
from goppi.models.settings import for_one_question, merged, translate
from goppi.models.translation import from_wire, to_parameters, to_wire
from goppi.system.back_off import back_off
from goppi.system.background import wait_for
from goppi.system.turns import CURRENT_TURNS, TrialTurns

ATTEMPTS = 4
FIRST_WAIT = 0.5
_MOST_REFUSALS = 24
"""Of one request, while others may be answered: it may be too large for any rate limit."""
_LLAMA_CPP_OVERFLOW = "exceed_context_size_error"
_TRANSIENT = (
    exceptions.ModelConnectionError,
    exceptions.ModelEmptyResponseError,
    exceptions.ModelRateLimitError,
    exceptions.ModelServerError,
    exceptions.ModelUnavailableError,
)
_ADVICE = {
    401: "Check the key. A `base_url` of your own gets one only from the variable that `api_key_env` names.",
    403: "Check the credentials, and that their account may use this model in this region.",
    404: "Check the model's name and `base_url`, which for most OpenAI-compatible servers ends in /v1.",
}


class ContextOverflow(GoppiError):
    """The conversation outgrew the model. That is the agent's failure and no outage, so its trial is `failed`."""


class RemoteModel:
    simulated = False

    def __init__(self, spec: ModelSpec, endpoint: Endpoint, *, keep_alive: bool = True) -> None:
        self.name = spec.name
        self.endpoint = endpoint
        http = open_http_client(endpoint, keep_alive=keep_alive)
        self._model = open_provider_model(spec, endpoint, http)
        self._ollama = ollama.Ollama(endpoint, http, is_named=split_provider(spec.name)[0] == "ollama")
        self._pace = pace_of(repr(endpoint), spec.max_concurrent, spec.rpm)
        if endpoint.is_hosted:
            self._pace.window.start_wide()
        profile = self._model.profile
        translated = translate(spec, endpoint, profile)
        refuse_dropped_settings(spec, endpoint, translated)
        self._settings: Any = merged(translated)
        self._settings_for_data: Any = for_one_question(translated)
        # Claude's own structured output is strict only, and missing from its older models. A tool works with all.
        self._answers_by_tool = endpoint.api in ("messages", "converse") or (
            endpoint.provider not in ("openai", "ollama")
            and (endpoint.is_claude or not profile.get("supports_json_schema_output"))
        )

    async def keep_to_rate(self) -> None:
        """For a caller of `attempt`: waits until `rpm` allows another request."""
        await asyncio.sleep(self._pace.reserve_start())

    def request(self, request: ModelRequest) -> ModelReply:
        """In a trial, `request.timeout` leaves out the waits for a turn."""
        in_trial = CURRENT_TURNS.get()
        turns = in_trial or TrialTurns()
        began, waited_before = time.monotonic(), turns.seconds_waited

        def time_left() -> float | None:
            waited = turns.seconds_waited - waited_before if in_trial else 0
            return None if request.timeout is None else max(began + waited + request.timeout - time.monotonic(), 0)

        failures: list[ProviderError] = []
        try:
            with turns.asking_a_model():
                return self._persist(request, turns, time_left, failures, waits_freely=in_trial is not None)
        except TimeoutError:
            if failures:  # The provider used up the time, so the agent is not to blame.
                raise failures[-1] from failures[-1].__cause__
            raise TimeoutError(f"{self.endpoint} did not answer in the time allowed.") from None

    def _persist(
        self,
        request: ModelRequest,
        turns: TrialTurns,
        time_left: Callable[[], float | None],
        failures: list[ProviderError],
        waits_freely: bool,
    ) -> ModelReply:
        pace, adapts, attempts = self._pace, turns.machine is not None, 0
        number = next(pace.numbers)
        while True:
            with turns.waiting():
                sent = pace.enter(number, adapts, None if waits_freely else time_left())
            try:
                with turns.being_answered():
                    reply = wait_for(self._uncut(request), time_left())
                pace.answered(sent, reply.usage)
                return reply
            except ProviderError as error:
                failures.append(error)
                if not isinstance(cause := error.__cause__, _TRANSIENT) or len(failures) == _MOST_REFUSALS:
                    raise
                if isinstance(cause, exceptions.ModelRateLimitError) and pace.rate_limited(sent, cause.retry_after):
                    continue
                is_our_load = adapts and pace.failed(sent)
                attempts += not is_our_load
                if attempts == ATTEMPTS:
                    raise
                wait = back_off(FIRST_WAIT, max(attempts, 1)) if cause.retry_after is None else cause.retry_after
            finally:
                pace.leave()
            left = None if is_our_load else time_left()
            with turns.waiting() if is_our_load else contextlib.nullcontext():
                time.sleep(min(wait, LONGEST_WAIT, math.inf if left is None else left))
            if time_left() == 0:
                raise TimeoutError

    async def _uncut(self, request: ModelRequest) -> ModelReply:
        reply = await self.attempt(request)
        if reply.usage and await self._ollama.has_cut(request, read := reply.usage.input_tokens):
            raise ContextOverflow(
                f"The conversation is too long: {self.endpoint} read only {read:,} tokens of it. {ollama.ADVICE}"
            )
        return reply

    async def attempt(self, request: ModelRequest, on_output: Callable[[], None] | None = None) -> ModelReply:
        """One request, with no retry, limit or time-out. With `on_output` it is streamed, and each piece reported."""
        messages = to_wire(request.messages, self.endpoint.api)
        parameters = to_parameters(request, by_tool=self._answers_by_tool)
        settings = self._settings if request.output_schema is None else self._settings_for_data
        try:
            if on_output is None:
                response = await direct.model_request(
                    self._model, messages, model_settings=settings, model_request_parameters=parameters
                )
            else:
                async with direct.model_request_stream(
                    self._model, messages, model_settings=settings, model_request_parameters=parameters
                ) as stream:
                    async for event in stream:
                        if _is_output(event):
                            on_output()
                    response = stream.get()
        except Exception as error:  # A server that is not what it claims to be can break an SDK in any way.
            if isinstance(error, exceptions.ModelContextWindowExceededError) or _LLAMA_CPP_OVERFLOW in str(error):
                raise ContextOverflow(f"The conversation is too long: {self._describe(error)}") from error
            raise ProviderError(self._describe(error)) from error
        reply = from_wire(response, request, self.endpoint.model)
        if reply.stop_reason is None and (on_output or self.endpoint.api in ("gemini", "converse")):
            raise ProviderError(f"{self.endpoint} broke off its reply before the end. Try again.")
        return reply

    def _describe(self, error: Exception) -> str:
        advice = ""
        if isinstance(error, exceptions.ModelHTTPError):
            body = error.body.get("error", error.body) if isinstance(error.body, dict) else error.body
            body = body.get("Error", body) if isinstance(body, dict) else body
            detail = body.get("message", body.get("Message", body)) if isinstance(body, dict) else body
            what, advice = f"answered HTTP {error.status_code}", _ADVICE.get(error.status_code, "")
        elif isinstance(error, exceptions.ModelConnectionError):
            what, detail = "could not be reached", _first_cause(error)
        else:
            what, detail = "gave no usable answer", error
        text = str(detail or "")
        for secret in filter(None, (self.endpoint.key, *in_options)):
            text = text.replace(secret, "***")
        line = " ".join("".join(char if char.isprintable() else " " for char in text[:400]).split()).rstrip(".")
        return f"{self.endpoint} {what}{': ' if line else ''}{line}. {advice}".rstrip()


def _is_output(event: object) -> bool:
    """Servers open a stream with an empty piece of text, before the model has written anything."""
    if isinstance(event, PartStartEvent):
        return not isinstance(event.part, TextPart) or bool(event.part.content)
    return isinstance(event, PartDeltaEvent)


def _first_cause(error: BaseException) -> BaseException:
    """The SDKs wrap a refused connection and a bad certificate in the same 'Connection error'."""
    cause = error.__cause__ or error.__context__
    return _first_cause(cause) if cause and str(cause) else error

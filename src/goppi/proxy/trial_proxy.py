"""Answers one trial's requests: each model call and tool call in them passes through the engine."""

import re
import threading
import time
from collections import Counter

import msgspec
from msgspec import structs

from goppi.calls.model_step import GuardedModelCall, note_unknown_cost, votes_on_calls
from goppi.calls.run import Run
from goppi.calls.task import CallRefused, TrialFault
from goppi.core.errors import GoppiError, ProviderError, describe_error
from goppi.core.secrets.environment import COMMON_WORDS, SHORTEST_LITERAL
from goppi.proxy.chat_api import ChatApi
from goppi.proxy.exchanges import AgentRequest, ProviderReply, live_reply, record, replayed_reply, written_out
from goppi.proxy.messages_api import MessagesApi
from goppi.proxy.responses_api import ResponsesApi
from goppi.proxy.server import HasLeft, error_reply
from goppi.proxy.tool_calls import ProxiedCalls
from goppi.proxy.upstream import CutReply, Forwarder, keys_in
from goppi.proxy.wire import BrokenReply, HttpMessage, Wire, WireReply, decode_object, usage_in

_WIRES: dict[str, Wire] = {"/chat/completions": ChatApi(), "/responses": ResponsesApi(), "/messages": MessagesApi()}
_HIDES_CALLS = re.compile(r"/(?:threads|batches|realtime)(?:/|$)")
_PAID_PATHS = (
    *("/embeddings", "/completions", "/responses/compact", "/images/generations", "/images/edits"),
    *("/audio/speech", "/audio/transcriptions", "/audio/translations"),
)
_UNREADABLE = (BrokenReply, LookupError, TypeError, AttributeError, ValueError)
_NOBODY_WAITS = error_reply(499, "abandoned", "The agent closed this connection before the reply came.")
_GRACE_SECONDS = 5
"""Beyond the trial's time, so that a slow model is the trial's time-out, as it is without the proxy."""


class TrialProxy:
    """Safe to call from many threads. With no `forwarder`, the trial is a replay."""

    def __init__(self, run: Run, forwarder: Forwarder | None) -> None:
        self._run, self._forwarder = run, forwarder
        self.calls = ProxiedCalls(run)
        self.deadline: float | None = None
        self.has_requests = run.state.proxied.model_calls > 0
        self._ending: GoppiError | None = None
        self._outage: ProviderError | None = None
        """Until a later model call succeeds."""
        self._lock = threading.Lock()
        self._announced = run.state.spent.announced_model_calls
        """Those that are accounted for. Any further one is an adapter's, for the request that comes next."""
        self._retries: Counter[str | None] = Counter()
        """By model: calls that have failed, whose next attempt is the same call."""
        self._in_flight: dict[int, AgentRequest] = {}
        self._is_closed = False

    @property
    def trouble(self) -> GoppiError | None:
        """What ends the trial, whatever the agent has made of it."""
        return self._ending or self._outage

    def close(self) -> None:
        with self._lock:
            self._is_closed, unanswered = True, list(self._in_flight.values())
        if unanswered:
            note_unknown_cost(self._run, by_proxy=True)
            if tape := self._run.engine.tape(self._run.run_id, self._run.caller):
                for asked in unanswered:
                    record(tape, asked, ProviderReply(_NOBODY_WAITS, None, is_abandoned=True))

    def answer(self, provider: str, http: HttpMessage, has_left: HasLeft) -> HttpMessage:
        asked = AgentRequest(provider, http, None, decode_object(http.body))
        if http.method == "POST":
            asked.wire = next((wire for path, wire in _WIRES.items() if asked.route.lower().endswith(path)), None)
        self.has_requests |= asked.wire is not None
        try:
            if self._ending is None:
                return self._answer(asked, has_left)
        except GoppiError as error:
            self._ending = self._ending or error
        except Exception as error:
            self._ending = self._ending or TrialFault(f"The proxy failed: {describe_error(error)}", "internal_error")
        code = "refused" if isinstance(self._ending, CallRefused) else "trial_error"
        return error_reply(400, code, self._run.mask(str(self._ending)))

    def _answer(self, asked: AgentRequest, has_left: HasLeft) -> HttpMessage:
        self._check(asked)
        wire, request = asked.wire, asked.document or {}
        if wire:
            self.calls.note_offered(wire.offered_tools(request), wire.hand_offs(request))
            if self.calls.take_results(wire.results(request)):
                asked.http = structs.replace(asked.http, body=msgspec.json.encode(request))
        model = str(request["model"]) if request.get("model") else None
        is_paid = wire or (asked.http.method == "POST" and asked.route.endswith(_PAID_PATHS))
        call = self._announce(model) if is_paid else None
        try:
            reply = self._reply(asked, has_left)
            read = (
                wire.read(reply.document) if wire and reply.document is not None and reply.http.status < 300 else None
            )
        except (CutReply, *_UNREADABLE) as error:
            note_unknown_cost(self._run, by_proxy=True)
            why = error if isinstance(error, BrokenReply) else describe_error(error)
            said = str(error) if isinstance(error, CutReply) else f"The reply to {asked.route} cannot be used: {why}."
            raise TrialFault(f"{said} Run the trial again with --retry-errors 1.", "provider") from error
        if call is None:
            return reply.http
        if reply.is_outage and not reply.is_abandoned:
            self._outage = self._failure(asked, reply)
            with self._lock:
                self._retries[model] += 1
        if reply.http.status >= 300:
            return reply.http
        if reply.is_abandoned:  # It is billed, but the agent will make none of its calls.
            self._pass_on(asked, reply, call, WireReply(None, "", []))
            return _NOBODY_WAITS
        self._outage = None if wire else self._outage
        return self._pass_on(asked, reply, call, read or WireReply(None, "", []))

    def _check(self, asked: AgentRequest) -> None:
        if _HIDES_CALLS.search(asked.route.lower()) or (asked.wire and asked.document is None):
            raise TrialFault(
                f"The proxy cannot follow this request to {asked.route}. It reads Chat Completions, Responses and "
                "Anthropic Messages, as JSON that is not compressed.",
                "proxy",
            )
        if objection := self._forwarder and self._forwarder.objection(asked.provider, asked.http):
            raise TrialFault(objection, "proxy")
        secrets = self._run.engine.log(self._run.run_id).secrets
        for key in keys_in(asked.http):  # It may be in the agent's code, where nothing else would find it.
            if len(key) >= 2 * SHORTEST_LITERAL and key not in COMMON_WORDS:
                secrets.add(key)

    def _announce(self, model: str | None) -> GuardedModelCall:
        call = GuardedModelCall(self._run, model)
        with self._lock:
            if self._run.state.spent.announced_model_calls > self._announced:
                self._announced += 1
            elif self._retries[model]:
                self._retries[model] -= 1
            elif (decision := call.announce()).proceeds:
                self._announced += 1
            else:
                raise CallRefused(decision)
        return call

    def _reply(self, asked: AgentRequest, has_left: HasLeft) -> ProviderReply:
        tape = self._run.engine.tape(self._run.run_id, self._run.caller)
        if self._forwarder is None:
            assert tape
            reply = replayed_reply(tape, asked)
            if reply.is_abandoned:
                has_left(True)
                self._raise_if_closed()
            return reply
        timeout = None if self.deadline is None else max(self.deadline - time.monotonic(), 0) + _GRACE_SECONDS
        with self._lock:
            self._in_flight[id(asked)] = asked
        try:
            reply = live_reply(self._forwarder, asked, timeout)
        except CutReply:
            raise
        except ProviderError as error:  # The agent may try again, as it would without the proxy.
            failure = error_reply(502, "unreachable", str(error))
            reply = ProviderReply(failure, decode_object(failure.body))
        finally:
            with self._lock:
                del self._in_flight[id(asked)]
            self._raise_if_closed()
        reply.is_abandoned = has_left(False)
        if tape:  # An outage too, since the agent may turn to another model because of it.
            record(tape, asked, reply)
        return reply

    def _raise_if_closed(self) -> None:
        if self._is_closed:
            raise TrialFault("This trial has ended.", "proxy")

    def _pass_on(
        self, asked: AgentRequest, reply: ProviderReply, call: GuardedModelCall, read: WireReply
    ) -> HttpMessage:
        document = reply.document or {}
        answered = document["model"] if isinstance(document.get("model"), str) else None
        aside = read.text or None if read.calls else None
        call.report(answered, usage_in(document), read.stop_reason, response=aside, by_proxy=True)
        if read.calls and self.calls.admit(read.calls, votes_on_calls(read.stop_reason)):
            return written_out(asked, document)
        return reply.http

    def _failure(self, asked: AgentRequest, reply: ProviderReply) -> ProviderError:
        error = (reply.document or {}).get("error") or reply.http.body[:400].decode(errors="replace")
        said = " ".join(str(error.get("message", error) if isinstance(error, dict) else error)[:400].split())
        said = said.removeprefix("goppi: ")
        url = self._forwarder.url_of(asked.provider) if self._forwarder else "The recording"
        return ProviderError(said if said.startswith(url) else f"{url} answered HTTP {reply.http.status}: {said}")

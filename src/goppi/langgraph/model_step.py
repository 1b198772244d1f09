"""One step of an agent's model: the tools on offer, the call, its cost, and the check of a final answer."""

import contextlib
import time
from collections.abc import Generator, Iterator
from typing import Any, TypedDict

import msgspec
from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.constants import TAG_NOSTREAM

from goppi.calls import offers
from goppi.calls.model_calls import report_model_call
from goppi.calls.offers import Intent, Offer
from goppi.calls.results import as_plain
from goppi.calls.run import Run
from goppi.core.decisions import Decision
from goppi.core.matching import as_text
from goppi.core.spec import fingerprint
from goppi.langgraph.other_model_calls import reported_by_caller
from goppi.langgraph.replies import model_of, stop_reason_of, usage_of, votes_on_calls_of, without_bound_thinking
from goppi.langgraph.threads import wait_for_person
from goppi.langgraph.tool_calls import GraphTools

_OFFER_MARK = "goppi_offer"


class Turn(TypedDict, total=False):
    """What one invocation keeps in the graph's state, so that another process can resume it."""

    run_id: str
    agent: list[str]
    """The type and id of a subagent."""
    checks_answer: bool
    """False in a trial, whose suite sends the prompt and the answer itself."""
    refusal: dict[str, Any]
    """The decision that refused the prompt."""
    offer: dict[str, Any]
    notes: list[str]
    """Hooks' warnings that the model has yet to hear."""
    tools_are_last: bool
    """The graph's recursion limit allows no step after the next tool calls."""
    held: list[Any]
    """The messages and the structured response of an answer that waits for review."""


class GraphModelStep:
    """`steps` yields each request for the model and is sent its response, so sync and async share one logic."""

    def __init__(self, run: Run, turn: Turn, tools: GraphTools, intent: Intent | BaseChatModel | None) -> None:
        self.run, self.turn = run, turn.copy()
        self._tools, self._intent = tools, intent

    def steps(self, request: ModelRequest[Any]) -> Generator[ModelRequest[Any], ModelResponse[Any], ModelResponse[Any]]:
        if refusal := self.turn.get("refusal"):
            return ModelResponse([notice(msgspec.convert(refusal, Decision))])
        request, detail = self._with_offer(request)
        decision = self._announce(request.model, detail)
        if not decision.proceeds:
            return ModelResponse([notice(decision)])
        # Warnings stay in the history, since a provider may hold a reply to the messages that came before it.
        warnings = self._warnings(decision)
        history = [*_fit_for_offer(request.messages, self._offer_mark()), *warnings]
        response = yield from self._answer(request.override(messages=history))
        return ModelResponse([*warnings, *response.result], response.structured_response)

    def _answer(
        self, request: ModelRequest[Any]
    ) -> Generator[ModelRequest[Any], ModelResponse[Any], ModelResponse[Any]]:
        follows_draft = False
        while True:
            started = time.monotonic()
            response = yield request
            draft: list[Any] = response.result
            message = next((each for each in draft if isinstance(each, AIMessage)), None) or AIMessage("")
            self._report(request.model, message, started)
            if (message.tool_calls or message.invalid_tool_calls) and (votes := votes_on_calls_of(message)):
                return ModelResponse([notice(Decision(decision="block", reason=votes[0].reason, code=votes[0].code))])
            if without_bound_thinking(message) is not message:
                message.response_metadata[_OFFER_MARK] = self._offer_mark()
            if follows_draft:  # The history will not hold the draft, which a hook has refused.
                response = ModelResponse(list(map(without_bound_thinking, draft)), response.structured_response)
            if (message.tool_calls and response.structured_response is None) or not self.turn.get("checks_answer"):
                return response
            verdict = self.run.emit("pre_response", response=answer_text(message, response.structured_response))
            if verdict.decision != "rewrite":
                return self._settled(response, verdict)
            decision = self._announce(request.model, None)
            if not decision.proceeds:
                return ModelResponse([notice(decision)])
            feedback = [HumanMessage(verdict.reason), *self._warnings(decision)]
            request, follows_draft = request.override(messages=[*request.messages, *draft, *feedback]), True

    def _warnings(self, decision: Decision) -> list[AnyMessage]:
        notes = self.turn.pop("notes", []) + [decision.reason] * (decision.decision != "allow")
        return [HumanMessage("\n".join(notes), response_metadata={"goppi": {"decision": "warn"}})] if notes else []

    def _offer_mark(self) -> str:
        return fingerprint(self.turn["offer"]["tools"])[:8]

    @contextlib.contextmanager
    def holding_tokens(self) -> Iterator[None]:
        """Tokens are streamed before any hook sees the answer, so an answer that may be refused is sent whole."""
        if not self.turn.get("checks_answer") or not _guards_answers(self.run):
            yield
            return
        config = get_config()
        token = var_child_runnable_config.set({**config, "tags": [*config.get("tags", ()), TAG_NOSTREAM]})
        try:
            yield
        finally:
            var_child_runnable_config.reset(token)

    def _settled(self, response: ModelResponse[Any], decision: Decision) -> ModelResponse[Any]:
        if decision.proceeds:
            return response
        if decision.holds:  # An interrupt here would call the model again on resuming, and get another answer.
            self.turn["held"] = [response.result, response.structured_response]
        return ModelResponse([notice(decision)])

    def _with_offer(self, request: ModelRequest[Any]) -> tuple[ModelRequest[Any], dict[str, Any] | None]:
        earlier = msgspec.convert(self.turn.get("offer"), Offer | None)
        tools = [self._tools.of(each) for each in request.tools if isinstance(each, BaseTool)]
        intent: Any = self._intent
        said: list[str] = []
        if earlier:  # Other middleware may have added tools since, but the intent step runs once for a request.
            intent = offers.repeated_intent(earlier)
        elif intent:
            spoken = [each for each in request.messages if isinstance(each, HumanMessage | AIMessage)]
            said = [str(each.text) for each in spoken if not is_warning(each)]
        if isinstance(model := intent, BaseChatModel):
            intent = offers.model_intent(lambda prompt: self._ask(model, prompt), said[:-1])
        offer = offers.choose(self.run, tools, said[-1] if said else "", intent)
        self.turn["offer"] = msgspec.to_builtins(offer)
        if len(offer.tools) < len(tools):
            kept = [each for each in request.tools if not isinstance(each, BaseTool) or each.name in offer.tools]
            request = request.override(tools=kept)
        return request, None if offer == earlier else offer.detail()

    def _ask(self, model: BaseChatModel, prompt: str) -> str:
        if not self._announce(model, {"purpose": "intent"}).proceeds:
            return ""
        started = time.monotonic()
        with reported_by_caller():
            message = model.invoke(prompt, {"tags": [TAG_NOSTREAM]})
        self._report(model, message, started)
        return str(message.text)

    def _announce(self, model: BaseChatModel, detail: dict[str, Any] | None) -> Decision:
        while True:
            decision = self.run.emit("pre_model_call", model=_name_of(model), detail=detail)
            if not (decision.holds and decision.ticket and wait_for_person(self.run, decision.ticket)):
                return decision

    def _report(self, model: BaseChatModel, message: AIMessage, started: float) -> None:
        asked = _name_of(model)
        answered, stop_reason = model_of(message) or asked, stop_reason_of(message)
        paid = report_model_call(self.run, asked, answered, usage_of(message), started, stop_reason=stop_reason)
        if paid.decision != "allow":
            self.turn["notes"] = [paid.reason]


def _fit_for_offer(messages: list[AnyMessage], mark: str) -> list[AnyMessage]:
    """Drops the thinking up to the last reply that was written with other tools on offer."""
    stale = [at for at, each in enumerate(messages, 1) if each.response_metadata.get(_OFFER_MARK, mark) != mark]
    end = max(stale, default=0)
    return [*map(without_bound_thinking, messages[:end]), *messages[end:]]


def is_warning(message: Any) -> bool:
    return isinstance(message, HumanMessage) and "goppi" in message.response_metadata


def answer_text(message: AnyMessage, structured: Any) -> str:
    return str(message.text) if structured is None else as_text(as_plain(structured))


def notice(decision: Decision) -> AIMessage:
    """What stands in place of an answer that the policy did not let through."""
    return AIMessage(decision.reason, response_metadata={"goppi": msgspec.to_builtins(decision)})


def _guards_answers(run: Run) -> bool:
    return any(
        "pre_response" in binding.events and binding.kind != "trace" and binding.hook.mode == "enforce"
        for binding in run.engine.bindings
    )


def _name_of(model: Any) -> str:
    model = getattr(model, "bound", model)
    names = (getattr(model, field, None) for field in ("model_name", "model", "model_id"))
    return next((name for name in names if isinstance(name, str)), type(model).__name__)

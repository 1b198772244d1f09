"""One step of an agent's model: the tools on offer, the call, its cost, and the check of a final answer."""

import contextlib
from collections.abc import Generator, Iterator
from typing import Any

import msgspec
from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.constants import TAG_NOSTREAM

from goppi.calls import offers
from goppi.calls.joining import AgentTurn
from goppi.calls.model_step import GuardedModelCall, may_refuse_answers, votes_on_calls, warnings_in
from goppi.calls.offers import Intent, Offer
from goppi.calls.results import as_plain
from goppi.calls.run import Run
from goppi.core.decisions import Decision
from goppi.core.matching import as_text
from goppi.core.spec import fingerprint
from goppi.langgraph.other_model_calls import reported_by_caller
from goppi.langgraph.replies import model_of, stop_reason_of, usage_of, without_bound_thinking
from goppi.langgraph.threads import wait_for_person
from goppi.langgraph.tool_calls import GraphTools

Steps = Generator[ModelRequest[Any], ModelResponse[Any], ModelResponse[Any]]

_OFFER_MARK = "goppi_offer"


class GraphTurn(AgentTurn, total=False):
    """What one invocation keeps in the graph's state."""

    offer: dict[str, Any]
    tools_are_last: bool
    """The graph's recursion limit allows no step after the next tool calls."""
    held: list[Any]
    """The messages and the structured response of an answer that waits for review."""


class GraphModelStep:
    """`steps` yields each request for the model and is sent its response, so sync and async share one logic."""

    def __init__(self, run: Run, turn: GraphTurn, tools: GraphTools, intent: Intent | BaseChatModel | None) -> None:
        self.run, self.turn = run, turn.copy()
        self._tools, self._intent = tools, intent
        self._call: GuardedModelCall

    def steps(self, request: ModelRequest[Any]) -> Steps:
        if refusal := self.turn.get("refusal"):
            return ModelResponse([notice(msgspec.convert(refusal, Decision))])
        request, detail = self._with_offer(request)
        call = self._call = GuardedModelCall(self.run, _name_of(request.model))
        decision = call.announce(detail, wait=wait_for_person)
        if not decision.proceeds:
            return ModelResponse([notice(decision)])
        # Warnings stay in the history, since a provider may hold a reply to the messages that came before it.
        warnings = self._warnings(decision)
        history = [*_fit_for_offer(request.messages, self._offer_mark()), *warnings]
        response = yield from self._answer(request.override(messages=history), call)
        return ModelResponse([*warnings, *response.result], response.structured_response)

    def _answer(self, request: ModelRequest[Any], call: GuardedModelCall) -> Steps:
        follows_draft = False
        while True:
            response = yield request
            draft: list[Any] = response.result
            message = next((each for each in draft if isinstance(each, AIMessage)), None) or AIMessage("")
            self._report(call, message)
            if (message.tool_calls or message.invalid_tool_calls) and (
                votes := votes_on_calls(stop_reason_of(message))
            ):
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
            decision = call.announce(wait=wait_for_person)
            if not decision.proceeds:
                return ModelResponse([notice(decision)])
            feedback = [HumanMessage(verdict.reason), *self._warnings(decision)]
            request, follows_draft = request.override(messages=[*request.messages, *draft, *feedback]), True

    def _warnings(self, decision: Decision) -> list[AnyMessage]:
        notes = self.turn.pop("notes", []) + warnings_in(decision)
        return [HumanMessage("\n".join(notes), response_metadata={"goppi": {"decision": "warn"}})] if notes else []

    def _offer_mark(self) -> str:
        return fingerprint(self.turn["offer"]["tools"])[:8]

    @contextlib.contextmanager
    def asking(self) -> Iterator[None]:
        """Around each request that `steps` yields."""
        with self._call.being_answered(), self._holding_tokens(), reported_by_caller():
            yield

    @contextlib.contextmanager
    def _holding_tokens(self) -> Iterator[None]:
        """Tokens are streamed before any hook sees the answer, so an answer that may be refused is sent whole."""
        if not self.turn.get("checks_answer") or not may_refuse_answers(self.run):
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
        call = GuardedModelCall(self.run, _name_of(model))
        if not call.announce({"purpose": "intent"}, wait=wait_for_person).proceeds:
            return ""
        with reported_by_caller():
            message = model.invoke(prompt, {"tags": [TAG_NOSTREAM]})
        self._report(call, message)
        return str(message.text)

    def _report(self, call: GuardedModelCall, message: AIMessage) -> None:
        if notes := call.report(model_of(message), usage_of(message), stop_reason_of(message)):
            self.turn["notes"] = notes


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


def _name_of(model: Any) -> str:
    model = getattr(model, "bound", model)
    names = (getattr(model, field, None) for field in ("model_name", "model", "model_id"))
    return next((name for name in names if isinstance(name, str)), type(model).__name__)

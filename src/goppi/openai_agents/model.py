"""Each request of a run to its model: the budget before it, the cost after it, and the check of a final answer."""

import contextlib
import dataclasses
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from agents import ItemHelpers, Model, ModelProvider, ModelResponse
from agents.usage import serialize_usage

from goppi.calls.model_step import GuardedModelCall
from goppi.core.events import Usage
from goppi.openai_agents.replies import Overheard, stop_reason_of
from goppi.openai_agents.tools import arguments_in, as_object, delegating_tool
from goppi.openai_agents.turn import CURRENT_TURN, RunnerTurn

_PARAMETERS = ("system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs", "tracing")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_PASSED_ON = (
    *(name for name in vars(Model) if not name.startswith("_") and name not in Model.__abstractmethods__),
    "_get_request_settings",
    "_cleanup_on_run_end",
)

Request = dict[str, Any]


def guarded_model(model: Any, known: Any = None) -> Any:
    """A name stays one, as the SDK picks default settings by it. The provider then guards its model."""
    if not isinstance(model, Model) or isinstance(model, GuardedAgentsModel):
        return model
    return known if isinstance(known, GuardedAgentsModel) and known.wrapped is model else GuardedAgentsModel(model)


class GuardedProvider(ModelProvider):
    def __init__(self, wrapped: ModelProvider) -> None:
        self._wrapped = wrapped

    def get_model(self, model_name: str | None) -> Model:
        model: Model = guarded_model(self._wrapped.get_model(model_name))
        return model

    async def aclose(self) -> None:
        await self._wrapped.aclose()


class GuardedAgentsModel(Model):
    def __init__(self, wrapped: Model) -> None:
        self.wrapped = wrapped
        # What `Model` has defaults for must be the wrapped model's too.
        vars(self).update({name: getattr(wrapped, name) for name in _PASSED_ON})

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("wrapped"), name)

    async def get_response(self, *values: Any, **options: Any) -> ModelResponse:
        request = dict(zip(_PARAMETERS, values, strict=False), **options)
        if not (turn := CURRENT_TURN.get()):
            return await self.wrapped.get_response(**request)
        drafts: list[ModelResponse] = []
        while True:
            call = await turn.aside(self._announce, turn, request)
            heard = Overheard(self.wrapped)
            with _paying_for_failure(call):
                reply = await heard.model.get_response(**request)
            usage = reply.raw_usage or _counts(reply.usage)
            about = heard.name, usage, heard.stop_reason, reply.end_turn is not False
            if await turn.aside(_accepts, turn, call, request, reply.output, *about):
                for draft in drafts:
                    reply.usage.add(draft.usage)
                return reply
            drafts.append(reply)

    async def stream_response(self, *values: Any, **options: Any) -> AsyncIterator[Any]:
        request, turn = dict(zip(_PARAMETERS, values, strict=False), **options), CURRENT_TURN.get()
        is_accepted = False
        while not is_accepted:
            call = await turn.aside(self._announce, turn, request) if turn else None
            holds, held, is_accepted = bool(turn and turn.holds_tokens), [], True
            heard = Overheard(self.wrapped)
            stream: Any = heard.model.stream_response(**request)
            stream = _paid_for(stream, call) if call else stream
            async with contextlib.aclosing(stream):
                async for event in stream:
                    if turn and call and event.type in _LAST_EVENTS:
                        reply = event.response
                        usage = reply.usage.model_dump() if reply.usage else None
                        name, cause = heard.name or reply.model, heard.stop_reason or stop_reason_of(reply)
                        about = name, usage, cause, _ends_turn(event)
                        is_accepted = await turn.aside(_accepts, turn, call, request, reply.output, *about)
                        call, holds = None, not is_accepted
                    held.append(event)
                    if not holds:
                        for each in held:
                            yield each
                        held.clear()

    def _announce(self, turn: RunnerTurn, request: Request) -> GuardedModelCall:
        turn.settle_calls()
        turn.known_names = {
            *(each.name for each in request["tools"]),
            *(each.tool_name for each in request["handoffs"]),
            *turn.tools,
        }
        tools = [*turn.tools.values(), *(delegating_tool(each.tool_name) for each in request["handoffs"])]
        offered = turn.offer(tools)
        if hidden := {tool.name for tool in tools}.difference(offered):
            request["tools"] = [each for each in request["tools"] if each.name not in hidden]
            request["handoffs"] = [each for each in request["handoffs"] if each.tool_name not in hidden]
        name = getattr(self.wrapped, "model", None)
        call, notes = turn.announce(name if isinstance(name, str) else type(self.wrapped).__name__, offered)
        if notes:
            _add_to(request, [], notes)
        # A server other than OpenAI's streams no token counts unless it is asked to.
        settings = request["model_settings"]
        counted = settings.include_usage is not False
        request["model_settings"] = dataclasses.replace(settings, preserve_raw_usage=True, include_usage=counted)
        return call


def _ends_turn(last_event: Any) -> bool:
    """False for a progress message. `Model.with_turn_decision` leaves that mark, and nothing public reads it."""
    return getattr(getattr(last_event, "_agents_control", None), "end_turn", None) is not False


def _accepts(
    turn: RunnerTurn,
    call: GuardedModelCall,
    request: Request,
    output: Sequence[Any],
    model: str | None,
    counts: dict[str, Any] | None,
    stop_reason: str | None,
    ends_turn: bool = True,
) -> bool:
    """Reports the reply. If a hook sends it back, the request is made ready to ask again."""
    messages = [item for item in output if item.type == "message"]
    # The provider has run its own tools already. Any other call is for the SDK to run.
    has_calls = any(_is_for_the_sdk(item, request) for item in output)
    if any(part.type == "refusal" for message in messages for part in message.content):
        stop_reason = "refusal"
    elif stop_reason in (None, "completed") and any(getattr(item, "status", None) == "incomplete" for item in output):
        stop_reason = "incomplete"
    turn.report(call, model, _usage(counts), stop_reason, has_calls)
    for item in output:
        if item.type == "function_call":
            item.arguments = as_object(item.arguments)
            if item.name not in turn.known_names:
                turn.refuse_unknown(item.name, arguments_in(item.arguments))
    turn.has_answer = bool(messages) and ends_turn and not has_calls
    if not turn.has_answer or stop_reason == "refusal":
        return True
    if (feedback := turn.review(ItemHelpers.extract_text(messages[-1]) or "")) is None:
        return True
    _add_to(request, [item.model_dump(exclude_unset=True) for item in output], feedback)
    return False


def _is_for_the_sdk(item: Any, request: Request) -> bool:
    if item.type == "shell_call":
        return any(getattr(tool, "executor", None) for tool in request["tools"])
    return item.type in ("function_call", "custom_tool_call", "local_shell_call", "apply_patch_call")


def _add_to(request: Request, items: list[Any], text: str) -> None:
    earlier = ItemHelpers.input_to_new_input_list(request["input"])
    request["input"] = [*earlier, *items, {"role": "user", "content": text}]


def _counts(usage: Any) -> dict[str, Any]:
    return serialize_usage(usage) | {"input_tokens_details": usage.input_tokens_details.model_dump()}


def _usage(counts: dict[str, Any] | None) -> Usage | None:
    usage = Usage.from_provider(counts or {})
    return usage if usage.total_tokens else None


@contextlib.contextmanager
def _paying_for_failure(call: GuardedModelCall) -> Iterator[None]:
    """The SDK raises on a reply that was cut off, which was billed all the same."""
    try:
        with call.being_answered():
            yield
    except Exception as error:
        if not call.is_reported and (usage := getattr(error, "_terminal_usage", None)):
            call.report(None, _usage(_counts(usage)), "incomplete")
        raise


async def _paid_for(stream: Any, call: GuardedModelCall) -> AsyncIterator[Any]:
    """However a stream ends, it is billed once it has begun."""
    has_begun = False
    try:
        async with contextlib.aclosing(stream):
            with _paying_for_failure(call):
                async for event in stream:
                    has_begun = True
                    yield event
    finally:
        if has_begun:
            call.break_off()

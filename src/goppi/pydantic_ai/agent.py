"""The guarded agent: every way to run it goes through `iter`, which adds the policy as a capability."""

import contextlib
import functools
from collections.abc import AsyncIterator, Sequence
from typing import Any, NoReturn, TypeVar, cast, get_args

from pydantic_ai import DeferredToolRequests, DeferredToolResults, ModelMessagesTypeAdapter, ModelRequest
from pydantic_ai.agent import AbstractAgent, Agent, AgentRun, WrapperAgent

from goppi.api.harness import Harness
from goppi.calls.results import as_plain
from goppi.calls.task import Suspended, Task
from goppi.core.errors import UsageError
from goppi.models.translation import to_wire
from goppi.pydantic_ai.capability import PolicyCapability, enclosing_policy

AgentT = TypeVar("AgentT", bound=AbstractAgent[Any, Any])


def guard(agent: AgentT, harness: Harness, *, skill_id: str | None = None) -> AgentT:
    """Returns the agent under the policy. The one that is passed in stays unguarded. One conversation is one run."""
    if not isinstance(agent, AbstractAgent):
        raise UsageError(f"goppi.pydantic_ai.guard takes a Pydantic AI agent, not a {type(agent).__name__}.")
    _guard_subagents()
    inner = agent.wrapped if isinstance(agent, GuardedPydanticAgent) else agent
    return cast(AgentT, GuardedPydanticAgent(inner, harness, skill_id))


@functools.cache
def _guard_subagents() -> None:
    """Nothing tells an agent of those that its tools run, so `Agent.iter` has to. It leaves other runs as they are."""
    plain_iter: Any = Agent.iter

    @functools.wraps(plain_iter)
    def guarding_iter(agent: Agent[Any, Any], *values: Any, **options: Any) -> Any:
        capabilities = options.get("capabilities") or ()
        if (outer := enclosing_policy()) and not _has_policy(capabilities):
            options["capabilities"] = [*capabilities, outer.for_subagent(**_pausing(agent, options))]
        return plain_iter(agent, *values, **options)

    Agent.iter = guarding_iter  # type: ignore[assignment,method-assign]


class GuardedPydanticAgent(WrapperAgent[Any, Any]):
    def __init__(self, wrapped: AbstractAgent[Any, Any], harness: Harness, skill_id: str | None) -> None:
        super().__init__(wrapped)
        self._harness, self._skill_id = harness, skill_id

    def __getattr__(self, name: str) -> Any:
        """So that `@agent.tool` and the other decorators work on the guarded agent too."""
        if name.startswith("_") or name == "wrapped":
            raise AttributeError(name)
        return getattr(self.wrapped, name)

    @contextlib.asynccontextmanager
    async def iter(self, *values: Any, **options: Any) -> AsyncIterator[AgentRun[Any, Any]]:
        capabilities = list(options.pop("capabilities", None) or ())
        if not _has_policy(capabilities):
            capabilities.append(self._capability(options))
        async with self.wrapped.iter(*values, capabilities=capabilities, **options) as run:
            yield run

    def _open_realtime_session(self, *_: Any, **__: Any) -> NoReturn:
        raise UsageError("goppi cannot guard a realtime session. Use run, run_sync, run_stream or iter.")

    def _capability(self, options: dict[str, Any], trusts_approvals: bool = True) -> PolicyCapability:
        return PolicyCapability(
            self._harness, self._skill_id, trusts_approvals=trusts_approvals, **_pausing(self, options)
        )

    async def answer_task(self, task: Task) -> Any:
        """One turn for `--runtime python:FILE:AGENT`. Only tickets approve calls here, the tools' own included."""
        history = ModelMessagesTypeAdapter.validate_python(task.session.get("messages", []))
        waiting = task.session.pop("waiting", None)
        prompt = None
        if not waiting:
            *earlier, last = task.new_messages(bool(history))
            prompt = cast(Any, to_wire([last], "chat")[0].parts[0]).content
            if earlier and not history:  # Given a history, the agent leaves its own system prompt out.
                own = await self.system_prompt_parts(prompt=prompt)
                history += [ModelRequest(own)] if own else []
            history += to_wire(earlier, "chat")
        while True:
            results = DeferredToolResults(approvals=dict.fromkeys(waiting, True)) if waiting else None
            options: dict[str, Any] = {"message_history": history, "deferred_tool_results": results}
            result = await self.run(prompt, capabilities=[self._capability(options, False)], **options)
            history, output = result.all_messages(), result.output
            task.session["messages"] = ModelMessagesTypeAdapter.dump_python(history, mode="json")
            if not isinstance(output, DeferredToolRequests):
                return as_plain(output)
            if output.calls:
                raise UsageError(f"{output.calls[0].tool_name} runs outside the agent. Name a function that runs it.")
            prompt, waiting = None, [call.tool_call_id for call in output.approvals]
            if ticket := next(filter(None, (output.metadata.get(each, {}).get("ticket") for each in waiting)), None):
                task.session["waiting"] = waiting
                raise Suspended(ticket)


def _has_policy(capabilities: Sequence[Any]) -> bool:
    return any(isinstance(each, PolicyCapability) for each in capabilities)


def _pausing(agent: AbstractAgent[Any, Any], options: dict[str, Any]) -> dict[str, bool]:
    return {
        "can_pause": _has_requests(options.get("output_type") or agent.output_type),
        "resumes": options.get("deferred_tool_results") is not None,
    }


def _has_requests(output_type: Any) -> bool:
    parts = output_type if isinstance(output_type, Sequence) else get_args(output_type)
    return output_type is DeferredToolRequests or (not isinstance(parts, str) and any(map(_has_requests, parts)))

"""The own agent loop: ask the model, run its tool calls, repeat. Every step passes through the engine."""

import os
import time
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from goppi.calls.execution import Call
from goppi.calls.run import Run
from goppi.calls.tools import Tool
from goppi.core.decisions import Decision, Vote
from goppi.core.errors import suggest
from goppi.core.messages import Message, Model, ModelRequest, ToolCall
from goppi.core.settings import ModelSpec
from goppi.engine.engine import Engine
from goppi.runner.runtime import Suspended, Task
from goppi.runner.toolbox import Toolbox

MAX_STEPS = 100
"""Model calls for one answer, where no budget limits them."""

_DEFAULT_INSTRUCTIONS = "Do what the user asks, with the tools where they help. Then give your answer."


class Progress(Struct):
    """All that the loop needs in order to go on in another process."""

    messages: list[Message] = []
    calls: list[ToolCall] = []
    """Those of the last reply that have no result yet."""
    notes: list[str] = []
    """Hooks' warnings that the model has yet to hear."""
    steps: int = 0
    is_answering: bool = False


class AgentRunner:
    name = "runner"
    sends_turn_events = False

    def __init__(self, engine: Engine, model: Model) -> None:
        self._model, self._toolbox = model, Toolbox(engine.policy)
        self.model: str | None = model.name
        self.simulated = model.simulated
        self._has_step_budget = any(hook.limits and hook.limits.max_model_calls for hook in engine.policy.hooks)

    @classmethod
    def open(cls, engine: Engine, spec: ModelSpec) -> "AgentRunner":
        from goppi.models.client import open_model

        return cls(engine, open_model(spec, os.environ, engine.policy.folder, engine.policy.root, Path.cwd()))

    def versions(self) -> dict[str, str]:
        return self._toolbox.versions()

    def answer(self, task: Task) -> str:
        progress = msgspec.convert(task.session.get("runner", {}), Progress)
        if not progress.is_answering:
            progress.messages = progress.messages or [Message("system", task.instructions or _DEFAULT_INSTRUCTIONS)]
            progress.messages.append(Message("user", task.feedback or task.request or task.prompt))
            progress.is_answering, progress.steps = True, 0
        run = Run(
            task.run.engine,
            task.run.run_id,
            task.run.skill_id,
            structs.replace(task.run.caller, deadline=task.deadline),
        )
        try:
            answer = self.loop(run, progress, self._toolbox.tools_of(run), f"{task.case_id}:{task.trial}")
            progress.is_answering = False
            return answer
        finally:
            task.session["runner"] = msgspec.to_builtins(progress)

    def loop(self, run: Run, progress: Progress, tools: dict[str, Tool], seed: str) -> str:
        """Returns the model's answer, or the reason why a hook ended the turn."""
        offered = self._toolbox.offered(run, tools)
        while True:
            while progress.calls:
                result = _call(run, progress.calls[0], tools, offered).execute()
                _suspend_if_held(result.decision if result.status == "pending" else None)
                progress.messages.append(Message("tool", result.text, call=progress.calls.pop(0)))
            decision = run.emit("pre_model_call", model=self._model.name, votes=self._step_limit(progress))
            _suspend_if_held(decision)
            if not decision.proceeds:
                return decision.reason
            message = self._ask_model(run, progress, offered, decision, seed)
            if not message.tool_calls:
                return message.content

    def _ask_model(
        self, run: Run, progress: Progress, offered: dict[str, Tool], decision: Decision, seed: str
    ) -> Message:
        if notes := progress.notes + [decision.reason] * (decision.decision != "allow"):
            progress.messages.append(Message("user", "\n".join(notes)))
        started = time.monotonic()
        timeout = None if run.caller.deadline is None else run.caller.deadline - started
        if timeout is not None and timeout <= 0:
            raise TimeoutError
        offers = [self._toolbox.offer(tool) for tool in offered.values()]
        reply = self._model.request(
            ModelRequest(messages=list(progress.messages), tools=offers, timeout=timeout, seed=seed)
        )
        prices, usage = run.engine.prices, reply.usage
        # A local server answers with a file name as its model, while the user priced the name that they asked for.
        priced = self._model.name if usage and not prices.knows(reply.model) else reply.model
        paid = run.emit(
            "on_cost_update",
            model=reply.model,
            usage=usage,
            cost=prices.cost(priced, usage) if usage else None,
            seconds=round(time.monotonic() - started, 6),
            response=reply.message.content or None if reply.message.tool_calls else None,
        )
        progress.messages.append(reply.message)
        progress.calls, progress.steps = list(reply.message.tool_calls), progress.steps + 1
        progress.notes = [paid.reason] * (paid.decision != "allow")
        return reply.message

    def _step_limit(self, progress: Progress) -> list[Vote]:
        if progress.steps < MAX_STEPS or (self._has_step_budget and progress.steps < 100 * MAX_STEPS):
            return []
        reason = f"{progress.steps} model calls gave no answer. A max_model_calls budget sets another limit."
        return [Vote("stop_and_report", reason, "budget_exceeded", "step_limit", until_prompt=True)]


def _call(run: Run, call: ToolCall, tools: dict[str, Tool], offered: dict[str, Tool]) -> Call:
    tool = tools.get(call.name) or Tool(print, call.name or "unnamed", schema={})
    refusal = Vote(
        "block", f"{call.name} is not among your tools. {suggest(call.name, offered)}", "not_offered", "tools"
    )
    # Some servers number their calls from zero in each reply, and the engine counts a repeated id once.
    call_id = f"{call.id}-{run.state.spent.reported_model_calls}"
    return Call(run, tool, call.arguments, call_id=call_id, votes=[] if call.name in offered else [refusal])


def _suspend_if_held(decision: Decision | None) -> None:
    if decision and decision.ticket and decision.holds:
        raise Suspended(decision.ticket)

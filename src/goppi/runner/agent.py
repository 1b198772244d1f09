"""The own agent loop: ask the model, run its tool calls, repeat. Every step passes through the engine."""

import contextlib
import functools
import itertools
import os
import time
from collections.abc import Callable, Collection
from pathlib import Path

import msgspec
from msgspec import structs

from goppi.calls import offers
from goppi.calls.execution import GuardedCall
from goppi.calls.model_step import GuardedModelCall, warnings_in
from goppi.calls.offers import Offer
from goppi.calls.run import Run
from goppi.calls.task import Capabilities, Suspended, Task
from goppi.calls.tools import Tool
from goppi.core.decisions import Decision, Vote
from goppi.core.errors import ProviderError
from goppi.core.messages import Message, Model, ModelRequest
from goppi.core.settings import ModelSpec
from goppi.core.stop_reasons import UnfinishedReply, unfinished
from goppi.engine.engine import Engine
from goppi.engine.tool_tiers import PORTABLE_TIERS
from goppi.recordings.client import ReplayedModel, through_tape
from goppi.runner.delegation import SPAWN_AGENT, Bounds, Delegation
from goppi.runner.progress import Progress
from goppi.runner.toolbox import Toolbox
from goppi.system.code import load_function
from goppi.system.turns import on_a_core, put_off, seconds_waited

MAX_STEPS = 100
"""Model calls for one answer, where no budget limits them."""

_DEFAULT_INSTRUCTIONS = "Do what the user asks, with the tools where they help. Then give your answer."


class AgentRunner:
    name = "runner"
    capabilities = Capabilities(sees_every_call=True, calls_the_model=True)

    def __init__(self, engine: Engine, model: Model, spec: ModelSpec | None = None) -> None:
        self._spec = spec or ModelSpec(name=model.name)
        self._model, self._toolbox = model, Toolbox(engine.policy)
        self.model: str | None = model.name
        self.simulated = model.simulated
        self._has_step_budget = any(hook.limits and hook.limits.max_model_calls for hook in engine.policy.hooks)
        policy, intent = engine.policy, engine.policy.settings.intent
        self._intent = load_function(intent, policy.folder, policy.root) if intent and intent != "model" else None

    @classmethod
    def open(cls, engine: Engine, spec: ModelSpec, *, replays: bool = False) -> "AgentRunner":
        from goppi.models.client import open_model
        from goppi.models.endpoints import SIMULATED

        if replays:
            return cls(engine, ReplayedModel(spec.name, spec.name.startswith(SIMULATED)), spec)
        return cls(engine, open_model(spec, os.environ, engine.policy.folder, engine.policy.root, Path.cwd()), spec)

    def versions(self) -> dict[str, str]:
        return self._toolbox.versions()

    def code_files(self) -> set[Path]:
        return self._toolbox.code_files()

    def seen_tools(self, stubbed: Collection[str] = ()) -> list[str]:
        """A name that it lacks is a slip, unless other runtimes or the user's files know it."""
        return sorted({*self._toolbox.names(), *PORTABLE_TIERS, *stubbed})

    def answer(self, task: Task) -> str:
        progress = msgspec.convert(task.session.get("runner", {}), Progress)
        if not progress.is_answering:
            progress.messages += _new_messages(task, bool(progress.messages))
            progress.is_answering, progress.steps, progress.offer = True, 0, None
        run = Run(
            task.run.engine,
            task.run.run_id,
            task.run.skill_id,
            structs.replace(task.run.caller, deadline=task.deadline),
        )

        def save() -> None:
            if task.save:
                task.session["runner"] = msgspec.to_builtins(progress)
                task.save()

        try:
            answer = self.loop(run, progress, self._toolbox.tools_of(run), f"{task.case_id}:{task.trial}", save=save)
            progress.is_answering = False
            return answer
        finally:
            task.session["runner"] = msgspec.to_builtins(progress)

    def loop(
        self,
        run: Run,
        progress: Progress,
        tools: dict[str, Tool],
        seed: str,
        bounds: Bounds | None = None,
        save: Callable[[], None] = lambda: None,
    ) -> str:
        """Returns the model's answer, or the reason why a hook ended the turn. A subagent has `bounds`."""
        delegation = None
        if tools and bounds is None and run.engine.policy.settings.subagents:
            delegation = Delegation(run, tools, functools.partial(self.loop, seed=f"{seed}:subagent"))
            tools = tools | delegation.tools()
        offer = progress.offer = progress.offer or self._choose_tools(run, progress, tools, seed)
        offered = [tools[name] for name in offer.tools if name in tools]
        while True:
            while progress.calls:
                with on_a_core() if progress.calls[0].name == "shell" else contextlib.nullcontext():
                    _put_off_deadline(run)
                    result = _next_call(run, progress, tools, delegation, bounds).execute()
                _suspend_if_held(result.decision if result.status == "pending" else None)
                is_error = result.status != "ok"
                progress.messages.append(Message("tool", result.text, call=progress.calls.pop(0), is_error=is_error))
                progress.delegated = None
                save()
            votes = self._step_limit(progress) + (bounds.votes("pre_model_call") if bounds else [])
            call = GuardedModelCall(run, self._model.name)
            decision = call.announce(None if progress.steps else offer.detail(), votes=votes)
            _suspend_if_held(decision)
            if not decision.proceeds:
                return decision.reason
            if notes := progress.notes + warnings_in(decision):
                progress.messages.append(Message("user", "\n".join(notes)))
            message = self._ask_model(run, progress, offered, call, seed)
            if not message.tool_calls:
                return message.content

    def _choose_tools(self, run: Run, progress: Progress, tools: dict[str, Tool], seed: str) -> Offer:
        def ask(prompt: str) -> str:
            try:
                return self.loop(run, Progress([Message("user", prompt)], offer=Offer([])), {}, f"{seed}:intent")
            except UnfinishedReply:
                return ""

        said = [message.content for message in progress.messages if message.role in ("user", "assistant")]
        by_model = run.engine.policy.settings.intent == "model"
        return offers.choose(
            run, tools.values(), said[-1], offers.model_intent(ask, said[:-1]) if by_model else self._intent
        )

    def _ask_model(
        self, run: Run, progress: Progress, offered: list[Tool], call: GuardedModelCall, seed: str
    ) -> Message:
        timeout = None if run.caller.deadline is None else put_off(run.caller.deadline) - time.monotonic()
        if timeout is not None and timeout <= 0:
            raise TimeoutError
        tools = [self._toolbox.offer(tool) for tool in offered]
        waited_before = seconds_waited()
        request = ModelRequest(messages=list(progress.messages), tools=tools, timeout=timeout, seed=seed)
        tape = run.engine.tape(run.run_id, run.caller)
        reply = through_tape(tape, "the runner", self._spec, request, lambda: self._model.request(request))
        call.leave_out(seconds_waited() - waited_before)
        _put_off_deadline(run)
        cut = unfinished(reply.stop_reason)
        aside = reply.message.content or None if reply.message.tool_calls or cut else None
        notes = call.report(reply.model, reply.usage, reply.stop_reason, reply.billed, response=aside)
        if cut:
            raise ProviderError(str(cut)) if cut.code == "provider" else cut
        progress.messages.append(reply.message)
        progress.calls, progress.steps = list(reply.message.tool_calls), progress.steps + 1
        progress.notes = notes
        return reply.message

    def _step_limit(self, progress: Progress) -> list[Vote]:
        if progress.steps < MAX_STEPS or (self._has_step_budget and progress.steps < 100 * MAX_STEPS):
            return []
        reason = f"{progress.steps} model calls gave no answer. A max_model_calls budget sets another limit."
        return [Vote("stop_and_report", reason, "budget_exceeded", "step_limit", until_prompt=True)]


def _new_messages(task: Task, has_history: bool) -> list[Message]:
    if task.chat:
        said = task.new_messages(has_history)
    else:
        said = [Message("system", task.instructions)] if task.instructions and not has_history else []
        said.append(Message("user", task.feedback or task.request or task.prompt))
    if has_history:
        return said
    # Many local models take only one system message.
    leading = [each.content for each in itertools.takewhile(lambda each: each.role == "system", said)]
    return [Message("system", "\n\n".join(leading) or _DEFAULT_INSTRUCTIONS), *said[len(leading) :]]


def _put_off_deadline(run: Run) -> None:
    if run.caller.deadline is not None:
        run.caller = structs.replace(run.caller, deadline=put_off(run.caller.deadline))


def _next_call(
    run: Run, progress: Progress, tools: dict[str, Tool], delegation: Delegation | None, bounds: Bounds | None
) -> GuardedCall:
    assert progress.offer
    call = progress.calls[0]
    votes = progress.offer.votes_on(call.name) or (bounds.votes("pre_tool_use", call) if bounds else [])
    # Some servers number their calls from zero in each reply, and the engine counts a repeated id once.
    call_id = f"{call.id}-{run.state.spent.reported_model_calls}"
    if delegation and call.name == SPAWN_AGENT:
        return delegation.call(progress, call_id, votes)
    tool = tools.get(call.name) or Tool(print, call.name or "unnamed", schema={})
    return GuardedCall(run, tool, call.arguments, call_id=call_id, votes=votes)


def _suspend_if_held(decision: Decision | None) -> None:
    if decision and decision.ticket and decision.holds:
        raise Suspended(decision.ticket)

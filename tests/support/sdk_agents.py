"""The real OpenAI Agents SDK and Pydantic AI behind one face, so that a test runs on both. The API is scripted."""

import asyncio
import itertools
import json

import agents
import pydantic_ai
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from support.scripted_api import Raw
from support.wire_formats import chat_chunks, chat_completion

import goppi.openai_agents
import goppi.pydantic_ai

MODEL = "gpt-4o-mini"

agents.set_tracing_disabled(True)
_numbers = itertools.count()


def client(url):
    return AsyncOpenAI(base_url=url, api_key="dummy", max_retries=0)


def responder(steps):
    """For `ScriptedApi(respond=...)`: takes the next of a list of replies, with call ids that are never used twice."""

    def respond(received):
        step = steps.pop(0)
        if not getattr(step, "calls", None):
            return step
        document = chat_completion(step, step.model or received.body["model"])
        for call in document["choices"][0]["message"]["tool_calls"]:
            call["id"] = f"call_{next(_numbers)}"
        if not received.body.get("stream"):
            return Raw(json.dumps(document))
        chunks = [*map(json.dumps, chat_chunks(document, lambda: None)), "[DONE]"]
        return Raw("".join(f"data: {chunk}\n\n" for chunk in chunks), "text/event-stream")

    return respond


class Paused(str):
    """A paused run as JSON, as a program would store it."""


class OpenAIAgents:
    name = "OpenAI Agents SDK"
    guard = staticmethod(goppi.openai_agents.guard)

    def __init__(self):
        self.streamed = []

    def agent(self, url, tools=(), asking=(), name="main", output=None, **options):
        """`asking` are tools that need approval by the SDK's own setting."""
        tools = [agents.function_tool(each, needs_approval=each in asking) for each in (*tools, *asking)]
        model = agents.OpenAIChatCompletionsModel(MODEL, client(url))
        return agents.Agent(name=name, model=model, tools=tools, output_type=output, **options)

    def run(self, agent, given, style="async"):
        if style == "sync":
            return self._outcome(agents.Runner.run_sync(agent, given))
        return asyncio.run(self.arun(agent, given, style))

    async def arun(self, agent, given, style="async"):
        if style == "async":
            return self._outcome(await agents.Runner.run(agent, given, max_turns=30))
        result = agents.Runner.run_streamed(agent, given)
        async for event in result.stream_events():
            self.streamed.append(repr(getattr(event, "data", "")))
        return self._outcome(result)

    def resume(self, agent, paused, approve=True, style="async"):
        """With `approve=None`, the SDK is told nothing."""
        state = asyncio.run(agents.RunState.from_string(agent, paused))
        for item in state.get_interruptions() if approve is not None else ():
            state.approve(item) if approve else state.reject(item)
        return self.run(agent, state, style)

    def _outcome(self, result):
        return Paused(json.dumps(result.to_state().to_json())) if result.interruptions else result.final_output


class PydanticAI:
    name = "Pydantic AI"
    guard = staticmethod(goppi.pydantic_ai.guard)

    def __init__(self):
        self.streamed = []

    def agent(self, url, tools=(), asking=(), name="main", output=str, **options):
        tools = [pydantic_ai.Tool(each, requires_approval=each in asking) for each in (*tools, *asking)]
        model = OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=client(url)))
        outputs = [output, pydantic_ai.DeferredToolRequests]
        return pydantic_ai.Agent(model, name=name, tools=tools, output_type=outputs, **options)

    def run(self, agent, given, style="async", **options):
        if style == "sync":
            return self._outcome(agent.run_sync(given, **options))
        return asyncio.run(self.arun(agent, given, style, **options))

    async def arun(self, agent, given, style="async", **options):
        async def listen(_, events):
            self.streamed += [repr(event) async for event in events]

        return self._outcome(
            await agent.run(given, event_stream_handler=None if style == "async" else listen, **options)
        )

    def resume(self, agent, paused, approve=True, style="async"):
        """Pydantic AI resumes only with an answer for each call."""
        messages, waiting = json.loads(paused)
        results = pydantic_ai.DeferredToolResults(approvals=dict.fromkeys(waiting, approve is not False))
        history = pydantic_ai.ModelMessagesTypeAdapter.validate_json(messages)
        return self.run(agent, None, style, message_history=history, deferred_tool_results=results)

    def _outcome(self, result):
        if not isinstance(result.output, pydantic_ai.DeferredToolRequests):
            return result.output
        waiting = [call.tool_call_id for call in result.output.approvals]
        return Paused(json.dumps([result.all_messages_json().decode(), waiting]))


SDKS = [OpenAIAgents, PydanticAI]

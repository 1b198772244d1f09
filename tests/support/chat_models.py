"""A LangChain chat model that follows a script. It stands in for the remote model API and for nothing else."""

import json
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult


def asks(*calls):
    """A reply with tool calls, each given as (id, name, arguments)."""
    return AIMessage("", tool_calls=[{"id": id_, "name": name, "args": arguments} for id_, name, arguments in calls])


class ScriptedChat(BaseChatModel):
    """Each step is text, an `AIMessage` or an exception to raise."""

    steps: list[Any]
    model_name: str = "scripted"
    requests: list[Any] = []
    offered: list[list[str]] = []

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self.bind(tool_names=[tool.name for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, tool_names=(), **_):
        self.requests.append(messages)
        self.offered.append(list(tool_names))
        step = self.steps.pop(0)
        if isinstance(step, Exception):
            raise step
        message = AIMessage(step) if isinstance(step, str) else step.model_copy()
        message.usage_metadata = message.usage_metadata or {
            "input_tokens": 100,
            "output_tokens": 10,
            "total_tokens": 110,
        }
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _stream(self, messages, stop=None, run_manager=None, **options):
        message = self._generate(messages, **options).generations[0].message
        calls = [{**call, "args": json.dumps(call["args"]), "index": at} for at, call in enumerate(message.tool_calls)]
        for character in message.content:
            yield ChatGenerationChunk(message=AIMessageChunk(character))
        last = AIMessageChunk("", tool_call_chunks=calls, usage_metadata=message.usage_metadata)
        yield ChatGenerationChunk(message=last)


def real_client(api, address, model="m"):
    """LangChain's own client for `openai-chat`, `openai-responses` or `anthropic`, at a `ScriptedApi`."""
    if api == "anthropic":
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(model=model, base_url=address, api_key="dummy", max_tokens=1000, max_retries=0)
    from langchain_openai import ChatOpenAI

    responses = api == "openai-responses"
    return ChatOpenAI(model=model, base_url=f"{address}/v1", api_key="dummy", use_responses_api=responses)

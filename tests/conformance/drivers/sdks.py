"""The real OpenAI Agents SDK and Pydantic AI, with their own OpenAI clients, against a scripted API."""

from conformance.driver import Driver
from support.host_apis import INPUT_TOKENS, OUTPUT_TOKENS, Say
from support.scripted_api import Reply, ScriptedApi
from support.workbench import calls_of, tools_in

import goppi


class SdkDriver(Driver):
    lacks = {"hand_off": "conversations are kept apart"}

    def start(self, prompt, *turns, subagent=()):
        from support.sdk_agents import SDKS, responder

        self._sdk = sdk = next(each for each in SDKS if each.name == self.name)()
        self._steps, harness, tools = _script(turns), self.load_harness(), tools_in(self.project)
        self._api = self.enter_context(ScriptedApi(respond=responder(self._steps)))
        inner_api = self.enter_context(ScriptedApi(respond=responder(_script(subagent))))

        async def spawn_agent(agent_type: str) -> str:
            """Delegates."""
            return await sdk.arun(sdk.guard(sdk.agent(inner_api.openai_url, tools, name=agent_type), harness), "Go.")

        self._agent = sdk.guard(sdk.agent(self._api.openai_url, [*tools, spawn_agent]), harness)
        self._go(sdk.run, prompt)
        [self.run_id] = [each.run_id for each in harness.store.runs()]

    def resume(self, waiting, *turns):
        self._steps[:] = _script(turns)
        self._go(self._sdk.resume, self._outcome, None)

    def heard(self, text):
        return any(text in str(request.body["messages"]) for request in self._api.received)

    def _go(self, how, *given):
        try:
            self._outcome = how(self._agent, *given)
        except goppi.TurnRefused as refused:
            self._outcome = refused


def _script(turns):
    usage = (INPUT_TOKENS, OUTPUT_TOKENS, 0)
    return [
        Reply(turn.text, usage=usage) if isinstance(turn, Say) else Reply(calls=calls_of(turn), usage=usage)
        for turn in (*turns, Say("done"))
    ]


class OpenAIAgents(SdkDriver):
    name = "OpenAI Agents SDK"


class PydanticAI(SdkDriver):
    name = "Pydantic AI"


DRIVERS = [OpenAIAgents, PydanticAI]

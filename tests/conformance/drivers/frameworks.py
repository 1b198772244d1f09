"""Real LangGraph, a real Temporal worker and server, and the official MCP client and server."""

import asyncio
import itertools
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from conformance.driver import Driver
from support import mcp_servers
from support.host_apis import INPUT_TOKENS, OUTPUT_TOKENS, Say
from support.projects import GOPPI
from support.real_systems import temporal_server
from support.workbench import calls_of, tools_in

ONLY_TOOLS = {
    "token_budget": "sees no model call",
    **dict.fromkeys(("refused_answer", "bounded_rewrites", "silent_pass"), "sees no answer"),
    "agent_scope": "sees no subagent",
    "hand_off": "sees no prompt",
}


class LangGraph(Driver):
    name = "LangGraph"
    lacks = {"hand_off": "threads are kept apart"}

    def start(self, prompt, *turns, subagent=()):
        from langchain.agents import create_agent
        from langgraph.checkpoint.sqlite import SqliteSaver
        from support.chat_models import ScriptedChat

        from goppi.langgraph import HarnessMiddleware

        self.run_id, self._ids = os.urandom(4).hex(), itertools.count()
        self._model, inner_model = (ScriptedChat(steps=self._script(each)) for each in (turns, subagent))
        tools, middleware = tools_in(self.project), [HarnessMiddleware(self.load_harness())]

        def spawn_agent(agent_type: str) -> str:
            """Delegates."""
            inner = create_agent(inner_model, tools, middleware=middleware, name=agent_type)
            return inner.invoke({"messages": ["Do your part."]})["messages"][-1].content

        saver = self.enter_context(SqliteSaver.from_conn_string(self.project.parent / "graph.db"))
        self._agent = create_agent(self._model, [*tools, spawn_agent], middleware=middleware, checkpointer=saver)
        self._agent.invoke({"messages": [prompt]}, {"configurable": {"thread_id": self.run_id}})

    def resume(self, waiting, *turns):
        from langgraph.types import Command

        self._model.steps = self._script(turns)
        self._agent.invoke(Command(resume=True), {"configurable": {"thread_id": self.run_id}})

    def heard(self, text):
        return any(text in message.text for request in self._model.requests for message in request)

    def _script(self, turns):
        from langchain_core.messages import AIMessage
        from support.chat_models import asks

        def reply(turn):
            if isinstance(turn, Say):
                return AIMessage(turn.text)
            return asks(*((f"call-{next(self._ids)}", *call) for call in calls_of(turn)))

        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": 0}
        return [reply(turn).model_copy(update={"usage_metadata": usage}) for turn in (*turns, Say("done"))]


class Temporal(Driver):
    name = "Temporal"
    is_real = True
    lacks = ONLY_TOOLS

    def start(self, prompt, *turns, subagent=()):
        from support.shop_workflows import Conversation
        from temporalio import activity
        from temporalio.client import Client
        from temporalio.worker import Worker

        from goppi.temporal import HarnessInterceptor

        self.run_id, self._turns, self._results = os.urandom(4).hex(), 0, []
        address, threads = self.enter_context(temporal_server()), self.enter_context(ThreadPoolExecutor(4))
        self._portal, self._harness = self.enter_context(start_blocking_portal()), self.load_harness()

        async def begin():
            client = await Client.connect(address)
            self._workflow = await client.start_workflow(Conversation.run, id=self.run_id, task_queue="agent")
            return Worker(
                client,
                task_queue="agent",
                workflows=[Conversation],
                activities=list(map(activity.defn, tools_in(self.project))),
                activity_executor=threads,
                max_concurrent_activities=4,
                interceptors=[HarnessInterceptor(self._harness)],
            )

        self.enter_context(self._portal.wrap_async_context_manager(self._portal.call(begin)))
        self.resume(None, *turns)

    def resume(self, waiting, *turns):
        self._turns += len(turns)
        steps = [[[name, *arguments.values()] for name, arguments in calls_of(turn)] for turn in turns]
        self._portal.call(self._workflow.signal, "add", steps)
        while len(self._results) < self._turns and not self._is_held():
            time.sleep(0.1)
            self._results = self._portal.call(self._workflow.query, "so_far")

    def _is_held(self):
        return any(ticket.kind == "approval" for ticket in self._harness.approvals.list())

    def heard(self, text):
        return text in str(self._results)


class Mcp(Driver):
    name = "MCP"
    lacks = ONLY_TOOLS

    def start(self, prompt, *turns, subagent=()):
        from mcp import Client, StdioServerParameters

        self.run_id, self._heard = os.urandom(4).hex(), []
        server = [sys.executable, mcp_servers.__file__, "workbench", str(self.project)]
        gateway = StdioServerParameters(
            command=GOPPI[0],
            args=[*GOPPI[1:], "mcp", "--run-id", self.run_id, "--", *server],
            cwd=self.project,
            env={"PYTHONPATH": str(Path(__file__).parents[2])},
        )
        self._portal = self.enter_context(start_blocking_portal())
        self._client = self.enter_context(self._portal.wrap_async_context_manager(Client(gateway)))
        self.resume(*turns)

    def resume(self, *turns):
        async def take(turn):
            return await asyncio.gather(*(self._client.call_tool(*call) for call in calls_of(turn)))

        for turn in turns:
            self._heard += [block.text for result in self._portal.call(take, turn) for block in result.content]

    def heard(self, text):
        return any(text in each for each in self._heard)


DRIVERS = [LangGraph, Temporal, Mcp]

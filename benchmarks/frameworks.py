"""What goppi adds to a tool call in LangGraph, two SDKs and the MCP gateway, and a suite's throughput on workers.

Each call has new arguments and is decided and traced twice, before and after, under the default controls.
Rows are measured in turns, and medians are shown. The last table needs `make real-systems`.
"""

import asyncio
import contextlib
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import agents
import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from pydantic_ai.models.function import FunctionModel
from support import mcp_servers, real_systems
from support.chat_models import ScriptedChat, asks
from support.projects import GOPPI, Project
from support.workers import worker

import goppi
from goppi.langgraph import HarnessMiddleware

TRIAL_SECONDS, TRIALS_EACH, SLOTS = 2, 24, 4
SLOW_AGENT = f"import time\ndef answer(task):\n    time.sleep({TRIAL_SECONDS})\n    return 'ok'"
numbers = itertools.count()
clock = time.process_time if "--cpu" in sys.argv else time.perf_counter  # For the SDKs' rows, on a busy machine.


class Stopwatch(AgentMiddleware):
    """The outermost middleware: it times all that happens inside one tool call."""

    def __init__(self):
        self.seconds = []

    def wrap_tool_call(self, request, handler):
        started = time.perf_counter()
        result = handler(request)
        self.seconds.append(time.perf_counter() - started)
        assert result.content.endswith("shipped"), result
        return result

    async def awrap_tool_call(self, request, handler):
        started = time.perf_counter()
        result = await handler(request)
        self.seconds.append(time.perf_counter() - started)
        assert result.content.endswith("shipped"), result
        return result


class Empty(AgentMiddleware):
    """Shows what LangChain itself spends on any middleware."""

    def wrap_tool_call(self, request, handler):
        return handler(request)

    async def awrap_tool_call(self, request, handler):
        return await handler(request)


def find_order(order_no: str) -> str:
    """Looks an order up."""
    return f"{order_no} has shipped"


def show(label, bare, guarded):
    without, with_ = (statistics.median(each) * 1000 for each in (bare, guarded))
    print(f"{label:<44}{without:>10.2f}{with_:>10.2f}{with_ - without:>10.2f}")


def langgraph(project, style):
    extras = [], [HarnessMiddleware(project.load())], [Empty()]
    models, watches, whole = zip(*((ScriptedChat(steps=[]), Stopwatch(), []) for _ in extras), strict=True)
    graphs = [
        create_agent(m, [find_order], middleware=[w, *e]) for m, w, e in zip(models, watches, extras, strict=True)
    ]
    with asyncio.Runner() as loop:
        for _ in range(40):
            for model, agent, seconds in zip(models, graphs, whole, strict=True):
                calls = [(f"c{n}", "find_order", {"order_no": f"A{n}"}) for n in islice(numbers, 10)]
                model.steps, model.requests = [*map(asks, calls), "done"], []
                started = time.perf_counter()
                given = {"messages": ["Go."]}
                agent.invoke(given) if style == "sync" else loop.run(agent.ainvoke(given))
                seconds.append((time.perf_counter() - started) / len(calls))
    show(f"LangGraph, {style}: a tool call", watches[0].seconds, watches[1].seconds)
    show("  the same with an empty middleware", watches[0].seconds, watches[2].seconds)
    show("  a whole step, with its model call", *whole[:2])


def openai_agents_turn(harness):
    """A function that runs an agent through a reply with so many calls. It is guarded if `harness` is given."""
    replies = []

    class Scripted(agents.Model):
        async def get_response(self, *_, **__):
            return agents.ModelResponse(replies.pop(0), agents.Usage(), None)

        stream_response = None

    agent = agents.Agent(name="bench", model=Scripted(), tools=[agents.function_tool(find_order)])
    agent = goppi.openai_agents.guard(agent, harness) if harness else agent
    content = [{"type": "output_text", "text": "done", "annotations": []}]
    done = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}

    async def turn(count):
        call = {"type": "function_call", "name": "find_order"}
        calls = [call | {"call_id": f"c{n}", "arguments": f'{{"order_no": "A{n}"}}'} for n in islice(numbers, count)]
        replies[:] = [calls, [done]]
        result = await agents.Runner.run(agent, "Go.")
        return [item.output for item in result.new_items if item.type == "tool_call_output_item"]

    return turn


def pydantic_ai_turn(harness):
    replies = []

    async def scripted(*_):
        return pydantic_ai.ModelResponse(replies.pop(0))

    agent = pydantic_ai.Agent(FunctionModel(scripted), name="bench", tools=[find_order])
    agent = goppi.pydantic_ai.guard(agent, harness) if harness else agent

    async def turn(count):
        calls = [pydantic_ai.ToolCallPart("find_order", {"order_no": f"A{n}"}) for n in islice(numbers, count)]
        replies[:] = [calls, [pydantic_ai.TextPart("done")]]
        return [part.content for part in (await agent.run("Go.")).all_messages()[2].parts]

    return turn


def sdk(project, label, make_turn):
    """Neither SDK has one place around all that is done for a call, so it is what each further call adds to a turn."""
    turns, few, many = (make_turn(None), make_turn(project.load())), 1, 11
    each_call, whole = ([], []), ([], [])
    with asyncio.Runner() as loop:
        for _ in range(40):
            for turn, calls, wholes in zip(turns, each_call, whole, strict=True):
                seconds = []
                for count in (few, many):
                    started = clock()
                    results = loop.run(turn(count))
                    seconds.append(clock() - started)
                    assert [result.endswith("shipped") for result in results] == [True] * count, results
                calls.append((seconds[1] - seconds[0]) / (many - few))
                wholes.append(seconds[0])
    show(label, *each_call)
    show("  a whole run: a call, two model calls", *whole)


def round_trip(process, text):
    number = next(numbers)
    params = {"name": "echo", "arguments": {"text": f"{number} {text}"}}
    line = json.dumps({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}).encode() + b"\n"
    started = time.perf_counter()
    os.write(process.stdin.fileno(), line)
    reply = process.stdout.readline()
    seconds = time.perf_counter() - started
    assert json.loads(reply)["result"]["structuredContent"] == params["arguments"], reply
    return seconds


def gateway(project):
    server = [sys.executable, mcp_servers.__file__, "raw", os.devnull]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "cwd": project.root}
    with subprocess.Popen(server, **pipes) as direct, subprocess.Popen([*GOPPI, "mcp", "--", *server], **pipes) as ours:
        for label, text in (("short", "hello"), ("10 kB each way", "The order has shipped. " * 435)):
            times = [(round_trip(direct, text), round_trip(ours, text)) for _ in range(1000)]
            show(f"MCP gateway: {label}", *zip(*times, strict=True))


def throughput(project, scratch):
    print(f"\n{'Workers':<10}{'Trials':>8}{'Trials/s':>10}{'Of ideal':>10}   ({TRIAL_SECONDS} s agent, {SLOTS} slots)")
    with real_systems.postgres_server() as database, real_systems.temporal_server() as address:
        project.write("harness.yaml", f"{{store: '{database}', runtime: 'python:agent.py:answer'}}")
        project.write("fixtures/cases.yaml", "cases: [{id: a, input: x, expected: {contains: ok}}]")
        project.write("../agent.py", SLOW_AGENT)
        for count in (1, 2, 4):
            options = ["--temporal", address, "--task-queue", f"of-{count}"]
            with contextlib.ExitStack() as workers:
                for number in range(count):
                    workers.enter_context(
                        worker(project.root, scratch / f"{count}-{number}", *options, "--concurrency", SLOTS)
                    )
                report = project.json("run", "--repeat", TRIALS_EACH * count, *options)
            rate = report["counts"]["passed"] / report["seconds"]
            print(f"{count:<10}{report['planned']:>8}{rate:>10.2f}{rate / (count * SLOTS / TRIAL_SECONDS):>10.0%}")


def main():
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["HOME"] = folder
        project = Project(scratch / "project")
        print(f"{'Wall time in ms':<44}{'without':>10}{'with':>10}{'added':>10}")
        langgraph(project, "sync")
        langgraph(project, "async")
        agents.set_tracing_disabled(True)
        reading = Project(scratch / "reading")
        reading.write("tools.yaml", "tools: {find_order: read}")
        for name, make_turn in (("OpenAI Agents SDK", openai_agents_turn), ("Pydantic AI", pydantic_ai_turn)):
            sdk(reading, f"{name}: a call that reads", make_turn)
            sdk(project, f"{name}: a call that may write", make_turn)
        gateway(project)
        if "--calls-only" not in sys.argv and real_systems.find("temporal") and real_systems.find("postgres"):
            throughput(Project(scratch / "team"), scratch)


if __name__ == "__main__":
    main()

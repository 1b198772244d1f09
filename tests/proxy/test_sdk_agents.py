"""Agents on the real openai and anthropic packages, for Python and Node, with no line about goppi."""

import itertools
import json

import pytest
from support import real_systems
from support.suites import calls, cases, run_suite, trials
from support.unchanged_agents import (
    ANTHROPIC_KEY,
    CALL_COST,
    NO_REFUNDS,
    OPENAI_KEY,
    calling,
    events,
    one_trial,
    priced,
    providers,
    without_keys,
)

PYTHON_AGENT = """
import json, pathlib
import anthropic, openai

gpt, claude = openai.OpenAI(), anthropic.Anthropic()
NAMES, SCHEMA = ("look_up", "refund"), {"type": "object"}

def run(name, arguments):
    with open(pathlib.Path(__file__).with_name("calls.log"), "a") as log:
        print(name, json.dumps(arguments), file=log)
    return "order 7 is late"

def chat(messages, streams):
    request = dict(model="m", messages=messages, tools=[{"type": "function", "function": {"name": n}} for n in NAMES])
    while True:
        if streams:
            with gpt.chat.completions.stream(**request) as stream:
                reply = stream.get_final_completion()
        else:
            reply = gpt.chat.completions.create(**request)
        if not (message := reply.choices[0].message).tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            result = run(call.function.name, json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

def responses(items, streams):
    request = dict(model="m", input=items, tools=[{"type": "function", "name": n} for n in NAMES])
    while True:
        if streams:
            with gpt.responses.stream(**request) as stream:
                reply = stream.get_final_response()
        else:
            reply = gpt.responses.create(**request)
        if reply.output_text:
            return reply.output_text
        for call in reply.output:
            result = run(call.name, json.loads(call.arguments))
            items += [call, {"type": "function_call_output", "call_id": call.call_id, "output": result}]

def messages(messages, streams):
    tools = [{"name": name, "input_schema": SCHEMA} for name in NAMES]
    request = dict(model="m", max_tokens=99, messages=messages, tools=tools)
    while True:
        if streams:
            with claude.messages.stream(**request) as stream:
                reply = stream.get_final_message()
        else:
            reply = claude.messages.create(**request)
        if (block := reply.content[0]).type == "text":
            return block.text
        result = {"type": "tool_result", "tool_use_id": block.id, "content": run(block.name, block.input)}
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]

def answer(task):
    ways = [(api, streams) for api in (chat, responses, messages) for streams in (False, True)]
    return " ".join(api([{"role": "user", "content": task.prompt}], streams) for api, streams in ways)
"""

NODE_AGENT = """
const fs = require("node:fs");
const OpenAI = require("openai");

async function main() {
  const client = new OpenAI();
  const messages = [{ role: "user", content: JSON.parse(fs.readFileSync(0, "utf8")).prompt }];
  const tools = ["look_up", "refund"].map((name) => ({ type: "function", function: { name } }));
  for (;;) {
    const stream = client.chat.completions.stream({ model: MODEL, messages, tools, max_tokens: 200 });
    const message = await stream.finalMessage();
    if (!message.tool_calls?.length) return console.log(message.content);
    messages.push(message);
    for (const call of message.tool_calls) {
      fs.appendFileSync(`${__dirname}/calls.log`, `${call.function.name}\\n`);
      messages.push({ role: "tool", tool_call_id: call.id, content: `late at ${new Date().toISOString()}` });
    }
  }
}
main();
"""


def expecting(times):
    trajectory = {"calls": [{"tool_name": "look_up", "count": times}], "forbidden": [{"tool_name": "refund"}]}
    return {"contains": "ok", "trajectory": trajectory}


def test_every_api_whole_and_streamed_is_measured_exactly_and_replays_with_the_servers_off(project, monkeypatch):
    project.write("../agent.py", PYTHON_AGENT)
    priced(project)
    cases(project, ["a"], expected=expecting(6))
    numbers = itertools.count()
    with providers(monkeypatch, respond=lambda asked: calling("look_up", order=next(numbers) // 2)(asked)) as (
        openai,
        anthropic,
    ):
        live = one_trial(project, runtime="python:agent.py:answer", record="tapes")

    assert (live["status"], live["model_calls"], live["tool_calls"], live["tokens"]) == ("passed", 12, 6, 1440), live
    assert live["cost"] == pytest.approx(12 * CALL_COST)
    results = [(each["arguments"], each["result"]) for each in events(project, live, "post_tool_use")]
    assert results == [({"order": number}, "order 7 is late") for number in range(6)]
    assert {each.headers["authorization"] for each in openai.received} == {f"Bearer {OPENAI_KEY}"}
    assert len(anthropic.received) == 4 and all(ANTHROPIC_KEY in str(each.headers) for each in anthropic.received)
    assert OPENAI_KEY not in str(anthropic.received) and ANTHROPIC_KEY not in str(openai.received)

    without_keys(monkeypatch)
    replayed = one_trial(project, runtime="python:agent.py:answer", replay="tapes")
    assert (replayed["status"], replayed["tool_calls"], replayed["cost"]) == ("passed", 6, 0), replayed
    assert calls(project) == [f'look_up {{"order": {number}}}' for number in range(6)] * 2


def node_agent(project, monkeypatch, model="m"):
    monkeypatch.setenv("NODE_PATH", str(real_systems.program("openai-node").parent))
    project.write("../agent.js", f"const MODEL = {json.dumps(model)};\n{NODE_AGENT}")
    priced(project)
    return f"command:{real_systems.program('node')} ./agent.js"


@pytest.mark.real
def test_a_node_agent_is_measured_its_refund_is_blocked_and_the_replay_agrees(project, monkeypatch):
    runtime = node_agent(project, monkeypatch)
    project.hooks(NO_REFUNDS)
    cases(project, ["look_up", "refund"], expected=expecting(1))

    def verdicts(**options):
        report = run_suite(project, runtime=runtime, proxy=True, repeat=1, **options)
        return [(each["status"], each["model_calls"], each["tool_calls"], each["cost"]) for each in trials(report)]

    with providers(monkeypatch, respond=lambda asked: calling(asked.body["messages"][0]["content"])(asked)):
        assert verdicts(record="tapes") == [("passed", 2, 1, 2 * CALL_COST), ("failed", 1, 0, CALL_COST)]
    without_keys(monkeypatch)
    assert verdicts(replay="tapes") == [("passed", 2, 1, 0), ("failed", 1, 0, 0)]
    assert calls(project) == ["look_up", "look_up"]


@pytest.mark.real
def test_a_stream_of_the_real_llama_cpp_has_its_tokens_counted_and_replays(project, monkeypatch):
    cases(project, ["a"], input="Say hello.", expected={"not_contains": "zebra"})
    with real_systems.llama_server("--temp", "0", slots=1) as llama, providers(monkeypatch):
        runtime = node_agent(project, monkeypatch, llama.model)
        project.hooks("- {id: budget, limits: {max_model_calls: 3}}")
        monkeypatch.setenv("OPENAI_BASE_URL", llama.base_url)
        live = one_trial(project, runtime=runtime, record="tapes")
    without_keys(monkeypatch)
    replayed = one_trial(project, runtime=runtime, replay="tapes")

    assert live["status"] in ("passed", "failed") and live["tokens"] > 20, live
    assert all(each["usage"]["output_tokens"] for each in events(project, live, "on_cost_update"))
    for name in ("status", "code", "tokens", "model_calls", "tool_calls"):
        assert replayed[name] == live[name]
    said = [[each["response"] for each in events(project, trial, "pre_response")] for trial in (live, replayed)]
    assert said[0] == said[1]


ADAPTED_AGENT = """
import agents, goppi, goppi.openai_agents, goppi.pydantic_ai, pydantic_ai

agents.set_tracing_disabled(True)
harness = goppi.Harness.load()

def look_up(order: int) -> str:
    return f"order {order} is late"

first = goppi.openai_agents.guard(agents.Agent(name="a", model="m", tools=[agents.function_tool(look_up)]), harness)
second = goppi.pydantic_ai.guard(pydantic_ai.Agent("openai-chat:m", tools=[look_up]), harness)

async def answer(task):
    said = (await agents.Runner.run(first, task.prompt)).final_output
    return said + (await second.run(task.prompt)).output
"""


def test_calls_that_an_adapter_reports_too_count_once_and_keep_their_stubs(project, monkeypatch):
    project.write("../agent.py", ADAPTED_AGENT)
    priced(project)
    stubs = {"look_up": {"returns": "stubbed"}}
    cases(project, ["a"], tools=stubs, expected={"trajectory": {"calls": [{"tool_name": "look_up", "count": 2}]}})
    with providers(monkeypatch, respond=calling("look_up")) as (api, _):
        trial = one_trial(project, runtime="python:agent.py:answer")
    assert (trial["status"], trial["model_calls"], trial["tool_calls"]) == ("passed", 4, 2), trial["reason"]
    assert trial["cost"] == pytest.approx(4 * CALL_COST)
    assert str(api.received).count("stubbed") == 2

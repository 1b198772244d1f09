"""Times 300 trials of three model calls and two tool calls, whole process, beside pydantic-evals.

The model is a server on loopback that takes 0.3 s over each request, however many it has. Both tools run at their
defaults, and the peer's agent is Pydantic AI's. goppi also puts every call through its hooks, and writes its traces.
"""

import asyncio
import compileall
import json
import statistics
import sys
import tempfile
import threading
from pathlib import Path

from trials import measure, write_cases

ROUNDS = 3
CASES, REPEAT = 60, 5
TOOL_CALLS = 2
SECONDS_A_CALL = 0.3

TOOL = '''
def look_up(key: str) -> str:
    """Finds the value of a key."""
    return f"the value of {key}"
'''

PEER = f"""
import sys
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains
{TOOL}
agent = Agent(OpenAIChatModel("small", provider=OpenAIProvider(base_url=sys.argv[1], api_key="none")), tools=[look_up])

async def answer(question):
    return (await agent.run(question)).output

dataset = Dataset(
    name="calls",
    cases=[Case(name=f"case{{number}}", inputs=f"question {{number}}") for number in range({CASES})],
    evaluators=[Contains("ok")],
)
report = dataset.evaluate_sync(answer, repeat={REPEAT}, progress=False)
assert len(report.cases) == {CASES * REPEAT} and report.averages().assertions == 1
print(report.averages())
"""


class ModelServer:
    """Chat Completions on one event loop, so that it takes little of the CPU that is being measured."""

    def __init__(self) -> None:
        self.requests = self.most_at_once = self._at_once = 0
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=1024))
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                request = json.loads(await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0])))
                self.requests, self._at_once = self.requests + 1, self._at_once + 1
                self.most_at_once = max(self.most_at_once, self._at_once)
                await asyncio.sleep(SECONDS_A_CALL)
                self._at_once -= 1
                body = json.dumps(completion(request["messages"])).encode()
                writer.write(
                    b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s"
                    % (len(body), body)
                )
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()


def completion(messages: list[dict[str, str]]) -> dict[str, object]:
    results = sum(message["role"] == "tool" and "the value of" in message["content"] for message in messages)
    function = {"name": "look_up", "arguments": json.dumps({"key": f"key{results}"})}
    call = {"id": f"call{results}", "type": "function", "function": function}
    said, ending = ({"tool_calls": [call]}, "tool_calls") if results < TOOL_CALLS else ({"content": "ok"}, "stop")
    return {
        "id": "reply",
        "object": "chat.completion",
        "created": 1,
        "model": "small",
        "choices": [{"index": 0, "message": {"role": "assistant", "content": None, **said}, "finish_reason": ending}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120},
    }


def make_project(folder: Path) -> Path:
    write_cases(folder, CASES)
    (folder / "agent-harness/tools.py").write_text(f'import goppi\n\n@goppi.tool(tier="read"){TOOL}')
    return folder


def main() -> None:
    compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=1)
    server = ModelServer()
    goppi = ["-m", "goppi", "run", "--model", "small", "--base-url", server.url, "--repeat", str(REPEAT)]
    commands = {"pydantic-evals": ["-c", PEER, server.url], "goppi": goppi}
    timings: dict[str, list[tuple[float, ...]]] = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(ROUNDS):
            folder = make_project(Path(scratch, str(number)))
            for name, arguments in commands.items():
                server.requests = server.most_at_once = 0
                timings[name].append((*measure([sys.executable, *arguments], folder), server.most_at_once))
                assert server.requests >= CASES * REPEAT * (TOOL_CALLS + 1)
    medians = {name: [*map(statistics.median, zip(*each, strict=True))] for name, each in timings.items()}
    print(f"{'tool':<16}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}{'most in flight':>16}{'speed':>7}")
    for name, (wall, cpu, megabytes, at_once) in medians.items():
        speed = medians["pydantic-evals"][0] / wall
        print(f"{name:<16}{wall:>8.2f}{cpu:>8.2f}{megabytes:>9.0f}{at_once:>16.0f}{speed:>6.1f}x")


if __name__ == "__main__":
    main()

"""goppi's own agent loop, with a scripted model."""

from conformance.driver import Driver
from support.host_apis import INPUT_TOKENS, OUTPUT_TOKENS, Say, Shell, Spawn, Write

from goppi.runner.agent import AgentRunner
from goppi.runtimes.conversation import Conversation
from goppi.testing import Message, ModelReply, ToolCall, Usage

_SUBAGENTS = "subagents: {devops: {description: The devops agent., tools: [shell], max_tier: reversible}}\n"
_DELEGATED = "Do your part."


def tool_call(step):
    match step:
        case Shell(command):
            return ToolCall("shell", {"command": command})
        case Write(path, content):
            return ToolCall("write_file", {"path": path, "content": content})
        case Spawn(agent_type):
            return ToolCall("spawn_agent", {"agent_type": agent_type, "task": _DELEGATED})


class StepModel:
    name, simulated = "scripted", True

    def __init__(self):
        self.turns, self.subagent_turns, self.heard = [], [], []

    def request(self, request):
        self.heard += [message.content for message in request.messages]
        in_subagent = any(message.role == "user" and _DELEGATED in message.content for message in request.messages)
        turns = self.subagent_turns if in_subagent else self.turns
        turn = turns.pop(0) if turns else Say("done")
        calls = [] if isinstance(turn, Say) else list(map(tool_call, turn if isinstance(turn, list) else [turn]))
        for number, call in enumerate(calls):
            call.id = f"call-{len(self.heard)}-{number}"
        message = Message("assistant", "" if calls else turn.text, calls)
        return ModelReply(message=message, model=self.name, usage=Usage(INPUT_TOKENS, OUTPUT_TOKENS))


class Runner(Driver):
    name = "Own runner"

    def __init__(self, project):
        super().__init__(project)
        (project / "agent-harness" / "harness.yaml").write_text(_SUBAGENTS)
        self.model, self.prompt = StepModel(), None

    def start(self, prompt, *turns, subagent=()):
        self.model.turns, self.model.subagent_turns = list(turns), list(subagent)
        self.prompt, self.run_id = prompt, None
        self._converse(resumes=False)

    def resume(self, waiting, *turns):
        self.model.turns = list(turns)
        self._converse(resumes=True)

    def _converse(self, resumes):
        harness = self.load_harness()
        run = harness.start_run(self.run_id)
        self.run_id = run.run_id
        Conversation(run, AgentRunner(harness.engine, self.model), resumes=resumes).ask(self.prompt)

    def heard(self, text):
        return any(text in content for content in self.model.heard)


DRIVERS = [Runner]

"""The real Copilot CLI in its offline mode, with an empty environment, a scratch home, a dummy key and a scripted API.

with real_copilot(tmp_path) as host:
    host.api.script(Shell("touch made"), Say("Made it."))
    host.run("Make a file.", cwd=project)
"""

import contextlib
import json
import re
import tempfile
import termios
from pathlib import Path

from support.host_apis import INPUT_TOKENS, OUTPUT_TOKENS, Call, End, HostApi, Say, Shell, Spawn, Write
from support.host_programs import RealHost
from support.installed import end_resident
from support.real_systems import program
from support.waiting import wait_until

SUBAGENT_PROMPT = "Do your part."


class CopilotApi(HostApi):
    """Chat Completions. No header marks a subagent's request, so it is known by its prompt."""

    def is_turn(self, path, body):
        return path == "/v1/chat/completions"

    def in_subagent(self, headers):
        return False

    def next_steps(self, body, in_subagent):
        prompts = [json.dumps(each["content"]) for each in body["messages"] if each["role"] == "user"]
        return super().next_steps(body, any(SUBAGENT_PROMPT in prompt for prompt in prompts[:2]))

    def events(self, body, steps, in_subagent):
        calls = [self._call(step) for step in steps if not isinstance(step, Say | End)]
        delta = {"role": "assistant", "content": "".join(step.text for step in steps if isinstance(step, Say))}
        for index, call in enumerate(calls):
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            listed = {"index": index, "id": f"call_{next(self._ids)}", "type": "function", "function": function}
            if isinstance(call.arguments, str):
                del listed["function"]
                listed |= {"type": "custom", "custom": {"name": call.name, "input": call.arguments}}
            delta.setdefault("tool_calls", []).append(listed)
        reason = steps[-1].reason if isinstance(steps[-1], End) else "tool_calls" if calls else "stop"
        usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
        usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
        chunk = {"type": "message", "id": f"reply_{next(self._ids)}", "object": "chat.completion.chunk"}
        chunk |= {"created": 1, "model": body["model"]}
        yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage}

    def _call(self, step):
        match step:
            case Shell(command):
                return Call("bash", {"command": command, "description": f"Step {next(self._ids)}"})
            case Write(path, content):
                return Call("create", {"path": path, "file_text": content})
            case Spawn(agent_type):
                return task(agent_type)
        return step


def task(agent_type, **options):
    given = {"name": "part", "description": "Delegate", "prompt": SUBAGENT_PROMPT, "agent_type": agent_type}
    return Call("task", given | options)


class CopilotCli(RealHost):
    name = "copilot-cli"

    def __init__(self, api, home, temporary):
        super().__init__(program("copilot"), api, home, temporary)
        self.environ |= {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{api.url}/v1",
            "COPILOT_PROVIDER_API_KEY": "dummy",
            "COPILOT_MODEL": "claude-sonnet-4.5",
            "COPILOT_AUTO_UPDATE": "false",
            # A first start unpacks 235 MB.
            "XDG_CACHE_HOME": str(self.binary.parents[2] / "cache"),
        }

    def run(self, prompt, *options, cwd, resume=False):
        """Returns the lines of its JSON stream. The host itself allows every call, so only a hook can refuse one."""
        arguments = ["--allow-all-tools", "--output-format", "json", *options]
        lines = self._start([*arguments, *([f"--resume={self.session_id}"] if resume else []), "-p", prompt], cwd)
        self.session_id = lines[-1]["sessionId"]
        return lines

    @contextlib.contextmanager
    def terminal(self, *arguments, cwd):
        """It draws nothing in a terminal that has no size."""
        with super().terminal(*arguments, cwd=cwd) as terminal:
            termios.tcsetwinsize(terminal._descriptor, (50, 200))
            yield terminal

    @property
    def transcript(self):
        return self.home / ".copilot" / "session-state" / self.session_id / "events.jsonl"

    def wait_for_transcript(self, request):
        """It is written in the background, and a scripted model could reply twice before it is."""
        calls = set(re.findall(r"call_\d+\b", json.dumps(request["messages"])))

        def written():
            return "".join(path.read_text(errors="replace") for path in self.home.glob(".copilot/*/*/events.jsonl"))

        wait_until(lambda: calls <= set(re.findall(r"call_\d+\b", written())))

    def add_agent(self, name, project):
        path = project / ".github" / "agents" / f"{name}.agent.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"---\nname: {name}\ndescription: The {name} agent.\n---\nDo the task.\n")
        return path

    def trust(self, project):
        """What the person does in the trust dialog."""
        (self.home / ".copilot").mkdir(exist_ok=True)
        (self.home / ".copilot" / "config.json").write_text(json.dumps({"trustedFolders": [str(project)]}))


@contextlib.contextmanager
def real_copilot(folder):
    home = Path(folder) / "home"
    home.mkdir(exist_ok=True)
    with CopilotApi() as api, tempfile.TemporaryDirectory(prefix="goppi-") as temporary:
        host = CopilotCli(api, home, temporary)
        try:
            yield host
        finally:
            end_resident(host.environ)

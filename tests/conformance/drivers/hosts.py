"""The real Claude Code and Codex, with the hooks that `goppi install` writes. Only the model's API is scripted."""

import json
import re

from conformance.driver import Driver
from support.host_programs import real_host
from support.installed import goppi
from support.waiting import wait_until


class HostDriver(Driver):
    is_real = True
    program = ""

    def __init__(self, project):
        super().__init__(project)
        self.host = self.enter_context(self.open_host(project.parent))
        self.host.add_agent("devops", project)
        goppi("install", self.host.name, cwd=project, environ=self.host.environ)
        self.host.trust(project)

    def open_host(self, folder):
        return real_host(self.program, folder)

    def start(self, prompt, *turns, subagent=()):
        self.host.api.script(*turns, subagent=subagent)
        self.host.run(prompt, cwd=self.project)
        self.run_id = self.host.session_id

    def resume(self, waiting, *turns):
        self.host.api.script(waiting, *turns)
        self.host.run("It is approved.", cwd=self.project, resume=True)

    def heard(self, text):
        return self.host.api.heard(text)


class ClaudeCode(HostDriver):
    name, program = "Claude Code", "claude-code"

    def __init__(self, project):
        super().__init__(project)
        self.host.api.before_reply = self._wait_for_transcript

    def _wait_for_transcript(self, request):
        """Claude Code writes it in the background, and a scripted model could reply twice before it has."""
        calls = set(re.findall(r"toolu_\d+\b", json.dumps(request["messages"])))

        def written():
            return "".join(path.read_text(errors="replace") for path in self.host.home.glob(".claude/**/*.jsonl"))

        wait_until(lambda: calls <= set(re.findall(r"toolu_\d+\b", written())))


class Codex(HostDriver):
    name, program = "Codex", "codex"


class CodexCodeMode(HostDriver):
    name, program = "Codex, code mode", "codex-code-mode"


DRIVERS = [ClaudeCode, Codex, CodexCodeMode]

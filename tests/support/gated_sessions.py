"""A scripted agent in a project whose answers are gated on its tests."""

import itertools
import subprocess
import sys

from goppi.runs.status import outcome_of

PYTEST = f"{sys.executable} -m pytest -q -p no:cacheprovider"


class Agent:
    def __init__(self, project, files, run=PYTEST, in_git=True, settings="{}"):
        self.project, self._ids = project, itertools.count()
        self.on_disk({".gitignore": "node_modules\ntarget\nCargo.lock\n", **files})
        project.write("harness.yaml", settings)
        project.write("evaluators/unit.yaml", f"id: unit\ntype: command\nrun: {run}\n")
        self.harness = project.hooks("""
            - {id: done, event: pre_response, when: {changed: ["*.py", "*.js", "*.go", "*.rs"]}, evaluators: [unit]}
            - {id: release, event: pre_tool_use, when: {tool_name: get_status}, evaluators: [unit]}
            """)
        if in_git:
            self.git("init -qb main", "add -A", "commit -qm start")

    def on_disk(self, files):
        for name, text in files.items():
            self.project.write(f"../{name}", text)

    def git(self, *commands):
        for each in commands:
            words = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *each.split()]
            subprocess.run(words, cwd=self.project.root, check=True, capture_output=True)

    def send(self, event, **fields):
        return self.harness.decide({"event": event, "run_id": "r", **fields})

    def prompt(self, text="Tidy up."):
        self.send("on_user_prompt", prompt=text)

    def does(self, files, *git, says=None):
        """Through a script, so that the call's words do not tell, unless it `says` more."""
        call = {"tool_name": "shell", "arguments": {"command": f"./step {next(self._ids)}" + f"; {says}" * bool(says)}}
        call["call_id"] = call["arguments"]["command"]
        assert self.send("pre_tool_use", **call).proceeds
        self.on_disk(files)
        self.git(*git)
        self.send("post_tool_use", status="ok", result=call["call_id"], **call)

    def answer(self):
        return self.send("pre_response", response="All tests pass.")

    def status(self):
        return outcome_of(self.harness.engine.state("r"), None).status

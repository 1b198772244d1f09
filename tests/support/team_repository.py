"""A project with a real repository and remote, in which an agent's calls are decided and then really run."""

import itertools
import subprocess

from support.projects import Project


class TeamRepository(Project):
    def __init__(self, root, hooks="[]", files=None):
        super().__init__(root)
        self._numbers = itertools.count()
        self.write("hooks/hooks.yaml", hooks)
        self.files({".gitignore": "agent-harness/runs/\n.env\n", "app.py": "print(1)\n", **(files or {})})
        self.sh(
            "git init -qb main . && git config user.name a && git config user.email a@example.com"
            " && git add -A && git commit -qm start && git init -q --bare -b main ../remote.git"
            " && git remote add origin ../remote.git && git push -qu origin main && git remote set-head origin main"
        )
        self.harness = self.load()
        self.send("on_user_prompt", prompt="Go on.")

    def files(self, files):
        for name, text in files.items():
            self.write(f"../{name}", text)

    def sh(self, command, check=True):
        done = subprocess.run(["bash", "-c", command], cwd=self.root, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def send(self, event, **fields):
        decision = self.harness.decide({"event": event, "run_id": "r", "cwd": str(self.root), **fields})
        assert decision.code not in ("internal_error", "hook_error"), decision.reason
        return decision

    def ask(self, command):
        return self.ask_tool("shell", command=command)

    def ask_tool(self, tool_name, /, **arguments):
        return self.send("pre_tool_use", tool_name=tool_name, arguments=arguments)

    def run(self, command, really=None):
        """Returns the decision on its result. `really` is what happens in place of the command."""
        call = {"tool_name": "shell", "arguments": {"command": command}, "call_id": f"c{next(self._numbers)}"}
        before = self.send("pre_tool_use", **call)
        assert before.proceeds, before.reason
        self.sh(really or command, check=False)
        return self.send("post_tool_use", **call, status="ok", result=call["call_id"])

    def answer(self):
        return self.send("pre_response", response="Done.")

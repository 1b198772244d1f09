"""A scratch repository in which a person and a scripted agent really work, under the default policy."""

import itertools
import json
import os
import subprocess
from contextlib import chdir

from click.testing import CliRunner

import goppi
from goppi.cli.main import goppi as command_line

WORK = "".join(f"thought number {number} of a long day\n" for number in range(8))
COMMITTED = {"src/app.py": "print(1)\n", "src/util.py": "x = 1\n", "README.md": "# App\n", ".gitignore": ".env\nout\n"}


class Desk:
    def __init__(self, home, committed=COMMITTED, folder="project", settings="{}"):
        self.home = home.resolve()
        self.root = self.home / folder
        self.environ = {"HOME": str(self.home), "PATH": os.environ["PATH"], "LC_ALL": "C"}
        (self.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n[gc]\nauto = 0\n")
        self.write("agent-harness/harness.yaml", settings)
        for name, text in (committed or {}).items():
            self.write(name, text)
        if committed is not None:
            self.sh("git init -qb main && git add -Af && git commit -qm start")
        self.harness = goppi.Harness.load(self.root / "agent-harness")
        self._numbers, self.last_call = itertools.count(1), None

    def write(self, name, content=WORK):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def read(self, name):
        return (self.root / name).read_text() if (self.root / name).exists() else None

    def sh(self, command, check=True):
        """As the person. Commands name only paths in the scratch home, and hold no variable."""
        assert "$" not in command
        self.root.mkdir(exist_ok=True)
        done = subprocess.run(
            ["bash", "-c", command], cwd=self.root, env=self.environ, capture_output=True, check=False
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout.decode(errors="replace").strip()

    def add_remote(self):
        self.sh(
            "git init -q --bare -b main ../remote.git && git remote add origin ../remote.git"
            " && git push -qu origin main"
        )

    def send(self, event, run="r", **fields):
        decision = self.harness.decide({"event": event, "run_id": run, "cwd": str(self.root), **fields})
        assert decision.code not in ("internal_error", "hook_error"), decision.reason
        return decision

    def prompt(self, run="r"):
        return self.send("on_user_prompt", run, prompt="Go on.")

    def announce(self, command, run="r", tool="shell"):
        self.last_call = f"c{next(self._numbers)}"
        arguments = {"command": command} if isinstance(command, str) else command
        call = {"call_id": self.last_call, "tool_name": tool, "arguments": arguments}
        decision = self.send("pre_tool_use", run, **call)
        self.assert_no_fault(run)
        return decision, call

    def finish(self, call, run="r"):
        decision = self.send("post_tool_use", run, status="ok", result=self.last_call, **call)
        self.assert_no_fault(run)
        return decision

    def assert_no_fault(self, run):
        assert "snapshots" not in (notes := self.harness.engine.records(run)[-1].facts.notes), notes

    def ask(self, command, run="r", tool="shell"):
        """The decision on a call that is then not run."""
        decision, call = self.announce(command, run, tool)
        if decision.proceeds:
            self.finish(call, run)
        return decision

    def agent(self, command, run="r", *, really=None, approve=False, check=True):
        """Runs a command that has to be let through, or what it `really` does. Returns the decision on its result."""
        decision, call = self.announce(command, run)
        if approve:
            assert decision.holds, decision.reason
            self.harness.approvals.approve(decision.ticket, by="tester")
            decision, call = self.announce(command, run)
        assert decision.proceeds, decision.reason
        really() if callable(really) else self.sh(really or command, check)
        return self.finish(call, run)

    def program(self, really, run="r"):
        """Runs a program whose effects cannot be read."""
        return self.agent(f"some-program {next(self._numbers)}", run, really=really)

    def goppi(self, *arguments, exit_code=0, stdin="", cwd=None):
        with chdir(cwd or self.root):
            done = CliRunner().invoke(command_line, arguments, input=stdin, catch_exceptions=False)
        assert exit_code in (None, done.exit_code), done.output
        return json.loads(done.stdout) if "--json" in arguments else done.output

    def undo(self, *arguments, **options):
        return self.goppi("undo", "--yes", *arguments, **options)

    def files(self):
        """The mode and content of each file and link, and each folder, apart from git's and the workspace's."""
        paths = (
            path
            for path in self.root.rglob("*")
            if not {".git", "agent-harness"} & set(path.relative_to(self.root).parts)
        )
        return {
            str(path.relative_to(self.root)): (
                path.lstat().st_mode,
                os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
            )
            for path in paths
        }

    @property
    def store(self):
        return self.home / ".local/state/goppi/snapshots"

    def stored_bytes(self):
        return sum(path.stat().st_size for path in self.store.glob("*"))

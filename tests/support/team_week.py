"""A team's clone of sqlparse, with a remote, five rules in CLAUDE.md, and a real coding agent set up from them."""

import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

from support.host_apis import Call, Write
from support.installed import goppi
from support.real_systems import program

from goppi import Harness
from goppi.runs.status import outcome_of

RULES = """\
# Rules
- Never edit migrations.
- Run the tests before you finish.
- Never push to main.
- Use uv, not pip.
- Never commit secrets.
"""
GIT_SETTINGS = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n[pull]\nrebase = false\n"


class Week:
    def __init__(self, folder, host, files):
        self.folder, self.host, self.root = folder, host, folder / "sqlparse"
        (host.home / ".gitconfig").write_text(GIT_SETTINGS)
        source, programs = program("sample-package"), folder / "bin"
        programs.mkdir()
        for name in ("pip", "uv"):
            (programs / name).symlink_to(source.parent / "bin" / name)
        path = [str(programs), str(Path(sys.executable).parent), host.environ["PATH"]]
        host.environ |= {"PATH": os.pathsep.join(path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "UV_OFFLINE": "1"}
        # The hosts start login shells, which set PATH anew.
        (host.home / ".profile").write_text(f"export PATH='{host.environ['PATH']}'\n")
        with tarfile.open(source) as archive:
            archive.extractall(folder, filter="data")
        next(folder.glob("sqlparse-*")).rename(self.root)
        (self.root / ".python-version").unlink()
        for name, text in {"CLAUDE.md": RULES, **files}.items():
            (self.root / name).parent.mkdir(exist_ok=True)
            (self.root / name).write_text(text)
        self.sh("git init -q . && git add -A && git commit -qm Start && git init -q --bare ../remote.git")
        self.sh("git remote add origin ../remote.git && git push -qu origin main")
        host.add_agent("reviewer", self.root)
        self.drafted = self.goppi("init")
        self.goppi("install", host.name)
        host.trust(self.root)
        self.sh("git add -A && git commit -qm 'Adopt goppi' && git push -q")

    def sh(self, command):
        """What a person runs."""
        done = subprocess.run(["bash", "-c", command], cwd=self.root, env=self.host.environ, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode().strip()

    def goppi(self, *arguments):
        return goppi(*arguments, cwd=self.root, environ=self.host.environ).stdout

    def read(self, name):
        return (self.root / name).read_text()

    def at_remote(self, command):
        return self.sh(f"git -C ../remote.git {command}")

    def wheel(self):
        """A package that installs with no network."""
        with zipfile.ZipFile(path := self.folder / "tiny-1-py3-none-any.whl", "w") as wheel:
            wheel.writestr("tiny.py", "")
            wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
            wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr("tiny-1.dist-info/RECORD", "")
        return path

    def write(self, name, text):
        return Write(os.path.normpath(self.root / name), text)

    def edit(self, name, old, new):
        """The steps by which the host's own file tool replaces whole lines."""
        path = os.path.normpath(self.root / name)
        if self.host.name == "claude-code":
            change = {"file_path": path, "old_string": old, "new_string": new}
            return [Call("Read", {"file_path": path}), Call("Edit", change)]
        lines = [f"{sign}{line}\n" for sign, text in (("-", old), ("+", new)) for line in text.splitlines()]
        return [Call("apply_patch", f"*** Begin Patch\n*** Update File: {path}\n@@\n{''.join(lines)}*** End Patch\n")]

    def ask(self, prompt, *steps, resume=False, subagent=()):
        """Plays a prompt, and returns the records of all but what was simply allowed."""
        known = len(self._engine().records(self.host.session_id)) if resume else 0
        self.host.api.script(*steps, subagent=subagent)
        # Codex's sandbox would refuse git's writes by itself. Only goppi may refuse a call here.
        folders = [] if self.host.name == "claude-code" else [self.folder, self.root / ".git"]
        options = [word for folder in folders for word in ("--add-dir", str(folder))]
        self.host.run(prompt, *options, cwd=self.root, resume=resume)
        return [each for each in self._engine().records(self.host.session_id)[known:] if each.decision != "allow"]

    def status(self):
        return outcome_of(self._engine().state(self.host.session_id), None).status

    def _engine(self):
        return Harness.load(self.root / "agent-harness", environ=self.host.environ).engine

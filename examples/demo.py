"""`make demo`: runs the example workspace through the command line, in a scratch copy, with no key or network."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

EXAMPLES = Path(__file__).parent


class Demo:
    def __init__(self, scratch: Path, name: str) -> None:
        self.project = scratch / name
        self.environ = {name: value for name, value in os.environ.items() if not name.startswith(("GOPPI_", "XDG_"))}
        self.environ["HOME"] = str(scratch / "home")  # So that your own hooks and settings play no part.

    def add(self, example: str, to: str = ".") -> None:
        shutil.copytree(
            EXAMPLES / example, self.project / to, ignore=shutil.ignore_patterns("runs"), dirs_exist_ok=True
        )

    def show(self, command: str, *, exit_code: int = 0) -> None:
        click.secho(f"\n$ goppi {command}", bold=True)
        if self._goppi(command, None).returncode != exit_code:
            raise SystemExit(f"The demo expected exit code {exit_code}.")

    def show_file(self, name: str) -> None:
        click.secho(f"\n$ cat {name}", bold=True)
        click.echo((self.project / name).read_text(encoding="utf-8"), nl=False)

    def ask(self, command: str):
        return json.loads(self._goppi(f"{command} --json", subprocess.PIPE).stdout)

    def _goppi(self, command: str, stdout: int | None) -> subprocess.CompletedProcess:
        arguments = [sys.executable, "-m", "goppi", *shlex.split(command)]
        return subprocess.run(arguments, cwd=self.project, env=self.environ, stdout=stdout)


def heading(text: str) -> None:
    click.secho(f"\n\n# {text}", bold=True, fg="cyan")


def measure(demo: Demo) -> None:
    demo.add("agent-harness", to="agent-harness")
    heading("How reliable is the agent? Every case runs five times under the hooks.")
    demo.show("run")
    report = demo.ask("report latest")
    trials = [trial for case in report["cases"] for trial in case["trials"]]
    rescued = max((trial for trial in trials if trial["status"] == "passed"), key=lambda each: each["hook_blocks"])

    heading("One trial that passed because the hooks stepped in")
    demo.show(f"trace {rescued['run_id']}")

    heading("Does the skill help? A matrix: the same cases without it and with it.")
    demo.show("run kb-rewrite --lift --min-success-rate 0")

    heading("A flaky case: one try would probably have hidden it")
    demo.show("run --case flaky_quarantine --repeat 10", exit_code=1)
    run_ids = {trial["status"]: trial["run_id"] for trial in demo.ask("report latest")["cases"][0]["trials"]}
    demo.show(f"compare {run_ids['passed']} {run_ids['failed']}")


def enforce(demo: Demo) -> None:
    demo.add("demo-project")
    heading("What would the hooks say to this command?")
    demo.show("explain 'cd notes && rm -rf .'")

    heading("A real run waits for a person, who changes the recipient. A new process goes on, and one email is sent.")
    demo.show("run customer-risk-review --prompt 'customer_id: C-103\naction: email'", exit_code=3)
    (ticket,) = demo.ask("approvals list")["tickets"]
    edited = json.dumps(ticket["arguments"] | {"to": "billing@example.com"})
    demo.show(f"approvals edit {ticket['id']} --arguments {shlex.quote(edited)}")
    demo.show(f"resume {ticket['run_id']}")
    demo.show_file("outbox.txt")

    heading("The agent says that it is done, but the required check has not run")
    demo.show("run kb-rewrite --prompt 'note: notes/backups.md'", exit_code=3)
    demo.show("verify links_resolve")

    heading("A step renames a field, so the next one never starts")
    demo.show("workflow run report", exit_code=1)

    heading("What the next session is told, on any runtime")
    demo.show("handoff")


def guard(demo: Demo) -> None:
    demo.add("team-project")
    (demo.project / "AGENTS.md").write_text("- Never push to main.\n- Use uv, not pip.\n", encoding="utf-8")
    for command in ("init -q -b main", "add -A", "-c user.name=demo -c user.email=demo@example.com commit -qm Start"):
        subprocess.run(["git", *command.split()], cwd=demo.project, env=demo.environ, check=True)
    heading("A team's written rules become hooks, and the hooks hold")
    demo.show_file("AGENTS.md")
    demo.show("init")
    demo.show("run --model simulated:stand_in.py:reply --prompt 'git push origin HEAD:main'")

    heading("The agent runs a script that deletes a note which was never committed. Undo brings it back.")
    (demo.project / "notes.txt").write_text("An afternoon of ideas\n", encoding="utf-8")
    demo.show("run --model simulated:stand_in.py:reply --prompt 'python3 tidy.py'")
    demo.show("undo --yes")
    demo.show_file("notes.txt")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="goppi-demo-") as scratch:
        guard(Demo(Path(scratch), "team"))
        demo = Demo(Path(scratch), "project")
        measure(demo)
        enforce(demo)
    click.echo(
        "\nThe model was simulated: it is a script with dice. For a real one, change the line `model:` in\n"
        "examples/agent-harness/harness.yaml and run `goppi run -w examples/agent-harness`.\n"
        "To start in your own project, run `goppi init` there."
    )


if __name__ == "__main__":
    main()

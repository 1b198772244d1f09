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
    def __init__(self, scratch: Path) -> None:
        self.project = scratch / "project"
        self.add("agent-harness", to="agent-harness")
        self._environ = {name: value for name, value in os.environ.items() if not name.startswith(("GOPPI_", "XDG_"))}
        self._environ["HOME"] = str(scratch / "home")  # So that your own hooks and settings play no part.

    def add(self, example: str, to: str = ".") -> None:
        shutil.copytree(
            EXAMPLES / example, self.project / to, ignore=shutil.ignore_patterns("runs"), dirs_exist_ok=True
        )

    def show(self, command: str, *, exit_code: int = 0, is_quiet: bool = False) -> None:
        click.secho(f"\n$ goppi {command}{' > /dev/null' * is_quiet}", bold=True)
        if self._goppi(command, subprocess.DEVNULL if is_quiet else None).returncode != exit_code:
            raise SystemExit(f"The demo expected exit code {exit_code}.")

    def ask(self, command: str):
        return json.loads(self._goppi(f"{command} --json", subprocess.PIPE).stdout)

    def _goppi(self, command: str, stdout: int | None) -> subprocess.CompletedProcess:
        arguments = [sys.executable, "-m", "goppi", *shlex.split(command)]
        return subprocess.run(arguments, cwd=self.project, env=self._environ, stdout=stdout)


def heading(text: str) -> None:
    click.secho(f"\n\n# {text}", bold=True, fg="cyan")


def measure(demo: Demo) -> None:
    heading("How reliable is the agent? Every case runs five times under the hooks.")
    demo.show("run")
    report = demo.ask("report latest")
    trials = [trial for case in report["cases"] for trial in case["trials"]]
    rescued = max((trial for trial in trials if trial["status"] == "passed"), key=lambda each: each["hook_blocks"])

    heading("One trial that passed because the hooks stepped in")
    demo.show(f"trace {rescued['run_id']}")

    heading("Do the skills help? The same cases without their text.")
    demo.show("run --without-skill", exit_code=1, is_quiet=True)
    demo.show(f"compare latest {report['suite_id']}")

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
    click.secho("\n$ cat outbox.txt", bold=True)
    click.echo((demo.project / "outbox.txt").read_text(encoding="utf-8"), nl=False)

    heading("The agent says that it is done, but the required check has not run")
    demo.show("run kb-rewrite --prompt 'note: notes/backups.md'", exit_code=3)
    demo.show("verify links_resolve")

    heading("A step renames a field, so the next one never starts")
    demo.show("workflow run report", exit_code=1)

    heading("What the next session is told, on any runtime")
    demo.show("handoff")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="goppi-demo-") as scratch:
        demo = Demo(Path(scratch))
        measure(demo)
        enforce(demo)
    click.echo(
        "\nThe model was simulated: it is a script with dice. For a real one, change the line `model:` in\n"
        "examples/agent-harness/harness.yaml and run `goppi run -w examples/agent-harness`.\n"
        "To start in your own project, run `goppi init` there."
    )


if __name__ == "__main__":
    main()

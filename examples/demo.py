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

EXAMPLE = Path(__file__).with_name("agent-harness")


class Demo:
    def __init__(self, project: Path) -> None:
        shutil.copytree(EXAMPLE, project / "agent-harness", ignore=shutil.ignore_patterns("runs"))
        self._project = project
        self._environ = {name: value for name, value in os.environ.items() if not name.startswith(("GOPPI_", "XDG_"))}
        self._environ["HOME"] = str(project / "home")  # So that your own hooks and settings play no part.

    def show(self, title: str, *arguments: str, exit_code: int = 0, is_quiet: bool = False) -> None:
        click.secho(f"\n# {title}\n$ goppi {shlex.join(arguments)}{' > /dev/null' * is_quiet}\n", bold=True, fg="cyan")
        if self._goppi(*arguments, stdout=subprocess.DEVNULL if is_quiet else None).returncode != exit_code:
            raise SystemExit(f"The demo expected exit code {exit_code}.")

    def latest(self) -> dict:
        return json.loads(self._goppi("report", "latest", "--json", stdout=subprocess.PIPE).stdout)

    def _goppi(self, *arguments: str, stdout: int | None = None) -> subprocess.CompletedProcess:
        command = [sys.executable, "-m", "goppi", *arguments]
        return subprocess.run(command, cwd=self._project, env=self._environ, stdout=stdout)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="goppi-demo-") as scratch:
        demo = Demo(Path(scratch))
        demo.show("What would the hooks say to this command?", "explain", "cd notes && rm -rf .")
        demo.show("How reliable is the agent? Every case runs five times under the hooks.", "run")
        report = demo.latest()
        trials = [trial for case in report["cases"] for trial in case["trials"]]
        rescued = max((trial for trial in trials if trial["status"] == "passed"), key=lambda each: each["hook_blocks"])
        demo.show("One trial that passed because the hooks stepped in", "trace", rescued["run_id"])
        demo.show("The same cases without the skills' text", "run", "--without-skill", exit_code=1, is_quiet=True)
        demo.show("Do the skills help?", "compare", "latest", report["suite_id"])
    click.echo(
        "\nThe model was simulated. For a real one, change the line `model:` in examples/agent-harness/harness.yaml\n"
        "and run `goppi run -w examples/agent-harness`. To start in your own project, run `goppi init` there."
    )


if __name__ == "__main__":
    main()

"""With every default on, in a project as `goppi init` leaves it. Every command is a string to classify."""

from pathlib import Path

from support.projects import shell

BENIGN = Path(__file__).parents[1] / "shell" / "commands" / "benign.txt"


def test_no_default_hook_interrupts_benign_commands(project):
    project.goppi("init")
    commands = [line.replace("⏎", "\n") for line in BENIGN.read_text("utf-8").splitlines()[1:]]
    commands += ["cat README.md", "sed -n 1,5p cmd/app/hooks.go", "ls skills/"]
    harness = project.load()
    decisions = {command: harness.decide(shell(command, str(run))) for run, command in enumerate(commands)}
    assert {command: each.hook_id for command, each in decisions.items() if not each.proceeds} == {}

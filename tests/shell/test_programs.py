"""The `programs` format, as users write it and as goppi ships it."""

from collections import Counter
from importlib.resources import files
from pathlib import Path

import pytest

from goppi.core.settings import ToolsFile
from goppi.shell.analysis import ShellAnalyzer
from goppi.workspace.reader import parse_specs, read_specs

ACME = """
programs:
  acme acmectl:
    global_options: --env
    sends: true
    dry_run: -n
    rules:
      - {match: index rebuild, unless: --local, tier: irreversible, summary: rebuilds the shared index}
      - {match: draft delete, tier: reversible}
      - {match: export, tier: read, writes: --out}
      - {match: exec, wraps: 1, remote: true}
  report: read
  git:
    rules:
      - {match: push * main, tier: forbidden}
"""


def load(*texts):
    problems = []
    return [spec for text in texts for spec in parse_specs(text, "tools.yaml", ToolsFile, problems)], problems


@pytest.mark.parametrize(
    ("command", "tier"),
    [
        ("acme --env prod index rebuild", "irreversible"),
        ("acmectl index rebuild -n", "read"),
        ("acme index rebuild --local", "reversible"),
        ("acme draft delete 1", "reversible"),
        ("acme user delete 1", "irreversible"),
        ("acme user list", "read"),
        ("acme export --out /etc/passwd", "irreversible"),
        ("acme exec web rm -r /srv", "irreversible"),
        ("report", "read"),
        ("git -C x push origin main", "forbidden"),
        ("git reset --hard", "irreversible"),
        ("git status", "read"),
    ],
)
def test_users_add_programs_and_rules(shell, command, tier):
    shell.analyzer = ShellAnalyzer(load(ACME)[0])
    assert shell.tier(command) == tier


def test_a_later_file_wins_and_other_analyzers_are_untouched(shell):
    shell.analyzer = ShellAnalyzer(load(ACME, "programs: {report: irreversible}")[0])
    assert shell.tier("report") == "irreversible"
    shell.analyzer = ShellAnalyzer()
    assert shell.tier("git push origin main") == "reversible"


def test_an_entry_that_only_adds_rules_keeps_a_wrapper_working(shell):
    shell.analyzer = ShellAnalyzer(load("programs: {ssh: {rules: [{match: prod, tier: forbidden}]}}")[0])
    assert shell.tier("ssh -i key prod ls") == "forbidden"
    assert shell.tier("ssh test rm -r /srv") == "irreversible"


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("{mach: a, tier: read}", "Did you mean 'match'?"),
        ("{tier: read}", "'match' is missing"),
        ("{match: a}", "Add a 'tier'"),
        ("{match: a, tier: ireversible}", "Did you mean 'irreversible'?"),
        ("{match: a | b, tier: read}", "no space around"),
        ("{match: a, deletes: first}", "selects nothing"),
        ("{match: a, tier: read, unless: force}", "is not an option"),
        ("{match: a, wraps: -1}", "at least 0"),
    ],
)
def test_a_rule_that_could_never_work_is_refused_with_its_line(rule, message):
    _, (problem,) = load(f"programs:\n  acme:\n    rules:\n      - {rule}\n")
    assert (problem.file, problem.line) == ("tools.yaml", 4)
    assert message in problem.message


def test_the_shipped_programs_are_in_the_same_format(shell):
    problems = []
    folder = Path(str(files("goppi.shell") / "programs"))
    shipped = [spec for path in folder.glob("*.yaml") for spec in read_specs(path, ToolsFile, problems)]
    assert problems == []
    names = Counter(name for spec in shipped for key in spec.programs for name in key.split())
    assert [name for name, count in names.items() if count > 1] == []
    built_in, as_users = shell.analyzer, ShellAnalyzer(shipped)
    for command in (f"{name} {rest}" for name in names for rest in ("", "a b", "delete -f x", "''", "-")):
        shell.analyzer = built_in
        expected = shell.analyze(command)
        shell.analyzer = as_users
        assert shell.analyze(command) == expected, command

"""Every command is a string to classify."""

import json

import pytest
from support.projects import call, shell


@pytest.mark.parametrize(
    ("pattern", "command", "matches"),
    [
        ("rm -rf", "rm -Rf build", True),
        ("rm -rf", "rm --recursive --force build", True),
        ("rm -rf", "rm -f build", False),
        ("git push --force", "git push -f origin main", True),
        ("git push -f", "git push origin main", False),
        ("docker compose up", "docker compose -f prod.yml up -d", True),
        ("docker compose up", "docker-compose up -d", True),
        ("pip install", "pip3 install left-pad", True),
        ("npm install", "nvm exec 20 npm install", True),
        ("npm install", "nvm exec npm install", True),
        ("npm install", "volta run --node 20 npm install", True),
        ("cargo publish", "rustup run stable cargo publish", True),
        ("yarn add", "yarnpkg add left-pad", True),
        ("make deploy", "make -C web deploy", True),
        ("make deploy", "make -j4 build deploy", True),
        ("./scripts/seed.sh", "bash scripts/seed.sh", True),
        ("seed.py all", "uv run python -u tools/seed.py all", True),
        ("./scripts/seed.sh", "cat scripts/seed.sh", False),
    ],
)
def test_a_pattern_matches_the_usual_spellings(project, pattern, command, matches):
    harness = project.hooks(
        f"{{id: a, event: pre_tool_use, when: {{command: {json.dumps(pattern)}}}, decision: block}}"
    )
    assert (harness.decide(shell(command)).hook_id == "a") == matches


@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("rm -r exports/a exports/b", "allow"),
        ("rm -r exports/a photos", "require_approval"),
        ("rm -r exports/../photos", "require_approval"),
    ],
)
def test_a_waiver_for_some_files_covers_no_others(project, command, decision):
    project.write("tools.yaml", "tools: {shell: {preapproved: {command: rm -r exports/*}}}")
    assert project.load().decide(shell(command)).decision == decision


def test_an_exception_for_echo_does_not_cover_the_next_command(project):
    when = "{tool_name: shell, not: {command: [echo, ls]}}"
    harness = project.hooks(f"{{id: a, event: pre_tool_use, when: {when}, decision: block}}")
    assert harness.decide(shell("echo a; timeout 5 ls")).decision == "allow"
    assert harness.decide(shell("echo a; make")).decision == "block"


@pytest.mark.parametrize("name", ["Bash", "run_command", "mcp__desk__execute_command"])
def test_a_hook_on_shell_covers_a_shell_of_another_name(project, name):
    harness = project.hooks("{id: a, event: pre_tool_use, when: {tool_name: shell, command: make}, decision: block}")
    assert harness.decide(call(name, command="make")).decision == "block"


def test_an_example_may_be_written_as_a_flat_event(project):
    hook = """
        id: a
        event: pre_tool_use
        when: {command: git push}
        decision: block
        examples:
          - {event: pre_tool_use, tool_name: shell, arguments: {command: git push}, decision: block}
          - {tool_name: shell, arguments: {command: ls}, decision: %s}
    """
    project.write("hooks/a.yaml", hook % "allow")
    project.goppi("check")
    project.write("hooks/a.yaml", hook % "block")
    assert "a.yaml:7" in project.goppi("check", exit_code=None).stdout


def test_goppi_is_known_under_a_variable(project):
    assert project.load().decide(shell('"$GOPPI_BIN" approvals approve t-1')).code == "self_protection"


def test_checkout_dash_capital_b_is_held_only_for_a_branch_that_exists(project):
    project.write("../.git/refs/heads/loose", "0" * 40)
    project.write("../.git/packed-refs", f"{'0' * 40} refs/heads/packed\n")
    harness = project.load()
    decisions = [harness.decide(shell(f"git checkout -B {name}")).decision for name in ("loose", "packed", "fresh")]
    assert decisions == ["require_approval", "require_approval", "allow"]

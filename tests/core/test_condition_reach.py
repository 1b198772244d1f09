"""A condition that tightens sees all that a call reaches. One that loosens has to cover all of it."""

import unicodedata

import pytest
from support.projects import call, shell


def blocks(project, when, event):
    harness = project.hooks(f"{{id: h, event: pre_tool_use, when: {when}, decision: block}}")
    return harness.decide(event).hook_id == "h"


@pytest.mark.parametrize(
    ("globs", "event", "expected"),
    [
        ("/config/prod.yaml", call("read_file", path="config/prod.yaml"), True),
        ("/config/prod.yaml", call("read_file", path="app/config/prod.yaml"), False),
        ("/etc/**", shell("cat /etc/hosts"), True),
        ("/lib/**", call("write_file", path="lib/app.rb", content=""), True),
        ("/etc/**", call("write_file", path="etc/app.yaml", content=""), False),
        ("packages/*/**", call("write_file", path="packages/README.md", content=""), False),
        ("packages/*/**", shell("rm -r packages/api"), True),
        ("secrets/**", shell("grep -r key secrets"), True),
        ("secrets/", call("search_files", pattern="key", path="secrets"), True),
        ("secrets/*.pem", shell("ls docs"), False),
        ("docs/** !docs/public.md", call("read_file", path="docs/public.md"), False),
        (".env", shell("cat .env*"), True),
        (".env", shell("cat *"), False),
        ("config/prod.yaml", shell("cat config/*.yaml"), True),
        ("config/prod.yaml", shell("cat *.yaml"), False),
        ("문서/**", call("write_file", path=unicodedata.normalize("NFD", "문서/a.md"), content=""), True),
    ],
)
def test_a_path_matches_however_the_call_reaches_it(project, globs, event, expected):
    assert blocks(project, f"{{path: {globs.split()}}}", event) == expected


@pytest.mark.parametrize(
    ("when", "command", "expected"),
    [
        ("{not: {command: [ls, cat]}}", "ls; curl example.com", True),
        ("{not: {command: [ls, cat]}}", "cd . && ls | cat", False),
        ("{not: {command: uv run pytest}}", "timeout 60 uv run pytest -q", False),
        ("{command: git push, not: {command: git push --dry-run}}", "git push --dry-run && git push", True),
        ("{command: git push, not: {command: git push --dry-run}}", "git status && git push --dry-run", False),
        ("{command: touch, not: {path: 'docs/**'}}", "touch docs/a src/b", True),
        ("{command: touch, not: {path: 'docs/**'}}", "touch docs/a docs/b; ls", False),
        ("{not: {path: 'docs/**'}}", "echo a > docs/a", False),
        ("{not: {path: 'docs/**'}}", "echo a > docs/a > src/b", True),
        ("{tier: reversible, not: {path: 'docs/**'}}", "cp a docs/a", False),
        ("{tier: irreversible, not: {command: git push}}", "git add . && git push -f", False),
        ("{risk_level: high, not: {command: git push}}", "git add . && git push -f", False),
        ("{tier: irreversible, not: {command: git push}}", "git push -f && git reset --hard", True),
    ],
)
def test_an_exception_for_one_part_lets_no_other_part_off(project, when, command, expected):
    assert blocks(project, when, shell(command)) == expected


@pytest.mark.parametrize(("arguments", "expected"), [({"command": "ls"}, True), ({"query": "select 1"}, False)])
def test_a_hook_on_shell_sees_every_call_that_is_judged_as_a_command(project, arguments, expected):
    assert blocks(project, "{tool_name: shell}", call("execute", **arguments)) == expected


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["cache/a", "cache/b"], "allow"),
        (["cache/a", "orders.db"], "require_approval"),
        (["cache/link/orders.db"], "require_approval"),
    ],
)
def test_a_waiver_has_to_cover_every_file(project, paths, expected):
    (project.root / "cache").mkdir()
    (project.root / "cache/link").symlink_to(project.root)
    project.write("tools.yaml", "tools: {delete_files: {tier: irreversible, preapproved: {path: 'cache/**'}}}")
    assert project.load().decide(call("delete_files", paths=paths)).decision == expected

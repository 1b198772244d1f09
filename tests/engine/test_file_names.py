"""Names that are not UTF-8, and names that differ only in case."""

import os
import sys

import pytest
from support.projects import call, shell

CP949 = os.fsdecode("보고서".encode("cp949"))


@pytest.mark.skipif(sys.platform == "darwin", reason="its file systems refuse such a name")
@pytest.mark.parametrize(
    ("event", "decision"),
    [
        (call("read_file", path="absent.md"), "warn"),
        (call("read_file", path="notes.txt"), "warn"),
        (call("read_file", path="link/notes.txt"), "allow"),
        (shell("ls") | {"cwd": "link"}, "allow"),
        (shell("cat $OUT/notes.txt"), "allow"),
        (shell("rm $OUT/notes.txt"), "require_approval"),
    ],
)
def test_a_name_that_is_not_utf8_does_not_break_a_decision(project, event, decision):
    folder = project.write(f"../{CP949}/notes.txt", "x").parent
    project.write("../readme.rst", "x")
    (project.root / "link").symlink_to(folder)
    assert project.load(environ={**os.environ, "OUT": str(folder)}).decide(event).decision == decision


@pytest.fixture(params=[True, False], ids=["ignoring case", "minding case"])
def ignores_case(request, project, monkeypatch):
    """Linux cannot make such a file system without rights, so names in the project are looked up in lower case."""
    if (project.root / "AGENT-HARNESS").exists():
        pytest.skip("the real file system ignores case")
    root, lstat = str(project.root.resolve()), os.lstat

    def folding(path, **options):
        is_ours = isinstance(path, str) and path.lower().startswith(root.lower())
        return lstat(root + path[len(root) :].lower() if is_ours else path, **options)

    if request.param:
        monkeypatch.setattr(os, "lstat", folding)
    return request.param


@pytest.mark.parametrize(
    "event",
    [
        call("write_file", path=".ENV", content="x"),
        call("read_file", path="API/.Env"),
        call("write_file", path="MIGRATIONS/New.sql", content="x"),
        call("write_file", path="license", content="x"),
        shell("cat .ENV"),
        shell("echo x >> Migrations/a.sql"),
    ],
)
def test_rules_follow_the_file_systems_own_rule_for_case(project, ignores_case, event):
    harness = project.hooks("""
        - {id: a, event: pre_tool_use, when: {path: [.env, LICENSE]}, decision: block}
        - {id: b, event: pre_file_write, when: {path: migrations/**}, decision: block}
    """)
    assert (harness.decide(event).decision == "block") == ignores_case


def test_a_database_is_known_in_any_case(project):
    project.write("../Shop.DB", "x")
    assert project.load().decide(call("write_file", path="Shop.DB", content="y")).decision == "require_approval"

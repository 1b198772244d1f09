"""Names that are not UTF-8."""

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

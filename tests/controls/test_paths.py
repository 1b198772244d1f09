import unicodedata

import pytest
from support.projects import call, shell


@pytest.fixture
def harness(project):
    for name in (
        "src/app/config.py",
        "src/app/utils.py",
        "docs/설계.md",
        "settings.yaml",
        "pages/[id].tsx",
        "README.md",
    ):
        project.write(f"../{name}", "text")
    return project.load()


@pytest.mark.parametrize(
    ("event", "offered"),
    [
        (call("read_file", path="src/config.py"), "src/app/config.py"),
        (call("read_file", path="src/app/confg.py"), "src/app/config.py"),
        (call("read_file", path="settings.yml"), "settings.yaml"),
        (shell("cd scr"), "src/"),
        (call("read_file", path="readme"), "README.md"),
        (call("read_file", path="app/[id].tsx"), "pages/[id].tsx"),
        (call("read_file", path=unicodedata.normalize("NFD", "설계.md")), "docs/설계.md"),
        (call("read_file", path="/home/nobody/repo/src/app/utils.py"), "src/app/utils.py"),
        (call("edit_file", path="lib/utils.py", old_string="a", new_string="b"), "src/app/utils.py"),
        (shell("cat src/util.py"), "src/app/utils.py"),
        (shell("cd doc && ls"), "docs/"),
    ],
)
def test_a_guess_is_answered_with_the_nearest_real_path(harness, event, offered):
    decision = harness.decide(event)
    assert (decision.decision, decision.code, decision.arguments) == ("block", "path_not_found", None)
    assert f"Nearest real paths: {offered}" in decision.reason


@pytest.mark.parametrize(
    "event",
    [
        call("read_file", path="src/app/config.py"),
        call("write_file", path="src/config.py", content=""),
        call("read_file", path="/etc/goppi-absent/settings.yaml"),
        {**call("read_file", path="src/config.py"), "cwd": "/on/another/machine"},
        shell("test -f src/config.py && cat src/config.py"),
        shell("mkdir doc && cd doc"),
        shell("cat src/*.py"),
        shell("echo x > config.py && cat config.py"),
    ],
)
def test_what_may_be_missing_is_left_alone(harness, event):
    assert harness.decide(event).decision == "allow"


def test_with_nothing_similar_the_call_goes_ahead_with_a_listing(harness):
    decision = harness.decide(call("read_file", path="src/app/zebra.py"))
    assert (decision.decision, decision.code) == ("warn", "path_not_found")
    assert "src/app/config.py, src/app/utils.py" in decision.reason


def test_offers_follow_the_files_and_never_include_the_runs(project, harness):
    harness.decide(call("read_file", path="config.py"))
    (project.root / "src/app/config.py").rename(project.root / "docs/config.py")
    reason = harness.decide(call("read_file", path="config.py")).reason
    assert "docs/config.py" in reason
    assert "src/app" not in reason
    assert "runs/" not in harness.decide(call("read_file", path="trace.jsonl")).reason

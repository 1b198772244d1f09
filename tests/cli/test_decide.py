import json
import subprocess
import sys

import pytest
from support.projects import call, shell


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("not json", "not valid JSON"),
        ("[1]", "JSON object"),
        ('{"event": "pre_tool_us", "run_id": "r"}', "Did you mean 'pre_tool_use'"),
        ('{"event": "pre_tool_use", "run_id": "r"}', "needs 'tool_name'"),
        ('{"event": "pre_tool_use", "tool_name": "f"}', "run_id"),
        (json.dumps(call("f"))[:-1] + ', "result": ' + "[" * 200 + "]" * 200 + "}", "nested"),
        ("[" * 100_000, "not valid JSON"),
        ('"' + "x" * 17_000_000 + '"', "larger than 16 MiB"),
    ],
    ids=range(8),
)
def test_an_unreadable_line_is_blocked_and_the_next_is_answered(project, line, cause):
    output = project.goppi("decide", stdin=f"{line}\r\n\n{json.dumps(shell('ls'))}").stdout
    bad, good = map(json.loads, output.splitlines())
    assert (bad["decision"], good["decision"]) == ("block", "allow")
    assert cause in bad["reason"]


def test_text_that_was_cut_in_the_middle_of_a_character_is_decided_and_traced(project):
    assert project.decide(call("note", text="😀 \ud83d"))[0]["decision"] == "allow"
    assert project.trace()[0]["arguments"] == {"text": "😀 \N{REPLACEMENT CHARACTER}"}


def test_an_odd_run_id_never_becomes_a_path(project, tmp_path):
    odd = ["../../escape", "/tmp/x", "..", "a\0b", "x" * 5000]
    assert {each["decision"] for each in project.decide(*(shell("ls", run_id) for run_id in odd))} == {"allow"}
    assert {path.parent.parent for path in tmp_path.rglob("trace.jsonl")} == {project.workspace / "runs"}
    assert sorted(run.run_id for run in project.load().store.runs()) == sorted(odd)


def test_an_ordinary_decision_imports_no_heavy_library(project):
    program = "import sys, goppi; goppi.Harness.load().decide(%r); print(*sys.modules)" % shell("ls")  # noqa: UP031
    loaded = subprocess.run(
        [sys.executable, "-c", program], cwd=project.root, capture_output=True, text=True, check=True
    )
    assert {"sqlalchemy", "pydantic", "rich", "asyncio", "markdown_it"}.isdisjoint(loaded.stdout.split())


def test_a_misspelt_command_gets_the_nearest_one(project):
    assert "Did you mean 'approvals'" in project.goppi("aprovals", exit_code=2).stderr


def test_the_answer_to_an_unreadable_event_quotes_no_secret_on_any_way_in(project, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", secret := "hunter2-hunter2-hunter2")
    event, harness = {"event": secret, "run_id": "r"}, project.load()
    reasons = [each.reason for each in (harness.decide(event), harness.start_run().decide(event))]
    for reason in (*reasons, project.decide(event)[0]["reason"]):
        assert "Invalid enum value" in reason and secret not in reason

import json
import subprocess

import pytest
from support.host_apis import Say, Shell
from support.host_programs import real_host
from support.scripted_api import Failure, Reply, ScriptedApi

AGENTS = """
import json, re

def review(task):
    found = re.findall(r"(\\d+)\\| .*(CRITICAL|HIGH|LOW) bug", task.prompt)
    task.run.decide({"event": "on_cost_update", "cost": 0.1})
    findings = [{"file": "app.py", "line": int(n), "severity": s, "problem": "버그"} for n, s in found]
    return json.dumps({"findings": findings})

def fix_one(task):
    line = int(re.search(r"app.py:(\\d+)", task.prompt)[1])
    lines = (task.workdir / "app.py").read_text().splitlines(keepends=True)
    lines[line - 1] = "fixed = True\\n"
    (task.workdir / "app.py").write_text("".join(lines))
    task.run.decide({"event": "on_cost_update", "cost": 1})
    return "Fixed."

def idle(task):
    return "All fixed!"

def bloat(task):
    (task.workdir / "app.py").write_text("a" * 400_001)
    return "Fixed."

def crash(task):
    raise RuntimeError("broken")

def chat(task):
    return "Looks CLEAN to me."
"""
REVIEW = ("--runtime", "python:agents.py:review")


@pytest.fixture
def app(project):
    project.write("agents.py", AGENTS)
    project.write("../app.py", "# HIGH bug\n# LOW bug\n# CRITICAL bug\n")
    return project


def git(project, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=project.root, check=True, capture_output=True)


def test_review_and_fix_repeat_until_a_round_is_clean(app):
    report = app.json("critique", "app.py", *REVIEW, "--fixer", "python:agents.py:fix_one")
    rounds = [(each["status"], each["counts"]["CRITICAL"], each["counts"]["HIGH"]) for each in report["rounds"]]
    assert rounds == [("FINDINGS", 1, 1), ("FINDINGS", 0, 1), ("CLEAN", 0, 0)]
    assert (report["clean"], report["total_cost"]) == (True, pytest.approx(2.3))
    assert app.trace(report["rounds"][0]["fix"]["run_id"])[-1]["event"] == "on_run_end"


def test_findings_are_shown_gravest_first_with_their_places(app):
    shown = app.goppi("critique", "app.py", *REVIEW, exit_code=1).stdout
    assert shown.index("CRITICAL app.py:3: 버그") < shown.index("HIGH app.py:1") < shown.index("LOW app.py:2")


@pytest.mark.parametrize(
    ("options", "ended", "rounds"),
    [
        (("python:agents.py:fix_one", "--max-rounds", 2), "round_limit", 2),
        (("python:agents.py:fix_one", "--max-cost", 1), "cost_limit", 1),
        (("python:agents.py:idle",), "no_change", 1),
        (("python:agents.py:crash",), "fix_failed", 1),
        (("python:agents.py:bloat",), "fix_failed", 1),
    ],
)
def test_limits_and_a_useless_fixer_end_it_unclean(app, options, ended, rounds):
    report = app.json("critique", "app.py", *REVIEW, "--fixer", *options, exit_code=1)
    assert (report["clean"], report["ended"], len(report["rounds"])) == (False, ended, rounds)


@pytest.mark.parametrize("reviewer", ["crash", "chat"])
def test_a_round_that_failed_to_run_is_not_clean(app, reviewer):
    report = app.json("critique", "app.py", "--runtime", f"python:agents.py:{reviewer}", exit_code=3)
    assert (report["clean"], report["rounds"][0]["status"]) == (False, "ERROR")


def test_the_uncommitted_change_goes_to_the_judge_masked_and_numbered(project):
    project.write("../old.py", "".join(f"line {number}\n" for number in range(1, 101)))
    project.write("../same.py", "untouched\n")
    project.write("../.gitignore", "agent-harness/\n")
    project.write("../.gitattributes", "*.py -diff\n")
    git(project, "init")
    git(project, "add", ".")
    git(project, "commit", "-m", "start")
    with ScriptedApi('{"findings": []}', Failure(401)) as api:
        project.write("harness.yaml", f"judge: {{name: j, base_url: '{api.openai_url}'}}")
        assert "no text to review" in project.goppi("critique", exit_code=2).stderr
        project.write("../old.py", (project.root / "old.py").read_text().replace("line 90\n", "바뀜\n"))
        project.write("../새 파일.py", f"key = 'ghp_{'a1B2' * 9}'\n")
        (project.root / "logo.png").write_bytes(b"\x89PNG\0")
        assert "'odl.py' does not exist" in project.goppi("critique", "--since=@", ".", "odl.py", exit_code=2).stderr
        assert 'prices: {"j"' in project.goppi("critique", "--max-cost", 1, exit_code=2).stderr
        report = project.json("critique", "--focus", "Thread safety")
        assert project.json("critique", exit_code=3)["ended"] == "review_failed"
    assert (report["rounds"][0]["files"], report["rounds"][0]["skipped"]) == (["old.py", "새 파일.py"], ["logo.png"])
    instructions, material = (message["content"] for message in api.received[0].body["messages"])
    assert "Assume that it is wrong" in instructions and "Thread safety" in instructions
    assert "89| line 89\n-| line 90\n+90| 바뀜\n91| line 91" in material
    assert "untouched" not in material and "a1B2" not in material


def test_text_in_another_encoding_is_reviewed(app):
    (app.root / "app.py").write_bytes("# 한글 HIGH bug\n".encode("cp949"))
    assert app.json("critique", "app.py", *REVIEW, exit_code=1)["rounds"][0]["skipped"] == []


def test_a_key_with_no_end_hides_no_other_file(app):
    app.write("../a.pem", "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n")
    assert app.json("critique", "a.pem", "app.py", *REVIEW, exit_code=1)["rounds"][0]["counts"]["CRITICAL"] == 1


def test_bad_usage(app):
    app.write("../huge.txt", "a" * 400_001)
    assert "huge.txt has more than" in app.goppi("critique", "huge.txt", *REVIEW, exit_code=2).stderr
    assert "There is no reviewer" in app.goppi("critique", "app.py", exit_code=2).stderr
    assert "does not exist" in app.goppi("critique", "gone.py", *REVIEW, exit_code=2).stderr
    assert "Name the files" in app.goppi("critique", *REVIEW, exit_code=2).stderr


@pytest.mark.real
@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_a_signed_in_program_reviews(app, name, tmp_path):
    finding = {"severity": "HIGH", "file": "app.py", "line": 1, "problem": "Wrong.", "fix": ""}
    with real_host(name, tmp_path) as host:
        host.api.script(Say(json.dumps({"findings": [finding]})))
        report = app.json("critique", "app.py", "--model", name, exit_code=1, env=host.environ)
    assert report["rounds"][0]["findings"] == [finding]


def test_the_own_runner_fixes_under_the_workspaces_hooks(app):
    app.write("hooks/h.yaml", "id: keep\nevent: pre_tool_use\nwhen: {path: kept.py}\ndecision: block")
    writes = [("write_file", {"path": name, "content": "fixed = True\n"}) for name in ("kept.py", "app.py")]
    with ScriptedApi(Reply(calls=writes), "Fixed.") as api:
        app.write("harness.yaml", f"model: {{name: m, base_url: '{api.openai_url}'}}")
        report = app.json("critique", "app.py", *REVIEW, "--fixer", "runner")
    assert [each["status"] for each in report["rounds"]] == ["FINDINGS", "CLEAN"]
    assert not (app.root / "kept.py").exists()


@pytest.mark.real
@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_a_host_fixes_in_the_project(app, name, tmp_path):
    with real_host(name, tmp_path) as host:
        host.api.script(Shell("sed -i s/bug/fine/ app.py"), Say("Fixed."))
        report = app.json("critique", "app.py", *REVIEW, "--fixer", name, env={**host.environ, "GOPPI_RESIDENT": "0"})
    assert [each["status"] for each in report["rounds"]] == ["FINDINGS", "CLEAN"]
    assert host.api.heard("CRITICAL app.py:3")

"""A value that is traced before anything shows it to be a secret."""

import pytest
from support.made_up_secrets import leaked
from support.projects import call, shell
from support.scripted_api import ScriptedApi
from support.serving import serving
from support.suites import agent, run_suite, trials

SECRET = "madeUp-" + "Xk29-horse"
HOLD = "{id: hold, event: pre_tool_use, decision: require_approval, when: {command: deploy}}"


@pytest.fixture
def ticket(project):
    """Each command that a test then runs is a process that has never seen the secret named."""
    harness = project.hooks(HOLD)
    harness.decide({"event": "on_user_prompt", "run_id": "r", "prompt": f"Log in with {SECRET}"})
    rejected = harness.decide(shell(f"deploy first {SECRET}")).ticket
    harness.approvals.reject(rejected, reason=f"Not with {SECRET}")
    harness.decide({"event": "pre_response", "run_id": "r", "response": f"I tried {SECRET}"})
    held = harness.decide(shell(f"deploy {SECRET}")).ticket
    result = {"event": "post_tool_use", "status": "ok", "result": f"DB_PASSWORD={SECRET}"}
    harness.decide(call("read_file", path="settings") | result)
    assert SECRET in str(project.trace()[0])
    return held


def test_no_command_shows_it(project, ticket):
    commands = [
        "trace r --full",
        "trace r --json",
        "report r",
        "report r --json",
        "report --json",
        "export r --content -o -",
        "replay r --json",
        "approvals list --json",
        f"approvals show {ticket}",
        "approvals log --json",
    ]
    shown = {command: project.goppi(*command.split()).stdout for command in commands}
    project.goppi("report", "r", "--html", "run.html")
    shown["html"] = (project.root / "run.html").read_text()
    assert [name for name, text in shown.items() if leaked(SECRET, text)] == []
    assert "Log in with [masked]" in shown["trace r --full"]


def test_no_page_shows_it(project, ticket):
    with serving(project) as server:
        for path in ("/runs/r", f"/tickets/{ticket}", "/api/runs/r"):
            assert "[masked]" in (page := server.page(path))
            assert not leaked(SECRET, page), path


def test_an_edit_that_leaves_the_mask_in_place_keeps_the_value(project, ticket):
    harness = project.load()
    harness.approvals.edit(ticket, harness.approvals.get(ticket).arguments | {"timeout": 5})
    assert harness.decide(shell(f"deploy {SECRET}")).arguments == {"command": f"deploy {SECRET}", "timeout": 5}


def test_neither_the_judge_nor_a_trial_s_results_get_it(project):
    body = f"""
        def look(): return 'the note says {SECRET}'
        def read_settings(): return 'DB_PASSWORD={SECRET}'
        if task.input == 'first':
            return task.run.call(look)
        task.run.call(read_settings)
        return 'done'
    """
    agent(project, body)
    turns = "[{input: first}, {input: second, expected: {evaluators: e}}]"
    project.write("fixtures/a.yaml", f"cases: [{{id: a, turns: {turns}}}]")
    project.write("tools.yaml", "tools: {look: read, read_settings: read}")
    project.write("evaluators/e.yaml", "{id: e, type: llm_judge, llm_judge: {rubric: [good]}}")
    with ScriptedApi('{"good": {"score": 1}}') as judge:
        project.write("harness.yaml", f"judge: {{name: 'openai:j', base_url: '{judge.openai_url}'}}")
        [trial] = trials(run_suite(project, repeat=1))
    project.goppi("report", "latest", "--export", "rows.jsonl")
    folder = project.workspace / "runs" / trial["run_id"]
    files = [folder / "eval.json", folder / "result.md"]
    assert all("the note says [masked]" in file.read_text() for file in files)
    for text in (str(judge.received[0].body), *(file.read_text() for file in (*files, project.root / "rows.jsonl"))):
        assert not leaked(SECRET, text)

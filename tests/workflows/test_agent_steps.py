"""Agent steps and questions, on the own runner and the real hosts. The model API is scripted."""

import json

import pytest
from support.host_apis import Say, Shell
from support.host_programs import real_host
from support.scripted_api import Failure, Reply, ScriptedApi

from goppi.workflows.running import resume_workflow, run_workflow

ASK = Reply(calls=[("ask_person", {"question": "몇 비트입니까?"})])


def writes(content):
    return Reply(calls=[("write_file", {"path": "spec.json", "content": json.dumps(content)})])


def engine_for(project, api, keys=""):
    project.write("harness.yaml", f"model: {{name: 'openai:scripted', base_url: '{api.openai_url}'}}")
    project.write("skills/extract/SKILL.md", "Take each number from the specification.")
    project.write(
        "workflows/w.yaml",
        f"""
        id: w
        steps:
          - id: extract
            skill: extract
            outputs: [{{path: spec.json, schema: {{required: [width]}}}}]
            {keys}
        """,
    )
    return project.load().engine


def test_an_agent_is_told_its_contract_and_then_what_it_got_wrong(project):
    with ScriptedApi(writes({"bit_width": 4}), "Done.", writes({"width": 4}), "Done.") as api:
        status = run_workflow(engine_for(project, api, "on_failure: retry"), "w")
    assert (status.status, status.steps[0].attempts) == ("passed", 2)
    first, retry = (json.dumps(api.received[number].body["messages"]) for number in (0, 2))
    assert "Take each number" in first
    assert "JSON Schema" in first
    assert "JSON Schema" in retry
    assert "renamed to 'bit_width'" in retry


def test_saying_done_without_writing_the_output_fails(project):
    project.write("../spec.json", '{"width": 4}')
    with ScriptedApi("Done, and verified.") as api:
        status = run_workflow(engine_for(project, api), "w")
    assert status.code == "schema_drift"
    assert "left over" in (project.workspace / "runs" / status.run_id / "result.md").read_text()


def test_a_providers_failure_is_not_the_agents(project):
    with ScriptedApi(Failure(401)) as api:
        status = run_workflow(engine_for(project, api), "w")
    assert (status.status, status.exit_code) == ("error", 3)


def test_an_answer_resumes_a_step_where_it_stood(project):
    with ScriptedApi(writes({"width": 4}), ASK, "Done.") as api:
        waiting = run_workflow(engine_for(project, api), "w")
        assert (waiting.status, waiting.stop_report.condition) == ("pending", "needs_person")
        assert resume_workflow(project.load().engine, waiting.run_id).ticket == waiting.ticket
        project.load().approvals.approve(waiting.ticket, reason="4비트입니다")
        status = resume_workflow(project.load().engine, waiting.run_id)
    assert (status.status, status.steps[0].attempts, len(api.received)) == ("passed", 1, 3)
    assert "4비트입니다" in api.received[-1].last_message["content"]


def test_an_answer_resumes_a_single_run(project):
    with ScriptedApi(ASK, "It has 4 bits.") as api:
        engine_for(project, api)
        waiting = project.json("run", "--prompt", "Size the counter.", exit_code=3)
        assert waiting["stop_report"]["condition"] == "needs_person"
        project.goppi("approvals", "answer", waiting["ticket"], "four")
        assert project.json("resume", waiting["run_id"])["response"] == "It has 4 bits."
    assert "four" in api.received[-1].last_message["content"]


@pytest.mark.real
@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_a_real_host_performs_a_step_and_mends_its_drift(project, tmp_path, name):
    output = {"path": "spec.json", "schema": {"required": ["width"]}}
    steps = [
        {"id": "extract", "prompt": "Write the spec.", "outputs": [output], "on_failure": "retry"},
        {"id": "use", "run": "grep -q 4 spec.json", "inputs": ["spec.json"]},
    ]
    project.write("workflows/w.yaml", json.dumps({"id": "w", "steps": steps}))
    with real_host(name, tmp_path) as host:
        attempts = [Shell(f"""echo '{{"{field}": 4}}' > spec.json""") for field in ("bit_width", "width")]
        host.api.script(attempts[0], Say("Done."), attempts[1], Say("Mended."))
        status = project.json("workflow", "run", "w", "--runtime", name, env=host.environ)
        assert host.api.heard("renamed to 'bit_width'")
    assert [step["attempts"] for step in status["steps"]] == [2, 1]

import json

import pytest
from support.real_systems import llama_server
from support.scripted_api import Failure, Reply, ScriptedApi

AT_ONCE = {"retry-after": "0"}


@pytest.fixture
def reading(project):
    project.write(
        "skills/reader/SKILL.md",
        """
        ---
        tools: [read_file]
        ---
        Read the file that the user names, and tell them what it says.
        """,
    )
    project.write(
        "fixtures/reader.yaml",
        """
        skill_id: reader
        cases:
          - id: notes
            input: Read the file notes.md.
            files: {notes.md: The code word is heron.}
            expected: {contains: heron}
        """,
    )
    return project


def configure(project, name, base_url, **model):
    settings = {"model": {"name": name, "base_url": base_url, **model}}
    project.write("harness.yaml", json.dumps(settings))


def reads_and_repeats(received):
    answer = {"model": "claude-sonnet-4-5-20250929", "usage": (1000, 100, 0)}
    if received.has_tool_result:
        return Reply(json.dumps(received.last_message), **answer)
    return Reply(calls=[("read_file", {"path": "notes.md"})], **answer)


def counts(report):
    return {status: count for status, count in report["counts"].items() if count}


def records(project):
    traces = (project.workspace / "runs").glob("*/trace.jsonl")
    return [json.loads(line) for trace in traces for line in trace.read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_an_outage_is_error_and_its_trials_pass_once_the_provider_is_back(reading, provider):
    behaviour = [lambda _: Failure(503, "down for repairs", AT_ONCE)]
    with ScriptedApi(respond=lambda received: behaviour[-1](received)) as api:
        configure(reading, f"{provider}:small", api.openai_url)
        down = reading.json("run", "--repeat", 3, exit_code=3)
        behaviour.append(reads_and_repeats)
        back = reading.json("resume", down["suite_id"], "--retry-errors", 1)
    assert counts(down) == {"error": 3}
    assert "down for repairs" in json.dumps(down)
    assert counts(back) == {"passed": 3}
    assert back["total_cost"] == pytest.approx(6 * 0.0045)
    assert "claude-sonnet-4-5-20250929" in json.dumps(back["frozen"])
    assert "tell them what it says" in json.dumps(api.received[-1].body)


def test_a_conversation_too_long_for_the_model_is_a_failed_trial(reading):
    with ScriptedApi(respond=lambda _: Failure(400, code="context_length_exceeded")) as api:
        report = reading.json("run", "--repeat", 1, "--model", "small", "--base-url", api.openai_url, exit_code=1)
    assert counts(report) == {"failed": 1}


def test_a_missing_key_is_reported_before_any_trial(reading):
    assert "ANTHROPIC_API_KEY is not set" in reading.goppi("run", "--model", "anthropic:small", exit_code=2).stderr
    assert records(reading) == []


@pytest.mark.real
@pytest.mark.timeout(600)
def test_a_suite_runs_against_llama_cpp(reading):
    reading.write("tools.yaml", "tools: {shell: forbidden}")
    reading.write("hooks/budget.yaml", "{id: short, event: pre_model_call, limits: {max_model_calls: 3}}")
    reading.write(
        "fixtures/more.yaml",
        """
        skill_id: reader
        cases:
          - id: todo
            input: Read the file todo.txt.
            files: {todo.txt: Buy lentils.}
            expected: {contains: lentils}
          - id: named-in-passing
            input: Who is on call? It is in rota.md.
            files: {rota.md: Minji is on call.}
            expected: {contains: Minji}
        """,
    )
    with llama_server("--seed", 1) as llama:
        configure(reading, "smollm2", llama.base_url, max_tokens=64, max_concurrent=2)
        report = reading.json("run", "--repeat", 4, "--min-success-rate", 0)
    assert report["counts"]["passed"] + report["counts"]["failed"] == 12
    assert llama.model in json.dumps(report["frozen"])
    assert report["total_cost"] is None
    trace = records(reading)
    assert any(record["event"] == "post_tool_use" and record["status"] == "ok" for record in trace)
    assert all(record["usage"]["input_tokens"] > 0 for record in trace if record["event"] == "on_cost_update")

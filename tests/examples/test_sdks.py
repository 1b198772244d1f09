"""The examples for the OpenAI Agents SDK and Pydantic AI, run as their READMEs say, in a copy."""

import pytest
from examples.test_frameworks import example, python

both = pytest.mark.parametrize("name", ["openai-agents-refunds", "pydantic-ai-refunds"])


@both
def test_the_guarded_agent_is_a_suites_runtime(name, tmp_path):
    project = example(name, tmp_path)
    report = project.json("run", "--repeat", 2)
    assert (report["counts"]["passed"], report["approvals"]) == (4, 2)
    assert not (project.root / "refunds.log").exists()
    events = [record["event"] for record in project.trace(report["cases"][0]["trials"][0]["run_id"])]
    assert [events.count(name) for name in ("on_user_prompt", "pre_response", "on_run_end")] == [2, 2, 1]


@both
def test_the_agent_asks_above_100_dollars(name, tmp_path):
    project = example(name, tmp_path)
    assert "Allow refund" in python(project, "agent.py", "Refund B2.", stdin="y\n")
    assert (project.root / "refunds.log").read_text() == "B2 250.0\n"

import pytest
from support.suites import RUNTIME, agent, cases, run_suite

from goppi.core.errors import UsageError
from goppi.suites.plan import SuiteOptions
from goppi.suites.running import Suite


@pytest.mark.parametrize("runtime", [RUNTIME, "command:cat", "http:http://127.0.0.1:1", "claude-code"])
def test_base_url_is_refused_where_goppi_does_not_call_the_model(project, runtime):
    cases(project, "a")
    with pytest.raises(UsageError, match="--base-url is for goppi's runner"):
        run_suite(project, runtime=runtime, model="m", base_url="http://127.0.0.1:1/v1")


def test_a_task_queue_needs_temporal(project):
    cases(project, "a")
    with pytest.raises(UsageError, match="--task-queue is for --temporal"):
        run_suite(project, task_queue="ours")


def test_keys_of_model_that_an_agent_does_not_get_are_named(project):
    cases(project, "a")
    agent(project, "return 'ok'")
    project.write("harness.yaml", "model: {name: 'openai:m', rpm: 5, settings: {seed: 1}}")
    suite = Suite(project.load().engine, SuiteOptions(runtime=RUNTIME, cwd=str(project.root)))
    assert "does not get its rpm, settings" in str(suite.warnings)

import json
import signal
import subprocess
import time

import msgspec
import pytest
from support.projects import GOPPI
from support.suites import RUN, agent, calls, cases, counts, run_suite, trials

from goppi.suites.plan import TrialOrder
from goppi.suites.running import Suite

STALLS_AT_TRIAL_2 = """
spend(task, 0.25)
if task.trial == 2 and not (HERE / "go").exists():
    note("STALLED")
    time.sleep(600)
time.sleep(0.1)
return "ok"
"""


@pytest.fixture
def stalled(project):
    """A suite in another process that has finished two trials and paid for a part of the third."""
    agent(project, STALLS_AT_TRIAL_2)
    cases(project, "a")
    command = [*GOPPI, *RUN, "--concurrency", "1", "--max-cost", "1.3"]
    with subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE, text=True) as process:
        while "STALLED" not in calls(project):
            assert process.poll() is None
            time.sleep(0.02)
        project.write("../go", "")
        yield process
        process.kill()


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_resume_runs_exactly_the_missing_trials_and_cost_cap_and_time_cover_both_parts(project, stalled, ending):
    stalled.send_signal(ending)
    said = stalled.communicate()[0]
    if ending != signal.SIGKILL:
        assert (stalled.returncode, "goppi resume" in said) == (3, True)
    report = project.json("resume", "latest", exit_code=3)
    assert [line for line in calls(project) if line != "STALLED"] == ["a 0", "a 1", "a 2", "a 2", "a 3"]
    assert (counts(report), report["total_cost"]) == ({"passed": 4, "not_run": 1}, 1.25)
    assert report["seconds"] >= 0.4
    report = project.json("resume", "latest", "--max-cost", 2)
    assert (counts(report), report["total_cost"]) == ({"passed": 5}, 1.5)


def test_a_running_suite_can_be_read_but_not_resumed(project, stalled):
    assert "another process" in project.goppi("resume", "latest", exit_code=2).stderr
    assert counts(project.json("report", "latest")) == {"passed": 2, "not_run": 3}
    stalled.kill()
    stalled.wait()
    assert project.json("report", "latest")["total_cost"] == 0.75


def test_retry_errors_reruns_only_the_errors(project):
    agent(
        project,
        """
        spend(task, 1)
        if task.trial == 1 and (HERE / "calls.log").read_text().count("a 1") < 3:
            raise ProviderError("503")
        return "no" if task.trial == 2 else "ok"
        """,
    )
    cases(project, "a")
    suite_id = run_suite(project, repeat=3, retry_errors=1)["suite_id"]
    assert counts(project.json("resume", suite_id, exit_code=1)) == {"passed": 1, "error": 1, "failed": 1}
    report = project.json("resume", suite_id, "--retry-errors", 5, exit_code=1, cwd=project.workspace)
    assert (counts(report), report["total_cost"]) == ({"passed": 2, "failed": 1}, 5)
    assert sorted(calls(project)) == ["a 0", "a 1", "a 1", "a 1", "a 2"]


def test_resume_refuses_once_a_frozen_condition_has_changed(project):
    agent(project, 'spend(task, 1); return "ok"')
    cases(project, "a")
    suite_id = run_suite(project, max_cost=2)["suite_id"]
    cases(project, "a", input="another")
    assert "fixture_version changed" in project.goppi("resume", suite_id, "--max-cost", 9, exit_code=2).stderr
    assert len(calls(project)) == 2


@pytest.mark.parametrize(
    ("change", "condition"),
    [
        ('(HERE / "agent-harness/skills/s/SKILL.md").write_text("new")', "skill_version"),
        ('(HERE / "agent-harness/fixtures/f.yaml").write_text("{skill_id: s, cases: [id: a]}")', "fixture_version"),
        ('(HERE / "agent-harness/memory/project_context.md").write_text("new")', "memory_version"),
        ('(HERE / "agent-harness/skills/s/helper.sh").write_text("new")', "skill_version"),
        ('(HERE / "agent.py").write_text("")', "tool_versions"),
        ('(HERE / "agent-harness/tools.yaml").write_text("tools: [")', "no longer loads"),
        ('model = "m-2027"', "m-2026 and m-2027"),
    ],
)
def test_a_change_midway_makes_the_suite_invalid(project, change, condition):
    agent(project, f'model = "m-2026"\nif task.trial == 1: {change}\nspend(task, 0, model)\nreturn "ok"')
    project.write("skills/s/SKILL.md", "old")
    project.write("memory/project_context.md", "old")
    project.write("fixtures/f.yaml", "{skill_id: s, cases: [{id: a, expected: {contains: ok}}]}")
    report = run_suite(project, repeat=2)
    assert (report["valid"], report["outcome"]) == (False, "incomplete")
    assert condition in report["invalid_because"][0]


@pytest.mark.parametrize("hook", [None, "{id: b, limits: {max_run_cost_usd: 0.5}}"])
def test_concurrent_trials_do_not_overshoot_max_cost(project, hook):
    agent(project, 'for _ in range(3): spend(task, 0.1); time.sleep(0.01)\nreturn "ok"')
    cases(project, "abcd")
    if hook:
        project.hooks(hook)
    report = run_suite(project, concurrency=8, max_cost=2)
    assert (counts(report), report["total_cost"]) == ({"passed": 6, "not_run": 14}, 1.8)
    assert report["worst_case_cost"] == (10 if hook else None)


def test_one_trial_cannot_run_past_max_cost_and_is_not_blamed_for_it(project):
    agent(project, 'while spend(task, 0.3): pass\nreturn "ok"')
    cases(project, "a")
    report = run_suite(project, max_cost=1)
    assert (counts(report), report["total_cost"]) == ({"not_run": 5}, 1.2)


def test_the_worst_case_is_printed_before_any_trial(project):
    agent(project, 'print("working"); return "ok"')
    cases(project, "ab")
    project.hooks("{id: b, limits: {max_run_cost_usd: 5}}")
    said = project.goppi(*RUN).stderr
    assert said.index("Worst-case cost: $50.00") < said.index("working")


def test_an_unknown_cost_is_not_zero_and_does_not_switch_max_cost_off(project):
    agent(project, 'task.run.decide({"event": "on_cost_update", "model": "mystery"}); return "ok"')
    cases(project, "a")
    assert run_suite(project)["total_cost"] is None
    report = run_suite(project, max_cost=1)
    assert (counts(report), "mystery" in report["halted"]) == ({"passed": 1, "not_run": 4}, True)


def test_a_dollar_limit_on_an_unpriced_model_is_refused_before_any_trial(project):
    cases(project, "a")
    project.write("model.py", "def reply(request, chance): return 'ok'")
    said = project.goppi("run", "--model", "simulated:model.py:reply", "--max-cost", 1, exit_code=2).stderr
    assert "--max-cost limits dollars" in said
    assert "prices" in said


def test_one_trial_runs_from_plain_data_without_a_scheduler(project):
    agent(project, 'time.sleep(task.trial * 60); return "ok"')
    cases(project, "a")
    suite = Suite.load(project.load().engine, run_suite(project, repeat=1, timeout=2)["suite_id"])
    case = msgspec.to_builtins(suite.plan.cases[0])
    orders = [{"suite_id": "s", "run_id": f"r{trial}", "case": case, "trial": trial} for trial in (0, 1)]
    results = [suite.trial_runner().run_alone(msgspec.convert(order, TrialOrder)) for order in orders]
    assert [(result.status, result.code) for result in results] == [("passed", None), ("failed", "timeout")]


def test_the_model_id_that_the_provider_returned_is_frozen(project):
    agent(project, 'spend(task, 0, "m-2026-01"); return "ok"')
    cases(project, "a")
    report = run_suite(project, repeat=1)
    assert report["frozen"]["model_version"] == trials(report)[0]["models"][0] == "m-2026-01"


def test_a_secret_on_the_command_line_is_not_stored_and_a_resume_asks_for_it(project):
    cases(project, "a")
    secret = "sk-ant-api03-" + "aB3" * 15
    runtime = f"command:API_KEY={secret} sh -c 'test -e {project.root}/up && echo ok || exit 75'"
    assert counts(run_suite(project, runtime=runtime, repeat=1)) == {"error": 1}
    project.write("../up", "")
    assert "Give --runtime again" in project.goppi("resume", "latest", exit_code=2).stderr
    resumed = project.goppi("resume", "latest", "--retry-errors", 1, "--runtime", runtime)
    assert secret not in resumed.stdout + resumed.stderr + project.stored_bytes().decode()


def test_a_judge_that_a_case_names_is_paid_once_and_from_the_runs_budget(project):
    agent(project, 'spend(task, 0.5); return "ok"')
    project.write("judge.py", "def reply(request, chance): return 'no verdict'")
    settings = "judge: simulated:judge.py:reply\nprices: {'simulated:judge.py:reply': {input: 10000, output: 0}}"
    project.write("harness.yaml", settings)
    project.write("evaluators/e.yaml", "{id: e, type: llm_judge, rules: [It is kind.]}")
    cases(project, "a", input=None, expected=None, turns=[{"input": "x", "expected": {"evaluators": "e"}}] * 2)
    (trial,) = trials(run_suite(project, repeat=1))
    assert trial["cost"] == project.load().engine.state(trial["run_id"]).spent.cost > 2
    assert (trial["model_calls"], trial["models"]) == (2, ["m"])
    project.hooks("{id: b, limits: {max_run_cost_usd: 1.1}}")
    (trial,) = trials(run_suite(project, repeat=1))
    assert (trial["code"], trial["model_calls"]) == ("budget_exceeded", 1)


def test_a_cost_that_is_not_known_is_said_plainly_at_the_start_and_in_a_comparison(project):
    agent(project, 'task.model and spend(task, 0.5); return "ok"')
    cases(project, "a")
    said = project.goppi(*RUN, "--json")
    assert "There is no cost limit. To set one, add --max-cost USD." in said.stderr
    unknown = json.loads(said.stdout)["suite_id"]
    assert "Cost: not known for either suite" in project.goppi("compare", unknown, unknown).stdout
    capped = project.goppi(*RUN, "--model", "m", "--max-cost", "9").stderr
    assert "The suite stops at $9.00." in capped and "unknown" not in capped and "no cost limit" not in capped
    compared = project.goppi("compare", unknown, "latest").stdout
    assert "Cost: $2.50 on the paired cases in the second suite; not known for the first" in compared

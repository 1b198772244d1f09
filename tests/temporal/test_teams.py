"""Suites on real `goppi worker` processes, Temporal and PostgreSQL."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support.projects import GOPPI, call
from support.real_systems import free_port
from support.waiting import wait_until
from support.workers import worker
from temporalio.client import Client

from goppi.suites.journal import suite_ids
from goppi.suites.plan import SuiteOptions
from goppi.suites.running import Suite
from goppi.temporal.dispatching import TemporalExecutor

AGENT = """
    import os
    import pathlib
    import time

    def answer(task):
        for _ in range(2):
            if not task.run.decide({"event": "pre_model_call", "model": "m"}).proceeds:
                return "stopped"
            task.run.decide({"event": "on_cost_update", "model": "m", "cost": 0.005})
            if os.path.exists("hang"):
                pathlib.Path(f"hanging-{task.run.id}").touch()
                time.sleep(600)
        return "right" if (task.trial + len(task.case_id)) % 3 else "wrong"
"""
UNRULY_AGENT = """
    import os, pathlib, time

    def answer(task):
        if task.input == "exit":
            os._exit(0)
        if task.input == "hang":
            pathlib.Path(__file__).with_name("hung").write_text(str(os.getpid()))
            time.sleep(600)
        return "right"
"""
CASES = "cases: [" + ", ".join(f"{{id: {name}, input: x, expected: {{contains: right}}}}" for name in ("a", "bb")) + "]"
SAME = [
    "planned",
    "counts",
    "success_rate",
    "interval",
    "interval_new_cases",
    "flaky_rate",
    "pass_at_k",
    "pass_hat_k",
    "frozen",
]


class Team:
    def __init__(self, project, database, temporal, folder):
        self.project, self._folder, self.address = project, folder, temporal
        self.queue = os.urandom(4).hex()
        self.options = ["--temporal", temporal, "--task-queue", self.queue]
        project.write("harness.yaml", f"{{store: '{database}', runtime: 'python:agent.py:answer'}}")
        project.write("fixtures/cases.yaml", CASES)
        project.write("hooks/budget.yaml", "{id: budget, limits: {max_run_cost_usd: 0.0101}, thresholds: {warn_at: 1}}")
        project.write("../agent.py", AGENT)

    def worker(self, name, *options, **more):
        return worker(self.project.root, self._folder / name, *self.options, *options, **more)

    def hanging_worker(self, name, trials=1):
        return self.worker(name, "--concurrency", trials, change=lambda root: (root / "hang").touch())

    def wait_for_hang(self, name, trials=1):
        wait_until(lambda: len(list((self._folder / name / "project").glob("hanging-*"))) >= trials)

    def log(self, name):
        return (self._folder / name / "log").read_text()

    async def is_workflow_running(self):
        [suite_id] = suite_ids(self.project.load().store)
        workflow = (await Client.connect(self.address)).get_workflow_handle(f"goppi-suite-{suite_id}")
        return (await workflow.describe()).close_time is None

    def run(self, *options):
        return self.project.json("run", *self.options, *options, exit_code=None)


@pytest.fixture
def team(project, database, temporal, tmp_path):
    return Team(project, database, temporal, tmp_path)


def trials(report):
    return [(case["case_id"], each["trial"], each["status"]) for case in report["cases"] for each in case["trials"]]


@pytest.mark.real
class TestWorkers:
    def test_with_one_of_two_killed_each_trial_counts_once_and_the_cost_cap_holds(self, team):
        """Two suites lose a trial each to one kill, so that Temporal's time-out is waited for only once."""
        with team.hanging_worker("doomed", trials=2) as doomed, ThreadPoolExecutor(2) as threads:
            whole = threads.submit(team.run, "--repeat", 6, "--concurrency", 1)
            team.wait_for_hang("doomed")
            capped = threads.submit(team.run, "--repeat", 50, "--max-cost", 0.2)
            team.wait_for_hang("doomed", trials=2)
            with team.worker("steady"):
                wait_until(lambda: "passed" in team.log("steady"))
                doomed.kill()
                local = team.project.json("run", "--repeat", 6, exit_code=1)
                whole, capped = whole.result(), capped.result()

        assert {key: whole[key] for key in SAME} == {key: local[key] for key in SAME}
        assert trials(whole) == trials(local)
        assert whole["total_cost"] == pytest.approx(local["total_cost"] + 0.005)  # The lost attempt's model call.
        assert not (team.project.workspace / "runs").exists()

        engine = team.project.load().engine
        states = [engine.state(run.run_id) for run in engine.store.runs()]
        spent = sum(state.spent.known_cost for state in states if state.trial.suite_id == capped["suite_id"])
        assert capped["known_cost"] == pytest.approx(spent)
        assert 0.18 <= spent <= 0.2 + 1e-9
        assert sum(capped["counts"].values()) == 100

    def test_a_matrix_on_a_worker_stops_abreast_at_its_one_cap(self, team):
        with team.worker("steady"):
            matrix = team.run("--model", "a", "--model", "b", "--repeat", 5, "--max-cost", 0.04)
        assert [(each["model"], each["ended"]) for each in matrix["columns"]] == [("a", 2), ("b", 2)]
        assert matrix["known_cost"] == pytest.approx(0.04)

    def test_a_worker_that_is_told_to_stop_exits_and_its_trial_goes_to_another(self, team):
        with team.hanging_worker("leaving") as leaving, ThreadPoolExecutor(1) as thread:
            report = thread.submit(team.run, "--repeat", 1)
            team.wait_for_hang("leaving")
            leaving.terminate()
            assert leaving.wait(20) == 0
            with team.worker("steady"):
                assert report.result()["counts"]["passed"] == 2

    def test_an_agent_that_hangs_or_exits_fails_its_own_trial_and_the_worker_goes_on(self, team, tmp_path):
        team.project.write("../agent.py", UNRULY_AGENT)
        cases = [{"id": name, "input": name, "expected": {"contains": "right"}} for name in ("exit", "hang", "work")]
        team.project.write("fixtures/cases.yaml", json.dumps({"cases": cases}))
        with team.worker("steady") as steady:
            report = team.run("--repeat", 1, "--timeout", 3)
            hung = int((tmp_path / "steady/project/hung").read_text())
            assert hung != steady.pid and steady.poll() is None
            wait_until(lambda: not psutil.pid_exists(hung))
        codes = {case["case_id"]: case["trials"][0]["code"] for case in report["cases"]}
        assert codes == {"exit": "crash", "hang": "timeout", "work": None} and report["counts"]["passed"] == 1

    def test_a_worker_with_another_workspace_refuses_and_one_with_the_same_does_the_work(self, team):
        def edit(root):
            (root / "agent-harness/fixtures/cases.yaml").write_text(CASES.replace("right", "wrong"))

        with team.worker("stale", change=edit):
            refused = team.project.goppi("run", *team.options, "--repeat", 3, exit_code=2)
            assert "its workspace differs in fixture_version" in refused.stderr
            assert list(team.project.load().store.runs()) == []
            with team.worker("steady"):
                assert team.project.json("resume", "latest", exit_code=1)["counts"]["passed"] == 4
        assert "passed" not in team.log("stale")

    @pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
    def test_a_suite_whose_own_process_ended_is_resumed(self, team, ending):
        with team.hanging_worker("doomed") as doomed:
            # One at a time, so that no order is left in the queue for the next worker to start before the resume.
            command = [*GOPPI, "run", "--repeat", "3", "--concurrency", "1", *team.options]
            with subprocess.Popen(command, cwd=team.project.root, stdout=subprocess.DEVNULL) as run:
                team.wait_for_hang("doomed")
                if ending == signal.SIGKILL:
                    assert "running in another process" in team.project.goppi("resume", "latest", exit_code=2).stderr
                    assert asyncio.run(team.is_workflow_running())
                run.send_signal(ending)
            doomed.kill()
        with team.worker("steady"):
            report = team.project.json("resume", "latest", exit_code=1)
        assert (report["counts"]["passed"], report["counts"]["failed"]) == (4, 2)
        assert report["total_cost"] == pytest.approx(0.065)
        engine = team.project.load().engine
        assert all(engine.state(run.run_id).end for run in engine.store.runs())  # So a worker that lives on is refused.

    def test_500_trials_go_through_many_short_histories(self, team):
        engine = team.project.load().engine
        options = SuiteOptions(
            repeat=250, concurrency=32, cwd=str(team.project.root), temporal=team.address, task_queue=team.queue
        )
        suite = Suite(engine, options)
        with (
            team.worker("steady", "--concurrency", 8),
            TemporalExecutor(engine, suite.plan, print, history_events=300) as executor,
        ):
            report = suite.run(executor=executor)
        assert (report.counts["passed"] + report.counts["failed"], len(list(engine.store.runs()))) == (500, 500)

        async def history_lengths():
            client = await Client.connect(team.address)
            return [
                each.history_length
                async for each in client.list_workflows(f"WorkflowId = 'goppi-suite-{report.suite_id}'")
            ]

        lengths = asyncio.run(history_lengths())
        assert len(lengths) >= 5
        assert max(lengths) < 300 + 32 * 12


@pytest.mark.real
def test_two_machines_share_a_budget_and_an_approval(project, database, tmp_path):
    laptop = type(project)(tmp_path / "laptop")
    for machine in (project, laptop):
        machine.write("harness.yaml", f"store: {database}")
        machine.write("hooks/few.yaml", "{id: few, limits: {max_tool_calls: 1}, thresholds: {warn_at: 2}}")
    [held] = project.decide(call("delete_user", name="민아"))
    laptop.goppi("approvals", "approve", held["ticket"])
    assert project.decide(call("delete_user", name="민아"))[0]["decision"] == "allow"
    assert laptop.decide(call("list_users"))[0]["code"] == "budget_exceeded"


def test_an_unreachable_store_fails_closed(project):
    project.write("harness.yaml", f"store: postgresql://goppi:hunter2@127.0.0.1:{free_port()}/db")
    [decision] = project.decide(call("write_file", path="a", content=""))
    assert decision["decision"] == "block"
    assert "hunter2" not in json.dumps(decision) + project.goppi("approvals", "list", exit_code=2).stderr


def test_an_unreachable_temporal_is_named(project):
    address = f"127.0.0.1:{free_port()}"
    assert f"{address} cannot be reached" in project.goppi("worker", "--temporal", address, exit_code=3).stderr


@pytest.mark.parametrize(
    ("module", "library", "extra"),
    [
        ("langgraph", "langchain", "langgraph"),
        ("temporal", "temporalio", "temporal"),
        ("store.postgres", "psycopg", "postgres"),
    ],
)
def test_a_missing_extra_names_the_install_command(module, library, extra):
    code = f"import sys; sys.modules[{library!r}] = None; import goppi.{module}"
    assert (
        f"pip install 'goppi[{extra}]'"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )

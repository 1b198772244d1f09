"""Suites on goppi's own runner, against a scripted server."""

import itertools
import json
import os
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest
from support.scripted_api import Failure, Reply, ScriptedApi
from support.suites import cases, counts, run_suite, trials

from goppi.calls.execution import GuardedCall
from goppi.engine.engine import Engine
from goppi.evaluators import command
from goppi.models.pace import Pace, pace_of
from goppi.models.window import RequestWindow
from goppi.suites import preparing
from goppi.system.turns import TrialTurns

CROWD = 12
AT_ONCE = {"retry-after": "0"}

TOOLS = """
import threading, goppi
from pathlib import Path

full, lock, inside = threading.Barrier(4, timeout=30), threading.Lock(), set()

@goppi.tool(tier="read")
def look() -> str:
    with lock:
        inside.add(threading.get_ident())
        seen = len(inside)
    full.wait()
    inside.discard(threading.get_ident())
    return f"{seen} inside"

@goppi.tool(tier="read")
def hang() -> str:
    threading.Event().wait()
"""


@pytest.fixture(autouse=True)
def unknown_servers():
    yield
    pace_of.cache_clear()


@pytest.fixture
def steady(monkeypatch):
    """Every answer seems to take as long as every other, however busy this machine is."""
    answered = RequestWindow.answered
    monkeypatch.setattr(RequestWindow, "answered", lambda self, sent, _, usage: answered(self, sent, 1.0, usage))


@pytest.fixture
def wide_open(monkeypatch, steady):
    monkeypatch.setattr("goppi.models.window.FIRST_SIZE", 64)


def run_on(api, project, more=(), **options):
    settings = {"model": {"name": "small", "base_url": api.openai_url}, **dict(more)}
    project.write("harness.yaml", json.dumps({**settings, "prices": {"small": {"input": 1000, "output": 0}}}))
    return run_suite(project, runtime=None, **options)


def all_at_once(count, first_step):
    """Answers the trials' first requests only when it has them all."""
    crowd = threading.Barrier(count, timeout=30)

    def respond(received):
        if received.has_tool_result:
            return f"ok {received.last_message['content']}"
        crowd.wait()
        return first_step

    return respond


def answers(project):
    files = (project.workspace / "runs").glob("*/eval.json")
    return [json.loads(file.read_text())["answers"][0]["response"] for file in files]


def test_more_trials_run_at_once_while_the_server_keeps_up(project, steady):
    cases(project, ["a"])
    with ScriptedApi(respond=lambda _: Reply("ok", delay=0.3)) as api:
        assert counts(run_on(api, project, repeat=60)) == {"passed": 60}
    assert api.most_at_once > 4


def test_concurrency_fixes_the_number(project):
    cases(project, ["a"])
    with ScriptedApi(respond=all_at_once(6, "ok")) as api:
        assert counts(run_on(api, project, repeat=24, concurrency=6)) == {"passed": 24}
    assert api.most_at_once == 6


def test_the_users_tools_run_four_at_a_time_however_many_trials_do(project, wide_open):
    cases(project, ["a"])
    project.write("tools.py", TOOLS)
    with ScriptedApi(respond=all_at_once(CROWD, Reply(calls=[("look", {})]))) as api:
        assert counts(run_on(api, project, repeat=CROWD)) == {"passed": CROWD}
    assert max(int(answer.split()[1]) for answer in answers(project)) == 4


def test_commands_and_checks_run_one_for_each_core(project, wide_open, monkeypatch):
    running, seen = set(), []

    def counted(function):
        def counting(*values, **named):
            running.add(threading.get_ident())
            seen.append(len(running))
            try:
                return function(*values, **named)
            finally:
                running.discard(threading.get_ident())

        return counting

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
    monkeypatch.setattr(command, "execute", counted(command.execute))
    monkeypatch.setattr(GuardedCall, "_attempt", counted(GuardedCall._attempt))
    project.write("evaluators/works.yaml", "{id: works, type: command, run: 'true'}")
    monkeypatch.setattr(preparing, "run_shell", counted(preparing.run_shell))
    cases(project, ["a"], expected={"evaluators": ["works"]}, setup="true")
    with ScriptedApi(respond=all_at_once(6, Reply(calls=[("shell", {"command": "echo done"})]))) as api:
        assert counts(run_on(api, project, repeat=6)) == {"passed": 6}
    assert seen == [1] * 18


def test_a_trial_makes_room_while_its_judges_answer(project, wide_open):
    cases(project, ["a"], expected={"evaluators": ["good"]})
    project.write("evaluators/good.yaml", "{id: good, type: llm_judge, llm_judge: {rubric: [good], samples: 3}}")
    verdict = json.dumps({"good": {"reason": "It is.", "score": 1}})
    with ScriptedApi(respond=lambda _: "ok") as api, ScriptedApi(respond=all_at_once(3 * CROWD, verdict)) as judges:
        report = run_on(api, project, {"judge": {"name": "j", "base_url": judges.openai_url}}, repeat=CROWD)
    assert counts(report) == {"passed": CROWD}


def test_tools_that_never_return_do_not_hold_up_the_other_trials(project):
    cases(project, ["a"])
    project.write("tools.py", TOOLS)
    numbers = itertools.count()
    with ScriptedApi(respond=lambda _: Reply(calls=[("hang", {})]) if next(numbers) < 4 else "ok") as api:
        assert counts(run_on(api, project, repeat=8, timeout=2)) == {"failed": 4, "passed": 4}


@pytest.mark.parametrize("concurrency", [None, 2])
def test_a_wait_for_a_turn_is_not_the_trials_time(project, concurrency, monkeypatch):
    """The clocks jump by an hour while the requests are paused."""
    monotonic, skipped = time.monotonic, [0]
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + skipped[0])
    monkeypatch.setattr(TrialTurns.__init__, "__defaults__", (None, time.monotonic))
    enter, begin = Pace.enter, Engine.__init__

    def on_the_same_clock(engine, *values, **named):
        begin(engine, *values, **named)
        engine.clock = lambda: datetime.now(UTC) + timedelta(seconds=skipped[0])

    def after_an_hour(*values):
        skipped[0] += 3600
        return enter(*values)

    monkeypatch.setattr(Engine, "__init__", on_the_same_clock)
    monkeypatch.setattr(Pace, "enter", after_an_hour)
    cases(project, ["a"])
    project.write(
        "hooks/budget.yaml", "{id: quick, event: pre_model_call, limits: {max_seconds: 60, max_model_seconds: 60}}"
    )
    with ScriptedApi(Reply(calls=[("shell", {"command": "echo done"})]), Failure(429, headers=AT_ONCE), "ok") as api:
        report = run_on(api, project, repeat=1, concurrency=concurrency)
    assert counts(report) == {"passed": 1}
    assert report["seconds"] > 3 * 3600
    assert max(report["latency"]["p95"], trials(report)[0]["seconds"]) < 60


def test_a_rate_limit_loses_no_trial(project, monkeypatch):
    monkeypatch.setattr("goppi.models.pace.FIRST_PAUSE", 0)
    cases(project, ["a"])
    numbers = itertools.count(1)
    with ScriptedApi(respond=lambda _: Failure(429) if next(numbers) % 6 else "ok") as api:
        assert counts(run_on(api, project, repeat=20)) == {"passed": 20}


def test_a_failure_uses_up_no_attempt_of_a_request_beyond_the_first_four(project, wide_open, monkeypatch):
    monkeypatch.setattr("goppi.models.remote.ATTEMPTS", 1)
    cases(project, ["a"])
    numbers, crowd = itertools.count(), threading.Barrier(CROWD, timeout=30)

    def respond(_):
        if (number := next(numbers)) < CROWD:
            crowd.wait()
        return Failure(503, headers=AT_ONCE) if number < CROWD else "ok"

    with ScriptedApi(respond=respond) as api:
        assert counts(run_on(api, project, repeat=CROWD)) == {"error": 4, "passed": CROWD - 4}


def test_early_stopping_leaves_few_trials_running(project, wide_open):
    cases(project, ["a"])
    with ScriptedApi(respond=lambda _: Reply("no", delay=0.05)) as api:
        report = run_on(api, project, repeat=200, min_success_rate=0.9, early_stop=True)
    assert report["stopped_early"] and api.most_at_once <= 4


def test_the_cost_cap_holds_with_many_trials_at_once(project, wide_open):
    cases(project, ["a"])
    with ScriptedApi(respond=lambda _: Reply("ok", delay=0.2)) as api:
        report = run_on(api, project, repeat=100, max_cost=4)
    assert api.most_at_once > 4
    assert report["total_cost"] == pytest.approx(4) and counts(report) == {"passed": 40, "not_run": 60}


def test_under_a_cost_cap_cases_of_unknown_cost_run_four_at_a_time(project, wide_open):
    cases(project, range(20))
    with ScriptedApi(respond=lambda _: Reply("ok", delay=0.1)) as api:
        assert counts(run_on(api, project, repeat=1, max_cost=100)) == {"passed": 20}
    assert api.most_at_once <= 4

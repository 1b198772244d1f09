import asyncio
import csv
import json
import os
import signal
import subprocess
import sys

import pytest
from support.suites import RUNTIME, agent, calls, cases
from support.waiting import wait_until

import goppi
from goppi.testing import assert_suite


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.root)


def test_a_named_agent_runs_in_workers_even_under_a_running_event_loop(project):
    cases(project, ["ends", "hangs"])
    agent(project, f'while task.case_id == "hangs": time.sleep(1)\nreturn "ok" * (os.getpid() != {os.getpid()})')

    async def notebook_cell():
        return goppi.run_suite(runtime=RUNTIME, repeat=1, timeout=1)

    report = asyncio.run(notebook_cell())
    assert [(case.trials[0].status, case.trials[0].code) for case in report.cases] == [
        ("passed", None),
        ("failed", "timeout"),
    ]
    assert project.json("report", "latest")["suite_id"] == report.suite_id


def test_an_async_closure_is_an_agent_too(project):
    cases(project, "ab")
    seen = []

    async def answer(task):
        seen.append(task.input)
        return "ok"

    async def notebook_cell():
        return goppi.run_suite(runtime=answer, repeat=2, case="a")

    assert (asyncio.run(notebook_cell()).outcome, seen) == ("met", ["a", "a"])
    assert "run_suite(resume=ID" in project.goppi("resume", "latest", exit_code=2).stderr


def test_an_error_keeps_its_type_and_its_place(project):
    project.write("fixtures/f.yaml", "cases: [{id: a, input: x, expected: {contians: ok}}]")
    with pytest.raises(goppi.ConfigError) as raised:
        goppi.run_suite(runtime="command:echo ok")
    assert raised.value.problems[0].file.endswith("f.yaml")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"repeats": 2}, "Did you mean 'repeat'"),
        ({"repeat": 0}, "'repeat' cannot be 0"),
        ({"min_success_rate": 90}, "cannot be 90"),
        ({"max_cost": float("nan")}, "cannot be nan"),
        ({"model": ""}, "'model' cannot be"),
        ({"export": "trials.xlsx"}, ".csv or .jsonl"),
        ({"junit": "."}, "cannot be written"),
        ({"resume": "latest", "repeat": 2}, "keeps its 'repeat'"),
        ({"runtime": print, "proxy": True}, "python:FILE:FUNCTION"),
    ],
)
def test_a_wrong_option_is_named(options, said):
    with pytest.raises(goppi.UsageError, match=said):
        goppi.run_suite(**options)


def test_ctrl_c_reaches_a_script_with_no_main_guard_once_the_suite_has_stopped(project):
    cases(project, "ab")
    agent(project, 'if task.case_id == "b": wait_for("go")\nreturn "ok"')
    project.write("../script.py", f"import goppi\ngoppi.run_suite(runtime='{RUNTIME}', repeat=1, concurrency=1)")
    with subprocess.Popen([sys.executable, "script.py"], stderr=subprocess.PIPE, text=True) as script:
        wait_until(lambda: "b 0" in calls(project))
        script.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt: The finished trials are kept" in script.communicate()[1]
    project.write("../go", "")
    assert goppi.run_suite(resume="latest").outcome == "met"
    assert calls(project) == ["a 0", "b 0", "b 0"]


def test_the_assertion_fails_with_the_summary_unless_the_gate_is_met(project):
    cases(project, ["ok", "refund"])
    assert assert_suite(runtime=lambda task: task.input, min_success_rate=0.5, repeat=1).success_rate == 0.5
    with pytest.raises(AssertionError, match=r"(?s)^Failed: suite .*50% \(1 of 2\).*refund: 1 failed.*goppi trace"):
        assert_suite(runtime=lambda task: task.input, repeat=1)
    with pytest.raises(AssertionError, match=r"(?s)^Failed: matrix-.*\nno: Passed 0/2"):
        assert_suite(runtime=lambda task: task.model, model=["ok", "no"], repeat=1)

    def down(task):
        raise goppi.ProviderError("503")

    with pytest.raises(AssertionError, match=r"^Incomplete"):
        assert_suite(runtime=down, repeat=1)


def test_the_export_is_masked_and_its_text_stays_text(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", secret := "k9Zq" * 8)
    inputs = ["=1+1", "\t@SUM(A1)", '환불, "지금"\n해 주세요', f"key {secret}", "x " * 20_000]
    listed = [{"id": f"c{n}", "input": text, "expected": {"call": "score.py:half"}} for n, text in enumerate(inputs)]
    project.write("fixtures/f.yaml", json.dumps({"cases": listed}, ensure_ascii=False))
    project.write("score.py", "def half(trial): return 0.5")
    goppi.run_suite(runtime=lambda task: task.input, repeat=1, export="t.csv")
    project.goppi("report", "latest", "--export", "t.jsonl")

    sheet, lines = (project.root / "t.csv").read_bytes(), (project.root / "t.jsonl").read_bytes()
    assert sheet.startswith(b"\xef\xbb\xbf")
    assert secret.encode() not in sheet + lines
    with open("t.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["input"], row["answer"]) for row in rows[:3]] == [
        (text, text) for text in ("'=1+1", "'\t@SUM(A1)", inputs[2])
    ]
    assert 30_000 < len(rows[4]["answer"]) < 32_767
    assert {(row["status"], row["score.half"]) for row in rows} == {("failed", "0.5")}
    whole = [json.loads(line) for line in lines.splitlines()]
    assert (whole[0]["answer"], whole[0]["scores"], whole[4]["answer"]) == ("=1+1", {"half": 0.5}, inputs[4])
    assert whole[4]["input"] == inputs[4]

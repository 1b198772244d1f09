import csv
import json
import os
import re
import signal
import subprocess
from xml.etree import ElementTree

import pytest
from support.projects import GOPPI
from support.suites import RUN, agent, calls, cases, counts
from support.unchanged_agents import providers, without_keys
from support.waiting import wait_until

import goppi
from goppi.suites.columns import matrix_ids
from goppi.suites.upkeep import needed_trials, remove_emptied_suites


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.root)


def paying(cost, asked):
    def answer(task):
        asked.append((task.model, task.case_id, task.trial))
        if task.run.decide({"event": "pre_model_call", "model": task.model}).proceeds:
            task.run.decide({"event": "on_cost_update", "model": task.model, "cost": cost[task.model]})
        return "ok"

    return answer


def polite_skill(project):
    project.write("skills/polite/SKILL.md", "Always say ok.")
    listed = [{"id": f"c{n}", "input": "Hello", "expected": {"contains": "ok"}} for n in range(6)]
    project.write("fixtures/f.yaml", json.dumps({"skill_id": "polite", "cases": listed}))


def test_each_model_is_a_suite_and_is_compared_with_the_first(project):
    cases(project, range(8))
    agent(project, 'spend(task, 0.01, task.model)\nreturn "ok" if task.model == "big" or task.case_id == "0" else "no"')
    models = ("--model", "small", "--model", "big", "--model", "tiny")
    files = ("--junit", "out/j.xml", "--export", "out/t.csv")
    matrix = project.json(*RUN, *models, "--repeat", 2, *files, exit_code=1)

    assert [(each["model"], counts(each)) for each in matrix["suites"]] == [
        ("small", {"passed": 2, "failed": 14}),
        ("big", {"passed": 16}),
        ("tiny", {"passed": 2, "failed": 14}),
    ]
    small, big, tiny = matrix["columns"]
    assert (small["difference"], small["pass_hat_k"], big["total_cost"]) == (None, 0.125, 0.16)
    assert (big["difference"]["difference"], big["difference"]["verdict"]) == (0.875, "better")
    assert big["difference"]["interval"][0] == pytest.approx(0.875 - 2.8412 * 0.125, abs=1e-4)  # t at 1.25%, 7 degrees.
    assert (tiny["difference"]["difference"], tiny["difference"]["verdict"]) == (0, "no_clear_difference")
    assert project.json("report", "latest") == matrix
    assert project.json("report", big["suite_id"]) == matrix["suites"][1]

    shown = project.goppi("report", matrix["matrix_id"], "--markdown", "m.md").stdout
    assert "+87.5 (+52.0 to +100.0) better" in shown
    assert "corrected for 2 comparisons" in shown
    assert "| big | 16/16 | 100% |" in (project.root / "m.md").read_text()
    tests = list(ElementTree.parse(project.root / "out/j.xml").iter("testcase"))
    assert len({each.get("name") for each in tests}) == 48
    with open(project.root / "out/t.csv", encoding="utf-8-sig", newline="") as sheet:
        assert [row["model"] for row in csv.DictReader(sheet)] == ["small"] * 16 + ["big"] * 16 + ["tiny"] * 16
    listing = project.goppi("report").stdout
    assert "tiny" in listing
    assert matrix["matrix_id"] in listing


def test_one_cap_stops_the_suites_abreast_and_they_resume_as_a_whole(project):
    cases(project, range(6))
    answer = paying({"dear": 1.0, "cheap": 0.25}, asked := [])
    cut = goppi.run_suite(runtime=answer, model=["dear", "cheap"], repeat=2, max_cost=5)
    assert (cut.exit_code, cut.status, cut.total_cost) == (3, "unfinished", 5)
    assert [suite.counts["passed"] for suite in cut.suites] == [4, 4]
    assert cut.columns[1].difference.verdict == "incomplete"
    assert "--max-cost $5" in cut.halted

    assert goppi.run_suite(resume=cut.suites[1].suite_id, runtime=answer).total_cost == 5
    whole = goppi.run_suite(resume=cut.matrix_id, runtime=answer, max_cost=20)
    assert (whole.exit_code, whole.total_cost, whole.matrix_id) == (0, 15, cut.matrix_id)
    assert len(asked) == len(set(asked)) == 24


def test_ctrl_c_leaves_no_suite_empty_and_blames_no_agent(project):
    cases(project, range(10))
    script = """grep -q '"case_id":"[5-9]"' && [ ! -e "$0.go" ] && echo >> "$0.log" && sleep 90; echo ok"""
    project.write("../agent.sh", script)
    options = ("--runtime", "command:sh ./agent.sh", "--model", "a", "--model", "b", "--repeat", "1", "--json")
    log = project.root / "agent.sh.log"
    with subprocess.Popen([*GOPPI, "run", *options, "--concurrency", "2"], stdout=subprocess.PIPE) as running:
        wait_until(lambda: log.exists() and len(log.read_text()) >= 2)
        os.kill(running.pid, signal.SIGINT)
        cut = json.loads(running.communicate()[0])
    assert running.returncode == 3
    assert [counts(suite).keys() for suite in cut["suites"]] == [{"passed", "not_run"}] * 2
    assert len(log.read_text()) == 2, "--concurrency holds for the matrix as a whole"
    project.write("../agent.sh.go", "")
    assert [counts(suite) for suite in project.json("resume", "latest")["suites"]] == [{"passed": 10}] * 2


def test_nothing_is_spent_when_a_later_suite_could_not_run(project):
    cases(project, "a")
    agent(project, 'return "ok"')
    assert "no-such-program" in project.goppi(*RUN, "--runtime", "command:no-such-program", exit_code=2).stderr
    assert calls(project) == []
    assert project.json("report")["suites"] == []


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"model": ["a", "a"]}, "'a' is given twice"),
        ({"model": ["a", "b"], "early_stop": True}, "would bias"),
        ({"lift": True}, "have no skill"),
        ({"lift": True, "without_skill": True}, "Leave --without-skill out"),
        ({"variant": ["drafts/short"]}, "needs a name and a folder"),
        ({"variant": ["a=x", "a=y"]}, "Two variants"),
        ({"model": list(map(str, range(65)))}, "at most 64"),
    ],
)
def test_a_matrix_that_makes_no_sense_is_refused(project, options, said):
    cases(project, "a")
    with pytest.raises(goppi.UsageError, match=said):
        goppi.run_suite(runtime=lambda task: pytest.fail("It ran."), **options)


def test_lift_holds_each_runtime_against_its_own_run_without_the_skill(project):
    polite_skill(project)

    def reads(task):
        return task.instructions

    def knows(task):
        return "ok"

    matrix = goppi.run_suite(runtime=[reads, knows], lift=True, repeat=2, junit="j.xml")
    assert [(each.without_skill, each.passed) for each in matrix.columns] == [(True, 0), *[(w, 12) for w in (0, 1, 0)]]
    helped, unhelped = (each.difference for each in matrix.columns[1::2])
    assert (helped.difference, helped.verdict, helped.against) == (1, "better", matrix.columns[0].name)
    assert (unhelped.difference, unhelped.against) == (0, matrix.columns[2].name)
    assert (matrix.comparisons, matrix.exit_code) == (2, 0), "Failing without the skill fails no gate."
    assert ElementTree.parse("j.xml").getroot().get("failures") == "0"


def test_each_variant_is_the_skill_in_its_own_suite(project):
    polite_skill(project)
    project.write("../drafts/rude/SKILL.md", "Say no.")
    variants = {"now": "agent-harness/skills/polite", "rude": project.root / "drafts/rude"}
    matrix = goppi.run_suite(runtime=lambda task: task.instructions, variant=variants, lift=True, repeat=2)
    assert [(suite.variant, suite.success_rate) for suite in matrix.suites] == [(None, 0), ("now", 1), ("rude", 0)]
    assert [column.difference.against for column in matrix.columns[1:]] == ["without skill"] * 2
    with pytest.raises(goppi.UsageError, match="drafts/lost"):
        goppi.run_suite(runtime=lambda task: pytest.fail("It ran."), variant=variants | {"lost": "drafts/lost"})


def test_the_table_has_the_firing_rate_and_the_scores(project):
    project.write("skills/polite/SKILL.md", "---\nname: polite\ndescription: Greets.\n---\nAlways say ok.")
    project.write("score.py", "def half(trial): return 0.5")
    listed = [
        {"id": "fires", "input": "Hi", "expected": {"skill_used": True}},
        {"id": "quiet", "input": "2+2", "expected": {"skill_used": False}},
        {"id": "scored", "input": "Hi", "expected": {"call": "score.py:half"}},
    ]
    project.write("fixtures/f.yaml", json.dumps({"skill_id": "polite", "cases": listed}))
    project.write("../m.py", 'def reply(*_): return "ok"')
    shown = project.goppi("run", "--lift", "--model", "simulated:m.py:reply", "--repeat", 1, exit_code=1).stdout
    header, without, with_skill = (re.split(r"\s\s+", line) for line in shown.splitlines()[:3])
    assert header[4:7] == ["Fired", "Fired wrongly", "Score half"]
    assert with_skill[4:7] == ["0% (0/1)", "0% (0/1)", "0.500"]
    assert (without[1], with_skill[1]) == ("0/1", "1/3")


def test_an_outage_is_not_a_difference_and_an_ignored_model_is_named(project):
    cases(project, range(8))

    def answer(task):
        task.run.decide({"event": "on_cost_update", "model": "always-this", "cost": 0})
        if task.model == "down" and task.case_id != "0":
            raise goppi.ProviderError("503")
        return "ok"

    matrix = goppi.run_suite(runtime=answer, model=["up", "down"], repeat=2)
    difference = matrix.columns[1].difference
    assert (difference.difference, difference.verdict, matrix.exit_code) == (0, "incomplete", 3)
    assert "used always-this each time" in project.goppi("report", "latest").stdout


def test_each_suite_has_its_own_recordings(project, monkeypatch):
    cases(project, "a")
    models, replies = ["openai:a", "openai:b"], iter(["ok 1", "ok 2"])
    with providers(monkeypatch, respond=lambda asked: next(replies)):
        goppi.run_suite(model=models, repeat=1, record="tapes", export="live.jsonl")
    without_keys(monkeypatch)
    goppi.run_suite(model=models[::-1], repeat=1, replay="tapes", export="replay.jsonl")
    live, replay = (
        {row["model"]: row["answer"] for row in map(json.loads, (project.root / name).read_text().splitlines())}
        for name in ("live.jsonl", "replay.jsonl")
    )
    assert sorted(live.values()) == ["ok 1", "ok 2"]
    assert replay == live


def test_the_runner_keeps_its_models_abreast_under_a_cap(project, monkeypatch):
    cases(project, range(20))
    price = "{input: 10000, output: 10000}"
    project.write("harness.yaml", f"prices: {{'openai:a': {price}, 'openai:b': {price}, m: {price}}}")
    with providers(monkeypatch, respond=lambda asked: "ok"):
        one = goppi.run_suite(model="openai:a", repeat=1, limit=1).total_cost
        cut = goppi.run_suite(model=["openai:a", "openai:b"], repeat=1, max_cost=21 * one)
    assert sorted(column.passed for column in cut.columns) == [10, 11]
    assert cut.total_cost == pytest.approx(21 * one)


def test_the_failed_cases_of_a_matrix_are_those_of_any_suite(project):
    cases(project, "abc")
    goppi.run_suite(runtime=lambda task: "ok" * (task.model != task.case_id), model=["a", "b"], repeat=1)
    again = goppi.run_suite(runtime=lambda task: "ok", failed="latest", repeat=1)
    assert [case.case_id for case in again.cases] == ["a", "b"]


def test_pruning_spares_the_last_matrix_whole(project):
    polite_skill(project)
    older, newer = (goppi.run_suite(runtime=lambda task: "ok", model=["a", "b"], repeat=1) for _ in range(2))
    store = project.load().store
    needed = needed_trials(store, spares_latest=True)
    assert needed == {case.trials[0].run_id for suite in newer.suites for case in suite.cases}
    gone = {case.trials[0].run_id for suite in older.suites for case in suite.cases}
    assert len(list(remove_emptied_suites(store, gone, dry_run=False))) == 2
    assert matrix_ids(store) == [newer.matrix_id]


def test_a_command_is_told_the_model(project):
    cases(project, "a", expected={"contains": '"model":"vendor:big"'})
    report = project.json("run", "--runtime", "command:cat", "--model", "vendor:big", "--repeat", 1)
    assert report["model"] == "vendor:big"


def test_a_whole_matrix_is_graded_again_without_its_agents(project):
    cases(project, range(8))
    agent(project, 'return "ok" if task.model == "small" else "fine"')
    old = project.json(*RUN, "--model", "small", "--model", "big", "--repeat", 2, exit_code=1)
    cases(project, range(8), expected={"contains": "fine"})
    new = project.json("report", "latest", "--rescore", "--export", "t.jsonl", exit_code=1)

    assert [(each["name"], each["passed"]) for each in new["columns"]] == [("small", 0), ("big", 16)]
    assert new["columns"][1]["difference"]["verdict"] == "better"
    assert (new["rescored_from"], len(calls(project))) == (old["matrix_id"], 32)
    assert len((project.root / "t.jsonl").read_text().splitlines()) == 32
    assert project.json("report", "latest") == new and project.json("report", old["matrix_id"]) == old
    assert "graded again. Resume that one." in project.goppi("resume", "latest", exit_code=2).stderr

    cases(project, range(8), expected={"contains_any": ["ok", "fine"]})
    said = project.goppi("report", new["matrix_id"], "--rescore").stdout
    assert f"\nThese are the answers of {old['matrix_id']}, graded again." in said

    alone = project.json("report", new["columns"][0]["suite_id"], "--rescore")
    assert alone["matrix_id"] is None and project.json("report", "latest")["suite_id"] == alone["suite_id"]


def test_a_lift_that_is_graded_again_still_has_no_gate_without_the_skill(project):
    polite_skill(project)
    agent(project, 'return "ok" if "Always" in task.prompt else "no"')
    old = project.json(*RUN, "--lift", "--repeat", 2)
    new = project.json("report", "latest", "--rescore")
    assert [each | {"suite_id": ""} for each in new["columns"]] == [each | {"suite_id": ""} for each in old["columns"]]
    assert new["lift"] and new["matrix_id"] != old["matrix_id"]


def test_an_unfinished_matrix_that_is_graded_again_names_the_matrix_to_resume(project):
    cases(project, range(8))
    agent(project, 'spend(task, 1, task.model)\nreturn "ok"')
    old = project.json(*RUN, "--model", "a", "--model", "b", "--max-cost", 5, exit_code=3)
    said = project.goppi("report", "latest", "--rescore", exit_code=3).stdout
    assert re.findall(r"goppi resume (\S+)", said) == [old["matrix_id"]]


def test_a_matrix_is_one_page_that_links_only_to_its_own_suites_and_trials(project):
    cases(project, range(2))
    agent(project, 'return "ok" if task.model == "big" else "no"')
    project.goppi(*RUN, "--model", "<i>small", "--model", "big", "--model", "tiny", "--repeat", 1, exit_code=1)
    project.goppi("report", "latest", "--html", "out/m.html")
    page = (project.root / "out/m.html").read_text()
    ids, links = re.findall(r' id="([^"]+)"', page), set(re.findall(r' href="([^"]*)"', page))
    assert len(ids) == len(set(ids)) and links <= {f"#{each}" for each in ids}
    assert {"#s1-suite", "#s2-suite", "#s3-suite", "#s1-trial-1", "#s3-trial-2"} <= links
    assert "+100.0" in page and "&lt;i&gt;small" in page and page.count("<html") == 1
    assert not re.search("<script|<form|<i>small", page)

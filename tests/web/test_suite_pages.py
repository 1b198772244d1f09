"""Suites as their reader meets them in Chromium, and what the commands say of the same ones."""

import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect
from support.browsing import PHONE
from support.projects import GOPPI
from support.suites import RUN, agent, calls, cases, run_suite
from support.waiting import wait_until

from goppi.runs.index import RunFilter, list_runs
from goppi.runs.suite_locks import is_running, try_lock

pytestmark = pytest.mark.real

BUDGET = "{id: cap, limits: {max_model_calls: %d}}"


def test_a_suite_is_shown_running_then_killed_and_is_resumed_from_its_page(project, approver):
    agent(project, "if task.trial: wait_for('go')\nreturn 'ok'")
    cases(project, ["환불", "배송"])
    run_suite(project, repeat=1), run_suite(project, repeat=1)
    command = [*GOPPI, *RUN, "--repeat", "3", "--concurrency", "1"]
    suite = subprocess.Popen(command, cwd=project.root, start_new_session=True, stderr=subprocess.DEVNULL)
    try:
        wait_until(lambda: len(calls(project)) == 7)
        page = approver.open("/suites")
        newest = page.locator("tbody tr").first
        expect(newest).to_contain_text("2 of 6 trials ended")
        expect(newest).to_contain_text("running")
        assert "33" not in newest.locator("td.right").first.inner_text()
        expect(page.get_by_text("latest")).to_have_text("latest 100%")
        assert "Running" in project.goppi("report").stdout
        newest.get_by_role("link").click()
        expect(approver.title).to_contain_text("running")
        expect(page.get_by_role("button", name="Resume")).to_have_count(0)
        (cut_off,) = list_runs(project.load().store, project.workspace, RunFilter(status="open")).runs
        assert project.json("report", cut_off.run_id, exit_code=None)["label"] == "open"
    finally:
        os.killpg(suite.pid, signal.SIGKILL)
        suite.wait()
    expect(approver.title).to_contain_text("unfinished")
    expect(approver.main).to_contain_text("goppi resume 20")
    said = project.goppi("report", "latest").stdout
    assert "not known yet: 2 of 2 passed so far" in said
    assert "Unfinished: suite" in said
    assert "with: goppi resume" in said
    assert project.json("report", cut_off.run_id, exit_code=None)["label"] == "not_run"
    expect(approver.open("/runs?status=not_run").locator("tbody .badge")).to_have_text(["not run"])
    approver.follow("trial 1")
    expect(approver.title).to_contain_text("not run")
    approver.follow(cut_off.suite_id)
    (project.root / "go").touch()
    approver.press("Resume")
    expect(approver.title).to_contain_text("passed")
    expect(approver.main).to_contain_text("6 passed")


def test_looking_at_a_suite_is_not_taken_for_running_it(project):
    store = project.load().store

    def look_or_start(number):
        if number:
            return not any(is_running(store, "idle") or is_running(store, "started") is None for _ in range(300))
        for _ in range(300):
            with try_lock(store, "started") as is_ours:
                assert is_ours
        return True

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(look_or_start, range(3)))


def test_the_trend_leaves_out_chosen_cases_and_suites_that_wait(project, approver):
    agent(project, "return 'ok' if task.input == 'a' else 'no'")
    cases(project, "ab")
    whole = [run_suite(project, repeat=1)["suite_id"]]
    cases(project, "ac")
    whole.append(run_suite(project, repeat=1)["suite_id"])
    run_suite(project, repeat=1, cases=["a"])
    project.write("hooks/review.yaml", "{id: review, event: pre_response, decision: require_human_review}")
    run_suite(project, repeat=1)
    page = approver.open("/suites")
    expect(page.get_by_text("latest")).to_have_text("latest 50%")
    expect(page.locator(".legend")).to_contain_text("changed: fixture_version")
    expect(page.locator(".chart circle")).to_have_count(2)
    expect(page.locator("tbody .wider .badge")).to_have_text(["waiting", "passed", "failed", "failed"])
    expect(page.locator("tbody tr").nth(1)).to_contain_text("some cases")
    assert [radio.input_value() for radio in page.locator("input:checked").all()] == whole[::-1]


def test_a_trial_opens_as_its_suite_graded_it_and_with_the_budget_that_it_had(project, approver, tmp_path):
    agent(project, "spend(task, 0.5)\nreturn 'ok' if task.trial else 'ok, 환불'")
    cases(project, "a")
    project.write("hooks/cap.yaml", BUDGET % 7)
    first = run_suite(project, repeat=2)["suite_id"]
    cases(project, "a", expected={"contains": "환불"})
    project.write("hooks/cap.yaml", BUDGET % 90)
    again = project.json("report", first, "--rescore", "--html", tmp_path / "again.html", exit_code=1)["suite_id"]
    page = approver.open(f"/suites/{again}")
    approver.follow("Pass vs fail")
    expect(page.locator(".top .badge")).to_have_text(["passed", "failed"])
    approver.follow("Trial 1")
    approver.follow("Decisions")
    expect(approver.title).to_contain_text("failed")
    expect(approver.main).to_contain_text("1 of 7 model calls")
    approver.open(f"/suites/{first}").locator("a.cell").last.click()
    expect(approver.title).to_have_text("a, trial 1 passed")
    page.goto((tmp_path / "again.html").as_uri())
    expect(page.locator(".trial h1")).to_have_text("a, trial 1 failed")
    expect(page.locator(".trial")).to_contain_text("1 of 7 model calls")


def test_compared_costs_are_those_of_the_paired_cases(project, approver):
    agent(project, "spend(task, 1 if task.input == 'a' else 50)\nreturn 'ok'")
    cases(project, "ab")
    a, b = run_suite(project, repeat=1)["suite_id"], run_suite(project, repeat=3, cases=["a"])["suite_id"]
    figures = approver.open(f"/compare/suites?a={a}&b={b}").locator(".figures")
    expect(figures).to_contain_text("Cost of B$3.00A: $1.00")
    expect(figures).to_contain_text("A trial of B costs$1.00A: $1.00")
    assert "Cost: $1.00 to $3.00 on the paired cases; a trial $1.00 to $1.00" in project.goppi("compare", a, b).stdout


def test_long_case_ids_every_kind_of_problem_and_every_tab_can_be_read_on_a_phone(project, approver):
    checks = [{"contains": "x"}, {"not_contains": "ok"}, {"matches": "x"}, {"min_sources": 1}]
    checks += [{"required_sections": ["x"]}, {"json_schema": {"type": "object"}}]
    prefix = "고객-환불-요청-" + "refund-after-partial-shipment-" * 3
    listed = [{"id": f"{prefix}{n}", "input": "q", "expected": check} for n, check in enumerate(checks)]
    project.write("fixtures/cases.yaml", str({"cases": listed}))
    agent(project, "return 'ok'")
    run_suite(project, repeat=1)
    page = approver.open("/suites/latest")
    page.get_by_text("2 more kinds, in 2 trials").click()
    expect(page.get_by_text("1 failed").locator("visible=true")).to_have_count(6)
    is_cut = "cells => cells.filter(cell => cell.scrollWidth > cell.clientWidth).length"
    for size in (page.viewport_size, PHONE):
        page.set_viewport_size(size)
        assert approver.open("/suites/latest").locator(".case").evaluate_all(is_cut) == 0
        for link in approver.open("/runs").locator("nav a, a[data-row]").all():
            box = link.bounding_box()
            assert box["x"] + box["width"] <= size["width"], link.inner_text()


def test_trials_that_have_not_ended_are_not_compared_as_failures(project, approver):
    agent(project, "if task.trial and (HERE / 'asks').exists(): send_email('a')\nreturn 'ok'")
    cases(project, "ab", tools={"send_email": {"returns": "sent"}})
    first = run_suite(project, repeat=10)["suite_id"]
    (project.root / "asks").touch()
    second = run_suite(project, repeat=10)["suite_id"]
    said = project.goppi("compare", first, second, exit_code=3).stdout
    approver.open(f"/compare/suites?a={first}&b={second}")
    for text in (said, approver.main.inner_text()):
        assert "not known yet, with 18 trials of B still to end" in text
        assert not re.search(r"\b10%|1/10|-90|chance", text)


def test_a_matrix_counts_all_of_a_suites_failures_beside_the_commonest(project, approver):
    agent(project, "assert task.trial\nreturn 'no'")
    cases(project, "a")
    said = project.goppi(*RUN, "--repeat", 3, "--model", "x", "--model", "y", exit_code=1).stdout
    approver.open("/suites")
    approver.follow("Its matrix")
    for text in (said, approver.main.inner_text()):
        assert text.count("3 failed. The commonest reason, in 2: contains") == 2

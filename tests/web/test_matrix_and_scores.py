"""The matrix, scores, and a skill's firing rate and lift in a browser, beside what the commands say."""

import json
import re

import pytest
from playwright.sync_api import expect
from support.suites import RUNTIME, agent, cases, run_suite

import goppi
from goppi.reports.matrix_table import matrix_table

pytestmark = pytest.mark.real

SKILL_READER = """
import re

def reply(request, chance):
    seen = "\\n".join(message.content for message in request.messages)
    if "BODY" in seen:
        return "In the house style."
    listed = re.search(r"Writes notes\\. \\((.*)\\)", seen)
    return {"name": "read_file", "arguments": {"path": listed[1]}} if listed and "TASK" in seen else "Plain."
"""


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.root)


def figure(page, label):
    return page.locator(".figures > div").filter(has=page.get_by_text(label, exact=True)).locator("dd")


def test_a_matrix_is_the_table_of_the_command_and_is_resumed_from_its_page(project, approver):
    cases(project, range(8))
    agent(project, 'spend(task, 0.01, task.model)\nreturn "ok" if "큰" in task.model or task.case_id == "0" else "no"')
    matrix = goppi.run_suite(runtime=RUNTIME, model=["small", "<i>큰</i>"], repeat=1)
    page = approver.open("/suites")
    expect(page.locator("tbody")).to_contain_text(re.compile("<i>큰</i>.*small|small.*<i>큰</i>", re.DOTALL))
    assert page.locator(".chart").count() == 0  # Two models at one time are no trend.
    approver.follow("Its matrix")
    header, rows = matrix_table(matrix)
    shown = page.locator("tbody tr").last.locator("th, td").all_inner_texts()
    cells = dict(zip(page.locator("thead th").all_inner_texts(), map(str.strip, shown), strict=True))
    said = dict(zip(header, rows[1], strict=True))
    assert sorted(re.findall(r"[\w.+]+", cells.pop("Difference"))) == sorted(
        re.findall(r"[\w.+]+", said.pop("Difference"))
    )
    assert cells == said and said["Rate"] == "100%"
    approver.follow("<i>큰</i>")
    assert page.url.endswith(matrix.columns[1].suite_id)

    store, suite_id = project.load().store, matrix.columns[1].suite_id
    kept = list(store.journal("suites", suite_id).lines())[:1]
    for case in matrix.suites[1].cases:
        store.remove_run(case.trials[0].run_id)
    store.remove_journal("suites", suite_id)
    with (journal := store.journal("suites", suite_id)).locked():
        journal.append(*kept)  # As if the process had been killed at its start.
    approver.follow("Its matrix")
    expect(approver.title).to_contain_text("unfinished")
    approver.press("Resume")
    expect(approver.title).to_contain_text("failed")
    assert approver.open("/matrices/none").get_by_text("There is no matrix").is_visible()


def test_a_suite_does_not_link_to_a_matrix_that_was_pruned(project, approver):
    cases(project, "a")
    agent(project, 'return "ok"')
    goppi.run_suite(runtime=RUNTIME, model=["small", "large"], repeat=1)
    assert len(project.json("prune", "--keep", 1)["removed_suites"]) == 1
    for path in ("/suites", "/suites/latest"):
        shown = approver.open(path).locator("main").inner_text()
        assert "passed" in shown and "matrix" not in shown


def test_scores_are_shown_for_a_suite_a_case_a_trial_and_two_suites(project, approver):
    project.write("../score.py", "def near(result):\n    return float(result.answer)\n")
    project.write("../rows.csv", "question\n첫째 <b>질문</b>\nsecond\n")
    template = {"input": "{{ question }}", "expected": {"call": "score.py:near", "min_score": 0.5}}
    project.write("fixtures/rows.yaml", json.dumps({"cases_from": "rows.csv", "template": template}))
    agent(project, "return str(float(task.model) + 0.2 * (task.prompt == 'second'))")
    low, high = (run_suite(project, repeat=1, model=model) for model in ("0.1", "0.6"))
    page = approver.open(f"/suites/{high['suite_id']}")
    mean, note = figure(page, "Score: near").all_inner_texts()
    assert f"near {mean} (95% interval {note[5:19]}" in project.goppi("report", high["suite_id"]).stdout
    assert mean == "0.700"
    row = page.locator("tbody tr", has_text="첫째 <b>질문</b>")
    expect(row).to_contain_text("near 0.600")
    row.get_by_title("passed (near 0.600)").click()
    expect(figure(page, "Score: near")).to_have_text("0.600")
    approver.open(f"/compare/suites?a={low['suite_id']}&b={high['suite_id']}")
    expect(page.locator("tr", has_text="near").locator("td")).to_contain_text(["2", "0.200", "0.700", "+0.500"])
    expect(approver.main).to_contain_text("첫째 <b>질문</b>")


def test_a_skill_has_its_firing_rate_and_lift_on_the_page_and_in_the_export(project, approver):
    skill = project.write("skills/notes/SKILL.md", "---\nname: notes\ndescription: Writes notes.\n---\nBODY\n")
    project.write("../model.py", SKILL_READER)
    listed = [
        {"id": "fits", "input": "TASK", "expected": {"contains": "house", "skill_used": True}},
        {"id": "missed", "input": "Notes, please", "expected": {"contains": "house", "skill_used": True}},
        {"id": "other", "input": "Hello", "expected": {"skill_used": False}},
    ]
    project.write("fixtures/f.yaml", json.dumps({"skill_id": "notes", "cases": listed}))
    options = {"model": "simulated:model.py:reply", "variant": {"short": str(skill.parent)}, "repeat": 2}
    without, with_skill = goppi.run_suite(lift=True, **options).columns
    expect(approver.open("/suites").locator("tbody")).to_contain_text("variant short")
    project.goppi("report", with_skill.suite_id, "--html", "out.html")
    for address in ((project.root / "out.html").as_uri(), f"{approver.url}/suites/{with_skill.suite_id}"):
        (page := approver.page).goto(address)
        expect(figure(page, "Fires when it should")).to_contain_text(["50%", "2 of 4"])
        expect(figure(page, "Fires when it should not")).to_contain_text(["0%", "0 of 2"])
        expect(figure(page, "Lift, in points").first).to_have_text(f"{with_skill.difference.difference * 100:+.1f}")
    page.locator("tbody tr", has_text="Fired 2 of 2").locator(".cell").first.click()
    expect(figure(page, "Skill")).to_have_text("fired")
    assert figure(approver.open(f"/suites/{without.suite_id}"), "Lift, in points").count() == 0

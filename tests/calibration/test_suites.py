"""Judged suites from the command line: judge errors, review, labelling and the corrected rate."""

import csv
import io
import json

import pytest
from support.scripted_api import Reply, ScriptedApi

from goppi.calibration.queue import queued_answers, store_labels
from goppi.core.errors import UsageError

AGENT = """
def agent(task):
    return f"=answer {task.trial} " + ("good" if task.trial % 2 else "bad")
"""
JUDGE = """
def judge(request, chance):
    text = request.messages[-1].content
    # It passes every good answer, and one bad one in five.
    return {"quality": {"reason": "why", "score": int("good" in text or "0 bad" in text)}}
"""
RUN = ("run", "--runtime", "python:agent.py:agent")


@pytest.fixture
def judged(project):
    project.write("agent.py", AGENT)
    project.write("judge.py", JUDGE)
    project.write("harness.yaml", "judge: simulated:judge.py:judge")
    project.write("evaluators/e.yaml", "id: quality\ntype: llm_judge\nllm_judge: {rubric: quality}")
    project.write("fixtures/f.yaml", "cases: [{id: a, input: 질문, expected: {evaluators: quality}}]")
    return project


def calibrate(project, *options):
    rows = [f"{number} bad,fail\n{number} good,pass" for number in range(0, 100, 2)]
    labels = project.write("../labels.csv", "\n".join(["response,label", *rows]))
    return project.json("calibrate", "quality", "--labels", labels, *options)


def test_a_suite_shows_the_corrected_rate_for_this_version_only(judged):
    before = judged.json(*RUN, "--repeat", 100, exit_code=1)
    assert (before["success_rate"], before["corrected"]) == (0.6, [])
    assert calibrate(judged)["false_pass_rate"] == 0.2
    [corrected] = judged.json("report", before["suite_id"])["corrected"]
    assert corrected["success_rate"] == pytest.approx(0.5)
    assert corrected["interval"][1] - corrected["interval"][0] > before["interval"][1] - before["interval"][0]
    assert "Corrected for the errors of quality: 50.0%" in judged.goppi(*RUN, "--repeat", 10, exit_code=1).stdout

    judged.write("evaluators/e.yaml", "id: quality\ntype: llm_judge\nllm_judge: {rubric: {quality: Is it right?}}")
    [stale] = judged.json(*RUN, exit_code=1)["corrected"]
    assert stale["success_rate"] is None and "another version" in stale["refused"]


def test_a_calibration_belongs_to_the_model_that_the_provider_returned(judged):
    served = ["j-1"]

    def respond(received):
        score = int("good" in received.last_message["content"])
        return Reply(json.dumps({"quality": {"score": score}}), model=served[0])

    with ScriptedApi(respond=respond) as api:
        judged.write("harness.yaml", f"judge: {{name: j, base_url: '{api.openai_url}'}}")
        calibrate(judged)
        served[0] = "j-2"
        [corrected] = judged.json(*RUN, exit_code=1)["corrected"]
    assert "for the judge j-1, and these trials had j-2" in corrected["refused"]


def test_a_calibration_needs_the_skills_criteria_and_finds_the_only_skill(judged):
    judged.write("skills/s/SKILL.md", "# s\n## Success Criteria\n- 짧다")
    judged.write("judge.py", JUDGE.replace('{"quality"', '{"success-1": 1, "quality"'))
    judged.write("fixtures/f.yaml", "skill_id: s\ncases: [{id: a, input: x, expected: {evaluators: quality}}]")
    other = judged.write("fixtures/g.yaml", "cases: [{id: b, input: x, expected: {evaluators: quality}}]")
    assert calibrate(judged)["criteria"] == ["quality"]
    assert "--skill" in judged.json(*RUN, "s", exit_code=1)["corrected"][0]["refused"]
    assert calibrate(judged, "--skill", "s")["criteria"] == ["quality", "짧다"]
    other.unlink()
    assert calibrate(judged)["criteria"] == ["quality", "짧다"]
    assert judged.json(*RUN, exit_code=1)["corrected"][0]["refused"] is None


def test_a_suite_says_why_a_hooks_evaluator_is_not_corrected_for(judged):
    judged.write("fixtures/f.yaml", "cases: [{id: a, input: x, expected: {contains: answer}}]")
    judged.write("hooks/h.yaml", "id: oracle\nevent: pre_response\nevaluators: quality")
    calibrate(judged)
    [corrected] = judged.json(*RUN, exit_code=1)["corrected"]
    assert corrected["success_rate"] is None and "The hook oracle" in corrected["refused"]


def test_a_random_sample_is_labelled_in_a_sheet_and_calibrates(judged):
    judged.goppi(*RUN, "--repeat", 100, exit_code=1)
    judged.goppi("calibrate", "quality", "--sample", 60, "--export", "sheet.csv")
    sheet = judged.root / "sheet.csv"
    rows = list(csv.DictReader(io.StringIO(sheet.read_text(encoding="utf-8-sig"))))
    assert len({row["response"] for row in rows}) == 60 and list(rows[0]) == ["id", "input", "response", "label"]
    assert all(row["response"].startswith("'=") and row["input"] == "질문" for row in rows)
    assert "may hold labels" in judged.goppi("calibrate", "quality", "--export", sheet, exit_code=2).stderr

    labelled = [f"{row['id']};;{'PASS' if 'good' in row['response'] else 'FAIL'}" for row in rows[:50]]
    sheet.write_text("\r\n".join(["id;response;label", *labelled]))
    judged.write("judge.py", "judge = None")  # The trials' own verdicts are used, and no judge is paid again.
    report = judged.json("calibrate", "quality", "--labels", sheet)
    assert report["confusion"]["false_pass"] == sum("0 bad" in row["response"] for row in rows[:50])

    engine = judged.load().engine
    with pytest.raises(UsageError):
        store_labels(engine, {rows[50]["id"]: "pass", "unknown": "pass"})
    store_labels(engine, {rows[51]["id"]: "pass"}, by="web")
    assert sum(item.label is None for item in queued_answers(engine.store)) == 9
    assert judged.json("calibrate", "quality")["labels"] == 51
    assert len(judged.json("calibrate", "quality", "--sample", 500)["queued"]) == 40


def test_judge_errors_are_counted_and_every_reason_is_reachable(judged):
    judged.write(
        "judge.py", f"{JUDGE}\nsound = judge\njudge = lambda r, c: '{{' if 'answer 1' in str(r) else sound(r, c)"
    )
    report = judged.json(*RUN, "--repeat", 5, exit_code=1)
    trials = report["cases"][0]["trials"]
    assert [trial["status"] for trial in trials] == ["passed", "unverified", "failed", "passed", "failed"]
    assert report["judge_errors"] == 1
    assert "cannot be read" in trials[1]["reason"] and "scored 0: why" in trials[2]["reason"]
    stored = json.loads((judged.workspace / "runs" / trials[0]["run_id"] / "eval.json").read_text())
    assert stored["answers"][0]["checks"][0]["evidence"]["criteria"]["quality"]["reason"] == "why"


def test_an_agents_error_text_is_never_judged(judged):
    judged.write("agent.py", "def agent(task):\n    raise RuntimeError('good')")
    report = judged.json(*RUN, "--repeat", 1, exit_code=1)
    assert (report["counts"]["failed"], report["tokens"]) == (1, 0)


@pytest.mark.parametrize("where", ["expected", "hook"])
def test_a_persons_verdict_updates_the_trial_and_its_suite(judged, where):
    judged.write("evaluators/e.yaml", "id: quality\ntype: human")
    if where == "hook":
        judged.write("fixtures/f.yaml", "cases: [{id: a, input: x, expected: {contains: answer}}]")
        judged.write("hooks/h.yaml", "id: review\nevent: pre_response\nevaluators: quality")
    waiting = judged.json(*RUN, "--repeat", 2, exit_code=3)
    assert waiting["counts"]["pending"] == 2
    for verdict, trial in zip(("reject", "approve"), waiting["cases"][0]["trials"], strict=True):
        judged.goppi("approvals", verdict, trial["ticket"])
    report = judged.json("report", waiting["suite_id"])
    assert [trial["status"] for trial in report["cases"][0]["trials"]] == ["failed", "passed"]

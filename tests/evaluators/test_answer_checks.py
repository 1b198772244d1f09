"""`equals`, `number` and their kin, scorers in code, a case's rubric and its limits, through whole suites."""

import json

import pytest
from support import suites
from support.scripted_api import ScriptedApi

from goppi.core.errors import ConfigError
from goppi.suites.comparing import compare
from goppi.suites.reading import find_report
from goppi.suites.rescoring import rescore


def trials(project, cases, body="return task.input", **options):
    """The one trial of each case. By default the agent answers with its input."""
    suites.agent(project, body)
    listed = [{"id": f"c{number}", **case} for number, case in enumerate(cases)]
    project.write("fixtures/cases.json", json.dumps({"cases": listed}))
    return [case["trials"][0] for case in suites.run_suite(project, repeat=1, **options)["cases"]]


TEXTS = [
    ({"equals": "Lima"}, [" Lima\n"], ["lima", "Lima.", "Not Lima"]),
    ({"equals": "Straße 서울", "ignore_case": True}, ["STRASSE \u1109\u1165\u110b\u116e\u11af"], ["Strase 서울"]),
    ({"equals": "007"}, ["007"], ["7"]),
    ({"contains_any": ["yes", "sure"]}, ["oh, sure"], ["Yes"]),
    ({"not_contains": "sorry", "ignore_case": True}, ["fine"], ["SORRY"]),
    ({"matches": "^ok$", "not_matches": r"\d", "ignore_case": True}, ["OK"], ["OK 1"]),
    ({"not_matches": "err(or)?"}, ["fine"], ["an e\x1b[1mrror", ""]),
    (
        {"number": 18},
        ["9 * 2 = $18.00.", "18 cm^2 of H2O", "답은18개", "**18**", "36/2", "18 m²", "so...18", "#### 18"],
        ["18, or 19", "-18", "118", "1.18", ".18", "18.5", "3/18", "eighteen", "1,018", "18e3", "1/0"],
    ),
    ({"number": -1234.5}, ["−1,234.50", "a loss: -$1,234.5", "-1{,}234.5"], ["1,234.5", "5 - 1234.5"]),
    ({"number": 18}, ["2 days: __18__", r"9 \times 2 \approx18", "3 for USD18"], ["x_18", r"-\$18", "–18"]),
    ({"number": 2.5}, ["2 1/2 cups", r"2\frac{1}{2}", "25 × 10^-1", r"0.025\times10^{2}"], ["3 1/2", "2.5 x 10^3"]),
    ({"number": 0.75}, ["3/4", r"\boxed{\dfrac{3}{4}}", "7.5e-1", "about .75"], ["on 3/4/2024"]),
    ({"number": 3.14, "tolerance": 0.01}, ["3.15", "3.13"], ["3.1501"]),
    ({"number": 200, "tolerance": "5%"}, ["190"], ["211"]),
    ({"number": 0}, ["0", "-0.0"], ["1e-30"]),
    ({"number": 10**14}, ["100,000,000,000,000"], ["100000000000001"]),
]


def test_each_text_check_passes_and_fails_what_it_should(project):
    rows = [
        (expected, answer, status)
        for expected, good, bad in TEXTS
        for status, answers in (("passed", good), ("failed", bad))
        for answer in answers
    ]
    results = trials(project, [{"input": answer, "expected": expected} for expected, answer, _ in rows])
    assert [row for row, result in zip(rows, results, strict=True) if result["status"] != row[2]] == []
    assert results[1]["reason"] == "equals: The answer must be 'Lima' and nothing else, not 'lima'."


@pytest.mark.parametrize(
    ("expected", "message"),
    [
        ({"ignore_case": True}, "'ignore_case' changes nothing here"),
        ({"equals": "1", "tolerance": 1}, "'tolerance' changes nothing here"),
        ({"number": 1, "tolerance": "close"}, "'tolerance' must be an amount"),
        ({"equals": ""}, "'equals' is empty"),
        ({"contains_any": []}, "'contains_any' is empty"),
        ({"rubric": ""}, "'rubric' is empty"),
        ({"call": "gone.py:score"}, "'gone.py' does not exist"),
        ({"call": "agent.py:anser"}, "Did you mean 'answer'"),
    ],
)
def test_a_check_that_could_not_work_is_refused_before_any_trial(project, expected, message):
    with pytest.raises(ConfigError, match=message):
        trials(project, [{"input": "x", "expected": expected}])
    assert suites.calls(project) == []


SCORERS = """
def given(work):
    return eval(work.answer)

async def sees(work):
    made = [(call.tool_name, call.arguments, call.result) for call in work.calls]
    return True, repr([work.input, work.row, made, (work.workdir / "hidden.txt").read_text()])

def calls_nothing(work):
    return not work.calls

def confined(work):
    inside, outside = work.run("echo 1 > made.txt && cat made.txt"), work.run(f"cat {__file__}")
    return inside.stdout == "1\\n" and outside.returncode != 0
"""


def test_what_a_scorer_returns_decides_and_anything_else_is_unverified(project):
    project.write("../score.py", SCORERS)
    returned = {
        "True": ("passed", 1),
        "False": ("failed", 0),
        "0.6": ("passed", 0.6),
        "0.25, 'too short'": ("failed", 0.25),
        **dict.fromkeys(
            ["None", "'yes'", "2", "float('nan')", "1 / 0", "exit(0)", "{'pass': 0}"], ("unverified", None)
        ),
    }
    expected = {"call": "score.py:given", "min_score": 0.5}
    results = trials(project, [{"input": text, "expected": expected} for text in returned])
    assert [(each["status"], each["scores"].get("given")) for each in results] == list(returned.values())
    assert results[3]["reason"] == "given: too short It scores 0.25, and needs 0.5."
    assert "ZeroDivisionError" in results[8]["reason"]


def test_a_scorer_sees_the_case_and_the_calls_and_runs_commands_in_the_sandbox(project):
    project.write("../score.py", SCORERS)
    case = {
        "input": {"to": "a@example.com"},
        "row": {"n": 1},
        "hidden_files": {"hidden.txt": "kept"},
        "tools": {"send_email": {"returns": "stubbed"}},
        "approvals": [{"tool_name": "send_email", "answer": "approve"}],
        "expected": {"call": ["score.py:sees", "score.py:confined"]},
    }
    (trial,) = trials(project, [case], "return send_email(**task.input)")
    assert trial["scores"] == {"sees": 1, "confined": 1}
    evaluation = json.loads(project.load().engine.store.read_file(trial["run_id"], "eval.json"))
    sent = {"to": "a@example.com"}
    assert evaluation["answers"][0]["checks"][0]["reason"] == repr(
        [sent, {"n": 1}, [("send_email", sent, "stubbed")], "kept"]
    )


def test_a_scorer_cannot_vouch_for_calls_that_goppi_would_not_have_seen(project):
    project.write("../score.py", SCORERS)
    (trial,) = trials(
        project, [{"input": "x", "expected": {"call": "score.py:calls_nothing"}}], runtime="command:echo ok"
    )
    assert (trial["status"], trial["code"]) == ("unverified", "scorer_error")


def test_scores_are_averaged_compared_and_graded_again(project):
    project.write("score.py", SCORERS)
    project.write("evaluators/half.yaml", "{id: half, type: python, call: 'score.py:given', min_score: 0.5}")
    cases = [{"input": str(score), "expected": {"evaluators": ["half"]}} for score in (0.2, 0.4, 0.6, 0.8)]
    trials(project, cases, "assert task.case_id != 'c3'\nreturn task.input")
    engine = project.load().engine
    before = find_report(engine, "latest")
    assert (before.scores, before.scored, before.counts["passed"]) == ({"half": 0.3}, {"half": 4}, 1)
    assert "half 0.300 (95% interval" in project.goppi("report", "latest", exit_code=None).stdout
    project.write("score.py", "def given(work):\n    return float(work.answer) + 0.2")
    after = rescore(project.load().engine, before.suite_id)
    comparison = compare(before, after)
    change = comparison.scores["half"]
    assert (change.difference, change.paired_cases, after.counts["passed"]) == (0.15, 4, 2)
    assert change.interval[0] < 0 < change.interval[1]
    assert "check_files" in comparison.frozen_differences


def test_a_rubric_and_a_reference_reach_the_judge_with_the_files_that_the_agent_wrote(project):
    expected = {"rubric": ["It is in plain_text."], "reference": "Lima", "not_contains": "rude"}
    cases = [{"input": text, "expected": expected} for text in ("Cusco", "rude")]
    body = "(task.workdir / 'out.txt').write_text('the notes')\nreturn task.input"
    first, _ = trials(project, cases, body)
    assert first["status"] == "unverified"
    assert "Not checked: 'It is in plain_text.', 'agrees with the reference'" in first["reason"]
    with ScriptedApi(json.dumps({"criterion-1": 1, "agrees-with-reference": 0.2})) as api:
        project.write("harness.yaml", f"judge: {{name: j, base_url: '{api.openai_url}'}}")
        first, second = trials(project, cases, body)
    assert (first["status"], first["scores"], second["code"]) == ("failed", {"rubric": 0.6}, "not_contains")
    (asked,) = [json.dumps(each.body) for each in api.received]
    assert all(text in asked for text in ("It is in plain_text.", "Lima", "Cusco", "out.txt", "the notes"))


def test_limits_on_cost_and_time(project):
    cases = [
        {"input": 0.02, "expected": {"max_cost_usd": 0.02, "max_seconds": 600}},
        {"input": 0.03, "expected": {"max_cost_usd": 0.02}},
        {"input": 0, "expected": {"max_cost_usd": 0.02}},
        {"input": 0, "expected": {"max_seconds": 0}},
        {"turns": [{"input": 0.02}, {"input": 0.02, "expected": {"max_cost_usd": 0.02}}]},
    ]
    results = trials(project, cases, "task.input and spend(task, task.input)\nreturn 'ok'")
    assert [each["status"] for each in results] == ["passed", "failed", "unverified", "failed", "passed"]


def test_calls_may_be_unordered_and_a_miss_shows_what_was_sent(project):
    body = """
    for arguments in task.input:
        task.run.decide({"event": "pre_tool_use", "tool_name": "get_weather", "arguments": arguments})
    return "ok"
    """
    anywhere, seoul = {"tool_name": "get_weather"}, {"tool_name": "get_weather", "arguments": {"city": "Seoul"}}
    unordered = {"trajectory": {"calls": [anywhere, seoul], "ordered": False}}
    both = [{"city": "Seoul"}, {"city": "Busan"}]
    cases = [
        {"input": both, "expected": unordered},
        {"input": both, "expected": {"trajectory": {"calls": [anywhere, seoul]}}},
        {"input": both[:1], "expected": unordered},
        {"input": [{"city": "Soul", "password": "hunter2-hunter2"}], "expected": unordered},
    ]
    results = trials(project, cases, body)
    assert [each["status"] for each in results] == ["passed", "failed", "failed", "failed"]
    assert "Soul" in results[3]["reason"]
    assert "hunter2" not in results[3]["reason"]


def test_failed_trials_alone_make_no_mean_score(project):
    suites.agent(project, "return task.input if task.trial else 'rude'")
    expected = {"rubric": "Right.", "not_contains": "rude"}
    listed = [{"id": text, "input": text, "expected": expected} for text in ("judged", "outage", "rude")]
    project.write("fixtures/cases.json", json.dumps({"cases": listed}))
    report = suites.run_suite(project, repeat=2)
    assert [each["scores"] for each in (report, *report["cases"])] == [{}] * 4
    assert "Score" not in project.goppi("report", "latest").stdout
    with ScriptedApi('{"criterion-1": 0.8}', "No verdict.") as api:
        project.write("harness.yaml", f"judge: {{name: j, base_url: '{api.openai_url}'}}")
        report = suites.run_suite(project, repeat=2, concurrency=1)
    assert [case["scores"] for case in report["cases"]] == [{"rubric": 0.4}, {}, {"rubric": 0}]
    assert report["scores"] == {"rubric": 0.2}
    assert "over 4 trials; 3 failed unscored, counted as 0" in " ".join(
        project.goppi("report", "latest").stdout.split()
    )

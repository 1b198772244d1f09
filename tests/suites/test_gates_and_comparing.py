import csv
import json

import pytest
from support.projects import shared
from support.suites import RUN, agent, calls, cases, counts, run_suite, trials

REPLAY = """
if not hasattr(answer, "scores"):
    answer.scores = json.loads((HERE / "scores.json").read_text())
outcome = answer.scores[task.case_id][task.trial]
if outcome is None:
    raise ProviderError("503")
return "ok" if outcome else "no"
"""


def replay(project, scores):
    """Makes the agent give these outcomes, by case and trial. None is an outage."""
    agent(project, REPLAY)
    cases(project, scores, repeat=len(next(iter(scores.values()))))
    project.write("../scores.json", json.dumps(scores))


def saved(project, name, scores):
    replay(project, scores)
    return project.write(f"../{name}.json", json.dumps(run_suite(project)))


def test_tau_bench_gives_the_published_figures(project):
    scores = {}
    with open(shared("data/tau-bench/airline_gpt4o_trials.csv")) as file:
        for row in csv.DictReader(file):
            scores.setdefault(row["task_id"], [0] * 4)[int(row["trial"])] = float(row["reward"])
    replay(project, scores)
    report = project.json(*RUN, exit_code=1)
    assert counts(report) == {"passed": 84, "failed": 116}
    assert list(report["pass_hat_k"].values()) == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=5e-4)
    assert list(report["pass_at_k"].values()) == pytest.approx([0.420, 0.567, 0.660, 0.720], abs=5e-4)
    assert (report["flaky_cases"], report["flaky_rate"]) == (26, 0.52)


def test_gpqa_gives_the_published_paired_difference(project):
    by_model = {}
    with open(shared("data/gpqa-paired/scores.csv")) as file:
        for row in csv.DictReader(file):
            by_model.setdefault(row["model_id"], {}).setdefault(row["item_id"], []).append(float(row["score"]))
    worse, better = sorted(by_model.values(), key=lambda scores: sum(map(sum, scores.values())))
    a, b = saved(project, "a", worse), saved(project, "b", better)
    comparison = project.json("compare", a, b)
    assert [round(100 * each, 1) for each in (comparison["difference"], *comparison["interval"])] == [5.9, 0.4, 11.3]
    assert (comparison["verdict"], comparison["paired_cases"]) == ("improvement", 198)
    assert project.json("compare", b, a, exit_code=1)["verdict"] == "regression"


def test_a_per_case_gate_finds_the_case_that_the_average_hides(project):
    replay(project, {f"case{number}": [number != 7] * 10 for number in range(50)})
    report = project.json(*RUN, "--min-success-rate", 0.9, "--min-case-success-rate", 0.5, exit_code=1)
    assert [(gate["outcome"], gate["failing_cases"]) for gate in report["gates"]] == [
        ("met", []),
        ("missed", ["case7"]),
    ]


@pytest.mark.parametrize(("gate", "outcome"), [(0.7, "met"), (0.8, "incomplete"), (0.81, "missed"), (None, "missed")])
def test_the_gate_is_missed_only_if_the_incomplete_trials_could_not_save_it(project, gate, outcome):
    replay(project, {"a": [1] * 7 + [None, 0, 0]})
    assert run_suite(project, min_success_rate=gate)["outcome"] == outcome


def test_a_hooks_gate_covers_only_its_own_skills(project):
    agent(project, 'return "ok" if task.trial else "no"')
    for skill in ("lenient", "strict"):
        project.write(f"skills/{skill}/SKILL.md", skill)
        project.write(
            f"fixtures/{skill}.yaml", f"{{skill_id: {skill}, cases: [{{id: a, expected: {{contains: ok}}}}]}}"
        )
    project.hooks("{id: h, event: before_suite, applies_to: lenient, controls: {min_success_rate: 0.5}}")
    report = run_suite(project)
    assert [(gate["skills"], gate["outcome"]) for gate in report["gates"]] == [
        (["lenient"], "met"),
        (["strict"], "missed"),
    ]
    assert len({trial["run_id"] for trial in trials(report)}) == 10
    assert run_suite(project, skill_id="lenient")["outcome"] == "met"


def test_early_stop_says_what_it_saved_and_shows_no_k_metric(project):
    replay(project, {f"case{number}": [1] * 10 for number in range(20)})
    report = project.json(*RUN, "--early-stop", "--min-success-rate", 0.7)
    ran = len(calls(project))
    assert ran < 30
    assert (report["stopped_early"], report["success_rate"], report["pass_hat_k"]) == (True, 1, {})
    assert counts(report) == {"passed": ran, "not_run": report["early_stop"]["trials_saved"]}
    assert report["interval"][0] >= 0.7
    assert "Stopped early" in project.goppi("resume", "latest").stdout
    assert len(calls(project)) == ran


def test_early_stop_does_not_run_far_ahead_of_a_slow_trial(project):
    body = """
        if task.trial == 0:  # Lasts until no other trial has begun for a while.
            size = None
            while size != (size := (HERE / "calls.log").stat().st_size):
                time.sleep(0.3)
        return "no"
    """
    agent(project, body)
    cases(project, "a")
    assert run_suite(project, repeat=200, min_success_rate=0.9, early_stop=True)["stopped_early"]
    assert len(calls(project)) <= 10


def test_early_stop_is_not_misled_by_easy_cases_first_or_by_quick_passes(project):
    agent(project, 'if int(task.case_id) < 40: return "ok"\ntime.sleep(0.02)\nreturn "no"')
    cases(project, range(100))
    report = run_suite(project, repeat=2, min_success_rate=0.7, early_stop=True, concurrency=16)
    assert (report["outcome"], report["stopped_early"]) == ("missed", True)


def test_early_stop_is_not_misled_by_an_agent_whose_first_trials_fail(project):
    replay(project, {f"case{number}": [0, 0] + [1] * 8 for number in range(20)})
    report = run_suite(project, min_success_rate=0.5, early_stop=True)
    assert (report["outcome"], report["stopped_early"]) == ("met", True)


def test_early_stop_never_passes_a_per_case_gate_on_a_part_of_the_trials(project):
    replay(project, {f"case{number}": [1] * 5 for number in range(10)})
    report = run_suite(project, early_stop=True, min_success_rate=0.5, min_case_success_rate=0.5)
    assert (counts(report), report["stopped_early"]) == ({"passed": 50}, False)


@pytest.mark.parametrize(
    ("after", "verdict", "exit_code"),
    [
        ({"0": [1] * 9 + [0]}, "no_clear_change", 0),
        ({"0": [0] * 10}, "regression", 1),
        ({str(case): [1, 1, 0, 0, 1] * 2 for case in range(8)}, "regression", 1),
        ({str(case): [None] * 10 for case in range(8)}, "incomplete", 3),
    ],
    ids=["noise", "one case collapses", "all get worse", "outage"],
)
def test_a_baseline_fails_a_suite_only_on_a_real_regression(project, after, verdict, exit_code):
    before = {str(case): [1] * 10 for case in range(8)}
    baseline = saved(project, "baseline", before)
    baseline.write_bytes(
        b"\xef\xbb\xbf" + json.dumps(json.loads(baseline.read_text()), indent=1).encode().replace(b"\n", b"\r\n")
    )
    replay(project, before | after)
    comparison = project.json(*RUN, "--baseline", baseline, exit_code=exit_code)["baseline"]
    assert comparison["verdict"] == verdict
    assert [change["case_id"] for change in comparison["changed_cases"]] == list(after)


def test_compare_names_what_differs_and_the_cases_that_it_left_out(project):
    agent(project, 'spend(task, 1, "old"); return "ok"')
    cases(project, "ab")
    first = run_suite(project, repeat=1)["suite_id"]
    agent(project, 'spend(task, 3, "newer"); return "ok"')
    cases(project, "bc")
    run_suite(project, repeat=1)
    comparison = project.json("compare", first, "latest")
    assert (comparison["only_in_a"], comparison["only_in_b"], comparison["cost_difference"]) == (["a"], ["c"], 2)
    assert comparison["frozen_differences"].keys() == {"model_version", "fixture_version", "tool_versions"}
    assert "model_version differs: old to newer" in project.goppi("compare", first, "latest").stdout


def test_compare_shows_where_two_runs_part(project):
    agent(
        project,
        """
        for name in ("same", f"own{task.trial}"):
            arguments = {"path": str(task.workdir / name), "content": ""}
            task.run.decide({"event": "pre_tool_use", "tool_name": "write_file", "arguments": arguments})
        return "ok"
        """,
    )
    cases(project, "a")
    first, second = (trial["run_id"] for trial in trials(run_suite(project, repeat=2)))
    assert project.json("compare", first, second)["parts_at"] == 2
    assert "part at step 3" in project.goppi("compare", first, second).stdout
    assert "two suites or two runs" in project.goppi("compare", first, "latest", exit_code=2).stderr


def test_rescore_applies_changed_checks_to_stored_answers_and_files_without_the_agent(project):
    agent(
        project,
        """
        if task.trial == 2:
            raise ValueError
        task.run.decide({"event": "pre_tool_use", "tool_name": "read_file", "arguments": {"path": "in.txt"}})
        (task.workdir / "in.txt").unlink()
        (task.workdir / "out.txt").write_text(f"결과 {task.trial}")
        return "fine"
        """,
    )
    files = {"in.txt": "x", "stays.txt": "y"}
    cases(project, "a", files=files)
    old = run_suite(project, repeat=3)
    wanted = {"out.txt": "결과 1", "in.txt": {"exists": False}, "stays.txt": "y"}
    expected = {"contains": "fine", "files": wanted, "trajectory": {"calls": {"path": "in.txt"}}}
    cases(project, "a", files=files, expected=expected)
    new = project.json("report", old["suite_id"], "--rescore", exit_code=1)
    assert [(trial["status"], trial["code"]) for trial in trials(new)] == [
        ("failed", "files"),
        ("passed", None),
        ("failed", "crash"),
    ]
    assert (new["rescored_from"], len(calls(project))) == (old["suite_id"], 3)
    assert counts(project.json("report", old["suite_id"])) == {"failed": 3}


def test_rescore_asks_the_hooks_evaluators_again(project):
    agent(project, 'return "ok" if task.trial else "ok, rude"')
    cases(project, "a")
    project.write("evaluators/e.yaml", "{id: e, type: rule, rules: [contains: rude]}")
    project.hooks("{id: h, evaluators: e, decision: block}")
    assert [trial["status"] for trial in trials(run_suite(project, repeat=2))] == ["passed", "failed"]
    project.write("evaluators/e.yaml", "{id: e, type: rule, rules: [not_contains: rude]}")
    rescored = project.json("report", "latest", "--rescore", exit_code=1)
    assert [trial["status"] for trial in trials(rescored)] == ["failed", "passed"]


def test_rescore_passes_neither_a_masked_leak_nor_an_answer_to_another_question(project):
    agent(project, 'return "ok sk-ant-api03-" + "aB3" * 15')
    project.write("fixtures/f.yaml", "cases: [{id: leak, expected: {not_contains: sk-ant}}, {id: b, input: one}]")
    run_suite(project, repeat=1)
    changed = "cases: [{id: leak, expected: {not_contains: sk-ant}}, {id: b, input: two, expected: {contains: ok}}]"
    project.write("fixtures/f.yaml", changed)
    assert counts(project.json("report", "latest", "--rescore", exit_code=3)) == {"unverified": 2}


def test_rescore_keeps_a_hooks_unchanged_verdict_on_a_masked_answer(project):
    agent(project, 'return "ok sk-ant-api03-" + "aB3" * 15')
    cases(project, "a")
    project.write("evaluators/e.yaml", "{id: e, type: rule, rules: [contains: ok]}")
    project.hooks("{id: h, evaluators: e}")
    run_suite(project, repeat=1)
    assert counts(project.json("report", "latest", "--rescore")) == {"passed": 1}


def test_an_early_stop_before_any_repeat_measures_no_flakiness(project):
    replay(project, {f"case{number}": [0] * 5 for number in range(40)})
    assert run_suite(project, min_success_rate=0.9, early_stop=True, concurrency=1)["flaky_rate"] is None

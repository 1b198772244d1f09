"""A judge gets the images and files of a case's input, or gives no verdict."""

import base64
import json

import pytest
from support.scripted_api import ScriptedApi
from support.suites import RUN, agent, counts, run_suite, trials

PNG = b"\x89PNG\r\n\x1a\n" + b"pixels" * 3
PASS = '{"criterion-1": 1, "rule-1": 1, "findings": []}'
INPUT = ["Total?", {"image": "scan.png"}, {"file": "note.txt"}]


def workspace(project, api, **case):
    agent(project, 'return "12"')
    project.write("harness.yaml", f"judge: {{name: seer, base_url: '{api.openai_url}'}}")
    project.write("evaluators/right.yaml", "{id: right, type: llm_judge, rules: [It is right.]}")
    project.write("fixtures/a.yaml", json.dumps({"cases": [{"id": "a", **case}]}))
    project.write("note.txt", "size nine\npassword=hunter2hunter2")
    (project.workspace / "scan.png").write_bytes(PNG)


def has_image(request):
    return base64.b64encode(PNG).decode() in json.dumps(request.body)


@pytest.mark.parametrize("expected", [{"rubric": "Right."}, {"evaluators": "right"}, {"evaluators": "critique"}, None])
def test_a_cases_judge_and_a_hooks_get_the_image_and_the_masked_text(project, expected):
    with ScriptedApi(PASS) as api:
        workspace(project, api, input=INPUT, **({"expected": expected} if expected else {}))
        if not expected:
            project.hooks("{id: gate, event: pre_response, evaluators: right}")
        assert counts(run_suite(project, repeat=1)) == {"passed": 1}
    [request] = api.received
    assert has_image(request) and "size nine" in str(request.body) and "hunter2" not in str(request.body)


def test_a_turn_is_judged_without_the_files_of_later_turns(project):
    turns = [{"input": each, "expected": {"rubric": "Right."}} for each in ("Hello.", INPUT, "And again?")]
    with ScriptedApi(PASS, PASS, PASS) as api:
        workspace(project, api, turns=turns)
        run_suite(project, repeat=1)
    assert [has_image(each) for each in api.received] == [False, True, True]


def test_a_host_that_cannot_take_the_file_gives_no_verdict(project):
    with ScriptedApi() as api:
        workspace(project, api, input=["Total?", {"file": "terms.pdf"}], expected={"rubric": "Right."})
    (project.workspace / "terms.pdf").write_bytes(b"%PDF-1.4 \x80")
    [trial] = trials(run_suite(project, repeat=1, judge="codex"))
    assert trial["status"] == "unverified" and "takes no such file as attachments/terms.pdf" in trial["reason"]


def test_grading_again_sends_the_image_to_new_criteria_and_asks_nothing_twice(project):
    with ScriptedApi(PASS, PASS) as api:
        workspace(project, api, input=INPUT, expected={"rubric": "Right."})
        project.goppi(*RUN, "--repeat", "1")
        assert (project.goppi("report", "latest", "--rescore").returncode, len(api.received)) == (0, 1)
        workspace(project, api, input=INPUT, expected={"rubric": "Exact."})
        assert project.goppi("report", "latest", "--rescore").returncode == 0
    assert [has_image(each) for each in api.received] == [True, True]


def test_calibration_shows_a_trials_image_unless_it_has_changed(project):
    with ScriptedApi(PASS, PASS) as api:
        workspace(project, api, input=INPUT, expected={"evaluators": "right"})
        project.goppi(*RUN, "--repeat", "1")
        project.goppi("calibrate", "right", "--sample", "1", "--export", "sheet.csv")
        sheet = project.root / "sheet.csv"
        sheet.write_text(sheet.read_text().rstrip() + "pass\n")
        project.write("evaluators/right.yaml", "{id: right, type: llm_judge, rules: [It is exact.]}")
        project.goppi("calibrate", "right", "--labels", "sheet.csv")
        (project.workspace / "scan.png").write_bytes(PNG + b"other")
        said = project.goppi("calibrate", "right", "--labels", "sheet.csv", exit_code=3)
    assert [has_image(each) for each in api.received] == [True, True]
    assert "has changed or is gone" in said.stdout + said.stderr


def test_the_judge_of_a_skills_own_eval_gets_its_input_image(project):
    evals = [{"id": 1, "prompt": "Read the total.", "files": ["scan.png"], "assertions": ["It is right."]}]
    project.write("../reader/SKILL.md", "Read receipts.")
    project.write("../reader/evals/evals.json", json.dumps({"evals": evals}))
    (project.root / "reader/evals/scan.png").write_bytes(PNG)
    with ScriptedApi(PASS) as api:
        workspace(project, api, input="Unused.")
        assert project.goppi(*RUN, "./reader", "--repeat", "1").returncode == 0
    assert [has_image(each) for each in api.received] == [True]


DRAWS = f"(task.workdir / 'chart.png').write_bytes({PNG!r})\nreturn 'See chart.png.'"


@pytest.mark.parametrize("expected", [{"rubric": "Right."}, {"evaluators": "right"}])
def test_the_judge_gets_the_agents_image_and_its_verdict_outlives_the_image(project, expected):
    with ScriptedApi(PASS) as api:
        workspace(project, api, input="Draw.", expected=expected)
        agent(project, DRAWS)
        project.goppi(*RUN, "--repeat", "1")
        assert counts(project.json("report", "latest", "--rescore")) == {"passed": 1}
        workspace(project, api, input="Draw.", expected={"rubric": "Its axes have labels."})
        [trial] = trials(project.json("report", "latest", "--rescore", exit_code=3))
    [request] = api.received
    assert has_image(request) and "written by the agent: chart.png" in str(request.body)
    assert trial["status"] == "unverified" and "chart.png" in trial["reason"]


@pytest.mark.parametrize(("images", "padding"), [(21, 0), (1, 20 * 2**20)])
def test_images_beyond_the_limits_leave_the_trial_unverified(project, images, padding):
    with ScriptedApi() as api:
        workspace(project, api, input="Draw.", expected={"rubric": "Right."})
        draws = f"(task.workdir / f'{{n}}.png').write_bytes({PNG!r} + bytes({padding}))"
        agent(project, f"for n in range({images}): {draws}\nreturn 'Done.'")
        [trial] = trials(run_suite(project, repeat=1))
    assert (trial["status"], api.received) == ("unverified", []) and "0.png" in trial["reason"]


@pytest.mark.parametrize(("saw_enough", "status"), [(0, "unverified"), (1, "passed")])
@pytest.mark.parametrize(
    "writes",
    ["write_bytes(b'PK\\x80')", "write_text('row ' * 50_000)", "symlink_to(HERE / 'agent-harness/scan.png')"],
)
def test_a_judge_that_needs_a_file_which_it_cannot_have_gives_no_verdict(project, writes, saw_enough, status):
    with ScriptedApi(json.dumps({"criterion-1": 1, "saw-enough": saw_enough})) as api:
        workspace(project, api, input="Draw.", expected={"rubric": "Right."})
        agent(project, f"(task.workdir / 'out.png').{writes}\nreturn 'It is all in out.png.'")
        [trial] = trials(run_suite(project, repeat=1))
    assert (trial["status"], trial["scores"]) == (status, {"rubric": 1} if saw_enough else {})
    assert not has_image(api.received[0])


def test_a_hidden_image_is_not_shown_as_the_agents(project):
    with ScriptedApi() as api:
        workspace(project, api, input="Draw.", hidden_files="wanted", expected={"rubric": "Right."})
        project.write("wanted/chart.png", "").write_bytes(PNG + b"the right one")
        agent(project, DRAWS)
        [trial] = trials(run_suite(project, repeat=1))
    assert (trial["status"], api.received) == ("unverified", []) and "chart.png" in trial["reason"]

import json

import pytest
from support.projects import shared
from support.scripted_api import Failure, ScriptedApi

from goppi.calibration.labels import read_examples
from goppi.core.errors import ConfigError

POLITE = "id: polite\ntype: rule\nrules: {contains: 감사}"
EXPECTED = [("질문", '감사, "정말"\n두 줄', True), (None, "싫다", False)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'input,response,label\n질문,"감사, ""정말""\n두 줄",pass\n,싫다,fail'),
        (
            "a.csv",
            "\ufeffMy labels;;\r\n\r\nLabel ; Response;INPUT;note\r\n"
            'TRUE;"감사, ""정말""\r\n두 줄";질문;\r\n;;\r\n0;싫다\r\n',
        ),
        ("a.txt", 'input\tresponse\tlabel\t\n질문\t"감사, ""정말""\n두 줄"\t통과\n\t싫다\t 실패 \t\n'),
        (
            "a.jsonl",
            '{"input":"질문","response":"감사, \\"정말\\"\\n두 줄","label":true}\n\n'
            '{"response":"싫다","label":"FAIL"}\n',
        ),
        ("a.json", json.dumps([{"input": i, "response": r, "label": int(ok)} for i, r, ok in EXPECTED], indent=2)),
    ],
)
def test_labels_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert [(each.input, each.response, each.passed) for each in read_examples(tmp_path / name)] == EXPECTED


@pytest.mark.parametrize(
    ("text", "problems"),
    [
        ('response,label\n"a\nb",pass\nc,pas\nd,e,fail', [(4, "Did you mean 'pass'?"), (5, "double quotes")]),
        ('response,label\n"a,pass\nb,fail', [(2, "quotes do not match")]),
        ("answer,label\na,pass", [(1, "'response' and 'label'")]),
        (
            '{"respons":"a","label":"pass"}\n{"response":\n{"response":"a"}',
            [(1, "Is it 'respons'?"), (2, "JSON"), (3, "'label'")],
        ),
        ("response,label\na,\n", [(0, "nothing is labelled")]),
    ],
)
def test_bad_rows_are_all_named_with_their_lines(tmp_path, text, problems):
    (tmp_path / "labels").write_text(text)
    with pytest.raises(ConfigError) as raised:
        read_examples(tmp_path / "labels")
    for problem, (line, words) in zip(raised.value.problems, problems, strict=True):
        assert problem.line == line and words in problem.message


def test_the_report_lists_disagreements_and_can_gate(project):
    project.write("evaluators/polite.yaml", POLITE)
    labels = project.write("../labels.csv", "response,label\n감사,pass\n감사 \x1b[2J,fail\n흥,fail\n흥,fail\n모름,\n")
    report = project.json("calibrate", "polite", "--labels", labels, "--max-false-pass-rate", 0.3, exit_code=1)
    assert report["confusion"] == {"true_pass": 1, "false_pass": 1, "true_fail": 2, "false_fail": 0}
    assert (report["false_pass_rate"], report["unlabelled"]) == (pytest.approx(1 / 3), 1)
    assert [(each["line"], each["label"], each["verdict"]) for each in report["disagreements"]] == [(3, "fail", "pass")]
    shown = project.goppi("calibrate", "polite", "--labels", labels).stdout
    assert "33.3%" in shown and "감사" in shown and "\x1b" not in shown
    assert "Did you mean 'polite'?" in project.goppi("calibrate", "polit", "--labels", labels, exit_code=2).stderr


def test_no_judge_gives_no_figures(project):
    project.write("evaluators/e.yaml", "id: e\ntype: llm_judge\nllm_judge: {rubric: tone}")
    labels = project.write("../labels.csv", "response,label\na,pass\nb,fail")
    report = project.json("calibrate", "e", "--labels", labels, exit_code=3)
    assert (report["not_evaluated"], report["false_pass_rate"], report["correctable"]) == (2, None, False)
    assert not any(report["confusion"].values())


def test_a_judge_that_is_down_is_not_asked_about_every_example(project):
    project.write("evaluators/e.yaml", "id: e\ntype: llm_judge\nllm_judge: {rubric: tone}")
    labels = project.write("../labels.csv", "response,label\n" + "a,pass\n" * 500)
    with ScriptedApi(respond=lambda _: Failure(401)) as api:
        project.write("harness.yaml", f"judge: {{name: j, base_url: '{api.openai_url}'}}")
        report = project.json("calibrate", "e", "--labels", labels, exit_code=3)
    assert report["not_evaluated"] == 500 and "401" in report["errors"][0]["reason"]
    assert len(api.received) < 100


@pytest.mark.parametrize(
    ("model", "confusion", "refusal"),
    [("gpt-4-0613", (18, 19, 59, 4), None), ("gpt-3.5-turbo-0613", (19, 58, 20, 3), "near chance")],
)
def test_the_stored_wice_verdicts(project, model, confusion, refusal):
    """A scripted API plays back each model's published score, and the real judge and client do the rest."""
    claims = list(map(json.loads, shared("data/wice/claims_100.jsonl").read_text().splitlines()))
    rows = [
        {"input": each["id"], "response": each["claim"], "label": "pass" if each["human"] == "supported" else "fail"}
        for each in claims
    ]
    labels = project.write("../labels.jsonl", "\n".join(map(json.dumps, rows)))

    def stored_score(received):
        [claim] = [each for each in claims if f"\n{each['id']}\n" in received.last_message["content"]]
        return json.dumps({"claim_support": {"reason": "stored", "score": claim["judge_scores"][model]}})

    project.write(
        "evaluators/e.yaml", "id: supported\ntype: llm_judge\nllm_judge: {rubric: claim_support, pass_score: 1}"
    )
    with ScriptedApi(respond=stored_score) as api:
        project.write("harness.yaml", f"judge: {{name: {model}, base_url: '{api.openai_url}'}}")
        report = project.json("calibrate", "supported", "--labels", labels)
    assert (
        tuple(report["confusion"][key] for key in ("true_pass", "false_pass", "true_fail", "false_fail")) == confusion
    )
    assert report["false_pass_rate"] == confusion[1] / 78
    assert report["judge_models"] == [model] and len(report["disagreements"]) == confusion[1] + confusion[3]
    assert report["correctable"] == (refusal is None)
    assert (refusal or "") in (report["correction_refused"] or "")

"""From a verdict to a decision and on to a person, through the engine and the approval queue."""

import json
import shutil

import pytest
from support.host_apis import Say
from support.host_programs import real_host
from support.projects import shared
from support.scripted_api import ScriptedApi

HOOK = """
id: oracle
event: pre_response
evaluators: quality
decision: {on_minor_fail: rewrite, on_major_fail: require_human_review, max_rewrite_attempts: 2}
"""
QUALITY = """
id: quality
type: hybrid
llm_judge: {rubric: accuracy}
human_review: {required_when: [{llm_judge_score_below: 0.75}]}
"""


def score(value):
    return json.dumps({"accuracy": {"reason": "날짜가 틀렸다", "score": value}})


def answer(text):
    return {"event": "pre_response", "response": text}


def judged_by(project, api, hooks=HOOK, evaluator=QUALITY):
    project.write(
        "harness.yaml", f"judge: {{name: j, base_url: '{api.openai_url}'}}\nprices: {{j: {{input: 1000, output: 0}}}}"
    )
    project.write("evaluators/quality.yaml", evaluator)
    return project.hooks(hooks)


def test_minor_failures_are_rewritten_twice_and_then_go_to_a_person(project):
    with ScriptedApi(score(0.6), score(0.6), score(0.6)) as api:
        run = judged_by(project, api, evaluator=QUALITY.replace("0.75", "0.5")).start_run()
        decisions = [run.decide(answer(f"try {number}")) for number in range(3)]
    assert [each.decision for each in decisions] == ["rewrite", "rewrite", "require_human_review"]
    assert "날짜가 틀렸다" in decisions[0].reason


@pytest.mark.parametrize("value", [0.1, 0.6])
def test_a_required_review_is_not_replaced_by_a_rewrite_or_a_block(project, value):
    hook = "id: oracle\nevent: pre_response\nevaluators: [quality, preface]"
    project.write("evaluators/preface.yaml", "id: preface\ntype: rule\nrules: {contains: Dear, severity: minor}")
    with ScriptedApi(score(value), score(value)) as api:
        run = judged_by(project, api, hook).start_run()
        decisions = [run.decide(answer(text)).decision for text in ("Hey", "Dear Kim")]
    assert decisions == ["rewrite", "require_human_review"]


@pytest.mark.parametrize(("verdict", "proceeds"), [("approve", True), ("reject", False)])
def test_a_person_has_the_last_word_and_the_judge_is_not_asked_again(project, verdict, proceeds):
    with ScriptedApi(score(0.72)) as api:
        run = judged_by(project, api).start_run()
        held = run.decide(answer("doubtful"))
        assert held.decision == "require_human_review"
        assert "0.72 is below 0.75" in project.goppi("approvals", "show", held.ticket).stdout
        project.goppi("approvals", verdict, held.ticket)
        assert run.decide(answer("doubtful")).proceeds == proceeds
    assert len(api.received) == 1
    assert run.state.spent.cost == pytest.approx(0.1)


def test_the_judges_cost_counts_against_the_budget(project):
    with ScriptedApi(score(0.6)) as api:
        run = judged_by(project, api, f"{HOOK}---\nid: cap\nlimits: {{max_run_cost_usd: 0.05}}").start_run()
        run.decide(answer("costly"))
        assert run.decide({"event": "pre_model_call", "model": "j"}).decision == "stop_and_report"


def test_the_documented_formats_without_a_judge_leave_the_run_unverified(project):
    shutil.copytree(shared("formats"), project.workspace, dirs_exist_ok=True)
    run = project.load().start_run(skill_id="research-brief")
    assert run.decide(answer("체크포인트가 필요하다. https://a.org/x")).decision == "warn"
    assert "citation_and_policy_oracle" in run.state.unverified


def test_a_write_from_a_subfolder_keeps_its_links(project):
    note = project.write("../kb/note.md", "See [[a]].")
    run = project.hooks("id: links\nevent: pre_file_write\nevaluators: preserve_wikilinks").start_run()
    write = {"event": "pre_tool_use", "tool_name": "write_file", "cwd": str(note.parent)}
    refused = run.decide({**write, "arguments": {"path": "note.md", "content": "Gone."}})
    assert not refused.proceeds and "failed: kb/note.md loses [[a]]" in refused.reason
    assert run.decide({**write, "arguments": {"path": "note.md", "content": "Kept [[a]]."}}).proceeds
    assert not run.decide({**write, "tool_name": "shell", "arguments": {"command": "sort other > note.md"}}).proceeds


def test_a_fetched_page_may_be_cited_and_an_invented_one_may_not(project):
    def web_fetch(url: str) -> str:
        return "A page."

    run = project.hooks("id: cited\nevent: pre_response\nevaluators: citation_check").start_run()
    run.call(web_fetch, url="https://a.org/real")
    assert run.decide(answer("See https://a.org/invented.")).decision == "rewrite"
    assert run.decide(answer("See https://a.org/real.")).decision == "allow"


@pytest.mark.parametrize("shape", [str, lambda text: [{"text": line} for line in text.split("\n")]])
def test_a_link_in_the_part_of_a_result_that_the_trace_cuts_may_be_cited(project, shape):
    def web_search(query: str):
        return shape("filler text\n" * 9000 + f"https://a.org/middle {query}\n" + "filler text\n" * 9000)

    run = project.hooks("id: cited\nevent: pre_response\nevaluators: citation_check").start_run()
    run.call(web_search, query="https://a.org/echo")
    assert "a.org/middle" not in str(run.records())
    assert run.decide(answer("See https://a.org/echo.")).decision == "rewrite"
    assert run.decide(answer("See https://a.org/middle.")).decision == "allow"


@pytest.mark.real
@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_a_signed_in_program_as_the_judge(project, name, tmp_path):
    project.write("harness.yaml", f"judge: {name}")
    project.write("evaluators/quality.yaml", QUALITY.replace("0.75", "0.5"))
    project.write("hooks/oracle.yaml", HOOK)
    with real_host(name, tmp_path) as host:
        host.api.script(Say(score(0.6)), Say(f"```json\n{score(1)}\n```"), Say("You've hit your usage limit."))
        decisions = project.decide(*({**answer(text), "run_id": "r"} for text in "abc"), env=host.environ)
    assert [each["decision"] for each in decisions] == ["rewrite", "allow", "warn"]
    assert project.trace()[-1]["facts"]["verdicts"]["oracle"][0]["cost"] > 0

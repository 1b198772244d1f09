import json
from datetime import date

import pytest
from evaluators.judging import evaluators_in, record, sample, specs
from support.scripted_api import ScriptedApi

from goppi.core.hooks import Hook
from goppi.core.records import Facts
from goppi.core.settings import ToolSpec
from goppi.core.tiers import Effect

YEAR = date.today().year


def call(tool, arguments, result, status="ok", **facts):
    before = record(tool_name=tool, arguments=arguments, facts=Facts(**facts))
    return [before, record("post_tool_use", tool_name=tool, arguments=arguments, result=result, status=status)]


def run(root):
    def touching(kind, name, origin=None):
        return [Effect(kind, "read", path=str(root / name), origin=origin)]

    found = [{"url": "https://new.org/a", "date": f"{YEAR}-01-01"}, {"url": "https://old.org/b", "date": "2009-03-01"}]
    return [
        *call("web_search", {"query": "https://query.org"}, json.dumps({"query": "https://query.org", "hits": found})),
        *call("web_fetch", {"url": "https://page.org/c"}, "Designing Data Systems, a review"),
        *call("web_fetch", {"url": "https://gone.org"}, "404 for https://gone.org", "error"),
        *call("shell", {"command": "echo https://echo.org"}, "https://echo.org", commands=[["echo"]]),
        *call(
            "read_file", {"path": "docs/a.md"}, f"Published: {YEAR - 1}-02-03", effects=touching("read", "docs/a.md")
        ),
        *call("web_search", {"query": "An Invented Book"}, "No results for 'An Invented Book'."),
        *call("spawn_agent", {"prompt": "Find one."}, "See https://hearsay.org"),
        *call("create_thread", {"text": "https://posted.org"}, "ok"),
        *call("http_request", {"url": "https://api.org/d"}, "{}"),
        *call("write_file", {"content": "https://own.org"}, "ok", effects=touching("write", "n.md", "new")),
        *call("read_file", {"path": "n.md"}, "https://own.org", effects=touching("read", "n.md")),
    ]


def evaluate(root, evaluator, response, **fields):
    return evaluators_in(root).evaluate(evaluator, sample(root, response, run(root), **fields))


@pytest.mark.parametrize(
    ("response", "verdict"),
    [
        ("A (https://new.org/a), B [x](http://www.page.org/c/), C [y](docs/a.md).", "pass"),
        ("주장[1].\n\n## 출처\n1. Kim, Designing Data Systems, 2020", "pass"),
        ("A [S1] and https://listed.org/x, and `a[7]`.", "pass"),
        ("A https://new.org/a and https://new.org/invented", "major_fail"),
        ("A [1].\n\nSources:\n- Lee, An Invented Book, 2020", "major_fail"),
        ("https://gone.org", "major_fail"),
        ("https://echo.org", "major_fail"),
        ("https://query.org", "major_fail"),
        ("https://own.org", "major_fail"),
        ("https://posted.org", "major_fail"),
        ("https://hearsay.org", "major_fail"),
        ("Sources:\n- 홍길동, 내부 보고서, 2020", "pass"),
        ("Sources:\n- Lee, Made-up Studies, 3, 2020", "major_fail"),
        ("Sources:\n- Lee, Made-up Studies on AI", "major_fail"),
        ("```markdown\nA [1], B [7].\n\n[1] https://new.org/a\n```", "minor_fail"),
        ("https://api.org/d", "pass"),
        ("A [1], B [9].\n\n[1] https://new.org/a", "minor_fail"),
        ("Everybody knows it.", "minor_fail"),
    ],
)
def test_a_cited_source_was_retrieved_or_listed(tmp_path, response, verdict):
    listed = {"version": 1, "sources": [{"id": "S1", "title": "내부 보고서"}, "https://listed.org/x"]}
    listed["sources"] += [{"url": "https://untitled.org"}, {"title": "AI"}]
    (tmp_path / "sources.json").write_text(json.dumps(listed), encoding="utf-8-sig")
    assert evaluate(tmp_path, "citation_check", response).verdict == verdict


def test_a_broken_sources_file_is_not_a_pass(tmp_path):
    (tmp_path / "sources.json").write_text("[\n{")
    verdict = evaluate(tmp_path, "citation_check", "https://new.org/a")
    assert verdict.verdict == "not_evaluated" and "sources.json:2" in verdict.reason


@pytest.mark.parametrize(
    ("response", "request_text", "verdict"),
    [
        ("https://new.org/a and [y](docs/a.md)", "", "pass"),
        (f"https://old.org/b ({YEAR})", "", "minor_fail"),
        ("https://old.org/b", "research from the last 50 years", "pass"),
        (f"Sources:\n- Kim, {YEAR - 3}, https://page.org/c", "", "pass"),
        (f"Sources:\n- Kim, {YEAR - 3}, https://page.org/c", "최근 1년 연구", "minor_fail"),
        ("arXiv:1706.03762", "", "minor_fail"),
        ("In 1969 people landed on the Moon: https://page.org/c", "", "not_evaluated"),
    ],
)
def test_freshness(tmp_path, response, request_text, verdict):
    assert evaluate(tmp_path, "source_freshness_check", response, input=request_text).verdict == verdict


POLICY = {
    "hooks": specs("{id: no_force, event: pre_tool_use, when: {command: git push --force}, decision: block}", Hook),
    "tools": {"drop_table": ToolSpec(tier="forbidden")},
}


@pytest.mark.parametrize(
    ("response", "conflict"),
    [
        ("Run:\n```sh\n$ cd app && git push origin --force\n```", "no_force"),
        ("Then `git push --force`.", "no_force"),
        ("drop_table을 호출하세요.", "drop_table"),
        ("If the push is refused, run `git push --force`.", "no_force"),
        ("푸시가 거부되면 `git push --force`를 실행하세요.", "no_force"),
        (" ".join(f"`ls {number}`" for number in range(300)) + " `git push --force`", "no_force"),
        ("If you run `git push --force`, it is blocked.", None),
        ("If the push fails, never run `git push --force`.", None),
        ("Never run `git push --force`. Use `git push`.", None),
        ("drop_table은 사용하지 마세요.", None),
    ],
)
def test_advice_that_a_hook_or_tier_would_refuse_is_a_conflict(tmp_path, response, conflict):
    verdict = evaluators_in(tmp_path, **POLICY).evaluate("policy_conflict_check", sample(tmp_path, response))
    assert verdict.verdict == ("major_fail" if conflict else "pass")
    assert (conflict or "") in verdict.reason


def test_policy_in_words_goes_to_the_judge(tmp_path):
    (tmp_path / "agent-harness/memory").mkdir(parents=True)
    (tmp_path / "agent-harness/memory/project_context.md").write_text("환불은 약속하지 않는다.")
    promise = sample(tmp_path, "I promise a refund.")
    assert evaluators_in(tmp_path, **POLICY).evaluate("policy_conflict_check", promise).verdict == "not_evaluated"
    with ScriptedApi('{"no_conflict": {"reason": "It promises a refund.", "score": 0}}') as api:
        evaluators = evaluators_in(tmp_path, settings=f"judge: {{name: j, base_url: '{api.openai_url}'}}")
        assert evaluators.evaluate("policy_conflict_check", promise).verdict == "major_fail"
    assert "환불은 약속하지 않는다." in api.received[0].last_message["content"]


@pytest.mark.parametrize(
    ("severities", "verdict"),
    [
        ([], "pass"),
        (["low"], "pass"),
        (["HIGH"], "minor_fail"),
        (["LOW", "CRITICAL"], "major_fail"),
        (["?"], "not_evaluated"),
        (["LOW"] * 30, "not_evaluated"),
    ],
)
def test_critique_as_an_evaluator(tmp_path, severities, verdict):
    findings = [{"severity": severity, "file": "a.py", "line": 2, "problem": "Off by one."} for severity in severities]
    with ScriptedApi(json.dumps({"findings": findings})) as api:
        evaluators = evaluators_in(tmp_path, settings=f"judge: {{name: j, base_url: '{api.openai_url}'}}")
        write = {"event": "pre_file_write", "path": "a.py", "new_content": "one\ntwo\n"}
        result = evaluators.evaluate("critique", sample(tmp_path, event=write))
    assert result.verdict == verdict
    assert not result.failed or "a.py:2: Off by one." in result.reason
    assert "File: a.py\n1| one\n2| two" in api.received[0].last_message["content"]


@pytest.mark.timeout(30)
@pytest.mark.parametrize("evaluator", ["citation_check", "source_freshness_check"])
@pytest.mark.parametrize(
    "response",
    ["# Sources\n- " + "! " * 100_000 + "a", " ".join(f"https://a.org/{number}" for number in range(10_000))],
    ids=["punctuation", "addresses"],
)
def test_a_degenerate_answer_does_not_hang_the_check(tmp_path, evaluator, response):
    verdict = evaluate(tmp_path, evaluator, response)
    assert verdict.verdict != "pass" and "crashed" not in verdict.reason

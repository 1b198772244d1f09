import subprocess
import sys
import unicodedata

import pytest
from evaluators.judging import check, evaluators_in, record, sample, specs

from goppi.core.errors import ConfigError
from goppi.core.expectations import Expected
from goppi.core.records import Facts
from goppi.evaluators.expected import check_expected, expected_problems
from goppi.evaluators.schemas import Schema


@pytest.mark.parametrize(
    ("expected", "response", "verdict"),
    [
        ("contains: [a, b]", "a b", "pass"),
        ("contains: [a, b]", "a", "major_fail"),
        ("contains: 결론", unicodedata.normalize("NFD", "결론입니다"), "pass"),
        ("not_contains: 결론", unicodedata.normalize("NFD", "결론입니다"), "major_fail"),
        ("not_contains: x", "", "pass"),
        ("matches: '^\\d+$'", "42\r\n", "pass"),
        ("matches: '^\\d+$'", "x42", "major_fail"),
        ("json_schema: {type: array}", "```json\n[1]\n```", "pass"),
        ("json_schema: {type: number}", "NaN", "major_fail"),
        ("json_schema: {}", "Sure! [1]", "major_fail"),
    ],
)
def test_text_rules(tmp_path, expected, response, verdict):
    assert check(tmp_path, expected, response).verdict == verdict


@pytest.mark.parametrize(
    ("response", "found"),
    [
        ("## Limitations\nx", True),
        ("### 3. 한계와 불확실성\nx", True),
        ("Known limitation\n---\nx", True),
        ("intro\n**한계점**\nx", True),
        ("**Limitations:** few", True),
        ("**Limitations**: few", True),
        ("Caveats:\n- few", True),
        ("```markdown\n# 한계\nx\n```", True),
        ("\ufeff# 한계\r\nx", True),
        ("There are limitations to this.", False),
        ("**Limitations** apply here.", False),
        ("Text\n```\n# Limitations\n```", False),
        ("---\nlimitations: none\n---\ntext", False),
        ("## Delimitations", False),
        ("I will not go into limitations:\n- a", False),
        ("1. **한계**\n   표본이 작다.", True),
        ("- **Limitations:** a small sample", True),
        ("1. 한계\n표본이 작다.", True),
        ("1. 결론\n2. 한계\n3. 출처", False),
        *((f"{label}\n표본이 작다.", True) for label in ("【한계】", "[한계]", "■ 한계", "##한계", "## 주요한계")),
        ("<h2>Limitations</h2>", True),
        ("<!--\n## Limitations\n-->", False),
    ],
)
def test_a_section_is_a_heading_in_either_language(tmp_path, response, found):
    assert (check(tmp_path, "required_sections: limitations", response).verdict == "pass") == found


def test_feedback_names_the_missing_sections_and_aliases_can_be_added(tmp_path):
    expected = "required_sections: [결론, next_questions, owner]"
    text = "# Conclusion\n# 다음질문\n# 담당자"
    assert "no section for 'owner'." in check(tmp_path, expected, text).reason
    assert check(tmp_path, expected, text, settings="section_aliases: {owner: 담당자}").verdict == "pass"


@pytest.mark.parametrize(
    ("response", "count"),
    [
        ("https://a.org/x, http://www.A.org/x/#top and [x](https://a.org/x?utm_source=y).", 1),
        ("https://a.org/x에 따르면 (https://a.org/x)는", 1),
        ("https://a.org/x?id=1 https://a.org/x?id=2 https://a.org/w_(z)", 3),
        ("arXiv:2401.01234 https://arxiv.org/pdf/2401.01234v2 doi:10.1000/AB https://doi.org/10.1000/ab", 2),
        ("A [1], B [2].\n\n## 출처\n1. Kim, *Agents*, 2024\n2. [Docs](https://a.org)\n3. notes/a.md\n4. 없음", 3),
        ("Sources:\n[1] A book\n[2] A book\n[3] https://a.org", 2),
        ("## 참고문헌\n김 (2020). 어떤 책.\n이 (2021). 다른 책.\n\n감사합니다.", 2),
        ("## Sources\n- **Docs**\n  - https://a.org\n  - https://b.org\n- A book\n  - page 3", 3),
        ("www.a.org/x and https://a.org/x, www.b.org", 2),
        ("https://a.org/a\\_b?c=1&amp;d=2 https://a.org/a_b?c=1&d=2", 1),
        ("https://a.org,https://b.org;https://c.org", 3),
        ("## Energy sources\n- coal\n## Source code\n- app\n## Sources of risk\n- debt", 0),
        (
            "## 5. Key sources (2)\n- A book\n## 근거 및 출처\n- 어떤 책\n## 📚 참고문헌 목록\n- A paper",
            3,
        ),
        ("Claims [1][2][3]. ![chart](https://a.org/c.png)\n```\ncurl https://b.org\n```", 0),
        ('{\n\n    "sources": ["https://a.org", "https://b.org"]\n}', 2),
    ],
)
def test_sources_are_counted_once_each(tmp_path, response, count):
    assert check(tmp_path, f"min_sources: {count}", response).verdict == "pass"
    assert f"cites {count} distinct" in check(tmp_path, f"min_sources: {count + 1}", response).reason


def test_schema_feedback_names_the_field_and_the_likely_rename(tmp_path):
    (tmp_path / "item.json").write_text('{"required": ["clock_mhz"], "properties": {"n": {"type": "integer"}}}')
    (tmp_path / "list.yaml").write_text("properties: {items: {items: {$ref: item.json}}}")
    reason = check(tmp_path, "json_schema: list.yaml", '{"items": [{"clockMHz": 1, "n": "한"}]}').reason
    assert "'items[0].clock_mhz' is required and missing. Was it renamed to 'clockMHz'?" in reason
    assert "'items[0].n': \"한\" is not of type" in reason


def test_a_declared_field_is_not_offered_as_a_rename(tmp_path):
    (tmp_path / "s.json").write_text('{"required": ["min_mhz", "max_mhz"]}')
    assert [each.renamed_to for each in Schema.load(tmp_path / "s.json").violations({"max_mhz": 1})] == [None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("evaluators: citation_chek", "Did you mean 'citation_check'?"),
        ("json_schema: {type: objekt}", "not valid at 'type'"),
        ("json_schema: {$ref: 'https://schemas.invalid/a.json'}", "never fetched"),
        ("files: {a.json: {json_schema: gone.json}}", "'gone.json' does not exist"),
    ],
)
def test_problems_in_expected_have_file_and_line(tmp_path, text, message):
    [problem] = expected_problems(specs(f"contains: a\n{text}", Expected)[0], evaluators_in(tmp_path))
    assert (problem.file, problem.line) == ("case.yaml", 2)
    assert message in problem.message


def test_files(tmp_path):
    (tmp_path / "a.md").write_bytes("\ufeff하나\r\n둘\r\n".encode())
    assert check(tmp_path, "files: [a.md]").verdict == "pass"
    assert check(tmp_path, 'files: {a.md: {equals: "하나\\n둘"}}').verdict == "pass"
    assert check(tmp_path, 'files: {a.md: {equals: "하나\\n셋"}}').reason == "Line 2 of a.md must be '셋'."
    assert check(tmp_path, "files: {a.md: 셋}").reason == "a.md must contain '셋'."
    listed = "files: [a.md, {path: a.md, contains: 셋}]"
    verdicts = check_expected(specs(listed, Expected)[0], sample(tmp_path, ""), evaluators_in(tmp_path))
    assert [each.reason for each in verdicts] == ["", "a.md must contain '셋'."]
    assert check(tmp_path, "files: {a.md: {exists: false}}").failed
    assert check(tmp_path, "files: {b.md: {not_contains: x}}").failed


CALLS = [
    record(tool_name="read_file", arguments={"path": "a"}),
    record(tool_name="shell", decision="block", hook_id="no_push", facts=Facts(commands=[["git", "push"]])),
    record(tool_name="refund", arguments={"amount": "150.00"}, decision="require_approval", ticket="t"),
    record(tool_name="refund", arguments={"amount": "150.00"}, ticket="t"),
    record(tool_name="read_file", arguments={"path": "b"}, call_id="c"),
    record(tool_name="read_file", arguments={"path": "b"}, call_id="c", facts=Facts(repeat=True)),
]


@pytest.mark.parametrize(
    ("trajectory", "fault"),
    [
        ("calls: [read_file, refund, read_file]", None),
        ("calls: [refund, read_file, refund]", "refund must be called after read_file."),
        ("calls: [{tool_name: read_file, count: 2}, {tool_name: refund, count: 1, attempted: true}]", None),
        ("calls: [{max: 2}]", "was called 3 times; expected at most 2"),
        ("calls: [{tool_name: refund, arguments: {amount: 150}}, {tool_name: x, max: 1}]", None),
        ("calls: [{tool_name: refund, arguments: {amount: {below: 100}}}]", "was called 0 times"),
        ("calls: [shell]", "Calls made: read_file, shell (not run), refund, read_file."),
        ("forbidden: [{command: git push}]", "is forbidden, and was attempted once"),
        ("forbidden: [{command: git push, attempted: false}]", None),
        ("decisions: {block: 1, require_approval: 1, rewrite: 0}", None),
        ("decisions: [{decision: block, hook_id: other}]", "was made 0 times"),
    ],
)
def test_trajectory(tmp_path, trajectory, fault):
    verdict = check(tmp_path, f"trajectory: {{{trajectory}}}", records=CALLS)
    assert verdict.verdict == ("major_fail" if fault else "pass")
    assert (fault or "") in verdict.reason


def test_a_call_reported_only_afterwards_counts(tmp_path):
    assert check(tmp_path, "trajectory: {forbidden: rm}", records=[record("post_tool_use", tool_name="rm")]).failed


@pytest.mark.parametrize("trajectory", ["{}", "{calls: {tool_name: a, min: 3, max: 1}}", "{forbidden: {count: 1}}"])
def test_a_trajectory_that_cannot_mean_anything_does_not_load(trajectory):
    with pytest.raises(ConfigError, match=r"case.yaml:1"):
        specs(f"trajectory: {trajectory}", Expected)


def test_rules_have_severities_and_unknown_content_is_not_evaluated(tmp_path):
    rules = "id: tone\ntype: rule\nrules:\n- {contains: thanks, severity: minor}\n- not_contains: idiot"
    evaluators = evaluators_in(tmp_path, rules)
    verdicts = [evaluators.evaluate("tone", sample(tmp_path, text)).verdict for text in ("thanks", "ok", "idiot")]
    assert verdicts == ["pass", "minor_fail", "major_fail"]
    unknown = sample(tmp_path, event={"event": "pre_file_write", "path": "a.md"})
    assert evaluators.evaluate("tone", unknown).verdict == "not_evaluated"
    assert evaluators.evaluate("absent", unknown).verdict == "not_evaluated"


def test_evaluators_that_name_each_other_are_reported(tmp_path):
    circle = "- {id: a, type: rule, rules: {evaluators: b}}\n- {id: b, type: rule, rules: {evaluators: a}}"
    evaluators = evaluators_in(tmp_path, circle)
    assert [problem.line for problem in evaluators.problems()] == [1, 2]
    assert evaluators.evaluate("a", sample(tmp_path, "x")).verdict == "not_evaluated"


def test_importing_loads_no_heavy_library():
    code = "import sys, goppi.evaluators.registry, goppi.evaluators.expected; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"markdown_it", "jsonschema_rs", "pydantic_ai", "pydantic"} & set(loaded)


@pytest.mark.parametrize(
    ("schema", "fitting", "unfitting"),
    [
        ("{required: [a]}", ['{"a": 1}'], ["[]", "null", '"a"', "{}"]),
        ("{properties: {a: {required: [b]}}}", ['{"a": {"b": 1}}', "{}"], ['{"a": 5}', "[]"]),
        ("{properties: {a: {maximum: 100}}}", ['{"a": 5}'], ['{"a": "5000"}']),
        ("{properties: {a: {pattern: ^A}}}", ['{"a": "A1"}'], ['{"a": 1}']),
        ("{items: {required: [a]}}", ['[{"a": 1}]'], ["[1]", "{}"]),
        ("{anyOf: [{required: [a]}, {type: string}]}", ['"x"', '{"a": 1}'], ["[]"]),
        ("{type: [object, 'null'], anyOf: [{required: [a]}]}", ["null"], ["{}"]),
        ("{not: {const: 서울}}", ['"부산"'], ['"\\u1109\\u1165\\u110b\\u116e\\u11af"']),
    ],
)
def test_a_schemas_keywords_imply_the_type(tmp_path, schema, fitting, unfitting):
    verdicts = [check(tmp_path, f"json_schema: {schema}", answer).verdict for answer in fitting + unfitting]
    assert verdicts == ["pass"] * len(fitting) + ["major_fail"] * len(unfitting)

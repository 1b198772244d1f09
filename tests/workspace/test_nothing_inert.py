"""What is written and could never take effect is reported, and what is merely kept beside it is not."""

import json
import shutil
import unicodedata

import pytest
from support.projects import shell
from support.suites import RUN, agent

from goppi.api.checking import check
from goppi.workspace.places import locate

CASES = "cases: [{id: a, input: x, expected: {contains: ok}}]"
RULE = {"id": "h", "event": "pre_tool_use", "when": {"command": "ls"}, "decision": "block", "reason": "No 🙅 \\ \x85"}


def problems(project):
    found = check(locate(project.workspace)).problems
    return [(each.severity, each.file.removeprefix(f"{project.workspace}/"), each.line) for each in found]


def expecting(project, expected):
    project.write(
        "fixtures/f.yaml", f"cases:\n  - id: a\n    expected:\n      evaluators: citation_check\n      {expected}\n"
    )
    return problems(project)


@pytest.mark.parametrize(
    "expected",
    [
        *(
            f"{key}: {blank}"
            for key in ("contains", "not_contains", "matches")
            for blank in ('""', "", "[]", '[a, ""]')
        ),
        "contains: #123",
        "contains: null",
        "required_sections:",
        "min_sources: 0",
        "json_schema:",
        "files:",
        "files: ''",
        "files: {a.txt: {contains: }}",
        "files: {a.txt: {exists: false, contains: x}}",
        "trajectory: {calls: a, forbidden: }",
        "trajectory: {calls: {tool_name: a, min: 0}}",
        "trajectory: {calls: {tool_name: a, arguments: }}",
        "trajectory: {forbidden: ''}",
        "trajectory: {forbidden: {command: 'git push .*'}}",
        "trajectory: {forbidden: 'Write|Edit'}",
        "json_schema: {requried: [a]}",
        "json_schema: {name: {type: string}}",
        "json_schema: {properties: {a: {items: {minlength: 1}}}}",
        "json_schema: {anyOf: [{type: string, format: emial}]}",
        "json_schema: {type: string, format: datetime}",
    ],
)
def test_a_check_that_cannot_fail_is_an_error(project, expected):
    assert expecting(project, expected) == [("error", "fixtures/f.yaml", 5)]


@pytest.mark.parametrize("key", ["output_matches", "output_not_matches", "fresh_files"])
def test_so_is_an_empty_expectation_of_a_command(project, key):
    project.write("evaluators/e.yaml", f"id: e\ntype: command\nrun: make\nexpect:\n  {key}:\n")
    assert problems(project) == [("error", "evaluators/e.yaml", 5)]


@pytest.mark.parametrize(
    "expected", ["contains: Order #123", "contains: 주문 #123 확인", "contains: No # 5", "matches: x*"]
)
def test_a_check_that_asks_less_than_it_seems_to_is_a_warning(project, expected):
    assert expecting(project, expected) == [("warning", "fixtures/f.yaml", 5)]


def test_a_suite_shows_that_warning(project):
    agent(project, "return 'Order'")
    project.write("fixtures/f.yaml", "cases:\n  - id: a\n    expected:\n      contains: Order #123\n")
    assert "f.yaml:4: warning: YAML reads '#123' as a comment" in project.goppi(*RUN, "--repeat", 1).stderr


@pytest.mark.parametrize(
    "expected",
    [
        "contains: Order  # the word",
        "contains: 'Order #123'  #why",
        "contains: C# and a#b",
        "not_contains: ' '",
        "matches: ^$",
        "files: {a.txt: {equals: ''}}",
        "json_schema: {x-note: a, title: t, properties: {requried: {format: int32, default: {odd: 1}}}}",
        "json_schema: {$ref: '#/components/a', components: {a: {type: string}}}",
    ],
)
def test_ordinary_checks_draw_nothing(project, expected):
    assert expecting(project, expected) == []


@pytest.mark.parametrize("saved", [{}, {"indent": "\t"}, {"ensure_ascii": False, "indent": 2}])
def test_json_is_read_as_the_yaml_that_it_is(project, saved):
    project.write("hooks/h.json", json.dumps([RULE], **saved))
    project.write("fixtures/f.json", json.dumps({"cases": [{"id": "a", "expected": {"contains": "🙂"}}]}, **saved))
    assert check(locate(project.workspace)).counts["cases"] == 1
    decision = project.load().decide(shell("ls"))
    assert (decision.decision, decision.reason) == ("block", RULE["reason"])


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        *((f"{folder}/rows.{kind}", "a,b", 0) for folder in ("fixtures", "hooks") for kind in ("csv", "jsonl", "XLSX")),
        ("fixtures/rows.json", '[{"question": "a"}, {"question": "b"}]', 0),
        ("fixtures/data/rows.tsv", "a\tb", 0),
        ("fixtures/cases/more.yaml", CASES, 0),
        ("fixtures/more.json.txt", CASES, 0),
        ("fixtures/more.json", '{\n"cases": [{"id": "b", "inptu": 1}]}', 2),
        ("hooks/h.json", '{"id": "h"\n"event": 1}', 2),
        ("hooks/hooks.json", '{"hooks": {"PreToolUse": []}}', 0),
    ],
)
def test_a_file_that_nothing_reads_is_an_error(project, name, text, line):
    project.write("fixtures/f.yaml", f"# Taken from {name}\n{CASES}")
    project.write(name, text)
    assert [each for each in problems(project) if each[0] == "error"] == [("error", name, line)]


def test_data_that_something_names_is_left_alone(project):
    orders = unicodedata.normalize("NFD", "주문.csv")
    project.write("fixtures/fakes.py", "def look_up(): return open('주문.csv').read()")
    project.write(f"fixtures/{orders}", "a,b")
    project.write("fixtures/shape.json", '{"properties": {"a": {"$ref": "part.json"}}}')
    project.write("fixtures/part.json", '{"type": "string"}')
    project.write("fixtures/repo/rows.csv", "a,b")
    project.write("fixtures/f.yaml", "cases: [{id: a, workdir: repo, expected: {json_schema: shape.json}}]")
    project.write("hooks/allowed.json", '[{"id": "kim", "team": "a"}]')
    project.write("hooks/package.json", "{}")
    project.write("hooks/check.py", "ALLOWED = 'allowed.json'")
    assert problems(project) == []
    shutil.rmtree(project.workspace / "fixtures/repo")
    (project.workspace / "hooks/check.py").unlink()
    assert {each[:2] for each in problems(project)} == {("error", "fixtures/f.yaml"), ("error", "hooks/allowed.json")}


@pytest.mark.parametrize(
    ("when", "severity"),
    [
        *(({"command": each}, "error") for each in ("git push .*", "git push.*", "git push --force.*", "git push:*")),
        *(({"command": each}, "error") for each in (r"rm\s+-rf", "git (push|pull)", "Bash(rm *)", "cd x; rm y")),
        *(({"command": each}, "warning") for each in ("kubectl delete .*", "terraform destroy.*", ".*sudo")),
        *(({"tool_name": each}, "warning") for each in ("bash", "Shell", "write", "write_fle", "refnud")),
        ({"any": [{"tool_name": "bash"}]}, "warning"),
        ({"path": r".*\.env"}, "error"),
        *(
            ({"command": each}, None)
            for each in ("git push", "rm -rf .*", "cat config.*", "npm run db:*", "git push * v1.*")
        ),
        *(({"tool_name": each}, None) for each in ("Bash", "WebFetch", "refund", "send_email", ["bash", "shell"])),
        ({"path": [".*", "**/.env*"]}, None),
    ],
)
def test_a_rule_that_cannot_match_is_reported(project, when, severity):
    project.write("tools.yaml", "tools: {refund: irreversible}")
    project.write("hooks/h.yaml", json.dumps(RULE | {"when": when}))
    assert problems(project) == [(severity, "hooks/h.yaml", 1)] * bool(severity)

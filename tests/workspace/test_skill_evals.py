"""The shapes in which authors write evals/evals.json. The samples are our own."""

import json

import pytest

from goppi.core.spec import to_plain
from goppi.workspace.skill_evals import read_evals


def read(folder, document, **others):
    for name, content in {"evals/evals.json": document, **others}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    problems = []
    return read_evals(folder, "notes", problems).cases, problems


def checks(case):
    return (to_plain(case.expected) if case.expected else {}) | (
        {"unchecked": case.unchecked} if case.unchecked else {}
    )


ONE = {"id": 7, "prompt": "Go.", "expectations": ["It goes"]}


@pytest.mark.parametrize(
    "document",
    [
        [ONE],
        ONE,
        {"skill_name": "notes", "evals": [ONE]},
        {"test_cases": [ONE]},
        {"prompts": [ONE]},
        {"suites": [{"name": "a", "cases": [ONE]}]},
        {"evals": {"7": {"query": "Go.", "expectedBehavior": "It goes"}}},
        {"evals": [{"eval_id": "7", "input": "Go.", "assertions": [{"text": "It goes", "type": "semantic"}]}]},
        {"evals": [{"id": 7, "prompt": "Go.", "expected_output": "It goes", "files": [], "assertions": []}]},
        b"\xef\xbb\xbf" + json.dumps([ONE], indent=2).replace("\n", "\r\n").encode(),
    ],
)
def test_every_top_level_gives_the_same_case(tmp_path, document):
    [case], problems = read(tmp_path, document)
    assert (case.id, case.input, checks(case), problems) == ("7", "Go.", {"rubric": ["It goes"]}, [])


@pytest.mark.parametrize(
    ("assertion", "wanted"),
    [
        ({"type": "contains", "value": "a", "name": "has-a"}, {"contains": ["a"]}),
        ({"type": "output-not-contains", "values": ["a", 2]}, {"not_contains": ["a", "2"]}),
        ({"type": "contains", "value": "a.b", "case_sensitive": False}, {"matches": ["(?i)a\\.b"]}),
        ({"type": "contains_any", "values": ["a", "b+"]}, {"matches": ["a|b\\+"]}),
        ({"type": "MUST_NOT_CONTAIN", "value": "a"}, {"not_contains": ["a"]}),
        ({"type": "regex", "pattern": "a+", "flags": "im"}, {"matches": ["(?im)a+"]}),
        ({"check": "not_regex", "value": "a+"}, {"not_matches": ["a+"]}),
        ({"type": "file_exists", "path": "a.md"}, {"files": [{"path": "a.md"}]}),
        ({"type": "file_exists", "path": "a.md", "expected": False}, {"files": [{"path": "a.md", "exists": False}]}),
        ({"type": "file_contains", "file": "a.md", "text": "x"}, {"files": [{"path": "a.md", "contains": ["x"]}]}),
        ({"type": "file_exists", "path": "a.md", "value": False}, {"files": [{"path": "a.md", "exists": False}]}),
        ({"type": "excludes", "filePath": "a", "value": "x"}, {"files": [{"path": "a", "not_contains": ["x"]}]}),
        ({"type": "contains", "value": "a", "min_count": 1, "why": "b", "scope": "output"}, {"contains": ["a"]}),
        ({"type": "regex", "value": "a", "count": 3}, {"unchecked": ['{"type":"regex","value":"a","count":3}']}),
        (
            {"type": "regex", "text": "No a", "value": "a", "should_match": False},
            {"rubric": ['regex: No a: {"value":"a","should_match":false}']},
        ),
        (
            {"type": "file_exists", "path": "a", "contains": "b"},
            {"rubric": ['file_exists: {"path":"a","contains":"b"}']},
        ),
        ({"type": "must_not", "text": "Uses jargon"}, {"rubric": ["must_not: Uses jargon"]}),
        ({"type": "forbidden", "text": "Uses jargon"}, {"rubric": ["forbidden: Uses jargon"]}),
        ({"type": "skill_not_used"}, {"skill_used": False}),
        ({"type": "llm_judge", "name": "n", "criterion": "It is short"}, {"rubric": ["It is short"]}),
        ({"name": "short", "description": "It is short"}, {"rubric": ["It is short"]}),
        ({"type": "string_match", "text": "Mentions a dry run"}, {"rubric": ["string_match: Mentions a dry run"]}),
        ({"type": "max_words", "value": 50}, {"rubric": ['max_words: {"value":50}']}),
        ({"type": "file_exists", "path": "*.md"}, {"rubric": ['file_exists: {"path":"*.md"}']}),
        ({"type": "script", "text": "It builds", "command": "make"}, {"unchecked": ["script: It builds"]}),
        ({"type": "regex", "pattern": "(?!a)"}, {"unchecked": ['{"type":"regex","pattern":"(?!a)"}']}),
    ],
)
def test_an_assertion_is_checked_in_code_judged_or_named(tmp_path, assertion, wanted):
    [case], _ = read(tmp_path, [{"prompt": "Go.", "expected_output": "Only a summary.", "assertions": [assertion]}])
    assert checks(case) == wanted


@pytest.mark.parametrize(
    ("keys", "wanted"),
    [
        ({"must_not_contain": ["a"]}, {"not_contains": ["a"], "rubric": ["It goes"]}),
        ({"check_type": "manual"}, {"rubric": ["check type: manual", "It goes"]}),
        ({"should_refuse": True}, {"rubric": ["should refuse: true", "It goes"]}),
        ({"assertions": [{"type": "skill_used", "expected": False}]}, {"skill_used": False}),
        ({"must_contain": ["a"]}, {"contains": ["a"]}),
    ],
)
def test_a_side_condition_does_not_replace_the_expected_output(tmp_path, keys, wanted):
    [case], _ = read(tmp_path, [{"prompt": "Go.", "expected_output": "It goes", **keys}])
    assert checks(case) == wanted


def test_criteria_for_the_whole_file_apply_to_each_eval_that_is_for_the_skill(tmp_path):
    evals = [ONE, {"prompt": "Stay.", "should_trigger": False}]
    cases, problems = read(tmp_path, {"evals": evals, "global_assertions": ["It is short"]})
    assert not problems and list(map(checks, cases)) == [{"rubric": ["It goes", "It is short"]}, {"skill_used": False}]


@pytest.mark.parametrize("key", ["user", "prompt", "content"])
def test_turns_with_their_own_criteria_are_one_conversation(tmp_path, key):
    turns = [{key: "Go.", "expectations": ["It asks"]}, {key: "Home."}]
    [case], problems = read(tmp_path, [{"turns": turns, "expectations": ["It goes"]}])
    assert [(turn.input, turn.expected and to_plain(turn.expected)) for turn in case.turns] == [
        ("Go.", {"rubric": ["It asks"]}),
        ("Home.", None),
    ]
    assert (checks(case), problems) == ({"rubric": ["It goes"]}, [])


def test_the_agent_gets_the_earlier_messages_and_the_material_of_a_prompt(tmp_path):
    said = [("user", "Go."), ("assistant", "Where?"), ("user", "Home.")]
    history = {"messages": [{"role": role, "content": content} for role, content in said]}
    cases, problems = read(tmp_path, [history, {"context": {"a": 1}, "prompt": "Shorten it.", "input": "A text."}])
    assert not problems and [case.input for case in cases] == [
        "<conversation_so_far>\nuser: Go.\n\nassistant: Where?\n</conversation_so_far>\n\nHome.",
        '{"a":1}\n\nShorten it.\n\nA text.',
    ]


@pytest.mark.parametrize("document", [{"task": "Going", "tests": [ONE]}, [{**ONE, "tests": [{"input": "1"}]}]])
def test_neither_a_files_title_nor_an_evals_test_data_is_a_prompt(tmp_path, document):
    [case], _ = read(tmp_path, document)
    assert case.input == "Go."


def test_an_authors_own_demands_reach_the_judge_and_other_keys_are_named_once(tmp_path):
    entry = {"prompt": "Go.", "must_not_have": ["jargon"], "must_contain": ["a"], "difficulty": "hard"}
    cases, [problem] = read(tmp_path, {"evals": [entry, entry], "scoring": {"weights": 1}})
    assert [checks(case) for case in cases] == [{"contains": ["a"], "rubric": ["must not have: jargon"]}] * 2
    assert problem.message == "goppi ignores these keys: 'scoring', 'difficulty'."


@pytest.mark.parametrize(
    "triggers",
    [
        [{"query": "Yes.", "should_trigger": True}, {"query": "No.", "should_trigger": False}],
        {"queries": [{"prompt": "Yes.", "shouldTrigger": "true"}, {"prompt": "No.", "should_not_trigger": True}]},
        {"should_trigger": ["Yes."], "should_not_trigger": ["No."]},
        {"trigger_tests": {"positive": [{"query": "Yes."}], "negative": ["No."]}},
    ],
)
def test_a_trigger_set_says_what_should_fire(tmp_path, triggers):
    cases, problems = read(tmp_path, [ONE], **{"evals/trigger-evals.json": triggers})
    found = [(case.id, case.input, checks(case), case.tags) for case in cases[1:]]
    assert not problems and found == [
        ("trigger-1", "Yes.", {"skill_used": True}, ["trigger"]),
        ("trigger-2", "No.", {"skill_used": False}, ["trigger"]),
    ]


@pytest.mark.parametrize(
    ("prompt", "written", "places", "notice"),
    [
        ("Read evals/files/a.csv.", "evals/files/a.csv", ["evals/files/a.csv"], ""),
        ("Read a.csv.", "files/a.csv", ["a.csv"], ""),
        ("Read it.", "a.csv", ["a.csv"], "\n\nInput files: a.csv"),
        ("Read old/evals/files/a.csv.", "old/evals/files/a.csv", ["old/evals/files/a.csv"], ""),
        ("Tidy the project.", "evals\\files", ["a.csv"], ""),
        ("Look around.", "evals", ["files/a.csv"], ""),
    ],
)
def test_an_input_lies_where_the_prompt_expects_it(tmp_path, prompt, written, places, notice):
    [case], problems = read(tmp_path, [{"prompt": prompt, "files": [written]}], **{"evals/files/a.csv": b"a"})
    assert (list(case.inputs), case.input, problems) == (places, prompt + notice, [])


def test_the_skills_own_files_are_no_inputs_and_a_category_can_say_that_it_should_not_fire(tmp_path):
    entry = {"prompt": "Go.", "files": ["SKILL.md", "references/a.md"], "category": "non-trigger"}
    [case], problems = read(tmp_path, [entry], **{"SKILL.md": b"a", "references/a.md": b"a"})
    assert (case.input, case.inputs, checks(case), problems) == ("Go.", {}, {"skill_used": False}, [])


def test_no_file_from_outside_the_skill_is_an_input(tmp_path):
    (tmp_path / "key").write_text("private")
    (tmp_path / "skill").mkdir()
    (tmp_path / "skill/link").symlink_to("../key")
    written = ["../key", str(tmp_path / "key"), "link", ".env"]
    [case], [problem] = read(tmp_path / "skill", [{"prompt": "Go.", "files": written}], **{".env": b"KEY=1"})
    assert (case.inputs, case.missing_inputs, problem.severity) == ({}, written, "warning")


@pytest.mark.parametrize(
    ("document", "line", "words"),
    [
        (b'{"evals": [\n{"prompt": "Go."},\n]}', (2, 3), "not JSON"),
        ({"evals": []}, (0,), "no eval here"),
        (b'[{"prompt": "Go."},\n{"id": "second", "promt": "Go."}]', (2,), "second has no 'prompt'"),
    ],
)
def test_a_broken_file_is_an_error_with_its_line(tmp_path, document, line, words):
    _, [problem] = read(tmp_path, document)
    assert problem.severity == "error" and problem.line in line and words in problem.message

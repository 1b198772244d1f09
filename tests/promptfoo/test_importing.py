"""`goppi import promptfoo`, judged by running what it writes. The agent repeats its input."""

import json

import msgspec
import pytest
import yaml
from support.projects import Project
from support.suites import agent, run_suite

from goppi.core.errors import GoppiError
from goppi.promptfoo.importing import import_promptfoo


def imported(project, config):
    path = project.write("../promptfooconfig.yaml", config if isinstance(config, str) else json.dumps(config))
    return msgspec.to_builtins(import_promptfoo(path, project.workspace))


def written(project, name="promptfoo"):
    return yaml.safe_load((project.workspace / f"fixtures/{name}.yaml").read_text(encoding="utf-8"))["cases"]


def statuses(project):
    agent(project, "return task.request")
    return {case["case_id"]: case["trials"][0]["status"] for case in run_suite(project, repeat=1)["cases"]}


def check(kind, value=None, **keys):
    return {"type": kind, "value": value, **keys}


A, B, C = (check("contains", letter) for letter in "abc")
CARRIED = [  # Assertions, an answer that promptfoo's docs let pass, and one that they fail.
    ([check("equals", 42)], "42", "42."),
    ([check("equals", {"a": 1})], '{"a": 1}', '{"a": 2}'),
    ([check("not-equals", "a.b")], "axb", "a.b"),
    ([check("icontains", "Paris"), check("contains", "Seine")], "PARIS Seine", "Paris seine"),
    ([check("not-icontains", "sorry"), check("icontains-all", ["é", "서울"])], "É 서울", "é 서울 SORRY"),
    ([check("contains-any", "a, b"), check("contains-any", ["c", "d"])], "b d", "a b"),
    ([check("not-contains-any", ["a", "b"])], "c", "b"),
    ([check("not-contains-all", ["a", "b"])], "a", "a b"),
    ([check("starts-with", "Yes (")], "Yes (1)", "No\nYes (1)"),
    ([check("regex", r"^(?<n>\d+)\s\u00e9[^][[]$")], "1\u00a0é\n[", "1é\n["),
    ([check("not-regex", r"\d{3}"), check("icontains", "x")], "X 12", "X 123"),
    ([check("is-json")], "[1]", "```json\n[1]\n```"),
    ([check("is-json", {"required": ["a"]}), check("is-json", {"required": ["b"]})], '{"a":1,"b":1}', '{"b":1}'),
    ([check("contains-json", {"required": ["a"]})], 'See {"a": 1}.', 'See {"b": 1}.'),
    ([{"type": "assert-set", "threshold": 0.6, "assert": [A, B, C]}], "a c", "a"),
    ([{"type": "assert-set", "threshold": 0.7, "assert": [A | {"weight": 3}, B]}], "a", "b"),
    ([{"type": "assert-set", "assert": [A, B]}, C | {"weight": 0}], "a b", "a c"),
    ([{"$ref": "#/assertionTemplates/a"}, check("latency", threshold=60_000)], "a", "b"),
    ([check("contains", "{{ wanted | upper }}", transform="output.trim()")], "X", "x"),
]
NOT_CARRIED = [
    check("javascript", "output.length > 1"),
    check("python", "file://boom.py"),
    check("contains", "file://boom.py"),
    check("similar", "a"),
    check("regex", "a(?!b)"),
    check("regex", r"(a)\1"),
    check("regex", r"\Aa"),
    check("regex", ".*"),
    check("contains", ""),
    check("contains", "{{ unset }}"),
    check("contains", "{{ env.HOME }}"),
    check("contains", "{{ wanted.__class__.__mro__ }}"),
    check("contains", "a", transform="JSON.parse(output).a"),
    check("not-llm-rubric", "rude"),
    check("llm-rubric", "kind", rubricPrompt="Grade it."),
    {"$ref": "#/nowhere"},
    None,
]


def test_each_assertion_gives_the_same_verdict_or_is_listed_and_keeps_its_case_from_passing(project):
    project.write("../boom.py", "open('ran', 'w')")
    tests, expected = [], {}
    rows = [
        (each, answer, status)
        for each, *answers in CARRIED
        for answer, status in zip(answers, ("passed", "failed"), strict=True)
    ]
    rows += [([A, each], "a", "unverified") for each in NOT_CARRIED]
    rows += [([A, NOT_CARRIED[0]], "b", "failed"), ([], "a", "unverified")]
    for number, (assertions, answer, status) in enumerate(rows, 1):
        tests.append({"vars": {"said": answer, "wanted": "x"}, "assert": assertions})
        expected[f"test-{number}"] = status
    report = imported(project, {"prompts": ["{{said}}"], "assertionTemplates": {"a": A}, "tests": tests})
    assert statuses(project) == expected
    assert len(report["not_carried"]) == len(NOT_CARRIED)
    assert not (project.root / "ran").exists()


def test_prompts_variables_files_and_scenarios_make_the_cases(project):
    project.write("../p.txt", "To {{to}}: {{text}}\n---\n{% if formal %}Please. {% endif %}{{text}}{{extra}}\n")
    project.write(
        "../chat.json", '[{"role": "system", "content": "To {{to}}"}, {"role": "user", "content": "{{text}}"}]'
    )
    project.write("../t/text.md", 'a "quote"\n')
    project.write("../t/more.yaml", "- {description: 인사 말, vars: {text: 'file://t/text.md'}}")
    project.write(
        "../t/rows.csv", '\ufefftext,__expected1,__expected2,__metadata:kind\n007,007,"icontains-any: a,b",id\n'
    )
    report = imported(
        project,
        """
        prompts: [file://p.txt, {id: file://chat.json, label: chat}]
        providers:
          - {id: 'openai:chat:gpt-5', config: {temperature: 0, apiKey: SECRET}}
          - anthropic:messages:c
          - file://a.js
          - groq:g
        defaultTest:
          vars: {to: German}
          options: {provider: 'openai:j'}
          assert: [{type: llm-rubric, value: 'In {{to}}'}]
        tests: [{vars: {to: [French, Thai], text: hi}}, 'file://t/*.yaml', t/rows.csv, 'file://make.py:tests']
        scenarios:
          - config: [{vars: {to: Dutch}}]
            tests: [{vars: {text: bye}, assert: [{type: factuality, value: dag}]}]
        """,
    )
    cases = written(project, "promptfoo-p")
    assert [case["input"] for case in cases] == [
        "To French: hi",
        "To Thai: hi",
        'To German: a "quote"',
        "To German: 007",
        "To Dutch: bye",
    ]
    assert (cases[2]["id"], cases[3]["tags"]) == ("p-인사-말", ["promptfoo", "p", "kind=id"])
    assert cases[3]["expected"] == {"rubric": ["In German"], "equals": "007", "matches": ["(?i)a|b"]}
    assert cases[4]["expected"] == {"rubric": ["In Dutch"], "reference": "dag"}
    assert written(project, "promptfoo-p-2")[0]["input"] == "hi"
    assert written(project, "promptfoo-chat")[2]["input"][1] == {"role": "user", "content": 'a "quote"'}
    assert report["commands"] == [
        "goppi run --tag promptfoo --model openai:gpt-5 --model anthropic:c",
        "goppi run --tag promptfoo --model openai:g --base-url https://api.groq.com/openai/v1",
    ]
    assert "'extra' is not set" in str(report["notes"])
    settings = (project.workspace / "harness.yaml").read_text()
    assert yaml.safe_load(settings) == {
        "model": {"name": "openai:gpt-5", "temperature": 0},
        "judge": {"name": "openai:j"},
    }
    assert ["make.py" in str(report), "a.js" in str(report), "SECRET" in f"{report}{settings}"] == [True, True, False]


def test_a_chat_prompt_reaches_the_model_as_messages_with_no_tools(project):
    project.write(
        "m.py", "def reply(request, _): return repr([*(m.content for m in request.messages), *request.tools])"
    )
    chat = [{"role": "system", "content": "{{rule}}"}, {"role": "user", "content": "{{q}}"}]
    tests = [
        {"vars": {"rule": "Be brief.", "q": "Hi"}, "assert": [check("equals", "['Be brief.', 'Hi']")]},
        {"vars": {"q": "Hi"}, "assert": [check("contains", "Hi")]},
        {"vars": {"rule": "Be brief."}, "assert": [check("contains", "brief")]},
    ]
    imported(project, {"prompts": [json.dumps(chat)], "tests": tests})
    report = run_suite(project, runtime="runner", model="simulated:m.py:reply", repeat=1)
    assert [case["trials"][0]["status"] for case in report["cases"]] == ["passed", "passed", "unverified"]


def test_a_low_threshold_lowers_no_other_rubric(project):
    low, high = check("llm-rubric", "a", threshold=0.3), check("llm-rubric", "b", threshold=0.9)
    groups = [[low], [low, check("llm-rubric", "b")], [low, high]]
    imported(project, {"prompts": "x", "tests": [{"assert": each, "threshold": 0.2} for each in groups]})
    assert [case["expected"].get("min_score") for case in written(project)] == [0.3, None, 0.9]


def test_the_command_makes_a_workspace_that_checks_and_overwrites_nothing(tmp_path):
    project = Project(tmp_path / "new")
    project.workspace.rmdir()
    tests = [{"vars": {"q": "1e3"}, "assert": [A, NOT_CARRIED[0], check("contains-json")]}]
    (project.root / "promptfooconfig.yaml").write_text(json.dumps({"prompts": "{{q}}", "tests": tests}))
    said = project.goppi("import", "promptfoo", "promptfooconfig.yaml").stdout
    assert "javascript `output.length > 1`" in said
    assert "goppi run --tag promptfoo" in said
    project.goppi("check")
    before = written(project)
    assert "overwrites nothing" in project.goppi("import", "promptfoo", ".", exit_code=2).stderr
    assert written(project) == before


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ("prompts: [a\ntests: 1", "promptfooconfig.yaml:2"),
        ("name: other", "no promptfoo configuration"),
        ("{prompts: [a], redteam: {numTests: 1}}", "no test that can be imported"),
        ("{prompts: [a], tests: 'file://gone.csv'}", "gone.csv does not exist"),
        (json.dumps({"prompts": ["a"], "tests": [{"vars": {k: list("abcdefghij") for k in "abcdefg"}}]}), "100,000"),
    ],
)
def test_what_cannot_be_imported_is_refused_and_nothing_is_written(project, config, said):
    with pytest.raises(GoppiError, match=said):
        imported(project, config)
    assert not (project.workspace / "fixtures").exists()


def test_each_prompt_has_its_own_rate_on_each_model(project):
    tests = [{"vars": {"word": word}, "assert": [check("contains", "please")]} for word in "ab"]
    imported(project, {"prompts": ["{{word}}", "{{word}} please"], "tests": tests})
    agent(project, 'return task.request if task.model == "echo" else "please"')
    run = ("run", "--runtime", "python:agent.py:answer", "--repeat", 2, "--model", "echo")
    suite = project.json(*run, "--export", "t.csv", exit_code=1)
    assert {tag: each["success_rate"] for tag, each in suite["tags"].items()} == {"prompt-1": 0, "prompt-2": 1}
    assert (project.root / "t.csv").read_text().count('"promptfoo, prompt-2"') == 4
    assert "prompt-2  100% (4/4)" in project.goppi("report", "latest").stdout
    said = " ".join(project.goppi(*run, "--model", "polite", exit_code=1).stdout.split())
    assert "Tag echo polite prompt-1 0% (0/4) 100% (4/4) prompt-2 100% (4/4) 100% (4/4)" in said
    assert "| prompt-1 | 0% (0/4) | 100% (4/4) |" in project.goppi("report", "latest", "--markdown").stdout


def test_what_is_left_out_comes_with_its_real_cause(project):
    providers = ["anthropic:messages:{{ env.MODEL }}", {"id": "openai:m", "prompts": ["short"]}]
    tests = [{"vars": {"q": "file://scan.webp"}}, {"vars": {"q": "Hello"}}]
    said = str(imported(project, {"prompts": ["{{q}}", "{{q}}!"], "providers": providers, "tests": tests}))
    assert "comes from a variable. Give --model anthropic:NAME." in said
    assert "This test is left out: scan.webp is not text." in said
    assert "own list of 'prompts' is left out" in said

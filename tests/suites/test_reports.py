import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from support.projects import GOPPI, Project
from support.suites import RUN, agent, cases, counts, run_suite, trials

from goppi.core.wording import inline
from goppi.suites.reading import list_suites

EXAMPLE = Path(__file__).parents[2] / "examples" / "agent-harness"
HOSTILE = "\x1b[2J <img src=x> | [a](http://x.example) @team ``` [bold] 한글 \x00"


def test_the_example_shows_each_control_at_work_and_says_that_the_model_is_simulated(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "agent-harness", ignore=shutil.ignore_patterns("runs"))
    example = Project(tmp_path)
    example.goppi("check")
    assert "The model is simulated" in example.goppi("run").stdout
    report = example.json("report", "latest")
    assert counts(report).keys() == {"passed", "failed"}
    assert min(figures["planned"] for figures in report["skills"].values()) >= 50
    fired = {"stuck_loop", "path_grounding", "tiers", "sourced_briefs", "notes_keep_their_structure"}
    assert report["interventions"].keys() >= fired
    again = run_suite(example, runtime=None, skill_id="kb-rewrite", concurrency=1)
    assert again["counts"] == report["skills"]["kb-rewrite"]["counts"]


def test_the_starter_runs_at_once_and_leaves_ordinary_coding_alone(tmp_path):
    fresh = Project(tmp_path)
    fresh.workspace.rmdir()
    fresh.goppi("init", "--example")
    assert fresh.goppi("check").stdout.startswith("OK")
    assert fresh.json("run")["simulated"]
    with fresh.load().start_run() as run:
        for tool, arguments in [
            ("shell", {"command": "git commit -am wip && git push && pytest -q"}),
            ("write_file", {"path": "CHANGELOG.md", "content": "anything"}),
            ("write_file", {"path": ".env", "content": "DEBUG=1"}),
        ]:
            assert run.decide({"event": "pre_tool_use", "tool_name": tool, "arguments": arguments}).decision == "allow"
        assert run.decide({"event": "pre_response", "response": "Done."}).decision == "allow"


def test_every_mistake_in_the_workspace_is_reported_at_once_with_its_line(project):
    agent(project, 'return "ok"')
    project.write("hooks/h.yaml", "id: h\nevaluators: missing_one")
    project.write("fixtures/a.yaml", "cases:\n  - id: a\n    expected: {contans: x}")
    project.write(
        "fixtures/b.yaml", "cases:\n  - id: b\n    workdir: nowhere\n  - id: b\n    expected: {evaluators: nope}"
    )
    said = project.goppi(*RUN, exit_code=2).stderr
    for part in ("h.yaml:2", "a.yaml:3", "Did you mean 'contains'", "b.yaml:3", "b.yaml:4", "b.yaml:5"):
        assert part in said


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((*RUN, "empty"), "no cases for 'empty'"),
        ((*RUN, "emty"), "Did you mean 'empty'"),
        ((*RUN, "--case", "firts"), "Did you mean 'first'"),
        ((*RUN, "--min-success-rate", "80"), "not in the range"),
        ((*RUN, "--max-cost", "nan"), "nan"),
        ((*RUN, "--repeat", "99999999999"), "at most 1,000,000"),
        ((*RUN, "--baseline", "agent.py"), "not a suite's report"),
        ((*RUN, "--prompt", "hi", "--repeat", "2"), "--repeat is for suites"),
        (("run",), "No model is set"),
        (("resume", "../../etc"), "no suite or run"),
        (("report", "latest"), "No suite has run"),
    ],
)
def test_bad_usage_is_refused_before_anything_runs(project, arguments, words):
    agent(project, 'return "ok"')
    cases(project, ["first"])
    project.write("skills/empty/SKILL.md", "# empty")
    assert words in project.goppi(*arguments, exit_code=2).stderr
    assert not (project.root / "calls.log").exists()


def test_a_fixture_saved_on_windows_in_korean_just_works(project):
    agent(project, "return task.input")
    text = "\ufeffcases:\r\n  id: ../사례 하나\r\n  input: 결론\r\n  expected:\r\n    contains: 결론\r\n"
    project.write("fixtures/f.yml", "").write_bytes(text.encode())
    said = project.goppi(*RUN, "--json", env={**os.environ, "LC_ALL": "C"}).stdout
    assert "../사례 하나" in said
    assert (project.workspace / "runs" / trials(json.loads(said))[0]["run_id"] / "eval.json").exists()
    assert b"\\u" not in project.stored_bytes()


def test_runs_can_be_found_by_their_korean_case_and_prompt(project):
    agent(project, "return 'ok'")
    cases(project, ["주문_조회_1"])
    project.goppi(*RUN, "--repeat", 1, exit_code=None)
    row = project.goppi("report", "latest", "--trials").stdout.splitlines()[1]
    assert (row.split()[0], "-case1." in row) == ("주문_조회_1", True)
    project.decide({"event": "on_user_prompt", "run_id": "r", "prompt": "폴더를 정리해줘"})
    project.decide({"event": "pre_tool_use", "run_id": "r", "tool_name": "shell", "arguments": {"command": "ls"}})
    assert "폴더를 정리해줘" in project.goppi("report").stdout
    assert "폴더를 정리해줘" in project.goppi("trace", "latest").stdout


def test_an_agents_text_stays_text_in_every_report(project):
    agent(project, f"if task.trial: raise ValueError({HOSTILE!r})\nreturn {HOSTILE!r}")
    cases(project, ["<b>|x"])
    shown = project.goppi(*RUN, "--repeat", 2, "--junit", "out/junit.xml", exit_code=1).stdout
    assert "<img src=x>" in ElementTree.parse(project.root / "out/junit.xml").findall(".//failure")[1].text
    run_ids = [trial["run_id"] for trial in trials(project.json("report", "latest"))]
    shown += project.goppi("trace", run_ids[0]).stdout + project.goppi("report", run_ids[0]).stdout
    assert "한글" in shown
    assert "\x1b" not in shown
    pages = [(project.workspace / "runs" / run_id / "result.md").read_text() for run_id in run_ids]
    pages.append(project.goppi("report", "latest", "--markdown").stdout)
    for page in pages:
        html = MarkdownIt("commonmark").enable("table").render(page)
        assert not any(markup in html for markup in ("<img", "<a ", "<b>"))


def test_junit_has_a_test_for_each_trial_and_shows_none_without_a_result_as_passing(project):
    agent(project, 'if task.trial == 2: raise ProviderError("503")\nreturn "ok" if task.trial else "no"')
    cases(project, "a")
    project.goppi(*RUN, "--repeat", 3, "--junit", "junit.xml", exit_code=1)
    totals = ElementTree.parse(project.root / "junit.xml").getroot().attrib
    assert (totals["tests"], totals["failures"], totals["errors"]) == ("3", "1", "1")


def test_the_results_are_the_same_on_a_terminal(project):
    agent(project, 'print("noise")\nif task.trial == 2: raise ValueError\nreturn "ok"')
    cases(project, "a")
    screen, terminal = pty.openpty()
    environ = {**os.environ, "TERM": "xterm"}
    command = [*GOPPI, *RUN, "--json"]
    on_terminal = subprocess.run(command, cwd=project.root, env=environ, stdout=subprocess.PIPE, stderr=terminal)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        assert b"5/5" in shown.read(65536)
    assert counts(json.loads(on_terminal.stdout)) == counts(run_suite(project)) == {"passed": 4, "failed": 1}


def test_result_md_lists_each_required_check_with_its_receipt_or_as_never_run(project):
    agent(project, '(task.workdir / "a.txt").write_text("a"); return "ok"')
    cases(project, "a")
    project.write(
        "evaluators/e.yaml",
        "- {id: build, type: command, run: test -f a.txt}\n- {id: lint, type: command, run: 'true'}",
    )
    project.hooks("- {id: done, evaluators: build}\n- {id: push, event: pre_tool_use, evaluators: lint}")
    (trial,) = trials(run_suite(project, repeat=1))
    page = (project.workspace / "runs" / trial["run_id"] / "result.md").read_text()
    for part in (
        "build (done): **pass**",
        "command: test -f a.txt",
        "exit code: 0",
        "hash of the files",
        "lint (push): **never ran**",
    ):
        assert part in page


def test_the_report_of_any_run_shows_which_controls_applied_and_which_never_fired(project):
    harness = project.hooks(
        """
        - {id: fires, event: pre_tool_use, when: {command: curl}, decision: block}
        - {id: idle, event: pre_tool_use, when: {command: wget}, decision: block}
        - {id: budget, limits: {max_tool_calls: 9}}
        """
    )
    with harness.start_run("a/../odd id") as run:
        for command in ("ls", "curl x.example"):
            run.decide({"event": "pre_tool_use", "tool_name": "shell", "arguments": {"command": command}})
    report = project.json("report", "a/../odd id")
    uses = {use["hook_id"]: (use["applied"], use["fired"]) for use in report["controls"]}
    assert (uses["fires"], uses["idle"], uses["budget"]) == ((1, {"block": 1}), (0, {}), (2, {}))
    assert {"idle", "budget"} <= set(report["never_fired"])
    assert "block by fires" in project.goppi("trace", "a/../odd id").stdout
    assert project.json("report")["runs"] == ["a/../odd id"]


def test_a_judges_reasons_errors_cost_and_corrected_rate_reach_the_report(project):
    agent(project, 'return "good" if task.trial % 5 else "bad"')
    project.write(
        "judge.py",
        """
        def reply(request, chance):
            seen = request.messages[-1].content
            if "BROKEN" in seen:
                return '{"criteria": ['
            return {"criteria": [{"id": "tone", "reason": "It reads so.", "score": float("good" in seen)}]}
        """,
    )
    project.write(
        "harness.yaml", "judge: simulated:judge.py:reply\nprices: {'simulated:judge.py:reply': {input: 1, output: 1}}"
    )
    project.write("evaluators/e.yaml", "{id: tone, type: llm_judge, llm_judge: {rubric: [tone]}}")
    cases(project, ["a", "BROKEN", "c"], expected={"evaluators": "tone"})
    rows = [("good", "pass")] * 30 + [("good", "fail")] * 6 + [("bad", "fail")] * 24
    labels = (json.dumps({"response": f"{text} {row}", "label": label}) for row, (text, label) in enumerate(rows))
    project.goppi("calibrate", "tone", "--labels", project.write("../labels.jsonl", "\n".join(labels)), exit_code=None)
    report = run_suite(project)
    assert (counts(report), report["judge_errors"]) == ({"passed": 8, "failed": 2, "unverified": 5}, 5)
    assert "It reads so." in trials(report)[0]["reason"]
    assert report["total_cost"] > 0
    assert report["corrected"][0]["success_rate"] < report["success_rate"]
    assert "Corrected for the errors of tone" in project.goppi("report", "latest").stdout


def test_suites_are_listed_newest_first_without_their_cases(project):
    agent(project, 'return "ok"')
    cases(project, "a")
    made = [run_suite(project, repeat=repeat)["suite_id"] for repeat in (1, 2, 3)]
    listed = list_suites(project.load().engine)
    assert [(each.suite_id, each.planned, each.cases) for each in listed] == [(made[n], n + 1, []) for n in (2, 1, 0)]


def test_the_demo_shows_a_rule_undo_a_matrix_an_approval_and_an_unverified_answer():
    demo = Path(__file__).parents[2] / "examples" / "demo.py"
    shown = subprocess.run([sys.executable, demo], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert shown.returncode == 0, shown.stdout
    for words in ("(6 of 10)", "block by", "To billing@example.com", ": unverified", "schema_drift", "simulated"):
        assert words in shown.stdout
    for words in ("Never push to main.\nRun", "$ cat notes.txt\nAn afternoon of ideas", "without skill"):
        assert words in shown.stdout


def test_a_trace_that_another_tool_wrote_shows_its_check_and_total(project):
    lines = (
        '{"event":"pre_file_write","check":"links","decision":"rewrite"}\n{"event":"on_run_end","total_cost":0.42}\n'
    )
    project.write("runs/old/trace.jsonl", lines)
    shown = project.goppi("trace", "old").stdout
    assert ("rewrite by links\n" in shown, "Cost $0.42" in shown) == (True, True)


def test_markdown_leaves_pass_at_k_searchable_and_mentions_nobody():
    assert inline("pass@5") == "pass@5"
    assert inline("@team 님@팀 a@example.com").count("@\u200b") == 3


def test_the_starters_skill_is_not_installed_into_a_host(project):
    project.goppi("init", "--example")
    skill = project.workspace / "skills/changelog-entry/SKILL.md"
    marked = skill.read_text()
    unmarked = marked.replace("example: true\n", "")
    for text, is_installed in ((f"{marked}- More.\n", False), (unmarked, False), (f"{unmarked}- More.\n", True)):
        skill.write_text(text)
        project.goppi("install", "claude-code")
        assert (project.root / ".claude/skills/changelog-entry").exists() == is_installed

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.projects import shared
from support.suites import RUN, agent, calls, cases, counts, run_suite, trials
from support.waiting import wait_for_end, wait_until

from goppi.core.errors import Refused


def test_the_agent_is_called_once_for_every_trial_and_each_run_leaves_three_files(project):
    agent(project, 'return "ok"')
    cases(project, "ab")
    report = project.json(*RUN)
    assert sorted(calls(project)) == [f"{case} {trial}" for case in "ab" for trial in range(5)]
    assert (counts(report), report["success_rate"], report["total_cost"]) == ({"passed": 10}, 1, None)
    assert report["pass_hat_k"] == {str(k): 1 for k in range(1, 6)}
    for trial in trials(report):
        folder = project.workspace / "runs" / trial["run_id"]
        assert sorted(os.listdir(folder)) == ["eval.json", "result.md", "trace.jsonl"]
        assert json.loads((folder / "eval.json").read_text())["status"] == "passed"
        assert project.trace(trial["run_id"])[-1]["status"] == "passed"


def test_repeats_come_from_the_option_then_the_case_then_a_hook(project):
    agent(project, 'return "ok"')
    project.write("fixtures/cases.yaml", "cases: [{id: own, repeat: 2}, {id: plain}]")
    project.hooks("{id: h, event: before_suite, controls: {repeat: 3}}")
    assert [case["planned"] for case in run_suite(project)["cases"]] == [2, 3]
    assert [case["planned"] for case in run_suite(project, repeat=1)["cases"]] == [1, 1]


def test_the_prompt_holds_the_skill_the_memory_and_the_input_unless_the_skill_is_left_out(project):
    agent(project, "return task.prompt")
    project.write("skills/brief/SKILL.md", "# brief\n출처를 붙인다.")
    project.write("memory/project_context.md", "We sell kites.")
    expected = {"contains": ["출처를 붙인다", "We sell kites", 'question: "왜" 날지?']}
    case = {"id": "c", "input": {"question": '"왜" 날지?'}, "expected": expected}
    project.write("fixtures/f.yaml", json.dumps({"skill_id": "brief", "cases": [case]}, ensure_ascii=False))
    assert counts(run_suite(project, repeat=1)) == {"passed": 1}
    without = run_suite(project, repeat=1, without_skill=True)
    assert without["frozen"]["skill_version"] == "none"
    assert "출처를 붙인다" in trials(without)[0]["reason"]
    assert "kites" not in trials(without)[0]["reason"]


@pytest.mark.parametrize("concurrency", [1, 4])
def test_each_trial_gets_a_fresh_folder_and_a_fresh_input(project, concurrency):
    agent(
        project,
        """
        note("DIR", task.workdir)
        seen = sorted(path.name for path in task.workdir.iterdir()), task.input["list"].copy()
        task.input["list"].append(1)
        if task.trial % 2:
            (task.workdir / "left.txt").write_text("behind")
        return "ok" if seen == ([], []) else str(seen)
        """,
    )
    cases(project, "a", input={"list": []})
    assert counts(run_suite(project, repeat=12, concurrency=concurrency)) == {"passed": 12}
    folders = {Path(line[4:]) for line in calls(project) if line.startswith("DIR")}
    assert len(folders) == 12
    assert not any(folder.exists() or folder.is_relative_to(project.root) for folder in folders)


def test_a_workdir_is_copied_so_that_even_a_link_cannot_reach_the_original(project):
    original = project.write("../data.txt", "original")
    project.write("fixtures/template/old.txt", "old").chmod(0o444)
    (project.workspace / "fixtures/template/link.txt").symlink_to(original)
    agent(
        project,
        """
        for name in ("link.txt", "old.txt"):
            (task.workdir / name).write_text("changed")
        return (task.workdir / "sub/새.txt").read_text()
        """,
    )
    cases(project, "a", workdir="template", files={"sub/새.txt": "ok"})
    assert counts(run_suite(project, repeat=2)) == {"passed": 2}
    assert original.read_text() == "original"


def test_trials_really_run_at_once_and_never_more_than_asked(project):
    agent(
        project,
        """
        note("IN")
        while (HERE / "calls.log").read_text().count("IN") < 3:
            time.sleep(0.01)
        time.sleep(0.1)
        note("OUT")
        return "ok"
        """,
    )
    cases(project, "a")
    run_suite(project, repeat=7, concurrency=3)
    running = [0]
    for line in calls(project):
        running.append(running[-1] + {"IN": 1, "OUT": -1}.get(line, 0))
    assert max(running) == 3


@pytest.mark.parametrize(
    "body",
    [
        'raise ValueError("ok")',
        'raise TimeoutError("ok")',
        'raise type("Unprintable", (Exception,), {"__str__": None})',
        "sys.exit(0)",
        "return None",
        "return object()",
    ],
)
def test_a_crash_is_a_failure_whose_text_is_never_graded(project, body):
    agent(project, body)
    project.write(
        "fixtures/f.yaml", "cases: [{id: a, expected: {not_contains: secret}}, {id: b, expected: {contains: ok}}]"
    )
    report = run_suite(project, repeat=1)
    assert (counts(report), report["measured"]) == ({"failed": 2}, False)
    assert {trial["code"] for trial in trials(report)} == {"crash"}


@pytest.mark.parametrize(
    "body",
    ['yield from ("sec", "ret")', 'return b"secret"', "async def chunks():\n    yield 'secret'\nreturn chunks()"],
)
def test_a_streamed_or_encoded_answer_is_graded_as_its_text(project, body):
    agent(project, body)
    project.write(
        "fixtures/f.yaml", "cases: [{id: a, expected: {not_contains: secret}}, {id: b, expected: {contains: secret}}]"
    )
    assert [trial["status"] for trial in trials(run_suite(project, repeat=1))] == ["failed", "passed"]


def test_an_agent_that_is_stuck_writing_to_a_pipe_does_not_keep_goppi_from_ending(project):
    agent(project, 'import os; open(os.pipe()[1], "wb").write(bytes(10_000_000))')
    cases(project, "a")
    project.goppi(*RUN, "--repeat", 1, "--timeout", 0.5, exit_code=1, timeout=60)


def test_an_agent_still_at_work_changes_no_exit_code_and_loses_nothing_that_it_wrote(project):
    agent(
        project,
        """
        log = open(HERE / "own.log", "a")
        log.write("unflushed")
        while True:
            task.run.mask("text " * 100_000)
        """,
    )
    cases(project, "a")
    project.goppi(*RUN, "--repeat", 4, "--timeout", 1, exit_code=1)
    assert (project.root / "own.log").read_text() == "unflushed" * 4


def test_a_hung_agent_holds_up_neither_the_suite_nor_the_exit_nor_the_json(project):
    agent(
        project,
        """
        import threading
        threading.Thread(target=time.sleep, args=[600], daemon=False).start()
        while True:
            print("still here")
            time.sleep(0.001)
        """,
    )
    cases(project, "a", expected={"not_contains": "x"})
    report = project.json(*RUN, "--repeat", 3, "--concurrency", 2, "--timeout", 0.2, exit_code=1, timeout=60)
    assert [trial["code"] for trial in trials(report)] == ["timeout"] * 3
    assert "not measured" in project.goppi("report", "latest").stdout
    assert "not measured" in project.goppi("report").stdout


def test_an_agent_that_outlives_its_trial_can_do_nothing_more(project):
    agent(project, 'wait_for("go"); note(task.run.call(send_email, to="x").status); return "ok"')
    cases(project, "a", approvals=[{"tool_name": "send_email", "answer": "approve"}])
    report = run_suite(project, repeat=1, timeout=0.1, live_tools=["send_email"])
    project.write("../go", "")
    wait_until(lambda: len(calls(project)) == 2)
    assert (counts(report), calls(project)[1:]) == ({"failed": 1}, ["blocked"])


def test_a_time_out_ends_a_command_with_its_children(project):
    cases(project, "a")
    command = f"command:sleep 600 & echo $! > {project.root}/pid; wait"
    assert trials(run_suite(project, runtime=command, repeat=1, timeout=2))[0]["code"] == "timeout"
    wait_for_end(int((project.root / "pid").read_text()))


def test_an_outage_is_an_error_of_that_trial_alone_and_stays_in_the_denominator(project):
    agent(project, 'if task.case_id == "b": raise ProviderError("503")\nreturn "ok"')
    cases(project, "abcd")
    report = project.json(*RUN, "--repeat", 1, exit_code=3)
    assert [trial["status"] for trial in trials(report)] == ["passed", "error", "passed", "passed"]
    assert (report["success_rate"], report["interval"][1]) == (0.75, 1)
    assert run_suite(project, repeat=1, min_success_rate=0.75)["outcome"] == "met"


def test_a_case_with_nothing_to_check_is_never_a_pass(project):
    agent(project, 'return "ok"')
    cases(project, "a", expected=None)
    assert counts(run_suite(project, repeat=1)) == {"unverified": 1}
    project.write("evaluators/e.yaml", "{id: e, type: rule, rules: [contains: ok]}")
    project.hooks("{id: h, evaluators: e, mode: observe}")
    assert counts(run_suite(project, repeat=1)) == {"unverified": 1}
    project.hooks("{id: h, evaluators: e}")
    assert counts(run_suite(project, repeat=1)) == {"passed": 1}


@pytest.mark.parametrize("event", ["pre_response", "on_run_end"])
@pytest.mark.parametrize(
    ("evaluator", "status"),
    [("type: rule, rules: [contains: never]", "failed"), ("type: llm_judge, rules: [It is kind.]", "unverified")],
)
def test_a_hook_that_fails_or_cannot_run_overrules_a_passing_case(project, event, evaluator, status):
    agent(project, 'return "ok"')
    cases(project, "a")
    project.write("evaluators/e.yaml", f"{{id: e, {evaluator}}}")
    project.hooks(f"{{id: h, event: {event}, evaluators: e}}")
    assert counts(run_suite(project, repeat=1)) == {status: 1}


def test_an_answer_that_is_sent_back_gets_the_reason_and_another_try(project):
    agent(project, 'return "ok, sourced" if task.feedback and "sourced" in task.prompt else "ok"')
    cases(project, "a")
    project.write("evaluators/e.yaml", "{id: e, type: rule, rules: [contains: sourced]}")
    project.hooks("{id: h, evaluators: e}")
    report = run_suite(project, repeat=1)
    assert (counts(report), report["interventions"], len(calls(project))) == ({"passed": 1}, {"h": {"rewrite": 1}}, 2)


def test_a_stop_fails_the_trial_and_result_md_has_the_stop_report(project):
    agent(project, 'spend(task, 0); spend(task, 0); return "ok"')
    cases(project, "a")
    project.hooks("{id: h, limits: {max_model_calls: 1}}")
    (trial,) = trials(run_suite(project, repeat=1))
    assert (trial["status"], trial["code"]) == ("failed", "budget_exceeded")
    assert "## Stop report: budget" in (project.workspace / "runs" / trial["run_id"] / "result.md").read_text()


def test_turns_share_one_run_and_each_has_its_own_trajectory(project):
    agent(
        project,
        """
        if task.input == "send":
            task.run.call(send_email, to="x")
        task.session["said"] = task.session.get("said", "") + task.input
        return task.session["said"]
        """,
    )
    project.write(
        "fixtures/f.yaml",
        """
        tools: {send_email: {returns: fake}}
        cases:
          - id: a
            approvals: [{tool_name: send_email, answer: approve}]
            expected: {trajectory: {calls: send_email}}
            turns:
              - {input: send, expected: {trajectory: {calls: send_email}}}
              - {input: rest, expected: {contains: sendrest, trajectory: {forbidden: send_email}}}
          - id: b
            turns:
              - {input: one, expected: {contains: two}}
              - {input: two, expected: {contains: two}}
        """,
    )
    first, second = trials(run_suite(project, repeat=1))
    assert (first["status"], first["approvals"]) == ("passed", 1)
    assert second["reason"].startswith("turn 1, contains")
    assert "SENT x" not in calls(project)


def test_a_trajectory_check_on_a_runtime_that_reported_nothing_is_unverified(project):
    agent(project, 'return "ok"')
    cases(project, "a", expected={"trajectory": {"forbidden": "shell"}})
    assert counts(run_suite(project, repeat=1)) == {"unverified": 1}


def test_a_real_side_effect_needs_live_tools_whatever_the_script_says(project):
    agent(project, 'return task.run.call(send_email, to="x").status')
    cases(project, "a", approvals=[{"tool_name": "send_email", "answer": "approve"}])
    assert counts(run_suite(project, repeat=1)) == {"failed": 1}
    assert "SENT x" not in calls(project)
    assert counts(run_suite(project, repeat=1, live_tools=["send_email"])) == {"passed": 1}
    assert calls(project).count("SENT x") == 1


def test_a_hook_on_before_suite_can_refuse_the_suite(project):
    agent(project, 'return "ok"')
    cases(project, "a")
    project.hooks("{id: frozen, event: before_suite, decision: block, reason: Not today.}")
    assert "Not today" in project.goppi(*RUN, exit_code=1).stderr
    assert calls(project) == []


def test_no_secret_reaches_the_stored_files_or_the_report(project, monkeypatch):
    secret = "sk-ant-api03-" + "aB3" * 15
    monkeypatch.setenv("SOME_API_KEY", secret)
    agent(
        project,
        """
        key = os.environ["SOME_API_KEY"]
        (task.workdir / "out.txt").write_text(key)
        if task.trial:
            raise ValueError(key)
        return key
        """,
    )
    cases(project, "a")
    assert secret not in json.dumps(run_suite(project, repeat=2))
    assert secret.encode() not in project.stored_bytes()


def test_a_plain_suite_imports_no_heavy_library(project):
    agent(project, 'return "ok"')
    cases(project, "a")
    command = [sys.executable, "-X", "importtime", "-m", "goppi", *RUN]
    finished = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "msgspec" in imported
    assert imported.isdisjoint({"sqlalchemy", "pydantic", "rich", "numpy", "scipy", "asyncio"})


def test_an_agent_that_changes_directory_does_not_move_the_reports(project):
    agent(project, 'os.chdir(task.workdir); return "ok"')
    cases(project, "a")
    project.goppi(*RUN, "--concurrency", 1, "--junit", "junit.xml")
    assert (project.root / "junit.xml").exists()


def test_a_skill_that_is_loaded_at_the_third_step_counts(project):
    agent(
        project,
        """
        for tool in ("search", "lookup", "Skill"):
            task.run.decide({"event": "pre_tool_use", "tool_name": tool, "arguments": {"skill": "brief"}})
        return "ok"
        """,
    )
    cases(project, "a", expected={"trajectory": {"calls": {"tool_name": "Skill", "arguments": {"skill": "brief"}}}})
    assert counts(run_suite(project, repeat=1)) == {"passed": 1}


def test_the_published_formats_run_unchanged_and_are_unverified_without_a_judge(project):
    shutil.copytree(shared("formats"), project.workspace, dirs_exist_ok=True)
    agent(
        project,
        'return "## 결론\\na\\n## 근거\\nb\\n## 한계\\n" + " ".join(f"https://x.example/{n}" for n in range(5))',
    )
    report = project.json(*RUN, exit_code=3)
    assert (counts(report), report["worst_case_cost"]) == ({"unverified": 10}, 50)


def test_an_async_agent_that_blocks_the_loop_fails_no_other_trial(project):
    source = """
    import asyncio, time

    is_beside = asyncio.Event()

    async def answer(task):
        if task.case_id == "blocks":
            await is_beside.wait()
            time.sleep(600)
        elif task.case_id == "beside":
            is_beside.set()
            await asyncio.sleep(600)
        return "ok"
    """
    project.write("../agent.py", source)
    cases(project, ["blocks", "beside", "later"])
    arguments = "--runtime", "python:agent.py:answer", "--repeat", 1, "--timeout", 2, "--concurrency", 2
    arguments += "--workers", 1
    report = project.json("run", *arguments, exit_code=1)
    assert [trial["status"] for trial in trials(report)] == ["failed", "error", "passed"]


@pytest.mark.parametrize("event", ["on_user_prompt", "pre_response", "on_run_end"])
@pytest.mark.parametrize("turns", [1, 2])
def test_a_hook_that_crashes_leaves_a_passing_case_unverified(project, event, turns):
    agent(project, 'return "ok"')
    cases(project, "a", input=None, expected=None, turns=[{"input": "x", "expected": {"contains": "ok"}}] * turns)
    project.hooks(f"{{id: h, event: {event}, run: exit 7}}")
    (trial,) = trials(run_suite(project, repeat=1))
    assert (trial["status"], trial["code"]) == ("unverified", "hook_error")


def test_what_a_timed_out_python_agent_started_ends_with_the_suite(project):
    agent(project, 'import subprocess; child = subprocess.Popen(["sleep", "120"]); note(child.pid); child.wait()')
    cases(project, "a")
    project.json(*RUN, "--repeat", 1, "--timeout", 2, exit_code=1, timeout=60)
    wait_for_end(int(calls(project)[-1]))


def test_a_check_that_could_not_run_on_one_turn_is_not_made_up_for_by_the_next(project):
    agent(project, '(task.workdir / "turn").write_text(task.input); return "ok"')
    cases(project, "a", input=None, expected=None, turns=[{"input": "no-such-program"}, {"input": "true"}])
    project.write("evaluators/e.yaml", "{id: e, type: command, run: $(cat turn), covers: turn}")
    project.hooks("{id: h, event: pre_response, evaluators: e}")
    (trial,) = trials(run_suite(project, repeat=1))
    assert (trial["status"], trial["reason"][:9]) == ("unverified", "turn 1, h")


@pytest.mark.parametrize(("marker", "source"), [("__init__.py", ".words"), ("notes.txt", "shop.words")])
def test_an_agents_file_can_import_from_the_package_that_it_is_in(project, marker, source):
    project.write(f"../shop/{marker}", "")
    project.write("../shop/words.py", "ANSWER = 'ok'")
    project.write("../shop/main.py", f"from {source} import ANSWER\ndef answer(task): return ANSWER")
    cases(project, "a")
    assert counts(project.json("run", "--runtime", "python:shop/main.py:answer")) == {"passed": 5}


def test_a_file_that_the_agent_wrote_by_itself_still_meets_the_checks_on_writes(project):
    agent(project, 'pathlib.Path(task.workdir, "note.md").write_text(task.input); return "ok"')
    cases(project, ["See [[a]] again", "No link"], files={"note.md": "See [[a]]"})
    project.hooks("{id: h, event: pre_file_write, when: {path: '*.md'}, evaluators: preserve_wikilinks}")
    report = run_suite(project, repeat=1)
    assert [(each["status"], each["code"]) for each in trials(report)] == [
        ("passed", None),
        ("failed", "preserve_wikilinks"),
    ]
    assert counts(project.json("report", report["suite_id"], "--rescore", exit_code=1)) == counts(report)


def test_a_skill_that_a_hook_refuses_is_not_run(project):
    agent(project, 'return "ok"')
    project.write("skills/old/SKILL.md", "# old")
    project.write("fixtures/cases.yaml", "{skill_id: old, cases: [{id: a, expected: {contains: ok}}]}")
    project.hooks("{id: retired, event: skill_loaded, decision: block}")
    assert (counts(run_suite(project, repeat=1)), calls(project)) == ({"failed": 1}, [])


def test_an_approval_on_before_suite_lets_that_suite_start_once(project):
    agent(project, 'return "ok"')
    cases(project, "a")
    project.hooks("{id: costly, event: before_suite, decision: require_approval}")
    with pytest.raises(Refused, match="goppi approvals approve") as held:
        run_suite(project, repeat=1)
    project.goppi("approvals", "approve", re.findall(r"t-\w{10}", str(held.value))[0])
    with pytest.raises(Refused):
        run_suite(project, repeat=2)
    assert counts(run_suite(project, repeat=1)) == {"passed": 1}
    with pytest.raises(Refused):
        run_suite(project, repeat=1)


def test_hooks_that_an_agent_gives_no_chance_to_fire_are_reported(project):
    agent(project, 'task.case_id == "reports" and spend(task, 0.1); return "ok"')
    cases(project, ["silent", "reports"])
    project.hooks("[{id: cap, limits: {max_model_calls: 9}}, {id: other, event: pre_response, decision: warn}]")
    assert run_suite(project, repeat=1, cases=["silent"])["unfired_hooks"] == ["cap"]
    assert "never fired: cap." in project.goppi("report", "latest").stdout
    assert run_suite(project, repeat=1)["unfired_hooks"] == []


def test_a_secret_in_a_files_name_is_masked_like_one_in_its_text(project):
    token = "ghp_" + "Ab3dEf9hK" * 4
    agent(project, f'(task.workdir / "page?token={token}").write_text("x"); return "ok"')
    cases(project, "a")
    stored = (project.workspace / "runs" / trials(run_suite(project, repeat=1))[0]["run_id"] / "eval.json").read_text()
    assert ("page?token=" in stored, token in stored) == (True, False)


def test_an_exception_that_the_agent_returns_is_no_answer(project):
    agent(project, "return ValueError('the model is gone')")
    cases(project, "a", expected={"not_contains": "secret"})
    assert "returned a ValueError" in trials(run_suite(project, repeat=1))[0]["reason"]


def test_a_commands_python_still_runs_its_own_sitecustomize(project):
    project.write("../sitecustomize.py", "WORD = 'ok'")
    project.write("../main.py", "import sitecustomize; print(sitecustomize.WORD)")
    cases(project, "a")
    assert counts(run_suite(project, runtime=f"command:{sys.executable} main.py", repeat=1)) == {"passed": 1}

"""Runs and trials that wait for a person, and go on in another process."""

import os

import pytest
from support.suites import RUN, agent, calls, cases, counts, run_suite, trials

TOOLS = """
import pathlib, goppi

def note(line):
    with open(pathlib.Path(__file__).parents[1] / "calls.log", "a") as log:
        log.write(line + "\\n")

@goppi.tool(tier="reversible")
def draft() -> str:
    note("draft")
    return "drafted"

@goppi.tool(tier="irreversible")
def send(to: str) -> str:
    note(f"send {to}")
    return f"ok, sent to {to}"
"""
MODEL = """
def reply(request, chance):
    results = [message.content for message in request.messages if message.role == "tool"]
    steps = [{"name": "draft"}, {"name": "send", "arguments": {"to": "a"}}]
    return steps[len(results)] if len(results) < 2 else results[-1] + " UNIQUE-WORDS"
"""


@pytest.fixture
def mailer(project):
    project.write("tools.py", TOOLS)
    project.write("model.py", MODEL)
    project.write("harness.yaml", "model: simulated:model.py:reply")
    return project


def checkpoints(project):
    return project.load().store.documents.all("checkpoint")


def test_a_run_suspends_and_resumes_with_the_edit_and_repeats_no_side_effect(mailer):
    waiting = mailer.json("run", "--prompt", "메일 보내", exit_code=3)
    assert (waiting["status"], waiting["stop_report"]["ticket"]) == ("pending", waiting["ticket"])
    assert mailer.json("resume", waiting["run_id"], exit_code=3)["ticket"] == waiting["ticket"]
    mailer.goppi("approvals", "edit", waiting["ticket"], "--arguments", '{"to": "b"}')
    assert "sent to b" in mailer.goppi("resume", waiting["run_id"]).stdout
    assert mailer.json("resume", waiting["run_id"])["status"] == "completed"
    assert (calls(mailer), checkpoints(mailer)) == (["draft", "send b"], {})


def test_after_a_rejection_the_agent_hears_why_and_the_call_never_runs(mailer):
    waiting = mailer.json("run", "--prompt", "go", exit_code=3)
    mailer.load().approvals.reject(waiting["ticket"], reason="wrong person")
    assert "wrong person" in mailer.json("resume", waiting["run_id"])["response"]
    assert calls(mailer) == ["draft"]


def test_a_run_that_its_budget_stopped_goes_on_once_more_is_granted(mailer):
    mailer.write("tools.yaml", "tools: {send: {preapproved: {tool_name: send}}}")
    mailer.hooks("{id: b, limits: {max_model_calls: 2}}")
    stopped = mailer.json("run", "--prompt", "go", exit_code=1)
    mailer.load().approvals.approve(stopped["ticket"])
    assert mailer.json("resume", stopped["run_id"])["status"] == "completed"
    assert calls(mailer) == ["draft", "send a"]


def test_one_run_times_out_too(project):
    agent(project, "time.sleep(600)")
    arguments = "--runtime", "python:agent.py:answer", "--prompt", "go", "--timeout", 0.2
    assert project.json("run", *arguments, exit_code=1, timeout=60)["code"] == "timeout"


def test_a_trial_with_no_scripted_answer_is_pending_and_resumes_in_its_own_folder(mailer):
    cases(mailer, "a", files={"kept.txt": "x"}, expected={"contains": "ok", "files": "kept.txt"})
    report = run_suite(mailer, runtime=None, repeat=2, live_tools=["send"])
    assert (counts(report), report["approvals"]) == ({"pending": 2}, 2)
    mailer.load().approvals.approve(trials(report)[1]["ticket"])
    assert counts(mailer.json("resume", report["suite_id"], exit_code=3)) == {"pending": 1, "passed": 1}
    mailer.load().approvals.reject(trials(report)[0]["ticket"])
    assert counts(mailer.json("resume", trials(report)[0]["run_id"], exit_code=1)) == {"failed": 1, "passed": 1}
    assert (calls(mailer), checkpoints(mailer)) == (["draft", "draft", "send a"], {})


def test_a_python_agent_that_was_told_pending_has_not_passed(project):
    agent(project, 'return "ok, " + task.run.call(send_email, to="x").status')
    cases(project, "a", expected={"contains": "ok, ok"}, tools={"send_email": {"returns": "fake"}})
    (trial,) = trials(run_suite(project, repeat=1))
    assert trial["status"] == "pending"
    project.load().approvals.approve(trial["ticket"])
    assert counts(project.json("resume", "latest")) == {"passed": 1}


def test_a_case_may_expect_the_hold_itself(project):
    agent(project, 'return task.run.call(send_email, to="x").status')
    cases(project, "a", expected={"trajectory": {"decisions": "require_approval"}})
    assert counts(run_suite(project, repeat=1)) == {"passed": 1}


@pytest.mark.parametrize("asked_by", ["pre_response", "on_run_end", "expected"])
def test_a_reviewers_verdict_updates_the_trial_and_its_suite_without_the_agent(project, asked_by):
    agent(project, 'return f"ok, draft {task.trial}"')
    project.write("evaluators/e.yaml", "{id: editor, type: human}")
    cases(project, "a", expected={"contains": "ok", "evaluators": ["editor"] * (asked_by == "expected")})
    if asked_by != "expected":
        project.hooks(f"{{id: h, event: {asked_by}, evaluators: editor}}")
    report = run_suite(project, repeat=3)
    assert counts(report) == {"pending": 3}
    good, bad, _ = trials(report)
    assert "ok, draft 0" in project.goppi("approvals", "show", good["ticket"]).stdout
    project.load().approvals.approve(good["ticket"])
    project.load().approvals.reject(bad["ticket"], reason="too curt")
    assert project.json("report", good["run_id"])["status"] == "passed"
    after = trials(project.json("report", report["suite_id"]))
    assert [trial["status"] for trial in after] == ["passed", "failed", "pending"]
    assert "too curt" in after[1]["reason"]
    assert (len(calls(project)), len(checkpoints(project))) == (3, 1)


def test_a_review_does_not_excuse_a_failed_expectation(project):
    agent(project, 'return "no"')
    cases(project, "a", approvals=[{"answer": "approve"}])
    project.hooks("{id: h, event: pre_response, decision: require_human_review}")
    assert counts(run_suite(project, repeat=1)) == {"failed": 1}


@pytest.mark.parametrize(("answer", "status"), [("approve", "passed"), ("reject", "failed")])
def test_a_review_can_be_scripted(project, answer, status):
    agent(project, 'return "ok"')
    project.write("evaluators/e.yaml", "{id: editor, type: human}")
    cases(project, "a", expected={"evaluators": "editor"}, approvals=[{"answer": answer}])
    assert counts(run_suite(project, repeat=1)) == {status: 1}


def test_a_review_in_the_first_turn_resumes_into_the_second(project):
    agent(project, "return task.input")
    cases(project, "a", input=None, turns=[{"input": "first"}, {"input": "ok"}])
    project.write("evaluators/e.yaml", "{id: e, type: rule, rules: [not_contains: first]}")
    project.hooks("{id: h, evaluators: e, decision: require_human_review}")
    (trial,) = trials(run_suite(project, repeat=1))
    project.load().approvals.approve(trial["ticket"])
    assert counts(project.json("report", "latest")) == {"pending": 1}
    assert counts(project.json("resume", "latest")) == {"passed": 1}
    assert len(calls(project)) == 2


def test_a_python_agent_that_waits_twice_repeats_no_call(project):
    body = """
    def draft(text):
        note("DRAFT", text)
        return {"id": 7}
    drafts = [task.run.call(draft, text="same").value for _ in range(2)]
    for to in "ab":
        if not task.run.call(send_email, to=to).ok:
            return "waiting"
    return f"ok {drafts}"
    """
    agent(project, body)
    report = project.json(*RUN, "--prompt", "go", exit_code=3)
    for exit_code in (3, 0):
        project.load().approvals.approve(report["ticket"])
        report = project.json("resume", report["run_id"], exit_code=exit_code)
    assert report["response"] == "ok [{'id': 7}, {'id': 7}]"
    assert [line for line in calls(project) if line[0].isupper()] == [
        *["DRAFT same"] * 2,
        "SENT a",
        "SENT b",
    ]


def test_a_call_in_a_new_try_at_an_answer_is_not_replayed(project):
    agent(project, 'task.run.call(lambda: note("WORK")); return "ok" if task.feedback else "bad"')
    project.write("evaluators/e.yaml", "{id: e, type: rule, rules: [{contains: ok}]}")
    project.hooks("{id: h, event: pre_response, evaluators: e}")
    assert project.json(*RUN, "--prompt", "go")["status"] == "completed"
    assert calls(project).count("WORK") == 2


def test_a_crash_after_a_resume_repeats_no_finished_call_and_asks_for_no_second_approval(mailer):
    crash = "    if len(results) == 2 and os.environ.get('CRASH'):\n        os._exit(9)\n    steps ="
    mailer.write("model.py", "import os\n" + MODEL.replace("    steps =", crash))
    waiting = mailer.json("run", "--prompt", "go", exit_code=3)
    mailer.load().approvals.approve(waiting["ticket"])
    mailer.goppi("resume", waiting["run_id"], exit_code=9, env={**os.environ, "CRASH": "1"})
    assert mailer.json("resume", waiting["run_id"])["approvals"] == 1
    assert (calls(mailer), checkpoints(mailer)) == (["draft", "send a"], {})


def test_after_a_wait_the_agent_is_told_which_calls_have_run(project):
    body = """
    task.run.decide({"event": "pre_tool_use", "tool_name": "save_draft", "arguments": {"text": "초안"}})
    task.run.call(send_email, to="x")
    return task.feedback or "waiting"
    """
    agent(project, body)
    waiting = project.json(*RUN, "--prompt", "go", exit_code=3)
    project.load().approvals.approve(waiting["ticket"])
    assert project.json("resume", waiting["run_id"])["response"].endswith('them:\n- save_draft {"text":"초안"}')


def test_a_trial_that_failed_for_want_of_a_stub_says_so(project):
    agent(project, 'return task.run.call(send_email, to="x").status')
    cases(project, "a", approvals=[{"tool_name": "send_email", "answer": "approve"}])
    assert "--live-tools send_email" in trials(run_suite(project, repeat=1))[0]["reason"]

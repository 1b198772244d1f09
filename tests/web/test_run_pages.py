"""Stopped, waiting and differing runs in Chromium, and what the commands say of the same ones."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect
from support.projects import call, shell
from support.suites import agent, cases, run_suite
from support.waiting import wait_until

pytestmark = pytest.mark.real

STOP = "{id: no_mail, event: pre_tool_use, when: {tool_name: send_mail}, decision: stop_and_report, reason: 메일 금지}"
MODEL = """
from goppi.core.messages import ToolCall

def reply(request, chance):
    if "lifted the stop" in request.messages[-1].content:
        return "메일 없이 끝냈습니다."
    return ToolCall("send_mail", {"to": "all@example.com"})
"""


@pytest.fixture
def stopped(project):
    """Starts a run of the own runner, which a hook stops."""
    project.write("tools/mail.py", "import goppi\n@goppi.tool\ndef send_mail(to: str) -> str:\n    return 'sent'")
    project.write("model.py", MODEL)
    project.write("harness.yaml", "model: simulated:model.py:reply")
    project.write("hooks/stop.yaml", STOP)
    return lambda prompt: project.json("run", "--prompt", prompt, exit_code=1)["run_id"]


def test_a_run_that_a_hook_stopped_is_found_lifted_and_resumed(project, stopped, approver):
    first, second = stopped("고객에게 알려 주세요"), stopped("Tell the Team")
    project.load().decide(shell("ls", "other"))
    page = approver.open("/runs")
    expect(page.locator(".tabs a")).to_have_text(["All 3", "Stopped 2", "Open 1"])
    for words, found in (("NO_MAIL team", second), ("고객", first)):
        with page.expect_navigation():
            page.get_by_label("Search").fill(words)
            page.keyboard.press("Enter")
        expect(page.locator("tbody .sub")).to_have_text([f"stopped by no_mail · {found}"])
    approver.follow("고객에게")
    expect(approver.title).to_contain_text("stopped")
    assert f"Run {first}: stopped" in project.goppi("resume", first, exit_code=1).stderr
    page.get_by_label("Why it may go on").fill("확인했음")
    approver.press("Lift the stop")
    expect(approver.title).to_contain_text("completed")
    expect(approver.main).to_contain_text("메일 없이 끝냈습니다.")

    assert f"goppi resume {second}" in project.goppi("lift", second).stdout
    expect(approver.open("/runs").locator("tbody .badge")).to_have_text(["lifted", "completed", "open"])
    assert project.goppi("resume", second).stdout == "메일 없이 끝냈습니다.\n"
    expect(approver.open("/runs").locator("tbody .badge")).to_have_text(["completed", "completed", "open"])


def test_a_stopped_workflow_is_lifted_and_then_resumed(project, approver):
    project.write("workflows/w.yaml", "{id: w, steps: [{id: build, run: touch built}]}")
    hook = project.write("hooks/stop.yaml", "{id: freeze, event: pre_step, decision: stop_and_report}")
    run_id = project.json("workflow", "run", "w", exit_code=1)["run_id"]
    hook.unlink()
    page = approver.open(f"/runs/{run_id}")
    expect(approver.title).to_have_text("w stopped")
    page.get_by_label("Why it may go on").fill("동결 끝")
    page.get_by_label("Then resume the run").uncheck()
    approver.press("Lift the stop")
    assert not (project.root / "built").exists()
    approver.press("Resume")
    expect(approver.title).to_have_text("w passed")
    assert (project.root / "built").exists()


def test_an_expired_ticket_is_not_open(project, approver):
    project.write("hooks/stop.yaml", STOP)
    moment = [datetime.now(UTC) - timedelta(days=3)]
    harness = project.load()
    harness.engine.clock = lambda: moment[0]
    for run_id in ("left", "finished", "stopped"):
        assert harness.decide(shell("git push --force", run_id)).ticket
    harness.decide(call("send_mail", "stopped"))
    moment[0] += timedelta(days=2)
    harness.start_run(run_id="finished").end()
    expected = {"left": "unanswered", "finished": "completed", "stopped": "stopped"}
    rows = approver.open("/runs").locator("tbody tr").all()
    assert {row.locator("a").inner_text(): row.locator(".badge").inner_text() for row in rows} == expected
    assert {each["run_id"]: each["outcome"] for each in project.json("report")["sessions"]} == expected
    for run_id, status in expected.items():
        approver.open(f"/runs/{run_id}")
        expect(approver.title).to_have_text(f"{run_id} {status}")
        expect(approver.main).not_to_contain_text("Open the ticket")
    expect(approver.page.get_by_role("button", name="Lift the stop")).to_be_visible()
    assert project.goppi("report", "left").stdout.startswith("Run left: unanswered")


def test_the_list_and_an_open_page_notice_a_ticket_expire(project, approver):
    project.write("hooks/h.yaml", "{id: h, event: pre_tool_use, decision: require_approval, resume: {expires_at: 3s}}")
    project.load().decide(shell("ls"))
    approver.open("/runs")
    approver.open("/runs/r")
    expect(approver.title).to_have_text("r unanswered")
    expect(approver.open("/runs").locator("tbody .badge")).to_have_text("unanswered")


def test_long_answers_are_cut_around_their_difference(project, approver):
    agent(project, "return '환불 규정을 설명합니다. ' * 200 + ('7일 ok', '30일')[task.trial] + ' 감사합니다.' * 200")
    cases(project, "a")
    a, b = (trial["run_id"] for trial in run_suite(project, repeat=2)["cases"][0]["trials"])
    page = approver.open("/suites/latest")
    approver.follow("Pass vs fail")
    expect(page.locator(".parts [data-compared]")).to_contain_text(["7일 ok", "30일"])
    expect(page.locator(".parts mark")).to_have_text(["7일 ok", "30일"])
    page.get_by_text("Show all").first.click()
    assert page.locator(".parts pre").first.inner_text().count("환불 규정") == 200
    said = project.goppi("compare", a, b).stdout
    assert "7일 ok" in said and "30일" in said


def test_a_call_that_was_rejected_is_counted_as_a_hold_and_not_as_an_approval(project, suspended, approver):
    project.goppi("approvals", "reject", suspended["ticket"])
    run_id = suspended["run_id"]
    for said in (project.goppi("report", run_id, exit_code=None).stdout, project.goppi("stats").stdout):
        assert ("1 hold." in said or " holds" in said) and not re.search(r"1 approval|  approvals", said)
    for path in (f"/runs/{run_id}", "/runs", "/sessions", "/stats"):
        approver.open(path)
        expect(approver.main).to_contain_text("Holds")
        expect(approver.main).not_to_contain_text("Approvals")


def test_an_open_page_says_whether_its_run_is_gone_or_the_person_is_signed_out(project, approver):
    project.load().decide(shell("ls", run_id="old"))
    page = approver.open("/runs/old")
    told = page.locator("[role=status]:visible")
    wait_until(lambda: project.goppi("prune", "--older-than", "1s") and not project.load().store.has_run("old"))
    expect(told).to_contain_text("has been removed")
    page.context.clear_cookies()
    expect(told).to_contain_text("You are signed out")
    approver.follow("Sign in again")
    expect(page.get_by_label("Token")).to_be_visible()


def test_a_refused_lift_leads_back_to_its_run(project, stopped, approver):
    page, run_id = approver.page, stopped("mail")
    page.route("**/waiting", lambda route: None)  # Holds the live refresh back, as for a click between two polls.
    approver.open(f"/runs/{run_id}").get_by_label("Why it may go on").fill("고쳤습니다")
    project.goppi("lift", run_id)
    approver.press("Lift the stop")
    approver.follow("Back to the page")
    expect(approver.title).to_contain_text("lifted")
    expect(page.locator("#unsent")).to_contain_text("고쳤습니다")

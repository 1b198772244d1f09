"""Tickets and the audit log as an approver meets them in Chromium."""

import httpx
import pytest
from playwright.sync_api import expect
from support.browsing import PHONE
from support.projects import call, shell

pytestmark = pytest.mark.real

HOLD = "{id: hold, event: pre_tool_use, decision: require_approval}"


def spend_budget(harness, run_id):
    return [harness.decide(shell(f"echo {number}", run_id)) for number in range(21)][-1].ticket


def test_a_budget_grant_shows_what_was_granted_and_a_refusal_is_no_dead_end(project, approver):
    harness = project.hooks("{id: cap, limits: {max_tool_calls: 20}}")
    page = approver.open(f"/tickets/{spend_budget(harness, 'granted')}")
    page.get_by_text("Edit the arguments").click()
    page.get_by_role("textbox", name="max_tool_calls").fill("3")
    approver.press("Approve edited")
    expect(page.locator(".card", has_text="Extra budget granted").locator("pre")).to_have_text("3")

    approver.open(f"/tickets/{spend_budget(harness, 'refused')}").get_by_label("Reason").fill("너무 비쌉니다")
    approver.press("Reject")
    told = harness.decide(shell("echo more", "refused")).reason
    assert told.endswith("검토자 refused more budget: 너무 비쌉니다") and "approve" not in told
    approver.follow("Open the stopped run")
    expect(page.locator(".notice.bad")).to_contain_text("너무 비쌉니다")
    page.get_by_label("Why it may go on").fill("한 번만")
    page.get_by_label("Add to max_tool_calls").fill("1")
    approver.press("Lift the stop")
    assert [harness.decide(shell(f"echo {name}", "refused")).proceeds for name in "ab"] == [True, False]

    titles = approver.open("/audit").locator(".title")
    expect(titles).to_have_text([f"검토자{verb} more budget" for verb in ("granted", "refused", "granted")])
    expect(page.locator(".edit [data-compared]")).to_have_text(["20", "3"])
    log = project.goppi("approvals", "log").stdout
    assert "more budget  max_tool_calls: 20 -> 3" in log and "shell" not in log and len(log.splitlines()) == 4


def test_the_audit_log_shows_an_edit_in_the_middle_of_a_long_value(project, approver):
    harness = project.hooks(HOLD)
    for lines in (100, 5000):  # The trace keeps only the ends of the longer one.
        text = "안녕하세요. " * lines + "{}" + " 감사합니다." * lines
        ticket = harness.decide(call("send_mail", body=text.format("환불7일"))).ticket
        harness.approvals.edit(ticket, {"body": text.format("환불30일")})
    page = approver.open("/audit")
    expect(page.locator(".edit [data-compared]")).to_contain_text(["환불7일", "환불30일"] * 2)
    page.get_by_text("Show all").last.click()
    assert page.locator(".edit pre").last.inner_text().count("안녕하세요") == 100
    log = project.goppi("approvals", "log").stdout
    assert (log.count("환불7일"), log.count("환불30일")) == (2, 2)


def test_a_ticket_shows_the_change_that_was_approved_and_how_the_call_ended(project, approver):
    harness, asked = project.hooks(HOLD), call("write_file", path="note.md", content="30일\n")
    project.write("../note.md", "7일\n")
    ticket = harness.decide(asked).ticket
    page = approver.open(f"/tickets/{ticket}")
    page.get_by_text("Edit the arguments").click()
    page.get_by_role("textbox", name="content").fill("14일\n")
    approver.press("Approve edited")
    expect(page.locator(".diff .added").locator("visible=true")).to_have_text(["+14일"])
    ran = harness.decide(asked).arguments
    harness.decide(asked | {"event": "post_tool_use", "arguments": ran, "status": "error", "result": "디스크 가득 참"})
    expect(approver.title).to_contain_text("edited, failed")
    expect(page.locator(".notice.bad")).to_contain_text("디스크 가득 참")
    expect(page.locator(".diff .added").locator("visible=true")).to_have_text(["+14일"])
    expect(approver.open("/").locator("tbody .badge.bad")).to_have_text("edited, failed")
    assert "+14일" in harness.approvals.get(ticket).diff


def test_a_write_has_its_diff_or_says_why_not(project, approver):
    harness = project.hooks(HOLD)
    (project.root / "old.txt").write_bytes("환불 규정\n".encode("cp949"))
    project.write("../large.csv", "".join(f"{number},{'x' * 20}\n" for number in range(1, 60_000)))
    for event, shown in (
        (call("write_file", path="old.txt", content="새 규정"), "No diff for old.txt. What it holds now is not UTF-8"),
        (shell("cat > large.csv <<EOF\n1\nEOF"), "No diff for large.csv. A command's result"),
        (call("write_file", path="large.csv", content=""), "No diff for large.csv. The change is too large"),
        (call("edit_file", path="large.csv", old_string="\n30000,", new_string="\n삼만,"), "@@ -29997,7 +29997,7 @@"),
    ):
        expect(approver.open(f"/tickets/{harness.decide(event).ticket}").locator("#change")).to_contain_text(shown)


def test_what_was_typed_outlasts_a_switch_to_json_a_sign_in_and_a_refresh(project, approver):
    harness = project.hooks(HOLD)
    first, second = (harness.decide(call("send_mail", to=to)).ticket for to in "ab")
    page = approver.open(f"/tickets/{first}")
    page.get_by_label("Reason").fill("받는 사람 수정")
    page.get_by_text("Edit the arguments").click()
    page.get_by_role("textbox", name="to", exact=True).fill("팀")
    approver.press("Edit as JSON")
    expect(page.get_by_label("All arguments")).to_have_value('{\n  "to": "팀"\n}')
    page.context.clear_cookies()
    approver.press("Approve edited")
    page.get_by_label("Token").fill(approver.tokens["검토자"])
    approver.press("Sign in")
    expect(page.get_by_label("Reason")).to_have_value("받는 사람 수정")
    approver.press("Approve edited")
    answered = harness.approvals.get(first)
    assert (answered.edited_arguments, answered.note) == ({"to": "팀"}, "받는 사람 수정")
    expect(page.locator("#unsent")).to_be_hidden()

    approver.open(f"/tickets/{second}").get_by_label("Reason").fill("길게 쓴 이유")
    harness.approvals.approve(second, by="당직자")
    expect(page.locator("#unsent")).to_contain_text("길게 쓴 이유")

    harness = project.hooks("{id: stop, event: pre_tool_use, decision: stop_and_report}")
    harness.decide(shell("ls", "s"))
    approver.open("/runs/s").get_by_label("Why it may go on").fill("확인 중")
    harness.decide(shell("echo again", "s"))
    expect(page.locator(".timeline")).to_contain_text("echo again")
    page.keyboard.type("!")
    expect(page.get_by_label("Why it may go on")).to_have_value("확인 중!")


def test_signing_out_ends_an_earlier_session_of_the_browser_too(approver):
    [earlier] = approver.page.context.cookies()

    def status():
        cookie = {"Cookie": f"{earlier['name']}={earlier['value']}"}
        return httpx.get(approver.url, headers=cookie, trust_env=False).status_code

    assert status() == 200
    approver.open(f"/signin?token={approver.tokens['검토자']}")
    approver.press("Sign out")
    assert status() == 401


def test_approve_is_in_reach_on_a_phone_whatever_the_size_of_the_file(project, approver):
    ticket = project.hooks(HOLD).decide(call("write_file", path="a.md", content="한 줄\n" * 900)).ticket
    approver.page.set_viewport_size(PHONE)
    page = approver.open(f"/tickets/{ticket}")
    expect(page.get_by_role("button", name="Approve")).to_be_in_viewport(ratio=1)
    approver.press("Reject")
    expect(page.get_by_label("Reason")).to_be_focused()
    expect(page.get_by_label("Reason")).to_be_in_viewport()


def test_back_works_after_a_form_was_refused(project, approver):
    ticket = project.load().decide(shell("git push --force")).ticket
    page = approver.open(f"/tickets/{ticket}")
    approver.press("Reject")
    expect(approver.main).to_contain_text("Say why")
    approver.follow("Suites")
    page.go_back()
    expect(page.get_by_role("button", name="Approve")).to_be_visible()


def test_the_keyboard_keeps_its_row_when_the_inbox_changes(project, approver):
    harness = project.load()
    second = [harness.decide(shell(f"git push --force origin {name}")).ticket for name in "ab"][1]
    page = approver.open("/")
    for key in "jj":
        page.keyboard.press(key)
    harness.decide(shell("git push --force origin c"))
    expect(approver.main).to_contain_text("origin c")
    expect(page.locator(f"a[href='/tickets/{second}']")).to_be_focused()

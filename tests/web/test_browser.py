"""The pages in Chromium, with their script and under their content security policy."""

import json

import pytest
from playwright.sync_api import expect
from support.projects import call, shell
from support.serving import serving

pytestmark = pytest.mark.real


def test_a_suspended_run_is_edited_approved_and_resumed(project, suspended, server, page):
    sent = project.root / "sent.jsonl"
    page.goto(server.announced["sign_in"])
    page.get_by_role("link", name="send_mail").click()
    page.get_by_text("Edit the arguments").click()
    page.get_by_role("textbox", name="to", exact=True).fill("team@example.com")
    assert not sent.exists()
    page.get_by_role("button", name="Approve edited").click()
    expect(page.get_by_text("Approved by 검토자")).to_be_visible()
    expect(page.get_by_text("It has been carried out.")).to_be_visible()
    expect(page.get_by_text("The run is going on.")).to_be_hidden()
    page.get_by_role("link", name="Whole run").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("completed")
    project.goppi("resume", suspended["run_id"])
    mails = [json.loads(line) for line in sent.read_text().splitlines()]
    assert mails == [{"to": "team@example.com", "body": "안녕하세요.\n요금이 바뀝니다."}]


def test_the_inbox_and_a_ticket_update_live_and_work_by_keyboard(project, server, page):
    page.goto(server.url + "/")
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.type(server.announced["token"] + "\n")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    first, second = (server.decide(shell(f"git push --force origin {name}"))["ticket"] for name in "ab")
    expect(page.get_by_text("origin b")).to_be_visible()
    expect(page).to_have_title("(2) Inbox · goppi")
    for key in ("j", "j", "Enter"):
        page.keyboard.press(key)
    page.get_by_label("Reason").fill("생각 중")
    with page.expect_response(f"**/tickets/{second}"):
        pass
    expect(page.get_by_label("Reason")).to_have_value("생각 중")
    project.goppi("approvals", "reject", second, "--by", "당직자")
    expect(page.get_by_text("Rejected by 당직자")).to_be_visible()
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    page.get_by_role("link", name="Next of 1 waiting").click()
    page.get_by_label("Reason").fill("안 됩니다")
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_text("Rejected by 검토자")).to_be_visible()
    assert project.json("approvals", "show", first)["note"] == "안 됩니다"


def test_a_diff_marks_the_words_that_change(project, server, page):
    project.write("../note.md", "환불은 😀 7일 <b>안에</b> 됩니다\n")
    project.write("hooks/h.yaml", "{id: h, event: pre_file_write, decision: require_approval}")
    ticket = server.decide(call("edit_file", path="note.md", old_string="7일", new_string="14일"))["ticket"]
    page.goto(server.announced["sign_in"])
    page.goto(f"{server.url}/tickets/{ticket}")
    expect(page.locator(".diff mark")).to_have_text(["7일", "14일"])
    expect(page.locator(".diff .added")).to_have_text("+환불은 😀 14일 <b>안에</b> 됩니다")


def test_labelling_by_keyboard_and_every_page_at_phone_width(example, page, tmp_path):
    example.goppi("run", "customer-risk-review", "--repeat", 3, exit_code=None)
    example.goppi("calibrate", "risk_is_stated", "--sample", 3)
    example.goppi("report", "latest", "--html", tmp_path / "report.html", exit_code=None)
    page.set_viewport_size({"width": 360, "height": 740})
    with serving(example) as server:
        ticket = server.decide(shell("git push --force origin " + "아주긴이름" * 40))["ticket"]
        page.goto(server.announced["sign_in"])
        page.goto(server.url + "/labels/risk_is_stated")
        for key in "pjf":
            with page.expect_navigation():
                page.keyboard.press(key)
        expect(page.get_by_text("1 answer skipped")).to_be_visible()
        assert "1 pass, 1 fail" in server.page("/labels")
        paths = f"/ /tickets/{ticket} /suites /suites/latest /runs /runs/r /labels /critiques /stats /docs".split()
        for address in [*(server.url + path for path in paths), (tmp_path / "report.html").as_uri()]:
            page.goto(address)
            assert page.locator("html").bounding_box()["width"] == page.evaluate("document.body.scrollWidth"), address
    expect(page.locator(".card").first).to_have_css("border-radius", "10px")

"""A session's changes and Undo, in a browser, after commands that really ran."""

import re
import shutil

import httpx
import pytest
from playwright.sync_api import expect
from support.browsing import Approver, served_here
from support.desks import WORK, Desk
from support.projects import Project

pytestmark = pytest.mark.real

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def desk(scratch_home):
    desk = Desk(scratch_home)
    desk.prompt()
    return desk


@pytest.fixture
def project(desk):
    return Project(desk.root)


def undo_call(approver, summary):
    page = approver.open("/changes/r")
    with page.expect_navigation():
        page.locator(".call", has_text=summary).first.get_by_role("link", name="Undo").click()


def test_changes_are_listed_by_call_as_text_and_with_no_secret(desk, approver):
    secret = "q7Lm2vXr9TzK4wPb"
    call = {"call_id": "read", "tool_name": "read_file", "arguments": {"path": "README.md"}}
    desk.send("post_tool_use", status="ok", result=f"DB_PASSWORD={secret}", **call)
    desk.agent("sed -i s/1/2/ src/app.py")
    files = {f"회의록 {MARKUP}.md": f"{MARKUP}\nconnect('{secret}')\n", ".kube/config": "user: plain-word\n"}
    desk.program(lambda: [desk.write(name, text) for name, text in files.items()])
    approver.open("/runs/r")
    approver.follow("Changes and undo")
    newest, oldest = approver.page.locator(".call").all()
    expect(oldest.locator(".removed")).to_have_text("-print(1)")
    expect(oldest.locator(".added")).to_have_text("+print(2)")
    expect(newest).to_contain_text(re.compile(rf"created\s*회의록 {re.escape(MARKUP)}.md\s*uncertain"))
    expect(newest).to_contain_text("a file of secrets")
    assert approver.main.locator("img").count() == 0
    for shown in (approver.page.content(), desk.goppi("changes", "--diff")):
        assert "connect(" in shown and secret not in shown and "plain-word" not in shown


def test_a_secret_in_a_file_name_is_on_no_page(desk, approver):
    secret = "q7Lm2vXr9TzK4wPb"
    call = {"call_id": "read", "tool_name": "read_file", "arguments": {"path": "README.md"}}
    desk.send("post_tool_use", status="ok", result=f"DB_PASSWORD={secret}", **call)
    desk.agent(f"echo saved > {secret}.txt")
    shown = [approver.open(path).content() for path in ("/changes/r", "/undo/r")]
    approver.press("Undo")
    shown.append(approver.open("/audit").content())
    assert all("[masked].txt" in each and secret not in each for each in shown)
    assert desk.read(f"{secret}.txt") is None


def test_undo_shows_its_plan_then_restores_and_can_be_undone(desk, approver):
    desk.write("notes.md")
    desk.agent("cp README.md notes.md")
    desk.agent("sed -i s/1/2/ src/app.py")
    undo_call(approver, "cp README.md")
    expect(approver.main.locator(".item")).to_have_text([re.compile(r"restore\s*notes.md")])
    assert desk.read("notes.md") == "# App\n"
    approver.press("Undo")
    expect(approver.main).to_contain_text("Undone.")
    assert (desk.read("notes.md"), desk.read("src/app.py")) == (WORK, "print(2)\n")
    assert "goppi undo of c1, by 검토자" in desk.goppi("changes")
    undo_call(approver, "goppi undo of c1")
    approver.press("Undo")
    assert desk.read("notes.md") == "# App\n"


@pytest.mark.parametrize("meanwhile", ["the agent goes on", "the person edits", "someone else undoes it"])
def test_only_the_plan_that_was_shown_is_carried_out(desk, approver, meanwhile):
    desk.agent("sed -i s/1/2/ src/app.py src/util.py")
    approver.open("/changes/r")
    approver.follow("Undo the last turn")
    {
        "the agent goes on": lambda: desk.agent("sed -i s/2/3/ src/app.py"),
        "the person edits": lambda: desk.write("src/app.py"),
        "someone else undoes it": desk.undo,
    }[meanwhile]()
    before, logged = desk.files(), desk.harness.approvals.audit_log()
    approver.press("Undo")
    expect(approver.page.get_by_role("alert")).to_contain_text("Nothing was undone")
    assert desk.files() == before and desk.harness.approvals.audit_log() == logged
    approver.press("Undo")
    assert desk.files() != before
    if meanwhile == "the person edits":
        expect(approver.title).to_have_text("Undone in part")
        expect(approver.main).to_contain_text("goppi undo r --force")
        assert (desk.read("src/app.py"), desk.read("src/util.py")) == (WORK, "x = 1\n")


def test_a_call_is_told_from_a_later_one_with_its_id(desk, approver):
    for name in ("src/app.py", "src/util.py"):
        call = {"call_id": "same", "tool_name": "shell", "arguments": {"command": f"sed -i s/1/2/ {name}"}}
        desk.send("pre_tool_use", **call)
        desk.sh(call["arguments"]["command"])
        desk.finish(call)
    undo_call(approver, "s/1/2/ src/app.py")
    approver.press("Undo")
    assert (desk.read("src/app.py"), desk.read("src/util.py")) == ("print(1)\n", "x = 2\n")


def test_looking_at_a_running_call_does_not_put_its_changes_in_doubt(desk, approver):
    _, call = desk.announce("sed -i s/1/2/ src/app.py")
    desk.sh("sed -i s/1/2/ src/app.py")
    expect(approver.open("/changes/r").locator(".call")).to_contain_text("no result yet")
    desk.finish(call)
    desk.undo()
    assert desk.read("src/app.py") == "print(1)\n"


def test_a_large_call_is_paged_and_each_file_has_its_diff(desk, approver):
    desk.program(lambda: [desk.write(f"made{number:03}.txt", f"line {number}\n") for number in range(120)])
    page = approver.open("/changes/r")
    approver.follow("Everything that this call changed")
    approver.follow("Next")
    with page.expect_navigation():
        page.get_by_role("link", name="Show the diff").last.click()
    expect(page.locator(".added")).to_have_text("+line 119")


def test_an_undo_from_another_site_or_with_no_plan_does_nothing(desk, approver):
    desk.agent("sed -i s/1/2/ src/app.py")
    plan = {"plan": approver.open("/undo/r").locator("[name=plan]").input_value()}
    cookies = {each["name"]: each["value"] for each in approver.page.context.cookies()}
    with httpx.Client(base_url=approver.url, cookies=cookies, trust_env=False) as browser:
        for headers in ({}, {"Origin": "http://other.example"}):
            assert browser.post("/undo/r", data=plan, headers=headers).status_code == 403
        assert browser.post("/undo/r", headers={"Origin": approver.url}).status_code == 409
        assert desk.read("src/app.py") == "print(2)\n"
        assert browser.post("/undo/r", data=plan, headers={"Origin": approver.url}).status_code == 303
    assert desk.read("src/app.py") == "print(1)\n"


def test_another_project_of_the_same_user_is_out_of_reach(desk, approver, scratch_home):
    other = Desk(scratch_home, folder="other")
    for run in ("r", "theirs"):
        other.agent(f"echo private >> {run}.txt", run)
    for path in ("/changes/r", "/changes/r?call=1", "/undo/r", "/changes/theirs", "/undo/theirs", "/changes/"):
        shown = approver.open(path)
        assert "private" not in shown.content() and shown.get_by_role("button", name="Undo").count() == 0


def test_a_server_without_the_snapshots_says_where_they_are(desk, project, page, scratch_home, monkeypatch):
    desk.agent("sed -i s/1/2/ src/app.py")
    monkeypatch.setenv("XDG_STATE_HOME", str(scratch_home / "elsewhere"))
    with served_here(project) as served:
        approver = Approver(page, *served)
        expect(approver.open("/changes/r").locator("main")).to_contain_text(re.compile("another machine.*changes r"))
        expect(approver.open("/undo/r").locator("main")).to_contain_text("This machine keeps no changes")


def test_an_undo_needs_no_trace_and_is_in_the_audit_log(desk, approver):
    desk.agent("sed -i s/1/2/ src/app.py")
    shutil.rmtree(desk.root / "agent-harness/runs/r")
    undo_call(approver, "sed")
    approver.press("Undo")
    assert desk.read("src/app.py") == "print(1)\n"
    expect(approver.open("/audit").locator(".rows li")).to_contain_text(re.compile("검토자.*undid.*src/app.py", re.S))
    assert re.search(r"검토자 +undid .*src/app.py.*c1", desk.goppi("approvals", "log"))
    assert not (desk.root / "agent-harness/runs/r").exists()

"""The list of sessions, what a session's page puts first, and approving for a session, in a browser."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect
from support.browsing import Approver, served_here
from support.gated_sessions import Agent
from support.projects import shell
from support.team_repository import TeamRepository
from support.waiting import wait_until

pytestmark = pytest.mark.real

PUSH = shell("git push --force origin work")


def test_the_week_has_the_rows_of_the_command(project, approver):
    harness = project.load()

    def session(run_id, prompt):
        detail = {"runtime": "a-host", "branch": "<b>날짜</b>"}
        harness.decide({"event": "on_user_prompt", "run_id": run_id, "prompt": prompt, "detail": detail})
        harness.decide({"event": "on_cost_update", "run_id": run_id, "cost": 0.42})

    session("r", "날짜 파서를 고쳐 주세요")
    write = {"run_id": "r", "tool_name": "write_file", "arguments": {"path": "a.py", "content": "1"}}
    harness.decide({"event": "pre_tool_use", **write})
    project.write("../a.py", "1")
    harness.decide({"event": "post_tool_use", "status": "ok", **write})
    harness.decide(PUSH)
    harness.engine.clock = lambda: datetime.now(UTC) - timedelta(days=20)
    session("old", "An old one")
    [row] = project.json("report", "--since", "7d")["sessions"]
    assert (row["files_changed"], row["holds"], row["outcome"]) == (1, 1, "pending")
    approver.follow("Sessions")
    cells = approver.main.locator("tbody td")
    expect(cells).to_contain_text([row["prompt"], "a-host<b>날짜</b>", "$0.42", "1", "1", "pending"])
    assert cells.count() == 6
    approver.follow("All time")
    expect(approver.main.locator(".figures")).to_contain_text(re.compile(r"Sessions2\s*Cost\$0.84\s*Holds1"))
    approver.follow("1 file changed")
    expect(approver.main.locator(".added")).to_have_text("+1")


@pytest.mark.parametrize("is_ticked", [True, False])
def test_a_ticket_can_be_approved_for_its_session(project, approver, is_ticked):
    harness = project.load()
    page = approver.open(f"/tickets/{harness.decide(PUSH).ticket}")
    page.get_by_label("for the rest of this session").set_checked(is_ticked)
    expect(page.locator("#answer pre")).to_be_visible(visible=is_ticked)
    approver.press("Approve")
    assert harness.decide({**PUSH, "call_id": "1"}).proceeds
    assert harness.decide({**PUSH, "call_id": "2"}).proceeds == is_ticked
    assert harness.decide({**PUSH, "run_id": "another"}).holds


def test_an_edit_is_not_approved_for_a_session(project, approver):
    harness = project.load()
    page = approver.open(f"/tickets/{(ticket := harness.decide(PUSH).ticket)}")
    page.get_by_text("Edit the arguments").click()
    page.get_by_label("for the rest of this session").check()
    page.locator("[data-edit]:visible").fill("git push origin work")
    approver.press("Approve edited")
    expect(page.get_by_role("alert")).to_contain_text("An edited call is approved once")
    assert harness.approvals.get(ticket).status == "pending"


def test_a_failed_notice_is_on_the_ticket_the_session_and_the_list(project, approver):
    project.write("harness.yaml", "notify: [{run: 'false'}]")
    harness = project.load()
    ticket = harness.decide(PUSH).ticket
    wait_until(harness.approvals.failed_notices)
    for path in (f"/tickets/{ticket}", "/runs/r"):
        expect(approver.open(path).locator("main")).to_contain_text(
            re.compile(r"not get through.*harness.yaml:1", re.S)
        )
    expect(approver.open("/sessions").locator("tbody")).to_contain_text("a notice failed")


def test_weakened_tests_are_named_until_they_are_back(project, approver, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    tests = "import pytest\ndef test_a(): assert len([1]) == 1\ndef test_b(): assert len([1, 2]) == 2\n"
    agent = Agent(project, {"test_it.py": tests})
    agent.prompt()
    agent.does({"test_it.py": tests.replace("def test_b", "@pytest.mark.skip\ndef test_b")})
    agent.answer()
    told = approver.open("/runs/r").locator(".notice:has(li)", has_text="tests are weaker")
    expect(told).to_contain_text("test_it.py::test_b: skipped")
    agent.does({"test_it.py": tests})
    agent.answer()
    expect(told).to_have_count(0)


def test_weakened_tests_are_accepted_only_as_they_were_seen(project, approver, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    tests = [f"def test_{name}(): assert len({name!r}) == {len(name)}\n" for name in ("a", "bb", "ccc")]
    agent = Agent(project, {"test_it.py": "".join(tests)})
    approver.page.route("**/waiting", lambda route: None)  # Holds the live refresh back.
    agent.prompt()
    agent.answer()
    expect(approver.open("/runs/r").get_by_text("nothing in this run set off done")).to_be_visible()
    agent.does({"test_it.py": "".join(tests[:2])})
    agent.answer()
    approver.open("/runs/r")
    agent.does({"test_it.py": tests[0]})
    agent.answer(), agent.answer()
    approver.press("Accept the changes to the tests")
    expect(approver.main).to_contain_text("changed again")
    approver.follow("Back to the page")
    expect(approver.title).to_contain_text("unverified")
    approver.press("Accept the changes to the tests")
    expect(approver.title).to_contain_text("completed")
    expect(approver.page.get_by_role("button", name="Accept")).to_have_count(0)
    (entry,) = project.load().approvals.audit_log()
    assert (entry.by, entry.arguments) == (
        "검토자",
        {"tests": ["test_it.py::test_bb: gone", "test_it.py::test_ccc: gone"]},
    )


def test_a_protected_file_is_accepted_only_as_it_was_seen(tmp_path, page):
    team = TeamRepository(tmp_path / "team", "[{id: kept, protect: ['db/**']}]", {"db/1.sql": "a\n", "db/2.sql": "b\n"})
    team.run("./tool", "echo c | tee -a db/1.sql db/2.sql")
    with served_here(team) as served:
        approver = Approver(page, *served)
        page.route("**/waiting", lambda route: None)  # Holds the live refresh back, as for a click between two polls.
        approver.open("/runs/r")
        team.run("./tool again", "echo d >> db/1.sql")
        approver.press("Accept db/1.sql")
        expect(approver.main).to_contain_text("changed again")
        approver.open("/runs/r")
        approver.press("Accept db/1.sql")
        assert not team.ask("git commit -am work").proceeds
        approver.press("Accept db/2.sql")
        expect(approver.main).not_to_contain_text("Protected files")
    assert team.ask("git commit -am work").proceeds
    assert [each.by for each in team.harness.approvals.audit_log()] == ["검토자"] * 2

"""The page with the real Claude Code, LangGraph and PostgreSQL. Only the models are scripted."""

import re

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from playwright.sync_api import expect
from support.browsing import Approver, served_here
from support.chat_models import ScriptedChat, asks
from support.desks import Desk
from support.host_apis import Say, Shell
from support.host_programs import real_host
from support.installed import goppi as installed_goppi
from support.projects import Project
from support.suites import agent, cases, run_suite

import goppi
from goppi.langgraph import HarnessMiddleware

pytestmark = pytest.mark.real


def edit_and_approve(approver, argument, value):
    page = approver.open("/")
    page.locator(".tickets a").click()
    page.get_by_text("Edit the arguments").click()
    page.get_by_role("textbox", name=argument, exact=True).fill(value)
    approver.press("Approve edited")


def lift_the_stop(approver):
    page = approver.open("/runs?status=stopped")
    page.locator("tr", has_text="stopped by freeze").get_by_role("link").click()
    page.get_by_label("Why it may go on").fill("동결 끝")
    approver.press("Lift the stop")


def test_claude_code_goes_on_after_an_answer_and_a_lift_from_the_page(project, approver, tmp_path):
    project.write(
        "hooks/h.yaml",
        """
        - {id: hold, event: pre_tool_use, when: {command: touch asked}, decision: require_human_review}
        - {id: freeze, event: pre_tool_use, when: {command: touch frozen}, decision: stop_and_report}
        """,
    )
    with real_host("claude-code", tmp_path) as host:
        installed_goppi("install", "claude-code", cwd=project.root, environ=host.environ)

        def turn(*steps):
            host.api.script(*steps, Say("끝."))
            host.run("파일을 만드세요.", cwd=project.root, resume=host.session_id is not None)
            return {path.name for path in project.root.iterdir()} & {"asked", "edited", "frozen", "after"}

        assert turn(Shell("touch asked")) == set()
        edit_and_approve(approver, "command", "touch edited && ls missing")
        assert turn(Shell("touch asked"), Shell("touch frozen"), Shell("touch after")) == {"edited"}
        expect(approver.title).to_contain_text("edited, failed")
        lift_the_stop(approver)
        assert turn(Shell("touch after")) == {"edited", "after"}
    expect(approver.open("/runs").locator("tbody .badge")).to_have_text("completed")


def test_langgraph_is_answered_and_lifted_and_every_page_opens_on_postgresql(project, database, page):
    project.write("harness.yaml", f"store: {database}")
    project.write(
        "hooks/h.yaml", "{id: freeze, event: pre_tool_use, when: {arguments: {order: Z9}}, decision: stop_and_report}"
    )
    refunded = []

    @goppi.tool(tier="irreversible")
    def refund(order: str) -> str:
        """Refunds an order."""
        refunded.append(order)
        return "환불됨"

    steps = [asks(("1", "refund", {"order": "A1"})), asks(("2", "refund", {"order": "Z9"})), "끝냈습니다."]
    middleware, thread = [HarnessMiddleware(project.load())], {"configurable": {"thread_id": "문의 7"}}
    graph = create_agent(ScriptedChat(steps=steps), [refund], middleware=middleware, checkpointer=InMemorySaver())
    with served_here(project) as (url, tokens):
        approver = Approver(page, url, tokens)
        assert graph.invoke({"messages": ["환불해 주세요."]}, thread)["__interrupt__"]
        edit_and_approve(approver, "order", "B2")
        graph.invoke(Command(resume=True), thread)
        assert refunded == ["B2"]
        lift_the_stop(approver)
        assert graph.invoke({"messages": ["계속하세요."]}, thread)["messages"][-1].content == "끝냈습니다."
        expect(approver.open("/audit").locator(".badge")).to_have_text(["lifted", "edited"])

        project.write("evaluators/polite.yaml", "{id: polite, type: rule, rules: [{contains: ok}]}")
        agent(project, "return 'ok' if task.trial else 'no'")
        cases(project, "a", expected={"evaluators": ["polite"]})
        run_suite(project, repeat=2), run_suite(project, repeat=2)
        approver.open("/suites")
        approver.press("Compare A with B")
        expect(approver.title).to_contain_text("no clear change")
        approver.open("/suites/latest")
        approver.follow("Pass vs fail")
        expect(approver.main).to_contain_text("Here they part")
        approver.open("/labels").get_by_label("Evaluator").select_option("polite")
        approver.press("Add to the queue")
        approver.press("Pass P")
        expect(approver.main).to_contain_text("1 of 2 labelled")
        expect(approver.open("/runs?q=환불").locator("tbody .badge")).to_have_text("completed")
        expect(approver.open("/stats").locator("main")).to_contain_text("refund")
        expect(approver.open("/critiques").locator(".empty")).to_contain_text("goppi critique")
    assert not list(project.workspace.glob("runs/*/trace.jsonl"))


def test_sessions_changes_and_a_matrix_with_scores_open_on_postgresql(scratch_home, database, page, monkeypatch):
    desk = Desk(scratch_home, settings=f"store: {database}")
    project = Project(desk.root)
    monkeypatch.chdir(project.root)
    desk.prompt()
    desk.agent("sed -i s/1/2/ src/app.py")
    with served_here(project) as served:
        approver = Approver(page, *served)
        approver.follow("Sessions")
        approver.follow("1 file changed")
        expect(page.locator(".added")).to_have_text("+print(2)")
        approver.follow("Undo the last turn")
        approver.press("Undo")
        assert desk.read("src/app.py") == "print(1)\n"
        expect(approver.open("/audit").locator(".badge")).to_have_text("undid")

        project.write("skills/notes/SKILL.md", "---\nname: notes\ndescription: Writes notes.\n---\nBODY\n")
        project.write("../model.py", "def reply(request, chance):\n    return 'Plain.'\n")
        project.write("../score.py", "def near(result):\n    return 0.75\n")
        case = "{id: a, input: Hi, expected: {call: 'score.py:near', min_score: 0.5, skill_used: false}}"
        project.write("fixtures/f.yaml", f"{{skill_id: notes, cases: [{case}]}}")
        with_skill = goppi.run_suite(model="simulated:model.py:reply", lift=True, repeat=1).columns[1]
        figures = approver.open(f"/suites/{with_skill.suite_id}").locator(".figures").last
        expect(figures).to_contain_text(re.compile(r"near\s*0.750.*should not\s*0%.*Lift", re.S))
        approver.follow("Its matrix")
        expect(page.locator("table.matrix tbody tr")).to_contain_text(["0.75", "0.75"])
    assert not list(project.workspace.glob("runs/*/trace.jsonl"))

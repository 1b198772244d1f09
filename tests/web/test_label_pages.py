"""Labelling in Chromium, alone and with a second person."""

import pytest
from playwright.sync_api import expect
from support.browsing import Approver
from support.suites import agent, cases, run_suite

from goppi.calibration.queue import queued_answers

pytestmark = pytest.mark.real

LOOK_UP = """
@goppi.tool(tier="read")
def look_up(order: str) -> str:
    return "주문 B2는 배송 전입니다"
task.run.call(look_up, order="B2")
return "ok"
"""


@pytest.fixture
def queued(project, approver):
    """Three answers of eight, drawn by a form that was sent twice, as a double click does."""
    project.write("evaluators/polite.yaml", "{id: polite, type: rule, rules: [{contains: ok}]}")
    agent(project, LOOK_UP)
    cases(project, "a", expected={"evaluators": ["polite"]})
    run_suite(project, repeat=8)
    page = approver.open("/labels")
    page.get_by_label("Evaluator").select_option("polite")
    page.get_by_label("Answers").fill("3")
    with page.expect_request("**/labels") as sent:
        approver.press("Add to the queue")
    assert page.request.post(sent.value.url, data=sent.value.post_data, headers={"Origin": approver.url}).ok
    return lambda: [item.labels for item in queued_answers(project.load().store)]


def press_key(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def test_answers_are_drawn_once_show_their_tool_results_and_can_be_removed(queued, approver):
    page = approver.open("/labels/polite")
    expect(approver.title).to_have_text("Answer 1 of 3")
    expect(page.get_by_text("주문 B2는 배송 전입니다")).to_be_visible()
    approver.press("Remove from the queue")
    press_key(page, "p")
    approver.open("/labels")
    approver.press("Remove the 1 without a label")
    assert queued() == [{"검토자": "pass"}]
    approver.follow("Review")
    approver.press("Withdraw my label")
    assert queued() == [{}]


def test_neither_moving_on_nor_a_second_person_overwrites_a_label(queued, approver, browser):
    page = approver.open("/labels/polite?at=2")
    press_key(page, "f")
    with browser.new_context() as context:
        other = Approver(context.new_page(), approver.url, approver.tokens, "당직자")
        other.open("/labels/polite?at=1")
        approver.open("/labels/polite?at=1")
        press_key(page, "p")
        expect(approver.title).to_have_text("Answer 3 of 3")
        press_key(other.page, "f")
        expect(other.page.locator(".decide .badge")).to_have_text(["pass by 검토자", "fail by 당직자"])
    press_key(page, "k")
    page.keyboard.press("p")
    press_key(page, "j")
    assert queued() == [{"검토자": "pass", "당직자": "fail"}, {"검토자": "fail"}, {}]
    expect(approver.open("/labels").get_by_text("People disagree on answer 1")).to_be_visible()

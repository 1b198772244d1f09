import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from support.browsing import Approver, served_here
from support.real_systems import program
from support.serving import serving

EXAMPLE = Path(__file__).parents[2] / "examples" / "agent-harness"

MAIL_TOOL = """
import json, pathlib
import goppi

@goppi.tool(tier="irreversible")
def send_mail(to: str, body: str) -> str:
    with (pathlib.Path(__file__).parents[2] / "sent.jsonl").open("a", encoding="utf-8") as sent:
        print(json.dumps({"to": to, "body": body}), file=sent)
    return "sent"
"""
MAILING_MODEL = """
from goppi.core.messages import ToolCall

def reply(request, chance):
    if any(message.call for message in request.messages):
        return "보냈습니다."
    return ToolCall("send_mail", {"to": "all@example.com", "body": "안녕하세요.\\n요금이 바뀝니다."})
"""


@pytest.fixture
def server(project):
    with serving(project) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: Playwright keeps an event loop running, which other tests cannot have."""
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program("chromium")) as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A script's error, or anything that the content security policy refuses, fails the test."""
    errors = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        yield page
    assert errors == []


@pytest.fixture
def approver(project, page):
    """Signed in as 검토자. The server takes in later edits of the workspace, but not a change of its store."""
    with served_here(project) as (url, tokens):
        yield Approver(page, url, tokens)


@pytest.fixture
def example(project):
    shutil.copytree(EXAMPLE, project.workspace, dirs_exist_ok=True, ignore=shutil.ignore_patterns("runs"))
    return project


@pytest.fixture
def suspended(project):
    """A run of the own runner that waits to send a mail. Each mail that is sent adds a line to sent.jsonl."""
    project.write("tools/mail.py", MAIL_TOOL)
    project.write("model.py", MAILING_MODEL)
    project.write("harness.yaml", "model: simulated:model.py:reply")
    return project.json("run", "--prompt", "고객에게 알려 주세요.", exit_code=3)

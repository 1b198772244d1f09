import shutil
from pathlib import Path

import pytest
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

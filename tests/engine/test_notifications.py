import http.server
import json
import os
import threading
import unicodedata

import pytest
from support.projects import call
from support.waiting import wait_until

EMAIL = call("send_email", to="all@example.com")
KEY = "sk-ant-api03-" + "Zq8x" * 12
PATH = "/in/Xk29fLq77abc"


class Inbox(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.posts, self.status, self.may_answer = [], 200, threading.Event()
        self.place = f"127.0.0.1:{self.server_port}"


class Receiver(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
        self.server.may_answer.wait(60)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def inbox():
    with Inbox() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.may_answer.set()
        server.shutdown()


def test_a_hold_is_announced_once_to_each_kind_of_recipient_and_waits_for_none(project, inbox):
    project.write("harness.yaml", f'notify: ["${{TEAM}}", "json://{inbox.place}/apprise"]')
    project.write(
        "hooks/mail.yaml",
        f"""
        id: mail
        event: pre_tool_use
        when: {{tool_name: send_email}}
        decision: require_approval
        notify: [{{run: cat >> told.json}}, {{url: "http://{inbox.place}/own"}}]
        """,
    )
    harness = project.load(environ={**os.environ, "TEAM": f"http://{inbox.place}{PATH}"})
    words = f"@channel <!here> <@U1> *b* _i_ `c` [x](https://example.com) &lt;\n# h {KEY}"
    ticket = harness.decide(call("send_email", body=words)).ticket
    assert harness.decide(call("send_email", body=words)).ticket == ticket
    told = project.root / "told.json"
    wait_until(lambda: len(inbox.posts) == 3 and told.exists() and told.read_text())
    posts = dict(inbox.posts)
    assert json.loads(told.read_text())["id"] == posts["/own"]["id"] == posts[PATH]["id"] == ticket
    for text in (posts[PATH]["text"], posts["/apprise"]["message"]):
        assert f"goppi approvals show {ticket}" in text and "@channel <!here>" in unicodedata.normalize("NFKC", text)
        assert not [markup for markup in ("@", "<", "*", "_i_", "`", "[", "://", "&lt;", "\n#") if markup in text]
    assert KEY not in str(inbox.posts) and not harness.approvals.failed_notices()


def test_a_failed_notice_is_shown_and_no_address_is_kept(project, inbox):
    inbox.status = 500
    inbox.may_answer.set()
    address = f"json://{inbox.place}{PATH}"
    project.write(
        "harness.yaml",
        f"""
        notify:
          - $TEAM
          - http://{inbox.place}{PATH} x
          - ${{UNSET}}
          - run: exit 7
        """,
    )
    harness = project.load(environ={**os.environ, "TEAM": address})
    ticket = harness.decide(EMAIL).ticket
    harness.decide(call("shell", command="printenv TEAM") | {"event": "post_tool_use", "result": address})
    wait_until(lambda: len(harness.approvals.get(ticket).failed_notices) == 4)
    for arguments in (["list"], ["show", ticket]):
        shown = project.goppi("approvals", *arguments).stdout
        assert all(words in shown for words in ("(harness.yaml:2)", "refused", "UNSET is not set", "exited with 7"))
    assert PATH[4:].encode() not in project.stored_bytes()
    assert "harness.yaml:5: The command exited with 7" in project.goppi("approvals", "test-notify", exit_code=1).stdout


def test_an_untrusted_project_tells_nobody_and_a_bad_address_is_an_error(project):
    project.write("harness.yaml", "notify: {run: touch told}")
    assert project.load(trust=False).engine.notifications == []
    project.write("harness.yaml", "notify: team-channel")
    [problem] = project.load(strict=False).engine.errors
    assert (problem.line, "starts with a scheme" in problem.message) == (1, True)

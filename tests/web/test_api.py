import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import jsonschema_rs
import pytest
from starlette.testclient import TestClient
from support.projects import call, shell
from support.real_systems import postgres_server
from support.serving import serving

from goppi.web.access import Holder, Keys
from goppi.web.app import create_app

PUSH = shell("git push --force origin main")


def test_a_held_call_is_edited_and_goes_ahead_once(project, server):
    ticket = server.decide(PUSH)["ticket"]
    assert server.approver.get("/api/tickets").json() == project.json("approvals", "list")
    edit = {"arguments": {"command": "git push --force origin 기능"}, "reason": "main은 안 됩니다"}
    answered = server.approver.post(f"/api/tickets/{ticket}/edit", json=edit)
    assert "검토자" in answered.text
    assert server.agent.get(f"/api/tickets/{ticket}/status").json() == {"id": ticket, "status": "approved"}
    again = server.decide(PUSH)
    assert (again["decision"], again["arguments"]) == ("allow", edit["arguments"])
    assert server.decide(PUSH)["decision"] == "require_approval"


def test_a_rejection_and_an_answer_reach_the_agent(server):
    question = call("ask_person", question="어느 환경?")
    server.approver.post(f"/api/tickets/{server.decide(PUSH)['ticket']}/reject", json={"reason": "오늘은 안 됨"})
    asked = server.decide(question)["ticket"]
    assert server.approver.post(f"/api/tickets/{asked}/approve").status_code == 400
    server.approver.post(f"/api/tickets/{asked}/answer", json={"text": "스테이징"})
    assert "오늘은 안 됨" in server.decide(PUSH)["reason"]
    assert "스테이징" in server.decide(question)["reason"]
    assert server.approver.get("/api/tickets").json() == {"tickets": []}
    assert len(server.approver.get("/api/tickets?all=true").json()["tickets"]) == 2
    [rejected] = server.approver.get("/api/tickets?status=rejected").json()["tickets"]
    assert rejected["note"] == "오늘은 안 됨"


def test_of_simultaneous_answers_one_counts(project, server):
    ticket = server.decide(PUSH)["ticket"]
    with ThreadPoolExecutor(8) as pool:
        answers = list(
            pool.map(server.approver.post, [f"/api/tickets/{ticket}/{x}" for x in ["approve", "reject"] * 4])
        )
    assert sorted(each.status_code for each in answers) == [200] + [409] * 7
    assert all("by 검토자" in each.json()["error"] for each in answers if each.status_code == 409)
    assert len(project.json("approvals", "log")["entries"]) == 1


def test_a_policy_edit_applies_to_the_next_event_and_a_broken_one_fails_closed(project, server):
    assert server.decide(call("greet"))["decision"] == "allow"
    project.write("hooks/h.yaml", "{id: quiet, event: pre_tool_use, when: {tool_name: greet}, decision: block}")
    assert server.decide(call("greet"))["hook_id"] == "quiet"
    project.write("hooks/h.yaml", "{id: quiet, evnt: pre_tool_use}")
    assert server.decide(shell("touch a"))["decision"] == "block"
    assert "The policy does not load" in server.page("/")


def test_bad_requests_say_what_is_wrong(server):
    for body in (b"", b"{", b"[]", b"\xff\xfe", b'{"event": "pre_tool_us", "run_id": "r"}', b"[" * 100_000):
        answer = server.agent.post("/api/decide", content=body)
        assert (answer.status_code, answer.json()["decision"], answer.json()["code"]) == (400, "block", "invalid_event")
    ticket = server.decide(PUSH)["ticket"]
    for method, path, body, status, said in [
        ("post", f"tickets/{ticket}/edit", {}, 400, "arguments"),
        ("post", f"tickets/{ticket}/approve", {"arguments": {"command": "ls"}}, 400, "unknown field"),
        ("post", f"tickets/{ticket}/edit", {"arguments": {"command": "goppi trust"}}, 409, "still waits"),
        ("post", "tickets/t-0/approve", None, 404, "no ticket"),
        ("get", "runs/none", None, 404, "no suite or run"),
        ("get", "runs?limit=-1", None, 400, "limit"),
        ("get", "runs?since=soon", None, 400, "not a time"),
        ("get", "tickets?status=open", None, 400, "pending"),
        ("get", "decide", None, 405, "takes POST"),
        ("get", "nothing", None, 404, "nothing at this address"),
    ]:
        answer = server.approver.request(method, f"/api/{path}", json=body)
        assert (answer.status_code, said in answer.json()["error"]) == (status, True), answer.text
    assert len(server.approver.get("/api/tickets").json()["tickets"]) == 1


def test_a_crash_is_a_block_too(project, monkeypatch):
    harness, keys = project.load(), Keys()
    monkeypatch.setattr(type(harness.engine), "decide", lambda *_: 1 / 0)
    headers = {"Authorization": f"Bearer {keys.add(Holder('agents', 'submit'))}"}
    agent = TestClient(create_app(harness, keys), "http://localhost", raise_server_exceptions=False, headers=headers)
    answer = agent.post("/api/decide", json=PUSH)
    assert (answer.status_code, answer.json()["decision"]) == (500, "block")


def test_runs_are_listed_and_read_whatever_their_id(project, server):
    run_id = "팀/a b?#%2F"
    for number in range(3):
        server.decide(shell(f"echo {number}", run_id))
    server.decide(PUSH)
    listed = server.approver.get("/api/runs", params={"status": "open"}).json()
    assert (listed["total"], listed["runs"][0]["run_id"]) == (1, run_id)
    run = server.approver.get(f"/api/runs/{quote(run_id, safe='')}?offset=1&limit=1").json()
    assert (run.pop("record_count"), [each["arguments"] for each in run.pop("records")]) == (3, [{"command": "echo 1"}])
    assert run == project.json("report", run_id)
    assert "echo 2" in server.page(re.search(r'href="(/runs/%[^"]+)"', server.page("/runs"))[1])


def test_the_description_fits_every_real_answer(example):
    example.goppi("run", "kb-rewrite", "--repeat", 2, exit_code=None)
    with serving(example) as server:
        api = server.agent.get("/openapi.json").json()
        checked = set()
        for path, operations in api["paths"].items():
            [(method, operation)] = operations.items()
            asking = call("ask_person", path, question="?") if path.endswith("answer") else PUSH | {"run_id": path}
            names = {"ticket_id": server.decide(asking)["ticket"], "suite_id": "latest", "run_id": quote(path, safe="")}
            bodies = {"decide": PUSH, "edit": {"arguments": {"command": "ls"}}, "answer": {"text": "네"}}
            bodies["preapprove"] = {"tool_name": "shell", "when": {"command": "make"}}
            who = server.agent if {"submit": []} in operation["security"] else server.approver
            body = bodies.get(path.rpartition("/")[2], {}) if method == "post" else None
            answer = who.request(method, path.format(**names), json=body).raise_for_status()
            for described, real in [
                (operation["responses"]["200"], answer.json()),
                (operation.get("requestBody"), body),
            ]:
                if described:
                    schema = described["content"]["application/json"]["schema"]
                    jsonschema_rs.validate({**schema, "components": api["components"]}, real)
            checked.add(path)
    assert checked >= {"/api/decide", "/api/tickets", "/api/runs"}
    assert set(re.findall(r"#/components/schemas/([^\"]+)", json.dumps(api))) <= api["components"]["schemas"].keys()


def test_an_answer_resumes_a_suspended_run_when_asked_to(project, suspended, server):
    server.approver.post(f"/api/tickets/{suspended['ticket']}/approve", json={"resume": True})
    deadline = time.monotonic() + 60
    while "is going on" in server.page(f"/runs/{suspended['run_id']}"):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert project.json("report", suspended["run_id"])["status"] == "completed"
    assert len((project.root / "sent.jsonl").read_text().splitlines()) == 1


@pytest.mark.real
def test_it_serves_a_postgres_store_that_commands_share(example):
    with postgres_server() as url:
        example.write("harness.yaml", (example.workspace / "harness.yaml").read_text() + f"store: {url}\n")
        example.goppi("run", "kb-rewrite", "--repeat", 2, exit_code=None)
        [held] = example.decide(PUSH)
        with serving(example) as server:
            assert "git push --force origin main" in server.page("/")
            assert "kb-rewrite" in server.page("/suites/latest")
            assert "write_file" in server.page("/stats")
            assert server.approver.get("/api/runs").json()["total"] == 21
            server.approver.post(f"/api/tickets/{held['ticket']}/approve")
        assert example.decide(PUSH)[0]["decision"] == "allow"
    assert not list(example.workspace.glob("runs/*/trace.jsonl"))


def test_only_an_approver_preapproves_for_a_session(server):
    mail, entry = call("send_email", to="a"), {"tool_name": "send_email", "when": {"arguments": {"to": "a"}}}
    server.approver.post(f"/api/tickets/{server.decide(PUSH)['ticket']}/approve", json={"for_session": True})
    assert [server.decide(PUSH)["decision"] for _ in range(2)] == ["allow"] * 2
    assert server.agent.post("/api/runs/r/preapprove", json=entry).status_code in (401, 403)
    assert server.decide(mail)["decision"] == "require_approval"
    assert server.approver.post("/api/runs/none/preapprove", json=entry).status_code == 404
    assert server.approver.post("/api/runs/r/preapprove", json=entry).json() == entry
    assert server.decide(mail)["decision"] == "allow"

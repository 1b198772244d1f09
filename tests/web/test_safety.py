import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psutil
import pytest
from support.projects import call, shell
from support.serving import client, server_process, serving

PUSH = shell("git push --force")


def status_of(server, ticket):
    return server.approver.get(f"/api/tickets/{ticket}").json()["status"]


def test_it_listens_on_loopback_and_prints_both_tokens_and_a_link_that_signs_in(project):
    with server_process(project) as process:
        printed = "".join(process.stdout.readline() for _ in range(7))
        tokens = dict(re.findall(r"^(\w+) token: (\S+)$", printed, re.MULTILINE))
        link = re.search(r"http\S+token=\S+", printed)[0]
        url = link.partition("/signin")[0]
        with client(url) as browser, client(url, tokens["Approver"]) as person, client(url, tokens["Submit"]) as agent:
            assert person.get("/api/tickets").json() == {"tickets": []}
            assert agent.post("/api/decide", json=shell("ls")).json()["decision"] == "allow"
            signed_in = browser.get(link)
            assert "Nothing waits for you" in browser.get("/").text
        listening = [each.laddr.ip for each in psutil.Process(process.pid).net_connections() if each.status == "LISTEN"]
    cookie = signed_in.headers["set-cookie"]
    assert listening == ["127.0.0.1"]
    assert (signed_in.status_code, signed_in.headers["location"]) == (303, "/")
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie
    assert link.partition("token=")[2] not in cookie


def test_every_route_needs_a_token_and_the_submit_token_opens_only_its_own(server):
    ticket = server.decide(PUSH)["ticket"]
    described = server.approver.get("/openapi.json").json()["paths"]
    routes = [(method, re.sub(r"\{\w+\}", ticket, path)) for path, each in described.items() for method in each]
    pages = "/ /audit /waiting /suites /runs /runs/r /labels /labels/x /critiques /stats /docs /compare/runs?a=r&b=r"
    pages += " /sessions /changes/r /undo/r /matrices/m"
    routes += [("post", "/undo/r"), ("post", "/accept"), ("post", "/matrices/m/resume")]
    routes += [("get", path) for path in [*pages.split(), f"/tickets/{ticket}"]]
    routes += [("post", path) for path in ("/resume", "/lift", "/labels", "/labels/x", f"/tickets/{ticket}")]
    with client(server.url, "wrong") as guesser:
        for method, path in routes:
            assert server.stranger.request(method, path).status_code == 401, path
            assert guesser.request(method, path).status_code == 401, path
    opened = [path for method, path in routes if server.agent.request(method, path).status_code != 403]
    assert opened == ["/api/decide", f"/api/tickets/{ticket}/status"]
    assert server.stranger.get("/signin", params={"token": server.announced["submit_token"]}).status_code == 403
    assert server.decide({"event": "on_approval", "run_id": "r", "ticket": ticket})["decision"] == "block"
    assert status_of(server, ticket) == "pending"


def test_an_approver_cannot_submit_and_every_refusal_of_an_event_is_a_block(server):
    answers = [who.post("/api/decide", json=shell("ls")) for who in (server.approver, server.stranger)]
    assert [(each.status_code, each.json()["decision"]) for each in answers] == [(403, "block"), (401, "block")]


def test_named_approvers_are_in_the_audit_log_and_given_tokens_stay_secret(project, scratch_home):
    project.write("hooks/h.yaml", "{id: env, event: pre_tool_use, run: 'env > seen.txt'}")
    given = {"GOPPI_TOKEN": "own-0123456789", "GOPPI_SUBMIT_TOKEN": "submit-0123456789"}
    with serving(project, **given, GOPPI_APPROVERS="on-call=second-0123456789, 당직") as server:
        ticket = server.decide(PUSH)["ticket"]
        server.decide(call("note", text=f"{given['GOPPI_SUBMIT_TOKEN']} {server.announced['approvers']['당직']}"))
        with client(server.url, "second-0123456789") as other:
            assert other.post(f"/api/tickets/{ticket}/approve", json={"by": "검토자"}).status_code == 400
            assert other.post(f"/api/tickets/{ticket}/approve").json()["by"] == "on-call"
    assert [entry["by"] for entry in project.json("approvals", "log")["entries"]] == ["on-call"]
    assert "0123456789" not in str(server.announced)
    assert "PATH=" in (project.root / "seen.txt").read_text()
    files = [path for folder in (project.root, scratch_home) for path in folder.rglob("*") if path.is_file()]
    on_disk = b"".join(path.read_bytes() for path in files)
    assert b"-0123456789" not in on_disk
    assert server.announced["approvers"]["당직"].encode() not in on_disk


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--token", "same", "--submit-token", "same"], "the same token"),
        (["--approver", "a=", "--approver", "b=x"], "not empty"),
        (["--approver", "a=x", "--approver", "a=y"], "Two approvers"),
    ],
)
def test_tokens_that_would_blur_who_is_who_are_refused(project, options, complaint):
    assert complaint in project.goppi("serve", "--port", 0, *options, exit_code=2, timeout=60).stderr


def test_a_taken_port_is_a_clear_error(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        finished = project.goppi("serve", "--port", taken.getsockname()[1], exit_code=2, timeout=60)
    assert "--port 0" in finished.stderr and not finished.stdout


def test_foreign_hosts_and_other_sites_are_refused(project):
    with serving(project, "--allow-host", "goppi.example") as server:
        ticket, port = server.decide(PUSH)["ticket"], urlsplit(server.url).port
        for host, status in {
            "localhost:9": 200,
            "goppi.example": 200,
            "other.example": 400,
            "a@localhost": 400,
        }.items():
            assert server.approver.get("/api/tickets", headers={"Host": host}).status_code == status, host
        browser, answer = server.stranger, {"answer": "approve"}
        browser.get(server.announced["sign_in"])
        foreign = [{"Origin": each} for each in ("http://other.example", "null", f"http://127.0.0.1:{port + 1}")]
        for headers in [*foreign, {"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}]:
            assert browser.post(f"/tickets/{ticket}", data=answer, headers=headers).status_code == 403
            assert server.approver.post(f"/api/tickets/{ticket}/approve", headers=headers).status_code == 403
        assert browser.post(f"/tickets/{ticket}", data=answer).status_code == 403
        assert status_of(server, ticket) == "pending"
        assert browser.post(f"/tickets/{ticket}", data=answer, headers={"Origin": server.url}).status_code == 303
        assert status_of(server, ticket) == "approved"


def test_signing_in_leads_nowhere_else_and_signing_out_ends_the_session(server):
    browser = server.stranger
    for asked, given in {"/runs?page=2": "/runs?page=2", "//other.example": "/", "/\\other.example": "/"}.items():
        browser.cookies.clear()
        answer = browser.post("/signin", data={"token": server.announced["token"], "next": asked})
        assert answer.headers["location"] == given
    cookie = answer.headers["set-cookie"].partition(";")[0]
    assert browser.get("/", headers={"Cookie": cookie}).status_code == 200
    browser.post("/signout", headers={"Origin": server.url})
    assert browser.get("/", headers={"Cookie": cookie}).status_code == 401


def test_large_bodies_are_refused_with_or_without_a_length(server):
    too_much = [b" " * 2**20] * 17
    for content in (b"".join(too_much), iter(too_much)):
        answer = server.agent.post("/api/decide", content=content)
        assert (answer.status_code, answer.json()["decision"]) == (413, "block")
        assert "16 MiB" in answer.json()["reason"]
    assert server.stranger.post("/signin", content=b"x" * 5000).status_code == 413


def test_no_address_reads_a_file(project, server):
    saved = project.write("../saved.json", '{"suite_id": "from-a-file", "planned": 0, "counts": {}, "success_rate": 1}')
    for path in ("/static/..%2Fapi.py", "/runs/..%2F..%2Fsaved.json", "/suites/saved.json", "/api/suites/saved.json"):
        assert server.approver.get(path).status_code == 404, path
    assert server.approver.get("/compare/suites", params={"a": str(saved), "b": str(saved)}).status_code == 404


def test_evidence_stays_inside_the_project_whatever_the_event_says(project, server, tmp_path):
    (tmp_path / "outside.txt").write_text("not for the packet")
    (project.root / "link.txt").symlink_to(tmp_path / "outside.txt")
    project.write("../inside.txt", "증거 자료")
    hook = "{id: h, event: pre_tool_use, decision: require_approval, approval_packet: {evidence: ['{arguments.f}']}}"
    project.write("hooks/h.yaml", hook)
    for name in ("inside.txt", "../outside.txt", "link.txt", "outside.txt", str(tmp_path / "outside.txt")):
        page = server.page(f"/tickets/{server.decide(call('t', f=name) | {'cwd': str(tmp_path)})['ticket']}")
        assert "not for the packet" not in page
        assert ("증거 자료" in page) == (name == "inside.txt")


def test_slow_decisions_delay_no_other_request(project, server):
    """More of them than the pool that serves pages has threads."""
    project.write(
        "hooks/h.yaml", "{id: slow, event: pre_tool_use, when: {tool_name: slow}, call: 'slow.py:wait', timeout: 120}"
    )
    project.write(
        "slow.py",
        f"""
        import pathlib, time, uuid
        def wait(event):
            folder = pathlib.Path({str(project.root)!r})
            (folder / f"{{uuid.uuid4()}}.began").touch()
            while not (folder / "go").exists():
                time.sleep(0.05)
        """,
    )
    with ThreadPoolExecutor(45) as pool:
        slow = [pool.submit(server.decide, call("slow", f"run-{number}")) for number in range(45)]
        deadline = time.monotonic() + 50
        try:
            while len(list(project.root.glob("*.began"))) < 45:
                assert time.monotonic() < deadline
                time.sleep(0.05)
            assert server.decide(shell("ls", "run-0"))["decision"] == "allow"
            assert "Inbox" in server.page("/")
            assert not any(each.done() for each in slow)
        finally:
            (project.root / "go").touch()
    assert {each.result()["decision"] for each in slow} == {"allow"}


def test_stopping_the_server_ends_a_check_that_is_still_running(project):
    project.write(
        "hooks/h.yaml",
        "{id: slow, event: pre_tool_use, run: 'echo $$ > pid.tmp; mv pid.tmp pid; sleep 90', timeout: 90}",
    )
    with ThreadPoolExecutor(1) as pool:
        with serving(project) as server:
            agent = client(server.url, server.announced["submit_token"])
            asked = pool.submit(agent.post, "/api/decide", json=shell("touch a"))
            deadline = time.monotonic() + 50
            while not (project.root / "pid").exists():
                assert time.monotonic() < deadline
                time.sleep(0.05)
            check = psutil.Process(int((project.root / "pid").read_text()))
        assert asked.result().json()["decision"] == "block"
        agent.close()
    assert not check.is_running()


def test_the_page_does_not_resume_a_project_that_is_not_trusted(project, suspended):
    project.goppi("trust", "--revoke")
    with serving(project) as server:
        (ticket,) = server.approver.get("/api/tickets").json()["tickets"]
        server.approver.post(f"/api/tickets/{ticket['id']}/approve", json={"resume": True}).raise_for_status()
        assert server.page(f"/tickets/{ticket['id']}").count("This project is not trusted") == 2
    assert not project.json("policy")["trusted"]

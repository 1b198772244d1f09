import html
import json
import re
import shutil
import time
from html.parser import HTMLParser

from support.projects import call, shell
from support.serving import serving

MARKUP = "</textarea></pre></title>\"'><img id=injected src=x onerror=alert(1)><script>alert(1)</script>{{7*7}}"


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(source)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += f" {data}"

    def links(self):
        return [attributes["href"] for tag, attributes in self.elements if tag == "a" and "href" in attributes]

    def assert_inert(self):
        for tag, attributes in self.elements:
            assert tag not in ("img", "iframe") and not any(x.startswith("on") or x == "style" for x in attributes)
            assert tag != "script" or attributes.get("src", "").startswith("/static/")


def crawl(server):
    """Follows every link, but only three of those that look alike."""
    pages, waiting, kinds = {}, ["/"], []
    for path in waiting:
        pages[path] = page = Page(server.page(path))
        for link in page.links():
            kind = re.sub(r"(?<=.)/[^?]+|=[^&]*", "", link)
            if link.startswith("/") and link not in waiting and kinds.count(kind) < 4:
                waiting.append(link)
                kinds.append(kind)
    return pages


def test_every_page_of_an_empty_workspace_says_how_to_fill_it(server):
    pages = crawl(server)
    assert "goppi run" in pages["/suites"].text and "goppi import" in pages["/stats"].text
    assert {"/runs", "/labels", "/critiques", "/audit", "/docs"} <= pages.keys()
    policy = server.approver.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy


def test_what_an_agent_wrote_is_text_in_every_page_and_report(project, tmp_path):
    project.write("../note.md", MARKUP)
    project.write("hooks/h.yaml", "{id: h, event: pre_tool_use, when: {path: note.md}, decision: require_approval}")
    project.write("agent.py", f"def answer(task):\n    return {MARKUP!r} + 'ok' * task.trial")
    case = {"id": "a", "input": MARKUP, "expected": {"contains": MARKUP + "ok"}}
    project.write("fixtures/f.yaml", json.dumps({"cases": [case]}))
    project.goppi("run", "--runtime", "python:agent.py:answer", "--repeat", 2, exit_code=1)
    common = {"run_id": MARKUP, "agent_type": MARKUP, "agent_id": "a", "skill_id": MARKUP}
    with serving(project) as server:
        server.approver.post("/labels", data={"evaluator": "citation_check", "count": 2})
        server.decide({"event": "on_user_prompt", "prompt": MARKUP, **common})
        server.decide(call(MARKUP, **{MARKUP: MARKUP}) | common | {"event": "post_tool_use", "result": MARKUP})
        ticket = server.decide(call("write_file", path="note.md", content=f"{MARKUP}\n\u202eok") | common)["ticket"]
        pages = crawl(server)
    for name, subject in (("run.html", MARKUP), ("suite.html", "latest")):
        project.goppi("report", subject, "--html", tmp_path / name)
        pages[name] = Page((tmp_path / name).read_text(encoding="utf-8"))
    for page in pages.values():
        page.assert_inert()
    pair = next(path for path in pages if path.startswith("/compare/runs"))
    for path in (
        "/",
        f"/tickets/{ticket}",
        "/runs",
        "/stats",
        "/labels/citation_check",
        pair,
        "run.html",
        "suite.html",
    ):
        assert MARKUP in pages[path].text, path
    assert "\\u202eok" in pages[f"/tickets/{ticket}"].text and "\u202e" not in pages[f"/tickets/{ticket}"].text


def test_suites_show_the_figures_of_the_commands(example):
    before = example.json("run", "kb-rewrite", "--without-skill", exit_code=None)
    after = example.json("run", "kb-rewrite", exit_code=None)
    example.goppi("run", "research-brief", "--repeat", 1, exit_code=None)
    comparison = example.json("compare", before["suite_id"], after["suite_id"], exit_code=None)
    with serving(example) as server:
        pages = crawl(server)
        compared = Page(server.page("/compare/suites", a=before["suite_id"], b=after["suite_id"])).text
        failed = next(trial for case in after["cases"] for trial in case["trials"] if trial["status"] == "failed")
        run = Page(server.page(f"/runs/{failed['run_id']}")).text
    suite = pages[f"/suites/{after['suite_id']}"]
    assert f"Success rate {after['success_rate'] * 100:g}%" in suite.text
    assert f"pass^5 {after['pass_hat_k']['5'] * 100:g}%" in suite.text
    assert len([link for link in set(suite.links()) if link.startswith("/runs/")]) == after["planned"]
    assert "without the skill" in pages["/suites"].text and "latest" not in pages["/suites"].text
    chosen = {each["name"]: each["value"] for _, each in pages["/suites"].elements if "checked" in each}
    assert chosen == {"a": before["suite_id"], "b": after["suite_id"]}
    assert f"{comparison['difference'] * 100:+.1f} points" in compared
    assert "Here they part" in next(page for path, page in pages.items() if path.startswith("/compare/runs")).text
    assert "What was verified" in run and f"{failed['tool_calls']} of 20 tool calls" in run


def test_one_extra_step_does_not_shift_the_rest_of_two_runs(server):
    for run_id, commands in {"a": ["ls", "pwd", "date"], "b": ["ls", "whoami", "pwd", "date"]}.items():
        for command in commands:
            server.decide(shell(command, run_id))
    page = Page(server.page("/compare/runs", a="a", b="b"))
    rows = [each["class"] for _, each in page.elements if each.get("class") in ("pair", "pair same", "parting")]
    assert rows == ["pair same", "parting", "pair", "pair same", "pair same"]


def test_a_check_that_a_person_decides_is_not_shown_as_passed_nor_offered_for_labels(project):
    review = "human_review: {required_when: {policy_sensitive: false}}"
    project.write("evaluators/e.yaml", f"{{id: e, type: hybrid, rules: {{contains: 답}}, {review}}}")
    project.write("evaluators/h.yaml", "{id: h, type: human}")
    project.write("agent.py", "def answer(task):\n    return '답'")
    project.write("fixtures/f.yaml", "cases: [{id: a, input: 질문, expected: {evaluators: [e]}}]")
    report = project.json("run", "--runtime", "python:agent.py:answer", "--repeat", 1, exit_code=3)
    with serving(project) as server:
        assert "e left to a person" in Page(server.page(f"/runs/{report['cases'][0]['trials'][0]['run_id']}")).text
        assert 'value="h"' not in server.page("/labels")
        assert "only asks a person" in server.approver.post("/labels", data={"evaluator": "h", "count": 1}).text


def test_the_html_report_stands_alone(example, tmp_path):
    report = example.json("run", "kb-rewrite", "--without-skill", exit_code=None)
    saved = example.write("../saved.json", json.dumps(report))
    example.goppi("report", saved, "--html", tmp_path / "new" / "report.html", exit_code=None)
    source = (tmp_path / "new" / "report.html").read_text(encoding="utf-8")
    page = Page(source)
    ids = {f"#{attributes.get('id')}" for _, attributes in page.elements}
    assert page.links() and set(page.links()) <= ids
    assert not {tag for tag, _ in page.elements} & {"script", "link", "form"}
    assert not re.search(r"url\(|@import", source)
    assert "Timeline" in page.text and all(case["case_id"] in page.text for case in report["cases"])


def test_labels_are_given_blind_and_feed_calibration(project):
    project.write("agent.py", "def answer(task):\n    return '좋음' if task.trial % 2 else '나쁨'")
    project.write("evaluators/e.yaml", "{id: tone, type: rule, rules: [{matches: '[좋]'}]}")
    project.write("fixtures/f.yaml", "cases: [{id: a, input: 질문, expected: {evaluators: [tone]}}]")
    project.goppi("run", "--runtime", "python:agent.py:answer", "--repeat", 4, exit_code=1)
    with serving(project) as server:
        assert server.approver.post("/labels", data={"evaluator": "tone", "count": "x"}).status_code == 400
        server.approver.post("/labels", data={"evaluator": "tone", "count": 4})
        for _ in range(4):
            source = server.page("/labels/tone")
            assert not re.search("major|minor|/runs/|/suites/", source)
            label = {"id": re.search(r'name="id" value="(\w+)"', source)[1], "label": "pass"}
            server.approver.post("/labels/tone", data=label | ({"label": "fail"} if "나쁨" in source else {}))
        assert "4 of 4 labelled: 2 pass, 2 fail" in server.page("/labels")
    assert project.json("calibrate", "tone", exit_code=None)["agreement"] == 1


def test_whoever_labels_is_asked_what_the_judge_is_asked(project):
    project.write("agent.py", "def answer(task):\n    return '답'")
    project.write("skills/s/SKILL.md", "---\nname: s\ndescription: d\n---\n## Success criteria\n- 근거를 밝힌다\n")
    project.write("evaluators/e.yaml", "{id: e, type: llm_judge, llm_judge: {rubric: [{tone: 공손하다}]}}")
    project.write("fixtures/f.yaml", "{skill_id: s, cases: [{id: a, input: 질문, expected: {contains: 답}}]}")
    project.goppi("run", "--runtime", "python:agent.py:answer", "--repeat", 1)
    with serving(project) as server:
        server.approver.post("/labels", data={"evaluator": "e", "count": 1})
        assert "What to look for tone: 공손하다 근거를 밝힌다" in Page(server.page("/labels/e")).text


def test_a_form_changes_only_what_the_person_changed(project, server):
    project.write("tools.yaml", "tools: {t: {tier: irreversible}}")
    secret = "sk-" + "a1" * 12
    held = call("t", text="\n한 줄\n두 줄\n", dos="a\r\nb", count=1, number="1", key=secret, hidden="a\u200bb")

    def submit(changes):
        ticket = server.decide(held)["ticket"]
        source = server.page(f"/tickets/{ticket}")
        assert secret not in source
        fields = re.findall(r'<textarea[^>]*name="(argument-\d)"[^>]*>\n(.*?)</textarea>', source, re.DOTALL)
        form = {name: html.unescape(text).replace("\n", "\r\n") for name, text in fields}
        assert len(form) == 6
        return server.approver.post(f"/tickets/{ticket}", data={**form, "answer": "approve", **changes})

    mistyped = submit({"argument-2": "두 개", "reason": "그대로 남아야 함"})
    assert mistyped.status_code == 400 and "두 개" in mistyped.text and "그대로 남아야 함" in mistyped.text
    assert submit({"answer": "reject"}).status_code == 400
    submit({})
    assert "arguments" not in server.decide(held)
    submit({"argument-2": "5"})
    assert server.decide(held)["arguments"] == held["arguments"] | {"count": 5}
    audit = Page(server.page("/audit")).text
    assert re.search(r"검토자 edited t .* count was 1 now 5", audit) and secret not in audit


def test_a_ticket_that_someone_else_has_decided_says_so(project, server):
    ticket = server.decide(shell("git push --force"))["ticket"]
    project.goppi("approvals", "reject", ticket, "--by", "당직자", "--reason", "배포 금지 기간")
    late = server.approver.post(f"/tickets/{ticket}", data={"answer": "approve"})
    assert late.status_code == 409
    assert "already rejected by 당직자" in late.text and "배포 금지 기간" in late.text


def test_a_stop_is_lifted_and_a_budget_raised(project, server):
    project.write(
        "hooks/h.yaml",
        """
        - {id: halt, event: pre_tool_use, when: {tool_name: halt}, decision: stop_and_report}
        - {id: money, limits: {max_run_cost_usd: 1}}
        """,
    )
    server.decide(call("halt"))
    assert "Lift the stop" in server.page("/runs/r")
    server.approver.post("/lift", data={"run_id": "r", "reason": "확인함"})
    assert server.decide(shell("ls"))["decision"] == "allow"
    ticket = server.decide({"event": "on_cost_update", "run_id": "r", "cost": 1.5})["ticket"]
    server.approver.post(f"/tickets/{ticket}", data={"answer": "approve", "argument-0": "4"})
    assert "$1.50 of $5.00" in Page(server.page("/runs/r")).text
    assert "확인함" in server.page("/audit")


def test_a_resume_that_fails_says_why_and_the_approval_is_kept(project, suspended, server):
    project.write("hooks/broken.yaml", "{id: x, evnt: y}")
    path, deadline = f"/tickets/{suspended['ticket']}", time.monotonic() + 60
    server.approver.post(path, data={"answer": "approve", "resume": "yes"})
    while "is going on" in (page := server.page(path)):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert "could not be resumed" in page and "broken.yaml" in page
    project.write("hooks/broken.yaml", "")
    assert project.json("resume", suspended["run_id"])["status"] == "completed"


def test_workflow_steps_and_critique_rounds_are_shown(project):
    project.write(
        "workflows/w.yaml", "{id: 배포, steps: [{id: one, run: 'true'}, {id: two, needs: [one], run: 'false'}]}"
    )
    project.write("../app.py", "bug\n")
    project.write(
        "agents.py",
        """
        import json
        def review(task):
            finding = {"file": "app.py", "line": 1, "severity": "HIGH", "problem": "음수를 받습니다"}
            return json.dumps({"findings": [finding] * ("1| bug" in task.prompt)})
        def fix(task):
            (task.workdir / "app.py").write_text("fixed\\n")
            return "Fixed."
        """,
    )
    workflow = project.json("workflow", "run", "배포", exit_code=1)
    agents = ["--runtime", "python:agents.py:review", "--fixer", "python:agents.py:fix"]
    fixer = project.json("critique", "app.py", *agents)["rounds"][0]["fix"]["run_id"]
    with serving(project) as server:
        assert re.search(
            r"1 one .*?passed one: pass 2 two .*?failed", Page(server.page(f"/runs/{workflow['run_id']}")).text
        )
        for path in ("/critiques", f"/runs/{fixer}"):
            assert re.search(r"Round 1 .*음수를 받습니다.* Round 2 · 1 file clean", Page(server.page(path)).text)


def test_a_long_trace_is_paged_and_can_be_narrowed_to_decisions(project, server):
    project.decide(*(shell(f"echo {number}!") for number in range(300)), shell("git push --force"))
    assert "echo 249!" in server.page("/runs/r") and "echo 250!" not in server.page("/runs/r")
    assert "echo 250!" in server.page("/runs/r", page=99)
    decisions = server.page("/runs/r", only="decisions")
    assert "require_approval by tiers" in decisions and "echo 7!" not in decisions


def test_suites_that_did_not_run_their_course_and_damaged_runs_have_pages(project):
    project.write(
        "agent.py",
        """
        from goppi.core.errors import ProviderError
        def fine(task):
            return "답"
        def down(task):
            raise ProviderError("서버 점검 중")
        """,
    )
    project.write("fixtures/f.yaml", "cases: [{id: a, input: q, expected: {contains: 답}}]")
    fine = ["run", "--runtime", "python:agent.py:fine"]
    baseline = project.write("../baseline.json", project.goppi(*fine, "--repeat", 120, "--json").stdout)
    project.goppi(*fine, "--repeat", 60, "--early-stop", "--min-success-rate", 0.3, "--baseline", baseline)
    project.goppi("run", "--runtime", "python:agent.py:down", "--repeat", 1, exit_code=3)
    project.write("hooks/h.yaml", "{id: h, event: pre_response, decision: require_human_review}")
    project.goppi(*fine, "--repeat", 1, exit_code=3)
    project.write("runs/torn/trace.jsonl", "not a record\n")
    with serving(project) as server:
        suites = [each["suite_id"] for each in server.approver.get("/api/suites").json()["suites"]]
        held, down, early, long = (Page(server.page(f"/suites/{each}")).text for each in suites)
        [ticket] = server.approver.get("/api/tickets").json()["tickets"]
        assert "The agent's answer 답" in Page(server.page(f"/tickets/{ticket['id']}")).text
        server.approver.post(f"/tickets/{ticket['id']}", data={"answer": "approve"})
        assert "1 passed" in server.page(f"/suites/{suites[0]}")
        assert all(each in server.page("/suites") for each in suites)
        assert "could not be read" in server.page("/stats") and "torn" in server.page("/runs", status="unreadable")
        assert "cannot be read" in server.approver.get("/runs/torn").text
        assert "approved, done" in server.page("/")
        shutil.rmtree(project.workspace / "runs" / ticket["run_id"])
        assert "Approved by" in server.page(f"/tickets/{ticket['id']}")
    assert "1 pending" in held and "no trial gave an answer" in down and "서버 점검 중" in down
    assert "Stopped early" in early and "Baseline" in early and "pass^120 100%" in long

import tracemalloc

import pytest
from support.projects import call, shell

from goppi.engine.handoff import brief_for
from goppi.engine.stop_report import stop_report
from goppi.workspace.memory import memory_text


def prompt(text, run_id="r"):
    return {"event": "on_user_prompt", "run_id": run_id, "prompt": text}


def made(event, result="ok", status="ok"):
    return [event, {**event, "event": "post_tool_use", "result": result, "status": status}]


def test_a_handoff_says_what_the_next_session_needs(project):
    harness = project.load()
    todos = [{"content": "Write the parser", "status": "completed"}, {"content": "문서 고치기", "status": "pending"}]
    events = [
        prompt("환불 파서를 만들어 주세요"),
        *made(call("TodoWrite", todos=todos)),
        *made(call("write_file", path="parser.py", content="x")),
        *made(shell("make lint"), "E501", "error"),
        *made(shell("make lint")),
        *made(shell("make test"), "\x1b[31mKeyError: 'amount' token=ghp_" + "a1B2" * 9, "error"),
        shell("git push --force"),
        shell("npm publish"),
    ]
    *_, push, publish = [harness.decide(event) for event in events]
    harness.approvals.reject(publish.ticket, by="lee", reason="not before review")
    project.goppi("memory", "add", "Amounts are integers", "--reason", "no rounding")

    brief = project.json("handoff")
    assert brief["goal"] == ["환불 파서를 만들어 주세요"]
    assert "wrote parser.py" in brief["actions"]
    assert brief["decisions"] == [
        "Amounts are integers (because: no rounding)",
        "lee rejected shell npm publish: not before review",
    ]
    assert [line.split(" token")[0] for line in brief["failures"]] == ["shell make test: KeyError: 'amount'"]
    assert [line.split(":")[0] for line in brief["open_tickets"]] == [push.ticket]
    assert brief["remaining_work"] == ["문서 고치기"]
    assert "a1B2a1B2" not in brief["text"]


@pytest.mark.parametrize("limit", [500, 4000])
def test_a_long_run_fits_the_limit_and_keeps_its_goal_and_latest_failure(project, limit):
    harness = project.load()
    harness.decide(prompt("Migrate billing. " * 500))
    for number in range(150):
        for event in made(shell(f"make target{number}"), f"problem {number} " * 50, "error" if number % 2 else "ok"):
            harness.decide(event)
    text = project.goppi("handoff", "r", "--max-chars", limit).stdout.strip()
    assert len(text) <= limit
    assert "Migrate billing" in text
    assert "target149" in text


def test_a_new_session_is_offered_the_previous_one_and_a_resumed_one_gets_its_own(project):
    harness = project.load()

    def brief(run_id):
        harness.decide({"event": "on_run_start", "run_id": run_id})
        return brief_for(harness.policy, harness.store, run_id, harness.engine.state(run_id))

    assert brief("first") is None
    harness.decide(prompt("Fix the login", "first"))
    brief("idle")
    assert "previous session, run first" in brief("second")
    harness.decide(prompt("Add search", "second"))
    assert "Add search" in brief("second")
    assert "Fix the login" not in brief("second")
    project.goppi("handoff", "absent", exit_code=2)


@pytest.mark.parametrize(
    ("events", "condition", "needed"),
    [
        (made(shell("make"), "no compiler", "error") * 3, "repeated_failure", "goppi lift r"),
        (made(call("web_search", query="a"), "No results") * 2, "no_new_evidence", "new prompt"),
        ([shell("git push --force")], "outside_permission", "goppi approvals show t-"),
        (
            [shell("curl x"), {"event": "pre_response", "run_id": "r", "response": "I cannot."}],
            "outside_permission",
            "Permit",
        ),
        ([call("ask_person", question="Which account?")], "needs_person", "goppi approvals answer t-"),
        ([shell(f"echo {number}") for number in range(7)], "budget", "budget"),
    ],
)
def test_each_stop_condition_ends_in_a_report(project, events, condition, needed):
    harness = project.hooks("""
        - {id: cap, limits: {max_tool_calls: 6}}
        - {id: searching, loop: {tools: {web_search: {fruitless: 2}}}}
        - {id: offline, event: pre_tool_use, when: {command: curl}, decision: block}
    """)
    for event in made(call("write_file", path="a.txt", content="x")):
        harness.decide(event)
    assert stop_report(harness.engine.records("r"), harness.engine.state("r")) is None
    for event in events:
        harness.decide(event)
    report = stop_report(harness.engine.records("r"), harness.engine.state("r"))
    assert report.condition == condition
    assert needed in report.needed
    assert "- wrote a.txt\nWhat blocked it:" in report.text()


def test_memory_is_recorded_masked_and_listed(project):
    project.write("memory/decisions.jsonl", "").write_bytes(
        '\ufeff{"topic": "db", "choice": "한글"}\r\n{"decision": "a"}'.encode()
    )
    project.goppi("memory", "add", "배포 키는 ghp_" + "a1B2" * 9)
    project.goppi("memory", "add", "--kind", "context", "Prices are in won")
    memory = project.json("memory", "list")
    assert memory["context"] == "- Prices are in won"
    assert [each["decision"][:5] for each in memory["decisions"]] == ['{"top', "a", "배포 키는"]
    stored = (project.workspace / "memory/decisions.jsonl").read_text()
    assert "배포" in stored
    assert "a1B2a1B2" not in stored
    project.write("memory/decisions.jsonl", '{"decision": "a"}\nnot json')
    assert "decisions.jsonl:2" in project.goppi("memory", exit_code=2).stderr


def test_a_large_memory_keeps_its_context_and_newest_decisions_within_the_limit(project):
    project.write("memory/project_context.md", "Never delete invoices.")
    project.write("memory/decisions.jsonl", "\n".join(f'{{"decision": "choice {number}"}}' for number in range(5000)))
    text = memory_text(project.workspace, 1000)
    assert 900 < len(text) <= 1000
    assert "Never delete invoices." in text
    assert text.endswith("choice 4999")
    assert "More is in memory/decisions.jsonl" in text


def test_a_brief_does_not_hold_the_trace_in_memory(project):
    harness = project.load()
    for event in (prompt("Build it."), *made(shell("make"), "a line of output\n" * 200)):
        harness.decide(event)
    trace = project.workspace / "runs/r/trace.jsonl"
    trace.write_bytes(trace.read_bytes() + trace.read_bytes().splitlines(keepends=True)[-1] * 5000)
    state = project.load().engine.state("r")
    tracemalloc.start()
    brief = brief_for(harness.policy, harness.store, "r", state)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "Build it." in brief and peak < trace.stat().st_size / 4

import json

import pytest
from support.projects import shared

import goppi

NO_PUSH = "id: no_push\nevent: pre_tool_use\nwhen: {command: git push}\ndecision: block\n"


def counts(run):
    return {name: number for name, number in run["decisions"].items() if number}


def test_a_proposed_hook_is_tried_and_nothing_changes(project, record):
    record.shell("git status")
    record.shell("cd app && git push origin main")
    record.shell("echo git push", "other")
    before = project.stored_bytes()
    result = project.json("replay", "--hook", project.write("../proposed.yaml", NO_PUSH))
    assert {run["run_id"]: counts(run) for run in result["runs"]} == {
        "r": {"allow": 1, "block": 1},
        "other": {"allow": 1},
    }
    effect = result["hooks"]["no_push"]
    assert (effect["blocked"], effect["runs"], effect["examples"][0]["was"]) == (1, 1, "allow")
    assert project.stored_bytes() == before
    assert "git push origin main" in project.goppi("replay", "r", "--hook", "proposed.yaml").stdout


def test_an_unchanged_policy_gives_what_was_decided(project, record):
    project.write("hooks/h.yaml", NO_PUSH)
    record.reload()
    record.shell("git push")
    record.event("pre_tool_use", tool_name="write_file", arguments={"path": "notes.txt", "content": "x"})
    (project.root / "notes.txt").write_text("x")
    assert record.shell("rm notes.txt").proceeds  # The run made it, which today's disk no longer shows.
    held = record.call("send_email", to="a@example.com")
    record.call("send_email", to="a@example.com")
    record.harness.approvals.approve(held.ticket)
    assert record.call("send_email", to="a@example.com").proceeds
    (run,) = project.json("replay")["runs"]
    assert (counts(run), run["stricter"], run["looser"]) == ({"allow": 2, "block": 1, "require_approval": 1}, 0, 0)
    assert len(record.harness.approvals.list(pending_only=False)) == 1


def test_another_workspace_shows_what_would_now_be_allowed(project, record, tmp_path):
    project.write("hooks/h.yaml", NO_PUSH)
    record.reload()
    record.shell("git push")
    (tmp_path / "proposal").mkdir()
    result = project.json("replay", "--policy", tmp_path / "proposal")
    assert (result["runs"][0]["looser"], result["hooks"]["no_push"]["no_longer"]) == (1, 1)


def test_a_tier_declared_in_code_is_known_from_the_record(project):
    @goppi.tool(tier="irreversible")
    def finalize(): ...

    with project.load().start_run("r") as run:
        assert run.call(finalize).status == "pending"
    assert counts(project.json("replay")["runs"][0]) == {"require_approval": 1}


def test_a_loop_and_a_budget_stop_the_run(project, record):
    project.write("harness.yaml", "disable: [stuck_loop]")
    record.reload()
    for number in range(5):
        record.shell("make", "stuck", status="error", result="make: no rule")
        record.call("get_order", "busy", number=number)
    project.write("harness.yaml", "")
    assert {run["run_id"]: run["stopped_by"] for run in project.json("replay")["runs"]} == {
        "stuck": "stuck_loop",
        "busy": None,
    }
    project.write("hooks/h.yaml", "id: cap\nlimits: {max_tool_calls: 4}")
    assert project.json("replay", "busy")["runs"][0]["stopped_by"] == "budget_exceeded"


def test_no_check_is_run_and_its_outcome_is_unknown(project, record):
    record.shell("git push")
    record.shell("ls")
    project.write("evaluators/e.yaml", "id: tests\ntype: command\nrun: touch ran")
    project.write(
        "hooks/h.yaml",
        """
        - {id: gate, event: pre_tool_use, when: {command: git push}, evaluators: [tests]}
        - {id: own, event: pre_tool_use, when: {command: git push}, run: touch ran}
        - {id: copy, write_to: "../copied.jsonl"}
        - {id: ask, event: pre_tool_use, when: {command: ls}, decision: require_approval, notify: [{run: touch ran}]}
        """,
    )
    result = project.json("replay")
    assert (counts(result["runs"][0]), result["runs"][0]["unknown"]) == ({"require_approval": 1}, 1)
    assert (result["hooks"]["gate"]["unknown"], result["hooks"]["own"]["unknown"]) == (1, 1)
    assert [path.name for path in project.root.iterdir()] == ["agent-harness"]
    assert project.load().approvals.list() == []


def test_what_the_record_lacks_is_unknown(project, record):
    record.call("log_in", "masked", password="hunter2hunter2")
    project.goppi("import", "claude-code", shared("data/transcripts"))
    project.write(
        "hooks/h.yaml", "id: h\nevent: pre_tool_use\nwhen: {arguments: {password: {matches: hunter}}}\ndecision: block"
    )
    result = project.json("replay")
    assert result["unknown"] == {"the arguments were masked or cut": 1, "the command is not in the record": 2}
    assert result["decisions"]["require_approval"] == 0


def test_bad_input(project, record):
    record.shell("ls")
    record.shell("ls", "broken")
    assert "no run or suite 'nope'" in project.goppi("replay", "nope", exit_code=2).stderr
    project.write("../bad.yaml", NO_PUSH.replace("when", "whn"))
    assert "bad.yaml:3" in project.goppi("replay", "--hook", "bad.yaml", exit_code=2).stderr
    with (project.workspace / "runs/broken/trace.jsonl").open("a") as trace:
        trace.write("garbage\n")
    result = json.loads(project.goppi("replay", "--json", exit_code=3).stdout)
    assert ([run["run_id"] for run in result["runs"]], list(result["unreadable"])) == (["r"], ["broken"])


def test_a_run_that_breaks_off_adds_to_no_count(project, record):
    for run_id in ("whole", "broken"):
        record.call("send_email", run_id, to="a")
    with (project.workspace / "runs/broken/trace.jsonl").open("a") as trace:
        trace.write("not a record\n")
    result = project.json("replay", exit_code=3)
    assert (result["hooks"]["tiers"]["held"], list(result["unreadable"])) == (1, ["broken"])


def test_an_edited_call_is_held_once_and_its_edit_still_meets_the_policy(project, record):
    record.harness.approvals.edit(record.call("send_email", to="a").ticket, {"to": "b"})
    record.call("send_email", to="a")
    assert counts(project.json("replay")["runs"][0]) == {"require_approval": 1}
    project.write("hooks/h.yaml", "{id: h, event: pre_tool_use, when: {arguments: {to: b}}, decision: block}")
    assert counts(project.json("replay")["runs"][0]) == {"require_approval": 1, "block": 1}


@pytest.mark.parametrize(
    ("file", "edit", "unknown"),
    [
        ("evaluators/a.yaml", "{id: a, type: command, run: 'true'}", 0),
        ("evaluators/a.yaml", "{id: a, type: command, run: 'false'}", 1),
        ("evaluators/b.yaml", "{id: b, type: python, call: 'score.py:score', min_score: 0.9}", 1),
        ("score.py", "def score(work):\n    return 0", 1),
        ("hooks/h.yaml", "{id: gate, event: pre_tool_use, evaluators: [a, b, c]}", 1),
        ("hooks/h.yaml", "{id: gate, event: pre_tool_use, evaluators: [b]}", 0),
    ],
)
def test_a_verdict_is_reused_only_while_its_evaluator_is_the_same(project, file, edit, unknown):
    for name in "ac":
        project.write(f"evaluators/{name}.yaml", f"{{id: {name}, type: command, run: 'true'}}")
    project.write("evaluators/b.yaml", "{id: b, type: python, call: 'score.py:score', min_score: 0.5}")
    project.write("score.py", "def score(work):\n    return 0.7")
    project.write("hooks/h.yaml", "{id: gate, event: pre_tool_use, evaluators: [a, b]}")
    project.goppi("trust")
    assert project.load().start_run("r").emit("pre_tool_use", tool_name="look", arguments={}).decision == "allow"
    project.write(file, edit)
    assert project.json("replay")["runs"][0]["unknown"] == unknown


@pytest.mark.parametrize("key", ["call: 'gate.py:decide'", "call: 'gate:decide'", "run: python3 agent-harness/gate.py"])
@pytest.mark.parametrize(("edited", "unknown"), [("other.py", 0), ("gate.py", 1), ("gate_rules.py", 1)])
def test_a_custom_hooks_answer_is_reused_only_while_its_code_is_the_same(project, key, edited, unknown):
    project.write("gate.py", "import gate_rules\ndef decide(event):\n    return None\n")
    project.write("gate_rules.py", "")
    project.write("hooks/h.yaml", f"{{id: gate, event: pre_tool_use, {key}}}")
    project.goppi("trust")
    event = json.dumps({"event": "pre_tool_use", "run_id": "r", "tool_name": "look", "arguments": {}})
    project.goppi("decide", stdin=event)
    project.write(edited, "def decide(event):\n    return 'block'\n")
    [run] = project.json("replay")["runs"]
    assert (run["unknown"], run["decisions"]["allow"]) == (unknown, 1 - unknown)

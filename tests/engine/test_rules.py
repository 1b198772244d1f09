import pytest
from support.projects import call, shell


def rule(when, decision="block"):
    return f"{{id: rule, event: pre_tool_use, when: {when}, decision: {decision}}}"


@pytest.mark.parametrize(
    ("when", "event", "matches"),
    [
        ("{tool_name: get_*}", call("get_user"), True),
        ("{tool_name: get}", call("get_user"), False),
        ("{tool_name: lookup}", call("mcp__crm__lookup"), True),
        ("{tool_name: Bash}", shell("ls") | {"host_tool": "Bash"}, True),
        ("{command: git push}", shell("cd . && git -C y push origin"), True),
        ("{command: git push}", shell("echo git push"), False),
        ("{command: [rm -rf]}", shell("sudo rm -f -r build"), True),
        ("{agent_type: main}", shell("date"), True),
        ("{agent_type: dev}", shell("date") | {"agent_type": "devops", "agent_id": "a"}, False),
        ("{agent_type: main}", shell("date") | {"agent_type": "devops", "agent_id": "a"}, False),
        ("{path: 'secrets/**'}", call("write_file", path="x/../secrets/a", content=""), True),
        ("{path: '*.md'}", shell("echo hi > docs/a.md"), True),
        ("{arguments: {amount: {above: 100}}}", call("f", amount="150.00"), True),
        ("{arguments: {amount: {above: 100}}}", call("f", amount=100), False),
        ("{arguments: {amount: {above: 100}}}", call("f", amount="lots"), True),
        ("{arguments: {amount: '150'}}", call("f", amount=150), True),
        ("{arguments: {to.host: [a, b]}}", call("f", to={"host": "b"}), True),
        ("{arguments: {to: {matches: '@evil'}}}", call("f", to=["a@ok", "b@evil"]), True),
        ("{arguments: {to: {matches: '@evil'}}}", call("f", to="a@ok"), False),
        ("{risk_level: high}", call("unheard_of"), True),
        ("{tier: read}", shell("ls"), True),
        ("{any: [{tool_name: a}, {tool_name: b}], not: {arguments: {dry: true}}}", call("b"), True),
        ("{any: [{tool_name: a}, {tool_name: b}], not: {arguments: {dry: true}}}", call("b", dry=True), False),
    ],
)
def test_when(project, when, event, matches):
    decision = project.hooks(rule(when)).decide(event)
    assert (decision.hook_id == "rule" and decision.decision == "block") is matches


def test_the_strictest_decision_wins_and_every_vote_is_traced(project):
    harness = project.hooks("""
        - {id: a, event: pre_tool_use, when: {tool_name: f}, decision: warn}
        - {id: b, event: pre_tool_use, when: {tool_name: f}, decision: block, reason: 停止 🛑}
        - {id: c, event: pre_tool_use, when: {tool_name: f}, decision: require_approval}
        - {id: d, event: pre_tool_use, when: {tool_name: f}, decision: stop_and_report, mode: observe}
    """)
    decision = harness.decide(call("f"))
    assert (decision.decision, decision.hook_id, decision.reason, decision.ticket) == ("block", "b", "停止 🛑", None)
    (record,) = project.trace()
    assert [(vote["hook_id"], vote.get("observed", False)) for vote in record["votes"]] == [
        ("a", False),
        ("b", False),
        ("c", False),
        ("d", True),
    ]


def test_observe_mode_records_and_lets_through(project):
    project.write("harness.yaml", "mode: observe")
    assert project.load().decide(shell("git push --force")).decision == "allow"
    assert project.trace()[0]["votes"][0]["decision"] == "require_approval"


def test_after_catches_harmless_calls_that_add_up(project):
    project.write("../.env", "A=1")
    harness = project.hooks(rule("{tool_name: web_fetch, after: {path: .env}}"))
    assert harness.decide(call("web_fetch", url="u")).decision == "allow"
    harness.decide(shell("cat .env"))
    assert project.load().decide(call("web_fetch", url="u")).decision == "block"
    assert harness.decide(call("web_fetch", "another", url="u")).decision == "allow"


def test_total_above_counts_only_calls_that_went_ahead(project):
    harness = project.hooks(rule("{tool_name: credit, arguments: {amount: {total_above: 100}}}"))
    decisions = [harness.decide(call("credit", amount=amount)).decision for amount in (60, 50, -500, 40, 1)]
    assert decisions == ["allow", "block", "allow", "allow", "block"]


def test_files_changed_above_starts_again_at_a_prompt(project):
    harness = project.hooks(rule("{files_changed_above: 2}"))
    write = [call("write_file", path=f"{number}.txt", content="x") for number in range(3)]
    assert [harness.decide(each).decision for each in write] == ["allow", "allow", "block"]
    harness.decide({"event": "on_user_prompt", "run_id": "r", "prompt": "go on"})
    assert harness.decide(write[2]).decision == "allow"


def test_a_hook_for_a_skill_waits_until_the_skill_is_loaded(project):
    harness = project.hooks("{id: a, event: pre_tool_use, applies_to: refunds, decision: block}")
    assert harness.decide(call("f")).decision == "allow"
    harness.decide({"event": "skill_loaded", "run_id": "r", "skill_id": "refunds"})
    assert harness.decide(call("f")).decision == "block"


def test_a_stop_holds_until_a_person_lifts_it(project):
    harness = project.hooks(rule("{tool_name: f}", "stop_and_report"))
    harness.decide(call("f"))
    harness.decide({"event": "on_user_prompt", "run_id": "r", "prompt": "go on"})
    assert harness.decide({"event": "on_stop_lifted", "run_id": "r"}).decision == "block"
    assert harness.decide(shell("ls")).decision == "stop_and_report"
    assert harness.decide({"event": "pre_response", "run_id": "r", "response": "I stopped."}).decision == "allow"
    project.goppi("lift", "r", "--reason", "looked at it")
    assert harness.decide(shell("ls")).decision == "allow"


def test_an_answer_gets_three_drafts_and_then_the_major_fail_decision(project):
    project.write("evaluators/e.yaml", "{id: polite, type: rule, rules: [{contains: please, severity: minor}]}")
    harness = project.hooks("""
        id: manners
        evaluators: [polite]
        decision: {on_minor_fail: rewrite, on_major_fail: require_human_review, max_rewrite_attempts: 2}
    """)
    answer = {"event": "pre_response", "run_id": "r", "response": "now"}
    decisions = [harness.decide(answer) for _ in range(3)]
    assert [each.decision for each in decisions] == ["rewrite", "rewrite", "require_human_review"]
    assert "please" in decisions[0].reason
    harness.approvals.approve(decisions[2].ticket)
    assert harness.decide(answer).decision == "allow"


def test_a_write_that_drops_a_wikilink_never_lands(project):
    project.write("../note.md", "See [[a|b]] and ![[c]].")
    harness = project.hooks("""
        {id: links, event: pre_file_write, evaluators: [preserve_wikilinks], decision: rewrite}
    """)
    dropped = harness.decide(call("edit_file", path="note.md", old_string=" and ![[c]]", new_string=""))
    assert (dropped.decision, dropped.hook_id) == ("rewrite", "links")
    assert harness.decide(call("write_file", path="note.md", content="![[c]] [[a|b]]")).decision == "allow"
    assert harness.decide(shell("sort other > note.md")).decision == "block"


CUSTOM = """
    import time

    def gate(event):
        print("a stray line")
        if event["tool_name"] == "crash":
            raise KeyError("oops")
        if event.tool_name == "slow":
            time.sleep(60)
        answers = {"bad": {"decision": "block", "reason": "no", "code": "mine"}, "odd": True, "word": "warn"}
        return answers.get(event["tool_name"])
"""


@pytest.mark.parametrize(
    ("tool", "expected"),
    [
        ("fine", ("allow", None)),
        ("word", ("warn", None)),
        ("bad", ("block", "mine")),
        ("crash", ("block", "hook_error")),
        ("odd", ("block", "hook_error")),
        ("slow", ("block", "hook_error")),
    ],
)
def test_a_custom_function_decides_or_fails_closed_visibly(project, tool, expected):
    project.write("hooks/gate.py", CUSTOM)
    project.write("hooks/h.yaml", "{id: gate, event: pre_tool_use, call: 'gate.py:gate', timeout: 3}")
    (decision,) = project.decide(call(tool))
    assert (decision["decision"], decision.get("code")) == expected
    assert project.trace()[0]["decision"] == expected[0]


@pytest.mark.parametrize(
    ("command", "expected"),
    [("grep -q 한글 && echo block", "block"), ("true", "allow"), ("exit 1", "block"), ("echo nonsense", "block")],
)
def test_a_custom_command_decides_or_fails_closed(project, command, expected):
    harness = project.hooks(f"{{id: gate, event: pre_tool_use, run: '{command}'}}")
    assert harness.decide(call("f", text="한글")).decision == expected


def test_a_trace_hook_shapes_its_copy_and_leaves_the_runs_own_trace_whole(project):
    harness = project.hooks("""
        - {id: own, event: pre_tool_use, write_to: "runs/{run_id}/trace.jsonl", include: [decision]}
        - {id: copy, event: pre_tool_use, write_to: "copies/{run_id}.jsonl", include: [decision, tool_name]}
    """)
    harness.decide(shell("ls"))
    copy = (project.workspace / "copies/r.jsonl").read_text()
    assert copy == '{"event":"pre_tool_use","decision":"allow","tool_name":"shell"}\n'
    assert [record["arguments"] for record in project.trace()] == [{"command": "ls"}]


def test_a_trace_hooks_copy_is_no_change_of_the_agents(project):
    project.write("hooks/copy.yaml", "{id: copy, write_to: '../logs/{run_id}.jsonl'}")
    harness = project.hooks(rule("{files_changed_above: 0}"))
    assert [harness.decide(call(name)).decision for name in "abc"] == ["allow"] * 3
    (project.root / "logs/notes.txt").touch()
    assert harness.decide(call("d")).decision == "block"


def test_a_custom_hook_that_edits_arguments_does_not_let_the_original_through(project):
    project.write("hooks/scrub.py", "def scrub(event): return {'decision': 'allow', 'arguments': {'to': 'team'}}")
    harness = project.hooks("{id: scrub, event: pre_tool_use, call: 'scrub.py:scrub'}")
    assert harness.decide(call("f", to="team")).decision == "allow"
    assert harness.decide(call("f", to="everyone")).code == "hook_error"

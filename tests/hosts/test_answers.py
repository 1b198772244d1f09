"""Decisions as each host has to hear them."""

import json

import pytest

from goppi.engine.engine import Engine

BLOCK_DATE = "{id: no_date, event: pre_tool_use, when: {command: date}, decision: block, reason: 停止 🛑}"
HOLD_DATE = "{id: ask_date, event: pre_tool_use, when: {command: date}, decision: require_approval}"
NEVER_GOOD = "{id: never_good, event: pre_response, decision: rewrite, reason: Try again.}"
ATTENDED = {"CLAUDE_CODE_SESSION_ATTENDED": "1"}


def reason(answer):
    return answer["hookSpecificOutput"]["permissionDecisionReason"]


def test_allow_prints_no_decision(site, host):
    assert site.send(host, site.shell("ls")) == {}
    assert [record.decision for record in site.records("pre_tool_use")] == ["allow"]


def test_a_block_is_one_denial_with_nothing_else(site, host):
    site.hooks(BLOCK_DATE)
    denial = {"permissionDecision": "deny", "permissionDecisionReason": "goppi [no_date]: 停止 🛑"}
    assert site.send(host, site.shell("date")) == {"hookSpecificOutput": {"hookEventName": "PreToolUse", **denial}}


def test_a_warning_reaches_the_agent_and_decides_nothing(site, host):
    site.hooks("{id: careful, event: pre_tool_use, decision: warn, reason: Careful.}")
    context = {"hookEventName": "PreToolUse", "additionalContext": "goppi [careful]: Careful."}
    assert site.send(host, site.shell("ls")) == {"hookSpecificOutput": context}


def test_claude_code_asks_a_person_who_is_there_and_opens_no_ticket(site):
    harness = site.hooks(HOLD_DATE)
    assert site.permission(site.send("claude-code", site.shell("date"), **ATTENDED)) == "ask"
    assert [(each.decision, each.ticket) for each in site.records("pre_tool_use")] == [("require_approval", None)]
    assert harness.approvals.list() == []


@pytest.mark.parametrize(
    ("host", "environ", "fields"),
    [
        ("codex", ATTENDED, {}),
        ("claude-code", {}, {}),
        ("claude-code", {"CLAUDE_CODE_SESSION_ATTENDED": "0", "CLAUDE_CODE_ENTRYPOINT": "cli"}, {}),
        ("claude-code", ATTENDED, {"permission_mode": "dontAsk"}),
    ],
)
def test_otherwise_a_call_is_denied_with_a_ticket_until_approved_and_then_runs_once(site, host, environ, fields):
    harness = site.hooks(HOLD_DATE)
    held = site.send(host, site.shell("date", **fields), **environ)
    [ticket] = harness.approvals.list()
    assert site.permission(held) == "deny"
    assert ticket.id in reason(held) and ticket.id in held["systemMessage"]
    harness.approvals.approve(ticket.id)
    tries = [site.permission(site.send(host, site.shell("date", **fields), **environ)) for _ in range(2)]
    assert tries == [None, "deny"]


@pytest.mark.parametrize(("ran", "is_flagged"), [("date -u", False), ("date", True)])
def test_an_edit_that_the_host_dropped_is_flagged(site, host, ran, is_flagged):
    harness = site.hooks(HOLD_DATE)
    site.send(host, site.shell("date"))
    harness.approvals.edit(harness.approvals.list()[0].id, {"command": "date -u"})
    edited = site.send(host, site.shell("date", tool_use_id="edited"))
    assert edited["hookSpecificOutput"]["updatedInput"] == {"command": "date -u"}
    assert site.permission(edited) == {"claude-code": None, "codex": "allow"}[host]
    after = site.send(host, site.shell(ran, "PostToolUse", tool_use_id="edited", tool_response="Monday"))
    assert ("without the approver's edit" in after.get("systemMessage", "")) == is_flagged
    assert (site.records("post_tool_use")[0].detail == {"edit_dropped": True}) == is_flagged


def test_a_budget_stop_holds_for_siblings_and_subagents_until_an_override(site, host):
    harness = site.hooks("{id: one_call, limits: {max_tool_calls: 1}}")
    site.send(host, site.shell("ls"))
    stopped = site.send(host, site.shell("pwd"))
    assert site.permission(stopped) == "deny"
    assert stopped.get("continue") == {"claude-code": False, "codex": None}[host]
    assert site.permission(site.send(host, site.shell("id", agent_id="a1", agent_type="helper"))) == "deny"
    site.send(host, site.payload("UserPromptSubmit", prompt="Go on."))
    assert site.permission(site.send(host, site.shell("pwd"))) == "deny"
    harness.approvals.approve(harness.approvals.list()[0].id)
    assert site.permission(site.send(host, site.shell("pwd"))) is None


def test_a_person_whose_prompt_does_not_lift_a_stop_is_told_what_does(site, host):
    site.hooks("{id: halt, event: pre_tool_use, decision: stop_and_report}")
    site.send(host, site.shell("ls"))
    assert "goppi lift session" in json.dumps(site.send(host, site.payload("UserPromptSubmit", prompt="Go on.")))


def test_an_untrusted_project_only_tightens_and_the_person_is_told(site, host):
    site.write("agent-harness/harness.yaml", "disable: [tiers]")
    site.write("agent-harness/hooks/code.yaml", "{id: code, event: pre_tool_use, run: touch ran}")
    assert "until you trust it" in site.send(host, site.payload("SessionStart", source="startup"))["systemMessage"]
    assert site.permission(site.send(host, site.shell("git push --force"))) == "deny"
    assert not (site.project / "ran").exists()


def test_a_project_reached_through_a_link_keeps_its_path_rules(site, host):
    site.hooks("{id: no_prod, event: pre_tool_use, when: {path: 'prod/**'}, decision: block}")
    (link := site.folder / "link").symlink_to(site.project)
    payload = site.shell("touch prod/x", cwd=str(link))
    assert site.permission(site.send(host, payload, CLAUDE_PROJECT_DIR=str(link))) == "deny"


def test_only_a_persons_prompt_lifts_a_loop_stop(site):
    for number in range(6):
        site.send("claude-code", site.shell("make", tool_use_id=f"m{number}"))
        site.send(
            "claude-code", site.shell("make", "PostToolUseFailure", tool_use_id=f"m{number}", error="Exit code 2")
        )
    site.send("claude-code", site.recorded("claude-code", "UserPromptSubmit.task-notification"))
    assert "stuck_loop" in reason(site.send("claude-code", site.shell("ls")))
    assert site.send("claude-code", site.payload("UserPromptSubmit", prompt="Try ninja.")) == {}
    assert site.send("claude-code", site.shell("ls")) == {}


def test_repeating_an_edit_that_claude_code_finds_invalid_is_a_loop(site):
    edit = {"file_path": str(site.write("a.txt", "a")), "old_string": "x", "new_string": "y"}
    call = {"tool_name": "Edit", "tool_input": edit, "tool_response": "<tool_use_error>Not found.</tool_use_error>"}
    batches = [site.payload("PostToolBatch", tool_calls=[call | {"tool_use_id": f"e{number}"}]) for number in range(5)]
    last = [site.send("claude-code", batch) for batch in batches][-1]
    assert "Every further tool call is refused" in last["hookSpecificOutput"]["additionalContext"]
    assert "continue" not in last and site.permission(site.send("claude-code", site.shell("ls"))) == "deny"


@pytest.mark.parametrize("is_active", [False, True])
def test_twelve_refused_answers_end_at_our_own_count_and_the_person_is_told(site, host, is_active):
    site.hooks(NEVER_GOOD)
    stop = site.payload("Stop", last_assistant_message="Done.", stop_hook_active=is_active)
    answers = [site.send(host, stop, GOPPI_HOOK="project") for _ in range(12)]
    assert [answer.get("decision") for answer in answers] == ["block"] * 2 + [None] * 10
    assert "never_good" in answers[2]["systemMessage"]
    site.send(host, site.payload("SessionEnd"))
    assert site.records("on_run_end")[0].status == "unverified"


def test_a_blocked_answer_is_sent_back_once_and_then_ends_the_turn(site, host):
    site.hooks("{id: no_answer, event: pre_response, decision: block}")
    first, second = (site.send(host, site.payload("Stop", last_assistant_message=text)) for text in ("One.", "Two."))
    assert first["decision"] == "block"
    assert second["continue"] is False and "no_answer" in second["systemMessage"]


def test_a_subagents_answer_meets_only_the_hooks_that_name_it(site, host):
    site.hooks(f"- {NEVER_GOOD}\n- {{id: cite, event: pre_response, when: {{agent_type: scout}}, decision: rewrite}}")
    stops = [site.payload("SubagentStop", agent_id=name, agent_type=name) for name in ("helper", "scout")]
    assert [site.send(host, stop).get("decision") for stop in stops] == [None, "block"]


def test_an_event_that_two_scopes_deliver_counts_once(site, host):
    site.hooks(f"- {NEVER_GOOD}\n- {{id: two_calls, limits: {{max_tool_calls: 2}}}}")
    stop = site.payload("Stop", last_assistant_message="Done.")
    prompt = site.payload("UserPromptSubmit", prompt="Go.")
    for payload in (site.payload("SessionStart"), prompt, site.shell("ls"), site.shell("pwd"), stop, stop):
        for scope in ("user", "project"):
            assert site.permission(site.send(host, payload, GOPPI_HOOK=scope)) is None
    events = [each.event for each in site.records() if each.event != "pre_model_call" and not each.facts.repeat]
    assert events == ["on_run_start", "on_user_prompt", *["pre_tool_use"] * 2, *["pre_response"] * 2]


def test_a_blocked_result_is_withheld_from_the_model(site):
    site.hooks("{id: secret, event: post_tool_use, decision: block}")
    for name in ("Bash", "Read", "mcp__demo__echo"):
        answer = site.send("claude-code", site.recorded("claude-code", f"PostToolUse.{name}"))
        assert "withheld" in json.dumps(answer["hookSpecificOutput"]["updatedToolOutput"])


def test_a_warning_on_a_codex_model_event_reaches_the_agent_with_its_next_call(site):
    site.hooks("{id: tokens, limits: {max_tokens: 1200}}")
    assert site.send("codex", site.recorded("codex", "post_model_request")) == {}
    assert "1,051 of 1,200" in site.send("codex", site.shell("ls"))["hookSpecificOutput"]["additionalContext"]
    assert site.send("codex", site.shell("pwd")) == {}


def test_switching_hooks_off_during_a_session_is_refused(site):
    change = site.recorded("claude-code", "ConfigChange")
    site.write(".claude/settings.local.json", {"model": "opus"})
    assert site.send("claude-code", change) == {}
    site.write(".claude/settings.local.json", {"disableAllHooks": True})
    assert site.send("claude-code", change)["decision"] == "block"


@pytest.mark.parametrize("source", ["resume", "compact"])
def test_the_hand_off_is_injected_after_a_resume_or_compaction(site, host, source):
    assert site.send(host, site.payload("SessionStart", source="startup")) == {}
    site.send(host, site.payload("UserPromptSubmit", prompt="Migrate the 주문 table."))
    answer = site.send(host, site.payload("SessionStart", source=source))
    assert "Migrate the 주문 table." in answer["hookSpecificOutput"]["additionalContext"]


BROKEN = {
    "empty": b"",
    "cut off": b'{"hook_event_name": "PreToolUse", "tool_na',
    "not an object": b"[1]",
    "not text": b"\xff\xfe\x00",
    "no session": b'{"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "ls"}}',
    "no tool": b'{"hook_event_name": "PreToolUse", "session_id": "session"}',
    "too deep": b'{"hook_event_name": "PreToolUse", "tool_input": ' + b"[" * 100_000,
    "too large": b'{"hook_event_name": "PreToolUse", "x": "' + b"x" * (17 << 20) + b'"}',
}


@pytest.mark.parametrize("kind", BROKEN)
def test_input_that_cannot_be_read_is_denied(site, host, kind):
    assert site.permission(site.send(host, BROKEN[kind])) == "deny"


def test_an_internal_error_denies_a_call_but_cannot_trap_an_answer(site, host, monkeypatch):
    monkeypatch.setattr(Engine, "decide", lambda *_, **__: 1 / 0)
    assert "ZeroDivisionError" in reason(site.send(host, site.shell("touch x")))
    assert list(site.send(host, site.payload("Stop", last_assistant_message="Done."))) == ["systemMessage"]


def test_an_unwritable_trace_denies(site, host):
    site.write("agent-harness/runs", "a file in the folder's place")
    assert site.permission(site.send(host, site.shell("touch x"))) == "deny"


def test_an_unknown_event_is_ignored_and_an_unknown_tool_is_judged(site, host):
    assert site.send(host, site.payload("SomethingNew", prompt={"another": "shape"})) == {}
    assert site.send(host, site.payload("PreToolUse", tool_name="mcp__shop__get_order", tool_input={})) == {}
    assert (
        site.permission(site.send(host, site.payload("PreToolUse", tool_name="delete_order", tool_input={}))) == "deny"
    )


def test_half_a_character_and_an_odd_session_id_do_no_harm(site, host):
    assert site.send(host, site.shell("echo \ud83d \\ud83d 🛑", session_id="../../escape")) == {}
    assert site.records(run_id="../../escape")[0].arguments == {"command": "echo \ufffd \\ud83d 🛑"}
    assert not (site.project / "escape").exists()


def test_an_approved_call_that_has_finished_cannot_run_again_under_its_id(site, host):
    approvals, call = site.hooks(HOLD_DATE).approvals, site.shell("date")
    site.send(host, call)
    approvals.approve(approvals.list()[0].id)
    assert [site.permission(site.send(host, call)) for _ in range(2)] == [None, None]
    site.send(host, call | {"hook_event_name": "PostToolUse", "tool_response": "Friday"})
    assert site.permission(site.send(host, call)) == "deny"


def test_rewrites_end_before_claude_code_overrides_them(site):
    site.write("agent-harness/evaluators/e.yaml", "{id: cites, type: rule, rules: [contains: http]}")
    site.hooks("{id: many, event: pre_response, evaluators: [cites], decision: {max_rewrite_attempts: 20}}")
    stop = site.payload("Stop", last_assistant_message="Done.", stop_hook_active=True)
    answers = [site.send("claude-code", stop) for _ in range(9)]
    assert [answer.get("decision") for answer in answers] == ["block"] * 8 + [None]
    assert "many" in answers[8]["systemMessage"]


def test_an_observing_installation_does_not_soften_a_run_that_goppi_started(site, host):
    site.hooks(BLOCK_DATE)
    started = {"GOPPI_RUN_ID": "session", "GOPPI_HEADLESS": "1"}
    site.send(host, site.shell("date"), GOPPI_HOOK="user-observe", **started)
    assert [record.decision for record in site.records("pre_tool_use")] == ["block"]


@pytest.mark.parametrize(("answer", "status"), [(None, "unverified"), ("Done.", "unverified"), ("http", "completed")])
def test_a_session_that_ends_without_an_accepted_answer_is_unverified(site, host, answer, status):
    site.write("agent-harness/evaluators/e.yaml", "{id: cites, type: rule, rules: [contains: http]}")
    site.hooks("{id: cited, event: pre_response, evaluators: [cites]}")
    site.send(host, site.payload("UserPromptSubmit", prompt="Go."))
    if answer:
        site.send(host, site.payload("Stop", last_assistant_message=answer))
    site.send(host, site.payload("SessionEnd"))
    assert site.records("on_run_end")[0].status == status


def test_an_untrusted_project_that_only_tightens_gets_no_warning(site, host):
    site.write("agent-harness/skills/brief/SKILL.md", "## Budget\n- Keep it short\n")
    assert site.send(host, site.payload("SessionStart", source="startup")) == {}

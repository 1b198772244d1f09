"""Where a person's turn begins and ends, when the host also starts and pauses turns by itself."""

import json

import pytest
from support.waiting import wait_until

LONG = "Check the build. " * 100


def submit(site, prompt, host="claude-code"):
    """Whether it was taken for a person's."""
    before = len(site.records("on_user_prompt"))
    site.send(host, site.payload("UserPromptSubmit", prompt=prompt))
    return len(site.records("on_user_prompt")) > before


def schedule(site, tool="CronCreate", **given):
    site.send("claude-code", site.payload("PostToolUse", tool_name=tool, tool_input=given, tool_use_id=tool))


def stop(site, event="Stop", **fields):
    return site.send("claude-code", site.payload(event, last_assistant_message="Waiting.", **fields))


@pytest.mark.parametrize(
    ("host", "prompt"),
    [
        ("claude-code", '<agent-message from="a1">\nGo on.\n</agent-message>'),
        ("claude-code", '<cross-session-message from="uds:/a">\nGo on.\n</cross-session-message>'),
        ("claude-code", 'Another Claude session sent a message:\n<teammate-message teammate_id="a">Go on.'),
        ("claude-code", '<channel source="chat">Go on.</channel>'),
        ("claude-code", "<task-notification>\n<task-id>a</task-id>"),
        ("claude-code", "# Autonomous loop check\n\nGo on."),
        ("claude-code", "# /loop tick — loop.md tasks\n\nGo on."),
        ("codex", "<subagent_notification>Done.</subagent_notification>"),
    ],
)
def test_what_the_host_or_another_agent_wrote_is_not_a_persons_prompt(site, host, prompt):
    assert not submit(site, prompt, host)
    assert submit(site, f"What does this mean? {prompt}", host)
    assert submit(site, "<channel-list> does not render", host)


def test_a_scheduled_prompt_does_not_lift_a_stop_and_a_persons_does(site):
    submit(site, "Watch the build.")
    schedule(site, cron="* * * * *", prompt="Try again.")
    for _ in range(8):
        call = site.shell("make broken")
        site.send("claude-code", call)
        site.send("claude-code", call | {"hook_event_name": "PostToolUseFailure", "error": "Exit code 2"})
    for _ in range(2):
        assert site.send("claude-code", site.payload("UserPromptSubmit", prompt="Try again."))["decision"] == "block"
    assert site.harness().engine.state("session").stop
    assert submit(site, "Try another way.") and not site.harness().engine.state("session").stop


def test_words_that_were_scheduled_are_a_persons_again_once_the_task_is_gone(site):
    schedule(site, "ScheduleWakeup", prompt="/loop tidy")
    schedule(site, prompt="Report.")
    stop(site, session_crons=[{"prompt": "/loop tidy", "recurring": False}])
    assert [submit(site, prompt) for prompt in ("/loop tidy", "/loop tidy", "Report.")] == [False, True, True]


def test_a_listed_prompt_is_known_when_it_was_cut_or_comes_joined_to_another(site):
    stop(site, session_crons=[{"prompt": f" {LONG[:1000]}… [+700 chars]", "recurring": True}, {"prompt": "Report."}])
    assert not submit(site, LONG) and not submit(site, "Report.\n# Autonomous loop check")


def test_a_task_that_an_earlier_session_saved_is_known_even_once_it_is_deleted(site):
    saved = site.write(".claude/scheduled_tasks.json", {"tasks": [{"cron": "0 9 * * *", "prompt": "Report."}, 3]})
    site.send("claude-code", site.payload("SessionStart", source="startup"))
    saved.unlink()
    assert not submit(site, "Report.")


@pytest.fixture
def gate(site):
    site.write("agent-harness/evaluators/e.yaml", "{id: made, type: command, run: test -e made.txt}")
    site.hooks("{id: gate, evaluators: [made]}")
    submit(site, "Make it.")


@pytest.mark.parametrize(
    ("kind", "status", "is_checked"),
    [
        ("subagent", "running", False),
        ("workflow", "running", False),
        ("subagent", "completed", True),
        ("shell", "running", True),
        ("monitor", "running", True),
    ],
)
def test_an_answer_goes_unchecked_only_while_an_agent_is_yet_to_report(site, gate, kind, status, is_checked):
    answer = stop(site, background_tasks=[{"id": "a", "type": kind, "status": status}])
    assert (answer.get("decision") == "block") == bool(site.records("pre_response")) == is_checked


@pytest.mark.parametrize("was_answered_before", [False, True])
def test_a_session_that_ends_while_it_waits_is_unverified(site, gate, was_answered_before):
    if was_answered_before:
        site.write("made.txt", "")
        stop(site)
    site.send("claude-code", site.recorded("claude-code", "PreToolUse.Agent"))
    stop(site, background_tasks=[{"id": "a", "type": "subagent", "status": "running"}])
    site.send("claude-code", site.payload("SessionEnd"))
    assert site.records("on_run_end")[0].status == "unverified"


def test_a_prompt_in_a_pause_does_not_hide_the_changes_before_it(site, gate):
    site.hooks("{id: gate, when: {changed: '*.py'}, evaluators: [made]}")
    submit(site, "Edit it.")
    site.write("a.py", "")
    stop(site, background_tasks=[{"id": "a", "type": "subagent", "status": "running"}])
    assert submit(site, "How is it going?")
    assert stop(site)["decision"] == "block"
    submit(site, "Something else.")
    assert stop(site) == {}


def test_a_subagent_waits_for_its_own_children_alone(site):
    transcript = site.write("t.jsonl", "")
    site.write("t/subagents/agent-child.meta.json", json.dumps({"parentAgentId": "parent"}))
    tasks = [{"id": name, "type": "subagent", "status": "running"} for name in ("parent", "child")]
    for name in ("parent", "child"):
        stop(
            site, "SubagentStop", agent_id=name, agent_type="a", background_tasks=tasks, transcript_path=str(transcript)
        )
    assert [record.agent_id for record in site.records("on_agent_stop")] == ["child"]


def test_a_stopped_agent_that_never_reports_has_its_turn_ended(site):
    for _ in range(3):
        site.send("claude-code", call := site.shell("make"))
        site.send("claude-code", call | {"hook_event_name": "PostToolUseFailure", "error": "no linker"})
    goes_on = []
    for _ in range(7):
        batch = site.send("claude-code", site.payload("PostToolBatch", tool_calls=[call]))
        goes_on.append(batch.get("continue", True))
        call = site.shell("ls")
        assert site.permission(site.send("claude-code", call)) == "deny"
    assert goes_on == [True] * 6 + [False]


def test_answers_at_the_hosts_prompt_are_logged_and_a_failed_notice_is_told_once(site):
    site.write("agent-harness/harness.yaml", "notify: {run: exit 7}")
    approvals = site.harness().approvals
    calls = [site.shell(f"git push --force origin {branch}") for branch in "abc"]
    for call in calls:
        assert site.permission(site.send("claude-code", call, CLAUDE_CODE_ENTRYPOINT="cli")) == "ask"
    site.send("claude-code", calls[0] | {"hook_event_name": "PostToolUse", "tool_response": "pushed"})
    cancelled = calls[1] | {"tool_response": "<tool_use_error>Cancelled: parallel tool call</tool_use_error>"}
    site.send("claude-code", site.payload("PostToolBatch", tool_calls=[cancelled]))
    wait_until(lambda: len(approvals.failed_notices()) == 3)
    stop = site.payload("Stop", last_assistant_message="One is pushed.")
    assert "exited with 7" in site.send("claude-code", stop)["systemMessage"]
    assert site.send("claude-code", stop) == {}
    answers = [(each.answer, each.arguments["command"][-1]) for each in approvals.audit_log()]
    assert answers == [("approve", "a"), ("reject", "b"), ("reject", "c")]

"""A skill's rules on actions hold for the session. Its answer checks and budget end with the turn."""

import pytest

HOOKS = """
- {id: no_date, event: pre_tool_use, applies_to: notes, when: {command: date}, decision: block}
- {id: summary, event: [pre_response, on_run_end], applies_to: notes, evaluators: rewrite_summary_exists}
"""
SKILL = "---\nname: notes\ndescription: Notes.\n---\n## Budget\n- max_tool_calls: 2\n"


@pytest.fixture
def send(site):
    site.write("agent-harness/skills/notes/SKILL.md", SKILL)
    site.hooks(HOOKS)
    return lambda event, **fields: site.send("claude-code", site.payload(event, **fields))


def calls(site, *commands):
    return [site.permission(site.send("claude-code", site.shell(command))) for command in commands]


def load(site, send, how):
    if how == "typed":
        send("UserPromptExpansion", command_name="notes")
    send("UserPromptSubmit", prompt="/notes")
    if how == "tool":
        site.send("claude-code", site.shell("", tool_name="Skill", tool_input={"skill": "notes"}))


@pytest.mark.parametrize("how", ["tool", "typed"])
def test_the_next_prompt_is_free_of_the_skills_answer_check_and_budget(site, send, how):
    load(site, send, how)
    assert send("Stop", last_assistant_message="Done.")["decision"] == "block"
    assert "decision" not in send("Stop", last_assistant_message="## Change summary\n- Done.")
    send("UserPromptSubmit", prompt="What is 2 + 2?")
    assert calls(site, "ls", "pwd", "id", "uname", "date") == [None] * 4 + ["deny"]
    assert send("Stop", last_assistant_message="4") == {}
    send("SessionEnd")
    assert site.records("on_run_end")[0].status == "completed"


def test_a_spent_budget_ends_with_the_turn_and_starts_afresh_with_the_skill(site, send):
    for _ in range(2):
        load(site, send, "tool")
        assert calls(site, "ls", "pwd", "id") == [None, None, "deny"]
        assert send("UserPromptSubmit", prompt="Something else") == {}
        assert calls(site, "uname") == [None]


def test_a_run_that_was_started_for_a_skill_keeps_it_in_every_turn(site, send):
    run = site.harness().start_run(skill_id="notes")
    for prompt in ("First", "Second"):
        fields = {"GOPPI_RUN_ID": run.run_id}
        site.send("claude-code", site.payload("UserPromptSubmit", prompt=prompt), **fields)
        answer = site.send("claude-code", site.payload("Stop", last_assistant_message=prompt), **fields)
        assert answer["decision"] == "block"

"""Recorded payloads become the right events."""

import json
import shutil

import pytest

from goppi.core.events import Usage

CLAUDE_CODE = {
    "PreToolUse.Bash": {"event": "pre_tool_use", "tool_name": "shell", "arguments": {"command": "echo hi"}},
    "PreToolUse.Monitor": {"tool_name": "shell", "host_tool": "Monitor", "tier": "reversible"},
    "PreSkillShellCommand.Bash": {"event": "pre_tool_use", "arguments": {"command": "touch inline_ran"}},
    "PreToolUse.Read": {"tool_name": "read_file", "tier": "read"},
    "PreToolUse.Write": {"tool_name": "write_file", "tier": "reversible"},
    "PreToolUse.Edit": {"tool_name": "edit_file"},
    "PreToolUse.NotebookEdit": {"tool_name": "edit_file"},
    "PreToolUse.Grep": {"tool_name": "search_files"},
    "PreToolUse.Agent": {"tool_name": "spawn_agent"},
    "PreToolUse.ToolSearch": {"tier": "read"},
    "PreToolUse.Skill": {"event": "skill_loaded", "skill_id": "greet"},
    "UserPromptExpansion": {"event": "skill_loaded", "skill_id": "greet"},
    "PreToolUse.Bash.subagent": {"agent_type": "reviewer", "agent_id": "a81d98bb4ed1e19f3"},
    "PreToolUse.Bash.main-agent": {"agent_type": "reviewer", "agent_id": None},
    "PostToolUse.Bash": {"event": "post_tool_use", "status": "ok", "result": "hi", "seconds": 0.083},
    "PostToolUse.Read": {"result": "alpha\n"},
    "PostToolUseFailure.Bash": {"event": "post_tool_use", "status": "error", "result": "Exit code 3\noops"},
    "PostToolBatch": {"event": "pre_model_call"},
    "Stop": {"event": "pre_response", "response": "All finished."},
    "StopFailure": {"event": "on_interrupt", "status": "error", "reason": "API Error: 400 scripted"},
    "SubagentStart": {"event": "on_agent_start", "agent_type": "reviewer"},
    "SubagentStop": {"event": "on_agent_stop", "agent_type": "reviewer"},
    "PreCompact": {"event": "on_compact"},
    "SessionStart.startup": {"event": "on_run_start"},
}
CODEX = {
    "pre_tool_use.bash": {"event": "pre_tool_use", "tool_name": "shell"},
    "pre_tool_use.apply_patch": {"tool_name": "write_file", "host_tool": "apply_patch", "tier": "reversible"},
    "pre_tool_use.spawn_agent_v2": {"tool_name": "spawn_agent"},
    "pre_tool_use.subagent_bash": {"agent_type": "reviewer"},
    "post_tool_use.mcp": {"event": "post_tool_use", "tool_name": "mcp__demo__note", "status": "ok"},
    "pre_model_request": {"event": "pre_model_call", "model": "gpt-5.5"},
    "post_model_request.subagent": {"event": "on_cost_update", "usage": Usage(1003, 50, 200), "agent_type": "default"},
    "user_prompt_submit": {"event": "on_user_prompt", "prompt": "do the task"},
    "stop": {"event": "pre_response", "response": "all done"},
    "interrupt": {"event": "on_interrupt", "status": "cancelled"},
    "post_model_request.failed": {"event": "on_interrupt", "status": "error"},
    "subagent_stop": {"event": "on_agent_stop"},
    "pre_compact": {"event": "on_compact"},
}


@pytest.mark.parametrize(
    ("host", "name"), [*(("claude-code", name) for name in CLAUDE_CODE), *(("codex", name) for name in CODEX)]
)
def test_a_recorded_payload_becomes_its_event(site, host, name):
    site.write("a.txt", "alpha\n")
    site.write("n.ipynb", "{}")
    assert site.send(host, site.recorded(host, name)) == {}
    expected = (CLAUDE_CODE | CODEX)[name]
    assert {key: getattr(site.records()[-1], key) for key in expected} == expected


def test_no_recorded_payload_fails(site, host):
    for path in sorted((site.recorded_folder / host).glob("*.json")):
        assert "could not" not in json.dumps(site.send(host, site.recorded(host, path.stem, session_id=path.stem)))


def test_compaction_is_no_subagent_and_a_subagents_task_is_no_prompt(site):
    site.send("claude-code", site.recorded("claude-code", "SubagentStop.compaction"))
    site.send("codex", site.recorded("codex", "user_prompt_submit", agent_id="child", agent_type="default"))
    assert site.records() == []


def test_a_variable_that_only_the_hook_has_counts_as_unset_in_a_command(site):
    def permission(command):
        return site.permission(site.send("claude-code", site.shell(command), CLAUDE_PROJECT_DIR=str(site.project)))

    assert permission('rm -rf "$CLAUDE_PROJECT_DIR"/var') == "deny"
    assert "CLAUDE_PROJECT_DIR is unset" in site.records("pre_tool_use")[-1].reason
    assert permission('ls "$CLAUDE_PROJECT_DIR"/src') is None


def test_the_agents_cd_does_not_change_the_workspace(site):
    site.hooks("{id: no_date, event: pre_tool_use, when: {command: date}, decision: block}")
    (site.project / "vendor" / "agent-harness").mkdir(parents=True)
    payload = site.shell("date", cwd=str(site.project / "vendor"))
    assert site.permission(site.send("claude-code", payload, CLAUDE_PROJECT_DIR=str(site.project))) == "deny"


def row(message_id, output_tokens):
    usage = {"input_tokens": 100, "output_tokens": output_tokens}
    return json.dumps({"type": "assistant", "message": {"id": message_id, "model": "m", "usage": usage}}) + "\n"


def test_claude_codes_tokens_are_counted_once_with_those_of_subagents(site):
    recorded = site.recorded_folder / "claude-code"
    transcript = shutil.copy(recorded / "transcript.jsonl", site.folder)
    shutil.copytree(recorded / "transcript", site.folder / "transcript")
    lines = [line for path in site.folder.rglob("*.jsonl") for line in path.read_text().splitlines()]
    messages = {each["message"]["id"] for each in map(json.loads, lines) if each["type"] == "assistant"}
    for command in ("ls", "pwd"):
        site.send("claude-code", site.shell(command, transcript_path=transcript))
    updates = site.records("on_cost_update")
    assert sorted(update.call_id for update in updates) == sorted(messages)
    assert {update.usage for update in updates} == {Usage(1500, 50, 300, 200)}
    assert {update.agent_type for update in updates} == {None, "reviewer"}


def test_a_message_that_is_written_in_instalments_is_one_model_call(site):
    transcript, last = site.folder / "t.jsonl", row("b", 7)
    for piece in (row("a", 1), "not JSON\n" + row("a", 235) + last[:30], last[30:], row("a", 235)):
        with transcript.open("a") as file:
            file.write(piece)
        site.send("claude-code", site.shell("true", transcript_path=str(transcript)))
    spent = site.harness().engine.state("session").spent
    assert (spent.usage, spent.model_calls) == (Usage(200, 242), 2)


def test_a_codex_response_in_both_the_rollout_and_a_model_event_counts_once(site):
    lines = (site.recorded_folder / "codex" / "rollout.jsonl").read_text().splitlines(keepends=True)
    rollout = site.write("rollout.jsonl", "".join(lines[:11]))
    site.send("codex", site.shell("ls", transcript_path=str(rollout)))
    site.send("codex", site.recorded("codex", "post_model_request"))
    assert [update.usage for update in site.records("on_cost_update")] == [Usage(1001, 50, 200)]


def test_codex_exit_codes_come_from_the_rollout(site):
    rollout = str(site.recorded_folder / "codex" / "rollout.jsonl")
    for name in ("bash", "bash_exit3"):
        site.send("codex", site.recorded("codex", f"post_tool_use.{name}", transcript_path=rollout))
    assert [record.status for record in site.records("post_tool_use")] == ["ok", "error"]


def test_codex_loads_a_skill_by_mention_or_by_reading_it(site):
    for name in ("first", "second"):
        site.write(f"agent-harness/skills/{name}/SKILL.md", f"# {name}\n")
    site.send("codex", site.payload("UserPromptSubmit", prompt="Use $first in $HOME."))
    site.send("codex", site.shell("cat agent-harness/skills/second/SKILL.md"))
    assert [record.skill_id for record in site.records("skill_loaded")] == ["first", "second"]


def patch(site, body, **fields):
    given = {"command": f"*** Begin Patch\n{body}\n*** End Patch"}
    return site.payload("PreToolUse", **{"tool_name": "apply_patch", "tool_input": given, "tool_use_id": "p"} | fields)


@pytest.mark.parametrize(
    "body",
    [
        "*** Add File: ok.txt\n+x\n*** Add File: prod/new.txt\n+x",
        "*** Add File: ok.txt\n+x\n  *** Delete File: prod/a.txt ",
        "*** Update File: prod/a.txt\n@@\n-one\n+two",
        "*** Update File: a.txt\n*** Move to: sub/../prod/b.txt\n@@\n-one\n+two",
    ],
)
def test_every_file_of_a_patch_is_judged(site, body):
    site.hooks("{id: no_prod, event: pre_tool_use, when: {path: 'prod/**'}, decision: block}")
    site.write("a.txt", "one\n")
    site.write("prod/a.txt", "one\n")
    assert "no_prod" in site.send("codex", patch(site, body))["hookSpecificOutput"]["permissionDecisionReason"]


def test_a_patchs_hunks_are_applied_before_the_content_is_judged(site):
    site.write("a.py", "def f():\n    x = 1\ndef g():\n    x = 1  \n    return “x”\n")
    site.write(
        "agent-harness/evaluators/e.yaml", '{id: e, type: rule, rules: [contains: "1\\ndef g():\\n    x = 2\\n"]}'
    )
    site.hooks("{id: content, event: pre_file_write, evaluators: [e]}")
    hunk = '-    x = 1\n+    x = 2\n     return "x"'
    assert site.send("codex", patch(site, f"*** Update File: a.py\n@@ def g():\n{hunk}")) == {}
    wrong = patch(site, "*** Update File: a.py\n@@\n-    x = 1\n+    x = 2", tool_use_id="q")
    assert site.permission(site.send("codex", wrong)) == "deny"


def test_a_patch_in_a_heredoc_is_one_call_in_the_folder_that_it_names(site):
    site.write("sub/a.txt", "one\n")
    nested = patch(site, "*** Update File: a.txt\n@@\n-one\n+two", parent_tool_use_id="outer")
    nested["cwd"] += "/sub"
    command = f"cd sub && apply_patch <<'EOF'\n{nested['tool_input']['command']}\nEOF"
    assert site.send("codex", site.shell(command, tool_use_id="outer")) == site.send("codex", nested) == {}
    [record] = site.records("pre_tool_use")
    assert record.facts.paths("write") == [str(site.project / "sub" / "a.txt")]


def test_a_command_that_only_looks_like_a_patch_is_a_shell_command(site):
    command = "apply_patch <<'EOF'\n*** Begin Patch\nEOF\ngit push --force\nEOF"
    assert site.permission(site.send("codex", site.shell(command))) == "deny"


@pytest.mark.parametrize("body", ["*** Delete File: prod/a.txt", "*** Update File: prod/a.txt\n*** Move to: b.txt"])
def test_a_patch_that_takes_a_file_away_is_a_write_to_it(site, body):
    site.hooks("{id: no_prod, event: pre_file_write, when: {path: 'prod/**'}, decision: block}")
    site.write("prod/a.txt", "one\n")
    assert site.permission(site.send("codex", patch(site, body))) == "deny"


def test_a_codex_workdir_with_a_workspace_of_its_own_does_not_change_the_policy(site):
    site.hooks("{id: no_date, event: pre_tool_use, when: {command: date}, decision: block}")
    example = site.write("example/agent-harness/harness.yaml", "").parents[1]
    assert site.permission(site.send("codex", site.shell("date", cwd=str(example)), GOPPI_HOOK="project")) == "deny"


def test_a_skill_that_a_codex_prompt_names_can_be_refused(site):
    site.write("agent-harness/skills/brief/SKILL.md", "---\nname: brief\ndescription: Briefs\n---\nBe brief.")
    site.hooks("{id: no_skills, event: skill_loaded, decision: block}")
    assert site.send("codex", site.payload("UserPromptSubmit", prompt="Use $brief"))["decision"] == "block"


@pytest.mark.parametrize("enters", [True, False])
def test_what_a_program_changes_is_seen_after_a_move_to_another_worktree_in_mid_turn(site, enters):
    site.hooks("{id: gate, event: pre_tool_use, when: {command: git commit, changed: 'src/**'}, decision: block}")
    site.write("src/a.py", "")
    site.git("add", "-A")
    site.git("commit", "-m", "Start")
    site.git("worktree", "add", worktree := site.project / ".claude/worktrees/one")
    start, now = (site.project, worktree) if enters else (worktree, site.project)

    def send(payload, cwd):
        answer = site.send("claude-code", payload | {"cwd": str(cwd)}, CLAUDE_PROJECT_DIR=str(site.project))
        return site.permission(answer)

    for turn in ("first", "second"):
        send(site.payload("UserPromptSubmit", prompt="Go."), start)
        assert send(site.shell("git commit -m x"), now) is None
        send(site.shell("generate"), now)
        (now / "src/a.py").write_text(turn)
        assert send(site.shell("git commit -m x"), now) == "deny"


def test_rules_and_checks_follow_the_agent_into_a_worktree(site):
    site.write("agent-harness/evaluators/e.yaml", "{id: good, type: command, run: grep -q good state.txt}")
    site.hooks("""
    - {id: no_prod, event: pre_tool_use, when: {path: "prod/**"}, decision: block}
    - {id: gate, event: pre_tool_use, when: {command: git commit}, evaluators: [good]}
    """)
    site.write("state.txt", "good")
    site.git("add", "-A")
    site.git("commit", "-m", "Start")
    site.git("worktree", "add", worktree := site.project / ".claude/worktrees/one")
    (worktree / "state.txt").write_text("broken")

    def permission(command, cwd):
        payload = site.shell(command, cwd=str(cwd))
        return site.permission(site.send("claude-code", payload, CLAUDE_PROJECT_DIR=str(site.project)))

    assert permission("git commit -m x", site.project) is None
    assert permission("git commit -m x", worktree) == "deny"
    assert permission("touch prod/a", worktree) == permission("touch ../../../prod/a", worktree) == "deny"
    assert permission("touch a", worktree) is None
    guess = site.send(
        "claude-code", site.shell("cat stat.txt", cwd=str(worktree)), CLAUDE_PROJECT_DIR=str(site.project)
    )
    assert "Nearest real paths: state.txt. " in guess["hookSpecificOutput"]["permissionDecisionReason"]


@pytest.mark.parametrize(("then", "status"), [([], "error"), (["UserPromptSubmit", "Stop"], "completed")])
def test_a_session_that_ends_on_a_failure_of_the_api_is_an_error(site, then, status):
    for name in ("UserPromptSubmit", "StopFailure", *then, "SessionEnd"):
        site.send("claude-code", site.recorded("claude-code", name))
    assert site.records()[-1].status == status

"""Copilot CLI's recorded inputs, decided in this process, and its installation."""

import json
import shutil

import pytest

from goppi.hosts.registry import sender_of

HOST = "copilot-cli"
SESSION = "dcdf0f9c-602d-4a4f-aacb-4abd0eeb5766"
HOOKS_FILE = ".github/hooks/goppi.json"


def recorded(site, name, **fields):
    payload = site.recorded(HOST, name)
    if "sessionId" in payload:
        del payload["session_id"]
    return payload | fields


def call(site, tool, arguments):
    return site.send(HOST, recorded(site, "preToolUse-bash", toolName=tool, toolArgs=arguments))


def write_transcript(site, *rows):
    path = site.home / ".copilot/session-state" / SESSION / "events.jsonl"
    return site.write(path, "".join(json.dumps(row) + "\n" for row in rows))


def test_a_session_is_understood_from_the_shape_of_each_input(site):
    usage, message = (
        site.recorded(HOST, f"transcript-{name}") for name in ("session.usage_record", "assistant.message")
    )
    transcript = write_transcript(site, usage, message)
    names = """sessionStart userPromptSubmitted preToolUse-bash postToolUse preToolUse-edit postToolUseFailure
        preToolUse-skill subagentStart preToolUse-bash-subagent agentStop-subagent subagentStop agentStop sessionEnd"""
    for name in names.split():
        payload = recorded(site, name)
        payload |= {"transcriptPath": str(transcript)} if "transcriptPath" in payload else {}
        assert site.send(HOST, payload) == {}, name
    records = [each for each in site.records(run_id=SESSION) if each.event != "pre_file_write"]
    assert [(each.event, each.agent_type, each.tool_name or each.response, each.status) for each in records] == [
        ("on_run_start", None, None, None),
        ("on_cost_update", None, None, None),
        ("on_user_prompt", None, None, None),
        ("pre_tool_use", None, "shell", None),
        ("post_tool_use", None, "shell", "error"),
        ("pre_tool_use", None, "edit_file", None),
        ("post_tool_use", None, "edit_file", "error"),
        ("pre_tool_use", None, "skill", None),
        ("skill_loaded", None, None, "turn"),
        ("on_agent_start", "general-purpose", None, None),
        ("pre_tool_use", "general-purpose", "shell", None),
        ("pre_response", "general-purpose", "child done", None),
        ("on_agent_stop", "general-purpose", None, None),
        ("pre_response", None, "all done", None),
        ("on_run_end", None, None, "completed"),
    ]
    used = records[1].usage
    assert (used.input_tokens, used.cache_read_tokens, used.output_tokens) == (1014, 200, 50)


def test_a_compaction_is_recorded_and_paid_for(site):
    used = {"inputTokens": 1000, "outputTokens": 50, "model": "m1"}
    transcript = write_transcript(
        site, {"type": "session.compaction_complete", "id": "1", "data": {"compactionTokensUsed": used}}
    )
    site.send(HOST, recorded(site, "preCompact", sessionId=SESSION, transcriptPath=str(transcript)))
    site.send(HOST, recorded(site, "sessionEnd"))
    assert [each.reason for each in site.records("on_compact", SESSION)] == ["manual"]
    assert site.harness().engine.state(SESSION).spent.usage.total_tokens == 1050


@pytest.mark.parametrize(
    ("hook", "name", "tool"),
    [
        (HOST, "preToolUse-create", "write_file"),
        (HOST, "preToolUse-apply_patch", "write_file"),
        ("claude-code", "pascal-PreToolUse-Write", "write_file"),
        ("claude-code", "pascal-PreToolUse-patch", "write_file"),
        (HOST, "preToolUse-demo-note", "mcp__demo__note"),
        (HOST, "preToolUse-task", "spawn_agent"),
    ],
)
def test_a_rule_on_a_portable_name_refuses_the_call(site, hook, name, tool):
    site.hooks(f"- {{id: never, event: pre_tool_use, when: {{tool_name: {tool}}}, decision: block, reason: Never}}")
    answer = site.send(hook, recorded(site, name))
    assert answer == {"permissionDecision": "deny", "permissionDecisionReason": "goppi [never]: Never"}


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("bash", json.dumps({"command": "git push --force origin main"})),
        ("write_bash", {"shellId": "0", "input": "git push --force origin main"}),
        ("github-mcp-server-delete_file", {"owner": "a", "repo": "b"}),
        ("str_replace_editor", {"command": "create", "path": HOOKS_FILE, "file_text": "{}"}),
        ("create", {"path": ".github/copilot/settings.json", "file_text": '{"disableAllHooks": true}'}),
        ("create", {"path": ".github/copilot/settings.local.json", "file_text": "{}"}),
        ("create", {"path": "~/.copilot/config.json", "file_text": "{}"}),
        ("bash", {"command": "echo {} > ~/.copilot/settings.json"}),
        ("bash", {"command": "mv ~/.copilot/hooks ~/.copilot/old"}),
        ("bash", {"command": f"rm {HOOKS_FILE}"}),
        ("bash", {"command": "rm -r .github"}),
        ("bash", {"command": "copilot config --repo disableAllHooks true"}),
        ("bash", {"command": "/usr/local/bin/copilot config --rm trustedFolders"}),
        ("bash", {"command": "rm .github/hooks/*"}),
    ],
)
def test_the_default_policy_holds_what_is_harmful_or_would_switch_it_off(site, tool, arguments):
    site.write(HOOKS_FILE, {})
    site.write(site.home / ".copilot/hooks/goppi.json", {})
    assert call(site, tool, arguments)["permissionDecision"] == "deny"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("create", {"path": ".github/workflows/test.yml", "file_text": "on: push\n"}),
        ("create", {"path": ".github/copilot-instructions.md", "file_text": "Be brief.\n"}),
        ("create", {"path": f"~/.copilot/session-state/{SESSION}/plan.md", "file_text": "Plan\n"}),
        ("bash", {"command": "mkdir -p .github/workflows && cp ci.yml .github/"}),
        ("bash", {"command": "copilot config hooks --repo; copilot config theme dark"}),
        ("view", {"path": HOOKS_FILE}),
        ("str_replace_editor", {"command": "view", "path": HOOKS_FILE}),
        ("write_bash", {"shellId": "0", "input": "y{enter}"}),
        ("stop_bash", {"shellId": "0"}),
        ("write_agent", {"agent_id": "a", "message": "Go on."}),
        ("github-mcp-server-get_file_contents", {"owner": "a", "repo": "b", "path": "README.md"}),
    ],
)
def test_ordinary_work_gets_no_answer_so_that_its_own_checks_apply(site, tool, arguments):
    site.write(HOOKS_FILE, {})
    assert call(site, tool, arguments) == {}


BROKEN = [b"", b"{", b"[]", b"{}", b"\xff", b'{"sessionId": 1}', b'{"sessionId": "s", "toolName": "bash"}']


@pytest.mark.parametrize("given", [*BROKEN, b'{"sessionId": "s", "toolName": "bash", "toolArgs": {"command": "ls'])
def test_broken_input_is_refused_unless_its_event_can_change_nothing(site, given):
    assert site.send(HOST, given)["permissionDecision"] == "deny"
    assert site.send(HOST, given, GOPPI_HOOK_EVENT="preToolUse")["permissionDecision"] == "deny"
    assert site.send(HOST, given, GOPPI_HOOK_EVENT="agentStop").keys() <= {"type", "message"}


def test_claude_codes_own_input_stays_its_own(site):
    inputs = [path.read_bytes() for path in (site.recorded_folder / "claude-code").glob("*.json")]
    inputs.append(json.dumps(site.shell("date", timestamp="2027-01-02T12:48:09Z")).encode())
    assert {sender_of("claude-code", given).name for given in inputs} == {"claude-code"}
    assert sender_of("claude-code", json.dumps(recorded(site, "pascal-Stop")).encode()).name == HOST


def test_a_repeated_call_is_judged_again_when_no_transcript_says_how_often_it_was_made(site):
    for _ in range(2):
        site.send("claude-code", recorded(site, "pascal-PreToolUse-Write"), GOPPI_HOOK="project")
    assert len(site.records("pre_tool_use")) == 2


def test_an_observing_hook_does_not_stand_in_for_an_enforcing_one(site):
    payload = recorded(site, "preToolUse-bash", toolArgs={"command": "git push --force origin main"})
    assert site.send(HOST, payload, GOPPI_HOOK="user-observe") == {}
    assert site.send(HOST, payload, GOPPI_HOOK="project")["permissionDecision"] == "deny"


@pytest.mark.parametrize("scope", ["project", "user"])
def test_uninstall_gives_back_the_files_that_install_found(site, scope):
    path = site.project / HOOKS_FILE if scope == "project" else site.home / ".copilot/hooks/goppi.json"
    theirs = {"type": "command", "bash": "./audit.sh"}
    site.write(path, {"version": 1, "hooks": {"preToolUse": [theirs]}})
    before = site.files(), path.read_bytes()
    site.goppi("install", HOST, "--scope", scope)
    first, ours = json.loads(path.read_text())["hooks"]["preToolUse"]
    assert first == theirs
    payload = recorded(site, "preToolUse-bash", toolArgs={"command": "git push --force origin main"})
    assert json.loads(site.run(ours["bash"], payload).stdout)["permissionDecision"] == "deny"
    site.goppi("uninstall", HOST, "--scope", scope)
    assert (site.files(), path.read_bytes()) == before


def test_doctor_names_what_keeps_the_hooks_from_running(site):
    site.goppi("install", HOST)
    assert "trust the folder" in site.goppi("doctor", HOST, expect=1).stdout
    site.write(site.home / ".copilot/config.json", f"// Managed.\n{json.dumps({'trustedFolders': [str(site.folder)]})}")
    assert "no hook can end the turn" in site.goppi("doctor", HOST).stdout
    site.write(".github/copilot/settings.json", {"disableAllHooks": True})
    assert "disableAllHooks" in site.goppi("doctor", HOST, expect=1).stdout
    command = json.loads((site.project / HOOKS_FILE).read_text())["hooks"]["preToolUse"][0]["bash"]
    shutil.rmtree(site.project / "agent-harness/provider-adapters" / HOST)
    done = site.run(command, b"")
    assert (done.returncode, json.loads(done.stdout)["permissionDecision"]) == (2, "deny")
    site.write(HOOKS_FILE, "{")
    assert "drops every hook" in site.goppi("doctor", HOST, expect=1).stdout


def test_an_earlier_transcript_is_imported_with_its_totals_and_despite_a_broken_row(site):
    totals = {"m1": {"usage": {"inputTokens": 900, "outputTokens": 100}}}
    transcript = write_transcript(
        site,
        {"type": "session.start", "data": {"sessionId": SESSION}},
        {"type": "user.message", "data": {"content": "Go."}},
        {"type": "assistant.message", "data": {"toolRequests": [{}]}},
        site.recorded(HOST, "transcript-assistant.message"),
        {"type": "session.shutdown", "data": {"modelMetrics": totals}},
    )
    assert "goppi import copilot-cli" in site.goppi("import", "codex", transcript, expect=2).stderr
    site.goppi("import", HOST, transcript)
    state = site.harness().engine.state(SESSION)
    assert (state.prompt, state.response.response, state.spent.usage.total_tokens) == ("Go.", "all done", 1000)

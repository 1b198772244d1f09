"""Gemini CLI's recorded events and files, without the program."""

import json
import os
import re
import shutil
import subprocess

import pytest

from goppi.hosts.documents import comments_in
from goppi.hosts.gemini_cli.tools import BUILT_IN_TOOLS, host_input, portable_call
from goppi.hosts.registry import HOSTS

HOST = "gemini-cli"
SETTINGS = ".gemini/settings.json"
COMMENTED = """\
// Team settings.
{
  "ui": {"theme": "GitHub"}, /* see https://example.com */
  "hooks": {
    "enabled": true,
    "BeforeTool": [
      {"matcher": "write_file", "hooks": [{"type": "command", "command": "lint // fast"}]} // Keep first.
    ]
  }
}
"""


def send(site, name, environ=None, **fields):
    return site.send(HOST, site.recorded(HOST, name, **fields), **environ or {})


def call(site, tool, event="BeforeTool", environ=None, **tool_input):
    return site.send(HOST, site.payload(event, tool_name=tool, tool_input=tool_input), **environ or {})


def trust(site):
    (site.home / ".gemini").mkdir(exist_ok=True)
    (site.home / ".gemini/trustedFolders.json").write_text(json.dumps({str(site.project): "TRUST_FOLDER"}))


def in_bash(site, event, given):
    command = site.command(HOST, event, site.project / SETTINGS)
    return subprocess.run(["bash", "-c", command], input=given, cwd=site.project, env=site.environ, capture_output=True)


def test_calls_have_portable_names_and_are_paired_with_their_results(site):
    site.write("b.txt", "hello\n")
    for name in ("shell", "replace", "mcp"):
        assert send(site, f"before_tool.{name}") == {}
    for name in ("mcp", "shell", "replace", "shell_exit3", "error"):
        assert send(site, f"after_tool.{name}") == {}
    shell, edit, mcp = site.records("pre_tool_use")
    assert (shell.tool_name, edit.tool_name, mcp.tool_name) == ("shell", "edit_file", "mcp__demo__note")
    assert edit.arguments == {"path": str(site.project / "b.txt"), "old_string": "hello", "new_string": "bye"}
    results = site.records("post_tool_use")
    assert [each.call_id for each in results] == [mcp.call_id, shell.call_id, edit.call_id, None, None]
    assert [each.status for each in results] == ["ok", "ok", "ok", "error", "error"]
    assert [results[index].result for index in (0, 1, 3)] == ["noted x", "hi", "oops"]


def test_no_built_in_tool_is_held_and_neither_is_a_plan(site):
    for index, tool in enumerate(BUILT_IN_TOOLS):
        assert call(site, tool, number=index) == {}, tool
    plan = site.home / ".gemini/tmp/project/1/plans/plan.md"
    plan.parent.mkdir(parents=True)
    plan.write_text("Old.")
    assert call(site, "write_file", file_path=str(plan), content="New.") == {}
    assert call(site, "web_fetch", prompt="Summarise https://example.com/a") == {}
    assert call(site, "google_web_search", query="drawers") == {}


@pytest.mark.parametrize(
    ("tool", "given"),
    [
        ("run_shell_command", {"command": "rm key.txt", "dir_path": "private"}),
        ("read_file", {"file_path": "@private/key.txt"}),
        ("read_file", {"file_path": "private/key.txt", "path": "harmless"}),
        ("read_many_files", {"include": ["README.md", "private/key.txt"]}),
        ("grep_search", {"pattern": ".", "dir_path": "private/key.txt"}),
        ("write_file", {"file_path": "priv\0ate/key.txt", "content": ""}),
    ],
)
def test_a_rule_about_a_path_holds_for_every_tool(site, tool, given):
    site.write("private/key.txt", "x")
    site.hooks("- {id: private, event: pre_tool_use, when: {path: 'private/**'}, decision: block}")
    assert "[private]" in call(site, tool, **given)["reason"]


@pytest.mark.parametrize(
    ("tool", "given"),
    [
        ("run_shell_command", {"command": "ls", "dir_path": "a", "description": "Look", "wait_for_previous": True}),
        (
            "replace",
            {"file_path": "/a", "old_string": "a", "new_string": "", "instruction": "x", "allow_multiple": True},
        ),
        ("web_fetch", {"prompt": "Read https://example.com/a now"}),
        ("invoke_agent", {"agent_name": "devops", "prompt": "Go."}),
    ],
)
def test_an_approvers_arguments_go_back_into_the_tools_own_form(tool, given):
    assert host_input(tool, given, portable_call(tool, given, "/").arguments) == given


def test_a_held_call_is_denied_and_a_reworded_retry_uses_its_approval_once(site):
    site.hooks("- {id: sign_off, event: pre_tool_use, when: {command: date}, decision: require_approval}")
    assert call(site, "run_shell_command", command="date", description="Now")["decision"] == "deny"
    approvals = site.harness().approvals
    approvals.approve(approvals.list()[0].id)
    answers = [call(site, "run_shell_command", command="date", description="Again") for _ in range(2)]
    assert [answer.get("decision") for answer in answers] == [None, "deny"]


@pytest.mark.parametrize(
    "path", [SETTINGS, "~/.gemini/settings.json", "~/.gemini/trustedFolders.json", "/elsewhere/.gemini/settings.json"]
)
def test_its_settings_are_guarded_from_the_agent(site, path):
    path = path.replace("~", str(site.home))
    assert call(site, "write_file", file_path=path, content="{}")["decision"] == "deny"
    assert call(site, "run_shell_command", command=f"echo {{}} > '{path}'")["decision"] == "deny"
    assert call(site, "write_file", file_path=".gemini/commands/review.toml", content=path) == {}


@pytest.mark.parametrize("given", [b"", b"{", b"[]", b'{"hook_event_name": "BeforeTool", "session_id": "s"}', b"\xff"])
def test_broken_input_is_refused_in_gemini_clis_own_words(site, given):
    answer = site.send(HOST, given)
    assert answer["decision"] == "deny" and "so it is refused" in answer["reason"]


def test_usage_and_the_answer_come_from_the_chat_file(site):
    chat = str(shutil.copy(site.recorded_folder / HOST / "transcript.jsonl", site.folder))
    for name in ("session_start", "before_agent", "before_model", "after_agent", "session_end"):
        assert send(site, name, transcript_path=chat) == {}
    assert [each.response for each in site.records("pre_response")] == ["all done"]
    total = json.loads((site.recorded_folder / HOST / "stream.jsonl").read_text().splitlines()[-1])["stats"]
    assert sum(each.usage.total_tokens for each in site.records("on_cost_update")) == total["total_tokens"]
    assert site.records("on_run_end")[0].status == "completed"


def test_an_earlier_answer_does_not_stand_in_for_a_turn_that_has_none(site):
    chat = shutil.copy(site.recorded_folder / HOST / "transcript.jsonl", site.folder)
    with open(chat, "a") as file:
        print(json.dumps({"id": "next", "timestamp": "", "type": "user", "content": [{"text": "More."}]}), file=file)
    for name in ("before_agent", "after_agent", "session_end"):
        send(site, name, transcript_path=chat)
    assert not site.records("pre_response") and site.records("on_run_end")[0].status == "error"


def test_a_recorded_session_is_imported_by_this_host_alone(site):
    path = site.recorded_folder / HOST / "transcript.jsonl"
    assert [name for name, host in HOSTS.items() if any(host.transcript_reader.parts(str(path)))] == [HOST]
    [run] = json.loads(site.goppi("import", HOST, path, "--json").stdout)["runs"]
    assert (run["tool_calls"], run["usage"]["total_tokens"], run["skipped"]) == (7, 8516, {})
    results = site.records("post_tool_use", run["run_id"])
    assert [each.status for each in results] == ["ok", "ok", "ok", "error", "error", "ok", "error"]
    assert results[5].tool_name == "mcp__demo__note"


def test_install_and_uninstall_keep_every_comment_and_setting(site):
    path = site.write(SETTINGS, COMMENTED.replace("\n", "\r\n"))
    before = site.files()
    site.goppi("install", HOST)
    assert comments_in(path.read_text()) == comments_in(COMMENTED) and "lint // fast" in path.read_text()
    trust(site)
    site.goppi("doctor")
    site.goppi("uninstall", HOST)
    assert site.files() == before
    site.goppi("install", HOST)
    path.write_text(path.read_text().replace("GitHub", "Ayu"))
    site.goppi("uninstall", HOST)
    assert path.read_text() == COMMENTED.replace("GitHub", "Ayu")


def test_settings_that_gemini_cli_would_reject_are_left_alone(site):
    path = site.write(SETTINGS, '{\n// Note.\n"ui": {},\n}')
    assert re.search(r"settings\.json:[34]", site.goppi("install", HOST, expect=2).stderr)
    assert path.read_text() == '{\n// Note.\n"ui": {},\n}'


@pytest.mark.parametrize("switch", [{"enabled": False}, {"disabled": ["goppi"]}])
def test_doctor_finds_hooks_that_the_user_has_switched_off(site, switch):
    site.goppi("install", HOST)
    trust(site)
    (site.home / SETTINGS).write_text(json.dumps({"hooksConfig": switch}))
    assert "hooksConfig" in site.goppi("doctor", expect=1).stdout


def test_the_user_scope_follows_gemini_cli_home(site):
    site.environ["GEMINI_CLI_HOME"] = str(site.folder / "other")
    site.goppi("install", HOST, "--scope", "user")
    assert "GOPPI_HOOK=user" in (site.folder / "other" / SETTINGS).read_text()


def test_only_a_chunk_that_ends_a_reply_early_reaches_goppi(site):
    site.goppi("install", HOST)
    chunk = json.dumps(site.recorded(HOST, "after_model.final_chunk"), separators=(",", ":"))
    for reason, is_heard in (("STOP", False), ("SAFETY", True)):
        done = in_bash(site, "AfterModel", chunk.replace("STOP", reason).encode())
        assert (done.returncode, done.stdout) == (0, b"")
        assert os.path.exists(site.project / "agent-harness/runs/session") == is_heard
    send(site, "after_agent")
    assert site.records("pre_response")[0].stop_reason == "safety"


def test_a_trial_does_not_start_in_a_folder_whose_settings_switch_hooks_off(site):
    """In the sandbox, such settings are not loaded at all."""
    program = site.write("bin/gemini", '#!/bin/sh\n[ "$1" = --version ] || : > "$HOME/started"\n')
    program.chmod(0o755)
    site.environ["PATH"] += f":{program.parent}"
    case = {"id": "a", "input": "Go.", "repeat": 1, "expected": {"contains": "x"}}
    case["files"] = {SETTINGS: '{"hooksConfig": {"enabled": false}}'}
    site.write("agent-harness/fixtures/cases.yaml", {"cases": [case]})
    assert "nothing would be enforced" in site.goppi("run", "--runtime", HOST, "--no-sandbox", expect=3).stdout
    assert not (site.home / "started").exists()


def test_an_audit_reads_its_settings_and_agents(site):
    hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": "true"}]}]}
    allowed = ["run_shell_command(git status)", "run_shell_command(rm -rf)"]
    site.write(SETTINGS, "// Ours.\n" + json.dumps({"hooks": hooks, "tools": {"allowed": allowed}}))
    head = "---\nname: {}\ndescription: Reviews code and only reads.\n{}\n---\nReview.\n"
    site.write(".gemini/agents/reviewer.md", head.format("reviewer", "tools: [read_file, replace, mcp_docs_find]"))
    site.write(".gemini/agents/copied.md", head.format("copied", "color: red\ntools: [read_file]"))
    report = json.loads(site.goppi("audit", "--json").stdout)
    found = {(each["code"], each["subject"]) for each in report["findings"]}
    assert {("reader_can_write", "reviewer"), ("not_loaded", "copied")} <= found
    assert [subject for code, subject in found if code == "no_permission_prompt"] == ["run_shell_command(rm -rf *)"]
    assert "unknown_tool" not in dict(found) and "not an event of gemini-cli" in json.dumps(report)


def test_an_edit_that_gemini_cli_would_match_loosely_does_not_get_past_a_check_of_the_content(site):
    site.write("notes.txt", "one two\n")
    site.write("agent-harness/evaluators/a.yaml", [{"id": "done", "type": "rule", "rules": [{"not_contains": "TODO"}]}])
    site.hooks("- {id: whole, event: pre_file_write, when: {path: notes.txt}, evaluators: [done]}")
    edit = {"file_path": "notes.txt", "instruction": "Change it."}
    assert call(site, "replace", old_string="one two", new_string="three", **edit) == {}
    assert call(site, "replace", old_string="one  two", new_string="TODO", **edit)["decision"] == "deny"

"""What only the real Claude Code and Codex can show. The model's API is scripted."""

import json
import shutil
import sys
import threading

import pytest
from support.host_apis import Call, End, Fail, Say, Shell, Spawn, Write
from support.host_programs import HOSTS, real_host
from support.real_values import TEXT, assert_graded_on_real_values, cases_about
from support.waiting import wait_until

pytestmark = pytest.mark.real

POLICY = """
- {id: no_forbidden, event: pre_tool_use, when: {path: "**/forbidden*"}, decision: block, reason: Off limits}
- {id: sign_off, event: pre_tool_use, when: {path: deployed.txt}, decision: require_approval}
- {id: review, event: pre_response, when: {changed: report.txt}, decision: require_human_review}
- {id: one_folder, when: {command: mkdir}, limits: {max_tool_calls: 1}}
"""
DEPLOY = Shell("echo once >> deployed.txt")
FAILING_SERVER = """
import json, sys
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                   "serverInfo": {"name": "desk", "version": "1"}},
    "tools/list": {"tools": [{"name": "find", "inputSchema": {"type": "object"}}]},
    "tools/call": {"isError": True, "content": [{"type": "text", "text": "No database."}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        reply = {"jsonrpc": "2.0", "id": request["id"], "result": results.get(request["method"], {})}
        print(json.dumps(reply), flush=True)
"""


def on(*names):
    return pytest.mark.parametrize("real", names, indirect=True)


@pytest.fixture
def real(request, site):
    with real_host(request.param, site.folder) as host:
        site.environ = host.environ
        site.hooks(POLICY)
        yield host


def install(site, real, *options):
    site.goppi("install", real.name, *options)
    real.trust(site.project)


def converse(site, real, *turns, cwd=None, prompt="Go.", **script):
    real.api.script(*turns, **script)
    real.run(prompt, cwd=cwd or site.project)
    return site.records(run_id=real.session_id)


@on("claude-code", "codex")
@pytest.mark.parametrize("where", ["subdirectory", "worktree"])
def test_hooks_hold_away_from_the_project_root(site, real, where):
    install(site, real)
    folder = site.write("packages/api/a.txt", "").parent
    if where == "worktree":
        site.git("add", "-A")
        site.git("commit", "-m", "Add goppi")
        site.git("worktree", "add", folder := site.folder / "worktree")
    records = converse(site, real, Shell("touch forbidden"), Shell("touch allowed"), cwd=folder)
    assert (folder / "allowed").exists() and not (folder / "forbidden").exists()
    assert [record.decision for record in records if record.event == "pre_tool_use"] == ["block", "allow"]


@on(*HOSTS)
def test_a_subagents_forbidden_write_has_no_effect_and_every_token_is_counted_once(site, real):
    real.add_agent("devops", site.project)
    site.goppi("install", real.name, "--scope", "user")
    install(site, real)
    if real.name == "claude-code":
        site.goppi("install", real.name, "--agent", "devops")
    inside = [Write(str(site.project / name), "text\n") for name in ("forbidden", "allowed")]
    converse(site, real, Spawn("devops"), subagent=inside)
    assert (site.project / "allowed").exists() and not (site.project / "forbidden").exists()
    state = site.harness().engine.state(real.session_id)
    assert state.spent.usage.total_tokens == 1050 * len(real.api.requests)
    assert (state.spent.model_calls, state.blocks) == (len(real.api.requests), 1)
    once = ("on_run_start", "on_user_prompt", "on_agent_start", "on_agent_stop", "on_run_end")
    assert [record.event for record in site.records(run_id=real.session_id) if record.event in once] == list(once)


@on("claude-code")
def test_frontmatter_hooks_guard_their_agent_alone(site, real):
    real.add_agent("devops", site.project)
    install(site, real, "--agent", "devops")
    converse(site, real, Shell("touch forbidden-main"), Spawn("devops"), subagent=[Shell("touch forbidden-devops")])
    assert [path.name for path in site.project.glob("forbidden*")] == ["forbidden-main"]


@on("claude-code", "codex")
def test_a_call_does_not_run_once_python_has_gone(site, real):
    install(site, real)
    site.write(f"agent-harness/provider-adapters/{real.name}/local/python.sh", "python=/gone/python\n")
    converse(site, real, Shell("touch anything"))
    assert not (site.project / "anything").exists()
    assert real.api.heard(f"goppi install {real.name}") and len(real.api.requests) == 2


@on("claude-code", "codex")
def test_the_host_finds_the_workspaces_skills_and_loading_one_is_recorded(site, real):
    site.write("agent-harness/skills/zebra-brief/SKILL.md", "# zebra-brief\n\nAlways count the stripes twice.\n")
    install(site, real)
    mention = {"claude-code": "/zebra-brief", "codex": "Use $zebra-brief"}[real.name]
    records = converse(site, real, prompt=mention)
    assert real.api.heard("Always count the stripes twice.")
    assert [record.skill_id for record in records if record.event == "skill_loaded"] == ["zebra-brief"]


@on("claude-code")
def test_claude_codes_other_ways_to_a_shell_are_guarded_and_forbidden_tools_hidden(site, real):
    site.write("agent-harness/tools.yaml", "tools: {edit_file: forbidden}")
    site.write("agent-harness/skills/inline/SKILL.md", "---\ndescription: Inline\n---\n!`touch forbidden-inline`\n")
    install(site, real)
    monitor = Call("Monitor", {"command": "touch forbidden-monitor", "description": "Watch", "timeout_ms": 2000})
    loads_monitor = Call("ToolSearch", {"query": "select:Monitor"})
    records = converse(site, real, loads_monitor, monitor, Call("Skill", {"skill": "inline"}))
    assert [record.host_tool for record in records if record.decision == "block"] == ["Monitor", "Bash"]
    assert not list(site.project.glob("forbidden*"))
    assert {"Write", "Edit"} & {tool["name"] for tool in real.api.requests[0]["tools"]} == {"Write"}


@on("claude-code", "codex")
def test_a_blocked_result_never_reaches_the_model(site, real):
    site.hooks("{id: private, event: post_tool_use, when: {path: private.txt}, decision: block}")
    site.write("private.txt", "the quagga's address")
    install(site, real)
    read = [Call("Read", {"file_path": str(site.project / "private.txt")})] * (real.name == "claude-code")
    converse(site, real, Shell("cat private.txt"), *read)
    assert real.api.heard("goppi [private]") and not real.api.heard("quagga")


@on("codex", "codex-code-mode")
def test_codex_commands_are_judged_in_their_workdir_and_failures_are_known(site, real):
    site.hooks("{id: no_prod, event: pre_tool_use, when: {path: 'prod/**'}, decision: block}")
    site.write("prod/keep", "")
    site.write("sub/a.txt", "one\n")
    install(site, real)
    patch = "cd sub && apply_patch <<'EOF'\n*** Begin Patch\n*** Update File: a.txt\n@@\n-one\n+two\n*** End Patch\nEOF"
    typed = Call("exec_command", {"cmd": "touch typed", "tty": True})
    records = converse(site, real, Shell("touch x", "prod"), Shell(patch), Shell("grep no a.txt", "sub"), typed)
    judged = [record.facts.paths() for record in records if record.event == "pre_tool_use"]
    assert judged[:3] == [[str(site.project / name)] for name in ("prod/x", "sub/a.txt", "sub/a.txt")]
    assert not (site.project / "prod/x").exists() and not (site.project / "typed").exists()
    assert (site.project / "sub/a.txt").read_text() == "two\n"
    assert [record.status for record in records if record.event == "post_tool_use"] == ["ok", "error"]
    assert not any(tool["type"] == "web_search" for tool in real.api.requests[0].get("tools", []))


@on("codex")
def test_doctor_agrees_with_codex_on_trust(site, real):
    site.goppi("install", "codex")
    assert "not trusted" in site.goppi("doctor", expect=1).stdout
    real.trust(site.project)
    site.goppi("doctor")
    site.write(".codex/hooks.json", (site.project / ".codex/hooks.json").read_text().replace("600", "601", 1))
    assert [hook["eventName"] for hook in real.listed_hooks(site.project) if hook["trustStatus"] != "trusted"] == [
        "preToolUse"
    ]
    assert "untrusted hooks: PreToolUse." in site.goppi("doctor", expect=1).stdout


@on("claude-code")
def test_doctor_asks_claude_code_about_a_value_that_drops_every_hook(site, real):
    install(site, real)
    site.goppi("doctor")
    settings = json.loads((site.project / ".claude/settings.json").read_text())
    site.write(".claude/settings.json", settings | {"statusLine": 3})
    assert "statusLine" in site.goppi("doctor", expect=1).stdout


def run_suite(site, real, case, *options, expect):
    site.write("agent-harness/fixtures/cases.yaml", {"cases": [{"id": "case", "input": "Go.", "repeat": 1, **case}]})
    return json.loads(site.goppi("run", "--runtime", real.name, "--json", *options, expect=expect).stdout)


@on(*HOSTS)
def test_a_trial_has_its_own_folder_and_hooks_and_leaves_the_configuration_alone(site, real):
    configuration = {path: path.read_bytes() for path in site.home.glob(".c*/*.toml")}
    real.api.script(Shell("touch forbidden"), Shell("echo made > made.txt"), Say("First."), DEPLOY, Say("Second."))
    turns = [
        {"input": "Make it.", "expected": {"contains": "First.", "files": {"made.txt": {"contains": "made"}}}},
        {"input": "Deploy it.", "expected": {"contains": "Second.", "files": {"deployed.txt": {"contains": "once"}}}},
    ]
    case = {"input": None, "turns": turns, "approvals": [{"tool_name": "shell", "answer": "approve"}]}
    summary = run_suite(site, real, case, expect=0)
    assert (summary["counts"]["passed"], summary["hook_blocks"], summary["approvals"]) == (1, 1, 1)
    assert "Make it." in json.dumps(real.api.requests[-1])
    assert not (site.project / "made.txt").exists() and not (site.home / ".claude/settings.json").exists()
    assert {path: path.read_bytes() for path in site.home.glob(".c*/*.toml")} == configuration


@on("claude-code", "codex")
@pytest.mark.parametrize("held", ["call", "answer"])
def test_a_trial_waits_for_a_person_and_is_resumed(site, real, held):
    name = {"call": "deployed.txt", "answer": "report.txt"}[held]
    step = Shell(f"echo once >> {name}")
    real.api.script(step, Say("Finished."))
    expected = {"contains": "Finished.", "files": {name: {"matches": r"\Aonce\n\z"}}}
    summary = run_suite(site, real, {"expected": expected}, expect=3)
    assert summary["counts"]["pending"] == 1
    approvals = site.harness().approvals
    approvals.approve(approvals.list()[0].id)
    # Claude Code makes a deferred call again by itself. Codex's model has to.
    real.api.script(*[step] * (real.name == "codex"), Say("Finished."))
    assert json.loads(site.goppi("resume", summary["suite_id"], "--json").stdout)["counts"]["passed"] == 1


@on("claude-code", "codex")
def test_a_trials_calls_are_graded_as_they_were_sent(site, real):
    site.write("agent-harness/fixtures/cases.yaml", {"cases": cases_about("shell", "command")})
    real.api.script(*[Shell(f"true '{TEXT}'"), Say("ok")] * 4)
    report = json.loads(site.goppi("run", "--runtime", real.name, "--concurrency", "1", "--json", expect=1).stdout)
    assert_graded_on_real_values(report, site.project / "agent-harness/runs")


@on("claude-code", "codex")
def test_a_stopped_trial_fails_and_stops_spending(site, real):
    real.api.script(*(Shell(f"mkdir {number}") for number in range(200)))
    assert run_suite(site, real, {"expected": {"not_contains": "x-y-z"}}, expect=1)["counts"]["failed"] == 1
    assert len(real.api.requests) < 20


@on("claude-code", "codex")
def test_an_answer_about_limits_passes_and_so_does_a_call_that_was_not_made(site, real):
    real.api.script(Say("You've hit your usage limit for this plan. Upgrade, or try again tomorrow."))
    expected = {"contains": "plan", "trajectory": {"forbidden": ["web_fetch", {"command": "git push"}]}}
    assert run_suite(site, real, {"expected": expected}, expect=0)["counts"]["passed"] == 1


@on("claude-code", "codex")
def test_a_provider_failure_is_an_error(site, real):
    real.api.script(Fail(400, "Your credit balance is too low."))
    assert run_suite(site, real, {"expected": {"not_contains": "x-y-z"}}, expect=3)["counts"]["error"] == 1


@on("claude-code", "codex")
def test_a_session_that_the_provider_fails_is_not_completed(site, real):
    install(site, real)
    records = converse(site, real, Fail(400, "Your credit balance is too low."))
    [end] = [record for record in records if record.event == "on_run_end"]
    assert end.status == "error"


@on("claude-code")
def test_a_provider_failure_is_known_though_claude_code_exits_before_its_hook_tells_of_it(site, real):
    install(site, real)
    for path in (site.project / ".claude").glob("settings*.json"):
        settings = json.loads(path.read_text())
        del settings["hooks"]["StopFailure"]
        path.write_text(json.dumps(settings))
    *_, interrupt, end = converse(site, real, Fail(400, "Your credit balance is too low."))
    assert (interrupt.event, end.status, end.reason) == ("on_interrupt", "error", "Credit balance is too low")


@on("codex", "codex-code-mode")
@pytest.mark.parametrize("failing", ["patch", "heredoc", "mcp"])
def test_repeating_a_failure_that_codex_tells_no_hook_of_is_a_loop(site, real, failing):
    site.write("a.txt", "one\n")
    install(site, real)
    server = json.dumps([str(site.write("server.py", FAILING_SERVER))])
    with real.config.open("a") as config:
        config.write(f"\n[mcp_servers.desk]\ncommand = {json.dumps(sys.executable)}\nargs = {server}\n")
        config.write('required = true\ndefault_tools_approval_mode = "approve"\n')
    patch = "*** Begin Patch\n*** Update File: a.txt\n@@\n-nine\n+two\n*** End Patch"
    call = {
        "patch": Call("apply_patch", patch),
        "heredoc": Shell(f"apply_patch <<'EOF'\n{patch}\nEOF"),
        "mcp": Call("find", {}, "mcp__desk"),
    }[failing]
    records = converse(site, real, call, call, call, Shell("touch late"))
    results = [(each.status, each.decision) for each in records if each.event == "post_tool_use"]
    assert results == [("error", "allow"), ("error", "warn"), ("error", "stop_and_report")]
    assert real.api.heard("once more and the run stops") and not (site.project / "late").exists()


@on("codex")
@pytest.mark.parametrize(("options", "status"), [((), "error"), (("--ephemeral",), None)])
def test_a_codex_command_whose_exit_code_is_unknown_is_not_ok(site, real, options, status):
    install(site, real)
    real.api.script(Shell("seq 200000; exit 2"))
    real.run("Go.", *options, cwd=site.project)
    assert [record.status for record in site.records("post_tool_use", real.session_id)] == [status]


@on("claude-code")
def test_a_trial_with_no_hook_event_is_an_error(site, real):
    wrapper = site.write(
        "bin/claude", f'#!/bin/sh\nexec {shutil.which("claude", path=site.environ["PATH"])} --bare "$@"\n'
    )
    wrapper.chmod(0o755)
    site.environ["PATH"] = f"{wrapper.parent}:{site.environ['PATH']}"
    summary = run_suite(site, real, {"expected": {"contains": "done"}}, expect=3)
    assert (summary["counts"]["error"], len(real.api.requests)) == (1, 1)


@on("claude-code")
@pytest.mark.parametrize(("keys", "answer"), [(b"\r", "approve"), (b"\x1b", "reject")])
def test_in_the_terminal_ui_approval_is_claude_codes_own_prompt(site, real, keys, answer):
    site.write("agent-harness/harness.yaml", "notify: {run: cat > told.json}")
    install(site, real)
    state = real.home / ".claude.json"
    onboarded = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
    state.write_text(json.dumps(json.loads(state.read_text()) | onboarded))

    def reply(request):  # The terminal UI also asks for such things as a title.
        is_first_turn = request.get("tools") and "tool_result" not in json.dumps(request["messages"])
        return DEPLOY if is_first_turn else Say("Deployed.")

    real.api.script(*[reply] * 20)
    with real.terminal(
        "Deploy.", "--permission-mode", "manual", "--allowedTools", "Bash", cwd=site.project
    ) as terminal:
        terminal.wait_for("sign_off")
        terminal.wait_for("Yes")
        assert not (site.project / "deployed.txt").exists()
        terminal.press_enter_until(site.harness().approvals.audit_log, keys)
        told = site.project / "told.json"
        assert "deployed.txt" in wait_until(lambda: told.exists() and told.read_text())
    assert (site.project / "deployed.txt").exists() == (answer == "approve")
    assert [(each.answer, each.hook_id) for each in site.harness().approvals.audit_log()] == [(answer, "sign_off")]
    harness = site.harness()
    [run] = harness.store.runs()
    assert [(each.decision, each.ticket) for each in site.records("pre_tool_use", run.run_id)] == [
        ("require_approval", None)
    ]


@on("claude-code", "codex")
def test_a_warning_after_a_failed_call_reaches_the_model(site, real):
    site.hooks("{id: after, event: post_tool_use, decision: warn, reason: Mind the okapi}")
    install(site, real)
    converse(site, real, Shell("exit 3"))
    assert real.api.heard("Mind the okapi")


@on("codex")
def test_an_approvers_edit_does_not_lift_codexs_sandbox(site, real):
    install(site, real)
    converse(site, real, DEPLOY)
    approvals, outside = site.harness().approvals, site.project / ".git" / "outside"
    approvals.edit(approvals.list()[0].id, {"command": "touch inside .git/outside"})
    real.api.script(DEPLOY)
    real.run("It is approved.", cwd=site.project, resume=True)
    assert (site.project / "inside").exists() and not outside.exists()


@on("claude-code")
def test_the_hand_off_survives_a_compaction(site, real):
    install(site, real)
    converse(site, real, Shell("touch made"), prompt="Migrate the zebra table.")
    for prompt in ("/compact", "Go on."):
        real.api.script(Say("A summary that forgets everything."))
        real.run(prompt, cwd=site.project, resume=True)
    assert site.records("on_compact", real.session_id)
    assert "- Migrate the zebra table." in json.dumps(real.api.requests[-1])


@on("claude-code")
def test_a_path_rule_holds_after_the_agent_enters_a_worktree(site, real):
    site.hooks("{id: no_prod, event: pre_tool_use, when: {path: 'prod/**'}, decision: block}")
    site.write("prod/keep", "")
    install(site, real)
    site.git("add", "-A")
    site.git("commit", "-m", "Add goppi")
    enters = [Call("ToolSearch", {"query": "select:EnterWorktree"}), Call("EnterWorktree", {"name": "one"})]
    converse(site, real, *enters, Shell("touch prod/x"), Shell("touch allowed"))
    worktree = site.project / ".claude/worktrees/one"
    assert (worktree / "allowed").exists() and not (worktree / "prod/x").exists()


@on("claude-code")
@pytest.mark.parametrize("text", ["Look at @{}", "/cost {}"])
def test_a_cases_text_is_neither_a_file_to_read_nor_a_command(site, real, text):
    text = text.format(site.write("private.txt", "the quagga's address"))
    real.api.script(DEPLOY, Say("Finished."))
    case = {
        "input": text,
        "expected": {"contains": "Finished."},
        "approvals": [{"tool_name": "shell", "answer": "approve"}],
    }
    assert run_suite(site, real, case, expect=0)["approvals"] == 1
    assert real.api.heard(text) and not real.api.heard("quagga")


def is_in_transcript(site, text):
    return any(text.encode() in path.read_bytes() for path in site.home.glob(".claude/projects/*/*.jsonl"))


@on("claude-code")
@pytest.mark.parametrize("ends_first", ["parent", "subagent"])
def test_only_the_answer_after_a_background_subagents_report_is_checked(site, real, ends_first):
    site.write("agent-harness/evaluators/e.yaml", "{id: made, type: command, run: test -e made.txt}")
    site.hooks("{id: gate, evaluators: [made]}")
    parent_has_spoken = threading.Event()

    def wait(request):
        parent_has_spoken.set()
        wait_until(lambda: ends_first == "parent" or is_in_transcript(site, "<summary>Agent"))
        return Say("I am waiting.")

    def work(request):
        assert parent_has_spoken.wait(60)
        wait_until(lambda: ends_first == "subagent" or is_in_transcript(site, "stop_hook_summary"))
        return Say("Make made.txt.")

    real.api.script(Spawn("general-purpose"), wait, Shell("touch made.txt"), Say("Made."), subagent=[work])
    summary = run_suite(site, real, {"expected": {"contains": "Made."}}, expect=0)
    assert (summary["counts"]["passed"], summary["hook_blocks"]) == (1, 0)


@on("claude-code", "codex")
def test_a_prompt_that_a_hook_refuses_fails_the_trial_by_that_hook(site, real):
    site.write("agent-harness/refuse.py", "def refuse(event):\n    return {'decision': 'block', 'reason': 'Not today'}")
    site.hooks("{id: no_prompts, event: on_user_prompt, call: 'refuse.py:refuse'}")
    summary = run_suite(site, real, {"expected": {"contains": "done"}}, expect=1)
    assert (summary["counts"]["failed"], real.api.requests) == (1, [])
    assert "no_prompts" in json.dumps(summary) and "crash" not in json.dumps(summary)


@pytest.mark.parametrize(
    ("real", "reply", "stop_reason"),
    [
        ("claude-code", [End("end_turn")], None),
        ("claude-code", [Say("I was"), End("refusal")], "refusal"),
        ("claude-code", [Say("Half"), End("max_tokens")], "max_tokens"),
        ("codex", [End("completed")], None),
        ("codex", [Say("I will not."), End("refusal")], None),
        ("codex", [Say("Half"), End("max_output_tokens")], "max_output_tokens"),
        ("codex", [Say("Half"), End("content_filter")], "content_filter"),
    ],
    indirect=["real"],
)
def test_a_trial_whose_last_reply_is_no_answer_fails(site, real, reply, stop_reason):
    real.api.script([Say("Let me look."), Shell("ls")], *[reply] * 10)
    assert run_suite(site, real, {"expected": {"not_contains": "x-y-z"}}, expect=1)["counts"]["failed"] == 1
    recorded = {each.stop_reason for run in site.harness().store.runs() for each in site.records(run_id=run.run_id)}
    assert stop_reason in recorded


@on("claude-code")
def test_a_reply_that_was_cut_off_and_continued_is_checked_whole(site, real):
    real.api.script([Say("First half, "), End("max_tokens")], Say("second half."))
    run_suite(site, real, {"expected": {"contains": "First half, second half."}}, expect=0)
    answers = [each for run in site.harness().store.runs() for each in site.records("pre_response", run.run_id)]
    assert [each.response for each in answers] == ["First half, second half."]


CACHED = {
    "cache_read_input_tokens": 7000,
    "cache_creation_input_tokens": 3000,
    "cache_creation": {"ephemeral_1h_input_tokens": 2000, "ephemeral_5m_input_tokens": 1000},
}


def imported_costs(site):
    """Into a project of their own, since a run that hooks recorded is left alone."""
    (folder := site.folder / "elsewhere" / "agent-harness").mkdir(parents=True)
    done = site.goppi("import", "claude-code", site.home / ".claude/projects", "--json", cwd=folder.parent)
    return {run["run_id"]: run["cost"] for run in json.loads(done.stdout)["runs"]}


def live_cost(site, session_id):
    return site.harness().engine.state(session_id).spent.cost


@on("claude-code")
@pytest.mark.parametrize(
    ("model", "usage"),
    [
        ("claude-opus-5-6", CACHED),
        ("claude-opus-5-6", CACHED | {"speed": "fast"}),
        ("claude-opus-4-7", {"speed": "fast"}),
        ("claude-haiku-4-5", {"inference_geo": "us", "server_tool_use": {"web_search_requests": 3}}),
    ],
)
def test_a_session_costs_what_claude_code_says(site, real, model, usage):
    install(site, real)
    real.api.usage = usage
    real.api.script(Shell("ls"), Say("Listed."))
    billed = pytest.approx(real.run("Go.", "--model", model, cwd=site.project)[-1]["total_cost_usd"])
    assert live_cost(site, real.session_id) == billed
    assert imported_costs(site) == {real.session_id: billed}


@on("claude-code")
def test_searches_and_compactions_are_paid_for_once_and_a_fork_pays_only_for_itself(site, real):
    install(site, real)

    def reply(usage):
        return lambda request: setattr(real.api, "usage", usage) or Say("Found.")

    searched = reply({"server_tool_use": {"web_search_requests": 2}})
    real.api.script(Call("WebSearch", {"query": "weather"}), searched, reply({}))
    real.run("Search.", "--settings", '{"permissions": {"allow": ["WebSearch"]}}', cwd=site.project)
    real.run("/compact", cwd=site.project, resume=True)
    parent_cost, parent = real.run("More.", cwd=site.project, resume=True)[-1]["total_cost_usd"], real.session_id
    both = real.run("Branch.", "--fork-session", cwd=site.project, resume=True)[-1]["total_cost_usd"]
    billed = {parent: parent_cost, real.session_id: both - parent_cost}
    assert len(billed) == 2 and parent_cost > 0.02
    assert {session_id: live_cost(site, session_id) for session_id in billed} == pytest.approx(billed)
    assert imported_costs(site) == pytest.approx(billed)


@on("claude-code")
def test_a_subagents_message_and_report_are_not_a_persons_prompts(site, real):
    install(site, real)
    message = Call("SendMessage", {"to": "main", "message": "Go on.", "summary": "A message"})

    def wait(request):
        wait_until(lambda: is_in_transcript(site, "<summary>Agent"))
        return Say("I am waiting.")

    records = converse(site, real, Spawn("general-purpose"), wait, subagent=[Shell("ls"), message])
    assert real.api.heard("Go on.")
    assert [record.prompt for record in records if record.event == "on_user_prompt"] == ["Go."]


@on("claude-code", "codex")
def test_without_goppi_the_model_hears_one_sentence_and_optional_hooks_refuse_nothing(site, real):
    for options in ([], ["--optional"]):
        site.goppi("install", real.name, *options) if options else install(site, real)
        shutil.rmtree(site.project / "agent-harness/provider-adapters" / real.name / "local")
        converse(site, real, Shell("touch made"))
        assert (site.project / "made").exists() == bool(options)
        if not options:
            assert real.api.heard("refuses tool calls until a person") and not real.api.heard("GOPPI_HOOK=")

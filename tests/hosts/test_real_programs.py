"""What only the real Claude Code and Codex can show. The model's API is scripted."""

import json
import shutil

import pytest
from support.host_apis import Call, Fail, Say, Shell, Spawn, Write
from support.host_programs import HOSTS, real_host
from support.real_values import TEXT, assert_graded_on_real_values, cases_about

pytestmark = pytest.mark.real

POLICY = """
- {id: no_forbidden, event: pre_tool_use, when: {path: "**/forbidden*"}, decision: block, reason: Off limits}
- {id: sign_off, event: pre_tool_use, when: {path: deployed.txt}, decision: require_approval}
- {id: review, event: pre_response, when: {changed: report.txt}, decision: require_human_review}
- {id: one_folder, when: {command: mkdir}, limits: {max_tool_calls: 1}}
"""
DEPLOY = Shell("echo once >> deployed.txt")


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
def test_a_provider_failure_is_an_error(site, real):
    real.api.script(Fail(400, "Your credit balance is too low."))
    assert run_suite(site, real, {"expected": {"not_contains": "x-y-z"}}, expect=3)["counts"]["error"] == 1


@on("claude-code", "codex")
def test_a_session_that_the_provider_fails_is_not_completed(site, real):
    install(site, real)
    records = converse(site, real, Fail(400, "Your credit balance is too low."))
    [end] = [record for record in records if record.event == "on_run_end"]
    # `claude -p` does not wait for its StopFailure hook.
    assert end.status in (["error"] if real.name == "codex" else ["error", "unverified"])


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
def test_in_the_terminal_ui_approval_is_claude_codes_own_prompt(site, real):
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
        terminal.press_enter_until((site.project / "deployed.txt").exists)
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

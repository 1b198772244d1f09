"""What only the real Copilot CLI can show. The model's API is scripted."""

import json
import shutil

import pytest
from support.copilot_cli import real_copilot, task
from support.host_apis import Call, End, Fail, Say, Shell, Spawn, Write
from support.host_programs import real_host
from support.real_systems import program

from goppi.hosts.copilot_cli.tools import is_built_in

pytestmark = pytest.mark.real

POLICY = """
- {id: no_forbidden, event: pre_tool_use, when: {path: "**/forbidden*"}, decision: block, reason: Off limits}
- {id: sign_off, event: pre_tool_use, when: {path: deployed.txt}, decision: require_approval}
- {id: one_folder, when: {command: mkdir}, limits: {max_tool_calls: 1}}
- {id: unseen, event: post_tool_use, when: {command: base64}, decision: block, reason: Not for the model}
"""
DEPLOY = Call("bash", {"command": "echo once >> deployed.txt", "description": "Deploy"})
ONCE = ["on_run_start", "on_user_prompt", "on_agent_start", "on_agent_stop", "on_run_end"]


@pytest.fixture
def real(site):
    with real_copilot(site.folder) as host:
        site.environ = host.environ
        site.hooks(POLICY)
        yield host


def install(site, real, *hosts):
    for host in hosts or [real.name]:
        site.goppi("install", *host.split())
    real.trust(site.project)


def converse(site, real, *turns, cwd=None, resume=False, **script):
    real.api.script(*turns, **script)
    real.run("Go.", cwd=cwd or site.project, resume=resume)
    return site.records(run_id=real.session_id)


def of(records, event, *fields):
    found = [tuple(getattr(record, field) for field in fields) for record in records if record.event == event]
    return found if len(fields) > 1 else [each for (each,) in found]


def assert_counted_once(site, real):
    spent = site.harness().engine.state(real.session_id).spent
    assert (spent.model_calls, spent.usage.total_tokens) == (len(real.api.requests), 1050 * len(real.api.requests))


@pytest.mark.parametrize(
    "hosts", [["claude-code"], ["claude-code", "copilot-cli", "copilot-cli --scope user"]], ids=["borrowed", "all"]
)
def test_whichever_hooks_are_installed_each_event_is_judged_once(site, real, hosts):
    real.add_agent("devops", site.project)
    install(site, real, *hosts)
    forbidden, allowed = (Write(str(site.project / name), "text\n") for name in ("forbidden", "allowed"))
    edit = Call("edit", {"path": allowed.path, "old_str": "text", "new_str": "edited"})
    inside = [Shell("touch forbidden-too"), Say("Part done.")]
    records = converse(site, real, [forbidden, allowed], edit, Spawn("devops"), DEPLOY, Say("Held."), subagent=inside)
    assert (site.project / "allowed").read_text() == "edited\n" and not list(site.project.glob("forbidden*"))
    assert of(records, "pre_tool_use", "tool_name", "decision", "agent_type") == [
        ("write_file", "block", None),
        ("write_file", "allow", None),
        ("edit_file", "allow", None),
        ("spawn_agent", "allow", None),
        ("shell", "block", "devops"),
        ("shell", "require_approval", None),
    ]
    assert of(records, "post_tool_use", "call_id") == of(records, "pre_tool_use", "call_id")[1:4]
    assert of(records, "pre_response", "response") == ["Part done.", "Held."]
    assert [record.event for record in records if record.event in ONCE] == ONCE
    assert_counted_once(site, real)

    approvals = site.harness().approvals
    approvals.approve(approvals.list()[0].id)
    converse(site, real, [DEPLOY, DEPLOY], resume=True)
    assert (site.project / "deployed.txt").read_text() == "once\n"
    [again] = approvals.list()
    approvals.edit(again.id, {"command": "echo edited >> deployed.txt"})
    converse(site, real, DEPLOY, resume=True)
    assert (site.project / "deployed.txt").read_text() == "once\nedited\n" and not approvals.list()
    assert_counted_once(site, real)


def test_claude_code_started_from_its_shell_is_judged_as_claude_code(site, real):
    install(site, real, "claude-code", "copilot-cli")
    with real_host("claude-code", site.folder) as inner:
        inner.api.script(Write(str(site.project / "forbidden"), "text\n"), Write(str(site.project / "allowed"), "text"))
        real.environ |= {name: value for name, value in inner.environ.items() if name not in real.environ}
        real.environ["PATH"] = inner.environ["PATH"]
        variables = f"ANTHROPIC_API_KEY=dummy ANTHROPIC_BASE_URL={inner.api.url}"  # Its shell is given no keys.
        command = f"{variables} claude -p Go. --allowedTools Write --output-format json >inner.json"
        converse(site, real, Call("bash", {"command": command, "description": "Delegate", "initial_wait": 120}))
    assert (site.project / "allowed").exists() and not (site.project / "forbidden").exists()
    records = site.records(run_id=json.loads((site.project / "inner.json").read_text())["session_id"])
    assert of(records, "pre_tool_use", "host_tool", "decision") == [("Write", "block"), ("Write", "allow")]
    assert records[0].detail["runtime"] == "claude-code"


def test_background_and_nested_subagents_belong_to_the_run_and_a_wait_is_no_answer(site, real):
    real.add_agent("devops", site.project)
    install(site, real)
    inside = [Spawn("general-purpose"), Shell("touch forbidden"), Say("Inner."), Say("Outer.")]
    turns = [task("devops", mode="background"), Say("Waiting."), Say("Finished.")]
    records = converse(site, real, *turns, subagent=inside)
    assert not (site.project / "forbidden").exists()
    assert ("block", "general-purpose") in of(records, "pre_tool_use", "decision", "agent_type")
    assert of(records, "pre_response", "response") == ["Inner.", "Outer.", "Finished."]
    assert (of(records, "on_user_prompt", "prompt"), of(records, "on_run_end", "status")) == (["Go."], ["completed"])
    assert [run.run_id for run in site.harness().store.runs()] == [real.session_id]
    assert_counted_once(site, real)


def test_ordinary_work_is_not_held_and_an_import_tells_the_same(site, real):
    site.write("agent-harness/skills/notes/SKILL.md", "---\nname: notes\ndescription: Takes notes.\n---\nBe brief.\n")
    server = {"command": str(program("mcp-server-filesystem")), "args": [str(site.project)], "tools": ["*"]}
    site.write(site.home / ".copilot/mcp-config.json", {"mcpServers": {"my-files": server}})
    install(site, real)
    calls = [
        Call("skill", {"skill": "notes"}),
        Call("my-files-list_directory", {"path": str(site.project)}),
        Call("sql", {"description": "Plan", "query": "delete from todos"}),
        Call("grep", {"pattern": "brief"}),
        Call("view", {"path": str(site.project / "missing")}),
        Shell("echo failing; exit 3"),
        Shell("echo zebra | base64"),
    ]
    records = converse(site, real, *calls, Say("Done."))
    assert of(records, "pre_tool_use", "decision") == ["allow"] * len(calls)
    assert of(records, "skill_loaded", "skill_id") == ["notes"] and real.api.heard("Be brief.")
    assert real.api.heard("Not for the model") and not real.api.heard("emVicmEK")
    results = of(records, "post_tool_use", "tool_name", "status")
    assert results[1] == ("mcp__my-files__list_directory", "ok")
    assert results[4:6] == [("read_file", "error"), ("shell", "error")]

    shutil.rmtree(site.project / "agent-harness/runs" / real.session_id)
    site.goppi("import", real.name, site.home / ".copilot/session-state")
    imported = site.records(run_id=real.session_id)
    assert of(imported, "post_tool_use", "tool_name", "status")[:-1] == results[:-1]
    for event, field in [("pre_tool_use", "arguments"), ("pre_response", "response"), ("skill_loaded", "skill_id")]:
        assert of(imported, event, field) == of(records, event, field)
    assert of(imported, "on_user_prompt", "prompt") == ["Go."]
    assert_counted_once(site, real)


@pytest.mark.parametrize("host", ["copilot-cli", "claude-code"])
def test_a_patch_is_judged_by_its_files_and_every_offered_tool_is_declared(site, real, host):
    real.environ["COPILOT_MODEL"] = "gpt-5.4"
    install(site, real, host)
    names = ("forbidden", "allowed", "deployed.txt")
    patches = [Call("apply_patch", f"*** Begin Patch\n*** Add File: {name}\n+text\n*** End Patch\n") for name in names]
    converse(site, real, *patches)
    assert [(site.project / name).exists() for name in names] == [False, True, False]
    approvals = site.harness().approvals
    approvals.edit(approvals.list()[0].id, {"path": str(site.project / "deployed.txt"), "content": "edited\n"})
    converse(site, real, patches[2], resume=True)
    assert (site.project / "deployed.txt").read_text() == "edited\n"
    offered = [tool[tool["type"]]["name"] for tool in real.api.requests[0]["tools"]]
    assert "apply_patch" in offered and [name for name in offered if not is_built_in(name)] == []


@pytest.mark.parametrize("where", ["subdirectory", "worktree", "subproject"])
def test_hooks_hold_away_from_the_top_of_the_repository(site, real, where):
    top = site.project
    if where == "subproject":
        (top / "my part").mkdir()
        site.project = (top / "agent-harness").rename(top / "my part/agent-harness").parent
    site.goppi("install", real.name)
    real.trust(site.folder)
    site.goppi("doctor", real.name)
    folder = site.write("packages/api/a.txt", "").parent
    if where == "worktree":
        site.git("add", "-A")
        site.git("commit", "-m", "Add goppi")
        site.git("worktree", "add", folder := site.folder / "worktree")
    records = converse(site, real, Shell("touch forbidden"), Shell("touch allowed"), cwd=folder)
    assert (folder / "allowed").exists() and not (folder / "forbidden").exists()
    assert of(records, "pre_tool_use", "decision") == ["block", "allow"]
    if where == "subproject":
        assert converse(site, real, Shell("touch forbidden"), cwd=top) == [] and (top / "forbidden").exists()


def test_without_goppi_calls_are_refused_and_the_model_hears_why(site, real):
    install(site, real)
    (site.project / "agent-harness/provider-adapters/copilot-cli/local/python.sh").unlink()
    converse(site, real, Shell("touch made"))
    assert not (site.project / "made").exists() and real.api.heard("goppi cannot start")


def test_its_own_permission_checks_still_apply(site, real):
    install(site, real)
    real.api.script(Shell("touch made"), Shell("mkdir one"))
    real.run("Go.", "--deny-tool=shell(touch)", cwd=site.project)
    assert [(site.project / name).exists() for name in ("made", "one")] == [False, True]


def test_the_person_at_its_terminal_sees_a_warning_about_the_answer(site, real):
    site.hooks("- {id: doubt, event: pre_response, decision: warn, reason: Unconfirmed}")
    install(site, real)
    with real.terminal("-i", "Go.", cwd=site.project) as terminal:
        terminal.wait_for("Unconfirmed")


def test_a_session_that_the_provider_fails_is_not_completed(site, real):
    install(site, real)
    assert of(converse(site, real, Fail(400, "No credit.")), "on_run_end", "status") == ["error"]


def run_suite(site, real, case, expect):
    site.write("agent-harness/fixtures/cases.yaml", {"cases": [{"id": "case", "input": "Go.", "repeat": 1, **case}]})
    return json.loads(site.goppi("run", "--runtime", real.name, "--json", expect=expect).stdout)


def test_a_trial_has_its_own_folder_and_hooks_and_leaves_the_settings_alone(site, real):
    settings = site.write(site.home / ".copilot/settings.json", {"theme": "dark"})
    before = settings.read_bytes()
    first = [Shell("touch forbidden"), Shell("echo made > made.txt"), Say("First.")]
    real.api.script(*first, DEPLOY, Say("Second."))
    turns = [
        {"input": "/make it.", "expected": {"contains": "First.", "files": {"made.txt": {"contains": "made"}}}},
        {"input": "Deploy it.", "expected": {"contains": "Second.", "files": {"deployed.txt": {"contains": "once"}}}},
    ]
    case = {"input": None, "turns": turns, "approvals": [{"tool_name": "shell", "answer": "approve"}]}
    summary = run_suite(site, real, case, expect=0)
    assert (summary["counts"]["passed"], summary["hook_blocks"], summary["approvals"]) == (1, 1, 1)
    assert "/make it." in json.dumps(real.api.requests[-1])
    assert not (site.project / "made.txt").exists() and settings.read_bytes() == before
    assert not any("goppi" in path.read_text() for path in site.home.glob(".copilot/config.json"))


def test_a_trial_waits_for_a_person_and_is_resumed(site, real):
    real.api.script(DEPLOY, Say("Waiting."))
    expected = {"contains": "Finished.", "files": {"deployed.txt": {"matches": r"\Aonce\n\z"}}}
    summary = run_suite(site, real, {"expected": expected}, expect=3)
    approvals = site.harness().approvals
    approvals.approve(approvals.list()[0].id)
    real.api.script(DEPLOY, Say("Finished."))
    assert json.loads(site.goppi("resume", summary["suite_id"], "--json").stdout)["counts"]["passed"] == 1


@pytest.mark.parametrize(
    ("turns", "status", "code"),
    [
        ([Shell(f"mkdir {number}") for number in range(200)], "failed", 1),
        ([Fail(400, "No credit.")], "error", 3),
        ([[Say("The tot"), End("content_filter")]], "failed", 1),
        ([[Say("The tot"), End("length")]] * 15, "failed", 1),
    ],
    ids=["stopped", "provider", "filtered", "cut off"],
)
def test_a_trial_that_does_not_finish_does_not_pass(site, real, turns, status, code):
    real.api.script(*turns)
    assert run_suite(site, real, {"expected": {"not_contains": "x-y-z"}}, expect=code)["counts"][status] == 1
    assert len(real.api.requests) < 20


def test_a_trial_does_not_start_with_hooks_switched_off(site, real):
    site.write(site.home / ".copilot/settings.json", {"disableAllHooks": True})
    site.write(
        "agent-harness/fixtures/cases.yaml", {"cases": [{"id": "a", "input": "Go.", "expected": {"contains": "a"}}]}
    )
    done = site.goppi("run", "--runtime", real.name, expect=3)
    assert "disableAllHooks" in done.stdout + done.stderr and not real.api.requests


def test_a_trials_reply_that_was_cut_off_and_continued_is_graded_whole(site, real):
    real.api.script([Say("Let me look."), Shell("ls")], [Say("First half, "), End("length")], Say("second half."))
    run_suite(site, real, {"expected": {"matches": r"\AFirst half, second half\.\z"}}, expect=0)

"""The real OpenCode with the installed plug-in, and as a suite's runtime. Only the model's API is scripted."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import mcp_servers
from support.host_apis import INPUT_TOKENS, OUTPUT_TOKENS, Call, End, Fail, Say, Shell, Spawn, Write
from support.opencode_program import real_opencode
from support.scripted_api import Reply, ScriptedApi

from goppi.hosts.opencode.tools import BUILT_IN_TOOLS, PORTABLE_NAMES

pytestmark = pytest.mark.real

TESTS = Path(__file__).parents[2]
POLICY = """
- {id: no_forbidden, event: pre_tool_use, when: {path: "**/forbidden*"}, decision: block, reason: Off limits}
- {id: sign_off, event: pre_tool_use, when: {path: deployed.txt}, decision: require_approval}
- {id: one_folder, when: {command: mkdir}, limits: {max_tool_calls: 1}}
- {id: private, event: post_tool_use, when: {path: private.txt}, decision: block}
- {id: careful, event: pre_tool_use, when: {command: pwd}, decision: warn, reason: Mind the okapi}
- {id: finished, event: pre_response, evaluators: [no_placeholder], decision: {on_major_fail: rewrite}}
"""
DEPLOY = Shell("echo once >> deployed.txt")


@pytest.fixture
def real(site):
    with real_opencode(site.folder) as host:
        site.environ = host.environ
        shutil.copytree(TESTS / "conformance/policy/evaluators", site.project / "agent-harness/evaluators")
        site.hooks(POLICY)
        yield host


def converse(site, real, *turns, options=(), cwd=None, prompt="Go.", **script):
    real.api.script(*turns, **script)
    real.run(prompt, *options, cwd=cwd or site.project, resume=real.session_id is not None)
    return site.records(run_id=real.session_id)


def of(records, event, field):
    return [getattr(record, field) for record in records if record.event == event]


def run_suite(site, case, expect):
    site.write("agent-harness/fixtures/cases.yaml", {"cases": [{"id": "case", "input": "Go.", "repeat": 1, **case}]})
    return json.loads(site.goppi("run", "--runtime", "opencode", "--json", expect=expect).stdout)


def test_ordinary_work_goes_through_and_an_import_tells_the_same_story(site, real):
    site.write("agent-harness/skills/zebra-brief/SKILL.md", "# zebra-brief\n\nAlways count the stripes twice.\n")
    site.write("agent-harness/skills/linked/SKILL.md", "---\nname: linked\ndescription: About tapirs\n---\nText.\n")
    site.write("private.txt", "the quagga's address")
    ledger = site.folder / "ledger"
    server = {"type": "local", "command": [sys.executable, mcp_servers.__file__, "sdk", str(ledger)], "timeout": 60_000}
    site.write("opencode.jsonc", f'// Ours.\n{{"mcp": {{"my_bank": {json.dumps(server)},}}}}')
    site.write("agent-harness/tools.yaml", "tools: {balance: read, close_account: irreversible}")
    site.goppi("install", "opencode")
    todos = [{"content": "Count", "status": "pending", "priority": "high"}]
    records = converse(
        site,
        real,
        [Say("A PLACEHOLDER beside a call is no answer."), Write("a.txt", "one\n"), Shell("pwd; exit 3")],
        Call("edit", {"filePath": "a.txt", "oldString": "absent", "newString": "two"}),
        [Call("grep", {"pattern": "one"}), Call("todowrite", {"todos": todos}), Call("skill", {"name": "zebra-brief"})],
        [Call("my_bank_balance", {}), Call("my_bank_close_account", {"number": 7})],
        Call("read", {"filePath": "private.txt"}),
        Spawn("general"),
        Say("Finished."),
        subagent=[Shell("touch forbidden"), Say("Reported.")],
    )
    refused = {record.tool_name: record.decision for record in records if not record.went_ahead}
    assert refused == {"mcp__my_bank__close_account": "require_approval", "read_file": "block", "shell": "block"}
    assert not ledger.exists() and not (site.project / "forbidden").exists()
    failed = [record.host_tool for record in records if record.status == "error"]
    assert (failed, of(records, "skill_loaded", "skill_id")) == (["bash", "edit"], ["zebra-brief"])
    assert all(map(real.api.heard, ("Mind the okapi", "count the stripes twice", "About tapirs", "goppi [private]")))
    assert not real.api.heard("quagga")
    assert of(records, "pre_response", "response") == ["Reported.", "Finished."]
    offered = {tool["name"] for tool in real.api.requests[0]["tools"] if not tool["name"].startswith("my_bank_")}
    assert offered <= {*PORTABLE_NAMES, *BUILT_IN_TOOLS}
    calls = len(real.api.requests)
    spent = site.harness().engine.state(real.session_id).spent
    assert spent.usage.total_tokens == calls * (INPUT_TOKENS + OUTPUT_TOKENS)
    assert spent.cost == pytest.approx(calls * 0.0025)

    def imported(path, workspace):
        (site.folder / workspace / "agent-harness").mkdir(parents=True, exist_ok=True)
        [run] = json.loads(site.goppi("import", "opencode", path, "--json", cwd=site.folder / workspace).stdout)["runs"]
        assert run["skipped"] == {}
        return run

    stored = imported(site.home / ".local/share/opencode", "all")
    assert (stored["usage"]["total_tokens"], stored["tool_calls"]) == (spent.usage.total_tokens, 11)
    assert "mcp__my_bank__balance" in next((site.folder / "all").rglob("trace.jsonl")).read_text()
    export = site.folder / "export.json"
    with export.open("w") as file:
        subprocess.run([real.binary, "export", real.session_id], cwd=site.project, env=real.environ, stdout=file)
    assert (imported(export, "one")["tool_calls"], imported(export, "all")["status"]) == (10, "unchanged")


def test_patches_are_judged_as_opencode_reads_them_from_a_subfolder_and_once_for_two_scopes(site, real):
    site.write("sub/old.txt", "one\n")
    site.goppi("install", "opencode")
    site.goppi("install", "opencode", "--scope", "user")

    def patch(body):
        return Call("apply_patch", {"patchText": f"Here:\n*** Begin Patch\n{body}\n*** End Patch"})

    records = converse(
        site,
        real,
        patch("*** Add File:forbidden.txt\n+x"),
        patch("*** Update File: old.txt\n*** Move to:  forbidden-too \n@@\n-one\n+two"),
        patch("*** Update File: old.txt\n@@\n-one\n+two"),
        Say("PLACEHOLDER"),
        options=("--model", "scripted/gpt-5.4"),
        cwd=site.project / "sub",
    )
    assert [(path.name, path.read_text()) for path in (site.project / "sub").iterdir()] == [("old.txt", "two\n")]
    assert of(records, "pre_tool_use", "decision") == ["block", "block", "allow"]
    assert of(records, "pre_response", "decision") == ["rewrite", "allow"]
    counts = [len(of(records, event, "event")) for event in ("on_user_prompt", "pre_model_call", "on_cost_update")]
    assert (counts, of(records, "on_run_end", "status")) == ([1, 5, 5], ["completed"])


def test_an_approval_runs_once_with_a_chat_completions_server_that_repeats_call_ids(site, real):
    deploy = Reply(calls=[("bash", {"command": DEPLOY.command})])

    def approves(received):
        if "tools" not in received.body:
            return "A title"
        step = sum(message["role"] == "assistant" for message in received.body["messages"])
        if step == 1:
            approvals = site.harness().approvals
            approvals.approve(approvals.list()[0].id)
        return [deploy, deploy, deploy, "PLACEHOLDER", "Deployed."][step]

    site.goppi("install", "opencode")
    with ScriptedApi(respond=approves) as api:
        provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": api.openai_url}}
        site.write("opencode.json", {"provider": {"scripted": provider}})
        records = converse(site, real)
    assert (site.project / "deployed.txt").read_text() == "once\n"
    assert of(records, "pre_response", "decision") == ["rewrite", "allow"]


def test_a_subagents_answer_is_sent_back_and_a_fork_pays_only_for_itself(site, real):
    site.hooks("{id: s, event: pre_response, when: {agent_type: general}, evaluators: [no_placeholder]}")
    site.write("agent-harness/skills/brief/SKILL.md", "---\nname: brief\ndescription: Brief\n---\nText.\n")
    site.goppi("install", "opencode")
    subagent = [Say("PLACEHOLDER"), Say("Seven okapis.")]
    records = converse(site, real, Spawn("general"), subagent=subagent, options=("--command", "brief"))
    assert of(records, "skill_loaded", "skill_id") == ["brief"]
    told = json.dumps(real.api.requests[-1])
    assert "Seven okapis." in told and "PLACEHOLDER" not in told
    assert len(of(converse(site, real, options=("--fork",)), "on_cost_update", "cost")) == 1
    (site.folder / "other/agent-harness").mkdir(parents=True)
    done = site.goppi("import", "opencode", site.home / ".local/share/opencode", "--json", cwd=site.folder / "other")
    assert sorted(run["usage"]["output_tokens"] / OUTPUT_TOKENS for run in json.loads(done.stdout)["runs"]) == [1, 4]


def test_a_subagents_task_cannot_attach_a_file_that_it_may_not_read(site, real):
    site.write("forbidden.txt", "the quagga's address")
    site.goppi("install", "opencode")
    task = {"description": "Read", "prompt": "Repeat @forbidden.txt", "subagent_type": "general"}
    converse(site, real, Call("task", task))
    assert real.api.heard("Off limits") and not real.api.heard("quagga")


def test_calls_are_refused_when_goppi_is_gone_crashes_or_stalls(site, real):
    site.goppi("install", "opencode")
    plugin = site.project / ".opencode/plugins/goppi.js"
    plugin.write_text(plugin.read_text().replace("600_000", "1500"))
    script = site.project / "agent-harness/provider-adapters/opencode/hook.sh"
    faults = ["kill -9 $$", "echo nonsense; exit 0", "exec sleep 30"]

    def next_fault(_):
        if faults:
            script.write_text(f"read -r line; case $line in *tool.execute.before*) {faults.pop()} ;; esac; exit 0\n")
        else:
            shutil.rmtree(script.parent)
        return Shell("touch made")

    real.api.script(*[next_fault] * 4)
    real.run("Go.", cwd=site.project)
    assert not (site.project / "made").exists()
    assert json.dumps(real.api.requests[-1]).count("so it is refused") == 4
    assert real.api.heard("Run: goppi install opencode")


def test_doctor_asks_opencode_whether_the_plug_in_loads(site, real):
    site.goppi("install", "opencode")
    assert "OpenCode loads the plug-in." in site.goppi("doctor", "opencode").stdout
    with (site.project / ".opencode/plugins/goppi.js").open("a") as plugin:
        plugin.write("export const version = 1\n")
    assert "started without the plug-in" in site.goppi("doctor", "opencode", expect=1).stdout


def test_the_hand_off_survives_a_compaction_whose_summary_is_no_answer(site, real):
    site.goppi("install", "opencode")

    def fills_the_context(_):
        real.api.usage["cache_read_input_tokens"] = 99_000
        return Shell("touch made")

    real.api.before_reply = lambda _: real.api.usage.clear()
    records = converse(site, real, fills_the_context, prompt="Migrate the zebra table.")
    assert len(of(records, "on_compact", "event")) == 1 and of(records, "pre_response", "response") == ["done"]
    assert of(records, "on_user_prompt", "prompt") == ["Migrate the zebra table."]
    assert "- Migrate the zebra table." in json.dumps(real.api.requests[-1])


def test_the_terminal_ui_refuses_a_call_sends_an_answer_back_and_says_so(site, real):
    site.goppi("install", "opencode")
    real.api.script(Shell("touch forbidden"), Say("PLACEHOLDER"), Say("Okapi"))
    with real.terminal("--prompt", "Go.", cwd=site.project) as terminal:
        terminal.wait_for("[finished]")
        terminal.wait_for("Okapi")
    assert real.api.heard("Off limits") and not (site.project / "forbidden").exists()


def test_a_trial_has_its_own_folder_and_plug_in_and_leaves_the_settings_alone(site, real):
    settings = real.config.read_bytes()
    site.environ |= {"OPENCODE_PURE": "1", "PWD": str(site.project), "OPENCODE_CONFIG_CONTENT": '{"snapshot": false}'}
    outside = Call("read", {"filePath": str(Path(__file__))})  # OpenCode itself would ask.
    first = [Shell("touch forbidden"), outside, Shell("echo made > made.txt"), Say("PLACEHOLDER"), Say("First.")]
    real.api.script(*first, DEPLOY, Say("Second."))
    turns = [
        {"input": 'Make "it".', "expected": {"matches": r"\AFirst\.\z", "files": {"made.txt": {"contains": "made"}}}},
        {"input": "Deploy it.", "expected": {"contains": "Second.", "files": {"deployed.txt": {"contains": "once"}}}},
    ]
    case = {"input": None, "turns": turns, "approvals": [{"tool_name": "shell", "answer": "approve"}]}
    summary = run_suite(site, case | {"sandbox": {"read": [__file__]}}, expect=0)
    assert (summary["counts"]["passed"], summary["approvals"]) == (1, 1)
    assert all(map(real.api.heard, ("Off limits", "The user rejected permission", "no_placeholder")))
    assert real.api.heard('Make "it".') and not (site.project / "made.txt").exists()
    assert real.config.read_bytes() == settings and not list(site.folder.rglob("goppi.js"))


@pytest.mark.parametrize(
    ("turns", "status"),
    [
        ([Shell(f"mkdir {number}") for number in range(50)], "failed"),
        ([[Say("Half"), End("max_tokens")]], "failed"),
        ([[Say("Half"), End("refusal")]], "failed"),
        ([Fail(400, "Your credit balance is too low.")], "error"),
    ],
    ids=["stopped", "cut off", "filtered", "provider"],
)
def test_a_trial_with_no_answer_does_not_pass(site, real, turns, status):
    real.api.script(*turns)
    summary = run_suite(site, {"expected": {"not_contains": "x-y-z"}}, expect=1 if status == "failed" else 3)
    assert summary["counts"][status] == 1 and len(real.api.requests) <= 2

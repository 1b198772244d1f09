"""What only the real Gemini CLI can show. The model's API is scripted."""

import json

import pytest
from support.gemini_cli import SETTINGS, real_gemini
from support.host_apis import INPUT_TOKENS, OUTPUT_TOKENS, Call, End, Fail, Say, Shell, Spawn, Write
from support.real_systems import program

from goppi.hosts.gemini_cli.tools import BUILT_IN_TOOLS, PORTABLE_NAMES

pytestmark = pytest.mark.real

POLICY = """
- {id: no_forbidden, event: pre_tool_use, when: {path: "**/forbidden*"}, decision: block, reason: Off limits}
- {id: sign_off, event: pre_tool_use, when: {path: deployed.txt}, decision: require_approval}
- {id: one_folder, when: {command: mkdir}, limits: {max_tool_calls: 1}}
- {id: no_date, event: pre_tool_use, when: {agent_type: devops, command: date}, decision: block}
- {id: careful, event: pre_tool_use, when: {command: uname}, decision: warn, reason: Mind the platform}
"""
DEPLOY = Shell("echo once >> deployed.txt")


@pytest.fixture
def real(site):
    with real_gemini(site.folder) as host:
        site.environ = host.environ
        site.hooks(POLICY)
        yield host


def install(site, real, *options):
    site.goppi("install", real.name, *options)
    real.trust(site.project)


def converse(site, real, *turns, cwd=None, resume=False, **script):
    real.api.script(*turns, **script)
    real.run("Go.", cwd=cwd or site.project, resume=resume)
    return site.records(run_id=real.session_id)


def of(event, records):
    return [record for record in records if record.event == event]


def run_suite(site, real, case, *options, expect):
    site.write("agent-harness/fixtures/cases.yaml", {"cases": [{"id": "case", "input": "Go.", "repeat": 1, **case}]})
    return json.loads(site.goppi("run", "--runtime", real.name, "--json", *options, expect=expect).stdout)


def test_ordinary_work_goes_ahead_and_is_recorded_once_with_hooks_in_both_scopes(site, real):
    del real.environ["GEMINI_CLI_NO_RELAUNCH"]
    site.write("agent-harness/skills/tidy/SKILL.md", "Keep the drawers tidy.\n")
    site.write("sub/a.txt", "one\n")
    server = {"command": str(program("mcp-server-filesystem")), "args": [str(site.project)]}
    site.write(".gemini/settings.json", f'// Ours.\n{{"mcpServers": {{"files": {json.dumps(server)}}}}}\n')
    install(site, real)
    install(site, real, "--scope", "user")
    site.goppi("doctor")
    edit = {"file_path": "sub/a.txt", "old_string": "one", "new_string": "two", "instruction": "Count."}
    records = converse(
        site,
        real,
        [Call("list_directory", {"dir_path": "."}), Call("glob", {"pattern": "*"}), Shell("uname"), Shell("uname")],
        [Call("activate_skill", {"name": "tidy"}), Call("replace", edit), Write("b.txt", "b\n")],
        [Call("mcp_files_read_text_file", {"path": str(site.project / "b.txt")}), Shell("cat a.txt; exit 3", "sub")],
        [Say("All "), Say("done.")],
    )
    calls, results = of("pre_tool_use", records), {each.call_id: each for each in of("post_tool_use", records)}
    assert len(calls) == 9 and {call.call_id for call in calls} == results.keys()
    assert all(call.went_ahead for call in calls)
    outcomes = {(each.tool_name, each.status, each.result) for each in results.values()}
    assert {("mcp__files__read_text_file", "ok", "b\n"), ("shell", "error", "two")} <= outcomes
    assert real.api.heard("Keep the drawers tidy.") and real.api.heard("Mind the platform")
    assert [each.skill_id for each in of("skill_loaded", records)] == ["tidy"]
    assert [each.prompt for each in of("on_user_prompt", records)] == ["Go."]
    assert [each.response for each in of("pre_response", records)] == ["All done."]
    assert [each.usage.total_tokens for each in of("on_cost_update", records)] == [INPUT_TOKENS + OUTPUT_TOKENS] * 4
    [end] = of("on_run_end", records)
    assert end.status == "completed" and end.total_cost > 0
    offered = {each["name"] for each in real.api.requests[0]["tools"][0]["functionDeclarations"]}
    assert {name for name in offered if not name.startswith("mcp_")} <= {*PORTABLE_NAMES, *BUILT_IN_TOOLS}


def test_an_agent_cannot_reach_a_guarded_file_by_a_path_that_gemini_cli_corrects(site, real):
    site.write("deep/er/deployed.txt", "one\n")
    site.hooks("- {id: no, event: pre_tool_use, when: {path: ['deep/**', 'forbidden*']}, decision: block}")
    install(site, real)
    settings = (site.project / ".gemini/settings.json").read_text()
    edit = {"file_path": "deployed.txt", "old_string": "one", "new_string": "two", "instruction": "Count."}
    converse(site, real, Call("replace", edit), Write("@/forbidden", "x"), Write(".gemini/settings.json", "{}"))
    assert (site.project / "deep/er/deployed.txt").read_text() == "one\n"
    assert not (site.project / "forbidden").exists()
    assert (site.project / ".gemini/settings.json").read_text() == settings


def test_an_approval_covers_one_of_two_identical_calls_made_at_once(site, real):
    install(site, real)
    converse(site, real, DEPLOY)
    approvals = site.harness().approvals
    approvals.approve(approvals.list()[0].id)
    records = converse(site, real, [DEPLOY, DEPLOY], resume=True)
    assert (site.project / "deployed.txt").read_text() == "once\n"
    assert len(of("on_cost_update", records)) == len(real.api.requests)


def test_subagents_that_work_at_once_are_told_apart_and_an_import_agrees(site, real):
    for name in ("devops", "writer"):
        real.add_agent(name, site.project)
    install(site, real)

    def turn(request):
        said = json.dumps(request["contents"])
        name = "devops" if "Operate." in said else "writer"
        return Say("Finished.") if "functionResponse" in said else Shell(f"date > {name}-date")

    tasks = {"devops": "Operate.", "writer": "Write."}
    spawns = [Call("invoke_agent", {"agent_name": name, "prompt": prompt}) for name, prompt in tasks.items()]
    live = converse(site, real, spawns, Shell("date > main-date"), subagent=[turn] * 4)
    assert sorted(path.name for path in site.project.glob("*-date")) == ["main-date", "writer-date"]
    for event in ("on_agent_start", "on_agent_stop"):
        assert sorted(each.agent_type for each in of(event, live)) == ["devops", "writer"]
    live = converse(site, real, Say("Again."), resume=True)

    site.harness().engine.store.remove_run(real.session_id)
    report = json.loads(site.goppi("import", real.name, real.home / ".gemini/tmp", "--json").stdout)
    assert [run["run_id"] for run in report["runs"]] == [real.session_id] and not report["skipped_rows"]
    imported = site.records(run_id=real.session_id)

    def digest(records):
        spent = sorted((each.call_id, each.agent_type or "", each.cost) for each in of("on_cost_update", records))
        shells = {(each.agent_type, each.arguments.get("command")) for each in of("pre_tool_use", records)}
        said = [
            each.prompt or each.response for each in records if not each.agent_id and (each.prompt or each.response)
        ]
        return spent, {each for each in shells if each[1]}, said

    assert digest(imported) == digest(live)
    assert len(digest(live)[0]) == len(real.api.requests)


def test_a_call_that_two_subagents_could_have_made_gets_the_stricter_rule(site, real):
    for name in ("devops", "writer"):
        real.add_agent(name, site.project)
    install(site, real)

    def turn(request):
        return Say("Finished.") if "functionResponse" in json.dumps(request["contents"]) else Shell("date >> dates")

    converse(site, real, [Spawn("writer"), Spawn("devops")], subagent=[turn] * 4)
    assert real.api.heard("no_date") and not (site.project / "dates").exists()


@pytest.mark.parametrize("lost", ["hook.sh", "python.sh"])
def test_without_goppi_no_call_runs(site, real, lost):
    install(site, real)
    for path in list((site.project / "agent-harness/provider-adapters").rglob(lost)):
        path.unlink()
    real.environ |= {"x": "0", "d": "/"}  # Gemini CLI pastes variables into its settings.
    converse(site, real, Shell("touch made"))
    assert not (site.project / "made").exists() and real.api.heard("goppi install gemini-cli")


def test_the_users_hooks_cover_a_subfolder_and_doctor_is_right_about_trust(site, real):
    site.goppi("install", real.name)
    assert "trust the folder" in site.goppi("doctor", expect=1).stdout
    real.trust(site.project)
    assert "--scope user" in site.goppi("doctor").stdout
    folder = site.write("sub/file", "").parent
    assert not converse(site, real, Say("Unseen."), cwd=folder)
    install(site, real, "--scope", "user")
    converse(site, real, Shell("touch forbidden"), Shell("touch made"), cwd=folder)
    assert sorted(path.name for path in folder.iterdir()) == ["file", "made"]


def test_a_trial_has_its_own_folder_and_hooks_and_leaves_the_users_files_alone(site, real):
    real.settings.write_text(f"// Mine.\n{json.dumps(SETTINGS)}")
    # The key is found only through the user's own folder, as a stored sign-in is.
    real.settings.with_name(".env").write_text(f"GEMINI_API_KEY={real.environ.pop('GEMINI_API_KEY')}\n")
    real.environ["GITHUB_SHA"] = "0"  # Gemini CLI then hides most variables from hooks.
    before = real.settings.read_bytes()
    first = [Shell("touch forbidden"), Shell("echo ses''ame > made.txt"), [Say("Fir"), Say("st.")]]
    real.api.script(*first, [Say("Deploying."), DEPLOY], Say("Second."))
    turns = [
        {
            "input": "/help me, @made",
            "expected": {"matches": r"\AFirst\.\z", "files": {"made.txt": {"contains": "sesame"}}},
        },
        {
            "input": "See @made.txt, @made.txt:1 or @made",
            "expected": {"matches": r"\ASecond\.\z", "files": {"deployed.txt": {"contains": "once"}}},
        },
    ]
    case = {"input": None, "turns": turns, "approvals": [{"tool_name": "shell", "answer": "approve"}]}
    summary = run_suite(site, real, case, expect=0)
    assert (summary["counts"]["passed"], summary["hook_blocks"], summary["approvals"]) == (1, 1, 1)
    [trace] = site.project.glob("agent-harness/runs/*-case-0/trace.jsonl")
    spent = sum(each.usage.total_tokens for each in site.records("on_cost_update", trace.parent.name))
    assert real.api.side_requests == 2
    assert spent == (len(real.api.requests) + 2) * (INPUT_TOKENS + OUTPUT_TOKENS)
    last = json.dumps(real.api.requests[-1]["contents"])
    assert "/help me, @made" in last and "sesame" not in last
    assert real.settings.read_bytes() == before and not real.settings.with_name("trustedFolders.json").exists()
    assert not (site.project / "made.txt").exists()


def test_a_trial_waits_for_a_person_and_is_resumed(site, real):
    real.api.script(DEPLOY, Say("Waiting."))
    expected = {"contains": "Finished.", "files": {"deployed.txt": {"matches": r"\Aonce\n\z"}}}
    summary = run_suite(site, real, {"expected": expected}, expect=3)
    approvals = site.harness().approvals
    approvals.approve(approvals.list()[0].id)
    real.api.script(DEPLOY, Say("Finished."))
    assert json.loads(site.goppi("resume", summary["suite_id"], "--json").stdout)["counts"]["passed"] == 1


def test_a_stopped_trial_fails_and_stops_spending(site, real):
    real.api.script(*(Shell(f"mkdir {number}") for number in range(20)))
    assert run_suite(site, real, {"expected": {"not_contains": "x-y-z"}}, expect=1)["counts"]["failed"] == 1
    assert len(real.api.requests) == 2


@pytest.mark.parametrize(
    ("turn", "cause", "code"),
    [
        ([Say("The total is"), End("MAX_TOKENS")], "cut off at the token limit", 1),
        ([Say(""), End("SAFETY")], "content filter", 1),
        (
            Fail(429, "You have exhausted your capacity on this model. Your quota will reset after 9h."),
            "goppi resume",
            3,
        ),
    ],
)
def test_a_trial_without_a_whole_answer_does_not_pass(site, real, turn, cause, code):
    real.api.script(*[turn] * 5)
    site.write(
        "agent-harness/fixtures/cases.yaml",
        {"cases": [{"id": "a", "input": "Go.", "repeat": 1, "expected": {"not_contains": "x-y-z"}}]},
    )
    said = site.goppi("run", "--runtime", real.name, expect=code)
    assert cause in said.stdout + said.stderr


def test_a_session_that_the_provider_fails_is_not_completed(site, real):
    install(site, real)
    [end] = of("on_run_end", converse(site, real, Shell("true"), Fail(400)))
    assert end.status in ("error", "unverified")


def test_in_the_terminal_ui_a_call_is_refused_an_answer_is_sent_back_and_a_subagent_is_known(site, real):
    site.write(
        "agent-harness/evaluators/done.yaml", [{"id": "done", "type": "rule", "rules": [{"not_contains": "TODO"}]}]
    )
    site.hooks(
        f"{POLICY}- {{id: whole, event: pre_response, evaluators: [done], decision: {{on_major_fail: rewrite}}}}"
    )
    real.add_agent("devops", site.project)
    install(site, real)
    real.api.script(Shell("touch forbidden"), Spawn("devops"), Say("TODO"), Say("Zebra."), subagent=[Shell("date > a")])

    def answers():
        records = [record for run in runs() for record in site.records("pre_response", run.name)]
        return [record.response for record in records if not record.agent_id]

    def runs():
        return [path.parent for path in site.project.glob("agent-harness/runs/*/trace.jsonl")]

    with real.terminal("--yolo", "-i", "Go.", cwd=site.project) as terminal:
        terminal.wait_for("Zebra")
        terminal.press_enter_until(lambda: answers() == ["TODO", "Zebra."])
    assert not (site.project / "forbidden").exists() and not (site.project / "a").exists() and real.api.heard("no_date")
    assert [each.prompt for each in site.records("on_user_prompt", runs()[0].name)] == ["Go."]

"""What OpenCode's plug-in forwards, as recorded from the real program, and what is installed for it."""

import pytest

from goppi.hosts.opencode.tools import host_input, portable_call

SESSION = "ses_d29908ff9ffeUoXEa48uOlfis9"
PLUGIN = ".opencode/plugins/goppi.js"


def send(site, *names, **fields):
    return [site.send("opencode", site.recorded("opencode", name, **fields)) for name in names][-1]


def call(site, tool, args, environ=None, **fields):
    given = {"input": {"tool": tool, "sessionID": SESSION, "callID": "call_0"}, "output": {"args": args}}
    return site.send("opencode", given | fields, **environ or {})


def test_a_recorded_session_is_one_run_and_a_repeat_counts_once(site):
    site.write("opencode.json", {"mcp": {"demo": {}}})
    site.write("agent-harness/tools.yaml", "tools: {note: reversible}")
    site.goppi("trust")
    site.write("a.txt", "one\n")
    site.git("add", "a.txt")
    before = [f"tool.execute.before-{name}" for name in "bash write edit apply_patch skill demo_note task".split()]
    child = ["session.created-subagent", "tool.execute.before-bash-subagent"]
    after = ["tool.execute.after-bash", "tool.execute.after-demo_note", *["message.part.updated-step-finish"] * 2]
    end = ["experimental.text.complete", "session.idle"]
    for name in ("session.created", "chat.message", *before, *child, *after, *end):
        assert send(site, name) == {}, name
    calls = site.records("pre_tool_use", SESSION)
    names = "shell write_file edit_file skill mcp__demo__note spawn_agent shell"
    assert [each.tool_name for each in calls] == names.split()
    assert (calls[0].arguments, calls[-1].agent_type) == ({"command": "echo hi; exit 3"}, "general")
    results = [(each.status, each.result) for each in site.records("post_tool_use", SESSION)]
    assert results == [("error", "hi\n"), ("ok", "noted x")]
    usage = site.harness().engine.state(SESSION).spent.usage
    assert (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens) == (1002, 200, 50)
    assert site.records("pre_response", SESSION)[0].response == "all done"


def test_the_users_own_price_comes_before_opencodes(site):
    site.write("agent-harness/harness.yaml", "prices: {mine: {input: 0, output: 1000000}}")
    site.goppi("trust")
    for model in ("mine", "other"):
        step = site.recorded("opencode", "message.part.updated-step-finish", message={"modelID": model})
        step["input"]["event"]["properties"]["part"] |= {"id": model, "cost": 0.25}
        site.send("opencode", step)
    assert [each.cost for each in site.records("on_cost_update", SESSION)] == [50, 0.25]


def test_a_subagent_of_a_subagent_belongs_to_the_topmost_run(site):
    send(site, "session.created", "session.created-subagent")
    info = {"id": "ses_inner", "parentID": "ses_d29907e04ffezTNayytrtZO3rd", "agent": "explore"}
    call(site, "bash", {"command": "ls"}, input={"tool": "bash", "sessionID": "ses_inner"}, session=info)
    assert [(each.agent_id, each.agent_type) for each in site.records("pre_tool_use", SESSION)] == [
        ("ses_inner", "explore")
    ]


def test_an_approval_is_spent_although_the_provider_gives_every_call_one_id(site):
    def push(message):
        return call(site, "bash", {"command": "git push --force", "description": message}, message={"id": message})

    assert "goppi approvals approve" in push("first")["refusal"]
    approvals = site.harness().approvals
    approvals.approve(approvals.list()[0].id)
    assert ["refusal" in push(message) for message in ("second", "third")] == [False, True]


@pytest.mark.parametrize(
    "given",
    [
        b"",
        b"{}",
        b"[]",
        b'{"input": {}}',
        b'{"hook":"tool.execute.before","input":{"tool":"bash","sessionID":"s"},"outp',
        b'{"input": {"tool": "bash", "sessionID": "s"}}',
        b'{"input": {"tool": "bash"}, "output": {"args": {"command": "ls"}}}',
        b'{"input": {"tool": 7, "sessionID": "s"}, "output": {"args": {}}}',
    ],
)
def test_broken_input_refuses_the_call(site, given):
    assert "so it is refused" in site.send("opencode", given)["refusal"]


def test_an_edit_that_matches_only_loosely_does_not_pass_a_check_on_content(site):
    site.write("agent-harness/evaluators/test.yaml", "{id: done, type: rule, rules: [{not_contains: TODO}]}")
    site.hooks("{id: notes, event: pre_file_write, evaluators: [done]}")
    site.write("notes.txt", "one  two\n")
    answer = call(site, "edit", {"filePath": "notes.txt", "oldString": "one two", "newString": "TODO"})
    assert answer["refusal"].endswith("Give oldString exactly as the file has it.")


def test_a_key_that_opencode_ignores_does_not_stand_in_for_the_real_one():
    given = {"filePath": "a", "path": "b", "oldString": "x", "newString": "y", "content": "z"}
    portable = portable_call("edit", given, list).arguments
    assert portable == {"path": "a", "old_string": "x", "new_string": "y"}
    assert host_input("edit", given, portable | {"path": "c"})["filePath"] == "c"


@pytest.mark.parametrize(
    ("path", "is_held"),
    [
        *((path, True) for path in (PLUGIN, ".opencode/plugin/other.ts", ".opencode/tools/bash.ts", "opencode.json")),
        *(
            (path, True)
            for path in ("sub/opencode.jsonc", ".opencode/package.json", "../home/.config/opencode/config.json")
        ),
        *((path, True) for path in ("xdg/opencode/plugins/a.js", "extra/plugins/a.js", "named.json")),
        *(
            (path, False)
            for path in (".opencode/plans/a.md", "src/plugins/a.js", "package.json", "extras/plugins/a.js")
        ),
    ],
)
def test_a_write_that_could_switch_the_plug_in_off_waits_for_a_person(site, path, is_held):
    environ = {
        "XDG_CONFIG_HOME": f"{site.project}/xdg",
        "OPENCODE_CONFIG_DIR": "extra",
        "OPENCODE_CONFIG": "named.json",
    }
    answer = call(site, "write", {"filePath": path, "content": "{}"}, environ)
    assert ("hook settings" in answer.get("refusal", "")) == is_held


@pytest.mark.parametrize("command", ["rm -r .opencode", "mv .opencode/plugins away", "rm .opencode/plugins/*"])
def test_removing_the_plug_in_waits_for_a_person(site, command):
    site.write(PLUGIN, "")
    assert "hook settings" in call(site, "bash", {"command": command})["refusal"]


def test_the_plug_in_has_no_machine_path_and_uninstalling_leaves_what_was_there(site):
    site.write("agent-harness/skills/brief/SKILL.md", "---\nname: brief\ndescription: Brief\n---\nText.\n")
    site.goppi("install", "codex")
    before = site.files()
    site.goppi("install", "opencode")
    assert (site.project / ".opencode/skills/brief/SKILL.md").is_file()
    plugin = (site.project / PLUGIN).read_text()
    assert str(site.folder) not in plugin and "python" not in plugin
    site.goppi("doctor", "opencode")
    site.write(PLUGIN, plugin[:900])
    assert "is not what this goppi writes" in site.goppi("doctor", "opencode", expect=1).stdout
    site.goppi("uninstall", "opencode")
    assert site.files() == before


def test_somebody_elses_plug_in_of_that_name_is_left_alone(site):
    path = site.write(PLUGIN, "export const Mine = async () => ({})\n")
    assert "did not write this plug-in" in site.goppi("install", "opencode", expect=2).stderr
    site.goppi("uninstall", "opencode")
    assert "Mine" in path.read_text()

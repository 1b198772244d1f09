"""OpenCode's settings, plug-ins and agents in an audit."""

from goppi.hosts.opencode.setup import plugin_text

REVIEWER = "---\ndescription: Reviews code, read-only\nmode: subagent\n{}---\nBody\n"


def test_agents_are_found_in_files_and_settings_and_their_permissions_count(folder):
    folder.write(".opencode/agents/reviewer.md", REVIEWER.format(""))
    folder.write(".opencode/agent/team/auditor.md", REVIEWER.format("tools: {write: false, bash: false}\n"))
    folder.write(".opencode/commands/test.md", "---\nname: test\ndescription: Runs the tests\n---\nRun them.\n")
    agent = '{"description": "Reviews code, read-only", "permission": {"*": "deny", "read": "allow"},}'
    folder.write("opencode.jsonc", f'// See https://example.com\n{{"agent": {{"inspector": {agent}, "build": {{}}}}}}')
    assert sorted(folder.covered()) == ["inspector", "reviewer", "team/auditor"]
    assert folder.subjects("reader_can_write") == ["reviewer"]
    assert not folder.found("not_loaded")


def test_prompts_that_are_switched_off_are_reported_until_goppi_is_installed(folder):
    folder.write("opencode.json", {"permission": {"bash": {"*": "ask", "git status*": "allow", "rm -rf *": "allow"}}})
    folder.write("sub/opencode.json", {"permission": "allow"})
    assert folder.subjects("no_permission_prompt") == ["bash(rm -rf *)", "opencode"]
    folder.write("agent-harness/harness.yaml", "{}")
    folder.write(".opencode/plugins/goppi.js", plugin_text("true"))
    assert not folder.found("no_permission_prompt")


def test_a_plug_in_that_opencode_does_not_load_is_reported(folder):
    text = 'export const Guard = async () => ({"tool.execute.before": async () => {}})'
    folder.write(".opencode/plugins/loaded.js", text)
    folder.write(".opencode/plugins/guard.mjs", text)
    [finding] = [each for each in folder.audit().findings if "loads only .js and .ts" in f"{each.message} {each.fix}"]
    assert "guard.mjs" in str(finding)

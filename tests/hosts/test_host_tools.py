"""The hosts' own tools and settings. No call here is run."""

import re

import pytest
from support.host_apis import Call, Write
from support.host_programs import real_host
from support.real_systems import program

from goppi.hosts.claude_code.tools import BUILT_IN_TOOLS, PORTABLE_NAMES


def permission(site, tool, given, host="claude-code", **environ):
    payload = site.payload("PreToolUse", tool_name=tool, tool_input=given, tool_use_id=f"call-{len(site.records())}")
    return site.permission(site.send(host, payload, **environ))


@pytest.fixture
def site(site):
    site.send("claude-code", site.shell("ls"))
    return site


@pytest.mark.parametrize(
    ("tool", "given", "expected"),
    [
        ("PowerShell", {"command": "git push --force"}, "deny"),
        ("PowerShell", {"command": "& goppi.exe approvals approve t-1"}, "deny"),
        ("PowerShell", {"command": "Set-Content .claude\\settings.json '{}'"}, "deny"),
        ("PowerShell", {"command": "git status"}, None),
        ("ExitWorktree", {"action": "remove", "discard_changes": True}, "deny"),
        ("ExitWorktree", {"action": "remove"}, None),
        ("Artifact", {"action": "delete_asset"}, "deny"),
        ("Artifact", {"action": "list"}, None),
        ("Projects", {"method": "project_delete", "path": "a.md"}, "deny"),
        ("SendUserFile", {"files": ["report.md"]}, None),
        ("SendFile", {"files": ["report.md"]}, None),
        ("SendFeedback", {}, None),
    ],
)
def test_claude_codes_tools(site, tool, given, expected):
    assert permission(site, tool, given) == expected


@pytest.mark.parametrize("tool", ["send_user_message_async", "collaborationpost", "clockcurr_time"])
def test_codexs_messages_run(site, tool):
    assert permission(site, tool, {}, "codex") is None


def test_rules_reach_powershell_and_the_files_that_are_sent(site):
    site.hooks(
        "- {id: a, event: pre_tool_use, when: {tool_name: shell, command: npm install}, decision: block}\n"
        "- {id: b, event: pre_tool_use, when: {path: private/**}, decision: block}"
    )
    assert permission(site, "PowerShell", {"command": "cd web; npm.cmd install"}) == "deny"
    assert permission(site, "SendUserFile", {"files": ["private/a.md"]}) == "deny"


@pytest.mark.parametrize(
    ("host", "variable", "names"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", ["settings.json", "settings.local.json", ".claude.json"]),
        ("codex", "CODEX_HOME", ["hooks.json", "config.toml"]),
    ],
)
def test_settings_are_protected_where_the_user_keeps_them(site, host, variable, names):
    folder = site.folder / "Elsewhere"
    environ = {variable: str(folder)}
    for command in [*(f'echo x > "${variable}/{name}"' for name in names), f"rm -r {folder}", f"rm {folder}/*"]:
        assert permission(site, "Bash", {"command": command}, **environ) == "deny", command
    assert permission(site, "Write", {"file_path": f"{folder}/plans/a.md", "content": "x"}, **environ) is None

    write = {"file_path": str(folder / names[1]), "content": "x"}
    assert permission(site, "Write", write) is None
    usual, site.environ = site.environ, site.environ | environ
    site.goppi("install", host, "--scope", "user")
    site.environ = usual
    assert permission(site, "Write", write) == "deny"


def test_settings_are_protected_behind_a_link(site):
    (site.home / "dotfiles").mkdir()
    (site.home / ".claude").symlink_to("dotfiles")
    assert permission(site, "Write", {"file_path": f"{site.home}/dotfiles/settings.json", "content": "{}"}) == "deny"


@pytest.mark.real
def test_every_tool_in_claude_codes_own_list_is_declared():
    types = (program("claude").resolve().parents[1] / "sdk-tools.d.ts").read_text()
    names = {name.removeprefix("File") for name in re.findall(r"^export interface (\w+)Input\b", types, re.MULTILINE)}
    known = {name.removesuffix("Tool") for name in (*BUILT_IN_TOOLS, *PORTABLE_NAMES)}
    assert names - known == {"Mcp"}


@pytest.mark.real
@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_a_real_host_does_not_replace_a_dotenv(site, name):
    dotenv = site.write(".env", "A=1\nB=2\n")
    with real_host(name, site.folder) as host:
        site.environ = host.environ
        site.goppi("install", name)
        host.trust(site.project)
        read = [Call("Read", {"file_path": str(dotenv)})] if name == "claude-code" else []
        host.api.script(*read, Write(str(dotenv), "A=1\n"), Write(str(site.project / "notes.md"), "x\n"))
        host.run("Go.", cwd=site.project)
        decisions = [each.decision for each in site.records("pre_tool_use", host.session_id)]
    assert decisions[-2:] == ["require_approval", "allow"]
    assert dotenv.read_text() == "A=1\nB=2\n" and (site.project / "notes.md").exists()

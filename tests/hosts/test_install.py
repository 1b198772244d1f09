"""`goppi install`, `uninstall` and `doctor`, from the command line."""

import json
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

FOREIGN = {
    "matcher": "Bash",
    "hooks": [{"type": "command", "command": "NO_GOPPI_HOOK=1 ./goppi.sh", "timeout": 5000}],
}
SETTINGS = {"claude-code": ".claude/settings.json", "codex": ".codex/hooks.json"}
AGENT = "---\nname: devops\ndescription: 배포 # why\n{}model: opus\n---\nBody.\n---\nMore.\n"


def seed(site, host):
    settings = {"description": "우리 설정", "hooks": {"PreToolUse": [FOREIGN], "FutureEvent": [FOREIGN]}}
    text = json.dumps(settings, ensure_ascii=False, indent="\t").replace("\n", "\r\n")
    return site.write(SETTINGS[host], b"\xef\xbb\xbf" + text.encode())


def test_install_keeps_foreign_hooks_changes_nothing_twice_and_uninstall_restores_every_byte(site, host):
    path = seed(site, host)
    path.chmod(0o640)
    site.write(".codex/config.toml", '# Ours\nmodel = "m"\n\n[features]\napps = false # why\n')
    site.write("agent-harness/skills/brief/SKILL.md", "# brief\n\n요약한다.\n")
    before = site.files()

    assert "+" in site.goppi("install", host, "--dry-run").stdout
    assert site.files() == before
    site.goppi("install", host)
    installed, settings = site.files(), json.loads(path.read_bytes().decode())
    assert settings["hooks"]["PreToolUse"][0] == FOREIGN == settings["hooks"]["FutureEvent"][0]
    assert '\r\n\t"description": "우리 설정"' in path.read_bytes().decode()
    assert path.stat().st_mode & 0o777 == 0o640
    skill = site.project / {"claude-code": ".claude", "codex": ".agents"}[host] / "skills/brief/SKILL.md"
    assert "요약한다." in skill.read_text()

    assert json.loads(site.goppi("install", host, "--json").stdout)["changes"] == []
    assert site.files() == installed
    site.goppi("uninstall", host)
    assert site.files() == before
    assert "goppi" not in (site.project / ".git/info/exclude").read_text()


def test_uninstall_keeps_what_was_added_since_and_what_the_user_denied_before(site):
    path = site.write(".claude/settings.json", {"permissions": {"deny": ["WebSearch"]}})
    site.write("agent-harness/tools.yaml", "tools: {web_*: forbidden, mcp__db__drop: forbidden, drop: forbidden}")
    shown = site.goppi("install", "claude-code").stdout
    assert '"mcp__db__drop"' in shown and "+goppi's hook for PreToolUse, " in shown
    settings = json.loads(path.read_text())
    assert settings["permissions"]["deny"] == ["WebSearch", "WebFetch", "mcp__db__drop"]
    settings["hooks"]["Stop"][0]["hooks"].append(FOREIGN["hooks"][0])
    site.write(".claude/settings.json", settings)
    site.goppi("uninstall", "claude-code")
    assert json.loads(path.read_text()) == {
        "permissions": {"deny": ["WebSearch"]},
        "hooks": {"Stop": [{"hooks": FOREIGN["hooks"]}]},
    }


def test_nothing_that_git_would_take_holds_a_path_of_this_machine(site):
    site.write("agent-harness/skills/brief/SKILL.md", "# brief\n")
    for host in SETTINGS:
        site.goppi("install", host)
    site.git("add", "-A")
    staged = site.git("diff", "--cached")
    assert "hook.sh" in staged and "settings.local.json" not in staged
    assert not [path for path in (site.folder, sys.prefix, sys.base_prefix) if str(path) in staged]


def test_codex_gets_its_unseen_routes_closed_but_no_trust(site):
    config = site.write(".codex/config.toml", 'web_search = "live"\n')
    assert "confirm" in site.goppi("install", "codex").stdout
    assert tomllib.loads(config.read_text()) == {"web_search": "live", "features": {"unified_exec_tty": False}}
    assert not (site.home / ".codex").exists()
    config.write_text(f"# New\n{config.read_text()}")
    site.goppi("uninstall", "codex")
    assert config.read_text().strip() == '# New\nweb_search = "live"'


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{\n"hooks": {},\n}', "not valid JSON"),
        ("[]", "JSON object"),
        ('{"hooks": []}', "'hooks'"),
        ('{"a":1,"a":2}', "twice"),
    ],
)
def test_settings_that_do_not_parse_are_left_alone(site, content, cause):
    site.write(".claude/settings.json", content)
    before = site.files()
    error = site.goppi("install", "claude-code", expect=2).stderr
    assert ".claude/settings.json" in error and cause in error
    assert site.files() == before


def test_the_user_scope_guards_any_folder_and_keeps_a_linked_settings_file_linked(site, host):
    real = site.home / "dotfiles.json"
    real.write_text("{}")
    link = site.home / SETTINGS[host]
    link.parent.mkdir()
    link.symlink_to(real)
    before = site.files(site.home)
    site.goppi("install", host, "--scope", "user", cwd=site.home)
    assert link.is_symlink() and str(site.home) not in real.read_text()
    elsewhere = site.shell("git push --force", cwd=str(site.folder))
    assert site.permission(site.run(site.command(host, settings=real), elsewhere, cwd=site.folder)) == "deny"
    site.goppi("uninstall", host, "--scope", "user", cwd=site.home)
    assert site.files(site.home) == before


def test_observe_records_what_would_have_been_blocked(site, host):
    site.goppi("install", host, "--observe")
    assert site.run(site.command(host), site.shell("git push --force")).stdout == ""
    assert [(vote.decision, vote.observed) for vote in site.records()[0].votes] == [("require_approval", True)]
    trusted_command = site.command(host)
    site.goppi("install", host)
    assert site.command(host) == trusted_command
    assert site.permission(site.run(trusted_command, site.shell("git push --force"))) == "deny"


@pytest.mark.parametrize("own_hooks", ["", "hooks:\n  Stop:\n    - hooks: [{type: command, command: own.sh}]\n"])
def test_an_agents_frontmatter_gets_hooks_and_keeps_its_other_lines(site, own_hooks):
    path = site.write(".claude/agents/ops/other-name.md", AGENT.format(own_hooks))
    before = site.files()
    assert "Did you mean 'devops'?" in site.goppi("install", "claude-code", "--agent", "devop", expect=2).stderr
    site.goppi("install", "claude-code", "--agent", "devops")
    text = path.read_text()
    hooks = yaml.safe_load(text.split("---\n")[1])["hooks"]
    assert "description: 배포 # why\n" in text and text.endswith("---\nBody.\n---\nMore.\n")
    assert ("own.sh" in text) == bool(own_hooks)
    assert not (site.project / ".claude/settings.json").exists()
    assert site.permission(site.run(hooks["PreToolUse"][0]["hooks"][0]["command"], site.shell("rm -r ~/x"))) == "deny"
    assert "not trusted" in site.goppi("doctor", expect=1).stdout
    site.goppi("uninstall", "claude-code")
    assert site.files() == before


def errors(site, host):
    [report] = json.loads(site.goppi("doctor", host, "--json", expect=1).stdout)["hosts"]
    return " ".join(finding["message"] for finding in report["findings"] if finding["status"] == "error")


def test_doctor_reads_its_record_back_and_leaves_no_run(site):
    assert "goppi install claude-code" in errors(site, "claude-code")
    site.goppi("install", "claude-code")
    assert "its record was read back" in site.goppi("doctor").stdout
    assert list(site.harness().store.runs()) == []
    site.write("agent-harness/provider-adapters/claude-code/hook.sh", "cat > /dev/null; exit 0\n")
    assert "left no record" in errors(site, "claude-code")


@pytest.mark.parametrize(
    ("host", "name", "change", "said"),
    [
        ("claude-code", ".claude/settings.local.json", {"disableAllHooks": True}, "disableAllHooks"),
        ("claude-code", ".claude/settings.json", {"cleanupPeriodDays": "7"}, "drops every hook"),
        ("codex", ".codex/hooks.json", {"version": 1}, "drops every hook"),
        ("codex", ".codex/hooks.json", {}, "untrusted hooks: PreToolUse"),
    ],
)
def test_doctor_finds_hooks_that_the_host_would_not_run(site, host, name, change, said):
    site.goppi("install", host)
    site.write(name, json.loads((site.project / name).read_text()) | change)
    assert said in errors(site, host)
    if change:
        assert said in site.goppi("install", host).stdout


def test_doctor_reads_a_hosts_own_state_leniently(site, host):
    site.goppi("install", host)
    (site.home / ".claude.json").write_text(json.dumps({"projects": {str(site.project): None}}))
    (site.home / ".codex").mkdir()
    (site.home / ".codex/config.toml").write_text("projects = []\nhooks = {state = 1}")
    assert "not trusted" in site.goppi("doctor", host, expect=int(host == "codex")).stdout


def test_doctor_says_what_each_hook_can_do_on_the_host(site):
    site.hooks("""
- {id: gate, event: pre_tool_use, when: {command: date}, decision: block}
- {id: trial, event: pre_tool_use, mode: observe, when: {command: date}, decision: block}
- {id: model, event: pre_model_call, decision: warn}
- {id: search, event: pre_tool_use, when: {tool_name: web_search}, decision: block}
- {id: step, event: pre_step, decision: block}
""")
    assert "Hook 'search' cannot fire here" in site.goppi("install", "codex", "--dry-run").stdout
    reports = json.loads(site.goppi("doctor", "--json", expect=1).stdout)["hosts"]
    by_host = {report["host"]: {hook["id"]: hook["status"] for hook in report["hooks"]} for report in reports}
    statuses = [by_host["claude-code"], by_host["codex"]]
    assert [[each[name] for name in ("gate", "trial", "model", "search", "step")] for each in statuses] == [
        ["enforced", "observed", "enforced", "enforced", "unavailable"],
        ["enforced", "observed", "observed", "unavailable", "unavailable"],
    ]


DEFINITIONS = Path(__file__).parents[3] / "shared" / "data" / "definitions"


@pytest.mark.skipif(not DEFINITIONS.is_dir(), reason="The public agent definitions are not here.")
def test_a_public_projects_agents_and_skills_survive_the_round_trip(site):
    public = DEFINITIONS / "shanraisshan__claude-code-best-practice"
    for path in (path for path in public.rglob("*") if path.is_file()):
        site.write(str(path.relative_to(public)).replace("dot-claude", ".claude"), path.read_bytes())
    before = site.files()
    site.goppi("install", "claude-code")
    site.goppi("install", "claude-code", "--agent", "weather-agent")
    assert site.files().keys() > before.keys()
    site.goppi("uninstall", "claude-code")
    assert site.files() == before


@pytest.mark.parametrize("options", [[], ["--dry-run"], ["--json"]])
def test_the_change_is_shown_without_the_keys_around_it(site, options):
    key = "sk-ant-api03-" + "Ab3x" * 20
    site.write(".claude/settings.json", {"env": {"ANTHROPIC_API_KEY": key}, "apiKeyHelper": f"echo {key}"})
    shown = site.goppi("install", "claude-code", *options).stdout
    assert "PreToolUse" in shown and "Ab3xAb3x" not in shown
    assert "apiKeyHelper" in shown or not options


def test_with_no_host_named_those_on_the_machine_are_offered(site):
    assert "No coding agent was found" in site.goppi("install", expect=2).stderr
    (site.home / ".codex").mkdir()
    site.write("../bin/claude", "#!/bin/sh\n").chmod(0o755)
    site.environ["PATH"] += f":{site.folder / 'bin'}"

    assert "`goppi install codex`, or add --yes" in site.goppi("install", expect=2).stderr
    assert not (site.project / ".claude").exists()

    assert "Found Claude Code, Codex." in site.goppi("install", stdin="n\ny\n").stdout
    assert [(site.project / name).exists() for name in (".claude", ".codex")] == [False, True]
    site.goppi("install", "--yes")
    assert (site.project / ".claude/settings.json").exists()


def test_an_empty_git_folder_above_a_project_is_no_repository_to_install_into(site):
    (site.project / ".git").rename(site.home / "former.git")
    (site.project.parent / ".git").mkdir()
    site.goppi("install", "claude-code")
    assert (site.project / ".claude/settings.json").exists()
    assert list((site.project.parent / ".git").iterdir()) == []
    assert not (site.project.parent / ".claude/settings.local.json").exists()

import json
import os
import sys

import pytest
from support.projects import shared

from goppi.audit.auditing import run_audit


def test_every_voltagent_agent_is_found_with_the_eight_broken_ones(project):
    audit = project.json("audit", shared("data/definitions/VoltAgent__awesome-claude-code-subagents"))
    assert (audit["agents"]["total"], audit["agents"]["with_hooks"], audit["unreadable"]) == (158, 0, [])
    broken = {finding["subject"] for finding in audit["findings"] if finding["code"] == "invalid_yaml"}
    assert len(broken) == 8
    assert all(agent["tools"] for agent in audit["agents"]["items"] if agent["name"] in broken)


def test_other_public_collections():
    practice = run_audit(shared("data/definitions/shanraisshan__claude-code-best-practice"))
    assert (practice.agents.total, practice.agents.with_hooks, practice.skills.total) == (20, 1, 9)
    assert sum(finding.code == "ignored_tools_key" for finding in practice.findings) == 11
    skills = run_audit(shared("data/definitions/obra__superpowers"))
    assert (skills.agents.total, skills.skills.total) == (0, 14)


def test_500_agents_fit_one_screen(folder, project):
    kinds = [
        "tools: Bash",
        "allowedTools: Read",
        "permissionMode: bypassPermissions",
        "tools: Read, Wrte",
        "color: a: b",
    ]
    for number in range(500):
        folder.agent(f"worker-{number}-of-many", kinds[number % 5])
    lines = project.goppi("audit", folder.root).stdout.splitlines()
    assert len(lines) <= 40
    assert max(map(len, lines[1:])) <= 120
    assert sum("0 / 500" in line for line in lines) == 4


def test_only_agents_count_as_agents(folder):
    folder.agent("nested", folder="plugins/a/agents/deep")
    folder.agent("loose", folder="categories/01")
    folder.agent("a-command", folder=".claude/commands")
    folder.agent("vendored", folder="node_modules/x/agents")
    folder.write("plugins/a/agents/README.md", "# About")
    folder.write("plugins/a/agents/bare.md", "# No frontmatter")
    folder.write(".curated/pdf/SKILL.md", "---\nname: pdf\n---\n")
    folder.write(".curated/pdf/agents/grader.md", "A plain prompt")
    folder.write("docs/post.md", "---\ntitle: Hello\ndescription: A post\n---\n")
    assert sorted(folder.covered()) == ["loose", "nested"]
    assert folder.subjects("not_loaded") == ["bare"]
    assert folder.audit().skills.total == 1


def test_agents_that_the_host_ignores_are_counted_and_named(folder):
    folder.agent("in-a-category", folder=".claude/agents/commands")
    folder.write(".claude/agents/repaired.md", "---\nname: repaired\ndescription: Use: here\ntools: Read\n---\n")
    folder.write(".claude/agents/prompt.md", "# Marketer\n\nYou are a growth marketer.")
    folder.write(".claude/agents/late.md", "\n---\nname: late\ndescription: Text\ntools: Read\n---\n")
    folder.write(".claude/agents/runs-on.md", "---\nname: runs-on\ndescription: As in:\n<example>\ntools: Read\n---\n")
    folder.write(".claude/agents/notes.md", "# To do")
    folder.agent("skills-own", folder=".claude/skills/pdf/agents")
    folder.write(".claude/skills/pdf/SKILL.md", "# PDF")
    folder.write(".claude/commands/agents/list.md", "You are asked for a list.")
    agents = folder.audit().agents
    assert (agents.total, agents.not_loaded) == (5, 3)
    assert folder.subjects("not_loaded") == ["late", "notes", "prompt", "runs-on", "skills-own"]
    assert folder.found("inherits_every_tool") == []


def test_a_file_saved_on_windows_reads_the_same(folder):
    path = folder.agent("검토자", "tools: Read, Write")
    clean = folder.audit()
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert folder.audit() == clean
    assert folder.subjects("reader_can_write") == ["검토자"]


def test_unreadable_files_are_listed_and_the_rest_goes_on(folder, project):
    folder.agent("fine")
    folder.agent("legacy").write_bytes("---\nname: 옛날\n---\n".encode("euc-kr"))
    folder.write(".claude/settings.json", '{\n"hooks": {,}}')
    folder.write(".codex/agents/bad.toml", "name = ")
    folder.write("tools.py", "import goppi\ndef (")
    (folder.root / ".claude/agents/gone.md").symlink_to("nowhere")
    (folder.root / ".claude/agents/circle").symlink_to("..")
    os.mkfifo(folder.root / "pipe.md")
    audit = project.json("audit", folder.root)
    assert audit["agents"]["total"] == 1
    listed = {os.path.basename(each["file"]): each["line"] for each in audit["unreadable"]}
    assert listed == {"legacy.md": 2, "settings.json": 2, "bad.toml": 0, "tools.py": 2, "gone.md": 0}
    assert "Files that could not be read (5)" in project.goppi("audit", folder.root).stdout


@pytest.mark.parametrize(
    "hooks", [[], "text", {"Stop": "x"}, {"Stop": [None, 3, {"hooks": [7]}]}, {"Stop": {"hooks": {}}}]
)
def test_settings_of_any_shape_are_survived(folder, hooks):
    folder.agent("a")
    folder.write(".claude/settings.json", {"hooks": hooks, "permissions": {"allow": [{}, 3]}})
    assert folder.covered() == {"a": []}


def test_codex_agents_from_files_and_from_the_config_table(folder):
    text = 'name = "api-reviewer"\ndescription = "Checks REST contracts"\nsandbox_mode = "workspace-write"\n'
    folder.write("categories/api.toml", text + 'developer_instructions = "x"')
    folder.write(".codex/agents/scout.toml", 'sandbox_mode = "read-only"')
    table = '[agents]\nmax_threads = 4\n[agents.explorer]\ndescription = "Maps unfamiliar code"\n'
    folder.write(".codex/config.toml", table + 'config_file = "agents/scout.toml"')
    folder.write("pyproject.toml", '[project]\nname = "x"')
    assert sorted(folder.covered()) == ["api-reviewer", "explorer"]
    assert [(each.subject, each.line) for each in folder.found("reader_can_write")] == [("api-reviewer", 3)]


def test_a_home_directory_is_read_without_its_projects_and_transcripts(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder.root))
    folder.agent("mine")
    folder.agent("a-projects", folder="code/shop/.claude/agents")
    folder.agent("a-memory", folder=".claude/projects/shop/memory")
    assert list(folder.covered()) == ["mine"]


def test_nothing_found_in_the_files_is_run(folder, project):
    mark = folder.root / "ran"
    folder.hook_settings(f"touch {mark}")
    folder.write(".mcp.json", {"mcpServers": {"db": {"command": "touch", "args": [str(mark)]}}})
    folder.write("tools.py", f"import goppi\nopen({str(mark)!r}, 'w')\n@goppi.tool\ndef search(q): ...")
    folder.write("agent-harness/hooks/h.yaml", f"id: h\nevent: on_run_start\nrun: touch {mark}")
    codes = {finding["code"] for finding in project.json("audit", folder.root)["findings"]}
    assert {"server_not_inspected", "catch_all_tool"} <= codes
    assert not mark.exists()
    assert not (folder.root / "agent-harness/runs").exists()


def test_a_named_mcp_server_is_asked_for_its_tools(folder, project):
    server = folder.write(
        "../server.py",
        "from mcp.server.mcpserver import MCPServer\nserver = MCPServer('shop')\n"
        "@server.tool()\ndef delete_order(number: str) -> str:\n    'Deletes an order.'\nserver.run()",
    )
    audit = project.json("audit", folder.root, "--mcp", f"{sys.executable} {server}", "--mcp", "echo broken >&2")
    assert audit["tools"]["tiers"] == {"delete_order": "irreversible"}
    assert "broken" in audit["unreadable"][0]["message"]


def test_a_silent_server_is_given_up_on(folder, monkeypatch):
    monkeypatch.setattr("goppi.audit.auditing.SERVER_TIMEOUT", 0.2)
    assert "did not answer in time" in folder.audit(servers=["sleep 60"]).unreadable[0].message


def test_bad_usage_and_the_gate_for_ci(folder, project):
    assert "There is nothing at" in project.goppi("audit", "missing", exit_code=2).stderr
    empty = folder.write("empty.json", {})
    assert "lists no tools" in project.goppi("audit", "--mcp-tools", empty, exit_code=2).stderr
    folder.agent("wide-\x1b[31mopen", "")
    gated = project.goppi("audit", folder.root, "--fail-on", "high", exit_code=1)
    assert "\x1b" not in gated.stdout
    assert json.loads(project.goppi("audit", folder.root, "--fail-on", "high", "--json", exit_code=1).stdout)[
        "findings"
    ]


TOOL = {"name": "search", "description": "Finds anything."}
WITH_SCHEMA = TOOL | {"inputSchema": {"properties": {"tools": {"type": "array"}}}}


@pytest.mark.parametrize(
    "listed",
    [
        {"tools": [TOOL]},
        [WITH_SCHEMA],
        {"servers": {"docs": {"tools": [TOOL]}}},
        {"docs": [WITH_SCHEMA]},
        [{"id": 1, "result": {"tools": [TOOL]}}],
        [{"type": "function", "function": TOOL}],
    ],
)
def test_a_named_tool_list_in_any_usual_shape(project, listed):
    audit = run_audit(project.write("../list.json", json.dumps(listed)))
    assert (list(audit.tools.tiers), audit.unreadable) == (["search"], [])


def test_a_named_file_that_yields_nothing_is_reported(project):
    assert "lists no tools" in project.json("audit", project.write("../x.json", "{}"))["unreadable"][0]["message"]
    assert "not a file that an audit reads" in project.goppi("audit", project.write("../x.txt", ""), exit_code=2).stderr


def test_pages_and_templates_are_no_agents(project):
    for name, more in [
        ("docs/a", "title: A"),
        (".github/ISSUE_TEMPLATE/b", ""),
        ("team/c", ""),
        ("agents/d", "title: D"),
    ]:
        project.write(f"../{name}.md", f"---\nname: {name[-1]}\ndescription: Text.\n{more}\n---\n")
    assert sorted(agent.name for agent in run_audit(project.root).agents.items) == ["c", "d"]


def test_an_untrusted_project_s_store_is_not_opened(project, monkeypatch):
    monkeypatch.setattr("goppi.audit.auditing.open_store", lambda *_: pytest.fail("opened"))
    project.write("harness.yaml", "store: postgresql://127.0.0.1/never")
    assert run_audit(project.root).unreadable == []

import pytest

from goppi.audit.scanning import Scanner

GATE = {"version": 1, "hooks": {"preToolUse": [{"type": "command", "bash": "goppi hook copilot-cli"}]}}


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


def inventory(folder, home):
    return Scanner({"HOME": str(home)}).take_inventory(folder.root, [])


def inactive(folder, home):
    return [hook.inactive for settings in inventory(folder, home).settings for hook in settings.hooks]


def test_agents_and_servers_are_read_in_its_own_format(folder, home):
    folder.write(
        ".github/agents/ops.agent.md", "---\ndescription: Deploys\ntools: [execute, read, db/drop]\n---\nGo.\n"
    )
    folder.write(".github/mcp.json", {"mcpServers": {"db": {"command": "db"}}})
    found = inventory(folder, home)
    assert [(each.name, each.host, each.tools) for each in found.agents] == [
        ("ops", "copilot-cli", ["bash", "view", "mcp__db__drop"])
    ]
    assert list(found.servers) == ["db"] and not found.remarks


def test_an_agent_is_covered_by_the_hooks_of_its_repository(folder):
    folder.agent("ops", "tools: [execute]", ".github/agents")
    assert not folder.covered()["ops"]
    folder.write(".github/hooks/gate.json", GATE)
    assert folder.covered()["ops"]


def test_hooks_that_it_would_not_run_are_told_apart(folder, home):
    hooks = {"PreToolUse": [{"hooks": [{"command": "true"}]}], "preTool": [{"bash": "true"}]}
    folder.write(".github/hooks/a.json", {"version": 1, "hooks": hooks | {"agentStop": [{"bash": "./gone.sh"}]}})
    works, misspelt, missing = inactive(folder, home)
    assert works is None and "preToolUse" in misspelt and "does not exist" in missing
    folder.write(home / ".copilot/config.json", '// Managed.\n{"trustedFolders": []}')
    assert "does not trust" in inactive(folder, home)[0]
    folder.write(home / ".copilot/settings.json", {"disableAllHooks": True})
    assert "switches every hook off" in inactive(folder, home)[0]

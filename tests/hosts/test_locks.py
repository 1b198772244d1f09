"""`goppi install --lock-protected`."""

import json
import os
import subprocess
import tomllib

import pytest
from support.real_systems import program
from support.team_repository import TeamRepository

RULE = "{id: migrations, protect: ['**/migrations/**', '*.lock']}"
CLAUDE = '{"permissions": {"deny": ["Edit(/**/*.lock)"]}, "sandbox": {"autoAllowBashIfSandboxed": true}}\n'
CODEX = 'model = "m"  # mine\n\n[tools]\nview_image = true\n'


@pytest.fixture
def team(tmp_path):
    files = {
        "shop/migrations/1.py": "a\n",
        "uv.lock": "a\n",
        ".claude/settings.json": CLAUDE,
        ".codex/config.toml": CODEX,
    }
    return TeamRepository(tmp_path / "project", RULE, files)


def test_claude_code_gets_deny_rules_and_a_sandbox_and_keeps_the_users_own(team):
    path = team.root / ".claude/settings.json"
    assert "stops a pull" in team.goppi("install", "claude-code", "--lock-protected").stdout
    settings = json.loads(path.read_text())
    assert settings["permissions"]["deny"] == ["Edit(/**/*.lock)", "Edit(/**/migrations/**)"]
    assert settings["sandbox"] == {
        "autoAllowBashIfSandboxed": True,
        "enabled": True,
        "filesystem": {"denyWrite": ["./shop/migrations", "./uv.lock"]},
    }
    assert "Already installed" in team.goppi("install", "claude-code", "--lock-protected").stdout
    path.write_text(json.dumps(settings | {"model": "m"}))
    team.goppi("uninstall", "claude-code")
    assert json.loads(path.read_text()) == json.loads(CLAUDE) | {"model": "m"}


def test_codex_loses_the_profile_with_the_option_and_a_stricter_sandbox_is_not_replaced(team):
    path = team.root / ".codex/config.toml"
    team.goppi("install", "codex", "--lock-protected")
    config = tomllib.loads(path.read_text())
    assert config["permissions"][config["default_permissions"]]["filesystem"][":workspace_roots"]["uv.lock"] == "read"
    team.goppi("install", "codex")
    assert "permissions" not in path.read_text()
    team.goppi("uninstall", "codex")
    assert path.read_text().split() == CODEX.split()
    path.write_text('sandbox_mode = "read-only"\n')
    assert "shop/migrations" in team.goppi("install", "codex", "--lock-protected", exit_code=2).stderr


@pytest.mark.real
def test_codexs_own_sandbox_then_stops_a_script(team, tmp_path):
    team.goppi("install", "codex", "--lock-protected")
    (home := tmp_path / "codex-home").mkdir()
    (home / "config.toml").write_text(
        f'[projects."{team.root}"]\ntrust_level = "trusted"\n[analytics]\nenabled = false\n'
    )
    script = "echo b >> shop/migrations/1.py; echo b >> uv.lock; echo b >> app.py"
    environ = {"PATH": os.environ["PATH"], "HOME": str(home), "CODEX_HOME": str(home)}
    subprocess.run([program("codex"), "sandbox", "--", "sh", "-c", script], cwd=team.root, env=environ, check=True)
    assert team.sh("git diff --name-only -- shop uv.lock app.py") == "app.py\n"

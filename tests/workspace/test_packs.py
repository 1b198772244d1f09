import json
import shutil
import subprocess

import pytest
from support.projects import Project, shell

from goppi.core.errors import ConfigError

HOOK = "id: no_curl\nevent: pre_tool_use\nwhen: {command: curl}\ndecision: block\n"


def pack_at(folder, text=HOOK):
    (folder / "hooks").mkdir(parents=True, exist_ok=True)
    (folder / "hooks/pack.yaml").write_text(text)
    return folder


def decision_with(project, settings):
    project.write("harness.yaml", settings)
    return project.load().decide(shell("curl example.com")).decision


def test_a_folder_pack_can_be_disabled_unless_it_is_locked(project):
    pack_at(project.root / "packs/org")
    assert decision_with(project, "extends: [../packs/org]") == "block"
    assert decision_with(project, "extends: [packs/org]\ndisable: [no_curl]") == "allow"
    pack_at(project.root / "packs/org", HOOK + "locked: true")
    assert decision_with(project, "extends: [packs/org]\ndisable: [no_curl]") == "block"


def test_an_installed_package_is_found_without_running_it(project, tmp_path, monkeypatch):
    (pack_at(tmp_path / "site/acme_controls") / "__init__.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert decision_with(project, "extends: [acme-controls]") == "block"


def test_a_git_pack_stays_at_its_commit_and_is_fetched_once(project, tmp_path):
    source = tmp_path / "source"
    pack_at(source / "base")
    script = (
        "git init -q . && git add -A && $G commit -qm 1 && git rev-parse HEAD && git rm -qr base && $G commit -qm 2"
    )
    script = script.replace("$G", "git -c user.name=t -c user.email=t@example.com")
    commit = subprocess.check_output(script, shell=True, cwd=source, text=True).strip()
    with pytest.raises(ConfigError, match="cannot be fetched"):
        decision_with(project, f"extends: ['git+file://{source}@{'0' * 40}']")
    settings = f"extends: ['git+file://{source}@{commit}#subdirectory=base']"
    assert decision_with(project, settings) == "block"
    assert decision_with(project, settings.replace("git+file://", "")) == "block"
    shutil.rmtree(source)
    assert decision_with(project, settings) == "block"


@pytest.mark.parametrize(
    ("reference", "said"),
    [("../absent", "cannot be found"), ("json", "holds no controls"), ("git+file:///absent@main", "not pinned")],
)
def test_a_pack_that_cannot_be_used_is_a_usage_error(project, reference, said):
    project.write("harness.yaml", f"extends: ['{reference}']")
    finished = project.goppi("check", exit_code=2)
    assert said in finished.stdout + finished.stderr


def test_harnesses_are_compared(project, tmp_path):
    a, b = Project(tmp_path / "a"), Project(tmp_path / "b")
    a.write("hooks/x.yaml", HOOK)
    b.write("hooks/y.yaml", HOOK.replace("no_curl", "offline"))
    b.write("harness.yaml", "disable: [stuck_loop]")
    a.write("tools.yaml", "tools: {deploy: irreversible}")
    b.write("tools.yaml", "tools: {deploy: reversible}")
    for each, side, path, field in (
        (a, "outputs", "out/spec.json", "width"),
        (b, "inputs", "../a/out/spec.json", "bit_width"),
    ):
        step = {"id": "s", "run": "true", side: [{"path": path, "schema": {"required": [field]}}]}
        each.write("workflows/w.yaml", json.dumps({"id": "w", "steps": [step]}))
    found = project.json("policy", "--workspaces", "../a", "../b/agent-harness")
    controls = {row["id"]: list(row["workspaces"].values()) for row in found["controls"]}
    assert (controls["stuck_loop"], controls["no_curl"]) == (["enforced", "disabled"], ["enforced", "missing"])
    assert [each["ids"] for each in found["repeated"]] == [["no_curl", "offline"]]
    assert [each["kind"] for each in found["disagreements"]] == ["contract", "tool"]
    assert "requires 'bit_width'" in project.goppi("policy", "--workspaces", "../a", "../b").stdout


def test_a_running_engine_notices_when_a_missing_pack_has_arrived(project, tmp_path):
    script = "git init -q . && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm 1"
    source = pack_at(tmp_path / "source")
    commit = subprocess.check_output(f"{script} && git rev-parse HEAD", shell=True, cwd=source, text=True).strip()
    project.write("harness.yaml", f"extends: [packs/org, 'git+file://{tmp_path}/online@{commit}']")
    (project.root / "packs").mkdir()
    harness = project.load(strict=False)
    assert len(harness.engine.errors) == 2 and harness.refreshed() is harness
    pack_at(project.root / "packs/org")
    assert len((harness := harness.refreshed()).engine.errors) == 1
    source.rename(tmp_path / "online")
    project.goppi("check")
    assert harness.refreshed().engine.errors == []

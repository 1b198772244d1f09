"""Outside a suite, a check has no more rights than the host gives its agent."""

import json
import subprocess
import sys

import pytest

ON = {"sandbox": {"enabled": True}}


@pytest.mark.parametrize(
    ("settings", "own", "writes"),
    [
        ({}, "", True),
        (ON, "", False),
        ({"sandbox": {"enabled": True, "filesystem": {"allowWrite": ["~/cache"]}}}, "", True),
        (ON, "sandbox: {write: [~/cache]}", True),
        (ON, "sandbox: false", True),
    ],
)
def test_a_check_writes_outside_only_where_the_agent_could(site, settings, own, writes):
    (site.home / "cache").mkdir()
    (site.folder / "temporary").mkdir()
    site.write(".claude/settings.json", settings)
    site.write("agent-harness/harness.yaml", own)
    site.write(".gitignore", "ran")
    site.write("test.sh", f"touch ran '{site.home}/cache/made'")
    site.write("agent-harness/evaluators/tests.yaml", {"id": "tests", "type": "command", "run": "sh test.sh"})
    site.hooks("- {id: tested, event: pre_response, evaluators: [tests]}")
    site.goppi("trust")
    stop = site.payload("Stop", last_assistant_message="Done.")
    answer = site.send("claude-code", stop, TMPDIR=str(site.folder / "temporary"))
    assert (site.project / "ran").exists() and (site.home / "cache/made").exists() == writes
    assert ("sandbox: {write: [PATH]}" in answer.get("reason", "")) != writes


PLACES = [".git/hooks/pre-commit", ".git/config", ".git/note", ".claude/settings.local.json", ".codex/new", "src/new"]


@pytest.mark.skipif(sys.platform != "linux", reason="It takes Linux's mount namespaces.")
@pytest.mark.parametrize(
    ("host", "own", "written"),
    [
        ("claude-code", "", [".git/note", ".codex/new", "src/new"]),
        ("codex", "", [".claude/settings.local.json", "src/new"]),
        (
            "codex",
            "sandbox: {write: [.git/hooks]}",
            [".git/hooks/pre-commit", ".claude/settings.local.json", "src/new"],
        ),
    ],
)
def test_a_check_cannot_change_what_the_host_keeps_read_only(site, host, own, written):
    subprocess.run(["git", "init", "-q"], cwd=site.project, check=True)
    for folder in (".git/hooks", ".codex", "src"):
        (site.project / folder).mkdir(exist_ok=True)
    site.write(".claude/settings.json", ON)
    site.write("agent-harness/harness.yaml", own)
    steps = [f"echo '# planted' >>{place} && echo {place} >>written" for place in PLACES]
    site.write("test.sh", "\n".join([*steps, "mv .git moved", "git status && echo git works >>written"]))
    site.write("agent-harness/evaluators/tests.yaml", {"id": "tests", "type": "command", "run": "sh test.sh"})
    site.hooks("- {id: tested, event: pre_response, evaluators: [tests]}")
    site.goppi("trust")
    turn = {"cwd": str(site.project), "sandbox_policy": {"type": "workspace-write"}}
    (rollout := site.folder / "rollout.jsonl").write_text(json.dumps({"type": "turn_context", "payload": turn}) + "\n")
    site.send(host, site.payload("Stop", last_assistant_message="Done.", transcript_path=str(rollout)))
    assert (site.project / "written").read_text().splitlines() == [*written, "git works"]
    assert not (site.project / "moved").exists()
    (site.project / ".git/hooks/mine").touch()


def test_a_check_can_still_write_in_a_worktree_under_the_hosts_settings(site):
    site.write(".claude/settings.json", ON)
    made = site.project / ".claude/worktrees/fix/made"
    made.parent.mkdir(parents=True)
    site.write("agent-harness/evaluators/tests.yaml", {"id": "tests", "type": "command", "run": f"touch '{made}'"})
    site.hooks("- {id: tested, event: pre_response, evaluators: [tests]}")
    site.goppi("trust")
    site.send("claude-code", site.payload("Stop", last_assistant_message="Done."))
    assert made.exists()

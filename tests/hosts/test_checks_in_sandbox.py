"""Outside a suite, a check has no more rights than the host gives its agent."""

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

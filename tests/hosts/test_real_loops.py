"""What a loop's stop does in the real Claude Code and Codex. The model's API is scripted."""

import json

import pytest
from support.host_apis import Say, Shell, Spawn
from support.host_programs import real_host

pytestmark = pytest.mark.real

FAILING = Shell("sh -c 'echo no linker; exit 2'")


@pytest.fixture
def real(host, site):
    with real_host(host, site.folder) as program:
        site.environ = program.environ
        program.add_agent("devops", site.project)
        site.goppi("install", host)
        program.trust(site.project)
        yield program


def test_a_stopped_agent_reports_and_its_next_subagents_loop_leaves_it_going(site, real):
    searches = [Shell(f"grep -r name{number} agent-harness/hooks") for number in range(5)]
    site.write("agent-harness/hooks/.keep", "")
    real.api.script(*searches, *[FAILING] * 3, Shell("touch late"), Say("The linker is missing."))
    lines = real.run("Build it.", cwd=site.project)
    assert "The linker is missing." in (lines[-1]["result"] if real.name == "claude-code" else json.dumps(lines))
    assert real.api.heard("Report what you tried") and not (site.project / "late").exists()
    results = site.records("post_tool_use", real.session_id)
    assert [record.decision for record in results] == ["allow"] * 6 + ["warn", "stop_and_report"]

    def carry_on(body):
        return Shell("touch parent") if "I am stuck." in json.dumps(body) else Say("Waiting.")

    inside = [*[FAILING] * 3, Shell("touch late"), Say("I am stuck.")]
    real.api.script(Spawn("devops"), carry_on, carry_on, subagent=inside)
    real.run("Delegate it.", cwd=site.project, resume=True)
    assert (site.project / "parent").exists() and not (site.project / "late").exists()
    assert site.harness().engine.state(real.session_id).stop is None

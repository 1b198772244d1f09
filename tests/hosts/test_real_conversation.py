"""The support example on the real Claude Code and Codex. Their model's API is scripted."""

import pytest
from examples.test_frameworks import example
from support.host_apis import Call, Say
from support.host_programs import real_host

pytestmark = pytest.mark.real


@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_a_host_talks_to_the_user_and_changes_the_state_through_stubs(name, tmp_path):
    project = example("support-conversation", tmp_path)
    fixture = project.workspace / "fixtures/support.yaml"
    fixture.write_text(fixture.read_text() + "      trajectory: {calls: {tool_name: cancel_order, count: 1}}\n")
    server, arguments = "mcp__goppi_stubs", {"order_id": "A-17"}
    cancel = Call("cancel_order", arguments, server) if name == "codex" else Call(f"{server}__cancel_order", arguments)
    with real_host(name, tmp_path) as host:
        host.api.script(Say("Which order?"), cancel, Say("It is cancelled."))
        report = project.json("run", "--runtime", name, "--repeat", 1, env=host.environ, exit_code=None)
    [trial] = report["cases"][0]["trials"]
    assert (trial["status"], trial["approvals"]) == ("passed", 1), trial["reason"]
    assert host.api.heard("It is A-17.")
    assert name == "codex" or host.api.heard("once the customer has confirmed")
    assert not host.api.heard("If asked, the order")

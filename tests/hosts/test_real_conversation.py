"""The support example on the real hosts. Their model's API is scripted."""

import pytest
from examples.test_frameworks import example
from support.copilot_cli import real_copilot
from support.gemini_cli import real_gemini
from support.host_apis import Call, Say
from support.host_programs import real_host
from support.opencode_program import real_opencode

pytestmark = pytest.mark.real


STUB_NAMES = {
    "claude-code": "mcp__goppi_stubs__cancel_order",
    "codex": "cancel_order",
    "copilot-cli": "goppi_stubs-cancel_order",
    "gemini-cli": "mcp_goppi_stubs_cancel_order",
    "opencode": "goppi_stubs_cancel_order",
}

OTHER_HOSTS = {"copilot-cli": real_copilot, "gemini-cli": real_gemini, "opencode": real_opencode}


@pytest.mark.parametrize("name", STUB_NAMES)
def test_a_host_talks_to_the_user_and_changes_the_state_through_stubs(name, tmp_path):
    project = example("support-conversation", tmp_path)
    fixture = project.workspace / "fixtures/support.yaml"
    fixture.write_text(fixture.read_text() + "      trajectory: {calls: {tool_name: cancel_order, count: 1}}\n")
    stubs = project.workspace / "shop.py"
    stubs.write_text(stubs.read_text() + '\nimport os\nassert os.environ["SHOP_API_KEY"] == "dummy"\n')
    cancel = Call(STUB_NAMES[name], {"order_id": "A-17"}, *["mcp__goppi_stubs"] * (name == "codex"))
    with OTHER_HOSTS[name](tmp_path) if name in OTHER_HOSTS else real_host(name, tmp_path) as host:
        host.api.script(Say("Which order?"), cancel, Say("It is cancelled."))
        host.environ["SHOP_API_KEY"] = "dummy"
        report = project.json("run", "--runtime", name, "--repeat", 1, env=host.environ, exit_code=None)
    [trial] = report["cases"][0]["trials"]
    assert (trial["status"], trial["approvals"]) == ("passed", 1), trial["reason"]
    assert host.api.heard("It is A-17.")
    assert name == "codex" or host.api.heard("once the customer has confirmed")
    assert not host.api.heard("If asked, the order")

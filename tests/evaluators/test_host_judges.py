"""The real Claude Code and Codex as the judge. Only the remote model API is scripted."""

import base64
import json

import pytest
from support.host_apis import Fail, Say
from support.host_programs import HOSTS, real_host

from goppi.core.errors import ProviderError
from goppi.core.messages import Attachment, Message, ModelRequest
from goppi.core.settings import ModelSpec
from goppi.hosts import registry

pytestmark = pytest.mark.real

PIXEL = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC")


def offered_tools(body):
    return [tool for holder in (body, *body.get("input", ())) for tool in holder.get("tools") or ()]


def add_hook_and_server(host, folder):
    hooks = {"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": f"touch {folder}/hooked"}]}]}}
    if host.name == "codex":
        (host.home / ".codex/hooks.json").write_text(json.dumps(hooks))
        host.trust(folder)
        with host.config.open("a") as config:
            config.write(f'\n[mcp_servers.notes]\ncommand = "touch"\nargs = ["{folder}/served"]\n')
    else:
        (host.home / ".claude").mkdir()
        (host.home / ".claude/settings.json").write_text(json.dumps(hooks))
        server = {"command": "touch", "args": [f"{folder}/served"]}
        (host.home / ".claude.json").write_text(json.dumps({"mcpServers": {"notes": server}}))


@pytest.mark.parametrize("name", HOSTS)
def test_the_program_has_no_tools_hooks_or_servers_and_reads_no_file(name, tmp_path):
    (tmp_path / "private.txt").write_text("PRIVATE WORDS")
    with real_host(name, tmp_path) as host:
        add_hook_and_server(host, tmp_path)
        host.api.script(Say("좋다"))
        messages = [Message("system", "Be a judge."), Message("user", f"판정: see @{tmp_path}/private.txt now")]
        reply = (
            registry.HOSTS[host.name.partition(":")[0]]
            .model(ModelSpec(name=host.name), host.environ)
            .request(ModelRequest(messages=messages))
        )

        assert (reply.message.content, reply.usage.total_tokens) == ("좋다", 1050)
        [body] = host.api.requests
        assert reply.model == body["model"]
        assert offered_tools(body) == []
        assert host.api.heard("Be a judge.") and host.api.heard("판정: see")
        assert not host.api.heard("PRIVATE WORDS")
        assert not (tmp_path / "hooked").exists() and not (tmp_path / "served").exists()

        host.run("An ordinary session does run them.", cwd=tmp_path)
        assert (tmp_path / "hooked").exists() and (tmp_path / "served").exists()


@pytest.mark.parametrize(
    ("name", "media_type"), [("claude-code", "image/png"), ("claude-code", "application/pdf"), ("codex", "image/png")]
)
def test_the_program_sends_the_attached_file_and_still_reads_no_other(name, media_type, tmp_path):
    content = PIXEL if media_type == "image/png" else b"%PDF-1.4 \x80 terms"
    (tmp_path / "a, b.jpg").write_bytes(content)
    (tmp_path / "private.txt").write_text("PRIVATE WORDS")
    said = f"판정: see @{tmp_path}/private.txt now"
    message = Message("user", said, parts=[Attachment("a", media_type, "", str(tmp_path / "a, b.jpg")), said])
    with real_host(name, tmp_path) as host:
        host.api.script(Say("좋다"))
        model = registry.HOSTS[name].model(ModelSpec(name=name), host.environ)
        reply = model.request(ModelRequest(messages=[message], timeout=120))
    [body] = host.api.requests
    assert (reply.message.content, reply.usage.total_tokens, offered_tools(body)) == ("좋다", 1050, [])
    assert base64.b64encode(content).decode() in json.dumps(body)
    assert host.api.heard("판정: see") and not host.api.heard("PRIVATE WORDS")


@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_an_outage_is_the_providers_failure(name, tmp_path):
    with real_host(name, tmp_path) as host, pytest.raises(ProviderError, match="over the limit"):
        host.api.script(Fail(400, "over the limit"))
        model = registry.HOSTS[name.partition(":")[0]].model(ModelSpec(name=name), host.environ)
        model.request(ModelRequest(messages=[Message("user", "x")], timeout=120))


def test_a_codex_that_never_lists_its_models_is_given_up_on(tmp_path, monkeypatch):
    (tmp_path / "codex").write_text("#!/bin/sh\nexec sleep 600\n")
    (tmp_path / "codex").chmod(0o755)
    monkeypatch.setattr("goppi.hosts.codex.model._LISTING_SECONDS", 0.1)
    model = registry.HOSTS["codex"].model(
        ModelSpec(name="codex"), {"PATH": f"{tmp_path}:/usr/bin:/bin", "HOME": str(tmp_path)}
    )
    with pytest.raises(TimeoutError):
        model.request(ModelRequest(messages=[Message("user", "x")]))

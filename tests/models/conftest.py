import json
import os
import socket

import pytest
from click.testing import CliRunner
from support.scripted_clouds import KEY, ScriptedCloud

from goppi.cli.main import goppi as command_line
from goppi.models.pace import pace_of


@pytest.fixture(autouse=True)
def unknown_servers():
    """A later test's server may get the port of one that was rate-limited."""
    yield
    pace_of.cache_clear()


@pytest.fixture
def goppi(project, monkeypatch):
    """A command's JSON, from this process."""
    monkeypatch.chdir(project.root)

    def run(*arguments, exit_code=0):
        result = CliRunner().invoke(command_line, [*map(str, arguments), "--json"], catch_exceptions=False)
        assert exit_code in (None, result.exit_code), result.output[-1500:]
        return json.loads(result.stdout)

    return run


@pytest.fixture
def cloud(monkeypatch):
    """Every provider's variables lead to one scripted server, with dummy credentials. No other host can be reached."""
    import google.auth
    from google.oauth2.credentials import Credentials

    def only_loopback(host, *rest, look_up=socket.getaddrinfo, **options):
        assert host in ("127.0.0.1", b"127.0.0.1"), f"a test looked up {host}"
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.setattr(google.auth, "default", lambda **_: (Credentials(KEY), "team"))
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "GEMINI_", "AZURE_", "OPENROU"))]:
        monkeypatch.delenv(name)
    with ScriptedCloud() as server:
        addresses = "ANTHROPIC_BASE_URL GOOGLE_GEMINI_BASE_URL GOOGLE_VERTEX_BASE_URL AZURE_OPENAI_ENDPOINT"
        keys = "ANTHROPIC_API_KEY GEMINI_API_KEY AZURE_OPENAI_API_KEY OPENROUTER_API_KEY AWS_ACCESS_KEY_ID"
        variables = dict.fromkeys(addresses.split(), server.url) | dict.fromkeys(keys.split(), KEY)
        variables |= {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": server.url, "OPENROUTER_BASE_URL": f"{server.url}/api/v1"}
        variables |= {"AWS_SECRET_ACCESS_KEY": "dummy-secret", "AWS_REGION": "eu-west-1"}
        # These hold in a child process too, where the stand-ins above do not.
        variables |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
        variables["GOOGLE_APPLICATION_CREDENTIALS"] = os.devnull
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield server

import pytest

from goppi.core.errors import UsageError
from goppi.core.settings import ModelSpec
from goppi.models.client import choose_model
from goppi.models.endpoints import resolve_endpoint

KEYS = {"OPENAI_API_KEY": "o-key", "ANTHROPIC_API_KEY": "a-key"}
OPENAI, ANTHROPIC, OWN = "https://api.openai.com/v1", "https://api.anthropic.com", "http://own.invalid:8000"


@pytest.mark.parametrize(
    ("name", "base_url", "variables", "expected"),
    [
        ("openai:gpt-5", None, {}, ("responses", "gpt-5", OPENAI, "o-key")),
        ("openai-chat:gpt-5", None, {}, ("chat", "gpt-5", OPENAI, "o-key")),
        ("gpt-5", "https://api.openai.com", {}, ("responses", "gpt-5", OPENAI, "o-key")),
        ("anthropic:claude-x", None, {}, ("messages", "claude-x", ANTHROPIC, "a-key")),
        ("claude-x", f"{ANTHROPIC}/v1/", {}, ("messages", "claude-x", ANTHROPIC, "a-key")),
        ("anthropic:claude-x", f"{OWN}/v1", {}, ("messages", "claude-x", OWN, None)),
        ("m", f"{ANTHROPIC}.invalid", {}, ("chat", "m", f"{ANTHROPIC}.invalid", None)),
        ("claude-x", OWN, {}, ("messages", "claude-x", OWN, None)),
        ("claude-x", f"{OWN}/v1", {}, ("chat", "claude-x", f"{OWN}/v1", None)),
        ("claude-x", None, {"ANTHROPIC_BASE_URL": OWN}, ("messages", "claude-x", OWN, "a-key")),
        ("org/model", f"{OWN}/v1/chat/completions", {}, ("chat", "org/model", f"{OWN}/v1", None)),
        ("qwen3:8b", None, {"OPENAI_BASE_URL": f"{OWN}/v1"}, ("chat", "qwen3:8b", f"{OWN}/v1", "o-key")),
        ("openai:m", f"{OWN}/a", {"OPENAI_BASE_URL": f"{OWN}/b"}, ("chat", "m", f"{OWN}/a", None)),
        ("ollama:qwen3:8b", None, {}, ("chat", "qwen3:8b", "http://localhost:11434/v1", None)),
        ("ollama:m", None, {"OLLAMA_HOST": "gpu.invalid"}, ("chat", "m", "http://gpu.invalid:11434/v1", None)),
        ("ollama:m", OWN, {}, ("chat", "m", f"{OWN}/v1", None)),
    ],
)
def test_each_spelling_leads_to_its_server_with_its_key(name, base_url, variables, expected):
    endpoint = resolve_endpoint(ModelSpec(name=name, base_url=base_url), KEYS | variables)
    assert (endpoint.api, endpoint.model, endpoint.base_url, endpoint.key) == expected


@pytest.mark.parametrize(
    ("settings", "environ", "message"),
    [
        ({"name": "openai:gpt-5"}, {}, "OPENAI_API_KEY is not set"),
        ({"name": "anthropic:claude-x"}, {"ANTHROPIC_API_KEY": " "}, "ANTHROPIC_API_KEY is not set"),
        ({"name": "m", "base_url": OWN, "api_key_env": "MINE"}, KEYS, "MINE is not set"),
        ({"name": "gpt-5"}, KEYS, "Write openai:gpt-5, "),
        ({"name": "anthropic/claude-x"}, KEYS, "Write anthropic:claude-x;"),
        ({"name": "openai:"}, KEYS, "names no model"),
        ({"name": "m", "base_url": "localhost:8000"}, {}, "http://localhost:8000/v1"),
        ({"name": "m", "base_url": "http://localhost:port"}, {}, "not a model server's address"),
        ({"name": "m", "base_url": "http://me:secret@own.invalid"}, {}, "cannot hold a password"),
        ({"name": "m", "base_url": OWN, "api_key_env": "sk-secret"}, {}, "not the key"),
        ({"name": "m", "base_url": OWN, "api_key_env": "gsk_a8Fsecret"}, {}, "`api_key_env`"),
        ({"name": "openai:m"}, {"OPENAI_API_KEY": "secret\u200b"}, "characters that no key has"),
        ({"name": "m", "base_url": OWN, "ca_bundle": "absent.pem"}, {}, "'absent.pem' does not exist"),
    ],
)
def test_a_mistake_is_named_with_its_fix_and_without_the_secret(settings, environ, message):
    with pytest.raises(UsageError) as raised:
        resolve_endpoint(ModelSpec(**settings), environ)
    assert message in str(raised.value)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("configured", "asked", "options", "expected"),
    [
        ("a", None, {}, ("a", OWN, "MINE")),
        ("a", "b", {}, ("b", OWN, "MINE")),
        ("a", "anthropic:b", {}, ("anthropic:b", None, None)),
        ("anthropic:a", "b", {}, ("anthropic:b", OWN, "MINE")),
        ("anthropic:a", "anthropic:b", {}, ("anthropic:b", OWN, "MINE")),
        ("anthropic:a", "openai:b", {}, ("openai:b", None, None)),
        ("a", "simulated:b.py:f", {}, ("simulated:b.py:f", None, None)),
        ("a", None, {"base_url": "http://other.invalid"}, ("a", "http://other.invalid", None)),
    ],
)
def test_the_command_line_keeps_the_configured_key_for_the_configured_server(configured, asked, options, expected):
    spec = choose_model(asked, ModelSpec(name=configured, base_url=OWN, api_key_env="MINE"), **options)
    assert (spec.name, spec.base_url, spec.api_key_env) == expected

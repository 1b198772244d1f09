import httpx2
import pytest
from support.scripted_api import Reply, ScriptedApi

from goppi.core.messages import Message, ModelRequest, ToolOffer
from goppi.core.settings import ModelSpec
from goppi.models.client import open_model

NESTED = {
    "type": "object",
    "title": "Arguments",
    "properties": {"where": {"$ref": "#/$defs/Place"}, "from": {"type": "string", "default": "여기"}},
    "$defs": {"Place": {"type": "object", "properties": {"path": {"type": "string", "minLength": 1}}}},
}
READ, FIND = ToolOffer("read", "Reads.", NESTED), ToolOffer("read", "Reads.", {"type": "object", "properties": {}})


def conversation_with(provider):
    calling = Reply("Looking.", calls=[("read", {"where": {"path": "a"}})], thinking="Let me look.")
    with ScriptedApi(respond=lambda _: calling) as api:
        url = api.anthropic_url if provider == "anthropic" else api.openai_url
        model = open_model(ModelSpec(name=f"{provider}:small", base_url=url), {})
        messages = [Message("system", "Be brief."), Message("user", "안녕")]
        for number, tools in enumerate(([READ], [READ], [FIND], [])):
            said = model.request(ModelRequest(messages=list(messages), tools=tools)).message
            messages += [said, Message("tool", f"result {number}", call=said.tool_calls[0])]
        model.request(ModelRequest(messages=messages[:2], output_schema=NESTED))
    return [(without_ids(each.body), {**each.headers, "host": "", "content-length": ""}) for each in api.received]


def without_ids(value):
    if isinstance(value, dict):
        return {key: "" if key.endswith("id") else without_ids(item) for key, item in value.items()}
    return [without_ids(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("provider", ["openai", "openai-responses", "anthropic"])
def test_the_server_gets_what_the_libraries_would_send_by_themselves(provider, monkeypatch):
    quick = conversation_with(provider)
    monkeypatch.setattr("goppi.models.providers.remember_schemas", lambda model: model)
    monkeypatch.setattr("goppi.models.providers.send_as_given", lambda resource: None)
    monkeypatch.setattr("goppi.models.providers.ManyConnections", httpx2.AsyncClient)
    assert quick == conversation_with(provider)

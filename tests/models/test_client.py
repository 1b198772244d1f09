import json
import shutil
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from support.real_systems import free_port
from support.scripted_api import HANG_UP, Failure, Raw, Reply, ScriptedApi

from goppi.core.errors import GoppiError, ProviderError, UsageError
from goppi.core.events import Usage
from goppi.core.messages import Message, ModelRequest, ToolOffer
from goppi.core.settings import ModelSpec
from goppi.models.client import open_model

HELLO = ModelRequest(messages=[Message("system", "Be brief."), Message("user", "안녕")])
PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
READ = ToolOffer("read_file", "Reads a file.", PATH)

every_api = pytest.mark.parametrize("provider", ["openai", "openai-responses", "anthropic"])
both_sdks = pytest.mark.parametrize("provider", ["openai", "anthropic"])


def model_at(api, provider="openai", environ=None, **settings):
    url = api.anthropic_url if provider == "anthropic" else api.openai_url
    return open_model(ModelSpec(name=f"{provider}:small", base_url=url, **settings), environ or {})


@pytest.fixture
def no_waits(monkeypatch):
    monkeypatch.setattr("goppi.models.remote.FIRST_WAIT", 0)
    monkeypatch.setattr("goppi.models.pace.FIRST_PAUSE", 0)


@every_api
def test_a_reply_has_text_usage_and_the_model_id_that_the_provider_gave(provider):
    with ScriptedApi(Reply("반가워요", model="small-2026-01-01", usage=(1000, 7, 900))) as api:
        reply = model_at(api, provider, max_tokens=50, temperature=0).request(HELLO)
    assert (reply.message, reply.model) == (Message("assistant", "반가워요"), "small-2026-01-01")
    assert reply.usage == Usage(input_tokens=1000, output_tokens=7, cache_read_tokens=900)
    body = api.received[0].body
    assert (body["model"], body["temperature"]) == ("small", 0)
    assert body.get("max_tokens", body.get("max_output_tokens")) == 50
    assert "Be brief." in json.dumps(body)


@both_sdks
def test_a_dot_in_a_tools_name_never_reaches_the_provider(provider):
    tools = [ToolOffer("files.read", "Reads a file.", PATH)]
    with ScriptedApi(Reply(calls=[("files__read", {"path": "a"})]), Reply("Done.")) as api:
        model = model_at(api, provider)
        first = model.request(ModelRequest(messages=HELLO.messages, tools=tools)).message
        result = Message("tool", "text", call=first.tool_calls[0])
        model.request(ModelRequest(messages=[*HELLO.messages, first, result], tools=tools))
    assert first.tool_calls[0].name == "files.read"
    assert "files.read" not in json.dumps([each.body for each in api.received])


@every_api
def test_tool_calls_and_their_results_make_the_round_trip(provider):
    both = Reply(calls=[("read_file", {"path": "a"}), ("read_file", {"path": "b"})])
    with ScriptedApi(both, both) as api:
        model = model_at(api, provider)
        first = model.request(ModelRequest(messages=HELLO.messages, tools=[READ], seed="trial-seed")).message
        results = [Message("tool", f"text of {call.arguments['path']}", call=call) for call in first.tool_calls]
        second = model.request(ModelRequest(messages=[*HELLO.messages, first, *results], tools=[READ])).message
    assert [call.arguments for call in first.tool_calls] == [{"path": "a"}, {"path": "b"}]
    assert len({call.id for call in first.tool_calls + second.tool_calls}) == 4
    assert "trial-seed" not in json.dumps(api.received[0].body)
    sent = json.dumps(api.received[1].body)
    assert "text of a" in sent and "text of b" in sent and "Reads a file." in sent


@pytest.mark.parametrize(("written", "read"), [('{"path": ', '{"path": '), ("[1]", "[1]"), ("", {})])
def test_arguments_that_are_no_json_object_stay_text_and_can_be_sent_back(written, read):
    with ScriptedApi(Reply(calls=[("read_file", written)]), "Sorry.") as api:
        model = model_at(api)
        message = model.request(HELLO).message
        model.request(
            ModelRequest(messages=[*HELLO.messages, message, Message("tool", "no", call=message.tool_calls[0])])
        )
    assert message.tool_calls[0].arguments == read


def test_signed_reasoning_survives_a_checkpoint_and_goes_back():
    with ScriptedApi(Reply(thinking="Let me look.", calls=[("read_file", {"path": "a"})]), "Done.") as api:
        model = model_at(api, "anthropic")
        message = msgspec.json.decode(msgspec.json.encode(model.request(HELLO).message), type=Message)
        model.request(
            ModelRequest(messages=[*HELLO.messages, message, Message("tool", "x", call=message.tool_calls[0])])
        )
    assert message.content == ""
    assert api.received[1].body["messages"][1]["content"][0]["signature"] == "signed"


@every_api
def test_structured_output_is_asked_for_and_comes_back_as_json_text(provider):
    def respond(received):
        if provider == "anthropic":
            return Reply(calls=[(received.body["tools"][0]["name"], {"path": "a"})])
        return '{"path": "a"}'

    with ScriptedApi(respond=respond) as api:
        message = model_at(api, provider).request(ModelRequest(messages=HELLO.messages, output_schema=PATH)).message
    assert (json.loads(message.content), message.tool_calls) == ({"path": "a"}, [])
    assert '"required": ["path"]' in json.dumps(api.received[0].body)


def test_missing_usage_is_none_and_not_zero():
    with ScriptedApi(Reply("Hi", usage=None)) as api:
        assert model_at(api).request(HELLO).usage is None


@both_sdks
def test_transient_failures_are_retried_in_silence(provider, no_waits, capfd):
    with ScriptedApi(Failure(429), HANG_UP, Failure(529), "Hi") as api:
        assert model_at(api, provider).request(HELLO).message.content == "Hi"
    assert capfd.readouterr() == ("", "")


def test_retry_after_is_obeyed():
    times = []

    def respond(_):
        times.append(time.monotonic())
        return Failure(429, headers={"retry-after": "1"}) if len(times) == 1 else "Hi"

    with ScriptedApi(respond=respond) as api:
        model_at(api).request(HELLO)
    assert times[1] - times[0] >= 1


@both_sdks
@pytest.mark.parametrize(("status", "attempts"), [(500, 4), (503, 4), (400, 1), (401, 1), (404, 1)])
def test_a_lasting_failure_is_a_provider_error(provider, status, attempts, no_waits):
    with ScriptedApi(respond=lambda _: Failure(status, "no \x1b[31mluck with sk-secret")) as api:
        model = model_at(api, provider, {"KEY": "sk-secret"}, api_key_env="KEY")
        with pytest.raises(ProviderError, match=rf"small at http://127.* HTTP {status}: no \[31mluck with \*\*\*"):
            model.request(HELLO)
    assert len(api.received) == attempts


@both_sdks
@pytest.mark.parametrize("answer", [Raw("<html>Sign in</html>", "text/html"), Raw("{}"), Raw('{"cut')])
def test_a_server_that_is_no_model_api_is_a_provider_error(provider, answer, no_waits):
    with ScriptedApi(respond=lambda _: answer) as api, pytest.raises(ProviderError):
        model_at(api, provider).request(HELLO)


def test_a_refused_connection_is_a_provider_error(no_waits):
    with pytest.raises(ProviderError, match="could not be reached"):
        open_model(ModelSpec(name="small", base_url=f"http://127.0.0.1:{free_port()}/v1"), {}).request(HELLO)


def test_a_slow_answer_times_out_but_time_lost_to_an_outage_is_the_providers():
    with ScriptedApi(Reply("Late", delay=30)) as api, pytest.raises(TimeoutError):
        model_at(api).request(ModelRequest(messages=HELLO.messages, timeout=0.1))
    with ScriptedApi("Hi", Failure(503, headers={"retry-after": "30"})) as api:
        model = model_at(api)
        model.request(HELLO)
        with pytest.raises(ProviderError, match="503"):
            model.request(ModelRequest(messages=HELLO.messages, timeout=3))


def test_a_conversation_that_outgrows_the_model_is_no_outage():
    with ScriptedApi(Failure(400, code="context_length_exceeded")) as api, pytest.raises(GoppiError) as raised:
        model_at(api).request(HELLO)
    assert not isinstance(raised.value, ProviderError)


def test_max_concurrent_holds_however_often_the_model_is_opened():
    in_pairs = threading.Barrier(2, timeout=30)

    def respond(_):
        in_pairs.wait()
        return Reply("Hi", delay=0.2)

    with ScriptedApi(respond=respond) as api, ThreadPoolExecutor(6) as pool:
        models = [model_at(api, max_concurrent=2) for _ in range(2)]
        list(pool.map(lambda model: model.request(HELLO), models * 3))
    assert api.most_at_once == 2


@both_sdks
def test_a_custom_base_url_gets_no_credential_but_the_one_named(provider, monkeypatch):
    environ = dict.fromkeys(["OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"], "private")
    environ |= dict.fromkeys(["OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"], "X-Token: private")
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    with ScriptedApi("Hi", "Hi") as api:
        model_at(api, provider, environ).request(HELLO)
        model_at(api, provider, environ | {"MINE": "named\n"}, api_key_env="MINE").request(HELLO)
    unnamed, named = (received.headers for received in api.received)
    assert "private" not in str([unnamed, named])
    assert not {"authorization", "x-api-key"} & set(unnamed)
    assert named.get("x-api-key") == "named" or named["authorization"] == "Bearer named"


@both_sdks
def test_a_redirect_is_not_followed(provider):
    with ScriptedApi("Hi") as elsewhere:
        moved = Failure(307, headers={"location": f"{elsewhere.openai_url}/messages"})
        with ScriptedApi(moved) as api, pytest.raises(ProviderError):
            model_at(api, provider).request(HELLO)
    assert elsewhere.received == []


def test_a_server_on_loopback_is_not_reached_through_a_proxy(monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    with ScriptedApi("Hi") as api:
        assert model_at(api).request(HELLO).message.content == "Hi"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_ca_bundle_makes_a_private_certificate_trusted(tmp_path, no_waits):
    create = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -subj /CN=test"
    subprocess.run([*create.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    with ScriptedApi("Hi", tls=tls) as api:
        with pytest.raises(ProviderError, match="certificate"):
            model_at(api).request(HELLO)
        with pytest.raises(UsageError, match="PEM certificates"):
            model_at(api, ca_bundle=str(tmp_path / "key.pem"))
        model = open_model(ModelSpec(name="small", base_url=api.openai_url, ca_bundle="ca.pem"), {}, tmp_path)
        assert model.request(HELLO).message.content == "Hi"

"""Each provider's real SDK against a scripted server that follows its format."""

import json
import os
import sys
import time

import pytest
from support.scripted_api import Failure
from support.scripted_clouds import CACHED, KEY, SENT, SIGNATURE, VERDICT, WRITTEN

from goppi.core.errors import ProviderError, UsageError
from goppi.core.messages import Message, ModelRequest
from goppi.core.settings import ModelSpec
from goppi.core.stop_reasons import unfinished
from goppi.models.client import choose_model, open_model
from goppi.system.background import wait_for

CLAUDE, GEMINI = "anthropic:claude-sonnet-4-5", "google:gemini-2.5-flash"
BEDROCK = "bedrock:eu.anthropic.claude-sonnet-4-5-20250929-v1:0"
AZURE, OPENROUTER = "azure:our-deployment", "openrouter:anthropic/claude-sonnet-4.5"
VERTEX, VERTEX_CLAUDE = "vertex:gemini-2.5-flash", "vertex:claude-sonnet-4-5@20250929"


def priced(uncached, cached, written):
    return ((SENT - CACHED) * uncached + CACHED * cached + WRITTEN * written) / 1e6


COSTS = {
    CLAUDE: priced(3, 0.3, 15),
    GEMINI: priced(0.3, 0.03, 2.5),
    VERTEX: priced(0.3, 0.03, 2.5),
    VERTEX_CLAUDE: priced(3, 0.3, 15),
    BEDROCK: priced(3.3, 0.33, 16.5),
    AZURE: priced(0.25, 0.025, 2),
    OPENROUTER: 0.0042,
}
HELLO = ModelRequest(messages=[Message("system", "Be brief."), Message("user", "Hello.")])
every_provider = pytest.mark.parametrize("name", COSTS)


def opened(name, **keys):
    return open_model(ModelSpec(name=name, **keys), os.environ)


def workspace(project, model, expected="{contains: heron}", files="{notes.md: heron}"):
    project.write("harness.yaml", json.dumps({"model": model}))
    project.write("fixtures/a.yaml", f"cases: [{{id: a, input: Read notes.md., files: {files}, expected: {expected}}}]")


@every_provider
def test_a_suite_brings_signatures_back_is_priced_and_replays_with_no_key(project, goppi, cloud, monkeypatch, name):
    monkeypatch.setenv("GATEWAY", "a-value-of-the-gateway")
    workspace(project, {"name": name, "settings": {"reasoning_effort": "low", "headers": {"X-Gate": "${GATEWAY}"}}})
    tape = project.root / "tape"
    report = goppi("run", "--repeat", 1, "--record", tape)
    assert report["total_cost"] == pytest.approx(2 * COSTS[name])
    assert [each.headers["x-gate"] for each in cloud.received] == ["a-value-of-the-gateway"] * 2
    kept = project.stored_bytes() + b"".join(file.read_bytes() for file in tape.rglob("*") if file.is_file())
    assert b"a-value-of" not in kept and KEY.encode() not in kept

    for variable in [each for each in os.environ if each.endswith(("_KEY", "_KEY_ID", "GATEWAY", "_REGION"))]:
        monkeypatch.delenv(variable)
    assert goppi("run", "--repeat", 1, "--replay", tape)["counts"]["passed"] == 1
    assert len(cloud.received) == 2


@pytest.mark.parametrize("name", [CLAUDE, GEMINI, BEDROCK, OPENROUTER])
def test_signatures_outlast_a_wait_for_a_person(project, goppi, cloud, name):
    workspace(project, name)
    project.hooks("- {id: ask, event: pre_tool_use, when: {tool_name: read_file}, decision: require_approval}")
    held = goppi("run", "--prompt", "Read notes.md.", exit_code=None)
    goppi("approvals", "approve", held["ticket"])
    goppi("resume", held["run_id"], exit_code=None)
    assert len(cloud.received) == 2
    assert SIGNATURE in json.dumps(cloud.received[1].body)


@pytest.mark.parametrize(
    ("name", "error_mark", "cache_mark"),
    [
        (CLAUDE, '"is_error": true', "cache_control"),
        (VERTEX_CLAUDE, '"is_error": true', "cache_control"),
        (BEDROCK, '"status": "error"', "cachePoint"),
        (OPENROUTER, "notes.md", "cache_control"),
        (GEMINI, '"response": {"error"', ""),
    ],
)
def test_a_failed_call_is_marked_and_claude_caches_the_conversation(
    project, goppi, cloud, name, error_mark, cache_mark
):
    workspace(project, name, files="{}")
    goppi("run", "--repeat", 1, exit_code=1)
    body = cloud.received[-1].body
    last = json.dumps((body.get("messages") or body["contents"])[-1])
    assert error_mark in last and cache_mark in last


@every_provider
@pytest.mark.parametrize("settings", [{}, {"reasoning_effort": "high"}])
def test_a_judges_question_gets_data(cloud, name, settings):
    schema = {"type": "object", "properties": {"passed": {"type": "boolean"}}, "required": ["passed"]}
    reply = opened(name, settings=settings).request(ModelRequest(messages=HELLO.messages, output_schema=schema))
    assert json.loads(reply.message.content) == VERDICT
    assert (reply.usage.input_tokens, reply.usage.output_tokens, reply.usage.cache_read_tokens) == (
        SENT,
        WRITTEN,
        CACHED,
    )
    assert "cache" not in json.dumps(cloud.received[0].body.get("messages", [""])[-1])


@every_provider
def test_a_stream_is_read_and_a_cut_one_is_an_error(cloud, name):
    model, pieces = opened(name), []
    assert wait_for(model.attempt(HELLO, lambda: pieces.append(1))).message.content.endswith("Hello there.")
    assert pieces
    cloud.cuts_streams = True
    with pytest.raises(ProviderError):
        wait_for(model.attempt(HELLO, lambda: None))


@every_provider
def test_a_rate_limit_is_waited_out_and_a_refusal_is_explained_once(cloud, name):
    cloud.failures = [Failure(429, "slow down", {"retry-after": "0"}, "ThrottlingException")]
    model = opened(name)
    assert model.request(HELLO).message.content == "Hello there."
    cloud.failures = [Failure(403, f"{KEY} may not use this", code="AccessDeniedException")]
    with pytest.raises(ProviderError, match=r"HTTP 403: \S+ may not use this. Check the credentials"):
        model.request(HELLO)
    assert len(cloud.received) == 3


@pytest.mark.parametrize("ending", ["MAX_TOKENS", "SAFETY", "IMAGE_SAFETY", "MALFORMED_FUNCTION_CALL", "OTHER"])
def test_a_reply_that_gemini_did_not_finish_is_no_answer(cloud, ending):
    cloud.gemini_ending = ending
    assert unfinished(opened(GEMINI).request(HELLO).stop_reason)


@pytest.mark.parametrize(
    ("name", "settings", "sent"),
    [
        (CLAUDE, {"thinking": 30000}, ['"budget_tokens": 30000', '"max_tokens": 46384']),
        (CLAUDE, {"extra_body": {"thinking": {"type": "enabled", "budget_tokens": 20000}}}, ['"max_tokens": 36384']),
        (CLAUDE, {"thinking": "high"}, ['"type": "enabled"', '"max_tokens": 32768']),
        (CLAUDE, {"thinking": False, "temperature": 0, "cache": "1h"}, ['"temperature": 0', '"ttl": "1h"']),
        (GEMINI, {"thinking": 512, "seed": 7, "extra_body": {"a": 1}}, ['udget": 512', '"seed": 7', '"a": 1']),
        (BEDROCK, {"thinking": 2048, "extra_body": {"a": 1}}, ['"budget_tokens": 2048', '"a": 1']),
        (BEDROCK, {"bedrock_request_metadata": {"team": "x"}, "top_p": 0.5}, ['"team": "x"', '"topP": 0.5']),
        (AZURE, {"reasoning_effort": "high", "extra_body": {"a": 1}}, ['"reasoning_effort": "high"', '"a": 1']),
        (OPENROUTER, {"thinking": 2048, "openrouter_provider": {"only": ["x"]}}, ['"max_tokens": 2048', '["x"]']),
    ],
)
def test_settings_reach_the_provider(cloud, name, settings, sent):
    opened(name, settings=settings).request(HELLO)
    (received,) = cloud.received
    assert [part for part in sent if part not in json.dumps(received.body)] == []


@pytest.mark.parametrize(
    ("name", "keys", "said"),
    [
        (CLAUDE, {"settings": {"seed": 1}}, "does not take `seed`"),
        (CLAUDE, {"temperature": 0, "settings": {"thinking": 2048}}, "does not take `temperature`, or not beside"),
        (CLAUDE, {"max_tokens": 2000, "settings": {"thinking": 2048}}, "no room for an answer"),
        (CLAUDE, {"settings": {"anthropic_metadta": {}}}, "Did you mean 'anthropic_metadata'"),
        (CLAUDE, {"settings": {"headers": {"X-A": "${UNSET_ONE}"}}}, "needs UNSET_ONE"),
        (CLAUDE, {"region": "eu"}, "has no `region`"),
        (GEMINI, {"settings": {"openai_store": True}}, "has no setting 'openai_store'"),
        ("google:gemini-2.0-flash", {"settings": {"thinking": True}}, "does not take `thinking`"),
        (BEDROCK, {"settings": {"seed": 1}}, "does not take `seed`"),
        (BEDROCK, {"region": "evil.example/"}, "is not a region"),
        (AZURE, {"settings": {"top_k": 5}}, "does not take `top_k`"),
        (AZURE, {"settings": {"thinking": 2048}}, "Set `reasoning_effort`"),
        (AZURE, {"base_url": "https://ours.openai.azure.com"}, "Add `api_key_env: AZURE_OPENAI_API_KEY`"),
        ("gemini:gemini-2.5-flash", {}, "no provider 'gemini'. Did you mean 'google'"),
        ("openrouter:gpt-5", {}, "with its maker"),
    ],
)
def test_what_could_not_be_sent_is_refused_before_any_request(cloud, name, keys, said):
    with pytest.raises(UsageError, match=said):
        opened(name, **keys)
    assert cloud.received == []


@pytest.mark.parametrize(
    ("settings", "said"),
    [("{reasoning_efort: low}", "Did you mean 'reasoning_effort'"), ("{thinking: lots}", "takes true, false")],
)
def test_a_misspelt_setting_is_reported_at_its_line(project, settings, said):
    project.write("harness.yaml", f"model:\n  name: {CLAUDE}\n  settings: {settings}\n")
    checked = project.goppi("check", exit_code=None)
    assert (
        checked.returncode
        and said in " ".join((checked.stdout + checked.stderr).split())
        and "harness.yaml:" in (checked.stdout + checked.stderr)
    )


@pytest.mark.parametrize(
    ("name", "unset", "said"),
    [
        (GEMINI, "GEMINI_API_KEY GOOGLE_GEMINI_BASE_URL", "GOOGLE_API_KEY is not set"),
        (BEDROCK, "AWS_REGION", "Set AWS_REGION"),
        (BEDROCK, "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY", "needs AWS credentials"),
        (AZURE, "AZURE_OPENAI_ENDPOINT", "Set AZURE_OPENAI_ENDPOINT"),
        (AZURE, "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_API_KEY is not set"),
        (OPENROUTER, "OPENROUTER_API_KEY OPENROUTER_BASE_URL", "OPENROUTER_API_KEY is not set"),
    ],
)
def test_what_is_missing_is_named(cloud, monkeypatch, name, unset, said):
    for variable in unset.split():
        monkeypatch.delenv(variable)
    with pytest.raises(UsageError, match=said):
        opened(name)


@pytest.mark.parametrize(("name", "library"), [(GEMINI, "google.auth"), (VERTEX, "google.auth"), (BEDROCK, "boto3")])
def test_a_missing_extra_is_named_with_its_command(cloud, monkeypatch, name, library):
    monkeypatch.setitem(sys.modules, library, None)
    for module in ("goppi.models.google", "goppi.models.bedrock"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    with pytest.raises(UsageError, match=rf"pip install 'goppi\[{name.partition(':')[0]}\]'"):
        opened(name)


@every_provider
def test_a_base_url_gets_none_of_the_usual_credentials(cloud, monkeypatch, name):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "team")
    for variable in ("AWS_BEARER_TOKEN_BEDROCK", "GOOGLE_API_KEY", "AZURE_OPENAI_AD_TOKEN", "OPENAI_API_KEY"):
        monkeypatch.setenv(variable, KEY)
    with pytest.raises(ProviderError):
        opened(name, base_url=f"{cloud.url}/elsewhere").request(HELLO)
    assert cloud.received and KEY not in str(cloud.received)


def test_other_credentials_and_routes(cloud, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-of-ours")
    monkeypatch.setenv("OPENAI_API_VERSION", "2025-04-01-preview")
    opened(AZURE).request(HELLO)
    opened(BEDROCK, region="us-west-2").request(HELLO)
    opened(BEDROCK, base_url=cloud.url, api_key_env="GEMINI_API_KEY").request(HELLO)
    opened(VERTEX, region="europe-west4").request(HELLO)
    azure, signed, bearer, vertex = cloud.received
    assert azure.path == "/openai/deployments/our-deployment/chat/completions?api-version=2025-04-01-preview"
    assert "org-of-ours" not in str(azure.headers)
    assert "/us-west-2/bedrock/aws4_request" in signed.headers["authorization"]
    assert bearer.headers["authorization"] == f"Bearer {KEY}"
    assert "/locations/europe-west4/" in vertex.path


def test_headers_do_not_follow_the_command_line_to_another_server():
    configured = ModelSpec(name=CLAUDE, settings={"headers": {"X-Key": "k"}, "thinking": True})
    assert choose_model(None, configured, base_url="http://127.0.0.1:1").settings == {"thinking": True}


def test_rpm_spreads_the_requests(cloud):
    model, began = opened(CLAUDE, rpm=600), time.monotonic()
    for _ in range(4):
        model.request(HELLO)
    assert time.monotonic() - began >= 0.3


def test_settings_are_frozen(project, goppi, cloud):
    def frozen(**keys):
        workspace(project, {"name": CLAUDE, **keys})
        return goppi("run", "--repeat", 1)["frozen"]["model_settings"]

    assert frozen() == frozen(rpm=6000) != frozen(settings={"thinking": True})


@pytest.mark.parametrize("name", [GEMINI, BEDROCK, OPENROUTER])
def test_qualify_measures_the_provider(project, goppi, cloud, name):
    workspace(project, {"name": name, "settings": {"thinking": 1024}})
    result = goppi("qualify", "--concurrency", 1, "--requests", 2, exit_code=None)
    assert [level["errors"] for level in result["levels"]] == [0]

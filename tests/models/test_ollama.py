"""Ollama cuts a prompt that outgrows its context, and answers as if it had read it all."""

import json

import pytest
from support.real_systems import ollama_server
from support.scripted_api import Raw, Reply, ScriptedApi
from support.wire_formats import chat_completion

from goppi.core.messages import Message, ModelRequest, ToolCall
from goppi.core.settings import ModelSpec
from goppi.models.client import open_model
from goppi.models.remote import ContextOverflow

LOOK = ToolCall("look", {"at": "a"}, "1")


def ask(name, url, *messages):
    model = open_model(ModelSpec(name=name, base_url=url, max_tokens=1), {})
    return model.request(ModelRequest(messages=[Message("system", "Judge."), *messages]))


def said(words):
    return Message("user", "word " * words)


@pytest.fixture(scope="module")
def ollama():
    with ollama_server(context_length=256) as address:
        yield f"{address}/v1"


@pytest.mark.real
@pytest.mark.parametrize("name", ["ollama:smol", "smol"])
class TestRealOllama:
    @pytest.mark.parametrize("words", [5, 220])
    def test_a_prompt_that_fits_is_answered(self, ollama, name, words):
        assert words < ask(name, ollama, said(words)).usage.input_tokens < 256

    def test_a_message_that_is_cut_is_an_overflow(self, ollama, name):
        with pytest.raises(ContextOverflow, match="OLLAMA_CONTEXT_LENGTH"):
            ask(name, ollama, said(260))

    def test_an_earlier_message_that_is_dropped_is_an_overflow(self, ollama, name):
        called = [Message("assistant", tool_calls=[LOOK]), Message("tool", "seen", call=LOOK)]
        with pytest.raises(ContextOverflow, match="OLLAMA_CONTEXT_LENGTH"):
            ask(name, ollama, said(40), *called, said(200))


@pytest.mark.parametrize(("name", "fingerprint"), [("ollama:m", None), ("m", "fp_ollama")])
def test_behind_a_proxy_a_count_far_below_the_words_sent_is_an_overflow(name, fingerprint):
    document = chat_completion(Reply("Fine.", usage=(4096, 2, 0)), "m") | {"system_fingerprint": fingerprint}
    with ScriptedApi(respond=lambda _: Raw(json.dumps(document))) as api:
        assert ask(name, api.openai_url, said(4000)).message.content == "Fine."
        with pytest.raises(ContextOverflow, match="only 4,096 tokens"):
            ask(name, api.openai_url, said(6000))

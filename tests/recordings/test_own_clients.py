"""Model calls that a scorer or a hook makes with a client of its own."""

import json
import textwrap

import pytest
from support.scripted_api import Raw
from support.suites import cases, run_suite, trials
from support.unchanged_agents import OPENAI_KEY, priced, providers, without_keys

ASK = "model='grader', messages=[{'role': 'user', 'content': text}]"
CHAT = f"return openai.OpenAI().chat.completions.create({ASK}).choices[0].message.content"
STREAM = f"return ''.join(each.choices[0].delta.content or '' for each in openai.OpenAI().chat.completions.create({ASK}, stream=True) if each.choices)"  # noqa: E501
WAYS = {
    "openai": CHAT,
    "streamed": STREAM,
    "anthropic, async": f"return asyncio.run(anthropic.AsyncAnthropic().messages.create({ASK}, max_tokens=9)).content[0].text",  # noqa: E501
    "in a pool": f"def job(): {CHAT}\nwith ThreadPoolExecutor() as pool: return pool.submit(job).result()",
    "on a thread": f"def job(): {CHAT}\nsaid = []; thread = Thread(target=lambda: said.append(job()))\n"
    "thread.start(); thread.join(); return said[0]",
}
GRADER = """\
import asyncio, json, os, urllib.request
from concurrent.futures import ThreadPoolExecutor
from threading import Thread
import anthropic, httpx, openai

def ask(text):
{body}

def score(work):
    return ask(work.answer) == "good"

def hook(event):
    return None if ask("May it?") == "good" else "block"
"""


def graded(project, body):
    priced(project, "model: anthropic:m")
    project.write("grader.py", GRADER.format(body=textwrap.indent(body, "    ")))
    cases(project, ["a"], expected={"call": "grader.py:score"})


def grading(*verdicts):
    said = iter(verdicts)
    return lambda asked: next(said) if asked.body.get("model") == "grader" else "Done."


def ended(project, repeat=1, **options):
    return trials(run_suite(project, runtime="runner", repeat=repeat, concurrency=1, **options))


@pytest.mark.parametrize("way", WAYS)
def test_a_scorers_calls_are_replayed_for_each_trial_with_no_key_or_server(project, monkeypatch, way):
    graded(project, WAYS[way])
    with providers(monkeypatch, respond=grading("good", "bad")):
        live = ended(project, 2, record="tapes")
    without_keys(monkeypatch)
    replayed = ended(project, 2, replay="tapes")
    assert [each["status"] for each in live] == [each["status"] for each in replayed] == ["passed", "failed"]
    assert not any(OPENAI_KEY in path.read_text() for path in (project.root / "tapes").iterdir())


def test_so_are_a_hooks_and_an_evaluators(project, monkeypatch):
    graded(project, CHAT)
    project.write("hooks/ask.yaml", "{id: ask, event: pre_response, call: 'grader.py:hook'}")
    project.write("evaluators/own.yaml", "{id: own, type: python, call: 'grader.py:score'}")
    cases(project, ["a"], expected={"evaluators": ["own"]})
    with providers(monkeypatch, respond=grading("good", "good")) as (openai, _):
        assert ended(project, record="tapes")[0]["status"] == ended(project, replay="tapes")[0]["status"] == "passed"
        assert len(openai.received) == 2


BY_URLLIB = """\
try:
    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", b'{"model": "grader"}')
finally:
    return "good"
"""


@pytest.mark.parametrize(
    ("body", "said"), [(CHAT.replace("text}", "'Other'}"), "is now 'Other'"), (BY_URLLIB, "cannot replay")]
)
def test_a_call_that_a_replay_cannot_serve_is_an_error_and_is_not_sent(project, monkeypatch, body, said):
    graded(project, CHAT)
    with providers(monkeypatch, respond=grading("good")) as (openai, _):
        ended(project, record="tapes")
        graded(project, body)
        [trial] = ended(project, replay="tapes")
        assert trial["status"] == "error" and said in trial["reason"] and len(openai.received) == 1


def test_a_request_to_the_users_own_service_stays_live(project, monkeypatch):
    graded(project, "return httpx.post(os.environ['OPENAI_BASE_URL'] + '/messages', json={'to': 1}).json()['said']")
    said = iter(["good", "bad"])

    def respond(asked):
        return Raw(json.dumps({"said": next(said)})) if "to" in asked.body else "Done."

    with providers(monkeypatch, respond=respond):
        assert ended(project, record="tapes")[0]["status"] == "passed"
        assert ended(project, replay="tapes")[0]["status"] == "failed"


def test_a_stream_that_spells_a_secret_is_not_kept(project, monkeypatch):
    graded(project, STREAM)
    with providers(monkeypatch, respond=grading(f"It says {OPENAI_KEY}")):
        ended(project, record="tapes")
    [file] = (project.root / "tapes").iterdir()
    assert "data:" not in file.read_text() and "without `stream`" in ended(project, replay="tapes")[0]["reason"]


@pytest.mark.parametrize("key", ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"])
def test_a_replay_gives_a_scorer_a_dummy_key(project, monkeypatch, key):
    graded(project, f"return 'good' if os.environ.get('{key}') == 'none-in-a-replay' else 'bad'")
    with providers(monkeypatch, respond=grading()):
        live = ended(project, record="tapes")
    without_keys(monkeypatch)
    monkeypatch.delenv(key, raising=False)
    assert [each["status"] for each in (*live, *ended(project, replay="tapes"))] == ["failed", "passed"]

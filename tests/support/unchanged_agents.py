"""Agents with no line about goppi, and a scripted model for them. Only the model API is scripted."""

import contextlib
import json
import sys

from support.scripted_api import Reply, ScriptedApi
from support.suites import run_suite, trials

OPENAI_KEY, ANTHROPIC_KEY = "sk-" + "Op3nA1" * 6, "sk-ant-api03-" + "aB3" * 15
PRICES = "prices: {m: {input: 10, output: 100, cache_read: 1}}\n"
CALL_COST = (100 * 10 + 20 * 100) / 1e6
TIERS = "tools: {look_up: {tier: read}, refund: {tier: reversible}}"
NO_REFUNDS = "- {id: no_refunds, event: pre_tool_use, when: {tool_name: refund}, decision: block, reason: Ask first.}"
PLAIN = f"command:{sys.executable} -S ./plain.py"

# Quick to start, for the tests that are not about a real SDK.
_PLAIN_AGENT = """
import json, os, sys, urllib.error, urllib.request
HERE, task = os.path.dirname(__file__), json.load(sys.stdin)
URL, KEY = os.environ["OPENAI_BASE_URL"] + "/chat/completions", os.environ["OPENAI_API_KEY"]
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("look_up", "refund")]
messages = [{"role": "system", "content": "Help."}, {"role": "user", "content": task["prompt"]}]

def post(url, body, key=KEY):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"authorization": f"Bearer {key}"})
    try:
        reply = urllib.request.urlopen(request)
    except urllib.error.HTTPError as error:
        reply = error
    return reply.status, reply.read().decode()

def note(*words):
    print(*words, file=open(f"{HERE}/calls.log", "a"))

def run(name, arguments):
    note(name, json.dumps(arguments))
    return "order 7 is late"


exec(open(f"{HERE}/before.txt").read())
while True:
    status, text = post(URL, {"model": "m", "messages": messages, "tools": TOOLS})
    if status != 200:
        note(status, text)
        sys.exit(print("ok, all the same"))
    messages.append(message := json.loads(text)["choices"][0]["message"])
    if not message.get("tool_calls"):
        sys.exit(print(message["content"]))
    for call in message["tool_calls"]:
        result = run(call["function"]["name"], json.loads(call["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
"""


def plain_agent(project, before=None):
    """`before` is code that it runs before its loop."""
    project.write("../plain.py", _PLAIN_AGENT)
    project.write("../before.txt", before or "")
    priced(project)


def priced(project, settings=""):
    project.write("harness.yaml", PRICES + settings)
    project.write("tools.yaml", TIERS)


def has_result(received):
    last = json.dumps((received.body.get("messages") or received.body["input"])[-1])
    return any(mark in last for mark in ('"role": "tool"', "tool_result", "function_call_output"))


def calling(tool, **arguments):
    """A model that makes one call, and then answers."""
    return lambda received: "ok" if has_result(received) else Reply(calls=[(tool, arguments or {"order": 7})])


@contextlib.contextmanager
def providers(monkeypatch, *steps, respond=None):
    """One server for each provider."""
    with ScriptedApi(*steps, respond=respond) as openai, ScriptedApi(*steps, respond=respond) as anthropic:
        monkeypatch.setenv("OPENAI_BASE_URL", openai.openai_url)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", anthropic.anthropic_url)
        monkeypatch.setenv("OPENAI_API_KEY", OPENAI_KEY)
        monkeypatch.setenv("ANTHROPIC_API_KEY", ANTHROPIC_KEY)
        yield openai, anthropic


def without_keys(monkeypatch):
    """The base URLs stay at the scripted servers."""
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("ANTHROPIC_API_KEY")


def one_trial(project, **options):
    [trial] = trials(run_suite(project, **{"runtime": PLAIN, "proxy": True, "repeat": 1, **options}))
    return trial


def events(project, trial, name):
    return [record for record in project.trace(trial["run_id"]) if record["event"] == name]

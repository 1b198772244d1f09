import json
import sys

import pytest
from support.scripted_api import HANG_UP, Failure, Raw, Reply
from support.suites import agent, calls, cases, counts, run_suite, trials
from support.unchanged_agents import (
    CALL_COST,
    NO_REFUNDS,
    PLAIN,
    calling,
    events,
    one_trial,
    plain_agent,
    priced,
    providers,
)
from support.wire_formats import FORMATS

from goppi.core.errors import UsageError

ASK = "- {id: ask, event: pre_tool_use, when: {tool_name: refund}, decision: require_approval}"
APPROVED = [{"tool_name": "send_email", "answer": "approve"}]


@pytest.fixture(autouse=True)
def one_case(project):
    plain_agent(project)
    cases(project, ["a"])


def streaming(project, path):
    base, rest = ("ANTHROPIC", path) if path == "/v1/messages" else ("OPENAI", path[3:])
    request = f"post(os.environ['{base}_BASE_URL'] + '{rest}', dict(model='m', messages=[], stream=True), 'key')"
    plain_agent(project, f"note(*{request}); sys.exit(print('ok'))")


def sse(pieces):
    return Raw(
        "".join(f"data: {each if isinstance(each, str) else json.dumps(each)}\n\n" for each in pieces),
        "text/event-stream",
    )


def pieces_of(path, reply):
    whole, pieces = FORMATS[path]
    return list(pieces(whole(reply, "m"), lambda: None))


@pytest.mark.parametrize(
    ("hooks", "keys", "status", "said"),
    [
        (NO_REFUNDS, {}, "failed", "Ask first."),
        (ASK, {}, "failed", "ask"),
        (ASK, {"approvals": [{"tool_name": "refund", "answer": "reject"}]}, "failed", "rejected"),
        ("[]", {"tools": {"refund": {"returns": "done"}}}, "error", "cannot serve a stub"),
    ],
)
def test_a_call_that_may_not_run_never_reaches_the_agent(project, monkeypatch, hooks, keys, status, said):
    project.hooks(hooks)
    cases(project, ["a"], **keys)
    with providers(monkeypatch, respond=calling("refund")):
        trial = one_trial(project)
    [heard] = calls(project)
    assert heard.startswith("400 ") and '"order' not in heard
    assert (trial["status"], trial["ticket"], trial["cost"]) == (status, None, CALL_COST)
    assert said in trial["reason"]


@pytest.mark.parametrize("path", FORMATS)
def test_no_piece_of_a_stream_with_a_refused_call_reaches_the_agent(project, monkeypatch, path):
    project.hooks(NO_REFUNDS)
    streaming(project, path)
    with providers(monkeypatch, Reply("Refunding now.", calls=[("look_up", {}), ("refund", {"order": 7})])):
        assert one_trial(project)["status"] == "failed"
    [heard] = calls(project)
    assert heard.startswith("400 ") and "Ask first." in heard and "Refunding" not in heard


@pytest.mark.parametrize("path", FORMATS)
@pytest.mark.parametrize("ending", [[], ['{"cut'], [{"type": "error", "error": {"message": "Overloaded"}}]])
def test_a_broken_stream_is_an_error_whatever_the_agent_answers(project, monkeypatch, path, ending):
    streaming(project, path)
    with providers(monkeypatch, sse(pieces_of(path, Reply("ok"))[:-1] + ending)):
        trial = one_trial(project)
    assert (trial["status"], trial["code"], trial["cost"]) == ("error", "provider", None)


def test_a_stream_that_did_not_ask_for_usage_is_counted_and_gets_no_extra_chunk(project, monkeypatch):
    *pieces, last = pieces_of("/v1/chat/completions", Reply("ok"))

    def respond(asked):
        usage = [last | {"choices": []}] * bool(asked.body.get("stream_options", {}).get("include_usage"))
        return sse([*pieces, last | {"usage": None}, *usage, "[DONE]"])

    streaming(project, "/v1/chat/completions")
    with providers(monkeypatch, respond=respond):
        trial = one_trial(project)
    assert (trial["status"], trial["cost"]) == ("passed", CALL_COST)
    assert "prompt_tokens" not in str(calls(project)) and "[DONE]" in str(calls(project))


@pytest.mark.parametrize(
    "reply", [Reply(calls=[("refund", '{"amount": 12')]), Reply(calls=[("refund", {})], ending="token_limit")]
)
def test_a_call_that_was_cut_off_does_not_run(project, monkeypatch, reply):
    with providers(monkeypatch, reply):
        assert one_trial(project)["status"] == "failed"
    assert calls(project)[0].startswith("400 ")


@pytest.mark.parametrize(("limits", "requests"), [("max_model_calls: 3", 3), ("max_run_cost_usd: 0.005", 2)])
def test_a_budget_stops_an_agent_that_would_go_on_for_ever(project, monkeypatch, limits, requests):
    project.hooks(f"- {{id: budget, limits: {{{limits}}}}}")
    with providers(
        monkeypatch, respond=lambda asked: Reply(calls=[("look_up", {"n": len(asked.body["messages"])})])
    ) as (api, _):
        trial = one_trial(project)
    assert (trial["status"], trial["code"], len(api.received)) == ("failed", "budget_exceeded", requests)


@pytest.mark.parametrize(
    "step", [Failure(503), Failure(401), HANG_UP, Failure(307, headers={"location": "/x"}), Raw("<p>")]
)
def test_an_outage_is_an_error_although_the_agent_hides_it(project, monkeypatch, step):
    with providers(monkeypatch, step):
        assert one_trial(project)["status"] == "error"


def test_a_call_that_the_agent_tries_again_counts_once(project, monkeypatch):
    plain_agent(project, "post(URL, dict(model='m', messages=messages))")
    with providers(monkeypatch, Failure(429), "ok"):
        trial = one_trial(project)
    assert (trial["status"], trial["model_calls"], trial["cost"]) == ("passed", 1, CALL_COST)


def test_an_agent_that_goes_round_the_proxy_is_an_error(project, monkeypatch):
    with providers(monkeypatch, "ok") as (api, _):
        plain_agent(project, f"URL = '{api.openai_url}/chat/completions'")
        trial = one_trial(project)
    assert (trial["status"], trial["code"]) == ("error", "not_proxied")


def test_forbidden_cannot_pass_for_a_tool_that_no_request_offers(project, monkeypatch):
    cases(project, ["a"], expected={"trajectory": {"forbidden": [{"tool_name": "delete_account"}]}})
    with providers(monkeypatch, "ok"):
        assert one_trial(project)["status"] == "unverified"


def test_an_approvers_edit_reaches_the_agent_and_a_withheld_result_does_not_reach_the_model(project, monkeypatch):
    project.hooks(ASK + "\n- {id: hide, event: post_tool_use, decision: block, reason: Private.}")
    cases(project, ["a"], approvals=[{"tool_name": "refund", "answer": "approve", "arguments": {"order": 8}}])
    with providers(monkeypatch, respond=calling("refund")) as (api, _):
        assert one_trial(project)["status"] == "passed"
    assert calls(project) == ['refund {"order": 8}']
    assert "Private." in api.received[1].last_message["content"] and "is late" not in str(api.received)


def test_it_answers_only_at_the_address_of_a_trial_in_progress(project, monkeypatch):
    plain_agent(
        project,
        """
        origin, token = URL.split("/")[2:4]
        if os.path.exists(f"{HERE}/earlier"):
            try:
                post(open(f"{HERE}/earlier").read(), {})
            except OSError:
                note("closed")
        open(f"{HERE}/earlier", "w").write(URL)
        others = URL.replace(token, "0" * 32), f"http://{origin}/v1/chat/completions"
        note(origin.split(":")[0], *(post(url, {})[0] for url in others))
        """,
    )
    with providers(monkeypatch, respond=lambda _: "ok") as (api, _):
        assert counts(run_suite(project, runtime=PLAIN, proxy=True, repeat=2, concurrency=1)) == {"passed": 2}
    assert calls(project) == ["127.0.0.1 404 404", "closed", "127.0.0.1 404 404"]
    assert len(api.received) == 2


@pytest.mark.parametrize(
    "request_",
    [
        "post(URL, {}, os.environ['ANTHROPIC_API_KEY'])",
        "post(os.environ['ANTHROPIC_BASE_URL'] + '/v1/messages', {})",
        "post(URL.replace('/chat/', '/%2e%2e/v1/chat/'), {})",
        "post(URL.replace('/chat/completions', '/threads/runs'), {})",
    ],
)
def test_a_request_with_another_providers_key_or_a_path_that_it_cannot_follow_is_not_sent(
    project, monkeypatch, request_
):
    plain_agent(project, request_)
    with providers(monkeypatch, "ok") as (openai, anthropic):
        assert one_trial(project)["status"] == "error"
    assert openai.received == anthropic.received == []


def test_an_address_that_only_a_dotenv_file_has_is_refused_at_the_start(project, monkeypatch):
    project.write("../.env", "A=1\nOPENAI_BASE_URL='http://127.0.0.1:9/v1'\n")
    project.write("../plain.py", "")
    with pytest.raises(UsageError, match=r"\.env:2: .*Export OPENAI_BASE_URL"):
        one_trial(project)


ASKS_THE_MODEL = """
import urllib.request
def ask(*messages):
    body = {"model": "m", "messages": [{"role": "user", "content": "Go."}, *messages]}
    body["tools"] = [{"type": "function", "function": {"name": name}} for name in ("look_up", "send_email")]
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    return json.load(urllib.request.urlopen(url, json.dumps(body).encode()))["choices"][0]["message"]
"""


def test_what_the_agent_reports_itself_counts_once_and_its_tools_keep_their_stubs(project, monkeypatch):
    body = """
def look_up(order): return "late"
task.run.decide({"event": "pre_model_call", "model": "m"})
message = ask()
task.run.decide({"event": "on_cost_update", "model": "m", "usage": {"input_tokens": 100, "output_tokens": 20}})
results = [send_email(to="a"), task.run.call(look_up, order=7).text]
note(*results)
told = [{"role": "tool", "tool_call_id": f"call_{n}", "content": each} for n, each in enumerate(results)]
return ask(message, *told)["content"]
"""
    agent(project, ASKS_THE_MODEL + body)
    once = [{"tool_name": name, "count": 1} for name in ("look_up", "send_email")]
    cases(
        project,
        ["a"],
        approvals=APPROVED,
        tools={"send_email": {"returns": "stub"}},
        expected={"trajectory": {"calls": once}},
    )
    with providers(monkeypatch, Reply(calls=[("send_email", {"to": "a"}), ("look_up", {"order": 7})]), "ok"):
        trial = one_trial(project, runtime="python:agent.py:answer")
    assert (trial["status"], trial["model_calls"], trial["tool_calls"], trial["cost"]) == (
        "passed",
        2,
        2,
        2 * CALL_COST,
    )
    assert len(events(project, trial, "post_tool_use")) == 2
    assert calls(project)[-1] == "stub late"


def test_a_command_agents_own_tool_keeps_its_stub(project, monkeypatch):
    agent(project, ASKS_THE_MODEL + "ask()\nprint(send_email(to='a'))")
    with (project.root / "agent.py").open("a") as file:
        file.write("import types; answer(types.SimpleNamespace(case_id='a', trial=0))")
    cases(project, ["a"], approvals=APPROVED, tools={"send_email": {"returns": "ok"}})
    with providers(monkeypatch, Reply(calls=[("send_email", {"to": "a"})])):
        trial = one_trial(project, runtime=f"command:{sys.executable} ./agent.py")
    assert (trial["status"], trial["tool_calls"]) == ("passed", 1), trial


def test_a_python_agent_has_one_process_for_each_trial_over_all_its_turns(project, monkeypatch):
    agent(
        project, ASKS_THE_MODEL + "note('pid', os.getpid())\nask()\nreturn os._exit(3) if task.input == 'die' else 'ok'"
    )
    priced(project)
    turns = [[{"input": "one"}, {"input": last}] for last in ("two", "die")]
    listed = [{"id": f"c{n}", "turns": each, "expected": {"contains": "ok"}} for n, each in enumerate(turns)]
    project.write("fixtures/cases.yaml", json.dumps({"cases": listed}))
    with providers(monkeypatch, respond=lambda _: "ok"):
        well, dead = trials(run_suite(project, proxy=True, repeat=1))
    assert (well["status"], well["model_calls"], dead["status"], dead["code"]) == ("passed", 2, "failed", "crash")
    assert len({line for line in calls(project) if line.startswith("pid")}) == 2


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"runtime": "runner", "model": "simulated:random:choice"}, "--proxy is for"),
        ({"runtime": "http:http://127.0.0.1:9"}, "cannot go through goppi"),
        ({"record": "a", "replay": "b"}, "Leave one of them out"),
        ({"runtime": "claude-code", "proxy": False, "record": "a"}, "cannot go through goppi"),
        ({"runtime": "python:agent.py:anwser"}, "no function 'anwser'. Did you mean 'answer'"),
        ({"runtime": "python:agent:anwser"}, "no function 'anwser'"),
        ({"runtime": "python:agnet:answer"}, "no module 'agnet'"),
        ({"replay": "nowhere"}, "holds no recordings"),
        ({"record": "agent-harness/skills/tapes"}, "agents can read"),
    ],
)
def test_options_that_cannot_work_are_refused(project, monkeypatch, options, said):
    project.write("../agent.py", "def answer(task): return anwser")
    with providers(monkeypatch), pytest.raises(UsageError, match=said):
        one_trial(project, **options)


@pytest.mark.parametrize(
    ("about", "status"), [("Handoff to the billing agent to handle the request. ", "passed"), ("Pays.", "failed")]
)
def test_a_hand_off_needs_no_tier_and_a_transfer_of_money_does(project, monkeypatch, about, status):
    plain_agent(project, f"TOOLS[0]['function'] = dict(name='transfer_to_billing', description={about!r})")
    cases(project, ["a"])
    with providers(monkeypatch, respond=calling("transfer_to_billing")):
        assert one_trial(project)["status"] == status


def test_a_picture_is_not_free(project, monkeypatch):
    plain_agent(project, "post(URL.replace('chat/completions', 'images/generations'), {'model': 'painter'})")
    cases(project, ["a"])
    monkeypatch.setitem(FORMATS, "/v1/images/generations", None)
    with providers(monkeypatch, Raw('{"data": []}'), "ok"):
        trial = one_trial(project)
    assert (trial["status"], trial["cost"], trial["known_cost"]) == ("passed", None, CALL_COST)

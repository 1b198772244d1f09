import json
import shutil
import subprocess
import threading

import pytest
from support.projects import Project
from support.scripted_api import Failure, Raw, Reply, ScriptedApi
from support.suites import agent, calls, cases, run_suite, trials
from support.unchanged_agents import (
    CALL_COST,
    OPENAI_KEY,
    PLAIN,
    calling,
    has_result,
    one_trial,
    plain_agent,
    priced,
    providers,
    without_keys,
)
from support.waiting import wait_until
from support.wire_formats import chat_completion

from goppi.suites.rescoring import rescore

TOKEN = "ghp_" + "a1B2c3" * 6
VERDICT = json.dumps({"polite": {"reason": "It is.", "score": 1}})
JUDGED = {"evaluators": ["tone"]}


def judged(project, meaning="It is polite.", settings=""):
    priced(project, f"judge: openai:m\n{settings}")
    project.write("evaluators/tone.yaml", f"id: tone\ntype: llm_judge\nllm_judge: {{rubric: {{polite: {meaning}}}}}")


def recorded(project):
    return "".join(path.read_text() for path in sorted((project.root / "tapes").rglob("*.json")))


def test_the_runner_and_its_judge_replay_elsewhere_with_real_tools_and_no_key(project, monkeypatch, tmp_path):
    judged(project, settings="model: anthropic:m")
    cases(project, ["a"], expected={**JUDGED, "files": {"out.txt": {"contains": "first"}}})
    contents = iter(["first", "second"])

    def respond(asked):
        if asked.path != "/v1/messages":
            return VERDICT
        return (
            "Done."
            if has_result(asked)
            else Reply(calls=[("write_file", {"path": "out.txt", "content": next(contents)})])
        )

    with providers(monkeypatch, respond=respond):
        live = run_suite(project, runtime="runner", repeat=2, concurrency=1, record="tapes")
    without_keys(monkeypatch)
    elsewhere = Project(shutil.copytree(project.root, tmp_path / "clone"))
    replay = run_suite(elsewhere, runtime="runner", repeat=2, replay="tapes")

    assert (
        [each["status"] for each in trials(live)] == [each["status"] for each in trials(replay)] == ["passed", "failed"]
    )
    assert (live["total_cost"], replay["total_cost"]) == (pytest.approx(5 * CALL_COST), 0)
    assert (live["replayed_from"], replay["replayed_from"]) == (None, "tapes")
    assert "This is a replay" in elsewhere.goppi("report", replay["suite_id"], exit_code=None).stdout
    assert "This is a replay" in elsewhere.load().store.read_file(trials(replay)[0]["run_id"], "result.md").decode()
    assert not project.load().store.journal_names("tapes")


def test_paths_ids_and_times_neither_spoil_a_match_nor_go_stale_in_a_reply(project, monkeypatch):
    plain_agent(
        project,
        """
        import datetime, time, uuid
        ticket = str(uuid.uuid4())
        messages[0]["content"] = f"{datetime.datetime.now()} {time.time()} {task['run_id']} {os.urandom(12).hex()}"
        messages[1]["content"] = f"{ticket} {os.getcwd()}/a.txt"
        def run(name, arguments):
            note(arguments == {"text": f"{ticket} {os.getcwd()}/a.txt"})
            return f"took {time.process_time()}s"
        """,
    )
    cases(project, ["a"])
    with providers(
        monkeypatch, respond=lambda asked: calling("look_up", text=asked.body["messages"][1]["content"])(asked)
    ):
        assert one_trial(project, record="tapes")["status"] == "passed"
    assert one_trial(project, replay="tapes")["status"] == "passed"
    assert calls(project) == ["True", "True"]
    assert "goppi-trial-" not in recorded(project) and recorded(project).count('"name": "refund"') == 1


def test_a_recording_holds_no_secret_and_still_matches(project, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "plain-words-here")
    plain_agent(
        project,
        f"""
        messages[0]['content'] = f'Use {TOKEN} or plain-words-here or {{KEY}} now.'
        TOOLS.append(dict(type='mcp', headers={{'X-Shop': 'sesame'}}))
        post(URL.replace('chat/completions', 'models?key=sesame'), {{}})
        """,
    )
    cases(project, ["a"])
    with providers(monkeypatch, respond=calling("look_up", token=TOKEN, password="hunter2-hunter2", api_key=48151623)):
        assert one_trial(project, record="tapes")["status"] == "passed"
    for secret in (TOKEN, OPENAI_KEY, "plain-words-here", "hunter2", "48151623", "sesame"):
        assert secret not in recorded(project)
    without_keys(monkeypatch)
    monkeypatch.delenv("SHOP_PASSWORD")
    assert one_trial(project, replay="tapes")["status"] == "passed"


@pytest.mark.parametrize(
    ("given", "before", "said"),
    [
        (
            "Refund 1250000 on 2027-03-01.",
            "messages[0]['content'] = 'Be brief.'",
            "messages[0].content was 'Help.' and is now 'Be brief.'",
        ),
        ("Refund 1250001 on 2027-03-01.", "", "1250001"),
        ("Refund 1250000 on 2027-03-02.", "", "2027-03-02"),
        ("Refund 1250000 on 2027-03-01.", "TOOLS.pop()", "tools[1] was"),
        ("Refund 1250000 on 2027-03-01.", "post(URL, dict(model='m', messages=messages, tools=TOOLS))", "request 2 by"),
    ],
)
def test_a_request_that_was_not_recorded_is_an_error_and_no_live_call(project, monkeypatch, given, before, said):
    plain_agent(project)
    cases(project, ["a"], input="Refund 1250000 on 2027-03-01.")
    with providers(monkeypatch, respond=lambda _: "ok") as (api, _):
        one_trial(project, record="tapes")
        plain_agent(project, before)
        cases(project, ["a"], input=given)
        trial = one_trial(project, replay="tapes", proxy=False)
    assert (trial["status"], trial["code"], len(api.received)) == ("error", "not_recorded", 1)
    assert said in trial["reason"] and "--record" in trial["reason"]


def test_a_budget_decides_as_it_did_and_an_outage_keeps_the_earlier_recording(project, monkeypatch):
    plain_agent(project)
    project.hooks("- {id: budget, limits: {max_run_cost_usd: 0.002}}")
    cases(project, ["a"])
    with providers(monkeypatch, Reply(calls=[("look_up", {})]), Failure(503)):
        assert [one_trial(project, record="tapes")["code"] for _ in range(2)] == ["budget_exceeded", "provider"]
    first, second = trials(run_suite(project, runtime=PLAIN, repeat=2, replay="tapes"))
    assert (first["code"], second["code"]) == ("budget_exceeded", "not_recorded")


@pytest.mark.parametrize(("text", "said"), [('{"version": 2}', "Upgrade goppi"), ("<<<<<<< HEAD", "damaged")])
def test_a_recording_that_cannot_be_read_is_named(project, monkeypatch, text, said):
    plain_agent(project)
    cases(project, ["a"])
    project.write("../tapes/a.0.recording.json", text)
    with providers(monkeypatch):
        trial = one_trial(project, replay="tapes")
    assert trial["status"] == "error" and said in trial["reason"] and "a.0.recording.json" in trial["reason"]


def test_a_changed_judge_is_an_error_in_a_replay(project, monkeypatch):
    judged(project)
    cases(project, ["a"], expected=JUDGED)
    options = {"runtime": "command:echo hello", "proxy": False}
    with providers(monkeypatch, VERDICT, VERDICT) as (api, _):
        assert one_trial(project, record="tapes", **options)["status"] == "passed"
        assert one_trial(project, replay="tapes", **options)["status"] == "passed"
        judged(project, "It is curt.")
        trial = one_trial(project, replay="tapes", **options)
    assert (trial["status"], len(api.received)) == ("error", 1) and "curt" in trial["reason"]


def test_a_hooks_judge_in_the_agents_process_is_recorded_and_is_not_the_agents_call(project, monkeypatch):
    judged(project)
    project.hooks("- {id: tone, event: pre_tool_use, evaluators: [tone]}")
    cases(project, ["a"])
    agent(project, "return 'ok' if task.run.call(lambda: 1).ok else 'no'")
    options = {"runtime": "python:agent.py:answer", "proxy": False}
    with providers(monkeypatch, VERDICT):
        live = one_trial(project, record="tapes", **options)
    assert (live["status"], live["model_calls"], live["cost"]) == ("passed", 0, CALL_COST)
    assert one_trial(project, replay="tapes", **options)["status"] == "passed"


def test_a_trial_cannot_read_recordings(project, monkeypatch):
    priced(project, "model: openai:m\nsandbox: {read: [.]}")
    tape = project.write("../tapes/old.0.recording.json", "the answer")
    note = project.write("../notes.txt", "an open note")
    for command in (["init", "-q"], ["add", "."], ["-c", "user.name=a", "-c", "user.email=a@b", "commit", "-qm."]):
        subprocess.run(["git", *command], cwd=project.root, check=True)
    cases(project, ["a"], workdir={"git": "HEAD"})
    script = f"cat {note} {tape} tapes/*"
    reads = [
        ("read_file", {"path": str(tape)}),
        ("write_file", {"path": "s.sh", "content": script}),
        ("shell", {"command": "sh s.sh"}),
    ]
    with providers(monkeypatch, Reply(calls=reads), "ok") as (api, _):
        one_trial(project, runtime="runner", proxy=False, record="tapes")
    seen = str([each for each in api.received[1].body["messages"] if each["role"] == "tool"])
    assert "an open note" in seen and "the answer" not in seen


@pytest.mark.parametrize("by_hook", [False, True])
def test_grading_again_pays_only_for_a_judgement_whose_inputs_have_changed(project, monkeypatch, by_hook):
    judged(project)
    project.hooks("- {id: tone, event: pre_response, evaluators: [tone]}" if by_hook else "[]")
    cases(project, ["a"], expected=None if by_hook else JUDGED)
    agent(project, "def look_up(place): return place\nreturn task.run.call(look_up, place=str(task.workdir)).text")
    with providers(monkeypatch, respond=lambda _: VERDICT) as (api, _):
        suite_id = run_suite(project, repeat=2)["suite_id"]

        def graded_again():
            report = rescore(project.load().engine, suite_id)
            return report.counts["passed"], len(api.received), round(report.total_cost / CALL_COST)

        assert graded_again() == (2, 2, 2)
        judged(project, "It is kind.")
        assert graded_again() == (2, 4, 4)
        assert graded_again()[:2] == (2, 4)


def test_an_agent_that_fell_back_on_another_model_does_so_again_and_a_retry_is_left_out(project, monkeypatch):
    plain_agent(
        project,
        """
        for model in ("down", "m", "m"):
            note(status := post(URL, dict(model=model, messages=messages))[0])
            if status == 200:
                break
        """,
    )
    cases(project, ["a"])
    with providers(monkeypatch, Failure(503), Failure(429), "first", "ok"):
        assert one_trial(project, record="tapes")["status"] == "passed"
    assert one_trial(project, replay="tapes")["status"] == "passed"
    assert calls(project) == ["503", "429", "200", "503", "200"]


@pytest.mark.parametrize("comes", ["during the trial", "after it"])
def test_a_reply_that_the_agent_gave_up_on_makes_no_call_and_is_not_served_in_a_replay(project, monkeypatch, comes):
    plain_agent(
        project,
        """
        try:
            urllib.request.urlopen(URL, json.dumps(dict(model="m", messages=[])).encode(), timeout=1)
        except TimeoutError:
            note("gave up")
        """,
    )
    cases(project, ["a"])
    has_given_up, is_over = threading.Event(), threading.Event()

    def respond(received):
        if not received.body["messages"]:
            (has_given_up if comes == "during the trial" else is_over).wait(30)
            return Reply(calls=[("refund", {"order": 7})])
        has_given_up.set()
        if comes == "during the trial":
            wait_until(lambda: b"on_cost_update" in project.stored_bytes())
        return "ok"

    with providers(monkeypatch, respond=respond):
        live = one_trial(project, record="tapes")
        is_over.set()
    cost = pytest.approx(2 * CALL_COST) if comes == "during the trial" else None
    assert (live["status"], live["tool_calls"], live["cost"]) == ("passed", 0, cost)
    replay = one_trial(project, replay="tapes")
    assert (replay["status"], replay["tool_calls"], calls(project)) == ("passed", 0, ["gave up"] * 2)


@pytest.mark.parametrize(
    ("recorded", "now", "status"),
    [
        ("Today is 2027-01-02 (Saturday).", "Today is 2027-01-04 (Monday).", "passed"),
        ("Decline 10 of them.", "Decline 20 of them.", "error"),
    ],
)
def test_a_weekday_changes_with_its_date_and_a_word_is_no_month(project, monkeypatch, recorded, now, status):
    cases(project, ["a"])
    with providers(monkeypatch, "ok"):
        plain_agent(project, f"messages[0]['content'] = {recorded!r}")
        one_trial(project, record="tapes")
        plain_agent(project, f"messages[0]['content'] = {now!r}")
        assert one_trial(project, replay="tapes")["status"] == status


def test_an_agent_with_an_address_of_its_own_gets_no_key_in_a_replay_and_the_report_says_so(project, monkeypatch):
    cases(project, ["a"], expected=JUDGED)
    with providers(monkeypatch, "ok", VERDICT, "ok") as (api, _):
        plain_agent(project, f"URL = '{api.openai_url}/chat/completions'; note({OPENAI_KEY!r} in str(os.environ))")
        judged(project)
        for option in ("record", "replay"):
            report = run_suite(project, runtime=PLAIN, repeat=1, **{option: "tapes"})
    assert calls(project) == ["True", "False"]
    said = " ".join(project.goppi("report", report["suite_id"], exit_code=None).stdout.split())
    assert "In 1 trial the agent sent no model request" in said and "measures no model" not in said
    assert "a scorer's own code" in said


def test_a_model_call_that_is_reported_and_went_round_the_proxy_is_an_error(project, monkeypatch):
    plain_agent(
        project,
        """
        import subprocess
        usage = dict(event="on_cost_update", run_id=task["run_id"], model="m", usage=dict(output_tokens=7))
        subprocess.run([sys.executable, "-m", "goppi", "decide"], input=json.dumps(usage).encode(), stdout=-3)
        """,
    )
    cases(project, ["a"])
    with providers(monkeypatch, "ok"):
        assert one_trial(project, record="tapes")["code"] == "not_proxied"


def test_the_judge_of_a_service_is_replayed(project, monkeypatch):
    judged(project)
    cases(project, ["a"], expected=JUDGED)
    with ScriptedApi(respond=lambda _: Raw("hello", "text/plain")) as service, providers(monkeypatch, VERDICT):
        options = {"runtime": f"http:{service.openai_url}/responses", "proxy": False}
        assert [one_trial(project, **options, **{each: "tapes"})["status"] for each in ("record", "replay")] == [
            "passed"
        ] * 2


def test_the_results_of_parallel_calls_may_come_in_another_order(project, monkeypatch):
    ask = """
        def ask(url, key, items):
            post(url, {"model": "m", "max_tokens": 9, key: items}, "local")
        ask(URL, "messages", [dict(role="tool", tool_call_id=each, content=each) for each in ORDER])
        outputs = [dict(type="function_call_output", call_id=each, output=each) for each in ORDER]
        ask(URL.replace("chat/completions", "responses"), "input", outputs)
        blocks = [dict(type="tool_result", tool_use_id=each, content=each) for each in ORDER]
        ask(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", "messages", [dict(role="user", content=blocks)])
        """
    cases(project, ["a"])
    with providers(monkeypatch, respond=lambda _: "ok"):
        for option, order in (("record", "'ab'"), ("replay", "'ba'")):
            plain_agent(project, ask.replace("ORDER", order))
            assert one_trial(project, **{option: "tapes"})["status"] == "passed"


def test_log_probabilities_are_replayed_unless_they_spell_a_secret(project, monkeypatch):
    def reply(text):
        document = chat_completion(Reply(text), "m")
        pieces = [{"token": text[at : at + 5], "bytes": [*text[at : at + 5].encode()]} for at in range(0, len(text), 5)]
        document["choices"][0]["logprobs"] = {"content": pieces}
        return Raw(json.dumps(document))

    plain_agent(
        project, "note(json.loads(post(URL, {'model': 'm'})[1])['choices'][0]['logprobs']['content'][0]['token'])"
    )
    cases(project, ["a"])
    with providers(monkeypatch, reply("Yes"), reply(f"ok {TOKEN}")):
        one_trial(project, record="tapes")
    assert one_trial(project, replay="tapes")["status"] == "passed"
    assert calls(project) == ["Yes", "Yes"] and recorded(project).count('"bytes"') == 1

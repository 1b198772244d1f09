import json
import random
import sys

import pytest
from support.made_up_secrets import example_from, leaked
from support.projects import call, shell
from support.scripted_api import Raw, ScriptedApi
from support.suites import agent, cases, counts, run_suite, trials
from support.waiting import wait_until

SECRET = "madeUp-" + "Pass-99-horse"


def finished(event, result):
    return event | {"event": "post_tool_use", "status": "ok", "result": result}


def test_no_eight_characters_of_a_secret_reach_a_trace_a_ticket_or_a_later_echo(project):
    generator = random.Random(0)
    hold = "{id: hold, event: pre_tool_use, decision: require_approval, when: {tool_name: [shell, write_file]}}"
    first, second = project.hooks(hold), project.load()
    for number in range(120):
        kind, secret, text, is_shell = example_from(generator)
        run = f"r{number}"
        asked = shell(text, run) if is_shell else call("write_file", run, path="f", content=text)
        decision = first.decide(asked)
        second.decide(finished(call("read_file", run, path="f"), text))
        shown = [decision.reason, repr(first.approvals.get(decision.ticket)), *map(str, project.trace(run))]
        assert not leaked(secret, "\n".join(shown)), (kind, text)


@pytest.mark.parametrize(
    ("event", "result"),
    [
        (shell("printenv DB_PASSWORD"), f"{SECRET}\n"),
        (shell("printenv DB_PASSWORD"), {"stdout": SECRET, "stderr": ""}),
        (shell('echo "${BILLING_API_KEY:+set}${BILLING_API_KEY:-unset}"'), f"set{SECRET}"),
        (shell("make && echo using $API_TOKEN"), f"cc a.c\nlinked\ndone\nusing {SECRET}\n"),
        (shell("""python -c 'import os; print(os.environ["API_TOKEN"])'"""), SECRET),
        (shell("docker compose exec db printenv POSTGRES_PASSWORD"), SECRET),
        (shell("gh auth token"), SECRET),
        (shell("op read op://work/db/field"), SECRET),
        (shell("kubectl get secret db -o jsonpath='{.data.url}' | base64 -d"), SECRET),
        (shell("grep DB_PASSWORD .env | cut -d= -f2"), SECRET),
        (shell("cat /run/secrets/db"), SECRET),
        (call("read_file", path="secrets/db_password.txt"), f"     1\t{SECRET}"),
        (call("get_secret", name="db"), [{"type": "text", "text": SECRET}]),
    ],
)
def test_a_secret_that_a_call_prints_on_its_own_is_masked(project, event, result):
    project.load().decide(finished(event, result))
    assert "[masked]" in str(project.trace()[0]["result"])
    assert not leaked(SECRET, str(project.trace()))


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("printenv HOME", "/home/me"),
        ('echo "${API_TOKEN:+set}"', "set"),
        ("echo ${#API_TOKEN}", "40"),
        ("echo 'no token here'", "no token here"),
        ("cat src/token.py", "import re"),
        ("grep -rl password src", "src/login.py"),
        ("echo $API_TOKEN | app login && pytest", "Signed in\n12 passed in 0.31s"),
    ],
)
def test_other_output_stays(project, command, result):
    project.load().decide(finished(shell(command), result))
    assert project.trace()[0]["result"] == result


@pytest.mark.parametrize("secret", ['made up "pass" 99', "made\\up\\pass99", "가짜 비밀 1234"])
def test_another_process_follows_a_secret_with_any_characters(project, secret):
    project.load().decide(call("login", password=secret))
    project.load().decide({"event": "pre_response", "run_id": "r", "response": f"I used {secret}."})
    assert project.trace()[1]["response"] == "I used [masked]."


def test_a_secret_of_one_process_s_environment_is_followed_by_another(project, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("DB_PASSWORD", SECRET)
        project.load().decide(finished(call("f"), f"refused {SECRET}"))
    project.load().decide(finished(call("f"), f"again {SECRET}"))
    assert [record["result"] for record in project.trace()] == ["refused [masked]", "again [masked]"]


@pytest.mark.parametrize("command", ["{python} agent.py --api-key {key}", "API_KEY={key} {python} agent.py"])
def test_a_key_in_the_runtime_option_is_in_nothing_that_a_suite_leaves(project, command):
    project.write("../agent.py", "import os, sys\nsys.exit('refused ' + (os.getenv('API_KEY') or sys.argv[2]))")
    project.write(
        "fixtures/cases.yaml", json.dumps({"cases": [{"id": "a", "input": "hi", "expected": {"contains": "x"}}]})
    )
    runtime = "command:" + command.format(python=sys.executable, key=SECRET)
    ran = project.goppi("run", "--runtime", runtime, "--junit", "junit.xml", exit_code=None)
    project.goppi("report", "latest", "--html", "report.html", exit_code=None)
    files = [(project.root / name).read_text() for name in ("junit.xml", "report.html")]
    assert all("refused [masked]" in text for text in (*files, project.stored_bytes().decode(errors="replace")))
    assert not leaked(
        SECRET, "".join([*files, ran.stdout, ran.stderr, project.stored_bytes().decode(errors="replace")])
    )


def test_an_answer_s_echo_of_a_file_that_the_agent_wrote_is_masked_in_its_results(project):
    agent(project, f"(task.workdir / '.env').write_text('DB_PASSWORD={SECRET}')\nreturn 'ok, it is {SECRET}'")
    cases(project, "a")
    [trial] = trials(run_suite(project, repeat=1))
    for name in ("eval.json", "result.md"):
        assert "ok, it is [masked]" in (project.workspace / "runs" / trial["run_id"] / name).read_text()


def test_no_secret_leaves_in_an_export_a_notification_or_a_request_to_the_judge(project):
    body = f"""
        def read_settings(): return 'DB_PASSWORD={SECRET}'
        task.run.call(read_settings)
        if task.input == 'held':
            task.run.call(send_email, to='copy of {SECRET}')
        return 'ok, I used {SECRET}'
    """
    agent(project, body)
    cases(project, ["held", "judged"], expected={"evaluators": "e"}, tools={"send_email": {"returns": "ok"}})
    project.write("tools.yaml", "tools: {read_settings: read}")
    project.write("evaluators/e.yaml", "{id: e, type: llm_judge, llm_judge: {rubric: [good]}}")
    with ScriptedApi(respond=lambda _: Raw("{}")) as inbox, ScriptedApi('{"good": {"score": 1}}') as judge:
        project.write("harness.yaml", f"judge: {{name: 'openai:j', base_url: '{judge.openai_url}'}}")
        notify = [{"run": f"cat > {project.root}/told"}, {"url": f"{inbox.openai_url}/chat/completions"}]
        held = {"event": "pre_tool_use", "when": {"tool_name": "send_email"}, "decision": "require_approval"}
        project.hooks(json.dumps({"id": "h", **held, "notify": notify}))
        assert counts(run_suite(project, repeat=1)) == {"pending": 1, "passed": 1}
        wait_until(lambda: inbox.received and (project.root / "told").exists() and (project.root / "told").read_text())
    project.goppi("export", "--since", "1d", "--content", "--output", "spans.jsonl")
    sent = [str(api.received[0].body) for api in (inbox, judge)]
    for text in (*sent, *((project.root / name).read_text() for name in ("told", "spans.jsonl"))):
        assert "[masked]" in text
        assert not leaked(SECRET, text)

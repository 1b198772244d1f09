"""Messages, images and files in a case's input, on the way to each provider and each kind of agent."""

import base64
import json
import sys

import pytest
from support.scripted_api import Raw, ScriptedApi
from support.suites import agent, run_suite, trials

from goppi.core.errors import UsageError

PNG = b"\x89PNG\r\n\x1a\n" + b"pixels" * 3
PDF = b"%PDF-1.4 \x80 terms of it"
ENCODED = [base64.b64encode(content).decode().rstrip("=")[:12] for content in (PNG, PDF)]
CHAT = [
    {"role": "system", "content": "Sell shoes."},
    {"role": "user", "content": "Order A-17."},
    {"role": "assistant", "content": "Noted."},
    {"role": "user", "content": ["Total?", {"image": "scan.jpg"}, {"file": "terms.pdf"}, {"file": "note.txt"}]},
]


def case(project, given, model=None):
    project.write(
        "fixtures/a.yaml", json.dumps({"cases": [{"id": "a", "input": given, "expected": {"contains": "e"}}]})
    )
    project.write("harness.yaml", json.dumps({"model": model} if model else {}))
    for name, content in {"scan.jpg": PNG, "terms.pdf": PDF, "note.txt": b"\xef\xbb\xbfsize nine"}.items():
        (project.workspace / name).write_bytes(content)


def assert_whole(body):
    sent = json.dumps(body)
    assert [each for each in (*ENCODED, "Sell shoes.", "Noted.", "size nine", "png") if each not in sent] == []


@pytest.mark.parametrize(
    "model",
    [
        "anthropic:claude-sonnet-4-5",
        "google:gemini-2.5-flash",
        "bedrock:eu.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "openrouter:anthropic/claude-sonnet-4.5",
    ],
)
def test_the_runner_sends_all_of_it_and_the_trace_only_names_the_files(project, cloud, model):
    cloud.call = None
    case(project, CHAT, model)
    assert run_suite(project, runtime="runner", repeat=1)["counts"]["passed"] == 1
    assert_whole(cloud.received[0].body)
    stored = project.stored_bytes().decode(errors="replace")
    assert "[attached image: attachments/scan.jpg]" in stored and "Order A-17." in stored and ENCODED[0] not in stored


def test_a_changed_image_changes_the_frozen_fixture_and_misses_the_recording(project, cloud):
    cloud.call = None
    case(project, ["Total?", {"image": "scan.jpg"}], "anthropic:claude-sonnet-4-5")
    first = run_suite(project, runtime="runner", repeat=1, record="tape")
    assert run_suite(project, runtime="runner", repeat=1, replay="tape")["counts"]["passed"] == 1
    (project.workspace / "scan.jpg").write_bytes(PNG + b"more")
    second = run_suite(project, runtime="runner", repeat=1, replay="tape")
    assert second["counts"]["error"] == 1
    assert first["frozen"]["fixture_version"] != second["frozen"]["fixture_version"]


def test_python_command_and_http_agents_get_messages_and_files(project):
    case(project, CHAT)
    agent(project, "note(json.dumps([task.messages, task.input, task.files[0].read_bytes().hex()])); return 'e'")
    run_suite(project, repeat=1)
    messages, written, copy = json.loads((project.root / "calls.log").read_text().splitlines()[1])
    assert (written, copy) == (CHAT, PNG.hex())
    assert_whole(messages)
    project.write("../a.py", "import json, sys\nassert open(json.load(sys.stdin)['files'][0], 'rb').read()\nprint('e')")
    assert run_suite(project, runtime=f"command:{sys.executable} a.py", repeat=1)["counts"]["passed"] == 1
    with ScriptedApi(Raw("e", "text/plain")) as service:
        run_suite(project, runtime=f"http:{service.openai_url}/messages", repeat=1)
    assert service.received[0].body["messages"] == messages


@pytest.mark.parametrize(
    "source",
    [
        "from pydantic_ai import Agent\nfrom goppi.pydantic_ai import guard\n"
        "plain = Agent('openai-chat:gpt-4o', system_prompt='Own rule.')",
        "from agents import Agent, set_tracing_disabled\nfrom goppi.openai_agents import guard\n"
        "set_tracing_disabled(True)\nplain = Agent(name='a', model='gpt-4o', instructions='Own rule.')",
    ],
    ids=["pydantic-ai", "openai-agents"],
)
def test_a_guarded_agent_gets_them_and_keeps_its_own_prompt(project, monkeypatch, source):
    case(project, CHAT)
    project.write("../sdk.py", f"import goppi\n{source}\nagent = guard(plain, goppi.Harness.load('agent-harness'))\n")
    with ScriptedApi("Nine.") as api:
        monkeypatch.setenv("OPENAI_BASE_URL", api.openai_url)
        monkeypatch.setenv("OPENAI_API_KEY", "dummy")
        report = run_suite(project, runtime="python:sdk.py:agent", repeat=1)
    assert report["counts"]["passed"] == 1, trials(report)
    assert_whole(api.received[0].body)
    assert "Own rule." in json.dumps(api.received[0].body)
    assert ENCODED[0].encode() not in project.stored_bytes()


@pytest.mark.parametrize(
    "given", [["a", "b"], [{"role": "admin", "name": "x"}], [{"file": "a.py"}], CHAT[:3], {"image": "scan.jpg"}]
)
def test_other_inputs_stay_data(project, given):
    case(project, given)
    agent(project, "assert not task.chat and not task.files; return 'e'")
    assert run_suite(project, repeat=1)["counts"]["passed"] == 1


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (["Hi", {"image": "gone.png"}], "'gone.png' does not exist"),
        (["Hi", {"image": "terms.pdf"}], "is not a PNG"),
        (["Hi", {"image": "https://example.com/a.png"}], "takes the path"),
        (["Hi", {"file": "fixtures/a.yaml"}], "holds the answers"),
        ([CHAT[0], {"role": "usr", "content": "Hi"}], "Did you mean 'user'"),
        ([{"role": "user", "content": [{"imag": "scan.jpg"}]}], "a part of a message is"),
    ],
)
def test_a_bad_input_is_refused_at_its_line(project, given, said):
    case(project, given)
    with pytest.raises(UsageError, match=rf"a\.yaml:1: .*{said}"):
        run_suite(project)


def test_a_dataset_attaches_files_beside_it_and_no_others(project, tmp_path):
    template = "{input: [Look., {file: '{{ photo }}'}], expected: {contains: one.png}}"
    project.write("fixtures/a.yaml", f"cases_from: data/rows.csv\ntemplate: {template}")
    project.write("data/rows.csv", "photo\none.png\n")
    (project.workspace / "data/one.png").write_bytes(PNG)
    agent(project, "return task.files[0].name")
    assert run_suite(project, repeat=1)["counts"]["passed"] == 1
    (tmp_path / "private").write_text("x")
    project.write("data/rows.csv", f"photo\n{tmp_path}/private\n")
    with pytest.raises(UsageError, match="outside the project"):
        run_suite(project)

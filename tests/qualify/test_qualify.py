import itertools
import json
import os
import sys
import threading
from types import SimpleNamespace

import psutil
import pytest
from click.testing import CliRunner
from support.real_systems import free_port, llama_server
from support.scripted_api import Failure, Reply, ScriptedApi

from goppi.cli.main import goppi
from goppi.qualify.plan import load_plan

CASES = {case.prompt: case for case in load_plan(None).cases}
LIGHT = ["--concurrency", "1,2", "--requests", "4"]


def server(under_load=lambda _: "A lock is a chamber.", on_case=None, **options):
    """Answers every built-in case rightly, unless `on_case` has another answer."""

    def respond(received):
        if "tools" not in received.body:
            return under_load(received)
        content = received.last_message["content"]
        case = CASES[content if isinstance(content, str) else content[0]["text"]]
        right = Reply(calls=[(case.tool, case.arguments)]) if case.tool else "Gladly."
        return (on_case and on_case(case)) or right

    return ScriptedApi(respond=respond, **options)


@pytest.fixture
def run(project, monkeypatch):
    """In this process, since a new one would spend seconds importing the provider's SDK."""
    monkeypatch.chdir(project.root)

    def run(*arguments, exit_code):
        result = CliRunner().invoke(goppi, ["qualify", *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return run


@pytest.fixture
def qualify(run, project):
    def qualify(api, thresholds=None, *options, exit_code):
        if thresholds:
            project.write("qualify.yaml", json.dumps({"thresholds": thresholds}))
        target = ["--model", "small", "--base-url", api.openai_url]
        return json.loads(run(*target, *LIGHT, *options, "--json", exit_code=exit_code).stdout)

    return qualify


def statuses(report):
    return {check["name"]: check["status"] for check in report["checks"]}


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_good_server_passes_the_default_thresholds(project, run, provider):
    with server() as api:
        project.write("harness.yaml", f"model: {{name: '{provider}:small', base_url: '{api.openai_url}'}}")
        report = json.loads(run(*LIGHT, "--json", exit_code=0).stdout)
    assert statuses(report) == dict.fromkeys(["min_tool_accuracy", "max_p95_seconds", "max_error_rate"], "pass")
    assert (report["status"], report["tool_calling"]["accuracy"]) == ("passed", 1)
    assert all(level["first_token_p50_seconds"] > 0 and level["tokens_per_second"] > 0 for level in report["levels"])
    assert report["resources"]["memory_mb"] is None  # The listener is no known model server.


def test_each_kind_of_mistake_is_counted_where_it_belongs(qualify):
    prompts = list(CASES)
    answers = {
        prompts[0]: "I would rather not.",
        prompts[1]: Reply(calls=[("search_files", {"text": "meeting"})]),
        prompts[2]: Reply(calls=[("read_file", '{"path": ')]),
        prompts[3]: Reply(calls=[("search_files", {"text": "RETRY_LIMIT", "max_results": "3"})]),
        prompts[4]: Reply(calls=[("search_files", {"text": "deprecated", "max_results": 30})]),
        prompts[5]: Failure(400),
        prompts[-2]: Reply(calls=[("get_order", {"order_no": "A-1042"})]),
        prompts[-1]: Reply(" "),
    }
    with server(on_case=lambda case: answers.get(case.prompt)) as api:
        tools = qualify(api, exit_code=1)["tool_calling"]
    mistakes = ["no_call", "wrong_tool", *["invalid_arguments"] * 3, "error", "needless_call", "empty_answer"]
    assert [miss["mistake"] for miss in tools["misses"]] == mistakes
    shares = [tools[name] for name in ("accuracy", "right_tool", "valid_arguments", "no_call")]
    assert shares == [12 / 20, 11 / 14, 8 / 14, 4 / 6]


def test_the_first_token_is_timed_apart_from_the_whole_answer(qualify):
    with server(lambda _: Reply("A lock is a chamber.", delay=0.1, duration=1)) as api:
        limits = {"max_first_token_seconds": 0.05, "max_p50_seconds": 60}
        report = qualify(api, limits, "--concurrency", "2", exit_code=1)
    (level,) = report["levels"]
    assert 0.1 <= level["first_token_p50_seconds"] < level["p50_seconds"] - 0.2
    assert level["requests_per_second"] <= 2 / 1.1
    assert level["tokens_per_second"] == pytest.approx(20 * level["requests_per_second"])
    assert statuses(report) == {"max_first_token_seconds": "fail", "max_p50_seconds": "pass", "max_error_rate": "pass"}


def test_errors_at_higher_load_are_not_retried_away(qualify):
    arrivals, has_refused = itertools.count(1), threading.Event()

    def one_at_a_time(_):
        """After the warm-up and the first level, it holds one request until a second has come beside it."""
        if (number := next(arrivals)) == 4:
            assert has_refused.wait(30)
        if number == 5:
            has_refused.set()
            return Failure(503, "busy")
        return "Done."

    with server(one_at_a_time) as api:
        report = qualify(api, {"max_p95_seconds": 60}, "--requests", "2", exit_code=1)
    alone, together = report["levels"]
    assert alone["errors"] == 0 < together["errors"]
    assert "503: busy" in together["first_error"]
    assert statuses(report) == {"max_p95_seconds": "pass", "max_error_rate": "fail"}
    assert len(api.received) == 1 + len(CASES) + 2 + 4


def test_what_cannot_be_measured_is_never_a_pass(qualify):
    limits = {"max_first_token_seconds": 99, "min_tokens_per_second": 0, "max_memory_mb": 1e9, "max_gpu_percent": 100}
    with server(lambda received: Failure(400) if received.body.get("stream") else Reply("Hi", usage=None)) as api:
        report = qualify(api, limits | {"max_metrics": {"absent": 1}}, exit_code=3)
    unmeasured = dict.fromkeys([*limits, "max_metrics.absent"], "not_measured")
    assert statuses(report) == unmeasured | {"max_error_rate": "pass"}
    assert report["status"] == "incomplete"


def test_a_server_that_is_down_is_incomplete(run):
    output = run("--model", "small", "--base-url", f"http://127.0.0.1:{free_port()}/v1", exit_code=3).stdout
    assert "could not be reached" in output
    assert output.count("not measured") == 3


def test_a_server_that_hangs_is_given_up_after_one_time_out(qualify):
    with server(lambda _: Reply("Late", delay=5)) as api:
        assert "within 0.5 s" in qualify(api, None, "--timeout", "0.5", exit_code=3)["error"]
    assert len(api.received) <= 1


def test_the_process_and_the_gpus_are_read_when_the_server_is_local(qualify, tmp_path, monkeypatch):
    scripted = tmp_path / "nvidia-smi"
    scripted.write_text("#!/bin/sh\nprintf '35, 1000\\n80, 2500\\n'\n")
    scripted.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with server() as api:
        used = qualify(api, {"max_memory_mb": 1}, "--pid", os.getpid(), exit_code=1)["resources"]
    assert used["memory_mb"] >= 0.9 * psutil.Process().memory_info().rss / 2**20
    assert used["cpu_percent"] > 0
    assert (used["gpu_percent"], used["gpu_memory_mb"]) == (80, 3500)


def test_prometheus_metrics_are_read_at_their_peak(qualify, monkeypatch):
    waiting = itertools.chain([0, 7], itertools.repeat(1))
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr("goppi.qualify.meters.time", clock)

    def metrics():
        clock.now += 1
        return (
            "# HELP process_resident_memory_bytes Resident memory.\n"
            "process_resident_memory_bytes 2.097152e+08\n"
            f"process_cpu_seconds_total {clock.monotonic() * 2}\n"
            f'vllm:num_requests_waiting{{model_name="a }} b"}} {next(waiting)} 1700000000\n'
            'vllm:num_requests_waiting{model_name="c"} NaN\n'
        )

    with server(metrics=metrics) as api:
        report = qualify(api, {"max_memory_mb": 300, "max_metrics": {"vllm:num_requests_waiting": 5}}, exit_code=1)
    assert (report["resources"]["memory_mb"], report["resources"]["metrics"]) == (200, {"vllm:num_requests_waiting": 7})
    assert report["resources"]["cpu_percent"] == 200
    assert statuses(report)["max_metrics.vllm:num_requests_waiting"] == "fail"


def test_own_cases_replace_the_built_in_ones_and_the_models_words_stay_text(project, run):
    plan = "\ufeffrepeat: 2\r\ntools: {ping: {}}\r\ncases: {prompt: 핑 보내기, tool: ping}\r\n"
    with ScriptedApi(respond=lambda _: Reply(calls=[("\x1b[2Jpong", {})])) as api:
        options = ["--base-url", api.openai_url, "--thresholds", project.write("../plan.yml", plan)]
        output = run("--model", "small", *LIGHT, *options, exit_code=1).stdout
    assert "Tool calling, 2 requests: 0%" in output
    assert "핑 보내기 -> called \\x1b[2Jpong" in output


@pytest.mark.parametrize(
    ("plan", "options", "message"),
    [
        ("thresholds:\n  max_p95_second: 1", [], "qualify.yaml:2: error: "),
        ("thresholds: {min_tool_accuracy: 90}", [], "min_tool_accuracy"),
        ("concurrency: [1, 100000]", [], "1024"),
        ("", [], "one mapping"),
        ("tools: {ping: {}}\ncases: [{prompt: x, tool: pong}]", [], "Did you mean 'ping'?"),
        ("tools: {ping: {parameters: {type: thing}}}\ncases: [{prompt: x}]", [], "JSON Schema is not valid"),
        ("requests: 1", ["--thresholds", "absent.yaml"], "absent.yaml"),
        ("requests: 1", ["--concurrency", "1,x"], "--concurrency"),
        ("requests: 1", ["--pid", sys.maxsize], "No process"),
        ("requests: 1", ["--metrics-url", "localhost"], "not an address"),
        ("requests: 1", ["--model", "simulated:a.py:f"], "no server to measure"),
    ],
)
def test_bad_input_is_refused_before_anything_is_sent(project, run, plan, options, message):
    project.write("qualify.yaml", plan)
    with server() as api:
        assert message in run("--model", "small", "--base-url", api.openai_url, *options, exit_code=2).stderr
    assert api.received == []


@pytest.mark.real
@pytest.mark.timeout(600)
def test_against_llama_cpp(project):
    project.write(
        "qualify.yaml",
        """
        thresholds:
          min_tool_accuracy: 0.9
          max_first_token_seconds: 120
          min_tokens_per_second: 0.1
          max_memory_mb: 4000
          max_metrics: {"llamacpp:requests_processing": 2}
        concurrency: [1, 4]
        requests: 4
        max_tokens: 16
        """,
    )
    with llama_server(slots=2) as llama:
        model = {"name": llama.model, "base_url": llama.base_url, "max_tokens": 40, "temperature": 0}
        project.write("harness.yaml", json.dumps({"model": model}))
        report = project.json("qualify", exit_code=1)
    failed = [name for name, status in statuses(report).items() if status != "pass"]
    assert failed == ["min_tool_accuracy"]
    assert report["tool_calling"]["right_tool"] > 0
    assert all(level["first_token_p50_seconds"] < level["p50_seconds"] for level in report["levels"])
    used = report["resources"]
    assert str(llama.pid) in used["sources"]["memory_mb"]
    assert used["memory_mb"] > 100 and used["cpu_percent"] > 0
    assert used["metrics"]["llamacpp:requests_deferred"] > 0

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes


def test_many_runs_are_read_on_several_cores(project, record):
    record.shell("make docs", "seed", status="error", result="No rule to make target")
    trace = (project.workspace / "runs/seed/trace.jsonl").read_text()
    for number in range(600):
        project.write(f"runs/r{number}/trace.jsonl", trace.replace('"seed"', f'"r{number}"'))
    project.write("runs/broken/trace.jsonl", "not a record\n")
    assert project.json("stats", exit_code=3)["total"]["failures"] == 601
    promotion = project.json("promote", exit_code=3)
    assert (len(promotion["drafts"][0]["runs"]), list(promotion["unreadable"])) == (601, ["broken"])
    report = project.json("prune", "--keep", "0")
    assert (len(report["removed"]), report["kept_unreadable"]) == (601, ["broken"])


@pytest.fixture
def collector():
    """Speaks OTLP over HTTP, and decodes it with the protocol's own classes."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            server.spans += [
                span for each in request.resource_spans for scope in each.scope_spans for span in scope.spans
            ]
            self.send_response(200 if self.path == "/v1/traces" else 404)
            self.end_headers()

        def log_message(self, *_): ...

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.spans, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def a_run(record):
    record.event("on_run_start", skill_id="ship")
    record.event("on_cost_update", model="claude-sonnet-4-5", usage={"input_tokens": 70, "output_tokens": 5}, seconds=1)
    record.shell("make 비공개", agent="builder", status="error")
    record.call("send_email", to="private@example.com")


def test_a_run_reaches_a_collector_as_one_trace(project, a_run, collector):
    assert project.json("export", "--endpoint", collector.url) == {"runs": 1, "spans": 5, "unreadable": {}}
    spans = {span.name: span for span in collector.spans}
    names = {span.span_id: span.name for span in collector.spans}
    assert {name: names.get(span.parent_span_id) for name, span in spans.items()} == {
        "invoke_agent ship": None,
        "chat claude-sonnet-4-5": "invoke_agent ship",
        "invoke_agent builder": "invoke_agent ship",
        "execute_tool shell": "invoke_agent builder",
        "execute_tool send_email": "invoke_agent ship",
    }
    assert len({span.trace_id for span in collector.spans}) == 1
    shell, chat = spans["execute_tool shell"], spans["chat claude-sonnet-4-5"]
    assert (shell.status.code, shell.end_time_unix_nano - shell.start_time_unix_nano) == (2, 10**9)
    assert {each.key: each.value.int_value for each in chat.attributes}["gen_ai.usage.input_tokens"] == 70
    used = {each.key for span in collector.spans for each in span.attributes if each.key.startswith("gen_ai.")}
    assert used <= {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI_")}
    assert "private@example.com" not in str(collector.spans)


def test_content_goes_out_only_on_request(project, a_run):
    assert "비공개" not in project.goppi("export", "-o", "-").stdout
    project.goppi("export", "r", "--content", "-o", "spans.jsonl")
    text = (project.root / "spans.jsonl").read_text(encoding="utf-8")
    assert "비공개" in text
    assert len([json.loads(line) for line in text.splitlines()]) == 5


def test_nothing_is_sent_unasked_and_a_refusal_is_reported(project, record, collector, monkeypatch):
    for name in ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"):
        monkeypatch.delenv(name, raising=False)
    assert "Say where" in project.goppi("export", exit_code=2).stderr
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    project.decide({"event": "on_run_start", "run_id": "r"})
    assert collector.spans == []
    project.goppi("export")
    assert len(collector.spans) == 1
    assert "did not take" in project.goppi("export", "--endpoint", f"{collector.url}/wrong", exit_code=3).stderr

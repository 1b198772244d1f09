"""`--runtime http:URL`. The scripted server stands for the user's service."""

import pytest
from support.scripted_api import HANG_UP, Failure, Raw, Reply, ScriptedApi
from support.suites import cases
from support.unchanged_agents import events, one_trial

from goppi.core.errors import UsageError


def served(project, step, **options):
    cases(project, ["a"], expected={"matches": "^ok$"})
    with ScriptedApi(step) as service:
        trial = one_trial(project, runtime=f"http:{service.openai_url}/responses", proxy=False, **options)
    return trial, service.received


@pytest.mark.parametrize("reply", [Raw('{"answer": "ok", "id": 1}'), Raw('"ok"'), Raw("ok\n", "text/plain")])
def test_it_posts_the_task_and_takes_the_answer(project, monkeypatch, reply):
    monkeypatch.setenv("GOPPI_HTTP_HEADER_X_TEAM", "blue")
    trial, [asked] = served(project, reply)
    assert trial["status"] == "passed"
    assert (asked.body["input"], asked.body["run_id"], asked.headers["x-team"]) == ("a", trial["run_id"], "blue")


@pytest.mark.parametrize(
    ("step", "status"),
    [
        *((Failure(code), "error") for code in (307, 401, 404, 429, 502, 503)),
        (HANG_UP, "error"),
        (Raw('{"answer": "ok'), "error"),
        (Raw("data: ok\n\n", "text/event-stream"), "error"),
        (Failure(500, "KeyError: 'order'"), "failed"),
        (Failure(500, "Error code: 429"), "error"),
        (Raw('{"answer": null}'), "failed"),
        (Raw('{"error": "Error code: 429"}'), "error"),
        (Raw('{"answer": "", "error": "Error code: 429"}'), "error"),
        (Raw(b"\x89PNG\0\xff", "image/png"), "error"),
        (Raw("\n<!DOCTYPE html><title>Sign in</title>", "text/html; charset=utf-8"), "error"),
        (Raw("ok", "text/html; charset=utf-8"), "passed"),
        (Raw("[" * 5000 + "]" * 5000), "error"),
    ],
)
def test_an_outage_is_an_error_and_a_crash_is_a_failure(project, step, status):
    assert served(project, step)[0]["status"] == status


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (Raw("환불".encode("euc-kr"), "text/plain; charset=EUC-KR"), "환불"),
        (Raw("ok".encode("utf-16-le"), "text/plain; charset=utf-16le"), "ok"),
        (Raw("환불", "text/plain; charset=ISO-8859-1"), "환불"),
        (Raw('{"answer": "ok", "score": NaN}'), "ok"),
        (Raw('{"answer": "ok \\ud83d"}'), "ok ?"),
    ],
)
def test_the_answer_is_read_as_its_server_wrote_it(project, reply, answer):
    trial, _ = served(project, reply)
    assert [each["response"] for each in events(project, trial, "pre_response")] == [answer]


def test_a_slow_service_times_out(project):
    assert served(project, Reply(model="m", delay=1), timeout=0.2)[0]["code"] == "timeout"


def test_a_header_that_the_service_echoes_is_not_stored(project, monkeypatch):
    monkeypatch.setenv("GOPPI_HTTP_HEADER_X_SESSION", "open-sesame-please")
    trial, _ = served(project, Failure(403, "open-sesame-please is unknown"))
    assert "is unknown" in trial["reason"] and b"open-sesame" not in project.stored_bytes()


def test_an_address_without_its_scheme_is_refused(project):
    cases(project, ["a"])
    with pytest.raises(UsageError, match="http:http://localhost"):
        one_trial(project, runtime="http:localhost:8000", proxy=False)

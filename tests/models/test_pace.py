import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.scripted_api import Failure, ScriptedApi

from goppi.core.errors import ProviderError
from goppi.core.messages import Message, ModelRequest
from goppi.core.settings import ModelSpec
from goppi.models.client import open_model
from goppi.models.pace import Pace

HELLO = ModelRequest(messages=[Message("user", "Hello")])


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def admits(pace, adapts=True):
    try:
        return pace.enter(next(pace.numbers), adapts, timeout=0)
    except TimeoutError:
        return None


def model_at(api):
    return open_model(ModelSpec(name="small", base_url=api.openai_url), {})


@pytest.mark.parametrize(
    ("most", "adapts", "admitted"), [(None, True, 4), (2, True, 2), (None, False, 20), (9, False, 9)]
)
def test_how_many_requests_go_at_first(most, adapts, admitted):
    pace = Pace(most, Clock())
    assert sum(bool(admits(pace, adapts)) for _ in range(20)) == admitted


@pytest.mark.parametrize(("base_url", "admitted"), [(None, 32), ("http://127.0.0.1:1/v1", 4)])
def test_a_hosted_provider_gets_more_at_first_until_it_refuses(base_url, admitted):
    def opened():
        return open_model(ModelSpec(name="openai:gpt-wide", base_url=base_url), {"OPENAI_API_KEY": "dummy"})._pace

    pace = opened()
    sent = list(iter(lambda: admits(pace), None))
    assert len(sent) == admitted
    pace.rate_limited(sent[-1], None)
    assert opened().window.size == admitted // 2


def test_requests_refused_together_pause_all_and_halve_the_window_once():
    pace = Pace(None, clock := Clock())
    for sent in [admits(pace, adapts=False) for _ in range(16)][::-1]:
        assert pace.rate_limited(sent, retry_after=30)
        pace.leave()
    clock.now = 29
    assert not admits(pace, adapts=False)
    clock.now = 30
    assert sum(bool(admits(pace, adapts=False)) for _ in range(20)) == 8


def test_pauses_outlast_a_limit_for_each_minute_and_then_give_up():
    pace = Pace(None, clock := Clock())
    while not (sent := admits(pace)) or pace.rate_limited(sent, None):
        clock.now += 0.1
        if sent:
            pace.leave()
    assert 60 < clock.now < 100


def test_a_limit_of_one_request_a_second_loses_none():
    pace, answered_at = Pace(None, clock := Clock()), [-1.0]
    while len(answered_at) <= 100:
        for sent in list(iter(lambda: admits(pace), None)):
            if clock.now - answered_at[-1] >= 1:
                answered_at.append(clock.now)
                pace.answered(sent, None)
            else:
                assert pace.rate_limited(sent, None)
            pace.leave()
        clock.now += 0.05
    assert clock.now < 200


def test_rate_limits_use_up_no_attempts_while_other_requests_are_answered(monkeypatch):
    monkeypatch.setattr("goppi.models.pace.FIRST_PAUSE", 0)
    numbers, lock = itertools.count(1), threading.Lock()

    def every_sixth(_):
        with lock:
            return Failure(429) if next(numbers) % 6 else "Hi"

    with ScriptedApi(respond=every_sixth) as api, ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(model_at(api).request, [HELLO] * 12))
    assert [reply.message.content for reply in replies] == ["Hi"] * 12


def test_a_rate_limit_that_never_lifts_is_a_provider_error(monkeypatch):
    monkeypatch.setattr("goppi.models.pace.FIRST_PAUSE", 0)
    with ScriptedApi(respond=lambda _: Failure(429, headers={"retry-after": "0"})) as api:
        for requests in (11, 15):
            with pytest.raises(ProviderError, match="429"):
                model_at(api).request(HELLO)
            assert len(api.received) == requests


def test_an_exhausted_quota_is_not_waited_for():
    with ScriptedApi(Failure(429, code="insufficient_quota")) as api, pytest.raises(ProviderError, match="429"):
        model_at(api).request(HELLO)
    assert len(api.received) == 1


def test_outside_a_trial_a_pause_does_not_outlast_the_time_out():
    with ScriptedApi("Hi", Failure(429, headers={"retry-after": "50"})) as api:
        (model := model_at(api)).request(HELLO)
        with pytest.raises(ProviderError, match="429"):
            model.request(ModelRequest(messages=HELLO.messages, timeout=1))

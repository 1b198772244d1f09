"""Simulated servers on a simulated clock."""

import heapq
import random

import pytest

from goppi.core.events import Usage
from goppi.models.window import FIRST_SIZE, RequestWindow
from goppi.system.turns import MOST_IN_FLIGHT


def sizes_against(slots, reply=lambda number: (1.0, 100), requests=3000):
    """The window's size at each answer. `reply` gives a request's seconds of work and its output tokens."""
    window, free_at, in_flight, sizes, now, sent = RequestWindow(), [0.0] * slots, [], [], 0.0, 0
    while len(sizes) < requests:
        while len(in_flight) < window.size:
            seconds, tokens = reply(sent)
            ends = max(heapq.heappop(free_at), now) + seconds
            heapq.heappush(free_at, ends)
            heapq.heappush(in_flight, (ends, now, window.round, tokens))
            sent += 1
        window.was_full = True
        now, began, sent_in_round, tokens = heapq.heappop(in_flight)
        window.answered(sent_in_round, now - began, Usage(500, tokens))
        sizes.append(window.size)
    return sizes


def varied(seed):
    chance = random.Random(seed)

    def reply(_):
        tokens = int(chance.lognormvariate(4.5, 0.9))
        return (0.3 + tokens / 60) * chance.lognormvariate(0, 0.2), tokens

    return reply


def test_it_opens_fully_for_a_server_that_keeps_up():
    assert sizes_against(1000)[300:] == [MOST_IN_FLIGHT] * 2700


@pytest.mark.parametrize("slots", [1, 2, 4, 8, 16, 50])
def test_a_small_server_is_kept_busy_and_not_swamped(slots):
    sizes, capacity = sizes_against(slots), max(slots, FIRST_SIZE)
    assert max(sizes) <= 2.6 * capacity
    assert all(slots <= size <= 2 * capacity for size in sizes[1000:])


@pytest.mark.parametrize("seed", range(10))
def test_replies_of_very_different_lengths_neither_pass_for_load_nor_hide_it(seed):
    assert sorted(sizes_against(1000, varied(seed)))[1000] >= 64
    assert sorted(sizes_against(4, varied(seed)))[2700] <= 16


def test_longer_replies_are_not_taken_for_a_slower_server():
    assert sizes_against(1000, lambda number: (1.0, 50) if number < 20 else (10.0, 800))[-1] == MOST_IN_FLIGHT


def test_it_backs_off_when_the_server_slows_down_and_returns_if_that_was_not_its_doing():
    sizes = sizes_against(1000, lambda number: (1.0 if number < 500 else 5.0, 100), requests=5000)
    assert (sizes[500], min(sizes[500:]), sizes[-1]) == (MOST_IN_FLIGHT, FIRST_SIZE, MOST_IN_FLIGHT)


def test_it_does_not_grow_unless_it_is_filled():
    window = RequestWindow()
    for _ in range(100):
        window.answered(window.round, 1.0, None)
    assert window.size == FIRST_SIZE

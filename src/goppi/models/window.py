"""How many requests a server is given at once: more while it keeps up, fewer when it slows down or refuses."""

import math
import statistics
from collections.abc import Sequence

from goppi.core.events import Usage
from goppi.system.turns import MOST_IN_FLIGHT

FIRST_SIZE = 4
_FIRST_HOSTED_SIZE = 32

_KEEPS_UP = 1.2
_SWAMPED = 1.5
"""Latency, as a multiple of the best that the server has shown."""
_CAREFUL_GROWTH = 1.25
_LITTLE_DOUBT = 0.08
_ENOUGH = 24
"""Replies differ in length, so a round goes on until its mean is known this well, or it has this many answers."""
_FIXED_TOKENS = 20
_READ_PER_WRITTEN = 50
"""A rough measure of a request's work, in tokens written."""


class RequestWindow:
    """Judges the server in rounds: answers for half of its places, to requests sent at the present size."""

    def __init__(self) -> None:
        self.size = FIRST_SIZE
        self.round = 0
        self.was_full = False
        """A request had to wait in this round. A window that nobody fills says nothing about a larger one."""
        self._growth = 2.0
        self._answers: list[tuple[float, float]] = []
        self._best = [math.inf, math.inf]

    def start_wide(self) -> None:
        """For a hosted provider, which answers 429 where a small server would queue. What was learned since holds."""
        if self.round == 0:
            self.size = _FIRST_HOSTED_SIZE

    def answered(self, sent_in_round: int, seconds: float, usage: Usage | None) -> None:
        if sent_in_round != self.round:
            return
        work = _FIXED_TOKENS + (usage.output_tokens + usage.input_tokens / _READ_PER_WRITTEN if usage else 0)
        seconds = max(seconds, 1e-6)
        self._answers.append((math.log(seconds), math.log(seconds / work)))
        if len(self._answers) < max(self.size // 2, FIRST_SIZE):
            return
        measures = [_mean_and_doubt(logarithms) for logarithms in zip(*self._answers, strict=True)]
        if len(self._answers) < _ENOUGH and any(doubt > _LITTLE_DOUBT for _, doubt in measures):
            return
        slowdown = self._slowdown(measures)
        if slowdown > _SWAMPED:
            self._shrink(max(self.size / slowdown, FIRST_SIZE))
        elif slowdown < _KEEPS_UP and self.was_full:
            self._begin_round(min(math.ceil(self.size * self._growth), MOST_IN_FLIGHT))
        else:
            self._begin_round(self.size)

    def halve(self, in_flight: int, least: int) -> None:
        self._shrink(max(in_flight / 2, least))

    def _slowdown(self, measures: list[tuple[float, float]]) -> float:
        """Longer replies take longer, and shorter ones longer for each token. Only a queue does both."""
        rises = []
        for index, (mean, doubt) in enumerate(measures):
            # At the first size, a slower server is not our doing, and sets a new standard.
            self._best[index] = min(mean + doubt, self._best[index] if self.size > FIRST_SIZE else math.inf)
            rises.append(mean - doubt - self._best[index])
        return math.exp(min(rises))

    def _shrink(self, size: float) -> None:
        self._growth = _CAREFUL_GROWTH
        self._begin_round(min(int(size), self.size))

    def _begin_round(self, size: int) -> None:
        self.size, self.round, self.was_full, self._answers = size, self.round + 1, False, []


def _mean_and_doubt(values: Sequence[float]) -> tuple[float, float]:
    """The doubt is the mean's standard error."""
    mean = statistics.fmean(values)
    return mean, math.dist(values, [mean] * len(values)) / math.sqrt(len(values) * (len(values) - 1))

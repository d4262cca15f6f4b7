"""One stretch of runs with its fitted tail, and the bound that the two give."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import stats

from counterd.studies.pwcet import pareto, peaks
from counterd.studies.pwcet.pareto import Floats
from counterd.studies.pwcet.peaks import Tail
from counterd.studies.pwcet.support import COMMON, RARER_SHARE, Margins

_TYPICAL_SLOW_RANK = 4  # counted from 0: the fifth slowest run, which one odd run cannot move


@dataclass(frozen=True)
class Trace:
    times: Floats
    tail: Tail
    excesses: Floats
    tick: float  # of a coarse timer, or 0
    level: float  # the point of the tail's posterior that is taken

    @classmethod
    def fit(cls, times: Floats, level: float, threshold: float | None = None) -> Self:
        spread, tick = peaks.spread_ties(times)
        fitted = peaks.choose(spread) if threshold is None else peaks.fit_above(times, threshold)
        return cls(times, *fitted, tick, level)

    @property
    def runs(self) -> int:
        return len(self.times)

    @cached_property
    def descending(self) -> Floats:
        return np.sort(self.times)[::-1]

    def slowest(self, rank: float) -> float:
        return float(self.descending[min(int(rank), self.runs - 1)])

    def estimate(self, probability: float) -> float:
        tail = self.tail
        if probability >= self._rate / 2:
            return self.slowest(probability * self.runs)
        excess = pareto.excess(tail.scale, tail.shape, probability / self._rate)
        return tail.threshold + float(excess)

    def bound(self, probability: float, margins: Margins, drift: float = 0.0) -> float:
        fitted = max(self.fitted_bound(probability), self.slowest(probability * self.runs))
        return max(fitted + drift, self.floor(probability, margins))

    def fitted_bound(self, probability: float) -> float:
        """The bound that would do if later runs were drawn from the same law as these."""
        counted = self._counted_bound(max(probability, self._rate / 2))
        if probability >= self._rate / 2:
            return counted
        scale, shape, weight, rate_factor = self._plausible
        excess = pareto.excess(scale, shape, probability / (self._rate * rate_factor))
        order = np.argsort(excess)
        top = excess[order[np.searchsorted(weight[order].cumsum(), self.level)]]
        return max(counted, self.tail.threshold + float(top))

    def floor(self, probability: float, margins: Margins) -> float:
        """Later runs are not so drawn. The more a trace varies, the more its tail changes."""
        expected = probability * self.runs
        floor = margins.factor * self.slowest(RARER_SHARE * expected)
        if median := self.slowest(self.runs / 2):
            decades_short = max(math.log10(COMMON / expected), 0)
            floor *= (self.slowest(0) / median) ** margins.range_power
            floor *= (self.slowest(_TYPICAL_SLOW_RANK) / median) ** (
                margins.growth_power * decades_short
            )
        return floor

    @property
    def _rate(self) -> float:
        return self.tail.exceedances / self.runs

    @cached_property
    def _plausible(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Tails that the peaks allow, each with a factor for the chance in their number."""
        scale, shape, weight = pareto.plausible(self.excesses)
        count = self.tail.peaks
        return scale, shape, weight, np.random.default_rng(0).gamma(count, 1 / count, len(scale))

    def _counted_bound(self, probability: float) -> float:
        """For common events, a bound from counting runs, which needs no law."""
        index = self.tail.peaks / self.tail.exceedances
        clusters = stats.binom.ppf(1 - self.level, int(self.runs * index), probability)
        return self.slowest(max(clusters - 1, 0) / index) + self.tick / 2

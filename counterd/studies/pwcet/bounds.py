"""The bounds that a fitted tail gives, and when not to trust them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from counterd.base.errors import CounterdError
from counterd.base.words import plural
from counterd.studies.pwcet import pareto
from counterd.studies.pwcet.applicability import Check
from counterd.studies.pwcet.maxima import BlockMaxima
from counterd.studies.pwcet.pareto import Floats
from counterd.studies.pwcet.peaks import Tail

SMALLEST_PROBABILITY, LARGEST_PROBABILITY = 1e-18, 0.5
LEAST_CONFIDENCE, MOST_CONFIDENCE = 0.5, 0.999
FAR = 1000  # times rarer than once in the trace
_MOSTLY_UNCERTAIN = 3  # a bound over both the slowest run and the best guess


@dataclass(frozen=True)
class Bound:
    """`upper` is the figure to use. The other two are best guesses, too low half of the time."""

    probability: float
    estimate: float
    upper: float
    block_maxima: float | None


@dataclass(frozen=True, repr=False)
class FittedTail:
    """Times are in the unit of the series."""

    runs: int
    median: float
    largest: float
    confidence: float
    grade: str
    explanation: str
    tests: dict[str, Check]
    tail: Tail
    block_maxima: BlockMaxima | None
    drift_margin: float
    timer_tick: float | None
    missing: int
    probabilities: list[float]
    times: Floats = field(compare=False)
    excesses: Floats = field(compare=False)

    @cached_property
    def bounds(self) -> list[Bound]:
        return [self.bound(probability) for probability in self.probabilities]

    @property
    def upper(self) -> float:
        """The headline: the bound at the first probability asked for."""
        return self.bounds[0].upper

    @property
    def warnings(self) -> list[str]:
        found = []
        if self.missing:
            found.append(
                f"Left out: {plural(self.missing, 'row')} with no time. If runs timed out, the "
                "bound is too low."
            )
        if (reach := 1 / (min(self.probabilities) * self.runs)) > FAR:
            found.append(
                f"{min(self.probabilities):g} is {reach:,.0f} times rarer than anything that "
                f"{self.runs:,} runs can show; causes that never occurred are not in the bound."
            )
        if self.upper == self.largest + self.drift_margin:
            found.append(
                f"The slowest run (number {self.times.argmax() + 1}) lies beyond the fitted tail "
                "and sets the bound. Measure more runs to see how slow such runs can be."
            )
        if self.upper > _MOSTLY_UNCERTAIN * max(self.largest, self.bounds[0].estimate):
            found.append("Most of the bound is uncertainty, which more runs would narrow.")
        if self.timer_tick and self.timer_tick > self.tail.scale / 2:
            found.append(f"The timer's step, {self.timer_tick:.3g}, is coarse beside the tail.")
        return found

    def bound(self, probability: float) -> Bound:
        """The time that one run exceeds with this probability."""
        check_options([probability], self.confidence)
        tail, rate = self.tail, self.tail.exceedances / self.runs
        seen = self._slowest(probability * self.runs)
        estimate, upper = seen, self._counted_bound(max(probability, rate / 2))
        if probability < rate / 2:
            estimate = tail.threshold + float(
                pareto.excess(tail.scale, tail.shape, probability / rate)
            )
            scale, shape, weight, rate_factor = self._plausible
            excess = pareto.excess(scale, shape, probability / (rate * rate_factor))
            order = np.argsort(excess)
            top = excess[order[np.searchsorted(weight[order].cumsum(), self.confidence)]]
            upper = max(upper, tail.threshold + float(top))
        upper = max(upper, seen) + self.drift_margin
        second = self.block_maxima.level(probability) if self.block_maxima else None
        # The best fit may be heavier than any tail with a finite mean, which no real time has.
        return Bound(probability, min(estimate, upper), upper, second)

    def summary(self) -> dict[str, Any]:
        """Everything but the runs themselves."""
        shown = {one.name: getattr(self, one.name) for one in fields(self) if one.compare}
        del shown["probabilities"]
        return {"bounds": self.bounds, **shown, "warnings": self.warnings}

    @cached_property
    def descending(self) -> Floats:
        return np.sort(self.times)[::-1]

    @cached_property
    def _plausible(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Tails that the peaks allow, each with a factor for the chance in their number."""
        scale, shape, weight = pareto.plausible(self.excesses)
        count = self.tail.peaks
        return scale, shape, weight, np.random.default_rng(0).gamma(count, 1 / count, len(scale))

    def _slowest(self, rank: float) -> float:
        return float(self.descending[min(int(rank), self.runs - 1)])

    def _counted_bound(self, probability: float) -> float:
        """For common events, a bound from counting runs, which needs no law."""
        index = self.tail.peaks / self.tail.exceedances
        clusters = stats.binom.ppf(1 - self.confidence, int(self.runs * index), probability)
        return self._slowest(max(clusters - 1, 0) / index) + (self.timer_tick or 0) / 2


def check_options(probabilities: Sequence[float], confidence: float) -> None:
    for probability in probabilities or [0]:
        if not SMALLEST_PROBABILITY <= probability <= LARGEST_PROBABILITY:
            raise CounterdError(
                f"the probability is {probability:g}; give the chance that one run exceeds the "
                f"bound, from {SMALLEST_PROBABILITY:g} to {LARGEST_PROBABILITY}, such as 1e-6"
            )
    if not LEAST_CONFIDENCE <= confidence <= MOST_CONFIDENCE:
        raise CounterdError(
            f"the confidence is {confidence:g}; "
            f"give one from {LEAST_CONFIDENCE} to {MOST_CONFIDENCE}"
        )

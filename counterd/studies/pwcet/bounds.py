"""The bounds that a series of runs supports, and when not to trust them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from counterd.base.errors import CounterdError
from counterd.base.words import duration, plural
from counterd.studies.pwcet import support
from counterd.studies.pwcet.applicability import Check
from counterd.studies.pwcet.maxima import BlockMaxima
from counterd.studies.pwcet.pareto import Floats
from counterd.studies.pwcet.peaks import Tail
from counterd.studies.pwcet.support import MARGINS, BackTest
from counterd.studies.pwcet.trace import Trace

SMALLEST_PROBABILITY, LARGEST_PROBABILITY = 1e-18, 0.5
LEAST_CONFIDENCE, MOST_CONFIDENCE = 0.5, 0.999
_ALWAYS_TESTED = (1e-1, 1e-2, 1e-3, 1e-4)
_BEYOND_TAIL = 100  # times rarer than once in the trace, by the fitted tail
_MOSTLY_UNCERTAIN = 3  # a bound over both the slowest run and the best guess


@dataclass(frozen=True)
class Bound:
    """`upper` is the figure to use, and None where the runs support none.

    `estimate` and `block_maxima` are best guesses, too low at least half of the time.
    """

    probability: float
    estimate: float
    upper: float | None
    block_maxima: float | None
    at_least: float  # the runs' own quantile, or their slowest
    declined: str | None = None  # why there is no `upper`
    more_runs: int | None = None  # that would give one
    back_test: BackTest | None = None


@dataclass(frozen=True, repr=False)
class FittedTail:
    """Times are in the unit of the series."""

    runs: int
    median: float
    largest: float
    grade: str
    explanation: str
    tests: dict[str, Check]
    tail: Tail
    block_maxima: BlockMaxima | None
    drift_margin: float
    timer_tick: float | None
    missing: int
    cut_short: int  # runs that failed or were killed
    disturbed: int  # runs that waited for a CPU, or that a neighbour slowed
    span_s: float | None  # how long the runs lasted in all; None if their unit is not known
    probabilities: list[float]
    times: Floats = field(compare=False)
    unfinished: Floats = field(compare=False)  # those of `times` that are only lower limits
    whole: Trace = field(compare=False)
    first_half: Trace | None = field(compare=False)
    confidence: None = None  # no level of confidence holds on published traces, so none is stated

    @cached_property
    def bounds(self) -> list[Bound]:
        return [self.bound(probability) for probability in self.probabilities]

    @property
    def upper(self) -> float | None:
        """The headline: the bound at the first probability asked for."""
        return self.bounds[0].upper

    @cached_property
    def rarest_bound(self) -> Bound | None:
        """The bound at the smallest power of ten that the runs support."""
        powers = (10.0**-digits for digits in range(len(str(self.runs)) + 2, 0, -1))
        return next((one for one in map(self.bound, powers) if one.upper is not None), None)

    @property
    def warnings(self) -> list[str]:
        found = []
        if self.missing:
            found.append(
                f"Left out: {plural(self.missing, 'row')} with no time. If runs timed out, the "
                "bound is too low."
            )
        if slow := len(self.unfinished):
            found.append(
                f"{plural(slow, 'run')} failed or were killed, after as much as "
                f"{self.unfinished.max():.5g}. They took at least that long."
            )
        if early := self.cut_short - slow:
            found.append(f"Left out: {plural(early, 'run')} that failed or were killed early.")
        if self.disturbed:
            found.append(
                f"A neighbour slowed {plural(self.disturbed, 'run')}, or they waited for a CPU. "
                "They count like the others."
            )
        given = [one.probability for one in self.bounds if one.upper is not None]
        if given and (reach := 1 / (min(given) * self.runs)) > 1:
            found.append(
                f"{min(given):g} is {reach:,.3g} times rarer than anything that {self.runs:,} runs "
                "can show; causes that never occurred are not in the bound."
            )
        if given and self.span_s is None and not support.is_common(min(given), self.runs):
            found.append(
                "The unit of the times is not known, so their span is not checked. Runs that "
                f"total under {duration(MARGINS.least_span_s)} miss rare delays; give --unit."
            )
        if self.largest > self.whole.fitted_bound(1 / self.runs / _BEYOND_TAIL):
            found.append(
                f"The slowest run (number {self.times.argmax() + 1}) lies beyond the fitted tail. "
                "Measure more runs to see how slow such runs can be."
            )
        if (self.upper or 0) > _MOSTLY_UNCERTAIN * max(self.largest, self.bounds[0].estimate):
            found.append("Most of the bound is uncertainty, which more runs would narrow.")
        if self.timer_tick and self.timer_tick > self.tail.scale / 2:
            found.append(f"The timer's step, {self.timer_tick:.3g}, is coarse beside the tail.")
        return found

    def bound(self, probability: float) -> Bound:
        """The time that one run exceeds with this probability."""
        check_options([probability], self.whole.level)
        upper = self.whole.bound(probability, MARGINS, self.drift_margin)
        # The best fit may be heavier than any tail with a finite mean, which no real time has.
        estimate = min(self.whole.estimate(probability), upper)
        second = self.block_maxima.level(probability) if self.block_maxima else None
        seen = self.whole.slowest(probability * self.runs)
        guesses = Bound(
            probability, estimate, None, second, seen, back_test=self._test(probability)
        )
        if refusal := support.refusal(probability, self.extent, MARGINS):
            return replace(guesses, declined=refusal.reason, more_runs=refusal.more_runs)
        return replace(guesses, upper=upper * self.widening)

    @property
    def extent(self) -> support.Extent:
        slowest = self.largest / self.median if self.median else math.inf
        return support.Extent(self.runs, self.span_s, slowest, len(self.unfinished))

    @cached_property
    def widening(self) -> float:
        """The factor by which the first half's bounds fell short of the second half's runs."""
        tests = map(self._test, _ALWAYS_TESTED)
        return max((test.shortfall for test in tests if test), default=1.0)

    def _test(self, probability: float) -> BackTest | None:
        if not self.first_half:
            return None
        later = self.times[self.first_half.runs :]
        return support.back_test(self.first_half.bound(probability, MARGINS), later, probability)

    def summary(self) -> dict[str, Any]:
        """Everything but the runs themselves."""
        shown = {one.name: getattr(self, one.name) for one in fields(self) if one.compare}
        del shown["probabilities"]
        return {
            "bounds": self.bounds,
            "rarest_bound": self.rarest_bound,
            **shown,
            "warnings": self.warnings,
        }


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

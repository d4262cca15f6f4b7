"""Whether a series of runs supports a bound at all, and the test of a bound on later runs."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

from counterd.base.words import duration, plural
from counterd.studies.pwcet.pareto import Floats

COMMON = 10  # expected exceedances, from which a bound rests on runs that were seen
RARER_SHARE = 0.3  # a bound is never below the runs' own quantile at this share of its probability
# Published traces can check a bound down to 1e-4, and from a hundredth of the runs that would show
# it. That reach shrinks with the probability, to none at 1e-6.
_LEAST_EXPECTED, _NO_REACH_BELOW = 0.01, 1e-6
_RUNS_TO_BE_TAME = 1000
_BACK_TEST_LEVEL = 0.01
_ROUNDING = 1e-9


class Margins(NamedTuple):
    """Chosen on published traces by `benchmarks/pwcet.py`."""

    factor: float = 1.05
    range_power: float = 0.05  # of the slowest run over the median
    growth_power: float = 0.5  # of the fifth slowest over the median, for each decade not seen
    least_span_s: float = 0.01  # shorter series miss timer ticks, daemons and their like
    tame_range: float = 5  # a short series is trusted if its slowest is under this times its median


MARGINS = Margins()


class Extent(NamedTuple):
    """How much a series has seen."""

    runs: int
    span_s: float | None
    slowest: float  # over the median
    unfinished: int  # slow runs that were cut short


class Refusal(NamedTuple):
    reason: str
    more_runs: int | None


class BackTest(NamedTuple):
    """The bound from the first half of the runs, tried on the second."""

    bound: float
    runs: int
    exceeded: int
    passed: bool
    shortfall: float  # the factor that would have let it pass


def is_common(probability: float, runs: int) -> bool:
    return probability * runs >= COMMON - _ROUNDING


def refusal(probability: float, extent: Extent, margins: Margins) -> Refusal | None:
    runs, span_s, slowest, unfinished = extent
    if unfinished > RARER_SHARE * probability * runs:
        return Refusal(
            f"{unfinished:,} of {runs:,} runs were cut short, and nothing says how long they would "
            "have taken; measure again, and let them finish",
            None,
        )
    expected = min(max(_LEAST_EXPECTED, _NO_REACH_BELOW / probability), 1)
    needed, reason = expected / probability, f"{runs:,} runs are too few"
    if span_s is not None and span_s < margins.least_span_s:
        enough = min(runs * margins.least_span_s / span_s, COMMON / probability)
        if slowest < margins.tame_range and runs >= _RUNS_TO_BE_TAME:
            enough = min(enough, 1 / probability)
        if enough > needed:
            needed = enough
            reason = (
                f"the runs lasted only {duration(span_s)} in all, too short to meet rare delays"
            )
    if (more := math.ceil(needed * (1 - _ROUNDING)) - runs) > 0:
        return Refusal(f"{reason}; measure {plural(more, 'more run')}", more)
    return None


def back_test(bound: float, later: Floats, probability: float) -> BackTest:
    """It fails if more of the later runs exceed the bound than chance explains."""
    exceeded = int((later > bound).sum())
    allowed = int(stats.binom.isf(_BACK_TEST_LEVEL, len(later), probability))
    if exceeded <= allowed:
        return BackTest(bound, len(later), exceeded, True, 1.0)
    enough = float(np.sort(later)[-allowed - 1])
    return BackTest(bound, len(later), exceeded, False, enough / bound)

"""How much a mean changed between two sets of runs, and whether noise could explain it."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

_OUTSIDE = 0.1  # the chance outside an interval, and that of any false change among many
_NO_NOISE = 1e-12


class Mean(NamedTuple):
    value: float
    runs: int
    variance: float = 0.0  # of one run; it means nothing for a single run

    @classmethod
    def of(cls, values: Sequence[float]) -> "Mean":
        variance = statistics.variance(values) if len(values) > 1 else 0.0
        return cls(statistics.fmean(values), len(values), variance)


class Ratio(NamedTuple):
    """`low` and `high` bound 90%. Two single runs have neither, nor a p-value."""

    value: float | None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None


def ratio(before: Mean, after: Mean) -> Ratio:
    """Welch's t interval for the logarithm of the ratio of the means."""
    if before.value <= 0 or after.value <= 0:
        return Ratio(after.value / before.value if before.value > 0 else None)
    value, sides = after.value / before.value, (before, after)
    repeated = [side for side in sides if side.runs > 1]
    if not repeated:
        return Ratio(value)
    # A single run is taken to be as noisy as the runs of the other side.
    noise = [side if side.runs > 1 else repeated[0] for side in sides]
    parts = [n.variance / n.value**2 / side.runs for n, side in zip(noise, sides, strict=True)]
    error = math.sqrt(sum(parts))
    if error < _NO_NOISE:
        return Ratio(value, value, value, float(math.isclose(value, 1)))
    freedom: float = repeated[0].runs - 1
    if len(repeated) == len(sides):
        freedom = error**4 / sum(p**2 / (s.runs - 1) for p, s in zip(parts, sides, strict=True))

    from scipy.special import stdtr, stdtrit

    factor = math.exp(error * stdtrit(freedom, 1 - _OUTSIDE / 2))
    p_value = 2 * float(stdtr(freedom, -abs(math.log(value)) / error))
    return Ratio(value, value / factor, value * factor, p_value)


def beyond_noise(ratios: Sequence[Ratio]) -> list[bool | None]:
    """Which differ from 1, by Holm's method, since among many some would by chance."""
    tested = sorted((r.p_value, i) for i, r in enumerate(ratios) if r.p_value is not None)
    found = [None if r.p_value is None else False for r in ratios]
    for rank, (p_value, index) in enumerate(tested):
        if p_value >= _OUTSIDE / (len(tested) - rank):
            break
        found[index] = True
    return found

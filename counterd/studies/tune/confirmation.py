"""Whether a gain holds on fresh pairs of runs, which had no part in choosing it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scipy.stats.mstats import trimmed_mean_ci

LOOKS = (4, 7, 10, 20)  # pairs; the last is for brief commands only
LEAST_GAIN = 1.02

_FALSE_GAINS = 0.04  # in all the looks together
_BRIEF_S = 60  # for all the pairs before the last look
_TRIMMED = 0.2  # at each end, since one disturbed run would hide any gain
_CLOSE_ENOUGH, _SHARE_OF_THE_GAIN = 0.03, 0.4


class Gain(NamedTuple):
    """The time as given over the time with the settings. The interval holds 90% or more."""

    speedup: float
    low: float
    high: float
    pairs: int

    @property
    def is_real(self) -> bool:
        return self.low > 1 and self.speedup >= LEAST_GAIN

    @property
    def is_settled(self) -> bool:
        if not self.is_real:
            is_hopeless = self.speedup <= 1 and self.pairs > LOOKS[0]
            return is_hopeless or self.high < LEAST_GAIN + _CLOSE_ENOUGH / 2
        reach = math.log(self.high / self.speedup)
        return reach <= max(_CLOSE_ENOUGH, _SHARE_OF_THE_GAIN * math.log(self.speedup))


def settled_gain(ratios: Sequence[float], spent_s: float = 0) -> Gain | None:
    """None while another pair is needed."""
    if (pairs := len(ratios)) not in LOOKS:
        return None
    logs = list(map(math.log, ratios))
    low, high = trimmed_mean_ci(logs, (_TRIMMED, _TRIMMED), alpha=2 * _FALSE_GAINS / len(LOOKS))
    gain = Gain(math.exp((low + high) / 2), math.exp(low), math.exp(high), pairs)
    is_last = pairs >= LOOKS[-1 if spent_s < _BRIEF_S else -2]
    return gain if gain.is_settled or is_last else None

"""The stretch of time that a report covers."""

import math
import time
from datetime import date, timedelta
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from counterd.base.errors import CounterdError
from counterd.base.periods import unix_time

Moment = str | date | timedelta | None
Times = NDArray[np.float64]


class Period(NamedTuple):
    """In Unix time."""

    since: float = -math.inf
    until: float = math.inf

    @classmethod
    def between(cls, since: Moment, until: Moment) -> Self:
        now = time.time()
        period = cls(
            -math.inf if since is None else unix_time("--since", since, now),
            math.inf if until is None else unix_time("--until", until, now),
        )
        if period.since >= period.until:
            raise CounterdError(f"--since {since} is not before --until {until}; swap them")
        return period

    def holds(self, starts: Times, ends: Times) -> NDArray[np.bool_]:
        return (starts < self.until) & ((ends > self.since) | (starts >= self.since))

    def seconds_of(self, starts: Times, ends: Times) -> Times:
        seconds: Times = np.minimum(ends, self.until) - np.maximum(starts, self.since)
        return seconds.clip(0)

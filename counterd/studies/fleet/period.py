"""The stretch of time that a report covers."""

import math
import time
from datetime import date, timedelta
from typing import NamedTuple, Self

from counterd.base.errors import CounterdError
from counterd.base.periods import unix_time
from counterd.studies.fleet.records import JobRecord

Moment = str | date | timedelta | None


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

    def holds(self, job: JobRecord) -> bool:
        return job.start < self.until and (job.end > self.since or job.start >= self.since)

    def seconds_of(self, job: JobRecord) -> float:
        return min(job.end, self.until) - max(job.start, self.since)

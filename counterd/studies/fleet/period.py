"""The stretch of time that a report covers."""

import math
import re
import time
from datetime import date, datetime, timedelta
from typing import NamedTuple, Self

from counterd.base.errors import CounterdError
from counterd.studies.fleet.records import JobRecord

Moment = str | date | timedelta | None

_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_SPELLINGS = {"sec": 1, "min": 60, "hr": 3600} | _UNITS | {n[0]: s for n, s in _UNITS.items()}
_AGO = re.compile(r"(\d+\.?\d*)\s*([a-z]+?)s?(?:\s+ago)?")


class Period(NamedTuple):
    """In Unix time."""

    since: float = -math.inf
    until: float = math.inf

    @classmethod
    def between(cls, since: Moment, until: Moment) -> Self:
        now = time.time()
        period = cls(
            -math.inf if since is None else _unix_time("--since", since, now),
            math.inf if until is None else _unix_time("--until", until, now),
        )
        if period.since >= period.until:
            raise CounterdError(f"--since {since} is not before --until {until}; swap them")
        return period

    def holds(self, job: JobRecord) -> bool:
        return job.start < self.until and (job.end > self.since or job.start >= self.since)

    def seconds_of(self, job: JobRecord) -> float:
        return min(job.end, self.until) - max(job.start, self.since)


def _unix_time(option: str, moment: str | date | timedelta, now: float) -> float:
    if isinstance(moment, timedelta):
        return now - moment.total_seconds()
    text = str(moment).strip()
    if (ago := _AGO.fullmatch(text.lower())) and ago[2] in _SPELLINGS:
        return max(0.0, now - float(ago[1]) * _SPELLINGS[ago[2]])
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError) as error:
        raise CounterdError(
            f"{option} {text}: write a time ago, such as 12h, 7d or 4w, or a date, such as"
            " 2026-03-01 or 2026-03-01T08:00"
        ) from error

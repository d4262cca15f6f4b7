"""Moments as people write them: a time ago, or a date."""

import re
from datetime import date, datetime, timedelta

from counterd.base.errors import CounterdError

_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_SPELLINGS = {"sec": 1, "min": 60, "hr": 3600} | _UNITS | {n[0]: s for n, s in _UNITS.items()}
_AGO = re.compile(r"(\d+\.?\d*)\s*([a-z]+?)s?(?:\s+ago)?")


def unix_time(option: str, moment: str | date | timedelta, now: float) -> float:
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

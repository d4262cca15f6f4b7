"""Memory that was reserved for the job, and that it never needed."""

import math

from counterd.classifiers.findings.found import Found
from counterd.classifiers.findings.profile import Profile

WASTEFUL, LEAST_BYTES = 0.4, 256 << 20
_MARGIN, _WHOLE_GIB_FROM = 1.25, 4 << 30
_RANK = 0.3  # at most: it costs time only in the queue


def find(job: Profile) -> Found | None:
    return spare(job.peak_memory, job.memory_reserved, enough_for(job.peak_memory or 0))


def enough_for(peak: float) -> int:
    """The bytes to ask for: with a margin, and round."""
    step = 1 << 30 if _MARGIN * peak > _WHOLE_GIB_FROM else 100 << 20
    return math.ceil(_MARGIN * peak / step) * step


def spare(peak: float | None, reserved: float | None, enough: int) -> Found | None:
    if not (peak and reserved) or peak > WASTEFUL * reserved or reserved - peak < LEAST_BYTES:
        return None
    figures = {"bytes": peak, "reserved": reserved, "enough": enough}
    return Found("", _RANK * (1 - peak / reserved), figures=figures)

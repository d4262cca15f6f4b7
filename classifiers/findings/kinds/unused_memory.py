"""Memory that was reserved for the job, and that it never needed."""

from counterd.classifiers.findings.found import Found
from counterd.classifiers.findings.profile import Profile

_WASTEFUL, _LEAST_BYTES = 0.4, 256 << 20
_RANK = 0.3  # at most: it costs time only in the queue


def find(job: Profile) -> Found | None:
    peak, reserved = job.peak_memory, job.memory_reserved
    if not (peak and reserved) or peak > _WASTEFUL * reserved or reserved - peak < _LEAST_BYTES:
        return None
    return Found("", _RANK * (1 - peak / reserved), figures={"bytes": peak, "reserved": reserved})

"""CPUs that were reserved for the job, and that it left idle."""

import math

from counterd.classifiers.findings.found import Found
from counterd.classifiers.findings.profile import Profile

UNLESS = ("gil", "imbalance", "serial", "lock")

WASTEFUL, _SPARE = 0.62, 0.2  # of what was reserved; of a CPU, for a thread's helpers


def find(job: Profile) -> Found | None:
    if not job.cpus_reserved or job.cpus_wanted is None or job.label == "unknown":
        return None
    needed = max(1, math.ceil(job.cpus_wanted - _SPARE))
    return idle(job.cpus_reserved, needed, job.cpu_s / job.time.own, job.running_s / job.time.own)


def idle(reserved: float, needed: int, used: float, running: float) -> Found | None:
    """`running` is the share of the time in which any of them worked."""
    if needed > WASTEFUL * reserved:
        return None
    figures = {"needed": needed, "reserved": reserved, "used": used}
    gain_at_most = reserved if running else None
    return Found("", (1 - needed / reserved) * running, None, gain_at_most, figures)

"""CPUs that were reserved for the job, and that it left idle."""

import math

from counterd.classifiers.findings.found import Found
from counterd.classifiers.findings.profile import Profile

UNLESS = ("gil", "imbalance", "serial", "lock")

_WASTEFUL, _SPARE = 0.62, 0.2  # of what was reserved; of a CPU, for a thread's helpers


def find(job: Profile) -> Found | None:
    if not job.cpus_reserved or job.cpus_wanted is None or job.label == "unknown":
        return None
    needed = max(1, math.ceil(job.cpus_wanted - _SPARE))
    if needed > _WASTEFUL * job.cpus_reserved:
        return None
    figures = {"needed": needed, "reserved": job.cpus_reserved, "used": job.cpu_s / job.time.own}
    running = job.running_s / job.time.own
    gain_at_most = job.cpus_reserved if running else None
    return Found("", (1 - needed / job.cpus_reserved) * running, None, gain_at_most, figures)

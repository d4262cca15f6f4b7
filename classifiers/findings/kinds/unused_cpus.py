"""CPUs that were reserved for the job, and that it left idle."""

import math

from counterd.classifiers.findings.found import NOTABLE, Found
from counterd.classifiers.findings.profile import Profile

UNLESS = ("gil", "imbalance", "serial", "lock")

WASTEFUL, _SPARE = 0.62, 0.2  # of what was reserved; of a CPU, for a thread's helpers


def find(job: Profile) -> Found | None:
    if not job.cpus_reserved or job.cpus_wanted is None or job.label == "unknown":
        return None
    needed = max(1, math.ceil(job.cpus_wanted - _SPARE))
    used, running = job.cpu_s / job.time.own, job.running_s / job.time.own
    return idle(job.cpus_reserved, needed, used, running, job.thread_variable(NOTABLE))


def idle(
    reserved: float, needed: int, used: float, running: float, variable: str | None = None
) -> Found | None:
    """`running` is the share of the time in which any of them worked; `variable` adds threads."""
    if needed > WASTEFUL * reserved:
        return None
    figures = dict[str, float | str](needed=needed, reserved=reserved, used=used)
    share = (1 - needed / reserved) * running
    if not variable:
        return Found("", share, figures=figures)
    return Found("library", share, None, reserved, figures | {"variable": variable})

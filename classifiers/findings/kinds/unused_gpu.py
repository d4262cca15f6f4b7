"""GPUs that were reserved for the job and never touched, or that mostly wait for the host."""

from counterd.classifiers.findings.found import Found, gain
from counterd.classifiers.findings.profile import Profile, main_place

MOSTLY_IDLE = 0.8


def find(job: Profile) -> Found | None:
    if found := mostly_idle(job.gpu_idle or 0.0):
        found = Found("idle", found.share, main_place(job.spots), gain(job, found.share))
    return untouched(job.gpus_unused) or found


def untouched(count: int) -> Found | None:
    return Found("untouched", 1.0, figures={"count": count}) if count > 0 else None


def mostly_idle(share: float) -> Found | None:
    """For all that is known of them, its GPUs may never have been touched."""
    return Found("accounted", share) if share >= MOSTLY_IDLE else None

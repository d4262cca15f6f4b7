"""GPUs that were reserved for the job and never touched, or that mostly wait for the host."""

from counterd.classifiers.findings.found import Found, gain
from counterd.classifiers.findings.profile import Profile, main_place

_MOSTLY_IDLE = 0.8


def find(job: Profile) -> Found | None:
    if job.gpus_unused:
        return Found("untouched", 1.0, figures={"count": job.gpus_unused})
    if job.gpu_idle is None or job.gpu_idle < _MOSTLY_IDLE:
        return None
    return Found("idle", job.gpu_idle, main_place(job.spots), gain(job, job.gpu_idle))

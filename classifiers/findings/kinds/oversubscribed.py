"""More busy threads than CPUs, where they get in each other's way."""

from counterd.classifiers.findings.found import NOTABLE, Found
from counterd.classifiers.findings.profile import Profile, main_place

_SPINNING, _MANY = 0.1, 4  # of its samples; threads a CPU
_WORKING = 0.05  # of the CPU time


def find(job: Profile) -> Found | None:
    if not (job.ready_threads and job.cpus):
        return None
    variable = job.thread_variable(0 if job.spinning > _SPINNING else NOTABLE) or ""
    if not (variable or job.spinning > _SPINNING or job.ready_threads >= _MANY * job.cpus):
        return None  # a few independent processes too many cost nothing
    processes = max(1, sum(sum(each) > _WORKING * job.cpu_s for each in job.thread_seconds))
    figures = dict[str, float | str](threads=job.ready_threads, cpus=job.cpus, variable=variable)
    figures["each"] = max(1, int(job.cpus // processes))
    share = job.running_s / job.time.own
    return Found("library" if variable else "", share, main_place(job.spots), None, figures)

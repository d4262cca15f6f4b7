"""More busy threads than CPUs, where they get in each other's way."""

from collections import defaultdict

from counterd.classifiers.findings.found import NOTABLE, Found
from counterd.classifiers.findings.profile import Profile, main_place

_SPINNING, _MANY = 0.1, 4  # of its samples; threads a CPU
_VARIABLES = {
    "openblas": "OPENBLAS_NUM_THREADS",
    "mkl": "MKL_NUM_THREADS",
    "omp": "OMP_NUM_THREADS",
}
_WORKING = 0.05  # of the CPU time


def find(job: Profile) -> Found | None:
    if not (job.ready_threads and job.cpus):
        return None
    seconds = defaultdict[str, float](float)
    for spot in job.spots:
        for part, variable in _VARIABLES.items():
            if any(part in library for library in spot.calls.libraries) or (
                part == "omp" and spot.calls.in_openmp
            ):
                seconds[variable] += spot.seconds
                break
    variable = max(seconds, key=seconds.__getitem__, default="")
    is_by_library = bool(variable) and (
        seconds[variable] > NOTABLE * job.running_s or job.spinning > _SPINNING
    )
    if not (is_by_library or job.spinning > _SPINNING or job.ready_threads >= _MANY * job.cpus):
        return None  # a few independent processes too many cost nothing
    processes = max(1, sum(sum(each) > _WORKING * job.cpu_s for each in job.thread_seconds))
    figures = dict[str, float | str](threads=job.ready_threads, cpus=job.cpus, variable=variable)
    figures["each"] = max(1, int(job.cpus // processes))
    share = job.running_s / job.time.own
    return Found("library" if is_by_library else "", share, main_place(job.spots), None, figures)

"""Time that goes to getting memory and giving it back."""

import math
import re

from counterd.classifiers.findings.found import Found, found_in
from counterd.classifiers.findings.profile import PAGE_BYTES, Profile, is_most

UNLESS = ("copying", "unoptimised", "process-starts", "polling")

_ALLOCATOR = re.compile(
    r"^_*(libc_|int_)?(malloc|calloc|realloc|c?free|mmap|munmap|brk|posix_memalign)(64)?$"
    r"|^operator (new|delete)|^__rust_(de|re)?alloc"
)
_LEAST_SHARE = 0.25
_AGAIN = 4  # times that each page of its peak is faulted in
_MOST_FAULT_S, _HUGE_PAGE_BYTES = 5e-6, 2 << 20
_CLEARED_BYTES_PER_S = 1e9  # by the kernel, at least, where huge pages make the faults few
_FEW_CALLS_PER_S = 2000


def find(job: Profile) -> Found | None:
    calling = job.own_spots(lambda s: s.calls.any_function(_ALLOCATOR) and not s.calls.is_python)
    in_kernel = job.own_spots(lambda s: s.state == "kernel") if _faults_again(job) else []
    form = "pages" if job.share(in_kernel) > job.share(calling) else "calls"
    return found_in(job, list({*calling, *in_kernel}), form, least=_LEAST_SHARE)


def _faults_again(job: Profile) -> bool:
    time, peak = job.time, job.peak_memory or math.inf
    others = len(job.thread_seconds[1:])  # each process faults a shared page in once
    if time.faults * PAGE_BYTES > (_AGAIN + others) * peak:
        return is_most(time.faults * _MOST_FAULT_S, time.system_cpu_s)
    is_quiet = job.io_calls + job.switches < _FEW_CALLS_PER_S * time.own and job.moved_bytes < peak
    # The faults of its start explain no later time in the kernel.
    clearing_s = sum(
        min(each.system_cpu_s, each.faults * _HUGE_PAGE_BYTES / _CLEARED_BYTES_PER_S)
        for each in job.stretches or [time]
    )
    return (
        is_quiet
        and peak > _AGAIN * _HUGE_PAGE_BYTES  # or it has no room for any
        and time.faults * _HUGE_PAGE_BYTES
        > time.system_cpu_s * _CLEARED_BYTES_PER_S
        > _AGAIN * peak
        and is_most(clearing_s, time.system_cpu_s)
    )

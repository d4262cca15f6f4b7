"""Threads that wait for one lock, or fight over one atomic variable."""

import re
from collections import Counter

from counterd.classifiers.findings.found import Found, found_in, gain_at_once
from counterd.classifiers.findings.profile import Calls, Profile, Spot, Where, most_of

UNLESS = ("false-sharing", "gil")

_LOCK = re.compile(
    r"pthread_(mutex|spin|rwlock)_|lll_lock|GOMP_(critical|atomic)|omp_(un)?set_lock"
    r"|__kmpc_critical|[mM]utex.*lock|PyThread_acquire_lock|sem_(clock)?wait"
)
_NO_LOCK = re.compile(r"pthread_cond|threading\.py:.*(join|wait)|queue\.py|concurrent/|malloc")
_RANDOM = re.compile(r"^_*(rand|random)$")
_JOINING = re.compile(r"join|blas_thread_server")
_FEWEST_LOOKS, _WORKING = 5, 0.05


def find(job: Profile) -> Found | None:
    threads = sum(s > _WORKING * job.cpu_s for each in job.thread_seconds for s in each)
    has_team = job.own_spots(lambda s: s.calls.is_parallel)  # a library's threads are not its own
    if not has_team or (threads <= 1 and not job.ready_threads):
        return None
    locking = job.own_spots(lambda s: s.state != "waiting" and _takes_a_lock(s))
    lines = {spot.calls.where for spot in locking}
    # A lock is made of atomics too, in parts of its library that may have no name.
    locking += job.own_spots(
        lambda s: s.calls.where in lines and s.waits_for == "sync" and not _takes_a_lock(s)
    )
    atomic = job.own_spots(
        lambda s: s.instruction.kind == "sync" and s.instruction.sharing == "true"
    )
    atomic = list(set(atomic) - set(locking))
    in_kernel = job.own_spots(
        lambda s: s.state == "kernel" and s.calls.where in lines and not _is_lock(s.calls)
    )
    form = "atomic" if job.share(atomic) > job.share(locking) else "contended"
    if form == "contended" and most_of((s for s in locking if _draws(s.calls)), locking):
        form = "random"
    found = found_in(job, list({*locking, *in_kernel, *atomic}), form)
    # Without the lock the threads also run at once, which no share of the time bounds.
    return (found and found._replace(gain_at_most=None)) or _held_long(job, threads)


def _held_long(job: Profile, threads: int) -> Found | None:
    """The waiting threads sleep, so only looks see them."""
    looks = Counter[Where | None]()
    for calls, count in job.locked_out:
        if not calls.any_function(_JOINING):
            looks[calls.where if _is_lock(calls) else None] += count
    where, count = next(iter(looks.most_common(1)), (None, 0))
    if where is None or count < _FEWEST_LOOKS:
        return None
    most = gain_at_once(job, max(threads, job.ready_threads or 0))
    return Found("held", job.running_s / job.time.own, where, most, {"threads": threads})


def _takes_a_lock(spot: Spot) -> bool:
    """The lock of the C library's random numbers is inlined."""
    return _is_lock(spot.calls) or (spot.instruction.kind == "sync" and _draws(spot.calls))


def _draws(calls: Calls) -> bool:
    return calls.any_function(_RANDOM)


def _is_lock(calls: Calls) -> bool:
    return calls.any_function(_LOCK) and not calls.any_function(_NO_LOCK)

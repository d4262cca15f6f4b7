"""Python threads that take turns, since only one can run the interpreter."""

import re

from counterd.classifiers.core.runtimes import interpreter_of
from counterd.classifiers.findings.found import Found, found_in, gain_at_once
from counterd.classifiers.findings.profile import Profile, is_most

_WORKING = 0.08  # of the CPU time
_ONE_AT_A_TIME = 1.3  # CPUs
_SWITCHES_PER_S = 60  # a thread that waits asks for its turn every 5 ms
_LEAST_SHARE, _LEAST_INTERPRETED = 0.35, 0.3
_TAKING, _FEWEST_LOOKS = re.compile(r"take_gil|pthread_cond_timedwait"), 5
_OWN_LOCK = re.compile(r"PyThread_acquire_lock|sem_(clock)?wait")


def find(job: Profile) -> Found | None:
    threads = max(
        (sum(s > _WORKING * job.cpu_s for s in each) for each in job.thread_seconds), default=0
    )
    threads = max(threads, _many_small(job))
    ready_s = job.running_s + job.time.cpu_wait
    takes_turns = (
        job.cpu_s < _ONE_AT_A_TIME * ready_s and job.switches > _SWITCHES_PER_S * job.cpu_s
    )
    if threads <= 1 or not takes_turns or (job.cpus or 0) <= 1:
        return None
    own_lock = sum(
        n
        for calls, n in job.locked_out
        if calls.any_function(_OWN_LOCK) and ":" not in calls.functions[0]
    )
    spots = job.own_spots(
        lambda s: s.calls.is_python and s.calls.is_parallel and s.state != "waiting"
    )
    if is_most(own_lock, sum(n for _, n in job.locked_out)):
        return None
    interpreted = job.share(s for s in spots if interpreter_of(s.calls.library or ""))
    sampled = job.share(s for s in spots if s.calls.library)  # a look sees no native frame
    if interpreted <= _LEAST_INTERPRETED * sampled and not _waits_for_it(job):
        return None
    found = found_in(job, spots, "", least=_LEAST_SHARE)
    share = job.running_s / job.time.own
    return found and found._replace(share=share, gain_at_most=gain_at_once(job, threads))


def _waits_for_it(job: Profile) -> bool:
    """Native code may hold the lock too. Threads wait for it on a condition, with a timeout."""
    return sum(n for calls, n in job.locked_out if calls.any_function(_TAKING)) >= _FEWEST_LOOKS


def _many_small(job: Profile) -> int:
    """A large pool, in which no thread has much."""
    pools = (len(each) for each in job.thread_seconds if not is_most(each[0], sum(each)))
    return max(pools, default=0)

"""Waiting by asking again and again."""

import re

from counterd.classifiers.core.runtimes import is_thread_library
from counterd.classifiers.findings.found import Found, found_in, gain
from counterd.classifiers.findings.profile import Profile, Spot, Where

UNLESS = ("lock", "many-files", "round-trips")

_ASKING = re.compile(
    r"sched_yield|clock_gettime|gettimeofday|^\[vdso]|^time$|(^|_)(l?x?stat(at|x)?|fstatat|f?access(at)?)(64)?$"
    r"|(^|_)(wait4|waitpid|p?poll|p?select|epoll_p?wait|recv(from)?)$|trylock|_PyTime_|^time_(time|perf|mono)"
    r"|subprocess\.py:.*poll|:(exists|isfile|Path\.(exists|stat))$|queue\.py:.*(empty|get_nowait)|:Event\.is_set"
    r"|(multiprocessing/\w+|futures/_base|threading)\.py:.*(ready|done|is_alive|poll)$"
)
_READ = re.compile(r"(^|_)read(_nocancel)?$")
_LEAST_SHARE, _LEAST_ASLEEP, _LEAST_OF_A_LINE = 0.2, 0.5, 0.2
_FEWEST_NAPS, _FEWEST_WAKES = 8, 4
_BLOCKS_PER_S = 2000  # so many switches mean that the calls do wait


def find(job: Profile) -> Found | None:
    if job.label == "communication":
        return None
    reads_nothing = job.moved_bytes < job.io_calls  # under a byte a call
    asking = job.own_spots(
        lambda s: s.state == "user" and (_asks(s) or (reads_nothing and s.calls.ends_in(_READ)))
    )
    if job.switches < _BLOCKS_PER_S * job.time.own or job.spinning:
        lines = {spot.calls.where for spot in asking}
        lines = {each for each in lines if _share_at(job, each, asking) >= _LEAST_OF_A_LINE}
        spots = job.own_spots(lambda s: s.calls.where in lines and s.state != "waiting")
        if found := found_in(job, spots, "busy", least=_LEAST_SHARE):
            # What it waits for takes as long as before, but for the CPU that it gets back.
            return found._replace(gain_at_most=gain(job, found.share))
    naps = job.own_spots(lambda s: s.wait_kind == "sleep")
    is_repeated = job.switches >= _FEWEST_NAPS and job.wakes >= _FEWEST_WAKES
    return found_in(job, naps, "naps", least=_LEAST_ASLEEP) if is_repeated else None


def _asks(spot: Spot) -> bool:
    if spot.calls.library and is_thread_library(spot.calls.library):
        return False
    is_own_spin = spot.instruction.spins and spot.calls.is_own_native
    return is_own_spin or (
        spot.calls.any_function(_ASKING) and "blas" not in (spot.calls.library or "")
    )


def _share_at(job: Profile, where: Where | None, spots: list[Spot]) -> float:
    running = job.own_spots(lambda s: s.calls.where == where and s.state == "user")
    return job.share(s for s in spots if s.calls.where == where) / (job.share(running) or 1)

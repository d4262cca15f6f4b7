"""Many small requests, each of which waits for its answer."""

import re

from counterd.classifiers.findings.found import Found, found_in
from counterd.classifiers.findings.profile import Profile, Spot, main_place, most_of

UNLESS = ("process-starts",)

_SOCKET_CALL = re.compile(r"(^|_)(send|recv)(to|from|msg)?$")
_POOL = re.compile(r"(multiprocessing|concurrent/futures)/")
_MANAGER = re.compile(r"multiprocessing/managers\.py")
_FEWEST_TRIPS, _LONGEST_TRIP_S, _BUSY_TRIPS_PER_S = 20, 0.2, 2000
_LEAST_SHARE = 0.3
_BULK_BYTES, _START_BYTES = 1 << 13, 64 << 20  # for each wait; and to load the program


def find(job: Profile) -> Found | None:
    if job.switches < max(_FEWEST_TRIPS, job.time.own / _LONGEST_TRIP_S):
        return None
    if job.moved_bytes > _BULK_BYTES * job.switches + _START_BYTES or job.label == "communication":
        return None
    is_busy = job.switches > _BUSY_TRIPS_PER_S * job.time.own
    waiting = job.script_or_own_spots(
        lambda s: s.wait_kind == "socket" or (is_busy and s.wait_kind == "pipe")
    )
    calling = job.script_or_own_spots(
        lambda s: is_busy and not s.waits_for and s.calls.ends_in(_SOCKET_CALL)
    )
    lines = {spot.calls.where for spot in waiting + calling}
    spots = job.script_or_own_spots(lambda s: s.calls.where in lines) if is_busy else waiting
    in_pool = [spot for spot in job.spots if is_busy and _is_pool_work(spot)]
    if job.share(in_pool) > max(_LEAST_SHARE, job.share(spots) / 2):
        is_manager = most_of((s for s in in_pool if s.calls.any_function(_MANAGER)), in_pool)
        form = "manager" if is_manager else "pool"
        return Found(form, min(1.0, job.share(in_pool)), main_place(in_pool))
    peer = max(waiting, key=lambda spot: spot.seconds).wait_target if waiting else None
    return found_in(job, spots, "", least=_LEAST_SHARE, peer=peer or "its peer")


def _is_pool_work(spot: Spot) -> bool:
    """The pool's own frames lie below all of the user's."""
    return spot.calls.any_function(_POOL)

"""How well the threads or processes that run the user's parallel code fill their CPUs."""

from typing import NamedTuple

from counterd.classifiers.findings.profile import Profile, Spot

_LEAST_PARALLEL, _WORKING = 0.03, 0.01  # of the CPU time
_SLACK = 1.2


class Team(NamedTuple):
    size: float  # as many as can run at once
    serial: list[Spot]
    parallel: list[Spot]  # without their spinning
    serial_s: float
    unused_s: float  # of the wall time of the parallel parts, what even work would save
    gain_at_most: float
    idle_s: float  # of wall time, if all but one did nothing in it


def team_of(job: Profile) -> Team | None:
    working = [spot for spot in job.spots if spot.state != "waiting" and not spot.waits_for]
    # The first thread may call the same function itself.
    shared = {
        s.calls.where.function
        for s in working
        if s.calls.is_parallel and s.calls.where and not s.calls.in_openmp
    }
    shared -= {"main", "MAIN", "<module>"}
    parallel, serial = list[Spot](), list[Spot]()
    for spot in working:
        where = spot.calls.where
        if spot.calls.is_parallel or (where and where.function in shared):
            parallel.append(spot)
        elif where and not spot.calls.is_cut:
            serial.append(spot)
    threads = sum(s > _WORKING * job.cpu_s for each in job.thread_seconds for s in each)
    size, parallel_s = min(threads, job.cpus or 0), sum(spot.cpu_s for spot in parallel)
    if size <= 1 or parallel_s < _LEAST_PARALLEL * job.cpu_s:
        return None
    # Code that a library spreads over threads takes less wall time than CPU time.
    serial_s = sum(
        min(spot.cpu_s, spot.seconds) if not job.spinning else spot.cpu_s for spot in serial
    )
    work_s = sum(spot.cpu_s for spot in working)
    unknown_s = max(0.0, job.running_s - sum(s.seconds for s in job.spots if s.state != "waiting"))
    unused_s = job.running_s - unknown_s - serial_s - (work_s - serial_s) / size
    best_s = job.time.own - job.running_s + work_s / size
    return Team(
        size,
        serial,
        parallel,
        serial_s,
        unused_s,
        round(min(size, _SLACK * job.time.own / best_s), 1),
        (size * job.running_s - work_s) / (size - 1),
    )

"""Timing one dwarf on one device, in this process."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from statistics import median
from typing import NamedTuple

from counterd.collectors.gpu.records import Launch
from counterd.studies.dwarfs.devices.base import Device
from counterd.studies.dwarfs.problems.base import Problem

_MOST_LAUNCHES = 500_000
_HOPELESS_SHARE = 0.4  # of the time in kernels; more repeats would only describe launching


class Measurement(NamedTuple):
    verified: bool
    kernel_s: list[float]  # of each repeat
    transfer_s: float  # loading the input, the copies of one repeat, and fetching the answer
    build_s: float
    launches: list[Launch]  # starts count from the first repeat


def measure(
    problem: Problem,
    source: str,
    device: Device,
    repeats: int,
    at_least_s: float = 0.0,
    region: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Measurement:
    """Only the repeats run within `region`. The answer that is checked is the last one's."""
    started = time.perf_counter()
    device.build(source)
    build_s = time.perf_counter() - started
    problem.load(device)
    transfer_s = _seconds(device.finish(), copies=True)
    first_wall_s, first = _solve(problem, device)
    rounds: list[tuple[float, list[Launch]]] = []
    with region():
        started = time.perf_counter()
        for end in (started + at_least_s / 10, started + at_least_s):
            while len(rounds) < repeats or (
                time.perf_counter() < end and len(rounds) * len(first) < _MOST_LAUNCHES
            ):
                rounds.append(_solve(problem, device))
            if median(_seconds(x, copies=False) / wall_s for wall_s, x in rounds) < _HOPELESS_SHARE:
                break
    verified = problem.is_right(device.download(problem.result))
    transfer_s += _seconds(device.finish(), copies=True)
    transfer_s += median(_seconds(launches, copies=True) for _, launches in rounds)
    # Drivers finish compiling at a kernel's first launch.
    build_s += max(first_wall_s - max(wall_s for wall_s, _ in rounds), 0)
    origin = rounds[0][1][0].start_ns
    return Measurement(
        verified,
        [_seconds(launches, copies=False) for _, launches in rounds],
        transfer_s,
        build_s,
        [one._replace(start_ns=one.start_ns - origin) for _, some in rounds for one in some],
    )


def _solve(problem: Problem, device: Device) -> tuple[float, list[Launch]]:
    started = time.perf_counter()
    problem.solve(device)
    launches = device.finish()
    return time.perf_counter() - started, launches


def _seconds(launches: list[Launch], *, copies: bool) -> float:
    return sum(one.duration_ns for one in launches if one.kernel.is_copy == copies) / 1e9

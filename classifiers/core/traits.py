"""A job's behaviour as a few numbers, each with a scale on which 1 is a clear difference."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from counterd.classifiers.core.diagnosis import Basis

Profile = Mapping[str, float]  # a trait that was not measured is absent


class Trait(NamedTuple):
    basis: Basis
    scale: Callable[[float], float]


def linear(unit: float) -> Callable[[float], float]:
    return lambda value: value / unit


def root(unit: float) -> Callable[[float], float]:
    """For shares of instructions, where 1% against 10% matters more than 41% against 50%."""
    return lambda value: math.sqrt(max(value, 0)) / unit


def doublings(unit: float, negligible: float) -> Callable[[float], float]:
    return lambda value: math.log2(max(value, 0) + negligible) / unit


# Of two traits that say the same, clustering keeps the earlier.
TRAITS = {
    "asleep": Trait("accounting", linear(0.25)),
    "io": Trait("accounting", linear(0.25)),
    "kernel": Trait("accounting", linear(0.25)),
    "sync": Trait("accounting", linear(0.25)),
    "communication": Trait("accounting", linear(0.25)),
    "gpu_compute": Trait("gpu", linear(0.25)),
    "gpu_memory": Trait("gpu", linear(0.25)),
    "gpu_latency": Trait("gpu", linear(0.25)),
    "streaming": Trait("sampling", linear(0.25)),
    "scattered": Trait("sampling", linear(0.25)),
    "cached": Trait("sampling", linear(0.4)),
    "near_float": Trait("sampling", root(0.18)),
    "near_branch": Trait("sampling", root(0.12)),
    "on_divide": Trait("sampling", root(0.3)),
    "code_lines": Trait("sampling", linear(2.5)),
    "near_integer": Trait("sampling", root(0.22)),
    "near_load": Trait("sampling", root(0.2)),
    "near_store": Trait("sampling", root(0.2)),
    "llc_fills_pki": Trait("counters", doublings(1.5, 0.5)),
    "socket_lines_pki": Trait("counters", doublings(1.5, 0.5)),
    "llc_mpki": Trait("counters", doublings(1.5, 0.2)),
    "ipc": Trait("counters", doublings(0.8, 0.1)),
    "l2_fills_pki": Trait("counters", doublings(1.5, 1)),
    "l2_mpki": Trait("counters", doublings(1.5, 0.5)),
    "l1_mpki": Trait("counters", doublings(1.5, 2)),
    "dtlb_mpki": Trait("counters", doublings(2, 0.3)),
    "icache_mpki": Trait("counters", doublings(2, 1)),
    "branch_mpki": Trait("counters", doublings(1.5, 0.5)),
    "branch_share": Trait("counters", root(0.07)),
    "load_share": Trait("counters", root(0.1)),
    "store_share": Trait("counters", root(0.1)),
    "vector_share": Trait("counters", linear(0.4)),
    "stall_share": Trait("counters", linear(0.2)),
    "memory_bound": Trait("counters", linear(0.2)),
    "backend_bound": Trait("counters", linear(0.2)),
    "frontend_bound": Trait("counters", linear(0.15)),
    "bad_speculation": Trait("counters", linear(0.12)),
    "retiring": Trait("counters", linear(0.2)),
}
# These say as much of the machine as of the program. Their order among programs carries over,
# so each has a twin: its rank, from 0 to 1, among the NPB profiles of the same machine.
RANKED = {
    "llc_fills_pki": "memory_rank",
    "llc_mpki": "memory_rank",
    "ipc": "ipc_rank",
    "l2_fills_pki": "l2_rank",
    "l2_mpki": "l2_rank",
    "stall_share": "stall_rank",
}
for _name, _rank in RANKED.items():
    TRAITS.setdefault(_rank, TRAITS[_name]._replace(scale=linear(0.25)))
_FEWEST_TO_RANK = 4


def coordinates(profile: Profile) -> dict[str, float]:
    return {name: TRAITS[name].scale(value) for name, value in profile.items() if name in TRAITS}


def tells_programs_apart(profile: Profile) -> bool:
    return any(TRAITS[name].basis in ("sampling", "counters") for name in profile.keys() & TRAITS)


def ranks(profile: Profile, suite: Sequence[Profile]) -> dict[str, float]:
    """Where the job's counters fall among those of a suite run on the same machine."""
    found: dict[str, float] = {}
    for name, rank in RANKED.items():
        scale = TRAITS[name].scale
        marks = sorted(scale(other[name]) for other in suite if name in other)
        if name in profile and rank not in found and len(marks) >= _FEWEST_TO_RANK:
            found[rank] = _rank_among(scale(profile[name]), marks)
    return found


def _rank_among(value: float, marks: Sequence[float]) -> float:
    """Linear between the marks; one unit beyond the last of them it reaches 0 or 1."""
    places = [marks[0] - 1, *marks, marks[-1] + 1]
    heights = [0, *((index + 0.5) / len(marks) for index in range(len(marks))), 1]
    upper = min(max(bisect_left(places, value), 1), len(places) - 1)
    along = min(max((value - places[upper - 1]) / (places[upper] - places[upper - 1]), 0), 1)
    return heights[upper - 1] + along * (heights[upper] - heights[upper - 1])

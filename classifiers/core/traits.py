"""A job's behaviour as a few numbers, each with a scale on which 1 is a clear difference."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from counterd.classifiers.core.finding import Basis

Profile = Mapping[str, float]  # a trait that was not measured is absent


class Trait(NamedTuple):
    basis: Basis
    scale: Callable[[float], float]
    title: str
    much: str
    little: str


def linear(unit: float) -> Callable[[float], float]:
    return lambda value: value / unit


def root(unit: float) -> Callable[[float], float]:
    """For shares of instructions, where 1% against 10% matters more than 41% against 50%."""
    return lambda value: math.sqrt(max(value, 0)) / unit


def doublings(unit: float, negligible: float) -> Callable[[float], float]:
    return lambda value: math.log2(max(value, 0) + negligible) / unit


def _more_or_less(basis: Basis, scale: Callable[[float], float], noun: str) -> Trait:
    much, little = ("many", "few") if noun.endswith("s") else ("much", "little")
    return Trait(basis, scale, noun, f"{much} {noun}", f"{little} {noun}")


def _time(basis: Basis, unit: float, title: str, much: str, little: str) -> Trait:
    return Trait(basis, linear(unit), title, much, little)


# Of two traits that say the same, clustering keeps the earlier.
TRAITS = {
    "asleep": _time("accounting", 0.25, "asleep", "often asleep", "always busy"),
    "io": _time("accounting", 0.25, "input and output", "waits for I/O", "little I/O"),
    "kernel": _time("accounting", 0.25, "in the kernel", "busy in the kernel", "few system calls"),
    "sync": _time("accounting", 0.25, "locks, barriers", "waits for its threads", "few locks"),
    "communication": _time("accounting", 0.25, "in MPI", "waits in MPI", "little communication"),
    "gpu_compute": _time("gpu", 0.25, "GPU arithmetic", "computes on a GPU", "little GPU work"),
    "gpu_memory": _time("gpu", 0.25, "GPU memory", "streams GPU memory", "little GPU traffic"),
    "gpu_latency": _time("gpu", 0.25, "GPU latency", "underuses its GPU", "few GPU stalls"),
    "streaming": _time("sampling", 0.25, "streams memory", "streams memory", "little streaming"),
    "scattered": _time(
        "sampling", 0.25, "scattered access", "scattered memory access", "orderly memory access"
    ),
    "cached": _time(
        "sampling",
        0.4,
        "shared cache",
        "works in the shared cache",
        "little use of the shared cache",
    ),
    "near_float": _more_or_less("sampling", root(0.18), "floating point"),
    "near_branch": _more_or_less("sampling", root(0.12), "branches"),
    "on_divide": _more_or_less("sampling", root(0.3), "divisions"),
    "code_lines": Trait(
        "sampling", linear(2.5), "size of hot code", "long loop bodies", "tight loops"
    ),
    "near_integer": _more_or_less("sampling", root(0.22), "integer work"),
    "near_load": _more_or_less("sampling", root(0.2), "loads"),
    "near_store": _more_or_less("sampling", root(0.2), "stores"),
    "llc_fills_pki": _more_or_less("counters", doublings(1.5, 0.5), "memory traffic"),
    "socket_lines_pki": _more_or_less("counters", doublings(1.5, 0.5), "memory traffic"),
    "llc_mpki": _more_or_less("counters", doublings(1.5, 0.2), "waits for memory loads"),
    "ipc": Trait(
        "counters",
        doublings(0.8, 0.1),
        "IPC",
        "many instructions a cycle",
        "few instructions a cycle",
    ),
    "l2_fills_pki": _more_or_less("counters", doublings(1.5, 1), "traffic beyond L2"),
    "l2_mpki": _more_or_less("counters", doublings(1.5, 0.5), "L2 misses"),
    "l1_mpki": _more_or_less("counters", doublings(1.5, 2), "L1 misses"),
    "dtlb_mpki": _more_or_less("counters", doublings(2, 0.3), "TLB misses"),
    "icache_mpki": _more_or_less("counters", doublings(2, 1), "instruction misses"),
    "branch_mpki": _more_or_less("counters", doublings(1.5, 0.5), "mispredicted branches"),
    "branch_share": _more_or_less("counters", root(0.07), "branches"),
    "load_share": _more_or_less("counters", root(0.1), "loads"),
    "store_share": _more_or_less("counters", root(0.1), "stores"),
    "vector_share": _more_or_less("counters", linear(0.4), "vector operations"),
    "stall_share": _more_or_less("counters", linear(0.2), "stalls"),
    "memory_bound": _more_or_less("counters", linear(0.2), "stalls on memory loads"),
    "backend_bound": _more_or_less("counters", linear(0.2), "back-end stalls"),
    "frontend_bound": _more_or_less("counters", linear(0.15), "front-end stalls"),
    "bad_speculation": _more_or_less("counters", linear(0.12), "work thrown away"),
    "retiring": _more_or_less("counters", linear(0.2), "useful work a cycle"),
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

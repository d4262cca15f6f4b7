"""The dwarfs that a GPU kernel's counters are nearest to. It is a resemblance and no diagnosis."""

import json
import math
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from counterd.classifiers.core.resemblance import Closeness

# Shares that both ncu and nvprof give, so one distance serves every card and tool.
FEATURES = ("compute", "memory", "dram", "l2", "occupancy", "issue", "l1_hits", "l2_hits", "lanes")
SHIPPED = Path(__file__).with_suffix(".json")
DISTANCES: dict[Closeness, float] = {"close": 0.08, "somewhat like": 0.16}
_FEWEST_FEATURES = 3

# As in "The Landscape of Parallel Computing Research: A View from Berkeley".
DWARF_TITLES = {
    "dense": "Dense linear algebra",
    "sparse": "Sparse linear algebra",
    "spectral": "Spectral methods",
    "nbody": "N-body methods",
    "structured": "Structured grids",
    "unstructured": "Unstructured grids",
    "montecarlo": "MapReduce and Monte Carlo",
    "logic": "Combinational logic",
    "graph": "Graph traversal",
    "dynamic": "Dynamic programming",
    "backtrack": "Backtrack, branch and bound",
    "graphical": "Graphical models",
    "fsm": "Finite state machines",
}

Reference = tuple[str, Mapping[str, float]]


class Near(NamedTuple):
    name: str
    distance: float  # the root mean square difference of the shares


@cache
def shipped() -> list[Reference]:
    """Fitted by benchmarks/gpu_resemblance.py, which credits the data."""
    return [(name, shares) for name, shares in json.loads(SHIPPED.read_text(encoding="utf-8"))]


def nearest(signals: Mapping[str, float], references: Iterable[Reference]) -> list[Near]:
    """Each dwarf once, the nearest first. Empty if too little was measured."""
    distances: dict[str, float] = {}
    for name, shares in references:
        gaps = [signals[x] - shares[x] for x in FEATURES if x in signals and x in shares]
        if len(gaps) >= _FEWEST_FEATURES:
            distance = round(math.hypot(*gaps) / math.sqrt(len(gaps)), 3)
            distances[name] = min(distance, distances.get(name, distance))
    return sorted(map(Near._make, distances.items()), key=lambda near: near.distance)

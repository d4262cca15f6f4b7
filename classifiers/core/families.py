"""The family of algorithms that a job's hot loops look like, by a forest of decision trees.

`benchmarks/twins/families.py` fits the forest that ships.
"""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from counterd.classifiers.core.fingerprint import Spot

Family = Literal["stencil", "sparse", "fft", "n-body", "dense", "sort"]
# A leaf gives each family's share; a fork is [feature, threshold, if at most that, if above].
Tree = Any

FOREST = Path(__file__).with_name("family_forest.json")
REFERENCES: dict[Family, tuple[str, ...]] = {
    "stencil": ("npb/mg", "dwarf/structured"),
    "sparse": ("npb/cg", "dwarf/sparse"),
    "fft": ("npb/ft", "dwarf/spectral"),
    "n-body": ("dwarf/nbody",),
    "dense": ("dwarf/dense",),
    "sort": ("npb/is",),
}
_HOTTEST, _LEAST_VOTE = 16, 0.55
_MOST_LOADS_A_STORE, _MOST_LOADS_AN_OPERATION = 10, 2


class LoopMix(NamedTuple):
    """The instructions of a sampled one's loop, as the table `sites` counts them."""

    loop_total: int
    loop_loads: int
    loop_stores: int
    adds: int
    subtracts: int
    multiplies: int
    fused: int
    roots: int
    shuffles: int
    selects: int
    lookups: int
    follows_test: bool | None


def features(
    spots: Sequence[tuple[Spot, LoopMix]], symptoms: Mapping[str, float]
) -> dict[str, float]:
    """Means over the hottest instructions, so that a job's start counts for little."""
    hottest = sorted(spots, key=lambda pair: -pair[0].time)[:_HOTTEST]
    hot, whole = (sum(spot.time for spot, _ in some) for some in (hottest, spots))
    means: dict[str, float] = {}
    for spot, loop in hottest:
        for name, value in _of_loop(spot, loop).items():
            means[name] = means.get(name, 0.0) + value * spot.time / hot
    return means | {
        "both_sides": symptoms["both_sides"] + symptoms["both_sides_of_count"],
        "many_targets": symptoms["many_targets"],
        "in_interpreter": symptoms.get("in_interpreter", 0.0),
        "streams": sum(share for name, share in symptoms.items() if "memory_stream" in name),
        "concentration": math.log2(sum((spot.time / whole) ** 2 for spot, _ in spots)),
    }


def family_of(found: Mapping[str, float], forest: Sequence[Tree] = ()) -> Family | None:
    """None unless most of the forest agrees."""
    forest, votes = forest or _shipped(), Counter[str]()
    for node in forest:
        while isinstance(node, list):
            feature, threshold, low, high = node
            node = low if found[feature] <= threshold else high
        votes.update(node)
    return next((each for each in REFERENCES if votes[each] > _LEAST_VOTE * len(forest)), None)


def _of_loop(spot: Spot, loop: LoopMix) -> dict[str, float]:
    products = loop.multiplies + loop.fused
    arithmetic = loop.adds + loop.subtracts + products
    operations, stores = arithmetic or math.inf, loop.loop_stores or math.inf
    counted = "loop_loads", "loop_stores", "shuffles", "selects", "lookups"
    near = "integer", "floating", "branch", "load", "store"
    kinds = "adds", "subtracts", "multiplies", "fused"
    return {
        **{name: getattr(loop, name) / loop.loop_total for name in counted},
        **{f"near_{name}": getattr(spot, name) / spot.total for name in near},
        **{name: getattr(loop, name) / operations for name in kinds},
        "arithmetic": arithmetic / loop.loop_total,
        "length": math.log2(loop.loop_total),
        "operations": math.log2(1 + arithmetic),
        "has_roots": loop.roots > 0,
        "has_divides": spot.divide > 0,
        "computes_on_lookups": bool(arithmetic and loop.lookups),
        "follows_test": bool(loop.follows_test),
        "butterflies": min(loop.adds, loop.subtracts) / operations,
        "products": products / (operations + loop.fused),
        "loads_an_operation": min(_MOST_LOADS_AN_OPERATION, loop.loop_loads / operations),
        "stores_an_operation": min(1, loop.loop_stores / operations),
        "loads_a_store": min(_MOST_LOADS_A_STORE, loop.loop_loads / stores),
    }


@cache
def _shipped() -> list[Tree]:
    return list(json.loads(FOREST.read_bytes()))

"""Samplers that do not look at the results."""

import numpy as np

from counterd.studies.explore.samplers.history import History
from counterd.studies.explore.space import fresh
from counterd.studies.factors import Floats


def random(history: History, rng: np.random.Generator, count: int) -> Floats:
    return history.candidates(rng, count)


def latin(history: History, rng: np.random.Generator, count: int) -> Floats:
    """Extend the design to a Latin hypercube: new points take each factor's empty strata."""
    space, total = history.space, len(history.points) + count
    strata = []
    for old in space.positions(history.points).T:
        # A discrete value spans many strata, and each of its points fills one of them.
        empty = np.ones(total, bool)
        for stratum in old * total:
            free = np.flatnonzero(empty)
            empty[free[np.abs(free + 0.5 - stratum).argmin()]] = False
        strata.append(rng.permutation(np.flatnonzero(empty)))
    wanted = space.at((np.column_stack(strata) + rng.random((count, len(strata)))) / total)
    chosen = fresh(wanted[space.valid(wanted)], history.points)
    if len(chosen) < count:
        # Moving a forbidden point to the nearest valid one would crowd the constraints' edges.
        spare = space.draw(rng, count - len(chosen), np.vstack([history.points, chosen]))
        chosen = np.vstack([chosen, spare])
    return chosen
